//! Carries one peer's part of a message from one device's buffer to another's, piece by piece.
//!
//! The sender copies each piece into the next of a few slots, so that one piece leaves the device while another
//! travels. If the receiver can read those slots, it gets word of each, copies it, and answers that the slot is
//! free. Otherwise the slot travels as a message, into one of the receiver's own.
//!
//! Each end is a fixed list of steps, which the engine runs at its polls. No stream ever waits for another.

use std::collections::VecDeque;
use std::sync::Arc;

use mdmp_engine::Transfer;
use mdmp_engine::relay::{Need, Relay, Slot};

use crate::context::{Event, Slots, Span, Stream};
use crate::driver::Outcome;
#[cfg(feature = "mpi")]
use crate::gpu_aware;

/// The size of a pipe's slots. Both ends work it out alike.
#[derive(Clone, Copy)]
pub(crate) struct Ring {
    piece: usize,
    slots: usize,
}

impl Ring {
    /// For a usual message of this many bytes. Others take more or fewer pieces.
    pub(crate) fn new(bytes: usize, longest: usize) -> Self {
        // Below this, starting a copy takes about as long as the copy.
        const WORTH_CUTTING: usize = 256 << 10;
        let piece = (bytes / 8)
            .max((bytes + 4096).min(WORTH_CUTTING))
            .min(longest)
            .next_multiple_of(256);
        Self {
            piece,
            slots: (bytes.div_ceil(piece) + 1).clamp(2, 3),
        }
    }

    pub(crate) fn bytes(self) -> usize {
        self.piece * self.slots
    }
}

/// How pieces pass between the two ends.
#[derive(Clone)]
pub(crate) enum Passage {
    /// Through the sender's slots, from this offset.
    Shared(Slots, usize, Ring),
    /// As messages between the slots of each end.
    Messages(Slots, usize, Ring),
    #[cfg(feature = "mpi")]
    Mpi(gpu_aware::Peer),
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Step {
    /// Waits until the program's stream has finished with the buffer.
    AwaitTurn,
    /// Starts to move this piece.
    Copy(usize),
    /// Waits for the oldest such copy.
    AwaitCopy,
    /// Sends this piece, or word of it.
    Send(usize),
    Receive(usize),
    Answer,
    AwaitAnswer,
}

enum Copying {
    Device(Event),
    #[cfg(feature = "mpi")]
    Mpi(gpu_aware::Request),
}

/// One end of a pipe, for one exchange.
pub(crate) struct Flow {
    pub(crate) passage: Passage,
    pub(crate) is_leaving: bool,
    pub(crate) stream: Stream,
    pub(crate) message: Span,
    pub(crate) turn: Arc<Event>,
    /// For pieces, and for answers.
    pub(crate) transfers: [Transfer; 2],
}

pub(crate) struct Running {
    flow: Flow,
    steps: VecDeque<Step>,
    copies: VecDeque<Copying>,
}

impl Passage {
    fn piece(&self) -> usize {
        match self {
            Self::Shared(.., ring) | Self::Messages(.., ring) => ring.piece,
            #[cfg(feature = "mpi")]
            Self::Mpi(_) => 1 << 30,
        }
    }
}

impl Flow {
    fn steps(&self) -> VecDeque<Step> {
        use Step::{Answer, AwaitAnswer, AwaitCopy, AwaitTurn, Copy, Receive, Send};
        let pieces = self.message.len().div_ceil(self.passage.piece());
        let copy = |nth: usize| (nth < pieces).then_some(Copy(nth));
        let mut steps = VecDeque::from([AwaitTurn]);
        match (&self.passage, self.is_leaving) {
            (Passage::Shared(.., ring), true) => {
                steps.extend((0..ring.slots).filter_map(copy));
                for nth in 0..pieces {
                    steps.extend([AwaitCopy, Send(nth)]);
                    if nth > 0 {
                        steps.extend([AwaitAnswer].into_iter().chain(copy(nth - 1 + ring.slots)));
                    }
                }
                steps.push_back(AwaitAnswer);
            }
            (Passage::Shared(..), false) => {
                steps.extend([Receive(0), Copy(0)]);
                steps.extend(
                    (1..pieces).flat_map(|nth| [Receive(nth), Copy(nth), AwaitCopy, Answer]),
                );
                steps.extend([AwaitCopy, Answer]);
            }
            (Passage::Messages(.., ring), true) => {
                steps.extend((0..ring.slots).filter_map(copy));
                steps.extend((0..pieces).flat_map(|nth| {
                    [AwaitCopy, Send(nth)]
                        .into_iter()
                        .chain(copy(nth + ring.slots))
                }));
            }
            (Passage::Messages(.., ring), false) => {
                for nth in 0..pieces {
                    steps.extend(
                        (nth >= ring.slots)
                            .then_some(AwaitCopy)
                            .into_iter()
                            .chain([Receive(nth), Copy(nth)]),
                    );
                }
                steps.extend(vec![AwaitCopy; pieces.min(ring.slots)]);
            }
            // Neither end waits for MPI until it knows that the other has called it, so a peer that never comes
            // shows as a deadlock.
            #[cfg(feature = "mpi")]
            (Passage::Mpi(_), true) => steps
                .extend((0..pieces).flat_map(|nth| [Copy(nth), Send(nth), AwaitAnswer, AwaitCopy])),
            #[cfg(feature = "mpi")]
            (Passage::Mpi(_), false) => steps
                .extend((0..pieces).flat_map(|nth| [Receive(nth), Copy(nth), Answer, AwaitCopy])),
        }
        steps
    }

