//! The two grids of a template: how they are stored, and where they live.

use crate::generate::operand::factor;
use crate::generate::{Generator, lines};
use crate::program::{Node, Receiver};

/// The counter of each axis.
pub(super) const COUNTERS: [&str; 3] = ["i", "j", "l"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Storage {
    Flat,
    Nested,
    Array,
}

pub(super) struct Mesh {
    pub(super) storage: Storage,
    /// The length of each axis, which is at least 4.
    pub(super) dims: &'static [&'static str],
    pub(super) grids: [String; 2],
    pub(super) are_references: bool,
    /// Whether the grids can be assigned to each other.
    pub(super) can_rebind: bool,
    /// Whether it has near misses.
    pub(super) is_meddled: bool,
    /// Statements that change the kernel's tables.
    pub(super) changes: Vec<String>,
    /// What comes before the name of a sparse table.
    pub(super) tables: &'static str,
    /// The template's first and last statements.
    pub(super) before: Vec<Node>,
    pub(super) after: Vec<Node>,
}

impl Mesh {
    /// What makes `&mut` of a grid.
    pub(super) fn borrow(&self) -> &'static str {
        if self.are_references { "" } else { "&mut " }
    }

    pub(super) fn is_self(&self) -> bool {
        self.grids[0].starts_with("self")
    }

    pub(super) fn cell(&self, grid: usize, index: &[String]) -> String {
        let subscript = match self.storage {
            Storage::Flat => linear(index, self.dims),
            Storage::Nested => index.join("]["),
            Storage::Array => format!("[{}]", index.join(", ")),
        };
        format!("{}[{subscript}]", self.grids[grid])
    }

    /// The cell with this index along every axis.
    pub(super) fn corner(&self, grid: usize, at: &str) -> String {
        self.cell(grid, &vec![at.to_owned(); self.dims.len()])
    }

    pub(super) fn counters(&self) -> Vec<String> {
        COUNTERS[..self.dims.len()]
            .iter()
            .map(|&it| it.to_owned())
            .collect()
    }
}

/// The place of a cell in row-major order.
pub(super) fn linear(index: &[String], dims: &[&str]) -> String {
    let Some((first, rest)) = index.split_first() else {
        return "0".to_owned();
    };
    let step = |outer: String, (at, dim): (&String, _)| {
        format!("{} * {dim} + {}", factor(&outer), factor(at))
    };
    rest.iter().zip(&dims[1..]).fold(first.clone(), step)
}

impl Generator {
    pub(super) fn mesh(&mut self, storage: Storage, axes: usize) -> Mesh {
        // A long row would make three axes slow.
        let (dims, sizes): (&[_], _) = match axes {
            1 => (&["len"], "let len = m * n;"),
            2 => (&["m", "n"], ""),
            _ => (&["m", "p", "q"], "let (p, q) = (4 + k % 3, 4 + n % 4);"),
        };
        let (make, digest, parameters) = match (storage, axes) {
            (Storage::Flat, 3) => ("numbers(me, @, m * p * q)", "hash", None),
            (Storage::Flat, _) => ("numbers(me, @, m * n)", "hash", Some(["u", "v"])),
            (Storage::Nested, 3) => ("planes(me, @, m, p, q)", "hash_planes", None),
            (Storage::Nested, _) => ("nested(me, @, m, n)", "hash_rows", Some(["ta", "tb"])),
            (Storage::Array, 3) => ("cube(me, @, m, p, q)", "hash_cube", None),
            (Storage::Array, _) => ("array(me, @, m, n)", "hash_array", Some(["fa", "fb"])),
        };
        let has_fields = storage == Storage::Flat && axes == 2;
        let (grids, are_references, start) =
            match (parameters.filter(|_| self.is_themed), self.below(10)) {
                (Some(_), 0 | 1) if has_fields => {
                    self.receiver = Some(Receiver::Mesh);
                    (["self.cur", "self.next"], false, String::new())
                }
                (Some(_), 2) if has_fields => (["state.cur", "state.next"], false, String::new()),
                (Some(names), 0..6) => (names, true, String::new()),
                (Some([a, b]), 6 | 7) => (
                    ["a", "b"],
                    true,
                    format!("let (mut a, mut b) = ({a}, {b});"),
                ),
                _ => {
                    let [a, b] = ["1", "2"].map(|salt| make.replace('@', salt));
                    (
                        ["a", "b"],
                        false,
                        format!("let mut a = {a};\nlet mut b = {b};"),
                    )
                }
            };
        let [a, b] = grids;
        // The runner reads these itself, so the function may end with its last transfer.
        let is_seen = ["u", "state.cur"].contains(&a) && !self.one_in(3);
        let end = format!("acc += {digest}(&{a}) + 2 * {digest}(&{b});");
        Mesh {
            storage,
            dims,
            grids: grids.map(str::to_owned),
            are_references,
            can_rebind: a == "a",
            is_meddled: self.one_in(3),
            changes: Vec::new(),
            tables: "",
            before: lines(format!("{sizes}\n{start}")),
            after: lines(if is_seen { "" } else { &end }),
        }
    }
}
