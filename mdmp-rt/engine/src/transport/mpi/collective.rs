//! MPI's own collectives, nonblocking and persistent.

use std::collections::BTreeMap;
use std::ffi::{CString, c_int, c_void};

use mpi::collective::SystemOperation;
use mpi::datatype::SystemDatatype;
use mpi::ffi::{self, MPI_Comm, MPI_Datatype, MPI_Info, MPI_Op, MPI_Request};
use mpi::traits::{AsRaw as _, CommunicatorCollectives as _, Equivalence};

use super::communicator::Communicator;
use super::session::{is_running, library_name};
use crate::label::OpName;
use crate::memory::{Byte, RecvBuf, SendBuf};

/// One of MPI's predefined types.
#[derive(Clone, Copy)]
pub(crate) struct Number {
    pub(crate) size: usize,
    raw: fn() -> MPI_Datatype,
}

/// The count and the place of each peer's block.
#[derive(Default)]
pub(crate) struct Blocks {
    pub(crate) counts: Vec<c_int>,
    pub(crate) starts: Vec<c_int>,
}

/// A collective, apart from its communicator and its buffers. Each routine reads only the arguments that it has.
pub(crate) struct Collective {
    /// As in `MPI_<routine>_init`.
    pub(crate) routine: &'static str,
    /// What the counts count.
    pub(crate) number: Number,
    /// That of this rank's own block.
    pub(crate) count: c_int,
    /// The routine's lists, in its order.
    pub(crate) blocks: [Blocks; 2],
    pub(crate) op: Option<OpName>,
    pub(crate) root: c_int,
}

/// A collective's request. A drop frees a persistent one that is inactive, which involves no other rank.
pub(crate) struct Handle {
    request: MPI_Request,
    is_active: bool,
}

// SAFETY: MPI's handles work on any thread, and the engine lets in a second one only if MPI does.
unsafe impl Send for Handle {}

impl Collective {
    /// Whether its communicator must be a graph.
    pub(crate) fn needs_graph(&self) -> bool {
        self.routine.starts_with("Neighbor")
    }

    /// Whether this library has a persistent form that works.
    pub(crate) fn can_persist(&self) -> bool {
        // In MPICH 4 these give stale data, or fail, from the second start on.
        let is_suspect = matches!(self.routine, "Gather" | "Scatter" | "Allgather");
        // Intel MPI 2021 gives wrong sums, and crashes. So only libraries that have been tried are trusted.
        let library = library_name();
        let is_trusted = library.starts_with("Open MPI")
            || library.starts_with("MPICH Version: 5.")
            || library.starts_with("MPICH Version: 4.") && !is_suspect;
        is_trusted && persistent_form(self.routine).is_some()
    }

    /// Starts the nonblocking form or, with `hints`, makes an inactive persistent request.
    ///
    /// # Safety
    /// Every rank makes a matching call, in the same order as its other ones on this communicator.
    /// The buffers are disjoint, aligned and as long as the counts say. They and `self` are MPI's
    /// while the request is active.
    pub(crate) unsafe fn call(
        &self,
        communicator: &Communicator,
        (from, to): (SendBuf, RecvBuf),
        hints: Option<&BTreeMap<String, String>>,
    ) -> Handle {
        let (comm, mut info) = (communicator.raw(), hints.map(info_of));
        // An empty buffer's address may be that of the other, or be `MPI_IN_PLACE`.
        static NOWHERE: [u64; 2] = [0; 2];
        let address = |start: *mut Byte, len: usize, spare: usize| match len {
            0 => (&raw const NOWHERE[spare]).cast_mut().cast::<c_void>(),
            _ => start.cast(),
        };
        let from = address(from.start(), from.len(), 0).cast_const();
        let to = address(to.start(), to.len(), 1);
        let (count, of, root) = (self.count, (self.number.raw)(), self.root);
        let [counts, counts_in] = self.blocks.each_ref().map(|it| it.counts.as_ptr());
        let [starts, starts_in] = self.blocks.each_ref().map(|it| it.starts.as_ptr());
        // SAFETY: a constant.
        let mut request = unsafe { ffi::RSMPI_REQUEST_NULL };
        macro_rules! call {
            (@infer $argument:expr) => { _ };
            ($nonblocking:ident($($argument:expr),*)) => {
                // SAFETY: the caller's promise. The standard gives each persistent form the
                // nonblocking one's arguments, with an info before the request.
                unsafe {
                    match info {
                        None => ffi::$nonblocking($($argument,)* comm, &raw mut request),
                        Some(info) => {
                            let init = persistent_form(self.routine).expect("it can persist");
                            let init = std::mem::transmute::<
                                *mut c_void,
                                unsafe extern "C" fn($(call!(@infer $argument),)* MPI_Comm, MPI_Info, *mut MPI_Request) -> c_int,
                            >(init);
                            init($($argument,)* comm, info, &raw mut request)
                        }
                    }
                }
            };
        }
        match self.routine {
            "Barrier" => call!(MPI_Ibarrier()),
            "Bcast" => call!(MPI_Ibcast(to, count, of, root)),
            "Gather" => call!(MPI_Igather(from, count, of, to, count, of, root)),
            "Gatherv" => call!(MPI_Igatherv(from, count, of, to, counts, starts, of, root)),
            "Scatter" => call!(MPI_Iscatter(from, count, of, to, count, of, root)),
            "Scatterv" => call!(MPI_Iscatterv(from, counts, starts, of, to, count, of, root)),
            "Allgather" => call!(MPI_Iallgather(from, count, of, to, count, of)),
            "Allgatherv" => call!(MPI_Iallgatherv(from, count, of, to, counts, starts, of)),
            "Alltoall" => call!(MPI_Ialltoall(from, count, of, to, count, of)),
            "Alltoallv" => call!(MPI_Ialltoallv(
                from, counts, starts, of, to, counts_in, starts_in, of
            )),
            "Neighbor_alltoallv" => call!(MPI_Ineighbor_alltoallv(
                from, counts, starts, of, to, counts_in, starts_in, of
            )),
            "Reduce" => call!(MPI_Ireduce(from, to, count, of, self.op(), root)),
            "Allreduce" => call!(MPI_Iallreduce(from, to, count, of, self.op())),
            "Reduce_scatter" => call!(MPI_Ireduce_scatter(from, to, counts, of, self.op())),
            "Reduce_scatter_block" => {
                call!(MPI_Ireduce_scatter_block(from, to, count, of, self.op()))
            }
            "Scan" => call!(MPI_Iscan(from, to, count, of, self.op())),
            "Exscan" => call!(MPI_Iexscan(from, to, count, of, self.op())),
            other => unreachable!("no collective is planned as MPI_{other}"),
        };
        if let Some(info) = &mut info {
            // SAFETY: it was made above, and MPI has copied what it needs.
            unsafe { ffi::MPI_Info_free(info) };
        }
        let is_active = info.is_none();
        Handle { request, is_active }
    }

