//! Starting and ending MPI, and the attributes through which it tells of such ends.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use mpi::environment::{self, Threading, Universe};
use mpi::ffi;
use mpi::traits::Communicator;

use super::communicator::attribute;
use crate::failure::{Failure, begin_exit};
use crate::system;

/// A use of MPI. Dropping it finalises MPI if it also started it.
pub(crate) struct Session {
    _universe: Option<Universe>,
    /// Last, so that no other thread comes in before MPI is finalised.
    _claim: Option<Claim>,
}

/// The one thread that has a session. A second would mix its collectives with the first's, and
/// could be inside MPI while the first finalises it.
struct Claim;

static IS_CLAIMED: AtomicBool = AtomicBool::new(false);
thread_local! {
    static HAS_CLAIM: Cell<bool> = const { Cell::new(false) };
}

impl Claim {
    /// `None` if this thread has it already.
    fn take() -> Result<Option<Self>, &'static str> {
        if HAS_CLAIM.get() {
            return Ok(None);
        }
        if IS_CLAIMED.swap(true, Ordering::Acquire) {
            return Err(
                "`mdmp::run` is called while another thread is inside it, but a process is one \
                 rank. In tests, which run side by side, use `mdmp::run_threads`.",
            );
        }
        HAS_CLAIM.set(true);
        Ok(Some(Self))
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        HAS_CLAIM.set(false);
        IS_CLAIMED.store(false, Ordering::Release);
    }
}

impl Session {
    /// Initialises MPI, or attaches to it. `threaded` asks that other threads may call it too.
    pub(crate) fn open(threaded: bool) -> Result<Self, &'static str> {
        let claim = Claim::take()?;
        if environment::is_finalized() {
            return Err(
                "MPI has been finalised, and a process can start it only once. To call `mdmp::run` \
                 several times, initialise MPI first with `mdmp::mpi::initialize_with_threading`.",
            );
        }
        let level = if threaded {
            Threading::Multiple
        } else {
            Threading::Funneled
        };
        let universe = environment::initialize_with_threading(level);
        if !is_main_thread() && environment::threading_support() < Threading::Serialized {
            return Err(
                "MPI was initialised on another thread, at a level that keeps it to that thread.",
            );
        }
        Ok(Self {
            _universe: universe.map(|(universe, _)| universe),
            _claim: claim,
        })
    }
}

/// Whether MPI is initialised, and not yet finalised.
pub fn is_running() -> bool {
    environment::is_initialized() && !environment::is_finalized()
}

/// Whether this thread initialised it.
pub fn is_main_thread() -> bool {
    let mut flag = 0;
    // SAFETY: the call only writes the flag.
    unsafe { ffi::MPI_Is_thread_main(&raw mut flag) };
    flag != 0
}

