//! `MDMP_PROFILE`, `MDMP_TRACE` and `MDMP_DEBUG`. All that they know of the engine is its [`Event`]s.

mod clock;
mod file;
mod log;
mod profile;
mod summary;
mod trace;

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::config::Config;
use crate::label::{Label, Rank};
#[cfg(feature = "mpi")]
pub(crate) use clock::offset_from_round_trips;
pub(crate) use clock::{Nanos, now};
pub(crate) use file::TraceFile;
use profile::Profile;
pub(crate) use summary::{Summary, size};
use trace::Trace;

/// Something that a rank's engine has done.
#[derive(Clone, Copy)]
pub(crate) enum Event<'a> {
    /// The program has asked for an operation.
    Called(Label),
    /// Something is in flight. The number is its own until it has finished.
    Started(usize, Label),
    Finished(usize, Label),
    /// With the number of the frame to that peer in which it travels.
    Sent(Message, u32),
    /// A receive has found its message.
    Matched(Message),
    /// So many bytes have been sent and received, but in no message of the engine's.
    Moved(Label, [usize; 2]),
    /// A kernel has run, of which this share needed nothing from the directive.
    Overlapped(Label, f64),
    /// The rank waits, until it resumes.
    Blocked(Label),
    Resumed,
    /// The rank runs the program's own code with transfers in flight, until it returns.
    Left,
    Returned,
    /// This rank ends the job, with this report.
    Failed(&'a str),
}

#[derive(Clone, Copy)]
pub(crate) struct Message {
    pub(crate) label: Label,
    pub(crate) peer: Rank,
    /// Only the program's own tags.
    pub(crate) tag: Option<u32>,
    pub(crate) bytes: usize,
    /// Its place among the messages from its sender to its receiver.
    pub(crate) number: u64,
}

/// Where one rank's timeline goes, and how it lines up with the others.
#[derive(Clone)]
pub(crate) struct Timeline {
    pub(crate) file: Arc<TraceFile>,
    /// The same on all ranks of an engine, and on no other engine's.
    pub(crate) job: u64,
    /// The rank's number in `MPI_COMM_WORLD`, or among its threads.
    pub(crate) process: Rank,
    /// What to add to this rank's clock to get that of rank 0.
    pub(crate) offset: Nanos,
}

pub(crate) struct Observer {
    rank: Rank,
    size: Rank,
    began: Nanos,
    logs: bool,
    profile: Option<Profile>,
    trace: Option<Trace>,
    /// How many messages have gone to each peer, and come from it.
    messages: FxHashMap<(Rank, bool), u64>,
}

impl Observer {
    /// `None` if nothing is switched on.
    pub(crate) fn new(
        config: &Config,
        timeline: Option<Timeline>,
        rank: Rank,
        size: Rank,
    ) -> Option<Box<Self>> {
        (config.profile || config.debug || timeline.is_some()).then(|| {
            Box::new(Self {
                rank,
                size,
                began: now(),
                logs: config.debug,
                profile: config.profile.then(Profile::default),
                trace: timeline.map(|timeline| Trace::new(timeline, rank)),
                messages: FxHashMap::default(),
            })
        })
    }

    /// The number of the next message to a peer, or of the next from it. Both ranks count alike.
    #[cold]
    pub(crate) fn number(&mut self, peer: Rank, is_sent: bool) -> u64 {
        let count = self.messages.entry((peer, is_sent)).or_default();
        *count += 1;
        *count
    }

    pub(crate) fn note(&mut self, event: Event<'_>) {
        if let Some(profile) = &mut self.profile {
            profile.note(event, now);
        }
        if let Some(trace) = &mut self.trace {
            trace.note(event);
        }
        if self.logs {
            log::note(self.rank, self.size, now() - self.began, event);
        }
    }

    /// Writes out the trace, and gives this rank's part of the profile.
    pub(crate) fn finish(self) -> Option<Summary> {
        let elapsed = now() - self.began;
        Some(self.profile?.summarise(self.rank, elapsed))
    }
}
