//! Loops over grids: what the attribute cuts into strips, and what only looks like it.

use super::control::{Frame, FrameKind};
use super::operand::{cell, row_of};
use super::scope::{Form, Id, Mode, Shape, Var};
use super::{Generator, Statements};
use crate::program::Node;

fn is_grid(var: &Var) -> bool {
    matches!(var.shape, Shape::Grid | Shape::Nested | Shape::Array)
}

/// The grids of one loop, and whether its iterations may run in any order.
struct Sweep {
    source: Var,
    target: Var,
    is_unordered: bool,
}

impl Sweep {
    fn range(&self, range: &str) -> String {
        if self.is_unordered {
            format!("any_order({range})")
        } else {
            range.to_owned()
        }
    }
}

impl Generator {
    pub(super) fn stencil(&mut self) -> Statements {
        let id = self.find(Mode::Read, is_grid)?;
        self.sweep(id)
    }

    /// A loop that reads or writes this grid.
    pub(super) fn sweep(&mut self, id: Id) -> Statements {
        let may_write = self.scope.allows(id, Mode::Write);
        let is_in_place = may_write && self.scope.get(id).form != Form::Locked && self.one_in(5);
        let (source, target) = if is_in_place {
            let grid = self.scope.access(id, Mode::Write);
            (grid.clone(), grid)
        } else if may_write && self.one_in(5) {
            let target = self.scope.access(id, Mode::Write);
            (self.take(Mode::Read, is_grid)?, target)
        } else {
            (
                self.scope.access(id, Mode::Read),
                self.take(Mode::Write, is_grid)?,
            )
        };
        let sweep = Sweep {
            source,
            target,
            is_unordered: !is_in_place && self.one_in(2),
        };
        let is_flat = sweep.source.shape == Shape::Grid && sweep.target.shape == Shape::Grid;
        let has_slices = !is_in_place
            && ![&sweep.source, &sweep.target]
                .iter()
                .any(|v| v.shape == Shape::Array);
        match self.below(10) {
            0 | 1 if is_flat => Some(self.flat_loop(&sweep)),
            2 | 3 if has_slices => Some(self.kernel_loop(&sweep)),
            4 | 5 if !is_in_place && sweep.target.shape == Shape::Grid => {
                Some(self.chunk_loop(&sweep))
            }
            6 => Some(self.drifting_loop(&sweep)),
            _ => Some(self.nest(&sweep, is_flat)),
        }
    }

    /// Some of the rows from 1 to `m - 2`.
    fn interior(&mut self, sweep: &Sweep) -> String {
        match self.below(12) {
            0 if !sweep.is_unordered => "(1..m - 1).rev()".to_owned(),
            1 if !sweep.is_unordered => "(1..m - 1).step_by(2)".to_owned(),
            2 => sweep.range(self.any(["1..k % 4", "2..m - 2", "m - 1..2", "1..2_usize"])),
            3..6 => sweep.range("1..=m - 2"),
            _ => sweep.range("1..m - 1"),
        }
    }

    /// A row of the grid, for `i` in the interior.
    fn neighbour_row(&mut self) -> String {
        let odd = [
            "m - 1 - i",
            "m - i",
            "i * i % m",
            "(i + 2) % m",
            "i / 2",
            "i ^ 1",
            "(i as isize - 1) as usize",
            "(i + 255) as u8 as usize",
            "i.saturating_sub(2)",
            "(i + 2).min(m - 1)",
            "if i == 2 { 0 } else { i }",
            "2 * i - i - 1",
            "0",
            "m - 1",
        ];
        if self.one_in(4) {
            self.any(odd)
        } else {
            self.any(["i - 1", "i + 1", "i"])
        }
        .to_owned()
    }

    fn stencil_sum(&mut self, source: &Var) -> String {
        let terms: Vec<_> = (0..self.any([1, 2, 2, 3]))
            .map(|_| {
                cell(
                    source,
                    &self.neighbour_row(),
                    self.any(["j", "j", "j - 1", "j + 1"]),
                    Mode::Read,
                )
            })
            .collect();
        format!("0.3 * ({} + 0.1)", terms.join(" + "))
    }

