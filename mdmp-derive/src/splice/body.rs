//! The statements that take the place of a call.

use std::collections::BTreeSet;

use proc_macro2::Span;
use quote::{ToTokens, quote};
use syn::ext::IdentExt;
use syn::visit_mut::VisitMut;
use syn::{
    Expr, GenericArgument, Ident, Lifetime, Pat, Stmt, Type, TypeParamBound, parse_quote_spanned,
};

use super::arguments::{Alias, is_number, is_simple};
use super::instance::{Exit, Instance, Meaning};
use super::site::Site;
use super::types::{Call, head, parameter, ungrouped};
use super::{Refusal, Splicer, drops};
use crate::analyze::{Class, Method};
use crate::syntax::macros::names_in;
use crate::syntax::place::{self, argument_of, referent};
use crate::syntax::{Family, bare, bare_mut};

/// Traits whose methods mean on a type what they mean on a parameter that has them as bounds.
const PLAIN_BOUNDS: [&str; 12] = [
    "Element",
    "Copy",
    "Clone",
    "Default",
    "Send",
    "Sync",
    "Sized",
    "Debug",
    "PartialEq",
    "PartialOrd",
    "Fn",
    "FnMut",
];

const TEMPORARY: Refusal = "an argument has a temporary; bind it with `let` first";

pub(super) struct Spliced {
    pub stmts: Vec<Stmt>,
    /// What uses the result.
    pub result: Option<(Vec<Stmt>, Site)>,
    /// Whether that may move down to the first use of its variable.
    pub may_sink: bool,
    /// The reference parameters that have a variable of their own, through which no transfer can be seen.
    pub apart: Vec<Ident>,
}

pub(super) fn generated(user: Span) -> Span {
    Span::mixed_site().located_at(user)
}

/// The name in the caller of a variable of the nth spliced call.
pub(super) fn fresh(number: usize, name: &Ident) -> Ident {
    Ident::new(
        &format!("__{number}_{}", name.unraw()),
        generated(name.span()),
    )
}

/// The name that the user gave a variable.
pub fn written_name(name: &str) -> &str {
    let numbered = name.strip_prefix("__").and_then(|it| it.split_once('_'));
    numbered
        .filter(|it| it.0.parse::<usize>().is_ok())
        .map_or(name, |it| it.1)
}

/// Whether `expr` holds a call that has been spliced. It never runs, and the borrow checker does not see
/// it, but it still settles types and keeps its function in use.
pub fn is_unseen(expr: &Expr) -> bool {
    let is_flag = |it: &syn::ExprPath| {
        it.path
            .segments
            .last()
            .is_some_and(|it| it.ident == "__UNSEEN")
    };
    matches!(expr, Expr::If(it) if matches!(&*it.cond, Expr::Path(it) if is_flag(it)))
}

fn names_of(tokens: &impl ToTokens) -> BTreeSet<String> {
    let mut names = Vec::new();
    names_in(tokens.to_token_stream(), &mut names);
    names.iter().map(Ident::to_string).collect()
}

fn is_block_like(expr: &Expr) -> bool {
    matches!(
        expr,
        Expr::If(_)
            | Expr::Match(_)
            | Expr::Block(_)
            | Expr::ForLoop(_)
            | Expr::While(_)
            | Expr::Loop(_)
    )
}

/// Arithmetic on the helper's own variables, which no statement of its caller can change.
fn is_at_hand(expr: &Expr, number: usize) -> bool {
    match bare(expr) {
        Expr::Lit(_) => true,
        Expr::Path(_) => place::variable(expr)
            .is_some_and(|it| it.to_string().starts_with(&format!("__{number}_"))),
        Expr::Index(it) => place::integer(&it.index).is_some() && is_at_hand(&it.expr, number),
        Expr::Cast(it) => is_at_hand(&it.expr, number),
        Expr::Binary(it) => is_at_hand(&it.left, number) && is_at_hand(&it.right, number),
        Expr::Tuple(it) => it.elems.iter().all(|it| is_at_hand(it, number)),
        Expr::Array(it) => it.elems.iter().all(|it| is_at_hand(it, number)),
        Expr::MethodCall(it) => {
            let mut parts = it.args.iter().chain([&*it.receiver]);
            Method::named(&it.method.to_string()) == Method::Arithmetic
                && parts.all(|it| is_at_hand(it, number))
        }
        _ => false,
    }
}

