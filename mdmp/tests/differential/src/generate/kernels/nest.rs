//! Nests of loops over a grid, with one loop for each axis.

use super::mesh::{COUNTERS, Mesh, Storage, linear};
use crate::generate::{Generator, lines};
use crate::program::Node;

/// How the outermost loop finds its part of the target.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Style {
    Ranges,
    /// `for` over enumerated rows.
    Items,
    ForEach,
    Rayon,
}

/// What the body of a nest may rely on.
pub(super) struct Nest {
    /// Whether the counters stay off the ends of their axes.
    pub(super) is_inner: bool,
    /// Whether the loops are in the order of the axes.
    pub(super) is_in_order: bool,
    /// Whether an iterator has borrowed the target.
    pub(super) lends_target: bool,
    /// For each axis, whether it also has a signed counter, such as `si`.
    pub(super) is_signed: [bool; 3],
    /// Statements between the outermost loop and the next.
    pub(super) between: Vec<Node>,
}

pub(super) fn ordered(is_unordered: bool, items: &str) -> String {
    if is_unordered {
        format!("any_order({items})")
    } else {
        items.to_owned()
    }
}

impl Generator {
    /// A kernel that reads `grid` and adds to the other.
    pub(super) fn grid_nest(&mut self, mesh: &mut Mesh, grid: usize) -> Vec<Node> {
        let axes = mesh.dims.len();
        let style = match self.below(24) {
            // Rayon's generic code is slow to compile.
            0 if self.is_themed && mesh.storage != Storage::Array => Style::Rayon,
            0..4 => Style::ForEach,
            4..10 => Style::Items,
            _ => Style::Ranges,
        };
        let mut order: Vec<_> = (0..axes).collect();
        if style == Style::Ranges && self.one_in(5) {
            self.random.shuffle(&mut order);
        }
        let all = !self.one_in(3);
        let mut is_unordered = [(); 3].map(|()| all || self.one_in(2));
        is_unordered[0] &= style != Style::Rayon;
        let mut nest = Nest {
            is_inner: !self.one_in(4),
            is_in_order: order.is_sorted(),
            lends_target: style != Style::Ranges,
            is_signed: [(); 3].map(|()| style == Style::Ranges && self.one_in(8)),
            between: Vec::new(),
        };
        let mut body = self.gather(mesh, &mut nest, grid);
        let (items, here) = self.target(mesh, 1 - grid, style);
        if mesh.is_meddled && style != Style::Rayon {
            body.extend(self.carry(mesh, &mut nest, 1 - grid, &is_unordered[..axes]));
        }
        body.extend(lines(format!("{here} += 0.25 * value;")));
        if style != Style::Rayon {
            body.extend(lines(self.any(["", "", "", "acc += bits(value);"])));
            if nest.is_in_order && self.one_in(5) {
                // It shows if a split of the inner loop runs the outer one's body twice.
                let effect = self.any(["hits[i] += 1;", "let _seen = counted(&mut acc, i);"]);
                nest.between.push(Node::line(effect));
            }
        }
        for &axis in order.iter().rev() {
            if axis == order[0] {
                body.splice(..0, std::mem::take(&mut nest.between));
            }
            let (counter, dim) = (COUNTERS[axis], mesh.dims[axis]);
            let Some(rows) = items.get(axis) else {
                body = vec![self.counted_loop(&nest, axis, dim, is_unordered[axis], body)];
                continue;
            };
            let is_closure = axis == 0 && style != Style::Items;
            let mut rows = format!("{rows}.enumerate()");
            if nest.is_inner && self.one_in(3) {
                let jump = if is_closure { "return" } else { "continue" };
                body.insert(
                    0,
                    Node::line(format!(
                        "if {counter} == 0 || {counter} == {dim} - 1 {{ {jump}; }}"
                    )),
                );
            } else if nest.is_inner {
                rows += &self.any([
                    format!(".skip(1).take({dim} - 2)"),
                    format!(".take({dim} - 1).skip(1)"),
                ]);
            }
            // A view of an array must be `mut` to be written through.
            let binding = if mesh.storage == Storage::Array {
                "mut "
            } else {
                ""
            };
            let item = format!("({counter}, {binding}part{axis})");
            let rows = ordered(is_unordered[axis], &rows);
            body = vec![if is_closure {
                Node::blocks(vec![(format!("{rows}.for_each(|{item}| {{"), body)], "});")
            } else {
                Node::block(format!("for {item} in {rows}"), body)
            }];
        }
        body
    }

