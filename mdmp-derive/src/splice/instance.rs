//! Rewrites a copy of a helper's body so that it means the same in its caller.
//!
//! Its variables and labels get names of their own, its reference parameters become the caller's places,
//! its generic parameters become the call's types, and `return` and `?` leave a labelled block.

use std::collections::{BTreeMap, BTreeSet};

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote};
use syn::ext::IdentExt;
use syn::parse::{ParseStream, Parser};
use syn::visit_mut::{self, VisitMut};
use syn::{
    Block, Expr, GenericArgument, Ident, Lifetime, Pat, Stmt, Token, Type, parse_quote,
    parse_quote_spanned,
};

use super::arguments::Alias;
use super::body::{fresh, generated};
use super::types::{Bindings, Scope};
use super::{Refusal, bindings, is_variable};
use crate::analyze::{Hygiene, Method, is_assignment};
use crate::check::Surroundings;
use crate::syntax::macros::{Effect, Standard};
use crate::syntax::place::{self, Projection};
use crate::syntax::{bare, bare_mut};

pub(super) enum Meaning {
    Renamed,
    Alias(Box<Alias>),
    /// A number of the caller's that never changes.
    Same(Box<Expr>),
}

/// Where `return` and `?` lead.
pub(super) struct Exit {
    pub label: Lifetime,
    /// The variable that takes the result, unless that is `()`.
    pub result: Option<Ident>,
    /// The name of the result's type.
    pub head: Option<String>,
}

pub(super) struct Instance<'a> {
    around: &'a Surroundings,
    scope: &'a Scope<'a>,
    generics: &'a Bindings,
    /// Tells its names from those of other spliced calls.
    number: usize,
    variables: Vec<(Ident, Meaning)>,
    exit: Exit,
    closures: usize,
    in_move_closure: bool,
    /// The parameters that the expression round here is about to write. rustc lets a slice or a reference
    /// be read meanwhile, but not a vector, or a borrow that is written out.
    lent: Vec<Ident>,
    /// The `let`s of the lengths that stand for such reads.
    pub lengths: BTreeMap<Ident, Expr>,
    pub has_exits: bool,
    /// The first names of its paths that are no variable's.
    pub outer_names: BTreeSet<String>,
    /// The parameters that cannot be aliases after all.
    pub misfits: BTreeSet<String>,
    /// Whether it calls a method that a type parameter's bounds might supply.
    pub has_unknown_method: bool,
    pub refusal: Option<Refusal>,
}

/// Methods that mean the same on a container and on any reference to it, or to its slice.
fn is_about_contents(name: &str) -> bool {
    let is_about_receiver = [
        "into_iter",
        "into_par_iter",
        "as_ref",
        "clone",
        "to_owned",
        "to_string",
        "rev",
        "take",
        "skip",
        "enumerate",
        "zip",
        "step_by",
    ];
    let others = [
        "offset",
        "strides",
        "owned",
        "push",
        "resize",
        "extend_from_slice",
        "swap",
        "neighbor",
    ];
    let method = Method::named(name);
    let is_listed = matches!(method, Method::Length | Method::Lends | Method::Copies)
        || name.ends_with("_mut") && method == Method::Adapts;
    (is_listed
        || ["fill", "copy_from_slice", "copy_within", "assign", "clear"].contains(&name)
        || others.contains(&name))
        && !is_about_receiver.contains(&name)
}

impl<'a> Instance<'a> {
    pub fn new(
        around: &'a Surroundings,
        scope: &'a Scope<'a>,
        generics: &'a Bindings,
        number: usize,
        exit: Exit,
    ) -> Self {
        Self {
            around,
            scope,
            generics,
            number,
            variables: Vec::new(),
            exit,
            closures: 0,
            in_move_closure: false,
            lent: Vec::new(),
            lengths: BTreeMap::new(),
            has_exits: false,
            outer_names: BTreeSet::new(),
            misfits: BTreeSet::new(),
            has_unknown_method: false,
            refusal: None,
        }
    }

    pub fn substitute(&mut self, name: &Ident, meaning: Meaning) {
        self.variables.push((name.clone(), meaning));
    }

