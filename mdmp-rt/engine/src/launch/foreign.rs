//! Notices a launcher that this build cannot talk to, under which every process would run alone.

use crate::failure::Failure;

/// A launcher's name, and the variables in which it gives the number of processes and the rank of each.
///
/// An MPI library's own launchers come first: under a scheduler, they start their daemons with its launcher.
const LAUNCHERS: [(&str, [&str; 2]); 7] = [
    (
        "Open MPI's launcher",
        ["OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"],
    ),
    (
        "MPICH's launcher, or another that speaks PMI,",
        ["PMI_SIZE", "PMI_RANK"],
    ),
    (
        "MVAPICH's launcher",
        ["MV2_COMM_WORLD_SIZE", "MV2_COMM_WORLD_RANK"],
    ),
    // It gives only the number on this node.
    ("PALS", ["PALS_LOCAL_SIZE", "PALS_RANKID"]),
    ("jsrun", ["JSM_NAMESPACE_SIZE", "JSM_NAMESPACE_RANK"]),
    ("Flux", ["FLUX_JOB_SIZE", "FLUX_TASK_RANK"]),
    // A batch script itself is no step, and lacks the first.
    (SRUN, ["SLURM_STEP_NUM_TASKS", "SLURM_PROCID"]),
];
const SRUN: &str = "srun";

/// The launcher that started this process, how many it has started, and which of them this is.
fn launch() -> Option<(&'static str, usize, Option<usize>)> {
    let number = |variable| std::env::var(variable).ok()?.trim().parse::<usize>().ok();
    // What is typed into the shell of `srun --pty` runs once.
    let is_typed = std::env::var_os("SLURM_PTY_PORT").is_some();
    let mut launchers = LAUNCHERS
        .into_iter()
        .filter(|it| !(is_typed && it.0 == SRUN));
    launchers.find_map(|(name, [size, rank])| Some((name, number(size)?, number(rank))))
}

/// Ends the process if it was launched as one of several. Call it on finding only one rank, with the
/// name of the MPI library in use.
pub(super) fn refuse_launch(library: Option<&str>) {
    let Some((launcher, size @ 2.., _)) = launch() else {
        return;
    };
    let cause = match library {
        Some(library) if launcher == SRUN => format!(
            "the program is built with {library}. Use `srun --mpi=pmi2` for MPICH,\n      \
             `srun --mpi=pmix` for Open MPI, or that library's own launcher"
        ),
        Some(library) => {
            format!("the program is built with {library}. Use that library's launcher, or rebuild")
        }
        None => "the program is built without MPI. Turn on mdmp's feature `mpi`".to_owned(),
    };
    exit_as_one(&Failure::of_job(format_args!(
        "{launcher} started {size} processes, but each finds itself alone:\n      \
         {cause}.\n      To run independent copies on purpose, set MDMP_RANKS=1."
    )));
}

/// Ends a process that cannot talk to the others of its launch, which all fail alike. Only the first
/// reports.
pub(super) fn exit_as_one(failure: &Failure) -> ! {
    if !matches!(launch(), Some((.., Some(1..)))) {
        failure.exit();
    }
    // A launcher may end the first process as soon as another has failed.
    std::thread::sleep(std::time::Duration::from_secs(1));
    std::process::exit(failure.exit_code())
}
