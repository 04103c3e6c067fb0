//! A communicator's ranks and tags, turned into the engine's sends and receives.
//!
//! Each start here leaves its batch open, for the wait or the flush that follows the directive. One copy of the code
//! serves every call. Its arguments are scalars, since a struct that is copied just after it was written stalls the
//! processor.

use std::panic::Location;

use mdmp_engine::memory::{Byte, SendBuf};
use mdmp_engine::{
    Batch, Datatype, Envelope, Label, Landing, Likeness, Rank, RawRequest, Traffic, Transfer,
};

use super::hoist::Direction;
use super::{Comm, Origin, Peer, Sender, TagFilter};

/// The name and the line of a call, in two words.
#[derive(Clone, Copy)]
pub(crate) struct Caller(&'static &'static str, &'static Location<'static>);

impl Caller {
    #[inline(always)]
    #[track_caller]
    pub(crate) fn here(what: &'static &'static str) -> Self {
        Self(what, Location::caller())
    }

    #[inline(always)]
    pub(crate) fn label(self) -> Label {
        Label::new(self.0, self.1)
    }
}

/// A send, as the program wrote it.
#[derive(Clone, Copy)]
pub(crate) struct Outgoing {
    pub(crate) to: Option<usize>,
    /// A whole word: a copy that spans a narrow field and its padding stalls the processor.
    pub(crate) tag: u64,
    pub(crate) caller: Caller,
}

/// A receive, as the program wrote it.
#[derive(Clone, Copy)]
pub(crate) struct Incoming {
    pub(crate) from: Sender,
    pub(crate) tag: Option<u32>,
    pub(crate) caller: Caller,
}

impl Outgoing {
    #[inline(always)]
    #[track_caller]
    pub(crate) fn new(what: &'static &'static str, to: impl Peer, tag: u32) -> Self {
        let caller = Caller::here(what);
        let (to, tag) = (to.origin().rank(), tag.into());
        Self { to, tag, caller }
    }
}

impl Incoming {
    #[inline(always)]
    #[track_caller]
    pub(crate) fn new(what: &'static &'static str, from: impl Origin, tag: impl TagFilter) -> Self {
        let (from, tag, caller) = (from.origin(), tag.tag(), Caller::here(what));
        Self { from, tag, caller }
    }
}

impl Comm {
    /// Returns a request unless `data` is already free again.
    #[inline(always)]
    pub(crate) fn send(
        &self,
        it: Outgoing,
        datatype: &'static Datatype,
        data: SendBuf,
    ) -> Option<RawRequest> {
        let start = move |batch: &Batch<'_>, it: &Transfer| batch.send(it, data, data.len());
        self.start_send((it.to?, it.tag as u32), it.caller, datatype, start)
    }

