//! The walk over expressions.

use std::rc::Rc;

use proc_macro2::Span;
use quote::ToTokens;
use syn::ext::IdentExt;
use syn::{BinOp, Expr, Lifetime, UnOp};

use super::alias::{Link, Source};
use super::class::is_assignment;
use super::reader::constant;
use super::walk::{Flow, Target, TargetKind, Walked, Walker};
use super::{
    Access, Anchor, Block, Class, Exit, Kind, LoopStyle, Mode, Origin, Path, Purpose, Shape, Tail,
    Term, When,
};
use crate::syntax::bare;
use crate::syntax::place::{self, Projection, View};

impl Walker {
    /// An expression that is a whole statement, so that transfers can pass through its parts.
    pub(super) fn structured(&mut self, expr: &Expr, tail: Tail) -> Walked {
        match bare(expr) {
            Expr::If(it) => self.scoped(|this| this.conditional(it, tail)),
            Expr::Match(it) => self.selection(it, tail),
            Expr::Block(it) if it.label.is_none() => {
                let (block, flow) = self.block(&it.block, tail);
                branch(vec![block], flow, true, false)
            }
            // A `break` may skip any part of it, as if it were an `if`.
            Expr::Block(it) if tail == Tail::Unit => {
                let start = self.tick();
                (self.targets).push(Target::new(start, TargetKind::Block, it.label.as_ref()));
                let (block, _) = self.block(&it.block, tail);
                self.targets.pop();
                branch(vec![block], Vec::new(), false, false)
            }
            Expr::ForLoop(_) | Expr::While(_) | Expr::Loop(_) => self.repetition(bare(expr)),
            Expr::Macro(it) => self.macro_statement(&it.mac, it.attrs.is_empty()),
            inner => {
                if let Expr::MethodCall(call) = inner
                    && let Some(walked) = self.each(inner, call)
                {
                    return walked;
                }
                let leaves = matches!(inner, Expr::Return(_) | Expr::Break(_) | Expr::Continue(_));
                Walked {
                    diverges: leaves || super::calls::ends_the_process(inner),
                    ..Walked::simple(self.expr(expr, Mode::Value))
                }
            }
        }
    }

    fn conditional(&mut self, it: &syn::ExprIf, tail: Tail) -> Walked {
        let (locals, transfers) = (self.facts.locals.len(), self.facts.transfers.len());
        let start = self.tick();
        self.expr(&it.cond, Mode::Value);
        let tested = start..self.tick();
        let binds = self.facts.locals.len() > locals || matches!(bare(&it.cond), Expr::Let(_));
        let tail = if it.else_branch.is_some() {
            tail
        } else {
            Tail::Unit
        };
        let (condition, outer) = (self.reader().condition(&it.cond), self.when.clone());
        let when = |condition: Term| {
            let (at, outer) = (start, outer.clone());
            match condition {
                Term::Unknown => outer,
                _ if binds => outer,
                _ => Some(Rc::new(When {
                    at,
                    condition,
                    outer,
                })),
            }
        };
        self.when = when(condition.clone());
        let (then, mut flow) = self.block(&it.then_branch, tail);
        self.when = when(condition.not());
        self.hide_since(locals);
        let mut arms = vec![then];
        if let Some((keyword, otherwise)) = &it.else_branch {
            let (arm, more) = self.arm(otherwise, tail, keyword.span);
            arms.push(arm);
            flow.extend(more);
        }
        self.when = outer;
        self.mark_dead_ends(&arms);
        let mut walked = branch(arms, flow, it.else_branch.is_some(), binds);
        if let Shape::Branch { condition, .. } = &mut walked.shape
            && self.facts.transfers.len() > transfers
        {
            *condition = Some(self.condition(it, tested));
        }
        walked
    }

    fn selection(&mut self, it: &syn::ExprMatch, tail: Tail) -> Walked {
        let matched = self.scrutinee(&it.expr, it.arms.iter().map(|arm| &arm.pat));
        let class = self.class_of(&it.expr);
        let (mut arms, mut flow) = (Vec::new(), Vec::new());
        for arm in &it.arms {
            let (block, more) = self.scoped(|this| {
                this.bind(&arm.pat, class, Origin::Other, &matched);
                this.arm(&arm.body, tail, arm.fat_arrow_token.spans[0])
            });
            arms.push(block);
            flow.extend(more);
        }
        self.mark_dead_ends(&arms);
        branch(arms, flow, true, true)
    }

