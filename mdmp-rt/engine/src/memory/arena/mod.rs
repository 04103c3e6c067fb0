//! One rank's part of a heap: memory that other ranks read and write at any time.
//!
//! Why that is sound, whatever the ranks do to each other:
//!
//! 1. Every access is checked against the arena's bounds here.
//! 2. Rust code never loads or stores these bytes plainly. It uses atomics or
//!    [`copy_racing`], so a race gives some mixture of the bytes written and nothing worse.
//! 3. What is read is only bytes. Where some bytes are no value, the reader checks its own copy.
//! 4. The one exception is [`Arena::start`], whose user must rule races out.

#[forbid(unsafe_code)]
mod update;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use super::bytes::{Byte, bytes_of, copy_racing};
use super::lent::{Pinned, RecvBuf};
use super::segment::Segment;
pub use update::{AtomicOp, Update};

/// The alignment of an arena, and so the greatest that its elements may need.
pub const PAGE: usize = 4096;

/// Allocations begin and end at multiples of this.
pub const GRAIN: usize = 16;

/// Tells an allocation from the earlier ones in its place.
pub type Stamp = u32;

/// The stamp of free memory, and of an access that may go to any allocation.
pub const NO_STAMP: Stamp = 0;

/// `count` runs of `width` bytes, `stride` apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Runs {
    /// Of the first.
    pub offset: usize,
    /// In bytes.
    pub width: usize,
    /// From the start of one to that of the next.
    pub stride: usize,
    /// At least one.
    pub count: usize,
}

impl Runs {
    /// Adjacent bytes.
    #[inline]
    pub fn run(offset: usize, width: usize) -> Self {
        Self {
            offset,
            width,
            stride: width,
            count: 1,
        }
    }

    /// Whether it has bytes, all of them distinct and below `size`.
    #[inline]
    pub fn fits(self, size: usize) -> bool {
        let end = || {
            let last = self.count.checked_sub(1)?.checked_mul(self.stride)?;
            self.offset.checked_add(last)?.checked_add(self.width)
        };
        (1..=self.stride).contains(&self.width) && end().is_some_and(|end| end <= size)
    }

    /// The bytes that it selects. It must fit somewhere.
    #[inline]
    #[expect(clippy::len_without_is_empty)]
    pub fn len(self) -> usize {
        self.width * self.count
    }

    /// One past its last byte. It must fit somewhere.
    pub fn end(self) -> usize {
        self.offset + (self.count - 1) * self.stride + self.width
    }

    #[inline]
    pub(crate) fn is_run(self) -> bool {
        self.count == 1
    }

    fn is_words(self) -> bool {
        self.width == 8 && (self.offset | self.stride).is_multiple_of(8)
    }
}

/// One rank's part of a heap. A clone is the same memory.
#[derive(Clone)]
pub struct Arena {
    /// That of the segment, and so aligned to [`PAGE`].
    base: *mut Byte,
    size: usize,
    /// With `MDMP_CHECK`, the stamp of each grain follows the data.
    stamped: bool,
    segment: Arc<Segment>,
}

// SAFETY: see the module's argument, which does not depend on the thread.
unsafe impl Send for Arena {}
// SAFETY: as for `Send`.
unsafe impl Sync for Arena {}

impl Arena {
    /// An arena of `size` bytes, unless the segment is not as long as its [footprint](Self::footprint).
    pub fn new(segment: Arc<Segment>, size: usize, stamped: bool) -> Option<Self> {
        (Self::footprint(size, stamped) == Some(segment.len())).then(|| Self {
            base: segment.start(),
            size,
            stamped,
            segment,
        })
    }

    /// The bytes of its segment, unless they overflow.
    pub fn footprint(size: usize, stamped: bool) -> Option<usize> {
        let data = size.max(1).checked_next_multiple_of(PAGE)?;
        let stamps = usize::from(stamped) * (data / GRAIN * size_of::<Stamp>());
        data.checked_add(stamps)
    }

    /// In bytes.
    #[inline]
    pub fn size(&self) -> usize {
        self.size
    }

    /// Whether it keeps track of its allocations.
    #[inline]
    pub fn is_stamped(&self) -> bool {
        self.stamped
    }

