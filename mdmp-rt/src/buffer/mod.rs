//! From the references that users write to the two shapes that transfers take.

mod containers;
#[cfg(feature = "device")]
mod device;
#[cfg(feature = "ndarray")]
mod ndarray;
#[allow(unsafe_code)]
mod raw;
mod relate;

use std::borrow::Cow;

use mdmp_engine::memory::{Byte, bytes_of};
use mdmp_engine::{Datatype, Length};

use crate::element::{Element, datatype, unit};
pub(crate) use containers::Behind;
#[cfg(feature = "device")]
pub(crate) use containers::Many;
#[cfg(feature = "device")]
pub(crate) use device::{OnDevice, download, upload};
pub use raw::MadeOf;
#[cfg(feature = "ndarray")]
pub(crate) use raw::StridedView;
pub use relate::relate;

/// No other crate can name it, and so none can implement the traits below. Plans call their methods
/// while they hold shared memory, where the user's code must not run.
///
/// ```compile_fail,E0046
/// struct Mine(Vec<u8>);
/// impl mdmp::Buffer<()> for Mine {
///     type Elem = u8;
///     fn input(&self) -> mdmp::__private::Input<'_, u8> {
///         mdmp::__private::input(&self.0)
///     }
/// }
/// ```
pub struct Seal;

/// Something to send from: an element; an array, slice or `Vec` of them; a string; with the feature `ndarray`,
/// an array or view; a slice of device memory; or any of those behind a reference, a `Box` or the like.
///
/// Only mdmp implements it. `M` is inferred: it keeps the impls for pointers and elements apart.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a buffer of mdmp elements",
    label = "cannot travel in a message",
    note = "a buffer is a reference to an element, or to an array, slice or `Vec` of elements",
    note = "elements are numbers, `bool`, `char`, arrays and tuples of elements, and `Copy` types with `#[derive(mdmp::Element)]`",
    note = "any serde value travels with the flag `object`, which needs the feature `serde`"
)]
pub trait Buffer<M> {
    /// What it holds.
    type Elem: Element;
    #[doc(hidden)]
    const READ: Seal;

    #[doc(hidden)]
    fn input(&self) -> Input<'_, Self::Elem>;

    /// The same for a plan, which alone can read device memory where it is.
    #[doc(hidden)]
    #[inline]
    fn source(&self) -> Input<'_, Self::Elem> {
        self.input()
    }
}

/// A [`Buffer`] to receive into.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a writable buffer of mdmp elements",
    label = "cannot be received into",
    note = "a receive needs `&mut` access to an element, or to an array, slice or `Vec` of elements",
    note = "a `String` takes the length of its message, so it needs the flag `resize`",
    note = "elements are numbers, `bool`, `char`, arrays and tuples of elements, and `Copy` types with `#[derive(mdmp::Element)]`",
    note = "any serde value travels with the flag `object`, which needs the feature `serde`"
)]
pub trait BufferMut<M>: Buffer<M> {
    #[doc(hidden)]
    const WRITE: Seal;

    #[doc(hidden)]
    fn output(&mut self) -> Output<'_, Self::Elem>;

    #[doc(hidden)]
    #[inline]
    fn as_vec(&mut self) -> Option<&mut Vec<Self::Elem>> {
        None
    }
}

/// A [`Buffer`] that can take the length of a message: a `Vec`, a `String`, or a pointer to one.
#[diagnostic::on_unimplemented(
    message = "`resize` needs a `String`, or a `Vec` of mdmp elements, not `{Self}`",
    label = "cannot change its length",
    note = "any serde value travels with the flag `object`, which needs the feature `serde`"
)]
pub trait Resizable<M>: Buffer<M> {
    #[doc(hidden)]
    const RESIZE: Seal;

    #[doc(hidden)]
    fn resizing(&mut self) -> Output<'_, Self::Elem>;
}

