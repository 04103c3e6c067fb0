//! The types that messages are made of.

mod foreign;
mod format;

use std::marker::PhantomData;

use mdmp_engine::memory::{Byte, bytes_of, copy, freeze, write};
use mdmp_engine::{Datatype, fingerprint};

#[cfg(feature = "bytemuck")]
pub use foreign::Plain;
pub use format::{Field, Format, Kind};

/// A value that can travel in a message.
///
/// Numbers, `bool`, `char`, `PhantomData`, arrays of elements and tuples of up to 12 are elements. So are other crates'
/// types, with the features `complex`, `glam`, `nalgebra` and `bytemuck`. `#[derive(mdmp::Element)]` makes one of a
/// `Copy` struct, or of an enum without fields.
///
/// # Safety
///
/// Implement this trait only through the derive: its items are not part of the public interface.
/// A value must mean the same in another process when copied byte for byte.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot travel in a message",
    label = "not an mdmp element",
    note = "elements are numbers, `bool`, `char`, arrays and tuples of elements, and `Copy` types with `#[derive(mdmp::Element)]`",
    note = "any serde value travels with the flag `object`, which needs the feature `serde`"
)]
pub unsafe trait Element: Copy + Send + Sync + 'static {
    /// What messages of this type are typed by: the innermost item of an array, or else `Self`.
    #[doc(hidden)]
    type Scalar: Element;
    /// How many scalars one value is.
    #[doc(hidden)]
    const SCALARS: usize = 1;
    #[doc(hidden)]
    const FINGERPRINT: u32;
    /// Whether some bit patterns are no value of the type.
    #[doc(hidden)]
    const CHECKED: bool;
    /// How many items a buffer that is one such value has: an array's length, or else one.
    #[doc(hidden)]
    const ITEMS: usize = 1;
    /// It must show every enum that the type holds.
    #[doc(hidden)]
    const FORMAT: Format = Format::Opaque;

    /// A type that is `CHECKED` must provide it.
    ///
    /// # Safety
    /// The pointer is to `size_of::<Self>()` bytes from a message, at any alignment.
    #[doc(hidden)]
    unsafe fn is_valid(_: *const Self) -> bool {
        !Self::CHECKED
    }
}

macro_rules! numbers {
    ($($kind:ident: $($number:ident)*;)*) => {$($(
        // SAFETY: every bit pattern is a number.
        unsafe impl Element for $number {
            type Scalar = Self;
            const FINGERPRINT: u32 = fingerprint(stringify!($number), &[]);
            const CHECKED: bool = false;
            const FORMAT: Format = Format::Number(Kind::$kind, size_of::<Self>());
        }
    )*)*};
}
numbers! {
    Unsigned: u8 u16 u32 u64 u128 usize;
    Signed: i8 i16 i32 i64 i128 isize;
    Float: f32 f64;
}

// SAFETY: `is_valid` admits only the two values.
unsafe impl Element for bool {
    type Scalar = Self;
    const FINGERPRINT: u32 = fingerprint("bool", &[]);
    const CHECKED: bool = true;
    const FORMAT: Format = Format::Number(Kind::Bool, 1);
    unsafe fn is_valid(raw: *const Self) -> bool {
        // SAFETY: the caller provides one byte.
        unsafe { raw.cast::<u8>().read() <= 1 }
    }
}

// SAFETY: `is_valid` admits only Unicode's scalar values.
unsafe impl Element for char {
    type Scalar = Self;
    const FINGERPRINT: u32 = fingerprint("char", &[]);
    const CHECKED: bool = true;
    const FORMAT: Format = Format::Number(Kind::Char, 4);
    unsafe fn is_valid(raw: *const Self) -> bool {
        // SAFETY: the caller provides four bytes.
        Self::from_u32(unsafe { raw.cast::<u32>().read_unaligned() }).is_some()
    }
}

// SAFETY: an array is its items with nothing between them.
unsafe impl<T: Element, const N: usize> Element for [T; N] {
    type Scalar = T::Scalar;
    const SCALARS: usize = N * T::SCALARS;
    const FINGERPRINT: u32 = fingerprint("[]", &[T::FINGERPRINT, N as u32]);
    const CHECKED: bool = T::CHECKED;
    const ITEMS: usize = N;
    const FORMAT: Format = Format::Array {
        item: &T::FORMAT,
        len: N,
        stride: size_of::<T>(),
    };
    unsafe fn is_valid(raw: *const Self) -> bool {
        // SAFETY: item `i` lies inside the array.
        !T::CHECKED || (0..N).all(|i| unsafe { T::is_valid(raw.cast::<T>().add(i)) })
    }
}

