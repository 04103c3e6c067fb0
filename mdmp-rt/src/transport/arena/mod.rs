//! One rank's part of a heap: memory that other ranks read and write at any time.
//!
//! Why that is sound, whatever the ranks do to each other:
//!
//! 1. Every access is checked against the arena's bounds here.
//! 2. Rust code never loads or stores these bytes plainly. It uses atomics or
//!    [`copy_racing`], so a race gives some mixture of the bytes written and nothing worse.
//! 3. What is read is only bytes. Where some bytes are no value, the reader checks its own copy.
//! 4. The one exception is [`Arena::span`], whose users must rule races out or hand it to a
//!    transport.

mod backing;
#[forbid(unsafe_code)]
mod update;

use std::ops::Range;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use crate::bytes::{Byte, Span, copy_racing};
use backing::Backing;
pub(crate) use backing::{Address, PAGE, Sharing};
pub(crate) use update::{Action, Update};

/// Allocations begin and end at multiples of this.
pub(crate) const GRAIN: usize = 16;

/// Tells an allocation from the earlier ones in its place.
pub(crate) type Stamp = u32;

/// The stamp of free memory, and of an access that may go to any allocation.
pub(crate) const NO_STAMP: Stamp = 0;

/// `count` runs of `width` bytes, `stride` apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Extent {
    pub(crate) offset: usize,
    pub(crate) width: usize,
    pub(crate) stride: usize,
    pub(crate) count: usize,
}

impl Extent {
    #[inline]
    pub(crate) fn run(offset: usize, width: usize) -> Self {
        Self {
            offset,
            width,
            stride: width,
            count: 1,
        }
    }

    /// Whether it has bytes, all of them distinct and below `size`.
    #[inline]
    pub(crate) fn fits(self, size: usize) -> bool {
        let end = || {
            let last = self.count.checked_sub(1)?.checked_mul(self.stride)?;
            self.offset.checked_add(last)?.checked_add(self.width)
        };
        (1..=self.stride).contains(&self.width) && end().is_some_and(|end| end <= size)
    }

    /// The bytes that it selects. It must fit somewhere.
    #[inline]
    pub(crate) fn len(self) -> usize {
        self.width * self.count
    }

