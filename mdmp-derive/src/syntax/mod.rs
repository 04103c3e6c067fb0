//! Reads what the user wrote.

mod directive;
mod groups;
pub mod macros;
mod options;
pub mod place;
mod table;

pub use directive::{Buffer, Directive, Role};
pub use groups::make_visible;
pub use options::{Options, crate_path, read_options, takes};
pub use table::{Family, Form, Key, Passing};

use syn::Expr;

/// [`bare`], to change it.
pub fn bare_mut(expr: &mut Expr) -> &mut Expr {
    match expr {
        Expr::Paren(inner) => bare_mut(&mut inner.expr),
        Expr::Group(inner) => bare_mut(&mut inner.expr),
        _ => expr,
    }
}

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
