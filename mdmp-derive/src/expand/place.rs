//! A buffer whose subscripts are evaluated once and kept, so that it can be named again later.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote_spanned};
use syn::Expr;

use super::footprint::ask_type;
use super::temporary;
use crate::syntax::place::{self, Projection, View};
use crate::syntax::{Buffer, bare};

pub struct Saved {
    /// The variable that holds each subscript, and its value.
    pub subscripts: Vec<(Ident, Expr)>,
    /// Whether the last step of the place takes the last of them.
    pub ends_in_subscript: bool,
    /// Whether that step may pick one element, which may be a vector.
    pub ends_in_element: bool,
    /// The buffer, taking copies of the subscripts.
    pub now: Buffer,
    /// The buffer, taking the subscripts themselves.
    pub later: Buffer,
    /// The runtime's `Cells` for it.
    pub cells: TokenStream,
}

impl Saved {
    /// `is_reference` says whether the buffer's variable is known to be one.
    pub fn new(buffer: &Buffer, is_reference: bool, span: Span) -> Self {
        let mut subscripts = Vec::new();
        let mut later = buffer.expr.clone();
        for_each_subscript(&mut later, &mut |at| {
            let name = temporary(&format!("__at{}", "_".repeat(subscripts.len())), span);
            let value = std::mem::replace(at, Expr::Verbatim(name.to_token_stream()));
            subscripts.push((name, value));
        });
        let (mut now, mut names) = (buffer.expr.clone(), subscripts.iter());
        for_each_subscript(&mut now, &mut |at| {
            let name = names.next().map(|(name, _)| name);
            *at = Expr::Verbatim(quote_spanned!(span=> #name.clone()));
        });

        let mut names = subscripts.iter().map(|(name, _)| name);
        let cells = cells(&buffer.expr, &now, is_reference, &mut names, span);
        let last =
            place::project(place::referent(&buffer.expr)).and_then(|(_, step)| subscript(&step));
        let role = buffer.role;
        Self {
            ends_in_subscript: last.is_some_and(needs_saving),
            ends_in_element: matches!(place::project(place::referent(&buffer.expr)), Some((_, Projection::Index(at))) if !matches!(bare(at), Expr::Range(_))),
            cells,
            subscripts,
            now: Buffer { role, expr: now },
            later: Buffer { role, expr: later },
        }
    }

    /// The subscripts as one value, or as the pattern that takes it apart.
    pub fn tuple(&self, span: Span) -> TokenStream {
        let names = self.subscripts.iter().map(|(name, _)| name);
        match &self.subscripts[..] {
            [(name, _)] => name.to_token_stream(),
            _ => quote_spanned!(span=> (#(#names),*)),
        }
    }
}

fn subscript<'a>(step: &Projection<'a>) -> Option<&'a Expr> {
    match *step {
        Projection::Index(at) | Projection::View(_, View::Lane(_, at) | View::Slice(at)) => {
            Some(at)
        }
        _ => None,
    }
}

fn needs_saving(at: &Expr) -> bool {
    match bare(at) {
        Expr::Lit(_) => false,
        Expr::Range(range) => range.start.is_some() || range.end.is_some(),
        _ => true,
    }
}

/// Visits the subscripts that need saving, in the order of their evaluation.
fn for_each_subscript(expr: &mut Expr, visit: &mut dyn FnMut(&mut Expr)) {
    let is_subscripted =
        place::project(expr).is_some_and(|(_, step)| subscript(&step).is_some_and(needs_saving));
    let (base, at) = match expr {
        Expr::Reference(it) => (&mut it.expr, None),
        Expr::Paren(it) => (&mut it.expr, None),
        Expr::Group(it) => (&mut it.expr, None),
        Expr::Unary(it) => (&mut it.expr, None),
        Expr::Field(it) => (&mut it.base, None),
        Expr::Index(it) => (&mut it.expr, Some(&mut *it.index)),
        Expr::MethodCall(it) => (&mut it.receiver, it.args.last_mut()),
        _ => return,
    };
    for_each_subscript(base, visit);
    if let Some(at) = at.filter(|_| is_subscripted) {
        visit(at);
    }
}

/// The cells of the buffer `written`, which is `saved` once its subscripts are. No step is
/// evaluated for them unless all before it are standard ones.
fn cells<'a>(
    written: &Expr,
    saved: &Expr,
    is_reference: bool,
    names: &mut impl Iterator<Item = &'a Ident>,
    span: Span,
) -> TokenStream {
    let is_sure = |base: &Expr| is_reference && place::variable(base).is_some();
    let (mut steps, mut tests) = (Vec::new(), Vec::new());
    // A buffer that is neither borrowed nor a view is taken to be a pointer.
    let is_view = matches!(place::project(written), Some((_, Projection::View(..))));
    if !matches!(bare(written), Expr::Reference(_)) && !is_view && !is_sure(written) {
        tests.push(ask_type(saved, "is_pointer", span));
    }
    let (mut written, mut saved) = (place::referent(written), place::referent(saved));
    while let Some((base, step)) = place::project(written) {
        saved = match bare(saved) {
            Expr::Field(it) => &it.base,
            Expr::Index(it) => &it.expr,
            Expr::Unary(it) => &it.expr,
            Expr::MethodCall(it) => &it.receiver,
            _ => base,
        };
        match step {
            Projection::Field(_) => tests.push(ask_type(saved, "is_plain", span)),
            Projection::Deref => {
                tests.extend((!is_sure(base)).then(|| ask_type(saved, "is_pointer", span)))
            }
            // Its receiver is the result of `as_slice`, which has its own test.
            Projection::View(call, _) if call.method == "unwrap" || call.method == "expect" => {}
            _ => steps.push((saved, step)),
        }
        written = base;
    }
    let picks = steps.iter().rev().map(|(base, step)| {
        let at = subscript(step).map(|at| match needs_saving(at) {
            true => names.next().to_token_stream(),
            false => quote_spanned!(span=> (#at)),
        });
        pick(base, step, at, span)
    });
    let cells = picks.reduce(|outer, inner| {
        quote_spanned!(span=> match #outer { __outer if __outer.is_standard() => __outer.then(#inner), __outer => __outer })
    });
    let cells = cells.unwrap_or_else(|| quote_spanned!(span=> __mdmp::Cells::WHOLE));
    if tests.is_empty() {
        return cells;
    }
    quote_spanned!(span=> if #(#tests)&&* { #cells } else { __mdmp::Cells::OPAQUE })
}

/// The cells that `step`, whose subscript is `at`, picks from `base`.
fn pick(base: &Expr, step: &Projection, at: Option<TokenStream>, span: Span) -> TokenStream {
    if at.is_none() {
        return quote_spanned!(span=> __mdmp::Probe(&#base).shape().whole());
    }
    if let Projection::Index(_) = step {
        return quote_spanned!(span=> __mdmp::Indexed(&#base, &#at).cells());
    }
    let at = quote_spanned!(span=> __mdmp::Probe(&#at).subscript());
    let shape = quote_spanned!(span=> __mdmp::Probe(&#base).shape());
    match step {
        Projection::View(_, View::Lane(axis, _)) => quote_spanned!(span=> #shape.lane(#axis, #at)),
        _ => quote_spanned!(span=> #shape.slice(#at)),
    }
}

/// A test that the last subscript of `place` will not panic.
pub fn in_bounds(place: &Expr, span: Span) -> Option<TokenStream> {
    let (base, step) = place::project(place)?;
    let at = subscript(&step).map(|at| quote_spanned!(span=> (#at)));
    let cells = pick(base, &step, at, span);
    Some(quote_spanned!(span=> #cells.in_bounds()))
}
