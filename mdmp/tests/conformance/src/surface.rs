//! The spellings and the traits that programs rely on, for regions, plans, grids and the heap.

use std::fmt::Debug;
use std::hash::Hash;
use std::ops::Range;

use mdmp::grid::{Halo, HaloBuilder, Indexer, Layout, LayoutBuilder, Method, Transpose};
use mdmp::heap::{Exclusive, Handle, Heap, Local, Signal, Strided, Symmetric, Until};
use mdmp::persistent::{Active, ActiveSet, AnyRequest, Block, Mixed, Persistent};
use mdmp::prelude::*;
use mdmp::{Cartesian, Ghosts, Graph, Hints, Pattern, Pending, PendingReverse, Region, Status};

use crate::harness::{Case, case, ring};

pub fn cases() -> Vec<Case> {
    vec![
        case!(a_region),
        case!(plans),
        case!(a_persistent_sum),
        case!(a_grid).on(4..=4),
        case!(a_heap),
        case!(every_type_has_the_traits_that_programs_expect).on(1..=1),
    ]
}

fn a_region(comm: &Comm) {
    let (peer, opposite) = (<[usize; 2]>::from(ring(comm)), |dir: usize| 1 - dir as u32);
    let faces = [0, 1].map(|dir| vec![10 * comm.rank() + dir; 3]);
    let (mut halos, part, mut total) = (vec![vec![0; 3]; 2], 1.5, 0.0);
    comm.region(|r| {
        for (dir, (out, inbox)) in faces.iter().zip(&mut halos).enumerate() {
            r.recv(inbox, peer[dir], opposite(dir));
            r.send(out, peer[dir], dir as u32);
        }
        r.allreduce(&part, &mut total, Sum);
        r.commit();
    });
    assert_eq!(halos, [[10 * peer[0] + 1; 3], [10 * peer[1]; 3]]);
    assert_eq!(total, 1.5 * comm.size() as f64);
}

#[expect(unused_mut, reason = "programs may bind a plan either way")]
fn plans(comm: &Comm) {
    let (rank, (left, right)) = (comm.rank(), ring(comm));
    let (owned_range, needed) = (2 * rank..2 * rank + 2, vec![2 * right, 2 * left + 1]);
    let [first, last, next, previous] =
        [2 * rank, 2 * rank + 1, needed[0], needed[1]].map(|i| i as f64);

    let mut ghosts = Ghosts::<f64>::new(comm, owned_range, &needed).unwrap();
    let (mut x, mut x_ghost) = (vec![first, last], vec![0.0; 2]);
    exchange!(ghosts, &x, &mut x_ghost);
    assert_eq!(x_ghost, [next, previous]);
    x.resize(4, 0.0);
    exchange!(ghosts, &mut x);
    assert_eq!(x, [first, last, next, previous]);

    let back = ghosts.start_reverse(&x, Sum);
    while !back.test() {
        std::thread::yield_now();
    }
    back.finish(&mut x);
    assert_eq!(x[..2], [2.0 * first, 2.0 * last]);

    let (sends, receives) = (vec![(right, 0, 1..2)], vec![(left, 0, 0..1)]);
    let mut edges = Pattern::<f64>::new(comm, &sends, &receives).unwrap();
    let mut u = vec![first, last];
    let pending = edges.start(&u);
    assert!(
        format!("{pending:?}").contains("Pattern::new at mdmp/tests/conformance/src/surface.rs:")
    );
    pending.finish(&mut u);
    assert_eq!(u, [previous, last]);
}

fn a_persistent_sum(comm: &Comm) {
    let mut sum = comm.allreduce_init::<f64>(1, Sum, &Hints::new()).unwrap();
    sum.input_mut()[0] = 2.0;
    let active = sum.start();
    let total = active.wait()[0];
    assert_eq!(total, 2.0 * comm.size() as f64);
}

