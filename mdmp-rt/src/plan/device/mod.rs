//! Runs a route on a GPU.
//!
//! A start packs all legs into one buffer on the device, and opens a pipe for each peer. A finish waits for the pipes,
//! and unpacks. Both launches go on the stream of the program's slices. A buffer on the host is packed there, and its
//! message is copied through the device, so the ranks need not agree on where their fields are.

mod arrangement;
mod reverse;

use std::cell::OnceCell;
use std::rc::Rc;
use std::sync::Arc;

use mdmp_device::{
    Direction, Lease, Mover, Outcome, Part, Pipes, Pool, Span, Stream, Transport, Wiring,
};
use mdmp_engine::memory::{Stores, StridedCopy, View, bytes_of, write_with};
use mdmp_engine::{Datatype, Label, RawRequest, Transfer};

use super::route::{Leg, Map, Route};
use super::selection::Selection;
use crate::buffer::{Input, MadeOf, OnDevice, Output, download, upload};
use crate::comm::{Channel, Facts};
use crate::device::Device;
use crate::element::{Element, Values};
use crate::error::Result;
use arrangement::Arrangement;
use reverse::Gathers;

/// What a route needs to run on a device. It serves any type of element.
pub(crate) struct Executor {
    device: Device,
    /// For the pipes' pieces, and for their answers.
    channels: [Channel; 2],
    /// The route's sends and receives.
    legs: [Arc<[Leg]>; 2],
    pipes: Pipes,
    pool: Pool,
    /// One for each kind of [`Own`].
    arrangements: [OnceCell<Arrangement>; 3],
    /// The route's, and the same from one array into another.
    local_copies: Vec<StridedCopy>,
    local: Mover,
    gathers: OnceCell<Gathers>,
    /// The one that a GPU-aware MPI uses.
    #[cfg(feature = "mpi")]
    communicator: Option<crate::comm::Comm>,
}

/// How the rank's message to itself travels.
#[derive(Clone, Copy)]
pub(crate) enum Own<'a> {
    /// Through the buffer, with the rest.
    Packed,
    /// By the route's local copies, within each field. For fields on the host, the caller makes them.
    Within,
    /// By those, into this destination, which is on the source's stream.
    Into(&'a OnDevice),
}

/// A forward exchange between its start and its finish, but for its requests.
pub(crate) struct Flight {
    executor: Rc<Executor>,
    buffer: Lease,
    arrangement: usize,
    label: Label,
}

impl<T: Element> Route<T> {
    /// The same route on a device, for one that has no carrier. Collective.
    ///
    /// # Errors
    /// The same on every rank.
    #[track_caller]
    pub fn on(&self, device: &Device) -> Result<Self> {
        assert!(self.carrier.is_none());
        let (comm, label) = (&self.channel.comm, Label::here("on"));
        let channels = [(); 2].map(|()| Channel::open(comm, label));
        let (talk, mut facts) = (&channels[0], Facts::of_type::<T>());
        facts.add("plan", self.channel.tag);
        facts.add("transport", device.transport);
        let (wants_mpi, on_rank) = (device.transport == Transport::Mpi, |problem| {
            format!("on rank {}, {problem}", comm.rank())
        });
        #[cfg(feature = "mpi")]
        let has_mpi = comm.as_mpi().is_some();
        #[cfg(not(feature = "mpi"))]
        let has_mpi = false;
        let is_possible = !wants_mpi || (has_mpi && device.api() != mdmp_device::Api::OpenCl);
        let possible = is_possible.then_some(()).ok_or_else(|| {
            "GPU-aware MPI needs ranks that are MPI processes, and CUDA or HIP.".to_owned()
        });
        talk.agree(&facts, possible.and(device.stream.check().map_err(on_rank)))?;

        #[cfg(feature = "mpi")]
        let communicator = wants_mpi.then(|| comm.duplicate_for(label));
        let wiring = Wiring {
            engine: comm.engine(),
            talk,
            is_near: &|peer| {
                comm.engine()
                    .shares_memory_with(comm.group().address(peer).rank)
            },
            #[cfg(feature = "mpi")]
            communicator: communicator.as_ref().and_then(|it| it.as_mpi()),
        };
        let legs = [&self.sends, &self.receives].map(Arc::clone);
        let to_others = legs.each_ref().map(|legs| {
            let others = legs.iter().filter(|leg| leg.peer != comm.rank());
            others
                .map(|leg| (leg.peer, leg.selection.count() * size_of::<T>()))
                .collect()
        });
        let pipes = talk.agree_on(
            wiring
                .connect(&device.stream, device.transport, to_others)
                .map_err(on_rank),
        )?;
        let len = self
            .local_copies
            .iter()
            .map(|it| it.spans()[1].end)
            .max()
            .unwrap_or(0);
        let local = Part {
            len,
            boxes: self.local_copies.clone(),
            ..Part::default()
        };
        let executor = Executor {
            device: device.clone(),
            channels,
            legs,
            pipes,
            pool: Pool::default(),
            arrangements: Default::default(),
            local_copies: self.local_copies.clone(),
            local: Mover::new(vec![local], Direction::Pack),
            gathers: OnceCell::new(),
            #[cfg(feature = "mpi")]
            communicator,
        };
        let mut route = self.alike(Channel::open(comm, self.channel.label));
        route.device = Some(Rc::new(executor));
        Ok(route.with_local_copies(self.local_copies.clone()))
    }

