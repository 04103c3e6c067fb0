//! The program's memory as slices, and its names for types and operators.

use std::ffi::{c_int, c_void};
use std::ops::Range;

use mdmp::__private::{Input, Output, input, lasting_input, lasting_output, output};
use mdmp::Element;
use mdmp::device::DeviceSlice;

use crate::call::{Outcome, refuse};
use crate::device;

/// `mdmp_type`.
#[repr(transparent)]
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Type(pub c_int);

impl Type {
    pub const BYTE: Self = Self(1);

    pub fn name(self) -> &'static str {
        const NAMES: [&str; 10] = [
            "bytes",
            "int8_t",
            "int32_t",
            "uint32_t",
            "int64_t",
            "uint64_t",
            "float",
            "double",
            "float complex",
            "double complex",
        ];
        NAMES
            .get((self.0 as usize).wrapping_sub(1))
            .unwrap_or(&"an unknown type")
    }
}

/// Evaluates an [`Outcome`] with `$T` as the Rust type, which may be limited to one kind.
macro_rules! typed {
    ($type:expr, $T:ident => $body:expr) => {
        typed!(@ $type, $T => $body, 1 u8, 2 i8, 3 i32, 4 u32, 5 i64, 6 u64, 7 f32, 8 f64, 9 num_complex::Complex<f32>, 10 num_complex::Complex<f64>)
    };
    (ordered $type:expr, $T:ident => $body:expr) => {
        typed!(@ $type, $T => $body, 1 u8, 2 i8, 3 i32, 4 u32, 5 i64, 6 u64, 7 f32, 8 f64)
    };
    (integers $type:expr, $T:ident => $body:expr) => {
        typed!(@ $type, $T => $body, 1 u8, 2 i8, 3 i32, 4 u32, 5 i64, 6 u64)
    };
    (atomics $type:expr, $T:ident => $body:expr) => {
        typed!(@ $type, $T => $body, 3 i32, 4 u32, 5 i64, 6 u64, 7 f32, 8 f64)
    };
    (words $type:expr, $T:ident => $body:expr) => {
        typed!(@ $type, $T => $body, 3 i32, 4 u32, 5 i64, 6 u64)
    };
    (@ $type:expr, $T:ident => $body:expr, $($code:literal $rust:ty),*) => {
        match $type {
            $($crate::buffer::Type($code) => {
                type $T = $rust;
                $body
            })*
            other => $crate::call::refuse(format_args!("cannot do that with {}.", other.name())),
        }
    };
}
pub(crate) use typed;

/// The same, with `$op` as the operator that an `mdmp_op` names.
macro_rules! with_operator {
    ($code:expr, $type:expr, $T:ident, $op:ident => $body:expr) => {
        match $code {
            0..4 if $type == $crate::buffer::Type::BYTE => $crate::call::refuse("cannot do arithmetic on bytes, or on a struct."),
            0 => typed!($type, $T => { let $op = mdmp::op::Sum; $body }),
            1 => typed!(ordered $type, $T => { let $op = mdmp::op::Max; $body }),
            2 => typed!(ordered $type, $T => { let $op = mdmp::op::Min; $body }),
            3 => typed!($type, $T => { let $op = mdmp::op::Prod; $body }),
            4 => typed!(integers $type, $T => { let $op = mdmp::op::BitAnd; $body }),
            5 => typed!(integers $type, $T => { let $op = mdmp::op::BitOr; $body }),
            6 => typed!(integers $type, $T => { let $op = mdmp::op::BitXor; $body }),
            other => $crate::call::refuse(format_args!("is given {other}, which is no operator.")),
        }
    };
}
pub(crate) use with_operator;

/// `mdmp_buffer`. Only the program makes one, and so vouches for it.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Buffer {
    data: *mut c_void,
    pub count: usize,
    pub of: Type,
}

impl Buffer {
    /// For parts that the program has given.
    #[inline(always)]
    pub fn new(data: *mut c_void, count: usize, of: Type) -> Self {
        Self { data, count, of }
    }

    /// Whether it stands for no buffer at all.
    #[inline(always)]
    pub fn is_absent(self) -> bool {
        self.of == Type(0)
    }

    /// Its first elements.
    pub fn first(self, count: usize) -> Self {
        Self {
            count: count.min(self.count),
            ..self
        }
    }

