//! The options of the attributes.

use proc_macro2::{Span, TokenStream};
use syn::meta::ParseNestedMeta;
use syn::parse::Parser;
use syn::{Error, LitBool, Path, Result, Token};

use super::directive::meant;

/// Reads `name, name = value, ..`. `each` gets one of the `known` names, and reads what follows it.
pub fn read_options(
    tokens: TokenStream,
    known: &[&'static str],
    mut each: impl FnMut(&str, &ParseNestedMeta) -> Result<()>,
) -> Result<()> {
    let mut seen = Vec::new();
    let option = |meta: ParseNestedMeta| {
        let name = meta.path.require_ident()?.to_string();
        if !known.contains(&&*name) {
            let hint = match meant(&name, known) {
                Some(nearest) => format!("did you mean `{nearest}`?"),
                None => format!("the options are `{}`", known.join("`, `")),
            };
            return Err(meta.error(format!("there is no option `{name}`; {hint}")));
        }
        if seen.contains(&name) {
            return Err(meta.error(format!("`{name}` is given twice")));
        }
        each(&name, &meta)?;
        seen.push(name);
        Ok(())
    };
    syn::meta::parser(option).parse2(tokens)
}

/// Those of `#[distributed(..)]`.
pub struct Options {
    pub off: bool,
    pub explain: bool,
    pub hoist: bool,
    pub poll: bool,
    pub krate: Option<Path>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            off: false,
            explain: false,
            hoist: true,
            poll: true,
            krate: None,
        }
    }
}

impl Options {
    pub fn parse(tokens: TokenStream) -> Result<Self> {
        let mut options = Self::default();
        let known = ["off", "explain", "hoist", "poll", "crate"];
        read_options(tokens, &known, |name, meta| {
            let flag = match name {
                "off" => &mut options.off,
                "explain" => &mut options.explain,
                "hoist" => &mut options.hoist,
                "poll" => &mut options.poll,
                _ => {
                    options.krate = Some(meta.value()?.parse()?);
                    return Ok(());
                }
            };
            *flag = !meta.input.peek(Token![=]) || meta.value()?.parse::<LitBool>()?.value;
            Ok(())
        })?;
        let variable = std::env::var_os("MDMP_EXPLAIN").unwrap_or_default();
        options.explain |= switch(&variable.to_string_lossy())?;
        Ok(options)
    }
}

fn switch(value: &str) -> Result<bool> {
    match &*value.trim().to_ascii_lowercase() {
        "1" | "true" | "on" | "yes" => Ok(true),
        "" | "0" | "false" | "off" | "no" => Ok(false),
        _ => {
            let message = format!("MDMP_EXPLAIN is `{value}`; it must be 0 or 1");
            Err(Error::new(Span::call_site(), message))
        }
    }
}
