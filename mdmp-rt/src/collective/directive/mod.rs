//! The collective directives, as generated code calls them.

mod movement;
mod own;
mod planned;
mod reduction;
mod region;
mod resize;

use std::borrow::Cow;
use std::sync::Arc;

use super::cache::Plan;
use super::cuts::Extent;
use super::native::Native;
use super::spec::{Shape, Spec};
use super::{Problem, plan};
use crate::buffer::{Input, Lone, Output, Place};
use crate::bytes::{Span, bytes_of};
use crate::comm::{Comm, handle};
use crate::element::{Element, Scalar, unit};
use crate::engine::{Channel, Combiner, Key, Label, Operands, Schedule, Sequel};
use crate::transfer::Request;
pub use movement::{MoveCall, allgather, alltoall, bcast, gather, scatter};
pub(crate) use own::{allgather_one, allreduce_slice};
pub(crate) use planned::PlannedAlltoall;
pub use reduction::{ReduceCall, Reduces, allreduce, exscan, reduce, reduce_scatter, scan};
pub use region::Alike;

/// The arguments that all collectives have.
struct Call {
    comm: Comm,
    label: Label,
}

/// What follows a task's schedule.
enum Then {
    Nothing,
    Sequel(Sequel),
    Native(Arc<Native>),
}

/// A call's buffers. Without an input, it works in place.
struct Buffers<'a, A: Element, B: Element> {
    input: Option<Input<'a, A>>,
    output: Output<'a, B>,
}

#[inline]
fn extent<T: Element>(count: usize, lone: Lone) -> Extent {
    let items = if lone.0 { T::ITEMS.max(1) } else { 1 };
    Extent {
        len: count.saturating_mul(unit::<T>()),
        item: (unit::<T>() / items).max(1),
    }
}

impl<A: Element, B: Element> Buffers<'_, A, B> {
    #[inline]
    fn input_extent(&self) -> Extent {
        match &self.input {
            Some(input) => extent::<A>(input.data.len(), input.lone),
            None => self.output_extent(),
        }
    }

    #[inline]
    fn output_extent(&self) -> Extent {
        extent::<B>(self.output.count(), self.output.lone)
    }

    /// The bounds on the two types make this one scalar, except among arrays of no items.
    #[inline]
    fn scalar(&self) -> Result<&'static Scalar, Problem> {
        let ours = self.output.lone.scalar::<B>();
        match self.input.as_ref().map(|input| input.lone.scalar::<A>()) {
            Some(other) if (other.fingerprint, other.size) != (ours.fingerprint, ours.size) => {
                Err(format!(
                    "has an input of {} and an output of {}.",
                    (other.name)(),
                    (ours.name)()
                ))
            }
            _ => Ok(ours),
        }
    }

    #[inline]
    fn spec(&self, shape: Shape) -> Result<Spec, Problem> {
        Ok(Spec {
            shape,
            scalar: self.scalar()?,
            in_place: self.input.is_none(),
        })
    }

    /// Complains unless the buffer on this `side` has the length `needed`, for the reason `why`.
    #[inline]
    fn expect(
        &self,
        (side, buffer): (&str, Extent),
        needed: usize,
        why: &str,
    ) -> Result<(), Problem> {
        if buffer.len == needed {
            return Ok(());
        }
        let scalar = self.scalar()?;
        let (has, needs, name) = (
            scalar.count(buffer.len),
            scalar.count(needed),
            (scalar.name)(),
        );
        Err(format!(
            "has an {side} of {has} × {name}, but needs {needs}: {why}."
        ))
    }
}

impl Call {
    #[inline]
    #[track_caller]
    fn new(comm: &Comm, what: &'static str) -> Self {
        Self::labelled(comm, Label::here(what))
    }

    #[inline]
    fn labelled(comm: &Comm, label: Label) -> Self {
        Self {
            comm: handle(comm),
            label,
        }
    }

    /// Ends the job if there is no such rank.
    #[inline]
    fn set_root(&mut self, root: usize) {
        self.comm.resolve(root, "root", self.label);
        self.label.root = Some(root as u32);
    }

