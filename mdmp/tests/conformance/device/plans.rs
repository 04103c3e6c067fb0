//! Every plan in every form, on random layouts, beside the same plan on the host.

use std::ops::Range;

use fastrand::Rng;
use mdmp::device::{Device, DeviceSlice, Transport};
use mdmp::grid::{Halo, Layout, Transpose};
use mdmp::prelude::*;
use mdmp::{Fields, Ghosts, Managed, Pattern};

use crate::driver::{count, each_transport, gpu};
use crate::harness::{Case, case, ring};
use crate::model::{Model, in_each_dimension, indices, random_shape};

pub fn cases() -> Vec<Case> {
    vec![
        case!(random_halos),
        case!(random_transposes),
        case!(random_ghosts),
        case!(patterns_of_ranges_and_of_mapped_lists),
        case!(fields_of_several_types_and_places),
        case!(long_messages_go_in_pieces).on(2..=3),
        case!(a_halo_is_wider_than_a_block_and_a_rank_owns_nothing).on(3..=4),
        case!(a_field_has_more_than_two_billion_cells)
            .on(2..=2)
            .alone(),
        case!(tokens_may_be_dropped_or_outlive_their_plan).on(2..=3),
        case!(overlap_gives_one_interior_and_then_the_rim).on(2..=2),
        case!(autotune_never_takes_mpi_unasked).on(2..=2),
        case!(a_managed_field_passes_through_the_device).on(2..=2),
    ]
}

/// Sums of these depend on their order.
fn noise(comm: &Comm, rng: &mut Rng, len: usize) -> Vec<f64> {
    let mut own = Rng::with_seed(rng.u64(..) ^ comm.rank() as u64);
    (0..len).map(|_| own.f64() * 1e3).collect()
}

fn any_transport(comm: &Comm, rng: &mut Rng) -> Device {
    rng.choice(each_transport(comm)).unwrap()
}

#[mdmp::distributed]
fn annotated(halo: &Halo<f64>, u: &mut DeviceSlice<f64>, v: &mut DeviceSlice<f64>) {
    exchange!(halo, &mut *u);
    exchange!(halo, &mut *v);
}

fn random_halos(comm: &Comm) {
    fn check<const D: usize>(comm: &Comm, rng: &mut Rng) {
        let (gpu, shape) = (any_transport(comm, rng), random_shape::<D>(rng));
        let model = Model::random(comm, rng, shape);
        let builder = Halo::<f64>::builder(&model.layout);
        let builder = match rng.u8(..4) {
            0 => builder.faces_only(),
            1 => builder.axis(rng.usize(..D)).wide_faces(),
            _ => builder,
        };
        let host = builder.build().unwrap();
        let (halo, before) = (
            host.on(&gpu).unwrap(),
            [(); 2].map(|()| noise(comm, rng, model.layout.len())),
        );
        let (mut after, mut reversed) = (before.clone(), before[0].clone());
        host.exchange_all(&mut after);
        host.reverse_in_place(&mut reversed, Sum);
        let fresh = || before.each_ref().map(|it| gpu.upload(it).unwrap());
        // Ranks may run one exchange in different forms.
        for form in (0..4).map(|round| (round + comm.rank()) % 4) {
            let [mut u, mut v] = fresh();
            match form {
                0 => {
                    exchange!(halo, &mut u);
                    exchange!(halo, &fresh()[1], &mut v);
                }
                1 => annotated(&halo, &mut u, &mut v),
                2 => {
                    exchange!(halo, &before[0], &mut u);
                    let mut on_host = before[1].clone();
                    exchange!(halo, &mut on_host);
                    v.copy_from_slice(&on_host);
                }
                _ => {
                    let (first, second) = (halo.start(&u), halo.start(&v));
                    second.finish(&mut v);
                    first.finish(&mut u);
                }
            }
            assert!(
                [u.to_vec(), v.to_vec()] == after,
                "form {form} of {model:?}"
            );
        }
        let (mut both, mut on_host) = (fresh(), before.clone());
        halo.start_all(&both).finish_all(&mut both);
        halo.exchange_all(&mut on_host);
        assert!(
            both.map(|it| it.to_vec()) == after && on_host == after,
            "two fields of {model:?}"
        );
        let [mut u, _] = fresh();
        // Each block sees all that it may read.
        let ([mut v, _], held) = (fresh(), model.halo.map(|it| it.map(usize::cast_signed)));
        halo.overlap(&mut v, |v, block: [Range<isize>; D]| {
            let (now, reach) = (
                v.to_vec(),
                std::array::from_fn(|axis| {
                    block[axis].start - held[axis][0]..block[axis].end + held[axis][1]
                }),
            );
            assert!(
                indices(reach)
                    .map(|cell| model.layout.offset(cell))
                    .all(|at| now[at] == after[0][at]),
                "{block:?} of {model:?}"
            );
        });
        halo.reverse_in_place(&mut u, Sum);
        assert!(u.to_vec() == reversed, "the reverse of {model:?}");
    }
    in_each_dimension!(comm, 3, check);
}

