//! Lends the program's buffers to the engine.
//!
//! Every `unsafe` block here meets the engine's terms of lending in the same way. The buffer is borrowed for `'a`, or
//! is moved into the request. The engine's request goes into a `Request<'a>` that will be waited for or dropped: see
//! `start.rs`. And the datatype comes from the buffer's own type.

use std::borrow::Cow;
use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::rc::Rc;

use mdmp_engine::collective::{Cuts, Movement, ResizeOutput, Resizing, Spec};
use mdmp_engine::memory::{Byte, Combiner, RecvBuf, RecvVec, SendBuf, Update, VecOps, bytes_of};
use mdmp_engine::pipeline::Pipeline;
use mdmp_engine::{Datatype, Label, Landing, Length, Operands, RawRequest, RemoteAccess};

use super::start::Parts;
use super::{Compound, Extras, Matched, Request, Unstarted};
use crate::buffer::{Input, MadeOf, Output, Place, resizable};
use crate::comm::{Comm, Incoming, Outgoing};
use crate::element::{Element, Values, datatype, kernel, unit};
use crate::op::Operator;
use crate::op::reduces::Reduces;

/// Starts one operation in a request that is certain to be waited for.
pub(crate) struct Starter<'r, 'a> {
    comm: &'r Comm,
    raw: &'r mut Option<RawRequest>,
    extras: &'r mut Option<Box<Extras<'a>>>,
    earlier: Option<&'r RawRequest>,
}

/// # Safety
/// The terms of lending.
#[inline(always)]
unsafe fn room<T: Element>(values: &mut [T]) -> RecvBuf {
    // SAFETY: the caller's promise.
    unsafe { RecvBuf::new(values.as_mut_ptr().cast(), size_of_val(values)) }
}

/// Empties a vector for the engine to fill.
///
/// # Safety
/// The terms of lending.
unsafe fn growing<T: Element>(vec: &mut Vec<T>) -> RecvVec {
    unsafe fn reserve<T: Element>(vec: *mut (), len: usize) -> Option<*mut Byte> {
        // SAFETY: the engine passes the vector that it was lent.
        let vec = unsafe { &mut *vec.cast::<Vec<T>>() };
        vec.try_reserve(len / unit::<T>()).ok()?;
        Some(vec.as_mut_ptr().cast())
    }
    unsafe fn set_len<T: Element>(vec: *mut (), len: usize) {
        // SAFETY: the same, and it has filled the room that it reserved with values.
        unsafe { (*vec.cast::<Vec<T>>()).set_len(len / unit::<T>()) };
    }
    let ops = &const {
        VecOps {
            unit: unit::<T>(),
            reserve: reserve::<T>,
            set_len: set_len::<T>,
        }
    };
    vec.clear();
    // SAFETY: the caller's promise.
    unsafe { RecvVec::new(std::ptr::from_mut(vec).cast(), ops) }
}

impl<'r, 'a> Starter<'r, 'a> {
    /// # Safety
    /// The parts, and `earlier`, will be waited for within `'a`.
    #[inline(always)]
    pub(super) unsafe fn new(
        parts: &'r mut Parts<'_, 'a>,
        earlier: Option<&'r RawRequest>,
    ) -> Self {
        let (comm, raw, extras) = (parts.comm, &mut parts.raw, &mut *parts.extras);
        Self {
            comm,
            raw,
            extras,
            earlier,
        }
    }

    #[inline(always)]
    fn then(&mut self, finish: impl FnOnce(&[u8]) + 'a) {
        *self.extras = Some(Extras::then(self.extras.take(), Box::new(finish)));
    }

    /// Has the request own an input that had to be packed.
    #[inline(always)]
    fn keep<T: Element>(mut self, input: Input<'a, T>) {
        if let (Cow::Owned(packed), false) = (input.data, self.raw.is_none()) {
            self.then(move |_| drop(packed));
        }
    }

    /// Has the wait copy the request's buffer to `output`.
    #[inline(always)]
    fn then_fill<T: Element>(&mut self, output: Output<'a, T>) {
        let count = output.count();
        self.then(move |bytes| output.fill(Values::received(bytes, count)));
    }

    /// Has the request stand for operations that borrow nothing until their wait.
    pub(crate) fn compound(self, compound: impl Compound + 'a) {
        self.extras.get_or_insert_default().compound = Some(Box::new(compound));
    }

    #[inline(always)]
    pub(crate) fn send<T: Element>(self, to: Outgoing, input: Input<'a, T>) {
        let datatype = input.lone.datatype::<T>();
        if size_of::<T>() == 0 {
            return self.comm.send_copy(to, datatype, &[], input.message_len());
        }
        if !self.comm.send_again(to, datatype, input.bytes()) {
            // SAFETY: see the module.
            let data = unsafe { SendBuf::new(input.bytes()) };
            *self.raw = self.comm.send(to, datatype, data);
            self.keep(input);
        }
    }

