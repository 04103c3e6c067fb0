//! Other crates' types as elements.

#[cfg(feature = "bytemuck")]
pub use plain::Plain;

/// The format of a matrix that is stored column by column, with its rows as the first axis.
#[cfg(any(feature = "glam", feature = "nalgebra"))]
const fn matrix<T: super::Element, const R: usize, const C: usize>() -> super::Format {
    use super::Format::Array;
    let row = &const {
        Array {
            item: &T::FORMAT,
            len: C,
            stride: R * size_of::<T>(),
        }
    };
    Array {
        item: if C == 1 { &T::FORMAT } else { row },
        len: R,
        stride: size_of::<T>(),
    }
}

// glam documents each of these as its numbers in order, with no gaps.
#[cfg(feature = "glam")]
mod glam {
    use glam::{
        DMat2, DMat3, DMat4, DQuat, DVec2, DVec3, DVec4, I64Vec2, I64Vec3, I64Vec4, IVec2, IVec3,
        IVec4, Mat2, Mat3, Mat4, Quat, U64Vec2, U64Vec3, U64Vec4, UVec2, UVec3, UVec4, Vec2, Vec3,
        Vec3A, Vec4,
    };

    use super::super::{Element, Format, like};
    use super::matrix;

    macro_rules! vectors {
        ($($number:ident: $two:ident $three:ident $four:ident;)*) => {$(
            like! { [] $two as [$number; 2]; [] $three as [$number; 3]; [] $four as [$number; 4]; }
        )*};
    }
    vectors! {
        f32: Vec2 Vec3 Vec4;
        f64: DVec2 DVec3 DVec4;
        i32: IVec2 IVec3 IVec4;
        u32: UVec2 UVec3 UVec4;
        i64: I64Vec2 I64Vec3 I64Vec4;
        u64: U64Vec2 U64Vec3 U64Vec4;
    }
    like! {
        // Its fourth number is padding, so it is a scalar of its own.
        [] Vec3A as ([f32; 4],), <[f32; 3]>::FORMAT;
        [] Quat as [f32; 4];
        [] DQuat as [f64; 4];
        [] Mat2 as [f32; 4], matrix::<f32, 2, 2>();
        [] Mat3 as [f32; 9], matrix::<f32, 3, 3>();
        [] Mat4 as [f32; 16], matrix::<f32, 4, 4>();
        [] DMat2 as [f64; 4], matrix::<f64, 2, 2>();
        [] DMat3 as [f64; 9], matrix::<f64, 3, 3>();
        [] DMat4 as [f64; 16], matrix::<f64, 4, 4>();
    }
}

// Each of these is `repr(C)` or transparent, round one array.
#[cfg(feature = "nalgebra")]
mod nalgebra {
    use nalgebra::{Point, Quaternion, SMatrix, Scalar, Unit};

    use super::super::{Element, Format, like};
    use super::matrix;

    like! {
        [T: Element, const R: usize, const C: usize] SMatrix<T, R, C> as [[T; R]; C], matrix::<T, R, C>();
        [T: Element + Scalar, const D: usize] Point<T, D> as [T; D];
        [T: Element] Quaternion<T> as [T; 4];
        [T: Element] Unit<T> as T;
    }
}

#[cfg(feature = "bytemuck")]
mod plain {
    use std::ops::{Deref, DerefMut};

    use bytemuck::{Pod, TransparentWrapper};
    use mdmp_engine::fingerprint;

    use super::super::Element;

    /// Makes an element of any crate's type that is `bytemuck::Pod`.
    ///
    /// Use it for a field of a derived struct. `Plain::wrap_slice` and its kin, from `bytemuck::TransparentWrapper`,
    /// make a buffer of such values with no copy. Messages of it are checked only by size and alignment.
    #[derive(Clone, Copy, Debug, Default, PartialEq)]
    #[repr(transparent)]
    pub struct Plain<T>(pub T);

    // SAFETY: it is transparent.
    unsafe impl<T> TransparentWrapper<T> for Plain<T> {}

    // SAFETY: every bit pattern is a value of a `Pod`, which holds no pointer.
    unsafe impl<T: Pod + Send + Sync> Element for Plain<T> {
        type Scalar = Self;
        const FINGERPRINT: u32 =
            fingerprint("Plain", &[size_of::<T>() as u32, align_of::<T>() as u32]);
        const CHECKED: bool = false;
    }

    impl<T> Deref for Plain<T> {
        type Target = T;
        fn deref(&self) -> &T {
            &self.0
        }
    }

    impl<T> DerefMut for Plain<T> {
        fn deref_mut(&mut self) -> &mut T {
            &mut self.0
        }
    }
}
