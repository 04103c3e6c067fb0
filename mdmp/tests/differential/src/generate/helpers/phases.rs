//! What a time step does, in whichever function it stands.

use super::{Context, Held, Hold, VECTOR};
use crate::generate::{Generator, lines};
use crate::program::Node;

/// A row that goes round the ring.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Message {
    id: usize,
    tag: usize,
    goes_right: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Action {
    Send(Message),
    Receive(Message),
    Exchange,
    Collective,
    /// Reads the grid and writes the other.
    Kernel,
    Read,
    Write,
    /// Moves, clones, resizes or drops the container.
    Replace,
    Swap,
}

/// An action, and the number of its grid.
#[derive(Clone, Copy)]
pub(super) struct Phase(Action, usize);

impl Phase {
    /// Whether they can be skipped or repeated, and leave no message over.
    pub(super) fn are_paired(phases: &[Self]) -> bool {
        let has = |action| phases.iter().any(|it| it.0 == action);
        phases.iter().all(|phase| match phase.0 {
            Action::Send(it) => has(Action::Receive(it)),
            Action::Receive(it) => has(Action::Send(it)),
            _ => true,
        })
    }

    pub(super) fn writes(self, grid: usize) -> bool {
        match self.0 {
            Action::Send(_) | Action::Read => false,
            Action::Kernel => self.1 != grid,
            Action::Swap => true,
            _ => self.1 == grid,
        }
    }

    pub(super) fn needs_container(self) -> bool {
        matches!(self.0, Action::Replace | Action::Swap)
    }
}

impl Generator {
    /// Transfers into a grid, and then a kernel or a read, with other things in between.
    pub(super) fn phases(&mut self) -> Vec<Phase> {
        use Action::{Collective, Exchange, Kernel, Read, Receive, Replace, Send, Swap, Write};
        let mut phases = Vec::new();
        for _ in 0..self.any([1, 1, 2]) {
            let [x, y] = [true, false].map(|goes_right| Message {
                id: self.unique(),
                tag: self.below(2),
                goes_right,
            });
            let mut actions = self.any([
                vec![Send(x), Receive(x)],
                vec![Send(x), Send(y), Receive(x), Receive(y)],
                vec![Send(x), Receive(x), Send(y), Receive(y)],
                vec![Exchange],
                vec![Collective],
                vec![Send(y), Collective, Receive(y)],
            ]);
            actions.push(self.any([Kernel, Kernel, Read]));
            let grid = self.below(2);
            phases.extend(actions.into_iter().map(|it| Phase(it, grid)));
        }
        for _ in 0..self.below(4) {
            let action = self.any([Kernel, Read, Write, Replace, Replace, Swap, Swap]);
            phases.insert(1 + self.below(phases.len()), Phase(action, self.below(2)));
        }
        phases
    }

    pub(super) fn phase(&mut self, context: &Context, Phase(action, grid): Phase) -> Vec<Node> {
        let (held, other) = (&context.grids[grid], &context.grids[1 - grid]);
        let (a, b, acc) = (&held.0, &other.0, context.acc());
        lines(match action {
            Action::Send(Message {
                tag, goes_right, ..
            }) => {
                let (row, to) = if goes_right {
                    ("(m - 2) * n..(m - 1) * n", "right")
                } else {
                    ("n..2 * n", "left")
                };
                format!("send!(comm, &{a}[{row}], to = {to}, tag = {tag});")
            }
            Action::Receive(Message {
                tag, goes_right, ..
            }) => {
                let (row, from) = if goes_right {
                    (self.any(["..n", "0..n", "1..n + 1"]), "left")
                } else {
                    (self.any(["(m - 1) * n..", "(m - 1) * n..m * n"]), "right")
                };
                format!("recv!(comm, &mut {a}[{row}], from = {from}, tag = {tag});")
            }
            Action::Exchange => format!("exchange!(plan, &mut {});", held.place()),
            Action::Collective => self.any([
                format!("allreduce!(comm, &mut {a}[..n], op = Sum);"),
                format!("allreduce!(comm, &mut {a}[n + 1], op = Max);"),
                format!("allreduce!(comm, &{b}[n..2 * n], &mut {a}[..n], op = Sum);"),
                format!("bcast!(comm, &mut {a}[(m - 1) * n..], root = 0);"),
                format!("bcast!(comm, &mut {}, root = 0);", held.place()),
            ]),
            Action::Read if self.one_in(3) => self.any([
                format!("{acc} += bits({a}[1]);"),
                format!("{acc} += hash(&{a}[..]);"),
            ]),
            Action::Read => return self.sweep_of(context, held, None),
            Action::Kernel => return self.sweep_of(context, held, Some(b)),
            Action::Write => self.any([
                format!("{a}[1] += 0.25;"),
                format!("{a}[n + 1] += 0.25;"),
                format!("stir(&mut {a}[..]);"),
                format!("for i in any_order(0..m * n) {{ {a}[i] *= 0.5; }}"),
            ]),
            Action::Replace => self.replacement(context, held, other),
            Action::Swap if held.1 == Hold::Owned && context.depth == 0 && self.one_in(2) => {
                format!("({a}, {b}) = ({b}, {a});")
            }
            Action::Swap => {
                let [a, b] = [held, other].map(|it| self.lent(it, Hold::Unique));
                format!("mem::swap({a}, {b});")
            }
        })
    }

