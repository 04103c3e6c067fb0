//! Which functions the attribute takes on, and which macros in them are directives.

use std::rc::Rc;

use syn::{Attribute, Error, Ident, Macro, Result, Signature};

use crate::analyze::Formulas;
use crate::syntax::{Directive, Form};

/// What is known about the names around a function.
#[derive(Clone, Default)]
pub struct Surroundings {
    /// The name under which the user's code knows mdmp.
    pub krate: Option<Ident>,
    /// Macros of the user's own, which may have the name of a directive or a standard macro.
    pub macros: Vec<Ident>,
    pub formulas: Rc<Formulas>,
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

/// Whether the attribute on an `impl` or a module applies to this function inside it.
pub fn inherits(attributes: &[Attribute], signature: &Signature) -> bool {
    signature.asyncness.is_none() && !has_own_attribute(attributes)
}

pub fn has_own_attribute(attributes: &[Attribute]) -> bool {
    let name = |attribute: &Attribute| attribute.path().segments.last().map(|it| it.ident.clone());
    attributes
        .iter()
        .filter_map(name)
        .any(|name| name == "distributed")
}