    /// Its message must not be empty.
    pub(crate) fn begin(self) -> Running {
        Running {
            steps: self.steps(),
            flow: self,
            copies: VecDeque::new(),
        }
    }

    fn piece(&self, nth: usize) -> Span {
        let start = nth * self.passage.piece();
        self.message
            .part(start..self.message.len().min(start + self.passage.piece()))
    }

    /// What the message for a piece holds.
    fn data(&self, nth: usize) -> Slot {
        let Passage::Messages(Slots::Host(staging), first, ring) = &self.passage else {
            return None;
        };
        let at = first + nth % ring.slots * ring.piece;
        Some((Arc::clone(&staging.segment), at..at + self.piece(nth).len()))
    }

    fn copy(&self, nth: usize) -> Outcome<Copying> {
        match &self.passage {
            Passage::Shared(slots, first, ring) | Passage::Messages(slots, first, ring) => {
                let at = first + nth % ring.slots * ring.piece;
                self.stream
                    .copy_aside(&self.piece(nth), self.is_leaving, slots, at)
                    .map(Copying::Device)
            }
            #[cfg(feature = "mpi")]
            Passage::Mpi(peer) => Ok(Copying::Mpi(peer.start(
                &self.stream,
                self.piece(nth),
                self.is_leaving,
            ))),
        }
    }
}

impl Running {
    fn has_copied(&mut self) -> Outcome<bool> {
        let is_over = match &mut self.copies[0] {
            Copying::Device(event) => event.has_happened()?,
            #[cfg(feature = "mpi")]
            Copying::Mpi(request) => request.is_complete(),
        };
        Ok(is_over && self.copies.pop_front().is_some())
    }

    fn next(&mut self) -> Outcome<Need> {
        // The program may have dropped the exchange, and then destroyed its context.
        self.flow.stream.check()?;
        let [pieces, answers] = self.flow.transfers;
        while let Some(step) = self.steps.pop_front() {
            let may_go_on = match step {
                Step::Send(nth) => return Ok(Need::Send(pieces, self.flow.data(nth))),
                Step::Receive(nth) => return Ok(Need::Receive(pieces, self.flow.data(nth))),
                Step::Answer => return Ok(Need::Send(answers, None)),
                Step::AwaitAnswer => return Ok(Need::Receive(answers, None)),
                Step::AwaitTurn => self.flow.turn.has_happened()?,
                Step::AwaitCopy => self.has_copied()?,
                Step::Copy(nth) => {
                    self.copies.push_back(self.flow.copy(nth)?);
                    true
                }
            };
            if !may_go_on {
                self.steps.push_front(step);
                return Ok(Need::Time);
            }
        }
        Ok(Need::Nothing)
    }
}

impl Relay for Running {
    fn advance(&mut self) -> Result<Need, String> {
        self.next()
            .map_err(|problem| format!("has failed: {problem}"))
    }
}
