//! Times variants of one job side by side.

use std::time::Instant;

use mdmp::prelude::*;

use crate::record::{Outcome, Recorder};

/// What joins the ranks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Setting {
    /// One rank, built without MPI.
    Serial,
    /// Shared memory.
    Shared,
    /// Shared memory, with MPI at `MPI_THREAD_SINGLE`.
    Single,
    /// TCP over the loopback device.
    Tcp,
    /// The same, shaped to a fixed rate.
    Link,
    /// TCP, with MPI at `MPI_THREAD_SINGLE`: only then can Open MPI make windows there.
    Windows,
    /// Whatever the user's launcher gives. No target applies.
    Cluster,
    /// Shared memory, to find the shape that a suite's link should have.
    Rate,
}

impl From<&str> for Setting {
    fn from(name: &str) -> Self {
        match name {
            "serial" => Self::Serial,
            "shared" => Self::Shared,
            "single" => Self::Single,
            "tcp" => Self::Tcp,
            "link" => Self::Link,
            "windows" => Self::Windows,
            "cluster" => Self::Cluster,
            _ => refuse("the settings are serial, shared, single, tcp, link and windows"),
        }
    }
}

pub fn refuse(why: &str) -> ! {
    eprintln!("bench: {why}");
    std::process::exit(2)
}

#[derive(Clone, Copy)]
pub struct Bench<'a> {
    pub comm: &'a Comm,
    pub setting: Setting,
    /// On rank 0.
    pub recorder: Option<&'a Recorder>,
}

/// A name, and code that does `steps` steps of the job on the state.
pub type Variant<'a, S> = (&'a str, &'a dyn Fn(&mut S));

/// One job. Its variants share the state, so that none gains from where its pages lie.
pub struct Job<'a, S> {
    pub title: String,
    pub steps: usize,
    /// At least this many, and up to ten times as many while the runs have taken under `seconds`.
    pub repeats: usize,
    pub seconds: f64,
    /// Restores the state before each timed run.
    pub reset: &'a dyn Fn(&mut S),
    /// A digest of the result, which every variant must reach.
    pub answer: &'a dyn Fn(&S) -> u64,
    pub variants: &'a [Variant<'a, S>],
    /// Variants that leave out part of the job, to show its cost, and so reach another answer.
    pub partial: &'a [Variant<'a, S>],
}

/// Seconds a step, for each variant in each repeat.
pub struct Times<'a> {
    bench: Bench<'a>,
    title: String,
    rows: Vec<(String, Vec<f64>)>,
}

#[cfg(feature = "mpi")]
impl<'a> Bench<'a> {
    pub fn world(&self) -> &'a mpi::topology::SimpleCommunicator {
        self.comm.as_mpi().expect("ranks are processes")
    }

    /// This rank's part of `len` things.
    pub fn share(&self, len: usize) -> std::ops::Range<usize> {
        let (rank, ranks) = (self.comm.rank(), self.comm.size());
        len * rank / ranks..len * (rank + 1) / ranks
    }

    /// The ranks before and after this one, where there are any.
    pub fn neighbours(&self) -> [Option<usize>; 2] {
        let (rank, ranks) = (self.comm.rank(), self.comm.size());
        [rank.checked_sub(1), Some(rank + 1).filter(|&it| it < ranks)]
    }

    /// The same in a ring.
    pub fn ring(&self) -> [Option<usize>; 2] {
        let (rank, ranks) = (self.comm.rank(), self.comm.size());
        [rank + ranks - 1, rank + 1].map(|it| Some(it % ranks))
    }
}

impl<'a> Bench<'a> {
    pub fn record(&self, case: &str, result: &Outcome) {
        if let Some(recorder) = self.recorder {
            recorder.add(case, result);
        }
    }

    /// Prints and records a figure, with its target and whether it meets that.
    pub fn verdict(&self, case: &str, figure: &str, target: Option<(String, bool)>) {
        let target = target.filter(|_| self.setting != Setting::Cluster);
        self.say(match &target {
            None => format!("  => {figure}"),
            Some((target, true)) => format!("  => {figure}; target {target}: met"),
            Some((target, false)) => format!("  => {figure}; target {target}: MISSED"),
        });
        self.record(case, &Outcome::Figure(figure.to_owned(), target));
    }

    pub fn skip(&self, case: &str, why: &str) {
        self.say(format_args!("\n{case}"));
        self.verdict(case, &format!("NOT MEASURED: {why}"), None);
    }

    pub fn say(&self, line: impl std::fmt::Display) {
        if self.comm.rank() == 0 {
            println!("{line}");
        }
    }

