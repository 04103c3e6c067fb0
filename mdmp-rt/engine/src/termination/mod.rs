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
use crate::observe::Summary;
use crate::p2p::{Messages, RequestId};
use crate::port::{Control, Life, Port};
use findings::Findings;

const FAN_OUT: Rank = 4;

#[derive(Default)]
pub(crate) struct Termination {
    stage: Stage,
    /// How many children have yet to add their part to what this stage gathers.
    silent_children: usize,
    /// On rank 0, what the last wave counted as received.
    earlier_received: Option<u64>,
}

#[derive(Default)]
enum Stage {
    #[default]
    BetweenWaves,
    /// This rank has yet to answer a wave, for itself and its subtree.
    Asked(Findings),
    /// With the subtree's profile, until it has been passed on.
    AllFinished(Option<Summary>),
}

fn parent(port: &Port) -> Option<Rank> {
    Some(port.rank.checked_sub(1)? / FAN_OUT)
}

fn children(port: &Port) -> Range<Rank> {
    let first = port.rank.saturating_mul(FAN_OUT).saturating_add(1);
    first..first.saturating_add(FAN_OUT).min(port.size)
}

impl Termination {
    pub(crate) fn have_all_finished(&self) -> bool {
        matches!(self.stage, Stage::AllFinished(_))
    }

    /// Returns `None` if the record is damaged.
    #[cold]
    pub(crate) fn read(&mut self, port: &mut Port, kind: Control, body: &[u8]) -> Option<()> {
        match (kind, &mut self.stage) {
            (Control::Ask | Control::AllFinished, Stage::BetweenWaves) => self.begin(port, kind),
            (Control::Answer, Stage::Asked(findings)) => {
                findings.merge(body)?;
                self.silent_children = self.silent_children.checked_sub(1)?;
            }
            (Control::ProfilePart, Stage::AllFinished(Some(profile))) => profile.merge(body)?,
            (Control::ProfileEnd, Stage::AllFinished(Some(_))) => {
                self.silent_children = self.silent_children.checked_sub(1)?;
            }
            _ => return None,
        }
        Some(())
    }

    /// Passes a wave or the news of the end down the tree, and begins to gather what comes back.
    fn begin(&mut self, port: &mut Port, kind: Control) {
        self.stage = match kind {
            Control::Ask => Stage::Asked(Findings::default()),
            _ => Stage::AllFinished(port.observer.take().and_then(|it| it.finish())),
        };
        self.silent_children = children(port).len();
        children(port).for_each(|child| port.send_control(child, kind, &[]));
    }

    /// Takes the turn of a passive rank, which waits for `awaited` or else has finished.
    pub(crate) fn be_passive(&mut self, p2p: &mut Messages, awaited: Option<RequestId>) {
        while p2p.port.life == Life::Open {
            if p2p.port.rank == 0 && matches!(self.stage, Stage::BetweenWaves) {
                self.begin(&mut p2p.port, Control::Ask);
            }
            let (Stage::Asked(findings), 0) = (&mut self.stage, self.silent_children) else {
                break;
            };
            let mut findings = std::mem::take(findings);
            findings.add_own(p2p, awaited);
            self.stage = Stage::BetweenWaves;
            let port = &mut p2p.port;
            if let Some(parent) = parent(port) {
                port.send_control(parent, Control::Answer, &findings.into_bytes());
            } else if self.earlier_received.replace(findings.received) == Some(findings.sent) {
                match findings.failure(port.size) {
                    Some(failure) => port.stop(Some(failure)),
                    None => self.begin(port, Control::AllFinished),
                }
            } else if port.size == 1 && findings.sent != findings.received {
                // A message to itself is in transit, and only a poll will fetch it.
                break;
            }
        }
        p2p.flush();
    }

    /// Passes the profile on if it is whole, or prints it. Says whether there is none left to wait for.
    pub(crate) fn deliver_profile(&mut self, port: &mut Port) -> bool {
        let Stage::AllFinished(profile) = &mut self.stage else {
            return false;
        };
        match (profile.take_if(|_| self.silent_children == 0), parent(port)) {
            (None, _) => {}
            (Some(whole), None) => {
                let table = whole.to_string();
                // One write, so that nothing comes between its lines.
                eprint!("{table}");
            }
            (Some(whole), Some(parent)) => {
                for part in whole.parts() {
                    port.send_control(parent, Control::ProfilePart, &part);
                }
                port.send_control(parent, Control::ProfileEnd, &[]);
                port.flush();
            }
        }
        profile.is_none()
    }
}
