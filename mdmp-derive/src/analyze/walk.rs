//! The walk over statements, scopes and patterns.

use std::collections::HashMap;
use std::ops::Range;

use proc_macro2::{Span, TokenStream};
use quote::ToTokens;
use syn::ext::IdentExt;
use syn::visit::{self, Visit};
use syn::{Expr, FnArg, Ident, Item, Pat, ReceiverKind, ReturnType, Signature};

use super::alias::{Link, Source};
use super::class::is_literal;
use super::{
    Anchor, Block, Class, Definition, Event, Facts, Fence, Kind, Local, LocalId, LoopStyle, Mode,
    Origin, Pos, Shape, Stmt, Tail, Term,
};
use crate::check::Surroundings;
use crate::syntax::bare;
use crate::syntax::macros::names_in;
use crate::syntax::place::argument_of;

/// The places that a value may depend on.
pub(super) type Flow = Vec<Source>;

pub fn analyze(
    signature: &Signature,
    body: &syn::Block,
    surroundings: &Surroundings,
) -> (Facts, Block) {
    let mut walker = Walker {
        surroundings: surroundings.clone(),
        is_unsafe: matches!(signature.safety, syn::Safety::Unsafe(_)),
        has_cfg: finds_cfg(|finder| finder.visit_block(body), true),
        targets: vec![Target::new(0, TargetKind::Function, None)],
        ..Walker::default()
    };
    for input in &signature.inputs {
        walker.parameter(input);
    }
    let tail = match &signature.output {
        ReturnType::Default => Tail::Unit,
        ReturnType::Type(_, ty) if can_be_written(ty) => Tail::Returned,
        ReturnType::Type(..) => Tail::Value,
    };
    let (body, _) = walker.block(body, tail);
    walker.facts.sort_loans();
    walker.finish_transfers();
    (walker.facts, body)
}

#[derive(Default)]
pub(super) struct Walker {
    pub facts: Facts,
    pub surroundings: Surroundings,
    /// Raw pointers may be followed anywhere, so no transfer moves.
    pub is_unsafe: bool,
    has_cfg: bool,
    now: Pos,
    visible: HashMap<String, Vec<LocalId>>,
    /// The locals in scope, oldest first.
    scope: Vec<LocalId>,
    /// What an exit can leave, outermost first.
    pub targets: Vec<Target>,
    /// The blocks met in the expressions of the current statement.
    pub regions: Vec<Block>,
    pub outermost_loop: Option<Pos>,
    /// How many loops so far may have many iterations.
    pub long_loops: usize,
    /// The innermost closure.
    pub closure: Option<Closure>,
    /// The walk is in a parsed copy of a macro's arguments, which expansion never sees.
    pub in_macro: bool,
    /// Names that the function's own `macro_rules!` mention.
    macro_names: Vec<Ident>,
}

#[derive(Clone, Copy)]
pub(super) struct Closure {
    pub start: Pos,
    pub moves: bool,
}

pub(super) struct Target {
    pub start: Pos,
    pub kind: TargetKind,
    pub label: Option<Ident>,
    /// What `break` gives it, if one does.
    pub value: Option<Flow>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum TargetKind {
    Function,
    Loop,
    Block,
}

impl Target {
    pub fn new(start: Pos, kind: TargetKind, label: Option<&syn::Label>) -> Self {
        Self {
            start,
            kind,
            label: label.map(|label| label.name.ident.clone()),
            value: None,
        }
    }
}

/// What a statement or an expression turned out to be.
pub(super) struct Walked {
    pub shape: Shape,
    pub flow: Flow,
    pub diverges: bool,
}

impl Walker {
    pub fn tick(&mut self) -> Pos {
        self.now += 1;
        self.now
    }

    pub fn event<T>(&mut self, span: Span, what: T) -> Event<T> {
        let at = self.tick();
        Event { at, span, what }
    }

    pub fn fence(&mut self, span: Span, fence: Fence) {
        let event = self.event(span, fence);
        self.facts.fences.push(event);
    }

    pub fn resolve(&self, name: &Ident) -> Option<LocalId> {
        self.visible.get(&name.unraw().to_string())?.last().copied()
    }

