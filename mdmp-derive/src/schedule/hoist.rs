//! Starts a send or a receive above the work that is written before it.

use std::ops::Range;

use proc_macro2::Span;

use super::contact::writes;
use super::pass::{Pass, Site, State};
use super::{Action, Arm, Form, Hoist, Reason, Stop};
use crate::analyze::{
    Access, Block, Borrowers, Cut, Mode, Path, Pos, Purpose, Reach, Shape, Stmt, Term, Transfer,
    TransferId, within,
};
use crate::syntax::place::integer;
use crate::syntax::{Family, Key};

/// How many statements a start is moved over, at most.
const REACH: usize = 32;
/// How many `if`s it is moved out of, at most.
const DEPTH: usize = 3;

/// A statement before which a transfer could start.
pub(super) struct Perch {
    index: usize,
    id: TransferId,
    above: Span,
    arms: Vec<Arm>,
    replaces: Option<TransferId>,
    parameters: Vec<Path>,
    behind: Vec<TransferId>,
}

fn is_message(transfer: &Transfer) -> bool {
    matches!(transfer.family(), Family::Send | Family::Recv)
        && !transfer.directive.form.is_one_sided()
}

/// An arm that a transfer lies in, with the statements of the arm that come before it.
struct Nest<'a> {
    arm: Arm,
    block: &'a Block,
    index: usize,
}

impl<'a> Pass<'a> {
    /// Every perch in a block, by statement and then by transfer.
    pub fn hoists_in(&mut self, block: &'a Block) -> Vec<Perch> {
        let mut perches = Vec::new();
        let mut last_work = None;
        for (index, stmt) in block.stmts.iter().enumerate() {
            let earlier = index.saturating_sub(REACH)..index;
            if self.options.hoist && last_work.is_some_and(|work| earlier.contains(&work)) {
                self.perch(stmt, &mut Vec::new(), block, &earlier, &mut perches);
            }
            last_work = self.work_in(stmt).map_or(last_work, |_| Some(index));
        }
        perches.sort_by_key(|perch| (perch.index, perch.id));
        perches
    }

    /// Finds perches among the `earlier` statements of `block` for `stmt`, or for those in its arms.
    fn perch(
        &mut self,
        stmt: &'a Stmt,
        nests: &mut Vec<Nest<'a>>,
        block: &Block,
        earlier: &Range<usize>,
        perches: &mut Vec<Perch>,
    ) {
        match stmt.shape {
            Shape::Transfer(id) => {
                let (transfer, choice) = (
                    &self.facts.transfers[id],
                    &self.schedule.placements[id].choice,
                );
                let is_free =
                    choice.may_hoist && choice.outlasts.is_none() && choice.form != Form::InPlace;
                if is_message(transfer)
                    && is_free
                    && !transfer.is_token
                    && let Err(stop) = self.climb(id, nests, block, earlier.clone(), perches)
                {
                    self.schedule.placements[id].ceiling = Some(stop);
                }
            }
            Shape::Branch {
                ref arms,
                condition: Some(condition),
                ..
            } if nests.len() < DEPTH => {
                for (side, inside) in arms.iter().enumerate() {
                    for (index, stmt) in inside.stmts.iter().enumerate().take(REACH) {
                        let is_else = side > 0;
                        nests.push(Nest {
                            arm: Arm { condition, is_else },
                            block: inside,
                            index,
                        });
                        self.perch(stmt, nests, block, earlier, perches);
                        nests.pop();
                    }
                }
            }
            _ => {}
        }
    }

