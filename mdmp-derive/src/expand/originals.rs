//! Copies of the code that is written again somewhere else, taken before anything is rewritten.

use std::collections::BTreeMap;

use syn::visit::{self, Visit};
use syn::{Block, Expr, Stmt};

use crate::analyze::Anchor;
use crate::schedule::Schedule;

#[derive(Default)]
pub struct Originals {
    pub loops: BTreeMap<Anchor, Expr>,
    pub lets: BTreeMap<Anchor, Stmt>,
}

struct Copier {
    wanted: Vec<Anchor>,
    originals: Originals,
}

impl Originals {
    pub fn of(body: &Block, schedule: &Schedule) -> Self {
        let mut wanted: Vec<_> = schedule.watching.keys().copied().collect();
        for (kernel, overtaking) in schedule
            .kernels
            .iter()
            .filter_map(|it| Some((it, it.overtaking.as_ref()?)))
        {
            wanted.extend(
                [kernel.anchor]
                    .iter()
                    .chain(&overtaking.moved)
                    .chain(&overtaking.repeated),
            );
        }
        wanted.sort_unstable();
        let mut copier = Copier {
            wanted,
            originals: Self::default(),
        };
        if !copier.wanted.is_empty() {
            copier.visit_block(body);
        }
        copier.originals
    }
}

impl Visit<'_> for Copier {
    fn visit_stmt(&mut self, stmt: &Stmt) {
        if self.wanted.binary_search(&Anchor::stmt(stmt)).is_ok() {
            self.originals.lets.insert(Anchor::stmt(stmt), stmt.clone());
        }
        visit::visit_stmt(self, stmt);
    }

    fn visit_expr(&mut self, expr: &Expr) {
        if self.wanted.binary_search(&Anchor::expr(expr)).is_ok() {
            self.originals
                .loops
                .insert(Anchor::expr(expr), expr.clone());
        }
        visit::visit_expr(self, expr);
    }
}
