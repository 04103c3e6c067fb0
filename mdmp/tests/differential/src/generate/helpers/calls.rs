//! Writes a helper or a method for some phases, and its call.

use super::{Context, Held, Hold, Output, Phase};
use crate::generate::{Generator, lines};
use crate::program::Node;

/// What a helper takes if it mentions the name: its type, and how the program lends it.
const PASSED_ON: &[(&str, &str, &str)] = &[
    ("comm", "&Comm", ""),
    ("plan", "&mdmp::Pattern<f64>", "&"),
    ("log", "&Log", "&"),
    ("acc", "&mut u64", "&mut "),
    ("m", "usize", ""),
    ("n", "usize", ""),
    ("k", "usize", ""),
    ("me", "usize", ""),
    ("left", "usize", ""),
    ("right", "usize", ""),
];

/// One more parameter: generics, its declaration, an argument, and a statement that uses it.
const EXTRAS: &[[&str; 4]] = &[
    ["", "_guard: Note<'_>", "log.note(0)", ""],
    ["", "_: Note<'_>", "log.note(0)", ""],
    ["", "guard: Note<'_>", "log.note(0)", "drop(guard);"],
    [
        "",
        "x: usize",
        "log.note(0).pass(n)",
        "*acc += x as u64 + log.open();",
    ],
    ["", "mut x: usize", "n", "x += 1; *acc += x as u64;"],
    [
        "<T>",
        "_x: T",
        "log.note(0)",
        "*acc += size_of::<T>() as u64;",
    ],
    [
        "<T: Into<f64>>",
        "x: T",
        "0.1_f32",
        "*acc += bits(x.into());",
    ],
    [
        "<const C: usize>",
        "_x: [u8; C]",
        "[0; 3]",
        "*acc += C as u64;",
    ],
    [
        "",
        "f: impl Fn(usize) -> usize",
        "|x| x + n",
        "*acc += f(m) as u64;",
    ],
];

/// Names that a helper may exchange, so that they mean something else than in its caller.
const NAMES: [&str; 10] = ["a", "b", "s", "m", "n", "left", "right", "i", "c", "sum"];

impl Generator {
    /// `may_leave` allows a `?` after the call. What reads its result may go into `later`.
    pub(super) fn call(
        &mut self,
        caller: &Context,
        phases: &[Phase],
        may_leave: bool,
        later: &mut Vec<Node>,
    ) -> Vec<Node> {
        let (callee, acc) = (self.callee(caller, phases), caller.acc());
        let (call, result) = (self.define(caller, &callee, phases), self.name("result"));
        let statement = match callee.output {
            Output::Outcome if may_leave && caller.output == Output::Outcome => self.any([
                format!("{call}?;"),
                format!("let {result} = {call}?; {acc} += {result} % 8;"),
            ]),
            Output::Nothing => format!("{call};"),
            _ if self.one_in(6) => format!("let _ = {call};"),
            output => {
                later.extend(lines(if output == Output::Reduction {
                    format!("{acc} += bits({result});")
                } else {
                    format!("{acc} += u64::from({result}.is_ok());")
                }));
                return lines(format!("let {result} = {call};"));
            }
        };
        if Phase::are_paired(phases) && self.one_in(5) {
            let head = self.any(["if k % 2 == 0", "for _ in 0..2", ""]);
            return vec![Node::block(head, lines(statement))];
        }
        lines(statement)
    }

    fn callee(&mut self, caller: &Context, phases: &[Phase]) -> Context {
        let hold = |grids: &[usize]| {
            let is_written = |&grid| phases.iter().any(|it| it.writes(grid));
            if grids.iter().any(is_written) {
                Hold::Unique
            } else {
                Hold::Shared
            }
        };
        let mut callee = Context {
            depth: caller.depth + 1,
            grids: [("a", 0), ("b", 1)].map(|(name, grid)| Held(name.to_owned(), hold(&[grid]))),
            holder: None,
            output: self.any([
                Output::Nothing,
                Output::Nothing,
                Output::Reduction,
                Output::Outcome,
            ]),
            ..*caller
        };
        if caller.holder.is_some() && !self.one_in(4) {
            let name = self.any(["self", "self", "s"]);
            callee.hold_in(Held(name.to_owned(), hold(&[0, 1])));
        } else if !phases.iter().any(|it| it.needs_container()) {
            callee.has_slices |= self.one_in(if caller.is_managed { 10 } else { 2 });
        }
        callee
    }

