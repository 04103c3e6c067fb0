//! `reduce!`, `allreduce!`, `scan!`, `exscan!` and `reduce_scatter!`.

use mdmp_engine::collective::{Cuts, Operation, Problem, Reduction, Spec};

use super::{Buffers, Call};
use crate::buffer::{Input, Output};
use crate::comm::Comm;
use crate::element::Element;
use crate::op::Operator;
use crate::op::reduces::{Reduces, grain};
use crate::request::{Combining, Starter, Unstarted};

#[derive(Clone, Copy)]
pub(super) enum Kind {
    To(usize),
    All,
    Scatter,
    Scan,
    Exscan,
}

/// The arguments of a reduction.
#[must_use]
pub struct ReduceCall<O> {
    arguments: Arguments,
    op: O,
}

struct Arguments {
    call: Call,
    kind: Kind,
    counts: Option<Box<[usize]>>,
}

/// Describes a reduction to one rank.
#[inline]
#[track_caller]
pub fn reduce<O>(comm: &Comm, op: O, root: usize) -> ReduceCall<O> {
    ReduceCall::new(Call::new(comm, "reduce!"), Kind::To(root), op)
}

/// Describes a reduction to all ranks.
#[inline]
#[track_caller]
pub fn allreduce<O>(comm: &Comm, op: O) -> ReduceCall<O> {
    ReduceCall::new(Call::new(comm, "allreduce!"), Kind::All, op)
}

/// Describes a reduction of which each rank gets a part.
#[inline]
#[track_caller]
pub fn reduce_scatter<O>(comm: &Comm, op: O) -> ReduceCall<O> {
    ReduceCall::new(Call::new(comm, "reduce_scatter!"), Kind::Scatter, op)
}

/// Describes an inclusive prefix reduction.
#[inline]
#[track_caller]
pub fn scan<O>(comm: &Comm, op: O) -> ReduceCall<O> {
    ReduceCall::new(Call::new(comm, "scan!"), Kind::Scan, op)
}

/// Describes an exclusive prefix reduction.
#[inline]
#[track_caller]
pub fn exscan<O>(comm: &Comm, op: O) -> ReduceCall<O> {
    ReduceCall::new(Call::new(comm, "exscan!"), Kind::Exscan, op)
}

impl<O> ReduceCall<O> {
    #[inline]
    pub(super) fn new(call: Call, kind: Kind, op: O) -> Self {
        let counts = None;
        Self {
            arguments: Arguments { call, kind, counts },
            op,
        }
    }

    /// The length of each rank's part of a `reduce_scatter!`, in the input's elements.
    pub fn counts(mut self, counts: &[usize]) -> Self {
        self.arguments.counts = Some(counts.into());
        self
    }

    /// Reduces `input` into `output`.
    #[inline]
    #[track_caller]
    pub fn run<A, B, M>(self, input: Input<'_, A>, output: Output<'_, B>)
    where
        A: Element,
        B: Element<Scalar = A::Scalar>,
        O: Reduces<A, M>,
    {
        (self.arguments)
            .of::<O, M, A, B>(Combining::borrowing(&self.op), Some(input), output)
            .run();
    }

    /// Reduces in place.
    #[inline]
    #[track_caller]
    pub fn run_in_place<T: Element, M>(self, output: Output<'_, T>)
    where
        O: Reduces<T, M>,
    {
        (self.arguments)
            .of::<O, M, T, T>(Combining::borrowing(&self.op), None, output)
            .run();
    }

    /// Without an input, it works in place.
    #[inline]
    #[track_caller]
    pub(crate) fn of<'a, A, B, M>(
        self,
        input: Option<Input<'a, A>>,
        output: Output<'a, B>,
    ) -> Unstarted<impl FnOnce(Starter<'_, 'a>)>
    where
        A: Element,
        B: Element<Scalar = A::Scalar>,
        O: Reduces<A, M> + 'a,
    {
        (self.arguments).of::<O, M, A, B>(Combining::owning(self.op), input, output)
    }
}

impl Arguments {
    #[inline(always)]
    #[track_caller]
    fn of<'a, O: Reduces<A, M>, M, A: Element, B: Element<Scalar = A::Scalar>>(
        mut self,
        op: Combining<'a, A>,
        input: Option<Input<'a, A>>,
        output: Output<'a, B>,
    ) -> Unstarted<impl FnOnce(Starter<'_, 'a>)> {
        self.call.label.op = <O as Operator<O::Operand>>::BUILTIN.map(|builtin| builtin.name);
        if let Kind::To(root) = self.kind {
            self.call.set_root(root);
        }
        let buffers = Buffers { input, output };
        let spec = self
            .call
            .checked(self.spec(grain::<O::Operand, O>(), &buffers));
        let (Call { comm, label }, Buffers { input, output }) = (self.call, buffers);
        Unstarted::new(
            comm,
            #[inline(always)]
            move |starter| starter.collective((&spec, label), (input, output), Some(op)),
        )
    }

    #[inline]
    fn spec<A: Element, B: Element>(
        &self,
        grain: usize,
        buffers: &Buffers<'_, A, B>,
    ) -> Result<Spec, Problem> {
        let rank = self.call.comm.rank();
        let (input, output) = (buffers.input_size(), ("output", buffers.output_size()));
        let (kind, gets_all) = match self.kind {
            Kind::To(root) => (Reduction::To(root), rank == root),
            Kind::All => (Reduction::All, true),
            Kind::Scan => (Reduction::Scan, true),
            Kind::Exscan => (Reduction::Exscan, rank > 0),
            Kind::Scatter => (Reduction::Scatter(self.cuts(grain, buffers)?), false),
        };
        if gets_all {
            buffers.expect(output, input.len, "as many as the input")?;
        }
        buffers.spec(Operation::Reduction {
            kind,
            len: input.len,
            op: self.call.label.op,
            grain,
        })
    }

    fn cuts<A: Element, B: Element>(
        &self,
        grain: usize,
        buffers: &Buffers<'_, A, B>,
    ) -> Result<Cuts, Problem> {
        if buffers.input.is_none() {
            return Err("needs an input and an output.".to_owned());
        }
        let (rank, size) = (self.call.comm.rank(), self.call.comm.size());
        let input = ("input", buffers.input_size());
        let cuts = Cuts::of_buffer("counts", self.counts.as_deref(), input, size)?;
        if !cuts.all_multiples_of(grain) {
            return Err("would split the array that its operator takes whole.".to_owned());
        }
        let output = ("output", buffers.output_size());
        buffers.expect(
            output,
            cuts.block(rank).len(),
            "this rank's part of the input",
        )?;
        Ok(cuts)
    }
}
