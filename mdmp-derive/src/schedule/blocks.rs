//! Where paths part and join: what may pass through a branch, and what must end with a block.

use super::pass::{BlockKind, Boundary, Pass, Site, State};
use super::waits::Parts;
use super::{Form, Reason, Stop};
use crate::analyze::{Block, LocalId, Origin, Shape, Stmt, Tail, TransferId};
use crate::syntax::Family;

impl<'a> Pass<'a> {
    pub fn branch(&mut self, stmt: &'a Stmt, state: &mut State, tail: Tail) {
        let Shape::Branch {
            arms,
            is_exhaustive,
            binds,
            ..
        } = &stmt.shape
        else {
            return;
        };
        let is_value = tail != Tail::Unit;
        for pending in state.pending.clone() {
            if let Some(stop) = self.hazard(pending.id, stmt, is_value) {
                self.wait(pending.id, state, Site::Before(stmt), stop);
            }
        }
        // Conditions, guards and patterns lie between the arms.
        let mut from = stmt.range.start;
        let end = stmt.range.end..stmt.range.end;
        for arm in arms.iter().map(|arm| &arm.range).chain([&end]) {
            let parts = if *binds {
                Parts::Refused
            } else {
                Parts::Checked
            };
            self.run_whole(stmt, &(from..arm.start), parts, state);
            from = arm.end;
        }
        self.regions(stmt, state);

        let boundary = Boundary {
            scope: stmt.range.start,
            seal: (tail == Tail::Value).then_some(Reason::ScopeEnd),
            kind: BlockKind::Arm { of: stmt, is_value },
        };
        let mut ends = Vec::new();
        for arm in arms {
            let mut inside = state.clone();
            self.block(arm, &mut inside, &boundary);
            ends.extend((!arm.diverges()).then_some(inside));
        }
        ends.extend((!is_exhaustive).then(|| state.clone()));
        let before = std::mem::take(state);
        ends.iter().for_each(|end| state.merge(end));
        // An empty list still holds the borrows of its type, until its last wait consumes it.
        for &pending in before.pending.iter().filter(|_| !ends.is_empty()) {
            let has_slot = self.schedule.placements[pending.id].slot.is_some();
            let mut claims = self.held(pending.id).iter();
            if has_slot
                && self.form(pending.id) == Form::Borrowed
                && claims.any(|it| !it.ancestors.is_empty())
            {
                state.add(pending);
            }
        }
        for pending in &mut state.pending {
            let written = self.facts.transfers[pending.id].range.start;
            pending.is_ahead &= !stmt.range.contains(&written);
            if !ends.iter().all(|end| end.holds(pending.id)) {
                self.give_slot(pending.id);
            }
        }
        ends.push(before);
        self.reconcile(stmt, &ends, state);
    }

    /// A staged receive cannot land while its container is borrowed. Each start sees to that on its
    /// own path, but two transfers from different arms meet only where the `paths` join.
    fn reconcile(&mut self, stmt: &Stmt, paths: &[State], state: &mut State) {
        let facts = self.facts;
        let roots = |id: TransferId| {
            facts.transfers[id].claims.iter().flat_map(|claim| {
                let lenders = claim.ancestors.iter().map(|loan| loan.place.root);
                lenders.chain([claim.path.root])
            })
        };
        let pending: Vec<_> = state.pending.iter().map(|it| it.id).collect();
        for &new in &pending {
            if !self.begins_in(new, stmt) {
                continue;
            }
            for &other in &pending {
                let (staged, borrowed) = match (self.form(new), self.form(other)) {
                    (Form::Staged, Form::Borrowed) => (new, other),
                    (Form::Borrowed, Form::Staged) => (other, new),
                    _ => continue,
                };
                let have_met = || {
                    paths
                        .iter()
                        .any(|path| path.holds(new) && path.holds(other))
                };
                if !roots(new).any(|root| roots(other).any(|it| it == root)) || have_met() {
                    continue;
                }
                let receive = &facts.transfers[staged];
                let why =
                    Reason::Used(facts.describe(&receive.buffer().path)).at(receive.directive.span);
                if !self.copy(borrowed, state, &why)
                    && self.schedule.placements[new].choice.may_leave_arm
                {
                    self.revise(new).may_leave_arm = false;
                }
            }
        }
    }

