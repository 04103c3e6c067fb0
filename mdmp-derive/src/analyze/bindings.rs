//! Scopes, patterns and `let`.

use std::ops::Range;

use quote::ToTokens;
use syn::ext::IdentExt;
use syn::visit::{self, Visit};
use syn::{Expr, FnArg, Ident, Pat, ReceiverKind};

use super::alias::Source;
use super::class::is_literal;
use super::hygiene::Hygiene;
use super::items::Items;
use super::walk::{Flow, Walked, Walker};
use super::{
    Binding, Class, Heirs, Kind, Local, LocalId, Mode, Origin, Pos, Purpose, Question, Style, Tail,
    Term, type_name,
};
use crate::syntax::{bare, place};

impl Walker {
    pub(super) fn resolve(&self, name: &Ident) -> Option<LocalId> {
        let candidates = self.visible.get(&name.unraw().to_string())?;
        let local = *candidates.last()?;
        let is_sure = self.facts.locals[local].hygiene == Hygiene::of(name);
        if !is_sure || !self.sees_hygiene && candidates.len() > 1 {
            self.ambiguity.get_or_init(|| name.clone());
        }
        Some(local)
    }

    /// The variable that a word may mean, in code that cannot be read.
    pub(super) fn guess(&self, word: &Ident) -> Option<LocalId> {
        self.visible.get(&word.unraw().to_string())?.last().copied()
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
            definition: Term::Unknown,
            closure: self.closure.map(|it| it.start),
            type_name: None,
            is_primitive: false,
            is_vague: origin == Origin::Deferred || origin == Origin::ClosureParameter,
            hygiene: Hygiene::of(ident),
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
                let local = self.bind(
                    &typed.pat,
                    Class::of_type(&typed.ty),
                    Origin::Parameter,
                    &[],
                );
                self.note_type(local, &typed.ty);
            }
            FnArg::Receiver(receiver) => {
                let class = match &receiver.kind {
                    ReceiverKind::Reference(_, _, Some(_)) => Class::new(Kind::Unique, false),
                    ReceiverKind::Reference(_, _, None) => Class::new(Kind::Shared, false),
                    ReceiverKind::Typed(_, ty) => Class::of_type(ty),
                    _ => Class::UNKNOWN,
                };
                let name = Ident::new("self", receiver.self_token.span);
                let local = self.declare(
                    &name,
                    receiver.mutability.is_some(),
                    class,
                    Origin::Parameter,
                );
                if !matches!(receiver.kind, ReceiverKind::Typed(..)) {
                    self.facts.locals[local].type_name = self.surroundings.owner.clone();
                }
            }
        }
    }

    fn note_type(&mut self, local: Option<LocalId>, ty: &syn::Type) {
        if let Some(local) = local.map(|it| &mut self.facts.locals[it]) {
            local.type_name = type_name(ty, self.surroundings.owner.as_ref());
            local.is_primitive = Class::of_type(ty) == Class::NUMBER;
            local.is_vague = has_hole(ty);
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
                if !Class::of_type(&it.ty).is_data {
                    self.foreign(it.colon_token.span);
                }
                let local = self.bind(&it.pat, class, origin, &flow);
                self.note_type(local, &it.ty);
                local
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
        let (pat, ty) = match &local.pat {
            Pat::Type(typed) if Class::of_type(&typed.ty) == Class::UNKNOWN => {
                self.foreign(typed.colon_token.span);
                (&*typed.pat, Some(&*typed.ty))
            }
            pat => (pat, None),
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
            let flow = match bare(value) {
                Expr::If(_) | Expr::Match(_) | Expr::Block(_) if is_alone => {
                    walked = self.structured(value, Tail::Value);
                    std::mem::take(&mut walked.flow)
                }
                _ => self.scrutinee(value, [pat]),
            };
            values.push(self.value(value, flow));
        }
        if let Some((_, otherwise)) = &init.diverge {
            let start = self.tick();
            self.expr(otherwise, Mode::Value);
            let end = self.tick();
            self.mark_dead_end(start..end);
        }
        let is_primitive = init.diverge.is_none() && values.iter().all(|it| it.is_primitive);
        let (declared, is_whole) = (self.facts.locals.len(), pairs.len() == 1);
        for ((pat, _), value) in pairs.into_iter().zip(values) {
            let first = self.facts.locals.len();
            let local = self.bind(pat, value.class, value.origin, &value.flow);
            if let Some(local) = local.filter(|_| !matches!(pat, Pat::Type(_))) {
                let local = &mut self.facts.locals[local];
                local.is_primitive = value.is_primitive && value.class == Class::NUMBER;
                local.is_vague = value.is_vague;
            }
            if let Some(ty) = ty.filter(|_| is_whole) {
                self.note_type(local, ty);
            }
            if let Some((local, items)) = local
                .zip(value.items)
                .filter(|it| !self.facts.locals[it.0].is_mut)
            {
                self.iterators.insert(local, items);
            }
            self.define(pat, first, value.term);
            if let Some((access, condition)) = value.view {
                self.bequeath(access..access + 1, first, condition);
            }
        }
        self.binding = Some(Binding {
            locals: declared..self.facts.locals.len(),
            is_primitive: is_primitive && ty.is_none(),
        });
        walked
    }

    /// What `expr`, which has just been walked, says about the variable that it initialises.
    fn value(&self, expr: &Expr, flow: Flow) -> Value {
        let term = match bare(expr) {
            Expr::Closure(closure) => self.closure_formula(closure),
            _ => self.term(expr),
        };
        let is_view = matches!(bare(expr), Expr::Reference(_))
            || matches!(place::project(expr), Some((_, place::Projection::View(..))));
        let view = self
            .path(place::referent(expr))
            .filter(|_| is_view)
            .map(|path| {
                // Beyond one subscript, the program's own code may pick the part, and read meanwhile.
                let subscripts: Vec<_> = path.subscripts().map(|it| it.style).collect();
                let condition = match subscripts[..] {
                    [] | [Style::Flat | Style::Array] => Term::TRUE,
                    _ => Term::Variable(path.container()).ask(Question::IsInert),
                };
                (self.facts.accesses.len() - 1, condition)
            });
        Value {
            flow,
            class: self.class_of(expr),
            origin: if is_literal(expr) {
                Origin::Literal
            } else {
                Origin::Other
            },
            is_primitive: self.is_primitive(expr),
            is_vague: self.is_vague(expr),
            items: (!term.is_known() && matches!(bare(expr), Expr::MethodCall(_)))
                .then(|| self.reader().items(expr, self.now, false))
                .flatten(),
            term,
            view,
        }
    }

    /// Gives the locals from `first` on, which `pat` has declared, their parts of `value`.
    pub(super) fn define(&mut self, pat: &Pat, first: LocalId, value: Term) {
        let mut reader = self.reader();
        reader.bind(pat, value);
        let names = reader.names;
        for (name, term) in names {
            let mut locals = self.facts.locals[first..].iter_mut();
            if let Some(local) = locals.find(|it| name == it.name) {
                local.definition = term;
            }
        }
    }

    /// Notes that the locals from `first` on are the only way to what these accesses borrow.
    pub(super) fn bequeath(&mut self, accesses: Range<usize>, first: LocalId, condition: Term) {
        let locals = first..self.facts.locals.len();
        let defined = self.facts.locals[locals.clone()]
            .iter()
            .map(|it| &it.definition);
        if !defined.clone().all(Term::is_known) {
            return;
        }
        // The others compute an argument, a subscript say.
        let mut borrowed = Vec::new();
        defined.for_each(|term| term.sources(&mut borrowed));
        for access in &mut self.facts.accesses[accesses] {
            let is_borrow = access.mode != Mode::Length
                && matches!(access.purpose, Purpose::Any | Purpose::Items);
            if is_borrow && borrowed.iter().any(|path| path.extends(&access.path)) {
                access.heirs = Some(Heirs {
                    locals: locals.clone(),
                    condition: condition.clone(),
                });
            }
        }
    }
}

/// The value of a `let`, or of one part of a tuple.
struct Value {
    flow: Flow,
    class: Class,
    origin: Origin,
    is_primitive: bool,
    is_vague: bool,
    term: Term,
    items: Option<Items>,
    /// If it only borrows a place, the access that does, and the condition for its heirs.
    view: Option<(usize, Term)>,
}

/// Whether a type leaves a part to inference.
fn has_hole(ty: &syn::Type) -> bool {
    struct Finder(bool);
    impl Visit<'_> for Finder {
        fn visit_type_infer(&mut self, _: &syn::TypeInfer) {
            self.0 = true;
        }
    }
    let mut finder = Finder(false);
    finder.visit_type(ty);
    finder.0
}
