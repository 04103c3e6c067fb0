//! Starts accesses to far ranks, and waits for them.

use std::cell::Cell;
use std::collections::hash_map::Entry;

use super::{Errand, Message, Place, envelope};
use crate::bytes::{Byte, Bytes, Span};
use crate::element::Scalar;
use crate::engine::early::Early;
use crate::engine::envelope::{Context, Label};
use crate::engine::lanes::Lanes;
use crate::engine::operation::{Arrival, Landing, Length, Op, OpId, Role};
use crate::engine::schedule::Address;
use crate::engine::state::{Core, Flight};
use crate::transport::Rank;
use crate::transport::arena::Update;
#[cfg(feature = "mpi")]
use crate::transport::{CHUNK, mpi::Window};

/// A rank that gets this far ahead of a host waits for it, so that its puts cannot fill memory.
const MOST_PUTS: usize = 1024;

/// The tag of a read whose room is posted, and which no reply may complete.
const BY_PAYLOAD: u32 = 1;

/// An access that has been checked against the bounds of its host's arena. It has bytes.
#[derive(Clone, Copy)]
pub(crate) struct Target {
    pub(crate) host: Address,
    pub(crate) place: Place,
    pub(crate) label: Label,
}

/// The incomplete puts to one host.
#[derive(Default)]
pub(super) struct Puts {
    count: usize,
    /// Whether a later message could overtake one of them.
    has_bulk: bool,
}

impl Core {
    /// Starts a put. Returns an operation unless `data` is already free again.
    ///
    /// # Safety
    /// `data` stays alive and unchanged until that operation is done or the engine stops.
    pub(crate) unsafe fn put(&mut self, target: Target, data: &[Byte]) -> Option<OpId> {
        let Target { host, place, label } = target;
        assert_eq!(data.len(), place.extent.len());
        self.note_call(label);
        self.note_data(label, data.len(), 0);
        self.keep_order(target);
        if data.len() <= self.room_for_data(host.rank) {
            self.count_put(host.rank, false);
            self.tell(host.rank, label, Message::Put(place), data);
            return None;
        }
        let op = self.begin(target, Scalar::of::<u8>(), Role::Send);
        #[cfg(feature = "mpi")]
        if self.window(target).is_some() {
            self.await_puts(target, |_| true);
            let window = self.window(target).expect("the heap is in use");
            // SAFETY: the target is in bounds, and the caller promises the data.
            let put = unsafe { window.put(host.named, place.extent.offset, Span::reading(data)) };
            let ticket = self.transport.adopt(put);
            self.count_put(host.rank, true);
            self.launch(ticket, Flight::Remote(Errand::WindowPut(op, target)));
            return Some(op);
        }
        self.count_put(host.rank, true);
        self.tell(host.rank, label, Message::Put(place), &[]);
        self.flush();
        let data = Span::reading(data);
        // SAFETY: the caller's promise.
        let ticket = unsafe { self.transport.send_payload(host.rank, Lanes::PUTS, data) };
        self.launch(ticket, Flight::Send(op));
        Some(op)
    }

    /// Puts a copy of `data`, which nobody need wait for.
    pub(crate) fn put_copy(&mut self, target: Target, data: &[Byte]) {
        if data.len() <= self.room_for_data(target.host.rank) {
            // SAFETY: so little is copied into the message.
            unsafe { self.put(target, data) };
            return;
        }
        let copy = self.pool.copy_of(data);
        // SAFETY: the operation owns the copy.
        let op = unsafe { self.put(target, &copy) }.expect("a large put has an operation");
        self.ops[op.0].heap = copy;
        self.detach(op);
    }

    /// Updates a word after this rank's earlier puts to its host. It completes like a put.
    pub(crate) fn signal(&mut self, target: Target, update: Update) {
        self.keep_order(target);
        self.count_put(target.host.rank, false);
        let message = Message::Signal(target.place, update);
        self.tell(target.host.rank, target.label, message, &[]);
    }

