//! The functions and types of one annotated module or `impl`, as they are written.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use quote::ToTokens;
use syn::visit::{self, Visit};
use syn::{Attribute, Block, Expr, Generics, Ident, ImplItem, Item, Signature, TraitItem, Type};

use crate::analyze::{is_as_written, type_name};
use crate::check::{self, Surroundings};
use crate::syntax::place::{self, referent};
use crate::syntax::{Directive, Family, bare};

/// The head of an `impl`.
#[derive(Clone)]
pub struct Owner {
    pub ty: Type,
    pub generics: Generics,
}

pub(super) struct Function {
    pub signature: Signature,
    pub body: Block,
    pub owner: Option<Owner>,
    pub allowed: Vec<Attribute>,
    pub summary: Summary,
    /// Whether it is sure that no destructor of its variables can be noticed.
    pub is_flat: OnceCell<bool>,
}

/// What a body holds. Calls are known only by name, so this decides no more than what is worth a try.
#[derive(Default)]
pub(super) struct Summary {
    deeds: Deeds,
    calls: BTreeSet<String>,
    /// The same for each of its outermost loops.
    loops: Vec<Self>,
    /// A loop or a closure.
    pub has_work: bool,
    /// How many expressions it has.
    pub size: usize,
    /// The variables that hold its directives' buffers.
    pub buffers: BTreeSet<String>,
    /// The names of its items, unless a `use ..::*` may declare any.
    pub items: BTreeSet<String>,
    pub has_glob: bool,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Deeds {
    pub communicates: bool,
    pub has_kernel: bool,
}

#[derive(Default)]
pub struct Catalog {
    functions: BTreeMap<String, Vec<Rc<Function>>>,
    pub(super) structs: BTreeMap<String, syn::ItemStruct>,
    pub(super) aliases: BTreeMap<String, Type>,
    /// The names of traits' methods, which a method call may mean before an inherent one.
    pub(super) trait_methods: BTreeSet<String>,
    /// For each name, those of all functions that it may lead to.
    reached: RefCell<BTreeMap<String, Rc<BTreeSet<String>>>>,
}

impl Owner {
    pub fn of(block: &syn::ItemImpl) -> Self {
        Self {
            ty: (*block.self_ty).clone(),
            generics: block.generics.clone(),
        }
    }
}

impl Function {
    /// What it returns, unless that is `()`.
    pub fn output(&self) -> Option<&Type> {
        match &self.signature.output {
            syn::ReturnType::Type(_, ty) if !matches!(&**ty, Type::Tuple(it) if it.elems.is_empty()) => {
                Some(ty)
            }
            _ => None,
        }
    }

    pub fn generics(&self) -> impl Iterator<Item = &Generics> + Clone {
        let outer = self.owner.iter().map(|it| &it.generics);
        outer.chain([&self.signature.generics])
    }
}

/// Whether an item is there as it is written, and has no options of its own.
fn is_plain(attributes: &[Attribute]) -> bool {
    let is_plain = |it: &Attribute| {
        is_as_written(std::slice::from_ref(it)) && !it.path().is_ident("track_caller")
            || check::is_bare_attribute(it)
    };
    attributes.iter().all(is_plain)
}

impl Catalog {
    pub fn of(items: &[Item], around: &Surroundings) -> Self {
        let mut catalog = Self::default();
        items.iter().for_each(|item| catalog.add(item, around));
        catalog
    }

    fn add(&mut self, item: &Item, around: &Surroundings) {
        match item {
            Item::Fn(it) => self.function(&it.attrs, &it.sig, &it.block, None, around),
            Item::Impl(block) => {
                for member in &block.items {
                    match member {
                        ImplItem::Fn(it) if block.trait_.is_some() => {
                            self.trait_methods.insert(it.sig.ident.to_string());
                        }
                        ImplItem::Fn(it) => {
                            let attrs = [&block.attrs[..], &it.attrs].concat();
                            self.function(
                                &attrs,
                                &it.sig,
                                &it.block,
                                Some(Owner::of(block)),
                                around,
                            );
                        }
                        _ => {}
                    }
                }
            }
            Item::Trait(definition) => {
                for member in &definition.items {
                    if let TraitItem::Fn(it) = member {
                        self.trait_methods.insert(it.sig.ident.to_string());
                    }
                }
            }
            Item::Struct(it) if is_as_written(&it.attrs) => {
                self.structs.insert(it.ident.to_string(), it.clone());
            }
            Item::Type(it) if is_as_written(&it.attrs) && it.generics.params.is_empty() => {
                self.aliases.insert(it.ident.to_string(), (*it.ty).clone());
            }
            _ => {}
        }
    }

