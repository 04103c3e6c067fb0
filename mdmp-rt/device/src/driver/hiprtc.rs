//! Compiles the kernel for the current AMD device, since no one binary suits them all.

use std::ffi::{CString, c_char, c_int};
use std::ptr::null;

use super::{Handle, Outcome, function, load};
use crate::table::{THREADS, source};

type Create = unsafe extern "C" fn(
    *mut Handle,
    *const c_char,
    *const c_char,
    c_int,
    *const Handle,
    *const Handle,
) -> c_int;
type Compile = unsafe extern "C" fn(Handle, c_int, *const *const c_char) -> c_int;
type Measure = unsafe extern "C" fn(Handle, *mut usize) -> c_int;
type Fetch = unsafe extern "C" fn(Handle, *mut u8) -> c_int;
type Destroy = unsafe extern "C" fn(*mut Handle) -> c_int;

pub(super) fn compile(runtime: &'static libloading::Library) -> Outcome<Vec<u8>> {
    let text = CString::new(source(THREADS)).expect("it has no zero");
    // SAFETY: the types are those of hiprtc.h, and each buffer has the size that the library has asked for.
    unsafe {
        // Before ROCm 6 it is a part of the runtime.
        let library = match function::<Create>(runtime, "hiprtcCreateProgram") {
            Ok(_) => runtime,
            Err(_) => load(
                &["libhiprtc.so", "libhiprtc.so.7", "libhiprtc.so.6"],
                "Install ROCm's hiprtc.",
            )?,
        };
        let mut program = 0;
        if function::<Create>(library, "hiprtcCreateProgram")?(
            &raw mut program,
            text.as_ptr(),
            c"mdmp.hip".as_ptr(),
            0,
            null(),
            null(),
        ) != 0
        {
            return Err("hiprtc cannot take mdmp's kernel.".into());
        }
        let code = function::<Compile>(library, "hiprtcCompileProgram")?(
            program,
            1,
            [c"-O3".as_ptr()].as_ptr(),
        );
        let result = if code == 0 {
            "hiprtcGetCode"
        } else {
            "hiprtcGetProgramLog"
        };
        let mut len = 0;
        function::<Measure>(library, &format!("{result}Size"))?(program, &raw mut len);
        let mut bytes = vec![0; len + 1];
        function::<Fetch>(library, result)?(program, bytes.as_mut_ptr());
        function::<Destroy>(library, "hiprtcDestroyProgram")?(&raw mut program);
        if code != 0 {
            return Err(format!(
                "hiprtc cannot compile mdmp's kernel: {}",
                String::from_utf8_lossy(&bytes).trim_end_matches('\0')
            ));
        }
        Ok(bytes)
    }
}
