//! What to do about each transfer in flight before a statement: nothing, wait, copy, or test.

use std::ops::Range;

use super::contact::Contact;
use super::footprint::{Builder, Container, ContainerId, Stale};
use super::pass::{Pass, Pending, Site, State};
use super::{Action, Check, Form, Placement, Reason, Stop};
use crate::analyze::{
    Access, Event, Exit, Kind, Mobility, Mode, Pos, Stmt, Transfer, TransferId, within,
};
use crate::syntax::Family;

/// How many staged receives one statement is tested against. Older ones are waited for.
const TESTED: usize = 32;

/// What becomes of a use that may or may not reach a pending receive.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Parts {
    /// It forces a wait.
    Refused,
    /// Its footprint is tested first.
    Checked,
    /// The same, except for the buffer of this directive, which tests its own subscripts.
    Starting(TransferId),
    /// It is left to the statements of the loop body that begins here.
    Inside(Pos),
}

/// Where the footprint of some code comes from.
pub(super) enum Tester<'t, 'a> {
    Builder(&'t mut Builder<'a>),
    /// One that is made already, for these containers.
    Known(&'t [(Container, ContainerId)]),
}

impl<'a> Pass<'a> {
    /// Waits before `site` for what `range` needs, or has it tested there.
    pub fn clear(&mut self, range: &Range<Pos>, parts: Parts, state: &mut State, site: Site<'a>) {
        if state.pending.is_empty() {
            return;
        }
        let mut builder = self.builder(range, state);
        let transfers = self.clear_with(
            range,
            parts,
            &mut Tester::Builder(&mut builder),
            state,
            site,
        );
        self.test(builder, transfers, state, site);
    }

    /// Lands before `site` those of `transfers` that a footprint touches.
    pub fn test(
        &mut self,
        builder: Builder<'a>,
        transfers: Vec<(TransferId, ContainerId)>,
        state: &mut State,
        site: Site<'a>,
    ) {
        if !transfers.is_empty() {
            let check = Check {
                footprint: builder.finish(&mut []),
                meanwhile: self.run_meanwhile(state, site.position(), false),
                transfers,
            };
            self.act(site, Action::WaitIfTouched(check));
        }
    }

    /// For the footprint of `range`, which must not be read from what may stay pending in it.
    pub fn builder(&self, range: &Range<Pos>, state: &State) -> Builder<'a> {
        let facts = self.facts;
        let staying = self.concerned(range, state).into_iter().filter(|it| {
            facts.transfers[it.id].family() != Family::Send
                && self.contact(it.id, range).stop.is_none()
        });
        let claims = staying
            .flat_map(|it| &facts.transfers[it.id].claims)
            .filter(|claim| claim.writes());
        let stale = claims.map(|claim| Stale {
            claim,
            is_borrowed: false,
        });
        Builder::new(facts, range, self.closure).beside(stale.collect())
    }

    /// Waits before `site` for what `range` needs. Returns the receives that remain to be tested.
    pub fn clear_with(
        &mut self,
        range: &Range<Pos>,
        parts: Parts,
        tester: &mut Tester<'_, 'a>,
        state: &mut State,
        site: Site<'a>,
    ) -> Vec<(TransferId, ContainerId)> {
        let mut tested = Vec::new();
        for pending in self.concerned(range, state) {
            let contact = self.contact(pending.id, range);
            match self.verdict(pending, contact, range, parts, tester, state) {
                Err(stop) => self.wait(pending.id, state, site, stop),
                Ok(test) => {
                    tested.extend(test.map(|(container, stop)| (pending.id, container, stop)))
                }
            }
        }
        for (id, _, stop) in tested.drain(..tested.len().saturating_sub(TESTED)) {
            self.wait(id, state, site, Reason::Crowd.at(stop.span));
        }
        let note = |(id, container, stop)| {
            self.note_wait(id, site.position(), stop);
            (id, container)
        };
        tested.into_iter().map(note).collect()
    }

    /// The pending transfers that `range` might touch. For a short one, a glance rules out most.
    fn concerned(&self, range: &Range<Pos>, state: &State) -> Vec<Pending> {
        let facts = self.facts;
        let accesses = facts.accesses_in(range);
        let is_short = accesses.len() <= 16
            && !facts.declares(range)
            && within(&facts.fences, range).is_empty();
        let roots: Vec<_> = accesses.iter().take(16).map(|it| it.path.root).collect();
        let is_named = |transfer: &Transfer| {
            transfer.claims.iter().any(|claim| {
                roots.contains(&claim.path.root)
                    || claim
                        .ancestors
                        .iter()
                        .any(|loan| roots.contains(&loan.place.root))
            })
        };
        let concerned = state
            .pending
            .iter()
            .filter(|it| !is_short || is_named(&facts.transfers[it.id]));
        concerned.copied().collect()
    }

