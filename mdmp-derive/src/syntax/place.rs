//! Places: expressions that name memory, and name the same memory when evaluated again.

use syn::parse::{ParseStream, Parser};
use syn::{Expr, ExprMethodCall, Ident, Lit, Member, Token, UnOp};

use super::bare;

/// The last step of a place.
#[derive(Clone, Copy)]
pub enum Projection<'a> {
    Deref,
    Field(&'a Member),
    Index(&'a Expr),
    View(&'a ExprMethodCall, View<'a>),
}

/// A method that is known to return a part of its receiver.
#[derive(Clone, Copy)]
pub enum View<'a> {
    /// `as_slice` and its kin, which return a reference.
    AsSlice,
    /// ndarray's `view`.
    Whole,
    /// `row`, `column` or `index_axis`: the axis that is fixed, and where.
    Lane(usize, &'a Expr),
    /// `slice(s![..])`.
    Slice(&'a Expr),
}

/// Splits a place into the place that it is a part of, and the step from there.
pub fn project(expr: &Expr) -> Option<(&Expr, Projection<'_>)> {
    match bare(expr) {
        Expr::Field(field) => Some((&field.base, Projection::Field(&field.member))),
        Expr::Index(index) => Some((&index.expr, Projection::Index(&index.index))),
        Expr::Unary(unary) if matches!(unary.op, UnOp::Deref(_)) => {
            Some((&unary.expr, Projection::Deref))
        }
        Expr::MethodCall(call) => Some((&call.receiver, Projection::View(call, view(call)?))),
        _ => None,
    }
}

/// The variable at the bottom of a place, and the steps from it outwards.
pub fn split(mut expr: &Expr) -> Option<(&Ident, Vec<Projection<'_>>)> {
    let mut steps = Vec::new();
    while let Some((base, step)) = project(expr) {
        steps.push(step);
        expr = base;
    }
    steps.reverse();
    Some((variable(expr)?, steps))
}

pub fn variable(expr: &Expr) -> Option<&Ident> {
    match bare(expr) {
        Expr::Path(path) if path.qself.is_none() => path.path.get_ident(),
        _ => None,
    }
}

/// What a buffer argument refers to.
pub fn referent(expr: &Expr) -> &Expr {
    match bare(expr) {
        Expr::Reference(reference) => &reference.expr,
        _ => expr,
    }
}

/// The argument of a call of the function `name`, by any path.
pub fn argument_of<'a>(name: &str, expr: &'a Expr) -> Option<&'a Expr> {
    let Expr::Call(call) = bare(expr) else {
        return None;
    };
    let Expr::Path(path) = bare(&call.func) else {
        return None;
    };
    (call.args.len() == 1 && path.path.segments.last()?.ident == name).then(|| &call.args[0])
}

pub fn integer(expr: &Expr) -> Option<i64> {
    match bare(expr) {
        Expr::Lit(literal) => match &literal.lit {
            Lit::Int(int) => int.base10_parse().ok(),
            _ => None,
        },
        _ => None,
    }
}

fn view(call: &ExprMethodCall) -> Option<View<'_>> {
    let arguments: Vec<_> = call.args.iter().collect();
    let is_as_slice = |call: &ExprMethodCall| matches!(view(call), Some(View::AsSlice));
    Some(match (&*call.method.to_string(), &arguments[..]) {
        ("as_slice" | "as_mut_slice" | "as_slice_mut", []) => View::AsSlice,
        ("unwrap", []) | ("expect", [Expr::Lit(_)]) => match bare(&call.receiver) {
            Expr::MethodCall(inner) if is_as_slice(inner) => View::AsSlice,
            _ => return None,
        },
        ("view" | "view_mut", []) => View::Whole,
        ("row" | "row_mut", [at]) => View::Lane(0, at),
        ("column" | "column_mut", [at]) => View::Lane(1, at),
        ("index_axis" | "index_axis_mut", [axis, at]) => {
            View::Lane(integer(argument_of("Axis", axis)?)?.try_into().ok()?, at)
        }
        ("slice" | "slice_mut", [info]) if slice_entries(info).is_some() => View::Slice(info),
        _ => return None,
    })
}

/// One axis of `s![..]`: an index or a range, and the step after `;`.
pub struct SliceEntry {
    pub cut: Expr,
    pub step: Option<Expr>,
}

pub fn slice_entries(expr: &Expr) -> Option<Vec<SliceEntry>> {
    let Expr::Macro(call) = bare(expr) else {
        return None;
    };
    if call.mac.path.segments.last()?.ident != "s" {
        return None;
    }
    let entry = |input: ParseStream| {
        let cut = input.parse()?;
        let step = input.parse::<Option<Token![;]>>()?;
        let step = step.map(|_| input.parse()).transpose()?;
        Ok(SliceEntry { cut, step })
    };
    let entries = |input: ParseStream| input.parse_terminated(entry, Token![,]);
    let entries = entries.parse2(call.mac.tokens.clone()).ok()?;
    Some(entries.into_iter().collect())
}
