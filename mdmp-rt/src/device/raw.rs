//! Takes over the program's own handles and pointers.

use std::ffi::c_void;

use mdmp_device::{Api, Stream};

use super::{Device, DeviceSlice, named, slice};
use crate::element::Element;
use crate::error::Result;

impl Device {
    /// # Safety
    /// As for [`cuda`](Self::cuda).
    #[track_caller]
    unsafe fn adopt(
        call: &'static str,
        api: Api,
        context: Option<usize>,
        stream: *mut c_void,
    ) -> Result<Self> {
        // SAFETY: the caller's promise.
        let adopt = || unsafe { Stream::adopt(api, context, stream.expose_provenance(), None) };
        named(call, Self::new(api, adopt))
    }

    /// The program's `CUcontext` and `CUstream`. Null is the current context, and the default stream.
    ///
    /// # Errors
    /// If there is no driver, or it refuses the context.
    ///
    /// # Safety
    /// The stream is that context's. Neither is destroyed while another thread is in mdmp, and the stream is not
    /// destroyed before the last exchange or copy. Plans and slices may be dropped later.
    #[track_caller]
    pub unsafe fn cuda(context: *mut c_void, stream: *mut c_void) -> Result<Self> {
        let context = (!context.is_null()).then(|| context.expose_provenance());
        // SAFETY: the caller's promise.
        unsafe { Self::adopt("Device::cuda", Api::Cuda, context, stream) }
    }

    /// The program's `hipStream_t`, on the device with this number or else the current one. Null is the default stream.
    ///
    /// # Errors
    /// If there is no driver, or no such device.
    ///
    /// # Safety
    /// As for [`cuda`](Self::cuda).
    #[track_caller]
    pub unsafe fn hip(device: Option<u16>, stream: *mut c_void) -> Result<Self> {
        // SAFETY: the caller's promise.
        unsafe { Self::adopt("Device::hip", Api::Hip, device.map(usize::from), stream) }
    }

    /// The program's `cl_context` and `cl_command_queue`. A null context is the queue's.
    ///
    /// # Errors
    /// If there is no driver, or if the queue runs out of order or is another context's.
    ///
    /// # Safety
    /// The queue is not released before the last exchange or copy.
    #[track_caller]
    pub unsafe fn opencl(context: *mut c_void, queue: *mut c_void) -> Result<Self> {
        let context = (!context.is_null()).then(|| context.expose_provenance());
        // SAFETY: the caller's promise.
        unsafe { Self::adopt("Device::opencl", Api::OpenCl, context, queue) }
    }

    /// A stream of cudarc 0.19's.
    ///
    /// # Errors
    /// If the driver cannot load mdmp's kernel.
    #[cfg(feature = "cudarc")]
    #[track_caller]
    pub fn from_cudarc(stream: &std::sync::Arc<cudarc::driver::CudaStream>) -> Result<Self> {
        let context = stream.context().cu_ctx().expose_provenance();
        let handle = stream.cu_stream().expose_provenance();
        // SAFETY: the result keeps the stream, which keeps its context.
        let adopt =
            || unsafe { Stream::adopt(Api::Cuda, Some(context), handle, Some(stream.clone())) };
        named("Device::from_cudarc", Self::new(Api::Cuda, adopt))
    }
}

impl<'a, T: Element> DeviceSlice<'a, T> {
    /// The program's own `len` elements at a device pointer or, for OpenCL, at the start of a `cl_mem`. Any allocator will do.
    ///
    /// # Errors
    /// If that is host memory or another device's, or is too short, which HIP cannot tell.
    ///
    /// # Safety
    /// The memory stays allocated for `'a`, and until the stream has run what it was given by then. For OpenCL, the
    /// pointer is null or a `cl_mem`.
    #[track_caller]
    pub unsafe fn from_raw(device: &Device, pointer: *mut T, len: usize) -> Result<Self> {
        // SAFETY: the caller's promise.
        let span = slice::bytes::<T>(len)
            .and_then(|bytes| unsafe { device.stream.borrow(pointer.expose_provenance(), bytes) });
        Ok(Self::new(
            &device.stream,
            named("DeviceSlice::from_raw", span)?,
        ))
    }

    /// Borrows a `CudaSlice` or a `CudaViewMut`, for use on a stream of cudarc's. Take [`Device::from_cudarc`] of the
    /// same stream for the plan.
    ///
    /// # Errors
    /// If it is another device's.
    #[cfg(feature = "cudarc")]
    #[track_caller]
    pub fn from_cudarc(
        stream: &'a std::sync::Arc<cudarc::driver::CudaStream>,
        slice: &'a mut impl cudarc::driver::DevicePtrMut<T>,
    ) -> Result<Self> {
        let (device, len) = (Device::from_cudarc(stream)?, slice.len());
        let (address, guard) = slice.device_ptr_mut(stream);
        let pointer = std::ptr::without_provenance_mut(address as usize);
        // SAFETY: it is borrowed, and the guard has cudarc wait for the stream before it frees the memory.
        let slice = unsafe { Self::from_raw(&device, pointer, len) };
        Ok(slice?.guarded_by(guard))
    }
}

/// For the bindings, whose buffers are bare pointers.
#[must_use]
pub fn is_on_a_device(device: &Device, pointer: *const c_void) -> bool {
    device.stream.is_on_a_device(pointer.addr())
}
