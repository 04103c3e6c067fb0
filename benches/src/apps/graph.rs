//! `graph`.

#[path = "../../../examples/graph/pagerank.rs"]
mod pagerank;
#[path = "../../../examples/graph/web.rs"]
mod web;

use mpi::collective::SystemOperation;
use mpi::request::{RequestCollection, multiple_scope};
use mpi::topology::SimpleCommunicator;
use mpi::traits::{CommunicatorCollectives, Destination, Source};

use super::rough_digest;
use crate::application::Application;
use crate::by_hand::{Style, process};
use crate::harness::Bench;
use pagerank::{DAMPING, Part};

const PAGES: usize = 200_000;
const STEPS: usize = 8;
const LINKS_BETWEEN_POLLS: usize = 1 << 15;

fn step(
    world: &SimpleCommunicator,
    style: Style,
    part: &mut Part,
    scores: &[f64],
    next: &mut [f64],
) {
    let mut shares = vec![0.0; scores.len()];
    let (mut ours, mut stranded) = ([0.0], [0.0]);
    for (page, &degree) in part.degrees.iter().enumerate() {
        if degree == 0 {
            ours[0] += scores[page];
        } else {
            shares[page] = scores[page] / degree as f64;
        }
    }
    let (count, sum) = (2 * part.borders.len() + 1, SystemOperation::sum());
    multiple_scope(
        count,
        |scope, requests: &mut RequestCollection<'_, [f64]>| {
            let (mut results, mut done) = (Vec::with_capacity(count), style == Style::Blocking);
            if done {
                world.all_reduce_into(&ours[..], &mut stranded[..], sum);
            } else {
                requests.add(world.immediate_all_reduce_into(
                    scope,
                    &ours[..],
                    &mut stranded[..],
                    sum,
                ));
            }
            for border in &mut part.borders {
                let peer = process(world, border.peer);
                requests.add(peer.immediate_receive_into(scope, &mut border.inbox[..]));
                border.outbox.fill(0.0);
                for &(from, place) in &border.links {
                    border.outbox[place] += shares[from];
                }
                requests.add(peer.immediate_send(scope, &border.outbox[..]));
            }
            if done {
                requests.wait_all(&mut results);
            }
            next.fill(0.0);
            for links in part.links.chunks(LINKS_BETWEEN_POLLS) {
                done = done || (style == Style::Polled && requests.test_all(&mut results));
                for &(from, to) in links {
                    next[to] += shares[from];
                }
            }
            if !done {
                requests.wait_all(&mut results);
            }
        },
    );
    for border in &part.borders {
        for (&to, share) in border.targets.iter().zip(&border.inbox) {
            next[to] += share;
        }
    }
    let jump = (1.0 - DAMPING + DAMPING * stranded[0]) / part.pages as f64;
    for score in next.iter_mut() {
        *score = jump + DAMPING * *score;
    }
}

type State = (Part, [Vec<f64>; 2]);

fn repeat((part, [scores, next]): &mut State, step: impl Fn(&mut Part, &[f64], &mut [f64])) {
    for _ in 0..STEPS {
        step(part, scores, next);
        std::mem::swap(scores, next);
    }
}

pub fn measure(bench: &Bench) {
    let (comm, world) = (bench.comm, bench.world());
    let part = Part::new(comm, PAGES, |page| web::links_of(page, PAGES));
    let application = Application {
        name: "graph",
        size: format!("{PAGES} pages"),
        steps: STEPS,
        sent: part.borders.iter().map(|it| 8 * it.outbox.len()).sum(),
        reset: &|(_, [scores, _]): &mut State| scores.fill(1.0 / PAGES as f64),
        answer: &|(_, [scores, _])| rough_digest(scores),
        by_hand: &|it, style| {
            repeat(it, |part, scores, next| {
                step(world, style, part, scores, next)
            })
        },
        mdmp: &|it| repeat(it, |part, scores, next| part.step(comm, scores, next)),
    };
    let scores = [(); 2].map(|()| vec![0.0; part.degrees.len()]);
    application.measure(bench, &mut (part, scores));
}
