//! The loops that move bytes: long rows, and scattered short runs. At the end is what they need from the processor.
//!
//! Steps are in bytes here. Every function has the contract of [`copy`] for the loops that it is
//! given. Pointers advance by wrapping arithmetic, since they step past the last cell.

use std::array::from_fn;
use std::mem::MaybeUninit;
use std::ptr::copy_nonoverlapping;

use super::permute;
use super::{LOOPS, Loop, Stores, StridedCopy, for_each_step};
use crate::memory::bytes::Byte;

/// Rows up to this long are streamed several at a time, while the next ones are fetched.
const LONG_ROW: usize = 4096;
/// The same for cached stores. Beyond this, `memcpy` gains more from its wider vectors.
const SHORT_ROW: usize = 1024;
/// From here, a row is worth [fetching ahead](copy_fetching).
const VERY_LONG_ROW: usize = 64 << 10;
const STREAMS_AT_ONCE: usize = 4;
/// In a shorter row, too many of the lines are shared with other data to gain by streaming.
pub(super) const SHORTEST_STREAM: usize = 4 * LINE;

/// Copies a run of `run` bytes for each turn of `loops`.
///
/// # Safety
/// All the runs lie inside their arrays, and none that is written is read or otherwise in use.
unsafe fn copy(
    from: *const Byte,
    to: *mut Byte,
    run: usize,
    mut loops: [Loop; LOOPS],
    stores: Stores,
) {
    let streamed = STREAMS && stores != Stores::Cached;
    let permutes = bring_permutation_inside(&mut loops, run);
    // Rows are copied in groups along the inner loop, so that one should be long.
    if run >= SHORTEST_STREAM && loops[0].len < loops[1].len.min(2 * STREAMS_AT_ONCE) {
        loops.swap(0, 1);
    }
    let kernel: Kernel = match run {
        _ if permutes => permute::kernel(run, streamed && to.addr().is_multiple_of(run)),
        1 => scatter::<1>,
        2 => scatter::<2>,
        4 => scatter::<4>,
        8 => scatter::<8>,
        12 => scatter::<12>,
        16 => scatter::<16>,
        24 => scatter::<24>,
        32 => scatter::<32>,
        SHORTEST_STREAM.. if streamed && stores == Stores::HandedOver => stream_rows::<false>,
        SHORTEST_STREAM.. if streamed => stream_rows::<true>,
        VERY_LONG_ROW.. => fetch_rows,
        _ => copy_rows,
    };
    let [inner, outer, ref rest @ ..] = loops;
    for_each_step(rest, 0, 0, &mut |from_step, to_step| {
        let (from, to) = (from.wrapping_offset(from_step), to.wrapping_offset(to_step));
        // SAFETY: the plane is part of the copy.
        unsafe {
            kernel(Plane {
                from,
                to,
                run,
                inner,
                outer,
            });
        }
    });
    if streamed {
        fence();
    }
}

/// Where short runs are adjacent along one loop in the destination and along another in the
/// source, makes those the inner and the outer loop of the plane, and says so.
fn bring_permutation_inside(loops: &mut [Loop; LOOPS], run: usize) -> bool {
    let adjacent = |len: usize, step: isize| len > 1 && step == run.cast_signed();
    let written = loops.iter().position(|it| adjacent(it.len, it.to));
    let read = loops.iter().position(|it| adjacent(it.len, it.from));
    match (written, read) {
        (Some(written), Some(read)) if written != read && run < LINE => {
            loops[..=written].rotate_right(1);
            loops[1..=read + usize::from(read < written)].rotate_right(1);
            true
        }
        _ => false,
    }
}

/// The two innermost loops of a copy.
#[derive(Clone, Copy)]
pub(super) struct Plane {
    from: *const Byte,
    to: *mut Byte,
    pub(super) run: usize,
    pub(super) inner: Loop,
    pub(super) outer: Loop,
}

pub(super) type Kernel = unsafe fn(Plane);

impl Plane {
    #[inline(always)]
    pub(super) fn source(&self, outer: usize, inner: usize) -> *const Byte {
        let outer = outer.cast_signed().wrapping_mul(self.outer.from);
        let inner = inner.cast_signed().wrapping_mul(self.inner.from);
        self.from.wrapping_offset(outer.wrapping_add(inner))
    }

