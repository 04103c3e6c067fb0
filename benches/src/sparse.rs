//! A sparse product as an expert would write it with rsmpi, on whole planes of a cube.

use std::ops::Range;
use std::time::Instant;

use crate::apps::cg::matrix::Matrix;
use crate::by_hand::{Style, exchange};
use crate::harness::{Bench, Setting};

/// As many entries as take tens of microseconds.
const ENTRIES_BETWEEN_POLLS: usize = 1 << 15;

/// The loop of the annotated function, over some rows.
#[inline(always)]
pub fn multiply(a: &Matrix, rows: Range<usize>, x: &[f64], y: &mut [f64]) {
    for row in rows {
        let mut sum = 0.0;
        for k in a.starts[row]..a.starts[row + 1] {
            sum += a.values[k] * x[a.columns[k] as usize];
        }
        y[row] = sum;
    }
}

type Product = fn(&Matrix, Range<usize>, &[f64], &mut [f64]);

/// A copy of the loop that lies `SHIFT` bytes further into its cache line.
#[inline(never)]
fn shifted<const SHIFT: usize>(a: &Matrix, rows: Range<usize>, x: &[f64], y: &mut [f64]) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: these are no-ops.
    unsafe {
        std::arch::asm!(".p2align 6", ".fill {}, 1, 0x90", const SHIFT, options(nomem, nostack));
    }
    multiply(a, rows, x, y);
}

/// Some processors take twice as long if a branch of this loop crosses a line of 32 bytes. A
/// baseline with that bad luck would let any program meet its target.
fn fastest_copy(bench: &Bench, a: &Matrix) -> Product {
    let copies: [Product; 4] = [shifted::<0>, shifted::<16>, shifted::<32>, shifted::<48>];
    let (x, mut y) = (vec![1.0; a.rows() + a.ghosts.len()], vec![0.0; a.rows()]);
    let mut timed = copies.map(|copy| (f64::INFINITY, copy));
    for _ in 0..9 {
        for (least, copy) in &mut timed {
            let began = Instant::now();
            copy(a, 0..a.rows(), &x, &mut y);
            *least = least.min(began.elapsed().as_secs_f64());
        }
    }
    timed.sort_by(|a, b| a.0.total_cmp(&b.0));
    let [(least, fastest), .., (most, _)] = timed;
    if bench.setting != Setting::Rate {
        let figure = format!("its worst place in memory / its best = {:.2}", most / least);
        bench.say("\nThe plain sparse loop");
        bench.verdict("The plain sparse loop", &figure, None);
    }
    fastest
}

pub fn needs_no_ghost(a: &Matrix, row: usize) -> bool {
    let columns = &a.columns[a.starts[row]..a.starts[row + 1]];
    columns.iter().all(|&column| (column as usize) < a.rows())
}

/// A matrix whose rows are sorted once, before any timing, into runs with and without ghosts.
pub struct Split<'a> {
    pub matrix: &'a Matrix,
    plane: usize,
    multiply: Product,
    interior: Vec<Range<usize>>,
    rim: Vec<Range<usize>>,
}

impl<'a> Split<'a> {
    pub fn new(bench: &Bench, matrix: &'a Matrix, plane: usize) -> Self {
        let is_inside = |row| needs_no_ghost(matrix, row);
        let strip = |row: usize| matrix.starts[row] / ENTRIES_BETWEEN_POLLS;
        let rows: Vec<_> = (0..matrix.rows()).collect();
        let (interior, rim) = rows
            .chunk_by(|&a, &b| is_inside(a) == is_inside(b) && strip(a) == strip(b))
            .map(|run| run[0]..run[0] + run.len())
            .partition(|run| is_inside(run.start));
        Self {
            matrix,
            plane,
            multiply: fastest_copy(bench, matrix),
            interior,
            rim,
        }
    }

    /// The expert knows that each neighbour needs one contiguous plane, and so copies nothing.
    pub fn apply(&self, bench: &Bench, style: Style, x: &mut [f64], y: &mut [f64]) {
        let (a, plane, [below, above]) = (self.matrix, self.plane, bench.neighbours());
        let multiply = self.multiply;
        let (owned, copies) = x.split_at_mut(a.rows());
        let (owned, (low, high)) = (&*owned, copies.split_at_mut(below.map_or(0, |_| plane)));
        let (first, last) = (&owned[..plane], &owned[owned.len() - plane..]);
        let receives = [(below, 0, low), (above, 0, high)];
        let sends = [(below, 0, first), (above, 0, last)];
        if style == Style::Blocking {
            exchange(bench.world(), style, receives, sends, |_| ());
            return multiply(a, 0..a.rows(), x, y);
        }
        exchange(bench.world(), style, receives, sends, |poll| {
            for rows in &self.interior {
                poll();
                multiply(a, rows.clone(), owned, y);
            }
        });
        for rows in &self.rim {
            multiply(a, rows.clone(), x, y);
        }
    }
}