    /// The device that it runs on, and how its data travels.
    #[must_use]
    pub fn device(&self) -> Option<(&Device, Transport)> {
        self.device
            .as_ref()
            .map(|it| (&it.device, it.device.transport))
    }
}

impl<T> Route<T> {
    /// Ends the job unless a buffer is on the host, or on the route's device.
    #[inline]
    pub(super) fn admit_memory(&self, array: Option<&OnDevice>, label: Label) {
        let problem = match (array, &self.device) {
            (Some(_), None) => "is for the host. Make another with its method `on`",
            (Some(array), Some(ours)) if !array.stream.is_beside(&ours.device.stream) => {
                "is on another device, or in another context"
            }
            _ => return,
        };
        let plan = self.channel.label;
        self.channel.fail(format_args!(
            "{label} has a slice of device memory,\n      but its plan, from {plan}, {problem}."
        ));
    }
}

#[cfg(feature = "mpi")]
impl Drop for Executor {
    fn drop(&mut self) {
        if !self.pipes.are_idle() {
            // An exchange that was dropped will still use it.
            std::mem::forget(self.communicator.take());
        }
    }
}

impl Executor {
    /// Ends the job if the device has failed.
    fn done<R>(&self, outcome: Outcome<R>, label: Label) -> R {
        outcome.unwrap_or_else(|problem| {
            self.channels[0].fail(format_args!("{label} has failed: {problem}"))
        })
    }

    fn arrangement(&self, nth: usize) -> &Arrangement {
        let own = [(false, &[][..]), (true, &self.local_copies), (true, &[])][nth];
        self.arrangements[nth]
            .get_or_init(|| Arrangement::new(&self.legs, self.channels[0].comm.rank(), own))
    }

