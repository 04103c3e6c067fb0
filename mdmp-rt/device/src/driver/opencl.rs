//! OpenCL. A stream is a command queue that runs in order.
//!
//! Every block here passes what the trait's caller has promised, or handles that this driver keeps.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ffi::{CString, c_void};
use std::ptr::{null, null_mut};
use std::sync::Mutex;

use cl3::error_codes::error_text;
use cl3::{command_queue as queue, context, device, event, kernel, memory, platform, program};
use mdmp_engine::lock;

use super::{Api, Argument, Driver, End, Handle, Identity, Outcome};
use crate::table::{THREADS, WORDS, source};

fn raw(handle: Handle) -> *mut c_void {
    std::ptr::with_exposed_provenance_mut(handle)
}

/// `what` follows "cannot".
fn failing(what: &str) -> impl Fn(i32) -> String {
    move |code| {
        format!(
            "the opencl driver cannot {what}: {} ({code}).",
            error_text(code)
        )
    }
}

pub(super) fn choose(nth: usize) -> Outcome<Identity> {
    /// One for each device, so that ranks that are threads can copy from each other. They are never released.
    static CONTEXTS: Mutex<BTreeMap<Handle, Handle>> = Mutex::new(BTreeMap::new());
    // Some drivers find no device while another thread is starting them.
    let mut contexts = lock(&CONTEXTS);
    let platforms = platform::get_platform_ids().unwrap_or_default();
    let of_type = |kind| {
        Vec::from_iter(
            platforms
                .iter()
                .flat_map(|&it| device::get_device_ids(it, kind).unwrap_or_default()),
        )
    };
    let mut kinds = [device::CL_DEVICE_TYPE_GPU, device::CL_DEVICE_TYPE_ALL]
        .into_iter()
        .map(of_type);
    let devices = kinds.find(|it| !it.is_empty()).ok_or(
        "there is no OpenCL device. Install the loader libOpenCL.so.1 and your GPU's OpenCL driver, or PoCL to run on the CPU.",
    )?;
    let device = devices[nth % devices.len()];
    let context = match contexts.entry(device.expose_provenance()) {
        Entry::Occupied(known) => *known.get(),
        Entry::Vacant(new) => {
            let context = context::create_context(&[device], null(), None, null_mut())
                .map_err(failing("make a context"))?;
            *new.insert(context.expose_provenance())
        }
    };
    Ok(Identity {
        api: Api::OpenCl,
        context,
        device: device.addr(),
    })
}

/// # Safety
/// The queue is live, or null.
pub(super) unsafe fn identify(context: Option<Handle>, stream: Handle) -> Outcome<Identity> {
    let ask = |what| {
        queue::get_command_queue_info(raw(stream), what).map_err(failing("use that command queue"))
    };
    let theirs = ask(queue::CL_QUEUE_CONTEXT)?.to_ptr().cast_unsigned();
    if context.is_some_and(|it| it != theirs) {
        return Err("the command queue belongs to another context.".into());
    }
    if ask(queue::CL_QUEUE_PROPERTIES)?.to_ulong() & queue::CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE
        != 0
    {
        return Err("the command queue must run its commands in order.".into());
    }
    Ok(Identity {
        api: Api::OpenCl,
        context: theirs,
        device: ask(queue::CL_QUEUE_DEVICE)?.to_ptr().cast_unsigned(),
    })
}

pub(super) struct OpenCl {
    identity: Identity,
    name: String,
    threads: usize,
    /// They keep their program, and that keeps the context. A kernel holds its arguments, so one thread launches at a time.
    entries: Mutex<Vec<Handle>>,
}

impl OpenCl {
    /// # Safety
    /// The context is live.
    pub(super) unsafe fn open(identity: Identity) -> Outcome<Self> {
        let (device, failed) = (raw(identity.device), failing("build mdmp's kernel"));
        let ask =
            |what| device::get_device_info(device, what).map_err(failing("describe the device"));
        let threads = 1
            << ask(device::CL_DEVICE_MAX_WORK_GROUP_SIZE)?
                .to_size()
                .clamp(1, THREADS)
                .ilog2();
        let it = Self {
            identity,
            name: ask(device::CL_DEVICE_NAME)?.into(),
            threads,
            entries: Mutex::default(),
        };
        let built = program::create_program_with_source(raw(identity.context), &[&source(threads)])
            .map_err(&failed)?;
        let outcome =
            program::build_program(built, &[device], c"-w", None, null_mut()).and_then(|()| {
                WORDS.iter().try_for_each(|word| {
                    let name = CString::new(format!("mdmp_copy{word}")).expect("it has no zero");
                    kernel::create_kernel(built, &name)
                        .map(|entry| lock(&it.entries).push(entry.expose_provenance()))
                })
            });
        let log = || {
            program::get_program_build_info(built, device, program::CL_PROGRAM_BUILD_LOG)
                .map(String::from)
        };
        let outcome =
            outcome.map_err(|code| format!("{}\n{}", failed(code), log().unwrap_or_default()));
        // SAFETY: it was made above.
        let _ = unsafe { program::release_program(built) };
        outcome.map(|()| it)
    }
}

/// Lets go of the event that every command returns.
fn enqueued(outcome: Result<*mut c_void, i32>, what: &str) -> Outcome {
    // SAFETY: nothing else has it.
    outcome
        .and_then(|it| unsafe { event::release_event(it) })
        .map_err(failing(what))
}

impl Drop for OpenCl {
    fn drop(&mut self) {
        for &entry in &*lock(&self.entries) {
            // SAFETY: see the module.
            let _ = unsafe { kernel::release_kernel(raw(entry)) };
        }
    }
}

impl Driver for OpenCl {
    fn identity(&self) -> Identity {
        self.identity
    }

