//! Scopes, patterns and `let`.

use quote::ToTokens;
use syn::ext::IdentExt;
use syn::visit::{self, Visit};
use syn::{Expr, FnArg, Ident, Pat, ReceiverKind};

use super::alias::Source;
use super::class::is_literal;
use super::walk::{Flow, Walked, Walker};
use super::{Class, Definition, Kind, Local, LocalId, Mode, Origin, Pos, Tail, Term};
use crate::syntax::bare;

impl Walker {
    pub(super) fn resolve(&self, name: &Ident) -> Option<LocalId> {
        self.visible.get(&name.unraw().to_string())?.last().copied()
    }

    pub(super) fn declare(
        &mut self,
        ident: &Ident,
        is_mut: bool,
        class: Class,
        origin: Origin,
    ) -> LocalId {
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

    pub(super) fn scoped<T>(&mut self, walk: impl FnOnce(&mut Self) -> T) -> T {
        let depth = self.scope.len();
        let result = walk(self);
        self.hide(depth);
        result
    }

    /// Ends the scope of every local from `first` on.
    pub(super) fn hide_since(&mut self, first: LocalId) {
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

    pub(super) fn parameter(&mut self, input: &FnArg) {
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
    pub(super) fn bind(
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
    pub(super) fn scrutinee<'a>(
        &mut self,
        expr: &Expr,
        pats: impl IntoIterator<Item = &'a Pat>,
    ) -> Flow {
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

    pub(super) fn local(&mut self, local: &syn::Local) -> Walked {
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
}