    fn op(&self) -> MPI_Op {
        // SAFETY: constants.
        unsafe {
            match self.op.expect("a reduction has an operator") {
                OpName::Sum => ffi::RSMPI_SUM,
                OpName::Prod => ffi::RSMPI_PROD,
                OpName::Min => ffi::RSMPI_MIN,
                OpName::Max => ffi::RSMPI_MAX,
                OpName::BitAnd => ffi::RSMPI_BAND,
                OpName::BitOr => ffi::RSMPI_BOR,
                OpName::BitXor => ffi::RSMPI_BXOR,
                other => unreachable!("{other:?} is always portable"),
            }
        }
    }
}

impl Handle {
    /// Starts it, unless it is active.
    ///
    /// # Safety
    /// It is persistent, and the terms of [`Collective::call`] are met.
    pub(crate) unsafe fn activate(&mut self) {
        if !std::mem::replace(&mut self.is_active, true) {
            // SAFETY: the caller's promise.
            unsafe { ffi::MPI_Start(&raw mut self.request) };
        }
    }

    /// Advances the collective, and says whether it is complete.
    pub(crate) fn test(&mut self) -> bool {
        let (mut flag, request) = (0, &raw mut self.request);
        // SAFETY: any request may be tested, even one that is inactive or has become null.
        unsafe { ffi::MPI_Test(request, &raw mut flag, ffi::RSMPI_STATUS_IGNORE) };
        self.is_active = flag == 0;
        !self.is_active
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        // SAFETY: a nonblocking request is null once it is complete, so this one is persistent and inactive.
        unsafe {
            if !self.is_active && self.request != ffi::RSMPI_REQUEST_NULL && is_running() {
                ffi::MPI_Request_free(&raw mut self.request);
            }
        }
    }
}

impl Communicator {
    /// Whether the ranks' numbers add up to zero, with wrapping. Collective.
    pub(crate) fn cancels_out(&self, ours: u64) -> bool {
        let mut sum = 0_u64;
        (self.rsmpi()).all_reduce_into(&ours, &mut sum, SystemOperation::sum());
        sum == 0
    }
}

/// A new info. Hints that MPI cannot store are left out.
fn info_of(hints: &BTreeMap<String, String>) -> MPI_Info {
    let storable = |text: &str, limit: u32| {
        let fits = !text.trim().is_empty() && text.len() < limit as usize;
        CString::new(text).ok().filter(|_| fits)
    };
    // SAFETY: the strings end in a zero, and are within MPI's limits.
    unsafe {
        let mut info = ffi::RSMPI_INFO_NULL;
        ffi::MPI_Info_create(&raw mut info);
        for (key, value) in hints {
            if let Some(key) = storable(key, ffi::MPI_MAX_INFO_KEY)
                && let Some(value) = storable(value, ffi::MPI_MAX_INFO_VAL)
            {
                ffi::MPI_Info_set(info, key.as_ptr(), value.as_ptr());
            }
        }
        info
    }
}

/// The address of `MPI_<name>_init`. The version that a library reports does not say whether it has
/// one, and Open MPI 4 has it only as an extension.
fn persistent_form(name: &str) -> Option<*mut c_void> {
    ["MPI", "MPIX"].into_iter().find_map(|prefix| {
        let symbol = CString::new(format!("{prefix}_{name}_init")).ok()?;
        crate::system::look_up(&symbol)
    })
}

impl Number {
    pub(crate) fn of<T: Equivalence<Out = SystemDatatype>>() -> Self {
        let (size, raw) = (size_of::<T>(), || T::equivalent_datatype().as_raw());
        Self { size, raw }
    }
}
