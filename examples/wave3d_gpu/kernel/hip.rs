//! Through HIP's own libraries.

use std::ffi::{CString, c_char, c_int, c_void};
use std::ptr::null_mut;

use libloading::Library;
use mdmp::device::Device;

use super::{Launch, PRELUDE, Result, SOURCE, THREADS};

type Handle = *mut c_void;

/// Calls a function with arguments of these types, and returns early if it fails.
macro_rules! call {
    ($library:expr, $name:literal, $($argument:expr => $type:ty),*) => {
        match $library.get::<unsafe extern "C" fn($($type),*) -> c_int>($name)?($($argument),*) {
            0 => {}
            code => return Err(format!("{} has failed with the code {code}.", $name).into()),
        }
    };
}

pub fn build(gpu: Device) -> Result<Launch> {
    let source = CString::new(format!("{PRELUDE}{SOURCE}"))?;
    let (mut program, mut module, mut entry, mut len) = (null_mut(), null_mut(), null_mut(), 0);
    // SAFETY: the types are those of HIP's headers, and `Device::for_rank` has made the device current.
    let hip = unsafe {
        let (hip, rtc) = (
            Library::new("libamdhip64.so")?,
            Library::new("libhiprtc.so")?,
        );
        call!(rtc, "hiprtcCreateProgram", &raw mut program => *mut Handle, source.as_ptr() => *const c_char,
            c"wave.hip".as_ptr() => *const c_char, 0 => c_int, null_mut() => Handle, null_mut() => Handle);
        call!(rtc, "hiprtcCompileProgram", program => Handle, 0 => c_int, null_mut() => Handle);
        call!(rtc, "hiprtcGetCodeSize", program => Handle, &raw mut len => *mut usize);
        let mut code = vec![0; len];
        call!(rtc, "hiprtcGetCode", program => Handle, code.as_mut_ptr() => *mut u8);
        call!(hip, "hipModuleLoadData", &raw mut module => *mut Handle, code.as_ptr() => *const u8);
        call!(hip, "hipModuleGetFunction", &raw mut entry => *mut Handle, module => Handle, c"leapfrog".as_ptr() => *const c_char);
        hip
    };
    Ok(Box::new(move |blocks, arguments| {
        // SAFETY: see `Launch`.
        unsafe {
            call!(hip, "hipModuleLaunchKernel", entry => Handle, blocks => u32, 1 => u32, 1 => u32, THREADS => u32, 1 => u32, 1 => u32,
                0 => u32, gpu.stream() => Handle, arguments.as_mut_ptr() => *mut Handle, null_mut() => Handle);
        }
        Ok(())
    }))
}
