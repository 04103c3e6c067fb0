//! The collectives that the runtime makes for itself, to set up communicators, plans and heaps.
//!
//! Safety rests on what the ranks agree here. So each is signed with the call that it serves, and
//! never matches one of the program's own.

use std::sync::Arc;

use super::super::cuts::Cuts;
use super::super::portable_plan;
use super::super::spec::{Reduction, Shape, Spec, grain};
use super::{Call, Then};
use crate::bytes::Span;
use crate::comm::Comm;
use crate::element::{Element, RESERVED, Scalar, fingerprint, unit};
use crate::engine::{Combiner, Label, Operands};
use crate::op::Operator;

/// Every rank's value.
pub(crate) fn allgather_one<T: Element>(comm: &Comm, value: T, label: Label) -> Vec<T> {
    let (mut all, shape) = (
        vec![value; comm.size()],
        Shape::Allgather(Cuts::Even(unit::<T>())),
    );
    // SAFETY: there is a block for each rank.
    unsafe { run(comm, shape, &mut all, None, label) };
    all
}

/// Reduces in place.
pub(crate) fn allreduce_slice<T: Element, O: Operator<T>>(
    comm: &Comm,
    values: &mut [T],
    op: O,
    label: Label,
) {
    let shape = Shape::Reduction {
        kind: Reduction::All,
        len: values.len() * unit::<T>(),
        op: O::BUILTIN.map(|builtin| builtin.name),
        grain: grain::<T, O>(),
    };
    // SAFETY: the shape and the combiner are for these values, and `op` outlives the call.
    unsafe { run(comm, shape, values, Some(Combiner::of(&op)), label) };
}

/// # Safety
/// The shape is that of a collective in place on `values`, and the combiner is for its operands.
unsafe fn run<T: Element>(
    comm: &Comm,
    shape: Shape,
    values: &mut [T],
    combiner: Option<Combiner>,
    label: Label,
) {
    let spec = Spec {
        shape,
        scalar: Scalar::of::<T>(),
        in_place: true,
    };
    let mut schedule = portable_plan(comm, &spec);
    // The constructors of one type may meet each other.
    let purpose = label.what.split("::").next().unwrap_or_default();
    schedule.signature = fingerprint(purpose, &[schedule.signature]) | RESERVED;
    let operands = Operands {
        input: Span::reading(&[]),
        output: Span::writing(values),
        combiner,
    };
    // SAFETY: the caller's promise, and the request is waited for at once.
    unsafe { Call::labelled(comm, label).launch(Arc::new(schedule), operands, Then::Nothing) }
        .wait();
}
