//! Copies between boxes of cells in two arrays, as plain data, and the kernels that run them.

mod kernels;
#[forbid(unsafe_code)]
mod lattice;
mod machine;
mod permute;
#[forbid(unsafe_code)]
mod tiling;

use std::ops::Range;

use crate::bytes::Byte;
pub(crate) use lattice::{ENDLESS, Lattice, Span};
pub(crate) use tiling::Tiling;

/// The most axes that a box has.
pub(crate) const AXES: usize = 4;

/// Where a box lies in an array: its first cell, and the distance between cells along each axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct View {
    pub(crate) start: usize,
    pub(crate) strides: [usize; AXES],
}

impl View {
    /// A box with no gaps, whose axes run from slowest to fastest in `order`.
    pub(crate) fn dense(start: usize, extents: [usize; AXES], order: [usize; AXES]) -> Self {
        let (mut strides, mut stride) = ([0; AXES], 1);
        for axis in order.into_iter().rev() {
            strides[axis] = stride;
            stride *= extents[axis];
        }
        Self { start, strides }
    }

    /// The box that begins at `corner` of this one.
    pub(crate) fn at(self, corner: [usize; AXES]) -> Self {
        let steps = std::iter::zip(corner, self.strides).map(|(cells, stride)| cells * stride);
        Self {
            start: self.start + steps.sum::<usize>(),
            ..self
        }
    }
}

/// One loop of a copy, with the step that it takes on each side.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Loop {
    len: usize,
    from: isize,
    to: isize,
}

impl Loop {
    const ONCE: Self = Self {
        len: 1,
        from: 0,
        to: 0,
    };
}

/// One more than a box needs, for [`Strided::paired_with`].
const LOOPS: usize = AXES + 1;

/// A copy of a box of cells. It counts in cells, so it serves any element type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Strided {
    from: usize,
    to: usize,
    /// How many cells are adjacent on both sides.
    run: usize,
    /// The loops around the run, innermost first.
    loops: [Loop; LOOPS],
}

/// Whether what a copy writes should stay in the cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stores {
    Cached,
    /// Whole lines go straight to memory, which saves reading each before it is overwritten.
    Streamed,
}

impl Stores {
    /// What suits an exchange that writes this many bytes in all.
    pub(crate) fn for_bytes(bytes: usize) -> Self {
        // Several times a core's share of the last cache, so it would not have stayed there.
        if bytes >= 8 << 20 {
            Self::Streamed
        } else {
            Self::Cached
        }
    }
}

impl Strided {
    /// The copy of a box that has at least one cell, in as few loops as its layout allows.
    pub(crate) fn new(extents: [usize; AXES], from: View, to: View) -> Self {
        assert!(!extents.contains(&0));
        let mut axes: [Loop; AXES] = std::array::from_fn(|axis| Loop {
            len: extents[axis],
            from: from.strides[axis].cast_signed(),
            to: to.strides[axis].cast_signed(),
        });
        axes.sort_unstable_by_key(|axis| axis.to);
        let (mut run, mut loops, mut count) = (1_usize, [Loop::ONCE; LOOPS], 0);
        for axis in axes.into_iter().filter(|axis| axis.len != 1) {
            let continues = |inner: Loop| {
                let len = inner.len.cast_signed();
                (inner.from.checked_mul(len), inner.to.checked_mul(len))
                    == (Some(axis.from), Some(axis.to))
            };
            match loops[..count].last_mut() {
                None if axis.from == run.cast_signed() && axis.to == axis.from => run *= axis.len,
                Some(inner) if continues(*inner) => inner.len *= axis.len,
                _ => {
                    loops[count] = axis;
                    count += 1;
                }
            }
        }
        Self {
            from: from.start,
            to: to.start,
            run,
            loops,
        }
    }

    pub(crate) fn cells(&self) -> usize {
        self.run * self.loops.iter().map(|each| each.len).product::<usize>()
    }

    /// The copy that moves the same cells back.
    pub(crate) fn reversed(&self) -> Self {
        Self {
            from: self.to,
            to: self.from,
            run: self.run,
            loops: self.loops.map(|Loop { len, from, to }| Loop {
                len,
                from: to,
                to: from,
            }),
        }
    }

    /// One copy that alternates between two of the same shape, if their runs are short.
    ///
    /// Opposite faces across the fastest axis share cache lines and pages, since one row ends
    /// where the next begins. Together they cost little more than either alone.
    pub(crate) fn paired_with(&self, other: &Self) -> Option<Self> {
        const SHORT: usize = 4;
        let alike = (self.run, self.loops) == (other.run, other.loops);
        (alike && self.run <= SHORT && self.loops[LOOPS - 1] == Loop::ONCE).then(|| {
            let mut loops = self.loops;
            loops.rotate_right(1);
            loops[0] = Loop {
                len: 2,
                from: other.from.cast_signed() - self.from.cast_signed(),
                to: other.to.cast_signed() - self.to.cast_signed(),
            };
            Self { loops, ..*self }
        })
    }