    fn counted_loop(
        &mut self,
        nest: &Nest,
        axis: usize,
        dim: &str,
        is_unordered: bool,
        mut body: Vec<Node>,
    ) -> Node {
        let mut counter = COUNTERS[axis].to_owned();
        let range = match (nest.is_signed[axis], nest.is_inner) {
            (true, is_inner) => {
                body.insert(
                    0,
                    Node::line(format!("let {counter} = s{counter} as usize;")),
                );
                counter.insert(0, 's');
                if is_inner {
                    self.any(["1..# as isize - 1", "1..=# as i32 - 2"])
                } else {
                    "0..# as i64"
                }
            }
            (false, true) => self.any([
                "1..# - 1",
                "1..# - 1",
                "1..# - 1",
                "1..=# - 2",
                "1..=# - 2",
                "2..# - 2",
            ]),
            (false, false) => "0..#",
        };
        let range = ordered(is_unordered, &range.replace('#', dim));
        Node::block(format!("for {counter} in {range}"), body)
    }

    /// The iterators of the outer loops, whose items are `part0` and so on, and the current cell.
    fn target(&mut self, mesh: &Mesh, grid: usize, style: Style) -> (Vec<String>, String) {
        let (counters, axes) = (mesh.counters(), mesh.dims.len());
        let depth = match style {
            Style::Ranges => return (Vec::new(), mesh.cell(grid, &counters)),
            _ => self.any([1, axes]),
        };
        let mut items = Vec::new();
        for axis in 0..depth {
            let whole = if axis == 0 {
                mesh.grids[grid].clone()
            } else {
                format!("part{}", axis - 1)
            };
            let method = match mesh.storage {
                Storage::Flat if axis + 1 < axes => {
                    format!("chunks_mut({})", mesh.dims[axis + 1..].join(" * "))
                }
                Storage::Array if axis + 1 < axes => "outer_iter_mut()".to_owned(),
                _ => "iter_mut()".to_owned(),
            };
            let is_parallel = axis == 0 && style == Style::Rayon;
            if is_parallel {
                self.setting.items.push("use parallel::*;".to_owned());
            }
            items.push(format!(
                "{whole}.{}{method}",
                if is_parallel { "par_" } else { "" }
            ));
        }
        let rest = &counters[depth..];
        let here = match mesh.storage {
            _ if rest.is_empty() => format!("*part{}", depth - 1),
            Storage::Flat => format!("part0[{}]", linear(rest, &mesh.dims[1..])),
            Storage::Nested => format!("part0[{}]", rest.join("][")),
            Storage::Array => format!("part0[[{}]]", rest.join(", ")),
        };
        (items, here)
    }

    /// Makes an iteration depend on an earlier one, along the axes whose order is fixed.
    fn carry(
        &mut self,
        mesh: &Mesh,
        nest: &mut Nest,
        grid: usize,
        is_unordered: &[bool],
    ) -> Vec<Node> {
        let axis = self.below(is_unordered.len());
        match self.below(3) {
            _ if !is_unordered.contains(&true) && self.one_in(2) => {
                let change = self
                    .random
                    .choice(&mesh.changes)
                    .map_or("lag ^= 1;", String::as_str);
                lines(format!("if i == 2 {{ {change} }}"))
            }
            0 if nest.is_in_order && !is_unordered[1..].contains(&true) => {
                nest.between.push(Node::line("let mut run = 0.5;"));
                lines("run = 0.5 * run + value;\nvalue += 0.25 * run;")
            }
            _ if !is_unordered[axis] && !nest.lends_target => {
                let mut index = mesh.counters();
                index[axis] += ".saturating_sub(1)";
                lines(format!("value += {};", mesh.cell(grid, &index)))
            }
            _ => Vec::new(),
        }
    }
}
