//! What the threads of one job share: a mailbox each, and the job's fate.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use super::rendezvous::{Rendezvous, Side};
use super::shuffle::Shuffle;
use crate::failure::{Failure, Fate};
use crate::label::Rank;
use crate::memory::ByteBuf;
use crate::sync::lock;
use crate::transport::{Lane, Ticket};

pub(crate) struct Fabric {
    seats: Box<[Seat]>,
    pub(crate) fate: Fate,
    /// How many ranks have yet to return from the program.
    pub(crate) working: AtomicUsize,
    /// Whether a failure is printed at once, before any rank unwinds.
    pub(crate) reports: bool,
    /// Locked before any mailbox.
    shuffle: Option<Mutex<Shuffle>>,
}

/// A payload's sender and lane, the side that posts it, and how many that rank has posted before.
pub(super) type Posting = (Rank, Lane, Side, u64);

#[derive(Default)]
#[repr(align(128))]
struct Seat {
    /// Set with the mailbox locked; read without, so that an empty poll takes no lock.
    news: AtomicBool,
    mailbox: Mutex<Mailbox>,
    bell: Condvar,
    /// The payloads to this rank that only one side has posted.
    unmet: Mutex<BTreeMap<Posting, Arc<Rendezvous>>>,
}

#[derive(Default)]
struct Mailbox {
    mail: Mail,
    asleep: bool,
}

#[derive(Default)]
pub(super) struct Mail {
    pub(super) frames: VecDeque<(Rank, ByteBuf)>,
    /// Payloads that may be ready to copy, or done.
    pub(super) changed: VecDeque<Ticket>,
}

impl Mail {
    pub(super) fn is_empty(&self) -> bool {
        self.frames.is_empty() && self.changed.is_empty()
    }
}

impl Fabric {
    pub(crate) fn new(size: usize, seed: Option<u64>) -> Self {
        Self {
            seats: (0..size).map(|_| Seat::default()).collect(),
            fate: Fate::default(),
            working: AtomicUsize::new(size),
            reports: false,
            shuffle: seed.map(|seed| Mutex::new(Shuffle::new(size, seed))),
        }
    }

    /// Records the failure unless there is an earlier one, and wakes every rank to see it.
    pub(crate) fn fail(&self, failure: Failure) {
        if cfg!(panic = "abort") {
            // Nothing will unwind to the place that reports.
            failure.exit();
        }
        if self.fate.set(failure.clone()).is_ok() {
            if self.reports && failure.claim() {
                // Unlike a plain write, this is caught with the rest of a test's output.
                eprintln!("{}", failure.message);
            }
            for seat in &self.seats {
                seat.notify(|_| {});
            }
        }
    }

    pub(crate) fn failure(&self) -> Option<&Failure> {
        self.fate.get()
    }

    pub(super) fn is_shuffled(&self) -> bool {
        self.shuffle.is_some()
    }

    pub(super) fn send(&self, from: Rank, to: Rank, frame: ByteBuf) {
        match &self.shuffle {
            Some(shuffle) => lock(shuffle).hold(from, to, frame),
            None => self.deliver(from, to, frame),
        }
    }

    /// Moves the rank's mail into `into`, which holds no frames.
    pub(super) fn collect(&self, rank: Rank, into: &mut Mail) {
        self.shuffle(Shuffle::release_overdue);
        let seat = self.seat(rank);
        if seat.news.load(Ordering::Acquire) {
            let mut mailbox = lock(&seat.mailbox);
            seat.news.store(false, Ordering::Relaxed);
            std::mem::swap(&mut mailbox.mail.frames, &mut into.frames);
            into.changed.append(&mut mailbox.mail.changed);
        }
    }

    /// Tells a rank that one of its payloads has changed.
    pub(super) fn ring(&self, rank: Rank, ticket: Ticket) {
        let mut shuffle = self.shuffle.as_ref().map(lock);
        shuffle.iter_mut().for_each(|it| it.resume(rank));
        self.seat(rank)
            .notify(|mail| mail.changed.push_back(ticket));
    }

    /// Sleeps until there is news for the rank, or for `nap`.
    pub(super) fn sleep(&self, rank: Rank, nap: Duration) {
        let seat = self.seat(rank);
        self.shuffle(|shuffle, fabric| {
            if !seat.news.load(Ordering::Acquire) {
                shuffle.stall(rank, fabric);
            }
        });
        let mut mailbox = lock(&seat.mailbox);
        if !seat.news.load(Ordering::Acquire) {
            mailbox.asleep = true;
            let woken = seat.bell.wait_timeout(mailbox, nap);
            woken.unwrap_or_else(PoisonError::into_inner).0.asleep = false;
        }
    }

    /// Runs a step of the shuffle, if there is one.
    #[inline]
    pub(super) fn shuffle(&self, step: impl FnOnce(&mut Shuffle, &Self)) {
        if let Some(shuffle) = &self.shuffle {
            step(&mut lock(shuffle), self);
        }
    }

    #[inline]
    fn seat(&self, rank: Rank) -> &Seat {
        &self.seats[rank as usize]
    }

    #[inline]
    pub(super) fn deliver(&self, from: Rank, to: Rank, frame: ByteBuf) {
        (self.seat(to)).notify(|mail| mail.frames.push_back((from, frame)));
    }

    /// The rendezvous that a posting shares with the other side's oldest on its lane, or else with the next.
    pub(super) fn meet(&self, to: Rank, ours: Posting) -> Arc<Rendezvous> {
        let ((from, lane, side, _), mut unmet) = (ours, lock(&self.seat(to).unmet));
        let theirs = |serial| (from, lane, side.other(), serial);
        match unmet.range(theirs(0)..=theirs(u64::MAX)).next() {
            Some((&oldest, _)) => unmet.remove(&oldest).expect("it was found"),
            None => Arc::clone(unmet.entry(ours).or_default()),
        }
    }

    /// Takes a posting back, unless the other side has met it. Says whether it has.
    pub(super) fn leave(&self, to: Rank, ours: Posting) -> bool {
        lock(&self.seat(to).unmet).remove(&ours).is_some()
    }
}

impl Seat {
    fn notify(&self, add: impl FnOnce(&mut Mail)) {
        let mut mailbox = lock(&self.mailbox);
        add(&mut mailbox.mail);
        self.news.store(true, Ordering::Release);
        let asleep = std::mem::take(&mut mailbox.asleep);
        drop(mailbox);
        if asleep {
            self.bell.notify_one();
        }
    }
}