fn transpose<const D: usize>(comm: &Comm, rng: &mut Rng, shape: [usize; D]) {
    #[mdmp::distributed]
    fn annotated(plan: &Transpose<f64>, from: &mut DeviceSlice<f64>, to: &mut DeviceSlice<f64>) {
        exchange!(plan, &*from, &mut *to);
        let zeros = vec![0.0; from.len()];
        from.copy_from_slice(&zeros);
    }
    let (gpu, [x, y]) = (
        any_transport(comm, rng),
        [(); 2].map(|()| Model::random(comm, rng, shape)),
    );
    let host = Transpose::<f64>::new(&x.layout, &y.layout).unwrap();
    let (plan, source, blank) = (
        host.on(&gpu).unwrap(),
        noise(comm, rng, x.layout.len()),
        noise(comm, rng, y.layout.len()),
    );
    let mut expected = blank.clone();
    exchange!(host, &source, &mut expected);
    for form in (0..5).map(|round| (round + comm.rank()) % 5) {
        let (mut from, mut to, mut on_host) = (
            gpu.upload(&source).unwrap(),
            gpu.upload(&blank).unwrap(),
            blank.clone(),
        );
        match form {
            0 => exchange!(plan, &from, &mut to),
            1 => annotated(&plan, &mut from, &mut to),
            2 => plan.start(&from).finish(&mut to),
            3 => exchange!(plan, &source, &mut to),
            _ => exchange!(plan, &from, &mut on_host),
        }
        assert!(
            if form == 4 { on_host } else { to.to_vec() } == expected,
            "form {form} from {x:?} to {y:?}"
        );
    }
    let mut back = gpu.zeros::<f64>(source.len()).unwrap();
    exchange!(plan.inverse(), &gpu.upload(&expected).unwrap(), &mut back);
    let back = back.to_vec();
    assert!(
        x.layout
            .indices()
            .map(|cell| x.layout.offset(cell))
            .all(|at| back[at] == source[at])
    );
}

fn random_transposes(comm: &Comm) {
    fn check<const D: usize>(comm: &Comm, rng: &mut Rng) {
        let shape = random_shape::<D>(rng);
        transpose(comm, rng, shape);
    }
    in_each_dimension!(comm, 2, check);
    transpose(comm, &mut Rng::with_seed(comm.size() as u64), [45, 71, 38]);
}

fn random_ghosts(comm: &Comm) {
    let mut rng = Rng::with_seed(comm.size() as u64);
    for gpu in each_transport(comm) {
        let (len, total) = (300, 300 * comm.size());
        let needed = Vec::from_iter(
            noise(comm, &mut rng, 400 * comm.rank())
                .iter()
                .map(|it| (it * 1e3) as usize % total),
        );
        let host =
            Ghosts::<f64>::new(comm, comm.rank() * len..(comm.rank() + 1) * len, &needed).unwrap();
        let (ghosts, mut ours) = (
            host.on(&gpu).unwrap(),
            noise(comm, &mut rng, len + needed.len()),
        );
        let mut theirs = gpu.upload(&ours).unwrap();
        let unusual = |a: f64, b: f64| a / 3.0 - b;
        host.reverse_in_place(&mut ours, unusual);
        ghosts.reverse_in_place(&mut theirs, unusual);
        assert!(theirs.to_vec() == ours);
        exchange!(host, &mut ours);
        exchange!(ghosts, &mut theirs);
        assert!(theirs.to_vec() == ours);

        let (mut sums, mut their_sums) = (vec![0.0; len], gpu.zeros::<f64>(len).unwrap());
        host.reverse(&ours[len..], &mut sums, Sum);
        ghosts.reverse(&theirs.slice(len..), &mut their_sums, Sum);
        assert!(their_sums.to_vec() == sums);
    }
}

