//! Small faulty programs over the error classes of the MPI Bugs Initiative and MPI-CorrBench.
//!
//! Each function is two programs: a faulty one, and with `faulty = false` its correct twin. The
//! faulty one must end the job with a report that holds the listed texts, and that names every line
//! marked `// !`. The programs that do not compile at all are in `ui-tests/faults`.

mod arguments;
mod collectives;
mod life_cycle;
mod matching;
mod one_sided;
mod ordering;
#[path = "../../../../../ui-tests/faults/programs.rs"]
mod rejected;

use mdmp::prelude::*;

use crate::harness::{Case, case};

type Variables = &'static [(&'static str, &'static str)];

const CHECKED: Variables = &[("MDMP_CHECK", "1")];
const NATIVE: Variables = &[("MDMP_CHECK", "1"), ("MDMP_COLLECTIVES", "native")];
const FAR: Variables = &[("MDMP_CHECK", "1"), ("MDMP_SHARED_MEMORY", "0")];

struct Fault {
    path: &'static str,
    faulty: fn(&Comm),
    twin: fn(&Comm),
    says: Vec<String>,
    ranks: usize,
    settings: Vec<Variables>,
}

/// A fault from a `fn(&Comm, bool)` of this file, on 2 ranks, and the texts of its report.
macro_rules! fault {
    ($function:expr, $texts:expr) => {
        $crate::faults::Fault::new(
            concat!(module_path!(), "::", stringify!($function)),
            [|comm| $function(comm, true), |comm| $function(comm, false)],
            (file!(), include_str!(concat!("../../../../../", file!()))),
            &$texts,
        )
    };
}
use fault;

impl Fault {
    fn new(
        path: &'static str,
        [faulty, twin]: [fn(&Comm); 2],
        (file, source): (&str, &str),
        texts: &[&str],
    ) -> Self {
        let name = path
            .split("::<")
            .next()
            .and_then(|it| it.rsplit("::").next());
        let places = marked_lines(source, name.unwrap()).map(|line| format!("{file}:{line}"));
        let says: Vec<_> = texts
            .iter()
            .map(|&text| text.into())
            .chain(places)
            .collect();
        assert!(says.len() > texts.len(), "{path} marks no line");
        Self {
            path,
            faulty,
            twin,
            says,
            ranks: 2,
            settings: vec![CHECKED],
        }
    }

    fn on(self, ranks: usize) -> Self {
        Self { ranks, ..self }
    }

    /// Also with MPI's own collectives, where there is MPI.
    fn and_native(mut self) -> Self {
        self.settings
            .extend(cfg!(feature = "mpi").then_some(NATIVE));
        self
    }

    /// Also with every peer out of the reach of shared memory.
    fn and_far(mut self) -> Self {
        self.settings.push(FAR);
        self
    }
}

/// The numbers of the marked lines of a function.
fn marked_lines(source: &str, function: &str) -> impl Iterator<Item = usize> {
    let begins = move |line: &str| {
        let rest = line
            .strip_prefix("fn ")
            .and_then(|it| it.strip_prefix(function));
        rest.is_some_and(|rest| rest.starts_with(['(', '<']))
    };
    (1..)
        .zip(source.lines())
        .skip_while(move |(_, line)| !begins(line))
        .take_while(|&(_, line)| line != "}")
        .filter_map(|(number, line)| line.ends_with("// !").then_some(number))
}

fn faults() -> impl Iterator<Item = Fault> {
    let classes = [
        arguments::faults(),
        matching::faults(),
        collectives::faults(),
        ordering::faults(),
        life_cycle::faults(),
        one_sided::faults(),
    ];
    classes.into_iter().flatten()
}

pub fn cases() -> Vec<Case> {
    let twins = || case!(no_twin_is_flagged).says(&["every twin has run"]);
    let mut cases = vec![twins().with(CHECKED).on(1..=3), twins().with(FAR).on(2..=2)];
    cases.extend(cfg!(feature = "mpi").then(|| twins().with(NATIVE).on(2..=2)));
    for fault in faults() {
        let says: Vec<_> = fault.says.iter().map(String::as_str).collect();
        let case = Case::rank(fault.path, fault.faulty).fails_with(&says);
        let case = case.on(fault.ranks..=fault.ranks);
        cases.extend(fault.settings.iter().map(|it| case.clone().with(it)));
    }
    cases
}

fn no_twin_is_flagged(comm: &Comm) {
    for fault in faults().filter(|fault| fault.ranks == comm.size()) {
        println!("{}", fault.path);
        (fault.twin)(comm);
        barrier!(comm);
    }
    if comm.size() == 2 {
        rejected::TWINS.iter().for_each(|twin| twin(comm));
    }
    println!("every twin has run");
}

/// The first for the faulty program, and the second for its twin.
fn pick<T>(faulty: bool, wrong: T, right: T) -> T {
    if faulty { wrong } else { right }
}
