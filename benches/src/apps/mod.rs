//! Each example at its default size, beside the same program in blocking and in hand-tuned rsmpi.
//!
//! The mdmp form is the example's own file.

pub mod cg;
pub mod fft3d;
pub mod graph;
pub mod hashtable;
pub mod heat2d;
pub mod migrate;
pub mod nbody;
pub mod particles;
pub mod wave3d;
pub mod wavefront;

use crate::by_hand::Style;
use crate::harness::{Bench, Job, Setting, Times, print_rate};
use crate::record::Outcome;

pub struct Application<'a, S> {
    name: &'static str,
    size: String,
    steps: usize,
    /// The bytes that this rank sends in a step.
    sent: usize,
    reset: &'a dyn Fn(&mut S),
    answer: &'a dyn Fn(&S) -> u64,
    by_hand: &'a dyn Fn(&mut S, Style),
    mdmp: &'a dyn Fn(&mut S),
}

const BASELINES: [&str; 3] = ["blocking", "nonblocking", "polled"];

impl<S> Application<'_, S> {
    fn time<'a>(&self, bench: &Bench<'a>, state: &mut S) -> Option<Times<'a>> {
        if bench.setting == Setting::Rate {
            let sent = self.sent * self.steps;
            print_rate(bench.comm, sent, state, self.reset, |state| {
                (self.by_hand)(state, Style::Blocking)
            });
            return None;
        }
        let [blocking, nonblocking, polled] = [Style::Blocking, Style::Nonblocking, Style::Polled]
            .map(|style| move |state: &mut S| (self.by_hand)(state, style));
        let job = Job {
            title: format!("{}, {}", self.name, self.size),
            steps: self.steps,
            repeats: 41,
            seconds: 8.0,
            reset: self.reset,
            answer: self.answer,
            variants: &[
                (BASELINES[0], &blocking),
                (BASELINES[1], &nonblocking),
                (BASELINES[2], &polled),
                ("mdmp", self.mdmp),
            ],
            partial: &[],
        };
        Some(bench.compare(state, &job))
    }

    fn measure(&self, bench: &Bench, state: &mut S) {
        let Some(times) = self.time(bench, state) else {
            return;
        };
        // An expert keeps whichever form is fastest.
        let (tuned, target) = (times.best(&BASELINES), |setting, most| {
            (bench.setting == setting).then_some(most)
        });
        if tuned != "blocking" || bench.setting != Setting::Link {
            times.ratio("mdmp", "blocking", target(Setting::Shared, 1.03));
        }
        if tuned != "blocking" || bench.setting == Setting::Link {
            times.ratio("mdmp", tuned, target(Setting::Link, 1.05));
        }
        let [tuned, mdmp] =
            [tuned, "mdmp"].map(|name| times.paired([name, "blocking"], |[it, base]| it / base)[1]);
        bench.record(self.name, &Outcome::Bars { tuned, mdmp });
    }
}

/// A digest for results that depend on the order of a reduction: it sees about seven digits.
fn rough_digest(values: &[f64]) -> u64 {
    let weighted = (values.iter().zip((1..12).cycle())).map(|(value, by)| value * f64::from(by));
    (weighted.sum::<f64>() as f32).to_bits().into()
}
