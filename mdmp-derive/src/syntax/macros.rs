//! The macros whose arguments can be read.

use proc_macro2::{Ident, TokenStream, TokenTree};
use syn::parse::{ParseStream, Parser};
use syn::{Expr, Lit, Macro, Pat, Token};

use super::bare;

/// What a standard macro does with its arguments.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    /// Makes a value of them: `vec!`.
    Builds,
    /// Reads them.
    Reads,
    /// Reads them, and may panic.
    Asserts,
    /// Reads them, and panics.
    Panics,
    /// Prints or writes them, which orders everything.
    Prints,
}

pub struct Standard {
    pub effect: Effect,
    pub arguments: Vec<Expr>,
    /// Whether the last argument is the length in `vec![x; n]`.
    pub repeats: bool,
    /// The variables that a format string names.
    pub captures: Vec<Ident>,
}

impl Standard {
    pub fn read(call: &Macro) -> Option<Self> {
        let segments = &call.path.segments;
        let from = &segments.first()?.ident;
        if segments.len() > 1 && !["std", "core", "alloc"].iter().any(|name| from == name) {
            return None;
        }
        let effect = match &*segments.last()?.ident.to_string() {
            "cfg" | "line" | "column" | "file" | "module_path" | "stringify" | "concat" | "env"
            | "option_env" | "include_str" | "include_bytes" => {
                return Some(Self::new(Effect::Reads, Vec::new(), false));
            }
            "matches" => return Self::matches.parse2(call.tokens.clone()).ok(),
            "vec" => Effect::Builds,
            "format" => Effect::Reads,
            "assert" | "assert_eq" | "assert_ne" | "debug_assert" | "debug_assert_eq"
            | "debug_assert_ne" => Effect::Asserts,
            "panic" | "unreachable" | "todo" | "unimplemented" => Effect::Panics,
            "print" | "println" | "eprint" | "eprintln" | "write" | "writeln" => Effect::Prints,
            _ => return None,
        };
        let parser = |input: ParseStream| Self::list(effect, input);
        parser.parse2(call.tokens.clone()).ok()
    }

    fn list(effect: Effect, input: ParseStream) -> syn::Result<Self> {
        let (mut arguments, mut repeats) = (Vec::new(), false);
        while !input.is_empty() {
            if input.peek(syn::Ident) && input.peek2(Token![=]) && !input.peek2(Token![==]) {
                input.parse::<Ident>()?;
                input.parse::<Token![=]>()?;
            }
            arguments.push(input.parse()?);
            if input.parse::<Option<Token![;]>>()?.is_some() {
                repeats = true;
            } else if !input.is_empty() {
                input.parse::<Token![,]>()?;
            }
        }
        Ok(Self::new(effect, arguments, repeats))
    }

    /// A guard binds variables, so only the form without one is read.
    fn matches(input: ParseStream) -> syn::Result<Self> {
        let value = input.parse()?;
        input.parse::<Token![,]>()?;
        Pat::parse_multi_with_leading_vert(input)?;
        input.parse::<Option<Token![,]>>()?;
        Ok(Self::new(Effect::Builds, vec![value], false))
    }

    fn new(effect: Effect, arguments: Vec<Expr>, repeats: bool) -> Self {
        let mut captures = Vec::new();
        for argument in arguments.iter().filter(|_| effect != Effect::Builds) {
            if let Expr::Lit(literal) = bare(argument) {
                add_captures(&literal.lit, &mut captures);
            }
        }
        Self {
            effect,
            arguments,
            repeats,
            captures,
        }
    }
}

/// Every word between braces: `{x:width$}` names two variables. A word too many costs nothing.
fn add_captures(literal: &Lit, names: &mut Vec<Ident>) {
    let Lit::Str(text) = literal else { return };
    for field in text.value().replace("{{", "").split('{').skip(1) {
        let field = field.split('}').next().unwrap_or_default();
        for word in field.split(|c: char| !c.is_alphanumeric() && c != '_') {
            // A fill of zeros comes straight before a width.
            let word = word.trim_start_matches(|c: char| c.is_ascii_digit());
            if let Ok(mut name) = syn::ext::IdentExt::parse_any.parse_str(word) {
                Ident::set_span(&mut name, text.span());
                names.push(name);
            }
        }
    }
}

/// Every name in tokens that cannot be read, those inside strings included.
pub fn names_in(tokens: TokenStream, names: &mut Vec<Ident>) {
    for token in tokens {
        match token {
            TokenTree::Ident(name) => names.push(name),
            TokenTree::Group(group) => names_in(group.stream(), names),
            TokenTree::Literal(literal) => add_captures(&Lit::new(literal), names),
            TokenTree::Punct(_) => {}
        }
    }
}

/// Whether a macro of this name would be read as a directive, or as one of the standard ones.
pub fn is_known_macro(name: &Ident) -> bool {
    let call = syn::parse_quote!(#name!());
    name == "s"
        || name == "matches"
        || Standard::read(&call).is_some()
        || super::Form::named(&name.to_string()).is_some()
}
