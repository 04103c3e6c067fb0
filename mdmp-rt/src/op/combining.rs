//! Operators in the form that the engine runs. A `Combiner` has no type, so each one here is kept with that of its operands.

use std::marker::PhantomData;
use std::rc::Rc;

use mdmp_engine::collective::Op;
use mdmp_engine::memory::{Byte, Combiner, bytes_of};
use mdmp_engine::{Batch, OpName, Operands};

use super::Operator;
use super::reduces::Reduces;
use crate::element::{Element, unit};

/// Marks an operator as one of mdmp's, which any thread may run. No other crate can name it.
pub struct Builtin<T> {
    name: OpName,
    combiner: Combiner,
    element: PhantomData<fn(T) -> T>,
}

impl<T: Element> Builtin<T> {
    /// `O` must have no state.
    pub(super) const fn of<O: Operator<T> + Default + Sync>(name: OpName) -> Option<Self> {
        assert!(size_of::<O>() == 0 && align_of::<O>() == 1);
        Some(Self {
            name,
            // SAFETY: any address holds such an operator, and this type offers it only for the scalars of `T`.
            combiner: unsafe { Combiner::new(kernel::<T, O>, None) },
            element: PhantomData,
        })
    }

    /// A built-in operator works scalar by scalar, and so serves every element that has the same scalar.
    pub(super) const fn like<U: Element<Scalar = T::Scalar>>(
        it: Option<Builtin<U>>,
    ) -> Option<Self> {
        let Some(it) = it else { return None };
        Some(Self {
            name: it.name,
            combiner: it.combiner,
            element: PhantomData,
        })
    }

    /// What a schedule must know of it.
    #[inline]
    pub(crate) fn op(&self) -> Op {
        let (name, grain) = (Some(self.name), size_of::<T::Scalar>());
        Op { name, grain }
    }
}

/// The operands of a collective that works in place on a copy of `values`.
pub(crate) fn on_copy<T: Element>(
    batch: &Batch<'_>,
    values: &[T],
    op: Option<Builtin<T>>,
) -> Operands {
    let copy = Operands::owned(batch.copy_of(&[]), batch.copy_of(bytes_of(values)));
    // SAFETY: it holds values of `T`.
    unsafe { copy.combined_by(op.map(|it| it.combiner)) }
}

/// Any operator for buffers of `T`, which lasts for `'a`.
pub(crate) struct Combining<'a, T> {
    pub(crate) op: Op,
    combiner: Combiner,
    owner: Owner<'a>,
    element: PhantomData<fn(T) -> T>,
}

/// Keeps an operator that has state. Unlike a `Box`, an `Rc` can move without invalidating pointers to its contents.
pub(crate) type Owner<'a> = Option<Rc<dyn Anything + 'a>>;

pub(crate) trait Anything {}
impl<T> Anything for T {}

impl<'a, T: Element> Combining<'a, T> {
    #[inline]
    pub(crate) fn borrowing<O: Reduces<T, M>, M>(op: &'a O) -> Self {
        // SAFETY: it is borrowed for as long as the result lasts.
        unsafe { Self::pointing_to(op, None) }
    }

    #[inline]
    pub(crate) fn owning<O: Reduces<T, M> + 'a, M>(op: O) -> Self {
        if size_of::<O>() == 0 && !std::mem::needs_drop::<O>() {
            // Such an operator lives for ever, without an allocation.
            return Self::borrowing(Box::leak(Box::new(op)));
        }
        let owner = Rc::new(op);
        // SAFETY: the result owns it.
        unsafe { Self::pointing_to(Rc::as_ptr(&owner), Some(owner)) }
    }

    /// # Safety
    /// `op` lives as long as the result.
    #[inline]
    unsafe fn pointing_to<O: Reduces<T, M>, M>(op: *const O, owner: Owner<'a>) -> Self {
        // SAFETY: the caller's promise, and `Reduces` makes a `T` a whole number of operands.
        let custom = unsafe { Combiner::new(kernel::<O::Operand, O>, Some(op.cast())) };
        let (name, grain) = (None, unit::<O::Operand>());
        let (op, combiner) = match O::BUILTIN {
            Some(builtin) => (builtin.op(), builtin.combiner),
            None => (Op { name, grain }, custom),
        };
        Self {
            op,
            combiner,
            owner,
            element: PhantomData,
        }
    }

    /// # Safety
    /// The first part is in use only while the second is kept, within `'a`, and only on buffers of `T`.
    #[inline]
    pub(crate) unsafe fn into_parts(self) -> (Combiner, Owner<'a>) {
        (self.combiner, self.owner)
    }
}

/// # Safety
/// `op` points to an `O`. The three pointers each hold `len` bytes of `T`, at any alignment, and
/// `out` is either disjoint from an operand or equal to it.
unsafe fn kernel<T: Element, O: Operator<T>>(
    op: *const (),
    left: *const Byte,
    right: *const Byte,
    out: *mut Byte,
    len: usize,
) {
    // A schedule that cut through an operand would have the next part begin inside one.
    assert!(len.is_multiple_of(size_of::<T>().max(1)));
    let count = len.checked_div(size_of::<T>()).unwrap_or(0);
    let (left, right, out) = (left.cast::<T>(), right.cast::<T>(), out.cast::<T>());
    // SAFETY: the caller's promise.
    unsafe {
        let op = &*op.cast::<O>();
        let run = |left: *const T, right: *const T| {
            for i in 0..count {
                let value = op.apply(left.add(i).read_unaligned(), right.add(i).read_unaligned());
                out.add(i).write_unaligned(value);
            }
        };
        // A loop vectorises in place only where the compiler can see that the pointers are one.
        if left == out {
            run(out, right);
        } else if right == out {
            run(left, out);
        } else {
            run(left, right);
        }
    }
}
