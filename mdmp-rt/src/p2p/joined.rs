//! The short staged receives of a loop, joined so that they share one request, one buffer and one wait.

use mdmp_engine::memory::ByteBuf;
use mdmp_engine::{Datatype, Landing, RawRequest};

use crate::buffer::Output;
use crate::comm::{Comm, Incoming, handle};
use crate::element::{Element, Values, unit};
use crate::request::Request;

/// The most bytes that the receives of one request have.
const ROOM: usize = 32 << 10;

/// Their messages lie one after another, in the order of the receives.
pub(crate) struct Joined {
    comm: Comm,
    /// Until it has been waited for.
    request: Option<RawRequest>,
    /// From then on.
    messages: ByteBuf,
    /// The bytes of all the messages, and of those that have been taken.
    len: usize,
    taken: usize,
}

impl Joined {
    /// Starts the first receive, of `len` bytes from somebody.
    #[inline(never)]
    pub(super) fn new(
        comm: &Comm,
        from: Incoming,
        datatype: &'static Datatype,
        len: usize,
    ) -> Self {
        let request = comm.receive(from, datatype, len, |len| Landing::Part(0, len));
        request.iter().for_each(|it| comm.engine().note_moved(it));
        Self {
            comm: handle(comm),
            request,
            messages: ByteBuf::default(),
            len,
            taken: 0,
        }
    }

    /// Starts another, if it can join them. Says whether it has.
    #[inline(always)]
    pub(super) fn add(
        &mut self,
        comm: &Comm,
        from: Incoming,
        datatype: &'static Datatype,
        len: usize,
    ) -> bool {
        let Some(request) = self.request.as_ref().filter(|_| self.len + len <= ROOM) else {
            return false;
        };
        let has_joined = comm.join(request, from, datatype, Landing::Part(self.len, len));
        if has_joined {
            self.len += len;
            // It may have been complete until now.
            comm.engine().note_moved(request);
        }
        has_joined
    }

    /// Waits for all of them, and copies the next message, of `len` bytes. Says whether that was the last.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn land<T: Element>(&mut self, len: usize, output: Output<'_, T>) -> bool {
        if self.request.is_some() {
            self.wait();
        }
        output.fill(Values::received(
            &self.messages[self.taken..][..len],
            len / unit::<T>(),
        ));
        self.taken += len;
        self.taken == self.len
    }

    #[cold]
    #[track_caller]
    fn wait(&mut self) {
        let engine = self.comm.engine();
        engine.assert_can_enter();
        if let Some(request) = self.request.take() {
            self.messages = engine.wait(request, |_, buffer| std::mem::take(buffer));
        }
    }
}

impl Drop for Joined {
    fn drop(&mut self) {
        drop(Request::new(handle(&self.comm), self.request.take()));
        self.comm
            .engine()
            .recycle(std::mem::take(&mut self.messages));
    }
}
