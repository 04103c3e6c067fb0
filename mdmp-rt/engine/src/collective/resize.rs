//! Collectives with `resize`: the ranks exchange lengths, and the same task then moves the data.

use std::sync::{Arc, Mutex};

use super::cuts::Cuts;
use super::portable::Builder;
use super::spec::{Movement, Operation, Spec};
use super::{Collectives, Membership, Problem};
use crate::datatype::Datatype;
use crate::engine::Batch;
use crate::label::Label;
use crate::memory::{Pinned, RecvBuf, RecvVec, SendBuf, bytes_of};
use crate::p2p::{Messages, RawRequest};
use crate::sync::lock;
use crate::task::{Continuation, Next, Operands, Schedule, Task};

const WORD: usize = size_of::<usize>();
const LENGTH: &Datatype = &Datatype::new(WORD, &Datatype::count_of(1, WORD, || "usize"), None);

/// One rank's call of a collective whose output takes the length of what arrives.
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
        let [ours, theirs] = [ours, theirs].map(|it| batch.copy_of(bytes_of(&it)));
        // The first half is the same collective, on one word for each block.
        let mut builder = Builder::new(&members, LENGTH);
        builder.note("lengths");
        if self.config.check && builder.size > 1 {
            builder.compare(1, call.datatype.counted(), 0);
        }
        let first = Arc::new(finish(builder, call.kind.of(Cuts::Even(WORD)), LENGTH));
        let rest = Arc::new(Mutex::new(SecondHalf { members, call }));
        let operands = Operands::owned(ours, theirs);
        batch.start_task((self.next_envelope(), label), first, operands, Some(rest))
    }
}

impl Continuation for Mutex<SecondHalf> {
    fn advance(&self, p2p: &mut Messages, task: &mut Task) -> Result<Next, Problem> {
        let SecondHalf { members, call } = &*lock(self);
        let words = task.owned_output().as_chunks().0.iter();
        let lengths: Vec<_> = words.map(|&word| usize::from_ne_bytes(word)).collect();
        let (received, datatype) = (call.received(&lengths)?, call.datatype);
        let room = match call.output {
            ResizeOutput::Kept(data) => Pinned::lent(data),
            ResizeOutput::Vector(vec) => {
                let len = received.start(lengths.len());
                let refusal = || format!("cannot make room for {} elements.", len / vec.unit());
                vec.reserve(len, datatype.bytes(len)).ok_or_else(refusal)?
            }
        };
        let mut builder = Builder::new(members, datatype);
        builder.lengths_agree = true;
        let schedule = finish(builder, call.operation(members.rank, received), datatype);
        task.continue_with(p2p, schedule, call.input, room);
        Ok(Next::Never)
    }
}

impl Resizing {
    /// How the output divides, if that is into whole elements and as expected.
    fn received(&self, lengths: &[usize]) -> Result<Cuts, Problem> {
        let datatype = self.datatype;
        let name = (datatype.name)();
        let item = match self.output {
            ResizeOutput::Vector(vec) => vec.unit(),
            ResizeOutput::Kept(_) => 1,
        };
        for (block, &len) in lengths.iter().enumerate() {
            let sender = match self.kind {
                Movement::Bcast(root) | Movement::Scatter(root) => root,
                _ => block,
            };
            let wanted = match &self.expected {
                Some(cuts) if cuts.len_of(block) != len => {
                    format!("its counts say {}", datatype.count(cuts.len_of(block)))
                }
                _ if !len.is_multiple_of(item) => format!(
                    "that is no whole number of its elements, which are {} × {name} each",
                    datatype.count(item)
                ),
                _ => continue,
            };
            let amount = match len.is_multiple_of(datatype.size.max(1)) {
                true => format!("{} × {name}", datatype.count(len)),
                false => format!("{len} bytes"),
            };
            return Err(format!("gets {amount} from rank {sender}, but {wanted}."));
        }
        Cuts::of_lengths(lengths.iter().copied().map(Some))
            .ok_or_else(|| "gets more elements than a vector can hold.".to_owned())
    }

    /// It always takes the uneven form, since not every rank can tell whether the blocks are even.
    fn operation(&self, rank: usize, receive: Cuts) -> Operation {
        let (kind, (send, blocks)) = (self.kind, &self.sent);
        let own = |len| Cuts::Own { rank, len };
        match kind {
            Movement::Gather(root) if rank != root => kind.of(own(send.len_of(0))),
            Movement::Scatter(root) if rank != root => kind.of(own(receive.len_of(0))),
            Movement::Scatter(_) => {
                let listed = Cuts::of_lengths(send.lengths(*blocks).map(Some));
                kind.of(listed.expect("they make up the input"))
            }
            Movement::Alltoall => {
                let send = send.clone();
                Operation::Alltoall { send, receive }
            }
            Movement::Bcast(_) | Movement::Gather(_) | Movement::Allgather => kind.of(receive),
        }
    }
}

fn finish(mut builder: Builder<'_>, operation: Operation, datatype: &'static Datatype) -> Schedule {
    let spec = Spec::new(operation, datatype, false);
    builder.collective(&spec);
    builder.finish(&spec.operation)
}
