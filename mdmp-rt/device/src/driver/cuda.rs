//! CUDA's driver, and HIP's runtime, which has the same functions under other names.
//!
//! Every block here calls functions whose types are declared below, with pointers to locals or with what the
//! trait's caller has promised.

use std::ffi::{CStr, CString, c_char, c_int, c_uint, c_void};
use std::ptr::null_mut;
use std::sync::OnceLock;

use super::{
    Api, Argument, Driver, End, Handle, Identity, IpcHandle, Outcome, function, hiprtc, load,
};
use crate::table::{THREADS, WORDS};

const NOT_READY: c_int = 600;
/// From here on, the errors of a kernel, which every later call repeats.
const FIRST_FAULT: c_int = 700;
const NON_BLOCKING: c_uint = 1;
const NO_TIMING: c_uint = 2;
const PORTABLE: c_uint = 1;
const LAZY_PEER_ACCESS: c_uint = 1;

/// What a driver can say of a pointer. The two number these alike.
#[derive(Clone, Copy)]
enum Attribute {
    Context = 1,
    MemoryType = 2,
    BufferId = 7,
    IsManaged = 8,
    DeviceOrdinal = 9,
    RangeStart = 11,
    RangeSize = 12,
}

#[repr(C)]
struct IpcMemHandle(IpcHandle);

macro_rules! functions {
    ($($field:ident: $cuda:literal $hip:literal ($($argument:ty),*);)*) => {
        struct Functions {
            api: Api,
            library: &'static libloading::Library,
            $($field: unsafe extern "C" fn($($argument),*) -> c_int,)*
        }

        impl Functions {
            fn find(api: Api, library: &'static libloading::Library) -> Outcome<Self> {
                // SAFETY: the types are those of cuda.h and hip_runtime_api.h, with every handle as a number.
                Ok(unsafe { Self { api, library, $($field: function(library, if api == Api::Cuda { $cuda } else { $hip })?,)* } })
            }
        }
    };
}

functions! {
    init: "cuInit" "hipInit" (c_uint);
    device_count: "cuDeviceGetCount" "hipGetDeviceCount" (*mut c_int);
    device: "cuDeviceGet" "hipDeviceGet" (*mut c_int, c_int);
    device_name: "cuDeviceGetName" "hipDeviceGetName" (*mut c_char, c_int, c_int);
    synchronize: "cuCtxSynchronize" "hipDeviceSynchronize" ();
    attribute: "cuPointerGetAttribute" "hipPointerGetAttribute" (*mut c_void, c_int, Handle);
    allocate: "cuMemAlloc_v2" "hipMalloc" (*mut Handle, usize);
    free: "cuMemFree_v2" "hipFree" (Handle);
    pin: "cuMemHostRegister_v2" "hipHostRegister" (*mut u8, usize, c_uint);
    unpin: "cuMemHostUnregister" "hipHostUnregister" (*mut u8);
    export: "cuIpcGetMemHandle" "hipIpcGetMemHandle" (*mut IpcMemHandle, Handle);
    import: "cuIpcOpenMemHandle_v2" "hipIpcOpenMemHandle" (*mut Handle, IpcMemHandle, c_uint);
    close: "cuIpcCloseMemHandle" "hipIpcCloseMemHandle" (Handle);
    new_stream: "cuStreamCreate" "hipStreamCreateWithFlags" (*mut Handle, c_uint);
    drop_stream: "cuStreamDestroy_v2" "hipStreamDestroy" (Handle);
    upload: "cuMemcpyHtoDAsync_v2" "hipMemcpyHtoDAsync" (Handle, *mut u8, usize, Handle);
    download: "cuMemcpyDtoHAsync_v2" "hipMemcpyDtoHAsync" (*mut u8, Handle, usize, Handle);
    copy: "cuMemcpyDtoDAsync_v2" "hipMemcpyDtoDAsync" (Handle, Handle, usize, Handle);
    fill: "cuMemsetD8Async" "hipMemsetD8Async" (Handle, u8, usize, Handle);
    new_event: "cuEventCreate" "hipEventCreateWithFlags" (*mut Handle, c_uint);
    record: "cuEventRecord" "hipEventRecord" (Handle, Handle);
    query: "cuEventQuery" "hipEventQuery" (Handle);
    wait: "cuEventSynchronize" "hipEventSynchronize" (Handle);
    drop_event: "cuEventDestroy_v2" "hipEventDestroy" (Handle);
    load: "cuModuleLoadData" "hipModuleLoadData" (*mut Handle, *const u8);
    unload: "cuModuleUnload" "hipModuleUnload" (Handle);
    entry: "cuModuleGetFunction" "hipModuleGetFunction" (*mut Handle, Handle, *const c_char);
    launch: "cuLaunchKernel" "hipModuleLaunchKernel" (Handle, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, Handle, *mut *mut u64, *mut c_void);
}

