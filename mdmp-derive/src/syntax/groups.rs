//! The invisible groups around the fragments that `macro_rules!` pastes in.
//!
//! rustc forgets them once they have passed through a procedural macro, so `$e * 2` with `a + b`
//! would turn into `a + b * 2`. Those that matter become parentheses here.

use proc_macro2::{Delimiter, Group, Span, TokenStream, TokenTree};
use quote::quote;
use syn::Expr;

pub fn make_visible(tokens: TokenStream) -> TokenStream {
    rebuilt(tokens.clone()).unwrap_or(tokens)
}

/// `None` if nothing changes, which is nearly always.
fn rebuilt(tokens: TokenStream) -> Option<TokenStream> {
    let mut trees: Vec<_> = tokens.into_iter().collect();
    let mut has_changed = false;
    for index in 0..trees.len() {
        let TokenTree::Group(group) = &trees[index] else {
            continue;
        };
        let inner = rebuilt(group.stream());
        let new = if group.delimiter() == Delimiter::None {
            let before = index.checked_sub(1).map(|before| &trees[before]);
            Some(fragment(
                inner.unwrap_or_else(|| group.stream()),
                group.span(),
                before,
                trees.get(index + 1),
            ))
        } else {
            inner.map(|inner| regrouped(group.delimiter(), inner, group.span()))
        };
        if let Some(new) = new {
            (trees[index], has_changed) = (new, true);
        }
    }
    has_changed.then(|| trees.into_iter().collect())
}

fn fragment(
    inner: TokenStream,
    span: Span,
    before: Option<&TokenTree>,
    after: Option<&TokenTree>,
) -> TokenTree {
    let is_operator = |token: Option<&TokenTree>, others: &str| match token {
        Some(TokenTree::Punct(it)) => !others.contains(it.as_char()),
        Some(TokenTree::Ident(it)) => it == "as" || it == "mut",
        _ => false,
    };
    let is_called = matches!(after, Some(TokenTree::Group(it)) if matches!(it.delimiter(), Delimiter::Parenthesis | Delimiter::Bracket));
    let is_operand = is_operator(before, ",;:") || is_operator(after, ",;:") || is_called;
    let has_method = matches!(after, Some(TokenTree::Punct(it)) if it.as_char() == '.' && it.spacing() == proc_macro2::Spacing::Alone);
    // In the macro's span, so that no lint calls the new delimiters unused.
    let hidden = Span::mixed_site().located_at(span);
    let needs_parentheses = match syn::parse2(inner.clone()) {
        // syn would ask for a semicolon after a `$block` that stands as a statement.
        Ok(Expr::Block(block))
            if block.label.is_none() && block.attrs.is_empty() && !has_method =>
        {
            let stmts = &block.block.stmts;
            return regrouped(Delimiter::Brace, quote!(#(#stmts)*), hidden);
        }
        // A negative literal may be part of a pattern, which takes no parentheses.
        Ok(Expr::Unary(it)) if matches!(*it.expr, Expr::Lit(_)) => has_method,
        Ok(
            Expr::Binary(_)
            | Expr::Cast(_)
            | Expr::Range(_)
            | Expr::Unary(_)
            | Expr::Reference(_)
            | Expr::Closure(_),
        ) => is_operand,
        Ok(Expr::Block(_) | Expr::If(_) | Expr::Match(_)) => has_method,
        _ => false,
    };
    if needs_parentheses {
        regrouped(Delimiter::Parenthesis, inner, hidden)
    } else {
        regrouped(Delimiter::None, inner, span)
    }
}

fn regrouped(delimiter: Delimiter, inner: TokenStream, span: Span) -> TokenTree {
    let mut group = Group::new(delimiter, inner);
    group.set_span(span);
    group.into()
}
