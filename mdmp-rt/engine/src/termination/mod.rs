//! Finds out when nothing more can happen: the end of the job, or a deadlock.
//!
//! A rank is *passive* while only a message can wake it: it has finished, or has waited for a while with nothing
//! moving. Rank 0, when passive, sends a *wave* down a tree. Each rank answers only while passive, with how many
//! messages it has sent and received. If the messages received by one wave equal those sent by the next, no rank woke
//! in between and none is in transit (Mattern's four-counter method). A slow rank or link only delays a wave, so there
//! are no false alarms, and a job whose rank 0 is busy sends no wave at all.
//!
//! The answers also say what each rank is waiting for. If none waits and no message is left over, the job has ended,
//! and the profile goes up the same tree. Otherwise rank 0 reports.

mod findings;

use std::ops::Range;

use crate::label::Rank;
use crate::memory::take_word;
use crate::observe::Summary;
use crate::p2p::{Messages, RequestId};
use crate::port::{Control, Life, Port};
use findings::Findings;

const FAN_OUT: Rank = 4;

#[derive(Default)]
pub(crate) struct Termination {
    /// The wave that this rank has yet to answer.
    wave: Option<Gathering<Tally>>,
    /// On rank 0, what the last wave counted as received.
    earlier_received: Option<u64>,
    have_all_finished: bool,
    profile: Option<Gathering<Summary>>,
}

/// The sum over this rank's subtree, as far as it has come in.
struct Gathering<T> {
    sum: T,
    silent_children: usize,
}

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

fn parent(port: &Port) -> Option<Rank> {
    Some(port.rank.checked_sub(1)? / FAN_OUT)
}

fn children(port: &Port) -> Range<Rank> {
    let first = port.rank.saturating_mul(FAN_OUT).saturating_add(1);
    first..first.saturating_add(FAN_OUT).min(port.size)
}

/// Passes a word down the tree, and begins to gather the answers.
fn ask_children<T>(port: &mut Port, kind: Control, sum: T) -> Gathering<T> {
    children(port).for_each(|child| port.send_control(child, kind, &[]));
    let silent_children = children(port).len();
    Gathering {
        sum,
        silent_children,
    }
}

impl Termination {
    pub(crate) fn have_all_finished(&self) -> bool {
        self.have_all_finished
    }

    /// Returns `None` if the record is damaged.
    #[cold]
    pub(crate) fn read(&mut self, port: &mut Port, kind: Control, body: &[u8]) -> Option<()> {
        match (kind, &mut self.wave, &mut self.profile) {
            (Control::Ask, None, _) => self.wave = Some(ask_children(port, kind, Tally::default())),
            (Control::Answer, Some(wave), _) => {
                wave.sum.add(Tally::from_bytes(body)?);
                wave.silent_children = wave.silent_children.checked_sub(1)?;
            }
            (Control::AllFinished, None, _) => self.announce_end(port),
            (Control::ProfilePart, _, Some(profile)) => profile.sum.merge(body)?,
            (Control::ProfileEnd, _, Some(it)) => {
                it.silent_children = it.silent_children.checked_sub(1)?
            }
            _ => return None,
        }
        Some(())
    }

    /// Takes the turn of a passive rank, which waits for `awaited` or else has finished.
    pub(crate) fn be_passive(&mut self, p2p: &mut Messages, awaited: Option<RequestId>) {
        while p2p.port.life == Life::Open && !self.have_all_finished {
            if p2p.port.rank == 0 && self.wave.is_none() {
                self.wave = Some(ask_children(&mut p2p.port, Control::Ask, Tally::default()));
            }
            let Some(Gathering { sum: mut tally, .. }) =
                self.wave.take_if(|it| it.silent_children == 0)
            else {
                break;
            };
            tally.add(Tally {
                sent: p2p.port.sent,
                received: p2p.port.received,
                findings: Findings::of_rank(p2p, awaited),
            });
            let port = &mut p2p.port;
            if let Some(parent) = parent(port) {
                port.send_control(parent, Control::Answer, &tally.to_bytes());
            } else if self.earlier_received.replace(tally.received) == Some(tally.sent) {
                match tally.findings.failure(port.size) {
                    Some(failure) => port.stop(Some(failure)),
                    None => self.announce_end(port),
                }
            } else if port.size == 1 && tally.sent != tally.received {
                // A message to itself is in transit, and only a poll will fetch it.
                break;
            }
        }
        p2p.flush();
    }

    fn announce_end(&mut self, port: &mut Port) {
        self.have_all_finished = true;
        let summary = port.observer.take().and_then(|it| it.finish());
        let Gathering {
            sum,
            silent_children,
        } = ask_children(port, Control::AllFinished, summary);
        self.profile = sum.map(|sum| Gathering {
            sum,
            silent_children,
        });
    }

    /// Passes the profile on if it is whole, or prints it. Says whether there is none left to wait for.
    pub(crate) fn deliver_profile(&mut self, port: &mut Port) -> bool {
        match (
            self.profile.take_if(|it| it.silent_children == 0),
            parent(port),
        ) {
            (None, _) => {}
            (Some(whole), None) => {
                let table = whole.sum.to_string();
                // One write, so that nothing comes between its lines.
                eprint!("{table}");
            }
            (Some(whole), Some(parent)) => {
                for part in whole.sum.parts() {
                    port.send_control(parent, Control::ProfilePart, &part);
                }
                port.send_control(parent, Control::ProfileEnd, &[]);
                port.flush();
            }
        }
        self.profile.is_none()
    }
}
