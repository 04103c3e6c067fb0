//! The body of a nest: which cells it reads, and how it spells their indices.

use super::mesh::{COUNTERS, Mesh, Storage, linear};
use super::nest::Nest;
use crate::generate::{Generator, lines};
use crate::program::Node;

/// Neighbours of `@` along an axis of length `#`, which are in range anywhere.
const CLAMPED: &[&str] = &[
    "(@ + 1) % #",
    "(@ + # - 1) % #",
    "@.saturating_sub(1)",
    "(@ + 1).min(# - 1)",
    "if @ == 0 { # - 1 } else { @ - 1 }",
    "if @ + 1 < # { @ + 1 } else { @ }",
    "@.wrapping_sub(1).min(# - 1)",
    "(@ as isize - 1).rem_euclid(# as isize) as usize",
    "(@ as i32 - 2).max(0) as usize",
    "(@ as i64 - 2).unsigned_abs() as usize",
    "(@ as isize - 2) as usize % #",
    "(@ + 254) as u8 as usize % #",
    "(@ * 64) as u8 as usize / 64",
    "(@ * 50) as i8 as usize % #",
    "(@ as u8).wrapping_mul(86) as usize % #",
    "(@ as f64 * 0.5) as usize",
    "(@ > 2) as usize",
    "# - 1 - @",
    "before(@, 2)",
];

/// The same, for a counter that stays off the ends.
const INNER: &[&str] = &[
    "(@ as isize - 1) as usize",
    "(@ as i32 + 1) as usize",
    "(@ as u32 - 1) as usize",
    "@.wrapping_add(usize::MAX)",
    "@.wrapping_add_signed(-1)",
    "@.wrapping_add(-1_i32 as usize)",
    "if @ % 2 == 0 { @ - 1 } else { @ + 1 }",
];

impl Generator {
    fn neighbour(&mut self, mesh: &Mesh, nest: &Nest, axis: usize) -> String {
        let text = match self.below(10) {
            0 | 1 if mesh.is_meddled && nest.is_inner => self.any(["@ - lag", "@ + lag"]),
            0 | 1 if mesh.is_meddled => "before(@, lag)",
            2 if nest.is_inner => self.random.choice(INNER).expect("there are choices"),
            3..6 if nest.is_signed[axis] && nest.is_inner => {
                self.any(["(s@ - 1) as usize", "(s@ + 1) as usize"])
            }
            4.. if nest.is_inner => self.any(["@ - 1", "@ + 1"]),
            _ => self.random.choice(CLAMPED).expect("there are choices"),
        };
        text.replace('@', COUNTERS[axis])
            .replace('#', mesh.dims[axis])
    }

    /// A cell of `grid`, with a flat index spelled in one of several ways.
    fn spelled(&mut self, mesh: &mut Mesh, nest: &Nest, grid: usize, index: &[String]) -> String {
        if mesh.storage != Storage::Flat || index.len() == 1 {
            return mesh.cell(grid, index);
        }
        let arguments = index.join(", ");
        let formula = linear(&mesh.counters(), mesh.dims);
        let typed = |names: &[&str]| {
            names
                .iter()
                .map(|it| format!("{it}: usize"))
                .collect::<Vec<_>>()
                .join(", ")
        };
        let parameters = typed(&COUNTERS[..index.len()]);
        let subscript = match self.below(8) {
            0..6 if mesh.is_self() && !nest.lends_target => {
                mesh.changes.push("self.behind ^= 1;".to_owned());
                format!(
                    "self.{}({arguments})",
                    self.any(["idx", "idx", "near", "flipped"])
                )
            }
            0 => {
                let (name, sizes) = (self.name("idx"), &mesh.dims[1..]);
                let item = format!(
                    "fn {name}({parameters}, {}) -> usize {{ {formula} }}",
                    typed(sizes)
                );
                mesh.before.push(Node::line(item));
                format!("{name}({arguments}, {})", sizes.join(", "))
            }
            1 => {
                let name = self.name("idx");
                mesh.before.push(Node::line(format!(
                    "let {name} = |{parameters}| {formula};"
                )));
                format!("{name}({arguments})")
            }
            _ => return mesh.cell(grid, index),
        };
        format!("{}[{subscript}]", mesh.grids[grid])
    }

