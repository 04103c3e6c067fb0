//! Starting and ending MPI, and the attributes through which it tells of such ends.

use std::sync::{Arc, Mutex};
use std::thread::ThreadId;
use std::time::Duration;

use mpi::attribute::CommAttribute;
use mpi::environment::{self, Threading, Universe};
use mpi::ffi;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{AnyCommunicator, AsRaw, Communicator};

use crate::failure::{Failure, begin_exit};
use crate::sync::lock;
use crate::system;

/// A use of MPI. Dropping it finalises MPI if it also started it.
pub struct Running {
    universe: Option<Universe>,
    is_outermost: bool,
}

/// The one thread that is using MPI. A second would mix its collectives with the first's, and
/// could be inside MPI while the first finalises it.
static USER: Mutex<Option<ThreadId>> = Mutex::new(None);

impl Drop for Running {
    fn drop(&mut self) {
        // First, so that no other thread comes in before MPI is finalised.
        self.universe = None;
        lock(&USER).take_if(|_| self.is_outermost);
    }
}

impl Running {
    /// Initialises MPI, or attaches to it. `threaded` asks that other threads may call it too.
    pub(crate) fn open(threaded: bool) -> Result<Self, &'static str> {
        let (mut user, this_thread) = (lock(&USER), std::thread::current().id());
        let is_outermost = user.is_none();
        if *user.get_or_insert(this_thread) != this_thread {
            return Err(
                "`mdmp::run` is called while another thread is inside it, but a process is one \
                 rank. In tests, which run side by side, use `mdmp::run_threads`.",
            );
        }
        drop(user);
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
        if !allows_this_thread() {
            return Err(
                "MPI was initialised on another thread, at a level that keeps it to that thread.",
            );
        }
        Ok(Self {
            universe: universe.map(|(universe, _)| universe),
            is_outermost,
        })
    }
}

/// Whether MPI is initialised, and not yet finalised.
pub fn is_running() -> bool {
    environment::is_initialized() && !environment::is_finalized()
}

/// Whether it is running, and this thread initialised it.
pub fn is_main_thread() -> bool {
    let mut flag = 0;
    // SAFETY: MPI is running, and the call only writes the flag.
    is_running() && unsafe { ffi::MPI_Is_thread_main(&raw mut flag) } == 0 && flag != 0
}

/// Whether it is running, at a level that lets this thread call it while no other does.
pub(super) fn allows_this_thread() -> bool {
    is_main_thread() || is_running() && environment::threading_support() >= Threading::Serialized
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

/// As rsmpi's `get_attr`, which reads a pointer that MPI has not written if there is no such attribute.
fn attribute<A: CommAttribute>(communicator: &impl Communicator) -> Option<&A> {
    assert!(allows_this_thread());
    let (mut value, mut is_set, key) = (std::ptr::null::<A>(), 0, A::get_key().as_raw());
    // SAFETY: the handle and the key are live, and what is stored under that key is a boxed `A`.
    unsafe {
        ffi::MPI_Comm_get_attr(
            communicator.as_raw(),
            key,
            (&raw mut value).cast(),
            &raw mut is_set,
        );
        (is_set != 0).then(|| &*value)
    }
}

/// Has `MPI_Finalize` call `hook` first, while MPI still works. The standard gives that meaning to
/// the deletion of an attribute of `MPI_COMM_SELF`. `hook` must not unwind. Only the first of its type counts.
pub(crate) fn on_finalize<F: Fn() + Clone + 'static>(hook: F) {
    #[derive(Clone)]
    struct Hook<F: Fn()>(F);
    impl<F: Fn() + Clone + 'static> CommAttribute for Hook<F> {}
    impl<F: Fn()> Drop for Hook<F> {
        fn drop(&mut self) {
            self.0();
        }
    }
    let mut own = SimpleCommunicator::self_comm();
    if attribute::<Hook<F>>(&own).is_none() {
        own.set_attr(Hook(hook));
    }
}

/// Tells MPI's communicators apart, which their handles cannot, for those are reused once freed. It is an attribute
/// that a communicator carries until it is freed, or gets another.
#[derive(Clone, Default)]
pub struct Mark(Arc<()>);

impl CommAttribute for Mark {}

impl Mark {
    /// The one that a communicator carries.
    pub fn on(communicator: &impl Communicator) -> Option<Self> {
        attribute(communicator).cloned()
    }

    /// Replaces that with this one.
    pub fn put_on(&self, communicator: &impl Communicator) {
        assert!(allows_this_thread());
        let (key, value) = (Self::get_key(), Box::into_raw(Box::new(self.clone())));
        // SAFETY: this is rsmpi's `set_attr`, which asks for a `&mut` that the program has not given. The handle and
        // the key are live, and the key's callback takes the box back.
        unsafe { ffi::MPI_Comm_set_attr(communicator.as_raw(), key.as_raw(), value.cast()) };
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