#[expect(unused_mut, reason = "programs may bind a plan either way")]
fn a_grid(comm: &Comm) {
    let [nx, ny, nz] = [4, 6, 8];
    let x = Layout::builder(comm, [nx, ny, nz])
        .parts([1, 2, 2])
        .halo([1, 1, 1])
        .periodic([true; 3])
        .build()
        .unwrap();
    let y = Layout::builder(comm, [nx, ny, nz])
        .parts([4, 1, 1])
        .order([1, 2, 0])
        .build()
        .unwrap();
    let mut halo = Halo::<f64>::new(&x).unwrap();
    let mut to_y = Transpose::<f64>::new(&x, &y).unwrap();
    let value = |[i, j, k]: [isize; 3]| (100 * i + 10 * j.rem_euclid(6) + k) as f64;
    let (mut u, mut v, mut w) = (vec![0.0; x.len()], vec![0.0; x.len()], vec![0.0; y.len()]);
    let each = |[is, js, ks]: [Range<isize>; 3], visit: &mut dyn FnMut([isize; 3])| {
        for i in is {
            for j in js.clone() {
                ks.clone().for_each(|k| visit([i, j, k]));
            }
        }
    };
    each(x.owned(), &mut |cell| u[x.offset(cell)] = value(cell));
    let mut filled = u.clone();
    exchange!(halo, &mut filled);
    exchange!(to_y, &u, &mut w);
    assert!(y.indices().all(|cell| w[y.offset(cell)] == value(cell)));

    let sweep = |u: &[f64], v: &mut [f64], block| {
        each(block, &mut |[i, j, k]| {
            v[x.offset([i, j, k])] = u[x.offset([i, j - 1, k])]
        });
    };
    halo.overlap(&mut u, |u, block| sweep(u, &mut v, block));
    assert!(
        x.indices()
            .all(|[i, j, k]| v[x.offset([i, j, k])] == value([i, j - 1, k]))
    );
    assert_eq!(u, filled);
}

fn a_heap(comm: &Comm) {
    let (left, peer) = ring(comm);
    let heap = Heap::new(comm, 4096).unwrap();
    let table = heap.alloc::<f64>(16 + comm.rank()).unwrap();
    let node = heap.alloc_local::<u64>(4).unwrap();
    let mut h: Handle<u64> = node.handle();
    bcast!(comm, &mut h, root = 0);
    let (values, mut copy) = (vec![comm.rank() as f64; 8], vec![9; 4]);
    put!(heap, &values, to = table.on(peer).slice(8..16));
    let ticket = heap.fetch_add(h.at(0), 1);
    heap.barrier();
    get!(heap, &mut copy, from = h);
    assert!(ticket < copy[0] && copy == [comm.size() as u64, 0, 0, 0]);
    let mut arrived = 0.0;
    get!(heap, &mut arrived, from = table.own().at(15));
    assert_eq!(arrived, left as f64);

    heap.barrier();
    let offset = node.handle().offset();
    heap.free_local(node);
    assert_eq!(
        heap.alloc_local::<u64>(4).unwrap().handle().offset(),
        offset
    );
}

/// Most of this is checked by compiling it.
fn every_type_has_the_traits_that_programs_expect(comm: &Comm) {
    macro_rules! all {
        ([$($bound:tt)*] $($type:ty),*) => {{
            fn has<T: $($bound)*>() {}
            $(has::<$type>();)*
        }};
    }
    /// An element with no trait that it could lend.
    #[derive(Clone, Copy, mdmp::Element)]
    struct Bare(u8);

    all!([Debug]
        Comm, Cartesian<2>, Graph, Region<'_>, Ghosts<Bare>, Pattern<Bare>, Halo<Bare>,
        Transpose<Bare>, Pending<Bare>, PendingReverse<Bare, Bare>, Persistent<Bare>,
        Active<'_, Bare>, Active<'_, Mixed>, ActiveSet<'_, dyn AnyRequest>, Heap, Symmetric<Bare>,
        Local<Bare>, Exclusive<'_>, mdmp::Fields<'_>);
    all!([Clone + Debug + Default + Eq + Hash + Ord + Send + Sync] mdmp::Managed<Vec<u8>>);
    all!([Clone + Debug] Layout<3>, LayoutBuilder<3>, HaloBuilder<Bare>);
    all!([Clone + Debug + Send + Sync] Hints, Block, Indexer<3>, Strided<Bare>);
    all!([Copy + Debug + Eq + Send + Sync] Status, mdmp::CollectiveEngine, Signal<u32>, Until<u32>);
    all!([Copy + Debug + Eq + Hash + Send + Sync] Handle<Bare>, Method);
    all!([std::error::Error + Clone + Send + Sync + 'static] mdmp::Error);

    let common = Layout::builder(comm, [2, 3]).halo([1, 0]);
    assert_eq!(common.clone().halo([1, 1]).build().unwrap().len(), 4 * 5);
    assert_eq!(common.build().unwrap().len(), 4 * 3);
}
