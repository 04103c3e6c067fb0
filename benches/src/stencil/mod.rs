//! A five-point stencil on a band of rows, with a halo row above and below.

#[cfg(feature = "mpi")]
pub mod by_hand;

use std::hint::black_box;

use mdmp::prelude::*;
use ndarray::ArrayViewMut2;

use crate::harness::{Bench, Job, digest};

const ROWS: usize = 256;
const COLUMNS: usize = 32_768;
const STEPS: usize = 4;

pub struct Band {
    pub u: Vec<f64>,
    pub v: Vec<f64>,
    pub rows: usize,
    pub n: usize,
    up: Option<usize>,
    down: Option<usize>,
}

impl Band {
    /// The ranks form a ring, so that each has two halos to exchange. One rank alone has none.
    pub fn new(comm: &Comm, rows: usize, n: usize) -> Self {
        let (rank, size) = (comm.rank(), comm.size());
        let neighbour = |offset| (size > 1).then_some((rank + offset) % size);
        let cells = vec![0.0; (rows + 2) * n];
        // Keeps the compiler from specialising one variant for the sizes.
        black_box(Self {
            u: cells.clone(),
            v: cells,
            rows,
            n,
            up: neighbour(size - 1),
            down: neighbour(1),
        })
    }

    /// The first rank and the last have one neighbour each.
    #[cfg(feature = "mpi")]
    pub fn in_a_chain(comm: &Comm, rows: usize, n: usize) -> Self {
        let ring = Self::new(comm, rows, n);
        Self {
            up: ring.up.filter(|&up| up < comm.rank()),
            down: ring.down.filter(|&down| down > comm.rank()),
            ..ring
        }
    }

    /// The bytes that it sends in a step.
    #[cfg(feature = "mpi")]
    pub fn sent(&self) -> usize {
        8 * self.n * [self.up, self.down].iter().flatten().count()
    }

    pub fn reset(&mut self, rank: usize) {
        for (i, (u, v)) in self
            .u
            .chunks_mut(self.n)
            .zip(self.v.chunks_mut(self.n))
            .enumerate()
        {
            u.fill(((i + 3 * rank) % 7) as f64);
            v.fill(1.0);
        }
    }

    pub fn answer(&self) -> u64 {
        digest(&self.u[self.n..(self.rows + 1) * self.n])
    }

    pub fn annotated(&mut self, comm: &Comm, steps: usize) {
        relax(
            comm,
            &mut self.u,
            &mut self.v,
            self.rows,
            self.n,
            [self.up, self.down],
            steps,
        );
    }

    fn with_ndarray(
        &mut self,
        comm: &Comm,
        relax: for<'a> fn(&Comm, Grid<'a>, Grid<'a>, [Option<usize>; 2]),
    ) {
        let shape = (self.rows + 2, self.n);
        let [u, v] = [&mut self.u, &mut self.v]
            .map(|cells| Grid::from_shape(shape, cells).expect("the shape fits"));
        relax(comm, u, v, [self.up, self.down]);
    }

    fn without_messages(&mut self) {
        compute(&mut self.u, &mut self.v, self.rows, self.n);
    }
}

type Grid<'a> = ArrayViewMut2<'a, f64>;

#[inline(never)]
#[mdmp::distributed]
fn relax(
    comm: &Comm,
    u: &mut Vec<f64>,
    v: &mut Vec<f64>,
    rows: usize,
    n: usize,
    peers: [Option<usize>; 2],
    steps: usize,
) {
    let [up, down] = peers;
    for _ in 0..steps {
        send!(comm, &u[n..2 * n], to = up, tag = 0);
        send!(comm, &u[rows * n..(rows + 1) * n], to = down, tag = 1);
        recv!(comm, &mut u[..n], from = up, tag = 1);
        recv!(comm, &mut u[(rows + 1) * n..], from = down, tag = 0);
        for i in any_order(1..=rows) {
            for j in 1..n - 1 {
                let k = i * n + j;
                v[k] = 0.25 * (u[k - 1] + u[k + 1] + u[k - n] + u[k + n]);
            }
        }
        std::mem::swap(u, v);
    }
}

/// `relax` as it would be without mdmp.
#[inline(never)]
fn compute(u: &mut Vec<f64>, v: &mut Vec<f64>, rows: usize, n: usize) {
    for _ in 0..STEPS {
        for i in 1..=rows {
            for j in 1..n - 1 {
                let k = i * n + j;
                v[k] = 0.25 * (u[k - 1] + u[k + 1] + u[k - n] + u[k + n]);
            }
        }
        std::mem::swap(u, v);
    }
}

