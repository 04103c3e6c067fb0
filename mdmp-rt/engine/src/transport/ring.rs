//! A queue of frames in shared memory, which any rank of the node writes and one reads.
//!
//! The ring is a circle of *cells* and a circle of *data* bytes. Each frame takes one cell. A short frame lies in
//! the cell itself, and so costs one transfer of a cache line; a longer one also takes a run of the data.
//!
//! 1. A writer *claims* the next cell and its run by advancing `claimed` with a compare-and-swap. It does so
//!    only if `released` shows that the reader has finished with what was there a lap before.
//! 2. It fills both, and then *stamps* the cell with the cell's number.
//! 3. The reader watches only the next cell, so a poll costs the same for any number of writers. Once it sees the
//!    stamp it reads the frame in place, and then advances `released`.
//!
//! The stamp is stored with `Release` and loaded with `Acquire`, and so is `released`. So a frame is read after it
//! was written, and before it is written over. No two writers get one cell, since only one exchange succeeds.

use std::sync::Arc;

use crate::memory::{Byte, PAGE, Segment, Stores, Streaming, StridedCopy, bytes_of, copy, freeze};
use crate::sync::atomic::{AtomicU32, AtomicU64, Ordering};

/// The number of cells, and the bytes of the data, of a cache line and of a cell's own frame. Loom can follow only
/// a tiny ring.
const SIZES: (u32, u32, u32, usize) = match cfg!(loom) {
    false => (1024, 512 << 10, 64, 112),
    true => (2, 8, 2, 1),
};
const CELLS: u32 = SIZES.0;
const DATA: u32 = SIZES.1;
const LINE: u32 = SIZES.2;
const IN_CELL: usize = SIZES.3;
/// No frame in a ring is longer.
pub(super) const LONGEST: usize = DATA as usize / 2;

/// Zeros are an empty ring.
#[repr(C)]
#[cfg_attr(loom, derive(Default))]
struct Memory {
    claimed: Apart<AtomicU64>,
    released: Apart<AtomicU64>,
    /// How many frames writers have sent by another way, having found the ring full. It wraps.
    bypassed: Apart<AtomicU32>,
    cells: [Cell; CELLS as usize],
    data: Bytes<{ DATA as usize }>,
}

#[repr(C, align(128))]
#[cfg_attr(loom, derive(Default))]
struct Apart<T>(T);

#[repr(C, align(128))]
#[cfg_attr(loom, derive(Default))]
struct Cell {
    /// The cell's number in the queue, plus one, once the rest is written.
    stamp: AtomicU32,
    writer: AtomicU32,
    serial: AtomicU32,
    len: AtomicU32,
    frame: Bytes<IN_CELL>,
}

#[repr(C)]
struct Bytes<const N: usize> {
    bytes: std::cell::UnsafeCell<[u8; N]>,
    /// Stand for the bytes, so that loom sees a race on any of them.
    #[cfg(loom)]
    shadows: [loom::cell::UnsafeCell<()>; N],
}

impl<const N: usize> Bytes<N> {
    #[inline(always)]
    #[cfg_attr(not(loom), expect(unused_variables))]
    fn at(&self, start: usize, len: usize, is_write: bool) -> *mut u8 {
        assert!(start + len <= N);
        #[cfg(loom)]
        for shadow in &self.shadows[start..start + len] {
            match is_write {
                true => shadow.with_mut(|_| ()),
                false => shadow.with(|_| ()),
            }
        }
        self.bytes.get().cast::<u8>().wrapping_add(start)
    }
}

/// A count of cells and one of data bytes. Both wrap.
#[derive(Clone, Copy, Default)]
struct Position {
    cell: u32,
    data: u32,
}

impl Position {
    fn from_bits(bits: u64) -> Self {
        Self {
            cell: (bits >> 32) as u32,
            data: bits as u32,
        }
    }

    fn to_bits(self) -> u64 {
        u64::from(self.cell) << 32 | u64::from(self.data)
    }

