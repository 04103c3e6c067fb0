//! The profiles of several ranks, merged, and the table that shows them.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fmt;

use super::Nanos;
use crate::label::Label;
use crate::label::Rank;
use crate::memory::take_word;

#[derive(Clone, Copy, Default)]
pub(super) struct Counts {
    pub(super) calls: u64,
    pub(super) sent: u64,
    pub(super) received: u64,
    pub(super) messages: u64,
    /// A message counts as its share of its frame.
    pub(super) frames: f64,
    pub(super) in_flight: Nanos,
    pub(super) blocked: Nanos,
    pub(super) hidden: Nanos,
    /// How many kernels were arranged round it, and the sum of their shares that ran early.
    pub(super) kernels: u64,
    pub(super) early: f64,
}

impl Counts {
    fn add(&mut self, other: &Self) {
        self.calls = self.calls.saturating_add(other.calls);
        self.sent = self.sent.saturating_add(other.sent);
        self.received = self.received.saturating_add(other.received);
        self.messages = self.messages.saturating_add(other.messages);
        self.frames += other.frames;
        self.in_flight = self.in_flight.saturating_add(other.in_flight);
        self.blocked = self.blocked.saturating_add(other.blocked);
        self.hidden = self.hidden.saturating_add(other.hidden);
        self.kernels = self.kernels.saturating_add(other.kernels);
        self.early += other.early;
    }
}

/// The sums over the ranks that ran one line.
#[derive(Clone, Copy)]
struct Total {
    counts: Counts,
    ranks: u64,
    /// The times blocked of the ranks at the two extremes.
    least: (Nanos, Rank),
    most: (Nanos, Rank),
}

impl Total {
    fn add(&mut self, other: &Self) {
        self.counts.add(&other.counts);
        self.ranks = self.ranks.saturating_add(other.ranks);
        (self.least, self.most) = (self.least.min(other.least), self.most.max(other.most));
    }

    fn to_words(self) -> [u64; 15] {
        let Self { counts, .. } = self;
        [
            counts.calls,
            counts.sent,
            counts.received,
            counts.messages,
            counts.frames.to_bits(),
            counts.in_flight as u64,
            counts.blocked as u64,
            counts.hidden as u64,
            counts.kernels,
            counts.early.to_bits(),
            self.ranks,
            self.least.0 as u64,
            self.least.1.into(),
            self.most.0 as u64,
            self.most.1.into(),
        ]
    }

    fn read(bytes: &mut &[u8]) -> Option<Self> {
        let mut word = || take_word(bytes);
        Some(Self {
            counts: Counts {
                calls: word()?,
                sent: word()?,
                received: word()?,
                messages: word()?,
                frames: f64::from_bits(word()?),
                in_flight: word()? as Nanos,
                blocked: word()? as Nanos,
                hidden: word()? as Nanos,
                kernels: word()?,
                early: f64::from_bits(word()?),
            },
            ranks: word()?,
            least: (word()? as Nanos, word()? as Rank),
            most: (word()? as Nanos, word()? as Rank),
        })
    }

    fn mean(&self, total: Nanos) -> f64 {
        total as f64 / self.ranks as f64
    }

    fn cells(&self, name: &str) -> [String; 11] {
        let counts = &self.counts;
        let or_dash = |is_known: bool, text: String| if is_known { text } else { "-".to_owned() };
        let extreme = |(blocked, rank): (Nanos, Rank)| {
            let text = format!("{} ({rank})", time(blocked as f64));
            or_dash(counts.blocked > 0, text)
        };
        let batch = counts.messages as f64 / counts.frames;
        let hidden = 100.0 * counts.hidden as f64 / counts.in_flight as f64;
        let early = 100.0 * counts.early / counts.kernels as f64;
        [
            counts.calls.to_string(),
            or_dash(counts.sent > 0, size(counts.sent)),
            or_dash(counts.received > 0, size(counts.received)),
            or_dash(counts.messages > 0, format!("{batch:.1}")),
            or_dash(counts.in_flight > 0, time(self.mean(counts.in_flight))),
            or_dash(counts.in_flight > 0, format!("{hidden:.0}%")),
            or_dash(counts.kernels > 0, format!("{early:.0}%")),
            or_dash(counts.blocked > 0, time(self.mean(counts.blocked))),
            extreme(self.least),
            extreme(self.most),
            name.to_owned(),
        ]
    }
}

