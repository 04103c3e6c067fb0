//! `Ghosts`, halos and transposes.

use std::ffi::c_int;
use std::rc::Rc;

use mdmp::__private::{ExchangeCall, flush};
use mdmp::device::Device;
use mdmp::grid::{Halo, Transpose};
use mdmp::op::Operator;
use mdmp::{BufferMut, Element, Ghosts};

use crate::buffer::{Buffer, List, Type, typed, with_operator};
use crate::call::{Outcome, Site, refuse};
use crate::comm::comm_of;
use crate::grid::{AnyLayout, with_layout};
use crate::handles::{Held, Id, held, share};
use crate::transfers::Token;

enum Plan<T> {
    Ghosts(Ghosts<T>),
    Halo(Halo<T>),
    Transpose(Transpose<T>),
}

pub struct AnyPlan {
    /// A `Plan` of that type.
    plan: Box<dyn std::any::Any>,
    of: Type,
}

held!(5: AnyPlan);

impl AnyPlan {
    fn typed<T: Element>(&self) -> &Plan<T> {
        self.plan.downcast_ref().expect("it has that type")
    }
}

impl<T: Element> Plan<T> {
    fn keep(self, of: Type) -> Outcome<Id> {
        Ok(AnyPlan {
            plan: Box::new(self),
            of,
        }
        .keep())
    }

    fn call(&self) -> ExchangeCall<T> {
        match self {
            Self::Ghosts(plan) => plan.__exchange(),
            Self::Halo(plan) => plan.__exchange(),
            Self::Transpose(plan) => plan.__exchange(),
        }
    }

    /// Without a source, it works in place.
    fn exchange(&self, source: Buffer, destination: Buffer, token: Option<&mut Id>) -> Outcome {
        if !source.is_absent() && source.overlaps::<T>(destination) {
            // The source is read in full before the destination is written.
            let staged = self.call().stage_alone(source.source::<T>()?);
            flush();
            let staged = Rc::new(staged);
            let watched = Rc::downgrade(&staged);
            let is_done = move || watched.upgrade().is_none_or(|it| it.test());
            let finish = move || {
                destination.output::<T>().map(|it| {
                    Rc::into_inner(staged)
                        .expect("it is never cloned")
                        .wait_into(it)
                })
            };
            return Token::deferred(is_done, finish).hand_over(token);
        }
        let (call, destination) = (self.call(), destination.output::<T>()?);
        if token.is_none() {
            match source.is_absent() {
                true => call.run_in_place(destination),
                false => call.run(source.source::<T>()?, destination),
            }
            return Ok(());
        }
        // SAFETY: see `Token`.
        Token::new(unsafe {
            match source.is_absent() {
                true => call.start_in_place(destination),
                false => call.start(source.source::<T>()?, destination),
            }
        })
        .hand_over(token)
    }

    fn on(&self, device: &Device) -> Outcome<Self> {
        Ok(match self {
            Self::Ghosts(plan) => Self::Ghosts(plan.on(device)?),
            Self::Halo(plan) => Self::Halo(plan.on(device)?),
            Self::Transpose(plan) => Self::Transpose(plan.on(device)?),
        })
    }

    fn reverse(&self, field: Buffer, op: impl Operator<T>) -> Outcome {
        match field.on_device::<T>()? {
            Some(mut field) => self.reverse_in(&mut field, op),
            None => self.reverse_in(field.write::<T>()?, op),
        }
    }

    fn reverse_in<M>(
        &self,
        field: &mut (impl BufferMut<M, Elem = T> + ?Sized),
        op: impl Operator<T>,
    ) -> Outcome {
        match self {
            Self::Ghosts(plan) => plan.reverse_in_place(field, op),
            Self::Halo(plan) => plan.reverse_in_place(field, op),
            Self::Transpose(_) => {
                return refuse("is given a transpose. Make another for the way back.");
            }
        }
        Ok(())
    }
}

