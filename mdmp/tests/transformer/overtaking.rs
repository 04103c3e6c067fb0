//! A kernel that runs in part before or after its neighbours must not change what they see, nor
//! what they may borrow.

use mdmp::prelude::*;

use crate::bump;

const N: usize = 8;

fn width(it: usize) -> usize {
    it + 1
}

same! {
    fn a_kernel_reborrows_what_an_unpack_reads(comm, ring) -> Vec<usize> {
        let (mut u, mut v, mut inbox) = (vec![1usize; N * N], vec![0; N * N], vec![0usize; N]);
        let calls = &mut 0;
        ring.post_late(comm, 1, N);
        recv!(comm, &mut inbox, from = ring.left);
        for j in 0..N {
            u[j] = inbox[j];
        }
        u[N] = *calls + 1;
        for k in any_order(2 * N..N * N) {
            v[k] = u[k - 2 * N];
            bump(calls);
        }
        [u, v].concat()
    }

    fn a_kernel_reborrows_what_a_later_exchange_reads(comm, ring) -> Vec<usize> {
        let (mut v, calls) = (vec![0usize; N * N], &mut 0);
        for k in any_order(N..N * N) {
            v[k] = k;
            bump(calls);
        }
        send!(comm, &v[N..2 * N], to = ring.right);
        let rows = *calls / N;
        recv!(comm, &mut v[..N], from = ring.left);
        v.push(rows);
        v
    }

    fn a_view_of_the_output_outlives_the_exchange(comm, ring) -> Vec<usize> {
        let (mut u, mut v) = (vec![1usize; N * N], vec![0usize; N * N]);
        for k in any_order(N..N * N) {
            v[k] = k;
        }
        let edge = &v[N..2 * N];
        send!(comm, edge, to = ring.right);
        recv!(comm, &mut u[..N], from = ring.left);
        u.push(edge.iter().sum());
        u
    }

    fn a_view_of_the_input_outlives_the_exchange(comm, ring) -> Vec<usize> {
        let (mut u, mut v) = (vec![1usize; N * N], vec![0usize; N * N]);
        for k in any_order(N..N * N) {
            v[k] = k + u[k];
        }
        send!(comm, &v[N..2 * N], to = ring.right);
        let halo = &mut u[..N];
        recv!(comm, &mut *halo, from = ring.left);
        halo.reverse();
        [u, v].concat()
    }

    fn an_exchange_may_move_the_input(comm, ring) -> Vec<usize> {
        let (weights, mut v, mut kept) = (vec![2usize; N * N], vec![0usize; N * N], vec![0]);
        for k in any_order(N..N * N) {
            v[k] = weights[k] * k;
        }
        send!(comm, &v[N..2 * N], to = ring.right);
        if ring.rank == 1 {
            kept = weights;
        }
        recv!(comm, &mut v[..N], from = ring.left);
        [v, kept].concat()
    }

    fn an_exchange_shadows_a_function_of_the_kernel(comm, ring) -> Vec<usize> {
        let mut v = vec![0usize; N * N];
        for k in any_order(N..N * N) {
            v[k] = width(k);
        }
        let width = N;
        send!(comm, &v[N..N + width], to = ring.right);
        recv!(comm, &mut v[..N], from = ring.left);
        v
    }
}
