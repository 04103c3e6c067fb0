//! `#[distributed]`: runs the pipeline on each function that it covers.

use std::rc::Rc;

use proc_macro2::TokenStream;
use quote::ToTokens;
use syn::{Attribute, Block, Error, ImplItem, Item, Result, Signature, TraitItem};

use crate::analyze::Formulas;
use crate::check::{self, Surroundings};
use crate::splice::{self, Caller, Catalog, Owner};
use crate::syntax::macros::is_known_macro;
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
    let mut surroundings = Surroundings {
        krate: krate.segments.first().map(|segment| segment.ident.clone()),
        formulas: formulas_of(std::slice::from_ref(&item)),
        ..Surroundings::default()
    };
    match &item {
        Item::Fn(function) => check::function(&function.sig)?,
        Item::Impl(_) => {
            surroundings.catalog = Rc::new(Catalog::of(std::slice::from_ref(&item), &surroundings));
        }
        Item::Trait(_)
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

/// A function with a body.
struct Function<'a> {
    attrs: &'a mut Vec<Attribute>,
    signature: &'a Signature,
    body: &'a mut Block,
    owner: Option<&'a Owner>,
    /// The attributes of its `impl`.
    outer: &'a [Attribute],
}

impl Pipeline {
    fn item(&self, item: &mut Item, around: &Surroundings) {
        match item {
            Item::Fn(it) => {
                let function = Function {
                    attrs: &mut it.attrs,
                    signature: &it.sig,
                    body: &mut it.block,
                    owner: None,
                    outer: &[],
                };
                self.function(function, around);
            }
            Item::Impl(block) => {
                let around = &Surroundings {
                    owner: analyze::type_name(&block.self_ty, None),
                    is_generic: !block.generics.params.is_empty(),
                    ..around.clone()
                };
                let owner = Owner::of(block);
                for member in &mut block.items {
                    if let ImplItem::Fn(it) = member {
                        let function = Function {
                            attrs: &mut it.attrs,
                            signature: &it.sig,
                            body: &mut it.block,
                            owner: Some(&owner),
                            outer: &block.attrs,
                        };
                        self.function(function, around);
                    }
                }
            }
            Item::Trait(definition) if !check::has_own_attribute(&definition.attrs) => {
                let around = &Surroundings {
                    is_generic: true,
                    catalog: Rc::default(),
                    ..around.clone()
                };
                for member in &mut definition.items {
                    if let TraitItem::Fn(it) = member
                        && let Some(body) = &mut it.default
                    {
                        let function = Function {
                            attrs: &mut it.attrs,
                            signature: &it.sig,
                            body,
                            owner: None,
                            outer: &[],
                        };
                        self.function(function, around);
                    }
                }
            }
            Item::Mod(module) if !check::has_own_attribute(&module.attrs) => {
                let mut inside = Surroundings {
                    formulas: formulas_of(module.content.as_ref().map_or(&[], |(_, items)| items)),
                    is_module: true,
                    ..around.clone()
                };
                // A helper may be written below a macro that hides a directive.
                let items = module.content.as_ref().map_or(&[][..], |(_, items)| items);
                let definitions = items.iter().filter(|it| matches!(it, Item::Macro(it) if it.ident.as_ref().is_some_and(is_known_macro)));
                inside.catalog = Rc::new(match definitions.count() {
                    0 => Catalog::of(items, &inside),
                    _ => Catalog::default(),
                });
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

    fn function(&self, function: Function, around: &Surroundings) {
        let Function {
            attrs,
            signature,
            body,
            owner,
            outer,
        } = function;
        let mut own = attrs
            .iter()
            .chain(outer)
            .filter(|it| check::is_own_attribute(it))
            .peekable();
        let has_own = own.peek().is_some();
        if signature.constness.is_some()
            || signature.asyncness.is_some()
            || !own.all(check::is_bare_attribute)
        {
            return;
        }
        let caller = Caller {
            attrs,
            signature,
            owner,
        };
        let calls = splice::splice(caller, body, around, &self.krate);
        // Its own attribute does the rest, but would not have seen its helpers.
        if has_own {
            return;
        }
        let (facts, tree) = analyze::analyze(signature, body, around);
        let schedule = match &facts.ambiguity {
            None => schedule::schedule(&facts, &tree, &self.options),
            Some(_) => schedule::Schedule::default(),
        };
        if self.options.explain {
            eprint!(
                "{}",
                report::explain(&signature.ident, &calls, &facts, &schedule)
            );
        }
        expand::rewrite(signature, body, &facts, &schedule, &self.krate);
    }
}
