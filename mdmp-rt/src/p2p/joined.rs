//! The short staged receives of a loop, joined so that they share one request, one buffer and one wait.

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;

use mdmp_engine::memory::ByteBuf;
use mdmp_engine::{Datatype, Landing, RawRequest};

use crate::comm::{Comm, Incoming, handle};
use crate::request::Request;

/// The most bytes that the receives of one request have.
const ROOM: usize = 32 << 10;

struct Joined {
    comm: Comm,
    /// Until it has been waited for.
    request: RefCell<Option<RawRequest>>,
    used: Cell<usize>,
    /// From then on.
    messages: OnceCell<ByteBuf>,
}

/// One of the receives.
pub(super) struct Part {
    joined: Rc<Joined>,
    start: usize,
    len: usize,
}

impl Part {
    /// Starts a receive of `len` bytes from somebody, which joins the request of `last` if it can.
    #[inline(always)]
    pub(super) fn receive(
        comm: &Comm,
        from: Incoming,
        datatype: &'static Datatype,
        len: usize,
        last: Option<&Self>,
    ) -> Self {
        let has_room = |it: &&Rc<Joined>| it.used.get() + len <= ROOM && it.comm.is(comm);
        let last = last.map(|it| &it.joined).filter(has_room);
        let (start, earlier) = (
            last.map_or(0, |it| it.used.get()),
            last.map(|it| it.request.borrow()),
        );
        let earlier = earlier.as_ref().and_then(|it| it.as_ref());
        let landing = |(start, len)| Landing::Part(start, len);
        let joined = match (
            comm.receive(from, datatype, (start, len), landing, earlier),
            last,
        ) {
            (None, Some(last)) => Rc::clone(last),
            (request, _) => Joined::new(comm, request),
        };
        joined.used.set(start + len);
        Self { joined, start, len }
    }

    /// Waits for all of them, and returns this receive's message.
    #[inline(always)]
    #[track_caller]
    pub(super) fn wait(&self) -> &[u8] {
        let messages = match self.joined.messages.get() {
            Some(messages) => messages,
            None => self.joined.wait(),
        };
        // A receive of no bytes adds none to the buffer.
        messages
            .get(self.start..self.start + self.len)
            .unwrap_or_default()
    }

    pub(super) fn is_done(&self) -> bool {
        self.joined
            .comm
            .engine()
            .are_done(&*self.joined.request.borrow())
    }

    #[inline(always)]
    pub(super) fn note_moved(&self) {
        if let Some(request) = &*self.joined.request.borrow() {
            self.joined.comm.engine().note_moved(request);
        }
    }
}

impl Joined {
    #[inline(never)]
    fn new(comm: &Comm, request: Option<RawRequest>) -> Rc<Self> {
        Rc::new(Self {
            comm: handle(comm),
            request: RefCell::new(request),
            used: Cell::new(0),
            messages: OnceCell::new(),
        })
    }

    #[cold]
    #[track_caller]
    fn wait(&self) -> &ByteBuf {
        let engine = self.comm.engine();
        engine.assert_can_enter();
        let request = self
            .request
            .take()
            .expect("a wait that unwinds ends the job");
        let messages = engine.wait(request, |_, buffer| std::mem::take(buffer));
        self.messages.get_or_init(|| messages)
    }
}

impl Drop for Joined {
    fn drop(&mut self) {
        drop(Request::new(handle(&self.comm), self.request.take()));
        self.comm
            .engine()
            .recycle(self.messages.take().unwrap_or_default());
    }
}
