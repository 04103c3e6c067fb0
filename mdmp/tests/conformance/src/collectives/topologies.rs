//! Cartesian and graph communicators, and their neighbourhood collectives.

use mdmp::persistent::Block;
use mdmp::prelude::*;
use mdmp::{CollectiveEngine, Graph, Hints};

use super::persistent::{block, check_rounds};
use crate::harness::{Case, case};

pub fn cases() -> Vec<Case> {
    vec![
        case!(a_grid_knows_its_places).on(6..=6),
        case!(a_grids_sides_are_not_swapped).on(1..=6),
        case!(graphs_of_every_kind).on(1..=5),
        case!(bad_topologies_fail_alike_everywhere).on(2..=3),
    ]
}

fn a_grid_knows_its_places(comm: &Comm) {
    let grid = comm.cartesian([2, 0], [false, true]).unwrap();
    let [row, column] = [comm.rank() / 3, comm.rank() % 3];
    assert_eq!(
        (grid.dims(), grid.periodic(), grid.coords()),
        ([2, 3], [false, true], [row, column])
    );
    assert_eq!([grid.coords_of(5), grid.coords_of(6)], [Some([1, 2]), None]);
    assert_eq!(
        [grid.rank_at([1, -4]), grid.rank_at([2, 0])],
        [Some(5), None]
    );
    assert_eq!(grid.neighbor(0, 1), (row == 0).then_some(column + 3));
    assert_eq!(
        grid.neighbor(1, isize::MIN),
        Some(3 * row + (column + 1) % 3)
    );
    let mut ranks = Vec::new();
    allgather!(grid.sub([true, false]), &grid.rank(), &mut ranks, resize);
    assert_eq!(ranks, [column, column + 3]);
    let mut total = 1;
    allreduce!(grid, &mut total, op = Sum);
    assert_eq!(total, 6);
}

/// Runs all five collectives. The block from source `i` is its `facing(i)`th.
fn check_neighbourhood(graph: &Graph, facing: impl Fn(usize) -> usize) {
    let (rank, sources) = (graph.rank(), graph.sources());
    let outgoing = 0..graph.destinations().len();
    for engine in [CollectiveEngine::Portable, CollectiveEngine::Native] {
        let hints = &Hints::new().engine(engine);
        for scale in [1, 700] {
            // Each takes the sender, and which of its blocks it is.
            let check = |request, len: &dyn Fn(usize, usize) -> usize, is_gather: bool| {
                let nth = |index| if is_gather { 0 } else { facing(index) };
                let sent = if is_gather { 0..1 } else { outgoing.clone() };
                let input = |round| {
                    sent.clone()
                        .flat_map(|nth| block(round, rank, nth, len(rank, nth)))
                        .collect()
                };
                let expected = |round| {
                    let from = |(index, source): (usize, &Option<usize>)| match *source {
                        Some(source) => block(round, source, nth(index), len(source, nth(index))),
                        None => vec![0.0; len(0, 0)],
                    };
                    sources.iter().enumerate().flat_map(from).collect()
                };
                check_rounds(request, input, expected);
            };
            let uneven = |from: usize, nth: usize| (from + nth + 1) % 3 * scale;
            let counts = |nth: &dyn Fn(usize) -> usize| -> Vec<_> {
                let count = |(index, source): (_, &Option<_>)| {
                    source.map_or(scale, |from| uneven(from, nth(index)))
                };
                sources.iter().enumerate().map(count).collect()
            };
            let sends: Vec<_> = outgoing.clone().map(|nth| uneven(rank, nth)).collect();
            check(
                graph.neighbor_allgather_init(scale, hints),
                &|_, _| scale,
                true,
            );
            check(
                graph.neighbor_alltoall_init(scale, hints),
                &|_, _| scale,
                false,
            );
            check(
                graph.neighbor_allgatherv_init(uneven(rank, 0), &counts(&|_| 0), hints),
                &uneven,
                true,
            );
            check(
                graph.neighbor_alltoallv_init(&sends, &counts(&facing), hints),
                &uneven,
                false,
            );
        }

        let describe = |nth: usize| [Block::of::<u8>(3), Block::of::<usize>(2)][nth % 2];
        let send: Vec<_> = outgoing.clone().map(describe).collect();
        let receive: Vec<_> = (0..sources.len())
            .map(|index| describe(facing(index)))
            .collect();
        let mut request = graph
            .neighbor_alltoallw_init(&send, &receive, hints)
            .unwrap();
        for round in 1..=3 {
            for nth in outgoing.clone() {
                match nth % 2 {
                    0 => request
                        .input_block_mut(nth)
                        .copy_from_slice(&[round, rank, nth].map(|it| it as u8)),
                    _ => request
                        .input_block_mut(nth)
                        .copy_from_slice(&[round + rank, nth]),
                }
            }
            let done = request.start().wait();
            for (index, source) in sources.iter().enumerate() {
                let (&Some(from), nth) = (source, facing(index)) else {
                    continue;
                };
                match nth % 2 {
                    0 => assert_eq!(
                        done.output_block::<u8>(index),
                        [round, from, nth].map(|it| it as u8)
                    ),
                    _ => assert_eq!(done.output_block::<usize>(index), [round + from, nth]),
                }
            }
        }
    }
}

