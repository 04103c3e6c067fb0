//! The device under test, and what a program would do with its driver.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::sync::{LazyLock, OnceLock};
use std::time::Duration;

use libloading::Library;
use mdmp::device::{Api, Device, Transport};
use mdmp::prelude::*;

pub fn api() -> Api {
    std::env::var("MDMP_TEST_DEVICE")
        .expect("MDMP_TEST_DEVICE is set")
        .parse()
        .unwrap()
}

pub fn gpu(comm: &Comm) -> Device {
    /// Saves building the kernel for each case.
    static KEPT: OnceLock<Device> = OnceLock::new();
    let gpu = Device::for_rank(comm, api()).unwrap();
    KEPT.get_or_init(|| gpu.clone());
    gpu
}

/// The device with each transport that can be had.
pub fn each_transport(comm: &Comm) -> Vec<Device> {
    let (gpu, has_aware_mpi) = (gpu(comm), std::env::var_os("MDMP_TEST_AWARE_MPI").is_some());
    let transports = [Transport::Staged, Transport::Peer]
        .into_iter()
        .chain(has_aware_mpi.then_some(Transport::Mpi));
    transports.map(|it| gpu.via(it)).collect()
}

/// # Safety
/// The function has the type `F`.
unsafe fn function<F: Copy>(name: &str) -> Option<F> {
    static LIBRARY: LazyLock<Option<Library>> = LazyLock::new(|| {
        let names = match api() {
            Api::Cuda => &["libcuda.so.1"][..],
            Api::Hip => &[
                "libamdhip64.so",
                "libamdhip64.so.7",
                "libamdhip64.so.6",
                "libamdhip64.so.5",
            ],
            _ => &[],
        };
        // SAFETY: mdmp loads it too.
        names
            .iter()
            .find_map(|&name| unsafe { Library::new(name) }.ok())
    });
    // SAFETY: the caller's promise.
    unsafe { LIBRARY.as_ref()?.get(name).ok().map(|it| *it) }
}

/// One of the test double's counts for this thread, unless the driver is a real one.
pub fn count(what: &CStr) -> Option<u64> {
    // SAFETY: double.c declares it so.
    unsafe {
        function::<unsafe extern "C" fn(*const c_char) -> u64>("double_count")
            .map(|it| it(what.as_ptr()))
    }
}

/// Keeps the stream busy, as a long kernel would.
pub fn stall(gpu: &Device, time: Duration) {
    extern "C" fn sleep(_stream: *mut c_void, _status: c_int, milliseconds: usize) {
        std::thread::sleep(Duration::from_millis(milliseconds as u64));
    }
    type AddCallback = unsafe extern "C" fn(
        *mut c_void,
        extern "C" fn(*mut c_void, c_int, usize),
        usize,
        c_uint,
    ) -> c_int;
    // SAFETY: the stream and its context are live, and the types are those of the drivers' headers.
    unsafe {
        if gpu.api() != Api::OpenCl {
            let name = if gpu.api() == Api::Cuda {
                "cuStreamAddCallback"
            } else {
                "hipStreamAddCallback"
            };
            return assert_eq!(
                function::<AddCallback>(name).unwrap()(
                    gpu.stream(),
                    sleep,
                    time.as_millis() as usize,
                    0
                ),
                0
            );
        }
        let gate = cl3::event::create_user_event(gpu.context()).unwrap();
        cl3::command_queue::enqueue_barrier_with_wait_list(gpu.stream(), 1, &raw const gate)
            .unwrap();
        let gate = gate.expose_provenance();
        std::thread::spawn(move || {
            std::thread::sleep(time);
            cl3::event::set_user_event_status(
                std::ptr::with_exposed_provenance_mut(gate),
                cl3::event::CL_COMPLETE,
            )
            .unwrap();
        });
    }
}
