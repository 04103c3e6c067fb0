//! `bcast!`, `gather!`, `scatter!`, `allgather!` and `alltoall!`.

use mdmp_engine::Label;
use mdmp_engine::collective::{Cuts, Movement, Operation, Problem, Rooted, Size};

use super::{Buffers, Call};
use crate::buffer::{Input, Output, Place};
use crate::comm::{Comm, handle};
use crate::element::{Element, unit};
use crate::request::{Starter, Unstarted};

/// The arguments of a collective that moves data without combining it.
#[must_use]
pub struct MoveCall<'s> {
    call: Call,
    kind: Movement,
    /// How the input divides.
    send_counts: Option<Box<[usize]>>,
    /// How the output divides.
    recv_counts: Option<Box<[usize]>>,
    got_counts: Option<&'s mut Vec<usize>>,
}

/// Describes a broadcast.
#[inline]
#[track_caller]
pub fn bcast(comm: &Comm, root: usize) -> MoveCall<'static> {
    MoveCall::new(Call::new(comm, "bcast!"), Movement::Bcast(root))
}

/// Describes a gather to one rank.
#[inline]
#[track_caller]
pub fn gather(comm: &Comm, root: usize) -> MoveCall<'static> {
    MoveCall::new(Call::new(comm, "gather!"), Movement::Gather(root))
}

/// Describes a scatter.
#[inline]
#[track_caller]
pub fn scatter(comm: &Comm, root: usize) -> MoveCall<'static> {
    MoveCall::new(Call::new(comm, "scatter!"), Movement::Scatter(root))
}

/// Describes a gather to all ranks.
#[inline]
#[track_caller]
pub fn allgather(comm: &Comm) -> MoveCall<'static> {
    MoveCall::new(Call::new(comm, "allgather!"), Movement::Allgather)
}

/// Describes an exchange between all ranks.
#[inline]
#[track_caller]
pub fn alltoall(comm: &Comm) -> MoveCall<'static> {
    MoveCall::new(Call::new(comm, "alltoall!"), Movement::Alltoall)
}

impl<'s> MoveCall<'s> {
    #[inline]
    pub(super) fn new(call: Call, kind: Movement) -> Self {
        Self {
            call,
            kind,
            send_counts: None,
            recv_counts: None,
            got_counts: None,
        }
    }

    /// Has reports call it `what`. Returns what they need.
    pub(crate) fn rename(&mut self, what: &'static str) -> (Comm, Label) {
        self.call.label.what = what;
        (handle(&self.call.comm), self.call.label)
    }

    pub(crate) fn is_at_root(&self) -> bool {
        matches!(self.kind, Movement::Bcast(root) | Movement::Gather(root) | Movement::Scatter(root) if root == self.call.comm.rank())
    }

    /// How the buffer that holds every rank's part divides, in its own elements.
    pub fn counts(self, counts: &[usize]) -> Self {
        match self.kind {
            Movement::Scatter(_) => self.send_counts(counts),
            _ => self.recv_counts(counts),
        }
    }

    /// How the input divides, in its own elements.
    pub fn send_counts(mut self, counts: &[usize]) -> Self {
        self.send_counts = Some(counts.into());
        self
    }

    /// How the output divides, in its own elements.
    pub fn recv_counts(mut self, counts: &[usize]) -> Self {
        self.recv_counts = Some(counts.into());
        self
    }

    /// Has the wait write how the output divides.
    pub fn got_counts(mut self, counts: &'s mut Vec<usize>) -> Self {
        self.got_counts = Some(counts);
        self
    }

    /// Moves data from `input` to `output`.
    #[inline]
    #[track_caller]
    pub fn run<A, B>(self, input: Input<'_, A>, output: Output<'_, B>)
    where
        A: Element,
        B: Element<Scalar = A::Scalar>,
    {
        self.of(Some(input), output).run();
    }

    /// Moves data in place.
    #[inline]
    #[track_caller]
    pub fn run_in_place<T: Element>(self, output: Output<'_, T>) {
        self.of::<T, T>(None, output).run();
    }

    /// Without an input, it works in place.
    #[track_caller]
    pub(crate) fn of<A, B>(
        self,
        input: Option<Input<'s, A>>,
        output: Output<'s, B>,
    ) -> Unstarted<impl FnOnce(Starter<'_, 's>)>
    where
        A: Element,
        B: Element<Scalar = A::Scalar>,
    {
        let comm = handle(&self.call.comm);
        Unstarted::new(comm, |starter| {
            self.begin(starter, Buffers { input, output })
        })
    }

