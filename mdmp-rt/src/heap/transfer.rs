//! `put!` and `get!`, as the directives call them.

use std::any::type_name;
use std::borrow::Cow;
use std::rc::Rc;

use super::locate::Spot;
use super::{Heap, Strided, Team};
use crate::buffer::{Input, MadeOf, Output, Place};
use crate::bytes::{Byte, Span, bytes_of};
use crate::comm::handle;
use crate::element::{Element, Scalar};
use crate::engine::{Debts, Label, Landing, Length, OpId, Target};
use crate::transfer::{Request, Staged};
use crate::transport::arena::{Arena, Extent, Update};

/// The arguments of a put.
#[must_use]
pub struct PutCall<T> {
    team: Rc<Team>,
    to: Strided<T>,
    label: Label,
}

/// The arguments of a get.
#[must_use]
pub struct GetCall<T> {
    team: Rc<Team>,
    from: Strided<T>,
    label: Label,
}

/// Describes a put. Nothing is checked until it starts.
#[inline]
#[track_caller]
pub fn put<T: Element>(heap: &Heap, to: impl Into<Strided<T>>) -> PutCall<T> {
    PutCall {
        team: Rc::clone(&heap.0),
        to: to.into(),
        label: Label::here("put!"),
    }
}

/// Describes a get. Nothing is checked until it starts.
#[inline]
#[track_caller]
pub fn get<T: Element>(heap: &Heap, from: impl Into<Strided<T>>) -> GetCall<T> {
    GetCall {
        team: Rc::clone(&heap.0),
        from: from.into(),
        label: Label::here("get!"),
    }
}

impl<T: Element> PutCall<T> {
    /// Puts, and returns once the buffer is free again.
    #[inline(always)]
    pub fn run<E: MadeOf<T>>(self, input: Input<'_, E>) {
        match self.team.shortcut(self.to, input.items().len()) {
            Some((arena, extent)) => arena.write(extent, input.bytes()),
            // Copies, so that the originals can stay in registers.
            None => Self { ..self }.run_in_full(Input { ..input }),
        }
    }

    #[inline(never)]
    #[expect(clippy::needless_pass_by_value, reason = "it ends the borrow")]
    fn run_in_full<E: MadeOf<T>>(self, input: Input<'_, E>) {
        if let Some(target) = self.begin(&input) {
            self.team.put_far(target, input.bytes(), None);
        }
    }

    /// Starts the put from the user's own memory.
    ///
    /// # Safety
    /// The request must be waited for or dropped, never leaked.
    #[inline]
    pub unsafe fn start<E: MadeOf<T>>(self, input: Input<'_, E>) -> Request<'_> {
        let comm = self.team.comm();
        // SAFETY: the request borrows or owns the data until the put is done.
        let put = |target| unsafe { comm.engine().enter_batch().put(target, input.bytes()) };
        let op = self.begin(&input).and_then(put);
        let request = Request::new(handle(comm), op);
        match input.data {
            Cow::Owned(packed) if op.is_some() => request.then(move |_| drop(packed)),
            _ => request,
        }
    }

    /// Puts a copy, which needs no wait.
    #[inline]
    #[expect(clippy::needless_pass_by_value, reason = "it ends the borrow")]
    pub fn start_copied<E: MadeOf<T>>(self, input: Input<'_, E>) {
        if let Some(target) = self.begin(&input) {
            let mut core = self.team.comm().engine().enter_batch();
            core.put_copy(target, input.bytes());
        }
    }

    #[inline(always)]
    fn begin<E: MadeOf<T>>(&self, input: &Input<'_, E>) -> Option<Target> {
        if let Some((arena, extent)) = self.team.shortcut(self.to, input.items().len()) {
            arena.write(extent, input.bytes());
            return None;
        }
        self.team.prepare(self.label);
        self.team.aim(self.to, input.items(), self.label)
    }
}

impl<T: Element> GetCall<T> {
    /// Gets.
    #[inline(always)]
    pub fn run<E: MadeOf<T>>(self, output: Output<'_, E>) {
        match self.team.shortcut(self.from, output.item_count()) {
            Some((arena, extent)) => self.team.get_near(arena, extent, output, self.label),
            None => Self { ..self }.run_in_full(Output { ..output }),
        }
    }

    #[inline(never)]
    fn run_in_full<E: MadeOf<T>>(self, output: Output<'_, E>) {
        match self.begin(&output) {
            Spot::Near(arena, extent) => self.team.get_near(arena, extent, output, self.label),
            // SAFETY: the request is waited for at once.
            Spot::Far(target) => unsafe { self.team.get_far(target, output) }.wait(),
            Spot::Nowhere => {}
        }
    }

    /// Starts the get into the user's own memory.
    ///
    /// # Safety
    /// The request must be waited for or dropped, never leaked.
    #[inline]
    pub unsafe fn start<E: MadeOf<T>>(self, output: Output<'_, E>) -> Request<'_> {
        match self.begin(&output) {
            Spot::Near(arena, extent) => self.team.get_near(arena, extent, output, self.label),
            // SAFETY: the caller's promise.
            Spot::Far(target) => return unsafe { self.team.get_far(target, output) },
            Spot::Nowhere => {}
        }
        Request::new(handle(self.team.comm()), None)
    }

    /// Starts the get into a pooled buffer, unless it is near and `may_write` the output at once.
    #[inline(always)]
    pub(crate) fn stage<E: MadeOf<T>>(
        self,
        output: Output<'_, E>,
        may_write: bool,
    ) -> Option<Staged<'static, E>> {
        let op = match self.begin(&output) {
            Spot::Near(arena, extent) if may_write => {
                self.team.get_near(arena, extent, output, self.label);
                return None;
            }
            Spot::Near(arena, extent) => self.team.stage_near::<T>(arena, extent, self.label),
            Spot::Far(target) => self.team.stage_far::<T>(target),
            Spot::Nowhere => return None,
        };
        Some(Staged::new(handle(self.team.comm()), Some(op)))
    }