    fn function(
        &mut self,
        attrs: &[Attribute],
        signature: &Signature,
        body: &Block,
        owner: Option<Owner>,
        around: &Surroundings,
    ) {
        let is_safe = !matches!(signature.safety, syn::Safety::Unsafe(_));
        if !is_plain(attrs) || !is_safe || signature.asyncness.is_some() || signature.abi.is_some()
        {
            return;
        }
        let allowed = attrs.iter().filter_map(|it| {
            let list = it.meta.require_list().ok()?;
            let (is_lint, lints) = (
                list.path.is_ident("allow") || list.path.is_ident("expect"),
                &list.tokens,
            );
            is_lint.then(|| syn::parse_quote!(#[allow(#lints)]))
        });
        let function = Function {
            signature: signature.clone(),
            body: body.clone(),
            owner,
            allowed: allowed.collect(),
            summary: Summary::of(body, around),
            is_flat: OnceCell::new(),
        };
        (self
            .functions
            .entry(signature.ident.to_string())
            .or_default())
        .push(Rc::new(function));
    }

    /// Whether it has no function that could call another.
    pub(super) fn is_empty(&self) -> bool {
        self.functions.values().map(Vec::len).sum::<usize>() < 2
    }

    /// The function of this name, in an `impl` of the same type as `owner`, if there is just one.
    pub(super) fn find(&self, owner: Option<&Owner>, name: &Ident) -> Option<&Rc<Function>> {
        self.find_in(owner.map(|it| &it.ty), name)
    }

    pub(super) fn find_in(&self, ty: Option<&Type>, name: &Ident) -> Option<&Rc<Function>> {
        let head = |ty: Option<&Type>| ty.map(|ty| type_name(ty, None));
        let all = self.functions.get(&name.to_string())?.iter();
        let mut found = all.filter(|it| head(it.owner.as_ref().map(|it| &it.ty)) == head(ty));
        found
            .next()
            .filter(|_| found.next().is_none() && head(ty) != Some(None))
    }

    fn named(&self, name: &str) -> impl Iterator<Item = &Rc<Function>> {
        self.functions.get(name).into_iter().flatten()
    }

    fn reached_from(&self, name: &str) -> Rc<BTreeSet<String>> {
        let search = || {
            let (mut seen, mut queue) = (BTreeSet::new(), vec![name]);
            while let Some(name) = queue.pop() {
                let calls = self.named(name).flat_map(|it| &it.summary.calls);
                let own = calls.filter(|it| self.functions.contains_key(*it));
                queue.extend(
                    own.filter(|&it| seen.insert(it.clone()))
                        .map(String::as_str),
                );
            }
            Rc::new(seen)
        };
        Rc::clone(
            self.reached
                .borrow_mut()
                .entry(name.to_owned())
                .or_insert_with(search),
        )
    }

    /// What some code does, itself or through the functions here.
    pub(super) fn deeds(&self, code: &Summary) -> Deeds {
        let mut deeds = code.deeds;
        for call in code
            .calls
            .iter()
            .filter(|it| self.functions.contains_key(*it))
        {
            for name in self.reached_from(call).iter().chain([call]) {
                self.named(name).for_each(|it| deeds.add(it.summary.deeds));
            }
        }
        deeds
    }

    /// Methods go by their names alone here, and one may well call another type's of the same name.
    pub(super) fn is_recursive(&self, function: &Function) -> bool {
        let name = function.signature.ident.to_string();
        function.owner.is_none()
            && self.named(&name).count() == 1
            && self.reached_from(&name).contains(&name)
    }

    /// Whether it has a loop that both communicates and runs a kernel, beside which its ends do not count.
    pub(super) fn is_time_loop(&self, code: &Summary) -> bool {
        let mut loops = code.loops.iter().map(|it| self.deeds(it));
        loops.any(|it| it.communicates && it.has_kernel)
    }
}

impl Deeds {
    fn add(&mut self, other: Self) {
        self.communicates |= other.communicates;
        self.has_kernel |= other.has_kernel;
    }
}

pub(super) fn buffers_of(directive: &Directive) -> impl Iterator<Item = String> {
    let places = directive
        .buffers
        .iter()
        .filter_map(|it| place::split(referent(&it.expr)));
    places.map(|(root, _)| root.to_string())
}

impl Summary {
    pub fn of(body: &Block, around: &Surroundings) -> Self {
        let mut reader = Reader {
            all: Self::default(),
            in_loop: false,
            around,
        };
        reader.visit_block(body);
        reader.all
    }
}

struct Reader<'a> {
    all: Summary,
    in_loop: bool,
    around: &'a Surroundings,
}

impl Reader<'_> {
    fn note(&mut self, change: impl Fn(&mut Summary)) {
        change(&mut self.all);
        self.all
            .loops
            .last_mut()
            .filter(|_| self.in_loop)
            .map(change);
    }

