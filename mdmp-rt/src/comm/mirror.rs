//! The MPI communicator that has the same ranks as a `Comm`.

use std::cell::RefCell;
use std::rc::{Rc, Weak};
use std::sync::Arc;

use mdmp_engine::collective::Queue;
use mdmp_engine::mpi::Communicator;
use mdmp_engine::{CollectiveEngine, Engine, Label};
use mpi::topology::SimpleCommunicator;

use super::{Comm, CommState};
use crate::op;

/// Freeing one is collective, so a drop cannot do it. Its parent keeps it, and at a later split
/// frees those that every rank has dropped: MPICH has only about 2,000.
pub(super) struct Mirror {
    communicator: Communicator,
    native: Option<Arc<Queue>>,
    /// One for each split of it or of an heir, and so in the same order on all its ranks.
    children: RefCell<Vec<Rc<Mirror>>>,
    /// For an *heir*, which has all the ranks of its parent: the ancestor that keeps its children. So a chain of
    /// duplicates holds none of its dropped links.
    keeper: Weak<Mirror>,
}

impl CommState {
    /// Collective.
    fn mirroring(mut self, communicator: Communicator, keeper: Weak<Mirror>, label: Label) -> Self {
        let members = self.collectives.members.group.len();
        let is_wanted =
            self.engine.config().collectives != CollectiveEngine::Portable && members > 1;
        self.collectives.queue = is_wanted.then(|| Arc::new(Queue::new(&communicator, label)));
        self.mirror = Some(Rc::new(Mirror {
            native: self.collectives.queue.clone(),
            communicator,
            children: RefCell::default(),
            keeper,
        }));
        self
    }

    /// Gives a mirror to a communicator that all ranks of `parent` are making, if that has one.
    pub(super) fn mirroring_part_of(self, parent: &Comm, label: Label) -> Self {
        let Some(mirror) = &parent.0.mirror else {
            return self;
        };
        let keeper = mirror.keeper.upgrade().unwrap_or_else(|| Rc::clone(mirror));
        let mut children = keeper.children.take();
        let mut unused: Vec<_> = children.iter().map(Mirror::is_unused).collect();
        parent.allreduce(&mut unused, op::And, label);
        // MPI's calls block without serving the engine. That is safe, because every rank has now
        // entered this function and needs nothing more from the others than what MPI itself moves.
        let mut votes = unused.into_iter();
        (children.extract_if(.., |_| votes.next() == Some(true))).for_each(Mirror::free);
        let members = &self.collectives.members;
        let is_heir = members.group.len() == parent.size();
        let part =
            (mirror.communicator).split(members.group.address(0).rank, members.rank as u32, label);
        let ancestor = is_heir.then(|| Rc::downgrade(&keeper));
        let child = self.mirroring(part, ancestor.unwrap_or_default(), label);
        children.extend(child.mirror.clone());
        keeper.children.replace(children);
        child
    }
}

impl Mirror {
    fn is_unused(self: &Rc<Self>) -> bool {
        // The task of an exchange that was dropped keeps the queue until it is done.
        let is_idle = |queue| Arc::strong_count(queue) == 1;
        Rc::strong_count(self) == 1
            && self.native.as_ref().is_none_or(is_idle)
            && self.children.borrow().iter().all(Self::is_unused)
    }

    fn free(self: Rc<Self>) {
        let it = Rc::into_inner(self).expect("it is unused");
        it.children.into_inner().into_iter().for_each(Self::free);
        if let Some(queue) = it.native {
            let queue = Arc::into_inner(queue).expect("its plans went with its communicator");
            queue.free();
        }
        it.communicator.free();
    }
}

impl Comm {
    /// The communicator of all the ranks of `communicator`, which `engine` serves.
    pub(crate) fn mirroring(engine: Rc<Engine>, communicator: Communicator, label: Label) -> Self {
        let state = CommState::whole(engine).mirroring(communicator, Weak::new(), label);
        Self(Rc::new(state))
    }

    pub(crate) fn shared_engine(&self) -> Rc<Engine> {
        Rc::clone(&self.0.engine)
    }

    /// Whether anything but this handle can reach it, or a communicator that was made from it.
    pub(crate) fn is_held_elsewhere(&self) -> bool {
        // The thread's list of engines holds an open one.
        Rc::strong_count(&self.0) > 1
            || Rc::strong_count(&self.0.engine) > 1 + usize::from(self.engine().is_open())
    }

    /// Frees MPI's communicators, once its engine is closed and nothing else holds that. Collective.
    pub(crate) fn free_mirror(self) {
        let mut shared = Rc::into_inner(self.0).expect("it is unused");
        let mirror = shared.mirror.take();
        drop(shared);
        mirror.into_iter().for_each(Mirror::free);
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
        self.communicator().map(Communicator::rsmpi)
    }
}
