//! Loops: strips and polls for those that compute, lists for those that issue transfers.

use super::contact::writes;
use super::pass::{BlockKind, Boundary, Pass, Pending, Site, State};
use super::waits::{Parts, Tester};
use super::{Form, Idle, Input, Polling, Reason};
use crate::analyze::{
    Access, Block, Class, Cut, Kind, Link, Loop, LoopStyle, Mode, Origin, Path, Shape, Step, Stmt,
    Tail, Term, TransferId, within,
};
use crate::syntax::Family;

/// A function with more loops than this is slow to check with strips round each.
const MANY_LOOPS: usize = 12;

impl<'a> Pass<'a> {
    pub fn repetition(&mut self, stmt: &'a Stmt, it: &'a Loop, state: &mut State, tail: Tail) {
        if self.facts.has_directives(&it.body.range) {
            self.schedule
                .idle
                .extend(it.says_any_order.then_some((it.span, Idle::HasDirectives)));
            self.communicating(stmt, it, state, tail);
        } else {
            self.computing(stmt, it, state, tail);
        }
        self.regions(stmt, state);
    }

    /// A loop with no directives runs whole, in strips, or as a kernel.
    fn computing(&mut self, stmt: &'a Stmt, it: &'a Loop, state: &mut State, tail: Tail) {
        let (facts, site) = (self.facts, Site::Before(stmt));
        let receives: Vec<_> = (state.pending.iter().map(|it| it.id))
            .filter(|&id| facts.transfers[id].family() != Family::Send)
            .collect();
        let is_passed = self
            .open
            .as_ref()
            .is_some_and(|open| open.stmt.anchor != stmt.anchor);
        if tail == Tail::Unit {
            self.watch(stmt, it, state);
        }
        let kernel = if let Some(open) = self.close_at_kernel(stmt) {
            let mut tester = Tester::Known(&open.containers);
            self.schedule.kernels[open.kernel].checks =
                self.clear_with(&stmt.range, Parts::Checked, &mut tester, state, site);
            Ok(open.kernel)
        } else if let Some(kernel) = self
            .open
            .as_ref()
            .filter(|_| !is_passed)
            .map(|it| it.kernel)
        {
            self.clear(&stmt.range, Parts::Refused, state, site);
            Ok(kernel)
        } else if tail != Tail::Unit || is_passed || receives.is_empty() {
            self.clear(
                &stmt.range,
                if tail == Tail::Unit {
                    Parts::Checked
                } else {
                    Parts::Refused
                },
                state,
                site,
            );
            Err(Idle::NothingPending)
        } else {
            self.kernel(stmt, it, state)
        };
        self.leave(&stmt.range, state, site);
        self.flush_for(&stmt.range, state, site);
        kernel
            .iter()
            .for_each(|&kernel| self.explain_checks(kernel));
        let Err(why) = kernel else {
            let leaves = (it.says_any_order && it.exits_early).then_some((it.span, Idle::Leaves));
            return self
                .schedule
                .idle
                .extend(self.refused.take().into_iter().chain(leaves));
        };
        let waited = receives.into_iter().find(|&id| !state.holds(id));
        let why = match (why, waited) {
            _ if it.exits_early => Idle::Leaves,
            (Idle::NothingPending, Some(id)) => Idle::Waited(facts.transfers[id].directive.span),
            (why, _) => why,
        };
        self.schedule
            .idle
            .extend(it.says_any_order.then_some((it.span, why)));
        let polls = self.options.poll && self.is_in_window(state, stmt.range.start) && !is_passed;
        if polls && !it.is_tiny && it.style != LoopStyle::Each {
            let exits = within(&facts.exits, &it.body.range)
                .iter()
                .map(|exit| &exit.what);
            let breaks = exits.filter(|exit| exit.is_break && exit.target == it.repeats_from);
            let polling = Polling {
                breaks: breaks
                    .filter_map(|exit| exit.anchor)
                    .filter(|_| it.style != LoopStyle::Open)
                    .collect(),
                span: it.span,
                style: it.style,
                is_tight: !facts.has_work(&it.body.range),
                is_apart: self.goes_apart(stmt, it),
            };
            self.schedule.loops.insert(it.anchor, polling);
        }
    }

