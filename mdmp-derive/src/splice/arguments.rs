//! What becomes of an argument: a variable of its own, or a place that stands wherever its parameter did.
//!
//! The second is what lets the analysis see that the caller and the helper use one buffer. It is right
//! only where the types show that no `Deref` of the program's lies between the two.

use proc_macro2::Span;
use syn::{Expr, Type, parse_quote_spanned};

use super::types::{Bindings, Scope, element, head, peeled, ungrouped};
use crate::analyze::{Class, Method};
use crate::syntax::bare;
use crate::syntax::macros::{Effect, Standard};
use crate::syntax::place::{self, Projection};

/// A reference parameter, as a place of the caller's.
#[derive(Clone)]
pub(super) struct Alias {
    /// Fields and subscripts find the referent from here by themselves.
    pub base: Expr,
    /// The references in the type of that, outermost first, each with whether it is a `&mut`.
    layers: Vec<bool>,
    pub is_mut: bool,
    /// The parameter is a slice, and if so whether of numbers, or of arrays of them.
    pub slice: Option<bool>,
    /// The referent is a vector or an array, and the parameter a slice.
    pub is_sliced: bool,
    is_array: bool,
    /// The type of the referent.
    pub ty: Type,
}

impl Alias {
    /// `argument` for a parameter of the type `wanted`. A receiver is borrowed as its method needs.
    pub fn of(argument: &Expr, wanted: &Type, is_receiver: bool, scope: &Scope) -> Option<Self> {
        let Type::Reference(wanted) = ungrouped(wanted) else {
            return None;
        };
        let (base, is_borrowed) = match bare(argument) {
            Expr::Reference(it) => (bare(&it.expr), true),
            other => (other, is_receiver),
        };
        let (_, steps) = place::split(base)?;
        (steps
            .iter()
            .all(|it| matches!(it, Projection::Field(_) | Projection::Deref)))
        .then_some(())?;
        let known = scope.type_of(base)?;
        let ((ty, layers), to) = (peeled(&known), ungrouped(&wanted.elem));
        let is_sliced = matches!(to, Type::Slice(_)) && element(ty).is_some();
        let is_named = |ty: &Type| {
            !matches!(ty, Type::Infer(_))
                && head(ty).is_none_or(|it| !scope.generics.contains(&it.0))
        };
        let is_same = || match (to, ty) {
            (Type::Slice(_), Type::Slice(_)) | (Type::Array(_), Type::Array(_)) => true,
            // A pointer may lead to another of its kind.
            _ if head(to).is_some_and(|it| it.0 == "Box") => Bindings::default().unify(to, ty),
            _ => head(to).zip(head(ty)).is_some_and(|(a, b)| a.0 == b.0),
        };
        let is_alias =
            (is_borrowed || !layers.is_empty()) && is_named(to) && (is_sliced || is_same());
        is_alias.then(|| Self {
            base: base.clone(),
            is_mut: wanted.mutability.is_some(),
            slice: matches!(to, Type::Slice(_)).then(|| holds_numbers(to)),
            is_sliced,
            is_array: matches!(ty, Type::Array(_)),
            ty: ty.clone(),
            layers,
        })
    }

    /// Whether the base has the very type of the parameter.
    pub fn is_exact(&self) -> bool {
        self.layers == [self.is_mut] && !self.is_sliced
    }