    fn mark_dead_ends(&mut self, arms: &[Block]) {
        for arm in arms.iter().filter(|arm| arm.may_diverge()) {
            self.mark_dead_end(arm.range.clone());
        }
    }

    /// Records what evaluating `expr` does. If it is a place, `mode` is what is done to it.
    pub(super) fn expr(&mut self, expr: &Expr, mode: Mode) -> Flow {
        if let Some(flow) = self.place(expr, mode, false) {
            return flow;
        }
        let expr = bare(expr);
        match expr {
            Expr::Lit(_) | Expr::Infer(_) => Vec::new(),
            Expr::Path(it) => {
                match constant(it) {
                    Some(name) => {
                        let event =
                            self.event(it.path.segments[0].ident.span(), Term::Constant(name));
                        self.facts.unnamed.push(event);
                    }
                    None if it.path.is_ident("None") || it.path.is_ident("Any") => {}
                    None => self.foreign(it.path.segments[0].ident.span()),
                }
                self.outer_name(expr);
                Vec::new()
            }
            Expr::Const(it) => {
                self.foreign(it.const_token.span);
                Vec::new()
            }
            Expr::Array(it) => self.values(&it.elems),
            Expr::Tuple(it) => self.values(&it.elems),
            Expr::Struct(it) => {
                self.foreign(it.brace_token.span.open());
                self.values(
                    it.fields
                        .iter()
                        .map(|it| &it.expr)
                        .chain(it.rest.as_deref()),
                )
            }
            Expr::Repeat(it) => self.expr(&it.expr, Mode::Value),
            Expr::Range(it) => {
                self.operands(it.start.as_deref().into_iter().chain(it.end.as_deref()));
                Vec::new()
            }
            Expr::Field(it) => self.expr(&it.base, mode),
            Expr::Index(it) => {
                let flow = self.expr(&it.expr, mode);
                self.expr(&it.index, Mode::Value);
                flow
            }
            Expr::Unary(it) if matches!(it.op, UnOp::Deref(_)) => self.expr(&it.expr, mode),
            Expr::Unary(it) => self.operands([&*it.expr]),
            Expr::Cast(it) if Class::of_type(&it.ty) == Class::NUMBER => {
                self.operand(&it.expr);
                Vec::new()
            }
            Expr::Cast(it) => self.expr(&it.expr, Mode::Value),
            Expr::Binary(it) => self.binary(it),
            Expr::Assign(it) => self.assign(it),
            Expr::Reference(it) => {
                // A temporary that can be written is state, which a second evaluation would reset.
                if it.mutability.is_some() && place::split(&it.expr).is_none() {
                    self.foreign(it.and_token.span);
                }
                self.borrow(&it.expr, it.mutability.is_some())
            }
            Expr::RawAddr(it) => self.borrow(&it.expr, true),
            Expr::Call(it) => {
                self.outer_name(&it.func);
                self.formula(expr).unwrap_or_else(|| self.call(it))
            }
            Expr::MethodCall(it) => self.formula(expr).unwrap_or_else(|| self.method_call(it)),
            Expr::Macro(it) => self.macro_call(&it.mac, false).flow,
            Expr::Closure(it) if it.asyncness.is_none() => self.closure_over(it, None),
            Expr::Let(it) => {
                let flow = self.scrutinee(&it.expr, [&*it.pat]);
                self.bind(&it.pat, self.class_of(&it.expr), Origin::Other, &flow);
                Vec::new()
            }
            Expr::Try(it) => {
                let flow = self.expr(&it.expr, Mode::Value);
                self.exit(expr, it.question_token.span, TargetKind::Function, None);
                flow
            }
            Expr::Return(it) => {
                self.parting_value(it.expr.as_deref());
                self.exit(expr, it.return_token.span, TargetKind::Function, None);
                Vec::new()
            }
            Expr::Continue(it) => {
                self.exit(
                    expr,
                    it.continue_token.span,
                    TargetKind::Loop,
                    it.label.as_ref(),
                );
                Vec::new()
            }
            Expr::Break(it) => {
                let flow = self.parting_value(it.expr.as_deref());
                let target = self.exit(
                    expr,
                    it.break_token.span,
                    TargetKind::Loop,
                    it.label.as_ref(),
                );
                target.value.get_or_insert_default().extend(flow);
                Vec::new()
            }
            Expr::Block(it) if it.label.is_some() => {
                let start = self.tick();
                self.targets
                    .push(Target::new(start, TargetKind::Block, it.label.as_ref()));
                let (block, mut flow) = self.block(&it.block, Tail::Value);
                self.regions.push(block);
                flow.extend(
                    self.targets
                        .pop()
                        .and_then(|it| it.value)
                        .unwrap_or_default(),
                );
                flow
            }
            Expr::If(_)
            | Expr::Match(_)
            | Expr::Block(_)
            | Expr::ForLoop(_)
            | Expr::While(_)
            | Expr::Loop(_) => {
                let walked = self.structured(expr, Tail::Value);
                match walked.shape {
                    Shape::Branch { arms, .. } => self.regions.extend(arms),
                    Shape::Loop(it) => self.regions.push(Block {
                        repeats: (it.style == LoopStyle::Open).then_some((it.anchor, it.span)),
                        ..it.body
                    }),
                    Shape::Simple | Shape::Transfer(_) => {}
                }
                walked.flow
            }
            Expr::Unsafe(_) => self.opaque("an `unsafe` block", expr.to_token_stream(), false),
            Expr::Async(_) | Expr::Closure(_) => {
                self.opaque("`async` code", expr.to_token_stream(), false)
            }
            _ => self.opaque("this syntax", expr.to_token_stream(), false),
        }
    }

