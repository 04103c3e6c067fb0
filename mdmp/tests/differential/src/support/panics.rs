//! Catches a program's panic, and then finds out which of its messages are left.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};

use mdmp::prelude::*;

use super::{Outcome, World, fold, hash, hash_text};

/// A program that may panic sends rows to the right, under tags below this.
pub(crate) const PANIC_TAGS: usize = 2;

/// Changes a row, and may then panic.
pub fn stumble(row: &mut [f64], falls: bool) {
    row[0] += 1.0;
    assert!(!falls, "a bad step");
}

/// Runs `program`. The result covers its panic, and each message that it left unreceived.
pub fn caught(world: &mut World<'_>, program: fn(&mut World<'_>) -> Outcome) -> Outcome {
    let outcome = catch_unwind(AssertUnwindSafe(|| program(world)));
    world.panic = outcome.err().map(|payload| text_of(&*payload));
    let mut seen = vec![world.panic.as_deref().map_or(0, hash_text)];
    for tag in 0..PANIC_TAGS as u32 {
        // Messages keep their order, so this one comes after all that the program sent.
        let end = vec![-1.0; world.n];
        send!(world.comm, &end, to = world.right, tag = tag);
        let mut row = vec![0.0; world.n];
        while row != end {
            recv!(world.comm, &mut row, from = world.left, tag = tag);
            seen.push(hash(&row));
        }
    }
    Ok(fold(seen.into_iter()))
}

pub(super) fn text_of(payload: &(dyn Any + Send)) -> String {
    let literal = payload.downcast_ref::<&str>().map(|&text| text.to_owned());
    let text = literal.or_else(|| payload.downcast_ref::<String>().cloned());
    text.unwrap_or_else(|| "(no message)".to_owned())
}