    /// Where a frame of `len` that comes here lies in the data, and the position after it.
    #[inline]
    fn pass(self, len: usize) -> (usize, Self) {
        let room = if len > IN_CELL {
            (len as u32).next_multiple_of(LINE)
        } else {
            0
        };
        // A frame never wraps round the end.
        let left = DATA - self.data % DATA;
        let start = self.data.wrapping_add(if room > left { left } else { 0 });
        let next = Self {
            cell: self.cell.wrapping_add(1),
            data: start.wrapping_add(room),
        };
        ((start % DATA) as usize, next)
    }

    #[inline]
    fn is_within_a_lap_of(self, released: Self) -> bool {
        self.cell.wrapping_sub(released.cell) <= CELLS
            && self.data.wrapping_sub(released.data) <= DATA
    }
}

#[derive(Clone)]
struct Ring {
    memory: *const Memory,
    _keeper: Arc<dyn Send + Sync>,
}

// SAFETY: the module's protocol does not depend on the thread.
unsafe impl Send for Ring {}

impl Ring {
    #[inline]
    fn memory(&self) -> &Memory {
        // SAFETY: it is kept alive, and all of it is atomic or in an `UnsafeCell`.
        unsafe { &*self.memory }
    }

    #[inline]
    fn cell(&self, at: Position) -> &Cell {
        &self.memory().cells[(at.cell % CELLS) as usize]
    }

    /// The memory of a frame of `len`.
    #[inline]
    fn frame(&self, at: Position, len: usize, is_write: bool) -> *mut u8 {
        match len > IN_CELL {
            true => self.memory().data.at(at.pass(len).0, len, is_write),
            false => self.cell(at).frame.at(0, len, is_write),
        }
    }

    fn writer(&self) -> Writer {
        Writer {
            ring: self.clone(),
            released: Position::default(),
            expected: 0,
            streaming: Streaming::default(),
        }
    }

    fn reader(&self) -> Box<Reader> {
        Box::new(Reader {
            ring: self.clone(),
            next: Position::default(),
        })
    }
}

/// The bytes of one ring. Those of a node lie in one segment, so that a rank maps one file however many they are.
pub(super) const STRIDE: usize = size_of::<Memory>().next_multiple_of(PAGE);

/// A writer for each ring of a segment, and the reader of the one with this index.
///
/// # Safety
/// The segment is used only for rings, and each of them gets one reader in all.
#[cfg_attr(loom, expect(dead_code))]
pub(super) unsafe fn open(segment: &Arc<Segment>, index: usize) -> (Vec<Writer>, Box<Reader>) {
    let ring = |nth: usize| Ring {
        memory: segment.start().wrapping_add(nth * STRIDE).cast(),
        _keeper: Arc::clone(segment) as _,
    };
    let count = segment.len() / STRIDE;
    assert!(index < count);
    let writers = (0..count).map(|nth| ring(nth).writer());
    (writers.collect(), ring(index).reader())
}

pub(super) struct Writer {
    ring: Ring,
    /// What the reader had released when last asked. Asking costs it a cache miss.
    released: Position,
    /// Where this writer's last frame ended.
    expected: u64,
    streaming: Streaming,
}

impl Writer {
    /// Adds `head` and `tail` as one frame, with two numbers for its reader, unless the ring is too full.
    #[inline]
    pub(super) fn write(
        &mut self,
        (writer, serial): (u32, u32),
        head: &[u8],
        tail: &[Byte],
    ) -> bool {
        let len = head.len() + tail.len();
        assert!(len <= LONGEST);
        let Some(at) = self.claim(len) else {
            return false;
        };
        let (cell, room) = (
            self.ring.cell(at),
            self.ring.frame(at, len, true).cast::<Byte>(),
        );
        // SAFETY: the claim gave this writer the room, which the reader does not look at before the stamp.
        self.streaming.write(len, |stores| unsafe {
            for (part, to) in [(bytes_of(head), room), (tail, room.add(head.len()))] {
                match stores {
                    _ if part.is_empty() => {}
                    Stores::Cached => copy(part.as_ptr(), to, part.len()),
                    _ => StridedCopy::of_run(part.len()).copy_raw(part.as_ptr(), to, 1, stores),
                }
            }
        });
        freeze(room);
        cell.writer.store(writer, Ordering::Relaxed);
        cell.serial.store(serial, Ordering::Relaxed);
        cell.len.store(len as u32, Ordering::Relaxed);
        cell.stamp.store(at.cell.wrapping_add(1), Ordering::Release);
        true
    }