    /// `Err` calls for a wait, and `Some` for a test.
    pub fn verdict(
        &mut self,
        pending: Pending,
        mut contact: Contact<'a>,
        range: &Range<Pos>,
        parts: Parts,
        tester: &mut Tester<'_, 'a>,
        state: &mut State,
    ) -> Result<Option<(ContainerId, Stop)>, Stop> {
        let (facts, id) = (self.facts, pending.id);
        let (transfer, place) = (&facts.transfers[id], &facts.transfers[id].buffer().path);
        let name = || facts.describe(place);
        let first = contact.parts.iter().chain(&contact.misses).next().copied();
        let used = |access: &Access| Reason::Used(name()).at(access.span);
        if transfer.family() == Family::Send {
            let is_sure = contact.stop.is_some();
            let Some(stop) = contact.stop.take().or(first.map(used)) else {
                return self.siblings(id, &contact, range, state).map(|()| None);
            };
            let is_hard = matches!(stop.reason, Reason::Fence(_))
                || is_sure && matches!(parts, Parts::Starting(_)) && !contact.is_indirect;
            let is_early = !pending.has_overlapped || !within(&facts.loops, range).is_empty();
            let is_repeated =
                self.schedule.placements[id].choice.outlasts.is_some() && self.quiet_loop.is_some();
            let is_cheap = transfer.claims[0].is_partial() || contact.is_indirect;
            let is_copied = is_repeated || !is_hard && is_early && is_cheap;
            return if is_copied && self.copy(id, state, &stop) {
                Ok(None)
            } else {
                Err(stop)
            };
        }
        if let Some(stop) = contact.stop.take() {
            return Err(stop);
        }
        self.siblings(id, &contact, range, state)?;
        let Some(first) = first else {
            return Ok(None);
        };

        // A directive's own buffer is tested by the values of its subscripts.
        let mut footprinted = Vec::new();
        for &access in contact.parts.iter().chain(&contact.misses) {
            let is_part = contact.parts.iter().any(|it| it.at == access.at);
            let starting = access.buffer_of.filter(|&other| match parts {
                Parts::Starting(it) => it == other,
                _ => matches!(parts, Parts::Inside(_)),
            });
            let is_header = matches!(parts, Parts::Inside(body) if access.at < body);
            match starting {
                Some(other)
                    if self.can_copy(other)
                        && facts.transfers[other].family() != Family::Exchange => {}
                Some(_) => return Err(used(access)),
                None if access.mode == Mode::Length && !is_part => {}
                None if parts == Parts::Refused || is_header => return Err(used(access)),
                None => footprinted.extend(is_part.then_some(access)),
            }
        }
        let leaves = |exit: &&Event<Exit>| self.is_left_by(id, exit);
        let is_whole = !matches!(parts, Parts::Inside(_));
        if let Some(exit) = within(&facts.exits, range)
            .iter()
            .find(leaves)
            .filter(|_| is_whole)
        {
            return Err(Reason::Exit.at(exit.span));
        }
        if facts.escapes(place, range) {
            return Err(Reason::Borrowed(name()).at(first.span));
        }
        let container = Container::of(place);
        let container = match tester {
            _ if !self.can_copy(id) => return Err(used(first)),
            _ if footprinted.is_empty() => None,
            // The statements of the loop test for themselves, but it helps only if they can.
            Tester::Builder(builder) => Some(
                builder
                    .add(&container, &footprinted)
                    .map_err(|it| Reason::Unbounded(name()).at(it.span))?,
            ),
            Tester::Known(known) => Some(
                known
                    .iter()
                    .find(|(it, _)| it.covers(&container))
                    .ok_or_else(|| used(first))?
                    .1,
            ),
        };
        if !self.copy(id, state, &used(first)) {
            return Err(used(first));
        }
        if let Parts::Starting(other) = parts {
            self.share_container(id, other, &contact, state);
        }
        let stop = footprinted
            .first()
            .map(|access| Reason::Touched(name()).at(access.span));
        Ok(container.zip(stop).filter(|_| is_whole))
    }

    /// The directive `other` uses the container that `staged` will land in, so it cannot borrow it.
    fn share_container(
        &mut self,
        staged: TransferId,
        other: TransferId,
        contact: &Contact,
        state: &mut State,
    ) {
        let is_buffer = |access: &&&Access| access.buffer_of == Some(other);
        let Some(buffer) = contact.parts.iter().chain(&contact.misses).find(is_buffer) else {
            return;
        };
        let name = self.facts.describe(&buffer.path);
        let span = self.facts.transfers[staged].directive.span;
        self.copy(other, state, &Reason::Used(name).at(span));
        if contact
            .parts
            .iter()
            .any(|access| access.buffer_of == Some(other))
        {
            self.schedule.placements[other].checks.push(staged);
        }
    }

