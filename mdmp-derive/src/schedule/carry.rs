//! Carries a transfer that ends an iteration into the next, whose first work then hides it.

use super::Form;
use super::contact::writes;
use super::pass::Pass;
use crate::analyze::{Claim, LoopStyle, Origin, Shape, Stmt, TransferId};
use crate::syntax::{Family, Key};

impl Pass<'_> {
    /// Whether it may pay to carry `id` round the loop `stmt`.
    fn is_worth_carrying(&self, id: TransferId, stmt: &Stmt) -> bool {
        let (facts, placement) = (self.facts, &self.schedule.placements[id]);
        let Shape::Loop(it) = &stmt.shape else {
            return false;
        };
        let transfer = &facts.transfers[id];
        // A `while` has no statement before its condition for a wait to go in front of.
        let header = it.repeats_from..it.body.range.start;
        let is_tested = it.style == LoopStyle::Open && {
            let contact = self.contact(id, &header);
            contact.touches_container() || !contact.siblings.is_empty()
        };
        // One that a kernel has been arranged round has most likely landed there.
        let is_spent = self.schedule.kernels.iter().any(|kernel| {
            kernel.start() > transfer.range.end && kernel.checks.iter().any(|it| it.0 == id)
        });
        let choice = &placement.choice;
        choice.may_outlast
            && (choice.outlasts.is_none() || choice.is_carried)
            && placement.hoist.is_none()
            && self.quiet_loop.is_none()
            && !transfer.directive.form.is_one_sided()
            && facts.has_work(&(it.body.range.start..transfer.range.start))
            && !is_tested
            && !is_spent
    }

    /// Whether a borrow for `claim` can outlast an iteration of the loop `stmt`. One of that loop's own
    /// items can, but not one that an inner loop would lend out again.
    fn lasts(&self, claim: &Claim, stmt: &Stmt) -> bool {
        let local = &self.facts.locals[claim.path.root];
        let is_item =
            matches!(&stmt.shape, Shape::Loop(it) if local.declared < it.body.range.start);
        match local.origin {
            // Earlier uses of an item are taken for those of the next.
            Origin::Item => is_item && local.declared >= stmt.range.start && claim.is_reborrow,
            _ => local.declared < stmt.range.start,
        }
    }

    /// Has a reduction copy its input, if the next iteration could otherwise not begin without it.
    pub fn spare_input(&mut self, id: TransferId, stmt: &Stmt) {
        let (facts, transfer) = (self.facts, &self.facts.transfers[id]);
        let is_reduction = transfer.directive.key(Key::Op).is_some();
        if !is_reduction
            || !transfer.has_two_buffers()
            || self.schedule.placements[id].choice.copies_input
        {
            return;
        }
        let input = &transfer.claims[0];
        let mut uses = facts.accesses_to(input.path.root, &stmt.range);
        let is_replaced = !self.lasts(input, stmt)
            || uses.any(|it| it.buffer_of != Some(id) && writes(it, &input.path));
        if is_replaced && self.lasts(transfer.buffer(), stmt) && self.is_worth_carrying(id, stmt) {
            self.revise(id).copies_input = true;
        }
    }

    /// Lets `id` stay in flight until the next iteration of `stmt` needs it, if that may pay.
    pub fn carry(&mut self, id: TransferId, stmt: &Stmt) -> bool {
        let (facts, from) = (self.facts, self.innermost_loop);
        let is_outer = self.held(id).iter().all(|claim| self.lasts(claim, stmt));
        // A send alone has no answer to hide, and waiting for it keeps a rank from running away.
        let is_answered = facts.transfers[id].family() != Family::Send || {
            facts.transfers_in(&stmt.range).any(|other| {
                self.schedule.placements[other].choice.is_carried
                    && facts.transfers[other].family() == Family::Recv
            })
        };
        if !is_outer
            || !is_answered
            || self.form(id) == Form::Copied
            || !self.is_worth_carrying(id, stmt)
        {
            return false;
        }
        let choice = &self.schedule.placements[id].choice;
        if choice.outlasts.is_none_or(|outer| outer > from) {
            let choice = self.revise(id);
            (choice.outlasts, choice.is_carried) = (Some(from), true);
        }
        true
    }
}
