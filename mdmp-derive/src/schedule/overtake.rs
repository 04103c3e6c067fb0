//! Lets a kernel's interior change places with the exchange before it or after it.
//!
//! Packing, unpacking and later stages of an exchange wait for messages, in statements of their own.
//! Those statements stay where they are. Iterations that have nothing to do with them run in place
//! of their waits: early if the kernel follows them, and late if it comes first. That is sound only
//! for statements that run none of the program's own code, which tests of types make sure of.

use std::ops::Range;

use super::commute::{Commuting, Prelude};
use super::footprint::{Base, Container, ContainerId, Footprint, Test};
use super::pass::{Pass, Site, State};
use super::waits::{Parts, Tester};
use super::{Action, Form, Idle};
use crate::analyze::{
    Access, Anchor, Block, Borrowers, Loop, Mode, Path, Pos, Shape, Stmt, Tail, TransferId, within,
};
use crate::syntax::Family;

/// The most statements that a kernel changes places with.
const REACH: usize = 48;
/// The most waits that it runs in place of. Each takes a copy of its code.
const COPIES: usize = 6;
/// How often the search for its first statement may fail.
const ATTEMPTS: usize = 4;

pub struct Overtaking {
    /// That of the statements. Its last operation says whether they may be passed.
    pub footprint: Footprint,
    /// The staged receives that are pending before the first of them.
    pub pending: Vec<(TransferId, ContainerId)>,
    /// The `let`s among them that the kernel needs, and that move above them all.
    pub moved: Vec<Anchor>,
    /// Those that are evaluated again before each early part.
    pub repeated: Vec<Anchor>,
    /// Whether the kernel comes first.
    pub is_trailing: bool,
    /// The sends and receives that iterations pass, one for each communicator.
    pub passed: Vec<TransferId>,
    /// The transfers that iterations hide.
    pub hidden: Vec<TransferId>,
}

/// A kernel whose iterations may run in place of the waits that the pass comes to.
pub(super) struct Open<'a> {
    pub kernel: usize,
    pub stmt: &'a Stmt,
    pub containers: Vec<(Container, ContainerId)>,
    /// The statements that it changes places with, and the index of the first after them.
    span: Range<Pos>,
    end: usize,
    /// Where it was opened.
    first: &'a Stmt,
    /// What must hold of types for it to pass a directive, if it can at all.
    gates: Option<Vec<(Test, Base)>>,
    /// A transfer has started since it last ran.
    pub has_news: bool,
    copies: usize,
    refused: Option<(proc_macro2::Span, Idle)>,
}

