//! Copies that turn the source's columns into the destination's rows.
//!
//! A plane's outer loop counts the destination's rows, and its inner loop their columns. A strip is
//! as many columns as fill a cache line: it reads that many rows of the source from end to end, and
//! writes one line in each row of the destination.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::ptr::copy_nonoverlapping;

use super::kernels::{
    CacheLine, Kernel, LINE, Plane, SHORTEST_STREAM, VECTOR, Vector, prefetch, stream_line,
};
use crate::memory::bytes::Byte;

/// Strips are at most this long. Each row may be on a page of its own, and the TLB must hold them.
const ROWS: usize = 256;

/// The kernel for runs of `size` bytes. To be `streamed`, the destination must be aligned to that.
pub(super) fn kernel(size: usize, streamed: bool) -> Kernel {
    match (size, streamed) {
        (1, _) => cached::<1>,
        (2, _) => cached::<2>,
        (4, false) => cached::<4>,
        (8, false) => cached::<8>,
        (16, false) => cached::<16>,
        (4, true) => streaming::<4>,
        (8, true) => streaming::<8>,
        (16, true) => streaming::<16>,
        (12, _) => by_runs::<12>,
        (24, _) => by_runs::<24>,
        (32, _) => by_runs::<32>,
        _ => by_runs::<0>,
    }
}

/// For runs that do not divide a vector. A `SIZE` of 0 stands for any.
unsafe fn by_runs<const SIZE: usize>(plane: Plane) {
    const STRIP: usize = 8;
    let size = if SIZE == 0 { plane.run } else { SIZE };
    for rows in blocks(plane.outer.len, ROWS) {
        for strip in blocks(plane.inner.len, STRIP) {
            for row in rows.clone() {
                let next = plane.destination(row, strip.end);
                for line in (0..STRIP * size).step_by(LINE) {
                    prefetch(next.wrapping_add(line + LINE - 1));
                }
                for column in strip.clone() {
                    // SAFETY: the run is in the plane.
                    unsafe { plane.copy_run(row, column, size) };
                }
            }
        }
    }
}

unsafe fn cached<const SIZE: usize>(plane: Plane) {
    let width = LINE / SIZE;
    for rows in blocks(plane.outer.len, ROWS) {
        for strip in blocks(plane.inner.len, width) {
            // SAFETY: the strip is in the plane.
            unsafe {
                if strip.len() < width {
                    copy_ends::<SIZE>(&plane, rows.clone(), 1, strip);
                    continue;
                }
                for row in rows.clone() {
                    let to = plane.destination(row, strip.start);
                    // One line for each that is written fetches the whole of the next strip.
                    prefetch(plane.source(row, strip.end + row % width));
                    prefetch(to.wrapping_add(2 * LINE - 1));
                    to.cast::<CacheLine>().write_unaligned(gather::<SIZE>(
                        &plane,
                        row,
                        strip.start,
                    ));
                }
            }
        }
    }
}

/// Each row's strips begin where its own lines do, so that every streamed line is whole.
unsafe fn streaming<const SIZE: usize>(plane: Plane) {
    let (width, columns) = (LINE / SIZE, plane.inner.len);
    if columns * SIZE < SHORTEST_STREAM {
        // SAFETY: the caller's promise.
        return unsafe { cached::<SIZE>(plane) };
    }
    // Rows that are this many apart begin at the same place in a line.
    let period = LINE >> plane.outer.to.trailing_zeros().min(LINE.ilog2());
    let head = |row| plane.destination(row, 0).addr().wrapping_neg() % LINE / SIZE;
    for rows in blocks(plane.outer.len, ROWS) {
        let classes = rows
            .clone()
            .take(period)
            .map(|first| (first..rows.end, head(first)));
        // SAFETY: the ends and the strips are in the plane, and a strip is an aligned line of each row.
        unsafe {
            for (rows, head) in classes.clone() {
                copy_ends::<SIZE>(&plane, rows, period, 0..head);
            }
            for strip in (0..columns).step_by(width) {
                for (rows, head) in classes.clone() {
                    let first = strip + head;
                    if first + width > columns {
                        copy_ends::<SIZE>(&plane, rows, period, first..columns);
                        continue;
                    }
                    stream_strip::<SIZE>(&plane, rows, period, first);
                }
            }
        }
    }
}

/// Copies less than a line of every `period`th row.
#[inline(always)]
unsafe fn copy_ends<const SIZE: usize>(
    plane: &Plane,
    rows: Range<usize>,
    period: usize,
    columns: Range<usize>,
) {
    const AHEAD: usize = 16;
    if columns.is_empty() {
        return;
    }
    for row in rows.step_by(period) {
        prefetch(plane.destination(row + AHEAD * period, columns.start));
        for column in columns.clone() {
            // SAFETY: the caller names runs of the plane.
            unsafe { plane.copy_run(row, column, SIZE) };
        }
    }
}

