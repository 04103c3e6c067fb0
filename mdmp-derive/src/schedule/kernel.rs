//! Kernels: nests of loops that are cut into pieces, so that those which need no message run first.

use std::collections::BTreeSet;
use std::ops::Range;

use proc_macro2::Span;

use super::footprint::{Base, Builder, ContainerId, Footprint, Node, Op, Test};
use super::pass::Pass;
use super::{Idle, Outline, Overtaking};
use crate::analyze::{
    Access, Anchor, Class, Cut, Header, Loop, LoopStyle, Mode, Operator, Pos, Purpose, Shape, Stmt,
    Style, Term, TransferId, within,
};

/// The deepest nest that the runtime cuts.
const LOOPS: usize = 3;

pub struct Kernel {
    /// Its outermost loop.
    pub anchor: Anchor,
    pub span: Span,
    pub footprint: Footprint,
    /// The loops that are cut, outermost first.
    pub cuts: Vec<CutLoop>,
    /// The outermost header is evaluated once, and not for each strip.
    pub keeps_source: bool,
    pub is_unordered: bool,
    pub is_parallel: bool,
    pub polls: bool,
    /// Its body has no loop and no call, so an iteration is cheap.
    pub is_tight: bool,
    /// Its `break`s, which must leave the loop over strips too.
    pub breaks: Vec<Anchor>,
    /// The staged receives that land before the first strip that needs them.
    pub checks: Vec<(TransferId, ContainerId)>,
    pub overtaking: Option<Overtaking>,
    /// A halo lies across an inner loop that is not cut, so no iteration can do without it.
    pub is_crossed: bool,
    /// It goes into a closure.
    pub is_apart: bool,
    pub outline: Option<Outline>,
    pub purity: Option<Purity>,
}

/// On these conditions a kernel has no effect but the writes in its footprint.
pub struct Purity {
    pub gates: Vec<(Test, Base)>,
    /// The operations after this one are for those writes alone.
    pub formulas: Node,
}

#[derive(Clone, Copy)]
pub struct CutLoop {
    pub span: Span,
    pub style: LoopStyle,
    /// Where it begins, and its position in the footprint.
    pub start: Pos,
    pub position: Node,
}

/// The loops of a kernel, before its footprint is complete.
pub(super) struct Cuts {
    loops: Vec<CutLoop>,
    pub keeps_source: bool,
    /// Why the next loop inside is not cut, though it says `any_order`.
    refused: Option<(Span, Idle)>,
}

impl Kernel {
    /// Whether it has come to anything. If not, its loop stays as it is.
    pub fn is_used(&self) -> bool {
        self.overtaking.is_some() || !self.checks.is_empty()
    }

    /// The transfers that it is arranged round.
    pub fn hidden(&self) -> BTreeSet<TransferId> {
        let passed = self.overtaking.iter().flat_map(|it| &it.hidden);
        self.checks
            .iter()
            .map(|it| it.0)
            .chain(passed.copied())
            .collect()
    }

    pub fn start(&self) -> Pos {
        self.cuts[0].start
    }
}

impl Cuts {
    pub fn starts(&self) -> Vec<Pos> {
        self.loops.iter().map(|it| it.start).collect()
    }
}

impl<'a> Pass<'a> {
    /// Finds the loops of the nest `it` that can be cut, and makes their positions in `builder`.
    pub fn cuts(&self, stmt: &Stmt, it: &'a Loop, builder: &mut Builder<'a>) -> Option<Cuts> {
        let header = it.header.as_ref()?;
        // A `break` inside a macro's arguments could not be made to leave the loop over strips.
        let mut exits = within(&self.facts.exits, &it.body.range)
            .iter()
            .map(|it| &it.what);
        exits
            .all(|exit| exit.anchor.is_some() || exit.target > it.repeats_from)
            .then_some(())?;
        let always = builder.literal(1);
        // A borrow that only the header uses may end there, and the body may use what it borrowed.
        let mut read = self
            .facts
            .accesses_in(&(stmt.range.start..it.repeats_from))
            .iter()
            .map(|it| it.path.root);
        let is_spent = |root| {
            self.facts
                .accesses_to(root, &it.body.range)
                .next()
                .is_none()
                && self.uses_lender(root, it.repeats_from, &it.body.range)
        };
        let repeated = (!read.any(is_spent) && self.can_borrow_again(stmt, it))
            .then(|| repeated_position(header, always, builder));
        let position = repeated.flatten().or_else(|| {
            header.can_be_kept.then(|| builder.keep(header.start))?;
            builder.position(header.start, &header.len, always)
        })?;
        let cut = |it: &Loop, start, position| CutLoop {
            span: it.span,
            style: it.style,
            start,
            position,
        };
        let mut cuts = Cuts {
            loops: vec![cut(it, header.start, position)],
            keeps_source: repeated.flatten().is_none(),
            refused: None,
        };
        let mut outer = it;
        while let Some((inner, last, lets)) =
            innermost_statement(outer).filter(|(inner, ..)| inner.says_any_order)
        {
            let position = match &inner.header {
                _ if !outer.is_unordered() => Err(Idle::OuterInOrder),
                _ if inner.exits_early => Err(Idle::Leaves),
                _ if cuts.loops.len() == LOOPS => Err(Idle::TooDeep),
                Some(header)
                    if self.can_borrow_again(last, inner) && inner.style != LoopStyle::Each =>
                {
                    let before = outer.body.range.start..inner.repeats_from;
                    let is_pure = self
                        .can_repeat(lets, &before, last, &stmt.range, builder)
                        .ok_or(Idle::NotAlone);
                    is_pure.and_then(|it| {
                        repeated_position(header, Some(it), builder).ok_or(Idle::Uncounted)
                    })
                }
                _ => Err(Idle::Uncounted),
            };
            match (position, &inner.header) {
                (Ok(position), Some(header)) => cuts.loops.push(cut(inner, header.start, position)),
                (position, _) => {
                    cuts.refused = position.err().map(|why| (inner.span, why));
                    break;
                }
            }
            outer = inner;
        }
        Some(cuts)
    }

