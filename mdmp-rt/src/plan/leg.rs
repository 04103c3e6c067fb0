//! One message of an exchange: which elements of a buffer make it up, and the copies between the two.

use std::ops::Range;

use mdmp_engine::memory::{Byte, Stores, StridedCopy, copy};

use crate::element::{Element, Values};

/// Elements of a buffer, in the order that a message holds them.
pub struct Leg {
    /// It may be this rank.
    pub(super) peer: usize,
    /// In a receive, further elements that take a value of the message: its position, their index.
    pub(super) repeats: Vec<(usize, usize)>,
    form: Form,
    count: usize,
    /// Holds every selected element.
    span: Range<usize>,
}

enum Form {
    /// Runs of one length, so that the copy is chosen once for all.
    Blocks {
        starts: Box<[usize]>,
        len: usize,
    },
    Runs(Box<[Range<usize>]>),
    /// Each copies from the buffer into the message.
    Boxes(Box<[StridedCopy]>),
}

/// The smallest range that holds all of these.
fn hull(ranges: impl IntoIterator<Item = Range<usize>>) -> Range<usize> {
    let ranges = ranges.into_iter().filter(|range| !range.is_empty());
    let hull = ranges.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
    hull.unwrap_or_default()
}

impl Leg {
    /// The peer of the one send and the one receive that a route's carrier takes.
    pub const BULK: usize = usize::MAX;

    fn new(peer: usize, form: Form, count: usize, span: Range<usize>) -> Self {
        Self {
            peer,
            repeats: Vec::new(),
            form,
            count,
            span,
        }
    }

    pub(super) fn of_indices(peer: usize, indices: impl IntoIterator<Item = usize>) -> Self {
        Self::of_ranges(peer, indices.into_iter().map(|index| index..index + 1))
    }

    /// The lengths must have a sum that is a `usize`.
    pub(super) fn of_ranges(peer: usize, ranges: impl IntoIterator<Item = Range<usize>>) -> Self {
        let mut runs: Vec<Range<usize>> = Vec::new();
        for range in ranges.into_iter().filter(|range| !range.is_empty()) {
            match runs.last_mut() {
                Some(last) if last.end == range.start => last.end = range.end,
                _ => runs.push(range),
            }
        }
        let count = runs.iter().map(Range::len).try_fold(0, usize::checked_add);
        let count = count.expect("a message's length is a usize");
        let span = hull(runs.iter().cloned());
        let len = runs.first().map_or(0, Range::len);
        let form = if runs.iter().all(|run| run.len() == len) {
            Form::Blocks {
                starts: runs.iter().map(|run| run.start).collect(),
                len,
            }
        } else if count < 4 * runs.len() {
            Form::Blocks {
                starts: runs.into_iter().flatten().collect(),
                len: 1,
            }
        } else {
            Form::Runs(runs.into())
        };
        Self::new(peer, form, count, span)
    }

    /// One whose message of `count` elements is what these copies write. Only a pipeline's may have gaps.
    ///
    /// # Panics
    /// If a copy writes beyond that.
    #[must_use]
    pub fn of_copies(peer: usize, copies: Vec<StridedCopy>, count: usize) -> Self {
        assert!(copies.iter().all(|copy| copy.fits(usize::MAX, count)));
        let span = hull(copies.iter().map(|copy| copy.spans()[0].clone()));
        Self::new(peer, Form::Boxes(copies.into()), count, span)
    }

    /// The number of elements.
    #[inline]
    pub(super) fn count(&self) -> usize {
        self.count
    }

    /// The length of its message, for one field.
    #[inline]
    pub(super) fn bytes<T>(&self) -> usize {
        self.count * size_of::<T>()
    }

    pub(super) fn span(&self) -> Range<usize> {
        self.span.clone()
    }

    /// Its copies, if it was made of such.
    pub(super) fn copies(&self) -> Option<&[StridedCopy]> {
        match &self.form {
            Form::Boxes(copies) => Some(copies),
            _ => None,
        }
    }

