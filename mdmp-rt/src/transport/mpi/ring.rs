//! A queue of frames in shared memory, which any rank of the node writes and one reads.
//!
//! A writer claims a cell and room for its frame with one compare-and-swap, fills both, and stamps
//! the cell. The reader watches only the next cell, so a poll costs the same for any number of
//! writers. Short frames sit in the cell itself, and cost one transfer of a cache line.

use std::cell::UnsafeCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use crate::bytes::{Byte, Span, copy};
use crate::transport::arena::PAGE;
use crate::transport::segment::{Key, Offer, Segment};

const CELLS: u32 = 1024;
const DATA: u32 = 256 << 10;
const LINE: u32 = 64;
const IN_CELL: usize = 112;
/// No frame in a ring is longer.
pub(super) const LONGEST: usize = DATA as usize / 4;

/// Zeroes are an empty ring.
#[repr(C)]
struct Memory {
    claimed: Apart<AtomicU64>,
    released: Apart<AtomicU64>,
    bypassed: Apart<AtomicU32>,
    cells: [Cell; CELLS as usize],
    data: UnsafeCell<[Byte; DATA as usize]>,
}

#[repr(C, align(128))]
struct Apart<T>(T);

#[repr(C, align(128))]
struct Cell {
    /// The cell's number in the queue, plus one, once the rest is written.
    stamp: AtomicU32,
    slip: UnsafeCell<Slip>,
    frame: UnsafeCell<[Byte; IN_CELL]>,
}

/// What comes with a frame.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Slip {
    pub(super) writer: u32,
    pub(super) serial: u32,
    len: u32,
}

/// A count of cells and one of data bytes. Both wrap.
#[derive(Clone, Copy, Default)]
struct Place {
    cell: u32,
    data: u32,
}

impl Place {
    fn from_bits(bits: u64) -> Self {
        Self {
            cell: (bits >> 32) as u32,
            data: bits as u32,
        }
    }

    fn to_bits(self) -> u64 {
        u64::from(self.cell) << 32 | u64::from(self.data)
    }

    /// Where a frame of `len` that comes here lies in the data, and the place after it.
    #[inline]
    fn pass(self, len: usize) -> (usize, Self) {
        let room = if len > IN_CELL {
            (len as u32).next_multiple_of(LINE)
        } else {
            0
        };
        let left = DATA - self.data % DATA;
        let start = self.data.wrapping_add(if room > left { left } else { 0 });
        (
            (start % DATA) as usize,
            Self {
                cell: self.cell.wrapping_add(1),
                data: start.wrapping_add(room),
            },
        )
    }

    #[inline]
    fn is_within_a_lap_of(self, released: Self) -> bool {
        self.cell.wrapping_sub(released.cell) <= CELLS
            && self.data.wrapping_sub(released.data) <= DATA
    }
}

/// The rings of all the ranks of a node. They lie in one segment, so that a rank maps one file
/// however many they are.
pub(super) struct Rings(Arc<Segment>);

impl Rings {
    const STRIDE: usize = size_of::<Memory>().next_multiple_of(PAGE);

    /// Makes `count` empty rings, of which each must be opened by its reader before it is written.
    pub(super) fn offer(count: usize) -> Option<Offer> {
        Some(Segment::create_sparse(count * Self::STRIDE)?.1)
    }

    /// The rings, and the reader of the one with this index.
    pub(super) fn open(key: Key, index: usize) -> Option<(Self, Reader)> {
        let own = index * Self::STRIDE..(index + 1) * Self::STRIDE;
        let rings = Self(Arc::new(Segment::open_reserving(key, own)?));
        let reader = Reader {
            ring: rings.ring(index),
            next: Place::default(),
        };
        Some((rings, reader))
    }

    pub(super) fn writer(&self, index: usize) -> Writer {
        Writer {
            ring: self.ring(index),
            released: Place::default(),
            expected: 0,
        }
    }

    fn ring(&self, index: usize) -> Ring {
        Ring {
            memory: self.0.span().part(index * Self::STRIDE, Self::STRIDE),
            _mapping: Arc::clone(&self.0),
        }
    }
}

struct Ring {
    memory: Span,
    _mapping: Arc<Segment>,
}

impl Ring {
    #[inline]
    fn memory(&self) -> &Memory {
        // SAFETY: the span is mapped, begins on a page and holds a `Memory`, for which any bytes are
        // valid and all of which is atomic or in an `UnsafeCell`.
        unsafe { &*self.memory.ptr.cast() }
    }

    #[inline]
    fn cell(&self, place: Place) -> &Cell {
        &self.memory().cells[(place.cell % CELLS) as usize]
    }

    /// The memory of a frame of `len` at `place`, and the place after it.
    #[inline]
    fn frame(&self, place: Place, len: usize) -> (Span, Place) {
        let (start, next) = place.pass(len);
        let span = if len > IN_CELL {
            Span {
                ptr: self.memory().data.get().cast(),
                len: DATA as usize,
            }
            .part(start, len)
        } else {
            Span {
                ptr: self.cell(place).frame.get().cast(),
                len,
            }
        };
        (span, next)
    }
}

pub(super) struct Writer {
    ring: Ring,
    /// What the reader had released when last asked. Asking costs it a cache miss.
    released: Place,
    /// Where this writer's last frame ended.
    expected: u64,
}

