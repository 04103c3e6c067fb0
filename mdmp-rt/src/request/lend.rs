//! Lends the program's buffers to the engine.
//!
//! There are three ways to start an operation that borrows. Each sees to it that the request is never leaked:
//!
//! - [`Unstarted::run`] keeps it on its own stack, and waits.
//! - A [`Region`] keeps it, and is itself kept on the stack of [`Comm::region`].
//! - [`Unstarted::start`] returns it, and is `unsafe`. The code that the attribute writes makes the promise.
//!
//! Only those make a [`Starter`], whose `unsafe` blocks all meet the engine's terms of lending in the same way. The
//! buffer is borrowed for `'a`, or is moved into the request. The engine's request goes into a `Request<'a>` that will
//! be waited for or dropped. And the datatype comes from the buffer's own type.

use std::borrow::Cow;
use std::cell::UnsafeCell;
use std::rc::Rc;

use mdmp_engine::collective::{Cuts, Movement, ResizeOutput, Resizing, Spec};
use mdmp_engine::memory::{Byte, RecvBuf, RecvVec, SendBuf, Update, VecOps, bytes_of};
use mdmp_engine::pipeline::Pipeline;
use mdmp_engine::{Datatype, Label, Landing, Length, Operands, RawRequest, RemoteAccess};

use super::{Compound, Extras, Matched, Region, Request};
use crate::buffer::{Input, MadeOf, Output, Place, resizable};
use crate::comm::{Comm, Incoming, Outgoing, handle};
use crate::element::{Element, Values, datatype, unit};
use crate::op::Combining;

/// An operation on a communicator that will start when it is given a [`Starter`].
pub(crate) struct Unstarted<F>(Comm, F);

impl<'a, F: FnOnce(Starter<'_, 'a>)> Unstarted<F> {
    #[inline(always)]
    #[track_caller]
    pub(crate) fn new(comm: Comm, start: F) -> Self {
        // Here the refusal can still name the program's line, which a closure loses.
        comm.engine().assert_can_enter();
        Self(comm, start)
    }

    /// Starts it, and waits.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn run(self) {
        // SAFETY: it is waited for at once.
        unsafe { self.start(None) }.wait();
    }

    /// A short receive may become a part of `earlier`, and then has nothing of its own to wait for.
    ///
    /// # Safety
    /// The request must be waited for or dropped, never leaked. So must `earlier`, within `'a`.
    #[inline(always)]
    pub(crate) unsafe fn start(self, earlier: Option<&Request<'_>>) -> Request<'a> {
        let (Self(comm, start), earlier) = (self, earlier.filter(|it| it.extras.is_none()));
        // SAFETY: the caller's promise.
        let (raw, extras) = unsafe { begin(&comm, earlier.and_then(|it| it.raw.as_ref()), start) };
        if let (Some(earlier), None) = (earlier, &raw) {
            // It may have been complete until now.
            earlier.note_moved();
        }
        Request::of(comm, raw, extras)
    }
}

impl<'buf> Region<'buf> {
    /// Starts an operation on the region's communicator, and holds its request until the region ends.
    #[inline(always)]
    pub(crate) fn keep(&self, operation: Unstarted<impl FnOnce(Starter<'_, 'buf>)>) {
        assert!(operation.0.is(self.comm()));
        self.start(operation.1);
    }

    /// The same, with no handle on the communicator to count.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn start(&self, operation: impl FnOnce(Starter<'_, 'buf>)) {
        self.comm().engine().assert_can_enter();
        // SAFETY: the region keeps the request, and its drop, which is certain to run, waits.
        let parts = unsafe { begin(self.comm(), self.bare.borrow().last(), operation) };
        match parts {
            (None, None) => {}
            (Some(raw), None) => self.bare.borrow_mut().push(raw),
            (raw, extras) => self.hold(Request::of(handle(self.comm()), raw, extras)),
        }
    }
}

/// Returns the parts of the request.
///
/// # Safety
/// As for [`Unstarted::start`].
#[inline(always)]
unsafe fn begin<'a>(
    comm: &Comm,
    earlier: Option<&RawRequest>,
    start: impl FnOnce(Starter<'_, 'a>),
) -> (Option<RawRequest>, Option<Box<Extras<'a>>>) {
    // It waits if the start unwinds.
    let mut request = Request::of(comm, None, None);
    start(Starter {
        comm,
        raw: &mut request.raw,
        extras: &mut request.extras,
        earlier,
    });
    (request.raw.take(), request.extras.take())
}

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