    fn declare(&mut self, ident: &Ident, is_mut: bool, class: Class, origin: Origin) -> LocalId {
        let (id, name) = (self.facts.locals.len(), ident.unraw().to_string());
        self.visible.entry(name.clone()).or_default().push(id);
        self.facts.by_name.entry(name.clone()).or_default().push(id);
        self.scope.push(id);
        let declared = self.tick();
        self.facts.locals.push(Local {
            ident: ident.clone(),
            name,
            class,
            declared,
            expires: Pos::MAX,
            origin,
            is_mut,
            definition: None,
            accesses: Vec::new(),
            borrows: Vec::new(),
            lends: Vec::new(),
        });
        id
    }

    pub fn scoped<T>(&mut self, walk: impl FnOnce(&mut Self) -> T) -> T {
        let depth = self.scope.len();
        let result = walk(self);
        self.hide(depth);
        result
    }

    /// Ends the scope of every local from `first` on.
    pub fn hide_since(&mut self, first: LocalId) {
        let newer = self.scope.iter().rev().take_while(|&&local| local >= first);
        self.hide(self.scope.len() - newer.count());
    }

    fn hide(&mut self, depth: usize) {
        for local in self.scope.split_off(depth) {
            let local = &mut self.facts.locals[local];
            local.expires = self.now;
            self.visible.get_mut(&local.name).map(Vec::pop);
        }
    }

    fn parameter(&mut self, input: &FnArg) {
        match input {
            FnArg::Typed(typed) => {
                self.bind(
                    &typed.pat,
                    Class::of_type(&typed.ty),
                    Origin::Parameter,
                    &[],
                );
            }
            FnArg::Receiver(receiver) => {
                let class = match &receiver.kind {
                    ReceiverKind::Reference(_, _, Some(_)) => Class::new(Kind::Unique, false),
                    ReceiverKind::Reference(_, _, None) => Class::new(Kind::Shared, false),
                    ReceiverKind::Typed(_, ty) => Class::of_type(ty),
                    _ => Class::UNKNOWN,
                };
                let name = Ident::new("self", receiver.self_token.span);
                self.declare(
                    &name,
                    receiver.mutability.is_some(),
                    class,
                    Origin::Parameter,
                );
            }
        }
    }

    /// Declares the variables of a pattern that matches a value of `class`. Returns the one
    /// variable, if the pattern is only that.
    pub fn bind(
        &mut self,
        pat: &Pat,
        class: Class,
        origin: Origin,
        flow: &[Source],
    ) -> Option<LocalId> {
        let mut parts = |parts: &mut dyn Iterator<Item = &Pat>| {
            let class = if class.is_owned_data() {
                Class::new(Kind::Owned, true)
            } else {
                Class::UNKNOWN
            };
            let origin = if origin == Origin::Literal {
                Origin::Other
            } else {
                origin
            };
            for part in parts {
                self.bind(part, class, origin, flow);
            }
            None
        };
        match pat {
            Pat::Ident(it) if it.ident == "None" => None,
            Pat::Ident(it) => {
                let class = if it.by_ref.is_some() {
                    Class::UNKNOWN
                } else {
                    class
                };
                let local = self.declare(&it.ident, it.mutability.is_some(), class, origin);
                self.lend(local, flow, false);
                if let Some((_, inner)) = &it.subpat {
                    self.bind(inner, Class::UNKNOWN, Origin::Other, flow);
                }
                Some(local).filter(|_| it.by_ref.is_none())
            }
            Pat::Type(it) => {
                let mut flow = flow.to_vec();
                let class = match Class::of_type(&it.ty) {
                    Class::UNKNOWN => class,
                    written => written,
                };
                // With this type, a place that is passed by value is reborrowed.
                for source in flow
                    .iter_mut()
                    .filter(|_| matches!(class.kind, Kind::Unique | Kind::Shared))
                {
                    source.is_faint = false;
                }
                self.bind(&it.pat, class, origin, &flow)
            }
            Pat::Paren(it) => self.bind(&it.pat, class, origin, flow),
            Pat::Guard(it) => {
                self.bind(&it.pat, class, origin, flow);
                self.expr(&it.guard, Mode::Read);
                None
            }
            Pat::Reference(it) => {
                self.bind(&it.pat, Class::UNKNOWN, origin, flow);
                None
            }
            Pat::Or(it) => parts(&mut it.cases.iter().take(1)),
            Pat::Slice(it) => parts(&mut it.elems.iter()),
            Pat::Tuple(it) => parts(&mut it.elems.iter()),
            Pat::TupleStruct(it) => parts(&mut it.elems.iter()),
            Pat::Struct(it) => parts(&mut it.fields.iter().map(|field| &*field.pat)),
            Pat::Const(_)
            | Pat::Lit(_)
            | Pat::Path(_)
            | Pat::Range(_)
            | Pat::Rest(_)
            | Pat::Wild(_) => None,
            _ => {
                self.opaque("this pattern", pat.to_token_stream(), true);
                None
            }
        }
    }