    #[inline(always)]
    pub(super) fn destination(&self, outer: usize, inner: usize) -> *mut Byte {
        let outer = outer.cast_signed().wrapping_mul(self.outer.to);
        let inner = inner.cast_signed().wrapping_mul(self.inner.to);
        self.to.wrapping_offset(outer.wrapping_add(inner))
    }

    /// Copies one run, whose length is `size`.
    #[inline(always)]
    pub(super) unsafe fn copy_run(&self, outer: usize, inner: usize, size: usize) {
        let (from, to) = (self.source(outer, inner), self.destination(outer, inner));
        // SAFETY: the caller names a run of the plane.
        unsafe { copy_nonoverlapping(from, to, size) };
    }
}

/// Runs that are far apart: the time goes in waiting for lines, so many are asked for at once.
unsafe fn scatter<const SIZE: usize>(plane: Plane) {
    const RUNS_AHEAD: usize = 16;
    let Plane { inner, outer, .. } = plane;
    if inner.len == 2 {
        for turn in 0..outer.len {
            prefetch(plane.source(turn + RUNS_AHEAD, 0));
            prefetch(plane.destination(turn + RUNS_AHEAD, 0));
            // SAFETY: both runs are in the plane.
            unsafe {
                plane.copy_run(turn, 0, SIZE);
                plane.copy_run(turn, 1, SIZE);
            }
        }
        return;
    }
    for row in 0..outer.len {
        for turn in 0..inner.len {
            // SAFETY: the run is in the plane.
            unsafe { plane.copy_run(row, turn, SIZE) };
        }
    }
}

unsafe fn copy_rows(plane: Plane) {
    let Plane { run, inner, .. } = plane;
    // The processor finds the next lines of a long row by itself, but not those of the next row.
    let is_short = (SHORTEST_STREAM..=SHORT_ROW).contains(&run);
    let grouped = if is_short {
        inner.len - inner.len % STREAMS_AT_ONCE
    } else {
        0
    };
    let next = [inner.from, inner.to].map(|step| step.wrapping_mul(STREAMS_AT_ONCE.cast_signed()));
    for outer in 0..plane.outer.len {
        for first in (0..grouped).step_by(STREAMS_AT_ONCE) {
            // The last line of a row may overlap the one before it.
            for line in (0..run).step_by(LINE).map(|line| line.min(run - LINE)) {
                for row in first..first + STREAMS_AT_ONCE {
                    // SAFETY: the line is inside a run of the plane.
                    unsafe {
                        let from = plane.source(outer, row).add(line);
                        let to = plane.destination(outer, row).add(line);
                        prefetch(from.wrapping_offset(next[0]));
                        prefetch(to.wrapping_offset(next[1]));
                        copy_nonoverlapping(from, to, LINE);
                    }
                }
            }
        }
        for row in grouped..inner.len {
            // SAFETY: the run is in the plane.
            unsafe { plane.copy_run(outer, row, run) };
        }
    }
}

unsafe fn fetch_rows(plane: Plane) {
    for outer in 0..plane.outer.len {
        for row in 0..plane.inner.len {
            // SAFETY: the run is in the plane.
            unsafe {
                copy_fetching(
                    plane.source(outer, row),
                    plane.destination(outer, row),
                    plane.run,
                )
            };
        }
    }
}

/// `copy_nonoverlapping` for at least a line, which asks for the lines ahead. Where those are in memory, as
/// another core's streamed stores leave them, `memcpy` can take more than twice as long.
pub(in crate::memory) unsafe fn copy_fetching(from: *const Byte, to: *mut Byte, len: usize) {
    const AHEAD: usize = 2 << 10;
    let head = to.addr().wrapping_neg() % LINE;
    // SAFETY: each line is inside the run. The first and the last may overlap their neighbours.
    vectorised(
        #[inline(always)]
        || unsafe {
            (0..AHEAD)
                .step_by(LINE)
                .for_each(|at| prefetch(from.wrapping_add(at)));
            copy_nonoverlapping(from, to, LINE);
            for line in 0..(len - head) / LINE {
                let at = head + line * LINE;
                prefetch(from.wrapping_add(at + AHEAD));
                copy_nonoverlapping(from.add(at), to.add(at), LINE);
            }
            copy_nonoverlapping(from.add(len - LINE), to.add(len - LINE), LINE);
        },
    );
}

