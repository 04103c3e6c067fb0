//! Branches, loops, blocks, closures, and the ways out of them.

use super::alias::has_slices;
use super::message::Message;
use super::operand::suffix;
use super::scope::{Form, Mode, Shape, Var};
use super::{Generator, Statements, line};
use crate::program::Node;

const DEEPEST: usize = 4;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum FrameKind {
    Function,
    /// A function or closure that returns `()`.
    Procedure,
    /// A loop, with its label if it has one.
    Loop(Option<String>),
    Labelled(String),
    Block,
}

/// A block being written.
#[derive(Clone)]
pub(super) struct Frame {
    kind: FrameKind,
    /// Whether the rest of it must not communicate.
    pub(super) is_silent: bool,
    /// Whether only some ranks enter it.
    is_divergent: bool,
    /// Sent here, and to be received before the block ends.
    pub(super) open: Vec<Message>,
}

impl Frame {
    pub(super) fn new(kind: FrameKind) -> Self {
        Self {
            kind,
            is_silent: false,
            is_divergent: false,
            open: Vec::new(),
        }
    }

    pub(super) fn divergent(self, is_divergent: bool) -> Self {
        Self {
            is_divergent,
            is_silent: is_divergent,
            ..self
        }
    }
}

impl Generator {
    pub(super) fn frame(&mut self) -> &mut Frame {
        self.frames.last_mut().expect("the function is a frame")
    }

    /// The contents of a block, in which `bound` is in scope.
    pub(super) fn body(&mut self, mut frame: Frame, bound: Option<Var>) -> Vec<Node> {
        let repeats = matches!(frame.kind, FrameKind::Loop(_) | FrameKind::Procedure);
        if repeats && self.one_in(2) {
            self.scope.end_aliases();
        }
        frame.is_silent |= self.frame().is_silent;
        self.frames.push(frame);
        let outer = self.scope.enter(repeats);
        bound.map(|var| self.scope.declare(var));
        let inner = self.scope.enter(false);
        let mut nodes = self.statement();
        for _ in 0..self.below(4).min(self.fuel) {
            nodes.extend(self.statement());
        }
        nodes.extend(self.close_messages());
        let locals = self.scope.declared_since(inner);
        nodes.extend(self.observe(&locals));
        self.scope.leave(outer);
        self.frames.pop();
        if let Some(last) = nodes
            .last_mut()
            .filter(|node| node.group.is_some() && self.one_in(3))
        {
            last.last = last.last.trim_end_matches(';').to_owned();
        }
        nodes
    }

    fn may_nest(&self) -> Option<()> {
        (self.frames.len() < DEEPEST && self.fuel > 0).then_some(())
    }

    fn condition(&mut self, is_divergent: bool) -> String {
        if is_divergent {
            self.divergent_condition()
        } else {
            self.uniform_condition()
        }
    }

    pub(super) fn branch(&mut self) -> Statements {
        self.may_nest()?;
        let is_divergent = self.one_in(3);
        let arm =
            |this: &mut Self| this.body(Frame::new(FrameKind::Block).divergent(is_divergent), None);
        let condition = self.condition(is_divergent);
        let node = match self.below(6) {
            0 | 1 => Node::block(format!("if {condition}"), arm(self)),
            2 | 3 => Node::blocks(
                vec![
                    (format!("if {condition} {{"), arm(self)),
                    ("} else {".to_owned(), arm(self)),
                ],
                "}",
            ),
            4 => {
                let first = (format!("if {condition} {{"), arm(self));
                let second = format!("}} else if {} {{", self.condition(is_divergent));
                Node::blocks(vec![first, (second, arm(self))], "}")
            }
            _ => {
                let first = (
                    format!("match k % 3 {{ 0 | 1 if {condition} => {{"),
                    arm(self),
                );
                Node::blocks(
                    vec![first, ("} 1 => {} _ => {".to_owned(), arm(self))],
                    "} }",
                )
            }
        };
        Some(vec![node])
    }

    pub(super) fn repetition(&mut self) -> Statements {
        self.may_nest()?;
        let label = self.one_in(2).then(|| self.name("'l"));
        let prefix = label
            .as_ref()
            .map_or_else(String::new, |label| format!("{label}: "));
        let frame = Frame::new(FrameKind::Loop(label));
        let name = self.name("t");
        let counter = Var::new(&name, Shape::Index, Form::Place).allowing(Mode::Read);
        match self.below(8) {
            0 | 1 => {
                let mode = self.alias_mode();
                let lender = self.take(mode, |var| has_slices(var) && var.shape != Shape::Row)?;
                let rows = match lender.shape {
                    Shape::Grid => format!("chunks{}(n)", suffix(mode)),
                    _ => format!("iter{}()", suffix(mode)),
                };
                let mut row = Var::new(&name, Shape::Row, Form::Reference).allowing(mode);
                row.is_pinned = true;
                let head = format!("{prefix}for {name} in {}.{rows}.take(3)", lender.path(mode));
                Some(vec![Node::block(
                    head,
                    self.body(frame, Some(row.borrowing(&lender, mode))),
                )])
            }
            choice @ (2 | 3) => {
                // The condition is evaluated again after the body, so it counts as part of the loop.
                let mark = self.scope.enter(true);
                let is_divergent = self.one_in(3);
                let condition = self.condition(is_divergent);
                self.scope.end_statement();
                let mut body = vec![Node::line(format!("{name} += 1;"))];
                body.extend(self.body(frame.divergent(is_divergent), Some(counter)));
                self.scope.leave(mark);
                let head = if choice == 2 {
                    format!("{prefix}while {name} < 3 && ({condition} || {name} == 0)")
                } else {
                    body.insert(
                        0,
                        Node::line(format!(
                            "if {name} == 2 || {name} == 1 && {condition} {{ break; }}"
                        )),
                    );
                    format!("{prefix}loop")
                };
                Some(vec![
                    Node::line(format!("let mut {name} = 0_usize;")),
                    Node::block(head, body),
                ])
            }
            _ => {
                let range =
                    self.any(["0..2_usize", "0..3_usize", "0..k % 3", "1..=k % 4", "0..me"]);
                let body = self.body(frame.divergent(range == "0..me"), Some(counter));
                Some(vec![Node::block(
                    format!("{prefix}for {name} in {range}"),
                    body,
                )])
            }
        }
    }

