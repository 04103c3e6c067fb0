//! A rank's connection to the job, which every protocol above sends through: the transport, the frames that are
//! being gathered for it, and the way to end the job.

mod outbox;
mod wire;

use std::fmt::Display;
use std::panic::resume_unwind;

use crate::failure::{self, Failure, Stopped};
use crate::label::{Label, Rank};
use crate::memory::Pool;
use crate::observe::{Event, Observer};
use crate::transport::{Abilities, Transport};
use outbox::Outbox;
pub(crate) use outbox::{BOOKKEEPING, LinkId};
pub(crate) use wire::{Content, Control, Header, Record};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Life {
    Open,
    /// Every rank has finished.
    Closed,
    Failed,
}

pub(crate) struct Port {
    pub(crate) transport: Box<dyn Transport>,
    pub(crate) abilities: Abilities,
    pub(crate) rank: Rank,
    pub(crate) size: Rank,
    pub(crate) life: Life,
    pub(crate) pool: Pool,
    pub(crate) observer: Option<Box<Observer>>,
    /// The records that could wake a rank, which the search for a deadlock counts.
    pub(crate) sent: u64,
    pub(crate) received: u64,
    /// Whether the engine itself will catch the unwinding of a failure, so that it is safe even inside a drop.
    pub(crate) catches: bool,
    outbox: Outbox,
}

impl Port {
    pub(crate) fn new(
        transport: Box<dyn Transport>,
        (rank, size): (Rank, Rank),
        observer: Option<Box<Observer>>,
    ) -> Self {
        Self {
            abilities: transport.abilities(),
            transport,
            rank,
            size,
            life: Life::Open,
            pool: Pool::default(),
            observer,
            sent: 0,
            received: 0,
            catches: false,
            outbox: Outbox::default(),
        }
    }

    #[inline(always)]
    pub(crate) fn is_observed(&self) -> bool {
        self.observer.is_some()
    }

    /// Tells the profile, the trace and the log. Without any, it is a test and a branch.
    #[inline(always)]
    pub(crate) fn note<'a>(&mut self, event: impl FnOnce() -> Event<'a>) {
        #[cold]
        #[inline(never)]
        fn note<'a>(observer: &mut Observer, event: impl FnOnce() -> Event<'a>) {
            observer.note(event());
        }
        if let Some(observer) = &mut self.observer {
            note(observer, event);
        }
    }

    /// Counts data that travels in no message: through shared memory, a heap or MPI's own calls.
    #[inline(always)]
    pub(crate) fn note_data(&mut self, label: Label, sent: usize, received: usize) {
        if sent > 0 || received > 0 {
            self.note(move || Event::Moved(label, [sent, received]));
        }
    }

    /// Ends the job, saying what this rank found wrong.
    #[cold]
    pub(crate) fn fail(&mut self, what: impl Display) -> ! {
        self.stop(Some(self.failure(what)))
    }

    pub(crate) fn failure(&self, what: impl Display) -> Failure {
        Failure::of_rank(self.rank, self.size, what)
    }

    #[cold]
    pub(crate) fn fail_damaged(&mut self, source: Rank) -> ! {
        self.fail(format_args!(
            "a message from rank {source} is damaged. All ranks must run the same build of the program."
        ))
    }

    #[inline]
    pub(crate) fn stop_if_job_failed(&mut self) {
        if self.transport.job_failed() {
            self.stop(None);
        }
    }

    /// Ends the job, and unwinds this rank. Unlike a panic, that prints nothing: the failure is reported once.
    #[cold]
    pub(crate) fn stop(&mut self, failure: Option<Failure>) -> ! {
        self.abandon(failure);
        if self.catches {
            resume_unwind(Box::new(Stopped))
        }
        failure::stop()
    }

    /// Ends the job without unwinding. No buffer is in use if this returns.
    #[cold]
    pub(crate) fn abandon(&mut self, failure: Option<Failure>) {
        self.life = Life::Failed;
        if let Some(failure) = failure.as_ref().filter(|_| !self.transport.job_failed()) {
            self.note(|| Event::Failed(&failure.message));
        }
        self.observer = None;
        self.transport.fail(failure);
    }
}
