//! A directive as calls to the runtime. The attribute moves these same pieces apart.

use proc_macro2::{Ident, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Error, Expr, Result};

use super::{generated, temporary};
use crate::syntax::{Buffer, Directive, Family, Form, Key, Passing, Role, bare, make_visible};

/// Expands `$crate name arguments..` into a directive that completes where it stands.
pub fn plain(input: TokenStream) -> Result<TokenStream> {
    let mut input = input.into_iter();
    let krate = input.next();
    let form = match input.next() {
        Some(TokenTree::Ident(name)) => Form::named(&name.to_string()),
        _ => None,
    };
    let form = form.ok_or_else(|| Error::new(Span::call_site(), "not a directive"))?;
    let directive = Directive::parse(form, Span::call_site(), make_visible(input.collect()))?;
    let runtime = quote!(#krate::__private);
    Ok(Lowering::new(&directive, &runtime).run())
}

pub struct Lowering<'a> {
    directive: &'a Directive,
    /// The path of the hidden module. Its span decides the line that errors name.
    runtime: &'a TokenStream,
    span: Span,
}

impl<'a> Lowering<'a> {
    pub fn new(directive: &'a Directive, runtime: &'a TokenStream) -> Self {
        Self {
            directive,
            runtime,
            span: generated(directive.span),
        }
    }

