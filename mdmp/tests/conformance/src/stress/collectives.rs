//! Collective steps. Some ranks block in a directive while others overlap the same call.

use mdmp::prelude::*;
use mdmp::{CollectiveEngine, Hints, Region};

use super::fuse::{self, Site};
use super::{Sample, Step};

/// Runs `register` in a region, with further steps inside it or after it.
fn in_a_region<'buf>(step: &Step<'_>, register: impl FnOnce(&Region<'buf>)) {
    let overlaps = step.own().bool();
    step.comm.region(|r| {
        register(r);
        if overlaps {
            r.commit();
            step.meanwhile();
        }
    });
    if !overlaps {
        step.meanwhile();
    }
}

#[mdmp::distributed]
fn annotated_alltoall<T: Sample>(
    step: &Step<'_>,
    out: &[T],
    inbox: &mut [T],
    counts: [&[usize]; 2],
) {
    let (comm, [send, receive]) = (step.comm, counts);
    alltoall!(comm, out, inbox, send_counts = send, recv_counts = receive);
    step.meanwhile();
}

pub fn movement<T: Sample>(step: &Step<'_>) {
    let (mut random, rank, size) = (step.shared(), step.comm.rank(), step.comm.size());
    let (kind, root) = (random.u8(..5), random.usize(..size));
    let len = step.len(&mut random, if kind == 0 { 1 } else { size });
    // Even, with counts, or with `resize`.
    let form = random.u8(..3);
    let count = |from: usize, to: usize| match form {
        0 => len,
        _ => len * ((from + 2 * to + root) % 4) / 3,
    };
    let block = |from: usize, to: usize| step.values::<T>(from * size + to, count(from, to));
    let row = |from| (0..size).flat_map(|to| block(from, to)).collect::<Vec<_>>();
    let column = |to| {
        (0..size)
            .flat_map(|from| block(from, to))
            .collect::<Vec<_>>()
    };
    let on_root = |values: &dyn Fn() -> Vec<T>| if rank == root { values() } else { vec![] };
    let (out, wanted) = match kind {
        0 => (vec![], block(root, 0)),
        1 => (block(rank, root), on_root(&|| column(root))),
        2 => (on_root(&|| row(root)), block(root, rank)),
        3 => (block(rank, root), column(root)),
        _ => (row(rank), column(rank)),
    };
    let pivot = if kind == 4 { rank } else { root };
    let sent: Vec<_> = (0..size).map(|to| count(pivot, to)).collect();
    let received: Vec<_> = (0..size).map(|from| count(from, pivot)).collect();
    let mut inbox = match (kind, form) {
        (0, _) if rank == root => wanted.clone(),
        (_, 2) => vec![],
        _ => vec![T::default(); wanted.len()],
    };
    let (out, got, counts) = (&out, &mut inbox, &mut received.clone());
    if (kind, form) == (4, 1) && step.own().bool() {
        annotated_alltoall(step, out, got, [&sent, &received]);
    } else {
        in_a_region(step, |r| match (kind, form) {
            (0, 2) => r.bcast_resize(got, root),
            (0, _) => r.bcast(got, root),
            (1, 0) => r.gather(out, got, root),
            (1, 1) => r.gatherv(out, got, &received, root),
            (1, _) => r.gather_resize(out, got, counts, root),
            (2, 0) => r.scatter(out, got, root),
            (2, 1) => r.scatterv(out, got, &sent, root),
            (2, _) => r.scatter_resize(out, got, &sent, root),
            (3, 0) => r.allgather(out, got),
            (3, 1) => r.allgatherv(out, got, &received),
            (3, _) => r.allgather_resize(out, got, counts),
            (_, 0) => r.alltoall(out, got),
            (_, 1) => r.alltoallv(out, got, &sent, &received),
            (_, _) => r.alltoall_resize(out, got, &sent, counts),
        });
    }
    step.check(&inbox, &wanted);
    step.check(counts, &received);
}

/// Composes two maps `x ↦ a·x + b`, each in the halves of a word. It does not commute.
fn compose(first: u64, second: u64) -> u64 {
    let [(a, b), (c, d)] = [first, second].map(|it| ((it >> 32) as u32 | 1, it as u32));
    u64::from(a.wrapping_mul(c)) << 32 | u64::from(b.wrapping_mul(c).wrapping_add(d))
}

