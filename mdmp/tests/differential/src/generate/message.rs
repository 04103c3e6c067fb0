//! Sends and receives.
//!
//! A tag stands for one sort of [`Part`]. With one or two ranks the routes coincide and a receive
//! may take another send's message, which then still has the right type and length.

use super::operand::{Part, borrow, row_of};
use super::scope::{Form, Mode, Shape, Var};
use super::{Generator, Statements, grouped};
use crate::program::{Group, Node, Receiver};
use crate::support::ROW_TAG;

/// Who sends to whom.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Route {
    Rightwards,
    Leftwards,
    /// Along a line, whose ends have `None` for a peer.
    Upwards,
    Downwards,
    Home,
}

impl Route {
    fn peer(self, mode: Mode) -> &'static str {
        let (to, from) = match self {
            Self::Rightwards => ("right", "left"),
            Self::Leftwards => ("left", "right"),
            Self::Upwards => ("up", "down"),
            Self::Downwards => ("down", "up"),
            Self::Home => ("me", "me"),
        };
        if mode == Mode::Read { to } else { from }
    }

    fn has_ends(self) -> bool {
        matches!(self, Self::Upwards | Self::Downwards)
    }
}

/// What a send and its receive agree on.
#[derive(Clone, Copy, Debug)]
pub(super) struct Message {
    part: Part,
    route: Route,
    tag: usize,
    /// Whether no other send has this tag, so that `from = Any` has one possible sender.
    is_alone: bool,
    /// For rows that are sent in a loop, the number of them.
    count: Option<&'static str>,
    group: Group,
}

impl Message {
    /// Whether the helpers' own sends and receives pair with it.
    fn suits_helpers(&self) -> bool {
        (self.part, self.route, self.tag) == (Part::Row, Route::Rightwards, ROW_TAG as usize)
            && self.count.is_none()
    }
}

/// A directive whose buffer is read is a send; one whose buffer is written is a receive.
fn directive(comm: &str, buffer: &str, peer: &str, rest: &str, mode: Mode) -> String {
    match mode {
        Mode::Read => format!("send!({comm}, {buffer}, to = {peer}{rest})"),
        Mode::Write => format!("recv!({comm}, {buffer}, from = {peer}{rest})"),
    }
}

fn tag_argument(tag: usize) -> String {
    if tag == 0 {
        String::new()
    } else {
        format!(", tag = {tag}")
    }
}

