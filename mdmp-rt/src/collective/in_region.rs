//! The collectives of a region.

use mdmp_engine::collective::{Movement as Move, Reduction as Reduce};

use super::movement::MoveCall;
use super::reduction::ReduceCall;
use super::{BarrierCall, Call};
use crate::buffer::{Buffer, BufferMut, Resizable, resizable};
use crate::element::Element;
use crate::op::Operator;
use crate::op::reduces::sealed::Whole;
use crate::request::Region;

/// What the output of a region's collective may hold, if its input holds `T`: `T` itself, arrays of
/// `T`, or the items of `T`.
#[diagnostic::on_unimplemented(
    message = "a collective cannot take `{T}` to a buffer of `{Self}`",
    note = "for two arrays of different lengths, pass one as a slice: `&mut all[..]`"
)]
pub trait Alike<T: Element>: Element<Scalar = T::Scalar> + sealed::Sealed<T> {}

mod sealed {
    pub trait Sealed<T> {}
    impl<T> Sealed<T> for T {}
    impl<T, const N: usize> Sealed<T> for [T; N] {}
    impl<T, const N: usize> Sealed<[T; N]> for T {}
}

impl<T: Element> Alike<T> for T {}
impl<T: Element, const N: usize> Alike<T> for [T; N] {}
impl<T: Element, const N: usize> Alike<[T; N]> for T {}

/// The call behind a method, labelled with its name.
macro_rules! call {
    ($region:ident, $name:ident) => {
        Call::new($region.comm(), concat!("Region::", stringify!($name)))
    };
}