    /// Whether the header of a loop can be evaluated again: no `&mut` that it yields is kept.
    fn can_borrow_again(&self, stmt: &Stmt, it: &Loop) -> bool {
        let header = self.facts.accesses_in(&(stmt.range.start..it.repeats_from));
        let mut lent = header.iter().filter(|it| it.may_write());
        it.header.as_ref().is_some_and(|it| it.is_repeatable)
            && !lent.any(|it| self.facts.escapes(&it.path.container(), &stmt.range))
    }

    /// A condition under which the `lets` in front of the inner loop `last`, and its header, can be
    /// evaluated again for each of its pieces. Those lie in `before`, and all in the nest `whole`.
    fn can_repeat(
        &self,
        lets: &[Stmt],
        before: &Range<Pos>,
        last: &Stmt,
        whole: &Range<Pos>,
        builder: &mut Builder<'a>,
    ) -> Option<Node> {
        let facts = self.facts;
        let is_fixed = |it: &Stmt| {
            it.binding
                .as_ref()
                .is_some_and(|it| it.locals.clone().all(|local| !facts.locals[local].is_mut))
        };
        let is_plain =
            within(&facts.foreign, before).is_empty() && within(&facts.exits, before).is_empty();
        (is_plain && lets.iter().all(is_fixed)).then_some(())?;
        let mut conditions = Vec::new();
        let lets = before.start..last.range.start;
        for event in within(&facts.unnamed, &lets) {
            conditions.push(match &event.what {
                Term::Constant(name) => builder.test(Test::IsInert, Base::Constant(name.clone())),
                formula => builder.is_number(formula),
            });
        }
        // The header's own length is known only if all that it reads is standard, and stays so.
        for access in facts.accesses_in(&lets) {
            conditions.push(self.is_repeatable(access, whole, builder));
        }
        let all = builder.literal(1);
        conditions
            .into_iter()
            .fold(all, |all, it| builder.binary(Operator::Given, all, it))
    }

    fn is_repeatable(
        &self,
        access: &Access,
        whole: &Range<Pos>,
        builder: &mut Builder<'a>,
    ) -> Option<Node> {
        let (facts, local) = (self.facts, &self.facts.locals[access.path.root]);
        let container = access.path.container();
        if access.purpose == Purpose::Formula {
            return builder.test(Test::IsPlain, Base::Path(container));
        }
        // A borrow reads no element.
        if access.heirs.is_some() || access.mode == Mode::Length {
            let mut parent = access.path.clone();
            parent.steps.truncate(
                parent.steps.len()
                    - usize::from(parent.is_indexed() && access.mode != Mode::Length),
            );
            let is_standard = builder.number(&Term::Variable(parent.clone()).ask_if_standard());
            let len = Term::Variable(parent).ask(crate::analyze::Question::Length);
            let is_steady = if access.mode == Mode::Length {
                builder.is_number(&len)
            } else {
                builder.literal(1)
            };
            return builder.binary(Operator::Given, is_standard, is_steady);
        }
        if local.declared >= whole.start {
            // A number that an earlier `let` has computed, or else one that the footprint can.
            let is_computed =
                access.path.steps.is_empty() && local.class == Class::NUMBER && !local.is_mut;
            return if is_computed {
                builder.literal(1)
            } else {
                builder.is_number(&Term::Variable(access.path.clone()))
            };
        }
        if matches!(local.definition, Term::Function(_)) {
            return builder.literal(1);
        }
        let mut uses = facts
            .accesses_to(container.root, whole)
            .filter(|it| !it.path.is_beside(&container));
        let is_copied = |it: &Access| {
            it.mode == Mode::Value
                && (it.path.is_indexed()
                    || access.purpose == Purpose::Operand && it.path == access.path)
        };
        uses.all(|it| !it.may_write() || is_copied(it))
            .then_some(())?;
        builder.test(Test::IsInert, Base::Path(container))
    }

