//! Tasks whose messages alternate with work outside the engine, such as a GPU's copies.
//!
//! A rank is not passive while such work goes on, so a long kernel is never taken for a deadlock.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use crate::engine::Batch;
use crate::memory::{RecvBuf, Segment};
use crate::p2p::{Absence, Landing, Listener, Messages, RawRequest, RequestId, Transfer};
use crate::sync::lock;
use crate::task::{Continuation, Next, Operands, Running, Schedule};

/// The data of a message, or none.
pub type Slot = Option<(Arc<Segment>, Range<usize>)>;

/// What a relay needs next.
pub enum Need {
    /// It is asked again once the slot is free.
    Send(Transfer, Slot),
    /// It is asked again once the message is there.
    Receive(Transfer, Slot),
    /// Its work will end without any message. It is asked again at the next poll.
    Time,
    /// It is over.
    Nothing,
}

/// A series of steps.
pub trait Relay: Send {
    /// Runs up to its next wait, on whichever thread drives the engine. It must not block.
    ///
    /// # Errors
    /// What ends the job, worded to follow the call's label.
    fn advance(&mut self) -> Result<Need, String>;
}

/// Runs relays one after another, so that their messages keep their order.
#[derive(Default)]
pub struct RelayQueue(Arc<Mutex<Runner>>);

#[derive(Default)]
struct Runner {
    /// Oldest first, each with the number of its task.
    relays: VecDeque<(usize, Box<dyn Relay>)>,
    /// The oldest one's message, with the memory that it uses.
    message: Option<(RequestId, Slot)>,
}

impl RelayQueue {
    /// Adds one. The request may be freed: the queue keeps the relay until it is over. `named` stands for it in reports.
    #[track_caller]
    pub fn start(&self, batch: &Batch<'_>, named: &Transfer, relay: Box<dyn Relay>) -> RawRequest {
        let schedule = Arc::new(Schedule::new(named.datatype, Vec::new()));
        let turn = Turn(Arc::clone(&self.0), Mutex::new(Some(relay)));
        batch.start_task(
            (named.envelope, named.label),
            schedule,
            Operands::none(),
            Some(Arc::new(turn)),
        )
    }

    /// Whether every relay is over.
    #[must_use]
    pub fn is_empty(&self) -> bool {
        lock(&self.0).relays.is_empty()
    }
}

/// A task's place in a queue, with its relay until that has joined it.
struct Turn(Arc<Mutex<Runner>>, Mutex<Option<Box<dyn Relay>>>);

fn memory(slot: &Slot) -> RecvBuf {
    let part = |(segment, range): &(Arc<Segment>, Range<usize>)| {
        RecvBuf::of_slots(segment).part(range.start, range.len())
    };
    slot.as_ref().map_or(RecvBuf::EMPTY, part)
}

impl Continuation for Turn {
    fn advance(&self, p2p: &mut Messages, task: Running<'_>) -> Next {
        let Runner { relays, message } = &mut *lock(&self.0);
        relays.extend(lock(&self.1).take().map(|relay| (task.number, relay)));
        let Some((_, relay)) = relays.front_mut().filter(|it| it.0 == task.number) else {
            return Next::Sleep;
        };
        let (listener, mut has_moved) = (Some(Listener::Task(task.number)), false);
        loop {
            if let Some((request, _)) = message.take_if(|it| p2p.requests.is_done(it.0)) {
                p2p.collect(request, |_, _| ());
                has_moved = true;
            } else if message.is_some() {
                p2p.prepost(Absence::None);
                return Next::Sleep;
            }
            *message = match relay.advance() {
                Ok(Need::Send(transfer, slot)) => {
                    let data = memory(&slot).as_send();
                    has_moved = true;
                    p2p.send(&transfer, data, data.len(), listener)
                        .map(|request| (request, slot))
                }
                Ok(Need::Receive(transfer, slot)) => Some((
                    p2p.receive(&transfer, Landing::Memory(memory(&slot)), listener),
                    slot,
                )),
                Ok(Need::Time) => return Next::Again { has_moved },
                Ok(Need::Nothing) => break,
                Err(problem) => return Next::Fail(problem),
            };
        }
        relays.pop_front();
        p2p.woken_tasks.extend(relays.front().map(|it| it.0));
        Next::Done
    }
}