macro_rules! reductions {
    ($($(#[$doc:meta])* $name:ident, $($in_place:ident)? ($($arguments:tt)*) => $kind:expr $(, $counts:ident)?;)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name<M, N, A, B>(&self, input: &'buf A, output: &'buf mut B, op: impl Operator<A::Elem> + 'buf, $($arguments)*)
        where
            A: Buffer<M> + ?Sized,
            B: BufferMut<N, Elem: Alike<A::Elem>> + ?Sized,
        {
            let call = ReduceCall::new(call!(self, $name), $kind, op) $(.counts($counts))?;
            self.keep(call.of::<_, _, Whole>(Some(input.input()), output.output()));
        }

        reductions!(@in_place $name $($in_place)? ($($arguments)*) => $kind);
    )*};
    (@in_place $name:ident ($($arguments:tt)*) => $kind:expr) => {};
    (@in_place $name:ident $in_place:ident ($($arguments:tt)*) => $kind:expr) => {
        #[doc = concat!("Like [`", stringify!($name), "`](Self::", stringify!($name), "), with one buffer as both input and output.")]
        #[track_caller]
        pub fn $in_place<M, B>(&self, buffer: &'buf mut B, op: impl Operator<B::Elem> + 'buf, $($arguments)*)
        where
            B: BufferMut<M> + ?Sized,
        {
            let call = ReduceCall::new(call!(self, $in_place), $kind, op);
            self.keep(call.of::<B::Elem, _, Whole>(None, buffer.output()));
        }
    };
}

macro_rules! movements {
    ($($(#[$doc:meta])* $name:ident($bound:ident as $adapt:path $(, $argument:ident: $type:ty)*) => $kind:expr $(, $key:ident)*;)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name<M, N, A, B>(&self, input: &'buf A, output: &'buf mut B, $($argument: $type),*)
        where
            A: Buffer<M> + ?Sized,
            B: $bound<N, Elem: Alike<A::Elem>> + ?Sized,
        {
            let call = MoveCall::new(call!(self, $name), $kind) $(.$key($key))*;
            self.keep(call.of(Some(input.input()), $adapt(output)));
        }
    )*};
}

macro_rules! movements_in_place {
    ($($(#[$doc:meta])* $name:ident($bound:ident as $adapt:path $(, $argument:ident: $type:ty)*) => $kind:expr;)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name<M, B: $bound<M> + ?Sized>(&self, buffer: &'buf mut B, $($argument: $type),*) {
            let call = MoveCall::new(call!(self, $name), $kind);
            self.keep(call.of::<B::Elem, _>(None, $adapt(buffer)));
        }
    )*};
}

/// Each is the directive of its name, and matches that directive on other ranks. All ranks register
/// or write a communicator's collectives in the same order. A name that ends in `v` takes counts.
impl<'buf> Region<'buf> {
    /// Keeps the region from ending until every rank has come to this barrier.
    #[track_caller]
    pub fn barrier(&self) {
        self.hold(BarrierCall(call!(self, barrier)).start());
    }

    reductions! {
        /// Combines every rank's input on the root.
        reduce, reduce_in_place(root: usize) => Reduce::To(root);
        /// Combines every rank's input on every rank.
        allreduce, allreduce_in_place() => Reduce::All;
        /// Combines the inputs of the ranks `0..=rank`.
        scan, scan_in_place() => Reduce::Scan;
        /// Combines the inputs of the ranks `0..rank`.
        exscan, exscan_in_place() => Reduce::Exscan;
        /// Combines every rank's input, and gives each rank an equal part of the result.
        reduce_scatter, () => Reduce::Scatter;
        /// Combines every rank's input, and gives `counts[i]` elements of the result to rank `i`.
        reduce_scatterv, (counts: &[usize]) => Reduce::Scatter, counts;
    }

    movements! {
        /// Joins equal parts on the root.
        gather(BufferMut as B::output, root: usize) => Move::Gather(root);
        /// Joins parts on the root, whose `counts` give their lengths.
        gatherv(BufferMut as B::output, counts: &[usize], root: usize) => Move::Gather(root), counts;
        /// Joins parts of any lengths on the root, whose `got_counts` report them.
        gather_resize(Resizable as resizable, got_counts: &'buf mut Vec<usize>, root: usize) => Move::Gather(root), got_counts;
        /// Gives each rank an equal part of the root's input.
        scatter(BufferMut as B::output, root: usize) => Move::Scatter(root);
        /// Gives each rank the part of the root's input that the root's `counts` say.
        scatterv(BufferMut as B::output, counts: &[usize], root: usize) => Move::Scatter(root), counts;
        /// Like [`scatterv`](Self::scatterv), into a `Vec` that takes the length of its part.
        scatter_resize(Resizable as resizable, counts: &[usize], root: usize) => Move::Scatter(root), counts;
        /// Joins equal parts on every rank.
        allgather(BufferMut as B::output) => Move::Allgather;
        /// Joins parts whose lengths are `counts` on every rank.
        allgatherv(BufferMut as B::output, counts: &[usize]) => Move::Allgather, counts;
        /// Joins parts of any lengths on every rank, and reports them in `got_counts`.
        allgather_resize(Resizable as resizable, got_counts: &'buf mut Vec<usize>) => Move::Allgather, got_counts;
        /// Sends each rank an equal part of the input.
        alltoall(BufferMut as B::output) => Move::Alltoall;
        /// Sends `send_counts[i]` elements to rank `i`, and takes `recv_counts[i]` from it.
        alltoallv(BufferMut as B::output, send_counts: &[usize], recv_counts: &[usize]) => Move::Alltoall, send_counts, recv_counts;
        /// Sends `send_counts[i]` elements to rank `i`, and reports in `got_counts` what came.
        alltoall_resize(Resizable as resizable, send_counts: &[usize], got_counts: &'buf mut Vec<usize>) => Move::Alltoall, send_counts, got_counts;
    }

    movements_in_place! {
        /// Copies the root's buffer to every rank.
        bcast(BufferMut as B::output, root: usize) => Move::Bcast(root);
        /// Copies the root's `Vec` to every rank, with its length.
        bcast_resize(Resizable as resizable, root: usize) => Move::Bcast(root);
        /// Like [`allgather`](Self::allgather), where each rank's part is already in its place.
        allgather_in_place(BufferMut as B::output) => Move::Allgather;
        /// Like [`alltoall`](Self::alltoall), with one buffer as both input and output.
        alltoall_in_place(BufferMut as B::output) => Move::Alltoall;
    }
}