    /// The one stream of some fields, and their cells from `offset` on, if they are on the device.
    fn spans<'a, T>(
        &self,
        arrays: impl Iterator<Item = Option<&'a OnDevice>>,
        offset: usize,
        label: Label,
    ) -> Option<(Stream, Vec<Span>)> {
        let arrays: Vec<_> = arrays.collect::<Option<_>>()?;
        let stream = &arrays.first()?.stream;
        if !arrays.iter().all(|it| it.stream.is(stream)) {
            self.channels[0].fail(format_args!("{label} has fields of different streams."));
        }
        Some((
            stream.clone(),
            arrays
                .iter()
                .map(|it| it.span.part(offset * size_of::<T>()..it.span.len()))
                .collect(),
        ))
    }

    /// Starts a forward exchange of fields that the route has admitted. A flush must follow.
    #[track_caller]
    pub(super) fn start<T: Element, E: MadeOf<T>>(
        self: &Rc<Self>,
        fields: &[&Input<'_, E>],
        (map, own): (Option<&Map<T>>, Own<'_>),
        label: Label,
    ) -> (Flight, Vec<RawRequest>) {
        let arrangement = match own {
            Own::Packed => 0,
            Own::Within => 1,
            Own::Into(_) => 2,
        };
        let (plan, count, scale) = (
            self.arrangement(arrangement),
            fields.len(),
            fields.len() * size_of::<T>(),
        );
        let on_device = self.spans::<T>(fields.iter().map(|it| it.device.as_ref()), 0, label);
        let stream = on_device.as_ref().map_or(&self.device.stream, |it| &it.0);
        let buffer = self.done(self.pool.lease(stream, plan.len * scale), label);
        let outgoing = buffer.span.part(0..plan.outgoing_end * scale);
        let change = |values: &mut [T]| {
            for (leg, at) in plan.placed(&self.legs, 0) {
                let parts = values[at.start * count..at.end * count].chunks_mut(at.len());
                parts.for_each(|part| map.iter().for_each(|map| map(leg.peer, part)));
            }
        };
        match &on_device {
            Some((_, spans)) => self.done(
                plan.pack.run(stream, size_of::<T>(), spans, &buffer.span),
                label,
            ),
            None => {
                let mut message = vec![0; outgoing.len()];
                write_with(&mut message, |message| {
                    for (leg, at) in plan.placed(&self.legs, 0) {
                        let parts = message[at.start * scale..at.end * scale]
                            .chunks_mut((at.len() * size_of::<T>()).max(1));
                        parts.zip(fields).for_each(|(part, field)| {
                            leg.selection.pack(field.items(), part, Stores::Cached)
                        });
                    }
                });
                upload(stream, &outgoing, bytes_of(&message));
            }
        }
        // A map is the host's code.
        if map.is_some() && outgoing.len() > 0 {
            let mut values = download(stream, &outgoing);
            change(&mut values);
            upload(stream, &outgoing, bytes_of(&values));
        }

        let (channel, rank) = (&self.channels[0], self.channels[0].comm.rank());
        let ranges = [0, 1].map(|side| {
            let others = plan
                .placed(&self.legs, side)
                .filter(|it| it.0.peer != rank && scale > 0);
            others
                .map(|(_, at)| at.start * scale..at.end * scale)
                .collect()
        });
        let untyped = |it: Transfer| Transfer {
            datatype: Datatype::BYTE,
            ..it
        };
        let to = |peer| {
            self.channels
                .each_ref()
                .map(|it| untyped(it.transfer::<T>(peer, count as u32, label)))
        };
        let batch = channel.engine().batch();
        let requests = self.pipes.start(&batch, (stream, &buffer.span), ranges, to);
        batch.leave_open();
        let requests = self.done(requests, label);
        if let (Some((_, spans)), Own::Into(destination)) = (&on_device, own) {
            // The pipes do not wait for this.
            self.done(
                self.local
                    .run(stream, size_of::<T>(), spans, &destination.span),
                label,
            );
        }
        (
            Flight {
                executor: Rc::clone(self),
                buffer,
                arrangement,
                label,
            },
            requests,
        )
    }
}

impl Flight {
    /// Waits for its requests, and unpacks into as many fields as it began with, each from `offset` on.
    #[track_caller]
    pub(super) fn finish<T: Element, E: MadeOf<T>>(
        mut self,
        requests: &mut Vec<RawRequest>,
        fields: Vec<Output<'_, E>>,
        offset: usize,
    ) {
        let (executor, label) = (&*self.executor, self.label);
        executor.channels[0]
            .engine()
            .wait_all(requests.drain(..), |_| 0);
        let (plan, count) = (executor.arrangement(self.arrangement), fields.len());
        if let Some((stream, spans)) =
            executor.spans::<T>(fields.iter().map(Output::device), offset, label)
        {
            executor.done(self.buffer.pass_to(&stream), label);
            return executor.done(
                plan.unpack
                    .run(&stream, size_of::<T>(), &spans, &self.buffer.span),
                label,
            );
        }
        let scale = count * size_of::<T>();
        let values: Vec<T> = download(
            self.buffer.stream(),
            &self
                .buffer
                .span
                .part(plan.incoming_start * scale..plan.len * scale),
        );
        for (nth, field) in fields.into_iter().enumerate().filter(|_| scale > 0) {
            field.with_items(|items| {
                for (leg, at) in plan.placed(&executor.legs, 1) {
                    let part = &values[(at.start - plan.incoming_start) * count + nth * at.len()..]
                        [..at.len()];
                    leg.unpack(Values::of(part), &mut items[offset..]);
                }
            });
        }
    }
}

/// A selection as the kernel takes it, for a part of a message that begins at `start`.
fn part(selection: &Selection, start: usize) -> Part {
    /// A shorter run would leave most of a block's threads idle.
    const WORTH_A_BOX: usize = 256;
    let mut part = Part {
        start,
        len: selection.count(),
        ..Part::default()
    };
    match selection.copies() {
        Some(copies) => part.boxes = copies.to_vec(),
        None => selection.for_each_run(1, |index, at, len| {
            if len < WORTH_A_BOX {
                return part
                    .list
                    .extend((0..len).map(|nth| [index + nth, at + nth]));
            }
            let [from, to] = [index, at].map(|start| View {
                start,
                strides: [1; 4],
            });
            part.boxes.push(StridedCopy::new([len, 1, 1, 1], from, to));
        }),
    }
    part
}
