//! Elements as NumPy's dtypes, and the copies between a value in memory and its bytes in a file.
//!
//! An element that is an array adds axes to the file's shape. What is left is a number or a record, which a file holds
//! with no padding.

use std::any::type_name;

use mdmp_rt::Element;
use mdmp_rt::extend::{Field, Format, Kind, load, store};
use npyz::{DType, Endianness, TypeChar, TypeStr};

use crate::grid::pieces::Order;

/// Some adjacent bytes of one value.
#[derive(Clone, Copy)]
struct Run {
    in_file: usize,
    in_memory: usize,
    len: usize,
    /// The size of the numbers whose bytes must be reversed, or else 1.
    swapped: usize,
}

/// How elements lie in a file.
pub(super) struct Codec {
    /// The length and the stride of each of the element's own axes.
    axes: Vec<(usize, usize)>,
    pub(super) dtype: DType,
    /// A *plane* holds a part of every element. In Fortran's order each item of an array has one; else there is one in all.
    planes: Vec<Vec<Run>>,
    /// The bytes that an element has in each.
    width: usize,
    memory: Vec<u8>,
    file: Vec<u8>,
}

fn is_empty(format: &Format) -> bool {
    match *format {
        Format::Number(_, size) | Format::Enum(_, size, _) => size == 0,
        Format::Array { item, len, .. } => len == 0 || is_empty(item),
        Format::Record(fields) => fields.iter().all(|it| is_empty(it.format)),
        Format::Opaque => false,
    }
}

fn stored(fields: &[Field]) -> Vec<&Field> {
    fields.iter().filter(|it| !is_empty(it.format)).collect()
}

/// Looks through tuple structs of one field. Also returns the offset of what it finds.
fn unwrapped(format: &Format) -> (&Format, usize) {
    if let Format::Record(fields) = format
        && let [field] = stored(fields)[..]
        && field.name == "0"
    {
        let (inner, offset) = unwrapped(field.format);
        return (inner, field.offset + offset);
    }
    (format, 0)
}

/// NumPy calls the fields of a tuple `f0`, `f1` and so on.
fn name(field: &Field) -> String {
    let prefix = if field.name.starts_with(|it: char| it.is_ascii_digit()) {
        "f"
    } else {
        ""
    };
    format!("{prefix}{}", field.name)
}

fn number(kind: Kind, size: usize) -> Option<TypeStr> {
    let order = if size == 1 {
        Endianness::Irrelevant
    } else {
        Endianness::of_machine()
    };
    let (letter, size) = match kind {
        Kind::Bool => ('b', size),
        Kind::Char => ('U', 1),
        Kind::Signed | Kind::Unsigned if size > 8 => return None,
        Kind::Signed => ('i', size),
        Kind::Unsigned => ('u', size),
        Kind::Float => ('f', size),
        Kind::Complex => ('c', size),
    };
    format!("{}{letter}{size}", order.to_str()).parse().ok()
}

fn dtype(format: &Format) -> Option<DType> {
    Some(match *unwrapped(format).0 {
        Format::Number(kind, size) | Format::Enum(kind, size, _) => {
            DType::Plain(number(kind, size)?)
        }
        Format::Array { item, len, .. } => DType::Array(len as u64, Box::new(dtype(item)?)),
        Format::Record(fields) => {
            let field = |it: &Field| {
                Some(npyz::Field {
                    name: name(it),
                    dtype: dtype(it.format)?,
                })
            };
            DType::Record(
                stored(fields)
                    .into_iter()
                    .map(field)
                    .collect::<Option<_>>()?,
            )
        }
        Format::Opaque => return None,
    })
}

/// Adds the runs of a value at these offsets, if `theirs` is its type. A record's fields may come in any order, with padding.
fn pair(
    ours: &Format,
    theirs: &DType,
    (in_file, in_memory): (usize, usize),
    runs: &mut Vec<Run>,
) -> Option<()> {
    let (ours, offset) = unwrapped(ours);
    let in_memory = in_memory + offset;
    match (*ours, theirs) {
        (Format::Number(kind, len) | Format::Enum(kind, len, _), DType::Plain(theirs)) => {
            let ours = number(kind, len)?;
            let swapped = match theirs.endianness() {
                order if order == ours.endianness() || order == Endianness::Irrelevant => 1,
                _ if kind == Kind::Complex => len / 2,
                _ => len,
            };
            match runs.last_mut() {
                Some(last)
                    if (
                        last.in_file + last.len,
                        last.in_memory + last.len,
                        last.swapped,
                    ) == (in_file, in_memory, swapped) =>
                {
                    last.len += len;
                }
                _ => runs.push(Run {
                    in_file,
                    in_memory,
                    len,
                    swapped,
                }),
            }
            (ours.type_char() == theirs.type_char() && ours.size_field() == theirs.size_field())
                .then_some(())
        }
        (Format::Array { item, len, stride }, DType::Array(their_len, theirs))
            if len as u64 == *their_len =>
        {
            let size = theirs.num_bytes()?;
            (0..len).try_for_each(|nth| {
                pair(
                    item,
                    theirs,
                    (in_file + nth * size, in_memory + nth * stride),
                    runs,
                )
            })
        }
        (Format::Record(fields), DType::Record(theirs)) => {
            let (mut wanted, mut in_file) = (stored(fields), in_file);
            for npyz::Field {
                name: their_name,
                dtype,
            } in theirs
            {
                let is_padding = their_name.is_empty()
                    && matches!(dtype, DType::Plain(it) if it.type_char() == TypeChar::RawData);
                if !is_padding {
                    let field =
                        wanted.remove(wanted.iter().position(|it| name(it) == *their_name)?);
                    pair(
                        field.format,
                        dtype,
                        (in_file, in_memory + field.offset),
                        runs,
                    )?;
                }
                in_file += dtype.num_bytes()?;
            }
            wanted.is_empty().then_some(())
        }
        _ => None,
    }
}