    /// Statements that leave in `value` something of the neighbours of the current cell.
    pub(super) fn gather(&mut self, mesh: &mut Mesh, nest: &mut Nest, grid: usize) -> Vec<Node> {
        let mut nodes = lines("let mut value = 0.125;");
        for _ in 0..self.any([1, 2, 2, 3]) {
            let (mut index, axis) = (mesh.counters(), self.below(mesh.dims.len()));
            let (counter, dim) = (COUNTERS[axis], mesh.dims[axis]);
            match self.below(10) {
                0 | 1 => nodes.push(self.by_table(mesh, nest, grid)),
                2 => {
                    let (guard, near) =
                        self.any([("@ > 0", "@ - 1"), ("@ + 2 < #", "@ + 2"), ("@ == 2", "0")]);
                    index[axis] = near.replace('@', counter);
                    let guard = guard.replace('@', counter).replace('#', dim);
                    let cell = self.spelled(mesh, nest, grid, &index);
                    nodes.extend(lines(self.any([
                        format!("if {guard} {{ value += {cell}; }}"),
                        format!("value += if {guard} {{ {cell} }} else {{ 0.5 }};"),
                        format!("if {guard} && {cell} > 0.5 {{ value += 0.5; }}"),
                    ])));
                }
                choice => {
                    index[axis] = self.neighbour(mesh, nest, axis);
                    if self.one_in(4) {
                        let second = self.below(index.len());
                        index[second] = self.neighbour(mesh, nest, second);
                    }
                    let cell = if choice < 6 && nest.is_in_order && index.len() > 1 {
                        self.by_let(mesh, nest, grid, index)
                    } else {
                        self.spelled(mesh, nest, grid, &index)
                    };
                    nodes.extend(lines(format!("value += {cell};")));
                }
            }
        }
        nodes
    }

    /// A cell whose row, or the row's index, is bound between the loops.
    fn by_let(
        &mut self,
        mesh: &Mesh,
        nest: &mut Nest,
        grid: usize,
        mut index: Vec<String>,
    ) -> String {
        let (name, source, first) = (self.name("row"), &mesh.grids[grid], &index[0]);
        let (stride, rest) = (
            mesh.dims[1..].join(" * "),
            linear(&index[1..], &mesh.dims[1..]),
        );
        let (value, cell) = match (mesh.storage, self.below(3)) {
            (Storage::Flat, 0) => (
                format!("({first}) * {stride}"),
                format!("{source}[{name} + ({rest})]"),
            ),
            (Storage::Flat, 1) => (
                self.any([
                    format!("&{source}[({first}) * {stride}..][..{stride}]"),
                    format!("&{source}[({first}) * {stride}..(({first}) + 1) * {stride}]"),
                ]),
                format!("{name}[{rest}]"),
            ),
            (Storage::Nested, 0 | 1) => (
                format!("&{source}[{first}]"),
                format!("{name}[{}]", index[1..].join("][")),
            ),
            (Storage::Array, 0 | 1) if index.len() == 2 => (
                format!("{source}.row({first})"),
                format!("{name}[{}]", index[1]),
            ),
            (Storage::Array, 0) => (
                format!("{source}.index_axis(Axis(0), {first})"),
                format!("{name}[[{}]]", index[1..].join(", ")),
            ),
            _ => (
                std::mem::replace(&mut index[0], name.clone()),
                mesh.cell(grid, &index),
            ),
        };
        nest.between
            .push(Node::line(format!("let {name} = {value};")));
        cell
    }

    /// A loop over a table of signed offsets.
    fn by_table(&mut self, mesh: &mut Mesh, nest: &Nest, grid: usize) -> Node {
        let (head, offsets) = match self.below(7) {
            0 | 1 if self.is_themed => {
                // The local table of that name, if there is one, reaches further than the module's.
                let (entries, local) =
                    self.any([("-1, 0, 1", ""), ("-1, 0, 1", ""), ("0, 0, 0", "1, -1, 0")]);
                let name = self.name("OFFSETS");
                let item = |entries| format!("const {name}: [isize; 3] = [{entries}];");
                self.setting.items.push(item(entries));
                mesh.before
                    .extend((!local.is_empty()).then(|| Node::line(item(local))));
                (
                    "for e in 0..3",
                    [format!("{name}[e]"), format!("{name}[2 - e]")],
                )
            }
            0..3 => (
                "for e in 0..DIRS.len()",
                ["DIRS[e][0] as isize", "DIRS[e][1] as isize"].map(String::from),
            ),
            3 => (
                "for &(by, _) in &moves",
                ["by as isize", "0"].map(String::from),
            ),
            4 => ("for by in steps", ["by", "-by"].map(String::from)),
            5 => ("for by in -1..=1_isize", ["by", "by"].map(String::from)),
            _ => {
                mesh.is_meddled = true;
                let changes = ["shifts = [-1, 0, 1];", "shifts[1] = 1;", "shifts.fill(-1);"];
                mesh.changes.extend(changes.map(String::from));
                (
                    "for e in 0..3",
                    ["shifts[e]", "shifts[0]"].map(String::from),
                )
            }
        };
        let (mut index, first) = (mesh.counters(), self.below(mesh.dims.len()));
        let moved = self.any([1, 2]).min(index.len());
        for (turn, offset) in offsets.iter().enumerate().take(moved) {
            let axis = (first + turn) % index.len();
            let (counter, dim) = (COUNTERS[axis], mesh.dims[axis]);
            index[axis] = match (nest.is_inner, self.below(4)) {
                (true, 0) => format!("{counter}.wrapping_add_signed({offset})"),
                (true, 1) => format!("({counter} as isize - ({offset})) as usize"),
                (true, _) => format!("({counter} as isize + {offset}) as usize"),
                (false, _) => format!("(({counter} + {dim}) as isize + {offset}) as usize % {dim}"),
            };
        }
        let cell = self.spelled(mesh, nest, grid, &index);
        Node::block(head, lines(format!("value += 0.25 * {cell};")))
    }
}