    /// Other fields stay free only if no `Deref` lies between, which is asked at the start.
    pub fn siblings(
        &mut self,
        id: TransferId,
        contact: &Contact,
        range: &Range<Pos>,
        state: &mut State,
    ) -> Result<(), Stop> {
        let facts = self.facts;
        for lender in &contact.lenders {
            if !self.schedule.placements[id].choice.lenders.contains(lender) {
                self.revise(id).lenders.push(lender.clone());
            }
        }
        for &(access, depth) in &contact.siblings {
            let stop = || Reason::Beside(facts.describe(&access.path)).at(access.span);
            // A closure would have to capture the whole variable to ask.
            let cannot_ask =
                facts.locals[access.path.root].class.kind == Kind::Guard || self.in_closure();
            if cannot_ask {
                if facts.escapes(&access.path, range)
                    && facts.transfers[id].family() != Family::Send
                    || !self.copy(id, state, &stop())
                {
                    return Err(stop());
                }
                continue;
            }
            // A staged receive borrows nothing, but the other field may be where the `Deref` leads.
            let may_hold_it = !access.path.is_indexed()
                && access.mode != Mode::Value
                && !facts.has_directives(range);
            // Nor could it land while the other field is lent out.
            if self.form(id) == Form::Borrowed || may_hold_it || facts.is_lent(&access.path, range)
            {
                self.fork(id, depth);
            }
        }
        Ok(())
    }

    fn fork(&mut self, id: TransferId, depth: usize) {
        if self.schedule.placements[id].choice.forks <= depth {
            self.revise(id).forks = depth + 1;
        }
    }

    /// A directive that moves, at its written place.
    pub fn transfer(&mut self, id: TransferId, stmt: &'a Stmt, state: &mut State) {
        let site = Site::Before(stmt);
        self.schedule.starts.insert(stmt.anchor, id);
        if self.schedule.placements[id].choice.is_carried {
            self.wait(
                id,
                state,
                site,
                Reason::Again.at(self.facts.transfers[id].directive.span),
            );
        }
        self.clear(&stmt.range, Parts::Starting(id), state, site);
        self.leave(&stmt.range, state, site);
        let mut checks = std::mem::take(&mut self.schedule.placements[id].checks);
        let span = self.facts.transfers[id].directive.span;
        for other in checks.drain(..checks.len().saturating_sub(TESTED)) {
            self.wait(other, state, site, Reason::Crowd.at(span));
        }
        for &other in &checks {
            let name = self
                .facts
                .describe(&self.facts.transfers[other].buffer().path);
            self.note_wait(other, stmt.range.start, Reason::Touched(name).at(span));
        }
        if self.schedule.placements[id].hoist.is_some() && !checks.is_empty() {
            self.revise(id).may_hoist = false;
        }
        if checks.iter().any(|&other| self.is_later_stage(id, other)) {
            self.schedule.placements[id].meanwhile =
                self.run_meanwhile(state, stmt.range.start, false);
        }
        self.schedule.placements[id].checks = checks;
        self.start(id, stmt, state);
        for pending in state.pending.iter_mut().filter(|it| it.id == id) {
            pending.is_ahead = false;
        }
    }

    pub fn start(&mut self, id: TransferId, stmt: &Stmt, state: &mut State) {
        let (facts, transfer) = (self.facts, &self.facts.transfers[id]);
        self.homes[id].get_or_insert(stmt.anchor);
        // A staged receive writes its field whenever it lands.
        for other in state.pending.clone() {
            if self.form(other.id) != Form::Staged || self.form(id) != Form::Borrowed {
                continue;
            }
            let theirs = &facts.transfers[other.id].buffer().path;
            let ours = transfer
                .claims
                .iter()
                .filter(|claim| claim.path.root == theirs.root);
            let Some(depth) = ours.filter_map(|claim| claim.path.fork(theirs)).max() else {
                continue;
            };
            let stop = Reason::Beside(facts.describe(theirs)).at(transfer.directive.span);
            if facts.locals[theirs.root].class.kind != Kind::Guard && !self.in_closure() {
                self.fork(id, depth);
            } else if !self.copy(id, state, &stop) {
                let choice = self.revise(id);
                (choice.form, choice.why) = (Form::InPlace, Some(stop));
            }
        }
        if transfer.family() != Family::Recv {
            state
                .pending
                .iter()
                .for_each(|it| self.schedule.placements[it.id].is_overtaken = true);
        }
        self.open.iter_mut().for_each(|it| it.has_news = true);
        // A receive too: only the flush posts its payload, and lets the progress thread in.
        state.is_unflushed = true;
        match self.form(id) {
            Form::InPlace => return,
            Form::Copied => state.add_copy(id),
            Form::Borrowed | Form::Staged => state.add(Pending::new(id)),
        }
        self.schedule.placements[id].deferral = self.deferral(id);
        let Placement {
            choice, deferral, ..
        } = &self.schedule.placements[id];
        let asks = choice.forks > 0 || !choice.lenders.is_empty() || deferral.is_some();
        if choice.form == Form::Staged || asks && choice.form == Form::Borrowed {
            self.give_slot(id);
        }
    }

