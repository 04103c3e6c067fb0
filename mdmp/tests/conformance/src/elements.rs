//! Elements beyond numbers and structs, and structs that worker threads share.

use std::marker::PhantomData;

use bytemuck::TransparentWrapper;
use glam::{DVec3, Mat3, Vec3A};
use mdmp::grid::{Halo, Layout, Transpose};
use mdmp::prelude::*;
use mdmp::{Confined, Element, Hints, Plain};
use nalgebra::{Matrix2x3, Point2, Vector3};
use rayon::prelude::*;

use crate::harness::{Case, LARGE, case, ring};

pub fn cases() -> Vec<Case> {
    vec![
        case!(each_kind_travels),
        case!(an_enum_with_no_zero_is_never_zero),
        case!(vectors_reduce_number_by_number),
        case!(workers_share_a_struct),
        case!(a_heap_holds_no_such_variant).fails_with(&["no valid", "Species"]),
        case!(a_number_is_no_variant).fails_with(&["no valid", "Species"]),
        case!(a_number_is_no_char).fails_with(&["no valid char"]),
        case!(a_worker_communicates)
            .fails_with(&["elements.rs:", "a worker thread uses a confined"]),
    ]
}

#[derive(Clone, Copy, Debug, PartialEq, Element)]
#[repr(i16)]
pub enum Species {
    Electron = -1,
    Proton = 1,
    Alpha = 300,
}

#[derive(Clone, Copy, Debug, PartialEq, Element)]
enum Side {
    Left,
    Right,
}

#[derive(Clone, Copy, Debug, PartialEq, Element)]
struct Id<T: Copy>(u32, PhantomData<T>);

#[derive(Clone, Copy, Debug, PartialEq, Element)]
struct Body {
    at: Vector3<f64>,
    spin: Vec3A,
    kind: Species,
    other: Plain<std::num::Wrapping<u32>>,
}

fn passes_round<T: Element + PartialEq>(comm: &Comm, of: impl Fn(u8) -> T) {
    let (left, right) = ring(comm);
    for len in [1, LARGE] {
        let mut got = vec![of(99); len];
        send!(comm, &vec![of(comm.rank() as u8); len], to = right);
        recv!(comm, &mut got, from = left);
        assert!(got == vec![of(left as u8); len]);
    }
}

fn each_kind_travels(comm: &Comm) {
    let species = |n: u8| [Species::Electron, Species::Proton, Species::Alpha][usize::from(n % 3)];
    passes_round(comm, |n| ['a', 'é', '🦀'][usize::from(n % 3)]);
    passes_round(comm, species);
    passes_round(comm, |n| if n % 2 == 0 { Side::Left } else { Side::Right });
    passes_round(comm, |n| (n,));
    passes_round(comm, |n| {
        (
            n,
            2.5,
            species(n),
            'x',
            n,
            n,
            n,
            true,
            n,
            n,
            n,
            i64::from(n),
        )
    });
    passes_round(comm, |n| Id::<f32>(n.into(), PhantomData));
    passes_round(comm, |n| Mat3::from_cols_array(&[n.into(); 9]));
    passes_round(comm, |n| Point2::new(n, 7));
    passes_round(comm, |n| Body {
        at: Vector3::new(1.0, 2.0, n.into()),
        spin: Vec3A::splat(n.into()),
        kind: species(n),
        other: Plain(std::num::Wrapping(n.into())),
    });
    let mut foreign = [std::num::Wrapping(comm.rank()); 3];
    bcast!(comm, Plain::wrap_slice_mut(&mut foreign), root = 0);
    assert_eq!(foreign, [std::num::Wrapping(0); 3]);
}

fn an_enum_with_no_zero_is_never_zero(comm: &Comm) {
    let request = comm
        .bcast_init::<(u8, [Species; 2])>(3, 0, &Hints::new())
        .unwrap();
    assert_eq!(request.output(), [(0, [Species::Electron; 2]); 3]);

    let [x, y] = [0, 1].map(|axis| {
        Layout::builder(comm, [400, 400])
            .pencils(axis)
            .halo([1, 1])
            .build()
            .unwrap()
    });
    let plan = Transpose::<Species>::new(&x, &y).unwrap();
    let mut cells = vec![Species::Proton; y.len()];
    plan.start(&vec![Species::Alpha; x.len()])
        .finish(&mut cells);
    assert!(y.indices().all(|at| cells[y.offset(at)] == Species::Alpha));
}

