//! `#[derive(Element)]`.

use darling::FromMeta;
use proc_macro2::{TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::spanned::Spanned;
use syn::{Data, DataEnum, DeriveInput, Error, Fields, Path, Result, parse_quote};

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
    if let Some(lifetime) = item.generics.lifetimes().next() {
        let message = "an element cannot borrow: a reference means nothing on another rank";
        return Err(Error::new_spanned(lifetime, message));
    }
    let mut krate = None;
    for attribute in item.attrs.iter().filter(|it| it.path().is_ident("mdmp")) {
        let options = attribute.meta.require_list()?.tokens.clone();
        let options: Options = read_options(options, &["crate"])?;
        krate = options.krate.or(krate);
    }
    let krate = krate::path(krate);
    match &item.data {
        Data::Struct(data) => Ok(of_struct(&item, &data.fields, &krate)),
        Data::Enum(data) => of_enum(&item, data, &krate),
        Data::Union(data) => Err(Error::new(
            data.union_token.span,
            "a union cannot be an element: its receiver could not check it",
        )),
    }
}

fn of_struct(item: &DeriveInput, fields: &Fields, krate: &impl ToTokens) -> TokenStream {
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
    let unraw = |member| quote!(#member).to_string().replace("r#", "");
    let names: Vec<_> = members.iter().map(unraw).collect();
    let text = format!("{name}{names:?}");

    // Sound because a struct is valid wherever each of its fields is, and all are elements.
    quote! {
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
            const FORMAT: #krate::__private::Format = #krate::__private::Format::Record(&[#(
                #krate::__private::Field {
                    name: #names,
                    offset: ::core::mem::offset_of!(Self, #members),
                    format: &<#types as #element>::FORMAT,
                }
            ),*]);
            unsafe fn is_valid(__raw: *const Self) -> ::core::primitive::bool {
                true #(&& unsafe { <#types as #element>::is_valid(&raw const (*__raw).#members) })*
            }
        }
    }
}

fn of_enum(item: &DeriveInput, data: &DataEnum, krate: &impl ToTokens) -> Result<TokenStream> {
    if let Some(variant) = data
        .variants
        .iter()
        .find(|it| !matches!(it.fields, Fields::Unit))
    {
        let message = "an enum with fields cannot be an element; send it with the flag `object`, which needs the feature `serde`";
        return Err(Error::new_spanned(&variant.fields, message));
    }
    let is_aligned = |repr: &&syn::Attribute| {
        let words = repr.meta.require_list().map(|it| it.tokens.clone());
        let is_align = |word| matches!(word, TokenTree::Ident(it) if it == "align");
        repr.path().is_ident("repr") && words.unwrap_or_default().into_iter().any(is_align)
    };
    if let Some(repr) = item.attrs.iter().find(is_aligned) {
        let message = "an enum with `align` cannot be an element: its receiver could not tell it from its padding";
        return Err(Error::new_spanned(repr, message));
    }
    let variants: Vec<_> = data.variants.iter().map(|it| &it.ident).collect();
    let Some(first) = variants.first() else {
        return Err(Error::new(
            item.ident.span(),
            "an enum with no variants cannot be an element",
        ));
    };
    let (name, runtime) = (&item.ident, quote!(#krate::__private));
    let text = format!(
        "{name}{:?}",
        Vec::from_iter(variants.iter().map(ToString::to_string))
    );
    let (parameters, arguments, bounds) = item.generics.split_for_impl();

    // Sound because such an enum has no padding, and only its variants' own bytes are admitted.
    Ok(quote! {
        #[automatically_derived]
        #[allow(deprecated)]
        unsafe impl #parameters #krate::Element for #name #arguments #bounds {
            type Scalar = Self;
            const SCALARS: ::core::primitive::usize = 1;
            const FINGERPRINT: ::core::primitive::u32 =
                #runtime::fingerprint(#text, &[#(Self::#variants as ::core::primitive::i128 as ::core::primitive::u32),*]);
            const CHECKED: ::core::primitive::bool = true;
            const FORMAT: #runtime::Format = #runtime::Format::Enum(
                if #((Self::#variants as ::core::primitive::i128).is_negative())||* { #runtime::Kind::Signed } else { #runtime::Kind::Unsigned },
                ::core::mem::size_of::<Self>(),
                |__bytes| #runtime::store(&[Self::#first], __bytes),
            );
            unsafe fn is_valid(__raw: *const Self) -> ::core::primitive::bool {
                unsafe { #runtime::is_variant(__raw, &[#(Self::#variants),*]) }
            }
        }
    })
}
