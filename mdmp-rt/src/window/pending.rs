//! Transfers that may or may not be in flight: started in a branch or a loop, or waited for in one.

use std::ops::ControlFlow;
use std::task::Poll;

use super::{Area, Cells};
use crate::buffer::{BufferMut, MadeOf, Output};
use crate::element::Element;
use crate::heap::GetCall;
use crate::launch::checks_enabled;
use crate::transfer::{RecvCall, Request, Staged};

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

/// The staged receives of one directive, each with the subscripts `I` of its place. One alone
/// allocates nothing.
///
/// Generated code waits with `while let Some(at) = list.due() { list.land(&mut place[at]) }`.
pub struct Arrivals<S, I> {
    first: Option<(S, I)>,
    rest: Vec<(S, I)>,
    /// The rest, once the waits have reached them.
    leaving: std::vec::IntoIter<(S, I)>,
    landing: Option<S>,
    /// What their waits will write.
    pub area: Area,
}

impl<S, I> Default for Arrivals<S, I> {
    #[inline]
    fn default() -> Self {
        Self {
            first: None,
            rest: Vec::new(),
            leaving: std::vec::IntoIter::default(),
            landing: None,
            area: Area::EMPTY,
        }
    }
}

impl<S, I> Arrivals<S, I> {
    /// None.
    #[inline]
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds one whose wait will write `cells`.
    #[inline(always)]
    pub fn push(&mut self, cells: Cells, staged: S, subscripts: I) {
        if self.is_empty() {
            self.first = Some((staged, subscripts));
            self.area.add(cells, true);
        } else {
            self.rest.push((staged, subscripts));
            self.area.add(cells, false);
        }
    }

    #[inline(always)]
    fn is_empty(&self) -> bool {
        self.rest.is_empty() && self.first.is_none() && self.leaving.len() == 0
    }

    #[inline(always)]
    fn pop(&mut self) -> Option<(S, I)> {
        if self.leaving.len() == 0 {
            if self.first.is_some() {
                return self.first.take();
            }
            if self.rest.is_empty() {
                self.area.clear();
                return None;
            }
            self.leaving = std::mem::take(&mut self.rest).into_iter();
        }
        self.leaving.next()
    }

    /// Picks the oldest to land next, and returns its subscripts.
    #[inline(always)]
    pub fn due(&mut self) -> Option<I> {
        let (staged, subscripts) = self.pop()?;
        // The last one was taken, so there is nothing to drop.
        std::mem::forget(self.landing.replace(staged));
        Some(subscripts)
    }

    /// The one that is due.
    #[inline(always)]
    pub fn take(&mut self) -> S {
        self.landing.take().expect("a receive is due")
    }
}

impl<T: Element, I> Arrivals<Staged<'static, T>, I> {
    /// Starts a receive for `output`, which is `cells` of its container.
    #[inline(always)]
    #[track_caller]
    pub fn stage(&mut self, call: RecvCall<'static>, cells: Cells, output: Output<'_, T>, at: I) {
        if let Some((last, _)) = self.rest.last()
            && let Some(share) = call.stage_after(last, &output)
        {
            self.rest.push((share.into(), at));
            if checks_enabled() {
                poison(output);
            }
            return self.area.add(cells, false);
        }
        let staged = call.stage(&output);
        staged.note_moved();
        let is_resized = output.message_len().is_none();
        if staged.is_null() && !is_resized {
            return;
        }
        if checks_enabled() && !is_resized {
            poison(output);
        }
        self.push(cells, staged, at);
    }

    /// Waits for the one that is due, and copies it to `buffer`.
    #[inline(always)]
    #[track_caller]
    pub fn land<M, B: BufferMut<M, Elem = T> + ?Sized>(&mut self, buffer: &mut B) {
        self.land_into(buffer.output());
    }

    /// The same for any output.
    #[inline(always)]
    #[track_caller]
    pub fn land_into(&mut self, output: Output<'_, T>) {
        self.take().wait_into(output);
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
        let may_write = self.is_empty() || !self.area.meets(std::slice::from_ref(&cells));
        if let Some(staged) = call.stage(output.reborrow(), may_write) {
            if checks_enabled() {
                poison(output);
            }
            self.push(cells, staged, at);
        }
    }
}

/// Fills a destination with ones, NaN for a float. The compiler does not check that a staged
/// receive is waited for in time; this makes a late wait show in the results.
#[cold]
fn poison<T: Element>(output: Output<'_, T>) {
    if !T::CHECKED {
        output.with_items(|values: &mut [T]| {
            // SAFETY: every bit pattern is a value of an element that is not `CHECKED`.
            unsafe { values.as_mut_ptr().write_bytes(0xff, values.len()) };
        });
    }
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
