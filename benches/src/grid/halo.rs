//! Six faces of a periodic cube: by a plan, packed by hand, and as MPI datatypes.

use mdmp::grid::{Halo, Layout};
use mdmp::prelude::*;
use mpi::request::scope;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, Destination, Source};

use super::datatypes::{Subarray, Swap, swap_all};
use super::{N, fill, halved};
use crate::harness::{Bench, Job, digest};

/// One rank's array, with a halo one cell wide, as a program without mdmp sees it.
pub struct Block {
    /// The owned cells along each axis.
    extents: [usize; 3],
    strides: [usize; 3],
    /// The axis along which the other rank lies, on both sides.
    divided: usize,
    out: [Vec<f64>; 2],
    inbox: [Vec<f64>; 2],
}

impl Block {
    pub fn new(grid: &Layout<3>, divided: usize) -> Self {
        let extents = grid.owned().map(|it| it.len());
        let faces =
            || [(); 2].map(|()| vec![0.0; extents.iter().product::<usize>() / extents[divided]]);
        Self {
            extents,
            strides: grid.strides(),
            divided,
            out: faces(),
            inbox: faces(),
        }
    }

    /// For each direction along `axis`, the layer that is sent and the one that it fills.
    fn layers(&self, axis: usize) -> [(usize, usize); 2] {
        let n = self.extents[axis];
        [(1, n + 1), (n, 0)]
    }

    /// Calls `each` with where each row of the layer 0 across axis 0 or 1 begins.
    fn rows(&self, axis: usize) -> impl Iterator<Item = usize> + use<> {
        let stride = self.strides[1 - axis];
        (1..=self.extents[1 - axis]).map(move |row| row * stride + 1)
    }

    /// Calls `each` with every owned row and its two halo cells.
    fn for_each_row(&self, cells: &mut [f64], mut each: impl FnMut(&mut [f64])) {
        let ([nx, ny, _], [plane, row, _]) = (self.extents, self.strides);
        for plane in cells.chunks_exact_mut(plane).skip(1).take(nx) {
            plane
                .chunks_exact_mut(row)
                .skip(1)
                .take(ny)
                .for_each(&mut each);
        }
    }

    fn wrap(&self, cells: &mut [f64], axis: usize) {
        let n = self.extents[2];
        if axis == 2 {
            return self.for_each_row(cells, |row| (row[0], row[n + 1]) = (row[n], row[1]));
        }
        for (from, to) in self
            .layers(axis)
            .map(|(from, to)| (from * self.strides[axis], to * self.strides[axis]))
        {
            self.rows(axis)
                .for_each(|row| cells.copy_within(from + row..from + row + n, to + row));
        }
    }

    fn pack(&mut self, cells: &mut [f64]) {
        let (axis, n, mut out) = (self.divided, self.extents[2], std::mem::take(&mut self.out));
        if axis == 2 {
            let ([low, high], mut at) = (&mut out, 0);
            self.for_each_row(cells, |row| {
                (low[at], high[at], at) = (row[1], row[n], at + 1)
            });
        } else {
            for (out, (layer, _)) in out.iter_mut().zip(self.layers(axis)) {
                for (out, row) in out.chunks_exact_mut(n).zip(self.rows(axis)) {
                    out.copy_from_slice(&cells[layer * self.strides[axis] + row..][..n]);
                }
            }
        }
        self.out = out;
    }

    fn unpack(&self, cells: &mut [f64]) {
        let (axis, n) = (self.divided, self.extents[2]);
        if axis == 2 {
            let ([low, high], mut at) = (&self.inbox, 0);
            return self.for_each_row(cells, |row| {
                (row[0], row[n + 1], at) = (high[at], low[at], at + 1)
            });
        }
        for (inbox, (_, layer)) in self.inbox.iter().zip(self.layers(axis)) {
            for (inbox, row) in inbox.chunks_exact(n).zip(self.rows(axis)) {
                cells[layer * self.strides[axis] + row..][..n].copy_from_slice(inbox);
            }
        }
    }

    fn wrap_the_rest(&self, cells: &mut [f64]) {
        (0..3)
            .filter(|&axis| axis != self.divided)
            .for_each(|axis| self.wrap(cells, axis));
    }

    /// Meanwhile shows `work` the array and a way to poll.
    pub fn exchange(
        &mut self,
        world: &SimpleCommunicator,
        cells: &mut [f64],
        work: impl FnOnce(&[f64], &mut dyn FnMut()),
    ) {
        let peer = world.process_at_rank(world.rank() ^ 1);
        self.pack(cells);
        let mut inbox = std::mem::take(&mut self.inbox);
        scope(|scope| {
            let receives = inbox
                .each_mut()
                .map(|inbox| peer.immediate_receive_into(scope, &mut inbox[..]));
            let sends = self
                .out
                .each_ref()
                .map(|out| peer.immediate_send(scope, &out[..]));
            let mut requests = [receives.map(Some), sends.map(Some)];
            self.wrap_the_rest(cells);
            work(cells, &mut || {
                // One call that finds nothing has advanced them all.
                for slot in requests.as_flattened_mut() {
                    *slot = slot.take().and_then(|request| request.test().err());
                    if slot.is_some() {
                        break;
                    }
                }
            });
            requests
                .into_iter()
                .flatten()
                .flatten()
                .for_each(|request| request.wait_without_status());
        });
        self.inbox = inbox;
        self.unpack(cells);
    }

