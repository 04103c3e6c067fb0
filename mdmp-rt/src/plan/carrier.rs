//! Ways to move the data for all peers as one operation.

use std::marker::PhantomData;

use mdmp_engine::collective::{Cuts, Operation, Spec};
use mdmp_engine::memory::ByteBuf;
use mdmp_engine::pipeline::{Course, Pipeline};
use mdmp_engine::{Batch, Label, RawRequest};

use crate::comm::{Channel, Comm};
use crate::element::{Element, datatype};

/// Turns the message of a route's one bulk send into that of its one bulk receive.
pub struct Carrier<T>(Way, PhantomData<fn(T) -> T>);

enum Way {
    /// The two messages have the shapes of the source and of the destination.
    Pipeline(Pipeline),
    /// On a communicator of its own, so that its starts need no order among the program's collectives.
    Alltoall(Comm, Spec),
}

impl<T: Element> Carrier<T> {
    /// One that moves cells of `T`, which has a size, tile by tile. Collective.
    #[must_use]
    pub fn pipeline(channel: &Channel, mut course: Course) -> Self {
        let (comm, label) = (&channel.comm, channel.label);
        let [tiles, answers] = [(); 2].map(|()| Channel::open(comm, label));
        let (rank, ranks) = (comm.rank(), comm.size());
        course
            .sends
            .sort_by_key(|it| (it.peer + ranks - rank) % ranks);
        course
            .receives
            .sort_by_key(|it| (rank + ranks - it.peer) % ranks);
        let to = |peer| {
            [
                tiles.transfer::<T>(peer, 1, label),
                answers.transfer::<u8>(peer, 0, label),
            ]
        };
        let own = channel.transfer::<T>(rank, 0, label);
        let pipeline = Pipeline::new(comm.engine(), channel, (course, size_of::<T>()), own, to);
        Self(
            Way::Pipeline(pipeline.unwrap_or_else(|| {
                channel.fail(format_args!("{label} finds no memory for its buffers."))
            })),
            PhantomData,
        )
    }

    /// The bytes of buffer that a pipeline keeps on this rank.
    #[must_use]
    pub fn workspace(&self) -> usize {
        self.as_pipeline().map_or(0, Pipeline::workspace)
    }

    /// An uneven all-to-all, with the counts of `T` to send to each rank and to receive. Collective.
    ///
    /// # Panics
    /// If their bytes are too many for a `usize`.
    #[must_use]
    pub fn alltoall(channel: &Channel, counts: [Vec<usize>; 2]) -> Self {
        let [send, receive] = counts.map(|counts| {
            let lengths = counts.into_iter().map(|n| n.checked_mul(size_of::<T>()));
            Cuts::of_lengths(lengths).expect("the cells fit in memory")
        });
        let spec = Spec {
            operation: Operation::Alltoall { send, receive },
            datatype: datatype::<T>(),
            in_place: false,
        };
        let comm = channel.comm.duplicate_for(channel.label);
        comm.set_hints(&channel.comm.hints());
        Self(Way::Alltoall(comm, spec), PhantomData)
    }

    #[inline]
    pub(super) fn as_pipeline(&self) -> Option<&Pipeline> {
        match &self.0 {
            Way::Pipeline(pipeline) => Some(pipeline),
            Way::Alltoall(..) => None,
        }
    }

    /// The request ends with a message of `len` bytes in its buffer.
    #[track_caller]
    pub(super) fn start(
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
            crate::element::make_blank::<T>(&mut room);
        }
        let operands = batch.own(message, room);
        match &self.0 {
            Way::Pipeline(pipeline) => pipeline.start(batch, operands, label),
            Way::Alltoall(comm, spec) => comm.collectives().start(batch, spec, operands, label),
        }
    }
}
