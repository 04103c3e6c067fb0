//! `mg` at class W, on two ranks, which divide the slowest axis.

#[path = "../../../examples/mg/border.rs"]
#[expect(dead_code, reason = "the example's limit on ranks")]
mod border;
#[path = "../../../examples/mg/charges.rs"]
mod charges;
#[path = "../../../examples/mg/cycle.rs"]
mod cycle;
#[path = "../../../examples/mg/grid.rs"]
mod grid;
#[path = "../../../examples/mg/kernels.rs"]
mod kernels;

use std::ops::Range;

use crate::application::Application;
use crate::by_hand::{Style, exchange};
use crate::harness::Bench;
use border::Border;
use grid::Grid;
use kernels::{HAT, RESIDUAL, SMOOTHER, Weights};

const SIDE: usize = 128;
const CYCLES: usize = 2;

// The loops of the annotated functions, over some planes of slices.

#[inline(never)]
fn add_stencil(
    x: &[f64],
    y: &mut [f64],
    [_, rows, n]: [usize; 3],
    w: Weights,
    is: Range<usize>,
    poll: &mut dyn FnMut(),
) {
    let plane = rows * n;
    let (mut beside, mut diagonal) = (vec![0.0; n], vec![0.0; n]);
    for i in is {
        poll();
        for j in 1..rows - 1 {
            let row = i * plane + j * n;
            for k in 0..n {
                let (below, above) = (row + k - plane, row + k + plane);
                beside[k] = x[row + k - n] + x[row + k + n] + x[below] + x[above];
                diagonal[k] = x[below - n] + x[below + n] + x[above - n] + x[above + n];
            }
            for k in 1..n - 1 {
                let faces = x[row + k - 1] + x[row + k + 1] + beside[k];
                let edges = beside[k - 1] + beside[k + 1] + diagonal[k];
                let corners = diagonal[k - 1] + diagonal[k + 1];
                y[row + k] += w[0] * x[row + k] + w[1] * faces + w[2] * edges + w[3] * corners;
            }
        }
    }
}

#[inline(never)]
#[allow(clippy::needless_range_loop, reason = "as in the example")]
fn restrict(
    fine: &[f64],
    coarse: &mut [f64],
    [_, rows, n]: [usize; 3],
    is: Range<usize>,
    poll: &mut dyn FnMut(),
) {
    let (fine_rows, fine_n) = (2 * rows - 2, 2 * n - 2);
    for i in is {
        poll();
        for j in 1..rows - 1 {
            for k in 1..n - 1 {
                let mut sum = 0.0;
                for a in 0..3 {
                    for b in 0..3 {
                        let at = ((2 * i + a - 1) * fine_rows + 2 * j + b - 1) * fine_n + 2 * k;
                        sum += HAT[a] * HAT[b] * (fine[at] + 0.5 * (fine[at - 1] + fine[at + 1]));
                    }
                }
                coarse[(i * rows + j) * n + k] = 0.5 * sum;
            }
        }
    }
}

#[inline(never)]
fn interpolate(
    coarse: &[f64],
    fine: &mut [f64],
    [_, rows, n]: [usize; 3],
    is: Range<usize>,
    poll: &mut dyn FnMut(),
) {
    let (coarse_rows, m) = (rows / 2 + 1, n / 2 + 1);
    let mut line = vec![0.0; m];
    for i in is {
        poll();
        for j in 0..rows {
            let (low, high) = (i / 2 * coarse_rows, i.div_ceil(2) * coarse_rows);
            let (near, far) = (j / 2, j.div_ceil(2));
            for k in 0..m {
                line[k] = coarse[(low + near) * m + k]
                    + coarse[(low + far) * m + k]
                    + coarse[(high + near) * m + k]
                    + coarse[(high + far) * m + k];
            }
            for k in 0..n {
                fine[(i * rows + j) * n + k] += 0.125 * (line[k / 2] + line[k.div_ceil(2)]);
            }
        }
    }
}

/// The expert moves each exchange from the kernel that writes a grid to the one that reads it.
struct ByHand<'a> {
    bench: &'a Bench<'a>,
    style: Style,
    inboxes: [Vec<f64>; 2],
}

