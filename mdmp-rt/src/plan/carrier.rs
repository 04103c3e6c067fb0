//! Ways to move the data for all peers as one operation.

use std::rc::Rc;

use mdmp_engine::collective::{Cuts, Operation, Spec};
use mdmp_engine::memory::ByteBuf;
use mdmp_engine::pipeline::{Course, Pipeline};
use mdmp_engine::{Batch, Label, Operands, RawRequest};

use super::route::Route;
use crate::comm::{Channel, Comm};
use crate::element::{Element, datatype, make_blank};

/// Turns the message of a route's one bulk send into that of its one bulk receive.
pub(super) enum Carrier {
    /// The two messages have the shapes of the source and of the destination.
    Pipeline(Pipeline),
    /// On a communicator of its own, so that its starts need no order among the program's collectives.
    Alltoall(Comm, Spec),
}

impl<T: Element> Route<T> {
    /// Has the bulk legs move tile by tile. `T` must have a size. Collective.
    #[must_use]
    pub fn with_pipeline(mut self, mut course: Course) -> Self {
        let channel = &self.channel;
        let (comm, label) = (&channel.comm, channel.label);
        let [tiles, answers] = [(); 2].map(|()| Channel::open(comm, label));
        let (rank, ranks) = (comm.rank(), comm.size());
        let distance = |from, to| (to + ranks - from) % ranks;
        course.sends.sort_by_key(|it| distance(rank, it.peer));
        course.receives.sort_by_key(|it| distance(it.peer, rank));
        let to = |peer| {
            let tile = tiles.transfer::<T>(peer, 1, label);
            [tile, answers.transfer::<u8>(peer, 0, label)]
        };
        let own = channel.transfer::<T>(rank, 0, label);
        let pipeline = Pipeline::new(comm.engine(), channel, (course, size_of::<T>()), own, to);
        let Some(pipeline) = pipeline else {
            channel.fail(format_args!("{label} finds no memory for its buffers."))
        };
        self.raw.carrier = Some(Rc::new(Carrier::Pipeline(pipeline)));
        self
    }

    /// Has them move as an uneven all-to-all, with the counts of `T` to send to each rank and to receive. Collective.
    ///
    /// # Panics
    /// If their bytes are too many for a `usize`.
    #[must_use]
    pub fn with_alltoall(mut self, counts: [Vec<usize>; 2]) -> Self {
        let [send, receive] = counts.map(|counts| {
            let lengths = counts.into_iter().map(|n| n.checked_mul(size_of::<T>()));
            Cuts::of_lengths(lengths).expect("the cells fit in memory")
        });
        let spec = Spec {
            operation: Operation::Alltoall { send, receive },
            datatype: datatype::<T>(),
            in_place: false,
        };
        let comm = self.channel.comm.duplicate_for(self.channel.label);
        comm.set_hints(&self.channel.comm.hints());
        self.raw.carrier = Some(Rc::new(Carrier::Alltoall(comm, spec)));
        self
    }
}

impl<T> Route<T> {
    #[inline]
    pub(super) fn pipeline(&self) -> Option<&Pipeline> {
        match self.carrier.as_deref()? {
            Carrier::Pipeline(pipeline) => Some(pipeline),
            Carrier::Alltoall(..) => None,
        }
    }

    /// The bytes of buffer that an exchange needs on this rank, for what leaves it and what arrives.
    #[must_use]
    pub fn workspace(&self) -> usize {
        let legs = self.sends.iter().chain(self.receives.iter());
        let travelling = legs.filter(|leg| leg.peer != self.channel.comm.rank());
        match self.pipeline() {
            Some(pipeline) => pipeline.workspace(),
            None => travelling.map(|leg| leg.bytes::<T>()).sum(),
        }
    }
}

impl Carrier {
    /// The request ends with a message of `len` bytes in its buffer.
    #[track_caller]
    pub(super) fn start<T: Element>(
        &self,
        batch: &Batch<'_>,
        message: ByteBuf,
        len: usize,
        label: Label,
    ) -> RawRequest {
        let mut room = batch.buffer(len);
        if T::CHECKED {
            // A pipeline leaves gaps, which must hold values too.
            room.fill(0);
            make_blank::<T>(&mut room);
        }
        let operands = Operands::owned(message, room);
        match self {
            Self::Pipeline(pipeline) => pipeline.start(batch, operands, label),
            Self::Alltoall(comm, spec) => comm.collectives().start(batch, spec, operands, label),
        }
    }
}
