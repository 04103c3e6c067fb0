//! The arguments of a directive. Plain and annotated code share this parser.

use proc_macro2::{Span, TokenStream};
use quote::quote;
use syn::parse::{ParseStream, Parser};
use syn::{Error, Expr, Ident, Result, Token};

use super::{Family, Form, Key, bare};

pub struct Directive {
    pub form: &'static Form,
    /// Where run-time errors say that it is.
    pub span: Span,
    /// The communicator, or the plan of an `exchange!`.
    pub subject: Expr,
    pub buffers: Vec<Buffer>,
    /// In the order written, which is the order of evaluation.
    pub keys: Vec<(Key, Expr)>,
    /// Whether its buffers are serde values.
    pub is_object: bool,
}

pub struct Buffer {
    pub role: Role,
    pub expr: Expr,
}

/// What a directive does with a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Input,
    Output,
    /// An output that takes the length of what arrives.
    Resized,
}

impl Directive {
    pub fn parse(form: &'static Form, span: Span, arguments: TokenStream) -> Result<Self> {
        let parser = |input: ParseStream| Arguments::parse(form, input);
        parser.parse2(arguments)?.check(form, span)
    }

    /// Its arguments, as a macro takes them.
    pub fn arguments(&self) -> TokenStream {
        let (subject, buffers) = (&self.subject, self.buffers.iter().map(|it| &it.expr));
        let keys = self
            .keys
            .iter()
            .map(|(key, _)| Ident::new(key.name(), self.span));
        let values = self.keys.iter().map(|(_, value)| value);
        let resizes = self.buffers.iter().any(|it| it.role == Role::Resized);
        let flag = match self.is_object {
            true => Some(quote!(, object)),
            false => resizes.then(|| quote!(, resize)),
        };
        quote!(#subject #(, #buffers)* #(, #keys = #values)* #flag)
    }

    pub fn key(&self, key: Key) -> Option<&Expr> {
        let entry = self.keys.iter().find(|(given, _)| *given == key);
        entry.map(|(_, value)| value)
    }
}

#[derive(Default)]
struct Arguments {
    positional: Vec<Expr>,
    keys: Vec<(Key, Expr)>,
    resize: bool,
    object: bool,
}

impl Arguments {
    fn parse(form: &Form, input: ParseStream) -> Result<Self> {
        let mut arguments = Self::default();
        while !input.is_empty() {
            if input.peek(syn::Ident) && input.peek2(Token![=]) && !input.peek2(Token![==]) {
                let name = input.parse()?;
                input.parse::<Token![=]>()?;
                arguments.named(form, &name, input.parse()?)?;
            } else {
                arguments.unnamed(form, input.parse()?)?;
            }
            if !input.is_empty() {
                input.parse::<Token![,]>()?;
            }
        }
        Ok(arguments)
    }

    fn named(&mut self, form: &Form, name: &Ident, value: Expr) -> Result<()> {
        let Some(&key) = form.keys.iter().find(|key| name == key.name()) else {
            return Err(unknown_key(form, name));
        };
        if self.keys.iter().any(|(given, _)| *given == key) {
            return Err(Error::new(name.span(), format!("`{name}` is given twice")));
        }
        self.keys.push((key, value));
        Ok(())
    }

    fn unnamed(&mut self, form: &Form, expr: Expr) -> Result<()> {
        let word = match bare(&expr) {
            Expr::Path(path) => path.path.get_ident(),
            _ => None,
        };
        let has_buffers = self.positional.len() > form.buffers[0];
        let is_full = self.positional.len() > form.buffers[form.buffers.len() - 1];
        match word {
            Some(word) if has_buffers && word == "resize" && form.resizes => {
                if std::mem::replace(&mut self.resize, true) {
                    return Err(Error::new(word.span(), "`resize` is given twice"));
                }
            }
            Some(word) if has_buffers && word == "resize" => return Err(unknown_key(form, word)),
            // Until the buffers are complete, it is a variable of that name.
            Some(word) if is_full && word == "object" && form.takes_objects() => {
                if std::mem::replace(&mut self.object, true) {
                    return Err(Error::new(word.span(), "`object` is given twice"));
                }
            }
            Some(word) if is_full && (self.resize || self.object || !self.keys.is_empty()) => {
                return Err(unknown_key(form, word));
            }
            _ if is_full => {
                let message = format!("one argument too many; {}", usage(form));
                return Err(Error::new_spanned(expr, message));
            }
            _ => self.positional.push(expr),
        }
        Ok(())
    }

