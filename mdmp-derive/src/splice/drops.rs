//! Whether a helper's variables may live on to the end of its caller's block.
//!
//! Statements that stand side by side can change places, and a block round the helper would prevent that.
//! But a destructor must run where it did. So the block is left out only if each variable is plain data,
//! a copy, or gone by the end.

use std::collections::{BTreeMap, BTreeSet};

use syn::visit::{self, Visit};
use syn::{BinOp, Expr, Pat, Stmt, Type};

use super::arguments::is_simple;
use super::bindings;
use super::catalog::Function;
use super::types::{Scope, parameter, ungrouped};
use crate::analyze::{Class, Method};
use crate::check::Surroundings;
use crate::syntax::macros::{Effect, Standard};
use crate::syntax::place::{self, Projection, referent};
use crate::syntax::{Key, Passing, bare};

/// The outcome for a function, but for its parameters, of which a call may know more.
pub(super) fn is_flat(function: &Function, scope: &Scope, around: &Surroundings) -> bool {
    let uses = Uses::of(function, around);
    let mut known = Known::new(scope);
    for (pat, ty) in function.signature.inputs.iter().map(parameter) {
        known.declare(&pat, &scope.plainly(&ty));
    }
    function.body.stmts.iter().all(|stmt| match stmt {
        Stmt::Local(local) => {
            let init = local.init.as_ref().map(|it| bare(&it.expr));
            let is_extended = init.is_some_and(extends_a_temporary)
                || bindings(&local.pat).iter().any(|it| it.by_ref.is_some());
            let parts: Vec<_> = match (&local.pat, init) {
                (Pat::Tuple(pats), Some(Expr::Tuple(values)))
                    if pats.elems.len() == values.elems.len() =>
                {
                    pats.elems
                        .iter()
                        .zip(values.elems.iter().map(Some))
                        .collect()
                }
                _ => vec![(&local.pat, init)],
            };
            let typed = |(pat, init): (&Pat, Option<&Expr>)| {
                let ty = match pat {
                    Pat::Type(it) => scope.plainly(&it.ty),
                    _ if init.is_some_and(|it| known.is_data(it)) => syn::parse_quote!(usize),
                    _ => syn::parse_quote!(_),
                };
                let is_buffer = bindings(pat)
                    .iter()
                    .all(|it| uses.buffers.contains(&it.ident.to_string()));
                let is_fine = is_harmless(&ty)
                    || init
                        .is_some_and(|it| known.is_harmless(it) || is_buffer && makes_vector(it));
                (pat.clone(), ty, is_fine || uses.are_gone(pat))
            };
            let parts: Vec<_> = parts.into_iter().map(typed).collect();
            parts.iter().for_each(|(pat, ty, _)| known.declare(pat, ty));
            parts.iter().all(|it| it.2) && !is_extended && local.attrs.is_empty()
        }
        Stmt::Item(_) => false,
        Stmt::Expr(..) | Stmt::Macro(_) => true,
    })
}

/// The same for a parameter that gets a variable of its own.
pub(super) fn is_flat_parameter(
    function: &Function,
    (pat, ty): (&Pat, &Type),
    argument: &Expr,
    around: &Surroundings,
) -> bool {
    let borrows = matches!(bare(argument), Expr::Closure(it) if it.capture.is_none());
    is_harmless(ty)
        || borrows
        || matches!(pat, Pat::Ident(_)) && Uses::of(function, around).are_gone(pat)
}

fn is_harmless(ty: &Type) -> bool {
    matches!(ungrouped(ty), Type::Reference(_)) || Class::of_type(ty).is_owned_data()
}

fn makes_vector(expr: &Expr) -> bool {
    match bare(expr) {
        Expr::Macro(it) => it.mac.path.is_ident("vec"),
        Expr::Call(it) => {
            matches!(bare(&it.func), Expr::Path(it) if it.path.segments[0].ident == "Vec")
        }
        Expr::MethodCall(it) => it.method == "to_vec" && is_simple(expr),
        _ => false,
    }
}

/// Whether a `let` with this value may keep a temporary alive.
fn extends_a_temporary(expr: &Expr) -> bool {
    struct Finder(bool);
    impl Visit<'_> for Finder {
        fn visit_expr(&mut self, expr: &Expr) {
            match expr {
                Expr::Reference(_) => self.0 |= !is_simple(expr),
                Expr::MethodCall(_) | Expr::Closure(_) | Expr::Binary(_) => {}
                _ => visit::visit_expr(self, expr),
            }
        }
    }
    let mut finder = Finder(false);
    finder.visit_expr(expr);
    finder.0
}

/// What the declarations so far say of their variables.
struct Known<'a> {
    scope: &'a Scope<'a>,
    references: BTreeSet<String>,
    /// Those that hold, or refer to, nothing but numbers.
    data: BTreeSet<String>,
}

