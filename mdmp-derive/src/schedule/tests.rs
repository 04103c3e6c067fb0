//! Schedules that no run can tell apart, for they differ only in speed.

use super::{Form, Reason, Schedule, schedule};
use crate::analyze::analyze;
use crate::check::Surroundings;
use crate::syntax::Options;

/// The schedule of a function with this body, which starts on line 1.
fn of(body: &str) -> Schedule {
    let parameters = "c: &Comm, u: &mut [f64], v: &mut [f64], m: &mut [Vec<f64>], n: usize";
    let function: syn::ItemFn =
        syn::parse_str(&format!("fn f({parameters}) {{ {body} }}")).unwrap();
    let (facts, tree) = analyze(&function.sig, &function.block, &Surroundings::default());
    schedule(&facts, &tree, &Options::default())
}

fn forms(body: &str) -> Vec<Form> {
    of(body)
        .placements
        .iter()
        .map(|it| it.choice.form)
        .collect()
}

/// The lines and the reasons of the first transfer's waits.
fn waits(body: &str) -> Vec<(usize, Reason)> {
    let stops = of(body).placements.swap_remove(0).waits.into_iter();
    stops
        .map(|stop| (stop.span.start().line, stop.reason))
        .collect()
}

/// Why the last transfer is not hoisted.
fn ceiling(body: &str) -> Option<Reason> {
    let placement = of(body).placements.pop().unwrap();
    assert_eq!(placement.hoist.is_some(), placement.ceiling.is_none());
    placement.ceiling.map(|stop| stop.reason)
}

#[test]
fn nothing_is_copied_without_need() {
    for body in [
        "send!(c, &u[..n], to = 1); work(&u[n..], v);",
        "send!(c, &u[..n], to = 1); recv!(c, &mut u[..n], from = 1);",
        "recv!(c, &mut u[..n], from = 1); for i in 0..n { v[i] = u[i]; }",
        "for _ in 0..n { send!(c, &*u, to = 1); recv!(c, v, from = 1); }",
        "for p in 0..n { send!(c, &m[p], to = p); } work(u);",
        "for row in m.iter_mut() { recv!(c, row, from = 1); } work(u);",
        "recv!(c, &mut u[..n], from = 1); work(u);",
    ] {
        assert!(
            forms(body).iter().all(|&form| form == Form::Borrowed),
            "{body}"
        );
    }
}

#[test]
fn transfers_that_share_a_container_are_copied() {
    let both = "send!(c, &u[n..], to = 1); recv!(c, &mut u[..n], from = 1);";
    let beside = |work: &str| forms(&format!("{both} {work}"));
    assert_eq!(beside("work(&u[n..]);"), [Form::Copied, Form::Staged]);
    assert_eq!(beside("v[0] = u[n];"), [Form::Copied, Form::Borrowed]);
    assert_eq!(
        forms("for p in 0..n { recv!(c, &mut m[p], from = p); }"),
        [Form::Staged]
    );
    assert_eq!(
        forms("for p in 0..n { let b = pack(p); send!(c, &b, to = p); }"),
        [Form::Copied]
    );
}

#[test]
fn one_exchange_repeated_does_not_pile_up() {
    let body = "for _ in 0..n { send!(c, &*u, to = 1); recv!(c, v, from = 1);\n}";
    assert_eq!(waits(body), [(2, Reason::Latch)]);
}

#[test]
fn a_wait_sinks_into_the_arm_that_needs_it() {
    let body = "recv!(c, u, from = 1); if n > 0 {\nv[0] = u[0];\n} work(v);\n";
    assert_eq!(
        waits(body),
        [(2, Reason::Used("u".into())), (4, Reason::FunctionEnd)]
    );
}

#[test]
fn a_buffer_that_is_used_later_cannot_be_borrowing() {
    let start = "let mut x = make(u); recv!(c, &mut x, from = 1);\nwork(u);\n";
    assert_eq!(waits(start), [(2, Reason::UsedThrough("u".into()))]);
    assert_eq!(
        waits(&format!("{start} read(x);")),
        [(3, Reason::Used("x".into()))]
    );
}

#[test]
fn each_obstacle_stops_a_hoist() {
    let after = |obstacle: &str| ceiling(&format!("{obstacle} send!(c, &u[..n], to = 1);"));
    assert_eq!(after("work(v);"), None);
    assert_eq!(after("work(&*u, v);"), None);
    assert_eq!(after("work(u);"), Some(Reason::Used("u".into())));
    assert_eq!(after("work(c);"), Some(Reason::Reaches("c".into())));
    assert_eq!(
        after("let n = work(v);"),
        Some(Reason::Declared("n".into()))
    );
    assert_eq!(after("work(v)?;"), Some(Reason::Exit));
    assert_eq!(after("assert!(work(v));"), Some(Reason::MayPanic));
    assert_eq!(
        after("work(v); allreduce!(c, m, op = Sum);"),
        Some(Reason::Directive)
    );
    assert!(matches!(
        after("work(v); unknown!();"),
        Some(Reason::Fence(_))
    ));
    let through_a_pointer = "let p = make(); work(p); send!(c, &u[..n], to = *p);";
    assert!(matches!(
        ceiling(through_a_pointer),
        Some(Reason::Syntax(_))
    ));
}

#[test]
fn a_start_leaves_an_if_only_with_a_condition_that_can_be_repeated() {
    let inside = |work: &str, test: &str| {
        ceiling(&format!(
            "{work} if {test} {{ send!(c, &u[..n], to = 1); }}"
        ))
    };
    assert_eq!(inside("work(v);", "n > 0 && c.rank() + 1 < c.size()"), None);
    assert_eq!(inside("work(v);", "ready(n)"), Some(Reason::Condition));
    assert_eq!(
        inside("work(v);", "let Some(n) = N"),
        Some(Reason::Condition)
    );
    assert_eq!(
        inside("let mut k = 0; work(&mut k);", "k > 0"),
        Some(Reason::Used("k".into()))
    );
}

#[test]
fn only_the_outermost_loop_of_a_window_polls() {
    let polled = |body: &str| of(body).loops.len();
    assert_eq!(
        polled("for i in 0..n { for j in 0..n { u[i] += v[j]; } }"),
        1
    );
    assert_eq!(
        polled("for i in 0..3 { for j in 0..3 { u[i] += v[j]; } }"),
        0
    );
    assert_eq!(
        polled("recv!(c, u, from = 1); for i in 0..n { v[i] = u[i]; }"),
        0
    );
}

#[test]
fn the_tests_at_run_time_grow_with_the_transfers_and_no_faster() {
    let tests = |count: usize| {
        let body: String = (0..count)
            .map(|i| format!("recv!(c, &mut u[n + {i}], from = 1);"))
            .collect();
        of(&body)
            .placements
            .iter()
            .map(|it| it.checks.len())
            .sum::<usize>()
    };
    assert_eq!(tests(300) - tests(200), tests(200) - tests(100));
}

#[test]
fn a_send_does_not_cut_short_the_batch_of_its_loop() {
    let body = "for (out, inbox) in u.chunks(n).zip(v.chunks_mut(n)) {
        send!(c, out, to = 1);
        recv!(c, inbox, from = 1);
    }";
    assert_eq!(forms(body), [Form::Copied, Form::Borrowed]);
}
