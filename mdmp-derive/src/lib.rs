//! The macros of mdmp. Use them through the `mdmp` crate.

mod element;
mod expand;
mod krate;
mod ranks;
mod syntax;

use proc_macro::TokenStream;

/// Overlaps a function's communication with its computation.
#[proc_macro_attribute]
pub fn distributed(_options: TokenStream, item: TokenStream) -> TokenStream {
    item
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