    fn climb(
        &self,
        id: TransferId,
        nests: &[Nest],
        block: &Block,
        earlier: Range<usize>,
        perches: &mut Vec<Perch>,
    ) -> Result<(), Stop> {
        let (facts, transfer) = (self.facts, &self.facts.transfers[id]);
        if let Err(why) = transfer.guards {
            return Err(Reason::Syntax(why).at(transfer.directive.span));
        }
        let (mut parameters, mut behind) = (Vec::new(), Vec::new());
        // The directive, and the conditions that have risen with it.
        let mut rising = vec![&transfer.range];
        let replaces = self.replaced_by(id, perches);
        let spared = replaces.map(|_| id);
        for nest in nests.iter().rev() {
            for stmt in nest.block.stmts[..nest.index].iter().rev() {
                self.control_allows(transfer, stmt, &mut behind)?;
                self.data_allows(&rising, spared, &stmt.range)?;
                self.code_allows(id, stmt, block.closure.is_some(), &mut parameters)?;
            }
            let condition = &facts.conditions[nest.arm.condition];
            // An item of the arm may be what a name in the directive means.
            if condition.guards.is_err() || !within(&facts.items, &nest.block.range).is_empty() {
                return Err(Reason::Condition.at(condition.span));
            }
            self.data_allows(&rising, spared, &condition.range)?;
            rising.push(&condition.range);
        }
        for index in earlier.rev() {
            let stmt = &block.stmts[index];
            self.control_allows(transfer, stmt, &mut behind)?;
            self.data_allows(&rising, spared, &stmt.range)?;
            self.code_allows(id, stmt, block.closure.is_some(), &mut parameters)?;
            perches.extend(self.work_in(stmt).map(|above| Perch {
                index,
                id,
                above,
                replaces,
                arms: nests.iter().map(|nest| nest.arm).collect(),
                parameters: parameters.clone(),
                behind: behind.clone(),
            }));
        }
        Ok(())
    }

    /// The send that has risen with the very buffer of the receive `id`, as in a shift round a ring.
    /// Its peer's message is as early, which makes a copy worth while.
    fn replaced_by(&self, id: TransferId, perches: &[Perch]) -> Option<TransferId> {
        let transfers = &self.facts.transfers;
        let ([claim], Family::Recv) = (&transfers[id].claims[..], transfers[id].family()) else {
            return None;
        };
        let cuts = claim.path.subscripts().flat_map(|it| &it.cuts);
        let is_known = cuts.flat_map(Cut::terms).all(|term| *term != Term::Unknown);
        let is_it = |&other: &TransferId| {
            let send = &transfers[other];
            send.family() == Family::Send
                && send.claims.first().is_some_and(|it| it.path == claim.path)
        };
        let mut risen = perches
            .iter()
            .rev()
            .take(REACH * REACH)
            .map(|perch| perch.id);
        risen
            .find(is_it)
            .filter(|_| is_known && self.form(id) == Form::Borrowed)
    }

