//! Transfers that may or may not be in flight: started in a branch or a loop, or waited for in one.

use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::task::Poll;

use super::cells::AXES;
use super::footprint::Span;
use super::{Area, Cells, Shape};
use crate::buffer::{BufferMut, Input, MadeOf, Output, Place, resizable};
use crate::comm::Sender;
use crate::element::{Element, as_bytes_mut};
use crate::heap::GetCall;
use crate::p2p::{Joined, RecvCall, Staged};
use crate::plan::{ExchangeCall, Side, StagedExchange};
use crate::request::Request;
use mdmp_engine::end_job_on_panic;
use mdmp_engine::launch::checks_enabled;

/// Notes a borrowed transfer that brings news, which a use of a heap must not overtake.
#[inline(always)]
pub fn moved(request: Request<'_>) -> Request<'_> {
    request.note_moved();
    request
}

/// The borrowed transfers of one directive. One alone allocates nothing.
///
/// Generated code waits with `requests.wait(); requests = Requests::new();`. Between the two
/// nothing holds the buffers, which is how the borrow checker sees that they are free.
#[derive(Default)]
pub struct Requests<'a> {
    first: Option<Request<'a>>,
    rest: Vec<Request<'a>>,
}

impl<'a> Requests<'a> {
    /// None.
    #[inline]
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds one, if there is one.
    #[inline(always)]
    pub fn push(&mut self, request: impl Into<Option<Request<'a>>>) {
        match (&self.first, request.into()) {
            (None, request) => self.first = request,
            // A small send is complete at once, and a loop may issue millions.
            (Some(_), Some(request)) if !request.is_empty() => self.rest.push(request),
            (Some(_), _) => {}
        }
    }

    /// The latest, once there are enough for a loop's receives to be worth joining.
    #[inline(always)]
    pub(super) fn last(&self) -> Option<&Request<'a>> {
        self.rest.last()
    }

    /// Waits for all, in the order of their starts.
    #[inline]
    #[track_caller]
    pub fn wait(self) {
        if let Some(first) = self.first {
            first.wait();
        }
        for request in self.rest {
            request.wait();
        }
    }
}

/// A queue whose first item allocates nothing.
struct Queue<T> {
    first: Option<T>,
    rest: Vec<T>,
    /// The rest, once they have begun to leave.
    leaving: std::vec::IntoIter<T>,
}

impl<T> Default for Queue<T> {
    #[inline]
    fn default() -> Self {
        Self {
            first: None,
            rest: Vec::new(),
            leaving: std::vec::IntoIter::default(),
        }
    }
}

impl<T> Queue<T> {
    #[inline(always)]
    fn is_empty(&self) -> bool {
        self.rest.is_empty() && self.first.is_none() && self.leaving.len() == 0
    }

    #[inline(always)]
    fn has_several(&self) -> bool {
        !self.rest.is_empty()
    }

    #[inline(always)]
    fn push(&mut self, item: T) {
        if self.is_empty() {
            self.first = Some(item);
        } else {
            self.rest.push(item);
        }
    }

    #[inline(always)]
    fn pop(&mut self) -> Option<T> {
        if self.leaving.len() == 0 {
            if self.first.is_some() || self.rest.is_empty() {
                return self.first.take();
            }
            self.leaving = std::mem::take(&mut self.rest).into_iter();
        }
        self.leaving.next()
    }
}

/// The staged receives of one directive, each with the subscripts `I` of its place. One alone
/// allocates nothing.
///
/// Generated code waits with `while let Some(at) = list.due() { list.land(&mut place[at]) }`. That
/// names the place a second time, so one that the program's own code leads to is received at once.
pub struct Arrivals<S, I> {
    /// Each with its length if it is one of the `joined`, and otherwise with zero.
    places: Queue<(I, usize)>,
    staged: Queue<S>,
    joined: VecDeque<Joined>,
    /// That length, for the one that is due.
    due: usize,
    /// The cells and the length of each vector that a receive has taken.
    lent: Vec<([Span; AXES], usize)>,
    /// Whom the latest receive is from.
    sender: Sender,
    /// What their waits will write.
    pub area: Area,
}