/// One stream of reads cannot keep memory busy, so this copies several rows, or parts of one, at once.
unsafe fn stream_rows<const CUTS_LONG_ROWS: bool>(plane: Plane) {
    let Plane { run, inner, .. } = plane;
    let grouped = if run > LONG_ROW {
        0
    } else {
        inner.len - inner.len % STREAMS_AT_ONCE
    };
    for outer in 0..plane.outer.len {
        let row = |nth| (plane.source(outer, nth), plane.destination(outer, nth));
        for first in (0..grouped).step_by(STREAMS_AT_ONCE) {
            let rows: [_; STREAMS_AT_ONCE] = from_fn(|nth| row(first + nth));
            let next = inner.from.wrapping_mul(STREAMS_AT_ONCE.cast_signed());
            // SAFETY: the runs are in the plane.
            unsafe { stream_together(rows, run, Some(next)) };
        }
        for (from, to) in (grouped..inner.len).map(row) {
            let head = to.addr().wrapping_neg() % LINE;
            let part = usize::from(CUTS_LONG_ROWS) * (run - head) / (STREAMS_AT_ONCE * LINE) * LINE;
            let at = |start| (from.wrapping_add(start), to.wrapping_add(start));
            let parts: [_; STREAMS_AT_ONCE] = from_fn(|nth| at(head + nth * part));
            let tail = head + STREAMS_AT_ONCE * part;
            // SAFETY: the three make up the run.
            unsafe {
                stream_together(parts, part, None);
                stream_together([at(tail)], run - tail, None);
                copy_nonoverlapping(from, to, head);
            }
        }
    }
}

/// Copies rows of `len` bytes, a line of each in turn, and asks for what lies `ahead` of each line.
#[inline(always)]
unsafe fn stream_together<const ROWS: usize>(
    rows: [(*const Byte, *mut Byte); ROWS],
    len: usize,
    ahead: Option<isize>,
) {
    let heads = rows.map(|(_, to)| (to.addr().wrapping_neg() % LINE).min(len));
    let lines = heads.map(|head| (len - head) / LINE);
    // The lines at both ends are shared with other data, so they must be read first.
    for ((_, to), head) in rows.into_iter().zip(heads) {
        if head > 0 {
            prefetch(to);
        }
        if !(len - head).is_multiple_of(LINE) {
            prefetch(to.wrapping_add(len - 1));
        }
    }
    // SAFETY: a row is its head, its whole lines, which are aligned, and its tail.
    unsafe {
        for line in 0..len / LINE {
            for nth in (0..ROWS).filter(|&nth| line < lines[nth]) {
                let ((from, to), at) = (rows[nth], heads[nth] + line * LINE);
                if let Some(ahead) = ahead {
                    prefetch(from.add(at).wrapping_offset(ahead));
                }
                stream_line(
                    to.add(at).cast(),
                    from.add(at).cast::<CacheLine>().read_unaligned(),
                );
            }
        }
        for nth in 0..ROWS {
            let ((from, to), tail) = (rows[nth], heads[nth] + lines[nth] * LINE);
            copy_nonoverlapping(from, to, heads[nth]);
            copy_nonoverlapping(from.add(tail), to.add(tail), len - tail);
        }
    }
}

impl StridedCopy {
    /// Copies between two arrays.
    pub fn copy<T: Copy>(&self, from: &[T], to: &mut [T], stores: Stores) {
        assert!(self.fits(from.len(), to.len()));
        let (from, to) = (from.as_ptr().cast(), to.as_mut_ptr().cast());
        // SAFETY: it fits both slices, which cannot overlap.
        unsafe { self.copy_raw(from, to, size_of::<T>(), stores) };
    }

    /// Copies within one array. No run may overlap the one that it is copied to.
    pub fn copy_within<T: Copy>(&self, cells: &mut [T]) {
        // Only a loop that steps differently on the two sides changes the distance between them.
        let uneven = |each: Loop| {
            if each.from == each.to {
                Loop::ONCE
            } else {
                each
            }
        };
        let (from, to) = (self.from.cast_signed(), self.to.cast_signed());
        for_each_step(&self.loops.map(uneven), from, to, &mut |from, to| {
            assert!(from.abs_diff(to) >= self.run);
        });
        assert!(self.fits(cells.len(), cells.len()));
        let cells = cells.as_mut_ptr().cast();
        // SAFETY: the two checks above.
        unsafe { self.copy_raw(cells, cells, size_of::<T>(), Stores::Cached) };
    }

