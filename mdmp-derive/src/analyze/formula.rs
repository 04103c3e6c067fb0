//! Formulas: functions, methods and closures that only compute an index, such as `idx(i, j)`.
//!
//! A call is looked into only where the source shows which function it is: one of the annotated
//! item, by a name that nothing hides, or an inherent method of a value whose type is written.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use quote::ToTokens;
use syn::ext::IdentExt;
use syn::visit::{self, Visit};
use syn::{Attribute, Expr, FnArg, Ident, ImplItem, Item, Pat, Signature, Type};

use super::reader::Reader;
use super::walk::Walker;
use super::{Class, Kind, Path, Step, Term};
use crate::syntax::bare;
use crate::syntax::macros::names_in;

pub struct Formula {
    /// Each with whether it is a shared reference.
    parameters: Vec<(Pat, bool)>,
    body: Expr,
    /// The variables that a closure has captured.
    captures: Vec<(Ident, Term)>,
    /// The type that is `Self` in it.
    owner: Option<Rc<str>>,
    home: Home,
    /// Its result may borrow from an argument.
    may_lend: bool,
}

/// Where a formula is written.
#[derive(Clone, Copy)]
enum Home {
    /// In the annotated function.
    Body,
    /// Beside it, perhaps in an `impl` with parameters.
    Module { is_generic: bool },
}

impl PartialEq for Formula {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

/// The functions and structs of one module, as far as the attribute sees them.
#[derive(Clone, Default)]
pub struct Formulas {
    /// By the type that they belong to, if any, and their name.
    functions: BTreeMap<(Option<Rc<str>>, String), Rc<Formula>>,
    /// The named types of structs' fields.
    fields: BTreeMap<(Rc<str>, String), Rc<str>>,
}

/// The name of a type, or of what it refers to. `Self` stands for `owner`.
pub fn type_name(ty: &Type, owner: Option<&Rc<str>>) -> Option<Rc<str>> {
    match ty {
        Type::Reference(to) => type_name(&to.elem, owner),
        Type::Group(inner) => type_name(&inner.elem, owner),
        Type::Path(path) if path.path.is_ident("Self") => owner.cloned(),
        Type::Path(path) if path.qself.is_none() && path.path.segments.len() == 1 => {
            Some(path.path.segments[0].ident.to_string().into())
        }
        _ => None,
    }
}

/// Another attribute might replace the item, or remove it.
pub fn is_as_written(attributes: &[Attribute]) -> bool {
    let harmless = [
        "inline",
        "doc",
        "must_use",
        "allow",
        "expect",
        "derive",
        "repr",
        "track_caller",
    ];
    let is_harmless = |it: &Attribute| harmless.iter().any(|name| it.path().is_ident(name));
    attributes.iter().all(is_harmless)
}

impl Formulas {
    pub fn add(&mut self, item: &Item) {
        match item {
            Item::Fn(it) if is_as_written(&it.attrs) => {
                self.function(None, Home::Module { is_generic: false }, &it.sig, &it.block);
            }
            Item::Impl(block) if block.trait_.is_none() && is_as_written(&block.attrs) => {
                // `impl Grid<2>` and `impl Grid<3>` may each have a method of one name.
                let is_general = |ty: &syn::TypePath| match &ty.path.segments[0].arguments {
                    syn::PathArguments::AngleBracketed(list) => {
                        list.args.len() == block.generics.params.len()
                    }
                    _ => true,
                };
                let is_general = matches!(&*block.self_ty, Type::Path(ty) if is_general(ty));
                let owner = type_name(&block.self_ty, None).filter(|_| is_general);
                for member in block.items.iter().filter(|_| owner.is_some()) {
                    if let ImplItem::Fn(it) = member
                        && is_as_written(&it.attrs)
                    {
                        let is_generic = block.generics.const_params().count() > 0;
                        self.function(
                            owner.clone(),
                            Home::Module { is_generic },
                            &it.sig,
                            &it.block,
                        );
                    }
                }
            }
            Item::Struct(it)
                if is_as_written(&it.attrs) && it.generics.type_params().count() == 0 =>
            {
                for field in it.fields.iter().filter(|field| is_as_written(&field.attrs)) {
                    if let (Some(name), Some(ty)) = (&field.ident, type_name(&field.ty, None)) {
                        self.fields
                            .insert((it.ident.to_string().into(), name.to_string()), ty);
                    }
                }
            }
            _ => {}
        }
    }

