//! The macros of mdmp. Use them through the `mdmp` crate.
//!
//! The attribute is a pipeline: `syntax` reads directives and places, `check` refuses what cannot
//! be annotated, `splice` brings helpers into their callers, `analyze` gathers facts, `schedule`
//! decides, and `expand` writes the code. Only the first two can fail. `report` puts a schedule into
//! words.

mod analyze;
mod attribute;
mod check;
mod element;
mod expand;
mod krate;
mod ranks;
mod report;
mod schedule;
mod splice;
mod syntax;

use proc_macro::TokenStream;

/// Overlaps a function's communication with its computation, without changing its results.
///
/// It starts each transfer as early as it can, waits for it where its buffer is first needed, and
/// polls in the loops between. A loop over `any_order(..)` first runs the iterations that need no
/// message. It goes on a function or a method, or on an `impl` block or an inline module for all
/// inside. On a function with no directives it only adds the polls.
///
/// Directives order data, not hidden side effects: a wait may move past a call that writes a file
/// or blocks. `barrier!`, `wait!`, the printing macros, `wtime()` and `as_mpi()` order everything.
///
/// | Option | Meaning |
/// |---|---|
/// | `off` | Emit the plain program. |
/// | `explain` | While compiling, print where each transfer starts and waits, and why. `MDMP_EXPLAIN=1` does so for all. |
/// | `hoist = false` | Start each transfer where it is written, and run no iteration of a kernel across a directive. |
/// | `poll = false` | Add no polls to loops. |
/// | `crate = path` | The path of the `mdmp` crate, where the manifest does not show it. |
#[proc_macro_attribute]
pub fn distributed(options: TokenStream, item: TokenStream) -> TokenStream {
    or_untouched(
        attribute::distributed(options.into(), item.clone().into()),
        item,
    )
}

/// Lets a `Copy` struct travel in messages. Every field must be an element.
///
/// Padding, `#[repr(packed)]` and generics are all allowed. If the `mdmp` dependency cannot be
/// found under that name, name it with `#[mdmp(crate = path)]`.
#[proc_macro_derive(Element, attributes(mdmp))]
pub fn derive_element(item: TokenStream) -> TokenStream {
    element::derive(item.into())
        .unwrap_or_else(syn::Error::into_compile_error)
        .into()
}

/// Makes a test for each number of ranks: `#[mdmp::test(ranks = [1, 2, 5])] fn name(comm: &Comm)`.
///
/// The ranks are threads. The tests are named `name_on_1_rank`, `name_on_2_ranks` and so on, and
/// take over the function's `#[should_panic]` and `#[ignore]`. It may return a `Result`.
#[proc_macro_attribute]
pub fn test(options: TokenStream, item: TokenStream) -> TokenStream {
    or_untouched(ranks::tests(options.into(), item.clone().into()), item)
}

/// What `send!` and its kin forward to: `$crate`, the directive's name, then its arguments.
#[doc(hidden)]
#[proc_macro]
pub fn directive(input: TokenStream) -> TokenStream {
    expand::plain(input.into())
        .unwrap_or_else(syn::Error::into_compile_error)
        .into()
}

/// An error comes with the item as it was written, so that its callers and editors keep working.
fn or_untouched(result: syn::Result<proc_macro2::TokenStream>, item: TokenStream) -> TokenStream {
    match result {
        Ok(tokens) => tokens.into(),
        Err(error) => TokenStream::from_iter([error.into_compile_error().into(), item]),
    }
}
