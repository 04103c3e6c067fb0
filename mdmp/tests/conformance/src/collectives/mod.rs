//! Every collective against a serial oracle, which each rank computes from all the ranks' inputs.

mod mistakes;
mod movement;
mod persistent;
mod reductions;
mod regions;
mod topologies;

use mdmp::prelude::*;
use mdmp::{CollectiveEngine, Hints};

use crate::harness::{Case, values};

pub fn cases() -> Vec<Case> {
    let groups = [
        movement::cases(),
        reductions::cases(),
        regions::cases(),
        persistent::cases(),
        topologies::cases(),
        mistakes::cases(),
    ];
    groups.into_iter().flatten().collect()
}

/// Block lengths: empty, tiny, inline, and long enough for the methods that save bandwidth.
const LENGTHS: [usize; 4] = [0, 1, 7, 2_101];

fn on_each_engine(comm: &Comm, body: impl Fn(&Comm)) {
    body(comm);
    if cfg!(feature = "mpi") {
        let native = comm.duplicate();
        native.set_hints(&Hints::new().engine(CollectiveEngine::Native));
        body(&native);
    }
}

/// Uneven counts, some of them zero, that differ with the `seed`.
fn uneven(size: usize, seed: usize, scale: usize) -> Vec<usize> {
    (0..size).map(|rank| (rank + seed) % 3 * scale).collect()
}

/// What `from` has for each rank, joined.
fn blocks_from(from: usize, counts: &[usize]) -> Vec<f64> {
    let blocks = counts.iter().enumerate();
    blocks
        .flat_map(|(to, &len)| values(from, to, len))
        .collect()
}

/// What each rank has for `to`, joined.
fn blocks_for(to: usize, counts: &[usize]) -> Vec<f64> {
    let blocks = counts.iter().enumerate();
    blocks
        .flat_map(|(from, &len)| values(from, to, len))
        .collect()
}

/// The map `x ↦ a·x + b` on wrapping integers.
type Affine = (u32, u32);

/// Composition, which is associative but not commutative.
fn compose((a, b): Affine, (c, d): Affine) -> Affine {
    (a.wrapping_mul(c), b.wrapping_mul(c).wrapping_add(d))
}

fn maps(rank: usize, len: usize) -> Vec<Affine> {
    let map = |i: usize| ((2 * (rank + i) + 3) as u32, (rank * 31 + i) as u32);
    (0..len).map(map).collect()
}

/// Combines the inputs of the first `ranks` ranks, from left to right.
fn fold<T: Copy>(ranks: usize, input: impl Fn(usize) -> Vec<T>, op: impl Fn(T, T) -> T) -> Vec<T> {
    let combine = |a: Vec<T>, b: Vec<T>| std::iter::zip(a, b).map(|(a, b)| op(a, b)).collect();
    (0..ranks).map(input).reduce(combine).unwrap_or_default()
}
