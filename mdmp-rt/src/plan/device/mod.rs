//! Runs a route on a GPU.
//!
//! A start packs all legs into one buffer on the device, and opens a pipe for each peer. A finish waits for the pipes,
//! and unpacks. Both launches go on the stream of the program's slices. A buffer on the host is packed there, and its
//! message is copied through the device, so the ranks need not agree on where their fields are.

mod arrangement;
mod reverse;

use std::cell::OnceCell;
use std::rc::Rc;

use mdmp_device::{Direction, Mover, Outcome, Part, Pipes, Pool, Span, Stream, Transport, Wiring};
use mdmp_engine::memory::{Stores, bytes_of, write_with};
use mdmp_engine::{Datatype, Label, Transfer};

use super::exchange::{Exchange, Own};
use super::route::{RawRoute, Route};
use crate::buffer::{Input, MadeOf, OnDevice, Output, download, upload};
use crate::comm::{Channel, Facts};
use crate::device::Device;
use crate::element::{Element, Values};
use crate::error::Result;
use arrangement::Arrangement;
use reverse::Gather;

/// What a route needs to run on a device. It serves any type of element.
pub(super) struct Executor {
    device: Device,
    /// For the pipes' pieces, and for their answers.
    channels: [Channel; 2],
    pipes: Pipes,
    pool: Pool,
    /// One for each kind of [`Own`].
    arrangements: [OnceCell<Arrangement>; 3],
    /// Makes the route's local copies from one array into another.
    local: Mover,
    /// One for the route's source, and one for its destination.
    gathers: [OnceCell<Gather>; 2],
    /// The one that a GPU-aware MPI uses.
    #[cfg(feature = "mpi")]
    communicator: Option<crate::comm::Comm>,
}

impl<T: Element> Route<T> {
    /// The same route on a device, for one that has no carrier. Collective.
    ///
    /// # Errors
    /// The same on every rank.
    #[track_caller]
    pub fn on(&self, device: &Device) -> Result<Rc<Self>> {
        assert!(self.carrier.is_none());
        let (comm, label) = (&self.channel.comm, Label::here("on"));
        let channels = [(); 2].map(|()| Channel::open(comm, label));
        let (talk, mut facts) = (&channels[0], Facts::of_type::<T>());
        facts.add("plan", self.channel.tag);
        facts.add("transport", device.transport);
        let wants_mpi = device.transport == Transport::Mpi;
        let on_rank = |problem| format!("on rank {}, {problem}", comm.rank());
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
        let engine = comm.engine();
        let wiring = Wiring {
            engine,
            talk,
            is_near: &|peer| engine.shares_memory_with(comm.group().address(peer).rank),
            #[cfg(feature = "mpi")]
            communicator: communicator.as_ref().and_then(|it| it.as_mpi()),
        };
        let to_others = self.legs().map(|legs| {
            let others = legs.iter().filter(|leg| leg.peer != comm.rank());
            others.map(|leg| (leg.peer, leg.bytes::<T>())).collect()
        });
        let pipes = wiring.connect(&device.stream, device.transport, to_others);
        let pipes = talk.agree_on(pipes.map_err(on_rank))?;
        let ends = self.local_copies.iter().map(|it| it.spans()[1].end);
        let local = Part {
            len: ends.max().unwrap_or(0),
            boxes: self.local_copies.clone(),
            ..Part::default()
        };
        let executor = Executor {
            device: device.clone(),
            channels,
            pipes,
            pool: Pool::default(),
            arrangements: Default::default(),
            local: Mover::new(vec![local], Direction::Pack),
            gathers: Default::default(),
            #[cfg(feature = "mpi")]
            communicator,
        };
        let raw = RawRoute {
            channel: Channel::open(comm, self.channel.label),
            mailboxes: None,
            device: Some(Rc::new(executor)),
            ..self.raw.clone()
        };
        Ok(Rc::new(Self::of(raw, self.map.clone())))
    }
}

impl RawRoute {
    /// The device that it runs on, and how its data travels.
    #[must_use]
    pub fn device(&self) -> Option<(&Device, Transport)> {
        let device = &self.device.as_ref()?.device;
        Some((device, device.transport))
    }

    /// For a route that has admitted device memory.
    pub(super) fn executor(&self) -> &Executor {
        self.device.as_ref().expect("the route is on a device")
    }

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
        self.refuse(label, "a slice of device memory", problem)
    }

    fn arrangement(&self, own: Own) -> &Arrangement {
        self.executor().arrangements[own as usize].get_or_init(|| Arrangement::new(self, own))
    }
}

