//! A step on blocks that lie side by side in a ring, as an expert would write it with rsmpi.

use std::ops::Range;

use mpi::traits::Equivalence;

use crate::by_hand::{Style, exchange};
use crate::harness::Bench;

/// The owned rows and columns, counted from 1, that a kernel is to update.
pub type Cells = [Range<usize>; 2];

/// The halo columns of a row-major block that has a frame of one cell.
pub struct Columns<T> {
    /// The owned rows and columns.
    shape: [usize; 2],
    /// The rows whose ends travel.
    sent: Range<usize>,
    rows_between_polls: usize,
    outboxes: [Vec<T>; 2],
    inboxes: [Vec<T>; 2],
}

impl<T: Equivalence + Copy + Default> Columns<T> {
    pub fn new(shape: [usize; 2], sent: Range<usize>, cells_between_polls: usize) -> Self {
        let boxes = || [(); 2].map(|()| vec![T::default(); sent.len()]);
        Self {
            shape,
            rows_between_polls: cells_between_polls.div_ceil(shape[1]),
            outboxes: boxes(),
            inboxes: boxes(),
            sent,
        }
    }

    /// Fills the halo columns of `u`, and calls `sweep` on boxes that cover the owned cells.
    pub fn step(
        &mut self,
        bench: &Bench,
        style: Style,
        u: &mut [T],
        mut sweep: impl FnMut(&[T], Cells),
    ) {
        let ([rows, n], [left, right]) = (self.shape, bench.ring());
        let sent = self.sent.start * (n + 2)..self.sent.end * (n + 2);
        let ([first, last], [before, after]) = (&mut self.outboxes, &mut self.inboxes);
        let ends = first.iter_mut().zip(last.iter_mut());
        for (row, (first, last)) in u[sent.clone()].chunks_exact(n + 2).zip(ends) {
            (*first, *last) = (row[1], row[n]);
        }
        let receives = [(left, 1, &mut before[..]), (right, 0, &mut after[..])];
        let sends = [(left, 0, &first[..]), (right, 1, &last[..])];
        exchange(bench.world(), style, receives, sends, |poll| match style {
            Style::Blocking => {}
            Style::Nonblocking => sweep(u, [1..rows + 1, 2..n]),
            Style::Polled => {
                for i in (1..rows + 1).step_by(self.rows_between_polls) {
                    poll();
                    sweep(u, [i..(rows + 1).min(i + self.rows_between_polls), 2..n]);
                }
            }
        });
        let ends = before.iter().zip(after.iter());
        for (row, (before, after)) in u[sent].chunks_exact_mut(n + 2).zip(ends) {
            (row[0], row[n + 1]) = (*before, *after);
        }
        if style == Style::Blocking {
            sweep(u, [1..rows + 1, 1..n + 1]);
        } else {
            sweep(u, [1..rows + 1, 1..2]);
            sweep(u, [1..rows + 1, n..n + 1]);
        }
    }
}
