//! Loops poll. There is no helper thread here, and a rank sees a message only by polling, so a loop
//! that runs until nothing is in flight ends only if it polls.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use mdmp::__private::in_flight;
use mdmp::Pattern;
use mdmp::prelude::*;

use crate::{Gate, held_back, pair};

/// Opens the gate. Says whether the message is still to come, and gives up after a while.
fn is_awaited(gate: &Gate, start: Instant, patience: Duration) -> bool {
    gate.open();
    in_flight() && start.elapsed() < patience
}

const LONG: Duration = Duration::from_secs(20);

macro_rules! polled {
    ($($name:ident: $options:tt, $patience:expr, $polls:expr, |$awaited:ident| $body:block)*) => {$(
        #[test]
        fn $name() {
            #[mdmp::distributed $options]
            fn run(comm: &Comm, gate: &Gate) -> (bool, f64) {
                let (mut x, start) = (0.0, Instant::now());
                let $awaited = || is_awaited(gate, start, $patience);
                recv!(comm, &mut x, from = 1);
                $body
                let has_arrived = !in_flight();
                (has_arrived, x)
            }
            held_back(&[&[1.0]], |comm, gate| assert_eq!(run(comm, gate), ($polls, 1.0)));
        }
    )*};
}

polled! {
    a_while_loop: (), LONG, true, |awaited| { while awaited() {} }
    a_bare_loop: (), LONG, true, |awaited| { loop { if !awaited() { break; } } }
    a_range: (), LONG, true, |awaited| { for _ in 0..u64::from(u32::MAX) { if !awaited() { break; } } }
    an_iterator: (), LONG, true, |awaited| {
        'outer: for _ in std::iter::repeat(0) { for _ in 0..2 { if !awaited() { break 'outer; } } }
    }
    a_slice: (), LONG, true, |awaited| { for () in [(); usize::MAX].iter() { if !awaited() { break; } } }
    a_loop_in_a_branch: (), LONG, true, |awaited| { if awaited() { while awaited() {} } }
    a_loop_that_is_a_value: (), LONG, true, |awaited| {
        let _rounds = 1 + loop { if !awaited() { break 1; } };
    }
    not_with_poll_off: (poll = false), Duration::from_millis(50), false, |awaited| { while awaited() {} }
}

#[test]
fn a_kernel_with_no_directives() {
    #[mdmp::distributed]
    fn kernel(gate: &Gate) -> bool {
        let start = Instant::now();
        while is_awaited(gate, start, LONG) {}
        !in_flight()
    }
    #[mdmp::distributed]
    fn run(comm: &Comm, gate: &Gate) -> (bool, f64) {
        let mut x = 0.0;
        recv!(comm, &mut x, from = 1);
        let has_arrived = kernel(gate);
        (has_arrived, x)
    }
    held_back(&[&[1.0]], |comm, gate| {
        assert_eq!(run(comm, gate), (true, 1.0))
    });
}

#[test]
fn a_loop_beside_a_region() {
    #[mdmp::distributed]
    fn run(comm: &Comm, gate: &Gate) -> (bool, f64) {
        let (mut x, start) = (0.0, Instant::now());
        let has_arrived = comm.region(|r| {
            r.recv(&mut x, 1, 0);
            r.commit();
            while is_awaited(gate, start, LONG) {}
            !in_flight()
        });
        send!(comm, &x, to = None);
        (has_arrived, x)
    }
    held_back(&[&[1.0]], |comm, gate| {
        assert_eq!(run(comm, gate), (true, 1.0))
    });
}

#[test]
fn a_loop_beside_a_token_in_a_function_with_directives() {
    #[mdmp::distributed]
    fn run(comm: &Comm, plan: &Pattern<f64>, gate: &Gate) -> (bool, [f64; 1]) {
        let (mut x, start) = ([0.0], Instant::now());
        let pending = plan.start(&x);
        while is_awaited(gate, start, LONG) {}
        let has_arrived = !in_flight();
        pending.finish(&mut x);
        send!(comm, &x, to = None);
        (has_arrived, x)
    }
    pair(
        |comm, gate| {
            let plan = Pattern::new(comm, &[], &[(1, 0, 0..1)]).unwrap();
            assert_eq!(run(comm, &plan, gate), (true, [1.0]));
        },
        |comm, gate| {
            let plan = Pattern::<f64>::new(comm, &[(0, 0, 0..1)], &[]).unwrap();
            gate.pass();
            exchange!(plan, &mut [1.0]);
        },
    );
}

#[test]
fn strips_of_slices_and_of_other_containers_lose_no_item() {
    #[mdmp::distributed]
    fn run<'a>(
        comm: &Comm,
        gate: &Gate,
        cells: &'a mut [u64],
        set: &BTreeSet<u64>,
    ) -> (Vec<&'a u64>, u64) {
        let (mut x, mut sum, mut kept) = (0.0, 0, Vec::new());
        recv!(comm, &mut x, from = 1);
        for cell in cells.iter_mut() {
            sum += 1;
            *cell = sum;
        }
        for cell in cells.iter() {
            kept.push(cell);
        }
        for key in set {
            sum += key;
        }
        // Its type is inferred only below.
        let late = set.iter().collect();
        for _ in &late {
            sum += 1;
        }
        let _: BTreeSet<_> = late;
        gate.open();
        (kept, sum + x as u64)
    }
    for len in [0, 1, 4096, 4097, 100_000] {
        held_back(&[&[1.0]], |comm, gate| {
            let (mut cells, set) = (vec![0; len as usize], (1..=len).collect());
            let (kept, sum) = run(comm, gate, &mut cells, &set);
            assert!(kept.into_iter().copied().eq(1..=len));
            assert_eq!(sum, len + len * (len + 1) / 2 + len + 1);
        });
    }
}
