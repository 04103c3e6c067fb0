//! `fft3d`: a transform forward and one back.

#[path = "../../../examples/fft3d/transform.rs"]
pub mod transform;

use std::ops::Range;

use mpi::request::scope;
use mpi::topology::{Color, SimpleCommunicator};
use mpi::traits::{Communicator, CommunicatorCollectives, Destination, Source};
use rustfft::FftDirection;
use rustfft::num_complex::Complex64;

use crate::application::Application;
use crate::by_hand::{Style, process};
use crate::harness::{Bench, digest};
use transform::{Lines, Transform};

const N: usize = 64;
const STEPS: usize = 2;
/// The expert sends each of this many slices while it transforms the next.
const SLICES: usize = 8;

/// One side of a transpose, whose lines have `N` cells.
#[derive(Clone, Copy)]
struct Pencils {
    /// The rank's cells along the axis that is whole on the other side, and their stride.
    across: usize,
    stride: usize,
    /// The stride of the third axis, which the transpose leaves alone.
    layer: usize,
}

impl Pencils {
    fn transform(self, lines: &mut Lines, cells: &mut [Complex64], layers: Range<usize>) {
        if self.layer > self.stride {
            return lines.transform(&mut cells[layers.start * self.layer..layers.end * self.layer]);
        }
        for plane in cells.chunks_exact_mut(self.stride) {
            lines.transform(&mut plane[layers.start * N..layers.end * N]);
        }
    }
}

/// A transpose within one row or column of ranks.
struct Swap<'a> {
    team: &'a SimpleCommunicator,
    layers: usize,
    from: Pencils,
    to: Pencils,
}

impl Swap<'_> {
    fn reversed(&self) -> Self {
        Self {
            from: self.to,
            to: self.from,
            ..*self
        }
    }

    fn pack(&self, source: &[Complex64], layers: Range<usize>, peer: usize, out: &mut [Complex64]) {
        let (from, len) = (self.from, self.to.across);
        for (layer, out) in layers.zip(out.chunks_exact_mut(from.across * len)) {
            for (i, out) in out.chunks_exact_mut(len).enumerate() {
                out.copy_from_slice(
                    &source[layer * from.layer + i * from.stride + peer * len..][..len],
                );
            }
        }
    }

    /// Turns the rows from `peer`, which lie as `from` says, into columns, in tiles.
    fn turn(
        &self,
        rows: &[Complex64],
        from: Pencils,
        layers: Range<usize>,
        peer: usize,
        to: &mut [Complex64],
    ) {
        const TILE: usize = 4;
        let (len, first) = (self.to.across, peer * from.across);
        for (nth, layer) in layers.enumerate() {
            let (rows, to) = (
                &rows[nth * from.layer..],
                &mut to[layer * self.to.layer + first..],
            );
            let tiled = from.across - from.across % TILE;
            for i in (0..tiled).step_by(TILE) {
                let tile: [_; TILE] =
                    std::array::from_fn(|k| &rows[(i + k) * from.stride..][..len]);
                for j in 0..len {
                    to[j * self.to.stride + i..][..TILE].copy_from_slice(&tile.map(|row| row[j]));
                }
            }
            for (i, j) in (tiled..from.across).flat_map(|i| (0..len).map(move |j| (i, j))) {
                to[j * self.to.stride + i] = rows[i * from.stride + j];
            }
        }
    }

    /// Transposes, between transforms of the source's lines and of the destination's.
    fn run(
        &self,
        style: Style,
        [out, inbox]: &mut [Vec<Complex64>; 2],
        (source, mut before): (&mut [Complex64], Option<&mut Lines>),
        (destination, mut after): (&mut [Complex64], Option<&mut Lines>),
    ) {
        let (rank, ranks) = (self.team.rank() as usize, self.team.size() as usize);
        let packed = Pencils {
            stride: self.to.across,
            layer: self.from.across * self.to.across,
            ..self.from
        };
        if style == Style::Blocking && ranks > 1 {
            let (all, len) = (0..self.layers, self.layers * packed.layer);
            before.into_iter().for_each(|it| it.transform(source));
            for (peer, out) in out.chunks_exact_mut(len).enumerate() {
                self.pack(source, all.clone(), peer, out);
            }
            self.team.all_to_all_into(doubles(out), doubles(inbox));
            for (peer, rows) in inbox.chunks_exact(len).enumerate() {
                self.turn(rows, packed, all.clone(), peer, destination);
            }
            return after.into_iter().for_each(|it| it.transform(destination));
        }
        let thickness = (self.layers / SLICES).max(1);
        let slices = (0..self.layers)
            .step_by(thickness)
            .map(|it| it..it + thickness);
        let peers = (1..ranks).map(|distance| (rank + distance) % ranks);
        let messages = slices.clone().flat_map(|_| peers.clone());
        let len = thickness * packed.layer;
        scope(|scope| {
            let post = |(peer, room)| {
                process(self.team, peer).immediate_receive_into(scope, doubles(room))
            };
            let receives: Vec<_> = messages
                .zip(inbox.chunks_exact_mut(len))
                .map(post)
                .collect();
            let (mut sends, mut out) = (Vec::new(), out.chunks_exact_mut(len));
            for layers in slices.clone() {
                if let Some(before) = &mut before {
                    self.from.transform(before, source, layers.clone());
                }
                for (peer, out) in peers.clone().zip(&mut out) {
                    self.pack(source, layers.clone(), peer, out);
                    sends.push(process(self.team, peer).immediate_send(scope, &*doubles(out)));
                }
                let own = &source[layers.start * self.from.layer + rank * self.to.across..];
                self.turn(own, self.from, layers, rank, destination);
                if style == Style::Polled
                    && let Some(last) = sends.pop()
                {
                    sends.extend(last.test().err());
                }
            }
            let mut receives = receives.into_iter();
            for layers in slices {
                for (peer, receive) in peers.clone().zip(&mut receives) {
                    let rows = bytemuck::cast_slice(receive.wait_for_data());
                    self.turn(rows, packed, layers.clone(), peer, destination);
                }
                if let Some(after) = &mut after {
                    self.to.transform(after, destination, layers);
                }
            }
            sends.into_iter().for_each(|it| it.wait_without_status());
        });
    }
}

