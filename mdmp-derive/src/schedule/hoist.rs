//! Starts a send or a receive above the work that is written before it.

use std::ops::Range;

use proc_macro2::Span;

use super::contact::writes;
use super::pass::{Pass, Site, State};
use super::{Action, Form, Hoist, Reason, Stop};
use crate::analyze::{
    Access, Block, Borrowers, Mode, Path, Pos, Reach, Shape, Stmt, Transfer, TransferId, within,
};
use crate::syntax::place::integer;
use crate::syntax::{Family, Key};

/// How many statements a start is moved over, at most.
const REACH: usize = 32;

/// A statement before which a transfer could start.
pub(super) struct Perch {
    index: usize,
    id: TransferId,
    above: Span,
    parameters: Vec<Path>,
    behind: Vec<TransferId>,
}

fn is_message(transfer: &Transfer) -> bool {
    matches!(transfer.family(), Family::Send | Family::Recv)
        && !transfer.directive.form.is_one_sided()
}

impl<'a> Pass<'a> {
    /// Every perch in a block, by statement and then by transfer.
    pub fn hoists_in(&mut self, block: &Block) -> Vec<Perch> {
        let mut perches = Vec::new();
        for (index, stmt) in block
            .stmts
            .iter()
            .enumerate()
            .filter(|_| self.options.hoist)
        {
            let Shape::Transfer(id) = stmt.shape else {
                continue;
            };
            let (transfer, choice) = (
                &self.facts.transfers[id],
                &self.schedule.placements[id].choice,
            );
            let is_free =
                choice.may_hoist && choice.outlasts.is_none() && choice.form != Form::InPlace;
            let earlier = index.saturating_sub(REACH)..index;
            let has_work = block.stmts[earlier.clone()]
                .iter()
                .any(|it| self.work_in(it).is_some());
            if is_message(transfer) && is_free && !transfer.is_token && has_work {
                self.schedule.placements[id].ceiling =
                    self.climb(id, block, earlier, &mut perches).err();
            }
        }
        perches.sort_by_key(|perch| (perch.index, perch.id));
        perches
    }

    fn climb(
        &self,
        id: TransferId,
        block: &Block,
        earlier: Range<usize>,
        perches: &mut Vec<Perch>,
    ) -> Result<(), Stop> {
        let transfer = &self.facts.transfers[id];
        if transfer.guards.is_none() {
            let why = "its arguments hold a call; bind it with `let` above the work to let the start move";
            return Err(Reason::Syntax(why).at(transfer.directive.span));
        }
        let (mut parameters, mut behind) = (Vec::new(), Vec::new());
        for index in earlier.rev() {
            let stmt = &block.stmts[index];
            self.control_allows(transfer, stmt, &mut behind)?;
            self.data_allows(transfer, &stmt.range)?;
            self.calls_allow(stmt, block.in_closure, &mut parameters)?;
            perches.extend(self.work_in(stmt).map(|above| Perch {
                index,
                id,
                above,
                parameters: parameters.clone(),
                behind: behind.clone(),
            }));
        }
        Ok(())
    }

    /// Where a statement takes time. A receive that blocks does.
    fn work_in(&self, stmt: &Stmt) -> Option<Span> {
        let facts = self.facts;
        match stmt.shape {
            Shape::Transfer(id) => {
                (self.form(id) == Form::InPlace).then_some(facts.transfers[id].directive.span)
            }
            _ => {
                let work = within(&facts.loops, &stmt.range).first();
                work.or(within(&facts.calls, &stmt.range).first())
                    .map(|it| it.span)
            }
        }
    }

    fn control_allows(
        &self,
        transfer: &Transfer,
        stmt: &Stmt,
        behind: &mut Vec<TransferId>,
    ) -> Result<(), Stop> {
        let (facts, range) = (self.facts, &stmt.range);
        if let Some(fence) = within(&facts.fences, range).first() {
            return Err(Reason::Fence(fence.what.clone()).at(fence.span));
        }
        if let Some(exit) = within(&facts.exits, range)
            .iter()
            .find(|it| it.what.target < range.start)
        {
            return Err(Reason::Exit.at(exit.span));
        }
        if let Some(panic) = within(&facts.panics, range).first() {
            return Err(Reason::MayPanic.at(panic.span));
        }
        let Some(directive) = within(&facts.directives, range).first() else {
            return Ok(());
        };
        let stop = Reason::Directive.at(directive.span);
        let Shape::Transfer(id) = stmt.shape else {
            return Err(stop);
        };
        // A collective or a token may be what keeps two rounds of messages apart.
        let other = &facts.transfers[id];
        if other.is_token || !is_message(other) {
            return Err(stop);
        }
        let tag = |it: &Transfer| it.directive.key(Key::Tag).map_or(Some(0), integer);
        let tags_differ = matches!((tag(transfer), tag(other)), (Some(a), Some(b)) if a != b);
        if other.family() == transfer.family() && !tags_differ {
            behind.push(id);
        }
        Ok(())
    }

