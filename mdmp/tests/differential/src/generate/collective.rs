//! Collectives, plans, fences, and helpers that communicate.

use super::operand::Part;
use super::scope::{Form, Mode, Shape};
use super::{Generator, Statements, line};
use crate::program::Node;

impl Generator {
    pub(super) fn collective(&mut self) -> Statements {
        let comm = self.comm();
        let root = self.any(["0", "size - 1", "k % size"]);
        let part = self.any([
            Part::Scalar,
            Part::Scalar,
            Part::Row,
            Part::Row,
            Part::Whole,
        ]);
        let (name, arguments) = match self.below(16) {
            0..7 => {
                let name = self.any([
                    "allreduce",
                    "allreduce",
                    "allreduce",
                    "reduce",
                    "scan",
                    "exscan",
                ]);
                let op = self.operator();
                let buffers = if self.one_in(2) {
                    self.buffer(part, Mode::Write)?
                } else {
                    self.buffers(part, part)?
                };
                let root = if name == "reduce" {
                    format!(", root = {root}")
                } else {
                    String::new()
                };
                (name, format!("{buffers}, op = {op}{root}"))
            }
            7 | 8 => {
                let part = self.any([part, part, Part::Index]);
                (
                    "bcast",
                    format!("{}, root = {root}", self.buffer(part, Mode::Write)?),
                )
            }
            9 => (
                "gather",
                format!(
                    "{}, root = {root}",
                    self.buffers(Part::Scalar, Part::Ranks)?
                ),
            ),
            10 => (
                "scatter",
                format!(
                    "{}, root = {root}",
                    self.buffers(Part::Ranks, Part::Scalar)?
                ),
            ),
            11 if self.one_in(2) => ("allgather", self.buffer(Part::Ranks, Mode::Write)?),
            11 => ("allgather", self.buffers(Part::Scalar, Part::Ranks)?),
            12 if self.one_in(2) => ("alltoall", self.buffers(Part::Ranks, Part::Ranks)?),
            12 => (
                "reduce_scatter",
                format!("{}, op = Sum", self.buffers(Part::Ranks, Part::Scalar)?),
            ),
            13 | 14 => return self.uneven_collective(),
            _ => {
                let fence = self.any([
                    "barrier!(comm);",
                    "wait!(comm);",
                    "print!(\"\");",
                    "mdmp::progress();",
                ]);
                return line(fence);
            }
        };
        line(format!("{name}!({comm}, {arguments});"))
    }

    fn buffers(&mut self, input: Part, output: Part) -> Option<String> {
        let input = self.buffer(input, Mode::Read)?;
        Some(format!("{input}, {}", self.buffer(output, Mode::Write)?))
    }

    fn operator(&mut self) -> &'static str {
        self.any([
            "Sum",
            "Sum",
            "Max",
            "Min",
            "|a: f64, b: f64| 0.5 * a + b",
            "|a: f64, b: f64| a + b / n as f64",
        ])
    }

    fn uneven_collective(&mut self) -> Statements {
        let (declaration, id) = self.fresh(Shape::Loose);
        self.scope.note_transfer(id);
        let all = self.scope.access(id, Mode::Write).read;
        let counts = self.name("counts");
        let part = self
            .take(Mode::Read, |var| {
                matches!(var.shape, Shape::Row | Shape::Grid)
            })?
            .read;
        let lines = if self.one_in(2) {
            vec![
                format!("let mut {counts} = Vec::new();"),
                format!(
                    "allgather!(comm, &{part}[..me], &mut {all}, resize, got_counts = &mut {counts});"
                ),
                format!("acc += {counts}.iter().sum::<usize>() as u64;"),
            ]
        } else {
            vec![
                format!("let mut {counts}: Vec<usize> = (0..size).collect();"),
                format!("{all}.resize(size * (size - 1) / 2, 0.0);"),
                format!("allgather!(comm, &{part}[..me], &mut {all}, counts = &{counts});"),
                format!("{counts}.clear();"),
            ]
        };
        Some(
            [declaration]
                .into_iter()
                .chain(lines.into_iter().map(Node::line))
                .collect(),
        )
    }

    pub(super) fn exchange(&mut self) -> Statements {
        let mut nodes = Vec::new();
        let plan = self.find(Mode::Write, |var| {
            matches!(var.shape, Shape::Pattern | Shape::Ghosts)
        });
        let plan = plan.unwrap_or_else(|| {
            let shape = self.any([Shape::Pattern, Shape::Ghosts]);
            let (declaration, id) = self.fresh(shape);
            nodes.push(declaration);
            id
        });
        let plan = self.scope.access(plan, Mode::Write);
        for _ in 0..self.any([1, 1, 2]) {
            let id = self.find(Mode::Write, |var| {
                var.shape == Shape::Grid && var.form != Form::Guard
            })?;
            self.scope.note_transfer(id);
            let buffers = if self.one_in(2) {
                let grid = self.scope.access(id, Mode::Write);
                self.part_of(&grid, Part::Whole, Mode::Write)
            } else {
                let grid = self.scope.access(id, Mode::Read).read;
                match plan.shape {
                    Shape::Pattern => {
                        format!("&{grid}[..], {}", self.buffer(Part::Whole, Mode::Write)?)
                    }
                    _ => format!(
                        "&{grid}[..(m - 1) * n], {}",
                        self.buffer(Part::Row, Mode::Write)?
                    ),
                }
            };
            nodes.push(Node::line(format!("exchange!({}, {buffers});", plan.read)));
            self.scope.end_statement();
            if self.one_in(3) && self.scope.allows(id, Mode::Read) {
                nodes.extend(self.attempt(|this| this.sweep(id)).into_iter().flatten());
                break;
            }
        }
        Some(nodes)
    }

    pub(super) fn helper(&mut self) -> Statements {
        let (comm, row) = (self.comm(), self.slice(Mode::Write)?.0);
        line(format!(
            "{}({comm}, {row});",
            self.any(["shift", "shift_overlapped"])
        ))
    }
}
