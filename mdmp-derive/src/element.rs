//! `#[derive(Element)]`.

use darling::FromMeta;
use proc_macro2::{TokenStream, TokenTree};
use quote::quote;
use syn::spanned::Spanned;
use syn::{Data, DeriveInput, Error, Fields, Path, Result, parse_quote};

use crate::krate;
use crate::syntax::{crate_path, read_options};

/// Those of `#[mdmp(..)]`.
#[derive(FromMeta)]
struct Options {
    #[darling(default, rename = "crate", with = crate_path)]
    krate: Option<Path>,
}

pub fn derive(item: TokenStream) -> Result<TokenStream> {
    let item: DeriveInput = syn::parse2(item)?;
    let fields = fields(&item)?;
    let mut krate = None;
    for attribute in item.attrs.iter().filter(|it| it.path().is_ident("mdmp")) {
        let options = attribute.meta.require_list()?.tokens.clone();
        let options: Options = read_options(options, &["crate"])?;
        krate = options.krate.or(krate);
    }
    let krate = krate::path(krate);
    let element = quote!(#krate::Element);
    let types: Vec<_> = fields.iter().map(|field| &field.ty).collect();
    let members: Vec<_> = fields.members().collect();

    let mut generics = item.generics.clone();
    let bounds = &mut generics.make_where_clause().predicates;
    for ty in &types {
        // A field that is no element is reported at the trait's path.
        let at_field = |mut token: TokenTree| {
            token.set_span(ty.span());
            token
        };
        let element: TokenStream = element.clone().into_iter().map(at_field).collect();
        bounds.push(parse_quote!(#ty: #element));
    }
    if !item.generics.params.is_empty() {
        bounds.push(parse_quote! {
            Self: ::core::marker::Copy + ::core::marker::Send + ::core::marker::Sync + 'static
        });
    }
    let (parameters, arguments, bounds) = generics.split_for_impl();
    let name = &item.ident;
    // Two structs of one name may hold the same types in other fields, or at other offsets.
    let names = members.iter().map(|member| quote!(#member).to_string());
    let text = format!("{name}{:?}", names.collect::<Vec<_>>());

    // Sound because a struct is valid wherever each of its fields is, and all are elements.
    Ok(quote! {
        #[automatically_derived]
        unsafe impl #parameters #element for #name #arguments #bounds {
            type Scalar = Self;
            const SCALARS: ::core::primitive::usize = 1;
            const FINGERPRINT: ::core::primitive::u32 =
                #krate::__private::fingerprint(#text, &[#(
                    <#types as #element>::FINGERPRINT,
                    ::core::mem::offset_of!(Self, #members) as ::core::primitive::u32
                ),*]);
            const CHECKED: ::core::primitive::bool = false #(|| <#types as #element>::CHECKED)*;
            unsafe fn is_valid(__raw: *const Self) -> ::core::primitive::bool {
                true #(&& unsafe { <#types as #element>::is_valid(&raw const (*__raw).#members) })*
            }
        }
    })
}

fn fields(item: &DeriveInput) -> Result<&Fields> {
    if let Some(lifetime) = item.generics.lifetimes().next() {
        let message = "an element cannot borrow: a reference means nothing on another rank";
        return Err(Error::new_spanned(lifetime, message));
    }
    match &item.data {
        Data::Struct(data) => Ok(&data.fields),
        Data::Enum(data) => Err(Error::new(
            data.enum_token.span,
            "only a struct can be an element; send the variant as an integer",
        )),
        Data::Union(data) => Err(Error::new(
            data.union_token.span,
            "only a struct can be an element: the receiver of a union could not check it",
        )),
    }
}
