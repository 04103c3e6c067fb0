//! The types that the source shows, and the calls that those settle.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use proc_macro2::{Span, TokenStream};
use quote::ToTokens;
use syn::visit_mut::{self, VisitMut};
use syn::{
    Expr, FnArg, GenericArgument, GenericParam, Generics, Ident, Member, Pat, PathArguments,
    ReceiverKind, Signature, Type, parse_quote,
};

use super::bindings;
use super::catalog::{Catalog, Function, Owner};
use crate::analyze::Hygiene;
use crate::check::Surroundings;
use crate::syntax::macros::{Standard, names_in};
use crate::syntax::{bare, place};

/// The variables that are visible at a point of the caller.
pub(super) struct Scope<'a> {
    pub catalog: &'a Catalog,
    pub owner: Option<&'a Owner>,
    /// The names of its generic parameters.
    pub generics: BTreeSet<String>,
    variables: Vec<Variable>,
}

pub(super) struct Variable {
    name: String,
    hygiene: Hygiene,
    ty: Option<Type>,
    /// It has a value from its declaration on, and no other.
    pub is_fixed: bool,
}

/// A call of one of the catalog's functions.
pub(super) struct Call {
    pub callee: Rc<Function>,
    /// The receiver comes first.
    pub arguments: Vec<Expr>,
    pub is_method_call: bool,
    pub generics: Bindings,
    pub span: Span,
}

/// What a callee's generic parameters and its `Self` stand for. `None` where the source does not show it.
#[derive(Clone, Default)]
pub(super) struct Bindings(pub BTreeMap<String, Option<GenericArgument>>);

/// Functions of a type that return it, perhaps in a `Result` or a standard pointer.
const CONSTRUCTORS: [&str; 10] = [
    "new",
    "default",
    "from",
    "with_capacity",
    "zeros",
    "ones",
    "from_elem",
    "from_vec",
    "from_shape_fn",
    "from_shape_vec",
];

/// Methods that the prelude's traits give to every type, or to many.
const IN_THE_PRELUDE: [&str; 12] = [
    "into",
    "try_into",
    "clone",
    "to_owned",
    "to_string",
    "as_ref",
    "as_mut",
    "borrow",
    "borrow_mut",
    "into_iter",
    "next",
    "eq",
];

pub(super) fn ungrouped(ty: &Type) -> &Type {
    match ty {
        Type::Group(inner) => ungrouped(&inner.elem),
        Type::Paren(inner) => ungrouped(&inner.elem),
        _ => ty,
    }
}

/// What lies behind any references, and for each of those, outermost first, whether it is a `&mut`.
pub(super) fn peeled(ty: &Type) -> (&Type, Vec<bool>) {
    let (mut ty, mut layers) = (ungrouped(ty), Vec::new());
    while let Type::Reference(to) = ty {
        layers.push(to.mutability.is_some());
        ty = ungrouped(&to.elem);
    }
    (ty, layers)
}

/// The last name in the path of a type, and its arguments but for lifetimes.
pub(super) fn head(ty: &Type) -> Option<(String, Vec<&GenericArgument>)> {
    let Type::Path(syn::TypePath {
        qself: None, path, ..
    }) = ungrouped(ty)
    else {
        return None;
    };
    let last = path.segments.last()?;
    Some((last.ident.to_string(), arguments_of(&last.arguments)))
}

fn arguments_of(arguments: &PathArguments) -> Vec<&GenericArgument> {
    let PathArguments::AngleBracketed(list) = arguments else {
        return Vec::new();
    };
    list.args
        .iter()
        .filter(|it| !matches!(it, GenericArgument::Lifetime(_)))
        .collect()
}

/// The type of the elements of a vector or an array.
pub(super) fn element(ty: &Type) -> Option<&Type> {
    match (
        ungrouped(ty),
        head(ty).as_ref().map(|(name, it)| (&**name, &it[..])),
    ) {
        (Type::Array(array), _) => Some(&array.elem),
        (_, Some(("Vec", [GenericArgument::Type(element)]))) => Some(element),
        _ => None,
    }
}

pub(super) fn parameters(generics: &Generics) -> impl Iterator<Item = &Ident> {
    generics.params.iter().filter_map(|it| match it {
        GenericParam::Type(it) => Some(&it.ident),
        GenericParam::Const(it) => Some(&it.ident),
        GenericParam::Lifetime(_) => None,
    })
}