impl<'a> Known<'a> {
    fn new(scope: &'a Scope<'a>) -> Self {
        Self {
            scope,
            references: BTreeSet::new(),
            data: BTreeSet::new(),
        }
    }

    fn declare(&mut self, pat: &Pat, ty: &Type) {
        let is_whole = matches!(pat, Pat::Ident(_))
            || matches!(pat, Pat::Type(it) if matches!(*it.pat, Pat::Ident(_)));
        for name in bindings(pat).into_iter().map(|it| it.ident.to_string()) {
            let sets = [
                (
                    &mut self.references,
                    is_whole && matches!(ungrouped(ty), Type::Reference(_)),
                ),
                (&mut self.data, Class::of_type(ty).is_data),
            ];
            for (set, is_in) in sets {
                set.remove(&name);
                set.extend(is_in.then(|| name.clone()));
            }
        }
    }

    /// Whether its value is made of numbers alone.
    fn is_data(&self, expr: &Expr) -> bool {
        let is_owned_data = |ty: &Type| Class::of_type(&self.scope.plainly(ty)).is_owned_data();
        match bare(expr) {
            Expr::Lit(_) => true,
            Expr::Path(_) => {
                place::variable(expr).is_some_and(|it| self.data.contains(&it.to_string()))
            }
            Expr::Cast(it) => Class::of_type(&it.ty) == Class::NUMBER,
            Expr::Unary(syn::ExprUnary { expr, .. }) | Expr::Index(syn::ExprIndex { expr, .. }) => {
                self.is_data(expr)
            }
            Expr::Binary(it) => self.is_data(&it.left) && self.is_data(&it.right),
            Expr::Tuple(it) => it.elems.iter().all(|it| self.is_data(it)),
            Expr::Call(it) => {
                let function =
                    place::variable(&it.func).and_then(|it| self.scope.catalog.find(None, it));
                function
                    .and_then(|it| it.output())
                    .is_some_and(is_owned_data)
            }
            Expr::MethodCall(it) => match (
                &*it.method.to_string(),
                it.turbofish.as_ref().and_then(|it| it.args.first()),
            ) {
                ("sum" | "product" | "collect", Some(syn::GenericArgument::Type(ty))) => {
                    is_owned_data(ty)
                }
                ("fold", _) => it.args.first().is_some_and(|it| self.is_data(it)),
                (name, _) => match Method::named(name) {
                    Method::Arithmetic | Method::Copies => self.is_data(&it.receiver),
                    method => method == Method::Length && it.args.is_empty(),
                },
            },
            _ => false,
        }
    }

    fn is_harmless(&self, expr: &Expr) -> bool {
        // Nothing but a copy can be taken out from behind a reference or a subscript.
        let is_copy = place::split(expr).is_some_and(|(root, steps)| {
            !steps.iter().any(|it| matches!(it, Projection::View(..)))
                && (self.references.contains(&root.to_string())
                    || steps.iter().any(|it| matches!(it, Projection::Index(_))))
        });
        let all = |mut parts: &mut dyn Iterator<Item = &Expr>| {
            Iterator::all(&mut parts, |it| self.is_harmless(it))
        };
        match bare(expr) {
            _ if is_copy || self.is_data(expr) => true,
            Expr::Reference(_) => true,
            Expr::Closure(it) => it.capture.is_none(),
            Expr::Tuple(it) => all(&mut it.elems.iter()),
            Expr::Array(it) => all(&mut it.elems.iter()),
            Expr::Repeat(it) => self.is_harmless(&it.expr),
            Expr::Range(it) => all(&mut it.start.iter().chain(&it.end).map(|it| &**it)),
            Expr::Macro(it) => Standard::read(&it.mac).is_some_and(|it| {
                let values = if it.repeats { 1 } else { it.arguments.len() };
                it.effect == Effect::Builds
                    && values > 0
                    && all(&mut it.arguments.iter().take(values))
            }),
            _ => false,
        }
    }
}

/// How a function uses its variables, by name.
struct Uses<'a> {
    around: &'a Surroundings,
    /// Those that are moved on every path, or that must be copies.
    gone: BTreeSet<String>,
    buffers: BTreeSet<String>,
    /// How often each name is declared, or given a new value.
    values: BTreeMap<String, usize>,
    /// Whether the code that the walk is in may not run.
    is_conditional: bool,
    /// Whether it may run again, in which case what it takes by value is a copy.
    repeats: bool,
    in_closure: bool,
}

