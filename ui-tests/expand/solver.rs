use mdmp::prelude::*;

pub struct Solver {
    comm: Comm,
    peers: [usize; 6],
    inbox: Vec<Vec<f64>>,
    edge: Vec<f64>,
    field: Vec<f64>,
}

#[mdmp::distributed]
impl Solver {
    pub fn step(&mut self, scale: Option<f64>) -> Option<f64> {
        prepare(&mut self.field);
        send!(self.comm, &self.edge, to = self.peers[0]);
        for d in 0..6 {
            recv!(self.comm, &mut self.inbox[d], from = self.peers[d]);
        }
        let scale = scale?;
        for x in &mut self.field {
            *x *= scale;
        }
        Some(self.inbox[0][0])
    }
}

fn prepare(_field: &mut [f64]) {}
