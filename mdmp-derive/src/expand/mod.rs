//! Writes the output. Nothing here decides anything.

mod lower;

pub use lower::plain;

use proc_macro2::{Ident, Span};

/// A span that points at the user's code, but belongs to the macro: its variables clash with
/// none of the user's, and lints leave it alone.
fn generated(user: Span) -> Span {
    Span::mixed_site().located_at(user)
}

fn temporary(name: &str, user: Span) -> Ident {
    Ident::new(name, generated(user))
}