    /// Notes `expr` if it is a name that no variable has.
    pub(super) fn outer_name(&mut self, expr: &Expr) {
        if let Some(name) = place::variable(expr).filter(|it| self.resolve(it).is_none()) {
            let event = self.event(name.span(), name.unraw().to_string());
            self.facts.outer_names.push(event);
        }
    }

    pub(super) fn values<'a>(&mut self, list: impl IntoIterator<Item = &'a Expr>) -> Flow {
        list.into_iter()
            .flat_map(|it| self.expr(it, Mode::Value))
            .collect()
    }

    fn operands<'a>(&mut self, list: impl IntoIterator<Item = &'a Expr>) -> Flow {
        list.into_iter().flat_map(|it| self.operand(it)).collect()
    }

    /// An operator takes its operand as it is, and never reborrows it. So its result may borrow what
    /// the operand does, but not the operand's own place.
    pub(super) fn operand(&mut self, expr: &Expr) -> Flow {
        let is_element = matches!(bare(expr), Expr::Index(_));
        let mut flow = self.expr(expr, if is_element { Mode::Read } else { Mode::Value });
        let Some(root) = place::split(expr).and_then(|(name, _)| self.resolve(name)) else {
            return flow;
        };
        // An array's operator may well move it.
        let class = self.facts.locals[root].class;
        if place::variable(expr).is_none() || !matches!(class.kind, Kind::Owned | Kind::Unique) {
            let is_pointee = matches!(place::project(expr), Some((_, Projection::Deref)));
            self.last_access().purpose = if is_pointee {
                Purpose::Pointee
            } else {
                Purpose::Operand
            };
        }
        if !matches!(place::project(expr), Some((_, Projection::View(..)))) {
            flow.retain(|_| {
                !class.is_data
                    || matches!(class.kind, Kind::Shared | Kind::Unique)
                        && place::variable(expr).is_some()
            });
            flow.iter_mut()
                .for_each(|it| (it.link, it.is_faint) = (Link::Copy, it.is_faint || is_element));
        }
        flow
    }

    /// Walks `expr`, and notes what it is for if it is a place, or a reference to one.
    pub(super) fn for_purpose(&mut self, expr: &Expr, mode: Mode, purpose: Purpose) -> Flow {
        let flow = self.expr(expr, mode);
        if place::split(place::referent(expr)).is_some_and(|(name, _)| self.resolve(name).is_some())
        {
            self.last_access().purpose = purpose;
        }
        flow
    }

    fn binary(&mut self, it: &syn::ExprBinary) -> Flow {
        match it.op {
            BinOp::Eq(_)
            | BinOp::Ne(_)
            | BinOp::Lt(_)
            | BinOp::Le(_)
            | BinOp::Gt(_)
            | BinOp::Ge(_) => {
                self.expr(&it.left, Mode::Read);
                self.expr(&it.right, Mode::Read);
            }
            _ if is_assignment(&it.op) => {
                let mut flow = self.operand(&it.right);
                flow.retain(|source| source.is_plain);
                for holder in self.written(&it.left) {
                    self.store(holder.place.root, &flow, holder.is_part);
                }
            }
            _ => return self.operands([&*it.left, &it.right]),
        }
        Vec::new()
    }

    fn assign(&mut self, it: &syn::ExprAssign) -> Flow {
        let is_element = |side: &Expr| matches!(bare(side), Expr::Index(_));
        let flow = if is_element(&it.right) && is_element(&it.left) {
            self.for_purpose(&it.right, Mode::Value, Purpose::Assigned)
        } else {
            self.expr(&it.right, Mode::Value)
        };
        // The target's type holds these borrows from its declaration on.
        let outer = self.outermost_loop.replace(0);
        self.assign_to(&it.left, &flow);
        if is_element(&it.left)
            && place::split(&it.left).is_some_and(|(name, _)| self.resolve(name).is_some())
        {
            self.last_access().purpose = Purpose::Assigned;
        }
        self.outermost_loop = outer;
        Vec::new()
    }

    fn assign_to(&mut self, target: &Expr, flow: &[Source]) {
        let parts: Vec<&Expr> = match bare(target) {
            Expr::Tuple(it) => it.elems.iter().collect(),
            Expr::Array(it) => it.elems.iter().collect(),
            Expr::Call(it) => it.args.iter().collect(),
            Expr::Struct(it) => it.fields.iter().map(|field| &field.expr).collect(),
            _ => Vec::new(),
        };
        for part in &parts {
            self.assign_to(part, flow);
        }
        if !parts.is_empty() {
            return;
        }
        let written = self.written(target);
        if let Some(local) = place::variable(target).and_then(|name| self.resolve(name)) {
            self.last_access().needs_value = false;
            return self.lend(local, flow, false);
        }
        for holder in written {
            self.store(holder.place.root, flow, holder.is_part);
        }
    }

    fn written(&mut self, target: &Expr) -> Flow {
        let flow = self.expr(target, Mode::Write);
        if place::split(target).is_some_and(|(name, _)| self.resolve(name).is_some()) {
            self.last_access().surely_writes = true;
        }
        flow
    }

    fn borrow(&mut self, expr: &Expr, is_mut: bool) -> Flow {
        let is_place = self.path(expr).is_some();
        let mut flow = if is_mut {
            self.written(expr)
        } else {
            self.expr(expr, Mode::Read)
        };
        for source in flow.iter_mut().filter(|_| is_place) {
            source.is_plain = true;
        }
        flow
    }

    /// Records a use of `expr`, if it is a place in a local.
    pub(super) fn place(&mut self, expr: &Expr, mode: Mode, by_name: bool) -> Option<Flow> {
        let (name, projections) = place::split(expr)?;
        let root = self.resolve(name)?;
        let path = self.path_from(root, &projections);
        let mut view = None;
        for projection in &projections {
            self.subscript(projection);
            if let Projection::View(call, _) = projection {
                let is_mut = call.method.to_string().contains("_mut");
                view = view.or(Some(if is_mut { Mode::Write } else { Mode::Read }));
            }
        }
        let local = &self.facts.locals[root];
        let (class, is_whole) = (local.class, projections.is_empty());
        let is_element =
            mode == Mode::Value && matches!(projections.last(), Some(Projection::Index(_)));
        let only_reads = match class.kind {
            Kind::Shared => !is_whole || !local.is_mut || mode == Mode::Value,
            Kind::Copy => mode == Mode::Value,
            _ => is_element && class.is_data,
        };
        let is_assigned = is_whole && local.origin == Origin::Deferred;
        let used = match view.unwrap_or(mode) {
            Mode::Value | Mode::Write if only_reads && !is_assigned => Mode::Read,
            used => used,
        };
        let link = match (view.unwrap_or(mode), class.kind) {
            (Mode::Length, _) => None,
            _ if is_element && class.is_data => None,
            (Mode::Value, _) if class.is_owned_data() => None,
            (Mode::Value, Kind::Shared | Kind::Owned) if is_whole => Some(Link::Copy),
            (_, Kind::Shared) if only_reads => Some(Link::Copy),
            (Mode::Read, _) => Some(Link::Shared),
            (Mode::Value | Mode::Write, _) => Some(Link::Unique),
        };
        let source = link.map(|link| Source {
            is_plain: view.is_some() && !is_element,
            is_faint: is_element || mode == Mode::Value && view.is_none() && !path.steps.is_empty(),
            ..Source::new(path.clone(), link, 0)
        });
        let access = self.record(path, used, name.span());
        access.by_name = (by_name || view.is_some()) && class.kind != Kind::Shared;
        access.surely_writes = view == Some(Mode::Write);
        let at = access.at;
        Some(
            source
                .map(|source| Source { at, ..source })
                .into_iter()
                .collect(),
        )
    }

    fn subscript(&mut self, projection: &Projection) {
        match *projection {
            Projection::Index(at) | Projection::View(_, View::Lane(_, at)) => {
                match bare(at) {
                    Expr::Array(list) => self.operands(&list.elems),
                    Expr::Tuple(list) => self.operands(&list.elems),
                    _ => self.operand(at),
                };
            }
            Projection::View(_, View::Slice(info)) => {
                let outer = std::mem::replace(&mut self.in_macro, true);
                for entry in place::slice_entries(info).unwrap_or_default() {
                    self.operands([&entry.cut].into_iter().chain(&entry.step));
                }
                self.in_macro = outer;
            }
            _ => {}
        }
    }

    pub(super) fn record(&mut self, mut path: Path, mut mode: Mode, span: Span) -> &mut Access {
        let local = &self.facts.locals[path.root];
        let closure = self
            .closure
            .filter(|closure| local.declared < closure.start);
        if let Some(closure) = closure {
            let is_copied = matches!(local.class.kind, Kind::Copy | Kind::Shared);
            if closure.moves && !is_copied {
                (path, mode) = (Path::whole(path.root), Mode::Write);
            }
        }
        let index = self.facts.accesses.len();
        self.facts.locals[path.root].accesses.push(index);
        let at = self.tick();
        self.facts.accesses.push(Access {
            at,
            span,
            path,
            mode,
            by_name: false,
            surely_writes: false,
            in_closure: closure.is_some(),
            needs_value: true,
            dead_end: 0,
            buffer_of: None,
            purpose: Purpose::Any,
            when: self.when.clone(),
            heirs: None,
        });
        &mut self.facts.accesses[index]
    }

    pub(super) fn last_access(&mut self) -> &mut Access {
        self.facts
            .accesses
            .last_mut()
            .expect("a place was recorded")
    }

    fn parting_value(&mut self, value: Option<&Expr>) -> Flow {
        let start = self.tick();
        let flow = self.values(value);
        let end = self.tick();
        self.mark_dead_end(start..end);
        flow
    }

    fn exit(
        &mut self,
        expr: &Expr,
        span: Span,
        kind: TargetKind,
        label: Option<&Lifetime>,
    ) -> &mut Target {
        let is_it = |target: &Target| match label {
            Some(label) => target.label.as_ref() == Some(&label.ident),
            None => target.kind == kind,
        };
        let index = self.targets.iter().rposition(is_it).unwrap_or(0);
        let exit = Exit {
            target: self.targets[index].start,
            is_break: matches!(expr, Expr::Break(_)),
            anchor: (!self.in_macro).then(|| Anchor::expr(expr)),
        };
        let event = self.event(span, exit);
        self.facts.exits.push(event);
        &mut self.targets[index]
    }
}

fn branch(arms: Vec<Block>, flow: Flow, is_exhaustive: bool, binds: bool) -> Walked {
    Walked {
        diverges: is_exhaustive && arms.iter().all(Block::diverges),
        shape: Shape::Branch {
            arms,
            is_exhaustive,
            binds,
            condition: None,
        },
        flow,
    }
}
