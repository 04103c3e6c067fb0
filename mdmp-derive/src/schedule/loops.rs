//! Loops: strips and polls for those that compute, lists for those that issue transfers.

use super::contact::writes;
use super::footprint::Builder;
use super::pass::{BlockKind, Boundary, Pass, Pending, Site, State};
use super::waits::Parts;
use super::{Action, Form, Polling, Reason};
use crate::analyze::{
    Block, Class, Cut, Link, Loop, LoopStyle, Mode, Origin, Path, Shape, Step, Stmt, Tail, Term,
    TransferId, within,
};
use crate::syntax::Family;

impl<'a> Pass<'a> {
    pub fn repetition(&mut self, stmt: &'a Stmt, it: &'a Loop, state: &mut State, tail: Tail) {
        if self.facts.has_directives(&it.body.range) {
            self.communicating(stmt, it, state, tail);
        } else {
            self.computing(stmt, it, state, tail);
        }
        self.regions(stmt, state);
    }

    /// A loop with no directives runs whole, or in strips.
    fn computing(&mut self, stmt: &'a Stmt, it: &'a Loop, state: &mut State, tail: Tail) {
        let (facts, site) = (self.facts, Site::Before(stmt));
        let first = it
            .counter
            .as_ref()
            .and_then(|counter| counter.start.as_ref());
        let start = first.map(|first| Builder::new(facts, &stmt.range, None).of_term(first));
        let parts = match &it.counter {
            _ if tail != Tail::Unit => Parts::Refused,
            Some(counter) if !matches!(start, Some(None)) => {
                Parts::Counted(counter.local, it.repeats_from)
            }
            _ => Parts::Checked,
        };
        let mut checks = self.clear(&stmt.range, parts, state, site);
        for check in checks.extract_if(.., |check| !check.footprint.uses_counter) {
            self.act(site, Action::WaitIfTouched(check));
        }
        for &id in checks.iter().flat_map(|check| &check.transfers) {
            let stop = Reason::Strip {
                any_order: it.any_order,
            }
            .at(it.span);
            self.schedule.placements[id].waits.pop();
            self.schedule.placements[id].waits.push(stop);
        }
        self.leave(&stmt.range, state, site);
        self.flush_for(&stmt.range, state, site);
        let polls = self.options.poll && self.is_in_window(state) && !it.is_tiny;
        if polls || !checks.is_empty() {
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
                polls,
                is_tight: !facts.has_work(&it.body.range),
                any_order: it.any_order && !checks.is_empty(),
                start: start.flatten().filter(|_| !checks.is_empty()),
                checks,
            };
            self.schedule.loops.insert(it.anchor, polling);
        }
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
            polls: true,
            is_tight: !self.facts.has_work(&body.range),
            any_order: false,
            start: None,
            checks: Vec::new(),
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
        let outer = (self.innermost_loop, self.quiet_loop);
        self.innermost_loop = it.repeats_from;
        self.quiet_loop = self
            .quiet_loop
            .or(Some(it.repeats_from))
            .filter(|_| is_quiet);

        // What an earlier iteration may have left in flight.
        for id in facts.transfers_in(&it.body.range) {
            let choice = &self.schedule.placements[id].choice;
            state.is_unflushed |= is_quiet;
            state.has_copies |= choice.form == Form::Copied;
            if choice.form != Form::Copied
                && choice.outlasts.is_some_and(|from| from <= it.repeats_from)
            {
                state.add(Pending::new(id));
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
        state.merge(&inside);
        state
            .pending
            .retain(|it| self.schedule.placements[it.id].choice.form != Form::Copied);
        if !is_quiet {
            state.time_passes();
        }
        (self.innermost_loop, self.quiet_loop) = outer;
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
        }
    }

    /// Whether every subscript of its buffer that another step follows is visibly a number. rustc
    /// must know their types at the first wait that it meets.
    pub fn has_plain_subscripts(&self, id: TransferId) -> bool {
        let steps = &self.facts.transfers[id].claims[0].path.steps;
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
