//! Checks of the harness: row halos, and each goal met by hand.

use mdmp::prelude::*;

use crate::fields::flat;
use crate::harness::{Goal, STEPS, Work, check};

kernels! {
    Goal::Before, flat,
    fn(comm: &Comm, work: &Work, u: &mut [f64], v: &mut [f64], n: usize, peer: usize);

    row_halos {
        let (w, mut sum) = (n + 2, 0.0);
        send!(comm, &u[w..2 * w], to = peer, tag = 0);
        send!(comm, &u[n * w..(n + 1) * w], to = peer, tag = 1);
        recv!(comm, &mut u[(n + 1) * w..], from = peer, tag = 0);
        recv!(comm, &mut u[..w], from = peer, tag = 1);
        for i in any_order(1..=n) {
            for j in 1..=n {
                let k = i * w + j;
                v[k] = u[k - w] + u[k + w];
                sum += v[k];
                work.visit(k);
            }
        }
        work.record(sum);
    }
}

/// How a hand-written step places its exchange.
#[derive(Clone, Copy, PartialEq)]
enum Form {
    Blocking,
    SendsEarly,
    ReceivesLate,
}

/// Steps of an upwind sweep, each of which ends by filling the halo `u[0]`.
fn sweeps(comm: &Comm, work: &Work, steps: usize, form: Form) -> Vec<f64> {
    let (n, peer) = (200, 1 - comm.rank());
    let mut u = crate::fields::field(comm, n + 1);
    work.start();
    for step in 0..steps {
        let mut v = vec![0.0; n + 1];
        for i in (1..=n).rev() {
            if i == 1 && step > 0 && form == Form::ReceivesLate {
                recv!(comm, &mut u[0], from = peer);
            }
            v[i] = u[i] + u[i - 1];
            work.visit(i);
            if i == n && form == Form::SendsEarly {
                send!(comm, &v[n], to = peer);
            }
        }
        u = v;
        if form != Form::SendsEarly {
            send!(comm, &u[n], to = peer);
        }
        if form != Form::ReceivesLate || step + 1 == steps {
            recv!(comm, &mut u[0], from = peer);
        }
    }
    u
}

fn check_sweeps(goal: Goal, steps: usize, form: Form) {
    check(
        goal,
        &|comm, work| sweeps(comm, work, steps, Form::Blocking),
        &|comm, work| sweeps(comm, work, steps, form),
    );
}

#[test]
fn the_edge_is_sent_first() {
    check_sweeps(Goal::After, 1, Form::SendsEarly);
    check_sweeps(Goal::EitherSide, STEPS, Form::SendsEarly);
}

#[test]
fn the_receive_is_in_the_next_step() {
    check_sweeps(Goal::NextStep, STEPS, Form::ReceivesLate);
    check_sweeps(Goal::EitherSide, STEPS, Form::ReceivesLate);
}
