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
        Failure::of_job(format_args!(
            "{launcher} started {size} processes, but each finds itself alone:\n      \
             {cause}.\n      To run independent copies on purpose, set MDMP_RANKS=1."
        ))
        .exit();
    }
}
