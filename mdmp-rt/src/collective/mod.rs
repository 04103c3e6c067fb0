//! The collective directives, as generated code calls them.

mod in_region;
mod movement;
mod reduction;

use std::fmt::Display;

use mdmp_engine::collective::{Cuts, Operation, Problem, Spec};
use mdmp_engine::{Datatype, Label, Operands};

use crate::buffer::{Input, Lone, Output};
use crate::comm::{Comm, handle};
use crate::element::{Element, datatype, unit};
use crate::request::Request;
pub use in_region::Alike;
pub use movement::{MoveCall, allgather, alltoall, bcast, gather, scatter};
pub use reduction::{ReduceCall, allreduce, exscan, reduce, reduce_scatter, scan};

/// The arguments that all collectives have.
pub(crate) struct Call {
    pub(crate) comm: Comm,
    pub(crate) label: Label,
}

/// A call's input or output, as far as its checks need it.
#[derive(Clone, Copy)]
struct Side {
    /// "input" or "output".
    name: &'static str,
    datatype: &'static Datatype,
    /// As messages measure it: bytes, or scalars where those have no size.
    len: usize,
    /// The length of one of the elements that the user counts in.
    item: usize,
}

impl Side {
    #[inline]
    fn of<T: Element>(name: &'static str, count: usize, lone: Lone) -> Self {
        let items = if lone.0 { T::ITEMS.max(1) } else { 1 };
        Self {
            name,
            datatype: lone.datatype::<T>(),
            len: count.saturating_mul(unit::<T>()),
            item: (unit::<T>() / items).max(1),
        }
    }

    /// Complains unless it has the length `needed`, for the reason `why`.
    #[inline]
    fn expect(self, needed: usize, why: &str) -> Result<(), Problem> {
        if self.len == needed {
            return Ok(());
        }
        let [has, needs] = [self.len, needed].map(|len| self.datatype.count(len));
        let (side, name) = (self.name, (self.datatype.name)());
        Err(format!(
            "has an {side} of {has} × {name}, but needs {needs}: {why}."
        ))
    }

    /// A block for each rank: as the counts that the user gave as `key` say, or else equal ones of whole elements.
    #[inline]
    fn divide(self, key: &str, counts: Option<&[usize]>, ranks: usize) -> Result<Cuts, Problem> {
        let (side, items) = (self.name, self.len / self.item);
        let cuts = match counts {
            Some(counts) => Cuts::of_counts(key, counts, self.item, (ranks, "rank"))?,
            None if items.is_multiple_of(ranks) => return Ok(Cuts::Even(self.len / ranks)),
            None => {
                return Err(format!(
                    "cannot divide its {side} of {items} elements equally among {ranks} ranks. Give `{key}` for uneven parts."
                ));
            }
        };
        if cuts.start(ranks) != self.len {
            let sum = cuts.start(ranks) / self.item;
            return Err(format!(
                "has `{key}` that add up to {sum}, but its {side} holds {items} elements."
            ));
        }
        Ok(cuts)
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

    /// Ends the job if the call has a root, and there is no such rank.
    #[inline]
    fn set_root(&mut self, root: Option<usize>) {
        if let Some(root) = root {
            self.comm.resolve(root, "root", self.label);
            self.label.root = Some(root as u32);
        }
    }

    /// Measures the input and the output. Without an input, the call works in place.
    #[inline(always)]
    fn sides<A: Element, B: Element>(
        &self,
        input: Option<&Input<'_, A>>,
        output: &Output<'_, B>,
    ) -> [Side; 2] {
        let of_output = |name| Side::of::<B>(name, output.count(), output.lone);
        let input = input.map(|it| Side::of::<A>("input", it.data.len(), it.lone));
        let sides = [input.unwrap_or(of_output("input")), of_output("output")];
        // The bounds on the two types make these one datatype, except among arrays of no items.
        let (a, b) = (sides[0].datatype, sides[1].datatype);
        if (a.fingerprint, a.size) != (b.fingerprint, b.size) {
            let (a, b) = ((a.name)(), (b.name)());
            self.fail(format_args!("has an input of {a} and an output of {b}."));
        }
        sides
    }

    /// Ends the job if there is a problem.
    #[inline]
    fn checked<T>(&self, outcome: Result<T, Problem>) -> T {
        outcome.unwrap_or_else(|problem| self.fail(problem))
    }

    #[cold]
    pub(crate) fn fail(&self, problem: impl Display) -> ! {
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
        let spec = Spec::new(Operation::Barrier, datatype::<()>(), true);
        comm.engine().assert_can_enter();
        let raw = comm.start_collective(&spec, Operands::none(), label);
        Request::new(comm, Some(raw))
    }
}