    fn called(&mut self, name: &Ident) {
        let name = name.to_string();
        self.note(|it| {
            it.deeds.has_kernel |= name == "any_order" || name.contains("par_");
            it.calls.insert(name.clone());
        });
    }
}

impl Visit<'_> for Reader<'_> {
    fn visit_expr(&mut self, expr: &Expr) {
        let (outer, is_loop) = (
            self.in_loop,
            matches!(expr, Expr::ForLoop(_) | Expr::While(_) | Expr::Loop(_)),
        );
        self.all.size += 1;
        self.all.has_work |= is_loop || matches!(expr, Expr::Closure(_));
        self.all
            .loops
            .extend((is_loop && !outer).then(Summary::default));
        self.in_loop |= is_loop;
        match expr {
            Expr::MethodCall(call) => self.called(&call.method),
            Expr::Call(call) => {
                if let Expr::Path(it) = bare(&call.func) {
                    it.path
                        .segments
                        .last()
                        .into_iter()
                        .for_each(|it| self.called(&it.ident));
                }
            }
            _ => {}
        }
        visit::visit_expr(self, expr);
        self.in_loop = outer;
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.all.size += call.tokens.clone().into_iter().count();
        if let Some(directive) = self.around.directive(call) {
            let moves = !matches!(directive.form.family, Family::Barrier | Family::Wait);
            self.note(|it| it.deeds.communicates |= moves);
            self.all.buffers.extend(buffers_of(&directive));
        }
    }

    fn visit_item(&mut self, item: &Item) {
        let tokens = match item {
            Item::Fn(it) => it.sig.ident.to_token_stream(),
            Item::Const(syn::ItemConst { ident, .. })
            | Item::Static(syn::ItemStatic { ident, .. })
            | Item::Struct(syn::ItemStruct { ident, .. })
            | Item::Enum(syn::ItemEnum { ident, .. })
            | Item::Trait(syn::ItemTrait { ident, .. })
            | Item::Mod(syn::ItemMod { ident, .. })
            | Item::Type(syn::ItemType { ident, .. })
            | Item::Macro(syn::ItemMacro {
                ident: Some(ident), ..
            }) => ident.to_token_stream(),
            Item::Use(it) => return self.visit_use_tree(&it.tree),
            _ => return self.all.has_glob = true,
        };
        self.all.items.insert(tokens.to_string());
    }

    fn visit_use_tree(&mut self, tree: &syn::UseTree) {
        match tree {
            syn::UseTree::Name(syn::UseName { ident })
            | syn::UseTree::Rename(syn::UseRename { rename: ident, .. }) => {
                // `use a::b::{self}` declares `b`.
                self.all.has_glob |= ident == "self";
                self.all.items.insert(ident.to_string());
            }
            syn::UseTree::Glob(_) => self.all.has_glob = true,
            _ => visit::visit_use_tree(self, tree),
        }
    }
}
