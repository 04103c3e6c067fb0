//! `put!` and `get!`, as the directives call them.

use std::any::type_name;
use std::rc::Rc;

use mdmp_engine::memory::{Arena, Runs, Update, bytes_of};
use mdmp_engine::{Label, Landing, Length, Owed, RawRequest, RemoteAccess};

use super::locate::Spot;
use super::{Heap, Strided, Team};
use crate::buffer::{Input, MadeOf, Output, Place};
use crate::comm::{Caller, handle};
use crate::element::{Element, Values, as_bytes_mut, datatype};
use crate::p2p::Staged;
use crate::request::{Starter, Unstarted};

/// The arguments of a put.
#[must_use]
pub struct PutCall<T> {
    team: Rc<Team>,
    to: Strided<T>,
    caller: Caller,
}

/// The arguments of a get.
#[must_use]
pub struct GetCall<T> {
    team: Rc<Team>,
    from: Strided<T>,
    caller: Caller,
}

/// Describes a put. Nothing is checked until it starts.
#[inline]
#[track_caller]
pub fn put<T: Element>(heap: &Heap, to: impl Into<Strided<T>>) -> PutCall<T> {
    PutCall {
        team: Rc::clone(&heap.0),
        to: to.into(),
        caller: Caller::here(&"put!"),
    }
}

/// Describes a get. Nothing is checked until it starts.
#[inline]
#[track_caller]
pub fn get<T: Element>(heap: &Heap, from: impl Into<Strided<T>>) -> GetCall<T> {
    GetCall {
        team: Rc::clone(&heap.0),
        from: from.into(),
        caller: Caller::here(&"get!"),
    }
}

impl<T: Element> PutCall<T> {
    /// Puts, and returns once the buffer is free again.
    #[inline(always)]
    pub fn run<E: MadeOf<T>>(self, input: Input<'_, E>) {
        match self.team.shortcut(self.to, input.items().len()) {
            Some((arena, runs)) => arena.write(runs, input.bytes()),
            // Copies, so that the originals can stay in registers.
            None => Self { ..self }.run_in_full(Input { ..input }),
        }
    }

    #[inline(never)]
    fn run_in_full<E: MadeOf<T>>(self, input: Input<'_, E>) {
        if let Some(target) = self.begin(&input) {
            self.team.put_far(target, input, None);
        }
    }

    #[inline]
    pub(crate) fn of<'a, E: MadeOf<T>>(
        self,
        input: Input<'a, E>,
    ) -> Unstarted<impl FnOnce(Starter<'_, 'a>)> {
        Unstarted::new(handle(self.team.comm()), move |starter| {
            if let Some(target) = self.begin(&input) {
                starter.put(target, input, None);
            }
        })
    }

    /// Puts a copy, which needs no wait.
    #[inline]
    #[expect(clippy::needless_pass_by_value, reason = "it ends the borrow")]
    pub fn start_copied<E: MadeOf<T>>(self, input: Input<'_, E>) {
        if let Some(target) = self.begin(&input) {
            (self.team.comm()).start(|it| it.put_copy(target, input.bytes()));
        }
    }

    #[inline(always)]
    fn begin<E: MadeOf<T>>(&self, input: &Input<'_, E>) -> Option<RemoteAccess> {
        if let Some((arena, runs)) = self.team.shortcut(self.to, input.items().len()) {
            arena.write(runs, input.bytes());
            return None;
        }
        self.team.prepare(self.caller.label());
        self.team.aim(self.to, input.items(), self.caller.label())
    }
}

impl<T: Element> GetCall<T> {
    /// Gets.
    #[inline(always)]
    pub fn run<E: MadeOf<T>>(self, output: Output<'_, E>) {
        match self.team.shortcut(self.from, output.item_count()) {
            Some((arena, runs)) => self.team.get_near(arena, runs, output, self.caller),
            None => Self { ..self }.run_in_full(Output { ..output }),
        }
    }

    #[inline(never)]
    fn run_in_full<E: MadeOf<T>>(self, output: Output<'_, E>) {
        match self.begin(&output) {
            Spot::Near(arena, runs) => self.team.get_near(arena, runs, output, self.caller),
            Spot::Far(target) => {
                Unstarted::new(handle(self.team.comm()), |it| it.get(target, output)).run()
            }
            Spot::Nowhere => {}
        }
    }

