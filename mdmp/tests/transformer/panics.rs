//! A panic that the program catches. Either it goes on with the plain program's values and
//! messages, or the job ends with a report that names the panic.

use std::panic::{AssertUnwindSafe, catch_unwind};

use mdmp::prelude::*;

use crate::Ring;

type Step = fn(&Comm, Ring, &mut [usize]);

/// Whether the step panicked, the field, and the messages that it left for this rank.
type Aftermath = (bool, Vec<usize>, Vec<Vec<usize>>);

/// Posts two messages of one number, runs `step`, and then receives all that is left.
fn survive(comm: &Comm, step: Step) -> Aftermath {
    let ring = Ring::new(comm);
    let mut u: Vec<_> = (1..=40).collect();
    ring.post(comm, 2, 1);
    let has_panicked = catch_unwind(AssertUnwindSafe(|| step(comm, ring, &mut u))).is_err();
    send!(comm, &u[..0], to = ring.right);
    let mut messages = Vec::new();
    loop {
        let mut message = Vec::new();
        recv!(comm, &mut message, from = ring.left, resize);
        if message.is_empty() {
            return (has_panicked, u, messages);
        }
        messages.push(message);
    }
}

fn check(panic: &str, plain: Step, annotated: Step) {
    for ranks in 1..=3 {
        let expected = mdmp::run_threads(ranks, |comm| survive(comm, plain));
        match catch_unwind(|| mdmp::run_threads(ranks, |comm| survive(comm, annotated))) {
            Ok(got) => assert_eq!(got, expected, "on {ranks} ranks"),
            Err(report) => {
                let report = report.downcast::<String>().expect("a report");
                assert!(report.contains(panic), "on {ranks} ranks: {report}");
            }
        }
    }
}

/// Makes a test of each step, which panics with a message that holds `$panic`.
macro_rules! caught {
    ($(fn $name:ident($comm:ident, $ring:ident, $u:ident) -> $panic:literal $body:tt)*) => {$(
        #[test]
        fn $name() {
            #[mdmp::distributed(off)]
            fn plain($comm: &Comm, $ring: Ring, $u: &mut [usize]) $body
            #[mdmp::distributed]
            fn annotated($comm: &Comm, $ring: Ring, $u: &mut [usize]) $body
            check($panic, plain, annotated);
        }
    )*};
}

fn diverge(cells: &mut [usize]) {
    cells[0] += 100;
    panic!("the solver diverged");
}

fn limit(value: usize, most: usize) -> usize {
    assert!(value <= most, "the solver diverged");
    value
}

caught! {
    fn after_a_borrowed_receive(comm, ring, u) -> "diverged" {
        let (halo, own) = u.split_at_mut(1);
        recv!(comm, halo, from = ring.left);
        diverge(own);
    }

    fn after_a_copied_receive(comm, ring, u) -> "diverged" {
        recv!(comm, &mut u[0], from = ring.left);
        diverge(&mut u[1..]);
    }

    fn after_a_loop_of_receives(comm, ring, u) -> "diverged" {
        for k in 0..2 {
            recv!(comm, &mut u[k], from = ring.left);
        }
        diverge(&mut u[2..]);
    }

    fn after_a_send(comm, ring, u) -> "diverged" {
        let (edge, own) = u.split_at_mut(3);
        send!(comm, &*edge, to = ring.right);
        diverge(own);
    }

    fn after_a_reduction(comm, _ring, u) -> "diverged" {
        let (total, own) = u.split_at_mut(1);
        allreduce!(comm, total, op = Sum);
        diverge(own);
    }

    fn before_a_send(comm, ring, u) -> "diverged" {
        let edge = u[..3].to_vec();
        diverge(u);
        send!(comm, &edge, to = ring.right);
    }

    fn before_a_send_whose_buffer_is_reused(comm, ring, u) -> "diverged" {
        let mut cells = vec![ring.rank; 8];
        diverge(u);
        send!(comm, &cells[..2], to = ring.right);
        cells[5] = limit(1, 1);
        u[1] = cells[5];
    }

    fn before_a_send_in_a_branch(comm, ring, u) -> "diverged" {
        let edge = u[..3].to_vec();
        diverge(u);
        if ring.rank < 9 {
            send!(comm, &edge, to = ring.right);
        }
    }

    fn before_a_receive(comm, ring, u) -> "diverged" {
        let mut halo = 0;
        diverge(u);
        recv!(comm, &mut halo, from = ring.left);
        u[0] = halo;
    }

    fn before_a_send_on_one_rank(comm, ring, u) -> "diverged" {
        let edge = u[..3].to_vec();
        u[1] = limit(1, ring.rank);
        send!(comm, &edge, to = ring.right);
    }

    fn of_a_subscript_before_a_send(comm, ring, u) -> "out of bounds" {
        let edge = u[..3].to_vec();
        for i in 0..u.len() {
            u[i] += u[i + 1];
        }
        send!(comm, &edge, to = ring.right);
    }

    fn of_a_division_in_a_loop_in_strips(comm, ring, u) -> "divide by zero" {
        recv!(comm, &mut u[39], from = ring.left);
        for i in 0..40 {
            u[i] += 60 / 20_usize.saturating_sub(i);
        }
    }

    fn of_an_assertion_after_a_receive(comm, ring, u) -> "too large" {
        recv!(comm, &mut u[0], from = ring.left);
        u[1] = limit(5, 9);
        assert!(u[1] < 5, "too large");
    }

    fn before_an_inbox_is_unpacked(comm, ring, u) -> "diverged" {
        let mut inbox = [0];
        recv!(comm, &mut inbox, from = ring.left);
        u[..1].copy_from_slice(&inbox);
        for i in 1..40 {
            u[i] = limit(u[i], 1);
        }
    }

    fn in_the_next_step(comm, ring, u) -> "diverged" {
        for step in 0..2 {
            u[5] = limit(step, 0);
            for i in any_order(10..40) {
                u[i] += 1;
            }
            send!(comm, &u[39], to = ring.right);
            recv!(comm, &mut u[0], from = ring.left);
        }
    }

    fn in_a_kernel_that_a_send_follows(comm, ring, u) -> "diverged" {
        for i in any_order(0..40) {
            u[i] = limit(u[i], 40) + limit(usize::from(i == 20), 0);
        }
        send!(comm, &u[39], to = ring.right);
    }

    fn caught_within_a_window(comm, ring, u) -> "diverged" {
        let (halo, own) = u.split_at_mut(1);
        recv!(comm, halo, from = ring.left);
        let outcome = catch_unwind(AssertUnwindSafe(|| diverge(own)));
        own[1] = usize::from(outcome.is_err());
        send!(comm, &own[..2], to = ring.right);
    }

    fn caught_around_a_window_in_a_closure(comm, ring, u) -> "diverged" {
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            recv!(comm, &mut u[0], from = ring.left);
            diverge(&mut u[1..]);
            send!(comm, &ring.rank, to = ring.right);
        }));
        u[9] = usize::from(outcome.is_err());
    }
}
