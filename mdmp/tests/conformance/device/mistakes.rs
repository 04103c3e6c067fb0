//! What is refused, and what ends the job.

use mdmp::device::{Api, Device, DeviceSlice, Transport};
use mdmp::grid::{Halo, Layout};
use mdmp::prelude::*;

use crate::driver::{api, gpu};
use crate::harness::{Case, case};

const HERE: &str = "at mdmp/tests/conformance/device/mistakes.rs:";

pub fn cases() -> Vec<Case> {
    let hidden: &[_] = &[
        ("CUDA_VISIBLE_DEVICES", ""),
        ("HIP_VISIBLE_DEVICES", "-1"),
        ("OCL_ICD_VENDORS", "/nonexistent"),
    ];
    vec![
        case!(constructors_name_the_cause).on(2..=2),
        case!(there_is_no_device)
            .with(hidden)
            .fails_with(&[HERE, "on rank 0", "Install"]),
        case!(there_is_no_device)
            .with(&[("MDMP_DEVICE_TRANSPORT", "fast")])
            .fails_with(&["staged, peer or mpi"]),
        case!(the_plan_is_for_the_host).fails_with(&[HERE, "device memory", "`on`"]),
        case!(the_field_is_too_short).fails_with(&[HERE, "of 3 elements", "needs 4"]),
        case!(one_rank_has_more_fields).fails_with(&[HERE, "same order"]),
        case!(one_rank_stays_away).fails_with(&[HERE, "deadlock", "waits for rank 1"]),
        case!(a_kernel_writes_no_bool).fails_with(&[HERE, "no valid bool"]),
    ]
}

fn halo(comm: &Comm) -> Halo<u8> {
    Halo::new(&Layout::builder(comm, [4]).halo([1]).build().unwrap()).unwrap()
}

fn constructors_name_the_cause(comm: &Comm) {
    let says = |error: Option<mdmp::Error>, words| {
        assert!(
            error.as_ref().unwrap().to_string().contains(words),
            "{error:?}"
        )
    };
    let gpu = gpu(comm);
    says(
        halo(comm)
            .on(&gpu.via([Transport::Staged, Transport::Peer][comm.rank()]))
            .err(),
        "disagree on the transport",
    );
    if !cfg!(feature = "mpi") {
        says(
            halo(comm).on(&gpu.via(Transport::Mpi)).err(),
            "needs ranks that are MPI processes",
        );
    }
    says(gpu.zeros::<f64>(1 << 55).err(), "cannot allocate");
    says(
        gpu.zeros::<f64>(usize::MAX).err(),
        "more than memory can hold",
    );
    let (mut u, mut on_host) = (gpu.zeros::<u8>(4).unwrap(), [0_u8; 4]);
    // SAFETY: each is refused.
    unsafe {
        if api() != Api::Hip {
            says(
                DeviceSlice::from_raw(&gpu, u.as_mut_ptr(), 1 << 40).err(),
                "has room for",
            );
        }
        if api() != Api::OpenCl {
            says(
                DeviceSlice::from_raw(&gpu, on_host.as_mut_ptr(), 4).err(),
                "is a host pointer",
            );
        }
    }
}

fn there_is_no_device(comm: &Comm) {
    Device::for_rank(comm, api()).unwrap();
}

fn the_plan_is_for_the_host(comm: &Comm) {
    exchange!(halo(comm), &mut gpu(comm).zeros::<u8>(4).unwrap());
}

fn the_field_is_too_short(comm: &Comm) {
    let gpu = gpu(comm);
    exchange!(
        halo(comm).on(&gpu).unwrap(),
        &mut gpu.zeros::<u8>(3).unwrap()
    );
}

fn one_rank_has_more_fields(comm: &Comm) {
    let gpu = gpu(comm);
    let mut fields = Vec::from_iter((0..=comm.rank()).map(|_| gpu.zeros::<u8>(4).unwrap()));
    halo(comm).on(&gpu).unwrap().exchange_all(&mut fields);
}

fn one_rank_stays_away(comm: &Comm) {
    let gpu = gpu(comm);
    let halo = halo(comm).on(&gpu).unwrap();
    if comm.rank() == 0 {
        exchange!(halo, &mut gpu.zeros::<u8>(4).unwrap());
    }
}

fn a_kernel_writes_no_bool(comm: &Comm) {
    let gpu = gpu(comm);
    let mut bytes = gpu.upload(&[2_u8]).unwrap();
    // SAFETY: it outlives the slice.
    let flags = unsafe { DeviceSlice::from_raw(&gpu, bytes.as_mut_ptr().cast::<bool>(), 1) };
    assert!(flags.unwrap().to_vec().is_empty());
}
