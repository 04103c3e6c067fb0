//! The options of `#[distributed(..)]`.

use darling::FromMeta;
use darling::ast::NestedMeta;
use proc_macro2::{Span, TokenStream};
use syn::{Error, Path, Result};

#[derive(FromMeta)]
#[darling(default)]
pub struct Options {
    pub off: bool,
    pub explain: bool,
    pub hoist: bool,
    pub poll: bool,
    #[darling(rename = "crate")]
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
        let mut options = Self::from_list(&NestedMeta::parse_meta_list(tokens)?)?;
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