/// The tuple of the types in brackets, and those that go on with more and more of the rest.
macro_rules! tuples {
    ([$($first:tt)*] $next:ident $index:tt $($rest:tt)*) => {
        tuples!([$($first)*]);
        tuples!([$($first)* $next $index] $($rest)*);
    };
    ([$($item:ident $index:tt)*]) => {
        // SAFETY: a tuple is valid where all its fields are; the rest is padding.
        unsafe impl<$($item: Element),*> Element for ($($item,)*) {
            type Scalar = Self;
            const FINGERPRINT: u32 = fingerprint("(,)", &[$($item::FINGERPRINT),*]);
            const CHECKED: bool = false $(|| $item::CHECKED)*;
            const FORMAT: Format = Format::Record(&[$(Field {
                name: stringify!($index),
                offset: std::mem::offset_of!(Self, $index),
                format: &$item::FORMAT,
            }),*]);
            unsafe fn is_valid(_raw: *const Self) -> bool {
                // SAFETY: each field lies inside the tuple.
                true $(&& unsafe { $item::is_valid(&raw const (*_raw).$index) })*
            }
        }
    };
}
tuples!([] A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7 I 8 J 9 K 10 L 11);

/// A byte of a serialised value. It is a type of its own so that no other receive takes one.
#[derive(Clone, Copy)]
pub(crate) struct ObjectByte(pub(crate) u8);

// SAFETY: every bit pattern is a byte.
unsafe impl Element for ObjectByte {
    type Scalar = Self;
    const FINGERPRINT: u32 = fingerprint("object", &[]);
    const CHECKED: bool = false;
}

#[cfg(feature = "complex")]
// SAFETY: a complex number is its two parts.
unsafe impl<T: Element> Element for num_complex::Complex<T> {
    type Scalar = Self;
    const FINGERPRINT: u32 = fingerprint("Complex", &[T::FINGERPRINT]);
    const CHECKED: bool = T::CHECKED;
    const FORMAT: Format = match T::FORMAT {
        Format::Number(Kind::Float, size) => Format::Number(Kind::Complex, 2 * size),
        _ => <[T; 2]>::FORMAT,
    };
    unsafe fn is_valid(raw: *const Self) -> bool {
        // SAFETY: both fields lie inside the value.
        unsafe { T::is_valid(&raw const (*raw).re) && T::is_valid(&raw const (*raw).im) }
    }
}

/// Makes an element of a type that has the layout and the values of `$like`, which is one.
macro_rules! like {
    ($([$($generics:tt)*] $type:ty as $like:ty $(, $format:expr)?;)*) => {$(
        // SAFETY: the caller's promise.
        unsafe impl<$($generics)*> Element for $type {
            type Scalar = <$like as Element>::Scalar;
            const SCALARS: usize = {
                assert!(size_of::<Self>() == size_of::<$like>());
                <$like>::SCALARS
            };
            const FINGERPRINT: u32 = <$like>::FINGERPRINT;
            const CHECKED: bool = <$like>::CHECKED;
            const FORMAT: Format = [$($format,)? <$like>::FORMAT][0];
            unsafe fn is_valid(raw: *const Self) -> bool {
                // SAFETY: the two have the same size.
                unsafe { <$like>::is_valid(raw.cast()) }
            }
        }
    )*};
}
#[cfg(any(feature = "glam", feature = "nalgebra"))]
use like;