impl Writer {
    /// Adds a frame, unless the ring is too full.
    #[inline]
    pub(super) fn write(&mut self, writer: u32, serial: u32, frame: &[Byte]) -> bool {
        assert!(frame.len() <= LONGEST);
        let memory = self.ring.memory();
        let mut bits = memory.claimed.0.load(Ordering::Relaxed);
        let (place, room) = loop {
            let place = Place::from_bits(bits);
            let (room, next) = self.ring.frame(place, frame.len());
            // After others have written, the counts may have wrapped past what is remembered.
            if bits != self.expected || !next.is_within_a_lap_of(self.released) {
                self.released = Place::from_bits(memory.released.0.load(Ordering::Acquire));
                if !next.is_within_a_lap_of(self.released) {
                    // The reader may instead have passed a place that has gone stale.
                    let now = memory.claimed.0.load(Ordering::Relaxed);
                    if std::mem::replace(&mut bits, now) == now {
                        return false;
                    }
                    continue;
                }
            }
            match memory.claimed.0.compare_exchange(
                bits,
                next.to_bits(),
                Ordering::Relaxed,
                Ordering::Relaxed,
            ) {
                Ok(_) => {
                    self.expected = next.to_bits();
                    break (place, room);
                }
                Err(now) => bits = now,
            }
        };
        let cell = self.ring.cell(place);
        // SAFETY: the exchange gave this writer the cell and the room, which the reader has released
        // and does not look at before the stamp.
        unsafe {
            copy(frame.as_ptr(), room.ptr, room.len);
            cell.slip.get().write(Slip {
                writer,
                serial,
                len: frame.len() as u32,
            });
        }
        cell.stamp
            .store(place.cell.wrapping_add(1), Ordering::Release);
        true
    }

    /// Tells the reader that a frame is coming by another way.
    pub(super) fn note_bypass(&self) {
        self.ring
            .memory()
            .bypassed
            .0
            .fetch_add(1, Ordering::Relaxed);
    }
}

pub(super) struct Reader {
    ring: Ring,
    next: Place,
}

impl Reader {
    /// The oldest frame, which stays as it is until it is released.
    #[inline]
    pub(super) fn peek(&self) -> Option<(Slip, Span)> {
        let cell = self.ring.cell(self.next);
        (cell.stamp.load(Ordering::Acquire) == self.next.cell.wrapping_add(1)).then(|| {
            // SAFETY: the stamp shows that the writer has finished with the cell.
            let slip = unsafe { cell.slip.get().read() };
            let frame = self.ring.frame(self.next, slip.len as usize).0;
            // Records are read one after another. Asking for all their lines now overlaps the misses.
            for line in (0..frame.len).step_by(LINE as usize) {
                // SAFETY: as above, and the byte is inside the frame.
                unsafe { frame.ptr.add(line).read_volatile() };
            }
            (slip, frame)
        })
    }

    /// Gives back the oldest frame, whose length is `len`.
    #[inline]
    pub(super) fn release(&mut self, len: usize) {
        self.next = self.next.pass(len).1;
        self.ring
            .memory()
            .released
            .0
            .store(self.next.to_bits(), Ordering::Release);
    }

    /// How many frames writers have sent by another way. It wraps.
    #[inline]
    pub(super) fn bypassed(&self) -> u32 {
        self.ring.memory().bypassed.0.load(Ordering::Relaxed)
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;
    use crate::bytes::bytes_of;

    fn frame(writer: u32, serial: u32) -> Vec<u8> {
        let mut random = fastrand::Rng::with_seed(u64::from(writer) << 32 | u64::from(serial));
        let longest = [IN_CELL + 2, 300, 5000, LONGEST][random.usize(..40).saturating_sub(36)];
        vec![random.u8(..); random.usize(1..=longest)]
    }

    #[test]
    fn frames_of_several_writers_arrive_whole_and_in_order_as_the_counts_wrap() {
        const FRAMES: u32 = 5000;
        let offer = Rings::offer(3).unwrap();
        let (_, mut reader) = Rings::open(offer.key, 1).unwrap();
        let (rings, neighbour) = Rings::open(offer.key, 2).unwrap();
        reader.next = Place {
            cell: u32::MAX - 2000,
            data: 0_u32.wrapping_sub(3 * DATA),
        };
        let memory = reader.ring.memory();
        for count in [&memory.claimed, &memory.released] {
            count.0.store(reader.next.to_bits(), Ordering::Relaxed);
        }
        std::thread::scope(|scope| {
            for id in 0..3 {
                let mut writer = rings.writer(1);
                scope.spawn(move || {
                    for serial in 0..FRAMES {
                        while !writer.write(id, serial, bytes_of(&frame(id, serial))) {
                            std::thread::yield_now();
                        }
                    }
                });
            }
            let (mut next, mut wrong) = ([0; 3], 0);
            while next != [FRAMES; 3] {
                let Some((slip, span)) = reader.peek() else {
                    std::thread::yield_now();
                    continue;
                };
                // SAFETY: the frame is the reader's until it is released, and was written from `u8`.
                let bytes = unsafe { std::slice::from_raw_parts(span.ptr.cast::<u8>(), span.len) };
                let due = &mut next[slip.writer as usize];
                wrong += usize::from(slip.serial != *due || bytes != frame(slip.writer, *due));
                *due += 1;
                reader.release(span.len);
            }
            assert_eq!(wrong, 0);
        });
        assert!(neighbour.peek().is_none());
    }
}