    /// Adds the function to the program, and returns its call.
    fn define(&mut self, caller: &Context, callee: &Context, phases: &[Phase]) -> String {
        let name = self.name("helper");
        let recurs = Phase::are_paired(phases) && self.one_in(10);
        let [generics, parameter, argument, usage] = if recurs {
            ["", "depth: usize", "1", ""]
        } else if self.one_in(3) {
            EXTRAS[self.below(EXTRAS.len())]
        } else {
            [""; 4]
        };
        let mut body = self.sequence(callee, phases);
        let at = self.below(body.len() + 1);
        body.splice(at..at, lines(usage));
        let (output, tail) = match callee.output {
            Output::Nothing => ("", String::new()),
            Output::Outcome => (" -> Outcome", "Ok(3)".to_owned()),
            Output::Reduction => {
                let reduce = self.any([
                    "let mut sum = part;\nallreduce!(comm, &mut sum, op = Sum);",
                    "let mut sum = 0.0_f64;\nallreduce!(comm, &part, &mut sum, op = Sum);",
                ]);
                let (grid, tail) = (&callee.grids[0].0, self.any(["sum", "sum", "sum.sqrt()"]));
                let part = format!("let part: f64 = {grid}[2 * n].abs();");
                body.extend(lines(format!("{part}\n{reduce}")));
                (" -> f64", tail.to_owned())
            }
        };

        // Each parameter's declaration, its argument, and its argument in a recursive call.
        let mut list = self.grid_parameters(caller, callee, &body);
        for &(name, ty, borrow) in PASSED_ON {
            if body.iter().any(|node| node.mentions(name)) {
                let borrow = if caller.depth == 0 { borrow } else { "" };
                list.push([
                    format!("{name}: {ty}"),
                    format!("{borrow}{name}"),
                    name.to_owned(),
                ]);
            }
        }
        if !parameter.is_empty() {
            list.push([parameter, argument, "depth - 1"].map(str::to_owned));
        }
        self.random.shuffle(&mut list);
        let [mut parameters, arguments, again] = [0, 1, 2].map(|column| {
            let entries: Vec<_> = list.iter().map(|it| &*it[column]).collect();
            entries.join(", ")
        });
        let (mut receiver, mut own) = (String::new(), "");
        if let (Some(outer), Some(inner)) = (&caller.holder, &callee.holder)
            && inner.0 == "self"
        {
            parameters = format!("{}self, {parameters}", reference(inner.1));
            (receiver, own) = (format!("{}.", outer.0), "self.");
        }
        if recurs {
            let call = format!("if depth > 0 {{ let _ = {own}{name}({again}); }}");
            body.insert(self.any([0, body.len()]), Node::line(call));
        }
        body.extend(lines(tail));
        let mut item = Node::block(format!("fn {name}{generics}({parameters}){output}"), body);
        for _ in 0..self.below(4) {
            item.exchange(self.any(NAMES), self.any(NAMES));
        }
        if !own.is_empty() {
            item = Node::block("impl Grids", vec![item]);
        }
        self.setting.helpers.push(item);
        format!("{receiver}{name}({arguments})")
    }

    fn grid_parameters(
        &mut self,
        caller: &Context,
        callee: &Context,
        body: &[Node],
    ) -> Vec<[String; 3]> {
        let (pairs, ty) = match (&caller.holder, &callee.holder) {
            (Some(outer), Some(inner)) => (vec![(outer, inner)], "Grids".to_owned()),
            _ => (
                caller.grids.iter().zip(&callee.grids).collect(),
                callee.ty(),
            ),
        };
        let mut list = Vec::new();
        for (outer, Held(name, hold)) in pairs {
            if name != "self" && body.iter().any(|node| node.mentions(name)) {
                let borrow = reference(*hold);
                // A `Managed` array does not coerce to a slice.
                let argument = if callee.has_slices && (caller.is_managed || self.one_in(4)) {
                    format!("{borrow}{}[..]", outer.0)
                } else {
                    self.lent(outer, *hold)
                };
                list.push([format!("{name}: {borrow}{ty}"), argument, name.clone()]);
            }
        }
        list
    }
}

fn reference(hold: Hold) -> &'static str {
    if hold == Hold::Shared { "&" } else { "&mut " }
}