/// The functions in which the two differ. CUDA has a current context, and HIP a current device.
enum Own {
    Cuda {
        current: unsafe extern "C" fn(*mut Handle) -> c_int,
        set_current: unsafe extern "C" fn(Handle) -> c_int,
        enable_peer: unsafe extern "C" fn(Handle, c_uint) -> c_int,
        primary: unsafe extern "C" fn(*mut Handle, c_int) -> c_int,
        error_name: unsafe extern "C" fn(c_int, *mut *const c_char) -> c_int,
    },
    Hip {
        current: unsafe extern "C" fn(*mut c_int) -> c_int,
        set_current: unsafe extern "C" fn(c_int) -> c_int,
        enable_peer: unsafe extern "C" fn(c_int, c_uint) -> c_int,
        error_name: unsafe extern "C" fn(c_int) -> *const c_char,
        /// HIP keeps the last error for the program to find, even one that mdmp has expected.
        forget_error: unsafe extern "C" fn() -> c_int,
    },
}

struct Library(Functions, Own);

impl Library {
    fn of(api: Api) -> Outcome<&'static Self> {
        static LOADED: [OnceLock<Outcome<Library>>; 2] = [const { OnceLock::new() }; 2];
        LOADED[usize::from(api == Api::Hip)]
            .get_or_init(|| Self::load(api))
            .as_ref()
            .map_err(String::clone)
    }

    fn load(api: Api) -> Outcome<Self> {
        // SAFETY: as in `Functions::find`.
        unsafe {
            if api == Api::Cuda {
                let it = load(
                    &["libcuda.so.1", "nvcuda.dll"],
                    "Install NVIDIA's driver, or in a container pass the GPU through.",
                )?;
                let own = Own::Cuda {
                    current: function(it, "cuCtxGetCurrent")?,
                    set_current: function(it, "cuCtxSetCurrent")?,
                    enable_peer: function(it, "cuCtxEnablePeerAccess")?,
                    primary: function(it, "cuDevicePrimaryCtxRetain")?,
                    error_name: function(it, "cuGetErrorName")?,
                };
                return Ok(Self(Functions::find(api, it)?, own));
            }
            let names = [
                "libamdhip64.so",
                "libamdhip64.so.7",
                "libamdhip64.so.6",
                "libamdhip64.so.5",
            ];
            let it = load(
                &names,
                "Install ROCm's HIP runtime, and put its folder on LD_LIBRARY_PATH.",
            )?;
            let own = Own::Hip {
                current: function(it, "hipGetDevice")?,
                set_current: function(it, "hipSetDevice")?,
                enable_peer: function(it, "hipDeviceEnablePeerAccess")?,
                error_name: function(it, "hipGetErrorName")?,
                forget_error: function(it, "hipGetLastError")?,
            };
            Ok(Self(Functions::find(api, it)?, own))
        }
    }

    /// `what` follows "cannot".
    fn check(&self, code: c_int, what: &str) -> Outcome {
        if code == 0 {
            return Ok(());
        }
        let mut name = std::ptr::null();
        // SAFETY: see the module. A name is a constant string, or null.
        let name = unsafe {
            match self.1 {
                Own::Cuda { error_name, .. } => drop(error_name(code, &raw mut name)),
                Own::Hip {
                    error_name,
                    forget_error,
                    ..
                } => (name, _) = (error_name(code), forget_error()),
            }
            if name.is_null() {
                c"error"
            } else {
                CStr::from_ptr(name)
            }
        };
        Err(format!(
            "the {} driver cannot {what}: {} ({code}).",
            self.0.api,
            name.to_string_lossy()
        ))
    }

    fn current(&self) -> Outcome<Handle> {
        let (mut context, mut device) = (0, 0);
        // SAFETY: see the module.
        let code = unsafe {
            match self.1 {
                Own::Cuda { current, .. } => current(&raw mut context),
                Own::Hip { current, .. } => current(&raw mut device),
            }
        };
        self.check(code, "find the current context")
            .map(|()| context | device as usize)
    }

    /// # Safety
    /// The context is live, or null.
    unsafe fn set_current(&self, context: Handle) -> Outcome {
        // SAFETY: the caller's promise.
        let code = unsafe {
            match self.1 {
                Own::Cuda { set_current, .. } => set_current(context),
                Own::Hip { set_current, .. } => set_current(context as c_int),
            }
        };
        self.check(code, "use that context or device")
    }

    /// It needs no current context, and takes any address.
    fn ask(&self, address: Handle, attribute: Attribute) -> Result<usize, c_int> {
        // Some are narrower, and fill its low bytes.
        let mut value = 0_u64;
        // SAFETY: see the module.
        let code =
            unsafe { (self.0.attribute)((&raw mut value).cast(), attribute as c_int, address) };
        self.check(code, "")
            .map(|()| value as usize)
            .map_err(|_| code)
    }

    fn attribute(&self, address: Handle, attribute: Attribute) -> Option<usize> {
        self.ask(address, attribute).ok()
    }
}