/// The pattern and the type of a parameter, `self` included.
pub(super) fn parameter(input: &FnArg) -> (Pat, Type) {
    let receiver = match input {
        FnArg::Typed(it) => return ((*it.pat).clone(), (*it.ty).clone()),
        FnArg::Receiver(it) => it,
    };
    let pat = Pat::Ident(syn::PatIdent {
        attrs: Vec::new(),
        by_ref: None,
        mutability: receiver.mutability,
        ident: receiver.self_token.into(),
        subpat: None,
    });
    let ty = match &receiver.kind {
        ReceiverKind::Reference(_, _, mutability) => parse_quote!(&#mutability Self),
        ReceiverKind::Typed(_, ty) => (**ty).clone(),
        _ => parse_quote!(Self),
    };
    (pat, ty)
}

fn same(a: &impl ToTokens, b: &impl ToTokens) -> bool {
    a.to_token_stream().to_string() == b.to_token_stream().to_string()
}

impl Bindings {
    fn unknown<'g>(generics: impl IntoIterator<Item = &'g Generics>) -> Self {
        let names = generics.into_iter().flat_map(parameters);
        Self(names.map(|it| (it.to_string(), None)).collect())
    }

    /// Takes `argument` for `name`, if that is one of the parameters.
    fn bind(&mut self, name: &impl ToTokens, argument: GenericArgument) -> bool {
        let mut words = Vec::new();
        names_in(argument.to_token_stream(), &mut words);
        let slot = self.0.get_mut(&name.to_token_stream().to_string());
        let is_known = !words.iter().any(|it| it == "_");
        slot.map(|it| *it = it.take().or(is_known.then_some(argument)))
            .is_some()
    }

    /// Whether a value of the type `known` may be one of the type `wanted` as it is. Binds what that shows.
    pub fn unify(&mut self, wanted: &Type, known: &Type) -> bool {
        match (ungrouped(wanted), ungrouped(known)) {
            (_, Type::Infer(_)) => true,
            (wanted, known) if self.bind(wanted, GenericArgument::Type(known.clone())) => true,
            (Type::Reference(a), Type::Reference(b)) => {
                a.mutability.is_some() == b.mutability.is_some() && self.unify(&a.elem, &b.elem)
            }
            (Type::Slice(a), Type::Slice(b)) => self.unify(&a.elem, &b.elem),
            (Type::Array(a), Type::Array(b)) => {
                self.bind(&a.len, GenericArgument::Const(b.len.clone()));
                self.unify(&a.elem, &b.elem)
            }
            (Type::Tuple(a), Type::Tuple(b)) => {
                a.elems.len() == b.elems.len()
                    && a.elems.iter().zip(&b.elems).all(|(a, b)| self.unify(a, b))
            }
            (Type::Path(_), Type::Path(_)) => {
                let Some(((a, ours), (b, theirs))) = head(wanted).zip(head(known)) else {
                    return false;
                };
                a == b
                    && ours.into_iter().zip(theirs).all(|pair| match pair {
                        (GenericArgument::Type(a), GenericArgument::Type(b)) => self.unify(a, b),
                        (a, b) => self.bind(a, b.clone()) || same(a, b),
                    })
            }
            _ => false,
        }
    }

    /// `ty` as the caller would write it, with `_` for what is not known.
    pub fn applied(&self, ty: &Type) -> Type {
        struct Apply<'b>(&'b Bindings);
        impl VisitMut for Apply<'_> {
            fn visit_generic_argument_mut(&mut self, argument: &mut GenericArgument) {
                match self.0.0.get(&argument.to_token_stream().to_string()) {
                    Some(bound) => *argument = bound.clone().unwrap_or_else(|| parse_quote!(_)),
                    None => visit_mut::visit_generic_argument_mut(self, argument),
                }
            }

            fn visit_type_mut(&mut self, ty: &mut Type) {
                let first = match &*ty {
                    Type::Path(it) if it.qself.is_none() => Some(&it.path.segments[0].ident),
                    _ => None,
                };
                match (first.and_then(|it| self.0.0.get(&it.to_string())), &*ty) {
                    (Some(Some(bound)), Type::Path(it)) if it.path.segments.len() == 1 => {
                        *ty = parse_quote!(#bound)
                    }
                    (Some(_), _) | (_, Type::ImplTrait(_)) => *ty = parse_quote!(_),
                    _ => visit_mut::visit_type_mut(self, ty),
                }
            }

            fn visit_expr_mut(&mut self, len: &mut Expr) {
                if let Some(bound) = self.0.0.get(&len.to_token_stream().to_string()) {
                    *len = bound
                        .as_ref()
                        .map_or_else(|| parse_quote!(_), |it| parse_quote!(#it));
                }
            }

            fn visit_lifetime_mut(&mut self, lifetime: &mut syn::Lifetime) {
                if lifetime.ident != "static" {
                    *lifetime = syn::Lifetime::new("'_", lifetime.span());
                }
            }
        }
        let mut ty = ty.clone();
        Apply(self).visit_type_mut(&mut ty);
        ty
    }

    fn own(&mut self, ty: Type) {
        self.0
            .insert("Self".to_owned(), Some(GenericArgument::Type(ty)));
    }
}

impl<'a> Scope<'a> {
    pub fn of(catalog: &'a Catalog, signature: &Signature, owner: Option<&'a Owner>) -> Self {
        let generics = owner
            .map(|it| &it.generics)
            .into_iter()
            .chain([&signature.generics]);
        let mut scope = Self {
            catalog,
            owner,
            generics: generics
                .flat_map(parameters)
                .map(Ident::to_string)
                .collect(),
            variables: Vec::new(),
        };
        for (pat, ty) in signature.inputs.iter().map(parameter) {
            scope.declare(&pat, Some(&ty));
        }
        scope
    }

    pub fn depth(&self) -> usize {
        self.variables.len()
    }

    pub fn leave(&mut self, depth: usize) {
        self.variables.truncate(depth);
    }

    pub fn has(&self, name: &str) -> bool {
        self.variables.iter().any(|it| it.name == name)
    }

    pub fn variable(&self, expr: &Expr) -> Option<&Variable> {
        let ident = place::variable(expr)?;
        let name = ident.to_string();
        let last = self.variables.iter().rfind(|it| it.name == name);
        last.filter(|it| it.hygiene == Hygiene::of(ident))
    }

    pub fn declare(&mut self, pat: &Pat, ty: Option<&Type>) {
        match (pat, ty.map(ungrouped)) {
            (Pat::Type(it), _) => self.declare(&it.pat, Some(&it.ty)),
            (Pat::Tuple(pats), Some(Type::Tuple(types)))
                if pats.elems.len() == types.elems.len() =>
            {
                (pats.elems.iter().zip(&types.elems))
                    .for_each(|(pat, ty)| self.declare(pat, Some(ty)));
            }
            _ => {
                let is_whole =
                    matches!(pat, Pat::Ident(it) if it.by_ref.is_none() && it.subpat.is_none());
                let ty = ty.filter(|_| is_whole).map(|ty| self.plainly(ty));
                self.variables
                    .extend(bindings(pat).into_iter().map(|it| Variable {
                        name: it.ident.to_string(),
                        hygiene: Hygiene::of(&it.ident),
                        ty: ty.clone(),
                        is_fixed: it.mutability.is_none() && it.by_ref.is_none(),
                    }));
            }
        }
    }

    pub fn declare_local(&mut self, local: &syn::Local) {
        let (first, ty) = (
            self.depth(),
            local.init.as_ref().and_then(|it| self.type_of(&it.expr)),
        );
        self.declare(&local.pat, ty.as_ref());
        // `#[cfg]` may remove it, and leave an earlier variable in its place.
        for variable in &mut self.variables[first..] {
            variable.is_fixed &= local.init.is_some() && local.attrs.is_empty();
            variable.ty = variable.ty.take().filter(|_| local.attrs.is_empty());
        }
    }

    /// A macro may declare anew any variable that it is given.
    pub fn forget_named_in(&mut self, call: &syn::Macro, around: &Surroundings) {
        let is_own = around.macros.iter().any(|it| call.path.is_ident(it));
        if !is_own && Standard::read(call).is_some() {
            return;
        }
        let mut names = Vec::new();
        names_in(call.tokens.clone(), &mut names);
        self.variables.extend(names.iter().map(|it| Variable {
            name: it.to_string(),
            hygiene: Hygiene::of(it),
            ty: None,
            is_fixed: false,
        }));
    }

    /// `ty` without the module's aliases, and without `Self`.
    pub fn plainly(&self, ty: &Type) -> Type {
        struct Expand<'s, 'a>(&'s Scope<'a>, usize);
        impl VisitMut for Expand<'_, '_> {
            fn visit_type_mut(&mut self, ty: &mut Type) {
                // Aliases that lead round in a circle are rustc's to report.
                while let Some(meant) = self.0.meant(ty).filter(|_| self.1 > 0) {
                    (*ty, self.1) = (meant.clone(), self.1 - 1);
                }
                visit_mut::visit_type_mut(self, ty);
            }
        }
        let mut ty = ty.clone();
        Expand(self, 32).visit_type_mut(&mut ty);
        ty
    }

    fn meant(&self, ty: &Type) -> Option<&Type> {
        let Type::Path(syn::TypePath {
            qself: None, path, ..
        }) = ty
        else {
            return None;
        };
        match path.get_ident()?.to_string() {
            name if name == "Self" => self.owner.map(|it| &it.ty),
            name if self.generics.contains(&name) => None,
            name => self.catalog.aliases.get(&name),
        }
    }

    pub fn type_of(&self, expr: &Expr) -> Option<Type> {
        let or_hole = |expr: &Expr| self.type_of(expr).unwrap_or_else(|| parse_quote!(_));
        match bare(expr) {
            Expr::Path(_) => self.variable(expr)?.ty.clone(),
            Expr::Field(it) => self.field(peeled(&self.type_of(&it.base)?).0, &it.member),
            Expr::Unary(it) if matches!(it.op, syn::UnOp::Deref(_)) => {
                match ungrouped(&self.type_of(&it.expr)?) {
                    Type::Reference(to) => Some((*to.elem).clone()),
                    _ => None,
                }
            }
            Expr::Reference(it) => {
                let (mutability, to) = (it.mutability, self.type_of(&it.expr)?);
                Some(parse_quote!(&#mutability #to))
            }
            Expr::Tuple(it) => {
                let parts = it.elems.iter().map(or_hole);
                Some(parse_quote!((#(#parts,)*)))
            }
            Expr::Repeat(syn::ExprRepeat { len, .. }) => Some(parse_quote!([_; #len])),
            Expr::Array(_) => Some(parse_quote!([_; _])),
            Expr::Macro(it) if it.mac.path.is_ident("vec") => Some(parse_quote!(Vec<_>)),
            Expr::Struct(syn::ExprStruct {
                qself: None, path, ..
            }) if path.segments.len() == 1 => Some(self.plainly(&parse_quote!(#path))),
            Expr::Try(it) => self.unwrapped(&it.expr),
            Expr::Call(_) | Expr::MethodCall(_) => self.result_of(bare(expr)),
            _ => None,
        }
    }

    fn field(&self, of: &Type, member: &Member) -> Option<Type> {
        let name =
            crate::analyze::type_name(of, None).filter(|it| !self.generics.contains(&**it))?;
        let definition = self.catalog.structs.get(&*name)?;
        let field = match member {
            Member::Named(name) => definition
                .fields
                .iter()
                .find(|it| it.ident.as_ref() == Some(name)),
            Member::Unnamed(at) => definition.fields.iter().nth(at.index as usize),
        };
        let mut generics = Bindings::unknown([&definition.generics]);
        for (name, argument) in parameters(&definition.generics).zip(head(of)?.1) {
            generics.bind(name, argument.clone());
        }
        generics.own(of.clone());
        let field = field.filter(|it| crate::analyze::is_as_written(&it.attrs))?;
        Some(self.plainly(&generics.applied(&field.ty)))
    }

    fn unwrapped(&self, expr: &Expr) -> Option<Type> {
        let ty = self.type_of(expr)?;
        match head(&ty).as_ref().map(|(name, it)| (&**name, &it[..])) {
            Some(("Result" | "Option", [GenericArgument::Type(inner), ..])) => Some(inner.clone()),
            _ => self.constructed(expr),
        }
    }

    fn constructed(&self, expr: &Expr) -> Option<Type> {
        let Expr::Path(syn::ExprPath {
            qself: None, path, ..
        }) = (match bare(expr) {
            Expr::Call(call) => bare(&call.func),
            _ => return None,
        })
        else {
            return None;
        };
        let [.., ty, function] = path.segments.iter().collect::<Vec<_>>()[..] else {
            return None;
        };
        let is_type =
            !super::is_variable(&ty.ident) && !["Default", "From"].iter().any(|it| ty.ident == it);
        (is_type && CONSTRUCTORS.iter().any(|it| function.ident == it)).then(|| {
            match &ty.arguments {
                PathArguments::None if ty.ident == "Vec" => parse_quote!(Vec<_>),
                _ => self.plainly(&parse_quote!(#ty)),
            }
        })
    }

    fn result_of(&self, expr: &Expr) -> Option<Type> {
        if let Some(call) = self.resolve(expr, &BTreeSet::new()) {
            return Some(self.plainly(&call.generics.applied(call.callee.output()?)));
        }
        let Expr::MethodCall(call) = expr else {
            return self.constructed(expr);
        };
        match &*call.method.to_string() {
            "unwrap" | "expect" => self.unwrapped(&call.receiver),
            "to_vec" => Some(parse_quote!(Vec<_>)),
            "clone" => self
                .type_of(&call.receiver)
                .filter(|it| peeled(it).1.is_empty()),
            "collect" => match call.turbofish.as_ref()?.args.first()? {
                GenericArgument::Type(ty) => Some(self.plainly(ty)),
                _ => None,
            },
            _ => None,
        }
    }

    /// Which function `expr` calls, if that is sure. The caller's own `items` hide the module's.
    pub fn resolve(&self, expr: &Expr, items: &BTreeSet<String>) -> Option<Call> {
        let is_free = |name: &Ident| {
            let name = name.to_string();
            !items.contains(&name) && !self.generics.contains(&name) && !self.has(&name)
        };
        let (owner, name, turbofish, arguments): (_, _, _, Vec<_>) = match expr {
            Expr::MethodCall(call) => {
                let given = call
                    .turbofish
                    .clone()
                    .map_or(PathArguments::None, PathArguments::AngleBracketed);
                let arguments = [&*call.receiver].into_iter().chain(&call.args);
                (
                    Some(self.type_of(&call.receiver)?),
                    &call.method,
                    given,
                    arguments.cloned().collect(),
                )
            }
            Expr::Call(call) => {
                let Expr::Path(syn::ExprPath {
                    qself: None, path, ..
                }) = bare(&call.func)
                else {
                    return None;
                };
                let (owner, last) = match path.segments.iter().collect::<Vec<_>>()[..] {
                    _ if path.leading_colon.is_some() => return None,
                    [last] if is_free(&last.ident) => (None, last),
                    [ty, last] if is_free(&ty.ident) => {
                        (Some(self.plainly(&parse_quote!(#ty))), last)
                    }
                    _ => return None,
                };
                (
                    owner,
                    &last.ident,
                    last.arguments.clone(),
                    call.args.iter().cloned().collect(),
                )
            }
            _ => return None,
        };
        let owner = owner.as_ref().map(peeled);
        let is_hidden =
            |ty| head(ty).is_some_and(|it| items.contains(&it.0) || self.generics.contains(&it.0));
        let callee = self.catalog.find_in(owner.as_ref().map(|it| it.0), name)?;
        (callee.signature.inputs.len() == arguments.len()).then_some(())?;
        let mut generics = Bindings::unknown(callee.generics());
        for (name, argument) in parameters(&callee.signature.generics).zip(arguments_of(&turbofish))
        {
            generics.bind(name, argument.clone());
        }
        let is_method_call = matches!(expr, Expr::MethodCall(_));
        if let Some(((ty, layers), theirs)) = owner.zip(callee.owner.as_ref()) {
            (!is_hidden(ty) && generics.unify(&theirs.ty, ty)).then_some(())?;
            generics.own(generics.applied(&theirs.ty));
            if is_method_call {
                let receiver = parameter(
                    callee
                        .signature
                        .inputs
                        .first()
                        .filter(|it| matches!(it, FnArg::Receiver(_)))?,
                )
                .1;
                let (taken, by) = peeled(&receiver);
                // Unless it takes the receiver as that is, rustc looks at traits' methods first.
                let is_contested = self.catalog.trait_methods.contains(&name.to_string())
                    || IN_THE_PRELUDE.iter().any(|it| name == it);
                (same(
                    taken,
                    &TokenStream::from_iter([Ident::new("Self", name.span()).into_token_stream()]),
                ) && (by == layers || !is_contested && !by.is_empty()))
                .then_some(())?;
            }
        }
        let inputs = callee.signature.inputs.iter().map(parameter);
        for ((_, wanted), argument) in inputs.zip(&arguments).skip(is_method_call.into()) {
            if let Some(known) = self.type_of(argument) {
                generics.learn(&wanted, &known);
            }
        }
        Some(Call {
            callee: Rc::clone(callee),
            arguments,
            is_method_call,
            generics,
            span: name.span(),
        })
    }
}

impl Bindings {
    /// Binds what an argument of the type `known` shows. One that is coerced may show nothing.
    fn learn(&mut self, wanted: &Type, known: &Type) {
        let mut trial = self.clone();
        let fits = match ungrouped(wanted) {
            Type::Reference(to) => {
                let (to, (known, layers)) = (ungrouped(&to.elem), peeled(known));
                match (to, element(known)) {
                    (Type::Slice(slice), Some(element)) => trial.unify(&slice.elem, element),
                    _ => layers.len() == 1 && trial.unify(to, known),
                }
            }
            _ => trial.unify(wanted, known),
        };
        if fits {
            *self = trial;
        }
    }
}