/// The data that an operation reads.
pub struct Input<'a, T: Element> {
    /// Owned where the user's buffer was strided and had to be packed.
    pub(crate) data: Cow<'a, [T]>,
    pub(crate) lone: Lone,
    /// That of an ndarray array, until a plan has seen to it. Otherwise empty.
    pub(crate) shape: &'a [usize],
    /// Stands for `data`, which is then empty. Only [`Buffer::source`] gives one.
    #[cfg(feature = "device")]
    pub(crate) device: Option<OnDevice>,
}

/// Where an operation writes.
pub struct Output<'a, T: Element> {
    pub(crate) place: Place<'a, T>,
    pub(crate) lone: Lone,
    /// As for an [`Input`].
    pub(crate) shape: &'a [usize],
}

/// Whether the buffer is one element. If that is an array, counts and ranges mean its items.
#[derive(Clone, Copy)]
pub(crate) struct Lone(pub(crate) bool);

impl Lone {
    /// An empty array is an empty buffer of its items, but as one of many it is a value to count.
    #[inline]
    pub(crate) fn datatype<T: Element>(self) -> &'static Datatype {
        if T::SCALARS == 0 && self.0 {
            datatype::<T::Scalar>()
        } else {
            datatype::<T>()
        }
    }

    /// How many of what the user would call its elements a buffer of `len` has.
    fn items<T: Element>(self, len: usize) -> usize {
        if self.0 { T::ITEMS } else { len }
    }
}

pub(crate) enum Place<'a, T> {
    Slice(&'a mut [T]),
    Resize(&'a mut Vec<T>),
    /// It too takes the length of what arrives, but only once that has proved to be UTF-8.
    Text(&'a mut (dyn Text<T> + 'static)),
    #[cfg(feature = "ndarray")]
    Strided(StridedView<'a, T>),
    #[cfg(feature = "device")]
    Device(OnDevice),
}

/// A string, where `T` is its byte.
pub(crate) trait Text<T> {
    fn bytes(&self) -> &[T];
    /// Panics unless they are UTF-8.
    fn replace(&mut self, bytes: Vec<T>);
}

/// Reads a buffer.
#[inline]
pub fn input<M, B: Buffer<M> + ?Sized>(buffer: &B) -> Input<'_, B::Elem> {
    buffer.input()
}

/// Reads the source of an exchange.
#[inline]
pub fn source<M, B: Buffer<M> + ?Sized>(buffer: &B) -> Input<'_, B::Elem> {
    buffer.source()
}

/// Writes a buffer whose length is fixed.
#[inline]
pub fn output<M, B: BufferMut<M> + ?Sized>(buffer: &mut B) -> Output<'_, B::Elem> {
    buffer.output()
}

/// Writes a vector, which takes the length of what arrives.
#[inline]
pub fn resizable<M, B: Resizable<M> + ?Sized>(buffer: &mut B) -> Output<'_, B::Elem> {
    buffer.resizing()
}

impl<'a, T: Element> Input<'a, T> {
    #[inline]
    pub(crate) fn new(data: Cow<'a, [T]>, lone: Lone, shape: &'a [usize]) -> Self {
        Self {
            data,
            lone,
            shape,
            #[cfg(feature = "device")]
            device: None,
        }
    }

    #[inline]
    pub(crate) fn slice(data: &'a [T]) -> Self {
        Self::new(Cow::Borrowed(data), Lone(false), &[])
    }

    /// The number of `T`.
    #[inline]
    fn count(&self) -> usize {
        #[cfg(feature = "device")]
        if let Some(array) = &self.device {
            return array.span.len() / size_of::<T>();
        }
        self.data.len()
    }

    /// The number of elements.
    #[inline]
    #[allow(clippy::len_without_is_empty)]
    pub fn len(&self) -> usize {
        self.lone.items::<T>(self.count())
    }

    /// A copy that borrows nothing. Device memory needs none, since its plan reads it at the start.
    pub fn copied(self) -> Input<'static, T> {
        Input {
            data: Cow::Owned(self.data.into_owned()),
            lone: self.lone,
            shape: &[],
            #[cfg(feature = "device")]
            device: self.device,
        }
    }

    /// Its elements in a row, with the axes of its shape taken in this order.
    #[inline]
    pub(crate) fn permuted(self, order: Option<Vec<usize>>) -> Self {
        let data = match order {
            #[cfg(feature = "ndarray")]
            Some(order) => Cow::Owned(ndarray::permuted(&self.data, self.shape, &order)),
            _ => self.data,
        };
        Self {
            data,
            shape: &[],
            ..self
        }
    }

    #[inline]
    pub(crate) fn bytes(&self) -> &[Byte] {
        bytes_of(&self.data)
    }

    /// The length of a message that holds it.
    #[inline]
    pub(crate) fn message_len(&self) -> usize {
        self.data.len().saturating_mul(unit::<T>())
    }
}

