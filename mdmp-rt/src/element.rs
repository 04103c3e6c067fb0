//! The types that messages are made of.

use crate::bytes::Byte;

/// A value that can travel in a message.
///
/// Numbers, `bool`, arrays and pairs of elements, and (with the feature `complex`)
/// `num_complex::Complex` are elements. Make a `Copy` struct one with `#[derive(mdmp::Element)]`.
///
/// # Safety
///
/// Implement this trait only through the derive: its items are not part of the public interface.
/// A value must mean the same in another process when copied byte for byte.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot travel in a message",
    label = "not an mdmp element",
    note = "elements are numbers, `bool`, arrays and pairs of elements, and `Copy` structs with `#[derive(mdmp::Element)]`"
)]
pub unsafe trait Element: Copy + Send + Sync + 'static {
    /// What messages of this type are typed by: the innermost item of an array, or else `Self`.
    #[doc(hidden)]
    type Scalar: Element;
    /// How many scalars one value is.
    #[doc(hidden)]
    const SCALARS: usize;
    #[doc(hidden)]
    const FINGERPRINT: u32;
    /// Whether some bit patterns are no value of the type.
    #[doc(hidden)]
    const CHECKED: bool;
    /// How many items a buffer that is one such value has: an array's length, or else one.
    #[doc(hidden)]
    const ITEMS: usize = 1;

    /// # Safety
    /// `raw` points to `size_of::<Self>()` bytes from a message, at any alignment.
    #[doc(hidden)]
    unsafe fn is_valid(raw: *const Self) -> bool;
}

/// FNV-1a over a name and the fingerprints of its parts: the same in every build.
pub const fn fingerprint(name: &str, parts: &[u32]) -> u32 {
    const PRIME: u32 = 0x0100_0193;
    let mut hash: u32 = 0x811c_9dc5;
    let mut i = 0;
    while i < name.len() {
        hash = (hash ^ name.as_bytes()[i] as u32).wrapping_mul(PRIME);
        i += 1;
    }
    i = 0;
    while i < parts.len() {
        hash = (hash.rotate_left(13) ^ parts[i]).wrapping_mul(PRIME);
        i += 1;
    }
    hash
}

macro_rules! numbers {
    ($($number:ident)*) => {$(
        // SAFETY: every bit pattern is a number.
        unsafe impl Element for $number {
            type Scalar = Self;
            const SCALARS: usize = 1;
            const FINGERPRINT: u32 = fingerprint(stringify!($number), &[]);
            const CHECKED: bool = false;
            unsafe fn is_valid(_: *const Self) -> bool {
                true
            }
        }
    )*};
}
numbers!(u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize f32 f64);

// SAFETY: `is_valid` admits only the two values.
unsafe impl Element for bool {
    type Scalar = Self;
    const SCALARS: usize = 1;
    const FINGERPRINT: u32 = fingerprint("bool", &[]);
    const CHECKED: bool = true;
    unsafe fn is_valid(raw: *const Self) -> bool {
        // SAFETY: the caller provides one byte.
        unsafe { raw.cast::<u8>().read() <= 1 }
    }
}

// SAFETY: there are no bytes.
unsafe impl Element for () {
    type Scalar = Self;
    const SCALARS: usize = 1;
    const FINGERPRINT: u32 = fingerprint("()", &[]);
    const CHECKED: bool = false;
    unsafe fn is_valid(_: *const Self) -> bool {
        true
    }
}

// SAFETY: an array is its items with nothing between them.
unsafe impl<T: Element, const N: usize> Element for [T; N] {
    type Scalar = T::Scalar;
    const SCALARS: usize = N * T::SCALARS;
    const FINGERPRINT: u32 = fingerprint("[]", &[T::FINGERPRINT, N as u32]);
    const CHECKED: bool = T::CHECKED;
    const ITEMS: usize = N;
    unsafe fn is_valid(raw: *const Self) -> bool {
        // SAFETY: item `i` lies inside the array.
        !T::CHECKED || (0..N).all(|i| unsafe { T::is_valid(raw.cast::<T>().add(i)) })
    }
}

