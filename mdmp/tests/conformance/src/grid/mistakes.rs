//! Misuse of a grid's plans ends the job with its cause and its place.

use mdmp::grid::{Halo, Layout, Method, Transpose};
use mdmp::prelude::*;

use crate::harness::{Case, case};

const HERE: &str = "at mdmp/tests/conformance/src/grid/mistakes.rs:";

pub fn cases() -> Vec<Case> {
    vec![
        case!(a_short_destination).fails_with(&[
            "rank 1 of 2: exchange!",
            HERE,
            "destination of 3 elements",
            "needs 20400",
        ]),
        case!(a_short_source_while_tuning)
            .fails_with(&[&format!("exchange! {HERE}"), "source of 3 elements"]),
        case!(a_field_without_its_halo).fails_with(&[
            "exchange_all",
            HERE,
            "20000 elements",
            "needs 20400",
        ]),
        case!(a_transpose_in_place).fails_with(&["exchange!", HERE, "cannot run in place"]),
        case!(different_numbers_of_fields).fails_with(&[
            "exchange_all",
            HERE,
            "200 × f64",
            "400 × f64",
        ]),
        case!(fewer_fields_at_the_finish).fails_with(&["finish", HERE, "the 2 fields", "not 1"]),
        case!(blocks_of_another_dimension).fails_with(&["overlap", HERE, "3 ranges", "2 axes"]),
        case!(a_cell_beyond_the_halo).fails_with(&[HERE, "cell [101, 0]", "[-1..101, 0..200]"]),
        case!(a_rank_skips_a_pipeline).fails_with(&[
            "deadlock",
            "rank 0 of 2: exchange!",
            HERE,
            "waits for rank 1",
        ]),
        case!(a_panic_during_a_pipeline).fails_with(&[
            "rank 1 of 2: panicked",
            HERE,
            "out of cheese",
        ]),
    ]
}

fn slabs(comm: &Comm, axis: usize) -> Layout<2> {
    let builder = Layout::builder(comm, [200, 200]).slabs(axis);
    builder.halo([1 - axis, axis]).build().unwrap()
}

fn pipeline(comm: &Comm) -> (Transpose<f64>, Vec<f64>, Vec<f64>) {
    let (x, y) = (slabs(comm, 0), slabs(comm, 1));
    let plan = Transpose::with_method(&x, &y, Method::Pipelined).unwrap();
    (plan, vec![0.0; x.len()], vec![0.0; y.len()])
}

fn halo(comm: &Comm) -> (Halo<f64>, Vec<f64>) {
    let x = slabs(comm, 0);
    (Halo::new(&x).unwrap(), vec![0.0; x.len()])
}

fn a_short_destination(comm: &Comm) {
    let (plan, from, mut to) = pipeline(comm);
    if comm.rank() == 1 {
        to.truncate(3);
    }
    exchange!(plan, &from, &mut to);
}

fn a_short_source_while_tuning(comm: &Comm) {
    let (mut plan, from, mut to) = pipeline(comm);
    plan.autotune(&from[..3], &mut to);
}

fn a_field_without_its_halo(comm: &Comm) {
    let (halo, u) = halo(comm);
    halo.exchange_all(&mut [u, vec![0.0; 20_000]]);
}

fn a_transpose_in_place(comm: &Comm) {
    let (plan, mut from, _) = pipeline(comm);
    exchange!(plan, &mut from);
}

fn different_numbers_of_fields(comm: &Comm) {
    let (halo, u) = halo(comm);
    halo.exchange_all(&mut vec![u; 1 + comm.rank()]);
}

fn fewer_fields_at_the_finish(comm: &Comm) {
    let (halo, mut u) = halo(comm);
    halo.start_all(&[&u, &u]).finish(&mut u);
}

fn blocks_of_another_dimension(comm: &Comm) {
    let (halo, mut u) = halo(comm);
    halo.overlap(&mut u, |_, [_, _, _]| ());
}

fn a_cell_beyond_the_halo(comm: &Comm) {
    let _ = slabs(comm, 0).offset([101, 0]);
}

fn a_rank_skips_a_pipeline(comm: &Comm) {
    let (plan, from, mut to) = pipeline(comm);
    if comm.rank() == 0 {
        exchange!(plan, &from, &mut to);
    }
}

fn a_panic_during_a_pipeline(comm: &Comm) {
    let (plan, from, mut to) = pipeline(comm);
    if comm.rank() == 1 {
        let _pending = plan.start(&from);
        panic!("out of cheese");
    }
    exchange!(plan, &from, &mut to);
}
