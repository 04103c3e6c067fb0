//! Through cudarc.

use std::ffi::CString;

use cudarc::driver::result::{launch_kernel, module};
use cudarc::nvrtc;
use mdmp::device::Device;

use super::{Launch, PRELUDE, Result, SOURCE, THREADS};

pub fn build(gpu: Device) -> Result<Launch> {
    // SAFETY: it only tries to load the library.
    if !unsafe { nvrtc::sys::is_culib_present() } {
        return Err("libnvrtc.so cannot be loaded. Install CUDA's toolkit, and put its libraries on LD_LIBRARY_PATH.".into());
    }
    let ptx = CString::new(nvrtc::compile_ptx(format!("{PRELUDE}{SOURCE}"))?.to_src())?;
    // SAFETY: it is PTX, and `Device::for_rank` has made its context current.
    let entry = unsafe {
        module::get_function(module::load_data(ptx.as_ptr().cast())?, c"leapfrog".into())
    }?;
    Ok(Box::new(move |blocks, arguments| {
        // SAFETY: see `Launch`.
        Ok(unsafe {
            launch_kernel(
                entry,
                (blocks, 1, 1),
                (THREADS, 1, 1),
                0,
                gpu.stream().cast(),
                arguments,
            )
        }?)
    }))
}