    fn check(self, form: &'static Form, span: Span) -> Result<Directive> {
        let name = form.name;
        let mut positional = self.positional.into_iter();
        let (Some(subject), true) = (positional.next(), positional.len() >= form.buffers[0]) else {
            let message = format!("too few arguments; {}", usage(form));
            return Err(Error::new(span, message));
        };
        let is_missing = |key: &&Key| self.keys.iter().all(|(given, _)| given != *key);
        let mut required = form.keys.iter().filter(|key| key.is_required());
        if let Some(key) = required.find(is_missing) {
            let message = format!("`{name}!` needs `{} = ..`; {}", key.name(), usage(form));
            return Err(Error::new(span, message));
        }

        let is_count = |(key, _): &&(Key, Expr)| matches!(key, Key::Counts | Key::GotCounts);
        let count = self.keys.iter().find(is_count).map(|(key, _)| key.name());
        if let (true, Some(other)) = (self.object, count.or(self.resize.then_some("resize"))) {
            let message =
                format!("`object` takes no `{other}`: each rank has one value, of any size");
            return Err(Error::new(span, message));
        }

        let last = positional.len().saturating_sub(1);
        let mut buffers = Vec::new();
        for (position, mut expr) in positional.enumerate() {
            let role = match (
                position == last && form.family != Family::Send,
                self.resize || self.object,
            ) {
                (false, _) => Role::Input,
                (true, false) => Role::Output,
                (true, true) => Role::Resized,
            };
            if let Expr::Reference(reference) = bare(&expr)
                && reference.mutability.is_none()
                && role != Role::Input
            {
                let message = format!("`{name}!` writes this buffer: borrow it with `&mut`");
                return Err(Error::new_spanned(reference, message));
            }
            // An input is only read, and must not shut out other readers while it is in flight.
            if let (Expr::Reference(reference), Role::Input) = (&mut expr, role) {
                reference.mutability = None;
            }
            buffers.push(Buffer { role, expr });
        }
        Ok(Directive {
            form,
            span,
            subject,
            buffers,
            keys: self.keys,
            is_object: self.object,
        })
    }
}

fn usage(form: &Form) -> String {
    format!("it is written `{}!({})`", form.name, form.usage)
}

fn unknown_key(form: &Form, name: &Ident) -> Error {
    let text = name.to_string();
    let mut known: Vec<_> = form.keys.iter().map(|key| key.name()).collect();
    known.extend(form.resizes.then_some("resize"));
    known.extend(form.takes_objects().then_some("object"));
    let message = if known.contains(&&*text) && ["resize", "object"].contains(&&*text) {
        format!("`{text}` is a flag: it takes no value")
    } else if known.contains(&&*text) {
        format!("`{text}` needs a value: `{text} = ..`")
    } else if let Some(meant) = meant(&text, &known) {
        format!("`{}!` has no `{text}`; did you mean `{meant}`?", form.name)
    } else if known.is_empty() {
        format!("`{}!` has no `{text}`; {}", form.name, usage(form))
    } else {
        let known = known.join("`, `");
        format!("`{}!` has no `{text}`; it takes `{known}`", form.name)
    };
    Error::new(name.span(), message)
}

/// The known key that is spelt most like `text`, or that MPI calls by that name.
pub(super) fn meant(text: &str, known: &[&'static str]) -> Option<&'static str> {
    const PEER: [&str; 9] = [
        "to",
        "from",
        "dest",
        "dst",
        "destination",
        "src",
        "source",
        "peer",
        "rank",
    ];
    let peer = known
        .iter()
        .find(|key| ["to", "from", "root"].contains(key))
        .filter(|_| PEER.contains(&text));
    let distance = |key: &&&str| strsim::osa_distance(text, key);
    let nearest = known.iter().min_by_key(distance);
    peer.or(nearest.filter(|key| distance(key) <= text.len().div_ceil(3)))
        .copied()
}
