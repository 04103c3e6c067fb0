//! Puts the state of the messages into the program's own words.

use super::envelope::{Context, Traffic, Transfer};
use super::unexpected::Notice;
use super::{Kind, Length, Listener, Messages, RequestId};
use crate::failure::unwinding_panic;

/// The name of a datatype whose count is a digest of a collective's `counts`.
pub(crate) const COUNTS: &str = "(the call's `counts`)";

#[derive(Clone, Copy)]
pub(crate) struct Report<'a>(pub(crate) &'a Messages);

/// "rank 3 (tag 7)", for a transfer or for the message that it matched.
fn peer(transfer: &Transfer, notice: Option<&Notice>) -> String {
    let envelope = notice.map_or(transfer.envelope, |notice| notice.envelope);
    let named = transfer.named_peer;
    let rank = match (transfer.envelope.peer(), envelope.peer()) {
        (_, None) => "any rank".to_owned(),
        (Some(rank), _) if rank != named => {
            format!("rank {named} of its communicator, which is rank {rank}")
        }
        (_, Some(rank)) => format!("rank {rank}"),
    };
    match envelope.tag() {
        _ if !envelope.context.is_point_to_point() => rank,
        Some(tag) => format!("{rank} (tag {tag})"),
        None => format!("{rank} (any tag)"),
    }
}

fn amount(transfer: &Transfer, length: Length) -> String {
    let (datatype, name) = (transfer.datatype, (transfer.datatype.name)());
    match length {
        Length::Exactly(len) => format!("{} × {name}", datatype.count(len)),
        Length::MultipleOf(unit) if datatype.count(unit) == 1 => format!("any number of {name}"),
        Length::MultipleOf(unit) => format!("a multiple of {} × {name}", datatype.count(unit)),
    }
}