fn patterns_of_ranges_and_of_mapped_lists(comm: &Comm) {
    let ((left, right), mut rng) = (ring(comm), Rng::with_seed(1));
    let ranges = Pattern::<f64>::new(
        comm,
        &[(right, 0, 1..900), (right, 1, 3..8)],
        &[(left, 1, 0..5), (left, 0, 101..1000)],
    )
    .unwrap();
    let lists =
        Pattern::<f64>::from_lists(comm, [(right, vec![9, 2, 9]), (left, vec![4])], 10).unwrap();
    let shift = |list: usize, value: f64| value + list as f64 + 0.5;
    for gpu in each_transport(comm) {
        let plans = [
            (&ranges, ranges.on(&gpu)),
            (
                &lists.mapped(shift),
                lists.on(&gpu).map(|it| it.mapped(shift)),
            ),
        ];
        for (host, plan) in plans {
            let mut ours = noise(comm, &mut rng, 1000);
            let mut theirs = gpu.upload(&ours).unwrap();
            exchange!(host, &mut ours);
            exchange!(plan.unwrap(), &mut theirs);
            assert!(theirs.to_vec() == ours);
        }
    }
}

fn fields_of_several_types_and_places(comm: &Comm) {
    let (gpu, rank) = (gpu(comm), comm.rank());
    let grid = Layout::builder(comm, [9, 8])
        .halo([1, 2])
        .periodic([true; 2])
        .build()
        .unwrap();
    let host = Halo::<f64>::new(&grid).unwrap();
    let (halo, cells) = (host.on(&gpu).unwrap(), || {
        (0..grid.len()).map(|at| at + rank)
    });
    let (mut flags, mut vectors) = (
        Vec::from_iter(cells().map(|it| it % 3 == 0)),
        Vec::from_iter(cells().map(|it| [it as u16; 3])),
    );
    let mut counts = Vec::from_iter(cells());
    let (mut their_flags, mut their_counts) = (gpu.upload(&flags).unwrap(), counts.clone());
    // This one begins off the boundary of any word but its own.
    let mut longer = gpu.upload(&[&[[7; 3]], &vectors[..]].concat()).unwrap();
    let mut their_vectors = longer.slice_mut(1..);
    Fields::new()
        .with(&halo, &mut their_flags)
        .with(&host, &mut their_counts)
        .with(&halo, &mut their_vectors)
        .exchange();
    Fields::new()
        .with(&host, &mut flags)
        .with(&host, &mut counts)
        .with(&host, &mut vectors)
        .exchange();
    assert!(
        (their_flags.to_vec(), their_counts, their_vectors.to_vec()) == (flags, counts, vectors)
    );
}

fn long_messages_go_in_pieces(comm: &Comm) {
    let ((left, right), len) = (ring(comm), 300_001);
    let host = Pattern::<u64>::new(comm, &[(right, 0, 0..len)], &[(left, 0, 0..len)]).unwrap();
    let values = |rank: usize, field: u64| {
        Vec::from_iter((0..len as u64).map(|at| (at * 10 + field) * 10 + rank as u64))
    };
    for gpu in each_transport(comm) {
        let (shift, mut fields) = (
            host.on(&gpu).unwrap(),
            [0, 1].map(|it| gpu.upload(&values(comm.rank(), it)).unwrap()),
        );
        let copies = count(c"peer copies");
        shift.exchange_all(&mut fields);
        assert!(
            fields.map(|it| it.to_vec()) == [0, 1].map(|it| values(left, it)),
            "{gpu:?}"
        );
        // The double shows that the transport was not a fallback.
        let is_direct =
            format!("{gpu:?}").contains("Peer") && std::env::var_os("MDMP_SHARED_MEMORY").is_none();
        assert!(copies.is_none() || !is_direct || count(c"peer copies") > copies);
    }
}

fn a_halo_is_wider_than_a_block_and_a_rank_owns_nothing(comm: &Comm) {
    let grid = Layout::builder(comm, [2])
        .halo([5])
        .periodic([true])
        .build()
        .unwrap();
    for gpu in each_transport(comm) {
        let mut cells = vec![9; grid.len()];
        grid.indices()
            .for_each(|[at]| cells[grid.offset([at])] = at as u8);
        let mut u = gpu.upload(&cells).unwrap();
        exchange!(Halo::<u8>::new(&grid).unwrap().on(&gpu).unwrap(), &mut u);
        let expected = (0..11)
            .map(|at| (at + 1 + comm.rank() as u8) % 2)
            .filter(|_| comm.rank() < 2);
        assert_eq!(u.to_vec(), Vec::from_iter(expected));
    }
}

