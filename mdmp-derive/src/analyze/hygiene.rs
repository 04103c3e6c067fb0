//! Whether two names with the same text are the same name.
//!
//! A `macro_rules!` may write a function in which its own `i` and its caller's `i` are different
//! variables. Stable Rust has no call that compares hygiene, but the debug form of a span shows it.

use proc_macro2::Span;
use syn::Ident;

#[derive(Clone, PartialEq, Eq)]
pub struct Hygiene(String);

impl Hygiene {
    pub fn of(name: &Ident) -> Self {
        Self::of_span(name.span())
    }

    fn of_span(span: Span) -> Self {
        Self(format!("{:?}", span.located_at(Span::call_site())))
    }

    /// Whether this compiler's spans show it. Outside a compiler there is no hygiene.
    pub fn is_visible() -> bool {
        !proc_macro::is_available()
            || Self::of_span(Span::call_site()) != Self::of_span(Span::mixed_site())
    }
}
