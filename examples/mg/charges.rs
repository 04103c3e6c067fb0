//! The right-hand side that the NAS benchmark prescribes.

use mdmp::prelude::*;

use super::border::{Border, comm3};
use super::grid::Grid;

const SEED: u64 = 314_159_265;
const MULTIPLIER: u64 = 5_u64.pow(13);
/// Of each sign.
const CHARGES: usize = 10;

fn times(a: u64, b: u64) -> u64 {
    a.wrapping_mul(b) % (1 << 46)
}

/// The state of the benchmark's generator after this many draws.
fn after(draws: usize) -> u64 {
    let squares = std::iter::successors(Some(MULTIPLIER), |&it| Some(times(it, it)));
    let factors = squares
        .zip(0..usize::BITS)
        .filter(|(_, bit)| draws >> bit & 1 == 1);
    factors.fold(SEED, |state, (factor, _)| times(state, factor))
}

/// Keeps the least and the greatest draws, in order.
fn keep_extremes(draws: &mut Vec<[u64; 3]>) {
    draws.sort_unstable();
    if draws.len() > 2 * CHARGES {
        draws.drain(CHARGES..draws.len() - CHARGES);
    }
}

/// Each cell draws a number. The ten least get −1, and the ten greatest +1.
pub fn charges(comm: &Comm, border: &Border) -> Grid {
    let mut v = border.grids().pop().expect("there is a level");
    let layout = &border.layouts[v.level];
    let (side, [is, js, ks]) = (2_isize << v.level, layout.owned());
    let (rank, mut draws) = (comm.rank() as u64, Vec::new());
    for i in is {
        for j in js.clone() {
            let mut state = after(((i * side + j) * side + ks.start) as usize);
            for k in ks.clone() {
                state = times(state, MULTIPLIER);
                let is_middling = draws.len() >= 2 * CHARGES
                    && (draws[CHARGES - 1]..draws[CHARGES]).contains(&[state, 0, 0]);
                if !is_middling {
                    draws.push([state, rank, layout.offset([i, j, k]) as u64]);
                    keep_extremes(&mut draws);
                }
            }
        }
    }
    let mut all: Vec<[u64; 3]> = Vec::new();
    allgather!(comm, &draws, &mut all, resize);
    keep_extremes(&mut all);
    for (place, &[_, owner, cell]) in all.iter().enumerate() {
        if owner == rank {
            v.cells[cell as usize] = if place < CHARGES { -1.0 } else { 1.0 };
        }
    }
    comm3(border, &mut v);
    v
}
