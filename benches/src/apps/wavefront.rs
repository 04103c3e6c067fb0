//! `wavefront`.

#[path = "../../../examples/wavefront/problem.rs"]
mod problem;
#[path = "../../../examples/wavefront/sweep.rs"]
mod sweep;

use mpi::traits::{Destination, Source};

use crate::application::Application;
use crate::by_hand::{Style, exchange, process};
use crate::harness::{Bench, digest};
use sweep::{Direction, Strip, sweep_row};

const SIDE: usize = 1000;
const DIRECTIONS: u16 = 8;
const ROWS_BETWEEN_POLLS: usize = 32;

/// While it sweeps one direction, the expert receives for the next and sends the last.
fn flux(bench: &Bench, style: Style, strip: &Strip, directions: &[Direction]) -> Vec<f64> {
    let (world, [upstream, downstream]) = (bench.world(), bench.neighbours());
    let mut flux = vec![0.0; strip.rows * strip.columns];
    let [mut entering, mut next, mut leaving, mut last] = [(); 4].map(|()| vec![0.0; strip.rows]);
    let is_blocking = style == Style::Blocking;
    for (nth, &direction) in directions.iter().enumerate() {
        let (is_first, is_last) = (nth == 0, nth + 1 == directions.len());
        if let Some(peer) = upstream.filter(|_| is_blocking || is_first) {
            process(world, peer).receive_into(&mut entering[..]);
        }
        let receive = (
            upstream.filter(|_| !is_blocking && !is_last),
            0,
            &mut next[..],
        );
        let send = (
            downstream.filter(|_| !is_blocking && !is_first),
            0,
            &last[..],
        );
        exchange(world, style, [receive], [send], |poll| {
            let mut above = vec![0.0; strip.columns];
            for i in 0..strip.rows {
                if i % ROWS_BETWEEN_POLLS == 0 {
                    poll();
                }
                leaving[i] = sweep_row(strip, direction, i, entering[i], &mut above, &mut flux);
            }
        });
        if let Some(peer) = downstream.filter(|_| is_blocking || is_last) {
            process(world, peer).send(&leaving[..]);
        }
        std::mem::swap(&mut entering, &mut next);
        std::mem::swap(&mut leaving, &mut last);
    }
    flux
}

pub fn measure(bench: &Bench) {
    let strip = problem::medium(SIDE, bench.share(SIDE));
    let directions = problem::quadrant(DIRECTIONS, SIDE);
    let application = Application {
        name: "wavefront",
        size: format!("{SIDE}² cells"),
        steps: directions.len(),
        sent: bench.neighbours()[1].map_or(0, |_| 8 * SIDE),
        reset: &Vec::clear,
        answer: &|all: &Vec<f64>| digest(all),
        by_hand: &|all, style| *all = flux(bench, style, &strip, &directions),
        mdmp: &|all| *all = sweep::flux(bench.comm, &strip, &directions),
    };
    application.measure(bench, &mut Vec::new());
}
