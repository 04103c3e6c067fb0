//! Collectives with `resize`: the ranks exchange lengths, and the same task then moves the data.

use std::sync::{Arc, Mutex};

use super::cuts::Cuts;
use super::portable::Builder;
use super::spec::{Operation, Rooted, Spec};
use super::{Collectives, Membership, Problem};
use crate::datatype::Datatype;
use crate::engine::Batch;
use crate::label::Label;
use crate::memory::{RecvBuf, RecvVec, SendBuf, bytes_of};
use crate::p2p::{Messages, RawRequest};
use crate::sync::lock;
use crate::task::{Continuation, Next, Running, Schedule};

const WORD: usize = size_of::<usize>();
const LENGTH: &Datatype = &Datatype::new(WORD, &Datatype::count_of(1, WORD, || "usize"), None);

/// A collective that moves data without combining it, with its root.
#[derive(Clone, Copy)]
#[expect(missing_docs, reason = "each is MPI's of that name")]
pub enum Movement {
    Bcast(usize),
    Gather(usize),
    Scatter(usize),
    Allgather,
    Alltoall,
}

impl Movement {
    /// How many blocks the output of a rank has.
    pub fn blocks_received(self, rank: usize, size: usize) -> usize {
        match self {
            Self::Bcast(_) | Self::Scatter(_) => 1,
            Self::Gather(root) if rank != root => 0,
            Self::Gather(_) | Self::Allgather | Self::Alltoall => size,
        }
    }
}

/// One rank's call of such a collective, in which the output takes the length of what arrives.
pub struct Resizing {
    /// Which it is.
    pub kind: Movement,
    /// What the input and the output hold.
    pub datatype: &'static Datatype,
    /// How the input divides, and into how many blocks. If it does not, it is one.
    pub sent: (Cuts, usize),
    /// What the program says the output's blocks are, if anything.
    pub expected: Option<Cuts>,
    /// What the rank contributes.
    pub input: SendBuf,
    /// What it gets.
    pub output: ResizeOutput,
}

/// The output of a [`Resizing`].
#[derive(Clone, Copy)]
pub enum ResizeOutput {
    /// A vector to fill.
    Vector(RecvVec),
    /// That of a broadcast's root, which keeps its data, or of a rank that a gather gives none.
    Kept(RecvBuf),
}

/// What the second half of the task is planned from.
struct SecondHalf {
    members: Membership,
    call: Resizing,
}

impl Collectives {
    /// Starts a directive with `resize`. Its wait shows the length of each block of the output, as `usize`.
    #[track_caller]
    pub fn start_resizing(&self, batch: &Batch<'_>, call: Resizing, label: Label) -> RawRequest {
        let (members, (sent, blocks)) = (self.members.clone(), &call.sent);
        let is_root = matches!(call.kind, Movement::Bcast(root) if root == members.rank);
        assert!(!is_root || matches!(call.output, ResizeOutput::Kept(_)));
        let ours: Vec<_> = sent.lengths(*blocks).collect();
        // The root of a broadcast passes its length on from here.
        let theirs = vec![ours[0]; call.kind.blocks_received(members.rank, members.group.len())];
        let operands = batch.own(
            batch.copy_of(bytes_of(&ours)),
            batch.copy_of(bytes_of(&theirs)),
        );
        let rest = SecondHalf { members, call };
        let first = Arc::new(rest.exchange(self.config.check));
        batch.start_task(
            (self.next_envelope(), label),
            first,
            operands,
            Some(Arc::new(Mutex::new(rest))),
        )
    }
}

impl Continuation for Mutex<SecondHalf> {
    fn advance(&self, _: &mut Messages, task: Running<'_>) -> Next {
        lock(self)
            .plan(task)
            .map_or_else(Next::Fail, Next::Schedule)
    }
}

