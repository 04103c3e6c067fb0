//! The backstop for hoisting: a start that was moved up must not overtake a transfer that could
//! match the same messages.

use std::cell::{Cell, RefCell};

use mdmp_engine::{Envelope, Label, Site, Traffic, end_job_on_panic};

use super::{Comm, handle};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Direction {
    Send,
    Receive,
}

/// A communicator's transfers that have started ahead of their written place.
#[derive(Default)]
pub(super) struct Hoists {
    ahead: RefCell<Vec<Entry>>,
    count: Cell<usize>,
    serial: Cell<u64>,
    /// The guard whose start comes next. Hoisted starts keep their order, so it needs no check.
    starting: Cell<Option<u64>>,
}

struct Entry {
    serial: u64,
    direction: Direction,
    envelope: Envelope,
    label: Label,
}

/// Lives from a hoisted start to the place where its directive is written.
#[must_use]
pub struct Hoist {
    entry: Option<(Comm, u64)>,
    was_panicking: bool,
}

impl Hoist {
    pub(crate) fn new(
        comm: &Comm,
        direction: Direction,
        envelope: Option<Envelope>,
        label: Label,
    ) -> Self {
        let entry = envelope.map(|envelope| {
            let hoists = &comm.0.hoists;
            let serial = hoists.serial.replace(hoists.serial.get() + 1);
            hoists.ahead.borrow_mut().push(Entry {
                serial,
                direction,
                envelope,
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

    /// Stands for a directive that is ahead of code which must not send or receive at all.
    pub(crate) fn of_any_message(comm: &Comm, label: Label) -> [Self; 2] {
        let envelope = Envelope::new(comm.context(Traffic::PointToPoint), None, None);
        let guards = [Direction::Send, Direction::Receive]
            .map(|it| Self::new(comm, it, Some(envelope), label));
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
            hoists.ahead.borrow_mut().retain(|it| it.serial != *serial);
            hoists.count.set(hoists.count.get() - 1);
            if hoists.starting.get() == Some(*serial) {
                hoists.starting.set(None);
            }
        }
    }
}

impl Comm {
    #[inline(always)]
    pub(super) fn has_hoists(&self) -> bool {
        self.0.hoists.count.get() > 0
    }

    /// Ends the job if a transfer that is about to start has been overtaken.
    #[inline(always)]
    pub(crate) fn check_hoists(&self, direction: Direction, envelope: Envelope, label: Label) {
        if self.has_hoists() {
            self.check_overtaken(direction, envelope, label.what, label.at);
        }
    }

    #[cold]
    fn check_overtaken(&self, way: Direction, envelope: Envelope, what: &'static str, at: Site) {
        let (hoists, label) = (&self.0.hoists, Label::new(what, at));
        if hoists.starting.take().is_some() {
            return;
        }
        let conflicts = |it: &&Entry| it.direction == way && it.envelope.overlaps(envelope);
        let hoisted = hoists
            .ahead
            .borrow()
            .iter()
            .find(conflicts)
            .map(|it| it.label);
        if let Some(hoisted) = hoisted {
            self.engine().fail(format_args!(
                "{hoisted} was started early, but {label} is written before it and could match the same messages.\n      \
                 Add `hoist = false` to the attribute on the function that holds the first."
            ));
        }
    }
}
