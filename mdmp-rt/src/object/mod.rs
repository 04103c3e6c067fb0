//! The directives with the flag `object`, as generated code calls them.
//!
//! Each serialises its values, runs the same directive with `resize` on the bytes, and deserialises them. A message is
//! the name of its type, a line break, and the value.

mod format;

use std::any::type_name;

use crate::buffer::{Input, resizable};
use crate::collective::{Call, MoveCall};
use crate::element::ObjectByte;
use crate::p2p::{RecvCall, SendCall};
use format::{Decode, Encode};

/// The words of a type's name that the two sides must share. A reference or a pointer counts as what it points to.
fn gist(name: &str) -> impl Iterator<Item = &str> {
    let words = name.split(|it: char| !(it.is_alphanumeric() || "_:[".contains(it)));
    let words = words.flat_map(|word| word.split_inclusive('['));
    words.filter_map(|word| match word {
        "" | "_" | "mut" | "alloc::boxed::Box" | "alloc::rc::Rc" | "alloc::sync::Arc"
        | "alloc::borrow::Cow" => None,
        "alloc::string::String" => Some("str"),
        "alloc::vec::Vec" => Some("["),
        "std::path::PathBuf" => Some("std::path::Path"),
        word => Some(word),
    })
}

/// A failure is blamed on the call.
impl Call {
    fn encode<T: Encode + ?Sized>(&self, value: &T) -> Vec<ObjectByte> {
        let name = type_name::<T>();
        let mut text = format!("{name}\n");
        if let Err(error) = value.encode(&mut text) {
            self.fail(format_args!("cannot serialise its {name}: {error}."));
        }
        text.into_bytes().into_iter().map(ObjectByte).collect()
    }

    fn decode<T: Decode>(&self, message: &[ObjectByte]) -> T {
        let bytes = Vec::from_iter(message.iter().map(|it| it.0));
        let ours = type_name::<T>();
        let text = String::from_utf8_lossy(&bytes);
        let (theirs, value) = text.split_once('\n').unwrap_or_default();
        if theirs != ours && !gist(theirs).eq(gist(ours)) {
            self.fail(format_args!("expects an object of type {ours},\n      but its sender has sent one of type {theirs}."));
        }
        T::decode(value).unwrap_or_else(|error| {
            self.fail(format_args!("cannot deserialise its {ours}: {error}."))
        })
    }
}

/// `send!`.
#[track_caller]
pub fn send<T: Encode + ?Sized>(call: SendCall, value: &T) {
    let (comm, label) = call.site();
    let message = Call { comm, label }.encode(value);
    call.run(Input::slice(&message));
}

/// `recv!`.
#[track_caller]
pub fn recv<T: Decode>(call: RecvCall<'_>, value: &mut T) {
    let ((comm, label), has_peer, mut message) = (call.site(), call.has_peer(), Vec::new());
    call.run(resizable(&mut message));
    if has_peer {
        *value = Call { comm, label }.decode(&message);
    }
}

/// `bcast!`.
#[track_caller]
pub fn bcast<T: Encode + Decode>(mut call: MoveCall<'_>, value: &mut T) {
    let (site, is_root) = (call.rename("bcast! with `object`"), call.is_at_root());
    let mut message = match is_root {
        true => site.encode(value),
        false => Vec::new(),
    };
    call.run_in_place(resizable(&mut message));
    if !is_root {
        *value = site.decode(&message);
    }
}

/// `gather!`. As in the others, the output comes first, so that the input is coerced to suit it.
#[track_caller]
pub fn gather<T: Encode + Decode>(call: MoveCall<'_>, all: &mut Vec<T>, value: &T) {
    join(call, "gather! with `object`", all, value);
}

/// `allgather!`.
#[track_caller]
pub fn allgather<T: Encode + Decode>(call: MoveCall<'_>, all: &mut Vec<T>, value: &T) {
    join(call, "allgather! with `object`", all, value);
}

#[track_caller]
fn join<T: Encode + Decode>(
    mut call: MoveCall<'_>,
    what: &'static str,
    all: &mut Vec<T>,
    value: &T,
) {
    let site = call.rename(what);
    let (mut messages, mut counts) = (Vec::<ObjectByte>::new(), Vec::new());
    let own = site.encode(value);
    (call.got_counts(&mut counts)).run(Input::slice(&own), resizable(&mut messages));
    if !counts.is_empty() {
        let mut rest = &messages[..];
        let next = |&len: &usize| rest.split_off(..len).expect("the counts divide them");
        *all = counts.iter().map(next).map(|it| site.decode(it)).collect();
    }
}

/// `scatter!`.
#[track_caller]
pub fn scatter<T: Encode + Decode>(mut call: MoveCall<'_>, value: &mut T, all: &[T]) {
    let site = call.rename("scatter! with `object`");
    let all = if call.is_at_root() { all } else { &[] };
    let (len, ranks) = (all.len(), site.comm.size());
    if call.is_at_root() && len != ranks {
        site.fail(format_args!(
            "has {len} objects, but needs {ranks}: one for each rank."
        ));
    }
    let messages = Vec::from_iter(all.iter().map(|it| site.encode(it)));
    let (counts, mut own) = (Vec::from_iter(messages.iter().map(Vec::len)), Vec::new());
    (call.counts(&counts)).run(Input::slice(&messages.concat()), resizable(&mut own));
    *value = site.decode(&own);
}
