//! Making persistent collectives.

use mdmp_engine::Label;
use mdmp_engine::collective::{Cuts, Movement, Operation, Problem, Reduction};

use super::request::{Prepared, Reusable};
use super::store::length;
use super::{Block, Mixed, Persistent, mixed};
use crate::comm::{Comm, Hints};
use crate::element::{Element, datatype, unit};
use crate::error::Result;
use crate::op::reduces::sealed::Whole;
use crate::op::{Combining, Operator};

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
        let prepare = || Prepared::of::<()>(self, Operation::Barrier, None);
        self.persist(Label::here("barrier_init"), None, hints, prepare)
    }

    /// Copies the root's `len` elements to every rank. The input and the output are one buffer.
    #[track_caller]
    pub fn bcast_init<T: Element>(
        &self,
        len: usize,
        root: usize,
        hints: &Hints,
    ) -> Result<Persistent<T>> {
        self.moving("bcast_init", Movement::Bcast(root), even::<T>(len), hints)
    }

    /// Joins every rank's `len` elements on the root.
    #[track_caller]
    pub fn gather_init<T: Element>(
        &self,
        len: usize,
        root: usize,
        hints: &Hints,
    ) -> Result<Persistent<T>> {
        self.moving("gather_init", Movement::Gather(root), even::<T>(len), hints)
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
        let cuts = self.rooted::<T>(len, counts, root);
        self.moving("gatherv_init", Movement::Gather(root), cuts, hints)
    }

    /// Gives each rank `len` elements of the root's input.
    #[track_caller]
    pub fn scatter_init<T: Element>(
        &self,
        len: usize,
        root: usize,
        hints: &Hints,
    ) -> Result<Persistent<T>> {
        let cuts = even::<T>(len);
        self.moving("scatter_init", Movement::Scatter(root), cuts, hints)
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
        let cuts = self.rooted::<T>(len, counts, root);
        self.moving("scatterv_init", Movement::Scatter(root), cuts, hints)
    }

    /// Joins every rank's `len` elements on every rank.
    #[track_caller]
    pub fn allgather_init<T: Element>(&self, len: usize, hints: &Hints) -> Result<Persistent<T>> {
        self.moving("allgather_init", Movement::Allgather, even::<T>(len), hints)
    }

    /// Joins `counts[i]` elements from each rank `i` on every rank.
    #[track_caller]
    pub fn allgatherv_init<T: Element>(
        &self,
        counts: &[usize],
        hints: &Hints,
    ) -> Result<Persistent<T>> {
        let cuts = self.cuts::<T>("counts", counts);
        self.moving("allgatherv_init", Movement::Allgather, cuts, hints)
    }

    /// Sends each rank its own block of `len` elements.
    #[track_caller]
    pub fn alltoall_init<T: Element>(&self, len: usize, hints: &Hints) -> Result<Persistent<T>> {
        self.moving("alltoall_init", Movement::Alltoall, even::<T>(len), hints)
    }

    /// Sends `send_counts[i]` elements to rank `i`, and takes `recv_counts[i]` from it.
    #[track_caller]
    pub fn alltoallv_init<T: Element>(
        &self,
        send_counts: &[usize],
        recv_counts: &[usize],
        hints: &Hints,
    ) -> Result<Persistent<T>> {
        self.persist(Label::here("alltoallv_init"), None, hints, || {
            let send = self.cuts::<T>("send_counts", send_counts)?;
            let receive = self.cuts::<T>("recv_counts", recv_counts)?;
            let operation = Operation::alltoall(send, receive, self.rank(), datatype::<T>())?;
            Prepared::of::<T>(self, operation, None)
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
        let prepare = || mixed::prepare([send, receive], None, self.size());
        self.persist(Label::here("alltoallw_init"), None, hints, prepare)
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
        let call = (Reduction::To(root), even::<T>(len), op);
        self.reducing("reduce_init", call, hints)
    }

    /// Combines every rank's `len` elements on every rank.
    #[track_caller]
    pub fn allreduce_init<T: Element>(
        &self,
        len: usize,
        op: impl Operator<T> + 'static,
        hints: &Hints,
    ) -> Result<Persistent<T>> {
        let call = (Reduction::All, even::<T>(len), op);
        self.reducing("allreduce_init", call, hints)
    }

    /// Combines every rank's input, and gives `counts[i]` elements of the result to rank `i`.
    #[track_caller]
    pub fn reduce_scatter_init<T: Element>(
        &self,
        counts: &[usize],
        op: impl Operator<T> + 'static,
        hints: &Hints,
    ) -> Result<Persistent<T>> {
        let call = (Reduction::Scatter, self.cuts::<T>("counts", counts), op);
        self.reducing("reduce_scatter_init", call, hints)
    }

    /// Combines every rank's input, and gives `len` elements of the result to each rank.
    #[track_caller]
    pub fn reduce_scatter_block_init<T: Element>(
        &self,
        len: usize,
        op: impl Operator<T> + 'static,
        hints: &Hints,
    ) -> Result<Persistent<T>> {
        let call = (Reduction::Scatter, even::<T>(len), op);
        self.reducing("reduce_scatter_block_init", call, hints)
    }

    /// Combines the `len` elements of the ranks `0..=rank`.
    #[track_caller]
    pub fn scan_init<T: Element>(
        &self,
        len: usize,
        op: impl Operator<T> + 'static,
        hints: &Hints,
    ) -> Result<Persistent<T>> {
        let call = (Reduction::Scan, even::<T>(len), op);
        self.reducing("scan_init", call, hints)
    }

    /// Combines the `len` elements of the ranks `0..rank`. Rank 0's output stays untouched.
    #[track_caller]
    pub fn exscan_init<T: Element>(
        &self,
        len: usize,
        op: impl Operator<T> + 'static,
        hints: &Hints,
    ) -> Result<Persistent<T>> {
        let call = (Reduction::Exscan, even::<T>(len), op);
        self.reducing("exscan_init", call, hints)
    }

    fn cuts<T: Element>(&self, key: &str, counts: &[usize]) -> Result<Cuts, Problem> {
        Cuts::of_counts(key, counts, unit::<T>(), (self.size(), "rank"))
    }

    fn rooted<T: Element>(
        &self,
        len: usize,
        counts: &[usize],
        root: usize,
    ) -> Result<Cuts, Problem> {
        let rank = self.rank();
        if rank != root {
            return length::<T>(len).map(|len| Cuts::Own { rank, len });
        }
        let cuts = self.cuts::<T>("counts", counts)?;
        if counts[root] != len {
            let count = counts[root];
            return Err(format!(
                "has a length of {len} on the root, but `counts` gives it {count}."
            ));
        }
        Ok(cuts)
    }

    #[track_caller]
    fn moving<T: Element>(
        &self,
        what: &'static str,
        kind: Movement,
        cuts: Result<Cuts, Problem>,
        hints: &Hints,
    ) -> Result<Persistent<T>> {
        let prepare = || Prepared::of::<T>(self, kind.of(cuts?), None);
        self.persist(Label::here(what), kind.root(), hints, prepare)
    }

    #[track_caller]
    fn reducing<T: Element, O: Operator<T> + 'static>(
        &self,
        what: &'static str,
        (kind, cuts, op): (Reduction, Result<Cuts, Problem>, O),
        hints: &Hints,
    ) -> Result<Persistent<T>> {
        let (op, mut label) = (Combining::owning::<O, Whole>(op), Label::here(what));
        label.op = op.op.name;
        self.persist(label, kind.root(), hints, || {
            Prepared::of::<T>(self, Operation::Reduction(kind, cuts?, op.op), Some(op))
        })
    }

    /// Checks the root, if there is one, and plans the call that `prepare` describes.
    pub(super) fn persist<T>(
        &self,
        mut label: Label,
        root: Option<usize>,
        hints: &Hints,
        prepare: impl FnOnce() -> Result<Prepared, Problem>,
    ) -> Result<Persistent<T>> {
        label.root = root.and_then(|root| root.try_into().ok());
        let call = member(self, root.unwrap_or(0), "root").and_then(|_| prepare());
        Persistent::new(label, Reusable::collective(self, label, hints, call))
    }
}

/// Blocks of `len` elements each.
pub(super) fn even<T: Element>(len: usize) -> Result<Cuts, Problem> {
    length::<T>(len).map(Cuts::Even)
}

/// Checks a rank that the user named with `key`.
pub(super) fn member(comm: &Comm, rank: usize, key: &str) -> Result<usize, Problem> {
    let last = comm.size() - 1;
    if rank <= last {
        return Ok(rank);
    }
    Err(format!(
        "names rank {rank} (`{key}`), but the communicator's ranks are 0 to {last}."
    ))
}
