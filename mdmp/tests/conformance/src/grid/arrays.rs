//! Plans on ndarray's arrays, for each order of a layout's axes and each of an array's.

use mdmp::grid::{Halo, Layout, Method, Transpose};
use mdmp::prelude::*;
use mdmp::{Fields, Managed};
use ndarray::{Array1, Array2, Array3, Axis};

use super::ORDERS;
use crate::harness::{Case, case};

pub fn cases() -> Vec<Case> {
    vec![
        case!(every_form_of_a_halo).on(1..=3),
        case!(every_form_of_a_transpose).on(1..=3),
        case!(views_and_arrays_in_the_shape_of_memory).on(1..=2),
        case!(a_kernel_follows_an_exchange_of_an_arrays_cells).on(2..=2),
        case!(an_array_has_another_shape).fails_with(&[
            "exchange! at mdmp/tests/conformance/src/grid/arrays.rs:",
            "shape [8, 3]",
            "needs [3, 8]",
        ]),
    ]
}

/// A rank's array, with these values, in which the axes run in `order` and the first runs backwards if `flips`.
fn array(layout: &Layout<3>, field: &[f64], order: [usize; 3], flips: bool) -> Array3<f64> {
    let view = layout.view_with_halo(field);
    let back = [0, 1, 2].map(|axis| order.iter().position(|&it| it == axis).unwrap());
    let mut array = Array3::zeros(order.map(|axis| view.shape()[axis])).permuted_axes(back);
    if flips {
        array.invert_axis(Axis(0));
    }
    array.assign(&view);
    array
}

/// Each owned cell has its name, and so has each other cell if `has_halo`.
fn field(layout: &Layout<3>, width: isize, has_halo: bool) -> Vec<f64> {
    let (mut field, owned, shape) = (vec![-1.0; layout.len()], layout.owned(), layout.shape());
    let grow = if has_halo { width } else { 0 };
    let along = |axis: usize| owned[axis].start - grow..owned[axis].end + grow;
    for at in along(0).flat_map(|i| along(1).flat_map(move |j| along(2).map(move |k| [i, j, k]))) {
        let [i, j, k] = [0, 1, 2].map(|axis| at[axis].rem_euclid(shape[axis] as isize));
        field[layout.offset(at)] = (100 * i + 10 * j + k) as f64;
    }
    field
}

#[mdmp::distributed]
fn beside_a_kernel(halo: &Halo<f64>, u: &mut Array3<f64>) {
    let mut v = Array3::zeros(u.dim());
    exchange!(halo, u);
    for i in any_order(0..u.dim().0) {
        for j in any_order(0..u.dim().1) {
            for k in any_order(0..u.dim().2) {
                v[[i, j, k]] = u[[i, j, k]];
            }
        }
    }
    u.assign(&v);
}

#[mdmp::distributed]
fn refresh(halo: &Halo<f64>, u: &mut Managed<Array3<f64>>) {
    exchange!(halo, u);
}

fn every_form_of_a_halo(comm: &Comm) {
    type Form = fn(&Halo<f64>, &mut Array3<f64>);
    let forms: [Form; 8] = [
        |halo, u| exchange!(halo, u),
        |halo, u| halo.start(u).finish(u),
        |halo, u| halo.exchange_all(&mut [u]),
        |halo, u| halo.start_all(&[&*u]).finish_all(&mut [u]),
        |halo, u| halo.overlap(u, |_, [_, _, _]| ()),
        |halo, u| Fields::new().with(halo, u).exchange(),
        beside_a_kernel,
        |halo, u| {
            let mut managed = Managed::new(std::mem::take(u));
            refresh(halo, &mut managed);
            *u = managed.into_inner();
        },
    ];
    // On one rank the first array is a cube, whose shape tells nothing of its axes.
    for (shape, order) in ORDERS
        .into_iter()
        .flat_map(|it| [([6, 6, 6], it), ([7, 4, 5], it)])
    {
        let builder = Layout::builder(comm, shape).slabs(0).order(order);
        let layout = builder.halo([1; 3]).periodic([true; 3]).build().unwrap();
        let (halo, [start, end]) = (
            Halo::new(&layout).unwrap(),
            [false, true].map(|it| field(&layout, 1, it)),
        );
        let mut summed = end.clone();
        halo.reverse_in_place(&mut summed, Sum);
        for (nth, stored) in ORDERS.into_iter().enumerate() {
            for (form, run) in forms.iter().enumerate() {
                let mut u = array(&layout, &start, stored, nth == 4);
                run(&halo, &mut u);
                assert!(
                    u == layout.view_with_halo(&end),
                    "form {form}, {order:?} as {stored:?}"
                );
            }
            let mut u = array(&layout, &end, stored, nth == 4);
            halo.reverse_in_place(&mut u, Sum);
            assert!(
                u == layout.view_with_halo(&summed),
                "{order:?} as {stored:?}"
            );
        }
    }
}