    /// Where a statement takes time. A receive that blocks does.
    fn work_in(&self, stmt: &Stmt) -> Option<Span> {
        let facts = self.facts;
        match stmt.shape {
            Shape::Transfer(id) => {
                (self.form(id) == Form::InPlace).then_some(facts.transfers[id].directive.span)
            }
            _ => facts.first_work(&stmt.range),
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
        let others = facts.transfers_in(range);
        let is_plain = matches!(stmt.shape, Shape::Transfer(_) | Shape::Branch { .. });
        if !is_plain || others.len() > REACH {
            return Err(stop);
        }
        for id in others {
            // A collective or a token may be what keeps two rounds of messages apart.
            let other = &facts.transfers[id];
            if other.is_token || !is_message(other) {
                return Err(Reason::Directive.at(other.directive.span));
            }
            let tag = |it: &Transfer| it.directive.key(Key::Tag).map_or(Some(0), integer);
            let tags_differ = matches!((tag(transfer), tag(other)), (Some(a), Some(b)) if a != b);
            if other.family() == transfer.family() && !tags_differ {
                behind.push(id);
            }
        }
        Ok(())
    }

    /// Whether the code in `rising` does the same before `range` as after it. Of the buffer of
    /// `spared`, only the length is needed early.
    fn data_allows(
        &self,
        rising: &[&Range<Pos>],
        spared: Option<TransferId>,
        range: &Range<Pos>,
    ) -> Result<(), Stop> {
        let facts = self.facts;
        let used = |access: &Access| Reason::Used(facts.describe(&access.path)).at(access.span);
        for ours in rising.iter().flat_map(|code| facts.accesses_in(code)) {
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
            let is_write =
                ours.mode == Mode::Write && (spared.is_none() || ours.buffer_of != spared);
            let conflicts = |theirs: &&Access| {
                let is_copy = is_number && theirs.mode == Mode::Value && theirs.path == *path;
                (is_write || writes(theirs, path) && !is_copy) && !theirs.path.is_beside(path)
            };
            if let Some(theirs) = facts.accesses_to(root, range).find(conflicts) {
                return Err(used(theirs));
            }
            let which = if is_write {
                Borrowers::All
            } else {
                Borrowers::Unique
            };
            // Behind a `Deref`, a borrow of any field is a borrow of them all.
            if let Some(theirs) = facts.use_of_borrower(&Path::whole(root), which, range) {
                return Err(used(theirs));
            }
        }
        Ok(())
    }

    /// Nothing in `stmt` may reach the communicator of `id`: no call, and no operator, iterator or
    /// drop. Adds the parameters that decide whether it can.
    fn code_allows(
        &self,
        id: TransferId,
        stmt: &Stmt,
        in_closure: bool,
        parameters: &mut Vec<Path>,
    ) -> Result<(), Stop> {
        let facts = self.facts;
        let subjects: Vec<_> = facts
            .transfers_in(&stmt.range)
            .filter_map(|it| facts.transfers[it].subject_at)
            .collect();
        for access in facts.accesses_in(&stmt.range) {
            // A guard makes sure that this is the real one, whose `rank` and `size` only tell.
            let is_ours = Some(&access.path) == facts.subject_of(id);
            let is_harmless =
                is_ours && (access.mode == Mode::Length || subjects.contains(&access.at));
            let is_inner = facts.locals[access.path.root].declared >= stmt.range.start;
            if is_harmless
                || is_inner
                || subjects.contains(&access.at) && !facts.has_work(&stmt.range)
            {
                continue;
            }
            match facts.reach(&access.path) {
                _ if access.purpose == Purpose::Formula => {}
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
            let mut leaders = perch.behind.iter().chain(&perch.replaces);
            let blocker = leaders.find(|id| !is_hoisted(id)).copied();
            if let Some(other) = blocker.or_else(|| self.needed_by(perch, state)) {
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
                at: stmt.range.start,
                replaces: perch.replaces,
                arms: perch.arms.clone(),
                probes: perch.parameters.iter().map(probe).collect(),
                behind: perch.behind.clone(),
            });
            self.act(Site::Before(stmt), Action::Hoist(perch.id));
            if perch.replaces.is_some() {
                continue;
            }
            self.start(perch.id, stmt, state);
            for pending in state.pending.iter_mut().filter(|it| it.id == perch.id) {
                pending.is_ahead = true;
                self.give_slot(perch.id);
            }
        }
    }

    /// A transfer in flight that would have to complete for one to start at `perch`.
    fn needed_by(&mut self, perch: &Perch, state: &mut State) -> Option<TransferId> {
        let facts = self.facts;
        let conditions = perch
            .arms
            .iter()
            .map(|arm| &facts.conditions[arm.condition].range);
        let rising: Vec<_> = conditions
            .chain([&facts.transfers[perch.id].range])
            .collect();
        let mut pending = state.pending.clone().into_iter().map(|it| it.id);
        pending.find(|&other| {
            if perch.replaces.is_some() && facts.transfers[other].family() == Family::Send {
                return false;
            }
            rising.iter().any(|range| {
                let contact = self.contact(other, range);
                facts.transfers[other].is_token
                    || contact.touches_container()
                    || self.siblings(other, &contact, range, state).is_err()
            })
        })
    }
}
