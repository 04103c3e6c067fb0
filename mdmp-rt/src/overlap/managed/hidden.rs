//! What generated code asks of a place that may or may not be a [`Managed`].

use std::ops::{Deref, Range};

use super::guard::{Guard, Open, Runs};
use super::{Managed, Pending, Storage, thread_mark};
use crate::overlap::probe::Special;
use crate::overlap::{Area, Cells, Shape};
use mdmp_engine::{Label, end_job_on_panic};

/// The transfers of a `Managed`, while it has given them up and so does not wait.
pub struct Held<C> {
    pub(super) pending: Option<Box<Pending<C>>>,
    /// The addresses of its elements.
    pub(super) memory: Range<usize>,
    /// Opaque unless the elements lie in their logical order.
    pub(super) shape: Shape,
}

/// What was pending in a `Managed` when a kernel began.
pub struct Watch {
    /// The cells that it will write, until the kernel has waited for them.
    pub area: Area,
    pub(crate) labels: Vec<Label>,
}

/// A container in which some cells may be stale.
pub struct Look<'a, C: Storage> {
    container: C::Lent<'a>,
    pub(super) counted: Option<&'a Pending<C>>,
}

impl<C> Pending<C> {
    /// Only on their rank's thread, while it runs, can a panic that loses transfers be made to end the job.
    #[inline(never)]
    fn may_be_held(&mut self) -> bool {
        !*self.has_landed.get_mut()
            && (self.state_mut().deliveries.iter()).all(|it| it.deferred.is_at_home())
    }
}

#[doc(hidden)]
impl<C: Storage> Managed<C> {
    /// Gives up its transfers. With `lands`, it first waits for them. With `is_opaque` it does too, and the
    /// next transfer completes at once.
    #[inline(always)]
    pub fn __take(&mut self, lands: bool, is_opaque: bool) -> Held<C> {
        if lands || is_opaque || self.pending.as_mut().is_some_and(|it| !it.may_be_held()) {
            self.settle();
        }
        let shape = self.value.shape();
        let (items, is_logical) = self.value.items().unwrap_or((&mut [], false));
        let Range { start, end } = items.as_ptr_range();
        let end = if is_opaque { start } else { end };
        Held {
            pending: self.pending.take(),
            memory: start.addr()..end.addr(),
            shape: if is_logical { shape } else { Shape::OPAQUE },
        }
    }

    /// The container, so that a loop need not ask for it at each element.
    #[inline(always)]
    pub fn __bare(&mut self) -> &mut C {
        self
    }

    #[inline(always)]
    pub fn __restore(&mut self, mut held: Held<C>) {
        self.settle();
        (self.pending, self.owner) = (held.pending.take(), thread_mark());
    }
}

/// Asks about a shared place. A `Managed` is its `Special` case, and in any other nothing is pending.
pub struct Shared<'a, T: ?Sized>(&'a T);

#[expect(missing_docs, reason = "the special case has them")]
impl<'a, T: ?Sized> Shared<'a, T> {
    /// It evaluates nothing.
    #[inline]
    pub fn new(place: &'a T) -> Special<Self> {
        Special(Self(place))
    }

    #[inline]
    pub fn __watch(&self) -> Watch {
        Watch::nothing()
    }

    #[inline]
    pub fn __land(&self, _: &mut Watch) {}

    #[inline]
    pub fn __land_if_in(&self, _: &Cells) {}

    #[inline]
    pub fn __look(&self) -> &'a T {
        self.0
    }

    #[inline]
    pub fn __runs(&self, _: &Watch) -> Runs {
        None
    }

    #[inline]
    pub fn __guard(&self, _: &&T, _: &Runs) -> Open<'a, T> {
        Open(self.0)
    }
}