#[mdmp::distributed]
fn turn(plan: &Transpose<f64>, from: &Array3<f64>, to: &mut Array3<f64>) {
    exchange!(plan, from, to);
    assert!(std::hint::black_box(from.len()) > 0);
}

fn every_form_of_a_transpose(comm: &Comm) {
    type Form = fn(&Transpose<f64>, &mut Array3<f64>, &mut Array3<f64>);
    let forms: [Form; 4] = [
        |plan, from, to| exchange!(plan, from, to),
        |plan, from, to| plan.start(from).finish(to),
        |plan, from, to| plan.overlap(from, to, |_, _| (), |_, _| ()),
        |plan, from, to| turn(plan, from, to),
    ];
    for (nth, order) in ORDERS.into_iter().enumerate() {
        let layout = |axis, order| {
            Layout::builder(comm, [6, 6, 4])
                .slabs(axis)
                .order(order)
                .build()
                .unwrap()
        };
        let (x, y) = (layout(0, order), layout(1, ORDERS[(nth + 3) % 6]));
        let method = [Method::Pairs, Method::Pipelined, Method::AllToAll][nth % 3];
        let (plan, zeros) = (
            Transpose::with_method(&x, &y, method).unwrap(),
            vec![0.0; y.len()],
        );
        for (stored, run) in ORDERS.into_iter().flat_map(|it| forms.map(|run| (it, run))) {
            let (mut from, mut to) = (
                array(&x, &field(&x, 0, false), stored, false),
                array(&y, &zeros, stored, false),
            );
            run(&plan, &mut from, &mut to);
            assert!(
                to == y.view(&field(&y, 0, false)),
                "{order:?} as {stored:?}"
            );
        }
    }
}

fn views_and_arrays_in_the_shape_of_memory(comm: &Comm) {
    let builder = Layout::builder(comm, [8, 3, 5]).slabs(0).order([2, 0, 1]);
    let layout = builder.halo([1; 3]).periodic([true; 3]).build().unwrap();
    let (halo, [start, end]) = (
        Halo::<f64>::new(&layout).unwrap(),
        [false, true].map(|it| field(&layout, 1, it)),
    );
    let rows = layout.owned()[0].len() + 2;
    let mut u = start.clone();
    exchange!(halo, &mut layout.view_with_halo_mut(&mut u));
    let mut flat = Array1::from_vec(start.clone());
    exchange!(halo, &mut flat);
    let mut planes = Array2::from_shape_vec((7, rows * 5), start.clone()).unwrap();
    exchange!(halo, &mut planes);
    let mut stored = Array3::from_shape_vec((7, rows, 5), start).unwrap();
    exchange!(halo, stored.as_slice_mut().unwrap());
    for got in [
        Some(&u[..]),
        flat.as_slice(),
        planes.as_slice(),
        stored.as_slice(),
    ] {
        assert_eq!(got.unwrap(), end);
    }
}

/// The array is square, and its first axis is the grid's second.
fn a_kernel_follows_an_exchange_of_an_arrays_cells(comm: &Comm) {
    #[mdmp::distributed]
    fn copy(halo: &Halo<f64>, u: &mut Array2<f64>, v: &mut Array2<f64>) {
        exchange!(halo, u.as_slice_mut().unwrap());
        for j in any_order(1..41) {
            for i in any_order(0..42) {
                v[[j, i]] = u[[j, i]];
            }
        }
    }
    let builder = Layout::builder(comm, [80, 40]).slabs(0).order([1, 0]);
    let layout = builder.halo([1; 2]).periodic([true; 2]).build().unwrap();
    let [mut u, mut v] = [comm.rank() as f64; 2].map(|it| Array2::from_elem((42, 42), it));
    copy(&Halo::new(&layout).unwrap(), &mut u, &mut v);
    assert!((1..41).all(|j| [v[[j, 0]], v[[j, 41]]] == [1.0 - comm.rank() as f64; 2]));
}

fn an_array_has_another_shape(comm: &Comm) {
    let layout = Layout::builder(comm, [6, 8]).slabs(0).build().unwrap();
    exchange!(
        Halo::<f64>::new(&layout).unwrap(),
        &mut Array2::<f64>::zeros((8, 3))
    );
}
