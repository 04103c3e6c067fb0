//! Puts the bodies of an annotated item's helpers in place of their calls, so that the analysis sees
//! one function. The helpers stay, for their other callers.
//!
//! It must change neither a result nor whether the program compiles. So a call stays a call unless the
//! source shows for certain which function it is, and what becomes of each argument.

mod arguments;
mod body;
mod catalog;
mod drops;
mod instance;
mod site;
mod types;

use std::collections::{BTreeSet, VecDeque};
use std::rc::Rc;

use proc_macro2::Span;
use syn::visit::{self, Visit};
use syn::{Attribute, Block, Expr, Ident, Pat, Signature, Stmt, parse_quote};

pub use body::{is_unseen, written_name};
pub use catalog::{Catalog, Owner};

use crate::check::Surroundings;
use crate::syntax::place::{self, argument_of, referent};
use crate::syntax::{bare, bare_mut};
use catalog::{Function, Summary};
use site::Site;
use types::Scope;

/// The most expressions that are spliced into one function. rustc checks each of them again.
const BUDGET: usize = 6000;

/// Why a call stays a call.
type Refusal = &'static str;

/// What became of a call that might overlap, for `explain`.
pub struct Note {
    pub callee: Ident,
    pub span: Span,
    pub outcome: Result<Vec<Ident>, Refusal>,
}

/// The function that is spliced into.
pub struct Caller<'a> {
    pub attrs: &'a mut Vec<Attribute>,
    pub signature: &'a Signature,
    pub owner: Option<&'a Owner>,
}

pub fn splice(
    caller: Caller,
    body: &mut Block,
    around: &Surroundings,
    krate: &syn::Path,
) -> Vec<Note> {
    let catalog = &*around.catalog;
    if catalog.is_empty() || matches!(caller.signature.safety, syn::Safety::Unsafe(_)) {
        return Vec::new();
    }
    let summary = Summary::of(body, around);
    let tracks = (caller.attrs.iter()).any(|it| it.path().is_ident("track_caller"));
    if tracks || summary.has_glob || !catalog.deeds(&summary).communicates {
        return Vec::new();
    }
    let mut splicer = Splicer {
        around,
        krate,
        scope: Scope::of(catalog, caller.signature, caller.owner),
        items: summary.items,
        buffers: summary.buffers,
        active: vec![Vec::new()],
        budget: BUDGET,
        in_kernel: false,
        allowed: Vec::new(),
        notes: Vec::new(),
    };
    splicer.active[0].extend(catalog.find(caller.owner, &caller.signature.ident).cloned());
    splicer.block(body);
    if splicer.budget < BUDGET {
        // A `&mut` that a helper only reads through, overwrites or never uses no longer shows.
        let lenient = parse_quote!(#[allow(unused_mut, unused_variables, unused_assignments)]);
        // A constant now stands where the helper has a parameter.
        let constant = parse_quote!(#[allow(
            arithmetic_overflow, unconditional_panic, unused_comparisons, clippy::absurd_extreme_comparisons,
            clippy::eq_op, clippy::erasing_op, clippy::identity_op, clippy::modulo_one, clippy::reversed_empty_ranges
        )]);
        caller
            .attrs
            .extend(splicer.allowed.into_iter().chain([lenient, constant]));
    }
    splicer.notes
}

struct Splicer<'a> {
    around: &'a Surroundings,
    krate: &'a syn::Path,
    scope: Scope<'a>,
    /// The names of the items in the caller's body.
    items: BTreeSet<String>,
    /// The variables that hold the buffers of its directives.
    buffers: BTreeSet<String>,
    /// For the code that the walk is in, the functions that it has come through.
    active: Vec<Vec<Rc<Function>>>,
    budget: usize,
    in_kernel: bool,
    /// The lints that the helpers allow.
    allowed: Vec<Attribute>,
    notes: Vec<Note>,
}

