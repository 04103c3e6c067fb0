//! The GPU that the program has named. From then on, the driver is asked where each buffer is.

use std::cell::RefCell;
use std::ffi::{c_int, c_void};
use std::mem::ManuallyDrop;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, Ordering};

use mdmp::__private::is_on_a_device;
use mdmp::Element;
use mdmp::device::{Api, Device, DeviceSlice};

use crate::buffer::{Buffer, Type};
use crate::call::{Outcome, Site, refuse};
use crate::comm::comm_of;
use crate::handles::Id;

/// Spares programs that have no GPU the look at a thread-local.
static IS_NAMED: AtomicBool = AtomicBool::new(false);

thread_local!(static NAMED: ManuallyDrop<RefCell<Option<Device>>> = const { ManuallyDrop::new(RefCell::new(None)) });

pub fn named() -> Outcome<Device> {
    NAMED
        .with(|it| it.borrow().clone())
        .map_or_else(|| refuse("needs a device. Call mdmp_use_device first."), Ok)
}

pub fn forget() {
    NAMED.with(|it| it.take());
}

#[inline(always)]
pub fn holds(pointer: *const c_void) -> bool {
    #[cold]
    fn ask(pointer: *const c_void) -> bool {
        NAMED.with(|it| {
            it.borrow()
                .as_ref()
                .is_some_and(|device| is_on_a_device(device, pointer))
        })
    }
    IS_NAMED.load(Ordering::Relaxed) && ask(pointer)
}

#[cold]
pub fn slice<T: Element>(start: *mut c_void, count: usize) -> Outcome<DeviceSlice<'static, T>> {
    // SAFETY: the program's promise, as for any buffer.
    Ok(unsafe { DeviceSlice::from_raw(&named()?, start.cast(), count) }?)
}

fn api(code: c_int) -> Outcome<Api> {
    match code {
        0 => Ok(Api::Cuda),
        1 => Ok(Api::Hip),
        other => refuse(format_args!(
            "is given {other}, which is neither MDMP_CUDA nor MDMP_HIP."
        )),
    }
}

fn name(api: Api, stream: *mut c_void) -> Outcome {
    // SAFETY: the header has the program keep its context and its stream.
    let device = unsafe {
        if api == Api::Cuda {
            Device::cuda(null_mut(), stream)
        } else {
            Device::hip(None, stream)
        }
    }?;
    NAMED.with(|it| it.replace(Some(device)));
    IS_NAMED.store(true, Ordering::Relaxed);
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn mdmp_use_device_at(code: c_int, stream: *mut c_void, site: Site) -> c_int {
    site.construct("mdmp_use_device", Some(&mut ()), || {
        name(api(code)?, stream)
    })
}

#[unsafe(no_mangle)]
extern "C" fn mdmp_choose_device_at(comm: Id, code: c_int, site: Site) -> c_int {
    site.construct("mdmp_choose_device", Some(&mut ()), || {
        let chosen = Device::for_rank(&comm_of(comm)?, api(code)?)?;
        name(chosen.api(), null_mut())
    })
}

#[unsafe(no_mangle)]
extern "C" fn mdmp_synchronize_at(site: Site) {
    site.run("mdmp_synchronize", || Ok(named()?.synchronize()?));
}

#[unsafe(no_mangle)]
extern "C" fn mdmp_is_on_device(pointer: *const c_void) -> bool {
    holds(pointer)
}

#[unsafe(no_mangle)]
extern "C" fn mdmp_has_cuda_context() -> bool {
    mdmp_device::Stream::has_cuda_context()
}

#[unsafe(no_mangle)]
extern "C" fn mdmp_copy_at(to: Buffer, from: Buffer, site: Site) {
    site.run("A copy", || {
        let (to, from) = (to.expect(Type::BYTE)?, from.expect(Type::BYTE)?);
        match (to.on_device::<u8>()?, from.on_device::<u8>()?) {
            (Some(mut to), None) => to.copy_from_slice(from.read()?),
            (None, Some(from)) => to.write()?.copy_from_slice(&from.to_vec()),
            _ => return refuse("needs one buffer on the host, and one on the device."),
        }
        Ok(())
    });
}