impl<'a> Uses<'a> {
    fn of(function: &Function, around: &'a Surroundings) -> Self {
        let mut uses = Self {
            around,
            gone: BTreeSet::new(),
            buffers: BTreeSet::new(),
            values: BTreeMap::new(),
            is_conditional: false,
            repeats: false,
            in_closure: false,
        };
        for input in &function.signature.inputs {
            uses.visit_pat(&parameter(input).0);
        }
        uses.visit_block(&function.body);
        if let Some(Stmt::Expr(value, None)) = function.body.stmts.last() {
            uses.take(value);
        }
        uses
    }

    fn are_gone(&self, pat: &Pat) -> bool {
        let mut names = bindings(pat).into_iter().map(|it| it.ident.to_string());
        names.all(|name| self.gone.contains(&name) && self.values[&name] == 1)
    }

    fn take(&mut self, expr: &Expr) {
        let is_sure = !self.in_closure && (self.repeats || !self.is_conditional);
        self.gone.extend(
            place::variable(expr)
                .filter(|_| is_sure)
                .map(ToString::to_string),
        );
    }
}

fn has_break(body: &syn::Block) -> bool {
    struct Finder(bool);
    impl Visit<'_> for Finder {
        fn visit_expr(&mut self, expr: &Expr) {
            self.0 |= matches!(expr, Expr::Break(_))
                || matches!(expr, Expr::Continue(it) if it.label.is_some());
            visit::visit_expr(self, expr);
        }
    }
    let mut finder = Finder(false);
    finder.visit_block(body);
    finder.0
}

impl Visit<'_> for Uses<'_> {
    fn visit_pat_ident(&mut self, pat: &syn::PatIdent) {
        *self.values.entry(pat.ident.to_string()).or_default() += 1;
        visit::visit_pat_ident(self, pat);
    }

    fn visit_expr(&mut self, expr: &Expr) {
        let outer = (self.is_conditional, self.repeats, self.in_closure);
        match expr {
            Expr::Binary(it)
                if matches!(
                    it.op,
                    BinOp::Add(_) | BinOp::Sub(_) | BinOp::Mul(_) | BinOp::Div(_) | BinOp::Rem(_)
                ) =>
            {
                self.take(&it.left);
                self.take(&it.right);
            }
            Expr::Binary(it) => {
                self.is_conditional |= matches!(it.op, BinOp::And(_) | BinOp::Or(_))
            }
            Expr::Cast(it) => self.take(&it.expr),
            Expr::Index(it) => self.take(&it.index),
            Expr::Range(it) => it.start.iter().chain(&it.end).for_each(|it| self.take(it)),
            Expr::Call(it) => it.args.iter().for_each(|it| self.take(it)),
            Expr::MethodCall(it) => it.args.iter().for_each(|it| self.take(it)),
            Expr::Array(it) => it.elems.iter().for_each(|it| self.take(it)),
            Expr::Tuple(it) => it.elems.iter().for_each(|it| self.take(it)),
            Expr::Assign(it) => {
                let mut names = Vec::new();
                crate::syntax::macros::names_in(
                    quote::ToTokens::to_token_stream(&it.left),
                    &mut names,
                );
                for name in names
                    .iter()
                    .filter(|_| !matches!(bare(&it.left), Expr::Index(_)))
                {
                    *self.values.entry(name.to_string()).or_default() += 1;
                }
            }
            Expr::ForLoop(it) => {
                self.take(&it.expr);
                self.visit_expr(&it.expr);
                self.visit_pat(&it.pat);
                (self.is_conditional, self.repeats) = (true, self.repeats || !has_break(&it.body));
                self.visit_block(&it.body);
                return (self.is_conditional, self.repeats, self.in_closure) = outer;
            }
            Expr::Closure(_) => self.in_closure = true,
            Expr::If(_) | Expr::Match(_) | Expr::While(_) | Expr::Loop(_) => {
                self.is_conditional = true
            }
            Expr::Block(it) => self.is_conditional |= it.label.is_some(),
            _ => {}
        }
        visit::visit_expr(self, expr);
        (self.is_conditional, self.repeats, self.in_closure) = outer;
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        if let Some(directive) = self.around.directive(call) {
            // Peers, roots and tags are `Copy`.
            let keys = directive
                .keys
                .iter()
                .filter(|(key, _)| key.passing() == Passing::Argument && *key != Key::Op);
            self.gone.extend(
                keys.filter_map(|it| place::variable(&it.1))
                    .map(ToString::to_string),
            );
            let buffers = directive
                .buffers
                .iter()
                .filter_map(|it| place::variable(referent(&it.expr)));
            self.buffers.extend(buffers.map(ToString::to_string));
            directive
                .buffers
                .iter()
                .for_each(|it| self.visit_expr(&it.expr));
            directive.keys.iter().for_each(|it| self.visit_expr(&it.1));
        } else if let Some(read) = Standard::read(call).filter(|it| it.repeats) {
            read.arguments.iter().for_each(|it| self.take(it));
        }
    }
}