    /// Evaluates what `pats` are matched against. A pattern can borrow from a place.
    pub fn scrutinee<'a>(&mut self, expr: &Expr, pats: impl IntoIterator<Item = &'a Pat>) -> Flow {
        struct Finder(bool);
        impl Visit<'_> for Finder {
            fn visit_pat_ident(&mut self, pat: &syn::PatIdent) {
                self.0 |= pat.by_ref.is_some();
                visit::visit_pat_ident(self, pat);
            }
        }
        let (mut by_ref, mut binds) = (Finder(false), false);
        for pat in pats {
            by_ref.visit_pat(pat);
            binds |= !matches!(pat, Pat::Wild(_));
        }
        let first = self.facts.accesses.len();
        let flow = self.expr(expr, if by_ref.0 { Mode::Write } else { Mode::Value });
        for access in &mut self.facts.accesses[first..] {
            access.needs_value &= binds;
        }
        flow
    }

    pub fn block(&mut self, block: &syn::Block, tail: Tail) -> (Block, Flow) {
        let start = self.tick();
        let has_value = match block.stmts.last() {
            Some(syn::Stmt::Expr(_, None)) => true,
            Some(syn::Stmt::Macro(call)) => call.semi_token.is_none(),
            _ => false,
        };
        let tail = if has_value { tail } else { Tail::Unit };
        let (mut stmts, mut flow) = (Vec::new(), Vec::new());
        self.scoped(|this| {
            for (index, stmt) in block.stmts.iter().enumerate() {
                let is_value = index + 1 == block.stmts.len() && tail != Tail::Unit;
                let (stmt, value) =
                    this.statement(Anchor::stmt(stmt), ends_in_call(stmt), |this| {
                        this.stmt(stmt, is_value)
                    });
                stmts.push(stmt);
                flow = if is_value { value } else { Vec::new() };
            }
        });
        let end = block.brace_token.span.close();
        (
            self.finish(Anchor::block(block), start, stmts, tail, end),
            flow,
        )
    }

    /// An expression that stands where a block could.
    pub fn arm(&mut self, expr: &Expr, tail: Tail, end: Span) -> (Block, Flow) {
        if let Expr::Block(it) = bare(expr)
            && it.label.is_none()
        {
            return self.block(&it.block, tail);
        }
        let (start, anchor) = (self.tick(), Anchor::expr(expr));
        let (stmt, flow) =
            self.statement(anchor, is_call(expr), |this| this.structured(expr, tail));
        (self.finish(anchor, start, vec![stmt], tail, end), flow)
    }

    fn finish(
        &mut self,
        anchor: Anchor,
        start: Pos,
        stmts: Vec<Stmt>,
        tail: Tail,
        end: Span,
    ) -> Block {
        let is_unit = stmts.last().is_some_and(|last| match &last.shape {
            Shape::Simple => false,
            Shape::Transfer(_) => true,
            Shape::Branch { is_exhaustive, .. } => !is_exhaustive,
            Shape::Loop(it) => it.style != LoopStyle::Open,
        });
        Block {
            anchor,
            range: start..self.tick(),
            stmts,
            tail: if is_unit { Tail::Unit } else { tail },
            end,
            in_closure: self.closure.is_some(),
        }
    }

    fn statement(
        &mut self,
        anchor: Anchor,
        is_call: bool,
        walk: impl FnOnce(&mut Self) -> Walked,
    ) -> (Stmt, Flow) {
        let (start, outer) = (self.tick(), std::mem::take(&mut self.regions));
        let Walked {
            shape,
            flow,
            diverges,
        } = walk(self);
        let may_diverge = match &shape {
            Shape::Branch {
                arms,
                is_exhaustive,
                ..
            } => *is_exhaustive && arms.iter().all(Block::may_diverge),
            Shape::Simple => is_call,
            _ => false,
        };
        let stmt = Stmt {
            anchor,
            range: start..self.tick(),
            shape,
            regions: std::mem::replace(&mut self.regions, outer),
            diverges,
            may_diverge,
        };
        (stmt, flow)
    }

    fn stmt(&mut self, stmt: &syn::Stmt, is_value: bool) -> Walked {
        if self.has_cfg && finds_cfg(|finder| finder.visit_stmt(stmt), false) {
            let declares = matches!(stmt, syn::Stmt::Local(_) | syn::Stmt::Macro(_));
            return Walked::simple(self.opaque("a `#[cfg]`", stmt.to_token_stream(), declares));
        }
        match stmt {
            syn::Stmt::Local(local) => self.local(local),
            syn::Stmt::Item(item) => {
                if let Item::Macro(it) = item {
                    names_in(it.mac.tokens.clone(), &mut self.macro_names);
                    self.surroundings.macros.extend(it.ident.clone());
                }
                let event = self.event(Span::call_site(), ());
                self.facts.items.push(event);
                Walked::simple(Vec::new())
            }
            syn::Stmt::Macro(it) => self.macro_statement(&it.mac, it.attrs.is_empty()),
            // Only a `()` can stand without a semicolon in the middle of a block.
            syn::Stmt::Expr(expr, None) if !is_value => self.structured(expr, Tail::Unit),
            syn::Stmt::Expr(expr, _) => self.structured(expr, Tail::Value),
        }
    }

    fn local(&mut self, local: &syn::Local) -> Walked {
        let Some(init) = &local.init else {
            self.bind(&local.pat, Class::UNKNOWN, Origin::Deferred, &[]);
            return Walked::simple(Vec::new());
        };
        let pat = match &local.pat {
            Pat::Type(typed) if Class::of_type(&typed.ty) == Class::UNKNOWN => &typed.pat,
            pat => pat,
        };
        let mut walked = Walked::simple(Vec::new());
        // The parts of a tuple keep to themselves.
        let pairs: Vec<(&Pat, &Expr)> = match (pat, bare(&init.expr)) {
            (Pat::Tuple(pats), Expr::Tuple(values))
                if pats.elems.len() == values.elems.len()
                    && !pats.elems.iter().any(|pat| matches!(pat, Pat::Rest(_))) =>
            {
                pats.elems.iter().zip(&values.elems).collect()
            }
            _ => vec![(pat, &*init.expr)],
        };
        let is_alone = pairs.len() == 1 && init.diverge.is_none();
        let mut values = Vec::new();
        for &(pat, value) in &pairs {
            let first = self.facts.locals.len();
            let flow = match bare(value) {
                Expr::If(_) | Expr::Match(_) | Expr::Block(_) if is_alone => {
                    walked = self.structured(value, Tail::Value);
                    std::mem::take(&mut walked.flow)
                }
                _ => self.scrutinee(value, [pat]),
            };
            let origin = if is_literal(value) {
                Origin::Literal
            } else {
                Origin::Other
            };
            values.push((
                flow,
                self.class_of(value),
                origin,
                self.define(value, first),
            ));
        }
        if let Some((_, otherwise)) = &init.diverge {
            let start = self.tick();
            self.expr(otherwise, Mode::Value);
            let end = self.tick();
            self.mark_dead_end(start..end);
        }
        for ((pat, _), (flow, class, origin, definition)) in pairs.into_iter().zip(values) {
            if let Some(local) = self.bind(pat, class, origin, &flow) {
                let local = &mut self.facts.locals[local];
                local.definition = definition.filter(|_| !local.is_mut);
            }
        }
        walked
    }

    /// `first` is the first local that `value` declared.
    fn define(&mut self, value: &Expr, first: LocalId) -> Option<Definition> {
        let Expr::Closure(closure) = bare(value) else {
            return match (self.term(value), bare(value)) {
                (Term::Unknown, Expr::Reference(part)) => {
                    Some(Definition::Length(self.length_of(&part.expr)))
                }
                (Term::Unknown, _) => None,
                (term, _) => Some(Definition::Value(term)),
            };
        };
        let is_name = |pat: &Pat| match pat {
            Pat::Type(typed) => matches!(*typed.pat, Pat::Ident(_)),
            _ => matches!(pat, Pat::Ident(_)),
        };
        let parameters: Vec<_> = (first..self.facts.locals.len()).collect();
        if parameters.len() != closure.inputs.len() || !closure.inputs.iter().all(is_name) {
            return None;
        }
        let body = self.scoped(|this| {
            for &local in &parameters {
                let name = this.facts.locals[local].name.clone();
                this.visible.entry(name).or_default().push(local);
                this.scope.push(local);
            }
            this.term(&closure.body)
        });
        // What it has copied may have changed since.
        let is_stale = closure.capture.is_some()
            && body.any_path(&|path| {
                let local = &self.facts.locals[path.root];
                path.root < first
                    && (local.is_mut || !path.steps.is_empty() || !local.class.is_owned_data())
            });
        (!is_stale && body != Term::Unknown).then_some(Definition::Function(parameters, body))
    }

    /// Code that cannot be read. It may do anything to the variables that it names, and a
    /// statement may declare new ones.
    pub fn opaque(&mut self, what: &str, tokens: TokenStream, declares: bool) -> Flow {
        let span = tokens
            .clone()
            .into_iter()
            .next()
            .map_or_else(Span::call_site, |it| it.span());
        self.fence(span, Fence::Opaque(what.to_owned()));
        let mut names = self.macro_names.clone();
        names_in(tokens, &mut names);
        let (mut flow, mut seen) = (Flow::new(), Vec::new());
        for name in names {
            let is_variable = || {
                name.to_string()
                    .starts_with(|c: char| c.is_lowercase() || c == '_')
            };
            let local = match self.resolve(&name) {
                Some(local) => local,
                None if declares && is_variable() => {
                    self.declare(&name, true, Class::UNKNOWN, Origin::Deferred)
                }
                None => continue,
            };
            if !seen.contains(&local) {
                seen.push(local);
                let at = self.record(super::Path::whole(local), Mode::Write, name.span());
                at.needs_value = false;
                let at = at.at;
                flow.push(Source::new(super::Path::whole(local), Link::Unique, at));
            }
        }
        for local in seen {
            self.store(local, &flow, true);
        }
        flow
    }

    /// Marks the accesses in `range` as lying on a path that may not return.
    pub fn mark_dead_end(&mut self, range: Range<Pos>) {
        let first = self
            .facts
            .accesses
            .partition_point(|access| access.at < range.start);
        let accesses = self.facts.accesses[first..].iter_mut();
        for access in accesses.take_while(|access| access.at < range.end) {
            access.dead_end = access.dead_end.max(range.start);
        }
    }
}