    fn name(&self) -> &str {
        &self.name
    }

    fn allocate(&self, bytes: usize) -> Outcome<Handle> {
        // SAFETY: see the module.
        let made = unsafe {
            memory::create_buffer(
                raw(self.identity.context),
                memory::CL_MEM_READ_WRITE,
                bytes,
                null_mut(),
            )
        };
        made.map(<*mut c_void>::expose_provenance)
            .map_err(failing(&format!("allocate {bytes} bytes")))
    }

    unsafe fn free(&self, memory: Handle) {
        // SAFETY: see the module. The driver keeps it for the commands that use it.
        let _ = unsafe { memory::release_mem_object(raw(memory)) };
    }

    unsafe fn admit(&self, memory: Handle, bytes: usize) -> Outcome {
        let ask = |what| {
            memory::get_mem_object_info(raw(memory), what).map_err(failing("use that as a buffer"))
        };
        if ask(memory::CL_MEM_CONTEXT)?.to_ptr().cast_unsigned() != self.identity.context {
            return Err("the buffer belongs to another context.".into());
        }
        match ask(memory::CL_MEM_SIZE)?.to_size() {
            room if room < bytes => Err(format!(
                "the buffer has room for {room} bytes, not {bytes}."
            )),
            _ => Ok(()),
        }
    }

    fn new_stream(&self) -> Outcome<Handle> {
        // SAFETY: see the module.
        #[allow(deprecated, reason = "its successor needs OpenCL 2")]
        let made = unsafe {
            queue::create_command_queue(raw(self.identity.context), raw(self.identity.device), 0)
        };
        made.map(<*mut c_void>::expose_provenance)
            .map_err(failing("make a command queue"))
    }

    unsafe fn drop_stream(&self, stream: Handle) {
        // SAFETY: see the module.
        let _ = unsafe { queue::release_command_queue(raw(stream)) };
    }

    unsafe fn copy(&self, stream: Handle, to: End, from: End, bytes: usize) -> Outcome {
        let stream = raw(stream);
        // SAFETY: see the module.
        let outcome = unsafe {
            match (to, from) {
                (End::Device(to, at), End::Host(from)) => queue::enqueue_write_buffer(
                    stream,
                    raw(to),
                    0,
                    at,
                    bytes,
                    from.cast(),
                    0,
                    null(),
                ),
                (End::Host(to), End::Device(from, at)) => queue::enqueue_read_buffer(
                    stream,
                    raw(from),
                    0,
                    at,
                    bytes,
                    to.cast(),
                    0,
                    null(),
                ),
                (End::Device(to, a), End::Device(from, b)) => {
                    queue::enqueue_copy_buffer(stream, raw(from), raw(to), b, a, bytes, 0, null())
                }
                (End::Host(_), End::Host(_)) => unreachable!("one side is the device"),
            }
        };
        enqueued(outcome, "copy")
    }

    unsafe fn zero(&self, stream: Handle, memory: Handle, bytes: usize) -> Outcome {
        let zero: *const u8 = &0;
        // SAFETY: see the module.
        enqueued(
            unsafe {
                queue::enqueue_fill_buffer(
                    raw(stream),
                    raw(memory),
                    zero.cast(),
                    1,
                    0,
                    bytes,
                    0,
                    null(),
                )
            },
            "clear memory",
        )
    }

    unsafe fn launch(
        &self,
        stream: Handle,
        nth: usize,
        [x, y]: [usize; 2],
        arguments: &[Argument],
    ) -> Outcome {
        let entries = lock(&self.entries);
        let (entry, all, group) = (raw(entries[nth]), [x * self.threads, y], [self.threads, 1]);
        // SAFETY: see the module.
        unsafe {
            for (index, argument) in (0..).zip(arguments) {
                let set = match argument {
                    Argument::Memory(it) => kernel::set_kernel_arg(
                        entry,
                        index,
                        size_of_val(it),
                        std::ptr::from_ref(it).cast(),
                    ),
                    Argument::Number(it) => kernel::set_kernel_arg(
                        entry,
                        index,
                        size_of_val(it),
                        std::ptr::from_ref(it).cast(),
                    ),
                };
                set.map_err(failing("launch a kernel"))?;
            }
            let outcome = queue::enqueue_nd_range_kernel(
                raw(stream),
                entry,
                2,
                null(),
                all.as_ptr(),
                group.as_ptr(),
                0,
                null(),
            );
            enqueued(outcome, "launch a kernel")
        }
    }

    unsafe fn record(&self, stream: Handle) -> Outcome<Handle> {
        // SAFETY: see the module.
        let marker = unsafe { queue::enqueue_marker_with_wait_list(raw(stream), 0, null()) };
        // Without the flush, a queue need not begin.
        marker
            .and_then(|it| queue::flush(raw(stream)).map(|()| it.expose_provenance()))
            .map_err(failing("record an event"))
    }

    unsafe fn has_happened(&self, event: Handle) -> Outcome<bool> {
        match event::get_event_info(raw(event), event::CL_EVENT_COMMAND_EXECUTION_STATUS)
            .map(|it| it.to_int())
        {
            Ok(code @ ..0) | Err(code) => Err(failing("complete its work")(code)),
            // SAFETY: see the module. It returns at once, and only a wait makes the results visible to other queues.
            Ok(event::CL_COMPLETE) => unsafe { self.wait(event) }.map(|()| true),
            Ok(_) => Ok(false),
        }
    }

    unsafe fn wait(&self, event: Handle) -> Outcome {
        event::wait_for_events(&[raw(event)]).map_err(failing("complete its work"))
    }

    unsafe fn drop_event(&self, event: Handle) {
        // SAFETY: see the module.
        let _ = unsafe { event::release_event(raw(event)) };
    }
}
