//! With `mpi` this depends on mdmp-derive, whose build script says what to install where MPI is
//! missing. Cargo runs first what most else waits for, so that comes before rsmpi's build can fail.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
}
