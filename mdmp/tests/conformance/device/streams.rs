//! What an exchange waits for, and what it does not.

use std::time::{Duration, Instant};

use mdmp::device::{Device, DeviceSlice};
use mdmp::grid::{Halo, Layout};
use mdmp::prelude::*;

use crate::driver::{count, each_transport, gpu, stall};
use crate::harness::{Case, case};

pub fn cases() -> Vec<Case> {
    vec![
        case!(an_exchange_follows_the_programs_work_and_precedes_it).on(2..=2),
        case!(a_start_does_not_wait_for_the_stream).on(2..=2),
        case!(a_long_kernel_is_no_deadlock).on(2..=2).alone(),
        case!(a_rank_that_waits_elsewhere_still_sends).on(2..=2),
        case!(the_progress_thread_needs_no_context)
            .on(2..=2)
            .with(&[("MDMP_PROGRESS", "thread")]),
        case!(the_attribute_moves_the_wait).on(2..=2),
        case!(the_profile_has_its_bytes)
            .on(2..=2)
            .with(&[("MDMP_PROFILE", "1")])
            .says(&["4 32 B 32 B"]),
        case!(a_finish_may_use_another_stream).on(1..=1),
        case!(a_warm_halo_is_two_launches_and_nothing_else)
            .on(2..=2)
            .with(&[("MDMP_PROGRESS", "poll")]),
        case!(plans_leave_nothing_behind)
            .on(2..=2)
            .with(&[("MDMP_PROGRESS", "poll")]),
    ]
}

/// A ring of one cell for each of two ranks, so that a halo holds the other's.
fn ring(comm: &Comm, gpu: &Device) -> (Halo<usize>, DeviceSlice<'static, usize>) {
    let grid = Layout::builder(comm, [comm.size()])
        .halo([1])
        .periodic([true])
        .build()
        .unwrap();
    (
        Halo::new(&grid).unwrap().on(gpu).unwrap(),
        gpu.upload(&[9, comm.rank(), 9]).unwrap(),
    )
}

fn exchanged(comm: &Comm) -> [usize; 3] {
    [
        comm.size() - 1 - comm.rank(),
        comm.rank(),
        comm.size() - 1 - comm.rank(),
    ]
}

fn an_exchange_follows_the_programs_work_and_precedes_it(comm: &Comm) {
    for gpu in each_transport(comm) {
        let ((halo, values), [mut u, mut seen]) = (
            ring(comm, &gpu),
            [3; 2].map(|len| gpu.zeros::<usize>(len).unwrap()),
        );
        stall(&gpu, Duration::from_millis(30));
        u.copy_from(&values);
        exchange!(halo, &mut u);
        seen.copy_from(&u);
        u.copy_from(&values);
        assert_eq!(seen.to_vec(), exchanged(comm));
    }
}

fn a_start_does_not_wait_for_the_stream(comm: &Comm) {
    let gpu = gpu(comm);
    let (halo, mut u) = ring(comm, &gpu);
    exchange!(halo, &mut u);
    let (first, began) = (Duration::from_millis(400), Instant::now());
    stall(&gpu, first);
    let waits = count(c"waits");
    let pending = halo.start(&u);
    assert!(!pending.test() || began.elapsed() >= first);
    pending.finish(&mut u);
    assert!(count(c"waits") == waits && began.elapsed() >= first);
    assert_eq!(u.to_vec(), exchanged(comm));
}

fn a_long_kernel_is_no_deadlock(comm: &Comm) {
    let gpu = gpu(comm);
    let (halo, mut u) = ring(comm, &gpu);
    if comm.rank() == 1 {
        stall(&gpu, Duration::from_secs(2));
    }
    exchange!(halo, &mut u);
    assert_eq!(u.to_vec(), exchanged(comm));
}

