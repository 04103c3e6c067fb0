//! Which functions the attribute takes on, and which macros in them are directives.

use std::rc::Rc;

use syn::{Attribute, Error, Ident, Macro, Result, Signature};

use crate::analyze::Formulas;
use crate::splice::Catalog;
use crate::syntax::{Directive, Form};

/// What is known about the names around a function.
#[derive(Clone, Default)]
pub struct Surroundings {
    /// The name under which the user's code knows mdmp.
    pub krate: Option<Ident>,
    /// Macros of the user's own, which may have the name of a directive or a standard macro.
    pub macros: Vec<Ident>,
    pub formulas: Rc<Formulas>,
    pub catalog: Rc<Catalog>,
    /// The type of the `impl` that it is in.
    pub owner: Option<Rc<str>>,
    /// Whether that has parameters.
    pub is_generic: bool,
    /// Whether the attribute is on a module, whose formulas may be in several `impl`s.
    pub is_module: bool,
}

impl Surroundings {
    /// Reads `call` as a directive. One that does not parse is left for its macro to report, for
    /// that macro may well be somebody else's.
    pub fn directive(&self, call: &Macro) -> Option<Directive> {
        let segments = &call.path.segments;
        let (first, name) = (&segments.first()?.ident, &segments.last()?.ident);
        let form = Form::named(&name.to_string())?;
        let is_ours = match segments.len() {
            1 => !self.macros.contains(name),
            _ => first == "mdmp" || Some(first) == self.krate.as_ref(),
        };
        is_ours.then(|| Directive::parse(form, name.span(), call.tokens.clone()).ok())?
    }
}

/// Refuses a function that cannot be annotated.
pub fn function(signature: &Signature) -> Result<()> {
    match signature.asyncness {
        Some(keyword) => Err(Error::new(
            keyword.span,
            "`#[distributed]` cannot go on an `async fn`: a future can be leaked while a transfer \
             is using its buffers. Move the directives into an ordinary function",
        )),
        None => Ok(()),
    }
}

pub fn is_own_attribute(attribute: &Attribute) -> bool {
    let name = attribute.path().segments.last();
    name.is_some_and(|it| it.ident == "distributed")
}

pub fn has_own_attribute(attributes: &[Attribute]) -> bool {
    attributes.iter().any(is_own_attribute)
}

/// Whether it is the attribute with no option that changes what it writes.
pub fn is_bare_attribute(attribute: &Attribute) -> bool {
    let options = attribute
        .meta
        .require_list()
        .map(|it| it.tokens.to_string());
    is_own_attribute(attribute)
        && options
            .ok()
            .is_none_or(|it| it.is_empty() || it == "explain")
}
