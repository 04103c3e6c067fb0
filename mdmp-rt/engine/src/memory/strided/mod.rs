//! Copies between boxes of cells in two arrays, as plain data, and the kernels that run them.

mod kernels;
mod permute;
#[forbid(unsafe_code)]
mod tiling;

use std::ops::Range;

pub(super) use kernels::copy_fetching;
pub use kernels::vectorised;
pub use tiling::Tiling;

/// The most axes that a box has.
pub const AXES: usize = 4;

/// Where a box lies in an array: its first cell, and the distance between cells along each axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct View {
    /// Its first cell.
    pub start: usize,
    /// In cells.
    pub strides: [usize; AXES],
}

impl View {
    /// A box with no gaps, whose axes run from slowest to fastest in `order`.
    pub fn dense(start: usize, extents: [usize; AXES], order: [usize; AXES]) -> Self {
        let (mut strides, mut stride) = ([0; AXES], 1);
        for axis in order.into_iter().rev() {
            strides[axis] = stride;
            stride *= extents[axis];
        }
        Self { start, strides }
    }

    /// The box that begins at `corner` of this one.
    pub fn at(self, corner: [usize; AXES]) -> Self {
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

/// One more than a box needs, for [`StridedCopy::paired_with`].
const LOOPS: usize = AXES + 1;

/// A copy of a box of cells. It counts in cells, so it serves any element type.
///
/// On neither side does it name a cell twice, which streamed stores rely on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StridedCopy {
    from: usize,
    to: usize,
    /// How many cells are adjacent on both sides.
    run: usize,
    /// The loops around the run, innermost first.
    loops: [Loop; LOOPS],
}

/// Whether what a copy writes should stay in the cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stores {
    /// It will be read again soon.
    Cached,
    /// Whole lines go straight to memory, which saves reading each before it is overwritten.
    Streamed,
    /// The same, for lines that another core has just read. A long row is then written from end to end: cutting it into
    /// parts that go side by side is up to ten times as slow there.
    HandedOver,
}

impl Stores {
    /// What suits an exchange that writes this many bytes in all.
    pub fn for_bytes(bytes: usize) -> Self {
        // Several times a core's share of the last cache, so it would not have stayed there.
        if bytes >= 8 << 20 {
            Self::Streamed
        } else {
            Self::Cached
        }
    }
}

impl StridedCopy {
    /// The copy of a box that has at least one cell, in as few loops as its layout allows.
    pub fn new(extents: [usize; AXES], from: View, to: View) -> Self {
        let last = |view: View| {
            let mut axes = std::iter::zip(extents, view.strides);
            axes.try_fold(view.start, |at, (len, stride)| {
                at.checked_add(len.checked_sub(1)?.checked_mul(stride)?)
            })
        };
        // So no index overflows, and `fits` sees them all.
        let is_bounded = |view| last(view).is_some_and(|it| it < isize::MAX as usize);
        assert!(is_bounded(from) && is_bounded(to));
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
        let (from, to) = (from.start, to.start);
        let copy = Self {
            from,
            to,
            run,
            loops,
        };
        assert!(copy.is_one_to_one());
        copy
    }

    /// Whether, on both sides, each loop steps over all that those with shorter steps reach.
    fn is_one_to_one(&self) -> bool {
        let is_nested = |step: fn(Loop) -> isize| {
            let mut loops = self.loops.map(|it| (step(it).unsigned_abs(), it.len));
            loops.sort_unstable();
            let mut loops = loops.into_iter().filter(|&(_, len)| len != 1);
            let widen = |reach, (step, len)| (step >= reach).then(|| reach + step * (len - 1));
            loops.try_fold(self.run, widen).is_some()
        };
        is_nested(|it| it.from) && is_nested(|it| it.to)
    }

    /// The copy of `len` adjacent cells, from the first to the first.
    #[inline]
    #[cfg(any(feature = "mpi", test))]
    pub(crate) fn of_run(len: usize) -> Self {
        Self {
            from: 0,
            to: 0,
            run: len,
            loops: [Loop::ONCE; LOOPS],
        }
    }

    /// How many it copies.
    pub fn cells(&self) -> usize {
        self.run * self.loops.iter().map(|each| each.len).product::<usize>()
    }

    /// The copy that moves the same cells back.
    pub fn reversed(&self) -> Self {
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

    /// One copy that alternates between two of the same shape, if their runs are short and they keep apart.
    ///
    /// Opposite faces across the fastest axis share cache lines and pages, since one row ends
    /// where the next begins. Together they cost little more than either alone.
    pub fn paired_with(&self, other: &Self) -> Option<Self> {
        const SHORT: usize = 4;
        let alike = (self.run, self.loops) == (other.run, other.loops);
        let pair = (alike && self.run <= SHORT && self.loops[LOOPS - 1] == Loop::ONCE).then(|| {
            let mut loops = self.loops;
            loops.rotate_right(1);
            loops[0] = Loop {
                len: 2,
                from: other.from.cast_signed() - self.from.cast_signed(),
                to: other.to.cast_signed() - self.to.cast_signed(),
            };
            Self { loops, ..*self }
        });
        pair.filter(Self::is_one_to_one)
    }

    /// The smallest ranges that hold all that it reads, and all that it writes.
    pub fn spans(&self) -> [Range<usize>; 2] {
        let span = |start: usize, step: fn(&Loop) -> isize| {
            let reaches = self.loops.map(|it| (it.len - 1).cast_signed() * step(&it));
            let below = reaches.iter().map(|&it| it.min(0)).sum();
            let above = reaches.iter().map(|&it| it.max(0)).sum();
            start.wrapping_add_signed(below)..(start + self.run).wrapping_add_signed(above)
        };
        [span(self.from, |it| it.from), span(self.to, |it| it.to)]
    }

    /// The first cell on each side, and each loop's length with its step on each side.
    pub fn nest(&self) -> ([usize; 2], impl Iterator<Item = (usize, [isize; 2])>) {
        let loops = self.loops.map(|each| (each.len, [each.from, each.to]));
        let run = std::iter::once((self.run, [1, 1]));
        ([self.from, self.to], run.chain(loops))
    }

    /// Its [`spans`](Self::spans), if it has no gaps on either side.
    pub(crate) fn as_run(&self) -> Option<[Range<usize>; 2]> {
        (self.cells() == self.run).then(|| self.spans())
    }

    /// Whether it stays inside a source and a destination of these lengths.
    pub fn fits(&self, from_len: usize, to_len: usize) -> bool {
        let [from, to] = self.spans();
        from.end <= from_len && to.end <= to_len
    }

    /// Calls `each` with the source, the destination and the length of every run, in a fixed order.
    #[inline]
    pub fn for_each_run(&self, mut each: impl FnMut(usize, usize, usize)) {
        let [inner, ref outer @ ..] = self.loops;
        let (from, to) = (self.from.cast_signed(), self.to.cast_signed());
        for_each_step(outer, from, to, &mut |mut from, mut to| {
            for _ in 0..inner.len {
                each(from.cast_unsigned(), to.cast_unsigned(), self.run);
                (from, to) = (from.wrapping_add(inner.from), to.wrapping_add(inner.to));
            }
        });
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