impl Walked {
    pub fn simple(flow: Flow) -> Self {
        Self {
            shape: Shape::Simple,
            flow,
            diverges: false,
        }
    }
}

fn ends_in_call(stmt: &syn::Stmt) -> bool {
    match stmt {
        syn::Stmt::Expr(expr, _) => is_call(expr),
        syn::Stmt::Macro(_) => true,
        _ => false,
    }
}

fn is_call(expr: &Expr) -> bool {
    if ["Some", "Ok", "Err"]
        .iter()
        .any(|name| argument_of(name, expr).is_some())
    {
        return false;
    }
    matches!(
        bare(expr),
        Expr::Call(_) | Expr::MethodCall(_) | Expr::Macro(_) | Expr::Unsafe(_)
    )
}

/// Whether a return type can also be the type of a `let`.
fn can_be_written(ty: &syn::Type) -> bool {
    struct Finder(bool);
    impl Visit<'_> for Finder {
        fn visit_type(&mut self, ty: &syn::Type) {
            self.0 |= matches!(
                ty,
                syn::Type::ImplTrait(_) | syn::Type::Never(_) | syn::Type::Macro(_)
            );
            visit::visit_type(self, ty);
        }
    }
    let mut finder = Finder(false);
    finder.visit_type(ty);
    !finder.0
}

struct CfgFinder {
    found: bool,
    enters_blocks: bool,
}

/// An attribute macro sees code that `#[cfg]` is about to remove.
fn finds_cfg(search: impl FnOnce(&mut CfgFinder), enters_blocks: bool) -> bool {
    let mut finder = CfgFinder {
        found: false,
        enters_blocks,
    };
    search(&mut finder);
    finder.found
}

impl Visit<'_> for CfgFinder {
    fn visit_attribute(&mut self, attribute: &syn::Attribute) {
        self.found |= attribute.path().is_ident("cfg");
    }

    fn visit_block(&mut self, block: &syn::Block) {
        if self.enters_blocks {
            visit::visit_block(self, block);
        }
    }
}
