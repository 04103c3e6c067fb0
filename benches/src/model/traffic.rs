//! What a rank in the middle receives in one step, worked out for any number of ranks, and checked
//! against the traces of real runs.

use std::collections::BTreeSet;
use std::ops::Range;

use mdmp::Ghosts;
use mdmp::prelude::*;
use rustfft::num_complex::Complex64;

use crate::apps::cg::{matrix::Matrix, solver::solve};
use crate::apps::fft3d::transform::Transform;
use crate::apps::heat2d::step::advance;
use crate::profile::with_variables;
use crate::sparse::needs_no_ghost;

#[derive(Clone, Copy, Debug)]
pub enum App {
    Heat2d,
    Cg,
    Fft3d,
}

pub struct Traffic {
    pub messages: usize,
    pub bytes: usize,
    /// The share of its cells that need no message.
    pub free: f64,
}

fn share(len: usize, rank: usize, ranks: usize) -> Range<usize> {
    len * rank / ranks..len * (rank + 1) / ranks
}

impl App {
    /// The side of the square or cube with about this many cells.
    pub fn side(self, cells: usize) -> usize {
        match self {
            Self::Heat2d => cells.isqrt(),
            Self::Cg | Self::Fft3d => (cells as f64).cbrt().round() as usize,
        }
    }

    pub fn traffic(self, ranks: usize, side: usize) -> Traffic {
        let cells = side.pow(3);
        match self {
            Self::Heat2d => Traffic {
                messages: 2,
                bytes: 2 * 8 * (side + 2),
                free: (1.0 - 2.0 * ranks as f64 / side as f64).max(0.0),
            },
            Self::Cg => {
                let a = Matrix::poisson(side, share(cells, Self::observer(ranks), ranks));
                let owner = |ghost: &usize| ((ghost + 1) * ranks - 1) / cells;
                let owners: BTreeSet<_> = a.ghosts.iter().map(owner).collect();
                let free = (0..a.rows()).filter(|&row| needs_no_ghost(&a, row));
                // Two sums, each by recursive doubling.
                let rounds = 2 * ranks.next_power_of_two().ilog2() as usize;
                Traffic {
                    messages: owners.len() + rounds,
                    bytes: 8 * (a.ghosts.len() + rounds),
                    free: free.count() as f64 / a.rows() as f64,
                }
            }
            Self::Fft3d => {
                // One transpose within a row of ranks, and one within a column.
                let rows = (1..=ranks.isqrt()).rfind(|&it| ranks.is_multiple_of(it));
                let teams = rows.map_or([1, ranks], |rows| [rows, ranks / rows]);
                let part = size_of::<Complex64>() * cells / ranks;
                Traffic {
                    messages: teams.iter().map(|team| team - 1).sum(),
                    bytes: teams.iter().map(|team| part / team * (team - 1)).sum(),
                    free: 0.0,
                }
            }
        }
    }

    /// A little off the middle, where a plane of the cube may begin.
    fn observer(ranks: usize) -> usize {
        ranks / 2 + 1
    }

    fn run(self, comm: &Comm, side: usize, steps: usize) {
        let ours = |len| share(len, comm.rank(), comm.size());
        match self {
            Self::Heat2d => {
                let (rows, n) = (ours(side).len(), side + 2);
                let [mut u, mut v] = [(); 2].map(|()| vec![1.0; (rows + 2) * n]);
                advance(comm, &mut u, &mut v, rows, n, steps as u32);
            }
            Self::Cg => {
                let a = Matrix::poisson(side, ours(side.pow(3)));
                let ghosts = Ghosts::new(comm, ours(side.pow(3)), &a.ghosts).expect("a plan");
                solve(comm, &a, &ghosts, &vec![1.0; a.rows()], 0.0, steps);
            }
            Self::Fft3d => {
                let mut transform = Transform::new(comm, [side; 3], false).expect("a plan");
                let mut field = vec![Complex64::ONE; transform.space.len()];
                let mut spectrum = vec![Complex64::ONE; transform.spectrum.len()];
                (0..steps).for_each(|_| transform.backward(&mut spectrum, &mut field));
            }
        }
    }

    /// The messages and the bytes that the observer receives in a run on threads, set-up included.
    fn count(self, ranks: usize, side: usize, steps: usize) -> [u64; 2] {
        let name = format!("mdmp-{}-{self:?}-{ranks}-{steps}.json", std::process::id());
        let path = std::env::temp_dir().join(name);
        let trace = path
            .to_str()
            .expect("the folder for temporary files has a plain name");
        with_variables(
            &[("MDMP_TRACE", trace), ("MDMP_SHARED_MEMORY", "0")],
            || mdmp::run_threads(ranks, |comm| self.run(comm, side, steps)),
        );
        let text = std::fs::read_to_string(&path).expect("the run wrote a trace");
        std::fs::remove_file(path).expect("the trace is this process's own");
        let trace: serde_json::Value = serde_json::from_str(&text).expect("a trace is JSON");
        let events = trace["traceEvents"].as_array().expect("a trace has events");
        let received = (events.iter())
            .filter(|it| it["cat"] == "receive" && it["pid"] == Self::observer(ranks))
            .filter_map(|it| it["args"]["bytes"].as_u64());
        [received.clone().count() as u64, received.sum()]
    }
}

/// Panics unless the formulas give what a further step adds to a trace.
pub fn check_against_traces() {
    for (app, side) in [(App::Heat2d, 128), (App::Cg, 16), (App::Fft3d, 16)] {
        for ranks in [8, 16, 64] {
            let [one, two] = [1, 2].map(|steps| app.count(ranks, side, steps));
            let Traffic {
                messages, bytes, ..
            } = app.traffic(ranks, side);
            assert_eq!(
                [two[0] - one[0], two[1] - one[1]],
                [messages as u64, bytes as u64],
                "the messages and bytes of {app:?} on {ranks} ranks, counted and by the model"
            );
        }
    }
}
