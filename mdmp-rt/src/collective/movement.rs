//! `bcast!`, `gather!`, `scatter!`, `allgather!` and `alltoall!`.

use mdmp_engine::collective::{Cuts, Movement, Operation, Problem, Spec};

use super::{Call, Side};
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
    pub(crate) fn rename(&mut self, what: &'static str) -> Call {
        self.call.label.what = what;
        let (comm, label) = (handle(&self.call.comm), self.call.label);
        Call { comm, label }
    }

    pub(crate) fn is_at_root(&self) -> bool {
        self.kind.root() == Some(self.call.comm.rank())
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
        Unstarted::new(comm, |starter| self.begin(starter, (input, output)))
    }

    fn begin<A: Element, B: Element<Scalar = A::Scalar>>(
        mut self,
        starter: Starter<'_, 's>,
        buffers: (Option<Input<'s, A>>, Output<'s, B>),
    ) {
        self.call.set_root(self.kind.root());
        let in_place = buffers.0.is_none();
        match (self.kind, in_place) {
            (Movement::Bcast(_), false) => self.call.fail("takes one buffer."),
            (Movement::Gather(_) | Movement::Scatter(_), true) => {
                self.call.fail("takes two buffers.")
            }
            (Movement::Alltoall, true) if self.send_counts.is_none() => {
                self.send_counts.clone_from(&self.recv_counts);
            }
            _ => {}
        }
        let [input, output] = self.call.sides(buffers.0.as_ref(), &buffers.1);
        if let Place::Resize(_) | Place::Text(_) = buffers.1.place {
            if self.call.label.what.ends_with('!') {
                self.call.label.what = name_with_resize(self.kind);
            }
            let blocks = self.call.checked(self.blocks(input, unit::<B>()));
            let call = (self.kind, output.datatype, self.call.label);
            return starter.resizing(call, blocks, buffers, self.got_counts);
        }
        let operation = self.call.checked(self.operation(input, output, in_place));
        if let Some(got_counts) = self.got_counts.take() {
            // The vector is borrowed until the wait, so nobody sees that it is written early.
            self.report(&operation, output.item, got_counts);
        }
        let spec = Spec::new(operation, output.datatype, in_place);
        starter.collective((&spec, self.call.label), buffers, None);
    }

    /// With `resize`: how the input divides and into how many blocks, and what the counts say will come, in
    /// elements of length `item`.
    fn blocks(&self, input: Side, item: usize) -> Result<((Cuts, usize), Option<Cuts>), Problem> {
        let (rank, size) = (self.call.comm.rank(), self.call.comm.size());
        let divide = |key| input.divide(key, self.send_counts.as_deref(), size);
        let (sent, key) = match self.kind {
            Movement::Scatter(root) if rank == root => ((divide("counts")?, size), "counts"),
            Movement::Alltoall => ((divide("send_counts")?, size), "recv_counts"),
            _ => ((Cuts::Even(input.len), 1), "counts"),
        };
        let expected = (self.recv_counts.as_deref())
            .filter(|_| self.kind.blocks_received(rank, size) > 0)
            .map(|counts| Cuts::of_counts(key, counts, item, (size, "rank")));
        Ok((sent, expected.transpose()?))
    }

    #[inline]
    fn operation(&self, input: Side, output: Side, in_place: bool) -> Result<Operation, Problem> {
        let (rank, size) = (self.call.comm.rank(), self.call.comm.size());
        let (sends, receives) = (self.send_counts.as_deref(), self.recv_counts.as_deref());
        let off_root = |len, counts: Option<_>| match counts {
            Some(_) => Cuts::Own { rank, len },
            None => Cuts::Even(len),
        };
        let cuts = match self.kind {
            Movement::Bcast(_) => Cuts::Even(output.len),
            Movement::Gather(root) if rank != root => off_root(input.len, receives),
            Movement::Scatter(root) if rank != root => off_root(output.len, sends),
            Movement::Scatter(_) => {
                let cuts = input.divide("counts", sends, size)?;
                output.expect(cuts.len_of(rank), "this rank's part of the input")?;
                cuts
            }
            Movement::Allgather if in_place => output.divide("counts", receives, size)?,
            Movement::Gather(_) | Movement::Allgather if receives.is_some() => {
                let cuts = output.divide("counts", receives, size)?;
                input.expect(cuts.len_of(rank), "what `counts` gives this rank")?;
                cuts
            }
            Movement::Gather(_) | Movement::Allgather => {
                let why =
                    "as many as the input for each rank. Use `counts` or `resize` for uneven parts";
                output.expect(input.len.saturating_mul(size), why)?;
                Cuts::Even(input.len)
            }
            Movement::Alltoall if receives.is_none() && (sends.is_none() || in_place) => {
                let cuts = input.divide("send_counts", sends, size)?;
                let why = "as many as the input. Use `recv_counts` or `resize` for uneven parts";
                output.expect(input.len, why)?;
                cuts
            }
            Movement::Alltoall => {
                let send = input.divide("send_counts", sends, size)?;
                let receive = output.divide("recv_counts", receives, size)?;
                return Operation::alltoall(send, receive, rank, output.datatype);
            }
        };
        Ok(self.kind.of(cuts))
    }

    /// Writes how the output divides into elements of length `item`, on the ranks that get one.
    fn report(&self, operation: &Operation, item: usize, got_counts: &mut Vec<usize>) {
        let cuts = match operation {
            Operation::Gather { cuts, .. } if self.is_at_root() => cuts,
            Operation::Allgather(cuts) | Operation::Alltoall { receive: cuts, .. } => cuts,
            _ => return,
        };
        if !cuts.all_multiples_of(item) {
            self.call.fail("cannot report `got_counts`: a rank's part is no whole number of the output's elements.");
        }
        got_counts.clear();
        got_counts.extend(cuts.lengths(self.call.comm.size()).map(|len| len / item));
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