    /// The smallest ranges that hold all that it reads, and all that it writes.
    pub(crate) fn spans(&self) -> [Range<usize>; 2] {
        let span = |start: usize, step: fn(&Loop) -> isize| {
            let mut span = start..start + self.run;
            for each in &self.loops {
                let reach = (each.len - 1).cast_signed() * step(each);
                let end = if reach < 0 {
                    &mut span.start
                } else {
                    &mut span.end
                };
                *end = end.wrapping_add_signed(reach);
            }
            span
        };
        [span(self.from, |it| it.from), span(self.to, |it| it.to)]
    }

    /// The cells that it reads, moved by `offset`.
    pub(crate) fn source(&self, offset: usize) -> Lattice {
        let loops = self.loops.map(|each| (each.from as i64, each.len as i64));
        let run = (1, self.run as i64);
        Lattice::new((self.from + offset) as i64, loops.into_iter().chain([run]))
    }

    /// Its [`spans`](Self::spans), if it has no gaps on either side.
    pub(crate) fn as_run(&self) -> Option<[Range<usize>; 2]> {
        (self.cells() == self.run).then(|| self.spans())
    }

    /// Whether it stays inside a source and a destination of these lengths.
    pub(crate) fn fits(&self, from_len: usize, to_len: usize) -> bool {
        let [from, to] = self.spans();
        from.end <= from_len && to.end <= to_len
    }

    /// Calls `each` with the source, the destination and the length of every run, in a fixed order.
    #[inline]
    pub(crate) fn for_each_run(&self, mut each: impl FnMut(usize, usize, usize)) {
        let [inner, ref outer @ ..] = self.loops;
        let (from, to) = (self.from.cast_signed(), self.to.cast_signed());
        for_each_step(outer, from, to, &mut |mut from, mut to| {
            for _ in 0..inner.len {
                each(from.cast_unsigned(), to.cast_unsigned(), self.run);
                (from, to) = (from.wrapping_add(inner.from), to.wrapping_add(inner.to));
            }
        });
    }

    /// Copies between two arrays.
    pub(crate) fn copy<T: Copy>(&self, from: &[T], to: &mut [T], stores: Stores) {
        assert!(self.fits(from.len(), to.len()));
        let (from, to) = (from.as_ptr().cast(), to.as_mut_ptr().cast());
        // SAFETY: it fits both slices, which cannot overlap.
        unsafe { self.copy_raw(from, to, size_of::<T>(), stores) };
    }

    /// Copies within one array.
    ///
    /// # Safety
    /// No cell that it writes is one that it reads.
    pub(crate) unsafe fn copy_within<T: Copy>(&self, cells: &mut [T]) {
        assert!(self.fits(cells.len(), cells.len()));
        let cells = cells.as_mut_ptr().cast();
        // SAFETY: it fits the slice; the rest is the caller's promise.
        unsafe { self.copy_raw(cells, cells, size_of::<T>(), Stores::Cached) };
    }

    /// Copies cells of `size` bytes.
    ///
    /// # Safety
    /// It [fits](Self::fits) the arrays at `from` and `to`, which need no alignment. No cell that
    /// it writes is one that it reads, and nothing else uses those cells meanwhile.
    pub(crate) unsafe fn copy_raw(
        &self,
        from: *const Byte,
        to: *mut Byte,
        size: usize,
        stores: Stores,
    ) {
        let loops = self.loops.map(|Loop { len, from, to }| Loop {
            len,
            from: from * size.cast_signed(),
            to: to * size.cast_signed(),
        });
        if size > 0 {
            // SAFETY: the caller's promise.
            unsafe {
                let (from, to) = (from.add(self.from * size), to.add(self.to * size));
                kernels::copy(from, to, self.run * size, loops, stores);
            }
        }
    }
}

/// Calls `each` with both positions for every turn of `loops`, the last of which is outermost.
fn for_each_step(loops: &[Loop], from: isize, to: isize, each: &mut impl FnMut(isize, isize)) {
    match loops {
        [] => each(from, to),
        [inner @ .., outer] => {
            for turn in 0..outer.len.cast_signed() {
                for_each_step(inner, from + turn * outer.from, to + turn * outer.to, each);
            }
        }
    }
}

#[forbid(unsafe_code)]
#[cfg(test)]
mod tests;
