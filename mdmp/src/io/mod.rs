//! Files that all ranks share: NumPy's `.npy` for checkpoints, and VTK's `.vti` for ParaView.
//!
//! | To | Call |
//! |---|---|
//! | Save and load a field | [`Layout::write_npy`](crate::grid::Layout::write_npy), [`read_npy`](crate::grid::Layout::read_npy) |
//! | The same for a vector or a list of particles | [`write_npy`], [`read_npy`], [`read_npy_evenly`] |
//! | Look at fields | [`Layout::vtk`](crate::grid::Layout::vtk) |
//!
//! Every call is collective, and gives all ranks the same error. A file is in global order, so any number of ranks can
//! read it. It is written as `NAME.partial`, which replaces `NAME` only once all of it is on the disk.
//!
//! ```
//! use mdmp::grid::Layout;
//!
//! # let folder = std::env::temp_dir().join(format!("mdmp-io-{}", std::process::id()));
//! # std::fs::create_dir_all(&folder).unwrap();
//! let path = folder.join("u.npy");
//! mdmp::run_threads(3, |comm| {
//!     let grid = Layout::builder(comm, [6, 4]).halo([1, 1]).build().unwrap();
//!     grid.write_npy(&path, &vec![1.5; grid.len()]).unwrap();
//! });
//! mdmp::run_threads(2, |comm| {
//!     let grid = Layout::builder(comm, [6, 4]).build().unwrap();
//!     let mut u = vec![0.0; grid.len()];
//!     grid.read_npy(&path, &mut u).unwrap();
//!     assert_eq!(u, [1.5; 12]);
//! });
//! # std::fs::remove_dir_all(folder).unwrap();
//! ```

mod dtype;
mod file;
mod header;
mod npy;
mod vtk;

pub use npy::{read_npy, read_npy_evenly, write_npy};
pub use vtk::Vtk;
