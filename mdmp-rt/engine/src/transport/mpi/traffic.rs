//! Frames and payloads over two private communicators. Within a node, frames go through a ring instead.

use std::collections::VecDeque;
use std::ffi::c_int;
use std::fmt::Display;
use std::mem::MaybeUninit;
use std::time::Duration;

use mpi::environment::{Threading, threading_support};
use mpi::ffi::{self, MPI_Request, MPI_Status};
use slab::Slab;

use super::communicator::{Communicator, greatest_tag};
use super::election;
use super::node::Node;
use super::session::{abort, abort_in_turn, is_running};
use super::window::OpenWindows;
use crate::failure::Failure;
use crate::label::Rank;
use crate::memory::{Byte, ByteBuf, Keeper, Pinned, RecvBuf, Scope, Segment, SendBuf, share};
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

pub(crate) struct Mpi {
    /// Taken when the transport closes.
    communicators: Option<[Communicator; 2]>,
    frames: ffi::MPI_Comm,
    payloads: ffi::MPI_Comm,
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
    watched_as: usize,
    memory: Memory,
}

/// What a payload's requests use until they are complete.
enum Memory {
    Sent(Pinned<SendBuf>),
    Received(Pinned<RecvBuf>),
    /// With the heap and the member.
    Put(Pinned<SendBuf>, HeapId, u32),
}

enum Watched {
    Frame(ByteBuf),
    Chunk(Ticket),
}