impl<S, I> Drop for Arrivals<S, I> {
    /// Only a panic gets past every wait, and the messages would be lost if it were caught.
    #[inline]
    fn drop(&mut self) {
        if !self.places.is_empty() {
            end_job_on_panic();
        }
    }
}

impl<S, I> Arrivals<S, I> {
    /// None.
    #[inline]
    #[expect(clippy::new_without_default)]
    pub fn new() -> Self {
        Self {
            places: Queue::default(),
            staged: Queue::default(),
            joined: VecDeque::new(),
            due: 0,
            lent: Vec::new(),
            sender: Sender::Nobody,
            area: Area::EMPTY,
        }
    }

    #[inline(always)]
    fn push(&mut self, staged: S, subscripts: I) {
        self.staged.push(staged);
        self.places.push((subscripts, 0));
    }

    /// Picks the oldest to land next, and returns its subscripts.
    #[inline(always)]
    pub fn due(&mut self) -> Option<I> {
        let (subscripts, len) = self.places.pop()?;
        if self.places.is_empty() {
            self.area.clear();
            self.lent.clear();
        }
        self.due = len;
        Some(subscripts)
    }

    #[inline(always)]
    fn take(&mut self) -> S {
        self.staged.pop().expect("a receive is due")
    }
}

impl<T: Element, I> Arrivals<Staged<'static, T>, I> {
    /// Starts a receive for `output`, which is `cells` of its container.
    #[inline(always)]
    #[track_caller]
    pub fn stage(&mut self, call: RecvCall<'static>, cells: Cells, output: Output<'_, T>, at: I) {
        if !cells.is_standard || matches!(output.place, Place::Text(_)) {
            return call.run(output);
        }
        if let Place::Resize(vec) = output.place {
            return self.add(&cells, call.lend(vec, true), at);
        }
        // Only a run of receives from one rank is worth joining.
        let follows = std::mem::replace(&mut self.sender, call.sender()) == call.sender();
        if let Some(len) = call
            .joinable_len(&output)
            .filter(|_| follows && self.places.has_several())
        {
            call.stage_joined(&mut self.joined, &output, len);
            self.area.add(&cells);
            self.places.push((at, len));
        } else {
            let staged = call.stage(&output);
            if staged.is_null() {
                return;
            }
            self.add(&cells, staged, at);
        }
        if checks_enabled() {
            poison(output);
        }
    }

    /// The same for an element of a container. If that is a long vector, the receive takes it out
    /// and fills it, and its wait puts it back, which saves the copy.
    #[inline(always)]
    #[track_caller]
    pub fn stage_element<M, B>(
        &mut self,
        call: RecvCall<'static>,
        cells: Cells,
        buffer: &mut B,
        at: I,
    ) where
        B: BufferMut<M, Elem = T> + ?Sized,
    {
        const WORTH_LENDING: usize = 1024;
        if let Some(vec) = buffer
            .as_vec()
            .filter(|_| cells.is_standard && call.has_peer())
        {
            if size_of_val(&vec[..]) >= WORTH_LENDING {
                self.lent.push((cells.axes, vec.len()));
                return self.add(&cells, call.lend(vec, false), at);
            }
            // An earlier receive of the same loop may have taken this very vector.
            if vec.is_empty()
                && let Some(&(_, len)) = self.lent.iter().find(|(axes, _)| *axes == cells.axes)
            {
                return self.add(&cells, call.stage_values(len), at);
            }
        }
        self.stage(call, cells, buffer.output(), at);
    }

    #[inline(always)]
    fn add(&mut self, cells: &Cells, staged: Staged<'static, T>, at: I) {
        staged.note_moved();
        self.area.add(cells);
        self.push(staged, at);
    }

    /// Waits for the one that is due, and puts its message into `buffer`.
    #[inline(always)]
    #[track_caller]
    pub fn land<M, B: BufferMut<M, Elem = T> + ?Sized>(&mut self, buffer: &mut B) {
        if self.due > 0 {
            return self.land_into(buffer.output());
        }
        match (self.take(), buffer.as_vec()) {
            (staged, Some(vec)) if staged.is_lent() => staged.wait_into(resizable(vec)),
            (staged, _) => staged.wait_into(buffer.output()),
        }
    }

    /// The same for any output.
    #[inline(always)]
    #[track_caller]
    pub fn land_into(&mut self, output: Output<'_, T>) {
        if self.due == 0 {
            self.take().wait_into(output);
        } else if self.joined[0].land(self.due, output) {
            self.joined.pop_front();
        }
    }

    /// Starts a get for `output`. One from a near rank needs no wait, unless an earlier get would
    /// land on top of it.
    #[inline]
    pub fn stage_get<E: Element>(
        &mut self,
        call: GetCall<E>,
        cells: Cells,
        mut output: Output<'_, T>,
        at: I,
    ) where
        T: MadeOf<E>,
    {
        if !cells.is_standard {
            return call.run(output);
        }
        let may_write = self.places.is_empty() || !self.area.meets(&cells);
        if let Some(staged) = call.stage(output.reborrow(), may_write) {
            if checks_enabled() {
                poison(output);
            }
            self.area.add(&cells);
            self.push(staged, at);
        }
    }
}

