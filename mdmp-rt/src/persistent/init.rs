//! Making persistent collectives.

use mdmp_engine::Label;
use mdmp_engine::collective::{Cuts, Operation, Problem, Reduction, Rooted, Spec};

use super::request::{Prepared, Reusable};
use super::store::Store;
use super::{Block, Mixed, Persistent, mixed};
use crate::comm::{Comm, Hints};
use crate::element::{Element, datatype, unit};
use crate::error::{Error, Result};
use crate::op::Operator;
use crate::op::reduces::grain;

/// The [persistent](crate::persistent) collectives, named as in MPI. Lengths and counts are in
/// elements, and blocks lie in rank order with nothing between them.
///
/// Each may wait for the other ranks, as MPI's may. Each fails, on the ranks that can see it, if the root is no rank, if there is
/// not one count for each rank, or if there is no memory for the buffers. Ranks that disagree find
/// out when they start the request, which ends the job.
#[allow(clippy::missing_errors_doc)]
impl Comm {
    /// Completes once every rank has started it.
    #[track_caller]
    pub fn barrier_init(&self, hints: &Hints) -> Result<Persistent<()>> {
        self.moving(Label::here("barrier_init"), None, hints, || {
            Ok(Operation::Barrier)
        })
    }

    /// Copies the root's `len` elements to every rank. The input and the output are one buffer.
    #[track_caller]
    pub fn bcast_init<T: Element>(
        &self,
        len: usize,
        root: usize,
        hints: &Hints,
    ) -> Result<Persistent<T>> {
        self.moving(Label::here("bcast_init"), Some(root), hints, || {
            length::<T>(len).map(|len| Operation::Bcast { root, len })
        })
    }

    /// Joins every rank's `len` elements on the root.
    #[track_caller]
    pub fn gather_init<T: Element>(
        &self,
        len: usize,
        root: usize,
        hints: &Hints,
    ) -> Result<Persistent<T>> {
        self.moving(Label::here("gather_init"), Some(root), hints, || {
            let blocks = Rooted::Even(length::<T>(len)?);
            Ok(Operation::Gather { root, blocks })
        })
    }

    /// Joins each rank's own `len` elements on the root, whose `counts` list them. The other ranks'
    /// `counts` are ignored.
    #[track_caller]
    pub fn gatherv_init<T: Element>(
        &self,
        len: usize,
        counts: &[usize],
        root: usize,
        hints: &Hints,
    ) -> Result<Persistent<T>> {
        self.moving(Label::here("gatherv_init"), Some(root), hints, || {
            let blocks = self.rooted::<T>(len, counts, root)?;
            Ok(Operation::Gather { root, blocks })
        })
    }

    /// Gives each rank `len` elements of the root's input.
    #[track_caller]
    pub fn scatter_init<T: Element>(
        &self,
        len: usize,
        root: usize,
        hints: &Hints,
    ) -> Result<Persistent<T>> {
        self.moving(Label::here("scatter_init"), Some(root), hints, || {
            let blocks = Rooted::Even(length::<T>(len)?);
            Ok(Operation::Scatter { root, blocks })
        })
    }

    /// Gives each rank its own `len` elements of the root's input, whose `counts` list them. The
    /// other ranks' `counts` are ignored.
    #[track_caller]
    pub fn scatterv_init<T: Element>(
        &self,
        len: usize,
        counts: &[usize],
        root: usize,
        hints: &Hints,
    ) -> Result<Persistent<T>> {
        self.moving(Label::here("scatterv_init"), Some(root), hints, || {
            let blocks = self.rooted::<T>(len, counts, root)?;
            Ok(Operation::Scatter { root, blocks })
        })
    }

    /// Joins every rank's `len` elements on every rank.
    #[track_caller]
    pub fn allgather_init<T: Element>(&self, len: usize, hints: &Hints) -> Result<Persistent<T>> {
        self.moving(Label::here("allgather_init"), None, hints, || {
            Ok(Operation::Allgather(Cuts::Even(length::<T>(len)?)))
        })
    }

    /// Joins `counts[i]` elements from each rank `i` on every rank.
    #[track_caller]
    pub fn allgatherv_init<T: Element>(
        &self,
        counts: &[usize],
        hints: &Hints,
    ) -> Result<Persistent<T>> {
        self.moving(Label::here("allgatherv_init"), None, hints, || {
            self.cuts::<T>("counts", counts).map(Operation::Allgather)
        })
    }

