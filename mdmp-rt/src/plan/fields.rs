//! Exchanges several buffers with one message for each peer.

use std::rc::Rc;

use super::exchange::{Flight, Load, Pending};
use super::route::{Role, Route};
use crate::buffer::{Buffer, BufferMut, MadeOf};
use crate::element::Element;
use crate::engine::Label;

impl<T: Element> Flight<T> {
    #[track_caller]
    fn of_fields<M, B>(route: &Rc<Route<T>>, fields: &[B], skips_own: bool, label: Label) -> Self
    where
        B: Buffer<M, Elem: MadeOf<T>>,
    {
        for field in fields {
            route.admit(Role::Joint, field.input().items().len(), label);
        }
        let load = Load {
            fields: fields.len(),
            skips_own,
        };
        let flight = Self::forward_with(route, load, label, |selection, nth, part| {
            selection.pack(fields[nth].input().items(), part);
        });
        route.line.comm.engine().enter().flush();
        flight
    }
}

impl<T: Element> Pending<T> {
    /// The route's destination must begin where its joint buffer does.
    #[track_caller]
    pub(crate) fn start_all<M, B>(route: &Rc<Route<T>>, fields: &[B], label: Label) -> Self
    where
        B: Buffer<M, Elem: MadeOf<T>>,
    {
        Self(Flight::of_fields(route, fields, false, label))
    }

    /// Like [`Self::start_all`], but what stays on this rank is written at once.
    #[track_caller]
    pub(crate) fn start_all_in_place<M, B>(
        route: &Rc<Route<T>>,
        fields: &mut [B],
        label: Label,
    ) -> Self
    where
        B: BufferMut<M, Elem: MadeOf<T>>,
    {
        let flight = Flight::of_fields(route, fields, route.has_shortcut(), label);
        for field in fields {
            field
                .output()
                .with_items(|items| route.take_shortcut_within(items));
        }
        Self(flight)
    }

    /// [`finish`](Self::finish), for an exchange of several fields. They must be as many, and in
    /// the same order, as at its start.
    #[track_caller]
    pub fn finish_all<M, B>(self, fields: &mut [B])
    where
        B: BufferMut<M, Elem: MadeOf<T>>,
    {
        let (label, route) = (Label::here("finish_all"), Rc::clone(&self.0.route));
        self.0.expect_fields(fields.len(), label);
        let mut offset = 0;
        for field in fields.iter_mut() {
            offset = route.admit(Role::HoldsDestination, field.output().item_count(), label);
        }
        self.0.finish_with(|nth, unpack| {
            fields[nth]
                .output()
                .with_items(|items| unpack(&mut items[offset..]));
        });
    }
}
