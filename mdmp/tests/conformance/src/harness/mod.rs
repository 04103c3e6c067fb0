//! Turns cases into tests. This one program is both the test runner and the ranks that it launches.

mod launch;

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use libtest_mimic::{Arguments, Failed, Trial};
use mdmp::prelude::*;

use launch::Launch;
pub use launch::Outcome;

/// A length in `f64` that travels as a separate payload on every transport.
pub const LARGE: usize = 20_000;

type Variables = &'static [(&'static str, &'static str)];

/// Each group of cases also runs with these.
const VARIANTS: &[(&str, Variables)] = if cfg!(feature = "mpi") {
    &[(
        "remote",
        &[("MDMP_SHARED_MEMORY", "0"), ("MDMP_PROGRESS", "none")],
    )]
} else {
    &[("seeded", &[("MDMP_SEED", "7")])]
};

#[derive(Clone, Copy)]
enum Body {
    Rank(fn(&Comm)),
    Main(fn()),
}

#[derive(Clone)]
pub struct Case {
    name: &'static str,
    body: Body,
    ranks: RangeInclusive<usize>,
    variables: Variables,
    fails: bool,
    says: Vec<String>,
    check: fn(&Outcome, usize),
    alone: bool,
    exclusive: bool,
    needs_one_host: bool,
}

/// A case from a `fn(&Comm)`, run on 1 to 4 ranks.
macro_rules! case {
    ($function:ident) => {
        $crate::harness::Case::rank(
            concat!(module_path!(), "::", stringify!($function)),
            $function,
        )
    };
}

/// A case from a `fn()` that starts its own ranks, launched on 2.
macro_rules! program {
    ($function:ident) => {
        $crate::harness::Case::main(
            concat!(module_path!(), "::", stringify!($function)),
            $function,
        )
    };
}
pub(crate) use {case, program};

impl Case {
    pub fn rank(path: &'static str, body: fn(&Comm)) -> Self {
        Self::new(path, Body::Rank(body), 1..=4)
    }

    pub fn main(path: &'static str, body: fn()) -> Self {
        Self::new(path, Body::Main(body), 2..=2).alone()
    }

    fn new(path: &'static str, body: Body, ranks: RangeInclusive<usize>) -> Self {
        let (_, name) = path.split_once("::").expect("a case is in a module");
        Self {
            name,
            body,
            ranks,
            variables: &[],
            fails: false,
            says: Vec::new(),
            check: |_, _| (),
            alone: false,
            exclusive: false,
            needs_one_host: false,
        }
    }

    /// The numbers of ranks. MPI is launched with those up to 4.
    pub fn on(self, ranks: RangeInclusive<usize>) -> Self {
        Self { ranks, ..self }
    }

    /// Gives the case processes of its own, and no variants.
    pub fn alone(self) -> Self {
        Self {
            alone: true,
            ..self
        }
    }

    /// The same, and no other launch runs meanwhile. MPI's blocking calls crawl on a core that they share.
    pub fn exclusive(self) -> Self {
        Self {
            exclusive: true,
            ..self.alone()
        }
    }

    /// The case needs ranks that share memory, and is left out across hosts.
    pub fn on_one_host(self) -> Self {
        Self {
            needs_one_host: true,
            ..self.alone()
        }
    }

    pub fn with(self, variables: Variables) -> Self {
        Self {
            variables,
            ..self.alone()
        }
    }

    /// The job's output must hold each of these texts.
    pub fn says(self, texts: &[&str]) -> Self {
        let says = texts.iter().map(|&text| text.to_owned()).collect();
        Self {
            says,
            ..self.alone()
        }
    }

    /// On 2 ranks unless `on` follows, the job must end promptly and non-zero with these texts.
    pub fn fails_with(self, texts: &[&str]) -> Self {
        Self {
            fails: true,
            ..self.says(texts).on(2..=2)
        }
    }

    /// What the job leaves behind must pass `check`, which is also given the number of ranks.
    pub fn checked_by(self, check: fn(&Outcome, usize)) -> Self {
        Self {
            check,
            ..self.alone()
        }
    }

