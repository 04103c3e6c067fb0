//! Builds the program's own kernel, and launches it on the stream that mdmp uses. A real code needs one of the three files.

mod cuda;
mod hip;
mod opencl;

use std::error::Error;
use std::ffi::c_void;
use std::ops::Range;

use mdmp::device::{Api, Device, DeviceSlice};
use mdmp::grid::Layout;

type Result<T> = std::result::Result<T, Box<dyn Error>>;
/// Starts this many blocks of threads, with a pointer to each argument. The caller vouches for those.
type Launch = Box<dyn Fn(u32, &mut [*mut c_void]) -> Result<()>>;

const THREADS: u32 = 128;
const SOURCE: &str = include_str!("../stencil.h");
/// What the source needs in CUDA and in HIP.
const PRELUDE: &str = "#define KERNEL extern \"C\" __global__\n#define GLOBAL\n#define CELL ((size_t)blockIdx.x * blockDim.x + threadIdx.x)\n";

pub struct Kernel(Launch);

impl Kernel {
    pub fn build(gpu: &Device) -> Result<Self> {
        let build = match gpu.api() {
            Api::Cuda => cuda::build,
            Api::Hip => hip::build,
            _ => opencl::build,
        };
        build(gpu.clone()).map(Self)
    }

    /// Turns `v`, the field one step before `u`, into the field one step after, in one block.
    pub fn sweep(
        &self,
        grid: &Layout<3>,
        u: &DeviceSlice<f64>,
        v: &mut DeviceSlice<f64>,
        block: [Range<isize>; 3],
    ) {
        let (first, [di, dj, _]) = (
            grid.offset(block.clone().map(|it| it.start)),
            grid.strides(),
        );
        let [ni, nj, nk] = block.map(|it| it.len());
        let mut values = [
            u.as_ptr().addr(),
            v.as_mut_ptr().addr(),
            first,
            di,
            dj,
            ni,
            nj,
            nk,
        ];
        let mut arguments = values.each_mut().map(|it| std::ptr::from_mut(it).cast());
        (self.0)(
            (ni * nj * nk).div_ceil(THREADS as usize) as u32,
            &mut arguments,
        )
        .expect("the kernel starts");
    }
}
