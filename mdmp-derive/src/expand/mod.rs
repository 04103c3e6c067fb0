//! Writes the output. Nothing here decides anything.

mod footprint;
mod kernel;
mod loops;
mod lower;
mod managed;
mod originals;
mod place;
mod rewrite;
mod transfer;

pub use lower::plain;
pub use rewrite::rewrite;

use std::cell::OnceCell;

use proc_macro2::{Ident, Span, TokenStream};
use quote::quote_spanned;

use crate::analyze::{Facts, Path};
use crate::schedule::Schedule;

/// What every part of the expansion reads.
struct Context<'a> {
    facts: &'a Facts,
    schedule: &'a Schedule,
    /// The variable of each transfer.
    names: Vec<Ident>,
    /// The wait of each, which may be written many times.
    waits: Vec<OnceCell<TokenStream>>,
    originals: originals::Originals,
}

impl Context<'_> {
    /// A variable or a field of one, as an expression.
    fn path(&self, path: &Path) -> TokenStream {
        let (root, fields) = (&self.facts.locals[path.root].ident, path.fields());
        quote_spanned!(generated(root.span())=> #root #(.#fields)*)
    }

    /// A variable named after a place, so that the expansion reads well.
    fn name_after(facts: &Facts, path: &Path, suffix: &str) -> String {
        let place = facts.describe(path).replace("r#", "").replace("self.", "");
        format!("__{}_{suffix}", place.replace('.', "_"))
    }
}

/// A span that points at the user's code, but belongs to the macro: its variables clash with
/// none of the user's, and lints leave it alone.
fn generated(user: Span) -> Span {
    Span::mixed_site().located_at(user)
}

fn temporary(name: &str, user: Span) -> Ident {
    Ident::new(name, generated(user))
}
