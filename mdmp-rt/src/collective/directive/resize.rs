//! Directives with `resize`: the ranks exchange lengths, and the same task then moves the data.

use std::sync::{Arc, Mutex};

use super::movement::{Kind, MoveCall};
use super::{Buffers, Then};
use crate::buffer::{Input, Output, Place};
use crate::bytes::{Span, bytes_of};
use crate::collective::Problem;
use crate::collective::cuts::{Cuts, Extent};
use crate::collective::portable::{Builder, Team};
use crate::collective::spec::{Rooted, Shape, Spec};
use crate::element::{Element, Scalar, unit};
use crate::engine::{Next, Operands, Schedule};
use crate::failure::lock;
use crate::transfer::Request;

const WORD: usize = size_of::<usize>();

/// What the second half of the task is planned from.
struct Lengths {
    team: Team,
    kind: Kind,
    /// How the input divides, where it does, and otherwise its length as the only block.
    sent: Cuts,
    /// What the first half sends.
    ours: Vec<usize>,
    /// What it receives: the length of each block of the output.
    theirs: Vec<usize>,
    /// What the user says those are, if anything.
    expected: Option<Cuts>,
}

impl<'s> MoveCall<'s> {
    /// # Safety
    /// The buffers are made of one scalar, and the request must not be leaked.
    #[track_caller]
    pub(super) unsafe fn start_resizing<'a, A: Element, B: Element>(
        mut self,
        buffers: Buffers<'a, A, B>,
    ) -> Request<'a>
    where
        's: 'a,
    {
        self.call.comm.engine().expect_free();
        if self.call.label.what.ends_with('!') {
            self.call.label.what = self.kind.name_with_resize();
        }
        let (scalar, rank) = (self.call.checked(buffers.scalar()), self.call.comm.rank());
        let mut lengths = self.call.checked(self.lengths::<B>(buffers.input_extent()));
        let Buffers {
            input,
            output: Output { place, .. },
        } = buffers;
        let Place::Resize(vec) = place else {
            unreachable!("the caller has looked")
        };
        // A root of a broadcast keeps its data, and the other ranks of a gather get none.
        let is_filled = match self.kind {
            Kind::Bcast(root) => rank != root,
            Kind::Gather(root) => rank == root,
            _ => true,
        };
        let former = match (&input, self.kind) {
            (None, Kind::Allgather | Kind::Alltoall) => std::mem::take(vec),
            _ => Vec::new(),
        };
        let input = input.unwrap_or(Input::slice(&[]));
        let data = Span::reading(match former.is_empty() {
            true => input.bytes(),
            false => bytes_of(&former),
        });
        // The task reaches the vector from whichever thread advances it, so it moves to a lock.
        let landing = Arc::new(Mutex::new((std::mem::take(vec), None::<Cuts>)));

        let first = lengths.exchange(scalar, self.call.comm.engine().config.check);
        let operands = Operands {
            input: Span::reading(bytes_of(&lengths.ours)),
            output: Span::writing(&mut lengths.theirs),
            combiner: None,
        };
        let shared = Arc::clone(&landing);
        let second_half = move || {
            let (vec, received) = &mut *lock(&shared);
            let cuts = lengths.received(unit::<B>(), scalar)?;
            let output = if is_filled {
                make_room(vec, cuts.start(lengths.theirs.len()) / unit::<B>())?
            } else {
                Span::writing(vec)
            };
            let schedule = lengths.transfer(cuts.clone(), scalar);
            *received = Some(cuts);
            let operands = Operands {
                input: data,
                output,
                combiner: None,
            };
            Ok(Next::Schedule(schedule, operands))
        };
        let sequel = Box::new(move |_| second_half().unwrap_or_else(Next::Fail));
        let (got_counts, blocks) = (
            self.got_counts,
            self.kind.blocks_received(rank, self.call.comm.size()),
        );
        // SAFETY: the sequel owns the lengths, and the request owns or borrows the data.
        let request = unsafe {
            self.call
                .launch(Arc::new(first), operands, Then::Sequel(sequel))
        };
        request.then(move |_| {
            drop((input, former));
            let (landed, cuts) = &mut *lock(&landing);
            *vec = std::mem::take(landed);
            if let (true, Some(cuts)) = (is_filled, cuts) {
                // SAFETY: the task has filled the room that the sequel made with valid values.
                unsafe { vec.set_len(cuts.start(blocks) / unit::<B>()) };
                if let Some(got_counts) = got_counts {
                    got_counts.clear();
                    got_counts.extend(cuts.lengths(blocks).map(|len| len / unit::<B>()));
                }
            }
        })
    }

    fn lengths<B: Element>(&self, input: Extent) -> Result<Lengths, Problem> {
        let (rank, size) = (self.call.comm.rank(), self.call.comm.size());
        let divide =
            |key| Cuts::of_buffer(key, self.send_counts.as_deref(), ("input", input), size);
        let (sent, blocks) = match self.kind {
            Kind::Scatter(root) if rank == root => (divide("counts")?, size),
            Kind::Alltoall => (divide("send_counts")?, size),
            _ => (Cuts::Even(input.len), 1),
        };
        let received = self.kind.blocks_received(rank, size);
        let key = match self.kind {
            Kind::Alltoall => "recv_counts",
            _ => "counts",
        };
        let expected = self.recv_counts.as_deref().filter(|_| received > 0);
        let expected =
            expected.map(|counts| Cuts::of_counts(key, counts, unit::<B>(), (size, "rank")));
        Ok(Lengths {
            team: Team::of(&self.call.comm),
            kind: self.kind,
            ours: sent.lengths(blocks).collect(),
            // The root of a broadcast passes its length on from here.
            theirs: vec![input.len; received],
            sent,
            expected: expected.transpose()?,
        })
    }
}

