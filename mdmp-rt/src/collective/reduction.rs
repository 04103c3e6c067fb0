//! `reduce!`, `allreduce!`, `scan!`, `exscan!` and `reduce_scatter!`.

use mdmp_engine::collective::{Cuts, Op, Operation, Problem, Reduction, Spec};

use super::{Call, Side};
use crate::buffer::{Input, Output};
use crate::comm::Comm;
use crate::element::Element;
use crate::op::Combining;
use crate::op::reduces::Reduces;
use crate::request::{Starter, Unstarted};

/// The arguments of a reduction.
#[must_use]
pub struct ReduceCall<O> {
    arguments: Arguments,
    op: O,
}

struct Arguments {
    call: Call,
    kind: Reduction,
    counts: Option<Box<[usize]>>,
}

/// Describes a reduction to one rank.
#[inline]
#[track_caller]
pub fn reduce<O>(comm: &Comm, op: O, root: usize) -> ReduceCall<O> {
    ReduceCall::new(Call::new(comm, "reduce!"), Reduction::To(root), op)
}

/// Describes a reduction to all ranks.
#[inline]
#[track_caller]
pub fn allreduce<O>(comm: &Comm, op: O) -> ReduceCall<O> {
    ReduceCall::new(Call::new(comm, "allreduce!"), Reduction::All, op)
}

/// Describes a reduction of which each rank gets a part.
#[inline]
#[track_caller]
pub fn reduce_scatter<O>(comm: &Comm, op: O) -> ReduceCall<O> {
    ReduceCall::new(Call::new(comm, "reduce_scatter!"), Reduction::Scatter, op)
}

/// Describes an inclusive prefix reduction.
#[inline]
#[track_caller]
pub fn scan<O>(comm: &Comm, op: O) -> ReduceCall<O> {
    ReduceCall::new(Call::new(comm, "scan!"), Reduction::Scan, op)
}

/// Describes an exclusive prefix reduction.
#[inline]
#[track_caller]
pub fn exscan<O>(comm: &Comm, op: O) -> ReduceCall<O> {
    ReduceCall::new(Call::new(comm, "exscan!"), Reduction::Exscan, op)
}

impl<O> ReduceCall<O> {
    #[inline]
    pub(super) fn new(call: Call, kind: Reduction, op: O) -> Self {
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
        let op = Combining::borrowing(&self.op);
        self.arguments.of(op, Some(input), output).run();
    }

    /// Reduces in place.
    #[inline]
    #[track_caller]
    pub fn run_in_place<T: Element, M>(self, output: Output<'_, T>)
    where
        O: Reduces<T, M>,
    {
        let op = Combining::<T>::borrowing(&self.op);
        self.arguments.of(op, None, output).run();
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
        (self.arguments).of(Combining::owning(self.op), input, output)
    }
}

impl Arguments {
    #[inline(always)]
    #[track_caller]
    fn of<'a, A: Element, B: Element<Scalar = A::Scalar>>(
        mut self,
        op: Combining<'a, A>,
        input: Option<Input<'a, A>>,
        output: Output<'a, B>,
    ) -> Unstarted<impl FnOnce(Starter<'_, 'a>)> {
        self.call.label.op = op.op.name;
        self.call.set_root(self.kind.root());
        let sides = self.call.sides(input.as_ref(), &output);
        let spec = self.call.checked(self.spec(op.op, sides, input.is_none()));
        let Call { comm, label } = self.call;
        Unstarted::new(
            comm,
            #[inline(always)]
            move |starter| starter.collective((&spec, label), (input, output), Some(op)),
        )
    }

    #[inline(always)]
    fn spec(&self, op: Op, sides: [Side; 2], in_place: bool) -> Result<Spec, Problem> {
        let ([input, output], rank) = (sides, self.call.comm.rank());
        let cuts = match self.kind {
            Reduction::Scatter if in_place => return Err("needs an input and an output.".into()),
            Reduction::Scatter => self.parts(op.grain, input, output)?,
            Reduction::To(root) if rank != root => Cuts::Even(input.len),
            Reduction::Exscan if rank == 0 => Cuts::Even(input.len),
            _ => {
                output.expect(input.len, "as many as the input")?;
                Cuts::Even(input.len)
            }
        };
        let operation = Operation::Reduction(self.kind, cuts, op);
        Ok(Spec::new(operation, output.datatype, in_place))
    }

    /// How a `reduce_scatter!` divides its result.
    fn parts(&self, grain: usize, input: Side, output: Side) -> Result<Cuts, Problem> {
        let (rank, size) = (self.call.comm.rank(), self.call.comm.size());
        let cuts = input.divide("counts", self.counts.as_deref(), size)?;
        if !cuts.all_multiples_of(grain) {
            return Err("would split the array that its operator takes whole.".to_owned());
        }
        output.expect(cuts.len_of(rank), "this rank's part of the input")?;
        Ok(cuts)
    }
}
