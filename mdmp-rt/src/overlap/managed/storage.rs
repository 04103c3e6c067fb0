//! The containers that transfers can stay pending in.

use std::ops::Deref;

use crate::element::Element;
use crate::overlap::Container;
use crate::overlap::header_copy::Header;

/// A container of elements that lie side by side. No other crate can name it.
///
/// # Safety
/// It holds no cell, and each item below is as its comment says.
pub unsafe trait Storage: Container + Send + Sync + Sized {
    type Item: Element;

    /// What a kernel reads it through.
    type Lent<'a>: Deref<Target = Self> + From<&'a Self>
    where
        Self: 'a;

    /// Whether a bitwise copy of it leads to the same elements, and may be used beside it.
    const IS_ON_HEAP: bool;

    /// Its elements in the order of memory, and whether that is their logical order. `None` if they have gaps.
    fn items(&mut self) -> Option<(&mut [Self::Item], bool)>;

    /// How many they are.
    fn count(&self) -> usize;

    /// A copy with the same order in memory. It runs no `clone` of the program's.
    fn copied(&self) -> Self;
}

#[expect(clippy::map_clone, reason = "`to_vec` may call the program's `clone`")]
fn copy_of<T: Element>(items: &[T]) -> Vec<T> {
    items.iter().map(|&item| item).collect()
}

macro_rules! sequences {
    ($([$($generics:tt)*] $sequence:ty: $lent:ty, $is_on_heap:literal, |$it:ident| $copy:expr;)*) => {$(
        // SAFETY: it holds only elements, which are `Copy`, and the lines below say where they lie.
        unsafe impl<$($generics)*> Storage for $sequence {
            type Item = T;
            type Lent<'a> = $lent;
            const IS_ON_HEAP: bool = $is_on_heap;

            #[inline]
            fn items(&mut self) -> Option<(&mut [T], bool)> {
                Some((self, true))
            }

            #[inline]
            fn count(&self) -> usize {
                self.len()
            }

            fn copied(&self) -> Self {
                let $it = self;
                $copy
            }
        }
    )*};
}
sequences! {
    [T: Element] Vec<T>: Header<'a, Self>, true, |it| copy_of(it);
    // A box claims to be the only way to its contents.
    [T: Element] Box<[T]>: Header<'a, Self>, false, |it| copy_of(it).into();
    [T: Element, const N: usize] [T; N]: &'a Self, false, |it| *it;
}

#[cfg(feature = "ndarray")]
// SAFETY: an owned array holds no cell, and keeps its elements in a vector.
unsafe impl<T: Element, D: ndarray::Dimension> Storage for ndarray::Array<T, D> {
    type Item = T;
    type Lent<'a>
        = Header<'a, Self>
    where
        Self: 'a;
    // One of a dynamic dimension may keep its shape in a box.
    const IS_ON_HEAP: bool = D::NDIM.is_some();

    fn items(&mut self) -> Option<(&mut [T], bool)> {
        let is_logical = self.is_standard_layout();
        Some((self.as_slice_memory_order_mut()?, is_logical))
    }

    #[inline]
    fn count(&self) -> usize {
        self.len()
    }

    fn copied(&self) -> Self {
        // For elements with no gaps, `map` keeps the strides.
        self.map(|&item| item)
    }
}
