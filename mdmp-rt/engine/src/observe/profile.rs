//! One rank's counts and times, for each place in the program.

use rustc_hash::FxHashMap;

use super::summary::{
    BLOCKED, CALLS, Counts, EARLY, FRAMES, HIDDEN, IN_FLIGHT, KERNELS, MESSAGES, RECEIVED, SENT,
    Summary,
};
use super::{Event, Nanos};
use crate::label::{Label, Rank};

#[derive(Default)]
pub(super) struct Profile {
    rows: Vec<Row>,
    by_label: FxHashMap<(usize, usize), usize>,
    /// The latest frame to each peer.
    frames: FxHashMap<Rank, FrameTally>,
    /// The row that the rank waits for, and since when.
    blocked: Option<(usize, Nanos)>,
    /// The time spent in the program's own code with transfers in flight, before `left`.
    away: Nanos,
    left: Option<Nanos>,
}

struct Row {
    label: Label,
    counts: Counts,
    /// How many of its operations are in flight. Time in which several are counts once.
    open: usize,
    /// The time, and the time spent away, when the first of them started.
    opened: (Nanos, Nanos),
}

#[derive(Default)]
struct FrameTally {
    number: u32,
    /// The row of each message.
    rows: Vec<usize>,
}

impl FrameTally {
    /// Shares the frame out among its messages.
    fn settle(&mut self, rows: &mut [Row]) {
        let share = 1.0 / self.rows.len() as f64;
        for row in self.rows.drain(..) {
            rows[row].counts[FRAMES] += share;
        }
    }
}

impl Profile {
    /// Reads the clock only where it must.
    pub(super) fn note(&mut self, event: Event<'_>, now: impl FnOnce() -> Nanos) {
        match event {
            Event::Called(label) => self.counts(label)[CALLS] += 1.0,
            Event::Started(_, label) => {
                let row = self.row(label);
                self.rows[row].open += 1;
                if self.rows[row].open == 1 {
                    self.rows[row].opened = self.times(now());
                }
            }
            Event::Finished(_, label) => {
                let row = self.row(label);
                self.rows[row].open -= 1;
                if self.rows[row].open == 0 {
                    let (now, away) = self.times(now());
                    let Row { counts, opened, .. } = &mut self.rows[row];
                    counts[IN_FLIGHT] += (now - opened.0) as f64;
                    counts[HIDDEN] += (away - opened.1) as f64;
                }
            }
            Event::Sent(message, number) => {
                let row = self.row(message.label);
                let frame = self.frames.entry(message.peer).or_default();
                if std::mem::replace(&mut frame.number, number) != number {
                    frame.settle(&mut self.rows);
                }
                frame.rows.push(row);
                self.rows[row].counts[MESSAGES] += 1.0;
                self.rows[row].counts[SENT] += message.bytes as f64;
            }
            Event::Matched(message) => self.counts(message.label)[RECEIVED] += message.bytes as f64,
            Event::Moved(label, [sent, received]) => {
                let counts = self.counts(label);
                counts[SENT] += sent as f64;
                counts[RECEIVED] += received as f64;
            }
            Event::Overlapped(label, early) => {
                let counts = self.counts(label);
                counts[KERNELS] += 1.0;
                counts[EARLY] += early;
            }
            Event::Blocked(label) => self.blocked = Some((self.row(label), now())),
            Event::Resumed => {
                if let Some((row, since)) = self.blocked.take() {
                    self.rows[row].counts[BLOCKED] += (now() - since) as f64;
                }
            }
            Event::Left => self.left = Some(now()),
            Event::Returned => self.away += self.left.take().map_or(0, |left| now() - left),
            Event::Failed(_) => {}
        }
    }

    fn times(&self, now: Nanos) -> (Nanos, Nanos) {
        (now, self.away + self.left.map_or(0, |left| now - left))
    }

    fn row(&mut self, label: Label) -> usize {
        *self.by_label.entry(label.identity()).or_insert_with(|| {
            self.rows.push(Row {
                label,
                counts: Counts::default(),
                open: 0,
                opened: (0, 0),
            });
            self.rows.len() - 1
        })
    }

    fn counts(&mut self, label: Label) -> &mut Counts {
        let row = self.row(label);
        &mut self.rows[row].counts
    }

    pub(super) fn summarise(mut self, rank: Rank, elapsed: Nanos) -> Summary {
        for frame in self.frames.values_mut() {
            frame.settle(&mut self.rows);
        }
        let rows = self.rows.into_iter().map(|row| (row.label, row.counts));
        Summary::of_rank(rank, elapsed, rows)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_time_in_the_programs_own_code_is_hidden() {
        let (a, b) = (Label::here("a"), Label::here("b"));
        let mut profile = Profile::default();
        for (time, event) in [
            (0, Event::Started(0, a)),
            (1, Event::Started(1, a)),
            (2, Event::Started(2, b)),
            (10, Event::Left),
            (20, Event::Finished(0, a)),
            (40, Event::Returned),
            (41, Event::Blocked(a)),
            (90, Event::Finished(1, a)),
            (91, Event::Resumed),
            (100, Event::Left),
            (107, Event::Finished(2, b)),
            (500, Event::Returned),
        ] {
            profile.note(event, || time);
        }
        let times =
            |counts: &mut Counts| [IN_FLIGHT, BLOCKED, HIDDEN].map(|it| counts[it] as Nanos);
        assert_eq!(times(profile.counts(a)), [90, 50, 30]);
        assert_eq!(times(profile.counts(b)), [105, 0, 37]);
    }
}
