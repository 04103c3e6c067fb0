//! Starts rise above earlier work. Here the work is what waits, until the peer has the message.

use mdmp::prelude::*;

use crate::{Gate, pair};

/// Runs `ours` as rank 0. Rank 1 opens the gate once it has received `messages`.
fn awaited(messages: &[&[f64]], ours: impl Fn(&Comm, &Gate) + Sync) {
    pair(ours, |comm, gate| {
        for message in messages {
            let mut got = Vec::<f64>::new();
            recv!(comm, &mut got, from = 0, resize);
            assert_eq!(got, *message);
        }
        gate.open();
    });
}

fn work(gate: &Gate, data: &mut [f64]) {
    gate.pass();
    data[0] += 1.0;
}

#[test]
fn a_send_rises_above_a_call_that_cannot_hold_the_communicator() {
    #[mdmp::distributed]
    fn run(comm: &Comm, gate: &Gate, u: &[f64], v: &mut [f64], n: usize) {
        work(gate, v);
        for x in v.iter_mut() {
            *x += u[0];
        }
        send!(comm, &u[n..2 * n], to = comm.rank() + 1);
        send!(comm, &u[..n], to = (comm.rank() + 1) % comm.size());
    }
    awaited(&[&[2.0], &[1.0]], |comm, gate| {
        run(comm, gate, &[1.0, 2.0], &mut [0.0], 1)
    });
}

#[test]
fn a_send_from_a_field_rises_above_work_on_another() {
    struct Block<'a> {
        comm: &'a Comm,
        peers: [Option<usize>; 2],
        edge: Vec<f64>,
        field: Vec<f64>,
    }
    impl Block<'_> {
        #[mdmp::distributed]
        fn step(&mut self, gate: &Gate) {
            work(gate, &mut self.field);
            send!(self.comm, &self.edge, to = self.peers[1]);
        }
    }
    awaited(&[&[3.0]], |comm, gate| {
        let mut block = Block {
            comm,
            peers: [None, Some(1)],
            edge: vec![3.0],
            field: vec![0.0],
        };
        block.step(gate);
    });
}

#[test]
fn a_receive_rises_above_earlier_work() {
    /// Whether the receive is posted while the work runs.
    fn is_posted() -> bool {
        mdmp::__private::in_flight()
    }
    #[mdmp::distributed]
    fn run(comm: &Comm, gate: &Gate, halo: &mut [f64]) -> bool {
        let was_posted = is_posted();
        gate.open();
        recv!(comm, halo, from = 1);
        was_posted
    }
    #[mdmp::distributed(hoist = false)]
    fn held(comm: &Comm, gate: &Gate, halo: &mut [f64]) -> bool {
        let was_posted = is_posted();
        gate.open();
        recv!(comm, halo, from = 1);
        was_posted
    }
    for (function, expected) in [
        (run as fn(&Comm, &Gate, &mut [f64]) -> bool, true),
        (held, false),
    ] {
        crate::held_back(&[&[4.0]], |comm, gate| {
            let mut halo = [0.0];
            assert_eq!((function(comm, gate, &mut halo), halo), (expected, [4.0]));
        });
    }
}
