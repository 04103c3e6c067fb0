//! The starts that only the attribute's code may call, since each rests on a promise that it keeps.
//!
//! - The request of a `start` must be waited for or dropped, never leaked.
//! - A `defer` leaves its transfer pending in a [`Managed`](super::Managed). Its output must be a part of the container
//!   that `held` was taken from. A transfer that cannot stay pending completes at once.

use std::slice::{from_raw_parts, from_raw_parts_mut};

use mdmp_engine::Deferred;

use super::Requests;
use super::managed::{Held, Storage};
use crate::buffer::{Input, MadeOf, Output, Place};
use crate::collective::{MoveCall, ReduceCall};
use crate::element::{Element, Values};
use crate::heap::{GetCall, PutCall};
use crate::op::reduces::Reduces;
use crate::p2p::{Ahead, RecvCall, SendCall};
use crate::plan::{ExchangeCall, Side, StagedExchange};
use crate::request::{Request, Starter, Unstarted};

/// For each line, a method that starts the operation on the right, and returns its request.
macro_rules! starts {
    ($(
        [$($owner:tt)*] $name:ident [$($generics:tt)*] ($call:ident $(, $argument:ident: $type:ty)*)
        $(where [$($bounds:tt)*])? => $operation:expr;
    )*) => {$(
        $($owner)* {
            /// # Safety
            /// See the module.
            #[inline(always)]
            #[track_caller]
            pub unsafe fn $name<'a, $($generics)*>(self, $($argument: $type),*) -> Request<'a>
            $(where $($bounds)*)?
            {
                let $call = self;
                // SAFETY: the caller's promise.
                unsafe { $operation.start(None) }
            }
        }
    )*};
}