    /// The whole directive, blocking.
    pub fn run(&self) -> TokenStream {
        let Self { runtime, span, .. } = *self;
        if self.directive.form.family == Family::Wait {
            let comm = borrowed(&self.directive.subject);
            return quote_spanned!(span=> ::core::mem::drop(#runtime::handle(#comm)));
        }
        if self.directive.is_object {
            return self.run_on_objects();
        }
        let (call, run) = (self.call(), self.method("run"));
        let buffers = self.directive.buffers.iter();
        let buffers: Vec<_> = buffers.map(|buffer| self.buffer(buffer)).collect();
        match &buffers[..] {
            [input, output] => quote_spanned! {span=>
                match (#call, #input, #output) {
                    (__call, __input, __output) => {
                        #runtime::relate(&__input, &__output).infer();
                        __call.#run(__input, __output)
                    }
                }
            },
            _ => quote_spanned!(span=> (#call).#run(#(#buffers)*)),
        }
    }

    fn run_on_objects(&self) -> TokenStream {
        let Self { runtime, span, .. } = *self;
        let (call, name) = (self.call(), Ident::new(self.directive.form.name, span));
        match &Vec::from_iter(self.directive.buffers.iter().map(reference))[..] {
            [input, output] => quote_spanned! {span=>
                match (#call, #input, #output) {
                    (__call, __input, __output) => #runtime::object::#name(__call, __output, __input),
                }
            },
            value => quote_spanned!(span=> #runtime::object::#name(#call #(, #value)*)),
        }
    }

    /// `run` or `start`, in the form that suits the buffers.
    pub fn method(&self, verb: &str) -> Ident {
        let Directive { form, buffers, .. } = self.directive;
        let is_point_to_point = matches!(form.family, Family::Send | Family::Recv);
        let in_place = buffers.len() == 1 && !is_point_to_point;
        let name = format!("{verb}{}", if in_place { "_in_place" } else { "" });
        // An operator that the elements lack is reported at this method.
        let user = self.directive.key(Key::Op).map(Spanned::span);
        temporary(&name, user.unwrap_or(self.span))
    }

    /// Evaluates the keys and the communicator into a value that borrows neither.
    pub fn call(&self) -> TokenStream {
        let keys = &self.directive.keys;
        if keys.iter().all(|(_, value)| is_inert(value)) {
            return self.construct(&|key| self.directive.key(key).map(|value| passed(key, value)));
        }
        // In the order written, and before the communicator is borrowed: a key may call a method
        // that takes `&mut self`. A `match` keeps their temporaries alive.
        let name = |key: Key| temporary(&format!("__{}", key.name()), self.span);
        let names = keys.iter().map(|&(key, _)| name(key));
        let values = keys.iter().map(|(key, value)| passed(*key, value));
        let call = self.construct(&|key| {
            self.directive
                .key(key)
                .map(|_| name(key).into_token_stream())
        });
        quote_spanned!(self.span=> match (#(#values,)*) { (#(#names,)*) => #call })
    }

    fn construct(&self, value: &dyn Fn(Key) -> Option<TokenStream>) -> TokenStream {
        let Self { runtime, span, .. } = *self;
        let Directive { form, subject, .. } = self.directive;
        // `#[track_caller]` skips to the outermost macro unless the call is in the user's own span.
        let user = self.directive.span;
        if form.family == Family::Exchange {
            let (plan, method) = (operand(subject), Ident::new("__exchange", user));
            return quote_spanned!(user=> #plan.#method());
        }
        let (name, comm) = (Ident::new(form.name, user), borrowed(subject));
        let is_argument = |key: &&Key| key.passing() == Passing::Argument;
        let arguments = form.keys.iter().filter(is_argument);
        // Only `tag` may be absent.
        let arguments =
            arguments.map(|&key| value(key).unwrap_or_else(|| quote_spanned!(span=> 0)));
        let mut call = quote_spanned!(user=> #runtime::#name(#comm #(, #arguments)*));
        for &key in form.keys.iter().filter(|key| !is_argument(key)) {
            if let Some(value) = value(key) {
                let method = temporary(key.name(), span);
                call.extend(quote_spanned!(span=> .#method(#value)));
            }
        }
        call
    }

    /// The buffer as an `Input` or `Output` that borrows no temporary, if it is a place.
    pub fn lasting_buffer(&self, buffer: &Buffer) -> TokenStream {
        match bare(&buffer.expr) {
            Expr::MethodCall(view) if buffer.role == Role::Input => {
                self.adapt(buffer.role, &view.to_token_stream())
            }
            _ => self.buffer(buffer),
        }
    }

    /// The buffer as the runtime's `Input` or `Output`.
    pub fn buffer(&self, buffer: &Buffer) -> TokenStream {
        self.adapt(buffer.role, &reference(buffer))
    }

    fn adapt(&self, role: Role, reference: &TokenStream) -> TokenStream {
        let runtime = self.runtime;
        match role {
            Role::Input if self.directive.form.family == Family::Exchange => {
                quote_spanned!(self.span=> #runtime::source(#reference))
            }
            Role::Input => quote_spanned!(self.span=> #runtime::input(#reference)),
            Role::Output => quote_spanned!(self.span=> #runtime::output(#reference)),
            Role::Resized => quote_spanned!(self.span=> #runtime::resizable(#reference)),
        }
    }
}

fn reference(Buffer { role, expr }: &Buffer) -> TokenStream {
    match role {
        Role::Input => borrowed(expr),
        Role::Output | Role::Resized => reborrowed(expr),
    }
}

fn passed(key: Key, value: &Expr) -> TokenStream {
    match key.passing() {
        Passing::Argument => value.to_token_stream(),
        Passing::Copied => borrowed(value),
        Passing::Written => reborrowed(value),
    }
}

/// A shared reference that does not move `expr`.
fn borrowed(expr: &Expr) -> TokenStream {
    if let Expr::Reference(_) = bare(expr) {
        return expr.to_token_stream();
    }
    let (operand, span) = (operand(expr), generated(first_span(expr)));
    match bare(expr) {
        // Behind a lone `&`, rustc would expect these to give the referent, and refuse a reference.
        Expr::Call(_) | Expr::If(_) | Expr::Match(_) | Expr::Block(_) => {
            quote_spanned!(span=> &*&#operand)
        }
        _ => quote_spanned!(span=> &#operand),
    }
}

/// A unique reference that does not move `expr`, which is a reference or a view.
pub fn reborrowed(expr: &Expr) -> TokenStream {
    if let Expr::Reference(_) = bare(expr) {
        return expr.to_token_stream();
    }
    let operand = operand(expr);
    quote_spanned!(generated(first_span(expr))=> &mut *#operand)
}

/// `expr`, in parentheses unless it binds as tightly as a method call.
fn operand(expr: &Expr) -> TokenStream {
    match expr {
        Expr::Path(_) | Expr::Field(_) | Expr::Index(_) | Expr::MethodCall(_) | Expr::Call(_) => {
            expr.to_token_stream()
        }
        _ => quote_spanned!(generated(first_span(expr))=> (#expr)),
    }
}

fn first_span(expr: &Expr) -> Span {
    let first = expr.to_token_stream().into_iter().next();
    first.map_or_else(Span::call_site, |token| token.span())
}

/// Whether evaluating `expr` earlier or later than its neighbours could not be noticed.
fn is_inert(expr: &Expr) -> bool {
    match bare(expr) {
        Expr::Lit(_) | Expr::Path(_) | Expr::Closure(_) => true,
        Expr::Field(field) => is_inert(&field.base),
        Expr::Index(index) => is_inert(&index.expr) && is_inert(&index.index),
        Expr::Cast(cast) => is_inert(&cast.expr),
        Expr::Unary(unary) => is_inert(&unary.expr),
        Expr::Binary(binary) => is_inert(&binary.left) && is_inert(&binary.right),
        _ => false,
    }
}