    fn group(&self) -> &'static str {
        self.name
            .rsplit_once("::")
            .map_or(self.name, |(group, _)| group)
    }

    fn rank_counts(&self) -> impl Iterator<Item = usize> + use<> {
        self.ranks
            .clone()
            .filter(|&ranks| ranks <= 4 || !cfg!(feature = "mpi"))
    }

    fn trial(&self, ranks: usize) -> Option<Trial> {
        let mut name = format!("{} on {ranks}", self.name);
        name.extend(
            self.variables
                .iter()
                .map(|(variable, value)| format!(" {variable}={}", value.trim())),
        );
        if self.alone {
            let case = self.clone();
            return Some(Trial::test(name, move || {
                let outcome = Launch::new(case.name, ranks, case.variables).run(case.exclusive)?;
                outcome.expect(case.fails, &case.says)?;
                (case.check)(&outcome, ranks);
                Ok(())
            }));
        }
        let Body::Rank(body) = self.body else {
            unreachable!("a program is alone")
        };
        // Starting MPI takes longer than most cases, so there they share launches.
        (!cfg!(feature = "mpi")).then(|| {
            Trial::test(name, move || {
                mdmp::run_threads(ranks, body);
                Ok(())
            })
        })
    }
}

/// Whether the launcher is `scripts/hosts`.
pub fn is_across_hosts() -> bool {
    std::env::var_os("MDMP_TEST_HOSTS").is_some()
}

pub fn main(cases: Vec<Case>) {
    match launch::selection() {
        Some(selection) => be_a_rank(&cases, &selection),
        None => libtest_mimic::run(&Arguments::from_args(), trials(&cases)).exit(),
    }
}

fn trials(cases: &[Case]) -> Vec<Trial> {
    let mut trials = Vec::new();
    let mut groups = BTreeSet::new();
    for case in cases {
        if case.needs_one_host && is_across_hosts() {
            continue;
        }
        for ranks in case.rank_counts() {
            trials.extend(case.trial(ranks));
            if !case.alone {
                groups.insert((case.group(), ranks));
            }
        }
    }
    for (group, ranks) in groups {
        let plain = cfg!(feature = "mpi").then_some(("all", &[] as Variables));
        let variants = VARIANTS.iter().copied().filter(|_| matches!(ranks, 2 | 3));
        for (variant, variables) in plain.into_iter().chain(variants) {
            let run = move || -> Result<(), Failed> {
                Launch::new(group, ranks, variables)
                    .run(false)?
                    .expect(false, &[PASSED.to_owned()])
            };
            trials.push(Trial::test(format!("{group}::{variant} on {ranks}"), run));
        }
    }
    trials
}

const PASSED: &str = "every case passed";

fn be_a_rank(cases: &[Case], selection: &str) {
    if let Some(case) = cases.iter().find(|case| case.name == selection) {
        return match case.body {
            Body::Rank(body) => mdmp::run(body),
            Body::Main(body) => body(),
        };
    }
    mdmp::run(|comm| {
        assert_eq!(
            Some(comm.size()),
            launch::ranks(),
            "the launcher must start one job"
        );
        for case in cases
            .iter()
            .filter(|case| case.group() == selection && !case.alone)
        {
            if let (Body::Rank(body), true) = (case.body, case.ranks.contains(&comm.size())) {
                if comm.rank() == 0 {
                    println!("{}", case.name);
                }
                body(comm);
                barrier!(comm);
            }
        }
    });
    println!("{PASSED}");
}

/// The ranks before and after this one, on a ring.
pub fn ring(comm: &Comm) -> (usize, usize) {
    let (rank, size) = (comm.rank(), comm.size());
    ((rank + size - 1) % size, (rank + 1) % size)
}

/// Values that no other rank, message or position has.
pub fn values(rank: usize, message: usize, len: usize) -> Vec<f64> {
    (0..len)
        .map(|i| (rank * 1000 + message) as f64 * 1e7 + i as f64)
        .collect()
}