    /// What `*parameter` is.
    pub fn referent(&self, span: Span) -> Expr {
        let base = &self.base;
        if self.is_sliced {
            // As a tree, since the tokens `*v[..]` would mean something else.
            let mut slice: syn::ExprIndex = parse_quote_spanned!(span=> vector[..]);
            *slice.expr = base.clone();
            return Expr::Index(slice);
        }
        (self.layers.iter()).fold(
            base.clone(),
            |inner, _| parse_quote_spanned!(span=> *#inner),
        )
    }

    /// The parameter itself.
    pub fn reference(&self, span: Span) -> Expr {
        let referent = self.referent(span);
        match self.is_mut {
            true => parse_quote_spanned!(span=> &mut #referent),
            false if self.is_exact() => self.base.clone(),
            false => parse_quote_spanned!(span=> &#referent),
        }
    }

    /// The same for a directive, to which a vector is as good as its slice.
    pub fn buffer(&self, span: Span) -> Expr {
        let is_sliced = self.is_sliced && self.is_array;
        match (Self {
            is_sliced,
            ..self.clone()
        }) {
            it if it.is_exact() => it.base,
            it => it.reference(span),
        }
    }
}

fn holds_numbers(ty: &Type) -> bool {
    match ungrouped(ty) {
        Type::Slice(syn::TypeSlice { elem, .. }) | Type::Array(syn::TypeArray { elem, .. }) => {
            holds_numbers(elem)
        }
        other => is_number(other),
    }
}

/// Whether `expr` leaves no temporary behind whose end could be noticed, so that it may end a statement
/// of its own.
pub(super) fn is_simple(expr: &Expr) -> bool {
    let all = |mut parts: &mut dyn Iterator<Item = &Expr>| Iterator::all(&mut parts, is_simple);
    match bare(expr) {
        Expr::Lit(_) | Expr::Path(_) | Expr::Closure(_) => true,
        Expr::Field(syn::ExprField { base, .. }) => is_lasting(base),
        Expr::Index(it) => is_lasting(&it.expr) && is_simple(&it.index),
        Expr::Reference(it) => is_lasting(&it.expr) || is_constant(&it.expr),
        Expr::Unary(it) if matches!(it.op, syn::UnOp::Deref(_)) => is_lasting(&it.expr),
        Expr::Unary(syn::ExprUnary { expr, .. }) | Expr::Cast(syn::ExprCast { expr, .. }) => {
            is_simple(expr)
        }
        Expr::Binary(it) => is_simple(&it.left) && is_simple(&it.right),
        Expr::Range(it) => all(&mut it.start.iter().chain(&it.end).map(|it| &**it)),
        Expr::Array(it) => all(&mut it.elems.iter()),
        Expr::Tuple(it) => all(&mut it.elems.iter()),
        Expr::Repeat(it) => is_simple(&it.expr),
        Expr::Struct(it) => it.rest.is_none() && all(&mut it.fields.iter().map(|it| &it.expr)),
        Expr::Call(it) => is_simple(&it.func) && all(&mut it.args.iter()),
        Expr::MethodCall(it) => {
            let name = it.method.to_string();
            let takes_value = matches!(Method::named(&name), Method::Arithmetic | Method::Adapts)
                && !name.contains("_mut")
                || ["map", "sum", "collect", "fold", "for_each"].contains(&&*name);
            (is_lasting(&it.receiver) || takes_value && is_simple(&it.receiver))
                && all(&mut it.args.iter())
        }
        Expr::Macro(it) => Standard::read(&it.mac)
            .is_some_and(|it| it.effect == Effect::Builds && all(&mut it.arguments.iter())),
        _ => false,
    }
}

/// A place in a variable.
fn is_lasting(expr: &Expr) -> bool {
    match place::project(expr) {
        Some((base, Projection::Field(_) | Projection::Deref)) => is_lasting(base),
        Some((base, Projection::Index(at))) => is_lasting(base) && is_simple(at),
        Some((_, Projection::View(..))) => false,
        None => matches!(bare(expr), Expr::Path(_)),
    }
}

fn is_constant(expr: &Expr) -> bool {
    match bare(expr) {
        Expr::Lit(_) => true,
        Expr::Unary(it) => is_constant(&it.expr),
        Expr::Array(it) => it.elems.iter().all(is_constant),
        Expr::Repeat(it) => is_constant(&it.expr),
        _ => false,
    }
}

/// Whether no coercion leads to this type, and a value of it is a copy that borrows nothing.
pub(super) fn is_number(ty: &Type) -> bool {
    Class::of_type(ty) == Class::NUMBER
}