    #[inline(always)]
    pub(crate) fn receive<T: Element>(
        mut self,
        from: Incoming,
        mut output: Output<'a, T>,
        matched: Matched<'a>,
    ) {
        let (comm, datatype) = (self.comm, output.lone.datatype::<T>());
        // The request that it joined could not say what it matched.
        let earlier = self
            .earlier
            .filter(|_| matched.source.is_none() && matched.tag.is_none());
        *self.raw = match output.place {
            Place::Slice(slice) if size_of::<T>() > 0 => {
                // SAFETY: see the module. Whoever keeps the request that it joins answers for this receive too.
                let room = unsafe { room(slice) };
                if earlier.is_some_and(|it| comm.join(it, from, datatype, Landing::Memory(room))) {
                    return;
                }
                comm.receive(from, datatype, room, Landing::Memory)
            }
            Place::Resize(vec) => {
                // SAFETY: see the module.
                comm.receive(from, datatype, unsafe { growing(vec) }, Landing::Vector)
            }
            Place::Text(ref mut text) => {
                text.replace(Vec::new());
                let raw = comm.receive(from, datatype, output.length(), Landing::Buffer);
                self.then(move |bytes| output.fill(Values::received(bytes, bytes.len())));
                raw
            }
            _ => {
                let raw = comm.receive(from, datatype, output.length(), Landing::Buffer);
                if size_of::<T>() > 0 {
                    self.then_fill(output);
                }
                raw
            }
        };
        Extras::report(self.extras, matched);
    }

    /// Starts a collective whose lengths are all known. Without an input, it works in place.
    #[inline(always)]
    pub(crate) fn collective<A: Element, B: Element<Scalar = A::Scalar>>(
        mut self,
        (spec, label): (&Spec, Label),
        (input, output): (Option<Input<'a, A>>, Output<'a, B>),
        op: Option<Combining<'a, A>>,
    ) {
        assert_eq!(
            spec.datatype.fingerprint,
            output.lone.datatype::<B>().fingerprint
        );
        let (comm, combiner) = (self.comm, op.as_ref().map(|it| it.combiner));
        let input = input.unwrap_or(Input::slice(&[]));
        if let Place::Slice(slice) = output.place {
            // SAFETY: see the module.
            let operands = unsafe { Operands::lent(SendBuf::new(input.bytes()), room(slice)) };
            *self.raw = Some(comm.start_collective(spec, operands.combined_by(combiner), label));
        } else {
            let copies = comm.copies(input.bytes(), output.as_input().bytes());
            *self.raw = Some(comm.start_collective(spec, copies.combined_by(combiner), label));
            self.then_fill(output);
        }
        if let Some(owner) = op.and_then(|it| it.owner) {
            self.then(move |_| drop(owner));
        }
        self.keep(input);
    }

    /// Starts a collective whose output takes the length of what arrives. Without an input, the vector is that too.
    pub(crate) fn resizing<A: Element, B: Element<Scalar = A::Scalar>>(
        mut self,
        (kind, datatype, label): (Movement, &'static Datatype, Label),
        (sent, expected): ((Cuts, usize), Option<Cuts>),
        (input, output): (Option<Input<'a, A>>, Output<'a, B>),
        got_counts: Option<&'a mut Vec<usize>>,
    ) {
        assert_eq!(datatype.fingerprint, self::datatype::<B>().fingerprint);
        let comm = self.comm;
        let (vec, text) = match output.place {
            Place::Resize(vec) => (vec, None),
            Place::Text(text) => {
                let bytes = Rc::new(UnsafeCell::new(text.bytes().to_vec()));
                // SAFETY: the request owns the vector, and next uses it after the engine has finished with it.
                (unsafe { &mut *bytes.get() }, Some((text, bytes)))
            }
            _ => unreachable!("its length is fixed"),
        };
        let is_filled = match kind {
            Movement::Bcast(root) => comm.rank() != root,
            Movement::Gather(root) => comm.rank() == root,
            _ => true,
        };
        let former = match (&input, kind) {
            (None, Movement::Allgather | Movement::Alltoall) => std::mem::take(vec),
            _ => Vec::new(),
        };
        let data = input.as_ref().map_or(bytes_of(&former), Input::bytes);
        // SAFETY: see the module.
        let (data, output) = unsafe {
            let output = if is_filled {
                ResizeOutput::Vector(growing(vec))
            } else {
                ResizeOutput::Kept(room(vec))
            };
            (SendBuf::new(data), output)
        };
        let call = Resizing {
            kind,
            datatype,
            sent,
            expected,
            input: data,
            output,
        };
        let batch = comm.engine().batch();
        *self.raw = Some(comm.collectives().start_resizing(&batch, call, label));
        batch.leave_open();
        self.then(move |lengths| {
            drop((input, former));
            if let Some((text, bytes)) = text {
                text.replace(
                    Rc::into_inner(bytes)
                        .expect("it is never cloned")
                        .into_inner(),
                );
            }
            if let Some(counts) = got_counts.filter(|_| is_filled) {
                let lengths = lengths
                    .as_chunks()
                    .0
                    .iter()
                    .map(|&it| usize::from_ne_bytes(it));
                counts.clear();
                counts.extend(lengths.map(|len| len / unit::<B>()));
            }
        });
    }

    /// Has a pipeline that was made for `T` work on the buffers themselves.
    pub(crate) fn transpose<T: Element, A: MadeOf<T>, B: MadeOf<T>>(
        self,
        (pipeline, _, label): (&Pipeline, PhantomData<T>, Label),
        source: &'a [A],
        destination: &'a mut [B],
    ) {
        assert_eq!(pipeline.datatype().fingerprint, datatype::<T>().fingerprint);
        let batch = self.comm.engine().batch();
        // SAFETY: see the module.
        let arrays = unsafe { Operands::lent(SendBuf::new(bytes_of(source)), room(destination)) };
        *self.raw = Some(pipeline.start(&batch, arrays, label));
        batch.leave_open();
    }

    /// A `signal` follows the data.
    pub(crate) fn put<T: Element>(
        self,
        target: RemoteAccess,
        input: Input<'a, T>,
        signal: Option<(RemoteAccess, Update)>,
    ) {
        let batch = self.comm.engine().batch();
        // SAFETY: see the module.
        *self.raw = batch.put(target, unsafe { SendBuf::new(input.bytes()) });
        if let Some((word, update)) = signal {
            batch.signal(word, update);
        }
        batch.leave_open();
        self.keep(input);
    }

    /// The output is as long as the target.
    pub(crate) fn get<T: Element>(mut self, target: RemoteAccess, output: Output<'a, T>) {
        let batch = self.comm.engine().batch();
        if let Place::Slice(slice) = output.place {
            // SAFETY: see the module.
            *self.raw = Some(batch.get(
                target,
                datatype::<T>(),
                Landing::Memory(unsafe { room(slice) }),
            ));
            batch.leave_open();
        } else {
            let landing = Landing::Buffer(Length::Exactly(target.at.runs.len()));
            *self.raw = Some(batch.get(target, datatype::<T>(), landing));
            batch.leave_open();
            self.then_fill(output);
        }
    }
}

/// An operator for buffers of `T`, which lasts for `'a`.
pub(crate) struct Combining<'a, T> {
    combiner: Combiner,
    /// Unlike a `Box`, an `Rc` can move without invalidating pointers to its contents.
    owner: Option<Rc<dyn Anything + 'a>>,
    element: PhantomData<fn(T) -> T>,
}