pub(super) fn choose(api: Api, nth: usize) -> Outcome<Identity> {
    let library = Library::of(api)?;
    let (mut count, mut device, mut context) = (0, 0, 0);
    let advice = |problem| {
        let (tool, variable) = if api == Api::Cuda {
            ("nvidia-smi", "CUDA")
        } else {
            ("rocminfo", "HIP")
        };
        format!(
            "{problem} Install a driver under which {tool} shows a GPU, and check {variable}_VISIBLE_DEVICES."
        )
    };
    // SAFETY: see the module.
    unsafe {
        library
            .check((library.0.init)(0), "start")
            .map_err(advice)?;
        library
            .check((library.0.device_count)(&raw mut count), "find a device")
            .map_err(advice)?;
        let ordinal = nth
            .checked_rem(count as usize)
            .ok_or_else(|| advice("there is no device.".into()))?;
        match library.1 {
            Own::Hip { .. } => context = ordinal,
            // It is never released, since the program's own calls may have come to depend on it.
            Own::Cuda { primary, .. } => {
                library.check(
                    (library.0.device)(&raw mut device, ordinal as c_int),
                    "find a device",
                )?;
                library.check(primary(&raw mut context, device), "make a context")?;
            }
        }
    }
    Ok(Identity {
        api,
        context,
        device: 0,
    })
}

pub(super) fn identify(api: Api, context: Option<Handle>) -> Outcome<Identity> {
    match context.map_or_else(|| Library::of(api)?.current(), Ok)? {
        0 if api == Api::Cuda => Err("no CUDA context is current on this thread.".into()),
        context => Ok(Identity {
            api,
            context,
            device: 0,
        }),
    }
}

pub(super) struct Cuda {
    library: &'static Library,
    identity: Identity,
    name: String,
    module: Handle,
    entries: [Handle; WORDS.len()],
    /// An allocation, and the number that no other will have. It goes with the context, and asking for it is safe
    /// where using a stale handle would crash.
    canary: (Handle, Option<usize>),
}

impl Cuda {
    /// # Safety
    /// The context is live.
    pub(super) unsafe fn open(identity: Identity) -> Outcome<Self> {
        let library = Library::of(identity.api)?;
        let mut it = Self {
            library,
            identity,
            name: String::new(),
            module: 0,
            entries: [0; WORDS.len()],
            canary: (0, None),
        };
        let canary = it.allocate(1)?;
        it.canary = (canary, library.attribute(canary, Attribute::BufferId));
        let image = match identity.api {
            Api::Hip => it.in_context(|| hiprtc::compile(library.0.library))??,
            _ => concat!(include_str!("../kernel.ptx"), "\0").into(),
        };
        let (mut module, mut entries, mut name, mut device) = (0, it.entries, [0_u8; 256], 0);
        let ordinal = library
            .attribute(canary, Attribute::DeviceOrdinal)
            .unwrap_or(0) as c_int;
        // SAFETY: see the module. The name keeps its last zero.
        unsafe {
            it.call("load mdmp's kernel", |f| {
                (f.load)(&raw mut module, image.as_ptr())
            })?;
            it.module = module;
            for (entry, word) in entries.iter_mut().zip(WORDS) {
                let name = CString::new(format!("mdmp_copy{word}")).expect("it has no zero");
                it.call("find mdmp's kernel", |f| {
                    (f.entry)(entry, module, name.as_ptr())
                })?;
            }
            it.call("find a device", |f| (f.device)(&raw mut device, ordinal))?;
            it.call("name the device", |f| {
                (f.device_name)(name.as_mut_ptr().cast(), 255, device)
            })?;
        }
        it.entries = entries;
        it.name = CStr::from_bytes_until_nul(&name)
            .unwrap_or_default()
            .to_string_lossy()
            .into();
        Ok(it)
    }

