//! Reads what the user wrote.

mod directive;
mod groups;
pub mod macros;
mod options;
pub mod place;
mod table;

pub use directive::{Buffer, Directive, Role};
pub use groups::make_visible;
pub use options::{Options, read_options};
pub use table::{Family, Form, Key, Passing};

use syn::Expr;

/// An expression without its parentheses, the invisible ones of `macro_rules!` included.
pub fn bare(mut expr: &Expr) -> &Expr {
    loop {
        match expr {
            Expr::Paren(inner) => expr = &inner.expr,
            Expr::Group(inner) => expr = &inner.expr,
            _ => return expr,
        }
    }
}
