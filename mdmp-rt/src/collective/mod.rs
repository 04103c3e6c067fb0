//! The collective directives, as generated code calls them.

mod in_region;
mod movement;
mod reduction;

use mdmp_engine::collective::{Operation, Problem, Size, Spec};
use mdmp_engine::{Datatype, Label, Operands};

use crate::buffer::{Input, Lone, Output};
use crate::comm::{Comm, handle};
use crate::element::{Element, datatype, unit};
use crate::request::Request;
pub use in_region::Alike;
pub use movement::{MoveCall, allgather, alltoall, bcast, gather, scatter};
pub use reduction::{ReduceCall, allreduce, exscan, reduce, reduce_scatter, scan};

/// The arguments that all collectives have.
struct Call {
    comm: Comm,
    label: Label,
}

/// A call's buffers. Without an input, it works in place.
struct Buffers<'a, A: Element, B: Element> {
    input: Option<Input<'a, A>>,
    output: Output<'a, B>,
}

#[inline]
fn size<T: Element>(count: usize, lone: Lone) -> Size {
    let items = if lone.0 { T::ITEMS.max(1) } else { 1 };
    Size {
        len: count.saturating_mul(unit::<T>()),
        item: (unit::<T>() / items).max(1),
    }
}

impl<A: Element, B: Element> Buffers<'_, A, B> {
    #[inline]
    fn input_size(&self) -> Size {
        match &self.input {
            Some(input) => size::<A>(input.data.len(), input.lone),
            None => self.output_size(),
        }
    }

    #[inline]
    fn output_size(&self) -> Size {
        size::<B>(self.output.count(), self.output.lone)
    }

    /// The bounds on the two types make this one datatype, except among arrays of no items.
    #[inline]
    fn datatype(&self) -> Result<&'static Datatype, Problem> {
        let ours = self.output.lone.datatype::<B>();
        match self.input.as_ref().map(|input| input.lone.datatype::<A>()) {
            Some(other) if (other.fingerprint, other.size) != (ours.fingerprint, ours.size) => {
                Err(format!(
                    "has an input of {} and an output of {}.",
                    (other.name)(),
                    (ours.name)()
                ))
            }
            _ => Ok(ours),
        }
    }

    #[inline]
    fn spec(&self, operation: Operation) -> Result<Spec, Problem> {
        Ok(Spec {
            operation,
            datatype: self.datatype()?,
            in_place: self.input.is_none(),
        })
    }

    /// Complains unless the buffer on this `side` has the length `needed`, for the reason `why`.
    #[inline]
    fn expect(
        &self,
        (side, buffer): (&str, Size),
        needed: usize,
        why: &str,
    ) -> Result<(), Problem> {
        if buffer.len == needed {
            return Ok(());
        }
        let datatype = self.datatype()?;
        let (has, needs, name) = (
            datatype.count(buffer.len),
            datatype.count(needed),
            (datatype.name)(),
        );
        Err(format!(
            "has an {side} of {has} × {name}, but needs {needs}: {why}."
        ))
    }
}

impl Call {
    #[inline]
    #[track_caller]
    fn new(comm: &Comm, what: &'static str) -> Self {
        Self {
            comm: handle(comm),
            label: Label::here(what),
        }
    }

    /// Ends the job if there is no such rank.
    #[inline]
    fn set_root(&mut self, root: usize) {
        self.comm.resolve(root, "root", self.label);
        self.label.root = Some(root as u32);
    }

    /// Ends the job if there is a problem.
    #[inline]
    fn checked<T>(&self, outcome: Result<T, Problem>) -> T {
        outcome.unwrap_or_else(|problem| self.fail(&problem))
    }

    #[cold]
    fn fail(&self, problem: &str) -> ! {
        let label = self.label;
        self.comm.engine().fail(format_args!("{label} {problem}"))
    }
}

/// The arguments of a barrier.
#[must_use]
pub struct BarrierCall(Call);

/// Describes a barrier.
#[inline]
#[track_caller]
pub fn barrier(comm: &Comm) -> BarrierCall {
    BarrierCall(Call::new(comm, "barrier!"))
}

impl BarrierCall {
    /// Returns once every rank has arrived.
    #[track_caller]
    pub fn run(self) {
        self.start().wait();
    }

    /// Says that this rank has arrived.
    #[track_caller]
    pub fn start(self) -> Request<'static> {
        let Call { comm, label } = self.0;
        let spec = Spec {
            operation: Operation::Barrier,
            datatype: datatype::<()>(),
            in_place: true,
        };
        comm.engine().assert_can_enter();
        let raw = comm.start_collective(&spec, Operands::none(), label);
        Request::new(comm, Some(raw))
    }
}