impl Codec {
    /// For a file of mdmp's own.
    pub(super) fn native<T: Element>() -> Result<Self, String> {
        Self::new::<T>(None, Order::C)
    }

    /// For a file whose header gives this dtype and this order. An error is a clause.
    pub(super) fn new<T: Element>(theirs: Option<DType>, order: Order) -> Result<Self, String> {
        let (whole, name) = (T::FORMAT, type_name::<T>());
        let ((mut item, mut start), mut axes) = (unwrapped(&whole), Vec::new());
        while let Format::Array {
            item: inner,
            len,
            stride,
        } = *item
        {
            let (inner, offset) = unwrapped(inner);
            (item, start) = (inner, start + offset);
            axes.push((len, stride));
        }
        let ours = dtype(item).filter(|_| !is_empty(&whole)).ok_or_else(|| {
            format!("a file cannot hold {name}, which is empty, or has a 128-bit integer, a handle or a `Plain`")
        })?;
        let dtype = theirs.unwrap_or_else(|| ours.clone());
        let differs = || format!("it holds {}, but {name} is {}", dtype.descr(), ours.descr());
        let size = dtype
            .num_bytes()
            .filter(|&it| it <= (1 << 16) + 2 * size_of::<T>())
            .ok_or_else(differs)?;

        // The offset of each item of the arrays, in the file's order.
        let mut slowest_first = axes.clone();
        if order == Order::Fortran {
            slowest_first.reverse();
        }
        let items = slowest_first
            .into_iter()
            .fold(vec![start], |outer, (len, stride)| {
                outer
                    .into_iter()
                    .flat_map(|at| (0..len).map(move |nth| at + nth * stride))
                    .collect()
            });
        let together = if order == Order::C { items.len() } else { 1 };
        let plane = |items: &[usize]| {
            let mut runs = Vec::new();
            let add = |(nth, &at): (usize, &usize)| pair(item, &dtype, (nth * size, at), &mut runs);
            items.iter().enumerate().try_for_each(add).map(|()| runs)
        };
        let planes = items
            .chunks(together)
            .map(plane)
            .collect::<Option<_>>()
            .ok_or_else(differs)?;
        Ok(Self {
            axes,
            dtype,
            planes,
            width: together * size,
            memory: Vec::new(),
            file: Vec::new(),
        })
    }

    /// The shape of a file that holds elements in this shape.
    pub(super) fn shape(&self, outer: &[usize]) -> Vec<u64> {
        let lens = outer.iter().chain(self.axes.iter().map(|it| &it.0));
        lens.map(|&len| len as u64).collect()
    }

    /// The bytes that an element has in the file.
    pub(super) fn size(&self) -> u64 {
        (self.width * self.planes.len()) as u64
    }

    fn is_identity<T>(&self) -> bool {
        let is_whole = |run: &Run| (run.len, run.swapped) == (size_of::<T>(), 1);
        self.width == size_of::<T>()
            && matches!(&self.planes[..], [plane] if plane.iter().all(is_whole))
    }

    /// The bytes of these values in a file of mdmp's own.
    pub(super) fn encode<T: Element>(&mut self, values: &[T]) -> &[u8] {
        self.memory.resize(size_of_val(values), 0);
        store(values, &mut self.memory);
        if self.is_identity::<T>() {
            return &self.memory;
        }
        self.file.resize(values.len() * self.width, 0);
        for (file, memory) in self
            .file
            .chunks_exact_mut(self.width)
            .zip(self.memory.chunks_exact(size_of::<T>()))
        {
            for run in &self.planes[0] {
                file[run.in_file..][..run.len].copy_from_slice(&memory[run.in_memory..][..run.len]);
            }
        }
        &self.file
    }

    /// Fills `values` with the elements from `first` on, of the file's `count`. `read` takes an offset into its data.
    /// Returns whether they were all values.
    pub(super) fn decode<T: Element>(
        &mut self,
        (first, count): (u64, u64),
        values: &mut [T],
        mut read: impl FnMut(u64, &mut [u8]) -> Result<(), String>,
    ) -> Result<bool, String> {
        self.memory.resize(size_of_val(values), 0);
        if self.is_identity::<T>() {
            read(first * self.width as u64, &mut self.memory)?;
            return Ok(load(&self.memory, values));
        }
        self.file.resize(values.len() * self.width, 0);
        for (nth, plane) in (0..).zip(&self.planes) {
            read((nth * count + first) * self.width as u64, &mut self.file)?;
            for (file, memory) in self
                .file
                .chunks_exact(self.width)
                .zip(self.memory.chunks_exact_mut(size_of::<T>()))
            {
                for run in plane {
                    let bytes = &mut memory[run.in_memory..][..run.len];
                    bytes.copy_from_slice(&file[run.in_file..][..run.len]);
                    bytes
                        .chunks_exact_mut(run.swapped)
                        .for_each(<[u8]>::reverse);
                }
            }
        }
        Ok(load(&self.memory, values))
    }
}
