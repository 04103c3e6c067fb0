//! Writes a random program that compiles, finishes, and has one possible result.
//!
//! Three rules see to that. [`scope`] allows only what the borrow checker allows. Every index is in
//! range for any `m` and `n` from 4 up. And all ranks issue the same directives in the same order,
//! each send before its receive.
//!
//! Other programs follow a [`theme`]: a template with random parts, valid by construction.

mod alias;
mod collective;
mod compute;
mod control;
mod declare;
mod helpers;
mod hostile;
mod kernels;
mod message;
mod operand;
mod panics;
mod scope;
mod stencil;
mod theme;

use self::control::{Frame, FrameKind};
use self::scope::{Id, Mode, Scope, Var};
use crate::program::{Group, Node, Program, Receiver, Setting};

/// Some statements, or `None` if what they need is not in scope.
type Statements = Option<Vec<Node>>;
type Production = fn(&mut Generator) -> Statements;

/// Statements that involve no other rank, with their weights.
const LOCAL: &[(usize, Production)] = &[
    (5, Generator::declaration),
    (10, Generator::alias),
    (3, Generator::opaque_alias),
    (2, Generator::rebind),
    (3, Generator::relocate),
    (12, Generator::read),
    (12, Generator::write),
    (2, Generator::change_index),
    (6, Generator::stencil),
    (7, Generator::branch),
    (6, Generator::repetition),
    (4, Generator::enclosure),
    (8, Generator::exit),
];

/// Statements that every rank must reach.
const COMMUNICATING: &[(usize, Production)] = &[
    (16, Generator::send),
    (22, Generator::receive),
    (12, Generator::send_and_receive),
    (2, Generator::shift),
    (7, Generator::halo_exchange),
    (2, Generator::guarded_transfer),
    (1, Generator::wildcard_tag),
    (9, Generator::collective),
    (3, Generator::exchange),
    (3, Generator::helper),
    (2, Generator::interlude),
];

/// The program for a seed.
pub fn generate(seed: u64) -> Program {
    let mut generator = Generator {
        random: fastrand::Rng::with_seed(seed),
        scope: Scope::default(),
        frames: Vec::new(),
        receiver: None,
        setting: Setting::default(),
        is_themed: false,
        fuel: 0,
        counter: 0,
    };
    generator.program(seed)
}

#[derive(Clone)]
struct Generator {
    random: fastrand::Rng,
    scope: Scope,
    /// The blocks that enclose the next statement, outermost first.
    frames: Vec<Frame>,
    receiver: Option<Receiver>,
    setting: Setting,
    /// Whether a template is the whole function, and so may use any parameter.
    is_themed: bool,
    /// How many more statements the program may have.
    fuel: usize,
    /// The source of names, tags and groups.
    counter: usize,
}

impl Generator {
    fn program(&mut self, seed: u64) -> Program {
        let (theme, (body, result)) = match self.theme() {
            Some((theme, template)) => (theme, self.themed(template)),
            None => ("free", self.free()),
        };
        if self.setting.disguise.is_none() && self.one_in(16) {
            let variable = self.any(["m", "n", "k", "me", "left"]);
            let name = self.any(["i", "j", "c", "m", "n", "u", "comm"]);
            self.setting.disguise = Some((variable, name));
        }
        let options = match self.random.usize(..20) {
            0 => "(hoist = false)",
            1 => "(poll = false)",
            _ => "",
        };
        Program {
            seed,
            theme,
            setting: self.setting.clone(),
            options,
            receiver: self.receiver,
            body,
            result,
        }
    }

    /// A body of random statements, and its last expression.
    fn free(&mut self) -> (Vec<Node>, Option<String>) {
        let returns = !self.one_in(5);
        self.frames.push(Frame::new(if returns {
            FrameKind::Function
        } else {
            FrameKind::Procedure
        }));
        let mark = self.scope.enter(false);
        self.fuel = self.random.usize(3..=8);
        let mut body = self.parameters();
        while self.fuel > 0 {
            body.extend(self.statement());
        }
        body.extend(self.close_messages());
        // Nothing communicates from here on, so the ranks may leave at different points.
        self.frames[0].is_silent = true;
        self.fuel = self.random.usize(1..3);
        while self.fuel > 0 {
            body.extend(self.statement());
        }
        let locals = self.scope.declared_since(mark);
        body.extend(self.observe(&locals));
        (body, returns.then(|| self.result()))
    }

