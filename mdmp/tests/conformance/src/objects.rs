//! Strings, and the flag `object`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use mdmp::prelude::*;
use serde::{Deserialize, Serialize};

use crate::harness::{Case, LARGE, case, ring};

const HERE: &str = "mdmp/tests/conformance/src/objects.rs:";

pub fn cases() -> Vec<Case> {
    vec![
        case!(strings_travel),
        case!(strings_travel_under_the_attribute),
        case!(objects_travel),
        case!(objects_travel_under_the_attribute),
        case!(a_borrowed_form_meets_an_owned_one),
        case!(bytes_are_no_text).fails_with(&["no text"]),
        case!(the_types_differ).fails_with(&[HERE, "object of type u32", "type i32"]),
        case!(a_buffer_meets_an_object).fails_with(&[HERE, "ObjectByte"]),
        case!(one_rank_has_no_flag).fails_with(&[HERE, "bcast!"]),
        case!(too_few_to_scatter).fails_with(&[HERE, "has 1 objects, but needs 2"]),
        case!(serialising_fails).fails_with(&[HERE, "cannot serialise"]),
    ]
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Config {
    input: PathBuf,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    seed: Option<u128>,
    limit: Option<Option<f64>>,
    walls: BTreeMap<(i8, i8), Wall>,
    #[serde(rename = "extra-data")]
    extra: serde_json::Value,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
enum Wall {
    Fixed(f64),
    Named { name: String },
}

fn config(rank: usize) -> Config {
    let named = Wall::Named {
        name: "\"é\"\n".repeat(rank * LARGE),
    };
    Config {
        input: format!("run {rank}/in.toml").into(),
        seed: (rank % 2 == 1).then_some(u128::MAX),
        limit: [Some(None), None, Some(Some(f64::INFINITY))][rank % 3],
        walls: [((0, -1), Wall::Fixed(0.1 + 0.2)), ((1, 1), named)].into(),
        extra: serde_json::json!({"list": [1, null, 5e-324]}),
    }
}

macro_rules! both_ways {
    ($plain:ident, $annotated:ident, |$comm:ident| $body:block) => {
        fn $plain($comm: &Comm) $body

        #[mdmp::distributed]
        fn $annotated($comm: &Comm) $body
    };
}

both_ways!(strings_travel, strings_travel_under_the_attribute, |comm| {
    let ((left, right), rank) = (ring(comm), comm.rank());
    let text = |rank: usize| "aé🦀".repeat(rank * rank * LARGE / 4);
    let mut name = text(rank);
    send!(comm, &name, to = right);
    recv!(comm, &mut name, from = left, resize);
    let len = name.len();
    assert!(len == text(left).len() && name == text(left));

    let mut names = vec!["old".to_owned(); 2];
    send!(comm, "new", to = right);
    recv!(comm, &mut names[0], from = left, resize);
    recv!(comm, &mut names[1], from = None, resize);
    assert_eq!(names, ["new", ""]);

    let (mut file, mut line) = (text(rank), "old".to_owned());
    bcast!(comm, &mut file, root = comm.size() - 1, resize);
    gather!(comm, &format!("é{rank}"), &mut line, root = 0, resize);
    let whole: String = (0..comm.size()).map(|rank| format!("é{rank}")).collect();
    assert!(file == text(comm.size() - 1) && line == if rank == 0 { &whole } else { "old" });
});

both_ways!(objects_travel, objects_travel_under_the_attribute, |comm| {
    let ((left, right), rank, last) = (ring(comm), comm.rank(), comm.size() - 1);
    let (mut got, mut who, everyone) =
        (Config::default(), 9, Vec::from_iter((0..=last).map(config)));
    send!(comm, &config(rank), to = right, tag = 3, object);
    recv!(
        comm,
        &mut got,
        from = Any,
        tag = 3,
        source = &mut who,
        object
    );
    recv!(comm, &mut got, from = None, object);
    assert!(got == config(left) && who == left);

    let (mut shared, own) = (config(rank), &config(rank));
    bcast!(comm, &mut shared, root = last, object);
    assert!(shared == config(last));

    let (mut at_root, mut all) = (Vec::<Config>::new(), Vec::new());
    gather!(comm, own, &mut at_root, root = last, object);
    allgather!(comm, &config(rank), &mut all, object);
    assert!(all == everyone && at_root == if rank == last { everyone } else { Vec::new() });
    scatter!(comm, &at_root, &mut got, root = last, object);
    assert!(got == config(rank));
});

fn a_borrowed_form_meets_an_owned_one(comm: &Comm) {
    let (left, right) = ring(comm);
    let (object, mut got) = (&[("a", Box::new(1_u8))][..], Vec::<(String, u8)>::new());
    send!(comm, object, to = right, object);
    recv!(comm, &mut got, from = left, object);
    assert_eq!(got, [("a".to_owned(), 1)]);
}

fn bytes_are_no_text(comm: &Comm) {
    match comm.rank() {
        0 => send!(comm, &[0xff_u8], to = 1),
        _ => recv!(comm, &mut String::new(), from = 0, resize),
    }
}

fn the_types_differ(comm: &Comm) {
    match comm.rank() {
        0 => bcast!(comm, &mut 1_i32, root = 0, object),
        _ => bcast!(comm, &mut 1_u32, root = 0, object),
    }
}

fn a_buffer_meets_an_object(comm: &Comm) {
    match comm.rank() {
        0 => send!(comm, "1", to = 1),
        _ => recv!(comm, &mut 1_u8, from = 0, object),
    }
}

fn one_rank_has_no_flag(comm: &Comm) {
    match comm.rank() {
        0 => bcast!(comm, &mut String::new(), root = 0, object),
        _ => bcast!(comm, &mut String::new(), root = 0, resize),
    }
}

fn too_few_to_scatter(comm: &Comm) {
    scatter!(comm, &[1_u8], &mut 0, root = 0, object);
}

fn serialising_fails(comm: &Comm) {
    let busy = std::cell::RefCell::new(1);
    let _borrow = busy.borrow_mut();
    send!(comm, &busy, to = 0, object);
}
