//! `lbm`, on blocks that lie side by side, as the example has them on two ranks.

#[path = "../../../examples/lbm/border.rs"]
mod border;
#[path = "../../../examples/lbm/lattice.rs"]
mod lattice;

use mdmp::Managed;
use mdmp::grid::{Halo, Layout};

use crate::application::Application;
use crate::by_hand::sent_as_bytes;
use crate::columns::{Cells, Columns};
use crate::harness::{Bench, digest};
use lattice::{CX, CY, Cell, Q, collide, equilibrium, step};

const SIDE: usize = 512;
const STEPS: usize = 6;
/// As many cells as take tens of microseconds.
const CELLS_BETWEEN_POLLS: usize = 1 << 12;

/// A cell that rsmpi can send. Like the example, the twins send all of its populations.
#[derive(Clone, Copy, Default)]
#[repr(transparent)]
struct Sent(Cell);
sent_as_bytes!(Sent);

// SAFETY: it is an array of `f64`.
unsafe impl bytemuck::Zeroable for Sent {}
// SAFETY: as above.
unsafe impl bytemuck::Pod for Sent {}

/// The loops of the annotated function, over some cells.
#[inline(never)]
fn sweep(f: &[Cell], next: &mut [Cell], width: usize, [ys, xs]: Cells) {
    for y in ys {
        for x in xs.clone() {
            let mut cell = [0.0; Q];
            for q in 0..Q {
                let row = (y as isize - CY[q]) as usize * width;
                cell[q] = f[row + (x as isize - CX[q]) as usize][q];
            }
            next[y * width + x] = collide(cell);
        }
    }
}

/// Fills the halo rows from the block's own far sides. The columns then carry the corners.
fn wrap(f: &mut [Cell], rows: usize, width: usize) {
    f.copy_within(rows * width..(rows + 1) * width, 0);
    f.copy_within(width..2 * width, (rows + 1) * width);
}

pub fn measure(bench: &Bench) {
    let grid = Layout::builder(bench.comm, [SIDE; 2]).slabs(1);
    let grid = grid.halo([1; 2]).periodic([true; 2]).build();
    let grid = grid.expect("a layout");
    let halo = Halo::new(&grid).expect("a plan");
    let [rows, columns] = grid.owned().map(|range| range.len());
    let mut start = vec![[0.0; Q]; grid.len()];
    for index in grid.indices() {
        let velocity = index.map(|along| 0.05 * (along as f64).sin());
        start[grid.offset(index)] = equilibrium(1.0, velocity);
    }
    let application = Application {
        name: "lbm",
        size: format!("{SIDE}² cells"),
        steps: STEPS,
        sent: 2 * (rows + 2) * size_of::<Cell>(),
        reset: &|(fields, _): &mut ([Managed<Vec<Cell>>; 2], Columns<Sent>)| {
            fields.iter_mut().for_each(|it| it.copy_from_slice(&start));
        },
        answer: &|([f, _], _)| digest(grid.indices().flat_map(|index| &f[grid.offset(index)])),
        by_hand: &|([f, next], halos), style| {
            for _ in 0..STEPS {
                wrap(f, rows, columns + 2);
                halos.step(
                    bench,
                    style,
                    bytemuck::cast_slice_mut(&mut f[..]),
                    |f, cells| {
                        sweep(bytemuck::cast_slice(f), next, columns + 2, cells);
                    },
                );
                std::mem::swap(f, next);
            }
        },
        mdmp: &|([f, next], _)| {
            for _ in 0..STEPS {
                border::fill_halo(&halo, f);
                step(f, next, rows, columns);
                std::mem::swap(f, next);
            }
        },
    };
    let halos = Columns::new([rows, columns], 0..rows + 2, CELLS_BETWEEN_POLLS);
    application.measure(
        bench,
        &mut ([start.clone().into(), start.clone().into()], halos),
    );
}