    fn nest(&mut self, sweep: &Sweep, is_flat: bool) -> Vec<Node> {
        let (source, target) = (&sweep.source, &sweep.target);
        let (read, write) = (&source.read, target.path(Mode::Write));
        let here = cell(target, "i", "j", Mode::Write);
        let mut nodes = Vec::new();
        let lines = match self.below(10) {
            8 if is_flat => {
                let at = self.name("offset");
                nodes.push(Node::line(format!(
                    "let {at} = |i: usize, j: usize| i * n + j;"
                )));
                vec![format!(
                    "{write}[{at}(i, j)] = 0.5 * {read}[{at}({}, j)];",
                    self.neighbour_row()
                )]
            }
            9 if source.shape != Shape::Array && source.form != Form::Locked => vec![
                format!(
                    "let near = {};",
                    row_of(source, &self.neighbour_row(), Mode::Read)
                ),
                "let value = near[j] + 0.1;".to_owned(),
                format!("{here} = value;"),
            ],
            0 | 1 if is_flat => vec![
                "let c = i * n + j;".to_owned(),
                format!(
                    "{write}[c] = 0.3 * ({read}[c - 1] + {read}[c {}]);",
                    self.any(["- n", "+ n", "+ n + 1"])
                ),
            ],
            2 if is_flat => vec![
                "let mut c = i * n + j;".to_owned(),
                self.any([
                    "c -= n;",
                    "c = c + n;",
                    "let c = c - n;",
                    "if j == 1 { c = 0; }",
                ])
                .to_owned(),
                format!("{here} = 0.5 * {read}[c];"),
            ],
            3 => vec![
                format!(
                    "let value = {{ let i = {}; {} + 0.1 }};",
                    self.neighbour_row(),
                    cell(source, "i", "j", Mode::Read)
                ),
                format!("{here} = value;"),
            ],
            _ => vec![format!(
                "{here} {} {};",
                self.any(["=", "+="]),
                self.stencil_sum(source)
            )],
        };
        nodes.extend(self.loops_around(sweep, lines.into_iter().map(Node::line).collect()));
        nodes
    }

    /// Loops over `i` and `j` in the interior.
    fn loops_around(&mut self, sweep: &Sweep, body: Vec<Node>) -> Vec<Node> {
        if self.one_in(6) {
            let rows = Node::block("for i in 1..m - 1", body);
            return vec![Node::block(
                format!("for j in {}", sweep.range("1..n - 1")),
                vec![rows],
            )];
        }
        let columns = self.any(["1..n - 1", "1..n - 1", "1..=n - 2", "1..i.min(n - 1)"]);
        let columns = if self.one_in(2) {
            sweep.range(columns)
        } else {
            columns.to_owned()
        };
        let columns = Node::block(format!("for j in {columns}"), body);
        let rows = self.interior(sweep);
        if sweep.is_unordered || !self.one_in(3) {
            return vec![Node::block(format!("for i in {rows}"), vec![columns])];
        }
        // Any other statement may share the loop, and may leave it.
        let label = self.name("'l");
        let mark = self.scope.enter(true);
        let frame = Frame::new(FrameKind::Loop(Some(label.clone()))).divergent(true);
        let mut body = vec![columns];
        body.extend(self.body(frame, None));
        self.scope.leave(mark);
        let jump = self.any(["break", "continue"]);
        if self.one_in(2) {
            body.insert(
                self.below(2),
                Node::line(format!("if i == 2 {{ {jump}; }}")),
            );
        }
        vec![Node::block(format!("{label}: for i in {rows}"), body)]
    }

    fn flat_loop(&mut self, sweep: &Sweep) -> Vec<Node> {
        let (read, write) = (&sweep.source.read, sweep.target.path(Mode::Write));
        let (range, first, second) = self.any([
            ("n..(m - 1) * n", "c - n", "c + n"),
            ("1..m * n - 1", "c - 1", "c + 1"),
            ("0..m * n / 2", "2 * c", "2 * c + 1"),
            ("0..m * n", "m * n - 1 - c", "c"),
            ("0..m * n", "(c + n) % (m * n)", "c"),
            ("n..=2 * n", "c - 1", "c"),
            ("0..m", "c * n", "n * c + n - 1"),
        ]);
        let statement = match self.below(5) {
            0 => format!("acc += bits({read}[{first}]);"),
            1 => format!("if c >= n {{ {write}[c] = 0.5 * {read}[c - n]; }}"),
            _ => format!("{write}[c] = 0.4 * ({read}[{first}] + {read}[{second}]);"),
        };
        vec![Node::block(
            format!("for c in {}", sweep.range(range)),
            vec![Node::line(statement)],
        )]
    }

