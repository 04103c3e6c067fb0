//! Finds out when nothing more can happen: the end of the job, or a deadlock.
//!
//! A rank is *passive* while only a message can wake it. Rank 0, when passive, sends a wave down a
//! tree; each rank answers only while passive, with how many messages it has sent and received. If
//! the messages received by one wave equal those sent by the next, no rank woke in between and none
//! is in transit (Mattern's four-counter method). A slow rank or link only delays a wave, so there
//! are no false alarms, and a job whose rank 0 is busy sends no wave at all.

use super::diagnosis::Findings;
use super::operation::OpId;
use super::state::{Core, Life};
use super::wire::{Control, take_word};

/// Why a rank is passive.
#[derive(Clone, Copy)]
pub(super) enum Passive {
    WaitingFor(OpId),
    Finished,
}

impl Passive {
    pub(super) fn op(self) -> Option<OpId> {
        match self {
            Self::WaitingFor(op) => Some(op),
            Self::Finished => None,
        }
    }
}

#[derive(Default)]
pub(super) struct Quiescence {
    pub(super) sent: u64,
    pub(super) received: u64,
    /// The wave that this rank has yet to answer.
    wave: Option<Wave>,
    /// On rank 0, what the last wave counted as received.
    earlier_received: Option<u64>,
    pub(super) all_finished: bool,
}

struct Wave {
    silent_children: usize,
    tally: Tally,
}

/// The answers of a subtree, summed.
#[derive(Default)]
struct Tally {
    sent: u64,
    received: u64,
    findings: Findings,
}

impl Tally {
    fn add(&mut self, other: Self) {
        self.sent = self.sent.wrapping_add(other.sent);
        self.received = self.received.wrapping_add(other.received);
        self.findings.add(other.findings);
    }

    fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = [self.sent, self.received].map(u64::to_ne_bytes).concat();
        self.findings.write(&mut bytes);
        bytes
    }

    fn from_bytes(mut bytes: &[u8]) -> Option<Self> {
        Some(Self {
            sent: take_word(&mut bytes)?,
            received: take_word(&mut bytes)?,
            findings: Findings::read(bytes)?,
        })
    }
}

impl Core {
    /// Returns `None` if the record is damaged.
    pub(super) fn read_wave(&mut self, kind: Control, body: &[u8]) -> Option<()> {
        match (kind, &mut self.quiescence.wave) {
            (Control::Ask, None) => self.begin_wave(),
            (Control::Answer, Some(wave)) if wave.silent_children > 0 => {
                wave.tally.add(Tally::from_bytes(body)?);
                wave.silent_children -= 1;
            }
            (Control::AllFinished, None) => self.announce_end(),
            _ => return None,
        }
        Some(())
    }

    /// Whether no payload or task will move on without a message.
    pub(super) fn is_still(&self) -> bool {
        self.flights.len() as u64 <= self.flow.parked
            && self.ready.is_empty()
            && !self.pumps.restless
            && !self.inbox.has_announced()
    }

    /// Takes this rank's turn in the search. Only a message may be able to wake the rank.
    pub(super) fn be_passive(&mut self, why: Passive) {
        while self.life == Life::Open && !self.quiescence.all_finished {
            if self.rank == 0 && self.quiescence.wave.is_none() {
                self.begin_wave();
            }
            let Some(Wave { mut tally, .. }) = self
                .quiescence
                .wave
                .take_if(|wave| wave.silent_children == 0)
            else {
                break;
            };
            tally.add(Tally {
                sent: self.quiescence.sent,
                received: self.quiescence.received,
                findings: self.findings(why.op()),
            });
            if let Some(parent) = self.parent() {
                self.send_control(parent, Control::Answer, &tally.to_bytes());
            } else if self.quiescence.earlier_received.replace(tally.received) == Some(tally.sent) {
                match tally.findings.failure(self.size) {
                    Some(failure) => self.stop(Some(failure)),
                    None => self.announce_end(),
                }
            } else if self.size == 1 && tally.sent != tally.received {
                // A message to itself is in transit, and only a poll will fetch it.
                break;
            }
        }
        self.flush();
    }

    fn begin_wave(&mut self) {
        self.tell_children(Control::Ask);
        self.quiescence.wave = Some(Wave {
            silent_children: self.children().len(),
            tally: Tally::default(),
        });
    }

    fn announce_end(&mut self) {
        self.tell_children(Control::AllFinished);
        self.quiescence.all_finished = true;
        self.begin_harvest();
    }

    fn tell_children(&mut self, kind: Control) {
        for child in self.children() {
            self.send_control(child, kind, &[]);
        }
    }
}