    #[inline]
    pub(crate) fn of<'a, E: MadeOf<T>>(
        self,
        output: Output<'a, E>,
    ) -> Unstarted<impl FnOnce(Starter<'_, 'a>)> {
        Unstarted::new(handle(self.team.comm()), move |starter| {
            match self.begin(&output) {
                Spot::Near(arena, runs) => self.team.get_near(arena, runs, output, self.caller),
                Spot::Far(target) => starter.get(target, output),
                Spot::Nowhere => {}
            }
        })
    }

    /// Starts the get into a pooled buffer, unless it is near and `may_write` the output at once.
    #[inline(always)]
    pub(crate) fn stage<E: MadeOf<T>>(
        self,
        output: Output<'_, E>,
        may_write: bool,
    ) -> Option<Staged<'static, E>> {
        let request = match self.begin(&output) {
            Spot::Near(arena, runs) if may_write => {
                self.team.get_near(arena, runs, output, self.caller);
                return None;
            }
            Spot::Near(arena, runs) => self.team.stage_near::<T>(arena, runs, self.caller.label()),
            Spot::Far(target) => self.team.stage_far::<T>(target),
            Spot::Nowhere => return None,
        };
        Some(Staged::new(handle(self.team.comm()), request))
    }

    #[inline(always)]
    fn begin<E: MadeOf<T>>(&self, output: &Output<'_, E>) -> Spot<'_> {
        let Self { team, from, caller } = self;
        if let Some((arena, runs)) = team.shortcut(*from, output.item_count()) {
            return Spot::Near(arena, runs);
        }
        team.prepare_for(Owed::MESSAGES, caller.label());
        team.locate_for(*from, output.item_count(), caller.label())
    }
}

impl Team {
    /// Checks a put, and carries it out unless its host is far.
    pub(super) fn aim<T: Element>(
        &self,
        to: Strided<T>,
        values: &[T],
        label: Label,
    ) -> Option<RemoteAccess> {
        match self.locate_for(to, values.len(), label) {
            Spot::Near(arena, runs) => arena.write(runs, bytes_of(values)),
            Spot::Far(target) => return Some(target),
            Spot::Nowhere => {}
        }
        None
    }

    /// A `signal` follows the data.
    #[inline(never)]
    pub(super) fn put_far<E: Element>(
        &self,
        target: RemoteAccess,
        input: Input<'_, E>,
        signal: Option<(RemoteAccess, Update)>,
    ) {
        Unstarted::new(handle(self.comm()), |it| it.put(target, input, signal)).run();
    }

    /// The output is as long as the runs.
    #[inline(always)]
    fn get_near<E: Element>(
        &self,
        arena: &Arena,
        runs: Runs,
        mut output: Output<'_, E>,
        caller: Caller,
    ) {
        if let Place::Slice(slice) = &mut output.place
            && let Some(room) = as_bytes_mut(slice)
        {
            arena.read(runs, room);
        } else {
            let (mut bytes, count) = (self.quarantine.take(), output.count());
            bytes.resize(runs.len(), 0);
            arena.read(runs, &mut bytes);
            output.fill(self.require_values(&bytes, count, caller.label()));
            self.quarantine.set(bytes);
        }
        self.pace((runs.offset ^ std::ptr::from_ref(arena).addr()) as u64);
    }

    #[cold]
    fn stage_near<T: Element>(&self, arena: &Arena, runs: Runs, label: Label) -> RawRequest {
        let mut bytes = self.comm().start(|it| it.buffer(runs.len()));
        arena.read(runs, &mut bytes);
        self.require_values::<T>(&bytes, runs.len() / size_of::<T>(), label);
        self.comm().start(|it| it.loop_back(label, bytes))
    }

    #[inline(never)]
    fn stage_far<T: Element>(&self, target: RemoteAccess) -> RawRequest {
        let landing = Landing::Buffer(Length::Exactly(target.at.runs.len()));
        (self.comm()).start(|it| it.get(target, datatype::<T>(), landing))
    }

    /// Locates the elements of a put or a get whose buffer has `len`.
    #[inline]
    fn locate_for<T>(&self, elements: Strided<T>, len: usize, label: Label) -> Spot<'_> {
        let spot = self.locate(elements, label);
        if elements.len() != len {
            self.refuse_length(elements, len, label);
        }
        spot
    }

    #[cold]
    fn refuse_length<T>(&self, elements: Strided<T>, len: usize, label: Label) -> ! {
        let (name, wanted, handle) = (type_name::<T>(), elements.len(), elements.whole);
        let what = format_args!(
            "has a buffer of {len} × {name}, but selects {wanted} of {handle:?}.\n      Cut the handle to length with `.slice(range)`."
        );
        self.fail(label, what)
    }

    /// Ends the job unless these bytes are `count` values of `T`.
    #[inline]
    pub(super) fn require_values<'m, T: Element>(
        &self,
        bytes: &'m [u8],
        count: usize,
        label: Label,
    ) -> Values<'m, T> {
        Values::checked(bytes, count).unwrap_or_else(|| {
            let name = type_name::<T>();
            self.fail(
                label,
                format_args!("found bytes that are no valid {name}: a bool, a char or an enum is out of range."),
            )
        })
    }
}