    #[inline]
    fn claim(&mut self, len: usize) -> Option<Position> {
        let Memory {
            claimed, released, ..
        } = self.ring.memory();
        let (claimed, order) = (&claimed.0, Ordering::Relaxed);
        let mut bits = claimed.load(order);
        loop {
            let at = Position::from_bits(bits);
            let next = at.pass(len).1;
            // After others have written, the counts may have wrapped past what is remembered.
            if bits != self.expected || !next.is_within_a_lap_of(self.released) {
                self.released = Position::from_bits(released.0.load(Ordering::Acquire));
                if !next.is_within_a_lap_of(self.released) {
                    // The reader may instead have passed a position that has gone stale.
                    let now = claimed.load(order);
                    if std::mem::replace(&mut bits, now) == now {
                        return None;
                    }
                    continue;
                }
            }
            match claimed.compare_exchange(bits, next.to_bits(), order, order) {
                Ok(_) => {
                    self.expected = next.to_bits();
                    return Some(at);
                }
                Err(now) => bits = now,
            }
        }
    }

    /// Tells the reader that a frame is coming by another way.
    #[cfg(feature = "mpi")]
    pub(super) fn note_bypass(&self) {
        let Apart(count) = &self.ring.memory().bypassed;
        count.fetch_add(1, Ordering::Relaxed);
    }
}

pub(super) struct Reader {
    ring: Ring,
    next: Position,
}

/// The oldest frame. It holds the reader, so nothing can release it while its bytes are borrowed.
pub(crate) struct Frame {
    reader: Box<Reader>,
    start: *const u8,
    len: usize,
}

impl Reader {
    /// The two numbers of the oldest frame, if there is one.
    #[inline]
    pub(super) fn peek(&self) -> Option<(u32, u32)> {
        let (cell, order) = (self.ring.cell(self.next), Ordering::Relaxed);
        let is_stamped = cell.stamp.load(Ordering::Acquire) == self.next.cell.wrapping_add(1);
        is_stamped.then(|| (cell.writer.load(order), cell.serial.load(order)))
    }

    /// The oldest frame, of which there must be one.
    #[inline]
    pub(super) fn take(self: Box<Self>) -> Frame {
        assert!(self.peek().is_some());
        let len = self.ring.cell(self.next).len.load(Ordering::Relaxed) as usize;
        let start = self.ring.frame(self.next, len, false);
        // Records are read one after another. Asking for all their lines now overlaps the misses. A long frame
        // is mostly one copy, which fetches ahead as it goes.
        for line in (0..if len > 32 << 10 { 0 } else { len }).step_by(LINE as usize) {
            // SAFETY: the stamp shows that the writer has finished, and the byte is inside the frame.
            unsafe { start.add(line).read_volatile() };
        }
        Frame {
            reader: self,
            start,
            len,
        }
    }

    #[cfg(feature = "mpi")]
    #[inline]
    pub(super) fn bypassed(&self) -> u32 {
        self.ring.memory().bypassed.0.load(Ordering::Relaxed)
    }
}

impl Frame {
    #[inline]
    pub(super) fn bytes(&self) -> &[u8] {
        #[cfg(loom)]
        self.reader.ring.frame(self.reader.next, self.len, false);
        // SAFETY: no writer can claim these bytes before `release`, which takes `self`.
        unsafe { std::slice::from_raw_parts(self.start, self.len) }
    }