impl<'a> Pass<'a> {
    /// The loop of `stmt`, if it is one whose iterations may run anywhere.
    fn free_kernel(&self, stmt: &'a Stmt) -> Option<&'a Loop> {
        let (facts, Shape::Loop(it)) = (self.facts, &stmt.shape) else {
            return None;
        };
        let is_readable = within(&facts.fences, &stmt.range).is_empty()
            && within(&facts.items, &stmt.range).is_empty();
        let is_repeatable = it.header.as_ref().is_some_and(|it| it.is_repeatable);
        (it.is_unordered() && is_repeatable && is_readable && !facts.has_directives(&stmt.range))
            .then_some(it)
    }

    /// Whether `stmt` does nothing but move data, if its types are the standard ones.
    fn only_moves_data(&self, stmt: &Stmt) -> bool {
        let (facts, range) = (self.facts, &stmt.range);
        let is_message = |id: TransferId| {
            let transfer = &facts.transfers[id];
            let is_moving = matches!(
                transfer.family(),
                Family::Send | Family::Recv | Family::Exchange
            );
            is_moving && !transfer.is_token && !transfer.directive.form.is_one_sided()
        };
        within(&facts.foreign, range).is_empty()
            && within(&facts.fences, range).is_empty()
            && within(&facts.items, range).is_empty()
            && within(&facts.exits, range)
                .iter()
                .all(|exit| exit.what.target > range.start)
            && !facts.has_any_order(range)
            && !stmt.diverges
            && facts.transfers_in(range).all(is_message)
    }

    /// The indices of the statements from `index` on that only move data, and are not the block's value.
    fn moving_run(&self, block: &Block, index: usize) -> Range<usize> {
        let usable = block.stmts.len() - usize::from(block.tail != Tail::Unit);
        let run = block.stmts[index.min(usable)..usable].iter().take(REACH);
        index..index + run.take_while(|it| self.only_moves_data(it)).count()
    }

    /// Before the statement `index`, begins to run a later kernel early, if that may pay.
    pub fn open_for_later_kernel(
        &mut self,
        block: &'a Block,
        index: usize,
        state: &State,
        attempts: &mut (usize, usize),
    ) {
        let (facts, first) = (self.facts, &block.stmts[index]);
        if self.open.is_some() || !facts.has_directives(&first.range) && state.pending.is_empty() {
            return;
        }
        let run = self.moving_run(block, index);
        let is_last_value = run.end + 1 == block.stmts.len() && block.tail != Tail::Unit;
        let Some(stmt) = block
            .stmts
            .get(run.end)
            .filter(|_| !run.is_empty() && !is_last_value)
        else {
            return;
        };
        let span = first.range.start..stmt.range.start;
        *attempts = (
            run.end,
            if attempts.0 == run.end {
                attempts.1 + 1
            } else {
                1
            },
        );
        if let Some(it) = self
            .free_kernel(stmt)
            .filter(|_| attempts.1 <= ATTEMPTS && self.may_wait_in(&span, state))
            && let Some(prelude) = self.prelude(&block.stmts[run.clone()], stmt, state)
        {
            self.open(stmt, it, (span, run.end), first, prelude, state);
        }
    }

    /// Whether something in `span` uses what a receive is pending for.
    fn may_wait_in(&self, span: &Range<Pos>, state: &State) -> bool {
        let facts = self.facts;
        let pending = state.pending.iter().map(|it| it.id);
        pending.chain(facts.transfers_in(span)).any(|id| {
            let transfer = &facts.transfers[id];
            let later = transfer.range.end.clamp(span.start, span.end);
            let later = if span.contains(&transfer.range.start) {
                later..span.end
            } else {
                span.clone()
            };
            let is_receive = |other: TransferId| facts.transfers[other].family() == Family::Recv;
            transfer
                .claims
                .iter()
                .filter(|claim| claim.writes())
                .any(|claim| {
                    let mut uses = facts.accesses_to(claim.path.root, &later);
                    uses.any(|it| {
                        it.mode != Mode::Length
                            && !it.path.is_beside(&claim.path)
                            && !it.buffer_of.is_some_and(is_receive)
                    })
                })
        })
    }

    /// Before the kernel at `index`, which needs no receive, puts off its interior, if an exchange of
    /// what it writes follows.
    pub fn open_for_later_exchange(&mut self, block: &'a Block, index: usize, state: &State) {
        let (facts, stmt) = (self.facts, &block.stmts[index]);
        let Some(it) = self
            .free_kernel(stmt)
            .filter(|_| self.open.is_none() && self.options.hoist)
        else {
            return;
        };
        let run = self.moving_run(block, index + 1);
        let mut end = run.start;
        for at in run.clone() {
            let (range, before) = (
                &block.stmts[at].range,
                stmt.range.end..block.stmts[at].range.start,
            );
            let mut received = facts
                .transfers_in(&before)
                .flat_map(|id| &facts.transfers[id].claims);
            let unpacks = received.any(|claim| {
                claim.writes()
                    && facts
                        .accesses_to(claim.path.root, range)
                        .any(|it| !it.may_write() || it.path.is_indexed() && it.mode != Mode::Write)
            });
            end = if facts.has_directives(range) || unpacks && end == at {
                at + 1
            } else {
                end
            };
        }
        if end == run.start {
            return;
        }
        let span = stmt.range.end..block.stmts[end - 1].range.end;
        // A kernel that follows hides the same exchange, and needs it in any case.
        let next = block
            .stmts
            .get(run.end)
            .filter(|it| self.free_kernel(it).is_some());
        let is_written = |range: &Range<Pos>, path: &Path| {
            facts
                .accesses_to(path.root, range)
                .any(|it| it.may_write() && !it.path.is_beside(path))
        };
        let mut shared = facts
            .accesses_in(&span)
            .iter()
            .filter(|it| it.mode != Mode::Length && is_written(&stmt.range, &it.path));
        let Some(shared) =
            shared.find(|it| it.path.is_indexed() || it.heirs.is_some() || it.buffer_of.is_some())
        else {
            return;
        };
        let is_hidden = next.is_some_and(|next| {
            facts
                .accesses_to(shared.path.root, &next.range)
                .any(|it| !it.path.is_beside(&shared.path))
        });
        let needs_one = state.pending.iter().any(|it| {
            facts.transfers[it.id].family() != Family::Send
                && self.contact(it.id, &stmt.range).touches_container()
        });
        if !is_hidden && !needs_one && self.can_follow(stmt, &span) && facts.has_directives(&span) {
            self.open(stmt, it, (span, end), stmt, Prelude::default(), state);
        }
    }

    /// Whether the kernel `stmt` can still name and borrow what it uses after the statements in `span`.
    fn can_follow(&self, stmt: &Stmt, span: &Range<Pos>) -> bool {
        let facts = self.facts;
        let is_out_of_reach = |it: &Access| {
            let (place, later) = (it.path.container(), span.end..Pos::MAX);
            let which = if it.may_write() {
                Borrowers::All
            } else {
                Borrowers::Unique
            };
            facts.namesake(place.root, span).is_some()
                || facts.is_lent_beyond(&place, span)
                    && facts.use_of_borrower(&place, which, &later).is_some()
        };
        let accesses = facts.accesses_in(&stmt.range).iter();
        let mut outer =
            accesses.filter(|it| facts.locals[it.path.root].declared < stmt.range.start);
        let mut names = within(&facts.outer_names, &stmt.range).iter();
        !outer.any(is_out_of_reach)
            && !names.any(|name| facts.declared_as(&name.what, span).is_some())
    }

    fn open(
        &mut self,
        stmt: &'a Stmt,
        it: &'a Loop,
        (span, end): (Range<Pos>, usize),
        first: &'a Stmt,
        prelude: Prelude,
        state: &State,
    ) {
        let is_trailing = stmt.range.start < span.start;
        let gates = self
            .keeps_out_of_messages(stmt, first.range.start)
            .filter(|_| self.options.hoist);
        let commuting = self.commuting(stmt, it, &span, &prelude, state);
        let Some(Commuting {
            cuts,
            kernel,
            statements,
            containers,
            pending,
        }) = commuting.filter(|_| gates.is_some() || !is_trailing)
        else {
            return;
        };
        let kernel = self.add_kernel(stmt, it, cuts, kernel);
        self.schedule.kernels[kernel].overtaking = Some(Overtaking {
            footprint: statements,
            pending,
            moved: prelude.moved,
            repeated: prelude.repeated,
            is_trailing,
            passed: Vec::new(),
            hidden: Vec::new(),
        });
        self.act(Site::Before(first), Action::Open(kernel));
        self.open = Some(Open {
            kernel,
            stmt,
            containers,
            span,
            end,
            first,
            gates,
            has_news: !state.pending.is_empty() && !is_trailing,
            copies: 0,
            refused: self.refused.take(),
        });
        if is_trailing {
            self.pass_directives(stmt.range.end);
        }
    }

    /// Lets the open kernel pass the directives of its span from `from` on, if it can.
    fn pass_directives(&mut self, from: Pos) -> Option<()> {
        let (facts, open) = (self.facts, self.open.as_ref()?);
        let later = facts.transfers_in(&(from..open.span.end));
        if later.is_empty() {
            return Some(());
        }
        let overtaking = self.schedule.kernels[open.kernel].overtaking.as_mut()?;
        for gate in open.gates.as_ref()? {
            let gates = &mut overtaking.footprint.gates;
            gates.extend((!gates.contains(gate)).then(|| gate.clone()));
        }
        let subject = |id: TransferId| {
            facts.subject_of(id).filter(|it| {
                !it.is_indexed() && facts.locals[it.root].declared < open.first.range.start
            })
        };
        for id in later
            .filter(|&id| facts.transfers[id].family() != Family::Exchange && subject(id).is_some())
        {
            let is_new = overtaking
                .passed
                .iter()
                .all(|&other| subject(other) != subject(id));
            overtaking.passed.extend(is_new.then_some(id));
        }
        Some(())
    }

    /// Has the open kernel run in place of a wait at `at`, if it can. Returns its number.
    pub fn run_meanwhile(&mut self, state: &mut State, at: Pos, is_certain: bool) -> Option<usize> {
        let facts = self.facts;
        let open = self.open.as_ref().filter(|it| {
            it.has_news && it.copies < COPIES && at >= it.span.start && at <= it.span.end
        })?;
        // A borrow that the statements have made of what they share with it may still be alive.
        let so_far = open.span.start..at;
        if open
            .containers
            .iter()
            .any(|(it, _)| facts.is_lent_beyond(&it.path, &so_far))
        {
            return None;
        }
        let (kernel, stmt, containers) = (open.kernel, open.stmt, open.containers.clone());
        let is_trailing = stmt.range.start < at;
        // In a loop, the directives above this point come after it too.
        let from = if self.innermost_loop > open.span.start {
            open.span.start
        } else {
            at
        };
        if !is_trailing
            && open.gates.is_none()
            && !facts.transfers_in(&(from..open.span.end)).is_empty()
        {
            return None;
        }
        for pending in state.pending.clone() {
            let contact = self.contact(pending.id, &stmt.range);
            let is_free = !self.is_entangled(&facts.transfers[pending.id], &stmt.range);
            let verdict = self.verdict(
                pending,
                contact,
                &stmt.range,
                Parts::Checked,
                &mut Tester::Known(&containers),
                state,
            );
            verdict.ok().filter(|_| is_free)?;
        }
        if !is_trailing {
            self.pass_directives(from)?;
        }
        let open = self.open.as_mut()?;
        (open.copies, open.has_news) = (open.copies + 1, !is_certain);
        let span = self.schedule.kernels[kernel].span;
        self.work(state, span);
        let hidden = state
            .pending
            .iter()
            .map(|it| it.id)
            .filter(|&id| facts.transfers[id].family() != Family::Send);
        let known = &mut self.schedule.kernels[kernel].overtaking.as_mut()?.hidden;
        known.extend(hidden.filter(|id| !known.contains(id)).collect::<Vec<_>>());
        Some(kernel)
    }

    /// Whether a send of `id` that tests the staged receive `other` is likely a later stage, which
    /// takes its corners from that. Rows that lie side by side are not.
    pub fn is_later_stage(&self, id: TransferId, other: TransferId) -> bool {
        let [ours, theirs] = [id, other].map(|it| &self.facts.transfers[it]);
        let fixed = |it: &crate::analyze::Transfer| {
            let cuts = it.buffer().path.subscripts().flat_map(|it| &it.cuts);
            let fixed = (0..)
                .zip(cuts)
                .filter(|(_, cut)| matches!(cut, crate::analyze::Cut::At(_)));
            fixed.map(|(axis, _)| axis).collect::<Vec<usize>>()
        };
        let is_scattered = theirs.family() == Family::Exchange
            || self.schedule.placements[other].choice.outlasts.is_some();
        ours.family() == Family::Send
            && !ours.claims.is_empty()
            && (is_scattered || fixed(ours) != fixed(theirs))
    }

    /// Takes the open kernel, if the statement `stmt` is the loop that it was opened for and it has
    /// run early. One that never has is forgotten.
    pub fn close_at_kernel(&mut self, stmt: &Stmt) -> Option<Open<'a>> {
        let open = self
            .open
            .take_if(|it| it.stmt.anchor == stmt.anchor && it.span.start < stmt.range.start)?;
        if open.copies > 0 {
            self.refused = open.refused.clone();
            return Some(open);
        }
        self.schedule.kernels[open.kernel].overtaking = None;
        let actions = self.schedule.before.entry(open.first.anchor).or_default();
        actions.retain(|it| !matches!(it, Action::Open(_)));
        None
    }

