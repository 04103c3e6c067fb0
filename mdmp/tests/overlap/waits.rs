//! Waits sink to the first use.

use mdmp::prelude::*;

use crate::{Gate, held_back, pair};

#[test]
fn past_calls_loops_and_branches() {
    #[mdmp::distributed]
    fn run(comm: &Comm, gate: &Gate, peek: bool) -> f64 {
        let mut halo = vec![0.0; 2];
        recv!(comm, &mut halo, from = 1);
        let mut sum = std::hint::black_box(0.0);
        for i in 0..100 {
            sum += f64::from(i);
        }
        if peek {
            sum += halo[0];
        }
        let factor = match sum > 0.0 {
            true => 1.0,
            false => halo[1],
        };
        let label = format!("{sum}");
        assert_eq!(label, "4950");
        gate.open();
        factor * sum + halo[0] + halo[1]
    }
    held_back(&[&[1.0, 2.0]], |comm, gate| {
        assert_eq!(run(comm, gate, false), 4953.0)
    });
}

#[test]
fn past_early_returns_and_question_marks() {
    #[mdmp::distributed]
    fn run(comm: &Comm, gate: &Gate, u: &mut [f64], text: &str) -> Option<f64> {
        let mut corner = 0.0;
        recv!(comm, &mut u[..1], from = 1);
        recv!(comm, &mut u[3..], from = 1);
        recv!(comm, &mut corner, from = 1);
        if text.is_empty() {
            return None;
        }
        let scale: f64 = text.parse().ok()?;
        u[1] *= scale;
        gate.open();
        Some(u.iter().sum::<f64>() + corner)
    }
    held_back(&[&[1.0], &[2.0], &[4.0]], |comm, gate| {
        assert_eq!(run(comm, gate, &mut [0.0, 8.0, 0.0, 0.0], "2"), Some(23.0));
    });
}

#[test]
fn past_the_call_that_is_the_functions_value() {
    fn work(gate: &Gate) -> Box<dyn Fn() -> u8> {
        gate.open();
        Box::new(|| 7)
    }
    #[mdmp::distributed]
    fn run(comm: &Comm, gate: &Gate, u: &mut [f64]) -> Box<dyn Fn() -> u8> {
        recv!(comm, &mut u[..1], from = 1);
        recv!(comm, &mut u[1..], from = 1);
        work(gate)
    }
    held_back(&[&[1.0], &[2.0]], |comm, gate| {
        let mut u = [0.0; 2];
        assert_eq!((run(comm, gate, &mut u)(), u), (7, [1.0, 2.0]));
    });
}

struct Solver<'a> {
    comm: &'a Comm,
    halo: Vec<f64>,
    field: Vec<f64>,
    norm: f64,
}

#[mdmp::distributed]
impl Solver<'_> {
    fn left(&mut self) -> usize {
        self.comm.size() - 1
    }

    fn step(&mut self, gate: &Gate) -> f64 {
        recv!(self.comm, &mut self.halo, from = self.left());
        for x in &mut self.field {
            *x += 1.0;
        }
        gate.open();
        self.total()
    }

    fn reduce(&mut self, gate: &Gate) {
        allreduce!(self.comm, &mut self.norm, op = Sum);
        self.field.fill(1.0);
        gate.open();
    }

    fn total(&self) -> f64 {
        self.halo.iter().chain(&self.field).sum()
    }
}

fn solver(comm: &Comm) -> Solver<'_> {
    Solver {
        comm,
        halo: vec![0.0; 2],
        field: vec![1.0; 3],
        norm: 2.0,
    }
}

#[test]
fn a_field_of_self_leaves_the_others_free() {
    held_back(&[&[10.0, 20.0]], |comm, gate| {
        assert_eq!(solver(comm).step(gate), 36.0)
    });
    pair(
        |comm, gate| {
            let mut solver = solver(comm);
            solver.reduce(gate);
            assert_eq!(solver.norm, 5.0);
        },
        |comm, gate| {
            gate.pass();
            allreduce!(comm, &mut 3.0, op = Sum);
        },
    );
}

#[test]
fn a_field_behind_a_guard_is_staged() {
    #[mdmp::distributed]
    fn run(comm: &Comm, gate: &Gate, cell: &std::cell::RefCell<Solver>) -> f64 {
        let mut solver = cell.borrow_mut();
        recv!(comm, &mut solver.halo, from = 1);
        solver.field[0] = 5.0;
        gate.open();
        solver.total()
    }
    held_back(&[&[10.0, 20.0]], |comm, gate| {
        assert_eq!(run(comm, gate, &solver(comm).into()), 37.0)
    });
}

const SIX: [&[f64]; 6] = [&[0.0], &[1.0], &[2.0], &[3.0], &[4.0], &[5.0]];

