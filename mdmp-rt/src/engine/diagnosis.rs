//! What a report of a deadlock or of unreceived messages says about each rank.
//!
//! Ranks that are in the same state at the same line form a group, of which a report names only the
//! first few. So the one odd rank of a thousand is still named.

use std::fmt::Write;
use std::time::Duration;

use super::flow::ADVICE;
use super::inbox::Notice;
use super::operation::OpId;
use super::state::Core;
use super::wire::take_word;
use crate::failure::{Failure, unwinding_panic};
use crate::observe::size;
use crate::transport::Rank;

/// These keep the findings well inside a frame.
const MOST_GROUPS: usize = 12;
const MOST_EXAMPLES: usize = 4;
const LONGEST_TEXT: usize = 800;

/// The names of groups, or their beginnings.
const FINISHED: &str = "finished ranks";
const WAITING: &str = "ranks that wait in ";
const MESSAGES: &str = "messages sent by ";
const STEPS: &str = "messages of ";

#[derive(Default)]
pub(super) struct Findings {
    waiting: u64,
    unreceived: u64,
    /// How many findings belong to groups that there was no room for.
    dropped: u64,
    groups: Vec<Group>,
}

struct Group {
    /// Follows "and 7 more".
    name: String,
    count: u64,
    examples: Vec<(Rank, String)>,
}

impl Findings {
    pub(super) fn add(&mut self, other: Self) {
        self.waiting = self.waiting.saturating_add(other.waiting);
        self.unreceived = self.unreceived.saturating_add(other.unreceived);
        self.dropped = self.dropped.saturating_add(other.dropped);
        other.groups.into_iter().for_each(|it| self.add_group(it));
    }

    fn add_group(&mut self, new: Group) {
        let has_room = self.groups.len() < MOST_GROUPS;
        match self.groups.iter_mut().find(|group| group.name == new.name) {
            Some(group) => {
                group.count = group.count.saturating_add(new.count);
                group.examples.extend(new.examples);
                group.examples.sort_by_key(|&(rank, _)| rank);
                group.examples.truncate(MOST_EXAMPLES);
            }
            None if has_room => self.groups.push(new),
            None => self.dropped = self.dropped.saturating_add(new.count),
        }
    }

    pub(super) fn write(&self, bytes: &mut Vec<u8>) {
        fn put(bytes: &mut Vec<u8>, word: u64, text: &str) {
            let text = &text.as_bytes()[..text.len().min(LONGEST_TEXT)];
            bytes.extend([word, text.len() as u64].map(u64::to_ne_bytes).concat());
            bytes.extend(text);
        }
        let counts = [self.waiting, self.unreceived, self.dropped];
        bytes.extend(counts.map(u64::to_ne_bytes).concat());
        for group in &self.groups {
            put(bytes, group.count, &group.name);
            bytes.extend((group.examples.len() as u64).to_ne_bytes());
            for (rank, line) in &group.examples {
                put(bytes, (*rank).into(), line);
            }
        }
    }

    /// Returns `None` if the bytes are damaged.
    pub(super) fn read(mut bytes: &[u8]) -> Option<Self> {
        fn take(bytes: &mut &[u8]) -> Option<(u64, String)> {
            let (word, len) = (take_word(bytes)?, take_word(bytes)?.try_into().ok()?);
            let text = String::from_utf8_lossy(bytes.split_off(..len)?);
            Some((word, text.into_owned()))
        }
        let mut findings = Self {
            waiting: take_word(&mut bytes)?,
            unreceived: take_word(&mut bytes)?,
            dropped: take_word(&mut bytes)?,
            groups: Vec::new(),
        };
        while !bytes.is_empty() {
            let ((count, name), mut examples) = (take(&mut bytes)?, Vec::new());
            for _ in 0..take_word(&mut bytes)?.min(MOST_EXAMPLES as u64) {
                let (rank, line) = take(&mut bytes)?;
                examples.push((rank.try_into().ok()?, line));
            }
            findings.add_group(Group {
                name,
                count,
                examples,
            });
        }
        Some(findings)
    }

    /// A collective's messages add nothing to the news that a rank waits in it.
    fn is_of_interest(&self, group: &Group) -> bool {
        match group.name.strip_prefix(STEPS) {
            Some(call) => {
                let waits_in_it = |other: &Group| other.name.strip_prefix(WAITING) == Some(call);
                !self.groups.iter().any(waits_in_it)
            }
            None => self.waiting > 0 || group.name != FINISHED,
        }
    }

    /// `None` if all is well.
    pub(super) fn failure(&self, size: Rank) -> Option<Failure> {
        let mut report = match (self.waiting, self.unreceived) {
            (0, 0) => return None,
            (0, 1) => "the run ended with a message that was never received.".to_owned(),
            (0, count) => format!("the run ended with {count} messages that were never received."),
            _ => "deadlock: every rank is waiting or has finished, and no message is on its way."
                .to_owned(),
        };
        let groups = self.groups.iter().filter(|it| self.is_of_interest(it));
        let mut lines: Vec<_> = groups.clone().flat_map(|group| &group.examples).collect();
        lines.sort_by_key(|(rank, line)| (*rank, line.starts_with("never")));
        for (rank, line) in lines {
            let _ = write!(report, "\n      rank {rank} of {size}: {line}");
        }
        let rest = groups.map(|it| (it.count.saturating_sub(it.examples.len() as u64), &*it.name));
        for (count, name) in rest.chain([(self.dropped, "findings")]) {
            if count > 0 {
                let _ = write!(report, "\n      and {count} more {name}");
            }
        }
        Some(Failure::of_job(report))
    }
}

