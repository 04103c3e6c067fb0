//! The loader may give a program another MPI library than the one that it was built with.

use std::ffi::{CStr, c_char, c_int};

use mdmp::mpi::ffi;
use mdmp::prelude::*;

use crate::harness::{Case, Outcome, case};

const POSE: &str = "CONFORMANCE_LIBRARY";
const CURES: [&str; 3] = ["LD_LIBRARY_PATH", "-Wl,-rpath,", "MDMP_ANY_MPI=1"];

pub fn cases() -> Vec<Case> {
    let runs = |variables| {
        let case = case!(a_job_starts).with(variables);
        case.on(2..=2).says(&["2 ranks ran"])
    };
    let quiet = |variables| runs(variables).checked_by(has_no_warning);
    vec![
        quiet(&[]),
        quiet(&[(POSE, "patched")]),
        quiet(&[(POSE, "vendor")]),
        runs(&[(POSE, "newer")]).checked_by(has_one_warning),
        runs(&[(POSE, "newer on rank 1")]).checked_by(|outcome, ranks| {
            has_one_warning(outcome, ranks);
            assert!(outcome.output.contains("on rank 1,"), "{}", outcome.output);
        }),
        quiet(&[(POSE, "newer"), ("MDMP_ANY_MPI", "1")]),
        runs(&[(POSE, "rival")]).fails_with(&[
            "was built with",
            "Open MPI",
            "not compatible",
            "/libmpi",
            CURES[0],
        ]),
        quiet(&[(POSE, "rival"), ("MDMP_ANY_MPI", "1")]),
        runs(&[("MDMP_ANY_MPI", "cray")]).fails_with(&["MDMP_ANY_MPI is \"cray\""]),
    ]
}

fn a_job_starts(comm: &Comm) {
    let mut ranks = 1;
    allreduce!(comm, &mut ranks, op = Sum);
    println!("{ranks} ranks ran");
}

fn has_no_warning(Outcome { output, .. }: &Outcome, _: usize) {
    assert!(!output.contains("mdmp:"), "{output}");
}

fn has_one_warning(Outcome { output, .. }: &Outcome, _: usize) {
    assert_eq!(output.matches("mdmp: warning").count(), 1, "{output}");
    assert!(CURES.iter().all(|cure| output.contains(cure)), "{output}");
}

/// What the library is to say of itself, in place of `truth`.
fn posed(pose: &str, truth: &str) -> String {
    let start = truth.find(|it: char| it.is_ascii_digit()).unwrap();
    let len = truth[start..].find(|it: char| !it.is_ascii_digit() && it != '.');
    let with_a_9_at = |place| format!("{}9{}", &truth[..place], &truth[place..]);
    let is_rank_1 = ["OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK"]
        .iter()
        .any(|name| std::env::var(name).is_ok_and(|rank| rank == "1"));
    match pose {
        "patched" => with_a_9_at(start + len.unwrap()),
        "newer" => with_a_9_at(start),
        "newer on rank 1" if is_rank_1 => with_a_9_at(start),
        "vendor" => "A vendor's MPI 8.1".to_owned(),
        "rival" if truth.starts_with("Open MPI") => "MPICH Version:\t4.2.1\n".to_owned(),
        "rival" => "Open MPI v4.1.6, package: Open MPI".to_owned(),
        _ => truth.to_owned(),
    }
}

/// Takes the place of the library's own, as a profiler would.
#[unsafe(no_mangle)]
unsafe extern "C" fn MPI_Get_library_version(text: *mut c_char, len: *mut c_int) -> c_int {
    // SAFETY: the caller gives room for the longest text allowed, and the library ends its own with a zero.
    unsafe {
        let code = ffi::PMPI_Get_library_version(text, len);
        if let Ok(pose) = std::env::var(POSE) {
            let mut said = posed(&pose, &CStr::from_ptr(text).to_string_lossy()).into_bytes();
            said.truncate(ffi::MPI_MAX_LIBRARY_VERSION_STRING as usize - 1);
            len.write(said.len().try_into().unwrap());
            said.push(0);
            text.copy_from(said.as_ptr().cast(), said.len());
        }
        code
    }
}
