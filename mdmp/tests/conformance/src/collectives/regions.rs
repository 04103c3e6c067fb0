//! The collectives of a region, all in flight at once.

use mdmp::prelude::*;

use super::{blocks_for, blocks_from, compose, fold, maps, on_each_engine, uneven};
use crate::harness::{Case, case, ring, values};

pub fn cases() -> Vec<Case> {
    vec![
        case!(every_reduction_at_once).on(1..=5),
        case!(every_movement_at_once).on(1..=5),
        case!(a_region_matches_directives).on(2..=4),
    ]
}

fn every_reduction_at_once(comm: &Comm) {
    let (rank, size) = (comm.rank(), comm.size());
    let (part, counts) = (maps(rank, 2 * size), uneven(size, 1, 1));
    let upto = |ranks| fold(ranks, |rank| maps(rank, 2 * size), compose);
    let mut outputs: [_; 8] = std::array::from_fn(|_| part.clone());
    let (mut even, mut odd) = (maps(9, 2), maps(9, counts[rank]));
    let composed = std::cell::Cell::new(0);
    comm.region(|r| {
        let [a, b, c, d, e, f, g, h] = &mut outputs;
        r.reduce(&part, a, compose, 0);
        r.reduce_in_place(b, compose, 0);
        r.allreduce(&part, c, |a, b| {
            composed.set(composed.get() + 1);
            compose(a, b)
        });
        r.allreduce_in_place(d, compose);
        r.scan(&part, e, compose);
        r.scan_in_place(f, compose);
        r.exscan(&part, g, compose);
        r.exscan_in_place(h, compose);
        r.reduce_scatter(&part, &mut even, compose);
        r.reduce_scatterv(&part[..counts.iter().sum()], &mut odd, compose, &counts);
    });
    let at_root = if rank == 0 { upto(size) } else { part.clone() };
    let expected = [at_root, upto(size), upto(rank + 1), upto(rank.max(1))];
    assert!(
        outputs
            .chunks(2)
            .zip(expected)
            .all(|(pair, it)| pair == [it.clone(), it])
    );
    assert_eq!(even, upto(size)[2 * rank..][..2]);
    assert_eq!(
        odd,
        upto(size)[counts[..rank].iter().sum()..][..counts[rank]]
    );
    assert!(rank > 0 || composed.get() >= size - 1);
}

fn every_movement_at_once(comm: &Comm) {
    let (rank, size) = (comm.rank(), comm.size());
    let (root, pairs) = (size - 1, vec![2; size]);
    let (counts, mutual) = (uneven(size, 1, 3), uneven(size, rank, 3));
    let (pair, part) = (values(rank, 0, 2), values(rank, 0, counts[rank]));
    let [dealt, dealt_unevenly, swapped] =
        [&pairs, &counts, &mutual].map(|it| blocks_from(rank, it));
    let (joined, joined_unevenly) = (blocks_for(0, &pairs), blocks_for(0, &counts));
    let at_root = |all: &Vec<f64>| {
        if rank == root {
            all.clone()
        } else {
            Vec::new()
        }
    };
    let expected = [
        at_root(&joined),
        at_root(&joined_unevenly),
        at_root(&joined_unevenly),
        values(root, rank, 2),
        values(root, rank, counts[rank]),
        values(root, rank, counts[rank]),
        joined.clone(),
        joined_unevenly.clone(),
        joined_unevenly.clone(),
        blocks_for(rank, &pairs),
        blocks_for(rank, &mutual),
        blocks_for(rank, &mutual),
    ];
    on_each_engine(comm, |comm| {
        let mut outputs = expected.clone().map(|it| vec![-1.0; it.len()]);
        outputs.iter_mut().skip(2).step_by(3).for_each(Vec::clear);
        let mut got: [Vec<usize>; 3] = Default::default();
        let (mut word, mut list) = (rank, vec![rank; rank]);
        let (mut ranks, mut both) = (vec![rank; size], dealt.clone());
        comm.region(|r| {
            let ([a, b, c, d, e, f, g, h, i, j, k, l], [x, y, z]) = (&mut outputs, &mut got);
            r.gather(&pair, a, root);
            r.gatherv(&part, b, &counts, root);
            r.gather_resize(&part, c, x, root);
            r.scatter(&dealt, d, root);
            r.scatterv(&dealt_unevenly, e, &counts, root);
            r.scatter_resize(&dealt_unevenly, f, &counts, root);
            r.commit();
            r.barrier();
            r.allgather(&pair, g);
            r.allgatherv(&part, h, &counts);
            r.allgather_resize(&part, i, y);
            r.alltoall(&dealt, j);
            r.alltoallv(&swapped, k, &mutual, &mutual);
            r.alltoall_resize(&swapped, l, &mutual, z);
            r.bcast(&mut word, root);
            r.bcast_resize(&mut list, root);
            r.allgather_in_place(&mut ranks);
            r.alltoall_in_place(&mut both);
        });
        assert_eq!(outputs, expected);
        assert!(got[0] == counts || (rank != root && got[0].is_empty()));
        assert_eq!([&got[1], &got[2]], [&counts, &mutual]);
        assert_eq!((word, list), (root, vec![root; root]));
        assert_eq!(
            (ranks, both),
            ((0..size).collect(), blocks_for(rank, &pairs))
        );
    });
}

fn a_region_matches_directives(comm: &Comm) {
    let ((left, right), rank, size) = (ring(comm), comm.rank(), comm.size());
    on_each_engine(comm, |comm| {
        let (mut total, mut neighbour, mut all) = (0, 0_usize, vec![0; 2 * size]);
        let pair = [rank; 2];
        if rank % 2 == 0 {
            comm.region(|r| {
                r.recv(&mut neighbour, left, 0);
                r.allreduce(&rank, &mut total, Sum);
                r.allgather(&pair, &mut all);
                r.send(&rank, right, 0);
            });
        } else {
            allreduce!(comm, &rank, &mut total, op = Sum);
            send!(comm, &rank, to = right);
            allgather!(comm, &pair, &mut all);
            recv!(comm, &mut neighbour, from = left);
        }
        assert_eq!((total, neighbour), (size * (size - 1) / 2, left));
        assert!(all.into_iter().eq((0..2 * size).map(|at| at / 2)));
    });
}
