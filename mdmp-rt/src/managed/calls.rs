//! Starts a directive so that it stays pending in a [`Managed`](super::Managed).
//!
//! Each `defer` has one condition for safety: its output is a part of the container that `held` was taken
//! from. A transfer that cannot be kept completes at once.

use super::Storage;
use super::hidden::Held;
use crate::buffer::{Input, MadeOf, Output, Place};
use crate::bytes::bytes_of;
use crate::collective::{MoveCall, ReduceCall, Reduces};
use crate::element::Element;
use crate::engine::Kept;
use crate::plan::{ExchangeCall, Side, StagedExchange};
use crate::transfer::{RecvCall, Request};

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
        let write = move |kept: &mut Kept, mut output: Output<'_, T>| {
            kept.collect(|message| {
                // SAFETY: the engine has checked the message's type and values.
                unsafe { output.reborrow().fill(message, count) };
                0
            });
        };
        if let Some(kept) = staged.keep() {
            // SAFETY: the caller's promise.
            unsafe { held.add(kept, (spot, None), write) };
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
        unsafe { staged.defer(held, reach, output) };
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
        unsafe { staged.defer(held, reach, output) };
    }
}

impl<T: Element> StagedExchange<T> {
    #[track_caller]
    unsafe fn defer<C: Storage, B: MadeOf<T>>(
        self,
        held: &mut Held<C>,
        reach: (std::sync::Arc<crate::plan::Reach>, Side),
        output: Output<'_, B>,
    ) {
        let Some(spot) = held.spot(&output) else {
            return self.wait_into(output);
        };
        if let Some((kept, arrival)) = self.keep(output.item_count()) {
            let write = move |kept: &mut Kept, output: Output<'_, B>| {
                output.with_items(|items| arrival.unpack(kept, items))
            };
            // SAFETY: the caller's promise.
            unsafe { held.add(kept, (spot, Some(reach)), write) };
        }
    }
}

/// Runs a collective on copies of its buffers, which the delivery then owns.
///
/// # Safety
/// See the module. `start` only starts the collective on what it is given.
#[track_caller]
unsafe fn on_copies<'o, C: Storage, A: Element, B: Element>(
    held: &mut Held<C>,
    input: Option<Input<'_, A>>,
    output: Output<'_, B>,
    start: impl FnOnce(Option<Input<'o, A>>, Output<'o, B>) -> Request<'o>,
) {
    let sent = input.map(|it| (it.lone, it.data.into_owned()));
    // A collective may leave a part of its output as it is.
    let mut room = output.as_input().data.into_owned();
    // SAFETY: the elements of both vectors stay where they are, and are not used, until the request has
    // been waited for, or until the operation that takes its place has.
    let request = unsafe {
        let input = sent.as_ref().map(|(lone, data)| Input {
            lone: *lone,
            ..Input::slice(std::slice::from_raw_parts(data.as_ptr(), data.len()))
        });
        let place = Place::Slice(std::slice::from_raw_parts_mut(
            room.as_mut_ptr(),
            room.len(),
        ));
        start(
            input,
            Output {
                place,
                lone: output.lone,
                shape: &[],
            },
        )
    };
    // SAFETY: these are the bytes of as many values as the output has.
    let fill =
        |room: &[B], output: Output<'_, B>| unsafe { output.fill(bytes_of(room), room.len()) };
    match held
        .spot(&output)
        .map(|spot| (spot, request.keep_or_wait()))
    {
        Some((spot, Some(kept))) => {
            let write = move |kept: &mut Kept, output: Output<'_, B>| {
                kept.collect(|_| 0);
                let _in_use_until_here = &sent;
                fill(&room, output);
            };
            // SAFETY: the caller's promise.
            unsafe { held.add(kept, (spot, None), write) };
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
        // SAFETY: the caller's promise, and `on_copies` leaks no request.
        unsafe {
            on_copies(held, Some(input), output, |input, output| {
                self.start(input.expect("it was given"), output)
            })
        };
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
        unsafe {
            on_copies::<C, T, T>(held, None, output, |_, output| self.start_in_place(output))
        };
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
        // SAFETY: the caller's promise, and `on_copies` leaks no request.
        unsafe {
            on_copies(held, Some(input), output, |input, output| {
                self.start(input.expect("it was given"), output)
            })
        };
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
        unsafe {
            on_copies::<C, T, T>(held, None, output, |_, output| self.start_in_place(output))
        };
    }
}
