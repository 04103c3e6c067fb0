//! Which MPI library the program was built with, and which it has loaded.
//!
//! rsmpi drops the run path that `mpicc` would give a program, so the loader takes the first library with the
//! right file name.

use std::ffi::CStr;

use super::session::library_name;
use crate::system;

const OPEN_MPI: &str = "Open MPI";
const MPICH: &str = "MPICH";
const INTEL: &str = "Intel MPI";

struct Library {
    product: &'static str,
    version: String,
}

impl Library {
    /// The one whose headers rsmpi was compiled with.
    #[allow(dead_code, reason = "the headers hide some of these")]
    fn built() -> Option<Self> {
        const OMPI_MAJOR_VERSION: u32 = 0;
        const OMPI_MINOR_VERSION: u32 = 0;
        const OMPI_RELEASE_VERSION: u32 = 0;
        const I_MPI_VERSION: &[u8; 0] = b"";
        const MPICH_VERSION: &[u8; 0] = b"";
        let (open, intel, mpich) = {
            #[allow(unused_imports, reason = "other libraries define none of them")]
            use mpi::ffi::*;
            let open = [OMPI_MAJOR_VERSION, OMPI_MINOR_VERSION, OMPI_RELEASE_VERSION];
            (open, &I_MPI_VERSION[..], &MPICH_VERSION[..])
        };
        let text = |bytes| Some(CStr::from_bytes_until_nul(bytes).ok()?.to_string_lossy());
        let (product, version) = match (open, text(intel), text(mpich)) {
            ([major @ (1..), minor, patch], ..) => (OPEN_MPI, format!("{major}.{minor}.{patch}")),
            (_, Some(version), _) => (INTEL, version.into()),
            (_, None, version) => (MPICH, version?.into()),
        };
        Some(Self { product, version })
    }

    /// `None` for a vendor's library, such as Cray's, whose numbers are not those of its headers.
    fn loaded() -> Option<Self> {
        let name = library_name();
        let prefixes = [
            (OPEN_MPI, "Open MPI v"),
            (MPICH, "MPICH Version: "),
            (INTEL, "Intel(R) MPI Library "),
        ];
        prefixes.into_iter().find_map(|(product, prefix)| {
            let version = name.strip_prefix(prefix)?.split(' ').next()?.to_owned();
            Some(Self { product, version })
        })
    }

    /// The part of the version that a patch leaves alone.
    fn series(&self) -> impl Iterator<Item = &str> {
        let numbers = self.version.split(|it: char| !it.is_ascii_digit());
        numbers.take(if self.product == INTEL { 1 } else { 2 })
    }
}

/// A loaded library that differs by more than a patch from the one that the program was built with.
pub(crate) struct Swap {
    /// Whether the two agree on what a handle is.
    pub(crate) is_compatible: bool,
    pub(crate) report: String,
}

impl Swap {
    /// MPI need not be running.
    pub(crate) fn find() -> Option<Self> {
        let (built, loaded) = (Library::built()?, Library::loaded()?);
        if built.product == loaded.product && built.series().eq(loaded.series()) {
            return None;
        }
        let is_compatible = (built.product == OPEN_MPI) == (loaded.product == OPEN_MPI);
        let [built, loaded] = [built, loaded].map(|it| format!("{} {}", it.product, it.version));
        // A profiler may stand in for `MPI_Init`, but not for this.
        let file = system::file_that_defines(c"PMPI_Init")
            .map_or(String::new(), |file| format!(" from {file}"));
        let verdict = match is_compatible {
            true => "",
            false => "The two are not compatible. ",
        };
        let report = format!(
            "the program was built with {built}, but has loaded {loaded}{file}.\n      \
             {verdict}Put the first one's folder in LD_LIBRARY_PATH on every node,\n      \
             or build with RUSTFLAGS='-C link-arg=-Wl,-rpath,FOLDER'. If the swap is meant, set MDMP_ANY_MPI=1."
        );
        Some(Self {
            is_compatible,
            report,
        })
    }
}

/// Whether the library might take in long messages that no receive has asked for. Intel MPI does, without a
/// bound, where mdmp cannot count them.
pub(super) fn may_hoard() -> bool {
    Library::loaded().is_none_or(|it| it.product == INTEL)
}
