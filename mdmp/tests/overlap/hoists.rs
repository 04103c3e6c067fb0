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

#[test]
fn sends_rise_out_of_the_arms_that_will_run() {
    #[mdmp::distributed]
    fn run(comm: &Comm, gate: &Gate, u: &[f64], v: &mut [f64], is_last: bool) {
        let rank = comm.rank();
        work(gate, v);
        if rank > 0 {
            send!(comm, &u[0], to = rank - 1);
        }
        if rank + 1 < comm.size() {
            send!(comm, &u[1], to = rank + 1);
        }
        if is_last {
            send!(comm, &u[2], to = 1);
        } else if u.len() > 3 {
            send!(comm, &u[3], to = 1);
        }
    }
    awaited(&[&[2.0], &[4.0]], |comm, gate| {
        run(comm, gate, &[1.0, 2.0, 3.0, 4.0], &mut [0.0], false)
    });
}

#[test]
fn a_ring_passes_its_block_on_while_it_uses_it() {
    #[mdmp::distributed]
    fn run(comm: &Comm, gate: &Gate, mut block: Vec<f64>) -> f64 {
        let (mut next, mut sum) = (Vec::new(), [0.0]);
        for hop in 0..comm.size() {
            work(gate, &mut sum);
            sum[0] += block[0];
            if hop + 1 < comm.size() {
                send!(comm, &block, to = 1);
                recv!(comm, &mut next, from = 1, resize);
                std::mem::swap(&mut block, &mut next);
            }
        }
        sum[0]
    }
    pair(
        |comm, gate| assert_eq!(run(comm, gate, vec![10.0]), 32.0),
        |comm, gate| {
            let mut got = 0.0;
            recv!(comm, &mut got, from = 0);
            gate.open();
            send!(comm, &(2.0 * got), to = 0);
        },
    );
}

#[test]
fn a_block_is_replaced_by_one_that_arrived_while_it_was_read() {
    /// Polls until the peer's send is complete, which takes a posted receive.
    fn read(gate: &Gate, block: &[f64]) -> f64 {
        let start = std::time::Instant::now();
        while !gate.is_open() {
            assert!(start.elapsed().as_secs() < 20, "no overlap");
            mdmp::progress();
        }
        block[0]
    }
    #[mdmp::distributed]
    fn run(comm: &Comm, gate: &Gate, block: &mut [f64]) -> f64 {
        let old = read(gate, &*block);
        send!(comm, &*block, to = 1);
        recv!(comm, block, from = 1);
        old + block[0]
    }
    const LEN: usize = 1 << 18;
    pair(
        |comm, gate| assert_eq!(run(comm, gate, &mut vec![1.0; LEN]), 3.0),
        |comm, gate| {
            let mut block = vec![0.0; LEN];
            recv!(comm, &mut block, from = 0);
            block[0] += 1.0;
            send!(comm, &block, to = 0);
            gate.open();
        },
    );
}