    /// Makes a kernel of a loop whose iterations need different receives, and returns its number.
    fn kernel(&mut self, stmt: &'a Stmt, it: &'a Loop, state: &mut State) -> Result<usize, Idle> {
        let (site, mut builder) = (Site::Before(stmt), self.builder(&stmt.range, state));
        let header = stmt.range.start..it.repeats_from;
        // A value that is kept may borrow for the whole loop, and then no wait can go between its strips.
        let is_borrowed = |id| {
            let contact = self.contact(id, &header);
            contact
                .parts
                .iter()
                .chain(&contact.misses)
                .any(|it| it.mode != Mode::Length)
        };
        let cuts = self.cuts(stmt, it, &mut builder);
        let Some(cuts) = cuts.filter(|cuts| {
            !cuts.keeps_source || !state.pending.iter().any(|it| is_borrowed(it.id))
        }) else {
            let before = state.pending.len();
            let tested = self.schedule.before.get(&stmt.anchor).map_or(0, Vec::len);
            self.clear(&stmt.range, Parts::Checked, state, site);
            let is_tested = before == state.pending.len()
                && tested < self.schedule.before.get(&stmt.anchor).map_or(0, Vec::len);
            return Err(if is_tested {
                Idle::Uncounted
            } else {
                Idle::NothingPending
            });
        };
        let checks = self.clear_with(
            &stmt.range,
            Parts::Checked,
            &mut Tester::Builder(&mut builder),
            state,
            site,
        );
        if checks.is_empty() {
            return Err(Idle::NothingPending);
        }
        let starts = cuts.starts();
        if !builder.varies_with(&starts) {
            self.test(builder, checks, state, site);
            return Err(Idle::Uniform);
        }
        let kernel = self.add_kernel(stmt, it, cuts, builder);
        // A question about a struct's type would have a closure capture all of it.
        let asks = |id: TransferId| self.schedule.placements[id].choice.forks > 0;
        let mut inputs = self.schedule.kernels[kernel].footprint.inputs.iter();
        let has_questions =
            checks.iter().any(|it| asks(it.0)) || inputs.any(|it| matches!(it, Input::Test(..)));
        self.schedule.kernels[kernel].is_apart = !has_questions && self.goes_apart(stmt, it);
        let footprint = &self.schedule.kernels[kernel].footprint;
        if checks.iter().any(|it| footprint.is_indirect(it.1, &starts)) {
            self.schedule.kernels[kernel].outline =
                self.outline(stmt, it).filter(|it| !it.captures);
        }
        self.schedule.kernels[kernel].checks = checks;
        Ok(kernel)
    }

    /// Whether the strips of a loop go into a closure. The borrow checker's time grows with a
    /// function's size times its loops, and a closure is checked on its own.
    fn goes_apart(&self, stmt: &Stmt, it: &Loop) -> bool {
        self.facts.loops.len() > MANY_LOOPS && self.fits_a_closure(stmt, it)
    }

    pub fn fits_a_closure(&self, stmt: &Stmt, it: &Loop) -> bool {
        let (facts, range) = (self.facts, &stmt.range);
        let is_outer = |it: &&Access| facts.locals[it.path.root].declared < range.start;
        // A closure cannot capture a variable that has no value, or give back one that it has taken.
        let is_replaced = |access: &Access| {
            let local = &facts.locals[access.path.root];
            let is_taken = |it: &Access| {
                it.mode == Mode::Value && !it.path.is_indexed() && !it.path.is_beside(&access.path)
            };
            let is_assigned = access.mode == Mode::Write
                && !access.path.is_indexed()
                && !facts.is_behind_reference(&access.path);
            local.origin == Origin::Deferred
                || is_assigned
                    && local.class != Class::NUMBER
                    && (!access.needs_value
                        || facts.accesses_to(access.path.root, range).any(is_taken))
                || is_assigned && !access.path.steps.is_empty()
        };
        // It would take for good what the loop moves only on its way out.
        let may_be_moved = |it: &Access| {
            it.mode == Mode::Value
                && it.may_write()
                && facts.may_move(it)
                && !matches!(
                    facts.locals[it.path.root].class.kind,
                    Kind::Copy | Kind::Shared | Kind::Unique
                )
        };
        let mut used = facts.accesses_in(&it.body.range).iter().filter(is_outer);
        let takes = it.exits_early && used.any(may_be_moved);
        !takes
            && !self.in_closure()
            && it.style != LoopStyle::Open
            && within(&facts.fences, range).is_empty()
            && within(&facts.unseen, range).is_empty()
            && within(&facts.exits, range)
                .iter()
                .all(|exit| exit.what.target >= it.repeats_from)
            && !facts
                .accesses_in(range)
                .iter()
                .filter(is_outer)
                .any(is_replaced)
    }

