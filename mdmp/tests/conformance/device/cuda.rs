//! A program that has its own contexts and memory, through cudarc.

use std::ptr::null_mut;

use cudarc::driver::{CudaContext, result, sys};
use mdmp::device::{Api, Device, DeviceSlice, Transport};
use mdmp::grid::{Halo, Layout};
use mdmp::prelude::*;

use crate::driver::{api, count};
use crate::harness::{Case, case, program};

pub fn cases() -> Vec<Case> {
    if api() != Api::Cuda {
        return Vec::new();
    }
    let mut cases = vec![
        case!(memory_from_a_pool_is_never_exported).on(2..=2),
        case!(the_context_is_destroyed_first).on(2..=2).alone(),
        case!(the_context_is_used_once_destroyed).fails_with(&["context has been destroyed"]),
        case!(the_slice_is_of_another_context).fails_with(&["in another context"]),
        program!(the_run_ends_first),
    ];
    // A real machine may have one GPU.
    cases.extend(
        count(c"objects")
            .map(|_| case!(ranks_take_their_own_devices_and_refuse_the_others).on(2..=2)),
    );
    cases
}

fn ring(comm: &Comm, gpu: &Device) -> Halo<usize> {
    let grid = Layout::builder(comm, [2])
        .halo([1])
        .periodic([true])
        .build()
        .unwrap();
    Halo::new(&grid)
        .unwrap()
        .on(&gpu.via(Transport::Peer))
        .unwrap()
}

/// cudarc allocates in the order of its stream.
fn memory_from_a_pool_is_never_exported(comm: &Comm) {
    let (stream, rank) = (
        CudaContext::new(0).unwrap().new_stream().unwrap(),
        comm.rank(),
    );
    let (halo, mut u) = (
        ring(comm, &Device::from_cudarc(&stream).unwrap()),
        stream.clone_htod(&[9, rank, 9]).unwrap(),
    );
    exchange!(
        halo,
        &mut DeviceSlice::from_cudarc(&stream, &mut u).unwrap()
    );
    assert_eq!(stream.clone_dtoh(&u).unwrap(), [1 - rank, rank, 1 - rank]);
}

fn in_new_context() -> (sys::CUcontext, Device) {
    result::init().unwrap();
    let mut context = null_mut();
    // SAFETY: the default stream is the context's own, and no other thread uses it.
    unsafe {
        sys::cuCtxCreate_v2(&raw mut context, 0, 0)
            .result()
            .unwrap();
        (context, Device::cuda(context.cast(), null_mut()).unwrap())
    }
}

/// A plan and a slice that have been used, in a context that is gone.
fn orphans(comm: &Comm) -> (Halo<usize>, DeviceSlice<'static, usize>) {
    let (context, gpu) = in_new_context();
    let (halo, mut u) = (ring(comm, &gpu), gpu.upload(&[comm.rank(); 3]).unwrap());
    exchange!(halo, &mut u);
    assert_eq!(u.to_vec()[0], 1 - comm.rank());
    barrier!(comm);
    // SAFETY: nothing is in flight.
    unsafe { sys::cuCtxDestroy_v2(context) }.result().unwrap();
    (halo, u)
}

fn the_context_is_destroyed_first(comm: &Comm) {
    // The second context may get the first one's handle and addresses.
    drop([orphans(comm), orphans(comm)]);
}

fn the_context_is_used_once_destroyed(comm: &Comm) {
    let (halo, mut u) = orphans(comm);
    exchange!(halo, &mut u);
}

fn the_slice_is_of_another_context(comm: &Comm) {
    exchange!(
        ring(comm, &in_new_context().1),
        &mut in_new_context().1.zeros::<usize>(3).unwrap()
    );
}

/// Under MPI, the plan is dropped after `MPI_Finalize`.
fn the_run_ends_first() {
    thread_local!(static KEPT: std::cell::RefCell<Option<Halo<usize>>> = const { std::cell::RefCell::new(None) });
    mdmp::run(|comm| {
        let gpu = Device::for_rank(comm, Api::Cuda).unwrap();
        let (halo, mut u) = (ring(comm, &gpu), gpu.upload(&[comm.rank(); 3]).unwrap());
        exchange!(halo, &mut u);
        assert_eq!(u.to_vec()[0], 1 - comm.rank());
        drop(halo.start(&u));
        KEPT.set(Some(halo));
    });
    KEPT.take();
}

fn ranks_take_their_own_devices_and_refuse_the_others(comm: &Comm) {
    let gpu = Device::for_rank(comm, Api::Cuda).unwrap();
    assert_eq!(gpu.name(), format!("test double {}", comm.rank()));
    let theirs = CudaContext::new(1 - comm.rank()).unwrap().default_stream();
    let mut u = Device::from_cudarc(&theirs)
        .unwrap()
        .zeros::<u8>(1)
        .unwrap();
    // SAFETY: it is refused.
    let error = unsafe { DeviceSlice::from_raw(&gpu, u.as_mut_ptr(), 1) }.unwrap_err();
    assert!(
        error.to_string().contains("is on another device"),
        "{error}"
    );
}