    fn result(&mut self) -> String {
        let Some(value) = self.one_in(3).then(|| self.unlocked_value()).flatten() else {
            return "Ok(acc)".to_owned();
        };
        self.any([
            format!("Ok(acc + bits({value}))"),
            format!("if me == 0 {{ Ok(acc) }} else {{ Ok(acc + bits({value})) }}"),
            format!("match k % 2 {{ 0 => Err(acc + bits({value})), _ => Ok(acc) }}"),
            format!("loop {{ break Ok(acc + bits({value})); }}"),
            format!("return Ok(acc + bits({value}));"),
        ])
    }

    fn statement(&mut self) -> Vec<Node> {
        self.fuel = self.fuel.saturating_sub(1);
        let communicating = if self.frame().is_silent {
            &[]
        } else {
            COMMUNICATING
        };
        let productions: Vec<_> = LOCAL
            .iter()
            .chain(communicating)
            .map(|&(w, p)| (p, w))
            .collect();
        loop {
            // A declaration is always possible, so this ends.
            let production = self.weighted(&productions).expect("there are productions");
            if let Some(nodes) = self.attempt(production) {
                self.scope.end_statement();
                return nodes;
            }
        }
    }

    /// Runs `production`, and undoes it if it gives up.
    fn attempt<T>(&mut self, production: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let before = self.clone();
        let result = production(self);
        if result.is_none() {
            let random = self.random.clone();
            *self = Self { random, ..before };
        }
        result
    }

    /// Chooses a variable that may be used now, without using it yet.
    fn find(&mut self, mode: Mode, suits: impl Fn(&Var) -> bool) -> Option<Id> {
        let usable = self.scope.usable(mode);
        let candidates: Vec<_> = usable
            .filter(|&(id, _)| suits(self.scope.get(id)))
            .collect();
        self.weighted(&candidates)
    }

    /// Chooses a variable, and uses it in the current statement.
    fn take(&mut self, mode: Mode, suits: impl Fn(&Var) -> bool) -> Option<Var> {
        let id = self.find(mode, suits)?;
        Some(self.scope.access(id, mode))
    }

    fn weighted<T: Copy>(&mut self, choices: &[(T, usize)]) -> Option<T> {
        let total: usize = choices.iter().map(|(_, weight)| weight).sum();
        let mut left = self.random.usize(..total.max(1));
        let chosen = choices.iter().find(|&&(_, weight)| {
            let is_chosen = left < weight;
            left = left.saturating_sub(weight);
            is_chosen
        });
        chosen.map(|&(choice, _)| choice)
    }

    fn any<T, const N: usize>(&mut self, choices: [T; N]) -> T {
        self.random.choice(choices).expect("there are choices")
    }

    fn one_in(&mut self, chances: usize) -> bool {
        self.random.usize(..chances) == 0
    }

    fn below(&mut self, bound: usize) -> usize {
        self.random.usize(..bound)
    }

    fn unique(&mut self) -> usize {
        self.counter += 1;
        self.counter
    }

    fn name(&mut self, stem: &str) -> String {
        format!("{stem}{}", self.unique())
    }

    fn group(&mut self) -> Group {
        Group(self.unique())
    }
}

fn line(text: impl Into<String>) -> Statements {
    Some(vec![Node::line(text)])
}

fn grouped(group: Group, mut nodes: Vec<Node>) -> Vec<Node> {
    for node in &mut nodes {
        node.group = Some(group);
    }
    nodes
}

/// A statement for each line of `text`.
fn lines(text: impl AsRef<str>) -> Vec<Node> {
    let lines = text.as_ref().lines().map(str::trim);
    lines.filter(|it| !it.is_empty()).map(Node::line).collect()
}
