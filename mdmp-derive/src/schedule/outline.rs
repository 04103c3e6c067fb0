//! Puts the strips of an indirect kernel into a function of their own. Amid the calls of a sweep, the compiler
//! would keep its tables on the stack.

use std::collections::BTreeSet;

use super::pass::Pass;
use crate::analyze::{Class, Kind, LocalId, Loop, Mode, Stmt};

/// How the function gets the variables of its loop. A closure captures all the others.
#[derive(Default)]
pub struct Outline {
    /// They are its parameters, borrowed anew, each with whether it is written.
    pub references: Vec<(LocalId, bool)>,
    /// It copies them, since they do not change.
    pub numbers: Vec<LocalId>,
    /// Whether it captures anything but numbers, and so must read that anew after each store.
    pub captures: bool,
}

impl Outline {
    /// How many the runtime's `outlined` takes.
    pub const PARAMETERS: usize = 8;
}

impl Pass<'_> {
    pub fn outline(&self, stmt: &Stmt, it: &Loop) -> Option<Outline> {
        self.fits_a_closure(stmt, it).then_some(())?;
        let (facts, range, mut outline) = (self.facts, &stmt.range, Outline::default());
        let used = facts.accesses_in(range).iter().map(|it| it.path.root);
        let used: BTreeSet<_> = used
            .filter(|&id| facts.locals[id].declared < range.start)
            .collect();
        for id in used {
            let local = &facts.locals[id];
            let is_fixed =
                !local.is_mut && local.name != "self" && facts.namesake(id, range).is_none();
            let uses = || facts.accesses_to(id, range);
            let is_written = uses().any(|it| it.surely_writes);
            let is_reference = match local.class.kind {
                Kind::Shared => true,
                // The loop must need all of it, and in the same way: a field may be lent elsewhere.
                Kind::Unique => uses().all(|it| {
                    it.path.container().steps.is_empty()
                        && (it.path.is_indexed() || it.mode == Mode::Length)
                        && (is_written || !it.may_write())
                }),
                _ => false,
            };
            if local.class == Class::NUMBER {
                let is_copied = facts
                    .accesses_to(id, range)
                    .all(|it| it.mode == Mode::Value && it.heirs.is_none());
                outline
                    .numbers
                    .extend((is_fixed && is_copied && local.is_primitive).then_some(id));
            } else if is_fixed && is_reference && outline.references.len() < Outline::PARAMETERS {
                outline
                    .references
                    .push((id, is_written && local.class.kind == Kind::Unique));
            } else {
                let mut uses = facts.accesses_to(id, &it.body.range);
                outline.captures |= uses.next().is_some();
            }
        }
        Some(outline)
    }
}