    /// Returns what the word held before.
    pub(crate) fn update(&mut self, target: Target, update: Update) -> u64 {
        self.keep_order(target);
        let Target { host, place, label } = target;
        let landing = Landing::Heap(Length::Exactly(size_of::<u64>()));
        let op = self.begin_read(target, Scalar::of::<u64>(), landing);
        self.tell(host.rank, label, Message::Update(place, update, op.0), &[]);
        self.wait(op);
        // SAFETY: the reply has been checked to be eight bytes, which the host wrote from a word.
        self.collect(op, |_, old| unsafe {
            old.as_ptr().cast::<u64>().read_unaligned()
        })
    }

    /// Starts a get.
    ///
    /// # Safety
    /// As for [`Self::receive`], with a landing exactly as long as the target.
    pub(crate) unsafe fn get(
        &mut self,
        target: Target,
        scalar: &'static Scalar,
        landing: Landing,
    ) -> OpId {
        let Target { host, place, label } = target;
        let is_small = place.extent.len() <= self.room_for_data(host.rank);
        self.keep_order(target);
        // Behind a put, a message is quicker than waiting until the window may be used.
        #[cfg(feature = "mpi")]
        if self.window(target).is_some() && !(is_small && self.has_puts_to(host.rank)) {
            self.await_puts(target, |_| true);
            let op = self.begin_read(target, scalar, landing);
            let room = self.room_of(op);
            let window = self.window(target).expect("the heap is in use");
            // SAFETY: the target is in bounds, and the room is the operation's.
            let get = unsafe { window.get(host.named, place.extent.offset, room) };
            let ticket = self.transport.adopt(get);
            self.launch(ticket, Flight::Remote(Errand::Get(op)));
            return op;
        }
        let op = self.begin_read(target, scalar, landing);
        if is_small {
            self.tell(host.rank, label, Message::Get(place, op.0), &[]);
        } else {
            let room = self.room_of(op);
            // SAFETY: the room is the operation's, which is not done until the payload has landed.
            let ticket = unsafe { self.transport.receive_payload(host.rank, Lanes::GETS, room) };
            self.launch(ticket, Flight::Remote(Errand::Get(op)));
            self.tell(host.rank, label, Message::GetPayload(place), &[]);
        }
        op
    }

    /// A get that is already done, with these checked bytes in the heap.
    pub(crate) fn got(&mut self, label: Label, bytes: Bytes) -> OpId {
        let (len, envelope) = (bytes.len(), envelope(None, 0, Scalar::of::<u8>(), label));
        let op = self.loop_back(&envelope, bytes);
        self.ops[op.0].arrival.len = len;
        op
    }

    /// Blocks until this rank's puts and gets are all complete.
    pub(crate) fn quiet(&mut self, label: Label) {
        self.block(label, None, |core| core.remote.is_quiet());
    }

    pub(in crate::engine) fn complete_gets(&mut self) {
        if self.remote.reads > 0 {
            let label = self.remote.last_read.expect("a read has begun");
            self.block(label, None, |core| core.remote.reads == 0);
        }
    }

    /// Blocks until `look` finds what it is after in memory that other ranks write.
    pub(crate) fn watch<T: Copy>(&mut self, label: Label, look: impl Fn() -> Option<T>) -> T {
        let found = Cell::new(None);
        self.note_call(label);
        self.remote.is_watching = true;
        self.block(label, None, |_| {
            found.set(look());
            found.get().is_some()
        });
        self.remote.is_watching = false;
        // The search for a deadlock must learn that this rank woke, so the waking counts as a
        // message. A store that has not woken it yet is seen before it answers the next wave.
        self.quiescence.sent += 1;
        self.quiescence.received += 1;
        found.get().expect("the wait is over")
    }

    fn block(&mut self, label: Label, host: Option<Address>, over: impl Fn(&Self) -> bool) {
        self.flush();
        if !over(self) {
            let (rank, named) = host.map(|host| (host.rank, host.named)).unzip();
            let envelope = envelope(rank, named.unwrap_or(0), Scalar::of::<()>(), label);
            let op = OpId(self.ops.insert(Op::new(&envelope, Role::Task, None)));
            self.note_start(op);
            self.wait_until(op, over);
            self.complete(op);
            self.collect(op, |_, _| ());
        }
    }