    fn in_context<R>(&self, work: impl FnOnce() -> R) -> Outcome<R> {
        let former = self.library.current()?;
        if former == self.identity.context {
            return Ok(work());
        }
        // SAFETY: the program keeps this context while it is used, and the other was current.
        unsafe {
            self.library.set_current(self.identity.context)?;
            let result = work();
            self.library.set_current(former).map(|()| result)
        }
    }

    fn call(&self, what: &str, call: impl FnOnce(&Functions) -> c_int) -> Outcome {
        self.library
            .check(self.in_context(|| call(&self.library.0))?, what)
    }

    /// For a call that makes a handle.
    fn make(
        &self,
        what: &str,
        call: impl FnOnce(&Functions, *mut Handle) -> c_int,
    ) -> Outcome<Handle> {
        let mut made = 0;
        self.call(what, |f| call(f, &raw mut made)).map(|()| made)
    }

    /// For one that undoes something, unless the end of the context has.
    fn release(&self, call: impl FnOnce(&Functions) -> c_int) {
        if self.is_alive() {
            // A drop has nobody to tell, and the next use of the device will fail too.
            drop(self.call("", call));
        }
    }
}

impl Drop for Cuda {
    fn drop(&mut self) {
        // SAFETY: see the module. Nothing can launch the kernel any more, and `release` checks the context.
        self.release(|f| unsafe {
            (f.synchronize)();
            if self.module != 0 {
                (f.unload)(self.module);
            }
            (f.free)(self.canary.0)
        });
    }
}

impl Driver for Cuda {
    fn identity(&self) -> Identity {
        self.identity
    }

    fn name(&self) -> &str {
        &self.name
    }

    fn is_alive(&self) -> bool {
        let (canary, number) = self.canary;
        number.is_some() && self.library.attribute(canary, Attribute::BufferId) == number
    }

    fn make_current(&self) {
        if self.library.current() != Ok(self.identity.context) && self.is_alive() {
            // SAFETY: it is live.
            drop(unsafe { self.library.set_current(self.identity.context) });
        }
    }

    fn allocate(&self, bytes: usize) -> Outcome<Handle> {
        // SAFETY: see the module.
        self.make(&format!("allocate {bytes} bytes"), |f, made| unsafe {
            (f.allocate)(made, bytes)
        })
    }

    unsafe fn free(&self, memory: Handle) {
        // SAFETY: see the module. The drivers do not promise that freeing waits for a kernel.
        self.release(|f| unsafe { (f.synchronize)() | (f.free)(memory) });
    }

    fn is_on_a_device(&self, address: Handle) -> bool {
        // HIP has renumbered its types of memory, so the canary says which is the device's.
        match self.library.ask(address, Attribute::MemoryType) {
            Ok(kind) => {
                Some(kind) == self.library.attribute(self.canary.0, Attribute::MemoryType)
                    || self.library.attribute(address, Attribute::IsManaged) == Some(1)
            }
            // Its next use will then report the fault, where the host would crash on it.
            Err(code) => code >= FIRST_FAULT,
        }
    }

    fn enable_peer(&self, other: Identity) {
        // SAFETY: see the module. If it fails, copies go through the host.
        drop(self.call("", |_| unsafe {
            match self.library.1 {
                Own::Cuda { enable_peer, .. } => enable_peer(other.context, 0),
                Own::Hip { enable_peer, .. } => enable_peer(other.context as c_int, 0),
            }
        }));
    }

    unsafe fn admit(&self, memory: Handle, bytes: usize) -> Outcome {
        let ask = |attribute| self.library.attribute(memory, attribute);
        if !self.is_on_a_device(memory) {
            return Err(format!(
                "{memory:#x} is a host pointer, or has been freed. It must point to device memory."
            ));
        }
        let (theirs, ours) = (
            ask(Attribute::DeviceOrdinal),
            self.library
                .attribute(self.canary.0, Attribute::DeviceOrdinal),
        );
        let is_managed = ask(Attribute::IsManaged) == Some(1);
        if let (Some(theirs), Some(ours)) = (theirs, ours)
            && theirs != ours
            && !is_managed
        {
            return Err(format!(
                "{memory:#x} is on another device: number {theirs}, not {ours}."
            ));
        }
        // Memory from a pool has no context.
        if self.identity.api == Api::Cuda
            && !is_managed
            && ask(Attribute::Context).is_some_and(|it| ![0, self.identity.context].contains(&it))
        {
            return Err(format!("{memory:#x} belongs to another context."));
        }
        match ask(Attribute::RangeStart)
            .zip(ask(Attribute::RangeSize))
            .map(|(start, size)| (start + size).saturating_sub(memory))
        {
            // HIP gives the size in 32 bits, and none for memory that it did not allocate.
            Some(room) if room < bytes && self.identity.api == Api::Cuda => Err(format!(
                "{memory:#x} has room for {room} bytes, not {bytes}."
            )),
            _ => Ok(()),
        }
    }

