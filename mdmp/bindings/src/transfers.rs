//! Sends and receives, and the tokens and regions that hold them.

use std::cell::UnsafeCell;
use std::ffi::{c_int, c_void};
use std::rc::Rc;

use mdmp::__private::{self as rt, RecvCall, Request, SendCall, flush, input, output, resizable};
use mdmp::{Any, Comm, Element};

use crate::buffer::{Buffer, Type, typed};
use crate::call::{Outcome, Site, natural, refuse};
use crate::comm::{comm_of, peer};
use crate::device;
use crate::handles::{Held, Id, held};

const ANY: c_int = -3;

/// An operation in flight. Dropping it completes it. The tables never leak one before the process ends, which is what
/// each borrowing start asks.
pub struct Token {
    request: Option<Request<'static>>,
    /// Its last step.
    then: Option<Box<dyn FnOnce() -> Outcome>>,
    /// Polls for one that has no request.
    is_done: Option<Box<dyn Fn() -> bool>>,
}

pub struct Region {
    comm: Comm,
    tokens: Vec<Token>,
}

held!(1: Token);
held!(2: Region);

impl Token {
    #[inline(always)]
    pub fn new(request: Request<'static>) -> Self {
        Self {
            request: Some(request),
            then: None,
            is_done: None,
        }
    }

    /// For an operation that only its last step waits for.
    pub fn deferred(
        is_done: impl Fn() -> bool + 'static,
        then: impl FnOnce() -> Outcome + 'static,
    ) -> Self {
        Self {
            request: None,
            is_done: Some(Box::new(is_done)),
            then: Some(Box::new(then)),
        }
    }

    #[inline(always)]
    pub fn complete(&mut self) -> Outcome {
        if let Some(request) = self.request.take() {
            request.wait();
        }
        self.then.take().map_or(Ok(()), |then| then())
    }

    /// Gives the program a handle, if it asks for one, and otherwise waits.
    #[inline(always)]
    pub fn hand_over(mut self, token: Option<&mut Id>) -> Outcome {
        let Some(token) = token else {
            return self.complete();
        };
        flush();
        *token = self.keep();
        Ok(())
    }
}

impl Drop for Token {
    #[inline(always)]
    fn drop(&mut self) {
        if let Err(refusal) = self.complete() {
            crate::comm::fail(&refusal);
        }
    }
}

/// `mdmp_status`.
#[repr(C)]
pub struct Status {
    source: c_int,
    tag: c_int,
    count: usize,
}

fn tag_of(tag: c_int) -> Outcome<u32> {
    natural(tag, "a tag").map(|it| it as u32)
}

#[inline(always)]
fn send_call(comm: &Comm, to: c_int, tag: c_int) -> Outcome<SendCall> {
    Ok(rt::send(comm, peer(to)?, tag_of(tag)?))
}

#[inline(always)]
fn recv_call(comm: &Comm, from: c_int, tag: c_int) -> Outcome<RecvCall<'static>> {
    Ok(match (from, tag) {
        (ANY, ANY) => rt::recv(comm, Any, Any),
        (ANY, _) => rt::recv(comm, Any, tag_of(tag)?),
        (_, ANY) => rt::recv(comm, peer(from)?, Any),
        _ => rt::recv(comm, peer(from)?, tag_of(tag)?),
    })
}

#[inline(never)]
fn start_send(call: SendCall, buffer: Buffer) -> Outcome<Token> {
    // SAFETY: see `Token`.
    typed!(buffer.of, T => Ok(Token::new(unsafe { call.start(buffer.input::<T>()?) })))
}

#[inline(never)]
fn start_recv(
    call: RecvCall<'static>,
    buffer: Buffer,
    status: Option<&'static mut Status>,
) -> Outcome<Token> {
    typed!(buffer.of, T => match status {
        // SAFETY: see `Token`.
        None => Ok(Token::new(unsafe { call.start(buffer.output::<T>()?) })),
        status => Ok(start_up_to(call, buffer.write::<T>()?, status)),
    })
}

/// Starts a receive of any length that fits the room.
#[inline(never)]
pub fn start_up_to<T: Element>(
    call: RecvCall<'static>,
    room: &'static mut [T],
    status: Option<&'static mut Status>,
) -> Token {
    let landing = Rc::new(UnsafeCell::new((Vec::<T>::new(), usize::MAX, 0)));
    // SAFETY: see `Token`. It owns the landing, and looks at that only after the wait.
    let request = unsafe {
        let (message, source, tag) = &mut *landing.get();
        call.source(source).got_tag(tag).start(resizable(message))
    };
    let then = move || {
        let (message, source, tag) = Rc::into_inner(landing)
            .expect("it is never cloned")
            .into_inner();
        let (count, most) = (message.len(), room.len());
        let Some(start) = room.get_mut(..count) else {
            return refuse(format_args!(
                "has room for {most} elements, but the message from rank {source} has {count}."
            ));
        };
        start.copy_from_slice(&message);
        if let Some(status) = status {
            *status = Status {
                source: source as c_int,
                tag: tag.cast_signed(),
                count,
            };
        }
        Ok(())
    };
    Token {
        request: Some(request),
        then: Some(Box::new(then)),
        is_done: None,
    }
}

