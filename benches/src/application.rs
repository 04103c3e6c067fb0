//! Times an annotated program beside its hand-written twins, and holds it to the targets.

use crate::by_hand::Style;
use crate::harness::{Bench, Job, Setting, Times, Variant};
use crate::link::{Link, print_shape};
use crate::record::Outcome;

pub struct Application<'a, S> {
    pub name: &'static str,
    pub size: String,
    pub steps: usize,
    /// The bytes that this rank sends in a step.
    pub sent: usize,
    pub reset: &'a dyn Fn(&mut S),
    pub answer: &'a dyn Fn(&S) -> u64,
    pub by_hand: &'a dyn Fn(&mut S, Style),
    pub mdmp: &'a dyn Fn(&mut S),
}

/// The most that mdmp may take on shared memory, over blocking.
pub const ON_SHARED_MEMORY: f64 = 1.03;
/// The same where indices are indirect, so that each must be tested as the loop runs.
pub const WITH_INDIRECT_INDICES: f64 = 1.08;
/// The most that it may take on the link, over the fastest twin.
const ON_THE_LINK: f64 = 1.05;

const BASELINES: [&str; 3] = ["blocking", "nonblocking", "polled"];
const UNSHAPED: &str = "blocking, link not shaped";

impl<S> Application<'_, S> {
    pub fn measure(&self, bench: &Bench, state: &mut S) {
        self.chart(bench, state, ON_SHARED_MEMORY);
    }

    /// [`judge`](Self::judge), and a place in the chart.
    pub fn chart(&self, bench: &Bench, state: &mut S, on_shared_memory: f64) {
        if let Some(times) = self.judge(bench, state, on_shared_memory) {
            let [tuned, mdmp] = [times.best(&BASELINES), "mdmp"]
                .map(|name| times.paired([name, "blocking"], |[it, base]| it / base)[1]);
            bench.record(self.name, &Outcome::Bars { tuned, mdmp });
        }
    }

    /// Reports the ratios. `None` if the launch is only to choose a link.
    pub fn judge<'a>(
        &self,
        bench: &Bench<'a>,
        state: &mut S,
        on_shared_memory: f64,
    ) -> Option<Times<'a>> {
        if bench.setting == Setting::Rate {
            let blocking = |state: &mut S| (self.by_hand)(state, Style::Blocking);
            print_shape(
                bench.comm, self.sent, self.steps, state, self.reset, blocking,
            );
            return None;
        }
        let times = self.time(bench, state);
        // An expert keeps whichever form is fastest.
        let tuned = times.best(&BASELINES);
        let target = |setting, most| (bench.setting == setting).then_some(most);
        if tuned != "blocking" || bench.setting != Setting::Link {
            times.ratio(
                "mdmp",
                "blocking",
                target(Setting::Shared, on_shared_memory),
            );
        }
        if tuned != "blocking" || bench.setting == Setting::Link {
            times.ratio("mdmp", tuned, target(Setting::Link, ON_THE_LINK));
        }
        if bench.setting == Setting::Link {
            report_hidden_shares(&times, tuned);
        }
        Some(times)
    }

    fn time<'a>(&self, bench: &Bench<'a>, state: &mut S) -> Times<'a> {
        let [blocking, nonblocking, polled] = [Style::Blocking, Style::Nonblocking, Style::Polled]
            .map(|style| move |state: &mut S| (self.by_hand)(state, style));
        let mut variants: Vec<Variant<'_, S>> = vec![
            (BASELINES[0], &blocking),
            (BASELINES[1], &nonblocking),
            (BASELINES[2], &polled),
            ("mdmp", self.mdmp),
        ];
        let mut link = (bench.setting == Setting::Link).then(|| Link::new(bench.comm));
        if link.is_some() {
            variants.insert(0, (UNSHAPED, &blocking));
        }
        let job = Job {
            title: format!("{}, {}", self.name, self.size),
            steps: self.steps,
            repeats: 21,
            seconds: 8.0,
            reset: self.reset,
            answer: self.answer,
            variants: &variants,
            partial: &[],
        };
        let mut set_shaped = |is_shaped| link.as_mut().is_some_and(|it| it.set_shaped(is_shaped));
        let times = bench.compare_with(state, &job, |name| set_shaped(name != UNSHAPED));
        set_shaped(true);
        times
    }
}

/// Of the time that the link's limit adds to the blocking form, how much the others win back.
fn report_hidden_shares(times: &Times<'_>, tuned: &str) {
    times.ratio("blocking", UNSHAPED, None);
    let [low, ..] = times.paired(["blocking", UNSHAPED], |[shaped, free]| shaped / free);
    if low < 1.05 {
        return times.verdict("hidden share: the link adds too little to tell", None);
    }
    let [ours, theirs] = ["mdmp", tuned].map(|name| {
        let share = |[blocking, it, free]: [f64; 3]| 100.0 * (blocking - it) / (blocking - free);
        let [low, hidden, high] = times.paired(["blocking", name, UNSHAPED], share);
        format!("{hidden:.0}% ({low:.0} to {high:.0})")
    });
    times.verdict(&format!("hidden share = {ours}; hand-tuned {theirs}"), None);
}
