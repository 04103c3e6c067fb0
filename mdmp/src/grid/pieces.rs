//! Brings a field into the order of a file, a piece at a time.
//!
//! A *piece* is a box whose cells are adjacent in the file. Each rank is the *clerk* of some consecutive pieces, and
//! handles one in each round: it collects the cells from their owners, or hands them out. So the file is read and written
//! in long runs whatever the layout, and no rank needs room for more than a few pieces. This is MPI-IO's two-phase method.

use std::borrow::Cow;

use mdmp_rt::extend::{AXES, Channel, Facts, Label, Stores, View, blank};
use mdmp_rt::{Buffer, BufferMut, Comm, Element, Result};

use super::brick::{Brick, ROW_MAJOR};
use super::layout::{Geometry, Layout};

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
    /// Its messages match none of the program's.
    comm: Comm,
    /// The file's axes from slowest to fastest.
    order: [usize; AXES],
    /// The extents of a piece, but for those at the end of an axis.
    extents: [usize; AXES],
    count: usize,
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

    /// For cells of `T`. Collective.
    pub(crate) fn pieces<'a, T>(&'a self, channel: &'a Channel, order: Order) -> Pieces<'a> {
        let (grid, mut axes) = (&*self.geometry, ROW_MAJOR);
        if order == Order::Fortran {
            axes.reverse();
        }
        let (mut extents, mut room, mut count) = ([1; AXES], piece_len::<T>(), 1);
        for axis in axes.into_iter().rev() {
            extents[axis] = grid.shape[axis].min(room).max(1);
            room /= extents[axis];
            count *= grid.shape[axis].div_ceil(extents[axis]);
        }
        let (comm, rounds) = (self.comm.duplicate(), count.div_ceil(grid.ranks));
        Pieces {
            grid,
            channel,
            comm,
            order: axes,
            extents,
            count,
            rounds,
        }
    }
}