    /// What it lies in.
    pub fn segment(&self) -> &Arc<Segment> {
        &self.segment
    }

    /// Where these bytes are. Other ranks may be changing them.
    #[inline]
    pub fn start(&self, offset: usize, len: usize) -> *mut Byte {
        assert!(offset <= self.size && len <= self.size - offset);
        self.base.wrapping_add(offset)
    }

    /// These bytes, for a payload to read or write.
    pub(crate) fn pinned(&self, offset: usize, len: usize) -> Pinned<RecvBuf> {
        assert!(Runs::run(offset, len).fits(self.size));
        Pinned::of_segment(&self.segment, offset, len)
    }

    /// Copies `data` to the runs, which must fit and be as long.
    #[inline(always)]
    pub fn write(&self, runs: Runs, data: &[Byte]) {
        assert!(runs.fits(self.size) && runs.len() == data.len());
        if runs.is_run() {
            // SAFETY: the run is inside the arena, and as long as the data.
            unsafe { copy_racing(data.as_ptr(), self.base.add(runs.offset), data.len()) };
        } else {
            self.scatter(runs, data);
        }
    }

    fn scatter(&self, runs: Runs, data: &[Byte]) {
        let mut offsets = (runs.offset..).step_by(runs.stride);
        if !runs.is_words() {
            for (item, offset) in data.chunks(runs.width).zip(offsets) {
                self.write(Runs::run(offset, runs.width), item);
            }
            return;
        }
        let mut words = [0_u64; 64];
        for block in data.chunks(size_of_val(&words)) {
            // SAFETY: the block fits the array, and the copy turns its padding into numbers.
            unsafe { copy_racing(block.as_ptr(), words.as_mut_ptr().cast(), block.len()) };
            for (&word, offset) in words[..block.len() / 8].iter().zip(&mut offsets) {
                self.word64(offset).store(word, Ordering::Relaxed);
            }
        }
    }

    /// Copies the runs to `room`. They must fit, and be as long.
    #[inline(always)]
    pub fn read(&self, runs: Runs, room: &mut [u8]) {
        assert!(runs.fits(self.size) && runs.len() == room.len());
        if runs.is_run() {
            let to = room.as_mut_ptr().cast();
            // SAFETY: the run is inside the arena, and as long as the room.
            unsafe { copy_racing(self.base.add(runs.offset), to, room.len()) };
        } else {
            self.gather(runs, room);
        }
    }

    fn gather(&self, runs: Runs, room: &mut [u8]) {
        let offsets = (runs.offset..).step_by(runs.stride);
        if runs.is_words() {
            for (item, offset) in room.chunks_exact_mut(8).zip(offsets) {
                let word = self.word64(offset).load(Ordering::Relaxed);
                item.copy_from_slice(&word.to_ne_bytes());
            }
        } else {
            for (item, offset) in room.chunks_mut(runs.width).zip(offsets) {
                self.read(Runs::run(offset, runs.width), item);
            }
        }
    }

    #[inline]
    fn word64(&self, offset: usize) -> &AtomicU64 {
        assert!(offset.is_multiple_of(8));
        // SAFETY: the word is aligned and inside the arena, which is never accessed plainly.
        unsafe { AtomicU64::from_ptr(self.start(offset, 8).cast()) }
    }

    #[inline]
    fn word32(&self, offset: usize) -> &AtomicU32 {
        assert!(offset.is_multiple_of(4));
        // SAFETY: as for `word64`.
        unsafe { AtomicU32::from_ptr(self.start(offset, 4).cast()) }
    }

    /// Makes sure that touching these bytes will not be answered with a signal.
    pub fn reserve(&self, range: Range<usize>) -> std::io::Result<()> {
        if self.stamped {
            let stamps = self.stamp_offset(range.start)..self.stamp_offset(range.end + GRAIN - 1);
            self.segment.reserve(stamps)?;
        }
        self.segment.reserve(range)
    }

