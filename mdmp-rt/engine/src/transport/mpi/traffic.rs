//! Frames and payloads over two private communicators. Within a node, frames go through a ring instead.

use std::collections::VecDeque;
use std::fmt::Display;
use std::mem::MaybeUninit;
use std::time::Duration;

use mpi::environment::{Threading, threading_support};
use mpi::ffi::{self, MPI_Request, MPI_Status};
use slab::Slab;

use super::communicator::{Communicator, greatest_tag, request_of};
use super::election;
use super::node::Node;
use super::session::{abort, abort_in_turn, is_running};
use super::window::{OpenWindows, Target};
use crate::config::Config;
use crate::failure::Failure;
use crate::group::Group;
use crate::label::Rank;
use crate::memory::{Byte, ByteBuf, Pinned, RecvBuf, Scope, Segment, SendBuf, share};
use crate::transport::{
    Abilities, CHUNK, Completions, Frame, HeapId, Lane, Limits, Lull, SpareFrames, Ticket,
    Transport, Windows, ring,
};

/// The room that the receive for a frame offers.
const LONGEST_FRAME: usize = 64 << 10;
/// How many requests a poll tests, so that it costs the same however many are in flight.
const TESTED: usize = 15;

/// Up to here, copying through shared memory beats MPI's handshake. Long batches leave in parts, so
/// that the receiver can begin on them.
const NEAR: Limits = Limits {
    eager: 16 << 10,
    eager_if_room: 128 << 10,
    frame: 17 << 10,
};
/// Across a network a second message costs more than a copy. Frames stay below Open MPI's eager
/// limit for TCP.
const FAR: Limits = Limits {
    eager: 62 << 10,
    eager_if_room: 62 << 10,
    frame: 63 << 10,
};

/// The places of the two communicators.
const FRAMES: usize = 0;
const PAYLOADS: usize = 1;

pub(crate) struct Mpi {
    /// Empty once the transport is closed.
    communicators: Vec<Communicator>,
    node: Option<Node>,
    abilities: Abilities,
    windows: OpenWindows,
    /// Whether a payload must be sent synchronously to stay with its sender until it is received.
    is_hoarding: bool,
    /// Where the next frame lands.
    landing: ByteBuf,
    listener: Option<MPI_Request>,
    spare: SpareFrames,
    posted: Slab<Payload>,
    watched: VecDeque<(MPI_Request, Ticket)>,
    /// How many of those are frames.
    backlog: usize,
    /// The barrier that precedes closing.
    farewell: Option<MPI_Request>,
}

// SAFETY: MPI's handles work on any thread that its level allows. Each method that calls MPI first has a communicator
// check that.
unsafe impl Send for Mpi {}

struct Payload {
    /// The requests of its chunks, until they are watched.
    first: MPI_Request,
    rest: Vec<MPI_Request>,
    unfinished: usize,
    watched_as: usize,
    memory: Memory,
}

/// What a payload's requests use until they are complete.
enum Memory {
    /// A frame that could not leave at once. Nobody is told when it has.
    Frame(ByteBuf),
    Sent(Pinned<SendBuf>),
    /// With how many of its bytes MPI has yet to report as written. A get writes them all.
    Received(Pinned<RecvBuf>, usize),
    Put(Pinned<SendBuf>, Target),
}

impl Payload {
    /// `start` begins the chunk at an offset, with a length.
    fn new(memory: Memory, len: usize, start: impl Fn(usize, usize) -> MPI_Request) -> Self {
        let chunk = |at: usize| start(at, CHUNK.min(len - at));
        Self {
            first: chunk(0),
            rest: (CHUNK..len).step_by(CHUNK).map(chunk).collect(),
            unfinished: len.div_ceil(CHUNK).max(1),
            watched_as: 0,
            memory,
        }
    }

    fn take_requests(&mut self) -> impl Iterator<Item = MPI_Request> {
        [self.first].into_iter().chain(self.rest.drain(..))
    }
}

