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

    /// Whether this word occurs in it.
    pub(crate) fn mentions(&self, word: &str) -> bool {
        let mut text = String::new();
        self.print(0, &mut text);
        text.split(is_gap).any(|it| it == word)
    }

    /// Gives each of two variables the other's name.
    pub(crate) fn exchange(&mut self, x: &str, y: &str) {
        let exchanged = |text: &str| {
            let text = replace_word(&replace_word(text, x, "SPARE"), y, x);
            replace_word(&text, "SPARE", y)
        };
        for (head, body) in &mut self.blocks {
            *head = exchanged(head);
            body.iter_mut().for_each(|node| node.exchange(x, y));
        }
        self.last = exchanged(&self.last);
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
    /// Is declared beside the program, with the attribute on its whole `impl`.
    Mesh,
}

/// The fields of [`Receiver::Mesh`], and its index methods. `behind` changes what `near` returns.
const MESH: &str = "struct Mesh { width: usize, behind: usize, cur: Vec<f64>, next: Vec<f64> }";
const MESH_METHODS: &str = "\
fn idx(&self, i: usize, j: usize) -> usize { i * self.width + j }
fn near(&self, i: usize, j: usize) -> usize { self.idx(i.saturating_sub(self.behind), j) }
fn flipped(&self, i: usize, j: usize) -> usize { let last = self.cur.len() - 1; last - self.idx(i, j) }";

/// How `entry` calls the program.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Call {
    #[default]
    Once,
    /// So that anything remembered from the first call can be stale in the second.
    Twice,
    /// Under `catch_unwind`.
    Caught,
}

/// What surrounds the function.
#[derive(Clone, Debug, Default)]
pub(crate) struct Setting {
    /// Items of its module.
    pub(crate) items: Vec<String>,
    /// Functions and `impl`s that are annotated too, and their structs.
    pub(crate) helpers: Vec<Node>,
    /// Whether one attribute covers them and the function. Otherwise each has its own.
    pub(crate) is_module: bool,
    /// If a macro writes the function: a variable, and the name that the macro's caller gives it.
    pub(crate) disguise: Option<(&'static str, &'static str)>,
    pub(crate) call: Call,
}

const DOUBLE: &str = "&mut Double::new(w.me, 1, w.m, w.n)";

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
    ("ta", "&mut Vec<Vec<f64>>", "&mut nested(w.me, 1, w.m, w.n)"),
    ("tb", "&mut Vec<Vec<f64>>", "&mut nested(w.me, 2, w.m, w.n)"),
    ("fa", "&mut Array2<f64>", "&mut array(w.me, 1, w.m, w.n)"),
    ("fb", "&mut Array2<f64>", "&mut array(w.me, 2, w.m, w.n)"),
    (
        "matrix",
        "&mut Sparse",
        "w.matrix.get_or_insert_with(|| Sparse::new(w.me, w.m, w.n))",
    ),
    ("byfield", "&mut Double<usize>", DOUBLE),
    ("bycell", "&mut Double<ByCell>", DOUBLE),
    ("byatomic", "&mut Double<ByAtomic>", DOUBLE),
    ("bycalls", "&mut Double<Calls>", DOUBLE),
    ("ring", "Ring", "Ring(w.edge[..4].to_vec())"),
    ("talker", "Talker<'_>", "Talker(w.comm, 99)"),
    ("mutex", "&Mutex<Vec<f64>>", "&Mutex::new(w.edge.clone())"),
    ("dial", "&Dial", "&Dial::default()"),
];

/// One function, valid with and without the attribute.
#[derive(Clone, Debug)]
pub struct Program {
    /// The seed that it came from, which also decides its edition and its inputs.
    pub seed: u64,
    /// What it is meant to try.
    pub theme: &'static str,
    pub(crate) setting: Setting,
    pub(crate) options: &'static str,
    pub(crate) receiver: Option<Receiver>,
    pub(crate) body: Vec<Node>,
    /// Its last expression. With none it returns `()`, and `acc` is a parameter.
    pub(crate) result: Option<String>,
}

impl Program {
    pub(crate) fn catches(&self) -> bool {
        self.setting.call == Call::Caught
    }

    /// The items of a program that is not a method, and its path.
    fn with_helpers(&self, attribute: &str, function: &str) -> (String, &'static str) {
        let mut helpers = String::new();
        for helper in &self.setting.helpers {
            if !self.setting.is_module && !helper.blocks.is_empty() {
                let _ = writeln!(helpers, "{attribute}");
            }
            helper.print(0, &mut helpers);
        }
        if self.setting.is_module {
            let items = format!("use super::*;\n{helpers}pub {function}");
            (
                format!("{attribute}\nmod solver {{\n{items}\n}}"),
                "solver::program",
            )
        } else {
            (format!("{helpers}{attribute}\n{function}"), "program")
        }
    }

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
                Receiver::Mesh => {
                    "&mut Mesh { width: w.n, behind: 0, cur: w.u.clone(), next: w.v.clone() }"
                }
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
        let function = format!("{signature} {{\n{body}}}");
        let method_of = |ty| {
            let head = format!("trait Run {{ {signature}; }}\nimpl Run for {ty}");
            (
                format!("{head} {{\n{attribute}\n{function}\n}}"),
                "Run::program",
            )
        };
        let (mut item, path) = match self.receiver {
            None => self.with_helpers(&attribute, &function),
            Some(Receiver::Solver) => method_of("Solver<'_>"),
            Some(Receiver::Wrapped) => method_of("Wrapped"),
            Some(Receiver::Mesh) => (
                format!("{MESH}\n{attribute}\nimpl Mesh {{\n{MESH_METHODS}\n{function}\n}}"),
                "Mesh::program",
            ),
        };
        if let Some((variable, name)) = self.setting.disguise {
            let rule = replace_word(&item, variable, "$name");
            item =
                format!("macro_rules! make {{ ($name:ident) => {{\n{rule}\n}} }}\nmake!({name});");
        }
        let call = format!("{path}({}){ending}", arguments.join(", "));
        let call = match self.setting.call {
            Call::Once => call,
            Call::Twice => format!("let first: Outcome = {{ {call} }}; w.acc += first?; {call}"),
            Call::Caught => format!("caught(w, |w| {{ {call} }})"),
        };
        let items: String = self
            .setting
            .items
            .iter()
            .map(|it| it.clone() + "\n")
            .collect();
        format!(
            "use mdmp_differential::support::*;\n{items}{item}\n\
             pub fn entry(w: &mut World<'_>) -> Outcome {{ {call} }}\n"
        )
    }
}

fn is_gap(c: char) -> bool {
    !c.is_alphanumeric() && c != '_'
}

fn replace_word(text: &str, word: &str, replacement: &str) -> String {
    let replace = |piece: &str| match piece.strip_prefix(word) {
        // Before a parenthesis it is a method.
        Some(rest) if rest.chars().all(is_gap) && rest != "(" => format!("{replacement}{rest}"),
        _ => piece.to_owned(),
    };
    text.split_inclusive(is_gap).map(replace).collect()
}