// SAFETY: a pair is valid where both halves are; the rest is padding.
unsafe impl<A: Element, B: Element> Element for (A, B) {
    type Scalar = Self;
    const SCALARS: usize = 1;
    const FINGERPRINT: u32 = fingerprint("(,)", &[A::FINGERPRINT, B::FINGERPRINT]);
    const CHECKED: bool = A::CHECKED || B::CHECKED;
    unsafe fn is_valid(raw: *const Self) -> bool {
        // SAFETY: both fields lie inside the pair.
        unsafe { A::is_valid(&raw const (*raw).0) && B::is_valid(&raw const (*raw).1) }
    }
}

#[cfg(feature = "complex")]
// SAFETY: a complex number is its two parts.
unsafe impl<T: Element> Element for num_complex::Complex<T> {
    type Scalar = Self;
    const SCALARS: usize = 1;
    const FINGERPRINT: u32 = fingerprint("Complex", &[T::FINGERPRINT]);
    const CHECKED: bool = T::CHECKED;
    unsafe fn is_valid(raw: *const Self) -> bool {
        // SAFETY: both fields lie inside the value.
        unsafe { T::is_valid(&raw const (*raw).re) && T::is_valid(&raw const (*raw).im) }
    }
}

/// A bit that no scalar's fingerprint has. It marks the runtime's own collectives, so that no
/// choice of types makes one of the program's match them.
pub(crate) const RESERVED: u32 = 1 << 31;

/// What the untyped engine knows about the scalar of a message.
pub(crate) struct Scalar {
    pub(crate) fingerprint: u32,
    pub(crate) size: usize,
    pub(crate) name: fn() -> &'static str,
    /// Present where received bytes must be checked before they count as values.
    pub(crate) validate: Option<fn(&[Byte]) -> bool>,
    /// The scalar of messages that only say how many of these there are.
    pub(crate) counted: Option<&'static Self>,
}

/// By address: a scalar may have copies, so this suits a cache but not a check.
impl PartialEq for Scalar {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Scalar {
    #[inline]
    pub(crate) fn of<T: Element>() -> &'static Self {
        &const {
            if T::SCALARS == 0 {
                Self::describe::<T>()
            } else {
                Self::describe::<T::Scalar>()
            }
        }
    }

    const fn describe<S: Element>() -> Self {
        Self {
            fingerprint: fingerprint("", &[S::FINGERPRINT, size_of::<S>() as u32]) & !RESERVED,
            size: size_of::<S>(),
            name: std::any::type_name::<S>,
            validate: if S::CHECKED && size_of::<S>() > 0 {
                Some(all_valid::<S>)
            } else {
                None
            },
            counted: Some(
                &const {
                    Self {
                        fingerprint: fingerprint("#", &[S::FINGERPRINT, size_of::<S>() as u32])
                            & !RESERVED,
                        size: 0,
                        name: std::any::type_name::<S>,
                        validate: None,
                        counted: None,
                    }
                },
            ),
        }
    }

    pub(crate) fn counted(&'static self) -> &'static Self {
        self.counted.unwrap_or(self)
    }

    /// Whether these bytes, initialised apart from padding, are values.
    #[inline]
    pub(crate) fn admits(&self, bytes: &[Byte]) -> bool {
        self.validate.is_none_or(|is_valid| is_valid(bytes))
    }

    /// The number of scalars in a message of length `len`.
    pub(crate) fn count(&self, len: usize) -> usize {
        len / self.size.max(1)
    }

    /// The bytes that a message of length `len` occupies.
    #[inline]
    pub(crate) fn bytes(&self, len: usize) -> usize {
        if self.size == 0 { 0 } else { len }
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

fn all_valid<S: Element>(bytes: &[Byte]) -> bool {
    bytes
        .chunks_exact(size_of::<S>())
        // SAFETY: each chunk is the size of one `S`.
        .all(|chunk| unsafe { S::is_valid(chunk.as_ptr().cast()) })
}
