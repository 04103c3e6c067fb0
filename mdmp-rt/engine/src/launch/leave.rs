//! Ends the job when a rank leaves it, under the launchers that would let the others wait for ever.
//!
//! `srun --mpi=pmi2` heeds only `MPI_Abort`. MPICH's own launcher sees a signal, but can miss the exit of a host's
//! only rank. Both speak PMI.

use std::time::Duration;

use crate::transport::mpi;

/// For a rank that is inside `exit`. `MPI_Abort` may call that again, which glibc allows.
pub(super) fn after_exit(status: i32) {
    if std::env::var_os("PMI_RANK").is_some() {
        abort(status);
    }
}

/// For a rank whose panic aborts. It costs the core dump, so only Slurm's variable counts.
pub(super) fn after_panic() {
    if std::env::var_os("PMI_JOBID").is_some() {
        // What a shell reports for SIGABRT.
        abort(134);
    }
}

fn abort(status: i32) {
    crate::failure::begin_exit();
    // The launcher may leave `exit` no time for this.
    crate::system::flush_streams();
    // Other ranks may be leaving too, with something to say. And if MPI itself is the caller, it has told the
    // launcher, which now ends this process before it can enter MPI a second time.
    std::thread::sleep(Duration::from_secs(1));
    mpi::abort_job(status);
}
