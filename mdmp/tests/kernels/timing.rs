//! Kernels that call nothing may go on in whole rows once their messages have come. That must not
//! happen where the order shows in the result.

use std::sync::Barrier;
use std::time::Duration;

use mdmp::prelude::*;

const N: usize = 40;
const W: usize = N + 2;

type Kernel = fn(&Comm, &mut [f64], &mut [f64], &dyn Fn()) -> f64;

/// Rank 0's bits, if the columns come before its kernel starts, or else long after.
fn bits(kernel: Kernel, is_late: bool) -> Vec<u64> {
    let sent = Barrier::new(2);
    let mut ranks = mdmp::run_threads(2, |comm| {
        let mut u: Vec<f64> = (0..W * W).map(|k| (k as f64).sin()).collect();
        let mut v = vec![0.1; W * W];
        let mut sum = 0.0;
        if comm.rank() == 0 {
            sum = kernel(comm, &mut u, &mut v, &|| _ = sent.wait());
        } else {
            if is_late {
                sent.wait();
                std::thread::sleep(Duration::from_millis(50));
            }
            send!(comm, &u[..N], to = 0, tag = 0);
            send!(comm, &u[N..2 * N], to = 0, tag = 1);
            if !is_late {
                sent.wait();
            }
        }
        let all = u.iter().chain(&v).chain([&sum]);
        all.map(|it| it.to_bits()).collect()
    });
    ranks.swap_remove(0)
}

macro_rules! bodies {
    (|$u:ident, $v:ident, $sum:ident, $i:ident, $k:ident| $($name:ident, $shows:literal: $body:block)*) => {$(
        #[test]
        #[allow(unused_mut, unused_variables)]
        fn $name() {
            bodies!(@kernel plain [off] $u $v $sum $i $k $body);
            bodies!(@kernel annotated [] $u $v $sum $i $k $body);
            let late = bits(annotated, true);
            assert!(bits(annotated, false) == late, "timing changed the result");
            assert_eq!(bits(plain, false) != late, $shows, "whether the order shows");
        }
    )*};
    (@kernel $name:ident [$($option:ident)?] $u:ident $v:ident $sum:ident $i:ident $k:ident $body:block) => {
        #[mdmp::distributed($($option)?)]
        fn $name(comm: &Comm, $u: &mut [f64], $v: &mut [f64], meet: &dyn Fn()) -> f64 {
            let (mut left, mut right, mut $sum) = (vec![0.0; N], vec![0.0; N], 0.0);
            meet();
            recv!(comm, &mut left, from = 1, tag = 0);
            recv!(comm, &mut right, from = 1, tag = 1);
            for row in 0..N {
                $u[(row + 1) * W] = left[row];
                $u[(row + 1) * W + N + 1] = right[row];
            }
            for $i in any_order(1..=N) {
                for j in any_order(1..=N) {
                    let $k = $i * W + j;
                    $body
                }
            }
            $sum
        }
    };
}

bodies! {
    |u, v, sum, i, k|
    a_stencil, false: { v[k] = u[k - 1] + u[k + 1] + u[k - W] + u[k + W]; }
    an_update_of_each_cell, false: { v[k] += (u[k - 1] - u[k + 1]).abs(); }
    a_sum, true: { sum += u[k - 1] * u[k + 1]; }
    a_sum_for_each_row, true: { v[i] += u[k - 1] * u[k + 1]; }
    a_sum_in_an_element, true: { v[0] += u[k - 1] * u[k + 1]; }
    a_scatter_to_the_neighbours, true: { v[k - 1] += u[k - 1]; v[k + 1] += u[k + 1]; v[k] *= 0.3; }
    a_recurrence_along_the_row, true: { v[k] = 0.5 * v[k - 1] + u[k - 1] + u[k + 1]; }
    a_sweep_in_place, true: { u[k] = 0.3 * (u[k - 1] + u[k + 1]); }
}