/// Its size depends on the program's text, and not on the number of ranks.
#[derive(Default)]
pub(crate) struct Summary {
    /// The longest that a rank ran.
    elapsed: Nanos,
    /// By name. The line with no name sums the others.
    lines: BTreeMap<String, Total>,
}

impl Summary {
    /// Keeps a part well inside a frame.
    const LONGEST_NAME: usize = 4096;

    pub(super) fn of_rank(
        rank: Rank,
        elapsed: Nanos,
        rows: impl Iterator<Item = (Label, Counts)>,
    ) -> Self {
        let (mut all, mut sums) = (Counts::default(), BTreeMap::<_, Counts>::new());
        for (label, counts) in rows {
            sums.entry(label.place()).or_default().add(&counts);
            all.add(&counts);
        }
        // Lines are in flight at the same time, so their times have no sum.
        (all.in_flight, all.hidden, all.kernels) = (0, 0, 0);
        // Each of a rank's engines hears of every kernel.
        sums.retain(|_, sum| sum.kernels == 0 || sum.calls > 0);
        sums.insert(String::new(), all);
        let line = |counts: Counts| Total {
            counts,
            ranks: 1,
            least: (counts.blocked, rank),
            most: (counts.blocked, rank),
        };
        let lines = sums.into_iter().map(|(name, sum)| (name, line(sum)));
        Self {
            elapsed,
            lines: lines.collect(),
        }
    }

    /// Short pieces, each of which another summary can [merge](Self::merge).
    pub(crate) fn parts(&self) -> impl Iterator<Item = Vec<u8>> {
        self.lines.iter().map(|(name, line)| {
            let words = [self.elapsed as u64].into_iter().chain(line.to_words());
            let name = name.bytes().take(Self::LONGEST_NAME);
            words.flat_map(u64::to_ne_bytes).chain(name).collect()
        })
    }

    /// Returns `None` if the part is damaged.
    pub(crate) fn merge(&mut self, mut part: &[u8]) -> Option<()> {
        self.elapsed = self.elapsed.max(take_word(&mut part)? as Nanos);
        let line = Total::read(&mut part)?;
        match self.lines.entry(String::from_utf8_lossy(part).into_owned()) {
            Entry::Occupied(mut sum) => sum.get_mut().add(&line),
            Entry::Vacant(place) => drop(place.insert(line)),
        }
        Some(())
    }
}

const HEADINGS: [&str; 11] = [
    "calls",
    "sent",
    "received",
    "batch",
    "in flight",
    "hidden",
    "early",
    "blocked",
    "least (rank)",
    "most (rank)",
    "line",
];

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let all = &self.lines[""];
        let blocked = 100.0 * all.mean(all.counts.blocked) / self.elapsed.max(1) as f64;
        writeln!(
            f,
            "mdmp: profile of {} rank{} over {}, {blocked:.0}% of it blocked. Counts are sums, and times are means over the ranks.",
            all.ranks,
            if all.ranks == 1 { "" } else { "s" },
            time(self.elapsed as f64)
        )?;
        let mut lines: Vec<_> = self.lines.iter().skip(1).collect();
        lines.sort_by_key(|(_, line)| std::cmp::Reverse(line.counts.blocked));
        let mut rows = vec![HEADINGS.map(str::to_owned)];
        rows.extend(lines.into_iter().map(|(name, line)| line.cells(name)));
        rows.push(all.cells("all"));
        let widths: [usize; 11] = std::array::from_fn(|column| {
            let widths = rows.iter().map(|row| row[column].chars().count());
            widths.max().unwrap_or(0)
        });
        for [figures @ .., name] in &rows {
            for (figure, width) in figures.iter().zip(widths) {
                write!(f, "  {figure:>width$}")?;
            }
            writeln!(f, "  {name}")?;
        }
        Ok(())
    }
}

fn time(nanos: f64) -> String {
    match nanos {
        ..1e6 => format!("{:.1} µs", nanos / 1e3),
        ..1e9 => format!("{:.1} ms", nanos / 1e6),
        _ => format!("{:.2} s", nanos / 1e9),
    }
}

/// Exact while it is short.
pub(crate) fn size(bytes: u64) -> String {
    if bytes < 100_000 {
        return format!("{bytes} B");
    }
    let power = (bytes.ilog2() / 10).min(5);
    let unit = ["KiB", "MiB", "GiB", "TiB", "PiB"][power as usize - 1];
    format!(
        "{:.1} {unit}",
        bytes as f64 / (1_u64 << (10 * power)) as f64
    )
}