    pub fn statements(&mut self, stmts: &mut [Stmt]) {
        stmts.iter_mut().for_each(|it| self.visit_stmt_mut(it));
    }

    fn refuse(&mut self, why: Refusal) {
        self.refusal.get_or_insert(why);
    }

    fn meaning(&mut self, name: &Ident) -> Option<&Meaning> {
        let at = self
            .variables
            .iter()
            .rposition(|it| it.0.unraw() == name.unraw())?;
        if Hygiene::of(&self.variables[at].0) != Hygiene::of(name) {
            self.refuse("a macro has given two of its variables one name");
        }
        // Such a closure would take the caller's variable in place of the reference.
        if (self.in_move_closure || self.lent.contains(name))
            && matches!(self.variables[at].1, Meaning::Alias(_))
        {
            self.misfits.insert(name.to_string());
        }
        Some(&self.variables[at].1)
    }

    fn alias(&mut self, expr: &Expr) -> Option<(Alias, Span)> {
        let name = place::variable(expr)?;
        match self.meaning(name)? {
            Meaning::Alias(alias) => Some(((**alias).clone(), generated(name.span()))),
            _ => None,
        }
    }

    /// The base of an alias, where the helper has its parameter, so that messages name the helper's line.
    fn base(alias: &Alias, span: Span) -> Expr {
        struct Relocate(Span);
        impl VisitMut for Relocate {
            fn visit_ident_mut(&mut self, name: &mut Ident) {
                name.set_span(name.span().located_at(self.0));
            }
        }
        let mut base = alias.base.clone();
        Relocate(span).visit_expr_mut(&mut base);
        base
    }

    fn located(&mut self, expr: &Expr) -> Option<(Alias, Span)> {
        let (mut alias, span) = self.alias(expr)?;
        alias.base = Self::base(&alias, span);
        Some((alias, span))
    }

    /// Two fields of a slice's elements can be borrowed at once, but not those of a vector's.
    fn lend(&mut self, place: &Expr) {
        let Some((root, steps)) = place::split(place) else {
            return;
        };
        if let [Projection::Index(_), .., Projection::Field(_)]
        | [Projection::Index(_), Projection::Field(_), ..] = steps[..]
            && matches!(self.meaning(root), Some(Meaning::Alias(it)) if it.is_sliced)
        {
            self.misfits.insert(root.to_string());
        }
    }

    /// The `&mut` parameter that `place` lies in, if it is an alias.
    fn root_of(&self, place: &Expr) -> Option<(Ident, &Alias)> {
        let (root, _) = place::split(place)?;
        match &self.variables.iter().rfind(|it| it.0 == *root)?.1 {
            Meaning::Alias(alias) if alias.is_mut => Some((root.clone(), alias)),
            _ => None,
        }
    }

    fn while_lent(&mut self, lent: Option<Ident>, walk: impl FnOnce(&mut Self)) {
        let depth = self.lent.len();
        self.lent.extend(lent);
        walk(self);
        self.lent.truncate(depth);
    }