impl<'a> Report<'a> {
    /// The place that sent a message.
    pub(crate) fn sender(self, notice: &Notice) -> &'a str {
        (self.0.sites.of(notice)).map_or("an unknown place", |site| &site.label)
    }

    /// "64 × f64".
    fn contents(self, notice: &Notice) -> String {
        match self.0.sites.of(notice) {
            Some(site) => format!("{} × {}", site.count(notice.len), site.scalar_name),
            None => format!("{} bytes", notice.len),
        }
    }

    pub(super) fn mismatch(self, transfer: &Transfer, length: Length, notice: &Notice) -> String {
        let is_tagged = transfer.envelope.context.is_point_to_point();
        let advice = if !is_tagged {
            "All ranks must make the same collective calls and run each plan in the same order, with the same root, operator, type and length."
        } else if transfer.signature != notice.header.signature {
            "Both sides must use the same element type."
        } else if matches!(length, Length::Exactly(_)) {
            "Add `resize` if the length varies."
        } else {
            "The message must fill whole elements."
        };
        let (label, amount) = (transfer.label, amount(transfer, length));
        let peer = peer(transfer, Some(notice));
        let (holds, sender) = (self.contents(notice), self.sender(notice));
        if amount != holds && amount.ends_with(COUNTS) && holds.ends_with(COUNTS) {
            format!(
                "{label} has other `counts` than {peer} gives\n      {sender}.\n      All ranks must pass the same list."
            )
        } else if amount == holds && !is_tagged {
            format!("{label} does not match the call of {peer},\n      {sender}.\n      {advice}")
        } else {
            format!(
                "{label} expects {amount} from {peer},\n      but the message holds {holds}. {advice}\n      It was sent by {sender}."
            )
        }
    }

    /// What holds up a request: itself, a step of its task, or one of its joined receives.
    pub(crate) fn hold_up(self, id: RequestId) -> (Transfer, Kind) {
        let request = &self.0.requests[id];
        let found = match request.kind {
            Kind::Task(task) => (self.0.requests.unfinished())
                .find(|it| it.listener == Some(Listener::Task(task)))
                .map(|step| (step.transfer, step.kind)),
            _ => (self.0.posted.iter().find(|it| it.1.request == id)).map(|(envelope, it)| {
                let transfer = Transfer {
                    envelope,
                    ..request.transfer
                };
                (transfer, Kind::Receive(it.landing))
            }),
        };
        found.unwrap_or((request.transfer, request.kind))
    }

    /// "recv! at src/main.rs:8 waits for 4 × f64 from rank 1 (tag 0)".
    pub(crate) fn wait(self, id: RequestId) -> String {
        let (request, (transfer, kind)) = (&self.0.requests[id], self.hold_up(id));
        let peer = peer(&transfer, None);
        let what = match (request.kind, kind) {
            (_, Kind::Send) => format!("{peer} to take its message"),
            (Kind::Receive(_), Kind::Receive(landing)) => {
                format!("{} from {peer}", amount(&transfer, landing.length()))
            }
            (_, Kind::Condition(what)) if transfer.envelope.peer().is_none() => what.to_owned(),
            (_, Kind::Task(_)) if transfer.envelope.context.is(Traffic::Plan) => {
                "an earlier exchange of its plan".to_owned()
            }
            (_, Kind::Task(_)) => "the MPI library".to_owned(),
            _ => peer,
        };
        format!("{} waits for {what}", request.transfer.label)
    }

    /// What may explain a wait, each on a line of its own.
    pub(crate) fn notes(self, id: RequestId, unreceived: &[Notice]) -> String {
        let panic = unwinding_panic().map(|panic| format!("It is unwinding, having {panic}"));
        let advice = self.0.requests[id].transfer.label.at.advice();
        let hint = self.hint(id, unreceived).or(advice.map(str::to_owned));
        let notes = hint.into_iter().chain(panic);
        (notes.flat_map(|note| ["\n        ".to_owned(), note])).collect()
    }

    /// Names the message that differs from the awaited one in just one way.
    fn hint(self, id: RequestId, unreceived: &[Notice]) -> Option<String> {
        let (transfer, kind) = self.hold_up(id);
        let wanted = transfer.envelope;
        if matches!(kind, Kind::Send) || wanted.context == Context::RMA {
            return None;
        }
        let is_tagged = wanted.context.is_point_to_point();
        let near_misses = unreceived.iter().filter_map(|notice| {
            let other = notice.envelope;
            let differences = (
                other.context.communicator() != wanted.context.communicator(),
                wanted.peer().is_some_and(|peer| peer != other.peer),
                wanted.tag().is_some_and(|tag| other.tag() != Some(tag)),
            );
            let likeness = match differences {
                _ if other.context.is_point_to_point() != is_tagged => return None,
                (false, false, _) => 0,
                (true, false, tags_differ) if !(is_tagged && tags_differ) => 1,
                (false, true, false) if is_tagged => 2,
                _ => return None,
            };
            let has_other_type = notice.header.signature != transfer.signature;
            Some(((has_other_type, likeness), notice))
        });
        let ((_, likeness), notice) = near_misses.min_by_key(|&(distance, _)| distance)?;
        let (source, tag, sender) = (notice.envelope.peer, notice.header.tag, self.sender(notice));
        Some(match (likeness, is_tagged) {
            (0, true) => format!(
                "Hint: tag {tag} was sent; this waits for tag {}.",
                wanted.tag()?
            ),
            (1, true) => format!("Hint: rank {source} sent tag {tag} on another communicator."),
            (2, _) => format!(
                "Hint: rank {source} sent tag {tag}; this waits for rank {}.",
                wanted.peer
            ),
            (1, _) => format!("Hint: rank {source} called {sender} on another communicator."),
            _ => format!(
                "Hint: rank {source} called {sender}, which is another call, request or plan."
            ),
        })
    }

    /// "never received 4 × f64 from rank 1 (tag 7), sent by send! at src/main.rs:5".
    pub(crate) fn never_received(self, notice: &Notice) -> String {
        let is_tagged = notice.envelope.context.is_point_to_point();
        let tag = is_tagged.then(|| format!(" (tag {})", notice.header.tag));
        format!(
            "never received {} from rank {}{}, sent by {}",
            self.contents(notice),
            notice.envelope.peer,
            tag.unwrap_or_default(),
            self.sender(notice),
        )
    }
}