    /// Sends each rank its own block of `len` elements.
    #[track_caller]
    pub fn alltoall_init<T: Element>(&self, len: usize, hints: &Hints) -> Result<Persistent<T>> {
        self.moving(Label::here("alltoall_init"), None, hints, || {
            let send = Cuts::Even(length::<T>(len)?);
            let receive = send.clone();
            Ok(Operation::Alltoall { send, receive })
        })
    }

    /// Sends `send_counts[i]` elements to rank `i`, and takes `recv_counts[i]` from it.
    #[track_caller]
    pub fn alltoallv_init<T: Element>(
        &self,
        send_counts: &[usize],
        recv_counts: &[usize],
        hints: &Hints,
    ) -> Result<Persistent<T>> {
        self.moving(Label::here("alltoallv_init"), None, hints, || {
            let send = self.cuts::<T>("send_counts", send_counts)?;
            let receive = self.cuts::<T>("recv_counts", recv_counts)?;
            Operation::alltoall(send, receive, self.rank(), datatype::<T>())
        })
    }

    /// Sends the block `send[i]` to rank `i`, and takes `receive[i]` from it. Each block has an
    /// element type of its own.
    ///
    /// ```
    /// use mdmp::persistent::Block;
    ///
    /// mdmp::run_threads(2, |comm| {
    ///     // Rank 0 is sent two bytes by each rank, and rank 1 a float.
    ///     let send = [Block::of::<u8>(2), Block::of::<f64>(1)];
    ///     let receive = [send[comm.rank()]; 2];
    ///     let mut swap = comm.alltoallw_init(&send, &receive, &mdmp::Hints::new()).unwrap();
    ///     swap.input_block_mut::<f64>(1)[0] = 0.5;
    ///     let swap = swap.start().wait();
    ///     if comm.rank() == 1 {
    ///         assert_eq!(swap.output_block::<f64>(0), [0.5]);
    ///     }
    /// });
    /// ```
    #[track_caller]
    pub fn alltoallw_init(
        &self,
        send: &[Block],
        receive: &[Block],
        hints: &Hints,
    ) -> Result<Persistent<Mixed>> {
        let call = mixed::prepare((send, receive), None, self.size());
        self.persist(Label::here("alltoallw_init"), hints, call)
    }

    /// Combines every rank's `len` elements on the root.
    #[track_caller]
    pub fn reduce_init<T: Element>(
        &self,
        len: usize,
        op: impl Operator<T> + 'static,
        root: usize,
        hints: &Hints,
    ) -> Result<Persistent<T>> {
        let label = Label {
            root: root.try_into().ok(),
            ..Label::here("reduce_init")
        };
        let what = member(self, root, "root")
            .and_then(|root| Ok((Reduction::To(root), length::<T>(len)?)));
        self.reducing(label, op, hints, what)
    }

    /// Combines every rank's `len` elements on every rank.
    #[track_caller]
    pub fn allreduce_init<T: Element>(
        &self,
        len: usize,
        op: impl Operator<T> + 'static,
        hints: &Hints,
    ) -> Result<Persistent<T>> {
        let what = length::<T>(len).map(|len| (Reduction::All, len));
        self.reducing(Label::here("allreduce_init"), op, hints, what)
    }

    /// Combines every rank's input, and gives `counts[i]` elements of the result to rank `i`.
    #[track_caller]
    pub fn reduce_scatter_init<T: Element>(
        &self,
        counts: &[usize],
        op: impl Operator<T> + 'static,
        hints: &Hints,
    ) -> Result<Persistent<T>> {
        let what = self
            .cuts::<T>("counts", counts)
            .map(|cuts| self.scattered(cuts));
        self.reducing(Label::here("reduce_scatter_init"), op, hints, what)
    }

    /// Combines every rank's input, and gives `len` elements of the result to each rank.
    #[track_caller]
    pub fn reduce_scatter_block_init<T: Element>(
        &self,
        len: usize,
        op: impl Operator<T> + 'static,
        hints: &Hints,
    ) -> Result<Persistent<T>> {
        let what = length::<T>(len).map(|len| self.scattered(Cuts::Even(len)));
        self.reducing(Label::here("reduce_scatter_block_init"), op, hints, what)
    }

    /// Combines the `len` elements of the ranks `0..=rank`.
    #[track_caller]
    pub fn scan_init<T: Element>(
        &self,
        len: usize,
        op: impl Operator<T> + 'static,
        hints: &Hints,
    ) -> Result<Persistent<T>> {
        let what = length::<T>(len).map(|len| (Reduction::Scan, len));
        self.reducing(Label::here("scan_init"), op, hints, what)
    }

