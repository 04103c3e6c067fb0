//! Carries out a schedule on the function's own syntax tree, leaving the rest as it was written.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};

use proc_macro2::{Ident, Literal, Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::visit_mut::{self, VisitMut};
use syn::{Block, Expr, ReturnType, Signature, Stmt, Token};

use super::kernel::Sweep;
use super::originals::Originals;
use super::transfer::Parts;
use super::{Context, loops, temporary};
use crate::analyze::{Anchor, Facts, TransferId};
use crate::schedule::{Action, Base, Schedule, Test};

/// `body` must be the very tree that was analysed, not a copy: anchors are addresses.
pub fn rewrite(
    signature: &Signature,
    body: &mut Block,
    facts: &Facts,
    schedule: &Schedule,
    krate: &syn::Path,
) {
    let span = Span::mixed_site();
    // The user's items stay first, or clippy would say that they follow a statement.
    let items = body
        .stmts
        .iter()
        .take_while(|stmt| matches!(stmt, Stmt::Item(_)))
        .count();
    // Naming the variable makes cargo rebuild when it changes.
    let mut prologue = quote_spanned!(span=> let _ = ::core::option_env!("MDMP_EXPLAIN"););
    if !schedule.starts.is_empty() || !schedule.loops.is_empty() || !schedule.watching.is_empty() {
        let context = Context {
            facts,
            schedule,
            names: names(facts),
            waits: vec![OnceCell::new(); facts.transfers.len()],
            originals: Originals::of(body, schedule),
        };
        let mut slots: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (id, placement) in schedule.placements.iter().enumerate() {
            if let Some(anchor) = placement.slot {
                slots.entry(anchor).or_default().push(id);
            }
        }
        let kernels = schedule
            .kernels
            .iter()
            .enumerate()
            .filter(|(_, it)| it.is_used());
        let overtakings = schedule
            .kernels
            .iter()
            .filter_map(|it| it.overtaking.as_ref());
        let breaks = schedule.loops.values().flat_map(|it| &it.breaks);
        let mut rewriter = Rewriter {
            context: &context,
            slots,
            kernels: kernels
                .clone()
                .map(|(number, it)| (it.anchor, number))
                .collect(),
            moved: overtakings.flat_map(|it| &it.moved).copied().collect(),
            breaks: breaks
                .chain(kernels.flat_map(|(_, it)| &it.breaks))
                .copied()
                .collect(),
            output: &signature.output,
        };
        rewriter.visit_block_mut(body);
        prologue = quote_spanned!(span=> use #krate::__private as __mdmp; #prologue);
        for (index, path) in schedule.probes.iter().enumerate() {
            let structs = path.structs(usize::MAX).map(|it| (Test::IsPlain, it));
            let tests = structs.chain([(Test::HoldsNoComm, path.clone())]);
            let tests = tests.map(|(test, path)| context.test(test, &Base::Path(path), span));
            let name = context.probe_name(index);
            prologue.extend(quote_spanned!(span=> let #name = #(#tests)&&*;));
        }
    }
    body.stmts.insert(items, verbatim(prologue));
}

fn names(facts: &Facts) -> Vec<Ident> {
    let mut counts = BTreeMap::new();
    let name = |transfer: &crate::analyze::Transfer| {
        let verb = transfer.directive.form.name;
        let buffer = transfer.claims.get(transfer.directive.buffers.len() - 1);
        let mut name = buffer.map_or_else(
            || format!("__{verb}"),
            |it| Context::name_after(facts, &it.path, verb),
        );
        let count = counts
            .entry(name.clone())
            .and_modify(|count| *count += 1)
            .or_insert(1);
        if *count > 1 {
            name += &count.to_string();
        }
        temporary(&name, transfer.directive.span)
    };
    facts.transfers.iter().map(name).collect()
}

impl Context<'_> {
    pub(super) fn probe_name(&self, index: usize) -> Ident {
        let name = Self::name_after(self.facts, &self.schedule.probes[index], "holds_no_comm");
        let is_taken = |other| Self::name_after(self.facts, other, "holds_no_comm") == name;
        let earlier = self.schedule.probes[..index]
            .iter()
            .filter(|other| is_taken(other))
            .count();
        temporary(&(name.clone() + &"_".repeat(earlier)), Span::call_site())
    }
}

struct Rewriter<'a> {
    context: &'a Context<'a>,
    /// The lists that are declared before each statement.
    slots: BTreeMap<Anchor, Vec<TransferId>>,
    /// The loops that are kernels.
    kernels: BTreeMap<Anchor, usize>,
    /// The `let`s that have moved up.
    moved: BTreeSet<Anchor>,
    breaks: BTreeSet<Anchor>,
    output: &'a ReturnType,
}

// A node is looked up before it moves, and its children are rewritten before it is. So no address
// is looked up after its node has gone.
impl VisitMut for Rewriter<'_> {
    fn visit_block_mut(&mut self, block: &mut Block) {
        let anchor = Anchor::block(block);
        let anchors: Vec<_> = block.stmts.iter().map(Anchor::stmt).collect();
        visit_mut::visit_block_mut(self, block);
        let stmts = std::mem::take(&mut block.stmts);
        block.stmts = self.statements(anchor, anchors.into_iter().zip(stmts));
    }

    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        let (anchor, schedule) = (Anchor::expr(expr), self.context.schedule);
        visit_mut::visit_expr_mut(self, expr);
        if let Expr::Break(it) = expr
            && self.breaks.contains(&anchor)
        {
            it.label = Some(loops::label());
        }
        if let Some(transfers) = schedule.exits.get(&anchor) {
            self.exit(expr, transfers);
        }
        if let Some(polling) = schedule.loops.get(&anchor) {
            *expr = Expr::Verbatim(loops::in_strips(polling, take(expr)));
        }
        if let Some(&number) = self.kernels.get(&anchor) {
            *expr = Expr::Verbatim(Sweep::new(self.context, number).written(take(expr)));
        }
        if let Some(watching) = schedule.watching.get(&anchor) {
            let usual = self.kernels.get(&anchor).copied();
            *expr = Expr::Verbatim(self.context.watched(watching, usual, expr));
        }
        let is_block = schedule.starts.contains_key(&anchor)
            || schedule.before.contains_key(&anchor)
            || schedule.endings.contains_key(&anchor)
            || self.slots.contains_key(&anchor);
        if is_block {
            let stmts = self.statements(anchor, [(anchor, Stmt::Expr(take(expr), None))]);
            *expr = Expr::Block(syn::ExprBlock {
                attrs: Vec::new(),
                label: None,
                block: Block {
                    brace_token: syn::token::Brace(Span::mixed_site()),
                    stmts,
                },
            });
        }
    }

    fn visit_item_mut(&mut self, _: &mut syn::Item) {}
}

