//! Starting and ending, and communicators.

use std::cell::RefCell;
use std::ffi::c_int;
use std::fmt::Display;
use std::mem::ManuallyDrop;
use std::rc::Rc;

use mdmp::Comm;
use mdmp::mpi::ffi;
use mdmp::mpi::topology::SimpleCommunicator;
use mdmp::mpi::traits::FromRaw;
use mdmp_engine::launch::{self, Running};
use mdmp_rt::extend::handle;

use crate::call::{Outcome, Site, natural, refuse};
use crate::collectives::Persistent;
use crate::grid::AnyLayout;
use crate::handles::{Held, Id, held};
use crate::heap::OpenHeap;
use crate::plans::AnyPlan;
use crate::transfers::{Region, Token};

held!(0: Comm);

#[derive(Default)]
struct Session {
    /// One for each start that has not been finalised. The first may have started MPI.
    starts: Vec<Running>,
    /// The communicator through which mistakes are reported, so that only one rank prints them.
    reporter: Option<Comm>,
}

thread_local! {
    static SESSION: ManuallyDrop<RefCell<Session>> = ManuallyDrop::default();
}

/// Ends the job.
#[cold]
pub fn fail(what: &dyn Display) -> ! {
    let reporter = SESSION.with(|it| it.try_borrow().ok()?.reporter.as_ref().map(handle));
    if let Some(comm) = reporter.filter(|_| mdmp_engine::mpi::is_running()) {
        // This returns only if the engine is past reporting.
        drop(std::panic::catch_unwind(std::panic::AssertUnwindSafe(
            || mdmp_rt::extend::fail(&comm, what),
        )));
    }
    launch::abort(what)
}

/// The communicator behind a handle.
#[inline(always)]
pub fn comm_of(id: Id) -> Outcome<Comm> {
    Comm::with(id, |comm| Ok(handle(comm)))
}

fn attach(communicator: &SimpleCommunicator) -> Comm {
    // Every panic is caught, and reported with the program's own line.
    std::panic::set_hook(Box::new(|_| ()));
    let comm = Comm::from_mpi(communicator);
    SESSION.with(|it| {
        it.borrow_mut()
            .reporter
            .get_or_insert_with(|| handle(&comm));
    });
    comm
}

/// Starts MPI unless it is running, and returns the world.
pub fn start() -> Comm {
    let running = launch::start_mpi();
    SESSION.with(|it| it.borrow_mut().starts.push(running));
    attach(&SimpleCommunicator::world())
}

/// Undoes the latest start. Undoing the first completes and frees everything.
pub fn finish() -> Outcome {
    let (running, is_last) = SESSION.with(|it| {
        let starts = &mut it.borrow_mut().starts;
        (starts.pop(), starts.is_empty())
    });
    if running.is_none() {
        return refuse("comes with no start before it.");
    }
    if is_last {
        Token::drop_all();
        Region::drop_all();
        Persistent::drop_all();
        AnyPlan::drop_all();
        Rc::<AnyLayout>::drop_all();
        OpenHeap::drop_all();
        Comm::drop_all();
        crate::device::forget();
    }
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn mdmp_init_at(world: Option<&mut Id>, site: Site) -> c_int {
    site.construct("mdmp_init", world, || Ok(start().keep()))
}

#[unsafe(no_mangle)]
extern "C" fn mdmp_finalize_at(site: Site) {
    site.run("mdmp_finalize", finish);
}

#[unsafe(no_mangle)]
extern "C" fn mdmp_attach_at(fortran_handle: c_int, comm: Option<&mut Id>, site: Site) -> c_int {
    site.construct("mdmp_attach", comm, || {
        if !mdmp_engine::mpi::is_running() || !mdmp_engine::mpi::is_main_thread() {
            return refuse("needs MPI to be running, and the thread that initialised it.");
        }
        // SAFETY: the program's handle is live, or null. It is not freed here.
        let communicator = unsafe {
            match ffi::RSMPI_Comm_f2c(fortran_handle) {
                raw if raw == ffi::RSMPI_COMM_NULL || raw == std::mem::zeroed() => {
                    return refuse("is given no communicator.");
                }
                raw if raw == ffi::RSMPI_COMM_WORLD => SimpleCommunicator::world(),
                raw if raw == ffi::RSMPI_COMM_SELF => SimpleCommunicator::self_comm(),
                raw => SimpleCommunicator::from_raw(raw),
            }
        };
        Ok(attach(&ManuallyDrop::new(communicator)).keep())
    })
}

#[unsafe(no_mangle)]
extern "C" fn mdmp_split_at(
    comm: Id,
    color: c_int,
    key: c_int,
    part: Option<&mut Id>,
    site: Site,
) -> c_int {
    site.construct("mdmp_split", part, || {
        let key = key.abs_diff(c_int::MIN) as usize;
        Ok(comm_of(comm)?
            .split_optional(color.try_into().ok(), key)
            .map_or(Id::NULL, Held::keep))
    })
}

#[unsafe(no_mangle)]
extern "C" fn mdmp_rank_at(comm: Id, site: Site) -> c_int {
    site.run("mdmp_rank", || Ok(comm_of(comm)?.rank() as c_int))
}

#[unsafe(no_mangle)]
extern "C" fn mdmp_size_at(comm: Id, site: Site) -> c_int {
    site.run("mdmp_size", || Ok(comm_of(comm)?.size() as c_int))
}

#[unsafe(no_mangle)]
extern "C" fn mdmp_wtime_at(comm: Id, site: Site) -> f64 {
    site.run("mdmp_wtime", || Ok(comm_of(comm)?.wtime()))
}

#[unsafe(no_mangle)]
extern "C" fn mdmp_abort_at(comm: Id, code: c_int, site: Site) {
    site.run("mdmp_abort", || comm_of(comm)?.abort(code))
}

#[unsafe(no_mangle)]
extern "C" fn mdmp_progress_at(site: Site) {
    site.run("mdmp_progress", || {
        mdmp::progress();
        Ok(())
    });
}

/// For destructors, which may run after the end: a stale handle is then no mistake.
#[unsafe(no_mangle)]
extern "C" fn mdmp_free_at(id: Id, may_be_stale: bool, site: Site) {
    site.run("mdmp_free", || {
        let freed = match id.kind() {
            _ if id == Id::NULL => Ok(()),
            1 => Token::take(id).map(drop),
            2 => Region::take(id).map(drop),
            3 => Persistent::take(id).map(drop),
            4 => Rc::<AnyLayout>::take(id).map(drop),
            5 => AnyPlan::take(id).map(drop),
            6 => OpenHeap::take(id).map(drop),
            _ => Comm::take(id).map(drop),
        };
        if may_be_stale { Ok(()) } else { freed }
    });
}

/// A rank to send to or receive from, unless it is `MDMP_NOBODY`.
#[inline(always)]
pub fn peer(rank: c_int) -> Outcome<Option<usize>> {
    if rank == -1 {
        Ok(None)
    } else {
        natural(rank, "a rank").map(Some)
    }
}