fn a_rank_that_waits_elsewhere_still_sends(comm: &Comm) {
    for gpu in each_transport(comm) {
        let (halo, mut u) = ring(comm, &gpu);
        stall(&gpu, Duration::from_millis(20));
        let pending = halo.start(&u);
        recv!(comm, &mut (), from = (comm.rank() == 0).then_some(1));
        pending.finish(&mut u);
        send!(comm, &(), to = (comm.rank() == 1).then_some(0));
        assert_eq!(u.to_vec(), exchanged(comm));
    }
}

/// The messages are short enough to travel inline, and the double's memory faults if the host reads it.
fn the_progress_thread_needs_no_context(comm: &Comm) {
    for gpu in each_transport(comm) {
        let (halo, mut u) = ring(comm, &gpu);
        stall(&gpu, Duration::from_millis(20));
        let pending = halo.start(&u);
        std::thread::sleep(Duration::from_millis(150));
        pending.finish(&mut u);
        assert_eq!(u.to_vec(), exchanged(comm));
    }
}

/// Rank 1 starts only once rank 0 has passed its exchange, so a wait that had not moved would deadlock.
fn the_attribute_moves_the_wait(comm: &Comm) {
    #[mdmp::distributed]
    fn early(halo: &Halo<usize>, u: &mut DeviceSlice<usize>, tell: &dyn Fn()) -> Vec<usize> {
        exchange!(halo, &mut *u);
        tell();
        u.to_vec()
    }
    let (halo, mut u) = ring(comm, &gpu(comm));
    recv!(comm, &mut (), from = (comm.rank() == 1).then_some(0));
    let tell = || send!(comm, &(), to = (comm.rank() == 0).then_some(1));
    assert_eq!(early(&halo, &mut u, &tell), exchanged(comm));
}

/// Each of two ranks sends two cells.
fn the_profile_has_its_bytes(comm: &Comm) {
    let (halo, mut u) = ring(comm, &gpu(comm));
    exchange!(halo, &mut u);
}

fn a_finish_may_use_another_stream(comm: &Comm) {
    let (first, second) = (gpu(comm), gpu(comm));
    let ((halo, u), mut v) = (ring(comm, &first), second.upload(&[9_usize; 3]).unwrap());
    stall(&first, Duration::from_millis(30));
    exchange!(halo, &u, &mut v);
    assert_eq!(v.to_vec(), [0, 9, 0]);
}

/// Only the double counts its calls. On a real driver this checks the result alone.
fn a_warm_halo_is_two_launches_and_nothing_else(comm: &Comm) {
    let grid = Layout::builder(comm, [12; 3])
        .halo([2; 3])
        .periodic([true; 3])
        .build()
        .unwrap();
    for gpu in each_transport(comm) {
        let halo = Halo::<f32>::new(&grid).unwrap().on(&gpu).unwrap();
        let mut cells = vec![0.0; grid.len()];
        grid.indices()
            .for_each(|cell| cells[grid.offset(cell)] = 1.0_f32);
        let mut fields = [(); 3].map(|()| gpu.upload(&cells).unwrap());
        let counts = || {
            [
                c"launches",
                c"waits",
                c"device waits",
                c"allocations",
                c"pageable copies",
            ]
            .map(count)
        };
        halo.exchange_all(&mut fields);
        let mut expected = counts();
        (0..5).for_each(|_| halo.exchange_all(&mut fields));
        expected[0] = expected[0].map(|it| it + 10);
        assert_eq!(counts(), expected);
        assert!(fields.iter().all(|it| it.to_vec() == vec![1.0; grid.len()]));
    }
}

fn plans_leave_nothing_behind(comm: &Comm) {
    for gpu in each_transport(comm) {
        let mut alive = (0..20).map(|_| {
            let (halo, mut u) = ring(comm, &gpu);
            exchange!(halo, &mut u);
            assert_eq!(u.to_vec(), exchanged(comm));
            drop((halo, u));
            barrier!(comm);
            let alive = count(c"objects");
            barrier!(comm);
            alive
        });
        assert_eq!(alive.nth(2), alive.last());
    }
}
