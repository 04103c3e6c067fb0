//! Tells MPI's communicators apart. Their handles cannot, for those are reused once freed.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::sync::{Arc, OnceLock};

use mpi::ffi;
use mpi::traits::Communicator;

use super::communicator::attribute;
use super::session::do_not_copy;

/// An attribute that a communicator carries until it is freed, or gets another.
#[derive(Default)]
pub(crate) struct Mark(Arc<()>);

impl Mark {
    pub(crate) fn on(communicator: &impl Communicator) -> Option<Self> {
        let value = attribute(communicator.as_raw(), key())?.cast_const().cast();
        // SAFETY: the attribute holds a count of this `Arc`.
        unsafe {
            Arc::<()>::increment_strong_count(value);
            Some(Self(Arc::from_raw(value)))
        }
    }

    pub(crate) fn put_on(&self, communicator: &impl Communicator) {
        let value = Arc::into_raw(Arc::clone(&self.0)).cast_mut().cast();
        // SAFETY: the handle and the key are live, and the key's callback takes the count back.
        unsafe { ffi::MPI_Comm_set_attr(communicator.as_raw(), key(), value) };
    }

    /// Whether a communicator carries it, or may again.
    pub(crate) fn is_on_any(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }
}

impl PartialEq for Mark {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

fn key() -> c_int {
    unsafe extern "C" fn release(
        _: ffi::MPI_Comm,
        _: c_int,
        value: *mut c_void,
        _: *mut c_void,
    ) -> c_int {
        // SAFETY: MPI calls this once for each value that `put_on` has stored.
        drop(unsafe { Arc::<()>::from_raw(value.cast_const().cast()) });
        0
    }
    static KEY: OnceLock<c_int> = OnceLock::new();
    *KEY.get_or_init(|| {
        let mut key = 0;
        // SAFETY: MPI is running, and both callbacks have the signatures that it expects.
        unsafe {
            ffi::MPI_Comm_create_keyval(Some(do_not_copy), Some(release), &raw mut key, null_mut())
        };
        key
    })
}
