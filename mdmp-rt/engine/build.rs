//! Says what to install where MPI is missing, which rsmpi's own build leaves unsaid.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    #[cfg(feature = "mpi")]
    if build_probe_mpi::probe().is_err() {
        for line in [
            "mdmp's feature `mpi` needs an MPI library and libclang, and no MPI library was found.",
            "  Debian, Ubuntu: apt-get install libopenmpi-dev openmpi-bin libclang-dev pkg-config",
            "  Fedora: dnf install openmpi-devel clang-devel, then module load mpi",
            "  A cluster: module load its MPI, so that mpicc is on the PATH",
            "If MPICC or MPI_PKG_CONFIG is set, it must name a library that exists.",
            "Without the feature, MDMP_RANKS=n runs ranks as threads and needs none of this.",
        ] {
            println!("cargo::error={line}");
        }
    }
}
