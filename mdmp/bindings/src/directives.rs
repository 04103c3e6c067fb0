//! MDMP's directives, as `mdmp_interface.h` has them.
//!
//! No compiler pass sees a buffer's next use here. So a send leaves as a copy, and everything else is complete when its
//! directive or its commit returns.

use std::cell::RefCell;
use std::ffi::c_int;
use std::mem::ManuallyDrop;

use mdmp::__private::{self as rt, flush};
use mdmp::Comm;

use crate::buffer::{Buffer, List, typed};
use crate::call::{Outcome, Site, natural, refuse};
use crate::collectives::{Collective, Kind};
use crate::transfers::{Token, start_up_to};

const SEND: c_int = 0;
const RECV: c_int = 1;

/// Each directive's name, and its name with `REGISTER_`.
const NAMES: [[&str; 2]; 7] = [
    ["MDMP_SEND", "MDMP_REGISTER_SEND"],
    ["MDMP_RECV", "MDMP_REGISTER_RECV"],
    ["MDMP_REDUCE", "MDMP_REGISTER_REDUCE"],
    ["MDMP_ALLREDUCE", "MDMP_REGISTER_ALLREDUCE"],
    ["MDMP_GATHER", "MDMP_REGISTER_GATHER"],
    ["MDMP_ALLGATHER", "MDMP_REGISTER_ALLGATHER"],
    ["MDMP_BCAST", "MDMP_REGISTER_BCAST"],
];

const RECEIVES_BLOCK: &str = "Hint: MDMP_RECV blocks, since no compiler pass moves its wait. Write the MDMP_SEND first, \
    or use MDMP_REGISTER_RECV and MDMP_REGISTER_SEND, then MDMP_COMMIT.";

/// `mdmp_directive`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Directive {
    kind: c_int,
    /// The rank that sends or receives, or the root.
    actor: c_int,
    /// Or else the operator.
    peer: c_int,
    tag: c_int,
    input: Buffer,
    /// A gather's has room for one rank's part, as far as the program says.
    output: Buffer,
}

struct World {
    /// Its messages match none of `mdmp.h`'s.
    comm: Comm,
    queue: Vec<(Directive, Site)>,
    is_debugging: bool,
}

thread_local! {
    static WORLD: ManuallyDrop<RefCell<Option<World>>> = const { ManuallyDrop::new(RefCell::new(None)) };
}

#[inline(always)]
fn with_world<R>(work: impl FnOnce(&mut World) -> Outcome<R>) -> Outcome<R> {
    WORLD.with(|world| {
        world.borrow_mut().as_mut().map_or_else(
            || refuse("comes before MDMP_COMM_INIT, or after MDMP_COMM_FINAL."),
            work,
        )
    })
}

impl Directive {
    fn name(&self, is_registered: bool) -> &'static str {
        NAMES[self.kind as usize][usize::from(is_registered)]
    }

    /// `None` if there is nothing to wait for.
    #[inline(always)]
    fn start(&self, world: &World) -> Outcome<Option<Token>> {
        let (comm, Self { actor, peer, .. }) = (&world.comm, *self);
        let is_ours = actor as usize == comm.rank() && (peer as usize) < comm.size();
        if self.kind <= RECV && !is_ours {
            return Ok(None);
        }
        if world.is_debugging {
            eprintln!(
                "mdmp: rank {} of {}: {} starts",
                comm.rank(),
                comm.size(),
                mdmp_engine::Label::here("")
            );
        }
        let (kind, root) = match self.kind {
            SEND => {
                let call = rt::send(comm, peer as usize, natural(self.tag, "a tag")? as u32);
                return typed!(self.input.of, T => self.input.input::<T>().map(|it| call.start_copied(it))).map(|()| None);
            }
            RECV => {
                let call = rt::recv(comm, peer as usize, natural(self.tag, "a tag")? as u32);
                return typed!(self.output.of, T => Ok(Some(start_up_to(call, self.output.write::<T>()?, None))));
            }
            2 => (Kind::Reduce, actor),
            3 => (Kind::Allreduce, 0),
            4 => (Kind::Gather, actor),
            5 => (Kind::Allgather, 0),
            _ => (Kind::Bcast, actor),
        };
        let (mut input, mut output) = (self.input, self.output);
        if kind == Kind::Allgather || (kind == Kind::Gather && root as usize == comm.rank()) {
            let is_in_place = input.is(output);
            output.count = input.count.saturating_mul(comm.size());
            if is_in_place {
                input = typed!(input.of, T => Ok(output.after::<T>(comm.rank() * input.count).first(input.count)))?;
            }
        }
        let (send_counts, recv_counts) = (List::ABSENT, List::ABSENT);
        let mut token = None;
        Collective {
            kind: kind as c_int,
            op: peer,
            root,
            input,
            output,
            send_counts,
            recv_counts,
        }
        .launch(comm, Some(&mut token))?;
        Ok(token)
    }
}

impl World {
    /// The sends go first, so that they read their buffers before anything is received there.
    fn commit(&mut self) {
        let mut queue = std::mem::take(&mut self.queue);
        queue.sort_by_key(|it| it.0.kind != SEND);
        let start = |&(directive, site): &(Directive, Site)| {
            Some((
                site.run(directive.name(true), || directive.start(self))?,
                directive,
                site,
            ))
        };
        let started: Vec<_> = queue.iter().filter_map(start).collect();
        flush();
        for (mut token, directive, site) in started {
            site.run(directive.name(true), || token.complete());
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn mdmp_directive_at(directive: &Directive, is_registered: bool, site: Site) -> c_int {
    let advice = (directive.kind == RECV && !is_registered).then_some(RECEIVES_BLOCK);
    site.run_advising(directive.name(is_registered), advice, || {
        with_world(|world| {
            match is_registered {
                true => world.queue.push((*directive, site)),
                false => directive
                    .start(world)?
                    .map_or(Ok(()), |mut token| token.complete())?,
            }
            flush();
            Ok(0)
        })
    })
}

/// `control` is an `mdmp_control`. Only some take a value, or return one.
#[unsafe(no_mangle)]
extern "C" fn mdmp_control_at(control: c_int, value: c_int, site: Site) -> f64 {
    const CONTROLS: [&str; 10] = [
        "MDMP_COMM_INIT",
        "MDMP_COMM_FINAL",
        "MDMP_GET_RANK",
        "MDMP_GET_SIZE",
        "MDMP_WTIME",
        "MDMP_ABORT",
        "MDMP_SET_DEBUG",
        "MDMP_COMM_SYNC",
        "MDMP_COMMIT",
        "MDMP_COMMREGION_END",
    ];
    site.run(CONTROLS[control as usize], || {
        if control == 0 && WORLD.with(|world| world.borrow().is_none()) {
            let comm = crate::comm::start().duplicate();
            WORLD.with(|world| {
                world.replace(Some(World {
                    comm,
                    queue: Vec::new(),
                    is_debugging: false,
                }))
            });
        }
        let answer = with_world(|world| {
            match control {
                2 => return Ok(world.comm.rank() as f64),
                3 => return Ok(world.comm.size() as f64),
                4 => return Ok(world.comm.wtime()),
                5 => world.comm.abort(value),
                6 => world.is_debugging = value != 0,
                7 => rt::barrier(&world.comm).run(),
                1 | 8 | 9 => world.commit(),
                _ => {}
            }
            mdmp::progress();
            Ok(0.0)
        })?;
        if control == 1 {
            WORLD.with(|world| world.take());
            crate::comm::finish()?;
        }
        Ok(answer)
    })
}