impl SecondHalf {
    fn plan(&self, Running { workspace, .. }: Running<'_>) -> Result<Schedule, Problem> {
        let words = workspace.owned_output().as_chunks().0.iter();
        let lengths: Vec<_> = words.map(|&word| usize::from_ne_bytes(word)).collect();
        let Resizing {
            input,
            output,
            datatype,
            ..
        } = self.call;
        let cuts = self.received(
            &lengths,
            if let ResizeOutput::Vector(it) = output {
                it.unit()
            } else {
                1
            },
        )?;
        match output {
            ResizeOutput::Kept(data) => workspace.continue_in(input, data),
            ResizeOutput::Vector(vec) => {
                let len = cuts.start(lengths.len());
                let refusal = || format!("cannot make room for {} elements.", len / vec.unit());
                let room = vec.reserve(len, datatype.bytes(len)).ok_or_else(refusal)?;
                // SAFETY: the schedule writes each of the blocks, which make up the room.
                unsafe { workspace.continue_in_vector(input, room) };
            }
        }
        Ok(self.transfer(cuts))
    }

    /// The first half: the same collective, on one word for each block. With `check`, the ranks
    /// also compare their calls.
    fn exchange(&self, check: bool) -> Schedule {
        let (words, blocks) = (Cuts::Even(WORD), Rooted::Even(WORD));
        let operation = match self.call.kind {
            Movement::Bcast(root) => Operation::Bcast { root, len: WORD },
            Movement::Gather(root) => Operation::Gather { root, blocks },
            Movement::Scatter(root) => Operation::Scatter { root, blocks },
            Movement::Allgather => Operation::Allgather(words),
            Movement::Alltoall => Operation::Alltoall {
                send: words.clone(),
                receive: words,
            },
        };
        let mut builder = Builder::new(&self.members, LENGTH);
        builder.note("lengths");
        if check && builder.size > 1 {
            builder.compare_types(self.call.datatype);
        }
        Self::finish(builder, operation, LENGTH)
    }

    /// How the output divides, if that is into whole elements of length `item` and as expected.
    fn received(&self, lengths: &[usize], item: usize) -> Result<Cuts, Problem> {
        let datatype = self.call.datatype;
        let name = (datatype.name)();
        for (block, &len) in lengths.iter().enumerate() {
            let sender = match self.call.kind {
                Movement::Bcast(root) | Movement::Scatter(root) => root,
                _ => block,
            };
            let wanted = match &self.call.expected {
                Some(cuts) if cuts.block(block).len() != len => {
                    format!("its counts say {}", datatype.count(cuts.block(block).len()))
                }
                _ if !len.is_multiple_of(item) => format!(
                    "that is no whole number of its elements, which are {} × {name} each",
                    datatype.count(item)
                ),
                _ => continue,
            };
            return Err(format!(
                "gets {} from rank {sender}, but {wanted}.",
                match len.is_multiple_of(datatype.size.max(1)) {
                    true => format!("{} × {name}", datatype.count(len)),
                    false => format!("{len} bytes"),
                }
            ));
        }
        Cuts::of_lengths(lengths.iter().copied().map(Some))
            .ok_or_else(|| "gets more elements than a vector can hold.".to_owned())
    }

    /// The second half.
    fn transfer(&self, received: Cuts) -> Schedule {
        let datatype = self.call.datatype;
        let is_root = |root| root == self.members.rank;
        let operation = match self.call.kind {
            Movement::Bcast(root) => Operation::Bcast {
                root,
                len: received.start(1),
            },
            Movement::Gather(root) if is_root(root) => Operation::Gather {
                root,
                blocks: Rooted::All(received),
            },
            Movement::Gather(root) => Operation::Gather {
                root,
                blocks: Rooted::Own(self.call.sent.0.start(1)),
            },
            Movement::Scatter(root) if is_root(root) => Operation::Scatter {
                root,
                blocks: Rooted::All(self.call.sent.0.clone()),
            },
            Movement::Scatter(root) => Operation::Scatter {
                root,
                blocks: Rooted::Own(received.start(1)),
            },
            Movement::Allgather => Operation::Allgather(received),
            Movement::Alltoall => Operation::Alltoall {
                send: self.call.sent.0.clone(),
                receive: received,
            },
        };
        let mut builder = Builder::new(&self.members, datatype);
        builder.lengths_agree = true;
        Self::finish(builder, operation, datatype)
    }

    fn finish(
        mut builder: Builder<'_>,
        operation: Operation,
        datatype: &'static Datatype,
    ) -> Schedule {
        let spec = Spec {
            operation,
            datatype,
            in_place: false,
        };
        builder.collective(&spec);
        builder.finish(&spec.operation)
    }
}
