//! The driver's own copy from the device to pinned host memory.

use std::ffi::{c_int, c_void};
use std::ptr::{null, null_mut};

use cl3::{command_queue, event, memory};
use libloading::Library;
use mdmp::device::{Api, Device, DeviceSlice};

/// Each call adds one to the stream. The host's memory is never freed.
pub fn download<'a>(gpu: &'a Device, source: &'a DeviceSlice<f64>) -> Box<dyn Fn() + 'a> {
    let (stream, from, bytes, mut to) = (
        gpu.stream(),
        source.as_ptr().cast_mut().cast::<c_void>(),
        8 * source.len(),
        null_mut(),
    );
    let (library, pin, copy) = match gpu.api() {
        Api::Cuda => (
            "libcuda.so.1",
            "cuMemHostRegister_v2",
            "cuMemcpyDtoHAsync_v2",
        ),
        _ => ("libamdhip64.so", "hipHostRegister", "hipMemcpyDtoHAsync"),
    };
    // SAFETY: the types are those of the drivers' headers, and both sides have that many bytes.
    unsafe {
        if gpu.api() == Api::OpenCl {
            let host = memory::create_buffer(
                gpu.context(),
                memory::CL_MEM_ALLOC_HOST_PTR,
                bytes,
                null_mut(),
            )
            .unwrap();
            command_queue::enqueue_map_buffer(
                stream,
                host,
                1,
                memory::CL_MAP_WRITE,
                0,
                bytes,
                &mut to,
                0,
                null(),
            )
            .unwrap();
            let read = move || {
                command_queue::enqueue_read_buffer(stream, from, 0, 0, bytes, to, 0, null())
            };
            return Box::new(move || event::release_event(read().unwrap()).unwrap());
        }
        let library = Box::leak(Box::new(Library::new(library).unwrap()));
        to = vec![1_u8; bytes].leak().as_mut_ptr().cast();
        assert_eq!(
            library
                .get::<unsafe extern "C" fn(*mut c_void, usize, u32) -> c_int>(pin)
                .unwrap()(to, bytes, 0),
            0
        );
        let copy = *library
            .get::<unsafe extern "C" fn(*mut c_void, *mut c_void, usize, *mut c_void) -> c_int>(
                copy,
            )
            .unwrap();
        Box::new(move || assert_eq!(copy(to, from, bytes, stream), 0))
    }
}
