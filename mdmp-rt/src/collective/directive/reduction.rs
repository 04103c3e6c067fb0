//! `reduce!`, `allreduce!`, `scan!`, `exscan!` and `reduce_scatter!`.

use std::rc::Rc;

use super::{Buffers, Call};
use crate::buffer::{Input, Output};
use crate::collective::Problem;
use crate::collective::cuts::Cuts;
use crate::collective::spec::{Reduction, Shape, Spec, grain};
use crate::comm::Comm;
use crate::element::Element;
use crate::engine::Combiner;
use crate::op::Operator;
use crate::transfer::Request;

/// An operator for buffers of `T`. `M` is inferred: a closure may take whole arrays or their items.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot combine values of type `{T}`",
    label = "no such operator for `{T}`",
    note = "a closure works for any element: `op = |a: {T}, b: {T}| ..`"
)]
pub trait Reduces<T, M>: Operator<Self::Operand> + sealed::Sealed<T, M> {
    /// `T`, or its item.
    type Operand: Element;
}

pub(super) mod sealed {
    pub trait Sealed<T, M> {}
    pub struct Whole;
    pub struct Items;
}

impl<T: Element, O: Operator<T>> sealed::Sealed<T, sealed::Whole> for O {}
#[diagnostic::do_not_recommend]
impl<T: Element, O: Operator<T>> Reduces<T, sealed::Whole> for O {
    type Operand = T;
}

impl<T: Element, F: Fn(T, T) -> T, const N: usize> sealed::Sealed<[T; N], sealed::Items> for F {}
#[diagnostic::do_not_recommend]
impl<T: Element, F: Fn(T, T) -> T, const N: usize> Reduces<[T; N], sealed::Items> for F {
    type Operand = T;
}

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
        let input = Some(input);
        // SAFETY: `Reduces` makes `A` a whole number of operands, and `B` is made of their scalar.
        unsafe { self.run_on::<O::Operand, A, B>(Buffers { input, output }) };
    }

    /// Reduces in place.
    #[inline]
    #[track_caller]
    pub fn run_in_place<T: Element, M>(self, output: Output<'_, T>)
    where
        O: Reduces<T, M>,
    {
        // SAFETY: as in `run`.
        unsafe {
            self.run_on::<O::Operand, T, T>(Buffers {
                input: None,
                output,
            })
        };
    }

    /// Starts to reduce `input` into `output`.
    ///
    /// # Safety
    /// The request must be waited for or dropped, never leaked.
    #[inline]
    #[track_caller]
    pub unsafe fn start<'a, A, B, M>(
        self,
        input: Input<'a, A>,
        output: Output<'a, B>,
    ) -> Request<'a>
    where
        A: Element,
        B: Element<Scalar = A::Scalar>,
        O: Reduces<A, M> + 'a,
    {
        let input = Some(input);
        // SAFETY: as in `run`, and the caller's promise.
        unsafe { self.start_on::<O::Operand, A, B>(Buffers { input, output }) }
    }

    /// Starts to reduce in place.
    ///
    /// # Safety
    /// The request must be waited for or dropped, never leaked.
    #[inline]
    #[track_caller]
    pub unsafe fn start_in_place<'a, T: Element, M>(self, output: Output<'a, T>) -> Request<'a>
    where
        O: Reduces<T, M> + 'a,
    {
        // SAFETY: as in `run`, and the caller's promise.
        unsafe {
            self.start_on::<O::Operand, T, T>(Buffers {
                input: None,
                output,
            })
        }
    }

    /// # Safety
    /// The input is a whole number of `U`, and the output is made of the same scalar.
    #[inline]
    #[track_caller]
    unsafe fn run_on<U: Element, A: Element, B: Element>(self, buffers: Buffers<'_, A, B>)
    where
        O: Operator<U>,
    {
        // SAFETY: the caller's promise; the request is waited for while the operator lives.
        unsafe { self.arguments.start(&self.op, buffers) }.wait();
    }

    /// # Safety
    /// As for [`Self::run_on`], and the request must not be leaked.
    #[inline]
    #[track_caller]
    unsafe fn start_on<'a, U: Element, A: Element, B: Element>(
        self,
        buffers: Buffers<'a, A, B>,
    ) -> Request<'a>
    where
        O: Operator<U> + 'a,
    {
        if size_of::<O>() == 0 && !std::mem::needs_drop::<O>() {
            // SAFETY: the caller's promise. Such an operator lives for ever, without an allocation.
            return unsafe { self.arguments.start(Box::leak(Box::new(self.op)), buffers) };
        }
        // Unlike a `Box`, an `Rc` can move without invalidating pointers to its contents.
        let op = Rc::new(self.op);
        // SAFETY: the caller's promise; the request owns the operator.
        unsafe { self.arguments.start(&*op, buffers) }.then(move |_| drop(op))
    }
}

impl Arguments {
    /// # Safety
    /// As for [`ReduceCall::start_on`], and `op` outlives the request.
    #[inline]
    #[track_caller]
    unsafe fn start<'a, U: Element, O: Operator<U>, A: Element, B: Element>(
        mut self,
        op: &O,
        buffers: Buffers<'a, A, B>,
    ) -> Request<'a> {
        self.call.label.op = O::BUILTIN.map(|builtin| builtin.name);
        if let Kind::To(root) = self.kind {
            self.call.set_root(root);
        }
        let spec = self.call.checked(self.spec(grain::<U, O>(), &buffers));
        // SAFETY: the caller's promise.
        unsafe { self.call.start(spec, buffers, Some(Combiner::of(op))) }
    }

    #[inline]
    fn spec<A: Element, B: Element>(
        &self,
        grain: usize,
        buffers: &Buffers<'_, A, B>,
    ) -> Result<Spec, Problem> {
        let rank = self.call.comm.rank();
        let (input, output) = (buffers.input_extent(), ("output", buffers.output_extent()));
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
        buffers.spec(Shape::Reduction {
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
        let input = ("input", buffers.input_extent());
        let cuts = Cuts::of_buffer("counts", self.counts.as_deref(), input, size)?;
        if !cuts.all_multiples_of(grain) {
            return Err("would split the array that its operator takes whole.".to_owned());
        }
        let output = ("output", buffers.output_extent());
        buffers.expect(
            output,
            cuts.block(rank).len(),
            "this rank's part of the input",
        )?;
        Ok(cuts)
    }
}