fn a_field_has_more_than_two_billion_cells(comm: &Comm) {
    let (gpu, rank, row) = (gpu(comm), comm.rank(), 1 << 16);
    let rows = [(1 << 15) + 5, 1];
    let owned = [
        [0..rows[0], rows[0]..rows[0] + 1][rank].clone(),
        0..row as isize,
    ];
    let grid = Layout::builder(comm, [rows[0] as usize + 1, row])
        .owned(owned)
        .halo([1, 0])
        .build()
        .unwrap();
    let (mut u, last) = (gpu.zeros::<u8>(grid.len()).unwrap(), grid.len() - row);
    let values = |rank| Vec::from_iter((0..row).map(|at| (at % 250 + rank + 1) as u8));
    u.slice_mut(last - row..last).copy_from_slice(&values(rank));
    exchange!(Halo::<u8>::new(&grid).unwrap().on(&gpu).unwrap(), &mut u);
    let halo = [last, 0][rank];
    assert!(rank == 1 || halo > 1 << 31);
    assert!(u.slice(halo..halo + row).to_vec() == values(1 - rank));
}

fn tokens_may_be_dropped_or_outlive_their_plan(comm: &Comm) {
    let ((left, right), len) = (ring(comm), 100_000);
    for gpu in each_transport(comm) {
        let plan = Pattern::<usize>::new(comm, &[(right, 0, 0..len)], &[(left, 0, 0..len)])
            .unwrap()
            .on(&gpu)
            .unwrap();
        let start =
            |round: usize| plan.start(&gpu.upload(&vec![10 * round + comm.rank(); len]).unwrap());
        (1..4).for_each(|round| drop(start(round)));
        let (last, mut u) = (start(4), gpu.zeros::<usize>(len).unwrap());
        drop((start(5), plan));
        while !last.test() {}
        last.finish(&mut u);
        assert!(u.to_vec() == vec![40 + left; len]);
    }
}

fn overlap_gives_one_interior_and_then_the_rim(comm: &Comm) {
    let gpu = gpu(comm);
    let grid = Layout::builder(comm, [800, 400])
        .slabs(0)
        .halo([1, 0])
        .periodic([true, false])
        .build()
        .unwrap();
    let (mut u, mut seen) = (
        gpu.upload(&vec![comm.rank(); grid.len()]).unwrap(),
        Vec::new(),
    );
    let halo = Halo::<usize>::new(&grid).unwrap().on(&gpu).unwrap();
    halo.overlap(&mut u, |u, [is, js]| {
        seen.push((is.len() * js.len(), u.slice(..1).to_vec()[0] != comm.rank()))
    });
    assert_eq!(seen, [(398 * 400, false), (400, true), (400, true)]);
}

/// The double's `MPIX_Query_cuda_support` says yes, and a library that is given its memory crashes.
fn autotune_never_takes_mpi_unasked(comm: &Comm) {
    let [rows, columns] =
        [0, 1].map(|axis| Layout::builder(comm, [2, 2]).slabs(axis).build().unwrap());
    for gpu in each_transport(comm) {
        let mut plan = Transpose::<u8>::new(&rows, &columns)
            .unwrap()
            .on(&gpu)
            .unwrap();
        let (asked, mut column) = (plan.transport(), gpu.zeros::<u8>(2).unwrap());
        plan.autotune(
            &gpu.upload(&[[1_u8, 2], [3, 4]][comm.rank()]).unwrap(),
            &mut column,
        );
        assert_eq!(column.to_vec(), [[1, 3], [2, 4]][comm.rank()]);
        assert!(
            plan.transport()
                .is_some_and(|it| it != Transport::Mpi || Some(it) == asked)
        );
    }
}

fn a_managed_field_passes_through_the_device(comm: &Comm) {
    #[mdmp::distributed]
    fn fetch(ghosts: &Ghosts<usize>, owned: &DeviceSlice<usize>, copies: &mut Managed<Vec<usize>>) {
        exchange!(ghosts, owned, &mut *copies);
    }
    let (gpu, rank) = (gpu(comm), comm.rank());
    let ghosts = Ghosts::new(comm, rank..rank + 1, &[1 - rank])
        .unwrap()
        .on(&gpu)
        .unwrap();
    let mut copies = Managed::new(vec![9]);
    fetch(&ghosts, &gpu.upload(&[rank]).unwrap(), &mut copies);
    assert_eq!(copies[0], 1 - rank);
}
