//! What the progress thread hides, and what it costs.

use std::hint::black_box;
use std::time::Instant;

use mdmp::prelude::*;

use crate::harness::{Bench, Job, Setting, digest};
use crate::profile::twin_with;
use crate::stencil::{Band, print_balanced_rate};

/// Work that neither polls nor can be seen into.
#[inline(never)]
fn opaque(rounds: u64) -> f64 {
    (0..rounds).fold(1.0, |x, _| black_box(x * 0.999_999 + 1e-6))
}

#[mdmp::distributed]
fn overlapped(comm: &Comm, out: &[f64], inbox: &mut [f64], rounds: u64) {
    let peer = comm.rank() ^ 1;
    send!(comm, out, to = peer);
    recv!(comm, inbox, from = peer);
    black_box(opaque(rounds));
}

fn in_turn(comm: &Comm, out: &[f64], inbox: &mut [f64], rounds: u64) {
    overlapped(comm, out, inbox, 0);
    black_box(opaque(rounds));
}

pub fn opaque_call(bench: &Bench) {
    const STEPS: usize = 5;
    if bench.setting == Setting::Rate {
        return print_balanced_rate(bench.comm);
    }
    let comm = bench.comm;
    let out: Vec<f64> = (comm.rank()..).take(100_000).map(|i| i as f64).collect();
    let mut inbox = vec![0.0; out.len()];
    let seconds = |work: &mut dyn FnMut()| {
        barrier!(comm);
        let began = Instant::now();
        (0..STEPS).for_each(|_| work());
        let mut seconds = began.elapsed().as_secs_f64();
        allreduce!(comm, &mut seconds, op = Max);
        seconds
    };
    // The call is made to last as long as the exchange.
    seconds(&mut || overlapped(comm, &out, &mut inbox, 0));
    let exchange = seconds(&mut || overlapped(comm, &out, &mut inbox, 0));
    let rounds = (1e6 * exchange / seconds(&mut || _ = black_box(opaque(1_000_000)))) as u64;
    let times = bench.compare(
        &mut inbox,
        &Job {
            title: format!("An exchange of {} B, then an opaque call", 8 * out.len()),
            steps: STEPS,
            repeats: 15,
            seconds: 6.0,
            reset: &|inbox| inbox.fill(0.0),
            answer: &|inbox| digest(inbox),
            variants: &[
                ("one after the other", &|inbox| {
                    (0..STEPS).for_each(|_| in_turn(comm, &out, inbox, rounds))
                }),
                ("mdmp", &|inbox| {
                    (0..STEPS).for_each(|_| overlapped(comm, &out, inbox, rounds))
                }),
            ],
            partial: &[("the call alone", &|_| {
                (0..STEPS).for_each(|_| _ = black_box(opaque(rounds)))
            })],
        },
    );
    let names = ["one after the other", "mdmp", "the call alone"];
    let [low, hidden, high] = times.paired(names, |[blocking, ours, call]| {
        100.0 * (blocking - ours) / (blocking - call)
    });
    let figure = format!("communication hidden = {hidden:.0}% ({low:.0} to {high:.0})");
    times.verdict(&figure, Some(("at least 80%".to_owned(), hidden >= 80.0)));
}

/// Compares this run with one inside it that has no progress thread.
pub fn cost(bench: &Bench) {
    if bench.setting == Setting::Rate {
        return print_balanced_rate(bench.comm);
    }
    let helped = bench.comm;
    let unhelped = twin_with(helped, "MDMP_PROGRESS", "poll");
    let mut band = Band::new(helped, 256, 32_768);
    let mut compare = |title: &str, steps, run: &dyn Fn(&Comm, &mut Band)| {
        let job = Job {
            title: format!("The progress thread's cost to {title}"),
            steps,
            repeats: 41,
            seconds: 6.0,
            reset: &|band: &mut Band| band.reset(helped.rank()),
            answer: &Band::answer,
            variants: &[
                ("without", &|band| run(&unhelped, band)),
                ("with", &|band| run(helped, band)),
            ],
            partial: &[],
        };
        bench
            .compare(&mut band, &job)
            .ratio("with", "without", Some(1.01));
    };
    compare("the stencil, which polls", 6, &|comm, band| {
        band.annotated(comm, 6)
    });
    compare("a call with nothing in flight", 1, &|comm, _| {
        barrier!(comm);
        black_box(opaque(10_000_000));
    });
}
