//! Frames and payloads over two private communicators. Within a node, frames take a short cut.

use std::collections::VecDeque;
use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::time::Duration;

use mpi::environment::{Threading, threading_support};
use mpi::ffi::{self, MPI_Request, MPI_Status};
use slab::Slab;

use super::communicator::{Communicator, greatest_tag};
use super::election;
use super::node::Node;
use super::ring;
use super::session::{abort, abort_in_turn, is_running};
use crate::bytes::{Bytes, Span};
use crate::failure::Failure;
use crate::transport::{CHUNK, Lane, Limits, Lull, Rank, SpareFrames, Ticket, Token, Transport};

/// The room that the receive for a frame offers.
const LONGEST_FRAME: usize = ring::LONGEST;
/// How many requests a poll tests, so that it costs the same however many are in flight.
const WINDOW: usize = 15;

/// Up to here, copying through shared memory beats MPI's handshake. Long batches leave in parts, so
/// that the receiver can begin on them.
const NEAR: Limits = Limits {
    inline: 16 << 10,
    frame: 17 << 10,
};
/// Across a network a second message costs more than a copy. Frames stay below Open MPI's eager
/// limit for TCP.
const FAR: Limits = Limits {
    inline: 62 << 10,
    frame: 63 << 10,
};

pub(crate) struct Mpi {
    /// Taken when the transport closes.
    communicators: Option<[Communicator; 2]>,
    frames: ffi::MPI_Comm,
    payloads: ffi::MPI_Comm,
    node: Option<Node>,
    /// Whether some rank's frames always come through MPI.
    has_far_peers: bool,
    lane_bits: u32,
    is_attended: bool,
    /// Whether a payload must be sent synchronously to stay with its sender until it is received.
    is_hoarding: bool,
    /// Where the next frame lands.
    landing: Bytes,
    listener: Option<MPI_Request>,
    spare: SpareFrames,
    posted: Slab<Payload>,
    watched: VecDeque<(MPI_Request, Watched)>,
    backlog: usize,
    /// The barrier that precedes closing.
    farewell: Option<MPI_Request>,
}

// SAFETY: MPI's handles work on any thread. The engine lets a second thread in only if
// `allows_threads`.
unsafe impl Send for Mpi {}

struct Payload {
    /// The requests of its chunks, until they are watched.
    first: MPI_Request,
    rest: Vec<MPI_Request>,
    unfinished: usize,
    token: Option<Token>,
}

enum Watched {
    Frame(Bytes),
    Chunk(Ticket),
}

fn null_request() -> MPI_Request {
    // SAFETY: a constant.
    unsafe { ffi::RSMPI_REQUEST_NULL }
}

impl Mpi {
    /// Collective over `base`.
    pub(crate) fn new(
        base: &Communicator,
        shared_memory: bool,
        has_helper: bool,
        call: impl std::fmt::Display,
    ) -> Self {
        let communicators = [base.private_duplicate(&call), base.private_duplicate(&call)];
        let node = shared_memory
            .then(|| Node::new(&communicators[0], &call))
            .flatten();
        Self {
            frames: communicators[0].raw(),
            payloads: communicators[1].raw(),
            has_far_peers: node
                .as_ref()
                .is_none_or(|node| node.size() < base.size() as usize),
            node,
            communicators: Some(communicators),
            lane_bits: (greatest_tag() + 1).ilog2(),
            is_attended: base.all_of(&[has_helper])[0],
            is_hoarding: super::identity::may_hoard(),
            landing: Bytes::with_capacity(LONGEST_FRAME),
            listener: None,
            spare: SpareFrames::default(),
            posted: Slab::new(),
            watched: VecDeque::new(),
            backlog: 0,
            farewell: None,
        }
    }

    pub(crate) fn allows_threads() -> bool {
        threading_support() == Threading::Multiple
    }

    /// # Safety
    /// `data` stays alive and unchanged until the request completes.
    #[inline]
    unsafe fn isend(
        communicator: ffi::MPI_Comm,
        peer: Rank,
        tag: u32,
        data: Span,
        is_synchronous: bool,
    ) -> MPI_Request {
        let start = if is_synchronous {
            ffi::MPI_Issend
        } else {
            ffi::MPI_Isend
        };
        let mut request = null_request();
        let (len, peer, tag) = (data.len as c_int, peer.cast_signed(), tag.cast_signed());
        // SAFETY: the caller's promise.
        unsafe {
            start(
                data.ptr.cast(),
                len,
                ffi::RSMPI_UINT8_T,
                peer,
                tag,
                communicator,
                &raw mut request,
            )
        };
        request
    }

    /// # Safety
    /// `room` stays alive and otherwise unused until the request completes.
    #[inline]
    unsafe fn irecv(communicator: ffi::MPI_Comm, peer: c_int, tag: u32, room: Span) -> MPI_Request {
        let mut request = null_request();
        let (len, tag) = (room.len as c_int, tag.cast_signed());
        // SAFETY: the caller's promise.
        unsafe {
            ffi::MPI_Irecv(
                room.ptr.cast(),
                len,
                ffi::RSMPI_UINT8_T,
                peer,
                tag,
                communicator,
                &raw mut request,
            )
        };
        request
    }

