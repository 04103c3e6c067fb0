//! One pass over the statements, with the transfers that may be in flight.

use std::ops::Range;

use super::waits::Parts;
use super::{Action, Choice, Form, Placement, Reason, Schedule, Stop};
use crate::analyze::{
    Anchor, Block, Facts, LocalId, Origin, Pos, Shape, Stmt, Tail, TransferId, within,
};
use crate::syntax::{Family, Options};

/// How many transfers stay in flight among adjacent directives, and beyond them. Every statement is
/// compared with each, so these bounds keep the time and the output linear.
const IN_A_GROUP: usize = 128;
const IN_A_WINDOW: usize = 64;

/// Returns the schedule, and whether it was made with choices that still stand.
pub(super) fn run(
    facts: &Facts,
    body: &Block,
    options: &Options,
    choices: Vec<Choice>,
) -> (Schedule, bool) {
    let placement = |choice| Placement {
        choice,
        slot: None,
        waits_above: false,
        checks: Vec::new(),
        hoist: None,
        ceiling: None,
        waits: Vec::new(),
    };
    let mut pass = Pass {
        facts,
        options,
        schedule: Schedule {
            placements: choices.into_iter().map(placement).collect(),
            ..Schedule::default()
        },
        homes: vec![None; facts.transfers.len()],
        is_settled: true,
        frames: Vec::new(),
        in_closure: false,
        innermost_loop: 0,
        quiet_loop: None,
        // A kernel runs in its caller's window.
        is_in_outer_window: facts.directives.is_empty(),
    };
    pass.block(
        body,
        &mut State::default(),
        &Boundary::region(0, Reason::FunctionEnd),
    );
    (pass.schedule, pass.is_settled)
}

pub(super) struct Pass<'a> {
    pub facts: &'a Facts,
    pub options: &'a Options,
    pub schedule: Schedule,
    /// The statement before which each transfer starts.
    pub homes: Vec<Option<Anchor>>,
    pub is_settled: bool,
    /// The statements that the pass is inside, outermost first.
    frames: Vec<Frame>,
    pub in_closure: bool,
    pub innermost_loop: Pos,
    /// The outermost loop around here that only issues transfers, so that they leave together.
    pub quiet_loop: Option<Pos>,
    pub is_in_outer_window: bool,
}

struct Frame {
    stmt: Range<Pos>,
    block: Range<Pos>,
    diverges: bool,
    /// Control that reaches the end of the block is sure to go on.
    falls_through: bool,
    /// Where the loop repeats from, if the block is its body.
    repeats_from: Option<Pos>,
}

/// What may be going on at a point.
#[derive(Clone, Default)]
pub(super) struct State {
    /// In the order of their starts.
    pub pending: Vec<Pending>,
    /// A copied send may be in flight.
    pub has_copies: bool,
    /// A small message may be waiting for company.
    pub is_unflushed: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Pending {
    pub id: TransferId,
    /// It was hoisted, and its written place is yet to come.
    pub is_ahead: bool,
    /// Time has passed since its start, so a wait for it may well be free.
    pub has_overlapped: bool,
}

/// Where actions go.
#[derive(Clone, Copy)]
pub(super) enum Site<'a> {
    Before(&'a Stmt),
    End(&'a Block),
}

/// What ends with a block.
pub(super) struct Boundary<'a> {
    /// The variables declared from here on.
    pub scope: Pos,
    /// Every transfer started from there on too, for this reason.
    pub seal: Option<Reason>,
    pub kind: BlockKind<'a>,
}

#[derive(Clone, Copy)]
pub(super) enum BlockKind<'a> {
    Region,
    Arm { of: &'a Stmt, is_value: bool },
    Body { of: &'a Stmt, may_outlast: bool },
}

impl Boundary<'_> {
    fn region(start: Pos, reason: Reason) -> Self {
        Self {
            scope: start,
            seal: Some(reason),
            kind: BlockKind::Region,
        }
    }
}

impl Pending {
    pub fn new(id: TransferId) -> Self {
        Self {
            id,
            is_ahead: false,
            has_overlapped: false,
        }
    }
}

impl State {
    pub fn holds(&self, id: TransferId) -> bool {
        self.pending.iter().any(|it| it.id == id)
    }

    pub fn add(&mut self, pending: Pending) {
        if !self.holds(pending.id) {
            self.pending.push(pending);
        }
    }

    pub fn merge(&mut self, other: &Self) {
        other.pending.iter().for_each(|&pending| self.add(pending));
        self.has_copies |= other.has_copies;
        self.is_unflushed |= other.is_unflushed;
    }