    /// Its elements from the `skipped`th on, as `T`.
    pub fn after<T>(self, skipped: usize) -> Self {
        let skipped = skipped.min(self.count);
        Self {
            data: self.data.cast::<T>().wrapping_add(skipped).cast(),
            count: self.count - skipped,
            ..self
        }
    }

    #[inline(always)]
    fn span<T>(self) -> Range<usize> {
        self.data.addr()
            ..self
                .data
                .addr()
                .wrapping_add(self.count.wrapping_mul(size_of::<T>()))
    }

    #[inline(always)]
    pub fn overlaps<T>(self, other: Self) -> bool {
        let (ours, theirs) = (self.span::<T>(), other.span::<T>());
        ours.start.max(theirs.start) < ours.end.min(theirs.end)
    }

    pub fn is(self, other: Self) -> bool {
        (self.data, self.count) == (other.data, other.count)
    }

    #[inline(always)]
    pub fn expect(self, wanted: Type) -> Outcome<Self> {
        if self.of != wanted {
            return refuse(format_args!(
                "is given a buffer of {}, but needs {}.",
                self.of.name(),
                wanted.name()
            ));
        }
        Ok(self)
    }

    #[inline(always)]
    pub fn on_device<T: Element>(self) -> Outcome<Option<DeviceSlice<'static, T>>> {
        device::holds(self.data)
            .then(|| device::slice(self.data, self.count))
            .transpose()
    }

    /// For a call that takes host or device memory. `T` is the type that `of` names. The result lasts for as long as
    /// the header makes the program leave the memory alone.
    #[inline(always)]
    pub fn input<T: Element>(self) -> Outcome<Input<'static, T>> {
        if device::holds(self.data) {
            return Ok(input(&device::slice::<T>(self.data, self.count)?).copied());
        }
        // SAFETY: the program's promise, and the checks.
        self.checked::<T>().map(|it| input(unsafe { &*it }))
    }

    /// The same for a plan.
    #[inline(always)]
    pub fn source<T: Element>(self) -> Outcome<Input<'static, T>> {
        self.on_device()?
            .map_or_else(|| self.input(), |it| Ok(lasting_input(&it)))
    }

    /// The same to write. Nothing else may be using this memory meanwhile.
    #[inline(always)]
    pub fn output<T: Element>(self) -> Outcome<Output<'static, T>> {
        if device::holds(self.data) {
            return Ok(lasting_output(&device::slice(self.data, self.count)?));
        }
        // SAFETY: the same, and any bytes are values of each type that C can name.
        self.checked::<T>().map(|it| output(unsafe { &mut *it }))
    }

    /// As [`Self::input`], for a call that takes only host memory.
    #[inline(always)]
    pub fn read<T: Element>(self) -> Outcome<&'static [T]> {
        // SAFETY: as there.
        self.on_host()?.checked().map(|it| unsafe { &*it })
    }

    /// As [`Self::output`], for such a call.
    #[inline(always)]
    pub fn write<T: Element>(self) -> Outcome<&'static mut [T]> {
        // SAFETY: as there.
        self.on_host()?.checked().map(|it| unsafe { &mut *it })
    }

    #[inline(always)]
    fn on_host(self) -> Outcome<Self> {
        if device::holds(self.data) {
            return refuse("is given device memory, but needs the host's.");
        }
        Ok(self)
    }

    #[inline(always)]
    fn checked<T>(self) -> Outcome<*mut [T]> {
        let start = if self.count == 0 {
            std::ptr::dangling_mut()
        } else {
            self.data.cast::<T>()
        };
        if start.is_null()
            || !start.is_aligned()
            || self.count > isize::MAX as usize / size_of::<T>()
        {
            let count = self.count.cast_signed();
            return refuse(format_args!(
                "is given {count} × {} at {start:?}: the pointer is null or misaligned, or the count is negative.",
                self.of.name()
            ));
        }
        Ok(std::ptr::slice_from_raw_parts_mut(start, self.count))
    }
}

/// A pointer to `size_t`, or null.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct List(*const usize);

impl List {
    pub const ABSENT: Self = Self(std::ptr::null());

    pub fn read(self, len: usize) -> Option<&'static [usize]> {
        // SAFETY: the header says how many there are.
        (!self.0.is_null()).then(|| unsafe { std::slice::from_raw_parts(self.0, len) })
    }
}
