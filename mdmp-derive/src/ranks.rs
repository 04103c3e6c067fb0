//! `#[mdmp::test]`.

use darling::FromMeta;
use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote};
use syn::{Attribute, Error, ItemFn, LitInt, Path, Result, ReturnType};

use crate::krate;
use crate::syntax::{crate_path, make_visible, read_options, takes};

#[derive(FromMeta)]
struct Options {
    #[darling(default, with = |option| takes(option, "a list of numbers: `ranks = [1, 2, 5]`"))]
    ranks: Vec<LitInt>,
    #[darling(default, rename = "crate", with = crate_path)]
    krate: Option<Path>,
}

pub fn tests(options: TokenStream, item: TokenStream) -> Result<TokenStream> {
    let Options { ranks, krate } = read_options(options, &["ranks", "crate"])?;
    let (counts, krate) = (counts(&ranks)?, krate::path(krate));
    let mut function: ItemFn = syn::parse2(make_visible(item))?;
    let signature = &function.sig;
    if signature.inputs.len() != 1 || signature.asyncness.is_some() {
        let message = "a test on ranks is written `fn name(comm: &Comm)`";
        return Err(Error::new_spanned(signature, message));
    }

    let name = &signature.ident;
    let rank = match signature.output {
        ReturnType::Default => quote!(#name),
        ReturnType::Type(..) => quote! {
            |__comm| ::core::assert!(
                ::std::process::Termination::report(#name(__comm)) == ::std::process::ExitCode::SUCCESS,
                "the test returned an error",
            )
        },
    };
    let (harness, own) = function.attrs.drain(..).partition(is_for_the_harness);
    function.attrs = own;
    let tests = counts.iter().map(|&count| {
        let plural = if count == 1 { "" } else { "s" };
        let test = format_ident!("{}_on_{count}_rank{plural}", name, span = name.span());
        quote! {
            #[::core::prelude::v1::test]
            #(#harness)*
            fn #test() {
                #krate::run_threads(#count, #rank);
            }
        }
    });
    Ok(quote! {
        #(#tests)*
        #[cfg(test)]
        #function
    })
}

fn is_for_the_harness(attribute: &Attribute) -> bool {
    attribute.path().is_ident("should_panic") || attribute.path().is_ident("ignore")
}

fn counts(literals: &[LitInt]) -> Result<Vec<usize>> {
    let mut counts = Vec::new();
    for literal in literals {
        match literal.base10_parse()? {
            0 => return Err(Error::new(literal.span(), "a test needs at least one rank")),
            count if counts.contains(&count) => {
                return Err(Error::new(literal.span(), "this count is listed twice"));
            }
            count => counts.push(count),
        }
    }
    if counts.is_empty() {
        let message = "say how many ranks to test on: `#[mdmp::test(ranks = [1, 2, 5])]`";
        return Err(Error::new(Span::call_site(), message));
    }
    Ok(counts)
}
