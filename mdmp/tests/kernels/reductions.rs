//! A reduction that is first read in a later iteration, or after the loop.

use mdmp::prelude::*;

use crate::fields::field;
use crate::harness::{Goal, STEPS, Work};

type Evolve = fn(&Comm, &Work, &mut [f64], &mut Vec<f64>);

fn evolve(comm: &Comm, work: &Work, steps: Evolve) -> Vec<f64> {
    let (mut u, mut history) = (field(comm, 500), vec![0.0; STEPS]);
    work.start();
    steps(comm, work, &mut u, &mut history);
    [u, history].concat()
}

kernels! {
    Goal::NextStep, evolve,
    fn(comm: &Comm, work: &Work, u: &mut [f64], history: &mut Vec<f64>);

    into_a_history {
        for step in 0..STEPS {
            let mut energy = 0.0;
            for i in 0..u.len() {
                u[i] *= 0.9;
                energy += u[i] * u[i];
                work.tick();
            }
            allreduce!(comm, &energy, &mut history[step], op = Sum);
        }
    }

    in_place_in_a_history {
        for step in 0..STEPS {
            let mut largest = 0.0_f64;
            for cell in u.iter_mut() {
                *cell = cell.sqrt();
                largest = largest.max(*cell);
                work.tick();
            }
            history[step] = largest;
            allreduce!(comm, &mut history[step], op = Max);
        }
    }

    to_a_root_over_iter_mut {
        for total in history.iter_mut() {
            let mut mass = 0.0;
            for i in 0..u.len() {
                u[i] += 0.1;
                mass += u[i];
                work.tick();
            }
            reduce!(comm, &mass, total, op = Sum, root = 0);
        }
    }

    only_the_last_is_read {
        let mut totals = [0.0; 2];
        for _ in 0..STEPS {
            let mut parts = [0.0; 2];
            for i in 0..u.len() {
                u[i] -= 0.3;
                parts[0] += u[i];
                parts[1] += u[i].abs();
                work.tick();
            }
            allreduce!(comm, &parts, &mut totals, op = Sum);
        }
        history.extend(totals);
    }

    logged_one_step_late {
        let mut total = 0.0;
        for step in 0..STEPS {
            let mut part = 0.0;
            for i in 0..u.len() {
                u[i] *= 1.1;
                part += u[i];
                work.tick();
            }
            if step > 0 {
                history.push(total);
            }
            allreduce!(comm, &part, &mut total, op = Sum);
        }
        history.push(total);
    }

    a_test_of_convergence_that_lags {
        let (mut change, mut steps) = (f64::MAX, 0);
        while steps < STEPS {
            let mut ours = 0.0_f64;
            for i in 0..u.len() {
                ours = ours.max(0.5 * u[i]);
                u[i] *= 0.5;
                work.tick();
            }
            if change < 1e-6 {
                break;
            }
            allreduce!(comm, &ours, &mut change, op = Max);
            steps += 1;
        }
        history[0] = change;
    }
}
