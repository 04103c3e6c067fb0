//! Keeps a call to `exit` on one rank from passing for the end of a job that succeeded.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use crate::failure::{Failure, is_exiting, run_last_words, show_all};
use crate::system;

/// How long the other threads have to finish, or to call `exit` too.
const GRACE: Duration = Duration::from_secs(1);

/// A rank of several that is running the program.
struct Running {
    rank: usize,
    size: usize,
    process: u32,
    /// If ranks are threads, how many of them have yet to return from the program.
    working: Option<Arc<AtomicUsize>>,
}

thread_local! {
    /// It has no destructor, so it can still be read while the process exits.
    static RUNNING: ManuallyDrop<Cell<Option<Running>>> = const { ManuallyDrop::new(Cell::new(None)) };
}

/// Runs one rank's `program`.
pub(super) fn watched<T>(
    rank: usize,
    size: usize,
    working: Option<Arc<AtomicUsize>>,
    program: impl FnOnce() -> T,
) -> T {
    struct Outer(Option<Running>);
    impl Drop for Outer {
        fn drop(&mut self) {
            RUNNING.with(|it| it.set(self.0.take()));
        }
    }
    system::on_exit(is_premature);
    // The program may be built to abort on a panic though this crate is not, and then nothing unwinds to a report.
    system::on_aborting_panic(report_panic);
    let running = (size > 1).then(|| Running {
        rank,
        size,
        process: std::process::id(),
        working,
    });
    let _outer = Outer(RUNNING.with(|it| it.replace(running)));
    program()
}

fn report_panic() {
    show_all();
    #[cfg(feature = "mpi")]
    if (RUNNING.with(|it| it.take()))
        .is_some_and(|it| it.working.is_none() && it.process == std::process::id())
    {
        super::leave::after_panic();
    }
}

/// Reports an exit that claims success too early.
fn is_premature(status: i32) -> bool {
    // A forked child inherits the mark.
    let is_ours = |it: &Running| it.process == std::process::id() && !is_exiting();
    let Some(it) = RUNNING.with(|it| it.take()).filter(is_ours) else {
        return false;
    };
    if status % 256 != 0 {
        it.end_the_others(status);
        return false;
    }
    if it.working.as_deref().is_some_and(others_finish) {
        return false;
    }
    let what = format!(
        "called `exit({status})` while other ranks were running.\n      \
         Return from the program instead, or call `comm.abort`."
    );
    Failure::of_rank(it.rank, it.size, what).print();
    run_last_words();
    it.end_the_others(1);
    true
}

impl Running {
    #[cfg_attr(not(feature = "mpi"), expect(unused_variables, clippy::unused_self))]
    fn end_the_others(&self, status: i32) {
        #[cfg(feature = "mpi")]
        if self.working.is_none() {
            super::leave::after_exit(status);
        }
    }
}

fn others_finish(working: &AtomicUsize) -> bool {
    let deadline = Instant::now() + GRACE;
    while working.load(Ordering::Acquire) > 1 + system::paused_threads() {
        if Instant::now() > deadline {
            return false;
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    true
}