/// `None` on every rank of a node where one cannot share memory. Collective.
fn join_node(all: &Communicator, call: impl Display) -> Option<Node> {
    let node = all.split_by_node(call);
    let (index, ranks) = (node.rank() as usize, node.gather(all.rank()));
    let segment = if index == 0 {
        let own = Segment::new(ranks.len() * ring::STRIDE, Scope::Processes);
        share(&node, own.as_ref(), &Vec::from_iter(1..ranks.len()), &[]);
        own
    } else {
        share(&node, None, &[], &[0]).segments.pop().flatten()
    };
    let own_ring = index * ring::STRIDE..(index + 1) * ring::STRIDE;
    let segment = segment.filter(|it| it.reserve(own_ring).is_ok());
    let have_all = node.all_of(&[segment.is_some()])[0];
    node.free();
    // SAFETY: the segment is new, and each rank of the node has an index of its own.
    let rings = unsafe { ring::open(&segment.filter(|_| have_all)?, index) };
    Some(Node::new(ranks, index as u32, rings))
}

impl Mpi {
    /// Collective over `base`.
    pub(crate) fn new(base: &Communicator, config: &Config, call: impl Display) -> Self {
        let communicators = vec![base.private_duplicate(&call), base.private_duplicate(&call)];
        let join = || join_node(&communicators[FRAMES], &call);
        let node = config.shared_memory.then(join).flatten();
        let allows_threads = threading_support() == Threading::Multiple;
        Self {
            abilities: Abilities {
                lane_bits: (greatest_tag() + 1).ilog2(),
                is_attended: base.all_of(&[allows_threads && config.progress.has_thread()])[0],
                allows_threads,
                is_threads: false,
                has_network: (node.as_ref()).is_none_or(|it| it.ranks.len() < base.size() as usize),
            },
            is_hoarding: super::identity::may_hoard(),
            node,
            communicators,
            windows: OpenWindows::default(),
            landing: ByteBuf::default(),
            listener: None,
            spare: SpareFrames::default(),
            posted: Slab::new(),
            watched: VecDeque::new(),
            backlog: 0,
            farewell: None,
        }
    }

    /// The ranks that share memory with this one, itself among them, in order.
    pub(crate) fn near(&self) -> Option<Group> {
        Some(Group::of(&self.node.as_ref()?.ranks))
    }

    fn post(&mut self, payload: Payload) -> Ticket {
        Ticket(self.posted.insert(payload))
    }

    /// The receive for the next frame. It is posted as late as this to stay off the path from one
    /// message to its reply.
    #[inline]
    fn listen(&mut self) -> MPI_Request {
        // SAFETY: `landing` is left alone until this request completes or is cancelled.
        *self.listener.get_or_insert_with(|| unsafe {
            self.landing.resize(LONGEST_FRAME);
            let room = RecvBuf::new(self.landing.start(), LONGEST_FRAME);
            self.communicators[FRAMES].irecv(ffi::RSMPI_ANY_SOURCE, 0, room)
        })
    }

    /// Tests the listener and some of the watched requests in one call, since each call makes
    /// MPI poll its devices. Returns the listener's status if it is complete.
    ///
    /// # Safety
    /// The listener is active.
    unsafe fn test_some(
        &mut self,
        listener: MPI_Request,
        moved: &mut Completions,
    ) -> Option<MPI_Status> {
        let tested = self.watched.len().min(TESTED);
        let mut requests = [listener; 1 + TESTED];
        for (slot, (request, _)) in requests[1..].iter_mut().zip(&self.watched) {
            *slot = *request;
        }
        let (mut count, mut indices) = (0, [0; 1 + TESTED]);
        let mut statuses = [MaybeUninit::<MPI_Status>::zeroed(); 1 + TESTED];
        // SAFETY: the requests are live, and each array has room for all of them.
        unsafe {
            let (requests, statuses) = (requests.as_mut_ptr(), statuses.as_mut_ptr().cast());
            let (len, indices) = (1 + tested as i32, indices.as_mut_ptr());
            ffi::MPI_Testsome(len, requests, &raw mut count, indices, statuses);
        }
        if count == 0 && tested == self.watched.len() {
            return None;
        }
        let status_of = |nth: usize| {
            let at = (indices[..count as usize].iter()).position(|&it| it as usize == nth)?;
            // SAFETY: a status is plain integers, and MPI wrote one for each completed request.
            Some(unsafe { statuses[at].assume_init() })
        };
        for nth in 1..=tested {
            let (request, ticket) = self.watched.pop_front().expect("it was tested");
            match status_of(nth) {
                Some(status) => self.finish(ticket, &status, moved),
                None => self.watched.push_back((request, ticket)),
            }
        }
        status_of(0)
    }