/// A helper's body in the caller's terms.
struct Parts {
    /// The `let`s of its arguments.
    lets: Vec<Stmt>,
    stmts: Vec<Stmt>,
    value: Option<Expr>,
    has_exits: bool,
    is_flat: bool,
    apart: Vec<Ident>,
}

impl Splicer<'_> {
    pub(super) fn spliced(&self, call: &Call, site: Site) -> Result<Spliced, Refusal> {
        let (number, span, krate) = (self.notes.len() + 1, generated(call.span), self.krate);
        let (label, result) = (
            Lifetime::new(&format!("'__{number}"), span),
            Ident::new(&format!("__{number}result"), span),
        );
        let output = call.callee.output();
        if output.is_some_and(|it| matches!(it, Type::Never(_)) || names_of(it).contains("impl")) {
            return Err("its result has no type that can be written");
        }
        let inputs = names_of(&call.callee.signature.inputs);
        if call.generics.0.iter().any(|(name, bound)| {
            bound.is_none() && !inputs.contains(name) && !inputs.contains("self")
        }) {
            return Err("it names a generic parameter whose argument is not written");
        }
        let exit = || Exit {
            label: label.clone(),
            result: output.map(|_| result.clone()),
            head: output.and_then(|it| head(&self.scope.plainly(it)).map(|it| it.0)),
        };
        let Parts {
            lets,
            mut stmts,
            value,
            has_exits,
            is_flat,
            apart,
        } = match self.parts(call, number, exit(), &BTreeSet::new())? {
            Ok(parts) => parts,
            Err(misfits) => self
                .parts(call, number, exit(), &misfits)?
                .or(Err("its arguments cannot be followed"))?,
        };
        let written = site.call();
        let mut all: Vec<Stmt> = parse_quote_spanned! {span=>
            #[allow(unreachable_code)]
            if #krate::__private::__UNSEEN { #krate::__private::never(); let _ = #written; }
        };
        let mut ty = output.map(|it| call.generics.applied(it));
        let mut spliced = Spliced {
            stmts: Vec::new(),
            result: None,
            may_sink: false,
            apart,
        };
        if is_flat && !has_exits {
            let mut value = value;
            // `helper()?` of one that ends in `Ok(x)` is just `x`.
            let inner = ty
                .as_ref()
                .and_then(head)
                .filter(|it| site.has_question() && (it.0 == "Result" || it.0 == "Option"));
            let inner = inner.and_then(|(_, arguments)| {
                let value = value
                    .as_ref()
                    .and_then(|it| argument_of("Ok", it).or(argument_of("Some", it)))?;
                match arguments.first()? {
                    GenericArgument::Type(ty) => Some((value.clone(), ty.clone())),
                    _ => None,
                }
            });
            let is_unwrapped = inner.is_some();
            if let Some(inner) = inner {
                (value, ty) = (Some(inner.0), Some(inner.1));
            }
            let is_unit = |it: &Expr| matches!(bare(it), Expr::Tuple(it) if it.elems.is_empty());
            match value
                .zip(ty)
                .filter(|(value, _)| !is_unit(value) || !site.is_bare())
            {
                Some((value, ty)) => {
                    let is_data = Class::of_type(&self.scope.plainly(&ty)).is_owned_data();
                    spliced.may_sink = is_data
                        && is_at_hand(&value, number)
                        && (is_unwrapped || !site.has_question());
                    let used = vec![
                        parse_quote_spanned!(span=> let #result: #ty = #value;),
                        site.with(parse_quote_spanned!(span=> #result), is_unwrapped),
                    ];
                    match self
                        .retargeted(&mut stmts, &value, &site)
                        .filter(|_| spliced.may_sink)
                    {
                        Some(last) => stmts
                            .splice(stmts.len() - 1.., used.into_iter().chain([last]))
                            .for_each(drop),
                        None => spliced.result = Some((used, site)),
                    }
                }
                None if site.is_bare() => {}
                None => {
                    spliced.result = Some((
                        vec![site.with(parse_quote_spanned!(span=> ()), false)],
                        site,
                    ))
                }
            }
            all.extend(lets.into_iter().chain(stmts));
        } else {
            all.extend(
                ty.iter()
                    .map(|ty| -> Stmt { parse_quote_spanned!(span=> let #result: #ty;) }),
            );
            stmts.extend(
                value.map(|value| -> Stmt { parse_quote_spanned!(span=> #result = #value;) }),
            );
            let body = if has_exits {
                quote!(#label: { #(#stmts)* })
            } else {
                quote!(#(#stmts)*)
            };
            all.push(parse_quote_spanned!(span=> #[allow(unreachable_code)] { #(#lets)* #body }));
            let value = match ty {
                Some(_) => Some(parse_quote_spanned!(span=> #result)),
                None => (!site.is_bare()).then(|| parse_quote_spanned!(span=> ())),
            };
            spliced.result = value.map(|value| (vec![site.with(value, false)], site));
        }
        Ok(Spliced {
            stmts: all,
            ..spliced
        })
    }

    /// For `x = helper()`, where the helper ends by reducing into what it returns: that directive, into `x`.
    /// It can then stay in flight beyond the block, into the next iteration say.
    fn retargeted(&self, stmts: &mut [Stmt], value: &Expr, site: &Site) -> Option<Stmt> {
        let (target, returned) = (site.target()?, place::variable(value)?);
        let mut last = stmts.last()?.clone();
        let Stmt::Macro(call) = &mut last else {
            return None;
        };
        let mut directive = self
            .around
            .directive(&call.mac)
            .filter(|it| it.form.family == Family::Collective)?;
        let mut words = Vec::new();
        names_in(call.mac.tokens.clone(), &mut words);
        let is_known =
            self.scope.variable(target).is_some() || self.scope.type_of(target).is_some();
        let is_alone = words.iter().filter(|it| *it == returned).count() == 1
            && !words.contains(place::split(target)?.0);
        let output = &mut directive.buffers.last_mut()?.expr;
        (is_known && is_alone && place::variable(referent(output)) == Some(returned))
            .then_some(())?;
        let Expr::Reference(output) = bare_mut(output) else {
            return None;
        };
        *output.expr = target.clone();
        call.mac.tokens = directive.arguments();
        Some(last)
    }

    /// The inner `Err` names parameters that must not be aliases.
    fn parts(
        &self,
        call: &Call,
        number: usize,
        exit: Exit,
        misfits: &BTreeSet<String>,
    ) -> Result<Result<Parts, BTreeSet<String>>, Refusal> {
        let (callee, scope, span) = (&*call.callee, &self.scope, generated(call.span));
        let mut instance = Instance::new(self.around, scope, &call.generics, number, exit);
        let mut parts = Parts {
            lets: Vec::new(),
            stmts: callee.body.stmts.clone(),
            value: None,
            has_exits: false,
            is_flat: *callee
                .is_flat
                .get_or_init(|| drops::is_flat(callee, scope, self.around)),
            apart: Vec::new(),
        };
        for (nth, (input, argument)) in callee
            .signature
            .inputs
            .iter()
            .zip(&call.arguments)
            .enumerate()
        {
            let ((mut pat, written), is_receiver) =
                (parameter(input), call.is_method_call && nth == 0);
            let ty = call.generics.applied(&written);
            let plain = scope.plainly(&ty);
            let name = match &pat {
                Pat::Ident(it)
                    if it.mutability.is_none() && it.by_ref.is_none() && it.subpat.is_none() =>
                {
                    Some(it.ident.clone())
                }
                _ => None,
            };
            let is_generic = matches!(ungrouped(&written), Type::Reference(to) if head(&to.elem).is_some_and(|it| it.0 != "Self" && call.generics.0.contains_key(&it.0)));
            let alias = Alias::of(argument, &plain, is_receiver, scope);
            let meaning = match alias.clone() {
                Some(alias) if !is_generic => Some(Meaning::Alias(Box::new(alias))),
                _ if is_number(&plain)
                    && scope.variable(argument).is_some_and(|it| it.is_fixed) =>
                {
                    Some(Meaning::Same(Box::new(argument.clone())))
                }
                _ => None,
            };
            if let Some((name, meaning)) = name
                .as_ref()
                .zip(meaning)
                .filter(|it| !misfits.contains(&it.0.to_string()))
            {
                instance.substitute(name, meaning);
                continue;
            }
            if !is_simple(argument) {
                return Err(TEMPORARY);
            }
            let argument = match (ungrouped(&ty), bare(argument)) {
                (Type::Reference(_), _) if is_receiver => alias.ok_or(TEMPORARY)?.reference(span),
                (_, Expr::Closure(closure)) if !matches!(ungrouped(&written), Type::FnPtr(_)) => {
                    typed(closure, &written, call)?
                }
                (_, Expr::Reference(it)) if matches!(bare(&it.expr), Expr::Closure(_)) => {
                    return Err(TEMPORARY);
                }
                _ => argument.clone(),
            };
            // Only in a call may later arguments read what an earlier one borrows uniquely.
            let root = place::split(referent(&argument)).map(|it| it.0.to_string());
            let is_read = |root| {
                call.arguments[nth + 1..]
                    .iter()
                    .any(|it| names_of(it).contains(&root))
            };
            let is_implicit = is_receiver || !matches!(bare(&argument), Expr::Reference(_));
            let is_unique = !matches!(ungrouped(&plain), Type::Reference(it) if it.mutability.is_none())
                && !Class::of_type(&plain).is_owned_data();
            if is_implicit
                && is_unique
                && root.is_some_and(is_read)
                && !matches!(bare(&argument), Expr::Field(_) | Expr::Index(_))
            {
                return Err(
                    "a later argument reads what an earlier one borrows; bind it with `let` first",
                );
            }
            parts.is_flat &=
                drops::is_flat_parameter(callee, (&pat, &plain), &argument, self.around);
            let is_buffer = place::split(referent(&argument)).is_some_and(|it| {
                self.buffers.contains(&it.0.to_string())
                    || callee
                        .summary
                        .buffers
                        .contains(&pat.to_token_stream().to_string())
            });
            parts.apart.extend(name.filter(|_| is_buffer && matches!(ungrouped(&plain), Type::Reference(to) if head(&to.elem).is_none_or(|it| it.0 != "Comm"))));
            // What a pattern leaves out lives as long as the call does.
            let whole = Ident::new(&format!("__{number}argument{nth}"), span);
            let is_whole = matches!(pat, Pat::Ident(_));
            instance.visit_pat_mut(&mut pat);
            let ty = (!matches!(ty, Type::Infer(_))).then(|| quote!(: #ty));
            if is_whole {
                parts
                    .lets
                    .push(parse_quote_spanned!(span=> let #pat #ty = #argument;));
            } else {
                parts
                    .lets
                    .push(parse_quote_spanned!(span=> let #whole #ty = #argument;));
                parts
                    .lets
                    .push(parse_quote_spanned!(span=> let #pat = #whole;));
            }
        }
        let is_unit = callee.output().is_none();
        match parts.stmts.last_mut() {
            Some(Stmt::Expr(
                Expr::Return(syn::ExprReturn {
                    expr: Some(value), ..
                }),
                _,
            )) if !is_unit => {
                let value = Stmt::Expr((**value).clone(), None);
                parts.stmts.splice(parts.stmts.len() - 1.., [value]);
            }
            Some(Stmt::Expr(value, semicolon @ None)) if is_unit && !is_block_like(value) => {
                *semicolon = Some(Default::default())
            }
            Some(Stmt::Macro(call)) if is_unit => drop(call.semi_token.get_or_insert_default()),
            _ => {}
        }
        // In edition 2021 the temporaries of a function's value outlive its variables.
        let is_plain_end = |it: &Stmt| match it {
            Stmt::Expr(Expr::Match(it), None) => is_simple(&it.expr),
            Stmt::Expr(value, None) => is_simple(value) || is_block_like(value),
            _ => true,
        };
        if !parts.is_flat && !callee.body.stmts.last().is_none_or(is_plain_end) {
            return Err("its last expression has a temporary; bind its value with `let`");
        }
        instance.statements(&mut parts.stmts);
        instance.refusal.map_or(Ok(()), Err)?;
        if !instance.misfits.is_empty() {
            return Ok(Err(instance.misfits));
        }
        let is_hidden = |name: &String| {
            self.items.contains(name)
                || scope.generics.contains(name)
                || name != "self" && scope.has(name)
        };
        let signature = names_of(&callee.signature.output).into_iter().chain(
            callee
                .signature
                .inputs
                .iter()
                .flat_map(|it| names_of(&parameter(it).1)),
        );
        let mut types = signature.filter(|it| !call.generics.0.contains_key(it));
        let own_items = &callee.summary.items;
        if instance.outer_names.iter().any(is_hidden)
            || types.any(|it| self.items.contains(&it) || scope.generics.contains(&it))
            || call
                .arguments
                .iter()
                .any(|it| !names_of(it).is_disjoint(own_items))
        {
            return Err("a name in it means something else in this function");
        }
        if instance.has_unknown_method && !self.keeps_its_methods(call) {
            return Err("a method in it may mean another once its generic types are known");
        }
        let lengths = instance.lengths.iter();
        (parts.lets).extend(
            lengths.map(|(len, slice)| -> Stmt {
                parse_quote_spanned!(span=> let #len = #slice.len();)
            }),
        );
        parts.has_exits = instance.has_exits;
        parts.value = match parts.stmts.pop_if(|it| {
            !is_unit
                && matches!(
                    it,
                    Stmt::Expr(_, None)
                        | Stmt::Macro(syn::StmtMacro {
                            semi_token: None,
                            ..
                        })
                )
        }) {
            Some(Stmt::Expr(value, _)) => Some(value),
            Some(Stmt::Macro(it)) => Some(Expr::Macro(syn::ExprMacro {
                attrs: it.attrs,
                mac: it.mac,
            })),
            _ if !is_unit && !parts.has_exits => return Err("it never returns"),
            _ => None,
        };
        Ok(Ok(parts))
    }

    /// Whether each type parameter stays one, or has no bound with methods of the program's.
    fn keeps_its_methods(&self, call: &Call) -> bool {
        let is_plain = |bound: &TypeParamBound| match bound {
            TypeParamBound::Trait(it) => it
                .path
                .segments
                .last()
                .is_some_and(|it| PLAIN_BOUNDS.iter().any(|name| it.ident == name)),
            _ => true,
        };
        bounds(call).iter().all(|(name, bound)| {
            let stays = call.generics.0.get(name).cloned().flatten();
            is_plain(bound)
                || stays.is_some_and(|it| {
                    self.scope
                        .generics
                        .contains(&it.to_token_stream().to_string())
                })
        })
    }
}

/// The bounds on a callee's types, `impl Trait` included, each with the type as it is written.
fn bounds(call: &Call) -> Vec<(String, TypeParamBound)> {
    struct Finder(Vec<(String, TypeParamBound)>);
    impl Finder {
        fn add<'b>(
            &mut self,
            ty: &impl ToTokens,
            bounds: impl IntoIterator<Item = &'b TypeParamBound>,
        ) {
            self.0.extend(
                bounds
                    .into_iter()
                    .map(|it| (ty.to_token_stream().to_string(), it.clone())),
            );
        }
    }
    impl syn::visit::Visit<'_> for Finder {
        fn visit_type_param(&mut self, it: &syn::TypeParam) {
            self.add(&it.ident, &it.bounds);
        }

        fn visit_predicate_type(&mut self, it: &syn::PredicateType) {
            self.add(&it.bounded_ty, &it.bounds);
        }

        fn visit_type_impl_trait(&mut self, it: &syn::TypeImplTrait) {
            self.add(it, &it.bounds);
        }
    }
    let mut finder = Finder(Vec::new());
    syn::visit::Visit::visit_signature(&mut finder, &call.callee.signature);
    call.callee
        .owner
        .iter()
        .for_each(|it| syn::visit::Visit::visit_generics(&mut finder, &it.generics));
    finder.0
}

/// A closure with the types that the bound of its parameter gives it, for a `let` has no bound.
fn typed(closure: &syn::ExprClosure, ty: &Type, call: &Call) -> Result<Expr, Refusal> {
    let name = ty.to_token_stream().to_string();
    let signature = bounds(call)
        .into_iter()
        .find_map(|(theirs, bound)| match bound {
            TypeParamBound::Trait(mut it) if theirs == name && it.lifetimes.is_none() => {
                match it.path.segments.pop()? {
                    syn::PathSegment {
                        ident,
                        arguments: syn::PathArguments::Parenthesized(list),
                    } if ident != "FnOnce" => Some(list),
                    _ => None,
                }
            }
            _ => None,
        });
    let lends = |it: &syn::ParenthesizedGenericArguments| {
        it.output
            .to_token_stream()
            .to_string()
            .contains(['&', '\''])
    };
    let signature = signature
        .filter(|it| !lends(it))
        .ok_or("the types of a closure that it is given cannot be written")?;
    let mut closure = closure.clone();
    for (pat, input) in closure
        .inputs
        .iter_mut()
        .zip(&signature.inputs)
        .filter(|it| !matches!(it.0, Pat::Type(_)))
    {
        let (inner, ty) = (pat.clone(), call.generics.applied(&input.ty));
        *pat = Pat::Type(syn::parse_quote!(#inner: #ty));
    }
    if let (syn::ReturnType::Default, syn::ReturnType::Type(arrow, ty)) =
        (&closure.output, &signature.output)
    {
        let body = &closure.body;
        closure.body = parse_quote_spanned!(Span::mixed_site()=> { #body });
        closure.output = syn::ReturnType::Type(*arrow, call.generics.applied(ty).into());
    }
    Ok(Expr::Closure(closure))
}
