//! The MPI communicator that has the same ranks as a `Comm`.

use std::cell::RefCell;
use std::rc::{Rc, Weak};
use std::sync::Arc;

use mpi::topology::SimpleCommunicator;

use super::{Comm, Shared};
use crate::collective::{self, Queue};
use crate::config::CollectiveEngine;
use crate::engine::{Engine, Label};
use crate::op;
use crate::transport::mpi::Communicator;

/// Freeing one is collective, so a drop cannot do it. Its parent keeps it, and at a later split
/// frees those that every rank has dropped: MPICH has only about 2,000.
pub(crate) struct Mirror {
    communicator: Communicator,
    /// A duplicate for the native collectives, whose order the user's own calls must not disturb.
    native: Option<Arc<Queue>>,
    /// One for each split of it or of an heir, and so in the same order on all its ranks.
    children: RefCell<Vec<Rc<Mirror>>>,
    /// For an *heir*, which has all the ranks of its parent: the ancestor that keeps its children. So a chain of
    /// duplicates holds none of its dropped links.
    keeper: Weak<Mirror>,
}

impl Mirror {
    /// Collective.
    fn new(
        communicator: Communicator,
        engine: &Engine,
        keeper: Weak<Self>,
        label: Label,
    ) -> Rc<Self> {
        let is_wanted =
            engine.config.collectives != CollectiveEngine::Portable && communicator.size() > 1;
        Rc::new(Self {
            native: is_wanted.then(|| Arc::new(Queue::new(communicator.private_duplicate(label)))),
            communicator,
            children: RefCell::default(),
            keeper,
        })
    }

    /// The mirror of `child`, which all ranks of `parent` are making.
    pub(super) fn split(self: &Rc<Self>, parent: &Comm, child: &Shared, label: Label) -> Rc<Self> {
        let keeper = self.keeper.upgrade().unwrap_or_else(|| Rc::clone(self));
        let children = keeper.children.take();
        let mut unused: Vec<_> = children.iter().map(Self::is_unused).collect();
        collective::allreduce_slice(parent, &mut unused, op::And, label);
        let mut kept = Vec::new();
        for (child, unused) in children.into_iter().zip(unused) {
            if unused {
                child.free()
            } else {
                kept.push(child)
            }
        }
        // MPI's call blocks without serving the engine. That is safe, because every rank has now
        // entered this function and needs nothing more from the others than what MPI itself moves.
        let leader = child.group.rank_of(0).expect("a group has a member");
        let mirror = Self::new(
            self.communicator.split(leader, child.rank as u32, label),
            &child.engine,
            if child.group.len() == parent.size() {
                Rc::downgrade(&keeper)
            } else {
                Weak::new()
            },
            label,
        );
        kept.push(Rc::clone(&mirror));
        keeper.children.replace(kept);
        mirror
    }

    fn is_unused(self: &Rc<Self>) -> bool {
        // The task of an exchange that was dropped keeps the queue until it is done.
        let is_idle = |queue| Arc::strong_count(queue) == 1;
        Rc::strong_count(self) == 1
            && self.native.as_ref().is_none_or(is_idle)
            && self.children.borrow().iter().all(Self::is_unused)
    }

    fn free(self: Rc<Self>) {
        let Self {
            communicator,
            native,
            children,
            ..
        } = Rc::into_inner(self).expect("it is unused");
        children.into_inner().into_iter().for_each(Self::free);
        if let Some(queue) = native {
            Arc::into_inner(queue)
                .expect("its plans went with its communicator")
                .free();
        }
        communicator.free();
    }
}

impl Comm {
    /// The communicator of all the ranks of `communicator`, which `engine` serves.
    pub(crate) fn mirroring(engine: Rc<Engine>, communicator: Communicator, label: Label) -> Self {
        Self(Rc::new(Shared {
            mirror: Some(Mirror::new(communicator, &engine, Weak::new(), label)),
            ..Shared::whole(engine)
        }))
    }

    /// Frees MPI's communicators, once its engine is closed and nothing else holds that. Collective.
    pub(crate) fn free_mirror(self) {
        let mut shared = Rc::into_inner(self.0).expect("it is unused");
        let mirror = shared.mirror.take();
        drop(shared);
        mirror.into_iter().for_each(Mirror::free);
    }

    /// `None` where the native engine is not to be had, which is the same on every rank.
    pub(crate) fn native_queue(&self) -> Option<&Arc<Queue>> {
        self.0.mirror.as_ref()?.native.as_ref()
    }

    /// `None` where ranks are threads.
    pub(crate) fn communicator(&self) -> Option<&Communicator> {
        Some(&self.0.mirror.as_ref()?.communicator)
    }

    /// An rsmpi communicator of the same ranks in the same order, or `None` where ranks are threads.
    ///
    /// For the `Comm` of [`run`](crate::run), and one made from the world, it is the world itself.
    /// Its messages never match mdmp's. Under `#[mdmp::distributed]` no transfer moves past this call.
    #[must_use]
    pub fn as_mpi(&self) -> Option<&SimpleCommunicator> {
        self.0
            .mirror
            .as_ref()
            .map(|mirror| mirror.communicator.rsmpi())
    }
}
