//! Symmetric memory, with every peer near and with every peer far.

mod access;
mod allocation;
mod annotated;
mod atomics;
mod mistakes;

use mdmp::heap::{Handle, Heap};
use mdmp::prelude::*;

use crate::harness::{Case, case};

/// Far peers, with and without the checks, which keep MPI's windows out of use.
const FAR: &[(&str, &str)] = &[("MDMP_SHARED_MEMORY", "0"), ("MDMP_CHECK", "1")];
const FAR_UNCHECKED: &[(&str, &str)] = &[("MDMP_SHARED_MEMORY", "0"), ("MDMP_CHECK", "0")];

/// Ranks that TCP alone joins. Each library ignores the other's variables.
const OVER_TCP: &[(&str, &str)] = &[
    ("MDMP_SHARED_MEMORY", "0"),
    ("MDMP_CHECK", "0"),
    ("OMPI_MCA_pml", "ob1"),
    ("OMPI_MCA_btl", "tcp,self"),
    ("OMPI_MCA_btl_tcp_if_include", "lo"),
    ("MPIR_CVAR_NOLOCAL", "1"),
    ("UCX_TLS", "tcp,self"),
    ("UCX_NET_DEVICES", "lo"),
];

pub fn cases() -> Vec<Case> {
    let all = || case!(everything);
    let mut cases: Vec<_> = correct()
        .map(|(name, body)| Case::rank(name, body))
        .collect();
    cases.extend(allocation::memory());
    cases.extend(mistakes::cases());
    if cfg!(feature = "mpi") {
        cases.push(all().with(OVER_TCP).on(2..=2));
    } else {
        let seeded = &[("MDMP_SHARED_MEMORY", "0"), ("MDMP_SEED", "3")];
        cases.push(all().with(FAR).on(1..=2));
        cases.push(case!(all_but_the_spinning).with(seeded).on(3..=3));
    }
    cases.push(all().with(FAR_UNCHECKED).on(3..=3));
    cases
}

/// One group, so that under MPI they share a launch.
fn correct() -> impl Iterator<Item = (&'static str, fn(&Comm))> {
    let files = [
        access::BODIES,
        allocation::BODIES,
        annotated::BODIES,
        atomics::BODIES,
    ];
    files.into_iter().flatten().copied()
}

fn everything(comm: &Comm) {
    for (name, body) in correct() {
        if comm.rank() == 0 {
            println!("{name}");
        }
        body(comm);
    }
}

/// A seed holds frames back until every rank is blocked, which a rank that spins never is.
fn all_but_the_spinning(comm: &Comm) {
    let files = [access::BODIES, allocation::BODIES, annotated::BODIES];
    files.into_iter().flatten().for_each(|(_, body)| body(comm));
}

type Bodies = &'static [(&'static str, fn(&Comm))];

macro_rules! bodies {
    ($($function:ident),* $(,)?) => {
        &[$((concat!("conformance::heap::", stringify!($function)), $function)),*]
    };
}
use bodies;

fn heap(comm: &Comm) -> Heap {
    Heap::new(comm, 4 << 20).unwrap()
}

fn fetch<T: mdmp::Element + Default>(heap: &Heap, handle: Handle<T>) -> Vec<T> {
    let mut values = vec![T::default(); handle.len()];
    get!(heap, &mut values, from = handle);
    values
}
