//! Templates of an exchange and its kernel: what the attribute reorders or splits, and near misses.
//!
//! A kernel adds to each cell, so that an iteration that is skipped or repeated shows.

mod halo;
mod index;
mod layout;
mod mesh;
mod nest;
mod sparse;

use self::mesh::{Mesh, Storage};
use super::{Generator, lines};
use crate::program::Node;

/// Writes an exchange of the grid of this number, or a kernel that reads it and writes the other.
type Phase = fn(&mut Generator, &mut Mesh, usize) -> Vec<Node>;

/// What a template declares if it mentions the name.
const HELPERS: &[(&str, &str)] = &[
    ("lag", "let mut lag: usize = 0;"),
    ("hits", "let mut hits = vec![0_usize; m * n];"),
    ("history", "let mut history = vec![0.0_f64; 3];"),
    ("residual", "let mut residual = 0.5_f64;"),
    ("shifts", "let mut shifts: [isize; 3] = [0, 0, 0];"),
    ("steps", "let steps = [-1_isize, 0, 1];"),
    (
        "moves",
        "let moves: Vec<(i32, f64)> = vec![(0, 0.5), (1, 0.25), (-1, 0.125)];",
    ),
    (
        "DIRS",
        "const DIRS: [[i8; 2]; 3] = [[0, 1], [-1, 0], [1, -1]];",
    ),
    (
        "before",
        "fn before(i: usize, by: usize) -> usize { if i < by { 0 } else { i - by } }",
    ),
];

/// What it reads at its end, likewise.
const OBSERVED: &[(&str, &str)] = &[
    ("hits", "acc += hash_counts(&hits);"),
    ("history", "acc += hash(&history);"),
    ("residual", "acc += bits(residual);"),
];

impl Generator {
    pub(super) fn grid_kernel(&mut self) -> Vec<Node> {
        let axes = self.any([1, 2, 2, 2, 2, 3]);
        let storage = match axes {
            1 => Storage::Flat,
            _ => self.any([
                Storage::Flat,
                Storage::Flat,
                Storage::Nested,
                Storage::Array,
            ]),
        };
        let mesh = self.mesh(storage, axes);
        self.schedule(mesh, Self::halos, Self::grid_nest)
    }

    /// Puts exchanges and kernels in one of the orders that real codes have.
    fn schedule(&mut self, mut mesh: Mesh, exchange: Phase, kernel: Phase) -> Vec<Node> {
        let swap: Phase = |this, mesh, _| this.swap_grids(mesh);
        let (repeats, phases): (_, &[(Phase, usize)]) = match self.below(16) {
            0..6 => (false, &[(exchange, 0), (kernel, 0)]),
            6 | 7 => (self.one_in(3), &[(kernel, 0), (exchange, 1)]),
            8 | 9 => (true, &[(exchange, 0), (kernel, 0), (swap, 0)]),
            10 | 11 => (true, &[(kernel, 0), (swap, 0), (exchange, 0)]),
            12 => (true, &[(kernel, 0), (exchange, 1), (swap, 0)]),
            13 => (true, &[(kernel, 0), (exchange, 0)]),
            14 => (self.one_in(2), &[(exchange, 0), (swap, 0), (kernel, 1)]),
            // The kernel writes the grid that is being exchanged.
            _ => (self.one_in(2), &[(exchange, 0), (kernel, 1)]),
        };
        let mut parts = Vec::new();
        for &(phase, grid) in phases {
            parts.push(phase(self, &mut mesh, grid));
            parts.push(self.meddle(&mesh, grid));
        }
        let body = if repeats {
            self.time_steps(&mesh, parts)
        } else {
            parts.concat()
        };
        let wanted = |table: &[(&str, &str)]| -> Vec<_> {
            let is_used = |name| body.iter().any(|node| node.mentions(name));
            let used = table.iter().filter(|(name, _)| is_used(name));
            used.map(|&(_, text)| Node::line(text)).collect()
        };
        let (helpers, observed) = (wanted(HELPERS), wanted(OBSERVED));
        [mesh.before, helpers, body, mesh.after, observed].concat()
    }

    /// A loop round `parts`, often with a reduction that a later step reads.
    fn time_steps(&mut self, mesh: &Mesh, mut parts: Vec<Vec<Node>>) -> Vec<Node> {
        if self.one_in(2) {
            let sum = format!("let sum = {} + 0.5;", mesh.corner(self.below(2), "1"));
            let (reduce, read) = self.any([
                ("&sum, &mut history[step]", ""),
                (
                    "&sum, &mut history[step]",
                    "acc += bits(history[step.saturating_sub(1)]);",
                ),
                ("&sum, &mut history[step / 2]", ""),
                ("&sum, &mut residual", ""),
                ("&sum, &mut residual", "acc += bits(residual);"),
                (
                    "&sum, &mut residual",
                    "if bits(residual) % 4 == 0 { break; }",
                ),
                ("&mut residual", "residual = 0.25 * residual + me as f64;"),
            ]);
            // A `break` needs a value on which the ranks agree, and this one is 0.5 or reduced.
            let at = self.below(parts.len());
            parts.insert(at, lines(read));
            let at = self.any([at + 1, parts.len()]);
            parts.insert(
                at,
                lines(format!("{sum}\nallreduce!(comm, {reduce}, op = Sum);")),
            );
        }
        if self.one_in(8) {
            let jump = self.any(["break", "continue"]);
            let exit = lines(format!("if step == k % 3 {{ {jump}; }}"));
            parts.insert(self.below(parts.len() + 1), exit);
        }
        let range = self.any(["0..2_usize", "0..3_usize", "0..3_usize", "0..k % 4"]);
        vec![Node::block(format!("for step in {range}"), parts.concat())]
    }

    fn swap_grids(&mut self, mesh: &Mesh) -> Vec<Node> {
        let ([a, b], borrow) = (&mesh.grids, mesh.borrow());
        lines(match self.below(8) {
            0..4 if mesh.can_rebind => format!("({a}, {b}) = ({b}, {a});"),
            4 if mesh.storage == Storage::Flat => format!("swap({borrow}{a}, {borrow}{b});"),
            5 => format!("std::mem::swap({borrow}{b}, {borrow}{a});"),
            _ => format!("mem::swap({borrow}{a}, {borrow}{b});"),
        })
    }

    /// Now and then, a statement between two phases on which one of them depends.
    fn meddle(&mut self, mesh: &Mesh, grid: usize) -> Vec<Node> {
        if !mesh.is_meddled || self.one_in(2) {
            return Vec::new();
        }
        let cell = mesh.corner(grid, self.any(["0", "1", "2"]));
        let mut choices = vec![
            format!("{cell} += 0.25;"),
            format!("acc += bits({cell});"),
            format!("lag = position({cell}) % 2;"),
            "lag ^= 1;".to_owned(),
        ];
        choices.extend(mesh.changes.iter().cloned());
        lines(self.random.choice(choices).expect("there are choices"))
    }
}
