//! Fields and vectors as NumPy's `.npy` files.

use std::any::type_name;
use std::path::Path;

use mdmp_rt::extend::{Channel, Facts, Label};
use mdmp_rt::{Buffer, BufferMut, Comm, Element, Result, op};

use super::dtype::Codec;
use super::file::{Handle, replace};
use super::header;
use crate::grid::Layout;
use crate::grid::pieces::{Order, piece_len};

/// A file that is being written.
struct Writer {
    codec: Codec,
    header: Vec<u8>,
}

impl Writer {
    fn new<T: Element>(shape: &[usize]) -> Result<Self, String> {
        let codec = Codec::native::<T>().map_err(|problem| problem + ".")?;
        let header = header::write(codec.dtype.clone(), &codec.shape(shape))?;
        Ok(Self { codec, header })
    }

    fn write<T: Element>(
        &mut self,
        file: &mut Handle,
        first: u64,
        values: &[T],
    ) -> Result<(), String> {
        file.write_at(
            self.header.len() as u64 + first * self.codec.size(),
            self.codec.encode(values),
        )
    }

    fn write_header(&self, channel: &Channel, file: &mut Handle) -> Result<()> {
        channel.agree_on(if channel.comm().rank() == 0 {
            file.write_at(0, &self.header)
        } else {
            Ok(())
        })
    }
}

/// A file that has been found to hold what is wanted.
struct Reader {
    file: Handle,
    codec: Codec,
    order: Order,
    /// Where its data begins.
    start: u64,
    /// Its elements.
    count: u64,
}

impl Reader {
    /// Without a shape, it takes a vector of any length.
    fn open<T: Element>(
        channel: &Channel,
        path: &Path,
        shape: Option<&[usize]>,
    ) -> Result<Self, String> {
        let mut file = Handle::for_reading(channel, path)?;
        let len = file.len()?;
        let mut first_bytes = vec![0; len.min(header::LONGEST) as usize];
        file.read_at(0, &mut first_bytes)?;
        let (header, start) =
            header::read(&first_bytes).map_err(|problem| file.problem(problem))?;
        let order = if header.order() == npyz::Order::C {
            Order::C
        } else {
            Order::Fortran
        };
        let codec = Codec::new::<T>(Some(header.dtype()), order)
            .map_err(|problem| file.problem(problem))?;

        let rows = [header.shape().first().map_or(0, |&len| len as usize)];
        let shape = shape.unwrap_or(&rows);
        let (theirs, ours) = (header.shape(), codec.shape(shape));
        if theirs != ours {
            return Err(file.problem(format_args!(
                "it has the shape {theirs:?}, where {ours:?} is needed"
            )));
        }
        let count = shape.iter().map(|&len| len as u64).product::<u64>();
        let needed = count.saturating_mul(codec.size()).saturating_add(start);
        if len < needed {
            return Err(file.problem(format_args!(
                "it is cut short: it has {len} of its {needed} bytes"
            )));
        }
        Ok(Self {
            file,
            codec,
            order,
            start,
            count,
        })
    }

    fn read<T: Element>(&mut self, first: u64, values: &mut [T]) -> Result<(), String> {
        let read = |offset, bytes: &mut [u8]| self.file.read_at(self.start + offset, bytes);
        if !self.codec.decode((first, self.count), values, read)? {
            let name = type_name::<T>();
            return Err(self
                .file
                .problem(format_args!("it holds bytes that are no valid {name}")));
        }
        Ok(())
    }

    fn read_all<T: Element>(&mut self, first: u64, values: &mut [T]) -> Result<(), String> {
        let starts = (first..).step_by(piece_len::<T>());
        (starts.zip(values.chunks_mut(piece_len::<T>())))
            .try_for_each(|(first, piece)| self.read(first, piece))
    }
}

impl<const D: usize> Layout<D> {
    /// Saves a field as one NumPy array of the grid's shape, without its halo. Collective.
    ///
    /// An element that is an array adds axes, and a struct makes a record. See [`io`](crate::io).
    ///
    /// # Errors
    /// The same on every rank, if a field does not fit the layout, or the file cannot be written. An older file is then as it was.
    #[track_caller]
    pub fn write_npy<M, B: Buffer<M> + ?Sized>(
        &self,
        path: impl AsRef<Path>,
        field: &B,
    ) -> Result<()> {
        let (channel, facts) = self.converse::<B::Elem>(Label::here("write_npy"));
        let checked = (self.cells(field))
            .and_then(|cells| Ok((cells, Writer::new::<B::Elem>(&self.shape())?)));
        replace(
            (&channel, facts),
            path.as_ref(),
            checked,
            |(cells, mut writer), file| {
                writer.write_header(&channel, file)?;
                (self.pieces::<B::Elem>(&channel, Order::C))
                    .collect(&cells, |first, piece| writer.write(file, first, piece))
            },
        )
    }