impl Splicer<'_> {
    fn block(&mut self, block: &mut Block) {
        let (depth, outer) = (self.scope.depth(), self.active.last().cloned());
        let from_here = |stmt| (stmt, outer.clone().unwrap_or_default());
        let mut queue: VecDeque<_> = block.stmts.drain(..).map(from_here).collect();
        while let Some((mut stmt, through)) = queue.pop_front() {
            self.active.push(through.clone());
            if let Some((callee, spliced)) = self.call(&stmt) {
                if let Some((stmts, site)) = spliced.result {
                    let passed = site.may_pass(queue.iter().map(|it| &it.0), self.around);
                    for stmt in stmts.into_iter().rev() {
                        queue.insert(
                            if spliced.may_sink { passed } else { 0 },
                            (stmt, through.clone()),
                        );
                    }
                }
                let inside = [through, vec![callee]].concat();
                for stmt in spliced.stmts.into_iter().rev() {
                    queue.push_front((stmt, inside.clone()));
                }
            } else {
                self.stmt(&mut stmt);
                block.stmts.push(stmt);
            }
            self.active.pop();
        }
        self.scope.leave(depth);
    }

    fn stmt(&mut self, stmt: &mut Stmt) {
        match stmt {
            Stmt::Local(local) => {
                local.init.iter_mut().for_each(|it| self.expr(&mut it.expr));
                self.scope.declare_local(local);
            }
            Stmt::Expr(expr, _) if !is_unseen(expr) => self.expr(expr),
            Stmt::Macro(call) => match self.around.directive(&call.mac) {
                Some(directive) => self.buffers.extend(catalog::buffers_of(&directive)),
                None => self.scope.forget_named_in(&call.mac, self.around),
            },
            _ => {}
        }
    }

    /// Goes into the blocks of a statement. Those of closures may run at any time, and stay as they are.
    fn expr(&mut self, expr: &mut Expr) {
        let depth = self.scope.depth();
        match bare_mut(expr) {
            Expr::Block(it) => self.block(&mut it.block),
            Expr::Loop(it) => self.block(&mut it.body),
            Expr::While(it) => {
                self.declare_tested(&it.cond);
                self.block(&mut it.body);
            }
            Expr::ForLoop(it) => {
                let outer = self.in_kernel;
                self.in_kernel |= argument_of("any_order", &it.expr).is_some();
                self.scope.declare(&it.pat, None);
                self.block(&mut it.body);
                self.in_kernel = outer;
            }
            Expr::If(it) => {
                self.declare_tested(&it.cond);
                self.block(&mut it.then_branch);
                self.scope.leave(depth);
                it.else_branch
                    .iter_mut()
                    .for_each(|it| self.expr(&mut it.1));
            }
            Expr::Match(it) => {
                for arm in &mut it.arms {
                    self.scope.declare(&arm.pat, None);
                    let call = &arm.body;
                    if matches!(bare(call), Expr::Call(_) | Expr::MethodCall(_)) {
                        let (mut block, budget) = (parse_quote!({ #call }), self.budget);
                        self.block(&mut block);
                        if self.budget < budget {
                            arm.body = parse_quote!(#block);
                        }
                    } else {
                        self.expr(&mut arm.body);
                    }
                    self.scope.leave(depth);
                }
            }
            _ => {}
        }
        self.scope.leave(depth);
    }

    fn declare_tested(&mut self, condition: &Expr) {
        struct Tested<'s, 'a>(&'s mut Scope<'a>);
        impl Visit<'_> for Tested<'_, '_> {
            fn visit_expr_let(&mut self, test: &syn::ExprLet) {
                visit::visit_expr_let(self, test);
                self.0.declare(&test.pat, None);
            }
        }
        Tested(&mut self.scope).visit_expr(condition);
    }

    /// What takes the place of `stmt`, if it is a call that is worth splicing, and can be.
    fn call(&mut self, stmt: &Stmt) -> Option<(Rc<Function>, body::Spliced)> {
        let site = Site::of(stmt)?;
        let call = self.scope.resolve(site.call(), &self.items)?;
        let (callee, catalog) = (Rc::clone(&call.callee), self.scope.catalog);
        let deeds = catalog.deeds(&callee.summary);
        let is_about_buffer = |argument: &Expr| {
            place::split(referent(argument))
                .is_some_and(|it| self.buffers.contains(&it.0.to_string()))
        };
        // An index function is read where it is called.
        let is_formula = !callee.summary.has_work && callee.output().is_some();
        let is_beside =
            !is_formula && (self.in_kernel || call.arguments.iter().any(is_about_buffer));
        (deeds.communicates || deeds.has_kernel || is_beside).then_some(())?;
        let mut active = self.active.iter().flatten();
        let spliced = if active.any(|it| Rc::ptr_eq(it, &callee)) || catalog.is_recursive(&callee) {
            Err("it is recursive")
        } else if catalog.is_time_loop(&callee.summary) {
            Err("it overlaps within its own loop")
        } else if callee.summary.size >= self.budget {
            Err("this function has grown too large")
        } else {
            self.spliced(&call, site)
        };
        let outcome = spliced.as_ref().map(|it| it.apart.clone());
        self.notes.push(Note {
            callee: callee.signature.ident.clone(),
            span: call.span,
            outcome: outcome.map_err(|why| *why),
        });
        let spliced = spliced.ok()?;
        self.budget -= callee.summary.size + 1;
        self.allowed.extend(callee.allowed.iter().cloned());
        Some((callee, spliced))
    }
}

/// The variables that a pattern declares. A name with a capital is a constant or a variant.
fn bindings(pat: &Pat) -> Vec<&syn::PatIdent> {
    struct Finder<'p>(Vec<&'p syn::PatIdent>);
    impl<'p> Visit<'p> for Finder<'p> {
        fn visit_pat_ident(&mut self, pat: &'p syn::PatIdent) {
            self.0.extend(is_variable(&pat.ident).then_some(pat));
            visit::visit_pat_ident(self, pat);
        }

        // The closures in a guard keep their parameters to themselves.
        fn visit_expr_closure(&mut self, _: &syn::ExprClosure) {}
    }
    let mut finder = Finder(Vec::new());
    finder.visit_pat(pat);
    finder.0
}

fn is_variable(name: &Ident) -> bool {
    !name.to_string().starts_with(char::is_uppercase)
}
