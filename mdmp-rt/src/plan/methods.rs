//! The public methods that plans share.

/// The methods that every plan has. The plan's type has a field `route: Rc<Route<T>>`.
macro_rules! forward_methods {
    () => {
        /// Begins an exchange from `source`, which is read now and then free. Every rank must run
        /// the plan equally often; several exchanges may be under way at once.
        #[track_caller]
        pub fn start<M, B>(&self, source: &B) -> $crate::plan::Pending<T>
        where
            B: $crate::buffer::Buffer<M, Elem: $crate::buffer::MadeOf<T>> + ?Sized,
        {
            $crate::plan::Pending::start(&self.route, source)
        }

        #[doc(hidden)]
        #[track_caller]
        pub fn __exchange(&self) -> $crate::plan::ExchangeCall<T> {
            $crate::plan::ExchangeCall::new(&self.route)
        }
    };
}

/// The methods of a plan that can run backwards.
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
            A: $crate::buffer::Buffer<M, Elem: $crate::buffer::MadeOf<T>> + ?Sized,
            B: $crate::buffer::BufferMut<N, Elem: $crate::buffer::MadeOf<T>> + ?Sized,
        {
            use $crate::plan::Role;
            let (label, len) = (
                $crate::engine::Label::here("reverse"),
                originals.output().item_count::<T>(),
            );
            self.route.admit(Role::Source, len, label);
            $crate::plan::PendingReverse::start(&self.route, copies, Role::Destination, op)
                .finish(originals);
        }

        /// [`reverse`](Self::reverse), for one buffer that holds both the originals and the copies.
        #[track_caller]
        pub fn reverse_in_place<M, B>(&self, buffer: &mut B, op: impl $crate::op::Operator<T>)
        where
            B: $crate::buffer::BufferMut<M, Elem: $crate::buffer::MadeOf<T>> + ?Sized,
        {
            $crate::plan::PendingReverse::start(&self.route, buffer, $crate::plan::Role::Joint, op)
                .finish(buffer);
        }

        /// Begins [`reverse`](Self::reverse). `copies` is read now and then free.
        #[track_caller]
        pub fn start_reverse<M, B, O>(
            &self,
            copies: &B,
            op: O,
        ) -> $crate::plan::PendingReverse<T, O>
        where
            B: $crate::buffer::Buffer<M, Elem: $crate::buffer::MadeOf<T>> + ?Sized,
            O: $crate::op::Operator<T>,
        {
            $crate::plan::PendingReverse::start(
                &self.route,
                copies,
                $crate::plan::Role::HoldsDestination,
                op,
            )
        }
    };
}
/// The methods of a plan that can run in place.
macro_rules! joint_methods {
    () => {
        /// Exchanges within several fields of one type, still with one message to each peer:
        /// `plan.exchange_all(&mut [&mut u, &mut v])`. Every rank must pass equally many.
        /// [`Fields`](crate::Fields) takes different types and plans.
        #[track_caller]
        pub fn exchange_all<M, B>(&self, fields: &mut [B])
        where
            B: $crate::buffer::BufferMut<M, Elem: $crate::buffer::MadeOf<T>>,
        {
            let label = $crate::engine::Label::here("exchange_all");
            $crate::plan::Pending::start_all_in_place(&self.route, fields, label)
                .finish_all(fields);
        }

        /// Begins [`exchange_all`](Self::exchange_all), which
        /// [`Pending::finish_all`](crate::Pending::finish_all) completes. The fields are read now
        /// and then free.
        #[track_caller]
        pub fn start_all<M, B>(&self, fields: &[B]) -> $crate::plan::Pending<T>
        where
            B: $crate::buffer::Buffer<M, Elem: $crate::buffer::MadeOf<T>>,
        {
            let label = $crate::engine::Label::here("start_all");
            $crate::plan::Pending::start_all(&self.route, fields, label)
        }
    };
}

/// Lets such a plan serve [`Fields`](super::Fields).
macro_rules! plan {
    ($plan:ident) => {
        impl<T: $crate::element::Element> $crate::plan::Plan for $plan<T> {
            fn __cells(&self) -> $crate::plan::Cells<'_> {
                $crate::plan::Cells(&*self.route)
            }
        }
    };
}

pub(crate) use {forward_methods, joint_methods, plan, reverse_methods};
