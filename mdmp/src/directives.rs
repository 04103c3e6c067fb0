//! The directives. Each forwards to the one parser that the attribute uses too.
//!
//! Where the attribute has rewritten a directive it leaves `name!(@moved)` behind, which keeps the
//! user's import in use and fails loudly if the name is some other crate's macro.

/// Sends a buffer: `send!(comm, &buf, to = peer, tag = 7)`.
///
/// The peer is a `usize`, a `&usize` or an `Option<usize>`; with `None` nothing is sent. The tag is
/// any `u32`, and 0 if left out. Messages between two ranks with one tag arrive in program order,
/// and a send never deadlocks against another directive, whatever its size.
///
/// ```
/// use mdmp::prelude::*;
///
/// mdmp::run_threads(3, |comm| {
///     let (right, left) = ((comm.rank() + 1) % 3, (comm.rank() + 2) % 3);
///     let mut got = [0; 2];
///     send!(comm, &[comm.rank(), 7], to = right);
///     recv!(comm, &mut got, from = left);
///     assert_eq!(got, [left, 7]);
/// });
/// ```
#[macro_export]
macro_rules! send {
    (@moved) => {};
    ($($argument:tt)*) => { $crate::__private::directive!($crate send $($argument)*) };
}

/// Receives into a buffer: `recv!(comm, &mut buf, from = peer, tag = 7)`.
///
/// The message must have the buffer's type and length.
///
/// | Argument | Meaning |
/// |---|---|
/// | `from = peer` | A `usize`, a `&usize`, an `Option<usize>` or `Any`. With `None` nothing is received. |
/// | `tag = 7` | A `u32` or `Any`; 0 if left out. |
/// | `resize` | The buffer, a `Vec`, takes the sender's length. With `from = None` it is emptied. |
/// | `source = &mut rank` | Reports who sent the message. |
/// | `got_tag = &mut tag` | Reports its tag. |
///
/// ```
/// use mdmp::prelude::*;
///
/// mdmp::run_threads(2, |comm| {
///     if comm.rank() == 1 {
///         send!(comm, &[1.5, 2.5], to = 0);
///     } else {
///         let (mut values, mut who) = (Vec::<f64>::new(), 0);
///         recv!(comm, &mut values, from = Any, source = &mut who, resize);
///         assert_eq!((values, who), (vec![1.5, 2.5], 1));
///     }
/// });
/// ```
#[macro_export]
macro_rules! recv {
    (@moved) => {};
    ($($argument:tt)*) => { $crate::__private::directive!($crate recv $($argument)*) };
}

/// Copies the root's buffer to every rank: `bcast!(comm, &mut buf, root = 0)`.
///
/// With `resize`, each rank's `Vec` takes the root's length.
///
/// ```
/// use mdmp::prelude::*;
///
/// mdmp::run_threads(3, |comm| {
///     let mut steps = if comm.rank() == 0 { 100 } else { 0 };
///     bcast!(comm, &mut steps, root = 0);
///     assert_eq!(steps, 100);
/// });
/// ```
#[macro_export]
macro_rules! bcast {
    (@moved) => {};
    ($($argument:tt)*) => { $crate::__private::directive!($crate bcast $($argument)*) };
}

/// Combines every rank's buffer on the root: `reduce!(comm, &part, &mut total, op = Sum, root = 0)`.
///
/// With one buffer it works in place. Off the root the output stays untouched. See
/// [`allreduce!`](crate::allreduce) for the operators.
///
/// ```
/// use mdmp::prelude::*;
///
/// mdmp::run_threads(3, |comm| {
///     let mut nearest = (f64::INFINITY, 0);
///     let distance = [2.5, 0.5, 1.5][comm.rank()];
///     reduce!(comm, &(distance, comm.rank()), &mut nearest, op = MinLoc, root = 0);
///     if comm.rank() == 0 {
///         assert_eq!(nearest, (0.5, 1));
///     }
/// });
/// ```
#[macro_export]
macro_rules! reduce {
    (@moved) => {};
    ($($argument:tt)*) => { $crate::__private::directive!($crate reduce $($argument)*) };
}

/// Combines every rank's buffer, element by element: `allreduce!(comm, &part, &mut total, op = Sum)`.
///
/// With one buffer it works in place. `op` is `Sum`, `Prod`, `Min`, `Max`, `And`, `Or`, `BitAnd`,
/// `BitOr`, `BitXor`, `MinLoc` or `MaxLoc` (on `(value, usize)`), or a closure `|a: T, b: T| ..`,
/// which is applied in rank order.
///
/// ```
/// use mdmp::prelude::*;
///
/// mdmp::run_threads(3, |comm| {
///     let mut total = comm.rank() + 1;
///     allreduce!(comm, &mut total, op = Sum);
///     assert_eq!(total, 1 + 2 + 3);
/// });
/// ```
#[macro_export]
macro_rules! allreduce {
    (@moved) => {};
    ($($argument:tt)*) => { $crate::__private::directive!($crate allreduce $($argument)*) };
}