like! {
    [T: ?Sized + Send + Sync + 'static] PhantomData<T> as ();
}

/// Whether the bytes at `raw` are those of one of the variants. The derive calls it.
///
/// # Safety
/// As for [`Element::is_valid`], and `T` has no padding.
#[inline]
pub unsafe fn is_variant<T: Copy>(raw: *const T, variants: &[T]) -> bool {
    // SAFETY: the caller's promise.
    let bytes =
        |value: *const T| unsafe { std::slice::from_raw_parts(value.cast::<u8>(), size_of::<T>()) };
    variants.iter().any(|variant| bytes(variant) == bytes(raw))
}

/// Overwrites `bytes` with those of as many values.
pub fn store<T: Copy>(values: &[T], bytes: &mut [u8]) {
    write(bytes, bytes_of(values));
}

/// Turns zeros into values, which they are already unless `T` holds an enum that has no variant 0.
#[inline]
pub(crate) fn make_blank<T: Element>(zeros: &mut [u8]) {
    if T::CHECKED && size_of::<T>() > 0 {
        (zeros.chunks_exact_mut(size_of::<T>())).for_each(|it| T::FORMAT.make_blank(it));
    }
}

/// What the engine knows of the scalar that a `T` is made of.
#[inline]
pub(crate) fn datatype<T: Element>() -> &'static Datatype {
    const fn describe<S: Element>() -> Datatype {
        let counted =
            &const { Datatype::count_of(S::FINGERPRINT, size_of::<S>(), std::any::type_name::<S>) };
        match S::CHECKED {
            true => Datatype::new(size_of::<S>(), counted, Some(all_valid::<S>)),
            false => Datatype::new(size_of::<S>(), counted, None),
        }
    }
    &const {
        if T::SCALARS == 0 {
            describe::<T>()
        } else {
            describe::<T::Scalar>()
        }
    }
}

/// The length that one `T` adds to a message: its bytes or, where it has none, its scalars.
#[inline]
pub(crate) const fn unit<T: Element>() -> usize {
    match (size_of::<T>(), T::SCALARS) {
        (0, 0) => 1,
        (0, scalars) => scalars,
        (bytes, _) => bytes,
    }
}

fn all_valid<S: Element>(bytes: &[u8]) -> bool {
    bytes
        .chunks_exact(size_of::<S>())
        // SAFETY: each chunk is the size of one `S`.
        .all(|chunk| unsafe { S::is_valid(chunk.as_ptr().cast()) })
}

/// Bytes that are known to be values of `T`, at any alignment.
#[derive(Clone, Copy)]
pub(crate) struct Values<'m, T> {
    bytes: &'m [Byte],
    count: usize,
    element: PhantomData<T>,
}

impl<'m, T: Element> Values<'m, T> {
    #[inline]
    pub(crate) fn of(values: &'m [T]) -> Self {
        Self {
            bytes: bytes_of(values),
            count: values.len(),
            element: PhantomData,
        }
    }

    /// `None` if some are no value. There must be the bytes of `count`.
    #[inline(always)]
    pub(crate) fn checked(bytes: &'m [u8], count: usize) -> Option<Self> {
        assert_eq!(Some(bytes.len()), count.checked_mul(size_of::<T>()));
        (!T::CHECKED || datatype::<T>().admits(bytes)).then(|| Self {
            bytes: bytes_of(bytes),
            count,
            element: PhantomData,
        })
    }

    /// The same for a message, of which the engine has already reported any that are not.
    #[inline(always)]
    pub(crate) fn received(bytes: &'m [u8], count: usize) -> Self {
        Self::checked(bytes, count).expect("the engine has checked the values")
    }

    #[inline(always)]
    pub(crate) fn bytes(self) -> &'m [Byte] {
        self.bytes
    }

    #[inline(always)]
    pub(crate) fn count(self) -> usize {
        self.count
    }

    #[inline]
    pub(crate) fn get(self, index: usize) -> T {
        assert!(index < self.count);
        // SAFETY: it is one of the values.
        unsafe { self.bytes.as_ptr().cast::<T>().add(index).read_unaligned() }
    }
}

/// Replaces `values` by those that `bytes` hold. Says whether they were all values.
#[must_use]
pub fn load<T: Element>(bytes: &[u8], values: &mut [T]) -> bool {
    let are_values = Values::<T>::checked(bytes, values.len()).is_some();
    if are_values {
        let from = bytes_of(bytes).as_ptr();
        // SAFETY: they are as many values, and a shared and a unique borrow cannot overlap.
        unsafe { copy(from, values.as_mut_ptr().cast(), bytes.len()) };
    }
    are_values
}

/// Some value of the type: zeros, where they are one.
#[must_use]
pub fn blank<T: Element>() -> T {
    let mut bytes = vec![0; size_of::<T>()];
    make_blank::<T>(&mut bytes);
    Values::received(&bytes, 1).get(0)
}

/// The bytes of values, if any bytes may be written there.
#[inline(always)]
pub(crate) fn as_bytes_mut<T: Element>(values: &mut [T]) -> Option<&mut [u8]> {
    (!T::CHECKED).then(|| {
        let start = values.as_mut_ptr();
        freeze(start.cast());
        // SAFETY: the padding is now initialised, and every bit pattern is a value of such an element.
        unsafe { std::slice::from_raw_parts_mut(start.cast(), size_of_val(values)) }
    })
}
