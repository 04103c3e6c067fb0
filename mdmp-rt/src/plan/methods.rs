//! The public methods that plans share. Two macros write them, over those of the plan's route.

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
            let label = $crate::extend::Label::here("start");
            self.route.start(source.source(), label)
        }

        #[doc(hidden)]
        #[track_caller]
        pub fn __exchange(&self) -> $crate::extend::ExchangeCall<T> {
            self.route.call($crate::extend::Label::here("exchange!"))
        }
    };
}

/// All the shared methods and traits of a plan that can run in place and backwards.
#[macro_export]
macro_rules! plan {
    ($plan:ident) => {
        impl<T: $crate::Element> $plan<T> {
            $crate::forward_methods!();

            /// Exchanges within several fields of one type, still with one message to each peer:
            /// `plan.exchange_all(&mut [&mut u, &mut v])`. Every rank must pass equally many.
            /// [`Fields`](crate::Fields) takes different types and plans.
            #[track_caller]
            pub fn exchange_all<M, B>(&self, fields: &mut [B])
            where
                B: $crate::BufferMut<M, Elem: $crate::MadeOf<T>>,
            {
                let label = $crate::extend::Label::here("exchange_all");
                self.route.start_in_place(fields, label).finish_all(fields);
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
                self.route.admit_originals(originals);
                let role = $crate::extend::Role::Destination;
                (self.route.start_reverse(copies.source(), role, op)).finish(originals);
            }

            /// [`reverse`](Self::reverse), for one buffer that holds both the originals and the copies.
            #[track_caller]
            pub fn reverse_in_place<M, B>(&self, buffer: &mut B, op: impl $crate::op::Operator<T>)
            where
                B: $crate::BufferMut<M, Elem: $crate::MadeOf<T>> + ?Sized,
            {
                let role = $crate::extend::Role::Joint;
                (self.route.start_reverse(B::source(buffer), role, op)).finish(buffer);
            }

            /// Begins [`reverse`](Self::reverse). `copies` is read now and then free.
            #[track_caller]
            pub fn start_reverse<M, B, O>(&self, copies: &B, op: O) -> $crate::PendingReverse<T, O>
            where
                B: $crate::Buffer<M, Elem: $crate::MadeOf<T>> + ?Sized,
                O: $crate::op::Operator<T>,
            {
                let role = $crate::extend::Role::HoldsDestination;
                self.route.start_reverse(copies.source(), role, op)
            }
        }

        impl<T: $crate::Element> $crate::Plan for $plan<T> {
            fn __cells(&self) -> $crate::extend::Cells<'_> {
                self.route.cells()
            }
        }

        impl<T> std::fmt::Debug for $plan<T> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                (self.route.describe(stringify!($plan), f)).finish_non_exhaustive()
            }
        }
    };
}