    fn call_arguments<'e>(
        &mut self,
        arguments: impl Iterator<Item = &'e mut Expr>,
        receiver: Option<Ident>,
    ) {
        self.while_lent(receiver, |this| {
            for argument in arguments {
                let whole = place::variable(argument)
                    .and_then(|_| this.root_of(argument))
                    .map(|it| it.0);
                this.visit_expr_mut(argument);
                this.lent.extend(whole);
            }
        });
    }

    /// A variable for `call`, if that is the length of a slice that is lent.
    fn length(&mut self, call: &syn::ExprMethodCall) -> Option<Expr> {
        let name = place::variable(&call.receiver)
            .filter(|it| call.method == "len" && self.lent.contains(it))?;
        let base = self
            .root_of(&call.receiver)
            .filter(|it| it.1.slice.is_some())?
            .1
            .base
            .clone();
        let len = Ident::new(
            &format!("__{}len_{}", self.number, name.unraw()),
            generated(name.span()),
        );
        self.lengths.insert(len.clone(), base);
        Some(parse_quote!(#len))
    }

    fn scoped(&mut self, walk: impl FnOnce(&mut Self)) {
        let depth = self.variables.len();
        walk(self);
        self.variables.truncate(depth);
    }

    fn leave(&mut self, value: Option<Expr>, span: Span) -> Expr {
        let (label, span) = (&self.exit.label, generated(span));
        self.has_exits = true;
        match (value, &self.exit.result) {
            (None, _) => parse_quote_spanned!(span=> break #label),
            (Some(value), None) => parse_quote_spanned!(span=> { let () = #value; break #label; }),
            (Some(value), Some(result)) => {
                parse_quote_spanned!(span=> { #result = #value; break #label; })
            }
        }
    }

    fn question(&mut self, it: &syn::ExprTry) -> Expr {
        let (value, user, span) = (
            &it.expr,
            it.question_token.span,
            generated(it.question_token.span),
        );
        let error = Ident::new("__error", span);
        let (success, failure, result): (TokenStream, TokenStream, Expr) =
            match self.exit.head.as_deref() {
                Some("Option") => (
                    quote!(::core::option::Option::Some),
                    quote!(::core::option::Option::None),
                    parse_quote!(::core::option::Option::None),
                ),
                head => {
                    if head != Some("Result") {
                        self.refuse(
                        "it has a `?`, and returns neither a `Result` nor an `Option` by that name",
                    );
                    }
                    let converted =
                        quote::quote_spanned!(user=> ::core::convert::From::from(#error));
                    (
                        quote!(::core::result::Result::Ok),
                        quote!(::core::result::Result::Err(#error)),
                        parse_quote!(::core::result::Result::Err(#converted)),
                    )
                }
            };
        let leave = self.leave(Some(result), user);
        let mut test: syn::ExprMatch = parse_quote_spanned!(span=> match () { #success(__value) => __value, #failure => #leave });
        test.expr = value.clone();
        Expr::Match(test)
    }

    /// The arguments of a macro whose meaning is known, each with the token after it.
    fn arguments(call: &syn::Macro) -> Option<Vec<(Expr, TokenStream)>> {
        let list = |input: ParseStream| {
            let mut arguments = Vec::new();
            while !input.is_empty() {
                let argument = input.parse()?;
                let after = match input.parse::<Option<Token![;]>>()? {
                    Some(semicolon) => semicolon.into_token_stream(),
                    None => input.parse::<Option<Token![,]>>()?.into_token_stream(),
                };
                arguments.push((argument, after));
                // What follows is a pattern, whose variables nothing can use.
                if call
                    .path
                    .segments
                    .last()
                    .is_some_and(|it| it.ident == "matches")
                {
                    arguments[0].1.extend(input.parse::<TokenStream>()?);
                }
            }
            Ok(arguments)
        };
        list.parse2(call.tokens.clone()).ok()
    }

    /// The variables that a format string names, as arguments of their own.
    fn captures(&mut self, text: &syn::LitStr, given: &BTreeSet<String>) -> Vec<TokenStream> {
        let mut captures = BTreeMap::new();
        for field in text.value().replace("{{", "").split('{').skip(1) {
            let field = field.split('}').next().unwrap_or_default();
            let (value, format) = field.split_once(':').unwrap_or((field, ""));
            let widths = format
                .split_inclusive('$')
                .filter_map(|it| it.strip_suffix('$'));
            let widths = widths
                .filter_map(|it| it.rsplit(|c: char| !c.is_alphanumeric() && c != '_').next());
            for word in widths
                .map(|it| it.trim_start_matches(|c: char| c.is_ascii_digit()))
                .chain([value.trim()])
            {
                let Some(mut name) = Ident::parse_any
                    .parse_str(word)
                    .ok()
                    .filter(|_| !given.contains(word))
                else {
                    continue;
                };
                name.set_span(text.span());
                let mut value: Expr = Expr::Path(syn::ExprPath {
                    attrs: Vec::new(),
                    qself: None,
                    path: name.clone().into(),
                });
                self.visit_expr_mut(&mut value);
                captures.insert(word.to_owned(), quote!(#name = #value));
            }
        }
        captures.into_values().collect()
    }

    /// Puts a generic parameter's argument in place of the first name of a path.
    fn generic(
        &mut self,
        qself: &mut Option<syn::QSelf>,
        path: &mut syn::Path,
    ) -> Option<GenericArgument> {
        let first = path
            .segments
            .first()
            .filter(|_| qself.is_none() && path.leading_colon.is_none())?;
        let name = first.ident.to_string();
        let Some(bound) = self.generics.0.get(&name) else {
            self.outer_names.insert(name);
            return None;
        };
        let Some(bound) = bound.clone() else {
            self.refuse("it names a generic parameter whose argument is not written");
            return None;
        };
        if path.segments.len() == 1 {
            return Some(bound);
        }
        self.has_unknown_method |= name != "Self" && path.segments[1].ident != "default";
        let rest = path.segments.iter().skip(1);
        let whole: syn::ExprPath = match turbofished(&bound) {
            Some(ty) => parse_quote!(#ty #(::#rest)*),
            None => parse_quote!(<#bound> #(::#rest)*),
        };
        (*qself, *path) = (whole.qself, whole.path);
        None
    }

    /// The same where only a path can stand.
    fn generic_path(&mut self, qself: &mut Option<syn::QSelf>, path: &mut syn::Path) {
        path.segments
            .iter_mut()
            .for_each(|it| self.visit_path_arguments_mut(&mut it.arguments));
        qself
            .iter_mut()
            .for_each(|it| self.visit_type_mut(&mut it.ty));
        if let Some(bound) = self.generic(qself, path) {
            match turbofished(&bound) {
                Some(ty) => *path = ty,
                None => self.refuse("it names a generic parameter whose argument is not written"),
            }
        }
    }
}

/// A type as a path that may stand in an expression.
fn turbofished(argument: &GenericArgument) -> Option<syn::Path> {
    let GenericArgument::Type(Type::Path(syn::TypePath {
        qself: None, path, ..
    })) = argument
    else {
        return None;
    };
    let mut path = path.clone();
    for segment in &mut path.segments {
        if let syn::PathArguments::AngleBracketed(list) = &mut segment.arguments {
            list.colon2_token.get_or_insert_default();
        }
    }
    Some(path)
}

impl VisitMut for Instance<'_> {
    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        if let Some((alias, span)) = self.located(expr) {
            return *expr = alias.reference(span);
        }
        if let Expr::MethodCall(call) = expr
            && let Some(len) = self.length(call)
        {
            return *expr = len;
        }
        let vector = |this: &Self, place: &Expr| {
            this.root_of(place)
                .filter(|it| it.1.is_sliced)
                .map(|it| it.0)
        };
        match expr {
            Expr::Binary(it) if is_assignment(&it.op) => {
                // An operator of the program's borrows its target first.
                let target = self
                    .root_of(&it.left)
                    .filter(|it| it.1.is_sliced && it.1.slice == Some(false));
                let target = target.map(|it| it.0);
                self.visit_expr_mut(&mut it.left);
                self.while_lent(target, |this| this.visit_expr_mut(&mut it.right));
            }
            Expr::Call(it) => {
                self.visit_expr_mut(&mut it.func);
                self.call_arguments(it.args.iter_mut(), None);
            }
            Expr::Field(syn::ExprField { base, .. })
            | Expr::Index(syn::ExprIndex { expr: base, .. }) => {
                let lent = vector(self, base);
                match self.located(base) {
                    Some((alias, _)) => **base = alias.base,
                    None => self.visit_expr_mut(base),
                }
                if let Expr::Index(it) = expr {
                    self.while_lent(lent, |this| this.visit_expr_mut(&mut it.index));
                }
            }
            Expr::Unary(it) if matches!(it.op, syn::UnOp::Deref(_)) => match self.located(&it.expr)
            {
                Some((alias, span)) => *expr = alias.referent(span),
                None => self.visit_expr_mut(&mut it.expr),
            },
            Expr::Reference(it) => {
                self.lend(&it.expr);
                // It would borrow a temporary in place of the parameter.
                if let Some((_, _)) = self.alias(&it.expr).filter(|(it, _)| !it.is_exact()) {
                    self.misfits
                        .extend(place::variable(&it.expr).map(Ident::to_string));
                }
                match self.located(&it.expr).filter(|_| it.mutability.is_none()) {
                    Some((alias, _)) => *it.expr = alias.base,
                    None => self.visit_expr_mut(&mut it.expr),
                }
            }
            Expr::MethodCall(call) => {
                let name = call.method.to_string();
                self.lend(&call.receiver);
                self.has_unknown_method |= !is_about_contents(&name)
                    && !matches!(Method::named(&name), Method::Adapts | Method::Consumes);
                let (catalog, is_view) = (
                    self.scope.catalog,
                    matches!(
                        place::project(&Expr::MethodCall(call.clone())),
                        Some((_, Projection::View(..)))
                    ),
                );
                let is_own = |ty: &Type| {
                    catalog.find_in(Some(ty), &call.method).is_some()
                        && !catalog.trait_methods.contains(&name)
                };
                let may_write = matches!(
                    Method::named(&name),
                    Method::Adapts | Method::Consumes | Method::Unknown
                );
                let (mut lent, root) = (
                    vector(self, &call.receiver),
                    self.root_of(&call.receiver).map(|it| it.0),
                );
                match self.located(&call.receiver) {
                    Some((alias, _))
                        if alias.is_exact()
                            || is_about_contents(&name)
                            || is_view && !alias.is_sliced
                            || is_own(&alias.ty) =>
                    {
                        *call.receiver = alias.base;
                    }
                    Some((alias, span)) => (*call.receiver, lent) = (alias.reference(span), root),
                    None => self.visit_expr_mut(&mut call.receiver),
                }
                // A borrow that is written out is unique whatever the method takes.
                let lent =
                    lent.filter(|_| may_write || matches!(*call.receiver, Expr::Reference(_)));
                call.turbofish
                    .iter_mut()
                    .for_each(|it| self.visit_angle_bracketed_generic_arguments_mut(it));
                self.call_arguments(call.args.iter_mut(), lent);
            }
            Expr::Path(it) => {
                let (name, number) = (
                    it.path.get_ident().filter(|_| it.qself.is_none()).cloned(),
                    self.number,
                );
                match name
                    .as_ref()
                    .and_then(|name| Some((name, self.meaning(name)?)))
                {
                    Some((_, Meaning::Same(value))) => *expr = (**value).clone(),
                    Some((name, _)) => it.path = fresh(number, name).into(),
                    None if name.as_ref().is_some_and(|it| it != "Self") => {
                        if let Some(value) = self.generic(&mut it.qself, &mut it.path) {
                            *expr = parse_quote!(#value);
                        }
                    }
                    None => self.generic_path(&mut it.qself, &mut it.path),
                }
            }
            Expr::Struct(it) => {
                self.generic_path(&mut it.qself, &mut it.path);
                for field in &mut it.fields {
                    field.colon_token.get_or_insert_default();
                    self.visit_expr_mut(&mut field.expr);
                }
                it.rest.iter_mut().for_each(|it| self.visit_expr_mut(it));
            }
            Expr::Closure(it) => {
                let outer = self.in_move_closure;
                (self.closures, self.in_move_closure) =
                    (self.closures + 1, outer || it.capture.is_some());
                self.scoped(|this| visit_mut::visit_expr_closure_mut(this, it));
                (self.closures, self.in_move_closure) = (self.closures - 1, outer);
            }
            Expr::ForLoop(it) => self.scoped(|this| {
                it.label.iter_mut().for_each(|it| this.visit_label_mut(it));
                this.visit_expr_mut(&mut it.expr);
                this.visit_pat_mut(&mut it.pat);
                this.visit_block_mut(&mut it.body);
            }),
            Expr::While(it) => self.scoped(|this| visit_mut::visit_expr_while_mut(this, it)),
            Expr::If(it) => {
                self.scoped(|this| {
                    this.visit_expr_mut(&mut it.cond);
                    this.visit_block_mut(&mut it.then_branch);
                });
                it.else_branch
                    .iter_mut()
                    .for_each(|it| self.visit_expr_mut(&mut it.1));
            }
            Expr::Let(it) => {
                self.visit_expr_mut(&mut it.expr);
                self.visit_pat_mut(&mut it.pat);
            }
            Expr::Break(syn::ExprBreak {
                label, expr: value, ..
            }) => {
                label
                    .iter_mut()
                    .for_each(|it| it.ident = fresh(self.number, &it.ident));
                value.iter_mut().for_each(|it| self.visit_expr_mut(it));
            }
            Expr::Continue(it) => it
                .label
                .iter_mut()
                .for_each(|it| it.ident = fresh(self.number, &it.ident)),
            Expr::Return(it) if self.closures == 0 => {
                visit_mut::visit_expr_return_mut(self, it);
                *expr = self.leave(it.expr.take().map(|it| *it), it.return_token.span);
            }
            Expr::Try(it) if self.closures == 0 => {
                self.visit_expr_mut(&mut it.expr);
                *expr = self.question(it);
            }
            Expr::Unsafe(_) | Expr::RawAddr(_) => self.refuse("it has `unsafe` code"),
            Expr::Async(_)
            | Expr::Await(_)
            | Expr::Yield(_)
            | Expr::TryBlock(_)
            | Expr::Verbatim(_)
            | Expr::Const(_) => {
                self.refuse("it has code that cannot be read");
            }
            _ => visit_mut::visit_expr_mut(self, expr),
        }
    }

    fn visit_block_mut(&mut self, block: &mut Block) {
        self.scoped(|this| this.statements(&mut block.stmts));
    }

    fn visit_arm_mut(&mut self, arm: &mut syn::Arm) {
        self.scoped(|this| visit_mut::visit_arm_mut(this, arm));
    }

    fn visit_local_mut(&mut self, local: &mut syn::Local) {
        local
            .attrs
            .iter_mut()
            .for_each(|it| self.visit_attribute_mut(it));
        local
            .init
            .iter_mut()
            .for_each(|it| self.visit_local_init_mut(it));
        if let Some(init) = local
            .init
            .as_ref()
            .filter(|_| bindings(&local.pat).iter().any(|it| it.by_ref.is_some()))
        {
            self.lend(&init.expr);
        }
        self.visit_pat_mut(&mut local.pat);
    }

    fn visit_pat_mut(&mut self, pat: &mut Pat) {
        match pat {
            Pat::Ident(it) if is_variable(&it.ident) => {
                self.variables.push((it.ident.clone(), Meaning::Renamed));
                it.ident = fresh(self.number, &it.ident);
                it.subpat
                    .iter_mut()
                    .for_each(|it| self.visit_pat_mut(&mut it.1));
            }
            Pat::Ident(it) => drop(self.outer_names.insert(it.ident.to_string())),
            Pat::Path(it) => self.generic_path(&mut it.qself, &mut it.path),
            Pat::TupleStruct(it) => {
                self.generic_path(&mut it.qself, &mut it.path);
                it.elems.iter_mut().for_each(|it| self.visit_pat_mut(it));
            }
            Pat::Struct(it) => {
                self.generic_path(&mut it.qself, &mut it.path);
                for field in &mut it.fields {
                    field.colon_token.get_or_insert_default();
                    self.visit_pat_mut(&mut field.pat);
                }
            }
            Pat::Macro(_) | Pat::Verbatim(_) => self.refuse("it has code that cannot be read"),
            _ => visit_mut::visit_pat_mut(self, pat),
        }
    }

    fn visit_generic_argument_mut(&mut self, argument: &mut GenericArgument) {
        match self.generics.0.get(&argument.to_token_stream().to_string()) {
            Some(Some(bound)) => *argument = bound.clone(),
            _ => visit_mut::visit_generic_argument_mut(self, argument),
        }
    }

    fn visit_type_mut(&mut self, ty: &mut Type) {
        visit_mut::visit_type_mut(self, ty);
        let Type::Path(it) = ty else { return };
        // Only a bound says which trait's `T::Item` is meant.
        if it.path.segments.len() > 1
            && self
                .generics
                .0
                .contains_key(&it.path.segments[0].ident.to_string())
        {
            self.refuse("it names an associated type of a generic parameter");
        } else if let Some(bound) = self.generic(&mut it.qself, &mut it.path) {
            *ty = parse_quote!(#bound);
        }
    }

    fn visit_label_mut(&mut self, label: &mut syn::Label) {
        label.name.ident = fresh(self.number, &label.name.ident);
    }

    fn visit_lifetime_mut(&mut self, lifetime: &mut Lifetime) {
        if lifetime.ident != "static" {
            *lifetime = Lifetime::new("'_", lifetime.span());
        }
    }

    fn visit_bound_lifetimes_mut(&mut self, _: &mut syn::BoundLifetimes) {
        self.refuse("it has code that cannot be read");
    }

    fn visit_attribute_mut(&mut self, attribute: &mut syn::Attribute) {
        if !attribute.path().is_ident("allow") {
            self.refuse("it has code under an attribute");
        }
    }

    fn visit_item_mut(&mut self, item: &mut syn::Item) {
        // A second `static` would be another variable, and a second struct another type.
        match item {
            syn::Item::Const(it) => self.visit_item_const_mut(it),
            _ => self.refuse("it declares an item"),
        }
    }

    fn visit_macro_mut(&mut self, call: &mut syn::Macro) {
        let name = call
            .path
            .segments
            .last()
            .map(|it| it.ident.to_string())
            .unwrap_or_default();
        let directive = self.around.directive(call);
        let standard =
            Standard::read(call).filter(|_| !self.around.macros.iter().any(|it| *it == name));
        self.outer_names
            .insert(call.path.segments[0].ident.to_string());
        if standard.as_ref().is_some_and(|it| it.arguments.is_empty()) {
            return;
        }
        let is_known = directive.is_some()
            || standard.is_some()
            || name == "s" && !self.around.macros.iter().any(|it| it == "s");
        let Some(mut arguments) = Self::arguments(call).filter(|_| is_known) else {
            return self.refuse("it uses a macro that cannot be read");
        };
        let (written, mut given) = (arguments.first().map(|it| it.0.clone()), BTreeSet::new());
        let buffers = directive.map_or(0, |it| 1 + it.buffers.len());
        for (nth, (argument, _)) in arguments.iter_mut().enumerate() {
            match bare_mut(argument) {
                Expr::Assign(it) if nth > 0 && place::variable(&it.left).is_some() => {
                    given.insert(it.left.to_token_stream().to_string());
                    self.visit_expr_mut(&mut it.right);
                }
                Expr::Path(it) if buffers > 0 && nth >= buffers && it.path.is_ident("resize") => {}
                inner => match self.located(inner).filter(|_| nth < buffers) {
                    Some((alias, _)) if nth == 0 => *inner = alias.base,
                    Some((alias, span)) => *inner = alias.buffer(span),
                    None => self.visit_expr_mut(inner),
                },
            }
        }
        let format = match name.trim_start_matches("debug_") {
            _ if standard.is_none_or(|it| it.effect == Effect::Builds) => usize::MAX,
            "assert_eq" | "assert_ne" => 2,
            "assert" | "write" | "writeln" => 1,
            _ => 0,
        };
        let added = match arguments.get(format).map(|it| bare(&it.0)) {
            Some(Expr::Lit(syn::ExprLit {
                lit: syn::Lit::Str(text),
                ..
            })) => self.captures(text, &given),
            // Its message shows the condition, which should have the names that were written.
            None if name.ends_with("assert") => {
                vec![quote!("assertion failed: {}", ::core::stringify!(#written))]
            }
            _ => Vec::new(),
        };
        if let Some(last) = arguments.last_mut().filter(|_| !added.is_empty()) {
            last.1 = quote!(#(, #added)*);
        }
        call.tokens = arguments
            .iter()
            .map(|(argument, after)| quote!(#argument #after))
            .collect();
    }
}