#[inline(never)]
#[mdmp::distributed]
fn relax_ndarray<'a>(comm: &Comm, mut u: Grid<'a>, mut v: Grid<'a>, peers: [Option<usize>; 2]) {
    let ([up, down], rows, n) = (peers, u.nrows() - 2, u.ncols());
    for _ in 0..STEPS {
        send!(comm, &u.row(1), to = up, tag = 0);
        send!(comm, &u.row(rows), to = down, tag = 1);
        recv!(comm, &mut u.row_mut(0), from = up, tag = 1);
        recv!(comm, &mut u.row_mut(rows + 1), from = down, tag = 0);
        for i in any_order(1..=rows) {
            for j in 1..n - 1 {
                v[[i, j]] = 0.25 * (u[[i, j - 1]] + u[[i, j + 1]] + u[[i - 1, j]] + u[[i + 1, j]]);
            }
        }
        std::mem::swap(&mut u, &mut v);
    }
}

#[inline(never)]
fn compute_ndarray<'a>(_: &Comm, mut u: Grid<'a>, mut v: Grid<'a>, _: [Option<usize>; 2]) {
    let (rows, n) = (u.nrows() - 2, u.ncols());
    for _ in 0..STEPS {
        for i in 1..=rows {
            for j in 1..n - 1 {
                v[[i, j]] = 0.25 * (u[[i, j - 1]] + u[[i, j + 1]] + u[[i - 1, j]] + u[[i + 1, j]]);
            }
        }
        std::mem::swap(&mut u, &mut v);
    }
}

#[cfg(not(feature = "mpi"))]
pub fn serial(bench: &Bench) {
    let comm = bench.comm;
    let times = bench.compare(
        &mut Band::new(comm, ROWS, COLUMNS),
        &Job {
            title: format!("Stencil, {ROWS} × {COLUMNS} f64, a step"),
            steps: STEPS,
            repeats: 41,
            seconds: 15.0,
            reset: &|band| band.reset(0),
            answer: &Band::answer,
            variants: &[
                ("without mdmp", &Band::without_messages),
                ("mdmp", &|band| band.annotated(comm, STEPS)),
                ("ndarray without mdmp", &|band| {
                    band.with_ndarray(comm, compute_ndarray)
                }),
                ("mdmp with ndarray", &|band| {
                    band.with_ndarray(comm, relax_ndarray)
                }),
            ],
            partial: &[],
        },
    );
    times.ratio("mdmp", "without mdmp", Some(1.02));
    times.ratio("mdmp with ndarray", "ndarray without mdmp", Some(1.02));
}

#[cfg(feature = "mpi")]
pub fn parallel(bench: &Bench) {
    use crate::by_hand::Style;
    use crate::harness::{Setting, Variant};
    use by_hand::{Flat, Indexed, relax};

    if bench.setting == Setting::Rate {
        return print_balanced_rate(bench.comm);
    }
    let (comm, world) = (bench.comm, bench.world());
    let mut band = Band::new(comm, ROWS, COLUMNS);
    let mut compare = |form: &str, variants: &[Variant<'_, Band>], alone: &dyn Fn(&mut Band)| {
        let job = Job {
            title: format!("Stencil{form}, {ROWS} × {COLUMNS} f64 and two halos a rank, a step"),
            steps: STEPS,
            repeats: 31,
            seconds: 15.0,
            reset: &|band: &mut Band| band.reset(comm.rank()),
            answer: &Band::answer,
            variants,
            partial: &[("computation alone", alone)],
        };
        let times = bench.compare(&mut band, &job);
        times.ratio(
            "mdmp",
            times.best(&["blocking", "nonblocking", "polled"]),
            Some(1.03),
        );
        if bench.setting != Setting::Shared {
            times.ratio("blocking", "mdmp", None);
            times.ratio("nonblocking", "mdmp", None);
        }
    };
    compare(
        "",
        &[
            ("blocking", &|band| {
                relax::<Flat>(world, band, Style::Blocking, STEPS)
            }),
            ("nonblocking", &|band| {
                relax::<Flat>(world, band, Style::Nonblocking, STEPS)
            }),
            ("polled", &|band| {
                relax::<Flat>(world, band, Style::Polled, STEPS)
            }),
            ("mdmp", &|band| band.annotated(comm, STEPS)),
        ],
        &Band::without_messages,
    );
    compare(
        " on ndarray",
        &[
            ("blocking", &|band| {
                relax::<Indexed>(world, band, Style::Blocking, STEPS)
            }),
            ("nonblocking", &|band| {
                relax::<Indexed>(world, band, Style::Nonblocking, STEPS)
            }),
            ("polled", &|band| {
                relax::<Indexed>(world, band, Style::Polled, STEPS)
            }),
            ("mdmp", &|band| band.with_ndarray(comm, relax_ndarray)),
        ],
        &|band| band.with_ndarray(comm, compute_ndarray),
    );
}

#[cfg(feature = "mpi")]
pub fn print_balanced_rate(comm: &Comm) {
    let mut band = Band::new(comm, ROWS, COLUMNS);
    let (sent, reset) = (band.sent(), |band: &mut Band| band.reset(0));
    crate::link::print_shape(comm, sent, STEPS, &mut band, reset, Band::without_messages);
}