fn null_request() -> MPI_Request {
    // SAFETY: a constant.
    unsafe { ffi::RSMPI_REQUEST_NULL }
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

/// # Safety
/// The memory stays alive and unchanged until the request completes.
#[inline]
unsafe fn isend(
    on: ffi::MPI_Comm,
    peer: Rank,
    tag: u32,
    at: *const Byte,
    len: usize,
    is_synchronous: bool,
) -> MPI_Request {
    let start = if is_synchronous {
        ffi::MPI_Issend
    } else {
        ffi::MPI_Isend
    };
    let (len, peer, tag) = (len as c_int, peer.cast_signed(), tag.cast_signed());
    let mut it = null_request();
    // SAFETY: the caller's promise.
    unsafe {
        start(
            at.cast(),
            len,
            ffi::RSMPI_UINT8_T,
            peer,
            tag,
            on,
            &raw mut it,
        )
    };
    it
}

/// # Safety
/// The memory stays alive and otherwise unused until the request completes.
#[inline]
unsafe fn irecv(
    on: ffi::MPI_Comm,
    peer: c_int,
    tag: u32,
    at: *mut Byte,
    len: usize,
) -> MPI_Request {
    let (len, tag, mut it) = (len as c_int, tag.cast_signed(), null_request());
    // SAFETY: the caller's promise.
    unsafe {
        ffi::MPI_Irecv(
            at.cast(),
            len,
            ffi::RSMPI_UINT8_T,
            peer,
            tag,
            on,
            &raw mut it,
        )
    };
    it
}

impl Mpi {
    /// Collective over `base`.
    pub(crate) fn new(
        base: &Communicator,
        shared_memory: bool,
        wants_thread: bool,
        call: impl Display,
    ) -> Self {
        let communicators = [base.private_duplicate(&call), base.private_duplicate(&call)];
        let node = (shared_memory.then(|| join_node(&communicators[0], &call))).flatten();
        let allows_threads = threading_support() == Threading::Multiple;
        Self {
            frames: communicators[0].raw(),
            payloads: communicators[1].raw(),
            abilities: Abilities {
                lane_bits: (greatest_tag() + 1).ilog2(),
                is_attended: base.all_of(&[allows_threads && wants_thread])[0],
                // Open MPI 4.1 writes the whole of a large message past the end of a short buffer.
                truncates_safely: false,
                allows_threads,
                is_threads: false,
                has_network: (node.as_ref()).is_none_or(|it| it.ranks.len() < base.size() as usize),
            },
            is_hoarding: super::identity::may_hoard(),
            node,
            communicators: Some(communicators),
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
    pub(crate) fn shared_memory_ranks(&self) -> Option<&[Rank]> {
        Some(&self.node.as_ref()?.ranks)
    }

    /// `start` begins the chunk at an offset, with a length.
    fn post(
        &mut self,
        memory: Memory,
        len: usize,
        start: impl Fn(usize, usize) -> MPI_Request,
    ) -> Ticket {
        let chunk = |at: usize| start(at, CHUNK.min(len - at));
        let first = chunk(0);
        let rest: Vec<_> = (CHUNK..len).step_by(CHUNK).map(chunk).collect();
        Ticket(self.posted.insert(Payload {
            first,
            unfinished: 1 + rest.len(),
            rest,
            watched_as: 0,
            memory,
        }))
    }

    /// The receive for the next frame. It is posted as late as this to stay off the path from one
    /// message to its reply.
    #[inline]
    fn listen(&mut self) -> MPI_Request {
        *self.listener.get_or_insert_with(|| {
            self.landing.resize(LONGEST_FRAME);
            let room = self.landing.start();
            // SAFETY: `landing` is left alone until this request completes or is cancelled.
            unsafe { irecv(self.frames, ffi::RSMPI_ANY_SOURCE, 0, room, LONGEST_FRAME) }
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
        let mut statuses = [MaybeUninit::<MPI_Status>::uninit(); 1 + TESTED];
        // SAFETY: the requests are live, and each array has room for all of them.
        unsafe {
            let (requests, statuses) = (requests.as_mut_ptr(), statuses.as_mut_ptr().cast());
            ffi::MPI_Testsome(
                1 + tested as c_int,
                requests,
                &raw mut count,
                indices.as_mut_ptr(),
                statuses,
            );
        }
        if count == 0 && tested == self.watched.len() {
            return None;
        }
        for &request in &requests[1..=tested] {
            let (_, watched) = self.watched.pop_front().expect("it was tested");
            if request == null_request() {
                self.finish(watched, moved);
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

    fn poll_mpi(&mut self, moved: &mut Completions) -> Option<(Rank, Frame)> {
        let listener = self.listen();
        // SAFETY: the listener is active until it is found complete here.
        let status = unsafe {
            match self.watched.is_empty() {
                true => test(listener),
                false => self.test_some(listener, moved),
            }
        }?;
        self.listener = None;
        let (source, mut len) = (status.MPI_SOURCE.cast_unsigned(), 0);
        // SAFETY: the status is that of a receive, and the call writes one integer.
        unsafe { ffi::MPI_Get_count(&raw const status, ffi::RSMPI_UINT8_T, &raw mut len) };
        self.landing.resize(len as usize);
        if let Some(node) = &mut self.node
            && let Some(near) = node.find(source)
        {
            node.take_bypassed(near, &self.landing);
            return node.receive();
        }
        Some((source, Frame::Owned(std::mem::take(&mut self.landing))))
    }

    fn finish(&mut self, watched: Watched, moved: &mut Completions) {
        match watched {
            Watched::Frame(frame) => {
                self.backlog -= 1;
                self.spare.give(frame);
            }
            Watched::Chunk(ticket) => {
                self.posted[ticket.0].unfinished -= 1;
                if self.posted[ticket.0].unfinished == 0 {
                    let payload = self.posted.remove(ticket.0);
                    moved.push((payload.watched_as, self.release_memory(payload.memory)));
                }
            }
        }
    }

    /// That of a payload whose requests are complete.
    fn release_memory(&self, memory: Memory) -> Keeper {
        match memory {
            Memory::Sent(data) => data.release(),
            // SAFETY: the engine watches a receive only once the header has shown that it fills its room.
            Memory::Received(room) => unsafe { room.filled() },
            Memory::Put(data, heap, member) => {
                // MPI has no flush that does not block. This one is brief, because the data has left.
                let window = self.windows.covering(heap, member, 0, 0);
                window.expect("the heap is in use").flush(member);
                data.release()
            }
        }
    }
}

/// Returns the status if the request is complete, which spends it.
///
/// # Safety
/// The request is active.
#[inline]
unsafe fn test(mut request: MPI_Request) -> Option<MPI_Status> {
    let (mut flag, mut status) = (0, MaybeUninit::<MPI_Status>::zeroed());
    // SAFETY: the request is live, and a status is plain integers.
    unsafe {
        ffi::MPI_Test(&raw mut request, &raw mut flag, status.as_mut_ptr());
        (flag != 0).then(|| status.assume_init())
    }
}

impl Windows for Mpi {
    fn covers(&self, heap: HeapId, member: u32, offset: usize, len: usize) -> bool {
        self.windows.covering(heap, member, offset, len).is_some()
    }

    fn get(&mut self, heap: HeapId, member: u32, offset: usize, room: Pinned<RecvBuf>) -> Ticket {
        // SAFETY: the window covers it, and the payload keeps the room.
        let request = unsafe {
            let window = self
                .windows
                .covering(heap, member, offset, room.memory().len());
            window
                .expect("it was asked")
                .get(member, offset, room.memory())
        };
        self.post(Memory::Received(room), 0, |_, _| request)
    }

    fn put(&mut self, heap: HeapId, member: u32, offset: usize, data: Pinned<SendBuf>) -> Ticket {
        // SAFETY: the window covers it, and the payload keeps the data.
        let request = unsafe {
            let window = self
                .windows
                .covering(heap, member, offset, data.memory().len());
            window
                .expect("it was asked")
                .put(member, offset, data.memory())
        };
        self.post(Memory::Put(data, heap, member), 0, |_, _| request)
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
        if let Some(node) = &mut self.node
            && let Some(near) = node.find(peer)
            && node.send(near, frame)
        {
            return frame.resize(0);
        }
        // SAFETY: the frame is kept until its request completes.
        let request = unsafe { isend(self.frames, peer, 0, frame.start(), frame.len(), false) };
        // SAFETY: it has just started.
        if unsafe { test(request) }.is_some() {
            return frame.resize(0);
        }
        self.backlog += 1;
        self.watched.push_back((
            request,
            Watched::Frame(std::mem::replace(frame, self.spare.take())),
        ));
    }

    fn try_send_frame(&mut self, peer: Rank, head: &[u8], tail: &[Byte]) -> bool {
        let node = self.node.as_mut();
        node.is_some_and(|node| {
            node.find(peer)
                .is_some_and(|near| node.try_send(near, head, tail))
        })
    }

    fn poll(&mut self, moved: &mut Completions) -> Option<(Rank, Frame)> {
        if let Some(node) = &mut self.node {
            let frame = node.receive();
            if frame.is_some()
                || !(self.abilities.has_network
                    || !self.watched.is_empty()
                    || node.expects_bypass())
            {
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
            let (on, whole, is_hoarding) = (self.payloads, data.memory(), self.is_hoarding);
            self.post(Memory::Sent(data), whole.len(), |at, len| {
                isend(
                    on,
                    peer,
                    lane,
                    whole.part(at, len).start(),
                    len,
                    is_hoarding,
                )
            })
        }
    }

    fn receive_payload(&mut self, peer: Rank, lane: Lane, room: Pinned<RecvBuf>) -> Ticket {
        // SAFETY: the payload keeps the room until its requests are complete. A library may overrun a room that is
        // too short, but the lane's class rules that out: see `p2p::lanes`.
        unsafe {
            let (on, whole) = (self.payloads, room.memory());
            self.post(Memory::Received(room), whole.len(), |at, len| {
                irecv(
                    on,
                    peer.cast_signed(),
                    lane,
                    whole.part(at, len).start(),
                    len,
                )
            })
        }
    }

    fn watch(&mut self, ticket: Ticket, number: usize) {
        let payload = &mut self.posted[ticket.0];
        payload.watched_as = number;
        let requests = [payload.first].into_iter().chain(payload.rest.drain(..));
        self.watched
            .extend(requests.map(|request| (request, Watched::Chunk(ticket))));
    }

    fn cancel_payload(&mut self, ticket: Ticket) -> bool {
        let request = &mut self.posted[ticket.0].first;
        let (mut is_over, mut is_cancelled, mut status) =
            (0, 0, MaybeUninit::<MPI_Status>::zeroed());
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
        // SAFETY: the request is active, or else null.
        let is_over = self
            .farewell
            .is_some_and(|it| unsafe { test(it) }.is_some());
        self.farewell = self
            .farewell
            .map(|it| if is_over { null_request() } else { it });
        is_over
    }

    fn close(&mut self) {
        // Nothing is in transit, so what remains are receives that no message will match.
        let chunks = |it: &Payload| [&[it.first], &it.rest[..]].concat();
        let receives = self.posted.iter().flat_map(|(_, payload)| chunks(payload));
        for mut request in receives.chain(self.listener.take()) {
            // SAFETY: the request is live; a cancelled one completes without help.
            unsafe {
                ffi::MPI_Cancel(&raw mut request);
                ffi::MPI_Wait(&raw mut request, ffi::RSMPI_STATUS_IGNORE);
            }
        }
        self.posted.clear();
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
