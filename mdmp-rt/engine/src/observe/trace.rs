//! One rank's events, in Chrome's trace format.
//!
//! The rank's own track holds its waits, and a mark at each end of a message's arrow. What is in
//! flight overlaps freely, so it is drawn as asynchronous slices. Beginnings and ends are separate
//! events, so that a failed job shows what never ended.

use std::fmt::{self, Display, Write};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::clock::{Nanos, now};
use super::file::Draft;
use super::{Event, Message, Timeline};
use crate::label::{Label, Rank};
use crate::sync::lock;

/// A draft this long is written out at once, which bounds a rank's memory.
const LONGEST_DRAFT: usize = 64 << 10;

pub(super) struct Trace {
    timeline: Timeline,
    rank: Rank,
    draft: Arc<Draft>,
    /// The fields that name this rank's track.
    track: String,
    names: FxHashMap<(usize, usize), String>,
    latest: Nanos,
}

impl Trace {
    pub(super) fn new(timeline: Timeline, rank: Rank) -> Self {
        // A process may have several engines at once, and their waits do not nest.
        let (pid, tid) = (timeline.process, mix((timeline.job, rank)) % (1 << 30) + 1);
        let (track, draft) = (format!(r#""pid":{pid},"tid":{tid}"#), timeline.file.draft());
        for (what, value) in [
            ("process_name", format!(r#""name":"rank {pid}""#)),
            ("process_sort_index", format!(r#""sort_index":{pid}"#)),
            ("thread_name", r#""name":"waits and messages""#.to_owned()),
        ] {
            let event = format!(r#"{{"ph":"M",{track},"name":"{what}","args":{{{value}}}}}"#);
            lock(&draft).extend([",\n", &event]);
        }
        Self {
            timeline,
            rank,
            draft,
            track,
            names: FxHashMap::default(),
            latest: 0,
        }
    }

    pub(super) fn note(&mut self, event: Event<'_>) {
        match event {
            Event::Started(op, label) => self.flight('b', op, label),
            Event::Finished(op, label) => self.flight('e', op, label),
            Event::Sent(message, _) => self.message(message, true),
            Event::Matched(message) => self.message(message, false),
            Event::Moved(label, [sent, received]) => {
                let args = format_args!(r#""args":{{"sent":{sent},"received":{received}}}"#);
                self.add('i', Some(label), format_args!(r#""cat":"data",{args}"#));
            }
            Event::Blocked(label) => self.add('B', Some(label), r#""cat":"wait""#),
            Event::Resumed => self.add('E', None, r#""cat":"wait""#),
            Event::Failed(report) => {
                let fields = format!(
                    r#""name":"failure","cat":"failure","s":"g","args":{{"report":{}}}"#,
                    Quoted(report)
                );
                self.add('i', None, fields);
            }
            Event::Called(_) | Event::Overlapped(..) | Event::Left | Event::Returned => {}
        }
    }

    fn flight(&mut self, phase: char, op: usize, label: Label) {
        let id = mix((self.timeline.job, self.rank, op));
        let fields = format_args!(r#""cat":"flight","id2":{{"local":"{id:#x}"}}"#);
        self.add(phase, Some(label), fields);
    }

    /// An arrow's end belongs to the slice around it, so each has a slice of a nanosecond.
    fn message(&mut self, message: Message, is_sent: bool) {
        let Message { peer, bytes, .. } = message;
        let (category, side, ends, phase) = if is_sent {
            ("send", "to", (self.rank, peer), 's')
        } else {
            ("receive", "from", (peer, self.rank), 'f')
        };
        let tag = message.tag.map(|tag| format!(r#","tag":{tag}"#));
        let fields = format_args!(
            r#""cat":"{category}","dur":0.001,"args":{{"{side}":{peer},"bytes":{bytes}{}}}"#,
            tag.as_deref().unwrap_or_default()
        );
        self.add('X', Some(message.label), fields);
        let id = mix((self.timeline.job, ends, message.number));
        let fields = format_args!(r#""name":"message","cat":"message","bp":"e","id":"{id:#x}""#);
        self.add(phase, None, fields);
    }

    fn add(&mut self, phase: char, label: Option<Label>, fields: impl Display) {
        // An arrow's end has the time of its slice. Slices must not touch, however coarse the clock is.
        if !matches!(phase, 's' | 'f') {
            let Timeline { file, offset, .. } = &self.timeline;
            self.latest = (now() + offset - file.began).max(self.latest + 2);
        }
        let (track, micros, nanos) = (&self.track, self.latest / 1000, self.latest % 1000);
        let name = label.map_or("", |label| {
            let name = || format!(r#""name":{},"#, Quoted(&label.place()));
            self.names.entry(label.identity()).or_insert_with(name)
        });
        let mut draft = lock(&self.draft);
        let _ = write!(
            draft,
            ",\n{{\"ph\":\"{phase}\",{track},\"ts\":{micros}.{nanos:03},{name}{fields}}}"
        );
        let is_full = draft.len() >= LONGEST_DRAFT;
        drop(draft);
        if is_full {
            self.timeline.file.write(&self.draft);
        }
    }
}

impl Drop for Trace {
    fn drop(&mut self) {
        self.timeline.file.write(&self.draft);
    }
}

/// The same in every process of one build.
fn mix(key: impl std::hash::Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(key)
}

/// Text as a JSON string.
struct Quoted<'a>(&'a str);

impl Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_char('"')?;
        for letter in self.0.chars() {
            match letter {
                '"' | '\\' => write!(f, "\\{letter}")?,
                // With these escaped, the file is also safe inside a page.
                '\0'..' ' | '<' | '>' | '&' | '\u{2028}' | '\u{2029}' => {
                    write!(f, "\\u{:04x}", letter as u32)?;
                }
                _ => f.write_char(letter)?,
            }
        }
        f.write_char('"')
    }
}
