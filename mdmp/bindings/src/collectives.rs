//! Collectives, and their persistent forms.

use std::any::Any;
use std::ffi::{c_int, c_void};

use mdmp::__private::{self as rt, Input, MoveCall, ReduceCall, Reduces};
use mdmp::{Comm, Element, Hints, persistent};

use crate::buffer::{Buffer, List, Type, typed, with_operator};
use crate::call::{Outcome, Site, natural, refuse};
use crate::comm::comm_of;
use crate::handles::{Held, Id, held};
use crate::transfers::Token;

/// `mdmp_kind`, in its order.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Barrier,
    Bcast,
    Gather,
    Scatter,
    Allgather,
    Alltoall,
    Reduce,
    Allreduce,
    ReduceScatter,
    Scan,
    Exscan,
}

const KINDS: [(Kind, &str); 11] = [
    (Kind::Barrier, "mdmp_barrier"),
    (Kind::Bcast, "mdmp_bcast"),
    (Kind::Gather, "mdmp_gather"),
    (Kind::Scatter, "mdmp_scatter"),
    (Kind::Allgather, "mdmp_allgather"),
    (Kind::Alltoall, "mdmp_alltoall"),
    (Kind::Reduce, "mdmp_reduce"),
    (Kind::Allreduce, "mdmp_allreduce"),
    (Kind::ReduceScatter, "mdmp_reduce_scatter"),
    (Kind::Scan, "mdmp_scan"),
    (Kind::Exscan, "mdmp_exscan"),
];

/// `mdmp_collective`.
#[repr(C)]
pub struct Collective {
    pub kind: c_int,
    pub op: c_int,
    pub root: c_int,
    pub input: Buffer,
    pub output: Buffer,
    pub send_counts: List,
    pub recv_counts: List,
}

fn kind_of(code: c_int) -> Outcome<Kind> {
    KINDS.get(code as usize).map_or_else(
        || {
            refuse(format_args!(
                "is given {code}, which is no kind of collective."
            ))
        },
        |it| Ok(it.0),
    )
}

/// Runs or starts a call of either kind, on buffers of `T`.
macro_rules! launch {
    ($collective:ident, $call:ident, $may_be_in_place:ident, $token:ident) => {{
        let input = $collective.input::<T>($may_be_in_place)?;
        let output = $collective.output.output::<T>()?;
        match (input, $token) {
            (Some(input), None) => $call.run(input, output),
            (None, None) => $call.run_in_place(output),
            (input, Some(token)) => {
                // SAFETY: see `Token`.
                let request = unsafe {
                    match input {
                        Some(input) => $call.start(input, output),
                        None => $call.start_in_place(output),
                    }
                };
                *token = Some(Token::new(request));
            }
        }
        Ok(())
    }};
}