    fn kernel_loop(&mut self, sweep: &Sweep) -> Vec<Node> {
        let read = &sweep.source.read;
        let input = match (sweep.source.shape, self.below(6)) {
            (Shape::Grid, 0 | 1) => format!("&{read}[(i - 1) * n..(i + 2) * n]"),
            (Shape::Grid, 2) => format!(
                "&{read}[{}]",
                self.any([
                    "i * n..",
                    "..i * n",
                    "i * n..=(i + 1) * n",
                    "(i + 1) * n..][..n"
                ])
            ),
            _ => row_of(&sweep.source, &self.neighbour_row(), Mode::Read),
        };
        let output = row_of(&sweep.target, "i", Mode::Write);
        let lines = self.any([
            vec![format!("kernel({input}, {output});")],
            vec![
                format!("let input = {input};"),
                format!("kernel(input, {output});"),
            ],
        ]);
        vec![Node::block(
            format!("for i in {}", self.interior(sweep)),
            lines.into_iter().map(Node::line).collect(),
        )]
    }

    fn chunk_loop(&mut self, sweep: &Sweep) -> Vec<Node> {
        let write = sweep.target.path(Mode::Write);
        let (rows, first) = self.any([
            (
                format!("{write}.chunks_mut(n).enumerate()"),
                Some("if i == 0 || i == m - 1 { continue; }"),
            ),
            (
                format!("{write}.chunks_exact_mut(n).enumerate()"),
                Some("if i == 0 { continue; } else if i == m - 1 { break; }"),
            ),
            (
                format!("{write}.chunks_mut(n).enumerate().skip(1).take(m - 2)"),
                None,
            ),
            (
                format!("{write}.chunks_mut(n).enumerate().take(m - 1).skip(1).rev()"),
                None,
            ),
            (
                format!("{write}.chunks_mut(n).skip(1).enumerate().take(m - 2)"),
                Some("let i = i + 1;"),
            ),
            (
                format!("{write}.chunks_mut(n).rev().enumerate().skip(1).take(m - 2)"),
                None,
            ),
            (format!("(1..m - 1).zip({write}.chunks_mut(n))"), None),
            (
                format!("{write}[n..(m - 1) * n].chunks_mut(n).enumerate()"),
                Some("let i = i + 1;"),
            ),
        ]);
        let update = Node::line(format!("out[j] = {};", self.stencil_sum(&sweep.source)));
        let body = first
            .map(Node::line)
            .into_iter()
            .chain([Node::block("for j in 1..n - 1", vec![update])]);
        vec![Node::block(
            format!("for (i, out) in {rows}"),
            body.collect(),
        )]
    }

    /// A loop whose indices look affine, but which changes one of their terms.
    fn drifting_loop(&mut self, sweep: &Sweep) -> Vec<Node> {
        let name = self.name("drift");
        let (start, row, change) = self.any([
            ("1", name.clone(), format!("{name} += 1;")),
            ("0", format!("i + {name}"), format!("{name} = 1;")),
            ("1", format!("i * {name}"), format!("{name} = 0;")),
            ("1", name.clone(), format!("advance(&mut {name}, n);")),
            ("1", name.clone(), format!("(|| {name} = 0)();")),
        ]);
        let (target, source) = (
            cell(&sweep.target, "i", "1", Mode::Write),
            cell(&sweep.source, &row, "1", Mode::Read),
        );
        let body = vec![
            Node::line(change),
            Node::line(format!("{target} = 0.5 * {source};")),
        ];
        vec![
            Node::line(format!("let mut {name}: usize = {start};")),
            Node::block("for i in 1..m - 1", body),
        ]
    }
}