    /// After the statement `index`, runs what is left of a kernel that has put off its interior.
    pub fn close_after_exchange(&mut self, block: &'a Block, index: usize, state: &mut State) {
        let is_last = |it: &mut Open| {
            it.end == index + 1
                && it.stmt.range.start < it.span.start
                && block.range.contains(&it.stmt.range.start)
                && block.stmts[index].range.end == it.span.end
        };
        let Some(open) = self.open.take_if(is_last) else {
            return;
        };
        let site = block
            .stmts
            .get(index + 1)
            .map_or(Site::End(block), Site::Before);
        let range = &open.stmt.range;
        let checks = self.clear_with(
            range,
            Parts::Checked,
            &mut Tester::Known(&open.containers),
            state,
            site,
        );
        // What it has put off touches none of them.
        checks
            .iter()
            .for_each(|&(id, _)| drop(self.schedule.placements[id].waits.pop()));
        self.flush(state, site);
        let span = self.schedule.kernels[open.kernel].span;
        self.work(state, span);
        let hidden = state.pending.iter().map(|it| it.id).filter(|&id| {
            self.form(id) != Form::Copied && self.facts.transfers[id].family() != Family::Send
        });
        let hidden: Vec<_> = hidden.collect();
        let kernel = &mut self.schedule.kernels[open.kernel];
        if let Some(overtaking) = &mut kernel.overtaking {
            overtaking.hidden.extend(
                hidden
                    .iter()
                    .filter(|id| !overtaking.hidden.contains(id))
                    .collect::<Vec<_>>(),
            );
        }
        self.schedule.idle.extend(open.refused);
        self.act(site, Action::Finish(open.kernel));
    }
}