    pub fn time_passes(&mut self) {
        self.pending
            .iter_mut()
            .for_each(|it| it.has_overlapped = true);
    }
}

impl<'a> Pass<'a> {
    pub fn block(&mut self, block: &'a Block, state: &mut State, boundary: &Boundary<'a>) {
        let hoists = self.hoists_in(block);
        let in_closure = std::mem::replace(&mut self.in_closure, block.in_closure);
        let (falls_through, repeats_from) = match boundary.kind {
            BlockKind::Region => (false, None),
            BlockKind::Arm { .. } => (!block.may_diverge(), None),
            BlockKind::Body { .. } => (!block.diverges(), Some(self.innermost_loop)),
        };
        self.frames.push(Frame {
            stmt: block.range.start..block.range.start,
            block: block.range.clone(),
            diverges: false,
            falls_through,
            repeats_from,
        });
        for (index, stmt) in block.stmts.iter().enumerate() {
            let frame = self.frames.last_mut().expect("pushed above");
            (frame.stmt, frame.diverges) = (stmt.range.clone(), stmt.diverges);
            let tail = if index + 1 == block.stmts.len() {
                block.tail
            } else {
                Tail::Unit
            };
            if tail == Tail::Value {
                self.close(block, state, boundary, Site::Before(stmt));
            }
            self.try_hoists(&hoists, index, stmt, state);
            self.stmt(stmt, state, tail);
            if stmt.diverges {
                *state = State::default();
            }
        }
        if block.tail != Tail::Value {
            self.close(block, state, boundary, Site::End(block));
        }
        self.frames.pop();
        self.in_closure = in_closure;
    }

    /// `tail` says whether the statement is its block's value.
    fn stmt(&mut self, stmt: &'a Stmt, state: &mut State, tail: Tail) {
        let site = Site::Before(stmt);
        if let Shape::Transfer(id) = stmt.shape
            && self.form(id) != Form::InPlace
        {
            self.thin_out(state, IN_A_GROUP - 1, site);
            return self.transfer(id, stmt, state);
        }
        self.thin_out(state, IN_A_WINDOW, site);
        for pending in state.pending.clone() {
            let transfer = &self.facts.transfers[pending.id];
            if transfer.is_token {
                self.wait(
                    pending.id,
                    state,
                    site,
                    Reason::Token.at(transfer.directive.span),
                );
            }
        }
        match &stmt.shape {
            Shape::Simple | Shape::Transfer(_) => {
                let parts = if tail == Tail::Unit {
                    Parts::Checked
                } else {
                    Parts::Refused
                };
                self.run_whole(stmt, &stmt.range, parts, state);
                self.regions(stmt, state);
            }
            Shape::Branch { .. } => self.branch(stmt, state, tail),
            Shape::Loop(it) => self.repetition(stmt, it, state, tail),
        }
        for pending in &state.pending {
            let start = self.facts.transfers[pending.id].range.start;
            if stmt.range.contains(&start) {
                self.schedule.placements[pending.id].slot = Some(stmt.anchor);
            }
        }
    }

    /// Makes ready for code that no wait can go into.
    pub fn run_whole(
        &mut self,
        stmt: &'a Stmt,
        range: &Range<Pos>,
        parts: Parts,
        state: &mut State,
    ) {
        let site = Site::Before(stmt);
        for check in self.clear(range, parts, state, site) {
            self.act(site, Action::WaitIfTouched(check));
        }
        self.leave(range, state, site);
        self.flush_for(range, state, site);
    }

    pub fn flush_for(&mut self, range: &Range<Pos>, state: &mut State, site: Site) {
        let facts = self.facts;
        let stays_quiet = |target| self.quiet_loop.is_some_and(|start| target >= start);
        let leaves = within(&facts.exits, range)
            .iter()
            .any(|exit| !stays_quiet(exit.what.target));
        let is_fence = !within(&facts.fences, range).is_empty();
        if facts.has_work(range) || leaves || is_fence {
            self.flush(state, site);
        }
        if facts.has_work(range) {
            state.time_passes();
        }
        state.has_copies &= !is_fence;
    }

    pub fn flush(&mut self, state: &mut State, site: Site) {
        if std::mem::take(&mut state.is_unflushed) {
            self.act(site, Action::Flush);
        }
    }

    /// The blocks inside a statement's expressions have windows of their own.
    pub fn regions(&mut self, stmt: &'a Stmt, state: &State) {
        for region in &stmt.regions {
            let in_window = self.is_in_window(state) && !region.in_closure;
            let outer = (
                std::mem::take(&mut self.frames),
                std::mem::replace(&mut self.is_in_outer_window, in_window),
                self.quiet_loop.take(),
            );
            // The variables of its header, a closure's parameters say, end with it too.
            let boundary = Boundary::region(stmt.range.start, Reason::ScopeEnd);
            self.block(region, &mut State::default(), &boundary);
            (self.frames, self.is_in_outer_window, self.quiet_loop) = outer;
        }
    }

    pub fn is_in_window(&self, state: &State) -> bool {
        self.is_in_outer_window || state.has_copies || !state.pending.is_empty()
    }

