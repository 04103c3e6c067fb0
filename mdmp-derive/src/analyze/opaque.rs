//! Code that cannot be read, or that may not be there.

use proc_macro2::{Span, TokenStream};
use syn::visit::{self, Visit};

use super::alias::{Link, Source};
use super::walk::{Flow, Walker};
use super::{Class, Fence, Mode, Origin, Path};
use crate::syntax::macros::names_in;

impl Walker {
    /// Code that cannot be read. It may do anything to the variables that it names, and a
    /// statement may declare new ones.
    pub(super) fn opaque(&mut self, what: &str, tokens: TokenStream, declares: bool) -> Flow {
        let span = tokens
            .clone()
            .into_iter()
            .next()
            .map_or_else(Span::call_site, |it| it.span());
        self.fence(span, Fence::Opaque(what.to_owned()));
        let mut names = self.macro_names.clone();
        names_in(tokens, &mut names);
        let (mut flow, mut seen) = (Flow::new(), Vec::new());
        for name in names {
            let is_variable = || {
                name.to_string()
                    .starts_with(|c: char| c.is_lowercase() || c == '_')
            };
            let local = match self.guess(&name) {
                Some(local) => local,
                None if declares && is_variable() => {
                    self.declare(&name, true, Class::UNKNOWN, Origin::Deferred)
                }
                None => continue,
            };
            if !seen.contains(&local) {
                seen.push(local);
                let at = self.record(Path::whole(local), Mode::Write, name.span());
                at.needs_value = false;
                let at = at.at;
                flow.push(Source::new(Path::whole(local), Link::Unique, at));
            }
        }
        for local in seen {
            self.store(local, &flow, true);
        }
        flow
    }
}

pub struct CfgFinder {
    found: bool,
    enters_blocks: bool,
}

/// An attribute macro sees code that `#[cfg]` is about to remove.
pub fn finds_cfg(search: impl FnOnce(&mut CfgFinder), enters_blocks: bool) -> bool {
    let mut finder = CfgFinder {
        found: false,
        enters_blocks,
    };
    search(&mut finder);
    finder.found
}

impl Visit<'_> for CfgFinder {
    fn visit_attribute(&mut self, attribute: &syn::Attribute) {
        self.found |= attribute.path().is_ident("cfg");
    }

    fn visit_block(&mut self, block: &syn::Block) {
        if self.enters_blocks {
            visit::visit_block(self, block);
        }
    }
}
