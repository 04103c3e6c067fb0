//! Notices a launcher that this build cannot talk to, under which every process would run alone.

use crate::failure::Failure;

/// Launchers, by the variable in which each gives the number of processes.
const LAUNCHERS: [(&str, &str); 2] = [
    ("OMPI_COMM_WORLD_SIZE", "Open MPI's launcher"),
    ("PMI_SIZE", "MPICH's launcher, or another that speaks PMI,"),
];

/// Ends the process if it was launched as one of several. Call it on finding only one rank, with the
/// name of the MPI library in use.
pub(super) fn refuse_launch(library: Option<&str>) {
    for (variable, launcher) in LAUNCHERS {
        let size = std::env::var(variable)
            .ok()
            .and_then(|size| size.trim().parse::<usize>().ok());
        let Some(size @ 2..) = size else { continue };
        let cause = match library {
            Some(library) => format!(
                "the program is built with {library}. Use that library's launcher, or rebuild"
            ),
            None => "the program is built without MPI. Turn on mdmp's feature `mpi`".to_owned(),
        };
        exit_as_one(&Failure::of_job(format_args!(
            "{launcher} started {size} processes, but each finds itself alone:\n      \
             {cause}.\n      To run independent copies on purpose, set MDMP_RANKS=1."
        )));
    }
}

/// Ends a process that cannot talk to the others of its launch, which all fail alike. Only the first
/// reports.
pub(super) fn exit_as_one(failure: &Failure) -> ! {
    let rank = ["OMPI_COMM_WORLD_RANK", "PMI_RANK"]
        .iter()
        .find_map(|variable| std::env::var(variable).ok()?.trim().parse::<usize>().ok());
    if rank.is_none_or(|rank| rank == 0) {
        failure.exit();
    }
    // A launcher may end the first process as soon as another has failed.
    std::thread::sleep(std::time::Duration::from_secs(1));
    std::process::exit(failure.exit_code())
}
