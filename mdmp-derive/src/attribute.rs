//! `#[distributed]`: runs the pipeline on each function that it covers.

use std::rc::Rc;

use proc_macro2::TokenStream;
use quote::ToTokens;
use syn::{Block, Error, ImplItem, Item, Result, Signature, TraitItem};

use crate::analyze::Formulas;
use crate::check::{self, Surroundings};
use crate::syntax::{Options, make_visible};
use crate::{analyze, expand, krate, report, schedule};

pub fn distributed(options: TokenStream, tokens: TokenStream) -> Result<TokenStream> {
    let mut options = Options::parse(options)?;
    if options.off {
        return Ok(tokens);
    }
    // A syntax error is rustc's to report, and syntax that is too new still works as it is.
    let mut item = match syn::parse2::<Item>(make_visible(tokens.clone())) {
        Ok(item) => item,
        Err(error) => {
            if options.explain {
                eprint!("{}", report::unreadable(&error));
            }
            return Ok(tokens);
        }
    };
    let krate = krate::path(options.krate.take());
    let surroundings = Surroundings {
        krate: krate.segments.first().map(|segment| segment.ident.clone()),
        formulas: formulas_of(std::slice::from_ref(&item)),
        ..Surroundings::default()
    };
    match &item {
        Item::Fn(function) => check::function(&function.sig)?,
        Item::Impl(_)
        | Item::Trait(_)
        | Item::Mod(syn::ItemMod {
            content: Some(_), ..
        }) => {}
        _ => {
            let message =
                "`#[distributed]` goes on a function, an `impl` block or an inline module";
            return Err(Error::new(proc_macro2::Span::call_site(), message));
        }
    }
    Pipeline { options, krate }.item(&mut item, &surroundings);
    Ok(item.into_token_stream())
}

/// They are read before any function is rewritten.
fn formulas_of(items: &[Item]) -> Rc<Formulas> {
    let mut formulas = Formulas::default();
    items.iter().for_each(|item| formulas.add(item));
    Rc::new(formulas)
}

struct Pipeline {
    options: Options,
    krate: syn::Path,
}

impl Pipeline {
    fn item(&self, item: &mut Item, around: &Surroundings) {
        match item {
            Item::Fn(it) if check::inherits(&it.attrs, &it.sig) => {
                self.function(&it.sig, &mut it.block, around)
            }
            Item::Impl(block) if !check::has_own_attribute(&block.attrs) => {
                let around = &Surroundings {
                    owner: analyze::type_name(&block.self_ty, None),
                    is_generic: !block.generics.params.is_empty(),
                    ..around.clone()
                };
                for member in &mut block.items {
                    if let ImplItem::Fn(it) = member
                        && check::inherits(&it.attrs, &it.sig)
                    {
                        self.function(&it.sig, &mut it.block, around);
                    }
                }
            }
            Item::Trait(definition) if !check::has_own_attribute(&definition.attrs) => {
                let around = &Surroundings {
                    is_generic: true,
                    ..around.clone()
                };
                for member in &mut definition.items {
                    if let TraitItem::Fn(it) = member
                        && check::inherits(&it.attrs, &it.sig)
                        && let Some(body) = &mut it.default
                    {
                        self.function(&it.sig, body, around);
                    }
                }
            }
            Item::Mod(module) if !check::has_own_attribute(&module.attrs) => {
                let mut inside = Surroundings {
                    formulas: formulas_of(module.content.as_ref().map_or(&[], |(_, items)| items)),
                    is_module: true,
                    ..around.clone()
                };
                for item in module.content.iter_mut().flat_map(|(_, items)| items) {
                    if let Item::Macro(definition) = item {
                        inside.macros.extend(definition.ident.clone());
                    }
                    self.item(item, &inside);
                }
            }
            _ => {}
        }
    }

    fn function(&self, signature: &Signature, body: &mut Block, around: &Surroundings) {
        if signature.constness.is_some() {
            return;
        }
        let (facts, tree) = analyze::analyze(signature, body, around);
        let schedule = match &facts.ambiguity {
            None => schedule::schedule(&facts, &tree, &self.options),
            Some(_) => schedule::Schedule::default(),
        };
        if self.options.explain {
            eprint!("{}", report::explain(&signature.ident, &facts, &schedule));
        }
        expand::rewrite(signature, body, &facts, &schedule, &self.krate);
    }
}