    fn function(
        &mut self,
        owner: Option<Rc<str>>,
        home: Home,
        signature: &Signature,
        body: &syn::Block,
    ) {
        let is_short =
            body.stmts.len() <= 16 && matches!(body.stmts.last(), Some(syn::Stmt::Expr(_, None)));
        let is_plain = signature.generics.params.is_empty() && signature.asyncness.is_none();
        if !is_short || !is_plain || matches!(signature.output, syn::ReturnType::Default) {
            return;
        }
        let parameter = |input: &FnArg| match input {
            FnArg::Typed(it) => {
                let is_shared = matches!(&*it.ty, Type::Reference(to) if to.mutability.is_none());
                Some(((*it.pat).clone(), is_shared))
            }
            FnArg::Receiver(it) => {
                let is_shared = matches!(it.kind, syn::ReceiverKind::Reference(_, _, None));
                let name = syn::PatIdent {
                    attrs: Vec::new(),
                    by_ref: None,
                    mutability: None,
                    ident: it.self_token.into(),
                    subpat: None,
                };
                is_shared.then_some((Pat::Ident(name), true))
            }
        };
        let Some(parameters) = signature.inputs.iter().map(parameter).collect() else {
            return;
        };
        let formula = Formula {
            parameters,
            body: Expr::Block(syn::ExprBlock {
                attrs: Vec::new(),
                label: None,
                block: body.clone(),
            }),
            captures: Vec::new(),
            owner: owner.clone(),
            home,
            may_lend: !matches!(&signature.output, syn::ReturnType::Type(_, ty) if Class::of_type(ty).is_owned_data()),
        };
        self.functions
            .insert((owner, signature.ident.to_string()), Rc::new(formula));
    }
}

/// The items in a function's body, which hide those of the module.
#[derive(Default)]
pub(super) struct OwnItems {
    /// Those at its top level, which all of it sees.
    formulas: Formulas,
    /// How often each name is declared, as a generic parameter too.
    names: BTreeMap<String, usize>,
    /// Those that are declared further in.
    nested: BTreeSet<String>,
    /// A macro or a `use ..::*` may declare any name.
    is_open: bool,
    /// A function of its own that has the name of mdmp's.
    pub any_order: Option<Ident>,
    depth: usize,
}

impl OwnItems {
    pub fn of(signature: &Signature, body: &syn::Block) -> Self {
        let mut items = Self::default();
        signature
            .generics
            .type_params()
            .for_each(|it| items.declare(&it.ident));
        signature
            .generics
            .const_params()
            .for_each(|it| items.declare(&it.ident));
        items.visit_block(body);
        items
    }

    fn declare(&mut self, name: &Ident) {
        *self.names.entry(name.to_string()).or_default() += 1;
        self.nested
            .extend((self.depth > 1).then(|| name.to_string()));
    }

    fn hides(&self, name: &str) -> bool {
        self.is_open || self.names.contains_key(name)
    }
}

impl Visit<'_> for OwnItems {
    fn visit_block(&mut self, block: &syn::Block) {
        self.depth += 1;
        visit::visit_block(self, block);
        self.depth -= 1;
    }

    fn visit_item(&mut self, item: &Item) {
        if let (1, Item::Fn(it)) = (self.depth, item)
            && is_as_written(&it.attrs)
        {
            self.formulas.function(None, Home::Body, &it.sig, &it.block);
        }
        match item {
            Item::Fn(it) if it.sig.ident == "any_order" => {
                self.any_order = Some(it.sig.ident.clone())
            }
            Item::Fn(it) => self.declare(&it.sig.ident),
            Item::Const(syn::ItemConst { ident, .. })
            | Item::Static(syn::ItemStatic { ident, .. })
            | Item::Struct(syn::ItemStruct { ident, .. })
            | Item::Enum(syn::ItemEnum { ident, .. })
            | Item::Type(syn::ItemType { ident, .. }) => self.declare(ident),
            Item::Use(it) => self.visit_use_tree(&it.tree),
            Item::Macro(it) => self.is_open |= it.ident.is_none(),
            _ => {}
        }
    }