impl Collective {
    /// `None` if it works in place. An input that overlaps the output in any other way is copied.
    #[inline(always)]
    fn input<T: Element>(&self, may_be_in_place: bool) -> Outcome<Option<Input<'static, T>>> {
        if self.input.is_absent() || (may_be_in_place && self.input.is(self.output)) {
            return Ok(None);
        }
        let values = self.input.expect(self.output.of)?.input::<T>()?;
        Ok(Some(if self.input.overlaps::<T>(self.output) {
            values.copied()
        } else {
            values
        }))
    }

    fn moving<T: Element>(
        &self,
        call: MoveCall<'static>,
        may_be_in_place: bool,
        token: Option<&mut Option<Token>>,
    ) -> Outcome {
        launch!(self, call, may_be_in_place, token)
    }

    fn reducing<T: Element, O: Reduces<T, M> + 'static, M>(
        &self,
        call: ReduceCall<O>,
        may_be_in_place: bool,
        token: Option<&mut Option<Token>>,
    ) -> Outcome {
        launch!(self, call, may_be_in_place, token)
    }

    /// It only starts if it is given a place for its token.
    #[inline(always)]
    pub fn launch(&self, comm: &Comm, token: Option<&mut Option<Token>>) -> Outcome {
        let (kind, root) = (kind_of(self.kind)?, natural(self.root, "its root")?);
        // Off the root, the buffer that is not used may be a null pointer, which has no type.
        let (input, output) = match kind {
            Kind::Gather | Kind::Reduce if root != comm.rank() && !self.input.is_absent() => {
                (self.input, self.input.first(0))
            }
            Kind::Scatter if root != comm.rank() => (self.output.first(0), self.output),
            _ => return self.launch_as(comm, (kind, root), token),
        };
        Self {
            input,
            output,
            ..*self
        }
        .launch_as(comm, (kind, root), token)
    }

    fn launch_as(
        &self,
        comm: &Comm,
        (kind, root): (Kind, usize),
        token: Option<&mut Option<Token>>,
    ) -> Outcome {
        let (sends, receives) = (
            self.send_counts.read(comm.size()),
            self.recv_counts.read(comm.size()),
        );
        let mut call = match kind {
            Kind::Barrier => {
                match token {
                    Some(token) => *token = Some(Token::new(rt::barrier(comm).start())),
                    None => rt::barrier(comm).run(),
                }
                return Ok(());
            }
            Kind::Bcast => rt::bcast(comm, root),
            Kind::Gather => rt::gather(comm, root),
            Kind::Scatter => rt::scatter(comm, root),
            Kind::Allgather => rt::allgather(comm),
            Kind::Alltoall => rt::alltoall(comm),
            _ => {
                return with_operator!(self.op, self.output.of, T, op => {
                    let call = match (kind, receives) {
                        (Kind::Reduce, _) => rt::reduce(comm, op, root),
                        (Kind::ReduceScatter, Some(counts)) => rt::reduce_scatter(comm, op).counts(counts),
                        (Kind::ReduceScatter, None) => rt::reduce_scatter(comm, op),
                        (Kind::Scan, _) => rt::scan(comm, op),
                        (Kind::Exscan, _) => rt::exscan(comm, op),
                        _ => rt::allreduce(comm, op),
                    };
                    self.reducing::<T, _, _>(call, kind != Kind::ReduceScatter, token)
                });
            }
        };
        if let Some(counts) = sends {
            call = call.send_counts(counts);
        }
        if let Some(counts) = receives {
            call = call.recv_counts(counts);
        }
        typed!(self.output.of, T => self.moving::<T>(call, !matches!(kind, Kind::Gather | Kind::Scatter), token))
    }
}

#[unsafe(no_mangle)]
extern "C" fn mdmp_collective_at(comm: Id, call: &Collective, token: Option<&mut Id>, site: Site) {
    let name = KINDS
        .get(call.kind as usize)
        .map_or("mdmp_collective", |it| it.1);
    site.run(name, || {
        let mut started = None;
        Comm::with(comm, |comm| {
            call.launch(comm, token.is_some().then_some(&mut started))
        })?;
        started.map_or(Ok(()), |it| it.hand_over(token))
    });
}

pub struct Persistent {
    /// A `persistent::Persistent` of that type.
    request: Box<dyn Any>,
    of: Type,
    is_active: bool,
}

held!(3: Persistent);

impl Persistent {
    fn typed<T: Element>(&mut self, is_active: bool) -> Outcome<&mut persistent::Persistent<T>> {
        if self.is_active != is_active {
            return refuse(if is_active {
                "is given a request that has not been started."
            } else {
                "is given a request that is still active."
            });
        }
        Ok(self.request.downcast_mut().expect("it has that type"))
    }
}

fn init_movement<T: Element>(
    comm: &Comm,
    kind: Kind,
    len: usize,
    root: usize,
    [sends, receives]: [Option<&[usize]>; 2],
) -> mdmp::Result<persistent::Persistent<T>> {
    let hints = &Hints::new();
    match (kind, sends, receives) {
        (Kind::Bcast, ..) => comm.bcast_init(len, root, hints),
        (Kind::Gather, _, Some(counts)) => comm.gatherv_init(len, counts, root, hints),
        (Kind::Gather, ..) => comm.gather_init(len, root, hints),
        (Kind::Scatter, Some(counts), _) => comm.scatterv_init(len, counts, root, hints),
        (Kind::Scatter, ..) => comm.scatter_init(len, root, hints),
        (Kind::Allgather, _, Some(counts)) => comm.allgatherv_init(counts, hints),
        (Kind::Allgather, ..) => comm.allgather_init(len, hints),
        (_, None, None) => comm.alltoall_init(len, hints),
        _ => comm.alltoallv_init(
            sends.unwrap_or_default(),
            receives.unwrap_or_default(),
            hints,
        ),
    }
}