    fn begin<A, B>(mut self, starter: Starter<'_, 's>, buffers: Buffers<'s, A, B>)
    where
        A: Element,
        B: Element<Scalar = A::Scalar>,
    {
        if let Movement::Bcast(root) | Movement::Gather(root) | Movement::Scatter(root) = self.kind
        {
            self.call.set_root(root);
        }
        match (self.kind, &buffers.input) {
            (Movement::Bcast(_), Some(_)) => self.call.fail("takes one buffer."),
            (Movement::Gather(_) | Movement::Scatter(_), None) => {
                self.call.fail("takes two buffers.")
            }
            (Movement::Alltoall, None) if self.send_counts.is_none() => {
                self.send_counts.clone_from(&self.recv_counts);
            }
            _ => {}
        }
        if let Place::Resize(_) | Place::Text(_) = buffers.output.place {
            let (datatype, sent) = (self.call.checked(buffers.datatype()), buffers.input_size());
            if self.call.label.what.ends_with('!') {
                self.call.label.what = name_with_resize(self.kind);
            }
            let blocks = self.call.checked(self.blocks::<B>(sent));
            let call = (self.kind, datatype, self.call.label);
            return starter.resizing(
                call,
                blocks,
                (buffers.input, buffers.output),
                self.got_counts,
            );
        }
        let operation = self.call.checked(self.operation(&buffers));
        if let Some(got_counts) = self.got_counts.take() {
            // The vector is borrowed until the wait, so nobody sees that it is written early.
            let (item, ranks) = (buffers.output_size().item, self.call.comm.size());
            let counts = self
                .call
                .checked(received_counts(&operation, &self.call.comm, item));
            if let Some(counts) = counts {
                got_counts.clear();
                got_counts.extend(counts.lengths(ranks).map(|len| len / item));
            }
        }
        let spec = self.call.checked(buffers.spec(operation));
        starter.collective(
            (&spec, self.call.label),
            (buffers.input, buffers.output),
            None,
        );
    }

    /// With `resize`: how the input divides and into how many blocks, and what the counts say will come.
    fn blocks<B: Element>(&self, input: Size) -> Result<((Cuts, usize), Option<Cuts>), Problem> {
        let (rank, size) = (self.call.comm.rank(), self.call.comm.size());
        let divide =
            |key| Cuts::of_buffer(key, self.send_counts.as_deref(), ("input", input), size);
        let (sent, key) = match self.kind {
            Movement::Scatter(root) if rank == root => ((divide("counts")?, size), "counts"),
            Movement::Alltoall => ((divide("send_counts")?, size), "recv_counts"),
            _ => ((Cuts::Even(input.len), 1), "counts"),
        };
        let expected = (self.recv_counts.as_deref())
            .filter(|_| self.kind.blocks_received(rank, size) > 0)
            .map(|counts| Cuts::of_counts(key, counts, unit::<B>(), (size, "rank")));
        Ok((sent, expected.transpose()?))
    }

    fn operation<A: Element, B: Element>(
        &self,
        buffers: &Buffers<'_, A, B>,
    ) -> Result<Operation, Problem> {
        const EACH: &str =
            "as many as the input for each rank. Use `counts` or `resize` for uneven parts";
        let (rank, size) = (self.call.comm.rank(), self.call.comm.size());
        let input = ("input", buffers.input_size());
        let output = ("output", buffers.output_size());
        let (sends, receives) = (self.send_counts.as_deref(), self.recv_counts.as_deref());
        let joined = || match (receives, &buffers.input) {
            (None, Some(_)) => buffers
                .expect(output, input.1.len.saturating_mul(size), EACH)
                .map(|()| Cuts::Even(input.1.len)),
            (_, None) => Cuts::of_buffer("counts", receives, output, size),
            (Some(counts), Some(_)) => {
                let cuts = Cuts::fitted("counts", counts, output, size)?;
                let own = cuts.block(rank).len();
                buffers.expect(input, own, "what `counts` gives this rank")?;
                Ok(cuts)
            }
        };
        Ok(match self.kind {
            Movement::Bcast(root) => Operation::Bcast {
                root,
                len: output.1.len,
            },
            Movement::Gather(root) if rank == root => Operation::Gather {
                root,
                blocks: Rooted::at_root(joined()?),
            },
            Movement::Gather(root) => Operation::Gather {
                root,
                blocks: Rooted::off_root(input.1.len, receives.is_some()),
            },
            Movement::Scatter(root) if rank == root => {
                let cuts = Cuts::of_buffer("counts", sends, input, size)?;
                buffers.expect(
                    output,
                    cuts.block(rank).len(),
                    "this rank's part of the input",
                )?;
                let blocks = Rooted::at_root(cuts);
                Operation::Scatter { root, blocks }
            }
            Movement::Scatter(root) => Operation::Scatter {
                root,
                blocks: Rooted::off_root(output.1.len, sends.is_some()),
            },
            Movement::Allgather => Operation::Allgather(joined()?),
            Movement::Alltoall => {
                let send = Cuts::of_buffer("send_counts", sends, input, size)?;
                let receive = match (sends, receives, &buffers.input) {
                    (None, None, _) | (_, None, None) => {
                        let why =
                            "as many as the input. Use `recv_counts` or `resize` for uneven parts";
                        buffers.expect(output, input.1.len, why)?;
                        send.clone()
                    }
                    _ => Cuts::of_buffer("recv_counts", receives, output, size)?,
                };
                Operation::alltoall(send, receive, rank, buffers.datatype()?)?
            }
        })
    }
}

/// How the output divides, on the ranks that get one.
fn received_counts(
    operation: &Operation,
    comm: &Comm,
    item: usize,
) -> Result<Option<Cuts>, Problem> {
    let cuts = match *operation {
        Operation::Gather { root, .. } if root != comm.rank() => return Ok(None),
        Operation::Gather {
            blocks: Rooted::Even(len),
            ..
        } => Some(Cuts::Even(len)),
        _ => operation.cuts().last().cloned(),
    };
    match cuts {
        Some(cuts) if !cuts.all_multiples_of(item) => Err(
            "cannot report `got_counts`: a rank's part is no whole number of the output's elements."
                .to_owned(),
        ),
        cuts => Ok(cuts),
    }
}

fn name_with_resize(kind: Movement) -> &'static str {
    match kind {
        Movement::Bcast(_) => "bcast! with `resize`",
        Movement::Gather(_) => "gather! with `resize`",
        Movement::Scatter(_) => "scatter! with `resize`",
        Movement::Allgather => "allgather! with `resize`",
        Movement::Alltoall => "alltoall! with `resize`",
    }
}