impl Generator {
    /// The communicator, by one of its names.
    pub(super) fn comm(&mut self) -> &'static str {
        if self.receiver == Some(Receiver::Solver) && !self.one_in(3) {
            "self.comm"
        } else {
            "comm"
        }
    }

    fn message(&mut self) -> Message {
        use Part::{Column, Index, Quad, Row, Scalar, TwoRows, Uneven, Whole};
        use Route::{Downwards, Home, Leftwards, Rightwards, Upwards};
        let part = self.any([
            Row, Row, Row, Row, Row, Row, Scalar, Scalar, Index, Quad, TwoRows, Column, Whole,
            Uneven,
        ]);
        let is_alone = self.one_in(12);
        Message {
            part,
            route: self.any([
                Rightwards, Rightwards, Rightwards, Leftwards, Upwards, Downwards, Home,
            ]),
            tag: if is_alone {
                100 + self.unique()
            } else {
                2 * part as usize + usize::from(self.one_in(4))
            },
            is_alone,
            count: (part == Row && self.one_in(5)).then(|| self.any(["2", "3", "k % 3"])),
            group: self.group(),
        }
    }

    pub(super) fn send(&mut self) -> Statements {
        let message = self.message();
        let nodes = self.transfer(message, Mode::Read)?;
        self.frame().open.push(message);
        Some(nodes)
    }

    pub(super) fn receive(&mut self) -> Statements {
        let open = self.frame().open.len();
        let chosen = (open > 0).then(|| self.below(open))?;
        let message = self.frame().open.remove(chosen);
        if let Some(nodes) = self.attempt(|this| this.transfer(message, Mode::Write)) {
            return Some(nodes);
        }
        let shape = match message.part {
            Part::Index => Shape::Index,
            Part::Uneven => Shape::Loose,
            Part::Scalar => Shape::Scalar,
            Part::Row if message.count.is_none() => Shape::Row,
            _ => Shape::Grid,
        };
        let mut nodes = vec![self.fresh(shape).0];
        nodes.extend(self.transfer(message, Mode::Write)?);
        Some(nodes)
    }

    pub(super) fn send_and_receive(&mut self) -> Statements {
        let mut nodes = self.send()?;
        nodes.extend(self.receive()?);
        Some(nodes)
    }

    /// Reads a row, sends it, and receives its replacement.
    pub(super) fn shift(&mut self) -> Statements {
        let (group, tag) = (self.group(), tag_argument(100 + self.unique()));
        let route = self.any([Route::Rightwards, Route::Leftwards, Route::Upwards]);
        let written = self.buffer(Part::Row, Mode::Write)?;
        let place = written
            .strip_prefix("&mut ")
            .filter(|it| !it.contains("_mut("))?;
        self.scope.end_statement();
        let (read, comm) = (format!("&{place}"), self.comm());
        let sides = [(&read, Mode::Read), (&written, Mode::Write)].map(|(buffer, mode)| {
            Node::line(directive(comm, buffer, route.peer(mode), &tag, mode) + ";")
        });
        let mut nodes = grouped(group, sides.into());
        if self.one_in(2) {
            nodes = vec![Node::block(
                self.any(["if k % 3 > 0", "if size > 1"]),
                nodes,
            )];
        }
        nodes.insert(0, Node::line(format!("std::hint::black_box({read});")));
        Some(nodes)
    }

    /// Receives all that this block has sent.
    pub(super) fn close_messages(&mut self) -> Vec<Node> {
        let mut nodes = Vec::new();
        while !self.frame().open.is_empty() {
            nodes.extend(self.attempt(Self::receive).into_iter().flatten());
        }
        nodes
    }

    /// One side of a message.
    fn transfer(&mut self, message: Message, mode: Mode) -> Statements {
        let nodes = match (message.count, self.below(20)) {
            (Some(count), _) => self.transfer_loop(message, count, mode)?,
            (_, 0..5) if message.suits_helpers() => self.transfer_by_helper(mode)?,
            (_, 5 | 6) => {
                let condition = self.divergent_condition();
                self.scope.end_statement();
                let first = self.simple_transfer(message, message.route.peer(mode), mode)?;
                let second = self.simple_transfer(message, message.route.peer(mode), mode)?;
                vec![self.any([
                    Node::line(format!(
                        "match {condition} {{ true => {first}, false => {second} }}"
                    )),
                    Node::blocks(
                        vec![
                            (
                                format!("if {condition} {{"),
                                vec![Node::line(format!("{first};"))],
                            ),
                            ("} else {".to_owned(), vec![Node::line(second)]),
                        ],
                        "}",
                    ),
                ])]
            }
            (_, 7..13) if message.route.has_ends() => {
                let transfer = self.simple_transfer(message, "peer", mode)?;
                let head = format!("if let Some(peer) = {}", message.route.peer(mode));
                vec![Node::block(head, vec![Node::line(format!("{transfer};"))])]
            }
            (_, 7) => {
                let (name, peer) = (self.name("peer"), message.route.peer(mode));
                let transfer = self.simple_transfer(message, &name, mode)?;
                let lines = [
                    format!("let mut {name} = size;"),
                    format!("acc += {name} as u64;"),
                    format!("{name} = {peer};"),
                    format!("{transfer};"),
                    format!("{name} += size;"),
                    format!("acc += {name} as u64;"),
                ];
                lines.map(Node::line).into()
            }
            (_, choice)
                if mode == Mode::Write
                    && !message.route.has_ends()
                    && (message.is_alone || choice == 8) =>
            {
                self.reporting_receive(message)?
            }
            _ => {
                let peer = self.peer(message.route, mode);
                vec![Node::line(format!(
                    "{};",
                    self.simple_transfer(message, &peer, mode)?
                ))]
            }
        };
        self.scope.end_statement();
        Some(grouped(message.group, nodes))
    }

    fn peer(&mut self, route: Route, mode: Mode) -> String {
        let peer = route.peer(mode);
        let computed = match (self.below(16), peer) {
            (0, _) => Some(format!("counted(&mut acc, {peer})")),
            (1, _) => Some(format!("{{ acc += 1; {peer} }}")),
            (2, "right") => Some(format!("({0}.rank() + 1) % {0}.size()", self.comm())),
            (3, _) => self
                .unlocked_value()
                .map(|value| format!("if f64::is_nan({value}) {{ panic!() }} else {{ {peer} }}")),
            (9 | 10, _) if mode == Mode::Read => {
                let returns = self
                    .jump()
                    .is_some_and(|(jump, _)| jump == "return Ok(acc)");
                returns.then(|| format!("unless(k & 1 == 0, acc).map(|()| {peer})?"))
            }
            (4..9, "left" | "right") => self.solver(Mode::Read).map(|()| format!("self.{peer}()")),
            _ => None,
        };
        self.scope.end_statement();
        computed.unwrap_or_else(|| peer.to_owned())
    }

    /// Uses the whole of `self`, if that holds the communicator.
    fn solver(&mut self, mode: Mode) -> Option<()> {
        (self.receiver == Some(Receiver::Solver)).then_some(())?;
        self.take(mode, |var| var.read == "self.digest()").map(drop)
    }

    fn simple_transfer(&mut self, message: Message, peer: &str, mode: Mode) -> Option<String> {
        let mut rest = tag_argument(message.tag);
        let keeps_length =
            message.part == Part::Row && !message.route.has_ends() && self.one_in(10);
        let buffer = if mode == Mode::Write && (message.part == Part::Uneven || keeps_length) {
            let shape = if keeps_length {
                Shape::Row
            } else {
                Shape::Loose
            };
            let id = self.find(mode, |var| var.is_vec && var.shape == shape)?;
            self.scope.note_transfer(id);
            rest += ", resize";
            format!("&mut {}", self.scope.access(id, mode).place(mode))
        } else if (mode, message.part) == (Mode::Read, Part::Scalar) && self.one_in(5) {
            format!("&(0.5 * {})", self.value()?)
        } else {
            self.buffer(message.part, mode)?
        };
        self.scope.end_statement();
        Some(directive(self.comm(), &buffer, peer, &rest, mode))
    }

    fn reporting_receive(&mut self, message: Message) -> Statements {
        let declaration = self.one_in(2).then(|| self.fresh(Shape::Index).0);
        let source = self
            .take(Mode::Write, |var| var.shape == Shape::Index)?
            .read;
        let peer = if message.is_alone {
            "Any"
        } else {
            message.route.peer(Mode::Write)
        };
        let receive = self.simple_transfer(
            message,
            &format!("{peer}, source = &mut {source}"),
            Mode::Write,
        )?;
        Some(
            declaration
                .into_iter()
                .chain([Node::line(format!("{receive};"))])
                .collect(),
        )
    }

    fn transfer_by_helper(&mut self, mode: Mode) -> Statements {
        if mode == Mode::Read && self.one_in(2) && self.solver(mode).is_some() {
            return Some(vec![Node::line("self.post();")]);
        }
        let (row, name) = (self.slice(mode)?.0, self.name("relay"));
        let method = if mode == Mode::Read {
            "post"
        } else {
            self.any(["fetch", "fetch", "get"])
        };
        let inner = directive("comm", "row", Route::Rightwards.peer(mode), "", mode);
        let lines = self.any([
            vec![format!("link.{method}({row});")],
            vec![
                format!("let {name} = |row: {}[f64]| {inner};", borrow(mode)),
                format!("{name}({row});"),
            ],
            vec![format!("Link::new(comm).{method}({row});")],
            vec![
                format!("let {name} = link;"),
                format!("{name}.{method}({row});"),
            ],
            vec![
                format!("let {name} = || link;"),
                format!("{name}().{method}({row});"),
            ],
            vec![
                format!("let mut {name} = Vec::new();"),
                format!("{name}.push(link);"),
                format!("{name}[0].{method}({row});"),
            ],
        ]);
        Some(lines.into_iter().map(Node::line).collect())
    }

    /// A loop that only issues transfers.
    fn transfer_loop(&mut self, message: Message, count: &str, mode: Mode) -> Statements {
        let id = self.find(mode, |var| {
            matches!(var.shape, Shape::Grid | Shape::Nested | Shape::Array)
        })?;
        self.scope.note_transfer(id);
        let var = self.scope.access(id, mode);
        let (path, iter) = (var.path(mode), if mode == Mode::Read { "" } else { "_mut" });
        let counted = format!("for d in 0..{count}");
        let (head, binding, buffer) = match (self.below(6), var.shape) {
            (0, Shape::Grid) => (
                format!("for part in {path}.chunks{iter}(n).take({count})"),
                None,
                "part".to_owned(),
            ),
            (0 | 1, Shape::Nested) => (
                format!("for part in {path}.iter{iter}().take({count})"),
                None,
                "part".to_owned(),
            ),
            (2, _) => (counted, Some("let e = 3 - d;"), row_of(&var, "e", mode)),
            _ => (
                counted,
                None,
                row_of(&var, self.any(["d", "d", "d / 2", "m - 1 - d"]), mode),
            ),
        };
        let (peer, rest) = (message.route.peer(mode), tag_argument(message.tag));
        let transfer = format!("{};", directive(self.comm(), &buffer, peer, &rest, mode));
        let body = binding
            .map(Node::line)
            .into_iter()
            .chain([Node::line(transfer)]);
        Some(vec![Node::block(head, body.collect())])
    }

    /// The classic: swap edge rows with both neighbours, and then sweep.
    pub(super) fn halo_exchange(&mut self) -> Statements {
        let id = self.find(Mode::Write, |var| {
            matches!(var.shape, Shape::Grid | Shape::Nested | Shape::Array)
        })?;
        self.scope.note_transfer(id);
        let grid = self.scope.access(id, Mode::Write);
        let [before, after] = self.any([["up", "down"], ["left", "right"]]);
        let (mut sends, mut receives) = (Vec::new(), Vec::new());
        let sides = [("1", before, "m - 1", after), ("m - 2", after, "0", before)];
        for (side, (edge, to, halo, from)) in sides.into_iter().enumerate() {
            let (comm, group) = (self.comm(), self.group());
            let is_column = grid.shape == Shape::Array && self.one_in(3);
            let tag =
                tag_argument(2 * if is_column { Part::Column } else { Part::Row } as usize + side);
            let node = |row: &str, peer, mode| {
                let buffer = row_of(&grid, row, mode);
                let buffer = if is_column {
                    buffer.replace(".row", ".column").replace("(m - ", "(n - ")
                } else {
                    buffer
                };
                grouped(
                    group,
                    vec![Node::line(format!(
                        "{};",
                        directive(comm, &buffer, peer, &tag, mode)
                    ))],
                )
            };
            sends.extend(node(edge, to, Mode::Read));
            receives.extend(node(halo, from, Mode::Write));
        }
        self.scope.end_statement();
        sends.extend(receives);
        sends.extend(self.attempt(|this| this.sweep(id)).into_iter().flatten());
        Some(sends)
    }

    /// A transfer whose arguments are valid only after a check.
    pub(super) fn guarded_transfer(&mut self) -> Statements {
        let (name, bit, group) = (self.name("far"), 1 << self.below(12), self.group());
        let jump = self.jump().map(|(jump, _)| jump);
        let in_peer = self.one_in(3);
        let mut transfers = Vec::new();
        for mode in [Mode::Read, Mode::Write] {
            let var = self.take(mode, |var| matches!(var.shape, Shape::Row | Shape::Grid))?;
            let peer = Route::Rightwards.peer(mode);
            let (index, peer) = if in_peer {
                ("0", format!("{peer} + {name} - 1"))
            } else {
                (&*name, peer.to_owned())
            };
            let buffer = format!("{}{}[{index}]", borrow(mode), var.path(mode));
            let tag = tag_argument(2 * Part::Scalar as usize);
            transfers.push(Node::line(format!(
                "{};",
                directive("comm", &buffer, &peer, &tag, mode)
            )));
            self.scope.end_statement();
        }
        let transfers = grouped(group, transfers);
        let mut nodes = vec![Node::line(format!(
            "let mut {name} = if k & {bit} == 0 {{ 1 }} else {{ usize::MAX }};"
        ))];
        match (jump, self.below(3)) {
            (Some(jump), 0) => nodes.push(Node::line(format!("if {name} > 1 {{ {jump}; }}"))),
            (_, 1) => nodes.push(Node::line(format!("{name} = {name}.min(1);"))),
            _ => {
                nodes.push(Node::block(format!("if {name} == 1"), transfers));
                return Some(nodes);
            }
        }
        nodes.extend(transfers);
        Some(nodes)
    }

    /// `tag = Any`, on a communicator of its own so that only one message can match.
    pub(super) fn wildcard_tag(&mut self) -> Statements {
        let (side, got, group) = (self.name("side"), self.name("got"), self.group());
        let out = self.buffer(Part::Row, Mode::Read)?;
        self.scope.end_statement();
        let inbox = self.buffer(Part::Row, Mode::Write)?;
        self.scope.declare(
            Var::new(format!("u64::from({got})"), Shape::Opaque, Form::Place).allowing(Mode::Read),
        );
        let mut nodes = vec![
            Node::line(format!("let {side} = comm.duplicate();")),
            Node::line(format!("let mut {got} = 0;")),
        ];
        let transfers = [
            format!("send!(&{side}, {out}, to = right, tag = me as u32 + 1);"),
            format!("recv!({side}, {inbox}, tag = Any, got_tag = &mut {got}, from = left);"),
        ];
        nodes.extend(grouped(group, transfers.map(Node::line).into()));
        Some(nodes)
    }
}
