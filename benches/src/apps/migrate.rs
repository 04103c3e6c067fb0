//! `migrate`, whose blocking form is the function that it moved from.

#[path = "../../../examples/migrate/after.rs"]
mod after;
#[path = "../../../examples/migrate/before.rs"]
mod before;

use mpi::topology::SimpleCommunicator;

use crate::application::Application;
use crate::by_hand::Style;
use crate::harness::Bench;
use crate::stencil::Band;
use crate::stencil::by_hand::{Flat, relax};

const ROWS: usize = 128;
const COLUMNS: usize = 4096;
const STEPS: usize = 20;

type Step = fn(&SimpleCommunicator, &mut [f64], &mut [f64], usize);

pub fn measure(bench: &Bench) {
    let (comm, world) = (bench.comm, &SimpleCommunicator::world());
    let mut band = Band::in_a_chain(comm, ROWS, COLUMNS);
    let repeat = |band: &mut Band, step: Step| {
        for _ in 0..STEPS {
            std::hint::black_box(step)(world, &mut band.u, &mut band.v, band.n);
            std::mem::swap(&mut band.u, &mut band.v);
        }
    };
    let application = Application {
        name: "migrate",
        size: format!("{ROWS} × {COLUMNS} cells a rank"),
        steps: STEPS,
        sent: band.sent(),
        reset: &|band: &mut Band| band.reset(comm.rank()),
        answer: &Band::answer,
        by_hand: &|band, style| match style {
            Style::Blocking => repeat(band, before::relax),
            _ => relax::<Flat>(world, band, style, STEPS),
        },
        mdmp: &|band| repeat(band, after::relax),
    };
    application.measure(bench, &mut band);
}
