//! Tasks whose messages alternate with work outside the engine, such as a GPU's copies.
//!
//! A rank is not passive while such work goes on, so a long kernel is never taken for a deadlock.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use crate::engine::Batch;
use crate::memory::Segment;
use crate::p2p::{Messages, RawRequest, Transfer};
use crate::sync::lock;
use crate::task::{Continuation, Next, Operand, Operands, Schedule, Task};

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
pub struct RelayQueue(Arc<Relays>);

/// One for each of the queue's tasks, oldest first.
type Relays = Mutex<VecDeque<Box<dyn Relay>>>;

impl RelayQueue {
    /// Adds one. The request may be freed: the queue keeps the relay until it is over. `named` stands for it in reports.
    #[track_caller]
    pub fn start(&self, batch: &Batch<'_>, named: &Transfer, relay: Box<dyn Relay>) -> RawRequest {
        // A start that is refused must leave no relay behind.
        batch.engine().assert_can_enter();
        lock(&self.0).push_back(relay);
        let schedule = Arc::new(Schedule::new(named.datatype, Vec::new()));
        let (call, relays) = ((named.envelope, named.label), Arc::clone(&self.0));
        batch.start_task(call, schedule, Operands::none(), Some(relays))
    }

    /// Whether every relay is over.
    #[must_use]
    pub fn is_empty(&self) -> bool {
        lock(&self.0).is_empty()
    }
}

impl Continuation for Relays {
    fn advance(&self, p2p: &mut Messages, task: &mut Task) -> Result<Next, String> {
        let mut relays = lock(self);
        let part = |task: &mut Task, slot: Slot| match slot {
            Some((segment, range)) => task.keep(&segment).part(range.start, range.len()),
            None => Operand::Scratch.part(0, 0),
        };
        let request = match relays[0].advance()? {
            Need::Send(transfer, slot) => {
                let data = part(task, slot);
                task.send(p2p, &transfer, data)
            }
            Need::Receive(transfer, slot) => {
                let room = part(task, slot);
                Some(task.receive(p2p, &transfer, Some(room), room.len))
            }
            Need::Time => return Ok(Next::Poll { has_moved: false }),
            Need::Nothing => {
                relays.pop_front();
                return Ok(Next::Never);
            }
        };
        request.into_iter().for_each(|it| p2p.free(it));
        Ok(Next::AfterAll)
    }
}
