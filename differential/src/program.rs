//! A generated program: a tree of source lines that can be pruned and printed.

use std::fmt::Write;

/// Which of a program's two forms to print. Their line numbers agree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Variant {
    /// Without the attribute.
    Plain,
    /// With it.
    Annotated,
}

/// Ties together statements that are valid only as a whole, such as a send and its receive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Group(pub(crate) usize);

/// A statement: its blocks, each after its opening line, and then its last line.
#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub(crate) blocks: Vec<(String, Vec<Node>)>,
    pub(crate) last: String,
    pub(crate) group: Option<Group>,
}

impl Node {
    pub(crate) fn line(text: impl Into<String>) -> Self {
        Self::blocks(Vec::new(), text)
    }

    pub(crate) fn block(head: impl AsRef<str>, body: Vec<Self>) -> Self {
        let head = format!("{} {{", head.as_ref());
        Self::blocks(vec![(head.trim_start().to_owned(), body)], "}")
    }

    pub(crate) fn blocks(blocks: Vec<(String, Vec<Self>)>, last: impl Into<String>) -> Self {
        Self {
            blocks,
            last: last.into(),
            group: None,
        }
    }

    fn print(&self, depth: usize, out: &mut String) {
        let indent = "    ".repeat(depth);
        for (head, body) in &self.blocks {
            let _ = writeln!(out, "{indent}{head}");
            body.iter().for_each(|node| node.print(depth + 1, out));
        }
        let _ = writeln!(out, "{indent}{}", self.last);
    }
}

/// The type whose method a program is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Receiver {
    /// Has its own fields, and holds the communicator.
    Solver,
    /// Reaches its fields through `Deref`.
    Wrapped,
}

/// The parameters that a program may mention: name, type, and the argument from a `World`.
const PARAMETERS: &[(&str, &str, &str)] = &[
    ("comm", "&Comm", "w.comm"),
    ("m", "usize", "w.m"),
    ("n", "usize", "w.n"),
    ("k", "usize", "w.k"),
    ("me", "usize", "w.me"),
    ("size", "usize", "w.size"),
    ("left", "usize", "w.left"),
    ("right", "usize", "w.right"),
    ("up", "Option<usize>", "w.up"),
    ("down", "Option<usize>", "w.down"),
    ("u", "&mut Vec<f64>", "&mut w.u"),
    ("v", "&mut Vec<f64>", "&mut w.v"),
    ("flat", "&mut [f64]", "&mut w.flat"),
    ("edge", "&mut [f64]", "&mut w.edge"),
    ("total", "&mut f64", "&mut w.total"),
    ("table", "&mut [Vec<f64>]", "&mut w.table"),
    ("field", "&mut Array2<f64>", "&mut w.field"),
    ("state", "&mut Fields", "&mut w.state"),
    ("boxed", "&mut Box<Fields>", "&mut w.boxed"),
    ("wrapped", "&mut Wrapped", "&mut w.wrapped"),
    ("shared", "&RefCell<Vec<f64>>", "&w.shared"),
    ("link", "Link<'_>", "Link::new(w.comm)"),
];

/// One function, valid with and without the attribute.
#[derive(Clone, Debug)]
pub struct Program {
    /// The seed that it came from, which also decides its edition and its inputs.
    pub seed: u64,
    pub(crate) options: &'static str,
    pub(crate) receiver: Option<Receiver>,
    pub(crate) body: Vec<Node>,
    /// Its last expression. With none it returns `()`, and `acc` is a parameter.
    pub(crate) result: Option<String>,
}

impl Program {
    /// The program as a module whose `entry` the runner calls.
    pub fn source(&self, variant: Variant) -> String {
        let mut body = String::new();
        self.body.iter().for_each(|node| node.print(1, &mut body));
        let (body, output, ending) = match &self.result {
            Some(result) => (
                format!("    let mut acc = 0_u64;\n{body}    {result}\n"),
                " -> Outcome",
                "",
            ),
            None => (body.replace("acc", "*acc"), "", "; Ok(0)"),
        };

        let words: Vec<_> = body.split(|c: char| !c.is_alphanumeric()).collect();
        let (mut parameters, mut arguments) = (Vec::new(), Vec::new());
        if let Some(receiver) = self.receiver {
            parameters.push("&mut self".to_owned());
            arguments.push(match receiver {
                Receiver::Solver => "&mut w.solver",
                Receiver::Wrapped => "&mut w.receiver",
            });
        }
        for &(name, ty, argument) in PARAMETERS.iter().filter(|p| words.contains(&p.0)) {
            parameters.push(format!("{name}: {ty}"));
            arguments.push(argument);
        }
        if self.result.is_none() {
            parameters.push("acc: &mut u64".to_owned());
            arguments.push("&mut w.acc");
        }
        let signature = format!("fn program({}){output}", parameters.join(", "));
        let attribute = match variant {
            Variant::Plain => "// plain".to_owned(),
            Variant::Annotated => format!("#[mdmp::distributed{}]", self.options),
        };
        let function = format!("{attribute}\n{signature} {{\n{body}}}");
        let (item, path) = match self.receiver {
            None => (function, "program"),
            Some(receiver) => {
                let ty = match receiver {
                    Receiver::Solver => "Solver<'_>",
                    Receiver::Wrapped => "Wrapped",
                };
                let item =
                    format!("trait Run {{ {signature}; }}\nimpl Run for {ty} {{\n{function}\n}}");
                (item, "Run::program")
            }
        };
        let arguments = arguments.join(", ");
        format!(
            "use mdmp_differential::support::*;\n{item}\n\
             pub fn entry(w: &mut World<'_>) -> Outcome {{ {path}({arguments}){ending} }}\n"
        )
    }
}