impl<'a> Starter<'_, 'a> {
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
        if size_of::<T>() > 0 {
            self.then(|bytes| output.fill(Values::received(bytes, bytes.len() / size_of::<T>())));
        }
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
                if let Some(earlier) = earlier
                    && comm.join(earlier, from, datatype, Landing::Memory(room))
                {
                    return;
                }
                comm.receive(from, datatype, room, Landing::Memory)
            }
            Place::Resize(vec) => {
                // SAFETY: see the module.
                comm.receive(from, datatype, unsafe { growing(vec) }, Landing::Vector)
            }
            _ => {
                if let Place::Text(text) = &mut output.place {
                    // A receive from nobody leaves it so.
                    text.replace(Vec::new());
                }
                let raw = comm.receive(from, datatype, output.length(), Landing::Buffer);
                self.then_fill(output);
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
        let (comm, datatype) = (self.comm, output.lone.datatype::<B>());
        assert_eq!(spec.datatype.fingerprint, datatype.fingerprint);
        // SAFETY: the request keeps the owner, and both buffers hold the scalars of `A`.
        let (combiner, owner) = op.map(|it| unsafe { it.into_parts() }).unzip();
        let input = input.unwrap_or(Input::slice(&[]));
        // SAFETY: both buffers hold the scalars of `A`.
        let start =
            |it: Operands| comm.start_collective(spec, unsafe { it.combined_by(combiner) }, label);
        if let Place::Slice(slice) = output.place {
            // SAFETY: see the module.
            let operands = unsafe { Operands::lent(SendBuf::new(input.bytes()), room(slice)) };
            *self.raw = Some(start(operands));
        } else {
            // The output is copied too, since a collective may leave a part of it as it is.
            let former = output.as_input();
            let (read, written) =
                comm.start(|it| (it.copy_of(input.bytes()), it.copy_of(former.bytes())));
            *self.raw = Some(start(Operands::owned(read, written)));
            self.then_fill(output);
        }
        if let Some(owner) = owner.flatten() {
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
        *self.raw = Some(comm.start(|it| comm.collectives().start_resizing(it, call, label)));
        self.then(move |lengths| {
            drop((input, former));
            if let Some((text, bytes)) = text {
                text.replace(take_back(bytes));
            }
            if let Some(counts) = got_counts.filter(|_| is_filled) {
                let count = |&len| usize::from_ne_bytes(len) / unit::<B>();
                counts.clear();
                counts.extend(lengths.as_chunks().0.iter().map(count));
            }
        });
    }

    /// Has a pipeline that was made for `T` work on the buffers themselves.
    pub(crate) fn transpose<T: Element, A: MadeOf<T>, B: MadeOf<T>>(
        self,
        (pipeline, label): (&Pipeline, Label),
        source: &'a [A],
        destination: &'a mut [B],
    ) {
        assert_eq!(pipeline.datatype().fingerprint, datatype::<T>().fingerprint);
        // SAFETY: see the module.
        let arrays = unsafe { Operands::lent(SendBuf::new(bytes_of(source)), room(destination)) };
        *self.raw = Some(self.comm.start(|it| pipeline.start(it, arrays, label)));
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
        let comm = self.comm;
        let get = |landing| Some(comm.start(|it| it.get(target, datatype::<T>(), landing)));
        if let Place::Slice(slice) = output.place {
            // SAFETY: see the module.
            *self.raw = get(Landing::Memory(unsafe { room(slice) }));
        } else {
            *self.raw = get(Landing::Buffer(Length::Exactly(target.at.runs.len())));
            self.then_fill(output);
        }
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
        take_back(self.vec)
    }
}

/// Unwraps a vector that was in an `Rc` only so that it could move while it was lent.
fn take_back<T>(vec: Rc<UnsafeCell<Vec<T>>>) -> Vec<T> {
    let vec = Rc::into_inner(vec).expect("it is never cloned");
    vec.into_inner()
}