    /// Completes a kernel, and returns its number.
    pub fn add_kernel(
        &mut self,
        stmt: &Stmt,
        it: &Loop,
        cuts: Cuts,
        builder: Builder<'a>,
    ) -> usize {
        let kernel = self.finished_kernel(stmt, it, &cuts, builder);
        self.schedule.kernels.push(kernel);
        self.refused = cuts.refused;
        self.schedule.kernels.len() - 1
    }

    pub fn finished_kernel(
        &self,
        stmt: &Stmt,
        it: &Loop,
        cuts: &Cuts,
        mut builder: Builder<'a>,
    ) -> Kernel {
        let facts = self.facts;
        let cuts_rows = cuts.loops.len() > 1 && !cuts.keeps_source;
        let mut purity = cuts_rows.then(|| self.purity(stmt, &mut builder)).flatten();
        let positions = cuts.loops.iter().map(|it| it.position);
        let mut positions: Vec<_> = positions
            .chain(purity.as_ref().map(|it| it.formulas))
            .collect();
        let footprint = builder.finish(&mut positions);
        if let Some(purity) = &mut purity {
            purity.formulas = positions[cuts.loops.len()];
        }
        let loops = cuts
            .loops
            .iter()
            .zip(positions)
            .map(|(it, position)| CutLoop { position, ..*it });
        let exits = within(&facts.exits, &it.body.range)
            .iter()
            .map(|exit| &exit.what);
        let breaks = exits.filter(|exit| exit.is_break && exit.target == it.repeats_from);
        Kernel {
            anchor: it.anchor,
            span: it.span,
            footprint,
            cuts: loops.collect(),
            keeps_source: cuts.keeps_source,
            is_unordered: it.is_unordered(),
            is_parallel: it.header.as_ref().is_some_and(|it| it.is_parallel),
            polls: self.options.poll,
            is_tight: !facts.has_work(&it.body.range),
            breaks: breaks.filter_map(|exit| exit.anchor).collect(),
            checks: Vec::new(),
            overtaking: None,
            is_crossed: false,
            is_apart: false,
            outline: None,
            purity,
        }
    }

    /// The inner loop, if there is one, along which every iteration of the loops that `kernel` cuts
    /// runs into the buffer of `id`: that lies at one index of an axis that only the inner loop moves.
    pub fn crossing(
        &self,
        kernel: &Kernel,
        id: TransferId,
        container: ContainerId,
    ) -> Option<Span> {
        let subscripts: Vec<_> = self.facts.transfers[id]
            .buffer()
            .path
            .subscripts()
            .collect();
        let is_understood = |it: &&crate::analyze::Subscript| it.style != Style::Whole;
        let cuts = subscripts
            .into_iter()
            .take_while(is_understood)
            .flat_map(|it| &it.cuts);
        // A loop of receives covers the axis along which its counter moves.
        let is_one_index = |index: &Term| {
            let mut is_one = true;
            index.walk(&mut |term| {
                if let Term::Variable(path) = term {
                    is_one &= self.facts.locals[path.root].expires > kernel.start();
                }
                true
            });
            is_one
        };
        let fixed: Vec<_> = (0..)
            .zip(cuts)
            .filter(|(_, cut)| matches!(cut, Cut::At(index) if is_one_index(index)))
            .map(|(axis, _)| axis)
            .collect();
        let (loops, is_cut) = (kernel.footprint.loops(), |start: &Pos| {
            kernel.cuts.iter().any(|it| it.start == *start)
        });
        let mut inner = None;
        for op in &kernel.footprint.ops {
            let Op::Access {
                container: theirs,
                at,
                when,
                ..
            } = op
            else {
                continue;
            };
            let nodes = fixed
                .iter()
                .filter_map(|&axis: &usize| at.get(axis))
                .chain([when]);
            for start in nodes
                .filter(|_| *theirs == container)
                .flat_map(|&node| &loops[node])
            {
                (!is_cut(start)).then_some(())?;
                inner = inner.or(self.facts.loops.iter().find(|it| it.at > *start));
            }
        }
        inner.map(|it| it.span)
    }
}

/// The position in a loop whose header is evaluated again, which it may be if `condition` holds.
fn repeated_position(
    header: &Header,
    condition: Option<Node>,
    builder: &mut Builder,
) -> Option<Node> {
    let condition = header.ingredients.iter().fold(condition, |all, it| {
        let is_steady = builder.is_number(it);
        builder.binary(Operator::Given, all, is_steady)
    });
    builder.position(header.start, &header.len, condition)
}

/// The loop that ends the body of `outer`, with its statement and those before it.
fn innermost_statement(outer: &Loop) -> Option<(&Loop, &Stmt, &[Stmt])> {
    let (last, before) = outer.body.stmts.split_last()?;
    match &last.shape {
        Shape::Loop(inner) => Some((inner, last, before)),
        _ => None,
    }
}
