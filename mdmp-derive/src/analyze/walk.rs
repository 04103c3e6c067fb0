//! The walk over blocks and statements.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use proc_macro2::Span;
use quote::ToTokens;
use syn::visit::{self, Visit};
use syn::{Expr, Ident, Item, ReturnType, Signature};

use super::alias::Source;
use super::formula::OwnItems;
use super::hygiene::Hygiene;
use super::items::Items;
use super::opaque::finds_cfg;
use super::{
    Anchor, Binding, Block, Event, Facts, Fence, LocalId, LoopStyle, Pos, Shape, Stmt, Tail, When,
};
use crate::check::Surroundings;
use crate::splice::is_unseen;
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
        own_items: OwnItems::of(signature, body),
        has_type_parameters: signature.generics.type_params().count() > 0
            || surroundings.is_generic,
        sees_hygiene: Hygiene::is_visible(),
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
    walker.facts.ambiguity = walker
        .ambiguity
        .take()
        .or(walker.own_items.any_order.take());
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
    pub now: Pos,
    pub visible: BTreeMap<String, Vec<LocalId>>,
    /// The locals in scope, oldest first.
    pub scope: Vec<LocalId>,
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
    pub macro_names: Vec<Ident>,
    /// The variables that hold an iterator which has not been advanced.
    pub iterators: BTreeMap<LocalId, Items>,
    pub own_items: OwnItems,
    pub has_type_parameters: bool,
    pub sees_hygiene: bool,
    pub ambiguity: OnceCell<Ident>,
    /// The conditions of the `if`s that the walk is in.
    pub when: Option<Rc<When>>,
    /// What the `let` that was walked last has declared.
    pub binding: Option<Binding>,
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

    /// Notes code that may be the program's own, whatever the types are.
    pub fn foreign(&mut self, span: Span) {
        let event = self.event(span, ());
        self.facts.foreign.push(event);
    }

    pub fn fence(&mut self, span: Span, fence: Fence) {
        let event = self.event(span, fence);
        self.facts.fences.push(event);
    }

    pub fn block(&mut self, block: &syn::Block, tail: Tail) -> (Block, Flow) {
        let start = self.tick();
        let has_value = match block.stmts.last() {
            Some(syn::Stmt::Expr(last, None)) => !is_unseen(last),
            Some(syn::Stmt::Macro(call)) => call.semi_token.is_none(),
            _ => false,
        };
        let tail = if has_value { tail } else { Tail::Unit };
        let (mut stmts, mut flow) = (Vec::new(), Vec::new());
        self.scoped(|this| {
            for (index, stmt) in block.stmts.iter().enumerate() {
                if matches!(stmt, syn::Stmt::Expr(it, None) if is_unseen(it)) {
                    let event = this.event(Span::call_site(), ());
                    this.facts.unseen.push(event);
                    continue;
                }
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
            Shape::Loop(it) => !matches!(it.style, LoopStyle::Open | LoopStyle::Each),
        });
        Block {
            anchor,
            range: start..self.tick(),
            stmts,
            tail: if is_unit { Tail::Unit } else { tail },
            end,
            closure: self.closure.map(|it| it.start),
            is_region: false,
            repeats: None,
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
            binding: self.binding.take(),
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
