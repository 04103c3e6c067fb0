//! `bcast!`, `gather!`, `scatter!`, `allgather!` and `alltoall!`.

use super::{Buffers, Call};
use crate::buffer::{Input, Output, Place};
use crate::collective::Problem;
use crate::collective::cuts::Cuts;
use crate::collective::spec::{Rooted, Shape};
use crate::comm::Comm;
use crate::element::Element;
use crate::transfer::Request;

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Bcast(usize),
    Gather(usize),
    Scatter(usize),
    Allgather,
    Alltoall,
}

/// The arguments of a collective that moves data without combining it.
#[must_use]
pub struct MoveCall<'s> {
    pub(super) call: Call,
    pub(super) kind: Kind,
    /// How the input divides.
    pub(super) send_counts: Option<Box<[usize]>>,
    /// How the output divides.
    pub(super) recv_counts: Option<Box<[usize]>>,
    pub(super) got_counts: Option<&'s mut Vec<usize>>,
}

/// Describes a broadcast.
#[inline]
#[track_caller]
pub fn bcast(comm: &Comm, root: usize) -> MoveCall<'static> {
    MoveCall::new(Call::new(comm, "bcast!"), Kind::Bcast(root))
}

/// Describes a gather to one rank.
#[inline]
#[track_caller]
pub fn gather(comm: &Comm, root: usize) -> MoveCall<'static> {
    MoveCall::new(Call::new(comm, "gather!"), Kind::Gather(root))
}

/// Describes a scatter.
#[inline]
#[track_caller]
pub fn scatter(comm: &Comm, root: usize) -> MoveCall<'static> {
    MoveCall::new(Call::new(comm, "scatter!"), Kind::Scatter(root))
}

/// Describes a gather to all ranks.
#[inline]
#[track_caller]
pub fn allgather(comm: &Comm) -> MoveCall<'static> {
    MoveCall::new(Call::new(comm, "allgather!"), Kind::Allgather)
}

/// Describes an exchange between all ranks.
#[inline]
#[track_caller]
pub fn alltoall(comm: &Comm) -> MoveCall<'static> {
    MoveCall::new(Call::new(comm, "alltoall!"), Kind::Alltoall)
}

impl<'s> MoveCall<'s> {
    #[inline]
    pub(super) fn new(call: Call, kind: Kind) -> Self {
        Self {
            call,
            kind,
            send_counts: None,
            recv_counts: None,
            got_counts: None,
        }
    }

    /// How the buffer that holds every rank's part divides, in its own elements.
    pub fn counts(self, counts: &[usize]) -> Self {
        match self.kind {
            Kind::Scatter(_) => self.send_counts(counts),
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
        // SAFETY: the request is waited for at once.
        unsafe { self.start(input, output) }.wait();
    }

    /// Moves data in place.
    #[inline]
    #[track_caller]
    pub fn run_in_place<T: Element>(self, output: Output<'_, T>) {
        // SAFETY: the request is waited for at once.
        unsafe { self.start_in_place(output) }.wait();
    }

    /// Starts to move data from `input` to `output`.
    ///
    /// # Safety
    /// The request must be waited for or dropped, never leaked.
    #[inline]
    #[track_caller]
    pub unsafe fn start<'a, A, B>(self, input: Input<'a, A>, output: Output<'a, B>) -> Request<'a>
    where
        A: Element,
        B: Element<Scalar = A::Scalar>,
        's: 'a,
    {
        let input = Some(input);
        // SAFETY: the caller's promise.
        unsafe { self.start_on(Buffers { input, output }) }
    }

    /// Starts to move data in place.
    ///
    /// # Safety
    /// The request must be waited for or dropped, never leaked.
    #[inline]
    #[track_caller]
    pub unsafe fn start_in_place<'a, T: Element>(self, output: Output<'a, T>) -> Request<'a>
    where
        's: 'a,
    {
        // SAFETY: the caller's promise.
        unsafe {
            self.start_on::<T, T>(Buffers {
                input: None,
                output,
            })
        }
    }