    unsafe fn pin(&self, host: *mut u8, bytes: usize) -> bool {
        // SAFETY: see the module.
        self.call("", |f| unsafe { (f.pin)(host, bytes, PORTABLE) })
            .is_ok()
    }

    unsafe fn unpin(&self, host: *mut u8) {
        // SAFETY: see the module.
        self.release(|f| unsafe { (f.unpin)(host) });
    }

    unsafe fn export(&self, memory: Handle) -> Option<IpcHandle> {
        let mut handle = IpcMemHandle([0; 8]);
        // SAFETY: see the module.
        self.call("", |f| unsafe { (f.export)(&raw mut handle, memory) })
            .ok()?;
        Some(handle.0)
    }

    fn import(&self, handle: IpcHandle) -> Option<Handle> {
        // SAFETY: see the module. The driver checks the handle.
        self.make("", |f, made| unsafe {
            (f.import)(made, IpcMemHandle(handle), LAZY_PEER_ACCESS)
        })
        .ok()
    }

    unsafe fn close(&self, imported: Handle) {
        // SAFETY: see the module.
        self.release(|f| unsafe { (f.synchronize)() | (f.close)(imported) });
    }

    fn new_stream(&self) -> Outcome<Handle> {
        // SAFETY: see the module.
        self.make("make a stream", |f, made| unsafe {
            (f.new_stream)(made, NON_BLOCKING)
        })
    }

    unsafe fn drop_stream(&self, stream: Handle) {
        // SAFETY: see the module.
        self.release(|f| unsafe { (f.drop_stream)(stream) });
    }

    unsafe fn copy(&self, stream: Handle, to: End, from: End, bytes: usize) -> Outcome {
        // SAFETY: see the module.
        self.call("copy", |f| unsafe {
            match (to, from) {
                (End::Device(to, at), End::Host(from)) => (f.upload)(to + at, from, bytes, stream),
                (End::Host(to), End::Device(from, at)) => {
                    (f.download)(to, from + at, bytes, stream)
                }
                (End::Device(to, a), End::Device(from, b)) => {
                    (f.copy)(to + a, from + b, bytes, stream)
                }
                (End::Host(_), End::Host(_)) => unreachable!("one side is the device"),
            }
        })
    }

    unsafe fn zero(&self, stream: Handle, memory: Handle, bytes: usize) -> Outcome {
        // SAFETY: see the module.
        self.call("clear memory", |f| unsafe {
            (f.fill)(memory, 0, bytes, stream)
        })
    }

    unsafe fn launch(
        &self,
        stream: Handle,
        nth: usize,
        blocks: [usize; 2],
        arguments: &[Argument],
    ) -> Outcome {
        let value = |&argument| match argument {
            Argument::Memory(address) => address as u64,
            Argument::Number(number) => number,
        };
        let mut values: Vec<u64> = arguments.iter().map(value).collect();
        let mut pointers: Vec<*mut u64> = values.iter_mut().map(std::ptr::from_mut).collect();
        let ([x, y], threads) = (blocks.map(|it| it as c_uint), THREADS as c_uint);
        // SAFETY: see the module.
        self.call("launch a kernel", |f| unsafe {
            (f.launch)(
                self.entries[nth],
                x,
                y,
                1,
                threads,
                1,
                1,
                0,
                stream,
                pointers.as_mut_ptr(),
                null_mut(),
            )
        })
    }

    unsafe fn record(&self, stream: Handle) -> Outcome<Handle> {
        // SAFETY: see the module.
        unsafe {
            let event = self.make("make an event", |f, made| (f.new_event)(made, NO_TIMING))?;
            let recorded = self.call("record an event", |f| (f.record)(event, stream));
            recorded
                .map(|()| event)
                .inspect_err(|_| self.drop_event(event))
        }
    }

    unsafe fn has_happened(&self, event: Handle) -> Outcome<bool> {
        // SAFETY: see the module.
        match self.in_context(|| unsafe { (self.library.0.query)(event) })? {
            NOT_READY => Ok(false),
            code => self.library.check(code, "complete its work").map(|()| true),
        }
    }

    unsafe fn wait(&self, event: Handle) -> Outcome {
        // SAFETY: see the module.
        self.call("complete its work", |f| unsafe { (f.wait)(event) })
    }

    unsafe fn drop_event(&self, event: Handle) {
        // SAFETY: see the module.
        self.release(|f| unsafe { (f.drop_event)(event) });
    }
}
