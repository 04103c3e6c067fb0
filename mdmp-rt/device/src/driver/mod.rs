//! What mdmp needs of a GPU's driver. Each is loaded when it is first used.

mod cuda;
mod hiprtc;
#[cfg(feature = "opencl")]
mod opencl;

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

/// The error is a whole sentence.
pub type Outcome<T = ()> = Result<T, String>;

/// A driver's name for a context, a stream, an event or an allocation.
pub(crate) type Handle = usize;
/// Names an allocation to another process.
pub(crate) type IpcHandle = [u64; 8];

/// An interface to GPUs. It parses from `cuda`, `hip` or `opencl`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Api {
    /// NVIDIA's.
    Cuda,
    /// AMD's.
    Hip,
    /// Any device that has OpenCL 1.2.
    OpenCl,
}

impl fmt::Display for Api {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Cuda => "cuda",
            Self::Hip => "hip",
            Self::OpenCl => "opencl",
        })
    }
}

impl FromStr for Api {
    type Err = String;

    fn from_str(text: &str) -> Outcome<Self> {
        let mut all = [Self::Cuda, Self::Hip, Self::OpenCl].into_iter();
        all.find(|it| it.to_string().eq_ignore_ascii_case(text.trim()))
            .ok_or_else(|| format!("{text:?} is not cuda, hip or opencl."))
    }
}

/// One side of a copy.
#[derive(Clone, Copy)]
pub(crate) enum End {
    Host(*mut u8),
    /// An allocation, and an offset in bytes.
    Device(Handle, usize),
}

#[derive(Clone, Copy)]
pub(crate) enum Argument {
    Memory(Handle),
    Number(u64),
}

/// Names a context. Equal ones can use each other's memory and streams.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Identity {
    pub(crate) api: Api,
    /// For HIP, the number of the device.
    pub(crate) context: Handle,
    /// For OpenCL, whose contexts may have several.
    pub(crate) device: Handle,
}

/// One context, with the kernel loaded. Any thread may call it, whichever context is current there.
///
/// # Safety
/// The `unsafe` methods take handles that are live and this context's, and ranges that lie inside their memory. Host
/// memory must be left alone until the stream has passed its copy.
pub(crate) trait Driver: Send + Sync {
    fn identity(&self) -> Identity;
    /// The model of the device.
    fn name(&self) -> &str;
    /// False once the program has destroyed the context, and with it all that was made in it.
    fn is_alive(&self) -> bool {
        true
    }
    /// Leaves it current on this thread.
    fn make_current(&self) {}

    fn allocate(&self, bytes: usize) -> Outcome<Handle>;
    /// It may first wait for the whole device.
    unsafe fn free(&self, memory: Handle);
    /// Whether it is some device's memory.
    fn is_on_a_device(&self, _address: Handle) -> bool {
        true
    }
    /// Checks that the program's memory is this device's, and is that long.
    unsafe fn admit(&self, memory: Handle, bytes: usize) -> Outcome;
    /// Lets its copies go straight to the memory of another context, which is live.
    fn enable_peer(&self, _other: Identity) {}
    /// Says whether it could.
    unsafe fn pin(&self, _host: *mut u8, _bytes: usize) -> bool {
        false
    }
    unsafe fn unpin(&self, _host: *mut u8) {}
    unsafe fn export(&self, _memory: Handle) -> Option<IpcHandle> {
        None
    }
    fn import(&self, _handle: IpcHandle) -> Option<Handle> {
        None
    }
    unsafe fn close(&self, _imported: Handle) {}

    /// One that waits for no other.
    fn new_stream(&self) -> Outcome<Handle>;
    unsafe fn drop_stream(&self, stream: Handle);
    unsafe fn copy(&self, stream: Handle, to: End, from: End, bytes: usize) -> Outcome;
    unsafe fn zero(&self, stream: Handle, memory: Handle, bytes: usize) -> Outcome;
    /// Runs the entry of the kernel for the nth of the words.
    unsafe fn launch(
        &self,
        stream: Handle,
        nth: usize,
        blocks: [usize; 2],
        arguments: &[Argument],
    ) -> Outcome;

    /// A new event, which happens once the stream has done all that it has now.
    unsafe fn record(&self, stream: Handle) -> Outcome<Handle>;
    unsafe fn has_happened(&self, event: Handle) -> Outcome<bool>;
    unsafe fn wait(&self, event: Handle) -> Outcome;
    unsafe fn drop_event(&self, event: Handle);
}

#[cfg(not(feature = "opencl"))]
const NO_OPENCL: &str = "this program was built without mdmp's feature `opencl`.";

/// The context of the nth of the node's devices, counting round and round.
pub(crate) fn choose(api: Api, nth: usize) -> Outcome<Identity> {
    match api {
        Api::Cuda | Api::Hip => cuda::choose(api, nth),
        #[cfg(feature = "opencl")]
        Api::OpenCl => opencl::choose(nth),
        #[cfg(not(feature = "opencl"))]
        Api::OpenCl => Err(NO_OPENCL.into()),
    }
}

/// The context of the program's stream. For CUDA and HIP, `None` is the current one.
///
/// # Safety
/// The handles are live.
pub(crate) unsafe fn identify(
    api: Api,
    context: Option<Handle>,
    _stream: Handle,
) -> Outcome<Identity> {
    match api {
        Api::Cuda | Api::Hip => cuda::identify(api, context),
        #[cfg(feature = "opencl")]
        // SAFETY: the caller's promise.
        Api::OpenCl => unsafe { opencl::identify(context, _stream) },
        #[cfg(not(feature = "opencl"))]
        Api::OpenCl => Err(NO_OPENCL.into()),
    }
}

/// # Safety
/// The context is live.
pub(crate) unsafe fn open(identity: Identity) -> Outcome<Arc<dyn Driver>> {
    // SAFETY: the caller's promise.
    unsafe {
        match identity.api {
            Api::Cuda | Api::Hip => Ok(Arc::new(cuda::Cuda::open(identity)?)),
            #[cfg(feature = "opencl")]
            Api::OpenCl => Ok(Arc::new(opencl::OpenCl::open(identity)?)),
            #[cfg(not(feature = "opencl"))]
            Api::OpenCl => Err(NO_OPENCL.into()),
        }
    }
}

/// The one of these libraries that the program has loaded, or else the first that loads. It stays loaded.
fn load(names: &[&str], advice: &str) -> Outcome<&'static libloading::Library> {
    // SAFETY: these are the makers' own libraries, which may be loaded at any time.
    let library = unsafe {
        // Another version would know none of the program's streams.
        #[cfg(target_os = "linux")]
        let loaded = names.iter().find_map(|&name| {
            use libloading::os::unix::{Library, RTLD_LAZY};
            const RTLD_NOLOAD: i32 = 4;
            Library::open(Some(name), RTLD_LAZY | RTLD_NOLOAD)
                .ok()
                .map(Into::into)
        });
        #[cfg(not(target_os = "linux"))]
        let loaded = None;
        loaded.or_else(|| {
            names
                .iter()
                .find_map(|&name| libloading::Library::new(name).ok())
        })
    };
    Ok(Box::leak(Box::new(library.ok_or_else(|| {
        format!("{} cannot be loaded. {advice}", names[0])
    })?)))
}

/// # Safety
/// The function has the type `F`.
unsafe fn function<F: Copy>(library: &'static libloading::Library, name: &str) -> Outcome<F> {
    // SAFETY: the caller's promise.
    let found = unsafe { library.get::<F>(name) };
    found
        .map(|it| *it)
        .map_err(|_| format!("the driver has no {name}. Install a later one."))
}
