//! MPI-IO.
//!
//! Each rank opens the file by itself, and moves long runs of bytes. MPI's collective calls would block without serving
//! the engine, and may hang the other ranks when one of them fails.

use std::ffi::{CStr, CString, c_int};
use std::io;
use std::mem::MaybeUninit;
use std::path::Path;

use mpi::ffi::{self, MPI_Status};

use super::session::{is_main_thread, is_running};

/// An open file. Dropping it closes it.
pub struct File(ffi::MPI_File);

fn check(code: c_int) -> io::Result<()> {
    if code == 0 {
        return Ok(());
    }
    let (mut text, mut len) = ([0_u8; ffi::MPI_MAX_ERROR_STRING as usize + 1], 0);
    // SAFETY: there is room for the longest text.
    unsafe { ffi::MPI_Error_string(code, text.as_mut_ptr().cast(), &raw mut len) };
    let text = CStr::from_bytes_until_nul(&text).unwrap_or_default();
    Err(io::Error::other(text.to_string_lossy().replace('\n', " ")))
}

impl File {
    /// Opens a file that exists.
    ///
    /// # Errors
    /// MPI's.
    ///
    /// # Panics
    /// Unless MPI is running, and this is its main thread.
    pub fn open(path: &Path, is_written: bool) -> io::Result<Self> {
        assert!(is_main_thread());
        let name = CString::new(path.as_os_str().as_encoded_bytes())?;
        let mode = if is_written {
            ffi::MPI_MODE_WRONLY
        } else {
            ffi::MPI_MODE_RDONLY
        };
        // SAFETY: the name ends in a zero, and MPI writes one handle.
        unsafe {
            let (mut file, own) = (ffi::RSMPI_FILE_NULL, ffi::RSMPI_COMM_SELF);
            let (name, mode, info) = (name.as_ptr(), mode as c_int, ffi::RSMPI_INFO_NULL);
            check(ffi::MPI_File_open(own, name, mode, info, &raw mut file))?;
            let (file, handler) = (Self(file), ffi::RSMPI_ERRORS_RETURN);
            check(ffi::MPI_File_set_errhandler(file.0, handler))?;
            Ok(file)
        }
    }

    /// A file may outlive MPI, and its handle is then no longer one.
    fn raw(&self) -> ffi::MPI_File {
        assert!(is_running());
        self.0
    }

    /// `call` moves that many bytes. A library may report a failure only by moving fewer.
    fn transfer(len: usize, call: impl FnOnce(c_int, *mut MPI_Status) -> c_int) -> io::Result<()> {
        let (mut status, mut moved) = (MaybeUninit::<MPI_Status>::zeroed(), 0);
        let len = c_int::try_from(len).map_err(io::Error::other)?;
        check(call(len, status.as_mut_ptr()))?;
        // SAFETY: the status is that of the call, and this writes one integer.
        unsafe { ffi::MPI_Get_count(status.as_ptr(), ffi::RSMPI_UINT8_T, &raw mut moved) };
        if moved != len {
            return Err(io::Error::other(format!(
                "only {moved} of {len} bytes were moved"
            )));
        }
        Ok(())
    }

    /// # Errors
    /// Unless all the bytes have been read.
    pub fn read_at(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        let (file, at) = (self.raw(), bytes.as_mut_ptr().cast());
        // SAFETY: the file is open, and the count is that of the bytes.
        Self::transfer(bytes.len(), |len, status| unsafe {
            ffi::MPI_File_read_at(file, offset as _, at, len, ffi::RSMPI_UINT8_T, status)
        })
    }

    /// # Errors
    /// Unless all the bytes have been written.
    pub fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let (file, at) = (self.raw(), bytes.as_ptr().cast());
        // SAFETY: the same.
        let written = Self::transfer(bytes.len(), |len, status| unsafe {
            ffi::MPI_File_write_at(file, offset as _, at, len, ffi::RSMPI_UINT8_T, status)
        });
        // Open MPI does not pass on the system's reason.
        written
            .map_err(|error| io::Error::other(format!("{error}; the disk or a quota may be full")))
    }

    /// Waits until what has been written is on the disk.
    ///
    /// # Errors
    /// MPI's.
    pub fn sync(&self) -> io::Result<()> {
        // SAFETY: the file is open.
        check(unsafe { ffi::MPI_File_sync(self.raw()) })
    }
}

impl Drop for File {
    fn drop(&mut self) {
        if is_running() {
            // SAFETY: the file is open, and is not used again.
            unsafe { ffi::MPI_File_close(&raw mut self.0) };
        }
    }
}