impl Kind {
    fn name_with_resize(self) -> &'static str {
        match self {
            Self::Bcast(_) => "bcast! with `resize`",
            Self::Gather(_) => "gather! with `resize`",
            Self::Scatter(_) => "scatter! with `resize`",
            Self::Allgather => "allgather! with `resize`",
            Self::Alltoall => "alltoall! with `resize`",
        }
    }

    fn blocks_received(self, rank: usize, size: usize) -> usize {
        match self {
            Self::Bcast(_) | Self::Scatter(_) => 1,
            Self::Gather(root) if rank != root => 0,
            Self::Gather(_) | Self::Allgather | Self::Alltoall => size,
        }
    }
}

impl Lengths {
    /// The first half: the same collective, on one word for each block. With `check`, the ranks
    /// also compare their calls, which move `scalar`.
    fn exchange(&self, scalar: &'static Scalar, check: bool) -> Schedule {
        let (words, blocks) = (Cuts::Even(WORD), Rooted::Even(WORD));
        let shape = match self.kind {
            Kind::Bcast(root) => Shape::Bcast { root, len: WORD },
            Kind::Gather(root) => Shape::Gather { root, blocks },
            Kind::Scatter(root) => Shape::Scatter { root, blocks },
            Kind::Allgather => Shape::Allgather(words),
            Kind::Alltoall => Shape::Alltoall {
                send: words.clone(),
                receive: words,
            },
        };
        let mut builder = Builder::new(&self.team, Scalar::of::<usize>());
        builder.note("lengths");
        if check && builder.size > 1 {
            builder.compare_types(scalar);
        }
        Self::finish(builder, shape, Scalar::of::<usize>())
    }

    /// How the output divides, if that is into whole elements of length `item` and as expected.
    fn received(&self, item: usize, scalar: &Scalar) -> Result<Cuts, Problem> {
        let name = (scalar.name)();
        for (block, &len) in self.theirs.iter().enumerate() {
            let sender = match self.kind {
                Kind::Bcast(root) | Kind::Scatter(root) => root,
                _ => block,
            };
            let wanted = match &self.expected {
                Some(cuts) if cuts.block(block).len() != len => {
                    format!("its counts say {}", scalar.count(cuts.block(block).len()))
                }
                _ if !len.is_multiple_of(item) => format!(
                    "that is no whole number of its elements, which are {} × {name} each",
                    scalar.count(item)
                ),
                _ => continue,
            };
            return Err(format!(
                "gets {} from rank {sender}, but {wanted}.",
                match len.is_multiple_of(scalar.size.max(1)) {
                    true => format!("{} × {name}", scalar.count(len)),
                    false => format!("{len} bytes"),
                }
            ));
        }
        Cuts::of_lengths(self.theirs.iter().copied().map(Some))
            .ok_or_else(|| "gets more elements than a vector can hold.".to_owned())
    }

    /// The second half.
    fn transfer(&self, received: Cuts, scalar: &'static Scalar) -> Schedule {
        let is_root = |root| root == self.team.rank;
        let shape = match self.kind {
            Kind::Bcast(root) => Shape::Bcast {
                root,
                len: received.start(1),
            },
            Kind::Gather(root) if is_root(root) => Shape::Gather {
                root,
                blocks: Rooted::All(received),
            },
            Kind::Gather(root) => Shape::Gather {
                root,
                blocks: Rooted::Own(self.sent.start(1)),
            },
            Kind::Scatter(root) if is_root(root) => Shape::Scatter {
                root,
                blocks: Rooted::All(self.sent.clone()),
            },
            Kind::Scatter(root) => Shape::Scatter {
                root,
                blocks: Rooted::Own(received.start(1)),
            },
            Kind::Allgather => Shape::Allgather(received),
            Kind::Alltoall => Shape::Alltoall {
                send: self.sent.clone(),
                receive: received,
            },
        };
        let mut builder = Builder::new(&self.team, scalar);
        builder.lengths_agree = true;
        Self::finish(builder, shape, scalar)
    }

    fn finish(mut builder: Builder<'_>, shape: Shape, scalar: &'static Scalar) -> Schedule {
        let spec = Spec {
            shape,
            scalar,
            in_place: false,
        };
        builder.collective(&spec);
        builder.finish(&spec.shape)
    }
}

/// Empties the vector, and returns room in it for `count` elements.
fn make_room<T>(vec: &mut Vec<T>, count: usize) -> Result<Span, Problem> {
    vec.clear();
    vec.try_reserve(count)
        .map_err(|error| format!("cannot make room for {count} elements: {error}."))?;
    Ok(Span {
        ptr: vec.as_mut_ptr().cast(),
        len: count * size_of::<T>(),
    })
}
