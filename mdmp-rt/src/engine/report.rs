//! Puts the engine's findings into the user's words.

use super::envelope::{Context, Envelope};
use super::inbox::Notice;
use super::operation::{Length, Op, OpId, Role};
use super::state::Core;
use super::wire::take_word;
use crate::transport::Rank;

/// The name of a scalar whose count is a digest of a collective's `counts`.
pub(crate) const COUNTS: &str = "(the call's `counts`)";

/// A place in a peer's program that sends, and what it sends.
pub(super) struct Site {
    scalar_size: usize,
    scalar_name: String,
    label: String,
}

impl Site {
    /// Keeps a description well inside a frame.
    const LONGEST: usize = 2048;

    pub(super) fn of(envelope: &Envelope) -> Self {
        Self {
            scalar_size: envelope.scalar.size,
            scalar_name: (envelope.scalar.name)().chars().take(256).collect(),
            label: envelope.label.to_string(),
        }
    }

    pub(super) fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = (self.scalar_size as u64).to_ne_bytes().to_vec();
        bytes.extend(format!("{}\n{}", self.scalar_name, self.label).bytes());
        bytes.truncate(Self::LONGEST);
        bytes
    }

    pub(super) fn from_bytes(mut bytes: &[u8]) -> Option<Self> {
        let scalar_size = take_word(&mut bytes)?.try_into().ok()?;
        let text = String::from_utf8_lossy(bytes);
        let (scalar_name, label) = text.split_once('\n')?;
        Some(Self {
            scalar_size,
            scalar_name: scalar_name.to_owned(),
            label: label.to_owned(),
        })
    }

    /// The number of scalars in a message of length `len`.
    pub(super) fn count(&self, len: usize) -> usize {
        len / self.scalar_size.max(1)
    }
}

/// "rank 3 (tag 7)", for an envelope or for the message that it matched.
fn peer(envelope: &Envelope, notice: Option<&Notice>) -> String {
    let key = notice.map_or(envelope.key, |notice| notice.key);
    let named = envelope.named_peer;
    let rank = match (envelope.key.peer(), key.peer()) {
        (_, None) => "any rank".to_owned(),
        (Some(rank), _) if rank != named => {
            format!("rank {named} of its communicator, which is rank {rank}")
        }
        (_, Some(rank)) => format!("rank {rank}"),
    };
    match key.tag() {
        _ if !key.context.is_point_to_point() => rank,
        Some(tag) => format!("{rank} (tag {tag})"),
        None => format!("{rank} (any tag)"),
    }
}

fn amount(envelope: &Envelope, length: Length) -> String {
    let (scalar, name) = (envelope.scalar, (envelope.scalar.name)());
    match length {
        Length::Exactly(len) => format!("{} × {name}", scalar.count(len)),
        Length::MultipleOf(unit) if scalar.count(unit) == 1 => format!("any number of {name}"),
        Length::MultipleOf(unit) => format!("a multiple of {} × {name}", scalar.count(unit)),
    }
}

impl Core {
    /// "64 × f64", and the place that sent it.
    pub(super) fn describe_message(&self, notice: &Notice) -> (String, &str) {
        match self.inbox.site(notice) {
            Some(site) => (
                format!("{} × {}", site.count(notice.len), site.scalar_name),
                &site.label,
            ),
            None => (format!("{} bytes", notice.len), "an unknown place"),
        }
    }

    #[cold]
    pub(super) fn fail_mismatch(&mut self, id: OpId, notice: &Notice) -> ! {
        let op = &self.ops[id.0];
        let (envelope, length) = (&op.envelope, op.landing().length());
        let (holds, sender) = self.describe_message(notice);
        let advice = if !envelope.key.context.is_point_to_point() {
            "All ranks must make the same collective calls and run each plan in the same order, with the same root, operator, type and length."
        } else if envelope.signature != notice.header.signature {
            "Both sides must use the same element type."
        } else if matches!(length, Length::Exactly(_)) {
            "Add `resize` if the length varies."
        } else {
            "The message must fill whole elements."
        };
        let (label, amount) = (envelope.label, amount(envelope, length));
        let peer = peer(envelope, Some(notice));
        let what = if amount != holds && amount.ends_with(COUNTS) && holds.ends_with(COUNTS) {
            format!(
                "{label} has other `counts` than {peer} gives\n      {sender}.\n      All ranks must pass the same list."
            )
        } else if amount == holds && !envelope.key.context.is_point_to_point() {
            format!("{label} does not match the call of {peer},\n      {sender}.\n      {advice}")
        } else {
            format!(
                "{label} expects {amount} from {peer},\n      but the message holds {holds}. {advice}\n      It was sent by {sender}."
            )
        };
        self.fail(what)
    }

    #[cold]
    pub(super) fn fail_invalid(&mut self, id: OpId) -> ! {
        let op = &self.ops[id.0];
        let (label, name, source) = (
            op.envelope.label,
            (op.envelope.scalar.name)(),
            op.arrival.source,
        );
        self.fail(format_args!(
            "{label} received bytes from rank {source} that are no valid {name}: a bool must be 0 or 1."
        ))
    }

    #[cold]
    pub(super) fn fail_damaged(&mut self, source: Rank) -> ! {
        self.fail(format_args!(
            "a message from rank {source} is damaged. All ranks must run the same build of the program."
        ))
    }

    /// Shows `read` the transfer that holds up an operation: itself, or one of its steps or shares.
    fn read_hold_up<R>(&self, id: OpId, read: impl FnOnce(&Op) -> R) -> R {
        let is_step = |step: &&Op| step.parent.is_some_and(|task| self.task_op(task) == id);
        let op = &self.ops[id.0];
        match op.role {
            Role::Task => read(self.ops.unfinished().find(is_step).unwrap_or(op)),
            Role::Bundle(_) => read(self.unfilled_share(id).as_ref().unwrap_or(op)),
            Role::Send | Role::Receive(..) => read(op),
        }
    }

    pub(super) fn is_sending(&self, id: OpId) -> bool {
        self.read_hold_up(id, |op| matches!(op.role, Role::Send))
    }

    pub(super) fn awaited(&self, id: OpId) -> Envelope {
        self.read_hold_up(id, |op| op.envelope)
    }

    /// "recv! at src/main.rs:8 waits for 4 × f64 from rank 1 (tag 0)".
    pub(super) fn describe_wait(&self, id: OpId) -> String {
        let what = self.read_hold_up(id, |op| {
            let (envelope, peer) = (&op.envelope, peer(&op.envelope, None));
            match op.role {
                Role::Send => format!("{peer} to take its message"),
                Role::Receive(landing, _) if op.parent.is_none() => {
                    format!("{} from {peer}", amount(envelope, landing.length()))
                }
                _ if envelope.key.peer().is_some() => peer,
                _ if envelope.key.context != Context::REMOTE => "the MPI library".to_owned(),
                _ if self.remote.is_watching => "another rank to change the word".to_owned(),
                _ => "this rank's puts and gets".to_owned(),
            }
        });
        format!("{} waits for {what}", self.label_of(id))
    }

    /// "never received 4 × f64 from rank 1 (tag 7), sent by send! at src/main.rs:5".
    pub(super) fn describe_unreceived(&self, notice: &Notice) -> String {
        let (holds, sender) = self.describe_message(notice);
        let tag = if notice.key.context.is_point_to_point() {
            format!(" (tag {})", notice.header.tag)
        } else {
            String::new()
        };
        format!(
            "never received {holds} from rank {}{tag}, sent by {sender}",
            notice.key.peer
        )
    }
}