/// Combines the buffers of ranks `0..=rank`: `scan!(comm, &part, &mut prefix, op = Sum)`.
///
/// With one buffer it works in place.
///
/// ```
/// use mdmp::prelude::*;
///
/// mdmp::run_threads(3, |comm| {
///     let mut factorial = comm.rank() + 1;
///     scan!(comm, &mut factorial, op = Prod);
///     assert_eq!(factorial, [1, 2, 6][comm.rank()]);
/// });
/// ```
#[macro_export]
macro_rules! scan {
    (@moved) => {};
    ($($argument:tt)*) => { $crate::__private::directive!($crate scan $($argument)*) };
}

/// Combines the buffers of ranks `0..rank`: `exscan!(comm, &part, &mut prefix, op = Sum)`.
///
/// With one buffer it works in place. Rank 0's output stays untouched.
///
/// ```
/// use mdmp::prelude::*;
///
/// mdmp::run_threads(3, |comm| {
///     let (len, mut first) = ([4, 2, 3][comm.rank()], 0);
///     exscan!(comm, &len, &mut first, op = Sum);
///     assert_eq!(first, [0, 4, 6][comm.rank()]);
/// });
/// ```
#[macro_export]
macro_rules! exscan {
    (@moved) => {};
    ($($argument:tt)*) => { $crate::__private::directive!($crate exscan $($argument)*) };
}

/// Combines every rank's buffer and gives each rank one part of the result:
/// `reduce_scatter!(comm, &all, &mut part, op = Sum)`.
///
/// The parts are equal, or as long as `counts = &counts` says.
///
/// ```
/// use mdmp::prelude::*;
///
/// mdmp::run_threads(2, |comm| {
///     let (votes, mut ours) = ([[1, 2], [10, 20]][comm.rank()], 0);
///     reduce_scatter!(comm, &votes, &mut ours, op = Sum);
///     assert_eq!(ours, [11, 22][comm.rank()]);
/// });
/// ```
#[macro_export]
macro_rules! reduce_scatter {
    (@moved) => {};
    ($($argument:tt)*) => { $crate::__private::directive!($crate reduce_scatter $($argument)*) };
}

/// Joins every rank's buffer on the root, in rank order: `gather!(comm, &part, &mut all, root = 0)`.
///
/// Uneven parts take `counts = &counts`, or `resize` to have the lengths exchanged;
/// `got_counts = &mut vec` reports them. All ranks must use the same form, but off the root `all`,
/// the values in `counts` and `got_counts` are ignored.
///
/// ```
/// use mdmp::prelude::*;
///
/// mdmp::run_threads(3, |comm| {
///     let (mut all, mut counts) = (Vec::new(), Vec::new());
///     let part = vec![comm.rank(); comm.rank()];
///     gather!(comm, &part, &mut all, root = 0, resize, got_counts = &mut counts);
///     if comm.rank() == 0 {
///         assert_eq!((all, counts), (vec![1, 2, 2], vec![0, 1, 2]));
///     }
/// });
/// ```
#[macro_export]
macro_rules! gather {
    (@moved) => {};
    ($($argument:tt)*) => { $crate::__private::directive!($crate gather $($argument)*) };
}

/// Joins every rank's buffer on every rank, in rank order: `allgather!(comm, &part, &mut all)`.
///
/// With one buffer, each rank's part is already in its place in `all`. Uneven parts take
/// `counts = &counts`, or `resize` to have the lengths exchanged; `got_counts = &mut vec` reports
/// them. With one buffer and `resize`, the `Vec` begins as this rank's part alone.
///
/// ```
/// use mdmp::prelude::*;
///
/// mdmp::run_threads(3, |comm| {
///     let mut all = vec![0; comm.size()];
///     allgather!(comm, &(10 * comm.rank()), &mut all);
///     assert_eq!(all, [0, 10, 20]);
/// });
/// ```
#[macro_export]
macro_rules! allgather {
    (@moved) => {};
    ($($argument:tt)*) => { $crate::__private::directive!($crate allgather $($argument)*) };
}