    /// Loads the cells that this rank owns from a NumPy array of the grid's shape. Collective.
    ///
    /// The file may have either order of axes and of bytes. The halo is left as it is.
    ///
    /// # Errors
    /// The same on every rank, if the file cannot be read, is cut short, or has another shape or type. Those are found
    /// before the field changes.
    #[track_caller]
    pub fn read_npy<M, B: BufferMut<M> + ?Sized>(
        &self,
        path: impl AsRef<Path>,
        field: &mut B,
    ) -> Result<()> {
        let (channel, mut facts) = self.converse::<B::Elem>(Label::here("read_npy"));
        facts.add("path", path.as_ref());
        let reader = Reader::open::<B::Elem>(&channel, path.as_ref(), Some(&self.shape()));
        self.with_cells(field, |cells| {
            let (cells, mut reader) =
                channel.agree(&facts, cells.and_then(|cells| Ok((cells, reader?))))?;
            (self.pieces::<B::Elem>(&channel, reader.order))
                .hand_out(cells, |first, piece| reader.read(first, piece))
        })
    }
}

/// The elements of the ranks before this one, and of all. Collective.
fn place(channel: &Channel, len: usize) -> (u64, usize) {
    let (mut before, mut total) = (0, [len]);
    channel.allreduce(&mut total, op::Sum);
    crate::exscan!(channel.comm(), &len, &mut before, op = op::Sum);
    (before as u64, total[0])
}

/// Saves every rank's part, in rank order, as one NumPy vector. Collective.
///
/// The parts may have any lengths. A list of structs becomes a vector of records.
///
/// # Errors
/// The same on every rank, if the file cannot be written. An older file is then as it was.
#[track_caller]
pub fn write_npy<T: Element>(comm: &Comm, path: impl AsRef<Path>, part: &[T]) -> Result<()> {
    let channel = Channel::open(comm, Label::here("write_npy"));
    let (first, total) = place(&channel, part.len());
    replace(
        (&channel, Facts::of_type::<T>()),
        path.as_ref(),
        Writer::new::<T>(&[total]),
        |mut writer, file| {
            writer.write_header(&channel, file)?;
            let mut pieces = (first..)
                .step_by(piece_len::<T>())
                .zip(part.chunks(piece_len::<T>()));
            channel.agree_on(pieces.try_for_each(|(first, piece)| writer.write(file, first, piece)))
        },
    )
}

fn open_vector<T: Element>(
    channel: &Channel,
    path: &Path,
    shape: Option<&[usize]>,
) -> Result<Reader> {
    let mut facts = Facts::of_type::<T>();
    facts.add("path", path);
    channel.agree(&facts, Reader::open::<T>(channel, path, shape))
}

/// Loads a NumPy vector into every rank's part, in rank order. Collective.
///
/// # Errors
/// The same on every rank, if the file cannot be read, is cut short, has another type, or is not as long as all the parts.
#[track_caller]
pub fn read_npy<T: Element>(comm: &Comm, path: impl AsRef<Path>, part: &mut [T]) -> Result<()> {
    let channel = Channel::open(comm, Label::here("read_npy"));
    let (first, total) = place(&channel, part.len());
    let mut reader = open_vector::<T>(&channel, path.as_ref(), Some(&[total]))?;
    channel.agree_on(reader.read_all(first, part))
}

/// Loads a NumPy vector of any length, and gives each rank an equal part, in rank order. The first ranks take what is left
/// over. Collective.
///
/// # Errors
/// The same on every rank, if the file cannot be read, is cut short, has another type, or does not fit in memory.
#[track_caller]
pub fn read_npy_evenly<T: Element>(comm: &Comm, path: impl AsRef<Path>) -> Result<Vec<T>> {
    let channel = Channel::open(comm, Label::here("read_npy_evenly"));
    let mut reader = open_vector::<T>(&channel, path.as_ref(), None)?;
    let (count, ranks, rank) = (reader.count, comm.size() as u64, comm.rank() as u64);
    let first = |rank: u64| rank * (count / ranks) + rank.min(count % ranks);
    let (len, mut part) = ((first(rank + 1) - first(rank)) as usize, Vec::new());
    let reserved = part
        .try_reserve_exact(len)
        .map_err(|error| reader.file.problem(error));
    channel.agree_on(reserved.and_then(|()| {
        part.resize(len, mdmp_rt::extend::blank());
        reader.read_all(first(rank), &mut part).map(|()| part)
    }))
}