    /// # Safety
    /// The buffers are made of one scalar, and the request must not be leaked.
    #[track_caller]
    unsafe fn start_on<'a, A: Element, B: Element>(
        mut self,
        buffers: Buffers<'a, A, B>,
    ) -> Request<'a>
    where
        's: 'a,
    {
        if let Kind::Bcast(root) | Kind::Gather(root) | Kind::Scatter(root) = self.kind {
            self.call.set_root(root);
        }
        match (self.kind, &buffers.input) {
            (Kind::Bcast(_), Some(_)) => self.call.fail("takes one buffer."),
            (Kind::Gather(_) | Kind::Scatter(_), None) => self.call.fail("takes two buffers."),
            (Kind::Alltoall, None) if self.send_counts.is_none() => {
                self.send_counts.clone_from(&self.recv_counts);
            }
            _ => {}
        }
        if matches!(buffers.output.place, Place::Resize(_)) {
            // SAFETY: the caller's promise.
            return unsafe { self.start_resizing(buffers) };
        }
        let shape = self.call.checked(self.shape(&buffers));
        if let Some(got_counts) = self.got_counts.take() {
            // The vector is borrowed until the wait, so nobody sees that it is written early.
            let (item, ranks) = (buffers.output_extent().item, self.call.comm.size());
            let counts = self
                .call
                .checked(received_counts(&shape, &self.call.comm, item));
            if let Some(counts) = counts {
                got_counts.clear();
                got_counts.extend(counts.lengths(ranks).map(|len| len / item));
            }
        }
        let spec = self.call.checked(buffers.spec(shape));
        // SAFETY: the caller's promise.
        unsafe { self.call.start(spec, buffers, None) }
    }

    fn shape<A: Element, B: Element>(&self, buffers: &Buffers<'_, A, B>) -> Result<Shape, Problem> {
        const EACH: &str =
            "as many as the input for each rank. Use `counts` or `resize` for uneven parts";
        let (rank, size) = (self.call.comm.rank(), self.call.comm.size());
        let input = ("input", buffers.input_extent());
        let output = ("output", buffers.output_extent());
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
            Kind::Bcast(root) => Shape::Bcast {
                root,
                len: output.1.len,
            },
            Kind::Gather(root) if rank == root => Shape::Gather {
                root,
                blocks: Rooted::at_root(joined()?),
            },
            Kind::Gather(root) => Shape::Gather {
                root,
                blocks: Rooted::off_root(input.1.len, receives.is_some()),
            },
            Kind::Scatter(root) if rank == root => {
                let cuts = Cuts::of_buffer("counts", sends, input, size)?;
                buffers.expect(
                    output,
                    cuts.block(rank).len(),
                    "this rank's part of the input",
                )?;
                let blocks = Rooted::at_root(cuts);
                Shape::Scatter { root, blocks }
            }
            Kind::Scatter(root) => Shape::Scatter {
                root,
                blocks: Rooted::off_root(output.1.len, sends.is_some()),
            },
            Kind::Allgather => Shape::Allgather(joined()?),
            Kind::Alltoall => {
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
                Shape::alltoall(send, receive, rank, buffers.scalar()?)?
            }
        })
    }
}

/// How the output divides, on the ranks that get one.
fn received_counts(shape: &Shape, comm: &Comm, item: usize) -> Result<Option<Cuts>, Problem> {
    let cuts = match *shape {
        Shape::Gather { root, .. } if root != comm.rank() => return Ok(None),
        Shape::Gather {
            blocks: Rooted::Even(len),
            ..
        } => Some(Cuts::Even(len)),
        _ => shape.cuts().last().cloned(),
    };
    match cuts {
        Some(cuts) if !cuts.all_multiples_of(item) => Err(
            "cannot report `got_counts`: a rank's part is no whole number of the output's elements."
                .to_owned(),
        ),
        cuts => Ok(cuts),
    }
}