/// "Open MPI v4.1.4" or "MPICH Version: 4.0.2".
pub(crate) fn library_name() -> String {
    // rsmpi's buffer is only as long as the headers ask, and MPICH writes far more than Open MPI's allow.
    let room = (ffi::MPI_MAX_LIBRARY_VERSION_STRING as usize).max(1 << 14);
    let (mut text, mut len) = (vec![0_u8; room], 0);
    // SAFETY: the call is allowed at any time, and the buffer is long enough.
    unsafe { ffi::MPI_Get_library_version(text.as_mut_ptr().cast(), &raw mut len) };
    let mut parts = text.split(|byte| b",\n\0".contains(byte));
    let first = String::from_utf8_lossy(parts.next().unwrap_or_default());
    first.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// The same as [`abort`] on the rank that `is_reporter`. Any other waits to be ended by that one.
pub(crate) fn abort_in_turn(failure: &Failure, is_reporter: bool) -> ! {
    if !is_reporter {
        let _ = std::io::Write::flush(&mut std::io::stdout());
        std::thread::sleep(Duration::from_secs(10));
    }
    abort(failure)
}

/// Reports the failure and ends every process of the job.
pub(crate) fn abort(failure: &Failure) -> ! {
    begin_exit();
    failure.print();
    let _ = std::io::Write::flush(&mut std::io::stdout());
    if is_running() {
        // Launchers drop output that they have not yet forwarded when the abort reaches them.
        std::thread::sleep(Duration::from_millis(100));
    }
    crate::failure::run_last_words();
    abort_job(failure.exit_code());
    std::process::exit(failure.exit_code())
}

/// Has the launcher end every process, if MPI is running.
pub(crate) fn abort_job(code: i32) {
    if is_running() {
        // MPICH waits for the launcher's answer, which a host that is cut off never gets.
        let _ = std::thread::Builder::new().spawn(move || {
            std::thread::sleep(Duration::from_secs(5));
            system::exit_at_once(code)
        });
        // SAFETY: MPI is running, and the call has no other precondition.
        unsafe { ffi::MPI_Abort(ffi::RSMPI_COMM_WORLD, code) };
    }
}

/// Has `MPI_Finalize` call `hook` first, while MPI still works. The standard gives that meaning to
/// an attribute of `MPI_COMM_SELF`. `hook` must not unwind.
pub(crate) fn on_finalize(hook: fn()) {
    unsafe extern "C" fn run(
        _: ffi::MPI_Comm,
        _: c_int,
        hook: *mut c_void,
        _: *mut c_void,
    ) -> c_int {
        // SAFETY: the attribute's value is the function that `on_finalize` stored.
        let hook = unsafe { std::mem::transmute::<*mut c_void, fn()>(hook) };
        hook();
        0
    }
    let mut key = 0;
    // SAFETY: MPI is running, and both callbacks have the signatures that it expects.
    unsafe {
        ffi::MPI_Comm_create_keyval(Some(do_not_copy), Some(run), &raw mut key, null_mut());
        ffi::MPI_Comm_set_attr(ffi::RSMPI_COMM_SELF, key, hook as *mut c_void);
    }
}

/// Keeps an attribute from passing to a duplicate of its communicator.
unsafe extern "C" fn do_not_copy(
    _: ffi::MPI_Comm,
    _: c_int,
    _: *mut c_void,
    _: *mut c_void,
    _: *mut c_void,
    copied: *mut c_int,
) -> c_int {
    // SAFETY: MPI passes a flag to write.
    unsafe { copied.write(0) };
    0
}

/// Tells MPI's communicators apart, which their handles cannot, for those are reused once freed. It is an attribute
/// that a communicator carries until it is freed, or gets another.
#[derive(Default)]
pub struct Mark(Arc<()>);

impl Mark {
    /// The one that a communicator carries.
    pub fn on(communicator: &impl Communicator) -> Option<Self> {
        let value = attribute(communicator, mark_key())?.cast_const().cast();
        // SAFETY: the attribute holds a count of this `Arc`.
        unsafe {
            Arc::<()>::increment_strong_count(value);
            Some(Self(Arc::from_raw(value)))
        }
    }

    /// Replaces that with this one.
    pub fn put_on(&self, communicator: &impl Communicator) {
        let value = Arc::into_raw(Arc::clone(&self.0)).cast_mut().cast();
        // SAFETY: the handle and the key are live, and the key's callback takes the count back.
        unsafe { ffi::MPI_Comm_set_attr(communicator.as_raw(), mark_key(), value) };
    }

    /// Whether a communicator carries it, or may again.
    pub fn is_on_any(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }
}

impl PartialEq for Mark {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

fn mark_key() -> c_int {
    unsafe extern "C" fn release(
        _: ffi::MPI_Comm,
        _: c_int,
        value: *mut c_void,
        _: *mut c_void,
    ) -> c_int {
        // SAFETY: MPI calls this once for each value that `put_on` has stored.
        drop(unsafe { Arc::<()>::from_raw(value.cast_const().cast()) });
        0
    }
    static KEY: OnceLock<c_int> = OnceLock::new();
    *KEY.get_or_init(|| {
        let mut key = 0;
        // SAFETY: MPI is running, and both callbacks have the signatures that it expects.
        unsafe {
            ffi::MPI_Comm_create_keyval(Some(do_not_copy), Some(release), &raw mut key, null_mut())
        };
        key
    })
}