#[unsafe(no_mangle)]
extern "C" fn mdmp_ghosts_new_at(
    comm: Id,
    of: Type,
    start: usize,
    count: usize,
    needed: List,
    needed_count: usize,
    plan: Option<&mut Id>,
    site: Site,
) -> c_int {
    site.construct("mdmp_ghosts_new", plan, || {
        let (comm, owned) = (comm_of(comm)?, start..start.saturating_add(count));
        let needed = match needed.read(needed_count.min(isize::MAX as usize / 8)) {
            Some(needed) if needed.len() == needed_count => needed,
            None if needed_count == 0 => &[],
            _ => return refuse("is given a null list, or a negative count."),
        };
        typed!(of, T => Plan::Ghosts(Ghosts::<T>::new(&comm, owned, needed)?).keep(of))
    })
}

/// The lowest four bits of `flags` name axes. Then come `MDMP_FACES_ONLY` and `MDMP_WIDE_FACES`.
#[unsafe(no_mangle)]
extern "C" fn mdmp_halo_new_at(
    layout: Id,
    of: Type,
    flags: c_int,
    plan: Option<&mut Id>,
    site: Site,
) -> c_int {
    site.construct("mdmp_halo_new", plan, || {
        let layout = share::<AnyLayout>(layout)?;
        if flags >> 6 != 0 {
            return refuse(format_args!("is given the unknown flags {flags:#x}."));
        }
        typed!(of, T => {
            let builder = with_layout!(&*layout, layout => Halo::<T>::builder(layout));
            let set = |builder: mdmp::grid::HaloBuilder<T>, bit| match bit {
                4 => builder.faces_only(),
                5 => builder.wide_faces(),
                axis => builder.axis(axis),
            };
            Plan::Halo((0..6).filter(|bit| flags >> bit & 1 == 1).fold(builder, set).build()?).keep(of)
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn mdmp_transpose_new_at(
    from: Id,
    to: Id,
    of: Type,
    plan: Option<&mut Id>,
    site: Site,
) -> c_int {
    site.construct("mdmp_transpose_new", plan, || {
        let (from, to) = (share(from)?, share(to)?);
        typed!(of, T => Plan::<T>::Transpose(match (&*from, &*to) {
            (AnyLayout::One(from), AnyLayout::One(to)) => Transpose::new(from, to),
            (AnyLayout::Two(from), AnyLayout::Two(to)) => Transpose::new(from, to),
            (AnyLayout::Three(from), AnyLayout::Three(to)) => Transpose::new(from, to),
            (AnyLayout::Four(from), AnyLayout::Four(to)) => Transpose::new(from, to),
            _ => return refuse("is given layouts with different numbers of axes."),
        }?).keep(of))
    })
}

#[unsafe(no_mangle)]
extern "C" fn mdmp_plan_on_device_at(plan: Id, site: Site) -> c_int {
    site.construct("mdmp_plan_on_device", Some(&mut ()), || {
        let device = crate::device::named()?;
        AnyPlan::with(plan, |plan| typed!(plan.of, T => plan.typed::<T>().on(&device).map(|it| plan.plan = Box::new(it))))
    })
}

#[unsafe(no_mangle)]
extern "C" fn mdmp_exchange_at(
    plan: Id,
    source: Buffer,
    destination: Buffer,
    token: Option<&mut Id>,
    site: Site,
) {
    site.run("mdmp_exchange", || {
        AnyPlan::with(plan, |plan| {
            let source = if source.is_absent() { source } else { source.expect(plan.of)? };
            typed!(plan.of, T => plan.typed::<T>().exchange(source, destination.expect(plan.of)?, token))
        })
    });
}

#[unsafe(no_mangle)]
extern "C" fn mdmp_reverse_at(plan: Id, field: Buffer, op: c_int, site: Site) {
    site.run("mdmp_reverse", || {
        AnyPlan::with(plan, |plan| with_operator!(op, plan.of, T, op => plan.typed::<T>().reverse(field.expect(plan.of)?, op)))
    });
}
