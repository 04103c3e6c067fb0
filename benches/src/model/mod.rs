//! A model of weak scaling. It predicts; nothing here runs on more than two processes.
//!
//! A step takes `work + messages × latency + max(0, bytes / bandwidth − work that needs no message)`.

mod traffic;

use mdmp::Ghosts;
use mdmp::prelude::*;
use rustfft::num_complex::Complex64;

use crate::apps::cg::{matrix::Matrix, solver::solve};
use crate::apps::fft3d::transform::Transform;
use crate::apps::heat2d::step::advance;
use crate::exchange;
use crate::harness::{Bench, time};
use crate::sparse::multiply;
use traffic::{App, Traffic};

const RANKS: [usize; 5] = [10, 100, 1000, 10_000, 100_000];
/// A rank's cells, as on two ranks in the applications' benchmarks.
const HEAT: [usize; 2] = [256, 512];
const CG: usize = 38;
const FFT: [usize; 3] = [64, 64, 32];

/// The median seconds of the slower rank, for one of `steps` steps.
fn seconds(comm: &Comm, steps: usize, mut run: impl FnMut(usize)) -> f64 {
    let mut times = [(); 21].map(|()| {
        barrier!(comm);
        let began = comm.wtime();
        run(steps);
        (comm.wtime() - began) / steps as f64
    });
    allreduce!(comm, &mut times, op = Max);
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

/// One rank's computation in a step.
struct Work {
    app: App,
    cells: usize,
    seconds: f64,
    /// The part that may run while messages travel, if the cells that it works on need none.
    hiding: f64,
}

fn work(comm: &Comm) -> [Work; 3] {
    let alone = &comm.split(comm.rank(), 0);
    let (rows, n) = (HEAT[0], HEAT[1] + 2);
    let [mut u, mut v] = [(); 2].map(|()| vec![1.0; (rows + 2) * n]);
    let heat = seconds(comm, 20, |steps| {
        advance(alone, &mut u, &mut v, rows, n, steps as u32)
    });

    let a = Matrix::poisson(CG, 0..CG.pow(3));
    let ghosts = Ghosts::new(alone, 0..a.rows(), &[]).expect("one rank owns all");
    let (b, mut q) = (vec![1.0; a.rows()], vec![0.0; a.rows()]);
    let cg = seconds(comm, 10, |steps| {
        drop(solve(alone, &a, &ghosts, &b, 0.0, steps))
    });
    let product = seconds(comm, 1, |_| multiply(&a, 0..a.rows(), &b, &mut q));

    let mut transform = Transform::new(alone, FFT, false).expect("a plan");
    let [mut field, mut spectrum] = [(); 2].map(|()| vec![Complex64::ONE; transform.space.len()]);
    let fft = seconds(comm, 1, |_| transform.backward(&mut spectrum, &mut field));

    let work = |app, cells, seconds, hiding| Work {
        app,
        cells,
        seconds,
        hiding,
    };
    [
        work(App::Heat2d, HEAT.iter().product(), heat, heat),
        work(App::Cg, a.rows(), cg, product),
        // With many ranks its messages are too short to be sliced.
        work(App::Fft3d, field.len(), fft, 0.0),
    ]
}

pub fn predict(bench: &Bench) {
    let comm = bench.comm;
    let [latency, long] = [(1, 500), (1 << 17, 10)].map(|(len, steps)| {
        let (mut out, mut inbox) = (vec![1.0; len], vec![0.0; len]);
        seconds(comm, steps, |steps| {
            exchange::annotated(comm, &mut out, &mut inbox, steps)
        })
    });
    let (bandwidth, works) = (f64::from(1 << 20) / (long - latency), work(comm));
    if comm.rank() == 0 {
        traffic::check_against_traces();
        let case = "A MODEL of weak scaling";
        bench.say(format_args!("\n{case}"));
        let network = format!(
            "measured: {} and {:.1} GB/s",
            time(latency),
            bandwidth / 1e9
        );
        bench.verdict(case, &network, None);
        for (work, ranks) in works.iter().flat_map(|it| RANKS.map(|ranks| (it, ranks))) {
            let Traffic {
                messages,
                bytes,
                free,
            } = work.app.traffic(ranks, work.app.side(ranks * work.cells));
            let seconds = match work.app {
                App::Fft3d => work.seconds * ((ranks * work.cells) as f64).log(work.cells as f64),
                _ => work.seconds,
            };
            let exposed = (bytes as f64 / bandwidth - free * work.hiding).max(0.0);
            let efficiency = 100.0 * seconds / (seconds + messages as f64 * latency + exposed);
            let figure = format!(
                "{:?} on {ranks} ranks, {} of work, {messages} messages, {} kB: {efficiency:.0}% predicted",
                work.app,
                time(seconds),
                bytes / 1000
            );
            bench.verdict(case, &figure, None);
        }
    }
    barrier!(comm);
}