    /// Runs the variants in turn, again and again, and prints their medians and quartiles.
    pub fn compare<S>(&self, state: &mut S, job: &Job<'_, S>) -> Times<'a> {
        self.compare_with(state, job, |_| false)
    }

    /// The same, where `prepare` gets each variant's name, and says if it changed the conditions.
    pub fn compare_with<S>(
        &self,
        state: &mut S,
        job: &Job<'_, S>,
        mut prepare: impl FnMut(&str) -> bool,
    ) -> Times<'a> {
        let all: Vec<_> = job.variants.iter().chain(job.partial).collect();
        let mut rows: Vec<_> = all
            .iter()
            .map(|(name, _)| ((*name).to_owned(), Vec::new()))
            .collect();
        let mut answer = None;
        // The first round warms up. Later ones change direction, so no variant always follows one.
        let (mut repeats, mut spent) = (job.repeats, 0.0);
        for round in 0.. {
            for turn in 0..all.len() {
                let index = if round % 2 == 0 {
                    turn
                } else {
                    all.len() - 1 - turn
                };
                let (name, run) = all[index];
                if prepare(name) {
                    // An untimed run lets the caches and TCP settle.
                    (job.reset)(state);
                    barrier!(self.comm);
                    run(state);
                    barrier!(self.comm);
                }
                (job.reset)(state);
                barrier!(self.comm);
                let began = Instant::now();
                run(state);
                let mut seconds = began.elapsed().as_secs_f64();
                allreduce!(self.comm, &mut seconds, op = Max);
                spent += seconds;
                if round > 0 {
                    rows[index].1.push(seconds / job.steps as f64);
                }
                if index < job.variants.len() && (round == 0 || round == repeats) {
                    let got = (job.answer)(state);
                    assert_eq!(
                        *answer.get_or_insert(got),
                        got,
                        "{}: `{name}` computes another answer",
                        job.title
                    );
                }
            }
            if round == repeats {
                break;
            }
            // Every rank has the same times.
            if round + 1 == repeats && spent < job.seconds && repeats < 10 * job.repeats {
                repeats += 2;
            }
        }
        self.say(format_args!("\n{}", job.title));
        for (name, times) in &rows {
            let [low, median, high] = quartiles(times.clone());
            self.say(format_args!(
                "  {name:<32}{:>11}   {} to {}",
                time(median),
                time(low),
                time(high)
            ));
        }
        Times {
            bench: *self,
            title: job.title.clone(),
            rows,
        }
    }
}

impl Times<'_> {
    fn row(&self, name: &str) -> &[f64] {
        &self
            .rows
            .iter()
            .find(|(row, _)| row == name)
            .expect("a variant's name")
            .1
    }

    pub fn median(&self, name: &str) -> f64 {
        quartiles(self.row(name).to_vec())[1]
    }

    /// The fastest of these.
    #[cfg_attr(not(feature = "mpi"), expect(dead_code))]
    pub fn best<'a>(&self, names: &[&'a str]) -> &'a str {
        let fastest = names
            .iter()
            .min_by(|a, b| self.median(a).total_cmp(&self.median(b)));
        fastest.expect("there is a baseline")
    }

    /// The quartiles of a figure worked out in each repeat, which cancels slow drift.
    pub fn paired<const N: usize>(
        &self,
        names: [&str; N],
        figure: impl Fn([f64; N]) -> f64,
    ) -> [f64; 3] {
        let rows = names.map(|name| self.row(name));
        quartiles(
            (0..rows[0].len())
                .map(|repeat| figure(rows.map(|row| row[repeat])))
                .collect(),
        )
    }

    /// Prints `name / baseline`, and whether that is within the target if there is one.
    pub fn ratio(&self, name: &str, baseline: &str, at_most: Option<f64>) {
        let [low, ratio, high] = self.paired([name, baseline], |[ours, theirs]| ours / theirs);
        let figure = format!("{name} / {baseline} = {ratio:.3} ({low:.3} to {high:.3})");
        self.verdict(
            &figure,
            at_most.map(|most| (format!("at most {most}"), ratio <= most)),
        );
    }

    /// Prints `name - baseline` against a target in seconds.
    #[cfg_attr(not(feature = "mpi"), expect(dead_code))]
    pub fn excess(&self, name: &str, baseline: &str, at_most: f64) {
        let [low, excess, high] = self.paired([name, baseline], |[ours, theirs]| ours - theirs);
        let figure = format!(
            "{name} - {baseline} = {} ({} to {})",
            time(excess),
            time(low),
            time(high)
        );
        self.verdict(
            &figure,
            Some((format!("at most {}", time(at_most)), excess <= at_most)),
        );
    }

    pub fn verdict(&self, figure: &str, target: Option<(String, bool)>) {
        self.bench.verdict(&self.title, figure, target);
    }
}

fn quartiles(mut values: Vec<f64>) -> [f64; 3] {
    values.sort_by(f64::total_cmp);
    [1, 2, 3].map(|quarter| values[(values.len() - 1) * quarter / 4])
}

pub fn time(seconds: f64) -> String {
    match seconds.abs() {
        ..1e-6 => format!("{:.0} ns", seconds * 1e9),
        ..1e-3 => format!("{:.2} µs", seconds * 1e6),
        _ => format!("{:.2} ms", seconds * 1e3),
    }
}

/// Changes with any bit of any value, and with their order.
pub fn digest<'a>(values: impl IntoIterator<Item = &'a f64>) -> u64 {
    let mix = |hash: u64, value: &f64| {
        (hash.rotate_left(5) ^ value.to_bits()).wrapping_mul(0x517c_c1b7_2722_0a95)
    };
    values.into_iter().fold(0, mix)
}