/// Whether two buffers are both on the host or both on one stream, so that a copy can go from one to the other.
#[inline]
pub(super) fn are_together(source: Option<&OnDevice>, destination: Option<&OnDevice>) -> bool {
    match (source, destination) {
        (Some(from), Some(to)) => from.stream.is(&to.stream),
        (from, to) => from.is_none() && to.is_none(),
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
        let cells = |it: &&OnDevice| it.span.part(offset * size_of::<T>()..it.span.len());
        Some((stream.clone(), arrays.iter().map(cells).collect()))
    }

    /// Makes the local copies between two arrays of one stream. The pipes do not wait for this.
    pub(super) fn copy_apart<T>(&self, from: &OnDevice, to: &OnDevice, label: Label) {
        let source = std::slice::from_ref(&from.span);
        let copied = (self.local).run(&from.stream, size_of::<T>(), source, &to.span);
        self.done(copied, label);
    }
}

impl<T: Element> Exchange<T> {
    /// Its `forward`. It makes the local copies only for [`Own::Within`], and only on the device.
    #[track_caller]
    pub(super) fn start_on_device<E: MadeOf<T>>(&mut self, fields: &[Input<'_, E>], own: Own) {
        let (route, executor, label) = (&*self.route, self.route.executor(), self.label);
        let (plan, count) = (route.arrangement(own), fields.len());
        let scale = count * size_of::<T>();
        let on_device = executor.spans::<T>(fields.iter().map(|it| it.device.as_ref()), 0, label);
        let stream = on_device
            .as_ref()
            .map_or(&executor.device.stream, |it| &it.0);
        let buffer = executor.done(executor.pool.lease(stream, plan.len * scale), label);
        let outgoing = buffer.span.part(0..plan.own.end * scale);
        if let Some((_, spans)) = &on_device {
            let packed = plan.pack.run(stream, size_of::<T>(), spans, &buffer.span);
            executor.done(packed, label);
        } else {
            let mut message = vec![0; outgoing.len()];
            write_with(&mut message, |message| {
                for (leg, at) in plan.placed(route, 0) {
                    let parts = &mut message[at.start * scale..at.end * scale];
                    for (part, field) in parts.chunks_mut(leg.bytes::<T>().max(1)).zip(fields) {
                        leg.pack(field.items(), part, Stores::Cached);
                    }
                }
            });
            upload(stream, &outgoing, bytes_of(&message));
        }
        // A map is the host's code.
        if let Some(map) = route.map.as_ref().filter(|_| outgoing.len() > 0) {
            let mut values = download(stream, &outgoing);
            for (leg, at) in plan.placed(route, 0) {
                let parts = values[at.start * count..at.end * count].chunks_mut(at.len());
                parts.for_each(|part| map(leg.peer, part));
            }
            upload(stream, &outgoing, bytes_of(&values));
        }

        let comm = &executor.channels[0].comm;
        let ranges = [0, 1].map(|side| {
            let others =
                (plan.placed(route, side)).filter(|it| it.0.peer != comm.rank() && scale > 0);
            Vec::from_iter(others.map(|(_, at)| at.start * scale..at.end * scale))
        });
        let to = |peer| {
            executor.channels.each_ref().map(|channel| Transfer {
                datatype: Datatype::BYTE,
                ..channel.transfer::<T>(peer, count as u32, label)
            })
        };
        let batch = comm.engine().batch();
        let requests = executor
            .pipes
            .start(&batch, (stream, &buffer.span), ranges, to);
        batch.leave_open();
        self.requests.extend(executor.done(requests, label));
        self.lease = Some(Box::new((buffer, own)));
    }

    /// Waits, and unpacks into as many fields as it began with, each from `offset` on.
    #[track_caller]
    pub(super) fn finish_on_device<E>(mut self, fields: Vec<Output<'_, E>>, offset: usize)
    where
        E: MadeOf<T>,
    {
        let (route, executor, label) = (&*self.route, self.route.executor(), self.label);
        (route.channel.engine()).wait_all(self.requests.drain(..), |_| 0);
        let (mut buffer, own) = *self.lease.take().expect("it began on a device");
        let (plan, count) = (route.arrangement(own), fields.len());
        let arrays = fields.iter().map(Output::device);
        if let Some((stream, spans)) = executor.spans::<T>(arrays, offset, label) {
            executor.done(buffer.pass_to(&stream), label);
            let unpacked = (plan.unpack).run(&stream, size_of::<T>(), &spans, &buffer.span);
            return executor.done(unpacked, label);
        }
        let (scale, first) = (count * size_of::<T>(), plan.own.start);
        let incoming = buffer.span.part(first * scale..plan.len * scale);
        let values: Vec<T> = download(buffer.stream(), &incoming);
        for (nth, field) in fields.into_iter().enumerate().filter(|_| scale > 0) {
            field.with_items(|items| {
                for (leg, at) in plan.placed(route, 1) {
                    let part = &values[(at.start - first) * count + nth * at.len()..][..at.len()];
                    leg.unpack(Values::of(part), &mut items[offset..]);
                }
            });
        }
    }
}
