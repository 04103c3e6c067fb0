//! Finds out when nothing more can happen: the end of the job, or a deadlock.
//!
//! A rank is *passive* while only a message can wake it. Rank 0, when passive, sends a wave down a
//! tree; each rank answers only while passive, with how many messages it has sent and received. If
//! the messages received by one wave equal those sent by the next, no rank woke in between and none
//! is in transit (Mattern's four-counter method). A slow rank or link only delays a wave, so there
//! are no false alarms, and a job whose rank 0 is busy sends no wave at all.

use std::fmt::Write;

use super::operation::OpId;
use super::state::{Core, Life};
use super::wire::{Record, take_word};
use crate::failure::Failure;
use crate::transport::Rank;

const FAN_OUT: Rank = 4;
/// A report lists this many findings, and counts the rest.
const MOST_LINES: usize = 24;
const LONGEST_LINE: usize = 1000;

const ASK: u8 = 0;
const ANSWER: u8 = 1;
const ALL_FINISHED: u8 = 2;

/// Why a rank is passive.
#[derive(Clone, Copy)]
pub(super) enum Passive {
    WaitingFor(OpId),
    Finished,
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
    waiting: u64,
    unreceived: u64,
    /// How many lines there would be without the limit.
    findings: u64,
    lines: Vec<(Rank, String)>,
}

impl Tally {
    fn add(&mut self, other: Self) {
        self.sent = self.sent.wrapping_add(other.sent);
        self.received = self.received.wrapping_add(other.received);
        self.waiting = self.waiting.wrapping_add(other.waiting);
        self.unreceived = self.unreceived.wrapping_add(other.unreceived);
        self.findings = self.findings.wrapping_add(other.findings);
        self.lines.extend(other.lines);
        self.lines.sort_by_key(|&(rank, _)| rank);
        self.lines.truncate(MOST_LINES);
    }

    fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = vec![ANSWER];
        for word in [
            self.sent,
            self.received,
            self.waiting,
            self.unreceived,
            self.findings,
        ] {
            bytes.extend(word.to_ne_bytes());
        }
        for (rank, line) in &self.lines {
            let line = &line.as_bytes()[..line.len().min(LONGEST_LINE)];
            bytes.extend(u64::from(*rank).to_ne_bytes());
            bytes.extend((line.len() as u64).to_ne_bytes());
            bytes.extend(line);
        }
        bytes
    }

    fn from_bytes(mut bytes: &[u8]) -> Option<Self> {
        let mut tally = Self {
            sent: take_word(&mut bytes)?,
            received: take_word(&mut bytes)?,
            waiting: take_word(&mut bytes)?,
            unreceived: take_word(&mut bytes)?,
            findings: take_word(&mut bytes)?,
            lines: Vec::new(),
        };
        while !bytes.is_empty() {
            let rank = take_word(&mut bytes)?.try_into().ok()?;
            let len = take_word(&mut bytes)?.try_into().ok()?;
            let line = bytes.split_off(..len)?;
            tally
                .lines
                .push((rank, String::from_utf8_lossy(line).into_owned()));
        }
        Some(tally)
    }

    fn failure(&self, size: Rank) -> Option<Failure> {
        let mut report = match (self.waiting, self.unreceived) {
            (0, 0) => return None,
            (0, 1) => "the run ended with a message that was never received.".to_owned(),
            (0, count) => format!("the run ended with {count} messages that were never received."),
            _ => "deadlock: every rank is waiting or has finished, and no message is on its way."
                .to_owned(),
        };
        let lines = self
            .lines
            .iter()
            .filter(|(_, line)| self.waiting > 0 || line != FINISHED);
        for (rank, line) in lines {
            let _ = write!(report, "\n      rank {rank} of {size}: {line}");
        }
        if self.findings > self.lines.len() as u64 {
            let _ = write!(
                report,
                "\n      and {} more",
                self.findings - self.lines.len() as u64
            );
        }
        Some(Failure::of_job(report))
    }
}

const FINISHED: &str = "has finished";

impl Core {
    /// Says whether the record was whole.
    #[cold]
    pub(super) fn read_control(&mut self, body: &[u8]) -> bool {
        match (body, &mut self.quiescence.wave) {
            ([ASK], None) => self.begin_wave(),
            ([ANSWER, tally @ ..], Some(wave)) if wave.silent_children > 0 => {
                let Some(tally) = Tally::from_bytes(tally) else {
                    return false;
                };
                wave.tally.add(tally);
                wave.silent_children -= 1;
            }
            ([ALL_FINISHED], None) => self.announce_end(),
            _ => return false,
        }
        true
    }

    /// Whether no payload or task will move on without a message.
    pub(super) fn is_still(&self) -> bool {
        self.flights.is_empty()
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
            tally.add(self.own_tally(why));
            if self.rank > 0 {
                self.send_control((self.rank - 1) / FAN_OUT, &tally.to_bytes());
            } else if self.quiescence.earlier_received.replace(tally.received) == Some(tally.sent) {
                match tally.failure(self.size) {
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

    fn own_tally(&self, why: Passive) -> Tally {
        let unreceived = self.inbox.unreceived();
        let state = match why {
            Passive::WaitingFor(op) => Some(self.describe_wait(op)),
            // Finished ranks would crowd the others out of a large job's report.
            Passive::Finished => {
                (self.size as usize <= MOST_LINES / 2).then(|| FINISHED.to_owned())
            }
        };
        let findings = usize::from(state.is_some()) + unreceived.len();
        let messages = unreceived
            .iter()
            .take(4)
            .map(|notice| self.describe_unreceived(notice));
        Tally {
            sent: self.quiescence.sent,
            received: self.quiescence.received,
            waiting: matches!(why, Passive::WaitingFor(_)).into(),
            unreceived: unreceived.len() as u64,
            findings: findings as u64,
            lines: state
                .into_iter()
                .chain(messages)
                .map(|line| (self.rank, line))
                .collect(),
        }
    }

    fn begin_wave(&mut self) {
        let silent_children = self.tell_children(ASK);
        self.quiescence.wave = Some(Wave {
            silent_children,
            tally: Tally::default(),
        });
    }

    fn announce_end(&mut self) {
        self.tell_children(ALL_FINISHED);
        self.quiescence.all_finished = true;
    }

    /// Returns how many there are.
    fn tell_children(&mut self, word: u8) -> usize {
        let first = self.rank.saturating_mul(FAN_OUT).saturating_add(1);
        let children = first..first.saturating_add(FAN_OUT).min(self.size);
        for child in children.clone() {
            self.send_control(child, &[word]);
        }
        children.len()
    }

    fn send_control(&mut self, peer: Rank, body: &[u8]) {
        let link = self.outbox.link(peer, &*self.transport);
        self.write_aside(link, Record::Control(body), body.len());
    }
}