    fn poll_mpi(&mut self, moved: &mut Completions) -> Option<(Rank, Frame)> {
        self.communicators[FRAMES].check_thread();
        let mut listener = self.listen();
        // SAFETY: the listener is active until it is found complete here.
        let status = unsafe {
            match self.watched.is_empty() {
                true => test(&mut listener),
                false => self.test_some(listener, moved),
            }
        }?;
        self.listener = None;
        let source = status.MPI_SOURCE.cast_unsigned();
        self.landing.resize(bytes_received(&status));
        if let Some(node) = &mut self.node
            && let Some(near) = node.find(source)
        {
            node.take_bypassed(near, &self.landing);
            return node.receive();
        }
        Some((source, Frame::Owned(std::mem::take(&mut self.landing))))
    }

    /// Notes that one of a payload's requests is complete.
    fn finish(&mut self, ticket: Ticket, status: &MPI_Status, moved: &mut Completions) {
        let payload = &mut self.posted[ticket.0];
        if let Memory::Received(_, missing @ (1..)) = &mut payload.memory {
            *missing -= bytes_received(status);
        }
        payload.unfinished -= 1;
        if payload.unfinished > 0 {
            return;
        }
        let payload = self.posted.remove(ticket.0);
        let keeper = match payload.memory {
            Memory::Frame(frame) => {
                self.backlog -= 1;
                return self.spare.give(frame);
            }
            Memory::Sent(data) => data.release(),
            // SAFETY: none of its bytes is missing.
            Memory::Received(room, 0) => unsafe { room.filled() },
            // A room that was posted early may be too long.
            Memory::Received(room, _) => room.release(),
            Memory::Put(data, target) => {
                // MPI has no flush that does not block. This one is brief, because the data has left.
                self.windows.flush(target);
                data.release()
            }
        };
        moved.push((payload.watched_as, keeper));
    }
}

fn bytes_received(status: &MPI_Status) -> usize {
    let mut len = 0;
    // SAFETY: the call only reads the status, and writes one integer.
    unsafe { ffi::MPI_Get_count(status, ffi::RSMPI_UINT8_T, &raw mut len) };
    len as usize
}

/// Returns the status if the request is complete, which makes it null.
///
/// # Safety
/// The request is active, or null.
#[inline]
unsafe fn test(request: &mut MPI_Request) -> Option<MPI_Status> {
    let (mut flag, mut status) = (0, MaybeUninit::<MPI_Status>::zeroed());
    // SAFETY: the request is live, and a status is plain integers.
    unsafe {
        ffi::MPI_Test(request, &raw mut flag, status.as_mut_ptr());
        (flag != 0).then(|| status.assume_init())
    }
}

impl Windows for Mpi {
    fn covers(&self, heap: HeapId, member: u32, offset: usize, len: usize) -> bool {
        self.windows.covering((heap, member, offset), len).is_some()
    }

    fn get(&mut self, heap: HeapId, member: u32, offset: usize, room: Pinned<RecvBuf>) -> Ticket {
        // SAFETY: the payload keeps the room.
        let request = unsafe { self.windows.get((heap, member, offset), room.memory()) };
        self.post(Payload::new(Memory::Received(room, 0), 0, |_, _| request))
    }