/// Among these are periodic axes of one rank and of two.
fn a_grids_sides_are_not_swapped(comm: &Comm) {
    for (dims, periodic) in [
        ([0, 0], [true; 2]),
        ([0, 0], [false; 2]),
        ([1, 0], [false, true]),
    ] {
        check_neighbourhood(&comm.cartesian(dims, periodic).unwrap(), |index| index ^ 1);
    }
}

fn graphs_of_every_kind(comm: &Comm) {
    let (rank, size) = (comm.rank(), comm.size());
    // A ring, then one with repeated edges and loops, then none at all.
    for steps in [&[1][..], &[1, 0, 1, 2], &[]] {
        let destinations: Vec<_> = steps.iter().map(|step| (rank + step) % size).collect();
        let sources: Vec<_> = steps
            .iter()
            .map(|step| (rank + 2 * size - step) % size)
            .collect();
        check_neighbourhood(&comm.graph(&sources, &destinations).unwrap(), |index| index);
    }
    let others: Vec<_> = (1..size).collect();
    let star = if rank == 0 {
        comm.graph(&[], &others)
    } else {
        comm.graph(&[0], &[])
    };
    check_neighbourhood(&star.unwrap(), |_| rank - 1);
}

fn bad_topologies_fail_alike_everywhere(comm: &Comm) {
    let only_on_1 = |ranks: &'static [usize]| if comm.rank() == 1 { ranks } else { &[] };
    let line = comm.cartesian([0], [false]).unwrap();
    for (error, text) in [
        (
            comm.graph(only_on_1(&[7]), &[]).unwrap_err(),
            "rank 1 names rank 7",
        ),
        (
            comm.graph(&[], only_on_1(&[0])).unwrap_err(),
            "the sources of rank 0 are not",
        ),
        (
            comm.cartesian([5, 0], [true; 2]).unwrap_err(),
            "a grid of [5, 0] cannot have",
        ),
        (
            comm.cartesian([0, comm.rank()], [true; 2]).unwrap_err(),
            "lengths of the axes: rank 0 has [0, 0], and rank 1 has [0, 1]",
        ),
        (
            comm.cartesian([0], [comm.rank() == 1]).unwrap_err(),
            "periodic axes: rank 0 has [false], and rank 1 has [true]",
        ),
        (
            line.neighbor_allgatherv_init::<u8>(1, &[1], &Hints::new())
                .unwrap_err(),
            "needs 2: one for each source",
        ),
    ] {
        assert!(error.to_string().contains(text), "{error}");
    }
}