    /// Says where in `kernel` its receives wait.
    fn explain_checks(&mut self, kernel: usize) {
        let it = &self.schedule.kernels[kernel];
        let crossing = it
            .checks
            .iter()
            .find_map(|&(id, container)| self.crossing(it, id, container));
        let reason = match crossing {
            Some(inner) => Reason::Crossed(inner.start().line),
            None => Reason::Strip {
                any_order: it.is_unordered,
            },
        };
        for &(id, _) in &it.checks {
            let waits = &mut self.schedule.placements[id].waits;
            waits.pop();
            waits.push(reason.clone().at(it.span));
        }
        let why = crossing
            .filter(|_| it.is_unordered)
            .map(|inner| (it.span, Idle::Crosses(inner)));
        self.schedule.idle.extend(why);
        self.schedule.kernels[kernel].is_crossed = crossing.is_some();
    }

    /// Has the loop of `body` poll, if it is one that only computes.
    pub fn poll_in_expression(&mut self, body: &Block) -> bool {
        let may_poll = self.options.poll && !self.facts.has_directives(&body.range);
        let Some((anchor, span)) = body.repeats.filter(|_| may_poll) else {
            return false;
        };
        let polling = Polling {
            span,
            style: LoopStyle::Open,
            is_tight: !self.facts.has_work(&body.range),
            is_apart: false,
            breaks: Vec::new(),
        };
        self.schedule.loops.insert(anchor, polling);
        true
    }

    /// A loop with directives has windows inside, and what is in flight outside passes through them.
    fn communicating(&mut self, stmt: &'a Stmt, it: &'a Loop, state: &mut State, tail: Tail) {
        let (facts, site) = (self.facts, Site::Before(stmt));
        let header = stmt.range.start..it.body.range.start;
        self.clear(&stmt.range, Parts::Inside(it.body.range.start), state, site);
        let is_quiet = within(&facts.calls, &(it.repeats_from..header.end)).is_empty()
            && self.only_issues(&it.body);
        if !is_quiet
            || !within(&facts.calls, &header).is_empty()
            || !within(&facts.exits, &header).is_empty()
        {
            self.flush(state, site);
        }
        let outer = (self.innermost_loop, self.quiet_loop, self.outermost_end);
        self.outermost_end = self.outermost_end.max(stmt.range.end);
        self.innermost_loop = it.repeats_from;
        self.quiet_loop = self
            .quiet_loop
            .or(Some(it.repeats_from))
            .filter(|_| is_quiet);

        // What an earlier iteration may have left in flight.
        for id in facts.transfers_in(&it.body.range) {
            let choice = &self.schedule.placements[id].choice;
            state.is_unflushed |= is_quiet;
            if choice.form == Form::Copied {
                state.add_copy(id);
            }
            if choice.form != Form::Copied
                && choice.outlasts.is_some_and(|from| from <= it.repeats_from)
            {
                state.add(Pending {
                    is_just_carried: choice.is_carried && choice.outlasts == Some(it.repeats_from),
                    ..Pending::new(id)
                });
            }
        }
        if it.style == LoopStyle::Open {
            for pending in state.pending.clone() {
                let contact = self.contact(pending.id, &header);
                if self.siblings(pending.id, &contact, &header, state).is_err() {
                    self.stop_outlasting(pending.id);
                }
            }
        }
        self.leave(&header, state, site);

        let mut inside = state.clone();
        let boundary = Boundary {
            scope: stmt.range.start,
            seal: None,
            kind: BlockKind::Body {
                of: stmt,
                may_outlast: tail == Tail::Unit,
            },
        };
        self.block(&it.body, &mut inside, &boundary);
        // What no longer reaches the next iteration would meet there transfers that it has never met.
        for id in facts.transfers_in(&it.body.range) {
            let choice = &self.schedule.placements[id].choice;
            let is_carried = choice.is_carried && choice.outlasts == Some(it.repeats_from);
            if is_carried && self.is_settled && !inside.holds(id) {
                self.stop_outlasting(id);
            }
        }
        state.merge(&inside);
        state
            .pending
            .iter_mut()
            .for_each(|it| it.is_just_carried = false);
        state
            .pending
            .retain(|it| self.schedule.placements[it.id].choice.form != Form::Copied);
        if !is_quiet {
            state.time_passes();
        }
        (self.innermost_loop, self.quiet_loop, self.outermost_end) = outer;
    }

