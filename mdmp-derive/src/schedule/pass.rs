//! One pass over the statements, with the transfers that may be in flight.

use std::ops::Range;

use proc_macro2::Span;

use super::overtake::Open;
use super::waits::Parts;
use super::{Action, Choice, Form, Idle, Placement, Reason, Schedule};
use crate::analyze::{Anchor, Block, Facts, LocalId, Pos, Shape, Stmt, Tail, TransferId, within};
use crate::syntax::Options;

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
        deferral: None,
        ceiling: None,
        waits: Vec::new(),
        hidden_by: Vec::new(),
        is_overtaken: false,
        meanwhile: None,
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
        closure: None,
        open: None,
        refused: None,
        innermost_loop: 0,
        outermost_end: 0,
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
    /// Where the innermost closure round here begins.
    pub closure: Option<Pos>,
    pub open: Option<Open<'a>>,
    /// Why the latest kernel has an `any_order` loop that is not cut.
    pub refused: Option<(Span, Idle)>,
    pub innermost_loop: Pos,
    /// Where the outermost loop round here ends.
    pub outermost_end: Pos,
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
    /// The latest copied sends that may be in flight.
    pub copies: Vec<TransferId>,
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
    /// An earlier iteration has started it, and no work has run in this one.
    pub is_just_carried: bool,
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

impl Site<'_> {
    pub fn position(self) -> Pos {
        match self {
            Self::Before(stmt) => stmt.range.start,
            Self::End(block) => block.range.end,
        }
    }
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
            is_just_carried: false,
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

    pub fn add_copy(&mut self, id: TransferId) {
        self.copies.retain(|&other| other != id);
        self.copies
            .drain(..self.copies.len().saturating_sub(IN_A_WINDOW));
        self.copies.push(id);
    }

    pub fn merge(&mut self, other: &Self) {
        other.pending.iter().for_each(|&pending| self.add(pending));
        other.copies.iter().for_each(|&id| self.add_copy(id));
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
        let closure = std::mem::replace(&mut self.closure, block.closure);
        let mut attempts = (0, 0);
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
            self.open_for_later_kernel(block, index, state, &mut attempts);
            if tail == Tail::Unit {
                self.open_for_later_exchange(block, index, state);
            }
            self.stmt(stmt, state, tail);
            self.close_after_exchange(block, index, state);
            if stmt.diverges {
                *state = State::default();
            }
        }
        if block.tail != Tail::Value {
            self.close(block, state, boundary, Site::End(block));
        }
        self.frames.pop();
        self.closure = closure;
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
            if self.begins_in(pending.id, stmt) {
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
        self.clear(range, parts, state, site);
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
        if is_fence {
            state.copies.clear();
        }
        if let Some(span) = facts.first_work(range) {
            self.work(state, span);
        }
    }

    /// Notes that the work at `span` runs while these transfers are in flight.
    pub fn work(&mut self, state: &mut State, span: Span) {
        /// Enough to tell the user.
        const NOTED: usize = 4;
        state.time_passes();
        state
            .pending
            .iter_mut()
            .for_each(|it| it.is_just_carried = false);
        for &id in state.pending.iter().map(|it| &it.id).chain(&state.copies) {
            let known = &mut self.schedule.placements[id].hidden_by;
            known.extend((known.len() < NOTED).then_some(span));
        }
    }

    pub fn in_closure(&self) -> bool {
        self.closure.is_some()
    }

    pub fn flush(&mut self, state: &mut State, site: Site) {
        if std::mem::take(&mut state.is_unflushed) {
            self.act(site, Action::Flush);
        }
    }

    /// The blocks inside a statement's expressions have windows of their own.
    pub fn regions(&mut self, stmt: &'a Stmt, state: &State) {
        for region in &stmt.regions {
            // A closure may run anywhere, but that of `region` is a window itself.
            let in_window = match region.closure {
                closure if closure == self.closure => self.is_in_window(state, region.range.start),
                _ => region.is_region,
            };
            if in_window && self.poll_in_expression(region) {
                continue;
            }
            let outer = (
                std::mem::take(&mut self.frames),
                std::mem::replace(&mut self.is_in_outer_window, in_window),
                self.quiet_loop.take(),
                self.open.take(),
            );
            // The variables of its header, a closure's parameters say, end with it too.
            let boundary = Boundary::region(stmt.range.start, Reason::ScopeEnd);
            self.block(region, &mut State::default(), &boundary);
            (
                self.frames,
                self.is_in_outer_window,
                self.quiet_loop,
                self.open,
            ) = outer;
        }
    }

    /// Whether something may be in flight at `at`: a directive's, or that of a plan's or a request's token.
    pub fn is_in_window(&self, state: &State, at: Pos) -> bool {
        let has_token =
            || !self.in_closure() && self.facts.may_hold_token(at.max(self.outermost_end));
        self.is_in_outer_window
            || !state.copies.is_empty()
            || !state.pending.is_empty()
            || has_token()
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

    /// Whether the innermost block is a loop's body, rather than an arm in it.
    pub fn is_in_loop_body(&self) -> bool {
        self.frames
            .last()
            .is_some_and(|frame| frame.repeats_from.is_some())
    }

    pub fn block_range(&self) -> Range<Pos> {
        self.frames.last().map_or(0..0, |frame| frame.block.clone())
    }

    /// Where a transfer may first be in flight.
    pub fn begins(&self, id: TransferId) -> Pos {
        let hoist = self.schedule.placements[id].hoist.as_ref();
        let hoist = hoist.filter(|hoist| hoist.replaces.is_none());
        hoist.map_or(self.facts.transfers[id].range.start, |hoist| hoist.at)
    }

    /// Whether a transfer starts inside `stmt`. One that is hoisted to just before it does not.
    pub fn begins_in(&self, id: TransferId, stmt: &Stmt) -> bool {
        (stmt.range.start + 1..stmt.range.end).contains(&self.begins(id))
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