/// Streams the line that begins at the column `first`, for every `period`th row.
#[inline(always)]
unsafe fn stream_strip<const SIZE: usize>(
    plane: &Plane,
    mut rows: Range<usize>,
    period: usize,
    first: usize,
) {
    let lanes = VECTOR / SIZE;
    let mut ahead = Prefetcher::new(plane, &rows, period, first + LINE / SIZE, SIZE);
    let mut store = |row, line| {
        ahead.fetch();
        // SAFETY: the caller names aligned lines of the plane.
        unsafe { stream_line(plane.destination(row, first).cast(), line) };
    };
    while period == 1 && rows.len() >= lanes {
        // SAFETY: these rows are the caller's.
        let lines = unsafe { gather_square::<SIZE>(plane, rows.start, first) };
        for (nth, line) in lines.into_iter().enumerate().take(lanes) {
            store(rows.start + nth, line);
        }
        rows.start += lanes;
    }
    for row in rows.step_by(period) {
        // SAFETY: the row is the caller's.
        store(row, unsafe { gather::<SIZE>(plane, row, first) });
    }
}

/// The line of one row that begins at the column `first`.
#[inline(always)]
unsafe fn gather<const SIZE: usize>(plane: &Plane, row: usize, first: usize) -> CacheLine {
    let (lanes, from) = (VECTOR / SIZE, plane.source(row, first));
    let mut line: CacheLine = [MaybeUninit::uninit(); LINE / VECTOR];
    for (nth, vector) in line.iter_mut().enumerate() {
        for lane in 0..lanes {
            let step = (nth * lanes + lane).cast_signed() * plane.inner.from;
            let to = vector.as_mut_ptr().cast::<Byte>();
            // SAFETY: the caller's runs are in the plane, and the lane is in the vector.
            unsafe { copy_nonoverlapping(from.offset(step), to.add(lane * SIZE), SIZE) };
        }
    }
    line
}

/// The same for as many rows as a vector has lanes, at most four: it loads whole vectors, and the
/// compiler turns the moves between lanes into shuffles.
#[inline(always)]
unsafe fn gather_square<const SIZE: usize>(
    plane: &Plane,
    row: usize,
    first: usize,
) -> [CacheLine; 4] {
    let (lanes, from) = (VECTOR / SIZE, plane.source(row, first));
    let mut lines = [[MaybeUninit::uninit(); LINE / VECTOR]; 4];
    for nth in 0..LINE / VECTOR {
        for lane in 0..lanes {
            let step = (nth * lanes + lane).cast_signed() * plane.inner.from;
            // SAFETY: the column has a run for each of these rows.
            let vector = unsafe { from.offset(step).cast::<Vector>().read_unaligned() };
            for (row, line) in lines[..lanes].iter_mut().enumerate() {
                move_lane::<SIZE>(&vector, row, &mut line[nth], lane);
            }
        }
    }
    lines
}

#[inline(always)]
fn move_lane<const SIZE: usize>(from: &Vector, lane: usize, to: &mut Vector, to_lane: usize) {
    assert!(lane.max(to_lane) < VECTOR / SIZE);
    let (from, to) = (from.as_ptr().cast::<Byte>(), to.as_mut_ptr().cast::<Byte>());
    // SAFETY: both lanes are inside their vectors.
    unsafe { copy_nonoverlapping(from.add(lane * SIZE), to.add(to_lane * SIZE), SIZE) };
}

/// Walks along the source's rows of the next strip, a line for each that this strip writes.
struct Prefetcher {
    row: *const Byte,
    step: isize,
    at: usize,
    len: usize,
}

impl Prefetcher {
    #[inline(always)]
    fn new(plane: &Plane, rows: &Range<usize>, period: usize, column: usize, size: usize) -> Self {
        // Each class of rows fetches its share.
        let class = rows.start % period;
        Self {
            row: plane.source(rows.start - class, column + class),
            step: plane.inner.from.wrapping_mul(period.cast_signed()),
            at: 0,
            len: (rows.len() + class) * size,
        }
    }

    #[inline(always)]
    fn fetch(&mut self) {
        prefetch(self.row.wrapping_add(self.at));
        self.at += LINE;
        if self.at >= self.len {
            (self.row, self.at) = (self.row.wrapping_offset(self.step), 0);
        }
    }
}

#[inline(always)]
fn blocks(len: usize, block: usize) -> impl Iterator<Item = Range<usize>> {
    (0..len)
        .step_by(block)
        .map(move |start| start..len.min(start + block))
}