impl<'a, T: Element> Output<'a, T> {
    #[inline]
    pub(crate) fn slice(data: &'a mut [T]) -> Self {
        Self::at(Place::Slice(data))
    }

    #[inline]
    fn at(place: Place<'a, T>) -> Self {
        Self::new(place, Lone(false), &[])
    }

    #[inline]
    pub(crate) fn new(place: Place<'a, T>, lone: Lone, shape: &'a [usize]) -> Self {
        Self { place, lone, shape }
    }

    /// The number of elements.
    #[inline]
    #[allow(clippy::len_without_is_empty)]
    pub fn len(&self) -> usize {
        self.lone.items::<T>(self.count())
    }

    /// The number of `T`.
    #[inline]
    pub(crate) fn count(&self) -> usize {
        match &self.place {
            Place::Slice(slice) => slice.len(),
            Place::Resize(vec) => vec.len(),
            Place::Text(text) => text.bytes().len(),
            #[cfg(feature = "ndarray")]
            Place::Strided(view) => view.len(),
            #[cfg(feature = "device")]
            Place::Device(array) => array.span.len() / size_of::<T>(),
        }
    }

    /// The lengths of message that it takes.
    #[inline]
    pub(crate) fn length(&self) -> Length {
        match self.place {
            Place::Resize(_) | Place::Text(_) => Length::MultipleOf(unit::<T>()),
            _ => Length::Exactly(self.count().saturating_mul(unit::<T>())),
        }
    }

    /// The same output for a shorter time.
    #[inline]
    pub fn reborrow(&mut self) -> Output<'_, T> {
        let place = match &mut self.place {
            Place::Slice(slice) => Place::Slice(slice),
            Place::Resize(vec) => Place::Resize(vec),
            Place::Text(text) => Place::Text(*text),
            #[cfg(feature = "ndarray")]
            Place::Strided(view) => Place::Strided(view.reborrow()),
            #[cfg(feature = "device")]
            Place::Device(array) => Place::Device(array.clone()),
        };
        Output::new(place, self.lone, self.shape)
    }

    /// As for an [`Input`], but with no copy.
    #[inline]
    pub(crate) fn permuted(self, order: Option<Vec<usize>>) -> Self {
        let place = match (order, self.place) {
            #[cfg(feature = "ndarray")]
            (Some(order), Place::Slice(slice)) => {
                StridedView::of_rows(slice, self.shape).permuted(&order)
            }
            #[cfg(feature = "ndarray")]
            (Some(order), Place::Strided(view)) => view.permuted(&order),
            (_, place) => place,
        };
        Self::new(place, self.lone, &[])
    }

    /// Its present contents.
    #[must_use]
    pub fn as_input(&self) -> Input<'_, T> {
        let data = match &self.place {
            Place::Slice(slice) => Cow::Borrowed(&**slice),
            Place::Resize(vec) => Cow::Borrowed(vec.as_slice()),
            Place::Text(text) => Cow::Borrowed(text.bytes()),
            #[cfg(feature = "ndarray")]
            Place::Strided(view) => Cow::Owned(view.to_vec()),
            #[cfg(feature = "device")]
            Place::Device(array) => Cow::Owned(download(&array.stream, &array.span)),
        };
        Input::new(data, self.lone, self.shape)
    }

    /// The same for a plan, as [`Buffer::source`] gives them.
    #[inline]
    #[must_use]
    pub fn as_source(&self) -> Input<'_, T> {
        #[cfg(feature = "device")]
        if let Some(array) = self.device() {
            return Input::on_device(array);
        }
        self.as_input()
    }
}
