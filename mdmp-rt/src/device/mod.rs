//! GPUs, as the program sees them. `mdmp-device` has the drivers, and `plan/device/` runs exchanges.

#[allow(unsafe_code)]
mod raw;
mod slice;

use std::ffi::c_void;
use std::fmt;

pub use mdmp_device::{Api, Transport};
use mdmp_device::{Outcome, Stream};
use mdmp_engine::Label;
pub use raw::is_on_a_device;
pub use slice::{DeviceSlice, DeviceView, lasting_input, lasting_output};

use crate::comm::{Comm, Facts};
use crate::element::Element;
use crate::error::{Result, refusal};

/// A GPU's context, and one stream of it on which mdmp orders its work.
///
/// Take the program's own with [`cuda`](Self::cuda), [`hip`](Self::hip) or [`opencl`](Self::opencl), or let
/// [`for_rank`](Self::for_rank) choose one. A clone is another handle on the same stream.
#[derive(Clone)]
pub struct Device {
    pub(crate) stream: Stream,
    pub(crate) transport: Transport,
}

fn require_feature(api: Api) -> Outcome {
    let built = [
        (Api::Cuda, cfg!(feature = "cuda")),
        (Api::Hip, cfg!(feature = "hip")),
        (Api::OpenCl, cfg!(feature = "opencl")),
    ];
    (built.contains(&(api, true)).then_some(()))
        .ok_or_else(|| format!("this program was built without mdmp's feature `{api}`."))
}

fn transport_from_env() -> Outcome<Transport> {
    let text = std::env::var_os("MDMP_DEVICE_TRANSPORT").unwrap_or_default();
    match &*text.to_string_lossy().trim().to_lowercase() {
        "" | "staged" => Ok(Transport::Staged),
        "peer" => Ok(Transport::Peer),
        "mpi" => Ok(Transport::Mpi),
        _ => Err(format!(
            "MDMP_DEVICE_TRANSPORT is {text:?}, but must be staged, peer or mpi."
        )),
    }
}

impl Device {
    fn new(api: Api, stream: impl FnOnce() -> Outcome<Stream>) -> Outcome<Self> {
        require_feature(api)?;
        Ok(Self {
            transport: transport_from_env()?,
            stream: stream()?,
        })
    }

    /// Chooses a device by this rank's place on its node, and makes a stream there. Every rank must call it.
    ///
    /// Ranks share devices if there are too few. For CUDA it takes the primary context, and for CUDA and HIP it makes
    /// the device current on this thread. OpenCL falls back on a device that is no GPU.
    ///
    /// # Errors
    /// The same on every rank, if one has no such driver or device. It says what to install.
    #[track_caller]
    pub fn for_rank(comm: &Comm, api: Api) -> Result<Self> {
        let place = comm.split_shared().rank();
        let device = Self::new(api, || Stream::on_device(api, place));
        let device = device.map_err(|problem| format!("on rank {}, {problem}", comm.rank()));
        comm.agree_on(Label::here("Device::for_rank"), &Facts::default(), device)
    }

    /// The same stream, for plans whose data is to travel this way. The default is that of `MDMP_DEVICE_TRANSPORT`.
    #[must_use]
    pub fn via(&self, transport: Transport) -> Self {
        Self {
            transport,
            ..self.clone()
        }
    }

    /// Its interface.
    #[must_use]
    pub fn api(&self) -> Api {
        self.stream.api()
    }

    /// The model of the GPU.
    #[must_use]
    pub fn name(&self) -> &str {
        self.stream.device_name()
    }

    /// The `CUcontext` or the `cl_context`. For HIP, it is null.
    #[must_use]
    pub fn context(&self) -> *mut c_void {
        match self.api() {
            Api::Hip => std::ptr::null_mut(),
            _ => std::ptr::with_exposed_provenance_mut(self.stream.handles()[0]),
        }
    }

    /// The `CUstream`, `hipStream_t` or `cl_command_queue`, on which to launch the program's kernels.
    #[must_use]
    pub fn stream(&self) -> *mut c_void {
        std::ptr::with_exposed_provenance_mut(self.stream.handles()[1])
    }

    /// Waits for all that its stream has been given.
    ///
    /// # Errors
    /// If that work has failed.
    #[track_caller]
    pub fn synchronize(&self) -> Result<()> {
        named("synchronize", self.stream.synchronize())
    }

    /// Allocates a slice whose bytes are all zero.
    ///
    /// # Errors
    /// If the device has no room.
    #[track_caller]
    pub fn zeros<T: Element>(&self, len: usize) -> Result<DeviceSlice<'static, T>> {
        let span = slice::bytes::<T>(len).and_then(|bytes| self.stream.zeros(bytes));
        Ok(DeviceSlice::new(&self.stream, named("zeros", span)?))
    }

    /// Allocates a copy of `values`. It waits for the stream.
    ///
    /// # Errors
    /// If the device has no room.
    #[track_caller]
    pub fn upload<T: Element>(&self, values: &[T]) -> Result<DeviceSlice<'static, T>> {
        let span = self.stream.allocate(size_of_val(values));
        let mut slice = DeviceSlice::new(&self.stream, named("upload", span)?);
        slice.copy_from_slice(values);
        Ok(slice)
    }
}

#[track_caller]
fn named<T>(call: &'static str, outcome: Outcome<T>) -> Result<T> {
    let label = Label::here(call);
    outcome.map_err(|problem| refusal(label, problem))
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Device");
        fields.field("api", &self.api()).field("name", &self.name());
        fields
            .field("transport", &self.transport)
            .finish_non_exhaustive()
    }
}
