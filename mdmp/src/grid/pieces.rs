//! Brings a field into the order of a file, a piece at a time.
//!
//! A *piece* is a box whose cells are adjacent in the file. Each rank is the *clerk* of some consecutive pieces, and
//! handles one in each round: it collects the cells from their owners, or hands them out. So the file is read and written
//! in long runs whatever the layout, and no rank needs room for more than a few pieces. This is MPI-IO's two-phase method.

use std::borrow::Cow;
use std::rc::Rc;

use mdmp_rt::extend::{AXES, Channel, Facts, Label, Leg, Required, Route, Stores, Tiling, blank};
use mdmp_rt::{Buffer, BufferMut, Element, Pending, Result};

use super::brick::{Brick, Margins, ROW_MAJOR};
use super::layout::{Geometry, Layout};
use super::storage::Storage;

/// The most cells of `T` in a piece. It is long enough for a parallel file system, and short enough for a cache.
pub(crate) fn piece_len<T>() -> usize {
    ((4 << 20) / size_of::<T>().max(1)).max(1)
}

/// Which axis runs fastest in a file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Order {
    /// The last.
    C,
    /// The first.
    Fortran,
}

/// The pieces of a grid.
pub(crate) struct Pieces<'a> {
    grid: &'a Geometry,
    channel: &'a Channel,
    /// The file's axes from slowest to fastest.
    order: [usize; AXES],
    /// Its rows are as long as they can be, so each tile is one run of the file.
    tiling: Tiling,
    rounds: usize,
}

impl<const D: usize> Layout<D> {
    /// Opens a channel, and gives the facts that show whether all ranks have this layout.
    pub(crate) fn converse<T: Element>(&self, label: Label) -> (Channel, Facts) {
        let mut facts = Facts::of_type::<T>();
        facts.add("layout", &self.geometry);
        (Channel::open(&self.comm, label), facts)
    }

    /// A field as this rank's array.
    pub(crate) fn cells<'a, M, B: Buffer<M> + ?Sized>(
        &self,
        field: &'a B,
    ) -> Result<Cow<'a, [B::Elem]>, String> {
        let cells = self.geometry.storage.axes(D).cells(field.input());
        cells.map_err(|problem| self.blame(&problem))
    }

    fn blame(&self, problem: &str) -> String {
        format!("the field of rank {} {problem}.", self.geometry.rank)
    }

    /// Has `change` work on the same, or shows it why there is none.
    pub(crate) fn with_cells<M, B: BufferMut<M> + ?Sized>(
        &self,
        field: &mut B,
        change: impl FnOnce(Result<&mut [B::Elem], String>) -> Result<()>,
    ) -> Result<()> {
        let mut outcome = Ok(());
        match self.geometry.storage.axes(D).cells_mut(field.output()) {
            Ok(output) => output.with_items(|cells| outcome = change(Ok(cells))),
            Err(problem) => outcome = change(Err(self.blame(&problem))),
        }
        outcome
    }

    /// For cells of `T`.
    pub(crate) fn pieces<'a, T>(&'a self, channel: &'a Channel, order: Order) -> Pieces<'a> {
        let (grid, mut axes) = (&*self.geometry, ROW_MAJOR);
        if order == Order::Fortran {
            axes.reverse();
        }
        let tiling = Tiling::new(grid.shape, axes, axes, piece_len::<T>());
        Pieces {
            grid,
            channel,
            order: axes,
            rounds: tiling.len().div_ceil(grid.ranks),
            tiling,
        }
    }
}

impl Pieces<'_> {
    /// The piece that a clerk handles in a round.
    fn piece(&self, clerk: usize, round: usize) -> Brick {
        match clerk * self.rounds + round {
            nth if nth < self.tiling.len() => Brick::tile(&self.tiling, nth),
            _ => Brick::EMPTY,
        }
    }

    /// A box whose cells lie side by side in the file's order.
    fn dense(&self, brick: Brick) -> Storage {
        let none = Margins::default();
        Storage::new(brick, none, none, self.order).expect("it is a part of the grid")
    }

    /// Has `access` read or write a piece, given the number of cells before it in the file. Collective.
    fn access(&self, piece: &Brick, access: impl FnOnce(u64) -> Result<(), String>) -> Result<()> {
        let before = self.dense(Brick::whole(self.grid.shape)).view(piece).start;
        let outcome = (!piece.is_empty()).then(|| access(before as u64));
        self.channel.agree_on(outcome.unwrap_or(Ok(())))
    }

    /// Starts to send each of these parts of an array to its rank, or else to receive them.
    fn start<T: Element>(
        &self,
        parts: &[(usize, Brick)],
        (array, is_sent): (&Storage, bool),
        source: &[T],
    ) -> Pending<T> {
        let mut legs = [Vec::new(), Vec::new()];
        for (peer, part) in parts {
            let copy = array.packing(part, self.dense(*part).view(part), is_sent);
            legs[usize::from(!is_sent)].push(Leg::of_copies(*peer, vec![copy], part.cells()));
        }
        let route = Route::new(self.channel.clone(), legs, [Required::AtLeast(0); 2]);
        Rc::new(route).start(source.source(), self.channel.label())
    }

    /// Moves a round's cells from this rank's array into its piece, or else the other way. Collective.
    fn swap<T: Element>(&self, round: usize, collects: bool, from: &[T], to: &mut [T]) {
        let (rank, ranks, array) = (self.grid.rank, self.grid.ranks, &self.grid.storage);
        let (piece, mut owners) = (self.dense(self.piece(rank, round)), Vec::new());
        (self.grid.partition).for_each_owner(&piece.owned, |owner, part| {
            owners.extend((owner != rank).then_some((owner, part)));
        });
        let as_clerk = self.start(&owners, (&piece, !collects), from);
        if let Some(part) = piece.owned.meet(&array.owned) {
            let copy = array.packing(&part, piece.view(&part), collects);
            let copy = if collects { copy } else { copy.reversed() };
            copy.copy(from, to, Stores::Cached);
        }
        // One at a time, since this rank may own a part of every clerk's piece.
        for clerk in (1..ranks).map(|step| (rank + step) % ranks) {
            if let Some(part) = self.piece(clerk, round).meet(&array.owned) {
                (self.start(&[(clerk, part)], (array, collects), from)).finish(to);
            }
        }
        as_clerk.finish(to);
    }

    /// Gives `write` each of this rank's pieces, after the number of cells before it. Collective.
    pub(crate) fn collect<T: Element>(
        &self,
        cells: &[T],
        mut write: impl FnMut(u64, &[T]) -> Result<(), String>,
    ) -> Result<()> {
        let mut whole = Vec::new();
        (0..self.rounds).try_for_each(|round| {
            let piece = self.piece(self.grid.rank, round);
            whole.resize(piece.cells(), blank::<T>());
            self.swap(round, true, cells, &mut whole);
            // It also keeps a quick rank's messages from piling up.
            self.access(&piece, |before| write(before, &whole))
        })
    }

    /// The reverse: `read` fills each piece.
    pub(crate) fn hand_out<T: Element>(
        &self,
        cells: &mut [T],
        mut read: impl FnMut(u64, &mut [T]) -> Result<(), String>,
    ) -> Result<()> {
        let mut whole = Vec::new();
        for round in 0..self.rounds {
            let piece = self.piece(self.grid.rank, round);
            whole.resize(piece.cells(), blank::<T>());
            self.access(&piece, |before| read(before, &mut whole))?;
            self.swap(round, false, &whole, cells);
        }
        Ok(())
    }
}