    /// One past its last byte. It must fit somewhere.
    pub(crate) fn end(self) -> usize {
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

pub(crate) struct Arena {
    /// Aligned to [`PAGE`].
    base: *mut Byte,
    size: usize,
    /// With `MDMP_CHECK`, the stamp of each grain follows the data.
    stamped: bool,
    backing: Backing,
}

// SAFETY: see the module's argument, which does not depend on the thread.
unsafe impl Send for Arena {}
// SAFETY: as for `Send`.
unsafe impl Sync for Arena {}

impl Arena {
    /// `size` bytes of zeros, which take no physical memory yet.
    pub(crate) fn new(size: usize, stamped: bool, sharing: Sharing) -> Option<Self> {
        let backing = Backing::new(Self::footprint(size, stamped)?, sharing)?;
        Some(Self::on(backing, size, stamped))
    }

    /// The arena of another process, if this one can map it.
    pub(crate) fn open(address: Address, size: usize, stamped: bool) -> Option<Self> {
        let backing = Backing::open(address, Self::footprint(size, stamped)?)?;
        Some(Self::on(backing, size, stamped))
    }

    fn on(backing: Backing, size: usize, stamped: bool) -> Self {
        Self {
            base: backing.start(),
            size,
            stamped,
            backing,
        }
    }

    fn footprint(size: usize, stamped: bool) -> Option<usize> {
        let data = size.max(1).checked_next_multiple_of(PAGE)?;
        let stamps = usize::from(stamped) * (data / GRAIN * size_of::<Stamp>());
        data.checked_add(stamps)
    }

    #[inline]
    pub(crate) fn size(&self) -> usize {
        self.size
    }

    #[inline]
    pub(crate) fn is_stamped(&self) -> bool {
        self.stamped
    }

    pub(crate) fn address(&self) -> Address {
        self.backing.address()
    }

    /// Says that no more peers will open it.
    pub(crate) fn withdraw(&self) {
        self.backing.withdraw();
    }

    /// The bytes themselves, which other ranks may be changing.
    #[inline]
    pub(crate) fn span(&self, offset: usize, len: usize) -> Span {
        let (ptr, size) = (self.base, self.size);
        Span { ptr, len: size }.part(offset, len)
    }

    #[inline(always)]
    pub(crate) fn write(&self, extent: Extent, data: &[Byte]) {
        assert!(extent.fits(self.size) && extent.len() == data.len());
        if extent.is_run() {
            // SAFETY: the run is inside the arena, and as long as the data.
            unsafe { copy_racing(data.as_ptr(), self.base.add(extent.offset), data.len()) };
        } else {
            self.scatter(extent, data);
        }
    }

    fn scatter(&self, extent: Extent, data: &[Byte]) {
        let mut offsets = (extent.offset..).step_by(extent.stride);
        if !extent.is_words() {
            for (item, offset) in data.chunks(extent.width).zip(offsets) {
                self.write(Extent::run(offset, extent.width), item);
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

    /// Initialises every byte of `room`.
    #[inline(always)]
    pub(crate) fn read(&self, extent: Extent, room: &mut [Byte]) {
        assert!(extent.fits(self.size) && extent.len() == room.len());
        if extent.is_run() {
            // SAFETY: the run is inside the arena, and as long as the room.
            unsafe { copy_racing(self.base.add(extent.offset), room.as_mut_ptr(), room.len()) };
        } else {
            self.gather(extent, room);
        }
    }

    fn gather(&self, extent: Extent, room: &mut [Byte]) {
        let offsets = (extent.offset..).step_by(extent.stride);
        if extent.is_words() {
            for (item, offset) in room.chunks_exact_mut(8).zip(offsets) {
                let word = self.word64(offset).load(Ordering::Relaxed);
                item.copy_from_slice(&word.to_ne_bytes().map(Byte::new));
            }
        } else {
            for (item, offset) in room.chunks_mut(extent.width).zip(offsets) {
                self.read(Extent::run(offset, extent.width), item);
            }
        }
    }

    #[inline]
    fn word64(&self, offset: usize) -> &AtomicU64 {
        assert!(offset.is_multiple_of(8));
        // SAFETY: the word is aligned and inside the arena, which is never accessed plainly.
        unsafe { AtomicU64::from_ptr(self.span(offset, 8).ptr.cast()) }
    }

    #[inline]
    fn word32(&self, offset: usize) -> &AtomicU32 {
        assert!(offset.is_multiple_of(4));
        // SAFETY: as for `word64`.
        unsafe { AtomicU32::from_ptr(self.span(offset, 4).ptr.cast()) }
    }

    /// Makes sure that touching these bytes will not be answered with a signal.
    pub(crate) fn reserve(&self, range: Range<usize>) -> std::io::Result<()> {
        if self.stamped {
            let stamps = self.stamp_offset(range.start)..self.stamp_offset(range.end + GRAIN - 1);
            self.backing.reserve(stamps)?;
        }
        self.backing.reserve(range)
    }

    /// Turns these bytes to zeros. With `discard`, whole pages go back to the system.
    pub(crate) fn clear(&self, range: Range<usize>, discard: bool) {
        static ZEROS: [Byte; PAGE] = [Byte::new(0); PAGE];
        assert!(range.end <= self.size);
        let gone = discard.then(|| self.backing.discard(range.clone()));
        let gone = gone.flatten().unwrap_or(range.end..range.end);
        for part in [range.start..gone.start, gone.end..range.end] {
            for offset in part.clone().step_by(PAGE) {
                let len = PAGE.min(part.end - offset);
                self.write(Extent::run(offset, len), &ZEROS[..len]);
            }
        }
    }

    /// Gives back what memory it can, once no rank will use the arena again.
    pub(crate) fn abandon(&self) {
        self.backing.discard(0..self.size);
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
    pub(crate) fn stamp(&self, range: Range<usize>, stamp: Stamp) {
        if self.stamped {
            for offset in range.step_by(GRAIN) {
                self.stamp_at(offset).store(stamp, Ordering::Relaxed);
            }
        }
    }

    /// Whether an extent that fits lies in that allocation, as far as the arena keeps track.
    pub(crate) fn is_live(&self, extent: Extent, stamp: Stamp) -> bool {
        if !self.stamped {
            return true;
        }
        let [first, last] = [extent.offset, extent.end() - 1]
            .map(|offset| self.stamp_at(offset).load(Ordering::Relaxed));
        first == last && first != NO_STAMP && (stamp == first || stamp == NO_STAMP)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bytes::bytes_of;

    fn contents(arena: &Arena, extent: Extent) -> Vec<u8> {
        let mut room = vec![Byte::uninit(); extent.len()];
        arena.read(extent, &mut room);
        // SAFETY: `read` initialises every byte.
        let plain = room.iter().map(|byte| unsafe { byte.assume_init() });
        plain.collect()
    }

    #[test]
    fn an_arena_behaves_like_a_vector() {
        const SIZE: usize = 5 * PAGE + 24;
        let mut random = fastrand::Rng::with_seed(1);
        for sharing in [Sharing::Threads, Sharing::Processes] {
            let (arena, mut model) = (Arena::new(SIZE, true, sharing).unwrap(), [0; SIZE]);
            for _ in 0..300 {
                let unit = [1, 8][random.usize(..2)];
                let width = unit * random.usize(1..3);
                let extent = Extent {
                    offset: unit * random.usize(..SIZE / 2 / unit),
                    width,
                    stride: width + unit * random.usize(..4),
                    count: random.usize(1..200),
                };
                let data: Vec<_> = (0..extent.len()).map(|_| random.u8(1..)).collect();
                arena.write(extent, bytes_of(&data));
                for (i, &byte) in data.iter().enumerate() {
                    model[extent.offset + i / width * extent.stride + i % width] = byte;
                }
                assert_eq!(contents(&arena, extent), data);
                let start = random.usize(..SIZE);
                let range = start..random.usize(start..=SIZE);
                arena.clear(range.clone(), random.bool());
                model[range].fill(0);
                assert!(contents(&arena, Extent::run(0, SIZE)) == model);
            }
        }
    }

    #[test]
    fn an_extent_fits_exactly_when_wide_arithmetic_says_so() {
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
            let extent = Extent {
                offset,
                width,
                stride,
                count,
            };
            let fits = count > 0 && width > 0 && width <= stride && end <= 100;
            assert_eq!(extent.fits(100), fits, "{extent:?}");
        }
    }
}