trait Anything {}
impl<T> Anything for T {}

impl<'a, T: Element> Combining<'a, T> {
    #[inline]
    pub(crate) fn borrowing<O: Reduces<T, M>, M>(op: &'a O) -> Self {
        // SAFETY: it is borrowed for as long as the result lasts.
        unsafe { Self::pointing_to(op, None) }
    }

    #[inline]
    pub(crate) fn owning<O: Reduces<T, M> + 'a, M>(op: O) -> Self {
        if size_of::<O>() == 0 && !std::mem::needs_drop::<O>() {
            // Such an operator lives for ever, without an allocation.
            return Self::borrowing(Box::leak(Box::new(op)));
        }
        let owner = Rc::new(op);
        // SAFETY: the result owns it.
        unsafe { Self::pointing_to(Rc::as_ptr(&owner), Some(owner)) }
    }

    /// # Safety
    /// `op` lives as long as the result.
    #[inline]
    unsafe fn pointing_to<O: Reduces<T, M>, M>(
        op: *const O,
        owner: Option<Rc<dyn Anything + 'a>>,
    ) -> Self {
        // SAFETY: the caller's promise, and `Reduces` makes a `T` a whole number of operands.
        let custom = || unsafe { Combiner::new(kernel::<O::Operand, O>, Some(op.cast())) };
        Self {
            combiner: <O as Operator<O::Operand>>::BUILTIN.map_or_else(custom, |it| it.combiner),
            owner,
            element: PhantomData,
        }
    }

    /// # Safety
    /// The first part is in use only while the second is kept, within `'a`, and only on buffers of `T`.
    pub(crate) unsafe fn into_parts(self) -> (Combiner, impl Sized + use<'a, T>) {
        (self.combiner, self.owner)
    }
}

/// A receive that owns the vector that it fills, and so borrows nothing.
pub(crate) struct LentVec<T> {
    /// Dropped first, which waits.
    pub(crate) request: Request<'static>,
    vec: Rc<UnsafeCell<Vec<T>>>,
}

impl<T: Element> LentVec<T> {
    #[track_caller]
    pub(crate) fn receive(comm: Comm, from: Incoming, vec: Vec<T>, resizes: bool) -> Self {
        let vec = Rc::new(UnsafeCell::new(vec));
        // SAFETY: nothing else uses the vector, and it is freed only after the request has been
        // waited for or dropped. If the request is leaked, so is the vector.
        let request = unsafe {
            let room = &mut *vec.get();
            let output = if resizes {
                resizable(room)
            } else {
                Output::slice(room)
            };
            Unstarted::new(comm, |it| it.receive(from, output, Matched::default())).start(None)
        };
        Self { request, vec }
    }

    #[track_caller]
    pub(crate) fn wait(self) -> Vec<T> {
        self.request.wait();
        Rc::into_inner(self.vec)
            .expect("it is never cloned")
            .into_inner()
    }
}