    /// Whether nothing that takes time runs between the directives of `block`.
    fn only_issues(&self, block: &Block) -> bool {
        let facts = self.facts;
        block.stmts.iter().all(|stmt| match &stmt.shape {
            Shape::Transfer(_) => true,
            Shape::Simple => !facts.has_work(&stmt.range),
            Shape::Branch { arms, .. } => {
                let test =
                    stmt.range.start..arms.first().map_or(stmt.range.end, |arm| arm.range.start);
                !facts.has_work(&test) && arms.iter().all(|arm| self.only_issues(arm))
            }
            Shape::Loop(it) => {
                let header = stmt.range.start..it.body.range.start;
                facts.has_directives(&it.body.range)
                    && within(&facts.calls, &header).is_empty()
                    && self.only_issues(&it.body)
            }
        })
    }

    /// Whether the iterations of a loop start different transfers here, rather than one exchange
    /// over and over, which must not pile up.
    pub fn is_one_of_many(&self, id: TransferId, stmt: &Stmt) -> bool {
        let (facts, transfer) = (self.facts, &self.facts.transfers[id]);
        let varies = |path: &Path| {
            stmt.range.contains(&facts.locals[path.root].declared)
                || facts.changes(path, true, &stmt.range).is_some()
        };
        let is_item = |path: &Path| facts.locals[path.root].origin == Origin::Item && varies(path);
        let is_send = |id: TransferId| facts.transfers[id].family() == Family::Send;
        transfer.selectors.iter().any(varies)
            || transfer.claims.iter().any(|claim| is_item(&claim.path))
            || self.quiet_loop.is_some() && facts.transfers_in(&stmt.range).all(is_send)
    }

    /// Lets a transfer stay in flight through the later iterations of a loop, if it can.
    pub fn outlast(&mut self, id: TransferId, stmt: &Stmt) -> bool {
        let (facts, transfer, from) = (self.facts, &self.facts.transfers[id], self.innermost_loop);
        let choice = &self.schedule.placements[id].choice;
        let ([claim], Family::Send | Family::Recv) = (&transfer.claims[..], transfer.family())
        else {
            return false;
        };
        let root = &facts.locals[claim.path.root];
        let is_item = root.declared > from;
        let repeated = from..stmt.range.end;
        let mut uses = facts.accesses_to(claim.path.root, &repeated);
        let is_used = !is_item
            && uses.any(|access| {
                let conflicts =
                    claim.writes() && access.mode != Mode::Length || writes(access, &claim.path);
                access.buffer_of.is_none() && conflicts && !access.path.is_beside(&claim.path)
            });
        // An inner loop that takes its items anew in each iteration would lend the same ones twice.
        let is_lent_again = is_item
            && claim.ancestors.iter().any(|loan| {
                let headers = from..root.declared;
                let mut uses = facts.accesses_to(loan.place.root, &headers);
                facts.locals[loan.place.root].declared < from
                    && uses.any(|access| {
                        (loan.link == Link::Unique || writes(access, &loan.place))
                            && !access.path.is_beside(&loan.place)
                    })
            });
        let is_shadowed = !is_item && facts.namesake(claim.path.root, &repeated).is_some();
        let is_fenced = !within(&facts.fences, &repeated).is_empty();
        if !choice.may_outlast
            || choice.is_carried
            || is_used
            || is_lent_again
            || is_shadowed
            || is_fenced
            || !self.is_one_of_many(id, stmt)
        {
            return false;
        }
        let is_known = choice.outlasts.is_some_and(|outer| outer <= from);
        // One `&mut` of a container excludes the next, so receives into it are staged.
        let why = Reason::Repeated.at(transfer.directive.span);
        if claim.writes() && !is_item && !self.copy(id, &mut State::default(), &why) {
            return false;
        }
        if !is_known {
            self.revise(id).outlasts = Some(from);
        }
        true
    }

    pub fn stop_outlasting(&mut self, id: TransferId) {
        if self.schedule.placements[id].choice.may_outlast {
            let choice = self.revise(id);
            (choice.may_outlast, choice.outlasts) = (false, None);
            (choice.is_carried, choice.copies_input) = (false, false);
        }
    }

    /// Whether every subscript of its buffer that another step follows is visibly a number. rustc
    /// must know their types at the first wait that it meets.
    pub fn has_plain_subscripts(&self, id: TransferId) -> bool {
        let steps = &self.facts.transfers[id].buffer().path.steps;
        steps.iter().rev().skip(1).all(|step| match step {
            Step::Field(_) => true,
            Step::Index(it) => {
                it.descends()
                    && match &it.cuts[0] {
                        Cut::At(Term::Variable(path)) => {
                            path.steps.is_empty()
                                && self.facts.locals[path.root].class == Class::NUMBER
                        }
                        cut => matches!(cut, Cut::At(Term::Literal(_) | Term::Binary(..))),
                    }
            }
        })
    }
}
