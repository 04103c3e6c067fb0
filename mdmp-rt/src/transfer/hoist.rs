//! The backstop for hoisting: a start that was moved up must not overtake a transfer that could
//! match the same messages.

use std::cell::{Cell, RefCell};

use crate::comm::{Comm, handle};
use crate::engine::{Channel, Key, Label, end_job_on_panic};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Direction {
    Send,
    Receive,
}

/// A communicator's transfers that have started ahead of their written place.
#[derive(Default)]
pub(crate) struct Hoists {
    ahead: RefCell<Vec<Entry>>,
    count: Cell<usize>,
    serial: Cell<u64>,
    /// The guard whose start comes next. Hoisted starts keep their order, so it needs no check.
    starting: Cell<Option<u64>>,
}

struct Entry {
    serial: u64,
    direction: Direction,
    key: Key,
    label: Label,
}

/// Lives from a hoisted start to the place where its directive is written.
#[must_use]
pub struct Hoist {
    entry: Option<(Comm, u64)>,
    was_panicking: bool,
}

impl Hoist {
    pub(super) fn new(comm: &Comm, direction: Direction, key: Option<Key>, label: Label) -> Self {
        let entry = key.map(|key| {
            let hoists = &comm.0.hoists;
            let serial = hoists.serial.replace(hoists.serial.get() + 1);
            hoists.ahead.borrow_mut().push(Entry {
                serial,
                direction,
                key,
                label,
            });
            hoists.count.set(hoists.count.get() + 1);
            hoists.starting.set(Some(serial));
            (handle(comm), serial)
        });
        Self {
            entry,
            was_panicking: std::thread::panicking(),
        }
    }
}

impl Hoist {
    /// Stands for a directive that is ahead of code which must not send or receive at all.
    pub(crate) fn of_any_message(comm: &Comm, label: Label) -> [Self; 2] {
        let key = Key::new(comm.context(Channel::PointToPoint), None, None);
        let guards =
            [Direction::Send, Direction::Receive].map(|it| Self::new(comm, it, Some(key), label));
        comm.0.hoists.starting.set(None);
        guards
    }
}

impl Drop for Hoist {
    fn drop(&mut self) {
        if let Some((comm, serial)) = &self.entry {
            // The plain program would not have reached the directive.
            if !self.was_panicking {
                end_job_on_panic();
            }
            let hoists = &comm.0.hoists;
            hoists
                .ahead
                .borrow_mut()
                .retain(|entry| entry.serial != *serial);
            hoists.count.set(hoists.count.get() - 1);
            hoists
                .starting
                .set(hoists.starting.get().filter(|starting| starting != serial));
        }
    }
}

impl Hoists {
    #[inline(always)]
    pub(super) fn is_empty(&self) -> bool {
        self.count.get() == 0
    }

    #[inline(always)]
    pub(crate) fn check_send(&self, comm: &Comm, key: Key, label: Label) {
        if self.count.get() > 0 {
            self.check(comm, Direction::Send, key, label);
        }
    }

    #[inline(always)]
    pub(crate) fn check_receive(&self, comm: &Comm, pattern: Key, label: Label) {
        if self.count.get() > 0 {
            self.check(comm, Direction::Receive, pattern, label);
        }
    }

    #[cold]
    fn check(&self, comm: &Comm, direction: Direction, key: Key, label: Label) {
        if self.starting.take().is_some() {
            return;
        }
        let conflicts = |entry: &&Entry| entry.direction == direction && entry.key.overlaps(key);
        let hoisted = self
            .ahead
            .borrow()
            .iter()
            .find(conflicts)
            .map(|entry| entry.label);
        if let Some(hoisted) = hoisted {
            comm.engine().fail(format_args!(
                "{hoisted} was started early, but {label} is written before it and could match the same messages.\n      \
                 Add `hoist = false` to the attribute on the function that holds the first."
            ));
        }
    }
}
