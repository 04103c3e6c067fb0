//! The tree along which the engines talk among themselves, and the profile's way up it.

use std::ops::Range;

use super::state::Core;
use super::wire::{Control, Record};
use crate::observe::Summary;
use crate::transport::Rank;

const FAN_OUT: Rank = 4;

/// The profile of this rank's subtree, as far as it has come in.
pub(super) struct Harvest {
    summary: Summary,
    silent_children: usize,
}

impl Core {
    pub(super) fn parent(&self) -> Option<Rank> {
        Some(self.rank.checked_sub(1)? / FAN_OUT)
    }

    pub(super) fn children(&self) -> Range<Rank> {
        let first = self.rank.saturating_mul(FAN_OUT).saturating_add(1);
        first..first.saturating_add(FAN_OUT).min(self.size)
    }

    pub(super) fn send_control(&mut self, peer: Rank, kind: Control, body: &[u8]) {
        let link = self.outbox.link(peer, &*self.transport);
        let body = [&[kind as u8], body].concat();
        self.write_aside(link, Record::Control(&body), body.len());
    }

    /// Says whether the record was whole.
    #[cold]
    pub(super) fn read_control(&mut self, source: Rank, record: &[u8]) -> bool {
        let read = Control::split(record).and_then(|(kind, body)| match kind {
            Control::Ask | Control::Answer | Control::AllFinished => self.read_wave(kind, body),
            Control::ProfilePart => self.harvest.as_mut()?.summary.merge(body),
            Control::ProfileEnd => {
                let harvest = self.harvest.as_mut()?;
                harvest.silent_children = harvest.silent_children.checked_sub(1)?;
                Some(())
            }
            Control::Mark | Control::Receipt | Control::Parked => {
                self.read_flow(source, kind, body)
            }
        });
        read.is_some()
    }

    /// Ends the observation, once all ranks have finished.
    pub(super) fn begin_harvest(&mut self) {
        let summary = self.observer.take().and_then(|observer| observer.finish());
        self.harvest = summary.map(|summary| Harvest {
            summary,
            silent_children: self.children().len(),
        });
    }

    /// Passes the profile on if it is whole. Says whether there is none left to wait for.
    pub(super) fn end_harvest(&mut self) -> bool {
        let whole = self.harvest.take_if(|it| it.silent_children == 0);
        match (whole, self.parent()) {
            (None, _) => {}
            (Some(Harvest { summary, .. }), None) => {
                let table = summary.to_string();
                // One write, so that nothing comes between its lines.
                eprint!("{table}");
            }
            (Some(Harvest { summary, .. }), Some(parent)) => {
                for part in summary.parts() {
                    self.send_control(parent, Control::ProfilePart, &part);
                }
                self.send_control(parent, Control::ProfileEnd, &[]);
                self.flush();
            }
        }
        self.harvest.is_none()
    }
}