fn compose_or_panic(first: u64, second: u64) -> u64 {
    fuse::tick(Site::Operator);
    compose(first, second)
}

/// The inputs of the first `ranks`, combined from left to right.
fn fold(step: &Step<'_>, ranks: usize, len: usize, op: fn(u64, u64) -> u64) -> Vec<u64> {
    let element = |index| (0..ranks).map(|rank| step.value(rank, index)).reduce(op);
    (0..len).filter_map(element).collect()
}

pub fn reduction(step: &Step<'_>) {
    if step.shared().fork().bool() {
        reduce_by(step, Sum, u64::wrapping_add);
    } else {
        reduce_by(step, compose_or_panic, compose);
    }
}

#[mdmp::distributed]
fn annotated_allreduce(step: &Step<'_>, values: &mut [u64], op: impl mdmp::op::Operator<u64>) {
    let comm = step.comm;
    allreduce!(comm, values, op = op);
    step.meanwhile();
}

fn reduce_by(step: &Step<'_>, op: impl mdmp::op::Operator<u64>, oracle: fn(u64, u64) -> u64) {
    let (mut random, rank, size) = (step.shared(), step.comm.rank(), step.comm.size());
    let (kind, root) = (random.u8(..5), random.usize(..size));
    let len = step.len(&mut random, size.div_ceil(8));
    let input = step.values::<u64>(rank, len);
    let part = |rank: usize| len * rank / size..len * (rank + 1) / size;
    let wanted = match kind {
        0 if rank != root => input.clone(),
        0 | 1 => fold(step, size, len, oracle),
        2 => fold(step, rank + 1, len, oracle),
        3 => fold(step, rank.max(1), len, oracle),
        _ => fold(step, size, len, oracle)[part(rank)].to_vec(),
    };
    let mut output = input[..wanted.len()].to_vec();
    let counts: Vec<_> = (0..size).map(|rank| part(rank).len()).collect();
    let (got, is_in_place) = (&mut output, step.choices_of(rank).bool());
    if kind == 1 && step.own().u8(..3) == 0 {
        annotated_allreduce(step, got, op);
    } else {
        in_a_region(step, |r| match (kind, is_in_place) {
            (0, true) => r.reduce_in_place(got, op, root),
            (0, false) => r.reduce(&input, got, op, root),
            (1, true) => r.allreduce_in_place(got, op),
            (1, false) => r.allreduce(&input, got, op),
            (2, true) => r.scan_in_place(got, op),
            (2, false) => r.scan(&input, got, op),
            (3, true) => r.exscan_in_place(got, op),
            (3, false) => r.exscan(&input, got, op),
            _ => r.reduce_scatterv(&input, got, op, &counts),
        });
    }
    step.check(&output, &wanted);
}

/// Three requests, started in each rank's own order, twice. Some ranks forget to wait.
pub fn persistent(step: &Step<'_>) {
    let (mut random, comm) = (step.shared(), step.comm);
    let (rank, size) = (comm.rank(), comm.size());
    let engine = [CollectiveEngine::Portable, CollectiveEngine::Native][random.usize(..2)];
    let (hints, len) = (Hints::new().engine(engine), step.len(&mut random, size));
    let mut requests = [
        comm.allreduce_init::<u64>(len, Sum, &hints).unwrap(),
        comm.scan_init(len, compose_or_panic, &hints).unwrap(),
        comm.allgather_init(len, &hints).unwrap(),
    ];
    let mut own = step.own();
    for round in 0..2 {
        let data = Step::new(comm, step.salt + round, step.depth);
        let mut order: Vec<_> = requests.iter_mut().collect();
        own.shuffle(&mut order);
        let mut active = Vec::new();
        for request in order {
            request.input_mut().copy_from_slice(&data.values(rank, len));
            match own.u8(..4) {
                0 => std::mem::forget(request.start()),
                _ => active.push(request.start()),
            }
        }
        step.meanwhile();
        drop(active);
        let all: Vec<u64> = (0..size).flat_map(|rank| data.values(rank, len)).collect();
        step.check(
            requests[0].output(),
            &fold(&data, size, len, u64::wrapping_add),
        );
        step.check(requests[1].output(), &fold(&data, rank + 1, len, compose));
        step.check(requests[2].output(), &all);
    }
}
