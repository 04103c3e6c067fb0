//! The stencil as an expert would write it with rsmpi.

use std::ops::Range;

use mdmp::mpi::request::{RequestCollection, multiple_scope};
use mdmp::mpi::topology::SimpleCommunicator;
use mdmp::mpi::traits::{Communicator, Destination, Source};
use ndarray::ArrayView2;

use super::{Band, Grid, STEPS};

/// The loop of the annotated function, over some rows.
pub trait Kernel {
    fn sweep(u: &[f64], v: &mut [f64], rows: Range<usize>, n: usize);
}

pub struct Flat;

impl Kernel for Flat {
    #[inline(never)]
    fn sweep(u: &[f64], v: &mut [f64], rows: Range<usize>, n: usize) {
        for i in rows {
            for j in 1..n - 1 {
                let k = i * n + j;
                v[k] = 0.25 * (u[k - 1] + u[k + 1] + u[k - n] + u[k + n]);
            }
        }
    }
}

pub struct Indexed;

impl Kernel for Indexed {
    #[inline(never)]
    fn sweep(u: &[f64], v: &mut [f64], rows: Range<usize>, n: usize) {
        let u = ArrayView2::from_shape((u.len() / n, n), u).expect("whole rows");
        let v = Grid::from_shape((v.len() / n, n), v).expect("whole rows");
        // A program's arrays carry their strides at run time.
        let (u, mut v) = std::hint::black_box((u, v));
        for i in rows {
            for j in 1..n - 1 {
                v[[i, j]] = 0.25 * (u[[i, j - 1]] + u[[i, j + 1]] + u[[i - 1, j]] + u[[i + 1, j]]);
            }
        }
    }
}

/// Exchanges the halos, and meanwhile shows `work` the owned rows and a way to poll.
fn with_halos_in_flight(
    world: &SimpleCommunicator,
    band: &mut Band,
    work: impl FnOnce(&[f64], &mut [f64], &mut dyn FnMut()),
) {
    let n = band.n;
    let [up, down] =
        [band.up, band.down].map(|peer| world.process_at_rank(peer.expect("a ring") as i32));
    let (top, rest) = band.u.split_at_mut(n);
    let (owned, bottom) = rest.split_at_mut(band.rows * n);
    let owned = &*owned;
    multiple_scope(4, |scope, requests: &mut RequestCollection<'_, [f64]>| {
        requests.add(up.immediate_receive_into_with_tag(scope, top, 1));
        requests.add(down.immediate_receive_into_with_tag(scope, bottom, 0));
        requests.add(up.immediate_send_with_tag(scope, &owned[..n], 0));
        requests.add(down.immediate_send_with_tag(scope, &owned[owned.len() - n..], 1));
        let (mut results, mut done) = (Vec::with_capacity(4), false);
        work(owned, &mut band.v[n..], &mut || {
            done = done || requests.test_all(&mut results)
        });
        if !done {
            requests.wait_all(&mut results);
        }
    });
}

pub fn blocking<K: Kernel>(world: &SimpleCommunicator, band: &mut Band) {
    for _ in 0..STEPS {
        with_halos_in_flight(world, band, |_, _, _| ());
        K::sweep(&band.u, &mut band.v, 1..band.rows + 1, band.n);
        std::mem::swap(&mut band.u, &mut band.v);
    }
}

pub fn interior_first<K: Kernel>(world: &SimpleCommunicator, band: &mut Band, polled: bool) {
    let (rows, n) = (band.rows, band.n);
    let stride = if polled { 2 } else { rows };
    for _ in 0..STEPS {
        with_halos_in_flight(world, band, |u, v, poll| {
            for first in (1..rows - 1).step_by(stride) {
                if polled {
                    poll();
                }
                K::sweep(u, v, first..(first + stride).min(rows - 1), n);
            }
        });
        K::sweep(&band.u, &mut band.v, 1..2, n);
        K::sweep(&band.u, &mut band.v, rows..rows + 1, n);
        std::mem::swap(&mut band.u, &mut band.v);
    }
}