fn vectors_reduce_number_by_number(comm: &Comm) {
    let (rank, size) = (comm.rank() as f64, comm.size() as f64);
    let (mut force, mut corners) = (
        DVec3::new(1.0, rank, 0.0),
        vec![Matrix2x3::new(rank, -rank, 0.0, 1.0, 2.0, 3.0); 2],
    );
    allreduce!(comm, &mut force, op = Sum);
    allreduce!(comm, &mut corners, op = Max);
    assert_eq!(force, DVec3::new(size, size * (size - 1.0) / 2.0, 0.0));
    assert_eq!(
        corners,
        [Matrix2x3::new(size - 1.0, 0.0, 0.0, 1.0, 2.0, 3.0); 2]
    );
}

struct Sim<'a> {
    comm: Confined<&'a Comm>,
    halo: Confined<Halo<f64>>,
    grid: Layout<1>,
    u: Vec<f64>,
}

#[mdmp::distributed]
impl Sim<'_> {
    fn slope(&self, i: isize) -> f64 {
        (self.u[self.grid.offset([i + 1])] - self.u[self.grid.offset([i])]).abs()
    }

    fn variation(&mut self) -> f64 {
        exchange!(self.halo, &mut self.u);
        let [cells] = self.grid.owned();
        let mut sum: f64 = cells.into_par_iter().map(|i| self.slope(i)).sum();
        allreduce!(self.comm, &mut sum, op = Sum);
        sum
    }
}

fn workers_share_a_struct(comm: &Comm) {
    let grid = Layout::builder(comm, [100])
        .halo([1])
        .periodic([true])
        .build()
        .unwrap();
    let mut u = vec![0.0; grid.len()];
    grid.indices()
        .for_each(|[i]| u[grid.offset([i])] = i as f64);
    let (comm, halo) = (
        Confined::new(comm),
        Confined::new(Halo::new(&grid).unwrap()),
    );
    assert_eq!(
        Sim {
            comm,
            halo,
            grid,
            u
        }
        .variation(),
        2.0 * 99.0
    );
}

fn a_worker_communicates(comm: &Comm) {
    let comm = Confined::new(comm);
    rayon::scope(|_| barrier!(comm));
}

fn a_heap_holds_no_such_variant(comm: &Comm) {
    let heap = mdmp::heap::Heap::new(comm, 4096).unwrap();
    let zeros = heap.alloc::<Species>(1).unwrap();
    get!(heap, &mut [Species::Proton], from = zeros.on(0));
}

/// Claims to be a `T`, as a damaged message would.
#[derive(Clone, Copy)]
struct Impostor<T, B>(B, PhantomData<T>);

// SAFETY: it is plain bits, and is only ever sent.
unsafe impl<T: Element, B: Element> Element for Impostor<T, B> {
    type Scalar = Self;
    const SCALARS: usize = 1;
    const FINGERPRINT: u32 = T::FINGERPRINT;
    const CHECKED: bool = false;
    unsafe fn is_valid(_: *const Self) -> bool {
        true
    }
}

/// Has `bits` arrive in a buffer of `T`.
pub fn smuggle<T: Element>(comm: &Comm, bits: &[impl Element], mut room: Vec<T>) {
    let forged = Vec::from_iter(bits.iter().map(|&it| Impostor::<T, _>(it, PhantomData)));
    crate::mistakes::transfer(comm, &forged, &mut room);
}

fn a_number_is_no_variant(comm: &Comm) {
    smuggle(comm, &[1_i16, 2], vec![Species::Proton; 2]);
}

fn a_number_is_no_char(comm: &Comm) {
    smuggle(comm, &[0xd800_u32], vec!['a']);
}