impl Rewriter<'_> {
    fn parts(&self, id: TransferId) -> Parts<'_> {
        Parts::new(self.context, id)
    }

    fn statements(
        &self,
        block: Anchor,
        written: impl IntoIterator<Item = (Anchor, Stmt)>,
    ) -> Vec<Stmt> {
        let (schedule, span) = (self.context.schedule, Span::mixed_site());
        let mut stmts = Vec::new();
        // The transfer that the last statement starts.
        let mut started = None;
        for (anchor, stmt) in written {
            let before = schedule.before.get(&anchor);
            let before = before.map(|actions| self.fuse(started, &mut stmts, actions));
            let slots = self.slots.get(&anchor).into_iter().flatten();
            stmts.extend(slots.map(|&id| verbatim(self.parts(id).slot())));
            stmts.extend(before.map(|actions| verbatim(self.actions(actions))));
            started = schedule.starts.get(&anchor).copied();
            stmts.push(match started {
                Some(id) => verbatim(self.parts(id).written()),
                None if self.moved.contains(&anchor) => verbatim(TokenStream::new()),
                None => stmt,
            });
        }
        let Some(ending) = schedule.endings.get(&block) else {
            return stmts;
        };
        let mut actions = self.actions(self.fuse(started, &mut stmts, &ending.actions));
        match (stmts.last_mut(), self.output) {
            (Some(last), ReturnType::Type(_, ty)) if ending.keeps_value => {
                *last = verbatim(quote_spanned!(span=> let __value: #ty = #last;));
                actions.extend(quote_spanned!(span=> __value));
            }
            (
                Some(
                    Stmt::Expr(_, semi)
                    | Stmt::Macro(syn::StmtMacro {
                        semi_token: semi, ..
                    }),
                ),
                _,
            ) => {
                semi.get_or_insert(Token![;](span));
            }
            _ => {}
        }
        if ending.may_be_dead {
            actions = quote_spanned!(span=> #[allow(unreachable_code)] { #actions });
        }
        stmts.push(verbatim(actions));
        stmts
    }

    /// Makes a plain directive of a start whose wait comes next. Returns the actions that remain.
    fn fuse<'s>(
        &self,
        started: Option<TransferId>,
        stmts: &mut [Stmt],
        actions: &'s [Action],
    ) -> &'s [Action] {
        if let ([Action::Wait { id, .. }, rest @ ..], Some(start)) = (actions, stmts.last_mut())
            && started == Some(*id)
            && let Some(blocking) = self.parts(*id).blocking()
        {
            *start = verbatim(blocking);
            return rest;
        }
        actions
    }

    fn actions(&self, actions: &[Action]) -> TokenStream {
        let span = Span::mixed_site();
        let action = |action: &Action| match action {
            Action::Hoist(id) => self.parts(*id).hoisted(),
            Action::Wait { id, is_last: true } => self.parts(*id).last_wait(),
            Action::Wait { id, is_last: false } => self.parts(*id).wait(),
            Action::Flush => quote_spanned!(span=> __mdmp::flush();),
            Action::WaitIfTouched(check) => {
                let context = self.context;
                let (footprint, areas) = (
                    context.footprint(&check.footprint, span),
                    context.areas(&check.transfers, span),
                );
                let meanwhile = check
                    .meanwhile
                    .map(|it| Sweep::new(context, it).meanwhile());
                let waits = (0..).zip(&check.transfers).map(|(nth, &(id, _))| {
                    let (bit, wait) = (Literal::u64_unsuffixed(1 << nth), self.parts(id).wait());
                    quote_spanned!(span=> if __needed & #bit != 0 { #wait })
                });
                quote_spanned! {span=>
                    let __needed = __mdmp::touched(#footprint, #areas);
                    if __needed != 0 { #meanwhile #(#waits)* }
                }
            }
            Action::Open(kernel) => Sweep::new(self.context, *kernel).opened(),
            Action::Meanwhile(kernel) => Sweep::new(self.context, *kernel).meanwhile(),
            Action::Finish(kernel) => Sweep::new(self.context, *kernel).finished(),
        };
        actions.iter().map(action).collect()
    }

    /// Lands staged receives on the path that leaves.
    fn exit(&self, expr: &mut Expr, transfers: &[TransferId]) {
        let span = Span::mixed_site();
        let waits = transfers.iter().map(|&id| self.parts(id).wait());
        if let Expr::Try(it) = expr {
            let value = take(&mut it.expr);
            // A struct literal cannot be matched on without parentheses.
            *it.expr = Expr::Verbatim(quote_spanned! {span=>
                (match (#value,) { (__result,) => { if __mdmp::leaves(&__result) { #(#waits)* } __result } })
            });
        } else {
            let exit = take(expr).into_token_stream();
            *expr = Expr::Verbatim(quote_spanned!(span=> { #(#waits)* #exit }));
        }
    }
}

fn take(expr: &mut Expr) -> Expr {
    std::mem::replace(expr, Expr::Verbatim(quote!()))
}

/// Finished statements.
fn verbatim(tokens: TokenStream) -> Stmt {
    Stmt::Item(syn::Item::Verbatim(tokens))
}