    /// Copies cells of `size` bytes.
    ///
    /// # Safety
    /// It [fits](Self::fits) the arrays at `from` and `to`, which need no alignment. No run overlaps the
    /// one that it is copied to, nor any other if the stores are streamed. Nothing else uses the cells meanwhile.
    pub unsafe fn copy_raw(&self, from: *const Byte, to: *mut Byte, size: usize, stores: Stores) {
        let loops = self.loops.map(|Loop { len, from, to }| Loop {
            len,
            from: from * size.cast_signed(),
            to: to * size.cast_signed(),
        });
        if size > 0 {
            // SAFETY: the caller's promise.
            unsafe {
                let (from, to) = (from.add(self.from * size), to.add(self.to * size));
                copy(from, to, self.run * size, loops, stores);
            }
        }
    }
}

/// The bytes in a cache line.
pub(super) const LINE: usize = 64;

/// The bytes of a vector register, which may include an element's padding.
pub(super) type Vector = MaybeUninit<arch::Register>;
pub(super) const VECTOR: usize = size_of::<Vector>();

pub(super) type CacheLine = [Vector; LINE / VECTOR];

pub(super) use arch::{STREAMS, fence, prefetch};

/// Runs `work`, which must be inlined, with the processor's wide vector instructions. The baseline of x86-64 has
/// none that compare wide integers.
#[inline(always)]
pub fn vectorised<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn with_avx2<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        // SAFETY: the processor has the feature.
        return unsafe { with_avx2(work) };
    }
    work()
}

/// Writes a line without bringing it into the cache.
///
/// # Safety
/// `to` is aligned to a line and writable, and nothing else uses it before the next [`fence`].
#[inline(always)]
pub(super) unsafe fn stream_line(to: *mut CacheLine, line: CacheLine) {
    for (nth, vector) in line.into_iter().enumerate() {
        // SAFETY: the caller's promise.
        unsafe { arch::stream(to.cast::<Vector>().add(nth), vector) };
    }
}

#[cfg(all(target_arch = "x86_64", target_feature = "sse2", not(miri)))]
mod arch {
    use std::arch::asm;
    use std::arch::x86_64::{__m128i, _MM_HINT_T1, _mm_prefetch, _mm_sfence};

    use super::{Byte, Vector};

    pub(in super::super) type Register = __m128i;
    pub(in super::super) const STREAMS: bool = true;

    /// Asks for the line at any address, valid or not.
    #[inline(always)]
    pub(in super::super) fn prefetch(at: *const Byte) {
        // SAFETY: a prefetch cannot fault.
        unsafe { _mm_prefetch::<_MM_HINT_T1>(at.cast()) };
    }

    /// # Safety
    /// `to` is aligned and writable, and nothing else uses it before the next [`fence`].
    #[inline(always)]
    pub(in super::super) unsafe fn stream(to: *mut Vector, value: Vector) {
        // The intrinsic takes an integer vector, for which padding would be undefined behaviour.
        // SAFETY: the caller's promise.
        unsafe {
            asm!(
                "movntdq [{to}], {value}",
                to = in(reg) to,
                value = in(xmm_reg) value,
                options(nostack, preserves_flags),
            );
        }
    }

    /// Orders streamed stores before all later ones.
    #[inline(always)]
    pub(in super::super) fn fence() {
        // SAFETY: the instruction is part of the target.
        unsafe { _mm_sfence() };
    }
}

#[cfg(not(all(target_arch = "x86_64", target_feature = "sse2", not(miri))))]
mod arch {
    use super::{Byte, Vector};

    pub(in super::super) type Register = [u64; 2];
    pub(in super::super) const STREAMS: bool = false;

    #[inline(always)]
    pub(in super::super) fn prefetch(_: *const Byte) {}

    /// # Safety
    /// `to` is aligned and writable.
    #[inline(always)]
    pub(in super::super) unsafe fn stream(to: *mut Vector, value: Vector) {
        // SAFETY: the caller's promise.
        unsafe { to.write(value) };
    }

    #[inline(always)]
    pub(in super::super) fn fence() {}
}