    /// Ends the job if there is a problem.
    #[inline]
    fn checked<T>(&self, outcome: Result<T, Problem>) -> T {
        outcome.unwrap_or_else(|problem| self.fail(&problem))
    }

    #[cold]
    fn fail(&self, problem: &str) -> ! {
        let label = self.label;
        self.comm.engine().fail(format_args!("{label} {problem}"))
    }

    /// Starts a collective whose lengths are all known.
    ///
    /// # Safety
    /// The spec is that of these buffers, the combiner is for its operands and outlives the
    /// request, and the request is not leaked.
    #[inline]
    #[track_caller]
    unsafe fn start<'a, A: Element, B: Element>(
        self,
        spec: Spec,
        Buffers { input, output }: Buffers<'a, A, B>,
        combiner: Option<Combiner>,
    ) -> Request<'a> {
        // Here the refusal can still name the user's line, which the closures below lose.
        self.comm.engine().expect_free();
        let collectives = &self.comm.0.collectives;
        let plan = |spec: &Spec| plan(&self.comm, spec, &collectives.hints.borrow(), false);
        let plan = collectives.cache.borrow_mut().get(spec, plan);
        let Plan { schedule, native } = self.checked(plan);
        let input = input.map_or(Cow::Borrowed(&[][..]), |input| input.data);
        let launch = |output: &mut [B]| {
            let operands = Operands {
                input: Span::reading(bytes_of(&input)),
                output: Span::writing(output),
                combiner,
            };
            // SAFETY: the request borrows or owns both buffers; the rest is the caller's promise.
            unsafe {
                self.launch(
                    schedule,
                    operands,
                    native.map_or(Then::Nothing, Then::Native),
                )
            }
        };
        let request = match output.place {
            Place::Slice(slice) => launch(slice),
            Place::Resize(vec) => launch(vec),
            #[cfg(feature = "ndarray")]
            Place::Strided(_) => {
                let mut packed = output.as_input().data.into_owned();
                // SAFETY: these are the bytes of as many values as the output has.
                launch(&mut packed)
                    .then(move |_| unsafe { output.fill(bytes_of(&packed), packed.len()) })
            }
        };
        match input {
            Cow::Borrowed(_) => request,
            Cow::Owned(packed) => request.then(move |_| drop(packed)),
        }
    }

    /// # Safety
    /// As for [`Core::start_task`](crate::engine::Core::start_task), with the request as the guard.
    #[inline]
    #[track_caller]
    unsafe fn launch<'a>(
        self,
        schedule: Arc<Schedule>,
        operands: Operands,
        then: Then,
    ) -> Request<'a> {
        let Self { comm, label } = self;
        let started = &comm.0.collectives.started;
        let tag = started.replace(started.get().wrapping_add(1));
        let start = |channel, tag, sequel| {
            let key = Key::new(comm.context(channel), None, Some(tag));
            let mut core = comm.engine().enter_batch();
            // SAFETY: the caller's promise.
            unsafe { core.start_task(key, label, schedule, operands, sequel) }
        };
        let op = match then {
            Then::Nothing => start(Channel::Collective, tag, None),
            Then::Sequel(sequel) => start(Channel::Collective, tag, Some(sequel)),
            Then::Native(native) => {
                native.enqueue(|tag, sequel| start(Channel::Request, tag, Some(sequel)))
            }
        };
        Request::new(comm, Some(op))
    }
}

/// The arguments of a barrier.
#[must_use]
pub struct BarrierCall(Call);

/// Describes a barrier.
#[inline]
#[track_caller]
pub fn barrier(comm: &Comm) -> BarrierCall {
    BarrierCall(Call::new(comm, "barrier!"))
}

impl BarrierCall {
    /// Returns once every rank has arrived.
    #[track_caller]
    pub fn run(self) {
        self.start().wait();
    }

    /// Says that this rank has arrived.
    #[track_caller]
    pub fn start(self) -> Request<'static> {
        let buffers = Buffers::<(), ()> {
            input: None,
            output: Output::slice(&mut []),
        };
        let spec = self.0.checked(buffers.spec(Shape::Barrier));
        // SAFETY: a barrier has no memory for a leak to free.
        unsafe { self.0.start(spec, buffers, None) }
    }
}