/// The call's input gives only a type and a count.
#[unsafe(no_mangle)]
extern "C" fn mdmp_request_new_at(
    comm: Id,
    call: &Collective,
    request: Option<&mut Id>,
    site: Site,
) -> c_int {
    site.construct("mdmp_request_new", request, || {
        let (comm, kind, root) = (
            comm_of(comm)?,
            kind_of(call.kind)?,
            natural(call.root, "its root")?,
        );
        let (len, hints) = (call.input.count, &Hints::new());
        let (of, counts) = (
            call.input.of,
            [call.send_counts, call.recv_counts].map(|it| it.read(comm.size())),
        );
        let request: Outcome<Box<dyn Any>> = match kind {
            Kind::Barrier => Ok(Box::new(comm.barrier_init(hints)?)),
            Kind::Bcast | Kind::Gather | Kind::Scatter | Kind::Allgather | Kind::Alltoall => {
                typed!(of, T => Ok(Box::new(init_movement::<T>(&comm, kind, len, root, counts)?)))
            }
            _ => with_operator!(call.op, of, T, op => Ok(Box::new(match (kind, counts[1]) {
                (Kind::Reduce, _) => comm.reduce_init::<T>(len, op, root, hints),
                (Kind::ReduceScatter, Some(counts)) => comm.reduce_scatter_init(counts, op, hints),
                (Kind::ReduceScatter, None) => comm.reduce_scatter_block_init(len, op, hints),
                (Kind::Scan, _) => comm.scan_init(len, op, hints),
                (Kind::Exscan, _) => comm.exscan_init(len, op, hints),
                _ => comm.allreduce_init(len, op, hints),
            }?))),
        };
        let of = if kind == Kind::Barrier {
            Type::default()
        } else {
            of
        };
        Ok(Persistent {
            request: request?,
            of,
            is_active: false,
        }
        .keep())
    })
}

/// As `typed!`, but a barrier's type is `()`.
macro_rules! request_type {
    ($of:expr, $T:ident => $body:expr) => {
        if $of == Type::default() {
            type $T = ();
            $body
        } else {
            typed!($of, $T => $body)
        }
    };
}

fn copy<T: Copy>(from: &[T], to: &mut [T]) -> Outcome {
    if from.len() != to.len() {
        return refuse(format_args!(
            "would copy {} elements into {}.",
            from.len(),
            to.len()
        ));
    }
    to.copy_from_slice(from);
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn mdmp_request_buffer_at(request: Id, is_output: bool, site: Site) -> *mut c_void {
    site.run("mdmp_request_buffer", || {
        Persistent::with(request, |it| typed!(it.of, T => {
            let request = it.typed::<T>(false)?;
            Ok(if is_output { request.output_mut() } else { request.input_mut() }.as_mut_ptr().cast())
        }))
    })
}

#[unsafe(no_mangle)]
extern "C" fn mdmp_start_at(request: Id, input: Buffer, site: Site) {
    site.run("mdmp_start", || {
        Persistent::with(request, |it| {
            let of = it.of;
            request_type!(of, T => {
                let request = it.typed::<T>(false)?;
                // Off the root, a request may have no such buffer.
                if !input.is_absent() && !request.input_mut().is_empty() {
                    copy(input.expect(of)?.read()?, request.input_mut())?;
                }
                // The next use of the request waits instead.
                std::mem::forget(request.start());
                it.is_active = true;
                Ok(())
            })
        })
    });
}

#[unsafe(no_mangle)]
extern "C" fn mdmp_finish_at(request: Id, output: Buffer, site: Site) {
    site.run("mdmp_finish", || {
        Persistent::with(request, |it| {
            let of = it.of;
            request_type!(of, T => {
                let result = it.typed::<T>(true)?.output();
                if !output.is_absent() && !result.is_empty() {
                    copy(result, output.expect(of)?.write()?)?;
                }
                it.is_active = false;
                Ok(())
            })
        })
    });
}