    #[inline(always)]
    fn begin<E: MadeOf<T>>(&self, output: &Output<'_, E>) -> Spot<'_> {
        let Self { team, from, label } = self;
        if let Some((arena, extent)) = team.shortcut(*from, output.item_count()) {
            return Spot::Near(arena, extent);
        }
        team.prepare_for(Debts::MESSAGES, *label);
        team.require_length(*from, output.item_count(), *label);
        team.locate(*from, *label)
    }
}

impl Team {
    /// Checks a put, and carries it out unless its host is far.
    pub(super) fn aim<T: Element>(
        &self,
        to: Strided<T>,
        values: &[T],
        label: Label,
    ) -> Option<Target> {
        self.require_length(to, values.len(), label);
        match self.locate(to, label) {
            Spot::Near(arena, extent) => arena.write(extent, bytes_of(values)),
            Spot::Far(target) => return Some(target),
            Spot::Nowhere => {}
        }
        None
    }

    /// A `signal` follows the data.
    #[inline(never)]
    pub(super) fn put_far(&self, target: Target, data: &[Byte], signal: Option<(Target, Update)>) {
        let mut core = self.comm().engine().enter();
        // SAFETY: the put is waited for at once.
        let op = unsafe { core.put(target, data) };
        if let Some((word, update)) = signal {
            core.signal(word, update);
        }
        if let Some(op) = op {
            core.wait(op);
            core.collect(op, |_, _| ());
        }
    }

    /// The output is as long as the extent.
    #[inline(always)]
    fn get_near<E: Element>(
        &self,
        arena: &Arena,
        extent: Extent,
        output: Output<'_, E>,
        label: Label,
    ) {
        match output.place {
            Place::Slice(slice) if !E::CHECKED => {
                let Span { ptr, len } = Span::writing(slice);
                // SAFETY: `read` writes only initialised bytes, and any such are values of `E`.
                arena.read(extent, unsafe { std::slice::from_raw_parts_mut(ptr, len) });
            }
            _ => {
                let (mut bytes, count) = (self.quarantine.take(), output.count());
                bytes.resize(extent.len(), Byte::uninit());
                arena.read(extent, &mut bytes);
                self.require_values::<E>(&bytes, label);
                // SAFETY: the bytes have just been checked, and no other rank can reach them.
                unsafe { output.fill(&bytes, count) };
                self.quarantine.set(bytes);
            }
        }
        self.pace((extent.offset ^ std::ptr::from_ref(arena).addr()) as u64);
    }

    /// # Safety
    /// The request must be waited for or dropped. The output is as long as the target.
    #[inline(never)]
    unsafe fn get_far<'a, E: Element>(&self, target: Target, output: Output<'a, E>) -> Request<'a> {
        let comm = handle(self.comm());
        let Place::Slice(slice) = output.place else {
            let (op, count) = (self.stage_far::<E>(target), output.count());
            // SAFETY: the engine has checked the length and the values.
            let fill = move |bytes: &[Byte]| unsafe { output.fill(bytes, count) };
            return Request::new(comm, Some(op)).then(fill);
        };
        let Span { ptr, len } = Span::writing(slice);
        let mut core = self.comm().engine().enter_batch_at_once();
        Debts::GETS.incur();
        // SAFETY: the request borrows the memory until the get is done.
        let op = unsafe { core.get(target, Scalar::of::<E>(), Landing::Memory(ptr, len)) };
        Request::new(comm, Some(op))
    }

    #[cold]
    fn stage_near<T: Element>(&self, arena: &Arena, extent: Extent, label: Label) -> OpId {
        let engine = self.comm().engine();
        let mut bytes = engine.enter_batch_at_once().blank(extent.len());
        arena.read(extent, &mut bytes);
        self.require_values::<T>(&bytes, label);
        engine.enter_batch_at_once().got(label, bytes)
    }

    #[inline(never)]
    fn stage_far<T: Element>(&self, target: Target) -> OpId {
        let landing = Landing::Heap(Length::Exactly(target.place.extent.len()));
        let mut core = self.comm().engine().enter_batch_at_once();
        Debts::GETS.incur();
        // SAFETY: the heap is the engine's own.
        unsafe { core.get(target, Scalar::of::<T>(), landing) }
    }

    #[inline]
    fn require_length<T>(&self, elements: Strided<T>, len: usize, label: Label) {
        if elements.len() != len {
            self.refuse_length(elements, len, label);
        }
    }

    #[cold]
    fn refuse_length<T>(&self, elements: Strided<T>, len: usize, label: Label) -> ! {
        // Whatever else is wrong with the handle matters more.
        self.locate(elements, label);
        let (name, wanted, handle) = (type_name::<T>(), elements.len(), elements.whole);
        let what = format_args!(
            "has a buffer of {len} × {name}, but selects {wanted} of {handle:?}.\n      Cut the handle to length with `.slice(range)`."
        );
        self.fail(label, what)
    }

    /// Ends the job unless these initialised bytes are values of `T`.
    #[inline]
    pub(super) fn require_values<T: Element>(&self, bytes: &[Byte], label: Label) {
        if !Scalar::of::<T>().admits(bytes) {
            let name = type_name::<T>();
            let what = format_args!("found bytes that are no valid {name}: a bool must be 0 or 1.");
            self.fail(label, what);
        }
    }
}