impl<T: Element, I> Arrivals<StagedExchange<T>, I> {
    /// Starts an exchange within `output`, which is `cells` of its container. If it is all of it,
    /// the plan tells which cells of that `shape` it will write.
    #[inline]
    #[track_caller]
    pub fn stage_exchange<B: MadeOf<T>>(
        &mut self,
        call: ExchangeCall<T>,
        (cells, shape): (Cells, Shape),
        output: Output<'_, B>,
        at: I,
    ) {
        if !cells.is_standard {
            return call.run_in_place(output);
        }
        self.expect(&call, (cells, shape), &output, Side::ArrivingInPlace);
        self.keep(call.stage_in_place(output), at);
    }

    /// The same from one buffer into another.
    #[inline]
    #[track_caller]
    pub fn stage_exchange_from<A: MadeOf<T>, B: MadeOf<T>>(
        &mut self,
        call: ExchangeCall<T>,
        (cells, shape): (Cells, Shape),
        input: Input<'_, A>,
        output: Output<'_, B>,
        at: I,
    ) {
        if !cells.is_standard {
            return call.run(input, output);
        }
        self.expect(&call, (cells, shape), &output, Side::Written);
        self.keep(call.stage(input, &output), at);
    }

    fn expect<B: Element>(
        &mut self,
        call: &ExchangeCall<T>,
        (cells, shape): (Cells, Shape),
        output: &Output<'_, B>,
        side: Side,
    ) {
        if shape.axes() == 0 {
            return self.area.add(&cells);
        }
        (self.area).add_reach(call.reach(), side, shape, output.shape.len() > 1);
    }

    fn keep(&mut self, staged: StagedExchange<T>, at: I) {
        staged.note_moved();
        self.push(staged, at);
    }

    /// Waits for the one that is due, and writes what it has brought into `output`.
    #[inline]
    #[track_caller]
    pub fn land_exchange<B: MadeOf<T>>(&mut self, output: Output<'_, B>) {
        self.take().wait_into(output);
    }
}

/// Fills a destination with ones, NaN for a float. The compiler does not check that a staged
/// receive is waited for in time; this makes a late wait show in the results.
#[cold]
fn poison<T: Element>(output: Output<'_, T>) {
    output.with_items(|values: &mut [T]| as_bytes_mut(values).unwrap_or_default().fill(0xff));
}

/// Whether `value?` may return, so that staged receives must land first.
#[inline]
pub fn leaves<T: Leaves>(value: &T) -> bool {
    value.leaves()
}

#[diagnostic::on_unimplemented(message = "the `?` operator cannot be applied to `{Self}`")]
pub trait Leaves {
    fn leaves(&self) -> bool;
}

impl<T, E> Leaves for Result<T, E> {
    fn leaves(&self) -> bool {
        self.is_err()
    }
}

impl<T> Leaves for Option<T> {
    fn leaves(&self) -> bool {
        self.is_none()
    }
}

impl<B, C> Leaves for ControlFlow<B, C> {
    fn leaves(&self) -> bool {
        self.is_break()
    }
}

impl<T> Leaves for Poll<T> {
    fn leaves(&self) -> bool {
        self.is_ready()
    }
}