    fn post(&mut self, span: Span, start: impl Fn(Span) -> MPI_Request) -> Ticket {
        let chunk = |at: usize| start(span.part(at, CHUNK.min(span.len - at)));
        let first = chunk(0);
        let rest: Vec<_> = (CHUNK..span.len).step_by(CHUNK).map(chunk).collect();
        Ticket(self.posted.insert(Payload {
            first,
            unfinished: 1 + rest.len(),
            rest,
            token: None,
        }))
    }

    /// The receive for the next frame. It is posted as late as this to stay off the path from one
    /// message to its reply.
    #[inline]
    fn listen(&mut self) -> MPI_Request {
        *self.listener.get_or_insert_with(|| {
            let room = Span {
                ptr: self.landing.as_mut_ptr(),
                len: self.landing.capacity(),
            };
            // SAFETY: `landing` is left alone until this request completes or is cancelled.
            unsafe { Self::irecv(self.frames, ffi::RSMPI_ANY_SOURCE, 0, room) }
        })
    }

    /// Tests the listener and a window of the watched requests in one call, since each call makes
    /// MPI poll its devices. Returns the listener's status if it is complete.
    fn test_window(&mut self, listener: MPI_Request, done: &mut Vec<Token>) -> Option<MPI_Status> {
        let window = self.watched.len().min(WINDOW);
        let mut requests = [listener; 1 + WINDOW];
        for (slot, (request, _)) in requests[1..].iter_mut().zip(&self.watched) {
            *slot = *request;
        }
        let (mut count, mut indices) = (0, [0; 1 + WINDOW]);
        let mut statuses = [MaybeUninit::<MPI_Status>::uninit(); 1 + WINDOW];
        // SAFETY: the requests are live, and each array has room for all of them.
        unsafe {
            let (requests, statuses) = (requests.as_mut_ptr(), statuses.as_mut_ptr().cast());
            ffi::MPI_Testsome(
                1 + window as c_int,
                requests,
                &raw mut count,
                indices.as_mut_ptr(),
                statuses,
            );
        }
        if count == 0 && window == self.watched.len() {
            return None;
        }
        for &request in &requests[1..=window] {
            let (_, watched) = self.watched.pop_front().expect("inside the window");
            if request == null_request() {
                self.finish(watched, done);
            } else {
                self.watched.push_back((request, watched));
            }
        }
        let at = indices[..count as usize]
            .iter()
            .position(|&index| index == 0)?;
        // SAFETY: MPI wrote a status for each completed request.
        Some(unsafe { statuses[at].assume_init() })
    }

    fn poll_mpi(&mut self, done: &mut Vec<Token>) -> Option<(Rank, Span)> {
        let listener = self.listen();
        let status = if self.watched.is_empty() {
            test(listener)
        } else {
            self.test_window(listener, done)
        }?;
        self.listener = None;
        let (source, mut len) = (status.MPI_SOURCE.cast_unsigned(), 0);
        // SAFETY: the status is that of a receive into the capacity of `landing`.
        unsafe {
            ffi::MPI_Get_count(&raw const status, ffi::RSMPI_UINT8_T, &raw mut len);
            self.landing.set_len(len as usize);
        }
        if let Some(node) = &mut self.node
            && let Some(near) = node.find(source)
        {
            node.take_bypassed(near, &self.landing);
            return node.receive();
        }
        Some((source, Span::reading(&self.landing)))
    }

    fn finish(&mut self, watched: Watched, done: &mut Vec<Token>) {
        match watched {
            Watched::Frame(frame) => {
                self.backlog -= 1;
                self.spare.give(frame);
            }
            Watched::Chunk(ticket) => {
                self.posted[ticket.0].unfinished -= 1;
                if self.posted[ticket.0].unfinished == 0 {
                    done.extend(self.posted.remove(ticket.0).token);
                }
            }
        }
    }
}

/// Returns the status if the request is complete, which spends it.
#[inline]
fn test(mut request: MPI_Request) -> Option<MPI_Status> {
    let (mut flag, mut status) = (0, MaybeUninit::<MPI_Status>::zeroed());
    // SAFETY: the request is live, and a status is plain integers.
    unsafe {
        ffi::MPI_Test(&raw mut request, &raw mut flag, status.as_mut_ptr());
        (flag != 0).then(|| status.assume_init())
    }
}

impl Transport for Mpi {
    fn limits(&self, peer: Rank) -> Limits {
        if self
            .node
            .as_ref()
            .is_some_and(|node| node.find(peer).is_some())
        {
            NEAR
        } else {
            FAR
        }
    }

    fn lane_bits(&self) -> u32 {
        self.lane_bits
    }

    fn is_attended(&self) -> bool {
        self.is_attended
    }

    fn truncates_safely(&self) -> bool {
        // Open MPI 4.1 writes the whole of a large message past the end of a short buffer.
        false
    }