impl ByHand<'_> {
    /// Fills the halo of `x`, and runs `kernel` on `planes`, of which `rim` at each end read that halo.
    fn with_halo(
        &mut self,
        x: &mut Grid,
        (planes, rim): (Range<usize>, [usize; 2]),
        mut kernel: impl FnMut(&[f64], Range<usize>, &mut dyn FnMut()),
    ) {
        let ([depth, rows, n], x) = (x.n, &mut x.cells[..]);
        let (plane, [below, above]) = (rows * n, self.bench.ring());
        for plane in x.chunks_exact_mut(plane).take(depth - 1).skip(1) {
            for row in plane.chunks_exact_mut(n) {
                (row[0], row[n - 1]) = (row[n - 2], row[1]);
            }
            plane.copy_within((rows - 2) * n..(rows - 1) * n, 0);
            plane.copy_within(n..2 * n, (rows - 1) * n);
        }
        let (last, world) = ((depth - 1) * plane, self.bench.world());
        if self.style == Style::Blocking {
            let (owned, high) = x.split_at_mut(last);
            let (low, owned) = owned.split_at_mut(plane);
            let sends = [
                (below, 0, &owned[..plane]),
                (above, 1, &owned[last - 2 * plane..]),
            ];
            exchange(
                world,
                self.style,
                [(below, 1, low), (above, 0, high)],
                sends,
                |_| (),
            );
            return kernel(x, planes, &mut || ());
        }
        let start = (planes.start + rim[0]).min(planes.end);
        let interior = start..start.max(planes.end.saturating_sub(rim[1]));
        let [low, high] = self.inboxes.each_mut().map(|it| &mut it[..plane]);
        let sends = [
            (below, 0, &x[plane..2 * plane]),
            (above, 1, &x[last - plane..last]),
        ];
        let receives = [(below, 1, &mut *low), (above, 0, &mut *high)];
        exchange(world, self.style, receives, sends, |poll| {
            kernel(x, interior.clone(), poll)
        });
        x[..plane].copy_from_slice(low);
        x[last..].copy_from_slice(high);
        kernel(x, planes.start..interior.start, &mut || ());
        kernel(x, interior.end..planes.end, &mut || ());
    }

    fn stencil(&mut self, x: &mut Grid, y: &mut Grid, w: Weights) {
        let n = x.n;
        self.with_halo(x, (1..n[0] - 1, [1, 1]), |x, is, poll| {
            add_stencil(x, &mut y.cells, n, w, is, poll)
        });
    }

    fn solve(&mut self, v: &Grid, u: &mut [Grid], r: &mut [Grid]) {
        let top = v.level;
        r[top].cells.copy_from_slice(&v.cells);
        add_stencil(
            &u[top].cells,
            &mut r[top].cells,
            v.n,
            RESIDUAL,
            1..v.n[0] - 1,
            &mut || (),
        );
        for _ in 0..CYCLES {
            for level in (1..=top).rev() {
                let [coarse, fine] = r.get_disjoint_mut([level - 1, level]).expect("two levels");
                let n = coarse.n;
                self.with_halo(fine, (1..n[0] - 1, [0, 1]), |x, is, poll| {
                    restrict(x, &mut coarse.cells, n, is, poll)
                });
            }
            u[..top].iter_mut().for_each(|it| it.cells.fill(0.0));
            self.stencil(&mut r[0], &mut u[0], SMOOTHER);
            for level in 1..=top {
                let [coarse, fine] = u.get_disjoint_mut([level - 1, level]).expect("two levels");
                let n = fine.n;
                self.with_halo(coarse, (0..n[0], [2, 2]), |x, is, poll| {
                    interpolate(x, &mut fine.cells, n, is, poll)
                });
                if level == top {
                    r[top].cells.copy_from_slice(&v.cells);
                }
                add_stencil(
                    &fine.cells,
                    &mut r[level].cells,
                    n,
                    RESIDUAL,
                    1..n[0] - 1,
                    &mut || (),
                );
                self.stencil(&mut r[level], fine, SMOOTHER);
            }
            r[top].cells.copy_from_slice(&v.cells);
            self.stencil(&mut u[top], &mut r[top], RESIDUAL);
        }
        // The example's last kernel ends with an exchange too.
        self.with_halo(&mut r[top], (0..0, [0, 0]), |_, _, _| ());
    }
}

pub fn measure(bench: &Bench) {
    let border = Border::new(bench.comm, SIDE).expect("two ranks divide it");
    let v = charges::charges(bench.comm, &border);
    let plane = v.n[1] * v.n[2];
    let application = Application {
        name: "mg",
        size: format!("{SIDE}³ cells"),
        steps: CYCLES,
        // The finest level exchanges three times in a cycle, and the others add a third.
        sent: 4 * 2 * 8 * plane,
        reset: &|[u, _]: &mut [Vec<Grid>; 2]| u[v.level].cells.fill(0.0),
        answer: &|[_, r]| kernels::squares(&r[v.level]).to_bits(),
        by_hand: &|[u, r], style| {
            let inboxes = [vec![0.0; plane], vec![0.0; plane]];
            ByHand {
                bench,
                style,
                inboxes,
            }
            .solve(&v, u, r);
        },
        mdmp: &|[u, r]| {
            cycle::solve(&border, &v, u, r, CYCLES);
            // Waits for the last exchange.
            std::hint::black_box(&mut *r[v.level].cells);
        },
    };
    application.measure(bench, &mut [border.grids(), border.grids()]);
}
