//! The profiles of several ranks, merged, and the table that shows them.

use std::collections::BTreeMap;
use std::fmt;

use super::Nanos;
use crate::label::{Label, Rank};
use crate::memory::take_word;

/// What is summed for a line, indexed by the constants below. Times are in nanoseconds.
pub(super) type Counts = [f64; 11];

pub(super) const CALLS: usize = 0;
pub(super) const SENT: usize = 1;
pub(super) const RECEIVED: usize = 2;
pub(super) const MESSAGES: usize = 3;
/// A message counts as its share of its frame.
pub(super) const FRAMES: usize = 4;
pub(super) const IN_FLIGHT: usize = 5;
pub(super) const BLOCKED: usize = 6;
pub(super) const HIDDEN: usize = 7;
/// How many kernels were arranged round it, and the sum of their shares that ran early.
pub(super) const KERNELS: usize = 8;
pub(super) const EARLY: usize = 9;
/// How many ranks ran it.
const RANKS: usize = 10;

fn add(sums: &mut Counts, counts: &Counts) {
    std::iter::zip(sums, counts).for_each(|(sum, count)| *sum += count);
}

/// The sums over the ranks that ran one line.
struct Total {
    counts: Counts,
    /// The time blocked and the number of the ranks at the two extremes.
    least: [u64; 2],
    most: [u64; 2],
}

impl Total {
    fn cells(&self, name: &str) -> [String; 11] {
        let counts = &self.counts;
        let known = |count: usize, text| match counts[count] > 0.0 {
            true => text,
            false => "-".to_owned(),
        };
        let bytes = |count| known(count, size(counts[count] as u64));
        let mean = |count| known(count, time(counts[count] / counts[RANKS]));
        let percent = |part: usize, whole: usize| 100.0 * counts[part] / counts[whole];
        let share = |part, whole| known(whole, format!("{:.0}%", percent(part, whole)));
        let extreme = |[blocked, rank]: [u64; 2]| format!("{} ({rank})", time(blocked as f64));
        let batch = counts[MESSAGES] / counts[FRAMES];
        [
            counts[CALLS].to_string(),
            bytes(SENT),
            bytes(RECEIVED),
            known(MESSAGES, format!("{batch:.1}")),
            mean(IN_FLIGHT),
            share(HIDDEN, IN_FLIGHT),
            share(EARLY, KERNELS),
            mean(BLOCKED),
            known(BLOCKED, extreme(self.least)),
            known(BLOCKED, extreme(self.most)),
            name.to_owned(),
        ]
    }
}

/// Its size depends on the program's text, and not on the number of ranks.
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
            add(sums.entry(label.place()).or_default(), &counts);
            add(&mut all, &counts);
        }
        // Lines are in flight at the same time, so their times have no sum.
        (all[IN_FLIGHT], all[HIDDEN], all[KERNELS]) = (0.0, 0.0, 0.0);
        // Each of a rank's engines hears of every kernel.
        sums.retain(|_, sum| sum[KERNELS] == 0.0 || sum[CALLS] > 0.0);
        sums.insert(String::new(), all);
        let lines = BTreeMap::new();
        let mut summary = Self { elapsed, lines };
        for (name, mut counts) in sums {
            counts[RANKS] = 1.0;
            summary.add(name, &counts, [[counts[BLOCKED] as u64, rank.into()]; 2]);
        }
        summary
    }

    fn add(&mut self, name: String, more: &Counts, [least, most]: [[u64; 2]; 2]) {
        let sum = self.lines.entry(name).or_insert(Total {
            counts: Counts::default(),
            least,
            most,
        });
        add(&mut sum.counts, more);
        (sum.least, sum.most) = (sum.least.min(least), sum.most.max(most));
    }

    /// Short pieces, each of which another summary can [merge](Self::merge).
    pub(crate) fn parts(&self) -> impl Iterator<Item = Vec<u8>> {
        self.lines.iter().map(|(name, line)| {
            let counts = line.counts.map(f64::to_bits);
            let words = [&[self.elapsed as u64][..], &line.least, &line.most, &counts].concat();
            let (words, name) = (words.into_iter(), name.bytes().take(Self::LONGEST_NAME));
            words.flat_map(u64::to_ne_bytes).chain(name).collect()
        })
    }

    /// Returns `None` if the part is damaged.
    pub(crate) fn merge(&mut self, mut part: &[u8]) -> Option<()> {
        let mut word = || take_word(&mut part);
        self.elapsed = self.elapsed.max(word()? as Nanos);
        let (least, most, mut counts) = ([word()?, word()?], [word()?, word()?], Counts::default());
        for count in &mut counts {
            *count = f64::from_bits(word()?);
        }
        self.add(String::from_utf8_lossy(part).into(), &counts, [least, most]);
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
        let (ranks, elapsed) = (all.counts[RANKS], self.elapsed as f64);
        let blocked = 100.0 * all.counts[BLOCKED] / ranks / elapsed.max(1.0);
        writeln!(
            f,
            "mdmp: profile of {ranks} rank{} over {}, {blocked:.0}% of it blocked. Counts are sums, and times are means over the ranks.",
            if ranks > 1.0 { "s" } else { "" },
            time(elapsed)
        )?;
        let mut lines: Vec<_> = self.lines.iter().skip(1).collect();
        lines.sort_by_key(|(_, line)| std::cmp::Reverse(line.counts[BLOCKED] as u64));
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
    let units = bytes as f64 / (1_u64 << (10 * power)) as f64;
    format!("{units:.1} {unit}")
}