    /// Calls `each` with the start of each run in the buffer and in the message, and its length, all
    /// in units of `size` for each element.
    #[inline(always)]
    pub(super) fn for_each_run(&self, size: usize, mut each: impl FnMut(usize, usize, usize)) {
        match &self.form {
            Form::Blocks { starts, len } => {
                macro_rules! blocks_of {
                    ($len:expr) => {
                        for (block, start) in starts.iter().enumerate() {
                            each(start * size, block * $len, $len);
                        }
                    };
                }
                // A length that the compiler knows makes the copy a few moves.
                match len * size {
                    _ if *len == 1 => blocks_of!(size),
                    16 => blocks_of!(16),
                    32 => blocks_of!(32),
                    64 => blocks_of!(64),
                    other => blocks_of!(other),
                }
            }
            Form::Runs(runs) => {
                let mut at = 0;
                for run in runs {
                    each(run.start * size, at, run.len() * size);
                    at += run.len() * size;
                }
            }
            Form::Boxes(copies) => {
                for copy in copies {
                    copy.for_each_run(|start, at, len| each(start * size, at * size, len * size));
                }
            }
        }
    }

    #[inline]
    fn check<T>(&self, buffer: &[T], message: &[Byte]) {
        assert!(self.span.end <= buffer.len());
        assert!(self.count.checked_mul(size_of::<T>()) == Some(message.len()));
    }

    pub(super) fn pack<T: Element>(&self, buffer: &[T], message: &mut [Byte], stores: Stores) {
        self.check(buffer, message);
        let (from, to) = (buffer.as_ptr().cast::<Byte>(), message.as_mut_ptr());
        if let Form::Boxes(copies) = &self.form {
            // SAFETY: `check` has put every copy inside both.
            let pack =
                |copy: &StridedCopy| unsafe { copy.copy_raw(from, to, size_of::<T>(), stores) };
            return copies.iter().for_each(pack);
        }
        self.for_each_run(size_of::<T>(), |start, at, len| {
            // SAFETY: `check` has put every run inside both.
            unsafe { copy(from.add(start), to.add(at), len) };
        });
    }

    pub(super) fn unpack<T: Element>(&self, values: Values<'_, T>, buffer: &mut [T]) {
        let message = values.bytes();
        self.check(buffer, message);
        let (from, to) = (message.as_ptr(), buffer.as_mut_ptr().cast::<Byte>());
        if let Form::Boxes(copies) = &self.form {
            let stores = Stores::for_bytes(message.len());
            // SAFETY: `check` has put every copy inside both, and the message is values of `T`.
            let unpack =
                |copy: StridedCopy| unsafe { copy.copy_raw(from, to, size_of::<T>(), stores) };
            copies.iter().map(StridedCopy::reversed).for_each(unpack);
        } else {
            self.for_each_run(size_of::<T>(), |start, at, len| {
                // SAFETY: `check` has put every run inside both, and the message is values of `T`.
                unsafe { copy(from.add(at), to.add(start), len) };
            });
        }
        for &(position, index) in &self.repeats {
            buffer[index] = values.get(position);
        }
    }

    /// Combines each selected element with its value in `message`, in order.
    pub(super) fn accumulate<T: Element>(
        &self,
        message: &[T],
        buffer: &mut [T],
        op: impl Fn(T, T) -> T,
    ) {
        self.for_each_run(1, |start, at, len| {
            let (ours, theirs) = (&mut buffer[start..start + len], &message[at..at + len]);
            for (ours, &theirs) in ours.iter_mut().zip(theirs) {
                *ours = op(*ours, theirs);
            }
        });
    }

    pub(super) fn gather<T: Element>(&self, buffer: &[T], message: &mut Vec<T>) {
        // Runs need not come in the message's order, so it needs its length first.
        message.truncate(self.count);
        if self.count > 0 {
            message.resize(self.count, buffer[self.span.start]);
        }
        self.for_each_run(1, |start, at, len| {
            message[at..at + len].copy_from_slice(&buffer[start..start + len]);
        });
    }
}