    /// A block that runs once or twice, unconditionally.
    pub(super) fn enclosure(&mut self) -> Statements {
        self.may_nest()?;
        let block = Frame::new(FrameKind::Block);
        let wrap =
            |head: String, body, last: &str| Some(vec![Node::blocks(vec![(head, body)], last)]);
        match self.below(7) {
            0 => wrap("{".to_owned(), self.body(block, None), "}"),
            1 | 2 => {
                let label = self.name("'b");
                wrap(
                    format!("{label}: {{"),
                    self.body(Frame::new(FrameKind::Labelled(label)), None),
                    "}",
                )
            }
            3 => {
                let name = self.name("step");
                let body = self.body(Frame::new(FrameKind::Procedure), None);
                if self.one_in(3) {
                    return wrap("(0..2).for_each(|_| {".to_owned(), body, "});");
                }
                wrap(
                    format!("let mut {name} = || {{"),
                    body,
                    &format!("}}; {name}(); {name}();"),
                )
            }
            4 => {
                let name = self.name("x");
                let mark = self.scope.enter(false);
                self.frames.push(Frame {
                    is_silent: self.frames.iter().any(|f| f.is_silent),
                    ..block
                });
                let mut body = self.statement();
                body.extend(self.close_messages());
                let value = self.unlocked_value()?;
                self.frames.pop();
                self.scope.leave(mark);
                self.scope
                    .declare(Var::new(&name, Shape::Scalar, Form::Owned));
                wrap(
                    format!("let mut {name} = {{"),
                    body,
                    &format!("0.5 + {value} }};"),
                )
            }
            _ => {
                let mode = self.alias_mode();
                let lender = self.take(mode, has_slices)?;
                let (slice, name) = (self.slice_of(&lender, mode), self.name("part"));
                let row = Var::new(&name, Shape::Row, Form::Reference).allowing(mode);
                let body = self.body(block, Some(row.borrowing(&lender, mode)));
                if self.one_in(2) {
                    wrap(format!("if let Some({name}) = Some({slice}) {{"), body, "}")
                } else {
                    wrap(format!("match {slice} {{ {name} => {{"), body, "} }")
                }
            }
        }
    }

    /// A jump that strands no message, and whether the ranks may disagree on taking it.
    pub(super) fn jump(&mut self) -> Option<(String, bool)> {
        let mut jumps = Vec::new();
        let (mut is_innermost, mut is_divergent) = (true, false);
        for frame in self
            .frames
            .iter()
            .rev()
            .take_while(|frame| frame.open.is_empty())
        {
            let mut targets = match &frame.kind {
                FrameKind::Function => vec!["return Ok(acc)".to_owned()],
                FrameKind::Procedure => vec!["return".to_owned()],
                FrameKind::Labelled(label) => vec![format!("break {label}")],
                FrameKind::Loop(Some(label)) => {
                    vec![format!("break {label}"), format!("continue {label}")]
                }
                FrameKind::Loop(None) | FrameKind::Block => Vec::new(),
            };
            if is_innermost && matches!(frame.kind, FrameKind::Loop(_)) {
                targets.extend(["break", "continue"].map(str::to_owned));
            }
            if frame.is_silent || !is_divergent {
                jumps.extend(targets.into_iter().map(|target| (target, frame.is_silent)));
            }
            is_divergent |= frame.is_divergent;
            is_innermost &= frame.kind == FrameKind::Block;
            if frame.kind == FrameKind::Procedure {
                break;
            }
        }
        self.random.choice(jumps)
    }

    pub(super) fn exit(&mut self) -> Statements {
        let (mut jump, may_diverge) = self.jump()?;
        let is_divergent = may_diverge && !self.one_in(3);
        let condition = self.condition(is_divergent);
        self.scope.end_statement();
        if jump == "return Ok(acc)" {
            match self.below(6) {
                0 => return line(format!("unless({condition}, acc)?;")),
                1 => return line(format!("leave_if!({condition}, acc);")),
                2 => return line(format!("acc += unless({condition}, acc).map(|()| 1)?;")),
                3 => jump = format!("return Ok(acc + bits({}))", self.unlocked_value()?),
                _ => {}
            }
        }
        let mut leaving = Vec::new();
        if self.one_in(2) {
            let mark = self.scope.enter(false);
            let effect = self.any([Self::read, Self::write]);
            leaving.extend(self.attempt(effect).into_iter().flatten());
            self.scope.leave(mark);
            // What ran here may have shadowed the value to return.
            jump = if jump.contains("bits") {
                "return Ok(acc)".to_owned()
            } else {
                jump
            };
        }
        leaving.push(Node::line(format!("{jump};")));
        Some(vec![match self.below(6) {
            0 => Node::blocks(
                vec![(format!("let false = ({condition}) else {{"), leaving)],
                "};",
            ),
            1 => Node::line(format!("acc += if {condition} {{ {jump} }} else {{ 1 }};")),
            2 => Node::line(format!(
                "match () {{ () if {condition} => {jump}, () => {{}} }}"
            )),
            _ => Node::block(format!("if {condition}"), leaving),
        }])
    }
}