    fn data_allows(&self, transfer: &Transfer, range: &Range<Pos>) -> Result<(), Stop> {
        let facts = self.facts;
        let used = |access: &Access| Reason::Used(facts.describe(&access.path)).at(access.span);
        for ours in facts.accesses_in(&transfer.range) {
            let (path, root) = (&ours.path, ours.path.root);
            if let Some(local) = facts.namesake(root, range) {
                return Err(Reason::Declared(local.name.clone()).at(local.ident.span()));
            }
            let is_number = ours.buffer_of.is_none()
                && ours.mode != Mode::Length
                && ours.mode != Mode::Write
                && !path.is_indexed()
                && !facts.subjects.contains(path);
            if is_number && facts.is_constant(path) {
                continue;
            }
            let conflicts = |theirs: &&Access| {
                let is_copy = is_number && theirs.mode == Mode::Value && theirs.path == *path;
                (ours.mode == Mode::Write || writes(theirs, path) && !is_copy)
                    && !theirs.path.is_beside(path)
            };
            if let Some(theirs) = facts.accesses_to(root, range).find(conflicts) {
                return Err(used(theirs));
            }
            let which = if ours.mode == Mode::Write {
                Borrowers::All
            } else {
                Borrowers::Unique
            };
            if let Some(theirs) = facts.use_of_borrower(path, which, range) {
                return Err(used(theirs));
            }
        }
        Ok(())
    }

    /// A call must not reach the communicator. Adds the parameters that decide whether one can.
    fn calls_allow(
        &self,
        stmt: &Stmt,
        in_closure: bool,
        parameters: &mut Vec<Path>,
    ) -> Result<(), Stop> {
        let facts = self.facts;
        if within(&facts.calls, &stmt.range).is_empty() {
            return Ok(());
        }
        let own_comm = match stmt.shape {
            Shape::Transfer(id) => Some(facts.transfers[id].subject_at),
            _ => None,
        };
        for access in facts.accesses_in(&stmt.range) {
            let is_inner = facts.locals[access.path.root].declared >= stmt.range.start;
            if access.mode == Mode::Length || is_inner || Some(access.at) == own_comm {
                continue;
            }
            match facts.reach(&access.path) {
                Reach::No => {}
                Reach::Through(paths) if !in_closure => {
                    for path in paths {
                        parameters.extend((!parameters.contains(&path)).then_some(path));
                    }
                }
                _ => return Err(Reason::Reaches(facts.describe(&access.path)).at(access.span)),
            }
        }
        Ok(())
    }

    /// Starts before `stmt` each transfer that has a perch there and needs nothing in flight.
    pub fn try_hoists(
        &mut self,
        perches: &[Perch],
        index: usize,
        stmt: &'a Stmt,
        state: &mut State,
    ) {
        let here = &perches[perches.partition_point(|perch| perch.index < index)..];
        for perch in here.iter().take_while(|perch| perch.index == index) {
            let is_hoisted = |id: &TransferId| self.schedule.placements[*id].hoist.is_some();
            if is_hoisted(&perch.id) {
                continue;
            }
            let blocker = perch.behind.iter().find(|id| !is_hoisted(id)).copied();
            if let Some(other) = blocker.or_else(|| self.needed_by(perch.id, state)) {
                let span = self.facts.transfers[other].directive.span;
                self.schedule.placements[perch.id].ceiling = Some(Reason::Directive.at(span));
                continue;
            }
            let probes = &mut self.schedule.probes;
            let probe = |path: &Path| {
                probes.iter().position(|it| it == path).unwrap_or_else(|| {
                    probes.push(path.clone());
                    probes.len() - 1
                })
            };
            self.schedule.placements[perch.id].hoist = Some(Hoist {
                above: perch.above,
                probes: perch.parameters.iter().map(probe).collect(),
                behind: perch.behind.clone(),
            });
            self.act(Site::Before(stmt), Action::Hoist(perch.id));
            self.start(perch.id, stmt, state);
            for pending in state.pending.iter_mut().filter(|it| it.id == perch.id) {
                pending.is_ahead = true;
                self.give_slot(perch.id);
            }
        }
    }

    /// A transfer in flight that would have to complete for `id` to start.
    fn needed_by(&mut self, id: TransferId, state: &mut State) -> Option<TransferId> {
        let range = &self.facts.transfers[id].range;
        state
            .pending
            .clone()
            .into_iter()
            .map(|it| it.id)
            .find(|&other| {
                let contact = self.contact(other, range);
                self.facts.transfers[other].is_token
                    || contact.touches_container()
                    || self.siblings(other, &contact, range, state).is_err()
            })
    }
}