/// Gives each rank one part of the root's buffer: `scatter!(comm, &all, &mut part, root = 0)`.
///
/// Uneven parts take `counts = &counts`; with `resize`, each rank's `Vec` takes its part's length.
/// All ranks must use the same form, but off the root `all` and the values in `counts` are ignored.
///
/// ```
/// use mdmp::prelude::*;
///
/// mdmp::run_threads(2, |comm| {
///     let all = if comm.rank() == 0 { vec![7, 8, 9] } else { Vec::new() };
///     let mut part = Vec::new();
///     scatter!(comm, &all, &mut part, root = 0, counts = &[1, 2], resize);
///     assert_eq!(part, [&[7][..], &[8, 9]][comm.rank()]);
/// });
/// ```
#[macro_export]
macro_rules! scatter {
    (@moved) => {};
    ($($argument:tt)*) => { $crate::__private::directive!($crate scatter $($argument)*) };
}

/// Sends part `j` of rank `i`'s buffer to part `i` of rank `j`'s: `alltoall!(comm, &out, &mut inbox)`.
///
/// Uneven parts take `send_counts = &counts`, and either `recv_counts = &counts` or `resize` to have
/// the lengths exchanged; `got_counts = &mut vec` reports them. With one buffer it works in place,
/// and one list of counts may serve for both.
///
/// ```
/// use mdmp::prelude::*;
///
/// mdmp::run_threads(2, |comm| {
///     let (out, mut inbox) = ([[1, 2], [3, 4]][comm.rank()], [0; 2]);
///     alltoall!(comm, &out, &mut inbox);
///     assert_eq!(inbox, [[1, 3], [2, 4]][comm.rank()]);
/// });
/// ```
#[macro_export]
macro_rules! alltoall {
    (@moved) => {};
    ($($argument:tt)*) => { $crate::__private::directive!($crate alltoall $($argument)*) };
}

/// Completes this function's transfers, then waits until every rank has done so: `barrier!(comm)`.
///
/// It does not complete a heap's puts: [`Heap::barrier`](crate::heap::Heap::barrier) does.
#[macro_export]
macro_rules! barrier {
    (@moved) => {};
    ($($argument:tt)*) => { $crate::__private::directive!($crate barrier $($argument)*) };
}

/// Completes this function's transfers: `wait!(comm)`.
///
/// Under [`#[distributed]`](crate::distributed), write it before code whose effects the attribute
/// cannot see, such as a call that reads a file which the sender wrote. Elsewhere every directive
/// is already complete, and it does nothing.
#[macro_export]
macro_rules! wait {
    (@moved) => {};
    ($($argument:tt)*) => { $crate::__private::directive!($crate wait $($argument)*) };
}

/// Runs a plan: `exchange!(plan, &src, &mut dst)`, or in place `exchange!(plan, &mut x)`.
///
/// The plans are [`Ghosts`](crate::Ghosts), [`Pattern`](crate::Pattern),
/// [`Halo`](crate::grid::Halo) and [`Transpose`](crate::grid::Transpose), and each has an example.
/// Every rank must run a plan equally often. A buffer of the wrong length ends the job.
#[macro_export]
macro_rules! exchange {
    (@moved) => {};
    ($($argument:tt)*) => { $crate::__private::directive!($crate exchange $($argument)*) };
}

/// Writes a buffer into a [`Heap`](crate::heap::Heap): `put!(heap, &buf, to = handle)`.
///
/// `to` is a [`Handle`](crate::heap::Handle) of the buffer's length, or one with a
/// [step](crate::heap::Handle::step_by). The buffer is free again on return, but other ranks are sure
/// to see the data only after [`quiet`](crate::heap::Heap::quiet) or
/// [`barrier`](crate::heap::Heap::barrier).
///
/// ```
/// use mdmp::prelude::*;
///
/// mdmp::run_threads(3, |comm| {
///     let heap = mdmp::heap::Heap::new(comm, 4096).unwrap();
///     let names = heap.alloc::<usize>(3).unwrap();
///     put!(heap, &comm.rank(), to = names.on(0).at(comm.rank()));
///     heap.barrier();
///     let mut all = [9; 3];
///     get!(heap, &mut all, from = names.on(0));
///     assert_eq!(all, [0, 1, 2]);
/// });
/// ```
#[macro_export]
macro_rules! put {
    (@moved) => {};
    ($($argument:tt)*) => { $crate::__private::directive!($crate put $($argument)*) };
}

/// Reads from a [`Heap`](crate::heap::Heap) into a buffer: `get!(heap, &mut buf, from = handle)`.
///
/// `from` is a [`Handle`](crate::heap::Handle) of the buffer's length, or one with a
/// [step](crate::heap::Handle::step_by). It sees this rank's own earlier puts. If another rank writes
/// the elements meanwhile, it gives some mixture of old and new bytes. [`put!`] has an example.
#[macro_export]
macro_rules! get {
    (@moved) => {};
    ($($argument:tt)*) => { $crate::__private::directive!($crate get $($argument)*) };
}
