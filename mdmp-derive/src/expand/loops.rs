//! A loop in strips, with polls between them.

use proc_macro2::{Literal, Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::{Expr, Lifetime, Stmt};

use super::generated;
use crate::analyze::LoopStyle;
use crate::schedule::Polling;

/// How many iterations of a loop with no call and no loop inside run before the first look at the
/// clock. A short one then pays for nothing but a comparison.
const TIGHT_STRIP: u32 = 4096;

/// The label of the loop over strips. Such loops never nest.
pub fn label() -> Lifetime {
    Lifetime::new("'__strips", Span::mixed_site())
}

/// The length of a loop's first strip.
pub fn first_strip(is_tight: bool) -> Literal {
    Literal::u32_unsuffixed(if is_tight { TIGHT_STRIP } else { 1 })
}

/// The label of the loop over strips, if `it` has `break`s, and what then goes in front of `it`.
pub fn labelled(
    it: &Expr,
    has_breaks: bool,
    span: Span,
) -> (Option<TokenStream>, Option<TokenStream>) {
    let (label, has_own) = (
        label(),
        matches!(it, Expr::ForLoop(it) if it.label.is_some()),
    );
    (
        has_breaks.then(|| quote_spanned!(span=> #label:)),
        (has_breaks && has_own).then(|| quote_spanned!(span=> #[allow(unused_labels)])),
    )
}

/// Statements, in a closure that runs at once if `is_apart`.
pub fn apart(code: TokenStream, is_apart: bool, span: Span) -> TokenStream {
    if is_apart {
        quote_spanned!(span=> __mdmp::apart(#[inline(always)] || { #code });)
    } else {
        code
    }
}

pub fn in_strips(polling: &Polling, mut expr: Expr) -> TokenStream {
    let (span, first) = (generated(polling.span), first_strip(polling.is_tight));
    let (label, allow) = labelled(&expr, !polling.breaks.is_empty(), span);
    let body = match &mut expr {
        Expr::While(it) => &mut it.body,
        Expr::Loop(it) => &mut it.body,
        Expr::ForLoop(it) => {
            let (part, strips) = counted(polling.style, &first, span);
            let source = std::mem::replace(&mut *it.expr, Expr::Verbatim(part));
            let (items, name) = match polling.style {
                LoopStyle::Range => (
                    quote_spanned!(span=> (#source,)),
                    quote_spanned!(span=> (__range,)),
                ),
                _ => (
                    quote_spanned!(span=> ::core::iter::IntoIterator::into_iter(#source)),
                    quote_spanned!(span=> mut __items),
                ),
            };
            let run = quote_spanned!(span=> let mut __strips = #strips; #label while __strips.advance() { #allow #expr });
            let run = apart(run, polling.is_apart, span);
            // As in the loop that it replaces, the header's temporaries last to the end and no longer.
            return quote_spanned!(span=> { match #items { #name => { #run } }; });
        }
        _ => return quote!(#expr),
    };
    let tick = Expr::Verbatim(quote_spanned!(span=> __ticker.tick();));
    body.stmts.insert(0, Stmt::Expr(tick, None));
    quote_spanned!(span=> { let mut __ticker = __mdmp::Ticker::new(#first); #expr })
}

/// What a strip of a `for` runs over, and the strips.
fn counted(style: LoopStyle, first: &Literal, span: Span) -> (TokenStream, TokenStream) {
    let of_items = quote_spanned!(span=> __mdmp::Strips::of_items(#first));
    match style {
        LoopStyle::Range => (
            quote_spanned!(span=> __strips.part(&__range)),
            quote_spanned!(span=> __mdmp::Strips::of_range(&__range, #first)),
        ),
        LoopStyle::Container => (
            quote_spanned!(span=> __mdmp::Source::new(&mut __items).strip_of(&mut __strips)),
            of_items,
        ),
        _ => (quote_spanned!(span=> __strips.take(&mut __items)), of_items),
    }
}