#[test]
#[allow(clippy::needless_range_loop)]
fn receives_issued_by_a_loop() {
    #[mdmp::distributed]
    fn by_index(comm: &Comm, gate: &Gate) -> Vec<f64> {
        let mut inbox = vec![vec![-1.0]; 7];
        for d in 0..7 {
            if d == 3 {
                continue;
            }
            recv!(comm, &mut inbox[d], from = 1);
        }
        gate.open();
        inbox.concat()
    }
    #[mdmp::distributed]
    fn by_item(comm: &Comm, gate: &Gate) -> Vec<f64> {
        let mut inbox = vec![Vec::<f64>::new(); 6];
        for (buffer, peer) in inbox.iter_mut().zip(&[1; 6]) {
            recv!(comm, buffer, from = peer, resize);
        }
        gate.open();
        inbox.concat()
    }
    #[mdmp::distributed]
    fn by_two_loops(comm: &Comm, gate: &Gate) -> Vec<f64> {
        let mut u = vec![vec![9.0; 3]; 3];
        for i in 0..3 {
            recv!(comm, &mut u[i][0], from = 1);
            recv!(comm, &mut u[i][2], from = 1);
        }
        gate.open();
        u.concat()
    }
    held_back(&SIX, |comm, gate| {
        assert_eq!(by_index(comm, gate), [0.0, 1.0, 2.0, -1.0, 3.0, 4.0, 5.0])
    });
    held_back(&SIX, |comm, gate| {
        assert_eq!(by_item(comm, gate), SIX.concat())
    });
    held_back(&SIX, |comm, gate| {
        assert_eq!(
            by_two_loops(comm, gate),
            [0.0, 9.0, 1.0, 2.0, 9.0, 3.0, 4.0, 9.0, 5.0]
        );
    });
}

#[test]
fn links_that_each_hold_their_buffers() {
    struct Link {
        rank: usize,
        out: Vec<f64>,
        inbox: Vec<f64>,
    }
    #[mdmp::distributed]
    fn run(comm: &Comm, gate: &Gate, links: &mut [Link]) -> f64 {
        for link in links.iter_mut() {
            recv!(comm, &mut link.inbox, from = link.rank);
            send!(comm, &link.out, to = link.rank);
        }
        gate.open();
        links.iter().map(|link| link.inbox[0]).sum()
    }
    pair(
        |comm, gate| {
            let link = |x| Link {
                rank: 1,
                out: vec![x],
                inbox: vec![0.0],
            };
            assert_eq!(run(comm, gate, &mut [link(1.0), link(2.0)]), 30.0);
        },
        |comm, gate| {
            gate.pass();
            let mut got = [0.0; 2];
            recv!(comm, &mut got[0], from = 0);
            recv!(comm, &mut got[1], from = 0);
            for x in got {
                send!(comm, &(x * 10.0), to = 0);
            }
        },
    );
}

#[test]
fn a_directive_inside_an_if() {
    #[mdmp::distributed]
    fn run(comm: &Comm, gate: &Gate, left: Option<usize>) -> f64 {
        let (mut a, mut b) = (0.0, 0.0);
        if let Some(left) = left {
            recv!(comm, &mut a, from = left);
        }
        match comm.rank() {
            0 => recv!(comm, &mut b, from = 1),
            _ => b = 5.0,
        }
        gate.open();
        a - b
    }
    held_back(&[&[8.0], &[2.0]], |comm, gate| {
        assert_eq!(run(comm, gate, Some(1)), 6.0)
    });
}

#[test]
fn a_collective_behind_independent_work() {
    fn dot(a: &[f64], b: &[f64]) -> f64 {
        a.iter().zip(b).map(|(a, b)| a * b).sum()
    }
    fn multiply(w: &[f64], q: &mut [f64]) {
        q.iter_mut().zip(w).for_each(|(q, w)| *q = 2.0 * w);
    }
    /// One step of pipelined conjugate gradients.
    #[mdmp::distributed]
    fn run(comm: &Comm, gate: &Gate, r: &mut [f64], w: &mut [f64], q: &mut [f64]) -> f64 {
        let mut dots = [dot(r, r), dot(w, r)];
        allreduce!(comm, &mut dots, op = Sum);
        multiply(w, q);
        gate.open();
        dots[0] / dots[1] * q[0]
    }
    pair(
        |comm, gate| assert_eq!(run(comm, gate, &mut [2.0], &mut [1.0], &mut [0.0]), 5.0),
        |comm, gate| {
            gate.pass();
            allreduce!(comm, &mut [6.0, 2.0], op = Sum);
        },
    );
}

#[mdmp::test(ranks = [1, 2, 3])]
#[mdmp::distributed]
#[allow(clippy::needless_range_loop)]
fn receives_may_be_written_before_their_sends(comm: &Comm) {
    let (rank, size) = (comm.rank(), comm.size());
    let (left, right) = ((rank + size - 1) % size, (rank + 1) % size);
    let mut u = [9, rank, rank + 10, 9];
    recv!(comm, &mut u[0], from = left, tag = 1);
    recv!(comm, &mut u[3..], from = right, tag = 2);
    send!(comm, &u[2..3], to = right, tag = 1);
    send!(comm, &u[1], to = left, tag = 2);
    assert_eq!(u, [left + 10, rank, rank + 10, right]);

    let mut all = vec![0; size];
    for peer in 0..size {
        recv!(comm, &mut all[peer], from = peer);
    }
    for peer in 0..size {
        send!(comm, &(rank * peer), to = peer);
    }
    assert_eq!(all, (0..size).map(|peer| rank * peer).collect::<Vec<_>>());

    let cell = std::cell::RefCell::new(vec![0]);
    recv!(comm, &mut cell.borrow_mut()[..], from = left);
    send!(comm, &rank, to = right);
    assert_eq!(*cell.borrow(), [left]);
}