    fn put(&mut self, heap: HeapId, member: u32, offset: usize, data: Pinned<SendBuf>) -> Ticket {
        let target = (heap, member, offset);
        // SAFETY: the payload keeps the data.
        let request = unsafe { self.windows.put(target, data.memory()) };
        self.post(Payload::new(Memory::Put(data, target), 0, |_, _| request))
    }

    fn leave(&mut self, heap: HeapId) {
        self.windows.leave(heap);
    }

    fn free_all(&mut self) {
        self.windows.free_all();
    }

    fn open(&mut self) -> &mut OpenWindows {
        &mut self.windows
    }
}

impl Transport for Mpi {
    fn abilities(&self) -> Abilities {
        self.abilities
    }

    fn limits(&self, peer: Rank) -> Limits {
        match self.node.as_ref().and_then(|node| node.find(peer)) {
            Some(_) if self.abilities.is_attended => NEAR,
            // Then a receiver must know which messages will be payloads, to post them ahead of their headers.
            Some(_) => Limits {
                eager_if_room: NEAR.eager,
                ..NEAR
            },
            None => FAR,
        }
    }

    fn send_frame(&mut self, peer: Rank, frame: &mut ByteBuf) {
        if self.node.as_mut().is_some_and(|it| it.send(peer, frame)) {
            return frame.resize(0);
        }
        assert!(frame.len() <= LONGEST_FRAME);
        // SAFETY: the frame is kept until its request completes.
        unsafe {
            let data = RecvBuf::new(frame.start(), frame.len()).as_send();
            let mut request = self.communicators[FRAMES].isend(peer, 0, data, false);
            if test(&mut request).is_some() {
                return frame.resize(0);
            }
            let frame = Memory::Frame(std::mem::replace(frame, self.spare.take()));
            let ticket = self.post(Payload::new(frame, 0, |_, _| request));
            self.watched.push_back((request, ticket));
        }
        self.backlog += 1;
    }

    fn try_send_frame(&mut self, peer: Rank, head: &[u8], tail: &[Byte]) -> bool {
        (self.node.as_mut()).is_some_and(|it| it.try_send(peer, head, tail))
    }

    fn poll(&mut self, moved: &mut Completions) -> Option<(Rank, Frame)> {
        if let Some(node) = &mut self.node {
            let frame = node.receive();
            let is_all_near = !self.abilities.has_network && self.watched.is_empty();
            if frame.is_some() || (is_all_near && !node.expects_bypass()) {
                return frame;
            }
        }
        self.poll_mpi(moved)
    }

    fn release(&mut self, frame: Frame) {
        match (frame, &mut self.node) {
            (Frame::InRing(frame), Some(node)) => node.release(frame),
            (Frame::Owned(frame), _) if self.landing.capacity() == 0 => self.landing = frame,
            _ => {}
        }
    }

    fn has_backlog(&self) -> bool {
        self.backlog > 0
    }

    fn send_payload(&mut self, peer: Rank, lane: Lane, data: Pinned<SendBuf>) -> Ticket {
        // SAFETY: the payload keeps the data until its requests are complete.
        unsafe {
            let (on, whole) = (&self.communicators[PAYLOADS], data.memory());
            let start = |at, len| on.isend(peer, lane, whole.part(at, len), self.is_hoarding);
            self.post(Payload::new(Memory::Sent(data), whole.len(), start))
        }
    }

    fn receive_payload(&mut self, peer: Rank, lane: Lane, room: Pinned<RecvBuf>) -> Ticket {
        // SAFETY: the payload keeps the room until its requests are complete. A library may overrun a room that is
        // too short, but the lane's class rules that out: see `p2p::lanes`.
        unsafe {
            let (on, whole) = (&self.communicators[PAYLOADS], room.memory());
            let start = |at, len| on.irecv(peer.cast_signed(), lane, whole.part(at, len));
            let memory = Memory::Received(room, whole.len());
            self.post(Payload::new(memory, whole.len(), start))
        }
    }

    fn watch(&mut self, ticket: Ticket, number: usize) {
        let payload = &mut self.posted[ticket.0];
        payload.watched_as = number;
        (self.watched).extend(payload.take_requests().map(|it| (it, ticket)));
    }

