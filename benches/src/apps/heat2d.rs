//! `heat2d`.

#[path = "../../../examples/heat2d/step.rs"]
pub mod step;

use std::ops::Range;

use crate::application::Application;
use crate::harness::Bench;
use crate::stencil::Band;
use crate::stencil::by_hand::{Kernel, relax};
use step::{RATE, advance};

const SIDE: usize = 512;
const STEPS: usize = 80;

struct Heat;

impl Kernel for Heat {
    #[inline(never)]
    fn sweep(u: &[f64], v: &mut [f64], rows: Range<usize>, n: usize) {
        for i in rows {
            for j in 1..n - 1 {
                let k = i * n + j;
                v[k] = u[k] + RATE * (u[k - 1] + u[k + 1] + u[k - n] + u[k + n] - 4.0 * u[k]);
            }
        }
    }
}

pub fn measure(bench: &Bench) {
    let (comm, world) = (bench.comm, bench.world());
    let mut band = Band::in_a_chain(comm, bench.share(SIDE).len(), SIDE + 2);
    let application = Application {
        name: "heat2d",
        size: format!("{SIDE}² cells"),
        steps: STEPS,
        sent: band.sent(),
        reset: &|band: &mut Band| band.reset(comm.rank()),
        answer: &Band::answer,
        by_hand: &|band, style| relax::<Heat>(world, band, style, STEPS),
        mdmp: &|it| advance(comm, &mut it.u, &mut it.v, it.rows, it.n, STEPS as u32),
    };
    application.measure(bench, &mut band);
}
