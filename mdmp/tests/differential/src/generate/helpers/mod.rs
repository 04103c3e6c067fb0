//! Templates that spread the phases of a time step over several functions.
//!
//! The functions share one annotated module, where they are spliced into each other, or each has an
//! attribute of its own, and a `Managed` carries the transfers from one to the next.

mod calls;
mod phases;

use self::phases::Phase;
use super::{Generator, lines};
use crate::program::Node;

/// How a function has a value.
#[derive(Clone, Copy, PartialEq)]
enum Hold {
    Owned,
    Unique,
    Shared,
}

/// A variable or a field.
#[derive(Clone)]
struct Held(String, Hold);

impl Held {
    fn place(&self) -> String {
        let star = if self.1 == Hold::Owned { "" } else { "*" };
        format!("{star}{}", self.0)
    }
}

/// The function that is being written.
#[derive(Clone)]
struct Context {
    /// How many calls lie between the program and it.
    depth: usize,
    grids: [Held; 2],
    /// The struct whose fields the grids are.
    holder: Option<Held>,
    /// The container, which may be wrapped in a `Managed`.
    container: &'static str,
    is_managed: bool,
    /// Whether it sees the grids only as slices.
    has_slices: bool,
    output: Output,
}

#[derive(Clone, Copy, PartialEq)]
enum Output {
    Nothing,
    Reduction,
    Outcome,
}

impl Context {
    fn ty(&self) -> String {
        match (self.has_slices, self.is_managed) {
            (true, _) => "[f64]".to_owned(),
            (_, true) => format!("Managed<{}>", self.container),
            _ => self.container.to_owned(),
        }
    }

    /// A new grid.
    fn fresh(&self, salt: usize) -> String {
        let numbers = format!("numbers(me, {salt}, m * n)");
        let value = match self.container {
            VECTOR => numbers,
            other => format!("<{other}>::try_from({numbers}).unwrap()"),
        };
        if self.is_managed {
            format!("Managed::new({value})")
        } else {
            value
        }
    }

    fn acc(&self) -> &'static str {
        if self.depth == 0 { "acc" } else { "*acc" }
    }

    fn hold_in(&mut self, holder: Held) {
        self.grids = ["cur", "next"].map(|it| Held(format!("{}.{it}", holder.0), Hold::Owned));
        self.holder = Some(holder);
    }
}

const VECTOR: &str = "Vec<f64>";
const ARRAY: &str = "[f64; 48]";

impl Generator {
    pub(super) fn spliced_helpers(&mut self) -> Vec<Node> {
        self.setting.is_module = true;
        self.spread(false)
    }

    pub(super) fn managed_helpers(&mut self) -> Vec<Node> {
        self.setting.is_module = self.one_in(4);
        self.spread(true)
    }

    fn spread(&mut self, is_managed: bool) -> Vec<Node> {
        let mut context = Context {
            depth: 0,
            grids: ["a", "b"].map(|it| Held(it.to_owned(), Hold::Owned)),
            holder: None,
            container: self.any([VECTOR, VECTOR, VECTOR, VECTOR, "Box<[f64]>", ARRAY]),
            is_managed,
            has_slices: false,
            output: Output::Outcome,
        };
        let (ty, a, b) = (context.ty(), context.fresh(1), context.fresh(2));
        let mut nodes = Vec::new();
        if context.container == ARRAY {
            nodes.extend(lines("let _ = (m, n);\nlet (m, n) = (8_usize, 6_usize);"));
        }
        nodes.extend(lines(if self.one_in(2) {
            let definition = format!("struct Grids {{ cur: {ty}, next: {ty} }}");
            self.setting.helpers.push(Node::line(definition));
            context.hold_in(Held("s".to_owned(), Hold::Owned));
            format!("let mut s = Grids {{ cur: {a}, next: {b} }};")
        } else {
            let ty = self.any([String::new(), format!(": {ty}")]);
            format!("let mut a{ty} = {a};\nlet mut b{ty} = {b};")
        }));

        let phases = self.phases();
        let mut body = self.sequence(&context, &phases);
        if self.one_in(2) {
            body = vec![Node::block("for _ in 0..2", body)];
        }
        let mentions = |name| body.iter().any(|node| node.mentions(name));
        let (has_plan, has_log) = (mentions("plan"), mentions("log"));
        nodes.extend(has_plan.then(|| Node::line("let plan = pattern(comm, m, n);")));
        nodes.extend(has_log.then(|| Node::line("let log = Log::default();")));
        nodes.extend(body);
        nodes.extend(has_log.then(|| Node::line("acc += log.digest();")));
        for (weight, Held(grid, _)) in (1..).zip(&context.grids) {
            // A grid that is not read is dropped with its transfers pending.
            if !self.one_in(8) {
                nodes.extend(lines(format!("acc += {weight} * hash(&{grid}[..]);")));
            }
        }
        nodes
    }

    /// The rest of a function: `phases`, some runs of which go into helpers.
    fn sequence(&mut self, context: &Context, mut phases: &[Phase]) -> Vec<Node> {
        let (mut nodes, mut later) = (Vec::new(), Vec::new());
        while !phases.is_empty() {
            if Phase::are_paired(phases) && self.one_in(if context.depth == 0 { 30 } else { 8 }) {
                nodes.extend(self.early_exit(context));
            }
            if context.depth > 0 && self.one_in(8) {
                let (name, id) = (self.any(["_held", "_"]), self.unique());
                nodes.extend(lines(format!("let {name} = log.note({id});")));
            }
            let is_call = self.below(8) < [6, 2, 2, 0][context.depth];
            let longest = if is_call { phases.len().min(4) } else { 1 };
            let (now, rest) = phases.split_at(1 + self.below(longest));
            nodes.extend(if is_call {
                self.call(context, now, Phase::are_paired(rest), &mut later)
            } else {
                self.phase(context, now[0])
            });
            phases = rest;
        }
        [nodes, later].concat()
    }

    fn early_exit(&mut self, context: &Context) -> Vec<Node> {
        let test = format!("k % 3 == {}", self.below(3));
        lines(match context.output {
            Output::Nothing => format!("if {test} {{ return; }}"),
            Output::Reduction => format!("if {test} {{ return 0.5; }}"),
            Output::Outcome => self.any([
                format!("unless({test}, {})?;", context.acc()),
                format!("if {test} {{ return Ok({}); }}", context.acc()),
                format!("leave_if!({test}, {});", context.acc()),
            ]),
        })
    }

    /// An argument of type `&mut _` or `&_`.
    fn lent(&mut self, held: &Held, hold: Hold) -> String {
        match hold {
            _ if held.1 != Hold::Owned && !self.one_in(4) => held.0.clone(),
            Hold::Shared => format!("&{}", held.place()),
            _ => format!("&mut {}", held.place()),
        }
    }
}