    /// Waits until the host's puts are complete, or no longer `in_the_way`.
    fn await_puts(&mut self, target: Target, in_the_way: impl Fn(&Puts) -> bool) {
        let host = target.host.rank;
        let is_clear = |core: &Self| !core.remote.puts.get(&host).is_some_and(&in_the_way);
        if !is_clear(self) {
            self.block(target.label, Some(target.host), is_clear);
        }
    }

    fn keep_order(&mut self, target: Target) {
        self.await_puts(target, |puts| puts.has_bulk || puts.count >= MOST_PUTS);
    }

    fn count_put(&mut self, host: Rank, is_bulk: bool) {
        let puts = self.remote.puts.entry(host).or_default();
        puts.count += 1;
        puts.has_bulk |= is_bulk;
    }

    /// Returns `None` if there was no such put.
    pub(super) fn put_completed(&mut self, host: Rank) -> Option<()> {
        let Entry::Occupied(mut puts) = self.remote.puts.entry(host) else {
            return None;
        };
        puts.get_mut().count -= 1;
        if puts.get().count == 0 {
            puts.remove();
            self.announce_leavings();
        }
        Some(())
    }

    fn begin(&mut self, target: Target, scalar: &'static Scalar, role: Role) -> OpId {
        let Target { host, label, .. } = target;
        let envelope = envelope(Some(host.rank), host.named, scalar, label);
        let op = OpId(self.ops.insert(Op::new(&envelope, role, None)));
        self.note_start(op);
        op
    }

    fn begin_read(&mut self, target: Target, scalar: &'static Scalar, landing: Landing) -> OpId {
        let Length::Exactly(len) = landing.length() else {
            unreachable!("a handle has a length");
        };
        self.note_call(target.label);
        self.note_data(target.label, 0, len);
        self.remote.last_read = Some(target.label);
        let op = self.begin(target, scalar, Role::Receive(landing, Early::Needless));
        self.ops[op.0].arrival = Arrival {
            source: target.host.rank,
            tag: 0,
            len,
        };
        self.remote.reads += 1;
        op
    }

    /// Where a get's data goes. Bytes that need a check reach the user's memory only after it.
    fn room_of(&mut self, id: OpId) -> Span {
        let op = &mut self.ops[id.0];
        let len = op.arrival.len;
        op.arrival.tag = BY_PAYLOAD;
        match op.landing() {
            Landing::Memory(ptr, _) if op.envelope.scalar.validate.is_none() => Span { ptr, len },
            _ => {
                op.heap = self.pool.take(len);
                Span::writing(&mut op.heap)
            }
        }
    }

    /// Returns `None` if nothing asked for it.
    pub(super) fn reply_arrived(&mut self, source: Rank, op: usize, data: &[Byte]) -> Option<()> {
        let asked = self.ops.get(op)?;
        let key = asked.envelope.key;
        let is_read = matches!(asked.role, Role::Receive(..)) && key.context == Context::REMOTE;
        let awaits_reply = !asked.done && asked.arrival.tag != BY_PAYLOAD;
        (is_read && awaits_reply && key.peer == source).then_some(())?;
        self.deliver(OpId(op), data);
        self.read_answered();
        Some(())
    }

    pub(super) fn read_answered(&mut self) {
        self.remote.reads -= 1;
        self.announce_leavings();
    }
}

#[cfg(feature = "mpi")]
impl Core {
    /// The window, if there is one and the access suits it.
    fn window(&self, Target { place, .. }: Target) -> Option<&Window> {
        let suits = place.extent.is_run() && place.extent.width <= CHUNK;
        self.remote.tenures.window(place.heap).filter(|_| suits)
    }

    fn has_puts_to(&self, host: Rank) -> bool {
        self.remote.puts.contains_key(&host)
    }

    /// MPI has no flush that does not block. This one is brief, because the data has left.
    pub(super) fn window_put_landed(&mut self, op: OpId, target: Target) {
        let window = self.window(target).expect("the heap is in use");
        window.flush(target.host.named);
        self.put_completed(target.host.rank);
        self.complete(op);
    }
}