    fn visit_use_tree(&mut self, tree: &syn::UseTree) {
        match tree {
            syn::UseTree::Name(it) => self.declare(&it.ident),
            syn::UseTree::Rename(it) => self.declare(&it.rename),
            syn::UseTree::Glob(_) => self.is_open = true,
            _ => visit::visit_use_tree(self, tree),
        }
    }
}

/// A call of a formula.
pub(super) struct Call {
    pub value: Term,
    /// For each argument, the receiver first, whether the formula only borrows it.
    pub is_shared: Vec<bool>,
    /// All that it computes.
    pub work: Vec<Term>,
    pub may_lend: bool,
}

impl Walker {
    /// Looks into a call, if it is of a formula.
    pub(super) fn formula_call(&self, call: &Expr) -> Option<Call> {
        let reader = self.reader();
        let (formula, arguments) = reader.callee(call)?;
        let value = reader.apply(&formula, &arguments)?;
        let mut work = reader.reading.asides.take();
        work.push(value.clone());
        let is_shared = formula.parameters.iter().map(|it| it.1).collect();
        Some(Call {
            value,
            is_shared,
            work,
            may_lend: formula.may_lend,
        })
    }

    pub(super) fn closure_formula(&self, closure: &syn::ExprClosure) -> Term {
        let mut names = Vec::new();
        names_in(closure.body.to_token_stream(), &mut names);
        let (reader, mut captures) = (self.reader(), Vec::new());
        for name in names {
            let term = match reader.lookup(&name) {
                None => continue,
                // What it has copied may have changed since, and what it has taken is gone.
                Some(Term::Variable(path)) if closure.capture.is_some() => {
                    let local = &self.facts.locals[path.root];
                    let is_fixed =
                        !local.is_mut && matches!(local.class.kind, Kind::Copy | Kind::Shared);
                    if is_fixed {
                        Term::Variable(path)
                    } else {
                        Term::Unknown
                    }
                }
                Some(term) => term,
            };
            captures.push((name.unraw(), term));
        }
        Term::Function(Rc::new(Formula {
            parameters: closure
                .inputs
                .iter()
                .map(|it| (it.clone(), false))
                .collect(),
            body: (*closure.body).clone(),
            captures,
            owner: self.surroundings.owner.clone(),
            home: Home::Body,
            may_lend: true,
        }))
    }

    /// The name of the type of a place, if the source shows it.
    fn type_at(&self, path: &Path) -> Option<Rc<str>> {
        let root = self.facts.locals[path.root].type_name.clone();
        let root = root.filter(|name| !self.own_items.hides(name))?;
        path.steps.iter().try_fold(root, |ty, step| match step {
            Step::Field(syn::Member::Named(name)) => self
                .surroundings
                .formulas
                .fields
                .get(&(ty, name.to_string()))
                .cloned(),
            _ => None,
        })
    }
}