    #[inline(never)]
    fn start_send<R>(
        &self,
        to: (usize, u32),
        caller: Caller,
        datatype: &'static Datatype,
        start: impl FnOnce(&Batch<'_>, &Transfer) -> R,
    ) -> R {
        let transfer = self.outgoing(to, datatype, caller.label());
        let batch = self.engine().batch();
        let request = start(&batch, &transfer);
        batch.leave_open();
        request
    }

    /// The short cut for a short send that is like the one before it. Says whether it has sent.
    #[inline]
    pub(crate) fn send_again(
        &self,
        it: Outgoing,
        datatype: &'static Datatype,
        data: &[Byte],
    ) -> bool {
        it.to.is_some_and(
            #[inline(always)]
            |to| {
                let like = self.likeness(to, datatype, it.caller);
                !self.has_hoists() && self.engine().send_again(like, it.tag as u32, data)
            },
        )
    }

    /// Sends a copy of a message of length `len`.
    #[inline(always)]
    pub(crate) fn send_copy(
        &self,
        it: Outgoing,
        datatype: &'static Datatype,
        data: &[Byte],
        len: usize,
    ) {
        if let Some(to) = it.to
            && !(data.len() == len && self.send_again(it, datatype, data))
        {
            let start = move |batch: &Batch<'_>, it: &Transfer| batch.send_copy(it, data, len);
            self.start_send((to, it.tag as u32), it.caller, datatype, start);
        }
    }

    /// Starts a receive that lands at `landing(place)`. It has no request if it is from nobody.
    #[inline(always)]
    pub(crate) fn receive<P>(
        &self,
        it: Incoming,
        datatype: &'static Datatype,
        place: P,
        landing: impl FnOnce(P) -> Landing,
    ) -> Option<RawRequest> {
        #[inline(never)]
        fn receive<P>(
            comm: &Comm,
            from: Sender,
            tag: Option<u32>,
            caller: Caller,
            datatype: &'static Datatype,
            place: P,
            landing: impl FnOnce(P) -> Landing,
        ) -> Option<RawRequest> {
            let transfer = comm.incoming(from, tag, datatype, caller.label())?;
            let batch = comm.engine().batch();
            let request = batch.receive(&transfer, landing(place));
            batch.leave_open();
            Some(request)
        }
        receive(self, it.from, it.tag, it.caller, datatype, place, landing)
    }

    /// The peer and the tag of a receive that could [join](Self::join) another.
    #[inline(always)]
    pub(crate) fn joinable(&self, it: Incoming) -> Option<(usize, u32)> {
        match it.from {
            Sender::Rank(from) if !self.has_hoists() => Some((from, it.tag?)),
            _ => None,
        }
    }

    /// Starts a short receive as a part of an `earlier` one that is like it. Says whether it has.
    #[inline(always)]
    pub(crate) fn join(
        &self,
        earlier: &RawRequest,
        it: Incoming,
        datatype: &'static Datatype,
        landing: Landing,
    ) -> bool {
        self.joinable(it).is_some_and(
            #[inline(always)]
            |(from, tag)| {
                let like = self.likeness(from, datatype, it.caller);
                let batch = self.engine().batch();
                let has_joined = batch.join(earlier, like, tag, landing);
                batch.leave_open();
                has_joined
            },
        )
    }

    #[inline(always)]
    fn likeness(&self, peer: usize, datatype: &'static Datatype, caller: Caller) -> Likeness {
        let context = self.context(Traffic::PointToPoint);
        Likeness::new(context, peer, datatype, caller.1.into())
    }

    /// Checks a send that is about to start.
    #[inline(always)]
    pub(crate) fn outgoing(
        &self,
        (to, tag): (usize, u32),
        datatype: &'static Datatype,
        label: Label,
    ) -> Transfer {
        let envelope = self.envelope(to, tag, label);
        self.check_hoists(Direction::Send, envelope, label);
        Transfer::new(envelope, to as u32, datatype, label)
    }

    /// The same for a receive, unless it is from nobody.
    #[inline(always)]
    pub(crate) fn incoming(
        &self,
        from: Sender,
        tag: Option<u32>,
        datatype: &'static Datatype,
        label: Label,
    ) -> Option<Transfer> {
        let pattern = self.pattern(from, tag, label)?;
        self.check_hoists(Direction::Receive, pattern, label);
        let named = from.rank().unwrap_or(0) as u32;
        Some(Transfer::new(pattern, named, datatype, label))
    }

    #[inline(always)]
    pub(crate) fn envelope(&self, to: usize, tag: u32, label: Label) -> Envelope {
        let peer = self.resolve(to, "to", label);
        Envelope::new(self.context(Traffic::PointToPoint), Some(peer), Some(tag))
    }

    /// What a receive matches, unless it is from nobody.
    #[inline(always)]
    pub(crate) fn pattern(&self, from: Sender, tag: Option<u32>, label: Label) -> Option<Envelope> {
        let source = match from {
            Sender::Nobody => return None,
            Sender::Rank(member) => Some(self.resolve(member, "from", label)),
            Sender::Anybody => None,
        };
        let context = self.context(Traffic::PointToPoint);
        Some(Envelope::new(context, source, tag))
    }

    /// The job's rank for a member that the program named with `key`. Ends the job if there is none.
    #[inline(always)]
    pub(crate) fn resolve(&self, member: usize, key: &str, label: Label) -> Rank {
        match self.group().to_job_rank(member) {
            Some(rank) => rank,
            None => self.fail_rank(member, key, label.what, label.at),
        }
    }

    #[cold]
    fn fail_rank(&self, member: usize, key: &str, what: &'static str, at: mdmp_engine::Site) -> ! {
        let ranks = match self.size() {
            1 => "only rank 0".to_owned(),
            size => format!("{size} ranks, 0 to {}", size - 1),
        };
        let advice = match key {
            "root" => "",
            _ => " Pass `None` where there is no such neighbour.",
        };
        self.engine().fail(format_args!(
            "{} names rank {member} (`{key}`),\n      but the communicator has {ranks}.{advice}",
            Label::new(what, at)
        ))
    }
}
