//! `Sum`, `Min` and `Max` of other crates' vectors, number by number.

use super::{Builtin, Max, Min, Operator, Sum};

/// `$vector` is an element with the scalars of `$array`.
macro_rules! by_number {
    ($generics:tt $vector:ty as $array:ty, $to:expr, $from:expr) => {
        by_number!(@ Sum $generics $vector as $array, $to, $from);
        by_number!(@ Min $generics $vector as $array, $to, $from);
        by_number!(@ Max $generics $vector as $array, $to, $from);
    };
    (@ $op:ident [$($generics:tt)*] $vector:ty as $array:ty, $to:expr, $from:expr) => {
        impl<$($generics)*> Operator<$vector> for $op {
            #[inline]
            fn apply(&self, a: $vector, b: $vector) -> $vector {
                let [a, b]: [$array; 2] = [a, b].map($to);
                $from(<Self as Operator<$array>>::apply(self, a, b))
            }

            const BUILTIN: Option<Builtin<$vector>> = Builtin::like(<Self as Operator<$array>>::BUILTIN);
        }
    };
}

#[cfg(feature = "glam")]
macro_rules! glam_vectors {
    ($($number:ident: $($vector:ident $len:literal)*;)*) => {$($(
        by_number!([] glam::$vector as [$number; $len], Into::into, glam::$vector::from_array);
    )*)*};
}

#[cfg(feature = "glam")]
glam_vectors! {
    f32: Vec2 2 Vec3 3 Vec4 4;
    f64: DVec2 2 DVec3 3 DVec4 4;
    i32: IVec2 2 IVec3 3 IVec4 4;
    u32: UVec2 2 UVec3 3 UVec4 4;
    i64: I64Vec2 2 I64Vec3 3 I64Vec4 4;
    u64: U64Vec2 2 U64Vec3 3 U64Vec4 4;
}

#[cfg(feature = "nalgebra")]
macro_rules! nalgebra_matrices {
    ($($number:ident)*) => {$(
        by_number!(
            [const R: usize, const C: usize] nalgebra::SMatrix<$number, R, C> as [[$number; R]; C],
            |it| it.data.0,
            |numbers| nalgebra::SMatrix::from_data(nalgebra::ArrayStorage(numbers))
        );
    )*};
}

#[cfg(feature = "nalgebra")]
nalgebra_matrices!(f32 f64 i32 u32 i64 u64 isize usize);