    /// Why a transfer cannot be in flight on only some of the paths through a branch.
    fn hazard(&self, id: TransferId, stmt: &Stmt, is_value: bool) -> Option<Stop> {
        let Shape::Branch { arms, .. } = &stmt.shape else {
            return None;
        };
        // On the other paths its list is empty, but to rustc its wait needs all that the buffer borrows.
        let through = self.held(id).iter().find_map(|claim| {
            // The arm that takes an item out of a container has to use the container.
            let declared = self.facts.locals[claim.path.root].declared;
            let mut arms = arms.iter().filter(|arm| !arm.range.contains(&declared));
            arms.find_map(|arm| {
                let (_, access) = self
                    .uses_of_lenders(claim, &arm.range, &stmt.range)
                    .next()?;
                Some(self.used_through(access))
            })
        });
        if through.is_some() || self.form(id) == Form::Borrowed {
            return through;
        }
        // A staged wait names its buffer again, so no path to it may move or lend the buffer away.
        let (facts, place) = (self.facts, &self.facts.transfers[id].buffer().path);
        let name = || facts.describe(place);
        let arms = arms.iter().filter(|arm| !arm.diverges());
        let uses = arms.flat_map(|arm| facts.accesses_to(place.root, &arm.range));
        let mut uses =
            uses.filter(|access| access.buffer_of.is_none() && !access.path.is_beside(place));
        let first = uses.next()?;
        if is_value || facts.escapes(place, &stmt.range) {
            return Some(Reason::Borrowed(name()).at(first.span));
        }
        let is_alive = self.is_alive(place.root, stmt.range.end);
        let mut moves = [first]
            .into_iter()
            .chain(uses)
            .filter(|access| facts.may_move(access));
        let moved = moves.find(|access| !is_alive || !access.path.steps.is_empty())?;
        Some(Reason::MayMove(name()).at(moved.span))
    }

    /// Waits for the transfers that cannot leave a block.
    pub fn close(
        &mut self,
        block: &'a Block,
        state: &mut State,
        boundary: &Boundary<'a>,
        site: Site<'a>,
    ) {
        let mut due = Vec::new();
        for pending in state.pending.clone() {
            due.extend(
                self.ends_with(pending.id, boundary)
                    .map(|reason| (pending, reason)),
            );
        }
        let is_send = |id: TransferId| self.facts.transfers[id].family() == Family::Send;
        let blocks_anyway = due.iter().any(|(pending, _)| !is_send(pending.id));
        let leaves_some = state.pending.iter().any(|pending| {
            let start = self.facts.transfers[pending.id].range.start;
            block.range.contains(&start) && due.iter().all(|(it, _)| it.id != pending.id)
        });
        for (pending, reason) in due {
            // Waiting at once for a send would hold this rank until its peer receives.
            let is_better_copied = match boundary.kind {
                BlockKind::Region => false,
                BlockKind::Arm { .. } => true,
                // A wait would also cut short the batch that the loop is gathering.
                BlockKind::Body { of, .. } => {
                    self.is_one_of_many(pending.id, of) || leaves_some && self.quiet_loop.is_some()
                }
            };
            let stop = reason.at(block.end);
            let is_copied = is_send(pending.id)
                && is_better_copied
                && !blocks_anyway
                && !pending.has_overlapped;
            if !(is_copied && self.copy(pending.id, state, &stop)) {
                self.wait(pending.id, state, site, stop);
            }
        }
        let flushes = match boundary.kind {
            BlockKind::Region => true,
            BlockKind::Arm { .. } => boundary.seal.is_some(),
            BlockKind::Body { .. } => self.quiet_loop.is_none(),
        };
        if flushes {
            self.flush(state, site);
        }
    }

    fn ends_with(&mut self, id: TransferId, boundary: &Boundary<'a>) -> Option<Reason> {
        let (facts, transfer) = (self.facts, &self.facts.transfers[id]);
        let start = self.begins(id);
        let end = self.block_range().end;
        // One that is written further on is pending from an earlier iteration.
        if start <= boundary.scope || start > end {
            return None;
        }
        if let Some(reason) = &boundary.seal {
            return Some(reason.clone());
        }
        if transfer.is_token {
            return Some(Reason::Token);
        }
        let is_inner = |local: LocalId| facts.locals[local].declared >= boundary.scope;
        if let BlockKind::Body {
            of,
            may_outlast: true,
        } = boundary.kind
        {
            self.spare_input(id, of);
        }
        for claim in self.held(id) {
            let root = claim.path.root;
            let is_lent = facts.locals[root].origin == Origin::Item
                && claim.is_reborrow
                && self.form(id) == Form::Borrowed;
            let borrows_inner = claim.ancestors.iter().any(|loan| is_inner(loan.place.root));
            if is_inner(root) && !is_lent || borrows_inner && !self.is_alive(root, end) {
                return Some(Reason::ScopeEnd);
            }
        }
        match boundary.kind {
            BlockKind::Region => None,
            BlockKind::Arm { of, is_value } => {
                let root = &facts.locals[transfer.buffer().path.root];
                let is_unsure = self.form(id) == Form::Staged && root.origin == Origin::Deferred;
                let is_confined = !self.schedule.placements[id].choice.may_leave_arm;
                (is_unsure || is_confined || self.hazard(id, of, is_value).is_some())
                    .then_some(Reason::ScopeEnd)
            }
            BlockKind::Body { of, may_outlast } => (!(may_outlast
                && (self.outlast(id, of) || self.carry(id, of))))
            .then_some(Reason::Latch),
        }
    }
}
