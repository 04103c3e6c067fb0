//! A loop in strips, with waits and polls between them.

use proc_macro2::{Ident, Literal, Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::{Expr, Lifetime, Stmt};

use super::footprint::Arithmetic;
use super::transfer::Parts;
use super::{Context, generated};
use crate::analyze::LoopStyle;
use crate::schedule::Polling;

/// How many iterations of a loop with no call and no loop inside run before the first look at the
/// clock. A short one then pays for nothing but a comparison.
const TIGHT_STRIP: u32 = 4096;

/// The label of the loop over strips. Such loops never nest.
pub fn label() -> Lifetime {
    Lifetime::new("'__strips", Span::mixed_site())
}

pub fn in_strips(context: &Context, polling: &Polling, mut expr: Expr) -> TokenStream {
    let span = generated(polling.span);
    let first = Literal::u32_unsuffixed(if polling.is_tight { TIGHT_STRIP } else { 1 });
    let body = match &mut expr {
        Expr::While(it) => &mut it.body,
        Expr::Loop(it) => &mut it.body,
        Expr::ForLoop(it) => return counted(context, polling, it, &first),
        _ => return quote!(#expr),
    };
    let tick = Expr::Verbatim(quote_spanned!(span=> __ticker.tick();));
    body.stmts.insert(0, Stmt::Expr(tick, None));
    quote_spanned!(span=> { let mut __ticker = __mdmp::Ticker::new(#first); #expr })
}

fn counted(
    context: &Context,
    polling: &Polling,
    it: &mut syn::ExprForLoop,
    first: &Literal,
) -> TokenStream {
    let span = generated(polling.span);
    let is_range = polling.style == LoopStyle::Range;
    let part = match (is_range, polling.any_order) {
        (true, _) => quote_spanned!(span=> __strips.part(&__range)),
        (false, false) if polling.style == LoopStyle::Container => {
            quote_spanned!(span=> __mdmp::Source::new(&mut __items).strip_of(&mut __strips))
        }
        (false, false) => quote_spanned!(span=> __strips.take(&mut __items)),
        (false, true) => quote_spanned!(span=> __strips.take_any(&mut __items)),
    };
    let source = std::mem::replace(&mut *it.expr, Expr::Verbatim(part));
    let mut strips = match &polling.start {
        _ if is_range => quote_spanned!(span=> __mdmp::Strips::of_range(&__range, #first)),
        Some(start) => {
            let start = Arithmetic::new(context, start, span).value();
            quote_spanned!(span=> __mdmp::Strips::of_numbered(&__items, #start, #first))
        }
        None => quote_spanned!(span=> __mdmp::Strips::of_items(#first)),
    };
    strips.extend(
        polling
            .any_order
            .then(|| quote_spanned!(span=> .in_any_order())),
    );
    strips.extend((!polling.polls).then(|| quote_spanned!(span=> .without_polls())));

    let (footprints, advance, waits) = checks(context, polling, span);
    let label = (!polling.breaks.is_empty()).then(label).into_iter();
    let unused = it.label.as_ref().filter(|_| !polling.breaks.is_empty());
    let allow = unused.map(|_| quote_spanned!(span=> #[allow(unused_labels)]));
    let run = quote_spanned! {span=>
        let mut __strips = #strips;
        #(#label:)* while __strips.#advance { #waits #allow #it }
    };
    if is_range {
        return quote_spanned!(span=> { #footprints let __range = #source; #run });
    }
    let items = if polling.any_order {
        quote_spanned!(span=> __mdmp::Deferring::new(#source))
    } else {
        quote_spanned!(span=> ::core::iter::IntoIterator::into_iter(#source))
    };
    // As in the loop that it replaces, the iterator's temporaries last to the end and no longer.
    quote_spanned!(span=> { #footprints match #items { mut __items => { #run } }; })
}

/// The footprints' definitions, the call that finds the next strip, and the waits before it.
fn checks(
    context: &Context,
    polling: &Polling,
    span: Span,
) -> (TokenStream, TokenStream, TokenStream) {
    let (mut footprints, mut needs, mut waits) =
        (TokenStream::new(), Vec::new(), TokenStream::new());
    for check in &polling.checks {
        let used: Ident =
            format_ident!("{}_needed", context.names[check.transfers[0]], span = span);
        let cells = Arithmetic::new(context, &check.footprint, span).cells();
        footprints.extend(quote_spanned!(span=> let #used = #cells;));
        let lists = check.transfers.iter().map(|&id| &context.names[id]);
        needs.push(quote_spanned!(span=> &__mdmp::Need(#used, [#(&#lists.area),*])));
        let needed = quote_spanned!(span=> __needed);
        waits.extend(quote_spanned!(span=> let #needed = #used(__strips.extent());));
        for &id in &check.transfers {
            waits.extend(Parts::new(context, id).wait_if(&needed));
        }
    }
    let advance = if needs.is_empty() {
        quote_spanned!(span=> advance())
    } else {
        quote_spanned!(span=> advance_around(&[#(#needs),*]))
    };
    (footprints, advance, waits)
}
