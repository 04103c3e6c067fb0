//! The public methods that plans share. Each is written by a macro, and calls the route's of that name.

use std::rc::Rc;

use mdmp_engine::Label;

use super::{Cells, ExchangeCall, Pending, PendingReverse, Role, Route};
use crate::buffer::{Buffer, BufferMut, Input, MadeOf};
use crate::element::Element;
use crate::op::Operator;

#[expect(missing_docs, reason = "the macros below have them")]
impl<T: Element> Route<T> {
    #[track_caller]
    pub fn start<M, B: Buffer<M, Elem: MadeOf<T>> + ?Sized>(
        self: &Rc<Self>,
        source: &B,
    ) -> Pending<T> {
        Pending::start(self, source)
    }

    #[inline]
    #[track_caller]
    pub fn call(self: &Rc<Self>) -> ExchangeCall<T> {
        ExchangeCall::new(self)
    }

    #[track_caller]
    pub fn reverse<M, N, A, B>(self: &Rc<Self>, copies: &A, originals: &mut B, op: impl Operator<T>)
    where
        A: Buffer<M, Elem: MadeOf<T>> + ?Sized,
        B: BufferMut<N, Elem: MadeOf<T>> + ?Sized,
    {
        self.admit(
            Role::Source,
            originals.output().item_count::<T>(),
            Label::here("reverse"),
        );
        self.start_reverse(copies, Role::Destination, op)
            .finish(originals);
    }

    #[track_caller]
    pub fn start_reverse<M, B, O>(
        self: &Rc<Self>,
        copies: &B,
        role: Role,
        op: O,
    ) -> PendingReverse<T, O>
    where
        B: Buffer<M, Elem: MadeOf<T>> + ?Sized,
        O: Operator<T>,
    {
        PendingReverse::start(self, copies, role, op)
    }

    #[track_caller]
    pub fn exchange_all<M, B: BufferMut<M, Elem: MadeOf<T>>>(self: &Rc<Self>, fields: &mut [B]) {
        Pending::start_all_in_place(self, fields, Label::here("exchange_all")).finish_all(fields);
    }

    #[track_caller]
    pub fn start_all<M, B: Buffer<M, Elem: MadeOf<T>>>(
        self: &Rc<Self>,
        fields: &[B],
    ) -> Pending<T> {
        Pending::start_all(self, fields, Label::here("start_all"))
    }

    /// The first half of `exchange_all`.
    #[track_caller]
    pub fn start_all_in_place<M, B: BufferMut<M, Elem: MadeOf<T>>>(
        self: &Rc<Self>,
        fields: &mut [B],
        label: Label,
    ) -> Pending<T> {
        Pending::start_all_in_place(self, fields, label)
    }

    /// `start`, for a source that it has admitted.
    #[track_caller]
    pub fn start_admitted(self: &Rc<Self>, source: &[T], label: Label) -> Pending<T> {
        Pending::of_input::<T>(self, &Input::slice(source), label)
    }

    #[must_use]
    pub fn cells(&self) -> Cells<'_> {
        Cells(self)
    }
}

/// The methods that every plan has. The plan's type has a field `route: Rc<Route<T>>`.
#[macro_export]
macro_rules! forward_methods {
    () => {
        /// Begins an exchange from `source`, which is read now and then free. Every rank must run
        /// the plan equally often; several exchanges may be under way at once.
        #[track_caller]
        pub fn start<M, B>(&self, source: &B) -> $crate::Pending<T>
        where
            B: $crate::Buffer<M, Elem: $crate::MadeOf<T>> + ?Sized,
        {
            self.route.start(source)
        }

        #[doc(hidden)]
        #[track_caller]
        pub fn __exchange(&self) -> $crate::extend::ExchangeCall<T> {
            self.route.call()
        }
    };
}

/// The methods of a plan that can run backwards.
#[macro_export]
macro_rules! reverse_methods {
    () => {
        /// Runs the plan backwards: each element of `originals`, the usual source, is combined with
        /// all its `copies`, the usual destination. The order is fixed, so sums repeat exactly.
        #[track_caller]
        pub fn reverse<M, N, A, B>(
            &self,
            copies: &A,
            originals: &mut B,
            op: impl $crate::op::Operator<T>,
        ) where
            A: $crate::Buffer<M, Elem: $crate::MadeOf<T>> + ?Sized,
            B: $crate::BufferMut<N, Elem: $crate::MadeOf<T>> + ?Sized,
        {
            self.route.reverse(copies, originals, op);
        }

        /// [`reverse`](Self::reverse), for one buffer that holds both the originals and the copies.
        #[track_caller]
        pub fn reverse_in_place<M, B>(&self, buffer: &mut B, op: impl $crate::op::Operator<T>)
        where
            B: $crate::BufferMut<M, Elem: $crate::MadeOf<T>> + ?Sized,
        {
            (self
                .route
                .start_reverse(buffer, $crate::extend::Role::Joint, op))
            .finish(buffer);
        }

        /// Begins [`reverse`](Self::reverse). `copies` is read now and then free.
        #[track_caller]
        pub fn start_reverse<M, B, O>(&self, copies: &B, op: O) -> $crate::PendingReverse<T, O>
        where
            B: $crate::Buffer<M, Elem: $crate::MadeOf<T>> + ?Sized,
            O: $crate::op::Operator<T>,
        {
            self.route
                .start_reverse(copies, $crate::extend::Role::HoldsDestination, op)
        }
    };
}
/// The methods of a plan that can run in place.
#[macro_export]
macro_rules! joint_methods {
    () => {
        /// Exchanges within several fields of one type, still with one message to each peer:
        /// `plan.exchange_all(&mut [&mut u, &mut v])`. Every rank must pass equally many.
        /// [`Fields`](crate::Fields) takes different types and plans.
        #[track_caller]
        pub fn exchange_all<M, B>(&self, fields: &mut [B])
        where
            B: $crate::BufferMut<M, Elem: $crate::MadeOf<T>>,
        {
            self.route.exchange_all(fields);
        }

        /// Begins [`exchange_all`](Self::exchange_all), which
        /// [`Pending::finish_all`](crate::Pending::finish_all) completes. The fields are read now
        /// and then free.
        #[track_caller]
        pub fn start_all<M, B>(&self, fields: &[B]) -> $crate::Pending<T>
        where
            B: $crate::Buffer<M, Elem: $crate::MadeOf<T>>,
        {
            self.route.start_all(fields)
        }
    };
}

/// Lets such a plan serve [`Fields`](crate::Fields).
#[macro_export]
macro_rules! plan {
    ($plan:ident) => {
        impl<T: $crate::Element> $crate::Plan for $plan<T> {
            fn __cells(&self) -> $crate::extend::Cells<'_> {
                self.route.cells()
            }
        }
    };
}
