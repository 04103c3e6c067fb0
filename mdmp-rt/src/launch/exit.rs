//! Keeps a call to `exit` on one rank from passing for the end of a job that succeeded, and an abort from
//! taking a report with it.

use std::cell::Cell;
use std::sync::atomic::AtomicUsize;

/// A rank of several that is running the user's program.
#[derive(Clone, Copy)]
#[cfg_attr(not(all(target_os = "linux", target_env = "gnu")), expect(dead_code))]
struct Running {
    rank: usize,
    size: usize,
    process: u32,
    /// If ranks are threads, how many of them have yet to return from the program.
    working: Option<*const AtomicUsize>,
}

thread_local! {
    /// It has no destructor, so it can still be read while the process exits.
    static RUNNING: Cell<Option<Running>> = const { Cell::new(None) };
}

/// Runs one rank's `program`.
pub(super) fn watched<T>(
    rank: usize,
    size: usize,
    working: Option<&AtomicUsize>,
    program: impl FnOnce() -> T,
) -> T {
    struct Outer(Option<Running>);
    impl Drop for Outer {
        fn drop(&mut self) {
            RUNNING.set(self.0);
        }
    }
    #[cfg(all(target_os = "linux", target_env = "gnu", not(miri)))]
    glibc::watch();
    #[cfg(all(unix, not(miri)))]
    aborts::watch();
    let running = Running {
        rank,
        size,
        process: std::process::id(),
        working: working.map(std::ptr::from_ref),
    };
    let _outer = Outer(RUNNING.replace((size > 1).then_some(running)));
    program()
}

/// Whether this thread is running a rank that is an MPI process.
#[cfg(all(feature = "mpi", unix, not(miri)))]
fn is_mpi_rank() -> bool {
    (RUNNING.get()).is_some_and(|it| it.working.is_none() && it.process == std::process::id())
}

/// The program may be built to abort on a panic though this crate is not, and then nothing unwinds to a report.
#[cfg(all(unix, not(miri)))]
mod aborts {
    use std::ffi::c_int;
    use std::sync::OnceLock;

    static EARLIER: OnceLock<libc::sigaction> = OnceLock::new();

    pub(super) fn watch() {
        // SAFETY: zeros are an action with no flags, and the handler has the signature that goes with that.
        EARLIER.get_or_init(|| unsafe {
            let [mut ours, mut earlier] = std::mem::zeroed::<[libc::sigaction; 2]>();
            ours.sa_sigaction = aborting as extern "C" fn(c_int) as usize;
            libc::sigaction(libc::SIGABRT, &raw const ours, &raw mut earlier);
            earlier
        });
    }

    extern "C" fn aborting(signal: c_int) {
        // Then it is the panic's own abort, which has interrupted nothing.
        if std::thread::panicking() {
            crate::failure::show_all();
            #[cfg(feature = "mpi")]
            if super::is_mpi_rank() {
                crate::launch::leave::after_panic();
            }
        }
        // SAFETY: it puts back the action that it found, which then takes the signal.
        unsafe {
            match EARLIER.get() {
                Some(earlier) => _ = libc::sigaction(signal, earlier, std::ptr::null_mut()),
                None => _ = libc::signal(signal, libc::SIG_DFL),
            }
            libc::raise(signal);
        }
    }
}

/// Only glibc tells a handler the status.
#[cfg(all(target_os = "linux", target_env = "gnu", not(miri)))]
mod glibc {
    use std::ffi::{c_int, c_void};
    use std::sync::Once;
    use std::sync::atomic::{AtomicUsize, Ordering};
    use std::time::{Duration, Instant};

    use super::RUNNING;
    use crate::failure::{Failure, is_exiting};

    /// How long the other threads have to finish, or to call `exit` too.
    const GRACE: Duration = Duration::from_secs(1);

    unsafe extern "C" {
        fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    }

    pub(super) fn watch() {
        static HANDLER: Once = Once::new();
        // SAFETY: the handler ignores its argument.
        HANDLER.call_once(|| _ = unsafe { on_exit(exiting, std::ptr::null_mut()) });
    }

    extern "C" fn exiting(status: c_int, _: *mut c_void) {
        // A forked child inherits the mark.
        let Some(it) = RUNNING
            .get()
            .filter(|it| it.process == std::process::id() && !is_exiting())
        else {
            return;
        };
        if status % 256 != 0 {
            return end_the_others(status);
        }
        // SAFETY: `watched` borrows the counter, and is still on this thread's stack.
        if it.working.is_some_and(|it| others_finish(unsafe { &*it })) {
            return;
        }
        let what = format!(
            "called `exit({status})` while other ranks were running.\n      \
             Return from the program instead, or call `comm.abort`."
        );
        Failure::of_rank(it.rank, it.size, what).print();
        crate::observe::seal();
        end_the_others(1);
        // SAFETY: it has no precondition. Rust refuses a second `exit`.
        unsafe { libc::_exit(1) }
    }

    fn end_the_others(_status: c_int) {
        #[cfg(feature = "mpi")]
        if super::is_mpi_rank() {
            crate::launch::leave::after_exit(_status);
        }
    }

    fn others_finish(working: &AtomicUsize) -> bool {
        let deadline = Instant::now() + GRACE;
        while working.load(Ordering::Acquire) > 1 + threads_behind_this_exit() {
            if Instant::now() > deadline {
                return false;
            }
            std::thread::sleep(Duration::from_millis(5));
        }
        true
    }

    /// Rust lets one thread exit, and has any other that tries call `pause` for ever.
    fn threads_behind_this_exit() -> usize {
        #[cfg(target_arch = "x86_64")]
        let pause = format!("{} ", libc::SYS_pause);
        #[cfg(not(target_arch = "x86_64"))]
        let pause = format!("{} 0x0 0x0 0x0 ", libc::SYS_ppoll);
        let threads = std::fs::read_dir("/proc/self/task")
            .into_iter()
            .flatten()
            .flatten();
        let calls =
            threads.filter_map(|it| std::fs::read_to_string(it.path().join("syscall")).ok());
        calls.filter(|call| call.starts_with(&pause)).count()
    }
}