    fn send_frame(&mut self, peer: Rank, frame: &mut Bytes) {
        if let Some(node) = &mut self.node
            && let Some(near) = node.find(peer)
            && node.send(near, frame)
        {
            return frame.clear();
        }
        // SAFETY: the frame is kept until its request completes.
        let request = unsafe { Self::isend(self.frames, peer, 0, Span::reading(frame), false) };
        if test(request).is_some() {
            return frame.clear();
        }
        self.backlog += 1;
        self.watched.push_back((
            request,
            Watched::Frame(std::mem::replace(frame, self.spare.take())),
        ));
    }

    fn poll(&mut self, done: &mut Vec<Token>) -> Option<(Rank, Span)> {
        if let Some(node) = &mut self.node {
            let frame = node.receive();
            if frame.is_some()
                || !(self.has_far_peers || !self.watched.is_empty() || node.expects_bypass())
            {
                return frame;
            }
        }
        self.poll_mpi(done)
    }

    fn release_frame(&mut self) {
        if let Some(node) = &mut self.node {
            node.release();
        }
    }

    fn has_far_peers(&self) -> bool {
        self.has_far_peers
    }

    fn has_backlog(&self) -> bool {
        self.backlog > 0
    }

    unsafe fn send_payload(&mut self, peer: Rank, lane: Lane, data: Span) -> Ticket {
        let (payloads, is_hoarding) = (self.payloads, self.is_hoarding);
        // SAFETY: the caller's promise.
        self.post(data, |chunk| unsafe {
            Self::isend(payloads, peer, lane, chunk, is_hoarding)
        })
    }

    unsafe fn receive_payload(&mut self, peer: Rank, lane: Lane, room: Span) -> Ticket {
        let payloads = self.payloads;
        // SAFETY: the caller's promise.
        self.post(room, |chunk| unsafe {
            Self::irecv(payloads, peer.cast_signed(), lane, chunk)
        })
    }

    fn adopt(&mut self, access: super::Access) -> Ticket {
        self.post(Span::reading(&[]), |_| access.0)
    }

    fn watch(&mut self, ticket: Ticket, token: Token) {
        let payload = &mut self.posted[ticket.0];
        payload.token = Some(token);
        let requests = [payload.first].into_iter().chain(payload.rest.drain(..));
        self.watched
            .extend(requests.map(|request| (request, Watched::Chunk(ticket))));
    }

    fn idle(&mut self, lull: Lull) {
        if !self.has_far_peers && lull.quiet > Duration::from_micros(5) {
            // Polls have not called MPI, and the user's own requests may need it.
            let mut found = 0;
            // SAFETY: the communicator is live, and the call only writes the flag.
            unsafe {
                ffi::MPI_Iprobe(
                    ffi::RSMPI_ANY_SOURCE,
                    1,
                    self.frames,
                    &raw mut found,
                    ffi::RSMPI_STATUS_IGNORE,
                )
            };
        }
        // Ranks may outnumber cores. A nap adds under 1% to a wait that has already lasted so long.
        if lull.settled && self.watched.is_empty() && lull.quiet > Duration::from_millis(20) {
            std::thread::sleep(Duration::from_micros(100));
        } else if lull.quiet > Duration::from_micros(20) {
            std::thread::yield_now();
        }
    }

    fn is_bound_to_thread(&self) -> bool {
        !Self::allows_threads()
    }

    fn job_failed(&self) -> bool {
        // A failure elsewhere kills this process.
        false
    }

    fn fail(&mut self, failure: Option<Failure>) {
        let failure = failure.unwrap_or_else(|| Failure::of_job("the job has failed."));
        let frames = self.communicators.as_ref().map(|[frames, _]| frames);
        let wins = frames.is_none_or(|frames| !is_running() || election::wins(frames));
        abort_in_turn(&failure, wins);
    }

    fn may_close(&mut self) -> bool {
        // A frame that has been received may still need its receiver's polls for its send to
        // complete, and `MPI_Finalize` does not always make them.
        if self.farewell.is_none() && self.backlog == 0 {
            let request = self.farewell.insert(null_request());
            // SAFETY: the communicator is live, and every rank comes here once.
            unsafe { ffi::MPI_Ibarrier(self.frames, request) };
        }
        self.farewell.and_then(test).is_some()
    }

    fn close(&mut self) {
        // Nothing is in transit, so what remains are receives that no message will match.
        let receives = self
            .posted
            .drain()
            .flat_map(|payload| [payload.first].into_iter().chain(payload.rest));
        for mut request in receives.chain(self.listener.take()) {
            // SAFETY: the request is live; a cancelled one completes without help.
            unsafe {
                ffi::MPI_Cancel(&raw mut request);
                ffi::MPI_Wait(&raw mut request, ffi::RSMPI_STATUS_IGNORE);
            }
        }
        self.communicators
            .take()
            .into_iter()
            .flatten()
            .for_each(Communicator::free);
    }
}

impl Drop for Mpi {
    fn drop(&mut self) {
        if self.communicators.is_some() {
            // Unreachable while the registry keeps open engines; MPI would go on using our buffers.
            abort(&Failure::of_job(
                "an engine was dropped while MPI was using it.",
            ));
        }
    }
}