    fn swaps(&self, world: &SimpleCommunicator) -> [Swap; 2] {
        let layer = |at: usize| {
            let (mut start, mut extents) = ([1; 3], self.extents);
            (start[self.divided], extents[self.divided]) = (at, 1);
            Subarray::new(self.extents.map(|n| n + 2), start, extents)
        };
        self.layers(self.divided).map(|(face, halo)| Swap {
            peer: world.rank() ^ 1,
            face: layer(face),
            halo: layer(halo),
        })
    }
}

fn measure(bench: &Bench, n: usize, divided: usize) {
    let (comm, world) = (bench.comm, bench.world());
    let grid = Layout::builder(comm, [n; 3])
        .parts(halved(divided))
        .halo([1; 3])
        .periodic([true; 3]);
    let grid = grid.build().expect("a layout");
    let halo = Halo::<f64>::builder(&grid)
        .faces_only()
        .build()
        .expect("a plan");
    let block = Block::new(&grid, divided);
    let swaps = block.swaps(world);
    let mut start = vec![0.0; grid.len()];
    fill(&grid, &mut start);
    let steps = 16 * (N / n).pow(2);
    let job = Job {
        title: format!("Halo of six faces, {n}³ f64, periodic, divided along axis {divided}"),
        steps,
        repeats: 15,
        seconds: 0.0,
        reset: &|(cells, _): &mut (Vec<f64>, Block)| cells.copy_from_slice(&start),
        answer: &|(cells, _)| digest(cells),
        variants: &[
            ("packed by hand", &|(cells, block)| {
                (0..steps).for_each(|_| block.exchange(world, cells, |_, _| ()))
            }),
            // Its own faces go by hand, which is faster than sending them to itself.
            ("MPI datatypes", &|(cells, block)| {
                for _ in 0..steps {
                    swap_all(world, cells, &swaps);
                    block.wrap_the_rest(cells);
                }
            }),
            ("mdmp", &|(cells, _)| {
                for _ in 0..steps {
                    exchange!(halo, &mut *cells);
                }
            }),
        ],
        partial: &[],
    };
    let times = bench.compare(&mut (start.clone(), block), &job);
    times.ratio(
        "mdmp",
        times.best(&["packed by hand", "MPI datatypes"]),
        (n == N).then_some(1.05),
    );
}

/// Slabs with no halo along the other axes, whose faces MPI can send as they lie. A face that has not changed is
/// still in its reader's cache, which favours MPI's single copy.
fn contiguous(bench: &Bench, is_rewritten: bool) {
    const FACE: usize = 256 * 256;
    const STEPS: usize = 40;
    let (comm, world) = (bench.comm, bench.world());
    let grid = Layout::builder(comm, [16, 256, 256])
        .slabs(0)
        .halo([1, 0, 0])
        .periodic([true; 3]);
    let grid = grid.build().expect("a layout");
    let (halo, mut start) = (
        Halo::<f64>::new(&grid).expect("a plan"),
        vec![0.0; grid.len()],
    );
    fill(&grid, &mut start);
    let rewrite = |cells: &mut [f64]| {
        for face in [1, 8].into_iter().filter(|_| is_rewritten) {
            cells[face * FACE..][..FACE]
                .iter_mut()
                .for_each(|it| *it += 1.0);
        }
    };
    let by_hand = |cells: &mut [f64]| {
        let peer = world.process_at_rank(world.rank() ^ 1);
        let (low, rest) = cells.split_at_mut(FACE);
        let (owned, high) = rest.split_at_mut(8 * FACE);
        scope(|scope| {
            let receives = [high, low].map(|it| peer.immediate_receive_into(scope, it));
            let sends =
                [&owned[..FACE], &owned[7 * FACE..]].map(|it| peer.immediate_send(scope, it));
            (receives.into_iter().chain(sends)).for_each(|it| it.wait_without_status());
        });
    };
    let state = if is_rewritten {
        "rewritten"
    } else {
        "unchanged"
    };
    let job = Job {
        title: format!("Halo of two contiguous faces of 512 KiB, {state} between exchanges"),
        steps: STEPS,
        repeats: 31,
        seconds: 0.0,
        reset: &|cells: &mut Vec<f64>| cells.copy_from_slice(&start),
        answer: &|cells| digest(cells),
        variants: &[
            ("plain MPI", &|cells| {
                for _ in 0..STEPS {
                    rewrite(cells);
                    by_hand(cells);
                }
            }),
            ("mdmp", &|cells| {
                for _ in 0..STEPS {
                    rewrite(cells);
                    exchange!(halo, &mut *cells);
                }
            }),
        ],
        partial: &[],
    };
    bench
        .compare(&mut start.clone(), &job)
        .ratio("mdmp", "plain MPI", Some(1.0));
}

pub fn six_faces(bench: &Bench) {
    (0..3).for_each(|axis| measure(bench, N, axis));
    measure(bench, 32, 0);
    contiguous(bench, false);
    contiguous(bench, true);
}