    /// Combines the `len` elements of the ranks `0..rank`. Rank 0's output stays untouched.
    #[track_caller]
    pub fn exscan_init<T: Element>(
        &self,
        len: usize,
        op: impl Operator<T> + 'static,
        hints: &Hints,
    ) -> Result<Persistent<T>> {
        let what = length::<T>(len).map(|len| (Reduction::Exscan, len));
        self.reducing(Label::here("exscan_init"), op, hints, what)
    }

    fn cuts<T: Element>(&self, key: &str, counts: &[usize]) -> Result<Cuts, Problem> {
        Cuts::of_counts(key, counts, unit::<T>(), (self.size(), "rank"))
    }

    fn rooted<T: Element>(
        &self,
        len: usize,
        counts: &[usize],
        root: usize,
    ) -> Result<Rooted, Problem> {
        if self.rank() != root {
            return length::<T>(len).map(Rooted::Own);
        }
        let cuts = self.cuts::<T>("counts", counts)?;
        if counts[root] != len {
            let count = counts[root];
            return Err(format!(
                "has a length of {len} on the root, but `counts` gives it {count}."
            ));
        }
        Ok(Rooted::All(cuts))
    }

    fn scattered(&self, cuts: Cuts) -> (Reduction, usize) {
        let len = cuts.start(self.size());
        (Reduction::Scatter(cuts), len)
    }

    fn moving<T: Element>(
        &self,
        mut label: Label,
        root: Option<usize>,
        hints: &Hints,
        operation: impl FnOnce() -> Result<Operation, Problem>,
    ) -> Result<Persistent<T>> {
        label.root = root.and_then(|root| root.try_into().ok());
        let call =
            member(self, root.unwrap_or(0), "root").and_then(|_| prepare::<T>(self, operation()?));
        self.persist(label, hints, call)
    }

    fn reducing<T: Element, O: Operator<T> + 'static>(
        &self,
        mut label: Label,
        op: O,
        hints: &Hints,
        what: Result<(Reduction, usize), Problem>,
    ) -> Result<Persistent<T>> {
        label.op = O::BUILTIN.map(|builtin| builtin.name);
        let call = what.and_then(|(kind, len)| {
            let operation = Operation::Reduction {
                kind,
                len,
                op: label.op,
                grain: grain::<T, O>(),
            };
            prepare::<T>(self, operation).map(|call| call.combined_by(op))
        });
        self.persist(label, hints, call)
    }

    /// `call` must have been prepared for `T`.
    pub(super) fn persist<T>(
        &self,
        label: Label,
        hints: &Hints,
        call: Result<Prepared, Problem>,
    ) -> Result<Persistent<T>> {
        let request = Reusable::collective(self, label, hints, call);
        request.map(Persistent::new).map_err(refusal(label))
    }
}

/// Gives a call its buffers.
pub(super) fn prepare<T: Element>(comm: &Comm, operation: Operation) -> Result<Prepared, Problem> {
    let (input, output) = operation.lengths(comm.rank(), comm.size());
    let store = |len: usize| match len {
        // Where a sum has saturated.
        usize::MAX => Err(TOO_LONG.to_owned()),
        _ => Store::of::<T>(len / unit::<T>()),
    };
    let in_place = matches!(operation, Operation::Bcast { .. });
    Ok(Prepared {
        input: (!in_place).then(|| store(input)).transpose()?,
        output: store(output)?,
        spec: Spec {
            operation,
            datatype: datatype::<T>(),
            in_place,
        },
        operator: None,
    })
}

const TOO_LONG: &str = "has a length that is too large for any buffer.";

/// The length of a message of `len` elements.
pub(super) fn length<T: Element>(len: usize) -> Result<usize, Problem> {
    len.checked_mul(unit::<T>())
        .ok_or_else(|| TOO_LONG.to_owned())
}

/// Checks a rank that the user named with `key`.
pub(super) fn member(comm: &Comm, rank: usize, key: &str) -> Result<usize, Problem> {
    let size = comm.size();
    if rank < size {
        return Ok(rank);
    }
    Err(format!(
        "names rank {rank} (`{key}`), but the communicator's ranks are 0 to {}.",
        size - 1
    ))
}

pub(super) fn refusal(label: Label) -> impl Fn(Problem) -> Error {
    move |problem| Error::new(format_args!("{label} {problem}"))
}