impl Reader<'_> {
    pub fn call_of_function(&self, call: &syn::ExprCall) -> Option<Term> {
        let (formula, arguments) = self.function_of(call)?;
        self.apply(&formula, &arguments)
    }

    pub fn call_of_method(&self, call: &syn::ExprMethodCall) -> Option<Term> {
        let (formula, arguments) = self.method_of(call)?;
        // No standard method of that name is meant, whatever this one does.
        Some(self.apply(&formula, &arguments).unwrap_or_default())
    }

    fn callee(&self, call: &Expr) -> Option<(Rc<Formula>, Vec<Term>)> {
        match call {
            Expr::Call(call) => self.function_of(call),
            Expr::MethodCall(call) => self.method_of(call),
            _ => None,
        }
    }

    fn owner(&self) -> Option<Rc<str>> {
        let formula = self.formula.as_ref().map(|it| &it.owner);
        formula.unwrap_or(&self.walker.surroundings.owner).clone()
    }

    fn function_of(&self, call: &syn::ExprCall) -> Option<(Rc<Formula>, Vec<Term>)> {
        let Expr::Path(syn::ExprPath {
            qself: None, path, ..
        }) = bare(&call.func)
        else {
            return None;
        };
        let (own, module) = (&self.walker.own_items, &self.walker.surroundings.formulas);
        let names: Vec<_> = path
            .segments
            .iter()
            .map(|it| it.ident.to_string())
            .collect();
        let formula = match (
            &names[..],
            path.get_ident().and_then(|name| self.lookup(name)),
        ) {
            (_, Some(Term::Function(formula))) => formula,
            ([name], None) if own.hides(name) => {
                let is_inside = self
                    .formula
                    .as_ref()
                    .is_none_or(|it| matches!(it.home, Home::Body));
                let is_sure = !own.is_open && own.names[name] == 1 && is_inside;
                own.formulas
                    .functions
                    .get(&(None, name.clone()))
                    .filter(|_| is_sure)?
                    .clone()
            }
            ([name], None) => module.functions.get(&(None, name.clone()))?.clone(),
            ([ty, name], None) if !own.hides(ty) && path.leading_colon.is_none() => {
                let owner = if ty == "Self" {
                    self.owner()?
                } else {
                    ty.as_str().into()
                };
                module.functions.get(&(Some(owner), name.clone()))?.clone()
            }
            _ => return None,
        };
        Some((formula, call.args.iter().map(|it| self.term(it)).collect()))
    }

    fn method_of(&self, call: &syn::ExprMethodCall) -> Option<(Rc<Formula>, Vec<Term>)> {
        let (functions, name) = (
            &self.walker.surroundings.formulas.functions,
            call.method.to_string(),
        );
        functions
            .keys()
            .find(|(owner, known)| owner.is_some() && *known == name)?;
        crate::syntax::place::split(&call.receiver)?;
        let receiver = self.term(&call.receiver);
        let Term::Variable(path) = &receiver else {
            return None;
        };
        let formula = functions.get(&(Some(self.walker.type_at(path)?), name))?;
        let arguments = call.args.iter().map(|it| self.term(it));
        Some((
            formula.clone(),
            [receiver].into_iter().chain(arguments).collect(),
        ))
    }

    /// Fails unless every step of the formula is known, for one that is not might do anything.
    fn apply(&self, formula: &Rc<Formula>, arguments: &[Term]) -> Option<Term> {
        self.spend(16)?;
        let mut inside = Reader {
            names: formula.captures.clone(),
            formula: Some(Rc::clone(formula)),
            ..self.clone()
        };
        (arguments.len() == formula.parameters.len()).then_some(())?;
        for ((pat, _), argument) in formula.parameters.iter().zip(arguments) {
            inside.bind(pat, argument.clone())?;
        }
        let before = self.reading.asides.borrow().len();
        let value = inside.term(&formula.body);
        let asides = self.reading.asides.borrow();
        let is_known = asides[before..]
            .iter()
            .chain([&value])
            .all(|it| it.measure().1);
        is_known.then_some(value)
    }

    /// Whether a constant's path means at the call what it means where it is written.
    pub fn sees_the_same(&self, constant: &syn::ExprPath) -> bool {
        let (Some(formula), Some(first)) = (&self.formula, constant.path.segments.first()) else {
            return true;
        };
        let (walker, name) = (self.walker, first.ident.to_string());
        let is_hidden = match formula.home {
            Home::Body => walker.own_items.nested.contains(&name),
            Home::Module { is_generic } => {
                let is_elsewhere = formula.owner != walker.surroundings.owner;
                walker.own_items.hides(&name)
                    || is_elsewhere
                        && (is_generic || walker.surroundings.is_generic || name == "Self")
                    || is_generic && walker.surroundings.is_module
            }
        };
        !is_hidden && walker.resolve(&first.ident).is_none()
    }
}
