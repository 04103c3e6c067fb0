//! `wave3d`, on slabs.

#[path = "../../../examples/wave3d/stencil.rs"]
pub mod stencil;

use mdmp::grid::{Halo, Layout};

use crate::application::Application;
use crate::by_hand::{Style, exchange};
use crate::harness::{Bench, digest};
use stencil::sweep;

const SIDE: usize = 128;
const STEPS: usize = 6;
/// A row, and a plane, with their halo.
const ROW: usize = SIDE + 2;
const PLANE: usize = ROW * ROW;

/// Fills the halo of a plane from its own far sides.
fn wrap(plane: &mut [f64]) {
    plane.copy_within(SIDE * ROW..(SIDE + 1) * ROW, 0);
    plane.copy_within(ROW..2 * ROW, (SIDE + 1) * ROW);
    for row in plane.chunks_exact_mut(ROW).skip(1).take(SIDE) {
        (row[0], row[SIDE + 1]) = (row[SIDE], row[1]);
    }
}

/// Whole planes are contiguous, so the expert sends them from where they lie.
fn step(
    bench: &Bench,
    style: Style,
    grid: &Layout<3>,
    inbox: &mut [f64],
    [u, v]: &mut [Vec<f64>; 2],
) {
    let ([before, after], [is, js, ks]) = (bench.ring(), grid.owned());
    let end = u.len() - PLANE;
    u[PLANE..end].chunks_exact_mut(PLANE).for_each(wrap);
    let planes = |is| [is, js.clone(), ks.clone()];
    if style == Style::Blocking {
        let (low, rest) = u.split_at_mut(PLANE);
        let (owned, high) = rest.split_at_mut(end - PLANE);
        let (first, last) = (&owned[..PLANE], &owned[owned.len() - PLANE..]);
        let sends = [(before, 0, first), (after, 1, last)];
        exchange(
            bench.world(),
            style,
            [(before, 1, low), (after, 0, high)],
            sends,
            |_| (),
        );
        return sweep(grid, u, v, planes(is));
    }
    // The kernel borrows the whole array, so the planes land beside it.
    let (low, high) = inbox.split_at_mut(PLANE);
    let sends = [
        (before, 0, &u[PLANE..2 * PLANE]),
        (after, 1, &u[end - PLANE..end]),
    ];
    exchange(
        bench.world(),
        style,
        [(before, 1, low), (after, 0, high)],
        sends,
        |poll| {
            for i in (is.start + 1..is.end - 1).step_by(4) {
                poll();
                sweep(grid, u, v, planes(i..(is.end - 1).min(i + 4)));
            }
        },
    );
    u[..PLANE].copy_from_slice(&inbox[..PLANE]);
    u[end..].copy_from_slice(&inbox[PLANE..]);
    sweep(grid, u, v, planes(is.start..is.start + 1));
    sweep(grid, u, v, planes(is.end - 1..is.end));
}

pub fn measure(bench: &Bench) {
    let grid = Layout::builder(bench.comm, [SIDE; 3]).slabs(0);
    let grid = grid.halo([1; 3]).periodic([true; 3]).build();
    let grid = grid.expect("a layout");
    let halo = Halo::<f64>::builder(&grid).faces_only().build();
    let halo = halo.expect("a plan");
    let mut start = vec![0.0; grid.len()];
    crate::grid::fill(&grid, &mut start);
    let application = Application {
        name: "wave3d",
        size: format!("{SIDE}³ cells"),
        steps: STEPS,
        sent: 2 * 8 * SIDE * SIDE,
        reset: &|(fields, _): &mut ([Vec<f64>; 2], Vec<f64>)| {
            fields.iter_mut().for_each(|it| it.copy_from_slice(&start));
        },
        answer: &|([u, _], _)| digest(grid.indices().map(|cell| &u[grid.offset(cell)])),
        by_hand: &|(fields, inbox), style| {
            for _ in 0..STEPS {
                step(bench, style, &grid, inbox, fields);
                fields.swap(0, 1);
            }
        },
        mdmp: &|([u, v], _)| {
            for _ in 0..STEPS {
                halo.overlap(u, |u, block| sweep(&grid, u, v, block));
                std::mem::swap(u, v);
            }
        },
    };
    let fields = [start.clone(), start.clone()];
    application.measure(bench, &mut (fields, vec![0.0; 2 * PLANE]));
}
