//! MPI's subarray types, which rsmpi does not wrap.

use std::ffi::c_int;

use mpi::ffi;
use mpi::raw::AsRaw;
use mpi::topology::SimpleCommunicator;

/// A box of `f64` in a row-major array.
pub struct Subarray {
    raw: ffi::MPI_Datatype,
    /// The length of the array.
    len: usize,
}

impl Subarray {
    pub fn new(array: [usize; 3], start: [usize; 3], extents: [usize; 3]) -> Self {
        let len = array.iter().product();
        let [array, start, extents] = [array, start, extents].map(|it| it.map(|n| n as c_int));
        // SAFETY: each list has three items. MPI ends the job if the box leaves the array.
        unsafe {
            let (order, mut raw) = (ffi::MPI_ORDER_C as c_int, ffi::RSMPI_DATATYPE_NULL);
            let (array, extents, start) = (array.as_ptr(), extents.as_ptr(), start.as_ptr());
            ffi::MPI_Type_create_subarray(
                3,
                array,
                extents,
                start,
                order,
                ffi::RSMPI_DOUBLE,
                &raw mut raw,
            );
            ffi::MPI_Type_commit(&raw mut raw);
            Self { raw, len }
        }
    }
}

impl Drop for Subarray {
    fn drop(&mut self) {
        // SAFETY: the type is live, and no transfer is using it.
        unsafe { ffi::MPI_Type_free(&raw mut self.raw) };
    }
}

/// `MPI_Alltoallw` on two ranks.
pub fn alltoallw(
    world: &SimpleCommunicator,
    from: &[f64],
    sent: &[Subarray; 2],
    to: &mut [f64],
    received: &[Subarray; 2],
) {
    assert!(
        sent.iter().all(|it| it.len == from.len()) && received.iter().all(|it| it.len == to.len())
    );
    let ([sent, received], counts, starts) = (
        [sent, received].map(|it| it.each_ref().map(|it| it.raw)),
        [1; 2],
        [0; 2],
    );
    let (counts, starts) = (counts.as_ptr(), starts.as_ptr());
    // SAFETY: the types lie inside their arrays, and each list has an item for each rank.
    unsafe {
        let (from, to) = (from.as_ptr().cast(), to.as_mut_ptr().cast());
        ffi::MPI_Alltoallw(
            from,
            counts,
            starts,
            sent.as_ptr(),
            to,
            counts,
            starts,
            received.as_ptr(),
            world.as_raw(),
        );
    }
}

/// What a collective call does with a file.
#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Read,
    Write,
    /// It also waits for the disk.
    WriteAndSync,
}

/// Moves the box `own` of `cells` to or from the box `place` of a file, by MPI-IO.
pub fn access_file(
    world: &SimpleCommunicator,
    path: &std::ffi::CStr,
    access: Access,
    cells: &mut [f64],
    [own, place]: &[Subarray; 2],
) {
    assert_eq!(own.len, cells.len());
    let mode = if access == Access::Read {
        ffi::MPI_MODE_RDONLY
    } else {
        ffi::MPI_MODE_WRONLY | ffi::MPI_MODE_CREATE
    };
    // SAFETY: the type lies inside the array, and the file is open until the last call.
    let codes = unsafe {
        let (mut file, info, status) = (
            ffi::RSMPI_FILE_NULL,
            ffi::RSMPI_INFO_NULL,
            ffi::RSMPI_STATUS_IGNORE,
        );
        assert_eq!(
            ffi::MPI_File_open(
                world.as_raw(),
                path.as_ptr(),
                mode as c_int,
                info,
                &raw mut file
            ),
            0
        );
        [
            ffi::MPI_File_set_view(
                file,
                0,
                ffi::RSMPI_DOUBLE,
                place.raw,
                c"native".as_ptr(),
                info,
            ),
            match access {
                Access::Read => {
                    ffi::MPI_File_read_all(file, cells.as_mut_ptr().cast(), 1, own.raw, status)
                }
                _ => ffi::MPI_File_write_all(file, cells.as_ptr().cast(), 1, own.raw, status),
            },
            if access == Access::WriteAndSync {
                ffi::MPI_File_sync(file)
            } else {
                0
            },
            ffi::MPI_File_close(&raw mut file),
        ]
    };
    assert_eq!(codes, [0; 4]);
}

/// A face that goes to a rank, and the halo that the same face of that rank fills.
pub struct Swap {
    pub peer: c_int,
    pub face: Subarray,
    pub halo: Subarray,
}

/// Starts them all, and waits. No face or halo may overlap a halo.
pub fn swap_all(world: &SimpleCommunicator, cells: &mut [f64], swaps: &[Swap]) {
    assert!(
        swaps.len() <= 6
            && swaps
                .iter()
                .all(|it| [it.face.len, it.halo.len] == [cells.len(); 2])
    );
    let (cells, world) = (cells.as_mut_ptr().cast(), world.as_raw());
    // SAFETY: the types lie inside the array, and every request completes here.
    unsafe {
        let mut requests = [ffi::RSMPI_REQUEST_NULL; 12];
        for (tag, swap) in swaps.iter().enumerate() {
            ffi::MPI_Irecv(
                cells,
                1,
                swap.halo.raw,
                swap.peer,
                tag as c_int,
                world,
                &raw mut requests[tag],
            );
        }
        for (tag, swap) in swaps.iter().enumerate() {
            ffi::MPI_Isend(
                cells,
                1,
                swap.face.raw,
                swap.peer,
                tag as c_int,
                world,
                &raw mut requests[6 + tag],
            );
        }
        ffi::MPI_Waitall(12, requests.as_mut_ptr(), ffi::RSMPI_STATUSES_IGNORE);
    }
}