impl Pieces<'_> {
    /// The piece that a clerk handles in a round.
    fn piece(&self, clerk: usize, round: usize) -> Brick {
        let (mut number, mut piece) = (clerk * self.rounds + round, Brick::EMPTY);
        if number < self.count {
            for axis in self.order.into_iter().rev() {
                let (len, extent) = (self.grid.shape[axis], self.extents[axis]);
                let start = number % len.div_ceil(extent) * extent;
                let end = len.min(start + extent);
                piece = piece.with_range(axis, start.cast_signed()..end.cast_signed());
                number /= len.div_ceil(extent);
            }
        }
        piece
    }

    /// Where a box lies among the cells of a larger one, in the file's order.
    fn view(&self, part: &Brick, whole: &Brick) -> View {
        let corner =
            std::array::from_fn(|axis| (part.start[axis] - whole.start[axis]).cast_unsigned());
        View::dense(0, whole.extents(), self.order).at(corner)
    }

    /// Where a box lies in a message of its own.
    fn packed(&self, part: &Brick) -> View {
        self.view(part, part)
    }

    /// Has `access` read or write a piece, given the number of cells before it in the file. Collective.
    fn access(&self, piece: &Brick, access: impl FnOnce(u64) -> Result<(), String>) -> Result<()> {
        let before = self.view(piece, &Brick::whole(self.grid.shape)).start;
        let outcome = (!piece.is_empty()).then(|| access(before as u64));
        self.channel.agree_on(outcome.unwrap_or(Ok(())))
    }

    /// The other ranks that own cells of a piece, with those cells.
    fn owners(&self, piece: &Brick) -> Vec<(usize, Brick)> {
        let mut owners = Vec::new();
        if !piece.is_empty() {
            (self.grid.partition).for_each_owner(piece, |rank, part| owners.push((rank, part)));
        }
        owners.retain(|it| it.0 != self.grid.rank);
        owners
    }

    /// The other ranks that handle cells of this one in a round, with those cells.
    fn clerks(&self, round: usize) -> impl Iterator<Item = (usize, Brick)> {
        let (rank, ranks, owned) = (self.grid.rank, self.grid.ranks, self.grid.storage.owned);
        let others = (1..ranks).map(move |step| (rank + step) % ranks);
        others.filter_map(move |clerk| Some((clerk, self.piece(clerk, round).meet(&owned)?)))
    }

    /// Gives `write` each of this rank's pieces, after the number of cells before it. Collective.
    pub(crate) fn collect<T: Element>(
        &self,
        cells: &[T],
        mut write: impl FnMut(u64, &[T]) -> Result<(), String>,
    ) -> Result<()> {
        let (storage, mut whole, mut inbox, mut outbox) =
            (&self.grid.storage, Vec::new(), Vec::new(), Vec::new());
        for round in 0..self.rounds {
            let piece = self.piece(self.grid.rank, round);
            let (owners, own) = (self.owners(&piece), piece.meet(&storage.owned));
            inbox.resize(owners.iter().map(|it| it.1.cells()).sum(), blank::<T>());
            whole.resize(piece.cells(), blank::<T>());
            self.comm.region(|receives| {
                let mut rest = &mut inbox[..];
                for (owner, part) in &owners {
                    let message = rest.split_off_mut(..part.cells()).expect("it is their sum");
                    receives.recv(message, *owner, 0);
                }
                for (clerk, part) in self.clerks(round) {
                    outbox.resize(part.cells(), blank::<T>());
                    let pack = part.copy(storage.view(&part), self.packed(&part));
                    pack.copy(cells, &mut outbox, Stores::Cached);
                    self.comm.region(|it| it.send(&outbox, clerk, 0));
                }
                if let Some(part) = own {
                    let direct = part.copy(storage.view(&part), self.view(&part, &piece));
                    direct.copy(cells, &mut whole, Stores::Cached);
                }
            });
            let mut rest = &inbox[..];
            for (_, part) in &owners {
                let message = rest.split_off(..part.cells()).expect("it is their sum");
                let unpack = part.copy(self.packed(part), self.view(part, &piece));
                unpack.copy(message, &mut whole, Stores::Cached);
            }
            // It also keeps a quick rank's messages from piling up.
            self.access(&piece, |before| write(before, &whole))?;
        }
        Ok(())
    }

    /// The reverse: `read` fills each piece.
    pub(crate) fn hand_out<T: Element>(
        &self,
        cells: &mut [T],
        mut read: impl FnMut(u64, &mut [T]) -> Result<(), String>,
    ) -> Result<()> {
        let (storage, mut whole, mut inbox, mut outbox) =
            (&self.grid.storage, Vec::new(), Vec::new(), Vec::new());
        for round in 0..self.rounds {
            let piece = self.piece(self.grid.rank, round);
            whole.resize(piece.cells(), blank::<T>());
            self.access(&piece, |before| read(before, &mut whole))?;
            let owners = self.owners(&piece);
            outbox.resize(owners.iter().map(|it| it.1.cells()).sum(), blank::<T>());
            self.comm.region(|sends| {
                let mut rest = &mut outbox[..];
                for (owner, part) in &owners {
                    let message = rest.split_off_mut(..part.cells()).expect("it is their sum");
                    let pack = part.copy(self.view(part, &piece), self.packed(part));
                    pack.copy(&whole, message, Stores::Cached);
                    sends.send(&*message, *owner, 0);
                }
                sends.commit();
                if let Some(part) = piece.meet(&storage.owned) {
                    let direct = part.copy(self.view(&part, &piece), storage.view(&part));
                    direct.copy(&whole, cells, Stores::Cached);
                }
                for (clerk, part) in self.clerks(round) {
                    inbox.resize(part.cells(), blank::<T>());
                    self.comm.region(|it| it.recv(&mut inbox, clerk, 0));
                    let unpack = part.copy(self.packed(&part), storage.view(&part));
                    unpack.copy(&inbox, cells, Stores::Cached);
                }
            });
        }
        Ok(())
    }
}
