//! `#[mdmp::test]`.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote};
use syn::parse::Parse;
use syn::{Attribute, Error, ItemFn, LitInt, Result, ReturnType, Token};

use crate::krate;
use crate::syntax::{make_visible, read_options};

pub fn tests(options: TokenStream, item: TokenStream) -> Result<TokenStream> {
    let (mut ranks, mut krate) = (Vec::new(), None);
    read_options(options, &["ranks", "crate"], |name, meta| {
        let value = meta.value()?;
        if name == "crate" {
            krate = Some(value.parse()?);
        } else {
            let list;
            syn::bracketed!(list in value);
            ranks.extend(list.parse_terminated(<LitInt as Parse>::parse, Token![,])?);
        }
        Ok(())
    })?;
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