fn doubles(cells: &mut [Complex64]) -> &mut [f64] {
    bytemuck::cast_slice_mut(cells)
}

struct Fields {
    transform: Transform,
    field: Vec<Complex64>,
    spectrum: Vec<Complex64>,
    y_pencils: Vec<Complex64>,
    messages: [Vec<Complex64>; 2],
    /// Two of each direction, since a transpose uses two at once.
    lines: [[Lines; 2]; 2],
}

fn by_hand([x_to_y, y_to_z]: &[Swap<'_>; 2], style: Style, it: &mut Fields) {
    let ([[a, b], [c, d]], messages) = (&mut it.lines, &mut it.messages);
    let (x, y, z) = (&mut it.field, &mut it.y_pencils, &mut it.spectrum);
    x_to_y.run(style, messages, (x, Some(a)), (y, None));
    y_to_z.run(style, messages, (y, Some(a)), (z, Some(b)));
    y_to_z
        .reversed()
        .run(style, messages, (z, Some(c)), (y, Some(d)));
    x_to_y
        .reversed()
        .run(style, messages, (y, None), (x, Some(c)));
}

pub fn measure(bench: &Bench) {
    let (comm, world) = (bench.comm, bench.world());
    let transform = Transform::new(comm, [N; 3], false).expect("a plan");
    let [_, rows, columns] = transform.space.parts().expect("pencils are blocks");
    if !N.is_multiple_of(rows) || !N.is_multiple_of(columns) {
        return bench.skip("fft3d", "the baseline needs a power of two of ranks");
    }
    let [column, row] = [comm.rank() % columns, comm.rank() / columns].map(|colour| {
        let team = world.split_by_color(Color::with_value(colour as i32));
        team.expect("every rank has a colour")
    });
    let (n_rows, n_columns) = (N / rows, N / columns);
    let pencils = |across, stride, layer| Pencils {
        across,
        stride,
        layer,
    };
    let (in_planes, across_planes) = (
        pencils(n_rows, N, n_rows * N),
        pencils(n_columns, n_rows * N, N),
    );
    let swap = |team, layers, side| Swap {
        team,
        layers,
        from: side,
        to: side,
    };
    let swaps = [
        swap(&column, n_columns, in_planes),
        swap(&row, n_rows, across_planes),
    ];

    let cells = transform.space.indices();
    let wave = |[i, j, k]: [isize; 3]| Complex64::cis((i * i + 3 * j * k + k) as f64);
    let start: Vec<_> = cells.map(wave).collect();
    let leaving = |ranks: usize| size_of_val(&start[..]) / ranks * (ranks - 1);
    let application = Application {
        name: "fft3d",
        size: format!("{N}³ cells"),
        steps: STEPS,
        sent: 2 * (leaving(rows) + leaving(columns)),
        reset: &|it: &mut Fields| it.field.copy_from_slice(&start),
        answer: &|it| {
            digest(bytemuck::cast_slice::<_, f64>(
                &[&it.field[..], &it.spectrum].concat(),
            ))
        },
        by_hand: &|it, style| (0..STEPS).for_each(|_| by_hand(&swaps, style, it)),
        mdmp: &|it| {
            for _ in 0..STEPS {
                it.transform.forward(&mut it.field, &mut it.spectrum);
                it.transform.backward(&mut it.spectrum, &mut it.field);
            }
        },
    };
    let mut fields = Fields {
        transform,
        field: start.clone(),
        spectrum: start.clone(),
        y_pencils: start.clone(),
        messages: [start.clone(), start.clone()],
        lines: [FftDirection::Inverse, FftDirection::Forward]
            .map(|way| [(); 2].map(|()| Lines::new(N, way))),
    };
    application.measure(bench, &mut fields);
}
