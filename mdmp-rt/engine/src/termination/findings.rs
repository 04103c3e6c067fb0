//! The answer to a wave: counts of messages, and what a report of a deadlock or of unreceived messages says about
//! each rank.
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
    pub(super) sent: u64,
    pub(super) received: u64,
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
    fn totals(&mut self) -> [&mut u64; 5] {
        [
            &mut self.sent,
            &mut self.received,
            &mut self.waiting,
            &mut self.unreceived,
            &mut self.dropped,
        ]
    }

    /// Adds an example to its class, and `count` to the class's count.
    fn add(&mut self, name: &str, example: (Rank, String), count: u64) {
        let has_room = self.classes.len() < MOST_CLASSES;
        match self.classes.iter_mut().find(|class| class.name == name) {
            Some(class) => {
                class.count = class.count.saturating_add(count);
                class.examples.push(example);
                class.examples.sort_by_key(|&(rank, _)| rank);
                class.examples.truncate(MOST_EXAMPLES);
            }
            None if has_room => self.classes.push(Class {
                name: name.to_owned(),
                count,
                examples: vec![example],
            }),
            None => self.dropped = self.dropped.saturating_add(count),
        }
    }

    /// What a parent can [merge](Self::merge) into its own.
    pub(super) fn into_bytes(mut self) -> Vec<u8> {
        fn put(bytes: &mut Vec<u8>, word: u64, text: &str) {
            let text = &text.as_bytes()[..text.len().min(LONGEST_TEXT)];
            bytes.extend([word, text.len() as u64].map(u64::to_ne_bytes).concat());
            bytes.extend(text);
        }
        let mut bytes = self.totals().map(|total| total.to_ne_bytes()).concat();
        for class in &self.classes {
            put(&mut bytes, class.count, &class.name);
            bytes.extend((class.examples.len() as u64).to_ne_bytes());
            for (rank, line) in &class.examples {
                put(&mut bytes, (*rank).into(), line);
            }
        }
        bytes
    }

    /// Returns `None` if the bytes are damaged.
    pub(super) fn merge(&mut self, mut bytes: &[u8]) -> Option<()> {
        fn take(bytes: &mut &[u8]) -> Option<(u64, String)> {
            let (word, len) = (take_word(bytes)?, take_word(bytes)?.try_into().ok()?);
            let text = String::from_utf8_lossy(bytes.split_off(..len)?);
            Some((word, text.into_owned()))
        }
        for total in self.totals() {
            *total = total.saturating_add(take_word(&mut bytes)?);
        }
        while !bytes.is_empty() {
            let (mut count, name) = take(&mut bytes)?;
            for _ in 0..take_word(&mut bytes)? {
                let (rank, line) = take(&mut bytes)?;
                self.add(&name, (rank as Rank, line), std::mem::take(&mut count));
            }
        }
        Some(())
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

    /// Adds this rank, which waits for `awaited` or else has finished.
    pub(super) fn add_own(&mut self, p2p: &Messages, awaited: Option<RequestId>) {
        let (report, port) = (Report(p2p), &p2p.port);
        let unreceived = p2p.unreceived();
        self.sent = self.sent.saturating_add(port.sent);
        self.received = self.received.saturating_add(port.received);
        self.waiting = self.waiting.saturating_add(awaited.is_some().into());
        self.unreceived = self.unreceived.saturating_add(unreceived.len() as u64);
        let mut add = |name: &str, line, count| self.add(name, (port.rank, line), count as u64);
        if let Some(id) = awaited {
            let label = p2p.requests[id].transfer.label;
            let notes = report.notes(id, &unreceived);
            let kind = match notes.is_empty() {
                true => "",
                false => ", with a like note",
            };
            let name = format!("{WAITING}{label}{kind}");
            add(&name, report.wait(id) + &notes, 1);
        } else {
            add(FINISHED, "has finished".to_owned(), 1);
        }
        if let Some(notice) = p2p.first_parked() {
            let (limit, sender) = (size(p2p.flow.limit), report.sender(&notice));
            let line = format!(
                "holds all the unmatched data that MDMP_UNMATCHED_LIMIT allows ({limit}),\n        \
                 and has no room for more from rank {}, sent by {sender}.\n        {ADVICE}",
                notice.envelope.peer
            );
            add("ranks at the limit", line, 1);
        }
        let site = |notice: &Notice| (notice.envelope.peer, notice.header.site);
        for run in unreceived.chunk_by(|a, b| site(a) == site(b)) {
            let sender = report.sender(&run[0]);
            let is_tagged = run[0].envelope.context.is_point_to_point();
            let kind = if is_tagged { MESSAGES } else { STEPS };
            let (name, mut count) = (format!("{kind}{sender}"), run.len());
            for notice in run.iter().take(MOST_EXAMPLES) {
                let line = report.never_received(notice);
                add(&name, line, std::mem::take(&mut count));
            }
        }
    }
}
