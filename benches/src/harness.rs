//! Times variants of one job side by side.

use std::time::Instant;

use mdmp::prelude::*;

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
            _ => refuse("the settings are serial, shared, single, tcp, link and windows"),
        }
    }
}

pub fn refuse(why: &str) -> ! {
    eprintln!("bench: {why}");
    std::process::exit(2)
}

pub struct Bench<'a> {
    pub comm: &'a Comm,
    #[cfg_attr(not(feature = "mpi"), expect(dead_code))]
    pub setting: Setting,
}

/// A name, and code that does `steps` steps of the job on the state.
pub type Variant<'a, S> = (&'a str, &'a dyn Fn(&mut S));

/// One job. Its variants share the state, so that none gains from where its pages lie.
pub struct Job<'a, S> {
    pub title: String,
    pub steps: usize,
    pub repeats: usize,
    /// Restores the state before each timed run.
    pub reset: &'a dyn Fn(&mut S),
    /// A digest of the result, which every variant must reach.
    pub answer: &'a dyn Fn(&S) -> u64,
    pub variants: &'a [Variant<'a, S>],
    /// Variants that leave out part of the job, to show its cost, and so reach another answer.
    pub partial: &'a [Variant<'a, S>],
}

/// Seconds a step, for each variant in each repeat.
pub struct Times {
    rows: Vec<(String, Vec<f64>)>,
    prints: bool,
}

impl Bench<'_> {
    pub fn say(&self, line: impl std::fmt::Display) {
        if self.comm.rank() == 0 {
            println!("{line}");
        }
    }

    /// Runs the variants in turn, again and again, and prints their medians and quartiles.
    pub fn compare<S>(&self, state: &mut S, job: &Job<'_, S>) -> Times {
        let all: Vec<_> = job.variants.iter().chain(job.partial).collect();
        let mut rows: Vec<_> = all
            .iter()
            .map(|(name, _)| ((*name).to_owned(), Vec::new()))
            .collect();
        let mut answer = None;
        // The first round warms up. Later ones change direction, so no variant always follows one.
        for round in 0..=job.repeats {
            for turn in 0..all.len() {
                let index = if round % 2 == 0 {
                    turn
                } else {
                    all.len() - 1 - turn
                };
                let (name, run) = all[index];
                (job.reset)(state);
                barrier!(self.comm);
                let began = Instant::now();
                run(state);
                let mut seconds = began.elapsed().as_secs_f64();
                allreduce!(self.comm, &mut seconds, op = Max);
                if round > 0 {
                    rows[index].1.push(seconds / job.steps as f64);
                }
                if index < job.variants.len() && (round == 0 || round == job.repeats) {
                    let got = (job.answer)(state);
                    assert_eq!(
                        *answer.get_or_insert(got),
                        got,
                        "{}: `{name}` computes another answer",
                        job.title
                    );
                }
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
            rows,
            prints: self.comm.rank() == 0,
        }
    }
}

impl Times {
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
        match target {
            _ if !self.prints => {}
            None => println!("  => {figure}"),
            Some((target, met)) => println!(
                "  => {figure}; target {target}: {}",
                if met { "met" } else { "MISSED" }
            ),
        }
    }
}

/// Prints the speed in Mbit/s of a link that carries `sent` doubles from each rank during `compute`.
pub fn print_rate(comm: &Comm, sent: usize, mut compute: impl FnMut()) {
    let time = |_| {
        barrier!(comm);
        let began = Instant::now();
        compute();
        began.elapsed().as_secs_f64()
    };
    let seconds = (0..5).map(time).fold(f64::INFINITY, f64::min);
    // Both directions share the loopback device's one queue.
    let bits = (comm.size() * sent * 64) as f64;
    if comm.rank() == 0 {
        println!("{:.0}", bits / seconds / 1e6);
    }
}

fn quartiles(mut values: Vec<f64>) -> [f64; 3] {
    values.sort_by(f64::total_cmp);
    [1, 2, 3].map(|quarter| values[(values.len() - 1) * quarter / 4])
}

fn time(seconds: f64) -> String {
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