    fn replacement(&mut self, context: &Context, held: &Held, other: &Held) -> String {
        let (a, place, acc) = (&held.0, held.place(), context.acc());
        let fresh = context.fresh(self.unique());
        let taken = format!("mem::replace(&mut {place}, {fresh})");
        match self.below(8) {
            0 if context.container == VECTOR => {
                format!("{a}.resize(3 * m * n, 0.5);\n{a}.truncate(m * n);")
            }
            1 if context.container == VECTOR => {
                format!("{a}.truncate(2);\n{a}.resize(m * n, 0.5);")
            }
            2 => format!("{place} = {fresh};"),
            3 => format!("{place} = {}.clone();", other.0),
            4 => format!("let copy = {a}.clone();\n{acc} += hash(&copy[..]);"),
            5 => format!("let moved = Box::new({taken});\n{place} = *moved;"),
            _ => {
                // A helper takes it by value, and gives it back with a transfer pending.
                let (name, ty) = (self.name("relay"), context.ty());
                let head = format!("fn {name}(comm: &Comm, mut a: {ty}, n: usize) -> {ty}");
                let body = lines("allreduce!(comm, &mut a[..n], op = Max);\na");
                self.setting.helpers.push(Node::block(head, body));
                if context.depth == 0 {
                    format!("{a} = {name}(comm, {a}, n);")
                } else {
                    format!("let moved = {taken};\n{place} = {name}(comm, moved, n);")
                }
            }
        }
    }

    /// A stencil on `source`, which adds to `target`, or else to `acc`.
    fn sweep_of(&mut self, context: &Context, source: &Held, target: Option<&str>) -> Vec<Node> {
        let (a, acc) = (&source.0, context.acc());
        let mut nodes = Vec::new();
        // A second reference to the grid may land its transfers while the loop reads through the first.
        let extra = if self.one_in(3) {
            let alias = self.any([
                format!("&{}", source.place()),
                format!("std::hint::black_box(&{})", source.place()),
            ]);
            nodes.extend(lines(format!("let twin = {alias};")));
            self.any([
                " + twin[c - n]",
                " + twin[0]",
                " + twin.first().unwrap()",
                " + position(twin.iter().take(n).sum()) as f64",
            ])
        } else {
            ""
        };
        let value = format!("{a}[c - n] + 0.5 * {a}[c + n]{extra}");
        let update = match target {
            Some(b) => format!("{b}[c] += 0.25 * ({value});"),
            None => format!("{acc} += bits({value} + c as f64);"),
        };
        nodes.push(if self.one_in(2) {
            let cell = lines(format!("let c = i * n + j;\n{update}"));
            let row = Node::block(
                self.any(["for j in 0..n", "for j in any_order(0..n)"]),
                cell,
            );
            Node::block("for i in any_order(1..m - 1)", vec![row])
        } else {
            let head = self.any([
                "for c in any_order(n..(m - 1) * n)".to_owned(),
                format!("for c in any_order(n..{a}.len() - n)"),
            ]);
            Node::block(head, lines(update))
        });
        nodes
    }
}