starts! {
    [impl SendCall] start[T: Element](call, input: Input<'a, T>) => call.of(input);
    [impl<'s> RecvCall<'s>] start[T: Element](call, output: Output<'a, T>) where ['s: 'a] => RecvCall::<'a>::of(call, output);
    [impl RecvCall<'static>] resume[T: Element](call, ahead: Option<Ahead<T>>, output: Output<'a, T>) => call.resuming(ahead, output);
    [impl<T: Element> PutCall<T>] start[E: MadeOf<T>](call, input: Input<'a, E>) => call.of(input);
    [impl<T: Element> GetCall<T>] start[E: MadeOf<T>](call, output: Output<'a, E>) => call.of(output);
    [impl<T: Element> ExchangeCall<T>] start[A: MadeOf<T>, B: MadeOf<T>](call, input: Input<'a, A>, output: Output<'a, B>)
        => call.of(input, output);
    [impl<T: Element> ExchangeCall<T>] start_in_place[B: MadeOf<T>](call, output: Output<'a, B>) => call.of_joint(output);
    [impl<'s> MoveCall<'s>] start[A: Element, B: Element<Scalar = A::Scalar>](call, input: Input<'a, A>, output: Output<'a, B>)
        where ['s: 'a] => MoveCall::<'a>::of(call, Some(input), output);
    [impl<'s> MoveCall<'s>] start_in_place[T: Element](call, output: Output<'a, T>)
        where ['s: 'a] => MoveCall::<'a>::of::<T, T>(call, None, output);
    [impl<O> ReduceCall<O>] start[A: Element, B: Element<Scalar = A::Scalar>, M](call, input: Input<'a, A>, output: Output<'a, B>)
        where [O: Reduces<A, M> + 'a] => call.of(Some(input), output);
    [impl<O> ReduceCall<O>] start_in_place[T: Element, M](call, output: Output<'a, T>)
        where [O: Reduces<T, M> + 'a] => call.of::<T, T, M>(None, output);
}

impl<'s> RecvCall<'s> {
    /// A `start` that may become a part of the last of `list`.
    ///
    /// # Safety
    /// See the module. The result is added to that list.
    #[inline(always)]
    #[track_caller]
    pub unsafe fn start_after<'a, T: Element>(
        self,
        list: &Requests<'_>,
        output: Output<'a, T>,
    ) -> Request<'a>
    where
        's: 'a,
    {
        // SAFETY: the caller's promise. The list holds the borrows of all its requests until the last has been waited for.
        unsafe { RecvCall::<'a>::of(self, output).start(list.last()) }
    }
}

impl RecvCall<'static> {
    /// # Safety
    /// See the module.
    #[track_caller]
    pub unsafe fn defer<C: Storage, T: Element>(self, held: &mut Held<C>, output: Output<'_, T>) {
        let (spot, count) = (held.spot(&output), output.count());
        let staged = self.stage(&output);
        let Some(spot) = spot else {
            // It has no bytes to write, or its container is one that nothing is ever pending in.
            return staged.wait_into(output);
        };
        let write = move |deferred: &mut Deferred, mut output: Output<'_, T>| {
            deferred.wait_all(|message| {
                output.reborrow().fill(Values::received(message, count));
                0
            });
        };
        if let Some(deferred) = staged.defer() {
            // SAFETY: the caller's promise.
            unsafe { held.add(deferred, (spot, None), write) };
        }
    }
}

impl<T: Element> ExchangeCall<T> {
    /// # Safety
    /// See the module.
    #[track_caller]
    pub unsafe fn defer<C: Storage, A: MadeOf<T>, B: MadeOf<T>>(
        self,
        held: &mut Held<C>,
        input: Input<'_, A>,
        output: Output<'_, B>,
    ) {
        let (input, mut output) = self.arranged(input, output);
        let reach = (self.reach(), Side::Written);
        let staged = self.begin(&input, &mut output);
        // SAFETY: the caller's promise.
        unsafe { staged.leave_in(held, reach, output) };
    }

    /// # Safety
    /// See the module.
    #[track_caller]
    pub unsafe fn defer_in_place<C: Storage, B: MadeOf<T>>(
        self,
        held: &mut Held<C>,
        output: Output<'_, B>,
    ) {
        let mut output = self.joint(output);
        let reach = (self.reach(), Side::ArrivingInPlace);
        let staged = self.stage_in_place(output.reborrow());
        // SAFETY: the caller's promise.
        unsafe { staged.leave_in(held, reach, output) };
    }
}

impl<T: Element> StagedExchange<T> {
    #[track_caller]
    unsafe fn leave_in<C: Storage, B: MadeOf<T>>(
        self,
        held: &mut Held<C>,
        reach: (std::sync::Arc<crate::plan::Reach>, Side),
        output: Output<'_, B>,
    ) {
        let Some(spot) = held.spot(&output).filter(|_| self.may_defer()) else {
            return self.wait_into(output);
        };
        if let Some((deferred, arrival)) = self.defer(output.item_count()) {
            let write = move |deferred: &mut Deferred, output: Output<'_, B>| {
                output.with_items(|items| arrival.unpack(deferred, items))
            };
            // SAFETY: the caller's promise.
            unsafe { held.add(deferred, (spot, Some(reach)), write) };
        }
    }
}

/// Runs a collective on copies of its buffers, which the delivery then owns.
///
/// # Safety
/// See the module. `call` only describes the collective on what it is given.
#[track_caller]
unsafe fn on_copies<'o, C: Storage, A: Element, B: Element, F: FnOnce(Starter<'_, 'o>)>(
    held: &mut Held<C>,
    input: Option<Input<'_, A>>,
    output: Output<'_, B>,
    call: impl FnOnce(Option<Input<'o, A>>, Output<'o, B>) -> Unstarted<F>,
) {
    let sent = input.map(|it| (it.lone, it.data.into_owned()));
    // A collective may leave a part of its output as it is.
    let mut room = output.as_input().data.into_owned();
    // SAFETY: the elements of both vectors stay where they are, and are not used, until the request has
    // been waited for, or until the operation that takes its place has.
    let request = unsafe {
        let input = sent.as_ref().map(|(lone, data)| Input {
            lone: *lone,
            ..Input::slice(from_raw_parts(data.as_ptr(), data.len()))
        });
        let place = Place::Slice(from_raw_parts_mut(room.as_mut_ptr(), room.len()));
        call(input, Output::new(place, output.lone, &[])).start(None)
    };
    let fill = |room: &[B], output: Output<'_, B>| output.fill(Values::of(room));
    let spot = held.spot(&output);
    match spot.map(|spot| (spot, request.defer_or_wait())) {
        Some((spot, Some(deferred))) => {
            let write = move |deferred: &mut Deferred, output: Output<'_, B>| {
                deferred.wait_all(|_| 0);
                let _in_use_until_here = &sent;
                fill(&room, output);
            };
            // SAFETY: the caller's promise.
            unsafe { held.add(deferred, (spot, None), write) };
        }
        _ => fill(&room, output),
    }
}

impl MoveCall<'static> {
    /// # Safety
    /// See the module.
    #[track_caller]
    pub unsafe fn defer<C: Storage, A: Element, B: Element<Scalar = A::Scalar>>(
        self,
        held: &mut Held<C>,
        input: Input<'_, A>,
        output: Output<'_, B>,
    ) {
        // SAFETY: the caller's promise.
        unsafe { on_copies(held, Some(input), output, |a, b| self.of(a, b)) };
    }

    /// # Safety
    /// See the module.
    #[track_caller]
    pub unsafe fn defer_in_place<C: Storage, T: Element>(
        self,
        held: &mut Held<C>,
        output: Output<'_, T>,
    ) {
        // SAFETY: as above.
        unsafe { on_copies::<C, T, T, _>(held, None, output, |a, b| self.of(a, b)) };
    }
}

impl<O> ReduceCall<O> {
    /// # Safety
    /// See the module.
    #[track_caller]
    pub unsafe fn defer<C: Storage, A: Element, B: Element<Scalar = A::Scalar>, M>(
        self,
        held: &mut Held<C>,
        input: Input<'_, A>,
        output: Output<'_, B>,
    ) where
        O: Reduces<A, M>,
    {
        // An operator of the program's must run on its own thread, and may borrow.
        if O::BUILTIN.is_none() {
            return self.run(input, output);
        }
        // SAFETY: the caller's promise.
        unsafe { on_copies(held, Some(input), output, |a, b| self.of(a, b)) };
    }

    /// # Safety
    /// See the module.
    #[track_caller]
    pub unsafe fn defer_in_place<C: Storage, T: Element, M>(
        self,
        held: &mut Held<C>,
        output: Output<'_, T>,
    ) where
        O: Reduces<T, M>,
    {
        if O::BUILTIN.is_none() {
            return self.run_in_place(output);
        }
        // SAFETY: as above.
        unsafe { on_copies::<C, T, T, _>(held, None, output, |a, b| self.of(a, b)) };
    }
}