    fn branch(&mut self, stmt: &'a Stmt, state: &mut State, tail: Tail) {
        let Shape::Branch {
            arms,
            is_exhaustive,
            binds,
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
        for pending in before.pending.into_iter().filter(|_| !ends.is_empty()) {
            let has_slot = self.schedule.placements[pending.id].slot.is_some();
            let mut claims = self.facts.transfers[pending.id].claims.iter();
            if has_slot
                && self.form(pending.id) == Form::Borrowed
                && claims.any(|it| !it.ancestors.is_empty())
            {
                state.add(pending);
            }
        }
        for pending in &state.pending {
            if !ends.iter().all(|end| end.holds(pending.id)) {
                self.give_slot(pending.id);
            }
        }
    }

    /// Why a transfer cannot be in flight on only some of the paths through a branch.
    pub fn hazard(&self, id: TransferId, stmt: &Stmt, is_value: bool) -> Option<Stop> {
        let Shape::Branch { arms, .. } = &stmt.shape else {
            return None;
        };
        // On the other paths its list is empty, but to rustc it holds all that the buffer borrows.
        if self.form(id) == Form::Borrowed {
            let mut claims = self.facts.transfers[id].claims.iter();
            return claims.find_map(|claim| {
                // The arm that takes an item out of a container has to use the container.
                let declared = self.facts.locals[claim.path.root].declared;
                let mut arms = arms.iter().filter(|arm| !arm.range.contains(&declared));
                arms.find_map(|arm| self.indirect(claim, &arm.range, &stmt.range))
            });
        }
        // A staged wait names its buffer again, so no path to it may move or lend the buffer away.
        let (facts, place) = (self.facts, &self.facts.transfers[id].claims[0].path);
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
    fn close(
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
        for (pending, reason) in due {
            // Waiting at once for a send would hold this rank until its peer receives.
            let is_better_copied = match boundary.kind {
                BlockKind::Region => false,
                BlockKind::Arm { .. } => true,
                BlockKind::Body { of, .. } => self.is_one_of_many(pending.id, of),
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
        let start = transfer.range.start;
        let end = self.frames.last().map_or(0, |frame| frame.block.end);
        // One that is written further on is pending from an earlier iteration.
        if start < boundary.scope || start > end {
            return None;
        }
        if let Some(reason) = &boundary.seal {
            return Some(reason.clone());
        }
        if transfer.is_token {
            return Some(Reason::Token);
        }
        let is_inner = |local: LocalId| facts.locals[local].declared >= boundary.scope;
        for claim in &transfer.claims {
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
                let root = &facts.locals[transfer.claims[0].path.root];
                let is_unsure = self.form(id) == Form::Staged && root.origin == Origin::Deferred;
                (is_unsure || self.hazard(id, of, is_value).is_some()).then_some(Reason::ScopeEnd)
            }
            BlockKind::Body { of, may_outlast } => {
                (!(may_outlast && self.outlast(id, of))).then_some(Reason::Latch)
            }
        }
    }

    /// Whether the value that `local` has at `from`, in the current statement, is sure to be needed
    /// on some path. The plain program then proves that nothing there conflicts with what it borrows.
    pub fn is_alive(&self, local: LocalId, from: Pos) -> bool {
        let next = |range: Range<Pos>| {
            self.facts
                .accesses_to(local, &range)
                .next()
                .map(|it| it.needs_value)
        };
        let Some(current) = self.frames.last() else {
            return false;
        };
        let rest = from..current.stmt.end.max(from);
        if self
            .facts
            .accesses_to(local, &rest)
            .any(|it| !it.needs_value)
        {
            return false;
        }
        for frame in self.frames.iter().rev() {
            if frame.diverges {
                return false;
            }
            if let Some(is_needed) = next(frame.stmt.end..frame.block.end) {
                return is_needed;
            }
            if !frame.falls_through {
                return false;
            }
            let repeats = frame
                .repeats_from
                .filter(|&start| self.facts.locals[local].declared < start);
            if repeats.and_then(|start| next(start..frame.block.end)) == Some(true) {
                return true;
            }
        }
        false
    }

    fn thin_out(&mut self, state: &mut State, most: usize, site: Site<'a>) {
        let excess = state.pending.len().saturating_sub(most);
        let oldest = state.pending.iter().filter(|it| !it.is_ahead).take(excess);
        for id in oldest.map(|it| it.id).collect::<Vec<_>>() {
            let span = self.facts.transfers[id].directive.span;
            self.wait(id, state, site, Reason::Crowd.at(span));
        }
    }

    pub fn block_start(&self) -> Pos {
        self.frames.last().map_or(0, |frame| frame.block.start)
    }

    pub fn form(&self, id: TransferId) -> Form {
        self.schedule.placements[id].choice.form
    }

    /// Changes a choice, which calls for another pass.
    pub fn revise(&mut self, id: TransferId) -> &mut Choice {
        self.is_settled = false;
        &mut self.schedule.placements[id].choice
    }

    pub fn give_slot(&mut self, id: TransferId) {
        let slot = &mut self.schedule.placements[id].slot;
        *slot = slot.or(self.homes[id]);
    }

    pub fn act(&mut self, site: Site, action: Action) {
        match site {
            Site::Before(stmt) => self
                .schedule
                .before
                .entry(stmt.anchor)
                .or_default()
                .push(action),
            Site::End(block) => {
                let ending = self.schedule.endings.entry(block.anchor).or_default();
                ending.keeps_value = block.tail == Tail::Returned;
                ending.may_be_dead = block.may_diverge();
                ending.actions.push(action);
            }
        }
    }
}