    fn cancel_payload(&mut self, ticket: Ticket) -> bool {
        self.communicators[PAYLOADS].check_thread();
        let request = &mut self.posted[ticket.0].first;
        let (mut is_over, mut is_cancelled, mut status) = (0, 0, MaybeUninit::zeroed());
        // SAFETY: the request is live. Asking for its status leaves it so, for the watch that follows if it is too late.
        unsafe {
            ffi::MPI_Cancel(request);
            while is_over == 0 {
                ffi::MPI_Request_get_status(*request, &raw mut is_over, status.as_mut_ptr());
            }
            ffi::MPI_Test_cancelled(status.as_ptr(), &raw mut is_cancelled);
            if is_cancelled != 0 {
                ffi::MPI_Wait(request, ffi::RSMPI_STATUS_IGNORE);
                self.posted.remove(ticket.0);
            }
        }
        is_cancelled != 0
    }

    fn windows(&mut self) -> Option<&mut dyn Windows> {
        Some(self)
    }

    fn idle(&mut self, lull: Lull) {
        if !self.abilities.has_network && lull.quiet > Duration::from_micros(5) {
            // Polls have not called MPI, and the user's own requests may need it. Nobody sends this signal.
            self.communicators[FRAMES].take_signal(1);
        }
        // Ranks may outnumber cores. A nap adds under 1% to a wait that has already lasted so long.
        if lull.settled && self.watched.is_empty() && lull.quiet > Duration::from_millis(20) {
            std::thread::sleep(Duration::from_micros(100));
        } else if lull.quiet > Duration::from_micros(20) {
            std::thread::yield_now();
        }
    }

    fn job_failed(&self) -> bool {
        // A failure elsewhere kills this process.
        false
    }

    fn fail(&mut self, failure: Option<Failure>) {
        let failure = failure.unwrap_or_else(|| Failure::of_job("the job has failed."));
        let frames = self.communicators.get(FRAMES);
        let wins = frames.is_none_or(|frames| !is_running() || election::wins(frames));
        abort_in_turn(&failure, wins);
    }

    fn may_close(&mut self) -> bool {
        let on = self.communicators[FRAMES].raw();
        // A frame that has been received may still need its receiver's polls for its send to
        // complete, and `MPI_Finalize` does not always make them.
        if self.farewell.is_none() && self.backlog == 0 {
            // SAFETY: the communicator is live, and every rank comes here once.
            self.farewell = Some(request_of(|_, it| unsafe { ffi::MPI_Ibarrier(on, it) }));
        }
        // SAFETY: the request is active, or else null.
        (self.farewell.as_mut()).is_some_and(|it| unsafe { test(it) }.is_some())
    }

    fn close(&mut self) {
        self.communicators[PAYLOADS].check_thread();
        // A late receipt may still be leaving. MPI cannot be relied on to cancel a send, so that keeps its frame.
        let (frames, mut rest): (Vec<_>, Vec<_>) =
            (self.posted.drain()).partition(|it| matches!(it.memory, Memory::Frame(_)));
        frames.into_iter().for_each(std::mem::forget);
        // Nothing else is in transit, so what remains are receives that no message will match.
        let receives = rest.iter_mut().flat_map(|it| it.take_requests());
        for mut request in receives.chain(self.listener.take()) {
            // SAFETY: the request is live; a cancelled one completes without help.
            unsafe {
                ffi::MPI_Cancel(&raw mut request);
                ffi::MPI_Wait(&raw mut request, ffi::RSMPI_STATUS_IGNORE);
            }
        }
        self.communicators.drain(..).for_each(Communicator::free);
    }
}

impl Drop for Mpi {
    fn drop(&mut self) {
        if !self.communicators.is_empty() {
            // Unreachable while the registry keeps open engines; MPI would go on using our buffers.
            abort(&Failure::of_job(
                "an engine was dropped while MPI was using it.",
            ));
        }
    }
}
