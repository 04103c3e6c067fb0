//! Sends, receives and collectives of device slices.

use mdmp::device::DeviceSlice;
use mdmp::prelude::*;

use crate::driver::gpu;
use crate::harness::{Case, LARGE, case, ring, values};

pub fn cases() -> Vec<Case> {
    vec![
        case!(a_device_slice_meets_any_buffer),
        case!(reductions_have_the_hosts_bits),
    ]
}

fn a_device_slice_meets_any_buffer(comm: &Comm) {
    #[mdmp::distributed]
    fn shift(comm: &Comm, u: &mut DeviceSlice<f64>, v: &mut DeviceSlice<f64>, half: usize) {
        let (left, right) = ring(comm);
        send!(comm, &u.slice(..half), to = right);
        send!(comm, &*v, to = right);
        recv!(comm, &mut u.slice_mut(half..), from = left);
        recv!(comm, &mut *v, from = left);
    }
    let (gpu, rank, (left, right)) = (gpu(comm), comm.rank(), ring(comm));
    for len in [0, 3, LARGE] {
        let (mut u, mut v) = (
            gpu.upload(&values(rank, 0, 2 * len)).unwrap(),
            gpu.upload(&values(rank, 1, len)).unwrap(),
        );
        shift(comm, &mut u, &mut v, len);
        assert!(
            u.to_vec() == [values(rank, 0, len), values(left, 0, len)].concat()
                && v.to_vec() == values(left, 1, len)
        );

        let mut on_host = vec![0.0; len];
        comm.region(|r| {
            r.recv(&mut on_host, right, 0);
            r.send(&v, left, 0);
        });
        assert!(on_host == values(rank, 1, len));
    }
}

fn reductions_have_the_hosts_bits(comm: &Comm) {
    #[mdmp::distributed]
    fn reduce_both(comm: &Comm, u: &mut DeviceSlice<f64>, least: &mut DeviceSlice<f64>) {
        allreduce!(comm, &*u, &mut *least, op = Min);
        allreduce!(comm, &mut *u, op = Sum);
    }
    let gpu = gpu(comm);
    let mut ours = Vec::from_iter(values(comm.rank(), 1, LARGE).iter().map(|it| it.sin()));
    let (mut theirs, mut least) = (gpu.upload(&ours).unwrap(), ours.clone());
    let mut their_least = gpu.zeros(LARGE).unwrap();
    reduce_both(comm, &mut theirs, &mut their_least);
    allreduce!(comm, &mut least, op = Min);
    allreduce!(comm, &mut ours, op = Sum);
    assert!(theirs.to_vec() == ours && their_least.to_vec() == least);

    let mut all = gpu.zeros::<usize>(comm.size()).unwrap();
    allgather!(comm, &gpu.upload(&[comm.rank()]).unwrap(), &mut all);
    assert_eq!(all.to_vec(), Vec::from_iter(0..comm.size()));
}