impl Core {
    /// Of a rank that waits for `op`, or else has finished.
    pub(super) fn findings(&self, op: Option<OpId>) -> Findings {
        let unreceived = self.inbox.unreceived();
        let mut findings = Findings {
            waiting: op.is_some().into(),
            unreceived: unreceived.len() as u64,
            ..Findings::default()
        };
        let mut add = |name: String, line: String, count: usize| {
            findings.add_group(Group {
                name,
                count: count as u64,
                examples: vec![(self.rank, line)],
            });
        };
        match op {
            Some(op) => {
                let (label, notes) = (self.label_of(op), self.notes(op, &unreceived));
                let kind = if notes.is_empty() {
                    ""
                } else {
                    ", with a like note"
                };
                let name = format!("{WAITING}{label}{kind}");
                add(name, self.describe_wait(op) + &notes, 1);
            }
            None => add(FINISHED.to_owned(), "has finished".to_owned(), 1),
        }
        if let Some(notice) = self.inbox.first_parked() {
            let (limit, sender) = (size(self.flow.limit), self.describe_message(&notice).1);
            let line = format!(
                "holds all the unmatched data that MDMP_UNMATCHED_LIMIT allows ({limit}),\n        \
                 and has no room for more from rank {}, sent by {sender}.\n        {ADVICE}",
                notice.key.peer
            );
            add("ranks at the limit".to_owned(), line, 1);
        }
        let site = |notice: &Notice| (notice.key.peer, notice.header.site);
        for run in unreceived.chunk_by(|a, b| site(a) == site(b)) {
            let sender = self.describe_message(&run[0]).1;
            let is_tagged = run[0].key.context.is_point_to_point();
            let kind = if is_tagged { MESSAGES } else { STEPS };
            let (shown, hidden) = run.split_at(run.len().min(MOST_EXAMPLES));
            for (nth, notice) in shown.iter().enumerate() {
                let count = if nth == 0 { 1 + hidden.len() } else { 1 };
                let name = format!("{kind}{sender}");
                add(name, self.describe_unreceived(notice), count);
            }
        }
        findings
    }

    /// What may explain a wait, each on a line of its own.
    fn notes(&self, op: OpId, unreceived: &[Notice]) -> String {
        let panic = unwinding_panic().map(|panic| format!("It is unwinding, having {panic}"));
        let notes = self.hint(op, unreceived).into_iter().chain(panic);
        notes
            .flat_map(|note| ["\n        ".to_owned(), note])
            .collect()
    }

    /// Names the message that differs from the awaited one in just one way.
    fn hint(&self, op: OpId, unreceived: &[Notice]) -> Option<String> {
        let wanted = self.awaited(op);
        let key = wanted.key;
        if self.is_sending(op) || key.context == super::Context::REMOTE {
            return None;
        }
        let is_tagged = key.context.is_point_to_point();
        let near_misses = unreceived.iter().filter_map(|notice| {
            let other = notice.key;
            let differences = (
                other.context.communicator() != key.context.communicator(),
                key.peer().is_some_and(|peer| peer != other.peer),
                key.tag().is_some_and(|tag| other.tag() != Some(tag)),
            );
            let likeness = match differences {
                _ if other.context.is_point_to_point() != is_tagged => return None,
                (false, false, _) => 0,
                (true, false, tags_differ) if !(is_tagged && tags_differ) => 1,
                (false, true, false) if is_tagged => 2,
                _ => return None,
            };
            let has_other_type = notice.header.signature != wanted.signature;
            Some(((has_other_type, likeness), notice))
        });
        let ((_, likeness), notice) = near_misses.min_by_key(|&(distance, _)| distance)?;
        let (source, tag) = (notice.key.peer, notice.header.tag);
        let sender = self.describe_message(notice).1;
        Some(match (likeness, is_tagged) {
            (0, true) => format!(
                "Hint: tag {tag} was sent; this waits for tag {}.",
                key.tag()?
            ),
            (1, true) => format!("Hint: rank {source} sent tag {tag} on another communicator."),
            (2, _) => format!(
                "Hint: rank {source} sent tag {tag}; this waits for rank {}.",
                key.peer
            ),
            (1, _) => format!("Hint: rank {source} called {sender} on another communicator."),
            _ => format!(
                "Hint: rank {source} called {sender}, which is another call, request or plan."
            ),
        })
    }

    #[cold]
    pub(super) fn fail_timeout(&mut self, op: OpId, timeout: Duration) -> ! {
        let (wait, seconds) = (self.describe_wait(op), timeout.as_secs_f64());
        let notes = self.notes(op, &self.inbox.unreceived());
        self.fail(format_args!(
            "{wait},\n      and has done so for more than MDMP_TIMEOUT ({seconds} s).{notes}"
        ))
    }
}