#[unsafe(no_mangle)]
extern "C" fn mdmp_send_parts(
    comm: Id,
    data: *mut c_void,
    count: usize,
    of: Type,
    to: c_int,
    tag: c_int,
    token: Option<&mut Id>,
    place: *const c_void,
    line: c_int,
) {
    Site::new(place, line).run(
        "mdmp_send",
        #[inline(always)]
        || {
            Comm::with(
                comm,
                #[inline(always)]
                |comm| match token {
                    None => typed!(of, T => send_now::<T>(comm, data, count, of, (to, tag))),
                    token => start_send(send_call(comm, to, tag)?, Buffer::new(data, count, of))?
                        .hand_over(token),
                },
            )
        },
    );
}

/// Its arguments are scalars for the header's reason.
#[inline(never)]
fn send_now<T: Element>(
    comm: &Comm,
    data: *mut c_void,
    count: usize,
    of: Type,
    (to, tag): (c_int, c_int),
) -> Outcome {
    let buffer = Buffer::new(data, count, of);
    if device::holds(data) {
        return start_send(send_call(comm, to, tag)?, buffer)?.complete();
    }
    let values = buffer.read::<T>()?;
    rt::send(comm, peer(to)?, tag_of(tag)?).run(input(values));
    Ok(())
}

#[inline(never)]
fn recv_now<T: Element>(
    comm: &Comm,
    data: *mut c_void,
    count: usize,
    of: Type,
    (from, tag): (c_int, c_int),
) -> Outcome {
    let buffer = Buffer::new(data, count, of);
    if device::holds(data) || from == ANY || tag == ANY {
        return start_recv(recv_call(comm, from, tag)?, buffer, None)?.complete();
    }
    let room = buffer.write::<T>()?;
    rt::recv(comm, peer(from)?, tag_of(tag)?).run(output(room));
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn mdmp_recv_parts(
    comm: Id,
    data: *mut c_void,
    count: usize,
    of: Type,
    from: c_int,
    tag: c_int,
    status: Option<&'static mut Status>,
    token: Option<&mut Id>,
    place: *const c_void,
    line: c_int,
) {
    Site::new(place, line).run(
        "mdmp_recv",
        #[inline(always)]
        || {
            Comm::with(
                comm,
                #[inline(always)]
                |comm| match (status, token) {
                    (None, None) => {
                        typed!(of, T => recv_now::<T>(comm, data, count, of, (from, tag)))
                    }
                    (status, token) => start_recv(
                        recv_call(comm, from, tag)?,
                        Buffer::new(data, count, of),
                        status,
                    )?
                    .hand_over(token),
                },
            )
        },
    );
}

#[unsafe(no_mangle)]
extern "C" fn mdmp_wait_at(token: Id, site: Site) {
    site.run("mdmp_wait", || Token::take(token)?.complete());
}

#[unsafe(no_mangle)]
extern "C" fn mdmp_test_at(token: Id, site: Site) -> bool {
    site.run("mdmp_test", || {
        Token::with(token, |token| match &token.request {
            Some(request) => Ok(request.test()),
            None => Ok(token.is_done.as_ref().is_none_or(|it| it())),
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn mdmp_region_begin_at(comm: Id, site: Site) -> Id {
    site.run("mdmp_region_begin", || {
        Ok(Region {
            comm: comm_of(comm)?,
            tokens: Vec::new(),
        }
        .keep())
    })
}

#[inline(always)]
fn register(region: Id, start: impl FnOnce(&Comm) -> Outcome<Token>) -> Outcome {
    Region::with(region, |region| {
        start(&region.comm).map(|token| region.tokens.push(token))
    })
}

#[unsafe(no_mangle)]
extern "C" fn mdmp_region_send_at(region: Id, buffer: Buffer, to: c_int, tag: c_int, site: Site) {
    site.run("mdmp_region_send", || {
        register(region, |comm| start_send(send_call(comm, to, tag)?, buffer))
    });
}

#[unsafe(no_mangle)]
extern "C" fn mdmp_region_recv_at(region: Id, buffer: Buffer, from: c_int, tag: c_int, site: Site) {
    site.run("mdmp_region_recv", || {
        register(region, |comm| {
            start_recv(recv_call(comm, from, tag)?, buffer, None)
        })
    });
}

#[unsafe(no_mangle)]
extern "C" fn mdmp_region_commit_at(region: Id, site: Site) {
    site.run("mdmp_region_commit", || {
        flush();
        Region::with(region, |_| Ok(()))
    });
}

#[unsafe(no_mangle)]
extern "C" fn mdmp_region_end_at(region: Id, site: Site) {
    site.run("mdmp_region_end", || Region::take(region).map(drop));
}