    #[inline]
    pub(super) fn release(self) -> Box<Reader> {
        let mut reader = self.reader;
        reader.next = reader.next.pass(self.len).1;
        let Apart(released) = &reader.ring.memory().released;
        released.store(reader.next.to_bits(), Ordering::Release);
        reader
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use crate::memory::Scope;

    fn frame(writer: u32, serial: u32) -> Vec<u8> {
        let mut random = fastrand::Rng::with_seed(u64::from(writer) << 32 | u64::from(serial));
        let longest = [IN_CELL + 2, 300, 5000, LONGEST][random.usize(..40).saturating_sub(36)];
        vec![random.u8(..); random.usize(1..=longest)]
    }

    #[test]
    fn frames_of_several_writers_arrive_whole_and_in_order_as_the_counts_wrap() {
        const FRAMES: u32 = 5000;
        let segment = Segment::new(3 * STRIDE, Scope::Threads).unwrap();
        // SAFETY: the segment is new, and the indices differ.
        let [(_, mut reader), (_, neighbour)] = [1, 2].map(|nth| unsafe { open(&segment, nth) });
        reader.next = Position {
            cell: u32::MAX - 2000,
            data: 0_u32.wrapping_sub(3 * DATA),
        };
        let memory = reader.ring.memory();
        for count in [&memory.claimed, &memory.released] {
            count.0.store(reader.next.to_bits(), Ordering::Relaxed);
        }
        std::thread::scope(|scope| {
            for id in 0..3 {
                let mut writer = reader.ring.writer();
                scope.spawn(move || {
                    for serial in 0..FRAMES {
                        while !writer.write((id, serial), &frame(id, serial), &[]) {
                            std::thread::yield_now();
                        }
                    }
                });
            }
            let (mut next, mut wrong) = ([0; 3], 0);
            while next != [FRAMES; 3] {
                let Some((writer, serial)) = reader.peek() else {
                    std::thread::yield_now();
                    continue;
                };
                let (taken, due) = (reader.take(), &mut next[writer as usize]);
                wrong += usize::from(serial != *due || taken.bytes() != frame(writer, *due));
                *due += 1;
                reader = taken.release();
            }
            assert_eq!(wrong, 0);
        });
        assert!(neighbour.peek().is_none());
    }
}

#[cfg(all(test, loom))]
mod loom_tests {
    use super::*;

    impl<const N: usize> Default for Bytes<N> {
        fn default() -> Self {
            Self {
                bytes: [0; N].into(),
                shadows: std::array::from_fn(|_| ().into()),
            }
        }
    }

    // SAFETY: loom checks that.
    unsafe impl Sync for Memory {}

    /// Each writer tries to send frames of these lengths, while the reader takes what it finds.
    fn explore(lengths: &'static [&'static [usize]]) {
        let mut model = loom::model::Builder::new();
        model.preemption_bound = Some(3);
        model.check(move || {
            let memory = Arc::<Memory>::default();
            let ring = Ring {
                memory: &raw const *memory,
                _keeper: memory,
            };
            let frame =
                |id: u32, nth: u32| vec![(16 * id + nth) as u8; lengths[id as usize][nth as usize]];
            let spawn = |id: u32| {
                let mut writer = ring.writer();
                loom::thread::spawn(move || {
                    let all = 0..lengths[id as usize].len() as u32;
                    let taken = all.filter(|&nth| writer.write((id, nth), &frame(id, nth), &[]));
                    taken.collect::<Vec<_>>()
                })
            };
            let writers: Vec<_> = (0..lengths.len() as u32).map(spawn).collect();
            let mut heard = vec![Vec::new(); lengths.len()];
            let mut drain = |mut reader: Box<Reader>| {
                while let Some((id, nth)) = reader.peek() {
                    let taken = reader.take();
                    assert_eq!(taken.bytes(), frame(id, nth));
                    heard[id as usize].push(nth);
                    reader = taken.release();
                }
                reader
            };
            let reader = drain(ring.reader());
            let written: Vec<_> = writers.into_iter().map(|it| it.join().unwrap()).collect();
            drain(reader);
            assert_eq!(heard, written);
        });
    }

    #[test]
    fn a_cell_is_written_again_only_after_it_was_read() {
        explore(&[&[1, 1, 1, 1]]);
    }

    #[test]
    fn so_is_the_data_where_a_frame_skips_its_end() {
        explore(&[&[2, 4, 4, 3]]);
    }

    #[test]
    fn two_writers_never_share_a_cell_or_a_byte() {
        explore(&[&[4, 1], &[3, 2]]);
    }
}
