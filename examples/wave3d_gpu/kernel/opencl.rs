//! Through cl3.

use std::ptr::{null, null_mut};

use cl3::error_codes::ClError;
use cl3::{command_queue, event, kernel, program};
use mdmp::device::Device;

use super::{Launch, Result, SOURCE, THREADS};

/// A kernel's argument cannot be a `size_t`.
const PRELUDE: &str = "#define KERNEL __kernel\n#define GLOBAL __global\n#define CELL get_global_id(0)\n#define size_t ulong\n";

pub fn build(gpu: Device) -> Result<Launch> {
    let built =
        program::create_program_with_source(gpu.context(), &[&format!("{PRELUDE}{SOURCE}")])
            .map_err(ClError)?;
    let device =
        command_queue::get_command_queue_info(gpu.stream(), command_queue::CL_QUEUE_DEVICE)
            .map_err(ClError)?;
    program::build_program(built, &[device.to_ptr() as _], c"", None, null_mut())
        .map_err(ClError)?;
    let entry = kernel::create_kernel(built, c"leapfrog").map_err(ClError)?;
    Ok(Box::new(move |blocks, arguments| {
        let (all, group) = (blocks as usize * THREADS as usize, THREADS as usize);
        // SAFETY: see `Launch`. Each argument has eight bytes.
        unsafe {
            for (index, &mut argument) in (0..).zip(arguments) {
                kernel::set_kernel_arg(entry, index, 8, argument).map_err(ClError)?;
            }
            let started = command_queue::enqueue_nd_range_kernel(
                gpu.stream(),
                entry,
                1,
                null(),
                &raw const all,
                &raw const group,
                0,
                null(),
            );
            event::release_event(started.map_err(ClError)?).map_err(ClError)?;
        }
        // So that it runs while the rank waits for its halo.
        Ok(command_queue::flush(gpu.stream()).map_err(ClError)?)
    }))
}