    /// Turns these bytes to zeros. With `discard`, whole pages go back to the system.
    pub fn clear(&self, range: Range<usize>, discard: bool) {
        static ZEROS: [u8; PAGE] = [0; PAGE];
        assert!(range.end <= self.size);
        let gone = discard.then(|| self.discard(range.clone()));
        let gone = gone.flatten().unwrap_or(range.end..range.end);
        for part in [range.start..gone.start, gone.end..range.end] {
            for offset in part.clone().step_by(PAGE) {
                let len = PAGE.min(part.end - offset);
                self.write(Runs::run(offset, len), bytes_of(&ZEROS[..len]));
            }
        }
    }

    /// Gives back the whole pages of a range, which then read as zeros. Returns them, if there are any.
    pub(crate) fn discard(&self, range: Range<usize>) -> Option<Range<usize>> {
        // SAFETY: an arena's bytes may change at any time, so nothing refers to them.
        unsafe { self.segment.discard(range) }
    }

    fn stamp_offset(&self, offset: usize) -> usize {
        self.size.next_multiple_of(PAGE) + offset / GRAIN * size_of::<Stamp>()
    }

    fn stamp_at(&self, offset: usize) -> &AtomicU32 {
        assert!(self.stamped && offset < self.size);
        // SAFETY: the footprint has an aligned stamp for each grain, used only through atomics.
        unsafe { AtomicU32::from_ptr(self.base.add(self.stamp_offset(offset)).cast()) }
    }

    /// Notes which allocation these bytes belong to.
    pub fn stamp(&self, range: Range<usize>, stamp: Stamp) {
        if self.stamped {
            for offset in range.step_by(GRAIN) {
                self.stamp_at(offset).store(stamp, Ordering::Relaxed);
            }
        }
    }

    /// Whether runs that fit lie in that allocation, as far as the arena keeps track.
    pub fn is_live(&self, runs: Runs, stamp: Stamp) -> bool {
        if !self.stamped {
            return true;
        }
        let [first, last] = [runs.offset, runs.end() - 1]
            .map(|offset| self.stamp_at(offset).load(Ordering::Relaxed));
        first == last && first != NO_STAMP && (stamp == first || stamp == NO_STAMP)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::memory::Scope;

    fn contents(arena: &Arena, runs: Runs) -> Vec<u8> {
        let mut room = vec![0; runs.len()];
        arena.read(runs, &mut room);
        room
    }

    #[test]
    fn an_arena_behaves_like_a_vector() {
        const SIZE: usize = 5 * PAGE + 24;
        let mut random = fastrand::Rng::with_seed(1);
        for scope in [Scope::Threads, Scope::Processes] {
            let segment = Segment::new(Arena::footprint(SIZE, true).unwrap(), scope).unwrap();
            let (arena, mut model) = (Arena::new(segment, SIZE, true).unwrap(), [0; SIZE]);
            for _ in 0..300 {
                let unit = [1, 8][random.usize(..2)];
                let width = unit * random.usize(1..3);
                let runs = Runs {
                    offset: unit * random.usize(..SIZE / 2 / unit),
                    width,
                    stride: width + unit * random.usize(..4),
                    count: random.usize(1..200),
                };
                let data: Vec<_> = (0..runs.len()).map(|_| random.u8(1..)).collect();
                arena.write(runs, bytes_of(&data));
                for (i, &byte) in data.iter().enumerate() {
                    model[runs.offset + i / width * runs.stride + i % width] = byte;
                }
                assert_eq!(contents(&arena, runs), data);
                let start = random.usize(..SIZE);
                let range = start..random.usize(start..=SIZE);
                arena.clear(range.clone(), random.bool());
                model[range].fill(0);
                assert!(contents(&arena, Runs::run(0, SIZE)) == model);
            }
        }
    }

    #[test]
    fn runs_fit_exactly_when_wide_arithmetic_says_so() {
        let edges = [
            0,
            1,
            2,
            50,
            100,
            101,
            1 << 32,
            usize::MAX / 2 + 1,
            usize::MAX,
        ];
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..20_000 {
            let [offset, width, stride, count] = [(); 4].map(|()| random.choice(edges).unwrap());
            let last = count.saturating_sub(1) as u128 * stride as u128;
            let end = last + offset as u128 + width as u128;
            let runs = Runs {
                offset,
                width,
                stride,
                count,
            };
            let fits = count > 0 && width > 0 && width <= stride && end <= 100;
            assert_eq!(runs.fits(100), fits, "{runs:?}");
        }
    }
}
