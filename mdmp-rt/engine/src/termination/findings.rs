//! What a report of a deadlock or of unreceived messages says about each rank.
//!
//! Ranks that are in the same state at the same line form a class, of which a report names only the
//! first few. So the one odd rank of a thousand is still named.

use std::fmt::Write;

use crate::failure::Failure;
use crate::label::Rank;
use crate::memory::take_word;
use crate::observe::size;
use crate::p2p::{ADVICE, Messages, Notice, Report, RequestId};

/// These keep the findings well inside a frame.
const MOST_CLASSES: usize = 12;
const MOST_EXAMPLES: usize = 4;
const LONGEST_TEXT: usize = 800;

/// The names of classes, or their beginnings.
const FINISHED: &str = "finished ranks";
const WAITING: &str = "ranks that wait in ";
const MESSAGES: &str = "messages sent by ";
const STEPS: &str = "messages of ";

#[derive(Default)]
pub(super) struct Findings {
    waiting: u64,
    unreceived: u64,
    /// How many findings belong to classes that there was no room for.
    dropped: u64,
    classes: Vec<Class>,
}

struct Class {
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
        other.classes.into_iter().for_each(|it| self.add_class(it));
    }

    fn add_class(&mut self, new: Class) {
        let has_room = self.classes.len() < MOST_CLASSES;
        match self.classes.iter_mut().find(|class| class.name == new.name) {
            Some(class) => {
                class.count = class.count.saturating_add(new.count);
                class.examples.extend(new.examples);
                class.examples.sort_by_key(|&(rank, _)| rank);
                class.examples.truncate(MOST_EXAMPLES);
            }
            None if has_room => self.classes.push(new),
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
        for class in &self.classes {
            put(bytes, class.count, &class.name);
            bytes.extend((class.examples.len() as u64).to_ne_bytes());
            for (rank, line) in &class.examples {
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
            classes: Vec::new(),
        };
        while !bytes.is_empty() {
            let ((count, name), mut examples) = (take(&mut bytes)?, Vec::new());
            for _ in 0..take_word(&mut bytes)?.min(MOST_EXAMPLES as u64) {
                let (rank, line) = take(&mut bytes)?;
                examples.push((rank.try_into().ok()?, line));
            }
            findings.add_class(Class {
                name,
                count,
                examples,
            });
        }
        Some(findings)
    }

    /// A collective's messages add nothing to the news that a rank waits in it.
    fn is_of_interest(&self, class: &Class) -> bool {
        match class.name.strip_prefix(STEPS) {
            Some(call) => {
                let waits_in_it = |other: &Class| other.name.strip_prefix(WAITING) == Some(call);
                !self.classes.iter().any(waits_in_it)
            }
            None => self.waiting > 0 || class.name != FINISHED,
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
        let classes = self.classes.iter().filter(|it| self.is_of_interest(it));
        let mut lines: Vec<_> = classes.clone().flat_map(|class| &class.examples).collect();
        lines.sort_by_key(|(rank, line)| (*rank, line.starts_with("never")));
        for (rank, line) in lines {
            let _ = write!(report, "\n      rank {rank} of {size}: {line}");
        }
        let rest = classes.map(|it| (it.count.saturating_sub(it.examples.len() as u64), &*it.name));
        for (count, name) in rest.chain([(self.dropped, "findings")]) {
            if count > 0 {
                let _ = write!(report, "\n      and {count} more {name}");
            }
        }
        Some(Failure::of_job(report))
    }
}

impl Findings {
    /// Of a rank that waits for `awaited`, or else has finished.
    pub(super) fn of_rank(p2p: &Messages, awaited: Option<RequestId>) -> Self {
        let report = Report(p2p);
        let unreceived = report.unreceived();
        let mut findings = Findings {
            waiting: awaited.is_some().into(),
            unreceived: unreceived.len() as u64,
            ..Findings::default()
        };
        let mut add = |name: String, line: String, count: usize| {
            findings.add_class(Class {
                name,
                count: count as u64,
                examples: vec![(p2p.port.rank, line)],
            });
        };
        match awaited {
            Some(id) => {
                let (label, notes) = (
                    p2p.requests[id].transfer.label,
                    report.notes(id, &unreceived),
                );
                let kind = if notes.is_empty() {
                    ""
                } else {
                    ", with a like note"
                };
                let name = format!("{WAITING}{label}{kind}");
                add(name, report.wait(id) + &notes, 1);
            }
            None => add(FINISHED.to_owned(), "has finished".to_owned(), 1),
        }
        if let Some(notice) = report.first_parked() {
            let (limit, sender) = (size(p2p.flow.limit()), report.sender(&notice));
            let line = format!(
                "holds all the unmatched data that MDMP_UNMATCHED_LIMIT allows ({limit}),\n        \
                 and has no room for more from rank {}, sent by {sender}.\n        {ADVICE}",
                notice.envelope.peer
            );
            add("ranks at the limit".to_owned(), line, 1);
        }
        let site = |notice: &Notice| (notice.envelope.peer, notice.header.site);
        for run in unreceived.chunk_by(|a, b| site(a) == site(b)) {
            let sender = report.sender(&run[0]);
            let is_tagged = run[0].envelope.context.is_point_to_point();
            let kind = if is_tagged { MESSAGES } else { STEPS };
            let (shown, hidden) = run.split_at(run.len().min(MOST_EXAMPLES));
            for (nth, notice) in shown.iter().enumerate() {
                let count = if nth == 0 { 1 + hidden.len() } else { 1 };
                let name = format!("{kind}{sender}");
                add(name, report.never_received(notice), count);
            }
        }
        findings
    }
}
