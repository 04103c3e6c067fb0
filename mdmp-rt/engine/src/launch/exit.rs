//! Keeps a call to `exit` on one rank from passing for the end of a job that succeeded.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use crate::engine::Engine;
use crate::failure::{Failure, is_exiting, run_last_words, show_all};
use crate::label::Rank;
use crate::system;
use crate::transport::threads::Fabric;

/// How long the other threads have to finish, or to call `exit` too.
const GRACE: Duration = Duration::from_secs(1);

/// A rank of several that is running the program.
struct Running {
    rank: Rank,
    size: Rank,
    process: u32,
    /// If ranks are threads.
    fabric: Option<Arc<Fabric>>,
}

thread_local! {
    /// It has no destructor, so it can still be read while the process exits.
    static RUNNING: ManuallyDrop<Cell<Option<Running>>> = const { ManuallyDrop::new(Cell::new(None)) };
}

/// Runs one rank's `program`.
pub(super) fn watched<T>(
    engine: &Engine,
    fabric: Option<&Arc<Fabric>>,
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
    let running = (engine.size() > 1).then(|| Running {
        rank: engine.rank(),
        size: engine.size(),
        process: std::process::id(),
        fabric: fabric.cloned(),
    });
    let _outer = Outer(RUNNING.with(|it| it.replace(running)));
    let value = program();
    fabric.inspect(|it| _ = it.working.fetch_sub(1, Ordering::Release));
    value
}

/// The rank that this thread was running, once the process is ending.
fn take_running() -> Option<Running> {
    // A forked child inherits the mark.
    (RUNNING.with(|it| it.take())).filter(|it| it.process == std::process::id())
}

fn report_panic() {
    show_all();
    // It costs the core dump, so only Slurm's variable counts. 134 is what a shell reports for SIGABRT.
    take_running().inspect(|it| it.end_the_others("PMI_JOBID", 134));
}

/// Reports an exit that claims success too early.
fn is_premature(status: i32) -> bool {
    let Some(it) = take_running().filter(|_| !is_exiting()) else {
        return false;
    };
    let claims_success = status % 256 == 0;
    if claims_success {
        if it.fabric.as_deref().is_some_and(others_finish) {
            return false;
        }
        let what = format!(
            "called `exit({status})` while other ranks were running.\n      \
             Return from the program instead, or call `comm.abort`."
        );
        Failure::of_rank(it.rank, it.size, what).print();
        run_last_words();
    }
    // `MPI_Abort` may call `exit` again, which glibc allows.
    it.end_the_others("PMI_RANK", if claims_success { 1 } else { status });
    claims_success
}

impl Running {
    /// Ends the job under the launchers that would let the other ranks wait for ever, which set this `variable`.
    ///
    /// `srun --mpi=pmi2` heeds only `MPI_Abort`. MPICH's own launcher sees a signal, but can miss the exit of a
    /// host's only rank. Both speak PMI.
    #[cfg_attr(not(feature = "mpi"), expect(unused_variables, clippy::unused_self))]
    fn end_the_others(&self, variable: &str, status: i32) {
        #[cfg(feature = "mpi")]
        if self.fabric.is_none() && std::env::var_os(variable).is_some() {
            crate::failure::begin_exit();
            // The launcher may leave `exit` no time for this.
            system::flush_streams();
            // Other ranks may be leaving too, with something to say. And if MPI itself is the caller, it has told the
            // launcher, which now ends this process before it can enter MPI a second time.
            std::thread::sleep(Duration::from_secs(1));
            crate::transport::mpi::abort_job(status);
        }
    }
}

fn others_finish(fabric: &Fabric) -> bool {
    let working = || fabric.working.load(Ordering::Acquire);
    super::finish_within(GRACE, || working() <= 1 + system::paused_threads())
}