// All of these are inlined, for the reason that `header_copy` gives.
impl<'a, T: IsManaged> Special<Shared<'a, T>> {
    #[inline(always)]
    fn pending(&self) -> Option<&'a Pending<T::Container>> {
        self.0.0.managed().pending.as_deref()
    }

    /// What is pending now.
    #[inline(always)]
    pub fn __watch(&self) -> Watch {
        self.pending().map_or_else(Watch::nothing, |pending| {
            let state = pending.state();
            Watch {
                area: state.area.clone(),
                labels: state
                    .deliveries
                    .iter()
                    .map(|it| it.deferred.label())
                    .collect(),
            }
        })
    }

    /// Waits for all that is pending.
    #[inline(always)]
    pub fn __land(&self, watch: &mut Watch) {
        let _ = &**self.0.0.managed();
        watch.area = Area::EMPTY;
    }

    /// Waits if any of `cells` is pending.
    #[inline(always)]
    pub fn __land_if_in(&self, cells: &Cells) {
        if self
            .pending()
            .is_some_and(|it| it.state().area.meets(cells))
        {
            self.__land(&mut Watch::nothing());
        }
    }

    /// The container, with no wait.
    #[inline(always)]
    pub fn __look(&self) -> Look<'a, T::Container> {
        let managed = self.0.0.managed();
        let counted = self.pending().filter(|pending| {
            let mut state = pending.state();
            state.looks += usize::from(!state.deliveries.is_empty());
            !state.deliveries.is_empty()
        });
        let container = if counted.is_some() {
            &managed.value
        } else {
            managed
        };
        Look {
            container: From::from(container),
            counted,
        }
    }

    /// The cells of `watch`, if a guard suits them: most of the container must lie before the first.
    #[inline(always)]
    pub fn __runs(&self, watch: &Watch) -> Runs {
        let is_late = |run: &Range<usize>| run.start >= self.0.0.managed().value.count() / 2;
        (watch.area.runs()).filter(|runs| runs.first().is_none_or(is_late))
    }

    /// What checks the reads through `look` against the `runs` that were pending at the start.
    #[inline(always)]
    pub fn __guard<'g>(
        &self,
        look: &'g Look<'_, T::Container>,
        runs: &'g Runs,
    ) -> Guard<'g, T::Container> {
        Guard::new(look, runs)
    }
}

impl<C: Storage> Deref for Look<'_, C> {
    type Target = C;
    #[inline]
    fn deref(&self) -> &C {
        &self.container
    }
}

impl<C: Storage> Drop for Look<'_, C> {
    #[inline]
    fn drop(&mut self) {
        if let Some(pending) = self.counted {
            pending.state().looks -= 1;
        }
    }
}

impl Watch {
    fn nothing() -> Self {
        Self {
            area: Area::EMPTY,
            labels: Vec::new(),
        }
    }
}

impl<C> Drop for Held<C> {
    /// Code that caught the panic would see stale cells.
    #[inline]
    fn drop(&mut self) {
        if self.pending.is_some() {
            end_job_on_panic();
        }
    }
}

/// What a `Managed` does through `&mut`, for every other type. A call finds these methods only there.
pub trait Unmanaged {
    /// Nothing.
    #[inline]
    fn __take(&mut self, _: bool, _: bool) -> Held<[u8; 0]> {
        Managed::new([]).__take(false, false)
    }

    /// Itself.
    #[inline]
    fn __bare(&mut self) -> &mut Self {
        self
    }

    /// Does nothing.
    #[inline]
    fn __restore(&mut self, _: Held<[u8; 0]>) {}
}

impl<T: ?Sized> Unmanaged for T {}

/// A `Managed`, or a reference to one.
pub trait IsManaged {
    type Container: Storage;
    fn managed(&self) -> &Managed<Self::Container>;
}

macro_rules! is_managed {
    ($($place:ty),*) => {$(
        impl<C: Storage> IsManaged for $place {
            type Container = C;
            #[inline]
            fn managed(&self) -> &Managed<C> {
                self
            }
        }
    )*};
}
is_managed!(Managed<C>, &Managed<C>, &mut Managed<C>);
