//! The options of the attributes.

use darling::FromMeta;
use darling::ast::NestedMeta;
use proc_macro2::{Span, TokenStream};
use quote::ToTokens;
use syn::{Error, Meta, Path, Result};

use super::directive::meant;

/// Reads `name, name = value, ..` into a struct whose options are `known`.
pub fn read_options<T: FromMeta>(tokens: TokenStream, known: &[&'static str]) -> Result<T> {
    let items = NestedMeta::parse_meta_list(tokens)?;
    check_names(&items, known)?;
    Ok(T::from_list(&items)?)
}

/// darling would speak of fields, underline their values too, and list no choices.
fn check_names(items: &[NestedMeta], known: &[&'static str]) -> Result<()> {
    let mut seen = Vec::new();
    for item in items {
        let name = match item {
            NestedMeta::Meta(meta) => meta.path().to_token_stream(),
            NestedMeta::NameValueInvalidExpr(meta) => meta.path.to_token_stream(),
            NestedMeta::Lit(literal) => literal.to_token_stream(),
        };
        let text = name.to_string();
        if !known.contains(&&*text) {
            let hint = match meant(&text, known) {
                Some(nearest) => format!("did you mean `{nearest}`?"),
                None => format!("the options are `{}`", known.join("`, `")),
            };
            let message = format!("there is no option `{text}`; {hint}");
            return Err(Error::new_spanned(name, message));
        }
        if seen.contains(&text) {
            return Err(Error::new_spanned(name, format!("`{text}` is given twice")));
        }
        seen.push(text);
    }
    Ok(())
}

/// Reads an option's value. An error says `what` it should be, where darling's says what it is.
pub fn takes<T: FromMeta>(option: &Meta, what: &str) -> darling::Result<T> {
    T::from_meta(option).map_err(|_| {
        let message = format!("`{}` takes {what}", option.path().to_token_stream());
        match option {
            Meta::NameValue(pair) => Error::new_spanned(&pair.value, message).into(),
            _ => Error::new_spanned(option, message).into(),
        }
    })
}

fn flag(option: &Meta) -> darling::Result<bool> {
    takes(option, "`true` or `false`")
}

/// Reads `crate = path`.
pub fn crate_path(option: &Meta) -> darling::Result<Option<Path>> {
    takes(option, "a path: `crate = ::mdmp`")
}

/// Those of `#[distributed(..)]`.
#[derive(FromMeta)]
#[darling(default)]
pub struct Options {
    #[darling(with = flag)]
    pub off: bool,
    #[darling(with = flag)]
    pub explain: bool,
    #[darling(with = flag)]
    pub hoist: bool,
    #[darling(with = flag)]
    pub poll: bool,
    #[darling(rename = "crate", with = crate_path)]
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
        let known = ["off", "explain", "hoist", "poll", "crate"];
        let mut options: Self = read_options(tokens, &known)?;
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
