//! Regions: transfers declared as a batch, in ordinary borrow-checked Rust.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::marker::PhantomData;
use std::ops::Range;

use crate::buffer::{Buffer, BufferMut, Output, Place, Resizable, resizable};
use crate::bytes::Span;
use crate::comm::{Comm, Origin, Peer, TagFilter, handle};
use crate::element::Element;
use crate::engine::{OpId, flush};
use crate::error::{Error, Result};
use crate::transfer::{Request, recv, send};

/// A batch of transfers, all complete when [`Comm::region`] returns. Their buffers stay borrowed for
/// `'buf`, which lasts until then.
///
/// A helper function takes `&Region<'buf>`, and buffers of that lifetime.
pub struct Region<'buf> {
    comm: Comm,
    /// Operations that need only a wait. Most are such, and these are smaller than requests.
    bare: RefCell<Vec<OpId>>,
    requests: RefCell<Vec<Request<'buf>>>,
    /// Were `'buf` free to shrink, a buffer could die before the region.
    invariant: PhantomData<Cell<&'buf ()>>,
}

impl Comm {
    /// Runs `body`, which registers transfers, and then completes them all.
    ///
    /// That holds however the closure ends. After a panic they get a second to complete; if they do
    /// not, the job ends.
    ///
    /// ```
    /// mdmp::run_threads(3, |comm| {
    ///     let (left, right) = ((comm.rank() + 2) % 3, (comm.rank() + 1) % 3);
    ///     let (ours, mut theirs) = (comm.rank(), [0_usize; 2]);
    ///     comm.region(|r| {
    ///         let [from_left, from_right] = &mut theirs;
    ///         r.recv(from_left, left, 0);
    ///         r.recv(from_right, right, 1);
    ///         r.send(&ours, right, 0);
    ///         r.send(&ours, left, 1);
    ///         r.commit();
    ///         // Work here overlaps with the transfers.
    ///     });
    ///     assert_eq!(theirs, [left, right]);
    /// });
    /// ```
    #[track_caller]
    pub fn region<'buf, R>(&self, body: impl FnOnce(&mut Region<'buf>) -> R) -> R {
        // The region never leaves this frame, so its drop is certain to run.
        let mut region = Region {
            comm: handle(self),
            bare: RefCell::default(),
            requests: RefCell::default(),
            invariant: PhantomData,
        };
        body(&mut region)
    }
}

impl<'buf> Region<'buf> {
    /// Registers a send. Peers, tags and buffers are those of `send!`.
    #[inline]
    #[track_caller]
    pub fn send<M, B: Buffer<M> + ?Sized>(&self, buffer: &'buf B, to: impl Peer, tag: u32) {
        // SAFETY: the region keeps the request.
        self.keep(unsafe {
            send(&self.comm, to, tag)
                .called("Region::send")
                .start(buffer.input())
        });
    }

    /// Registers a receive. The message must be as long as the buffer.
    #[inline]
    #[track_caller]
    pub fn recv<M, B: BufferMut<M> + ?Sized>(
        &self,
        buffer: &'buf mut B,
        from: impl Origin,
        tag: impl TagFilter,
    ) {
        self.receive("Region::recv", buffer.output(), from, tag);
    }

    /// Registers a receive into a `Vec`, which takes the length of the message.
    #[inline]
    #[track_caller]
    pub fn recv_resize<M, B: Resizable<M> + ?Sized>(
        &self,
        vec: &'buf mut B,
        from: impl Origin,
        tag: impl TagFilter,
    ) {
        self.receive("Region::recv_resize", resizable(vec), from, tag);
    }

    /// Sets off what has been registered so far: the small messages for each peer leave as one. Call
    /// it before the work that should overlap. The end of the region commits the rest.
    pub fn commit(&self) {
        flush();
    }

    #[inline(always)]
    #[track_caller]
    fn receive<T: Element>(
        &self,
        name: &'static str,
        mut output: Output<'buf, T>,
        from: impl Origin,
        tag: impl TagFilter,
    ) {
        let call = recv(&self.comm, from, tag).called(name);
        let last = self.bare.borrow().last().copied();
        if let (Some(last), Some(member)) = (last, call.as_member(&output))
            && let Place::Slice(slice) = &mut output.place
            // SAFETY: the region waits for its operations, while the slice is still borrowed.
            && let Some(bundle) = unsafe { member.join(last, Span::writing(slice)) }
        {
            if bundle != last {
                self.bare.borrow_mut().push(bundle);
            }
            return;
        }
        // SAFETY: the region keeps the request.
        self.keep(unsafe { call.start(output) });
    }

    pub(crate) fn comm(&self) -> &Comm {
        &self.comm
    }

    /// Holds a request on the region's communicator until the region ends.
    #[inline(always)]
    pub(crate) fn keep(&self, mut request: Request<'buf>) {
        match request.take_bare() {
            Some(None) => {}
            Some(Some(op)) => self.bare.borrow_mut().push(op),
            None => self.requests.borrow_mut().push(request),
        }
    }
}

impl fmt::Debug for Region<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Region")
            .field("comm", &self.comm)
            .finish_non_exhaustive()
    }
}

impl Drop for Region<'_> {
    fn drop(&mut self) {
        let (engine, bare) = (self.comm.engine(), self.bare.get_mut());
        if engine.may_wait_in_drop(bare) {
            let mut core = engine.enter();
            core.flush();
            for &op in &*bare {
                if !core.is_done(op) {
                    core.wait(op);
                }
                core.collect(op, |_, _| ());
            }
        }
        // The requests wait as they drop.
    }
}

/// Cuts a slice into the given ranges, in the order given, so that a region can receive into many
/// parts of it and send from others.
///
/// For a fixed few, [`slice::get_disjoint_mut`] gives an array.
///
/// # Errors
///
/// If a range is out of bounds or two overlap.
///
/// ```
/// let mut cells = [0, 1, 2, 3, 4, 5];
/// assert_eq!(mdmp::disjoint(&mut cells, [4..6, 0..1])?, [&[4, 5][..], &[0]]);
/// assert!(mdmp::disjoint(&mut cells, [0..3, 2..4]).is_err());
/// # Ok::<(), mdmp::Error>(())
/// ```
pub fn disjoint<T>(
    slice: &mut [T],
    ranges: impl IntoIterator<Item = Range<usize>>,
) -> Result<Vec<&mut [T]>> {
    let (len, mut ranges): (_, Vec<_>) = (slice.len(), ranges.into_iter().enumerate().collect());
    if let Some((_, range)) = ranges
        .iter()
        .find(|(_, range)| range.start > range.end || range.end > len)
    {
        return Err(Error::new(format_args!(
            "the range {range:?} does not lie in a slice of {len}."
        )));
    }
    let mut parts: Vec<&mut [T]> = ranges.iter().map(|_| Default::default()).collect();
    ranges.retain(|(_, range)| !range.is_empty());
    ranges.sort_unstable_by_key(|(_, range)| range.start);
    let (mut rest, mut last) = (slice, 0..0);
    for (index, range) in ranges {
        if range.start < last.end {
            return Err(Error::new(format_args!(
                "the ranges {last:?} and {range:?} overlap."
            )));
        }
        (parts[index], rest) = rest[range.start - last.end..].split_at_mut(range.len());
        last = range;
    }
    Ok(parts)
}