    pub fn can_copy(&self, id: TransferId) -> bool {
        let is_free = matches!(
            self.facts.transfers[id].mobility,
            Mobility::Either | Mobility::MustCopy
        );
        is_free && self.form(id) != Form::InPlace && self.schedule.placements[id].choice.may_copy
    }

    /// Has a transfer hold no borrow, if it can. Returns whether it does.
    pub fn copy(&mut self, id: TransferId, state: &mut State, why: &Stop) -> bool {
        if !self.can_copy(id) {
            return false;
        }
        let form = Form::copy_of(&self.facts.transfers[id]);
        if self.form(id) != form {
            let choice = self.revise(id);
            (choice.form, choice.why) = (form, Some(why.clone()));
        }
        // A staged wait names its buffer, and the name of a loop's item ends with the iteration.
        let root = self.facts.transfers[id]
            .claims
            .last()
            .map(|claim| &self.facts.locals[claim.path.root]);
        let outlasts = self.schedule.placements[id].choice.outlasts;
        if form == Form::Staged
            && root
                .zip(outlasts)
                .is_some_and(|(root, from)| root.declared > from)
        {
            self.stop_outlasting(id);
        }
        if form == Form::Copied {
            state.pending.retain(|it| it.id != id);
            state.add_copy(id);
        }
        true
    }

    pub fn wait(&mut self, id: TransferId, state: &mut State, site: Site<'a>, stop: Stop) {
        if state.holds(id)
            && let Some(kernel) = self.run_meanwhile(state, site.position(), true)
        {
            self.act(site, Action::Meanwhile(kernel));
        }
        let Some(index) = state.pending.iter().position(|it| it.id == id) else {
            return;
        };
        let pending = state.pending.remove(index);
        // Waiting above its written place could wait for a send that is yet to start.
        if pending.is_ahead {
            self.revise(id).may_hoist = false;
        }
        // It has come round the loop for nothing.
        if pending.is_just_carried && self.is_in_loop_body() {
            self.stop_outlasting(id);
        }
        let transfer = &self.facts.transfers[id];
        if self.innermost_loop > transfer.range.start {
            self.give_slot(id);
        }
        if transfer.family() != Family::Send {
            state.time_passes();
        }
        // A wait sends what has been gathered, but a list may be empty.
        state.is_unflushed &=
            self.schedule.placements[id].slot.is_some() || self.homes[id].is_none();
        self.note_wait(id, site.position(), stop);
        let home = self.schedule.placements[id]
            .choice
            .outlasts
            .unwrap_or(self.begins(id));
        let is_last = home > self.block_range().start;
        self.act(site, Action::Wait { id, is_last });
    }

    fn note_wait(&mut self, id: TransferId, at: Pos, stop: Stop) {
        let transfer = &self.facts.transfers[id];
        if at <= transfer.range.start && self.form(id) == Form::Staged {
            self.schedule.placements[id].waits_above = true;
            if !self.has_plain_subscripts(id) {
                self.stop_outlasting(id);
            }
        }
        self.schedule.placements[id].waits.push(stop);
    }

    fn is_left_by(&self, id: TransferId, exit: &Event<Exit>) -> bool {
        let home = self.schedule.placements[id].choice.outlasts;
        exit.what.target < home.unwrap_or(self.begins(id))
    }

    /// Completes transfers on the paths that leave `range` for somewhere outside their window.
    pub fn leave(&mut self, range: &Range<Pos>, state: &mut State, site: Site<'a>) {
        let exits = within(&self.facts.exits, range);
        for pending in state
            .pending
            .clone()
            .into_iter()
            .filter(|_| !exits.is_empty())
        {
            let id = pending.id;
            let exits: Vec<_> = exits
                .iter()
                .filter(|exit| self.is_left_by(id, exit))
                .collect();
            let is_staged = self.form(id) == Form::Staged;
            if let Some(hidden) = exits
                .iter()
                .find(|exit| is_staged && exit.what.anchor.is_none())
            {
                self.wait(id, state, site, Reason::Exit.at(hidden.span));
                continue;
            }
            for exit in exits {
                self.note_wait(id, exit.at, Reason::Exit.at(exit.span));
                if let Some(anchor) = exit.what.anchor.filter(|_| is_staged) {
                    self.schedule.exits.entry(anchor).or_default().push(id);
                }
            }
        }
    }
}
