//! `allreduce!`.

use std::rc::Rc;

use super::algorithms;
use super::call::Call;
use crate::buffer::{Input, Output};
use crate::comm::Comm;
use crate::element::{Element, Scalar, unit};
use crate::engine::{Combiner, Label};
use crate::op::{Operator, kernel};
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

mod sealed {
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

/// The arguments of an all-reduce.
#[must_use]
pub struct AllreduceCall<O>(Call, O);

/// Describes an all-reduce.
#[inline]
#[track_caller]
pub fn allreduce<O>(comm: &Comm, op: O) -> AllreduceCall<O> {
    AllreduceCall(Call::new(comm, Label::here("allreduce!")), op)
}

/// Reduces in place, for the runtime's own use.
pub(crate) fn allreduce_slice<T: Element>(
    comm: &Comm,
    values: &mut [T],
    op: impl Operator<T>,
    label: Label,
) {
    AllreduceCall(Call::new(comm, label), op)
        .run_in_place::<T, sealed::Whole>(Output::slice(values));
}

impl<O> AllreduceCall<O> {
    /// Reduces `input` into `output`.
    #[track_caller]
    pub fn run<A, B, M>(self, input: Input<'_, A>, output: Output<'_, B>)
    where
        A: Element,
        B: Element<Scalar = A::Scalar>,
        O: Reduces<A, M>,
    {
        // SAFETY: the request is waited for at once.
        unsafe { self.start(input, output) }.wait();
    }

    /// Starts to reduce `input` into `output`.
    ///
    /// # Safety
    /// The request must be waited for or dropped, never leaked.
    #[track_caller]
    #[expect(
        clippy::needless_pass_by_value,
        reason = "all collectives take their buffers alike"
    )]
    pub unsafe fn start<'a, A, B, M>(
        self,
        input: Input<'a, A>,
        mut output: Output<'a, B>,
    ) -> Request<'a>
    where
        A: Element,
        B: Element<Scalar = A::Scalar>,
        O: Reduces<A, M> + 'a,
    {
        let (count, scalar) = (output.count(), Scalar::of::<A>());
        if input.message_len() != count * unit::<B>()
            || input.bytes().len() != count * size_of::<B>()
        {
            let (has, room) = (
                scalar.count(input.message_len()),
                scalar.count(count * unit::<B>()),
            );
            let (label, name) = (self.0.label, (scalar.name)());
            self.0.comm.engine().fail(format_args!(
                "{label} has an input of {has} × {name} and an output of {room} × {name}. They must be equally long."
            ));
        }
        // SAFETY: the two types are made of one scalar. The rest is the caller's promise.
        unsafe {
            output.reborrow().fill(input.bytes(), count);
            self.reduce::<O::Operand, B>(output)
        }
    }

    /// Reduces in place.
    #[track_caller]
    pub fn run_in_place<T: Element, M>(self, output: Output<'_, T>)
    where
        O: Reduces<T, M>,
    {
        // SAFETY: the request is waited for at once.
        unsafe { self.start_in_place(output) }.wait();
    }

    /// Starts to reduce in place.
    ///
    /// # Safety
    /// The request must be waited for or dropped, never leaked.
    #[track_caller]
    pub unsafe fn start_in_place<'a, T: Element, M>(self, output: Output<'a, T>) -> Request<'a>
    where
        O: Reduces<T, M> + 'a,
    {
        // SAFETY: the caller's promise.
        unsafe { self.reduce::<O::Operand, T>(output) }
    }

    /// # Safety
    /// The output is a whole number of `U`, and the request must not be leaked.
    #[track_caller]
    unsafe fn reduce<'a, U: Element, T: Element>(self, output: Output<'a, T>) -> Request<'a>
    where
        O: Operator<U> + 'a,
    {
        let Self(mut call, op) = self;
        let (combiner, keep) = if let Some(builtin) = O::BUILTIN {
            call.label.op = Some(builtin.name);
            (
                Combiner {
                    kernel: builtin.kernel,
                    custom: None,
                },
                None,
            )
        } else {
            let op = Rc::new(op);
            (
                Combiner {
                    kernel: kernel::<U, O>,
                    custom: Some(Rc::as_ptr(&op).cast()),
                },
                Some(op),
            )
        };
        // SAFETY: `keep` owns the operator; the rest is the caller's promise.
        unsafe {
            call.start_in_place(
                "allreduce",
                algorithms::allreduce,
                output,
                Some(combiner),
                keep,
            )
        }
    }
}
