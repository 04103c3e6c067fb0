//! What a function does, as far as its syntax tells. It decides nothing and cannot fail.
//!
//! One walk numbers everything that happens, in the order of evaluation. A statement is then a
//! range of those positions, and a question about it is a binary search, so the cost of the
//! analysis does not grow with the depth of nesting.

mod alias;
mod bindings;
mod calls;
mod class;
mod directive;
mod expr;
mod guards;
mod loops;
mod methods;
mod opaque;
mod path;
mod term;
mod tree;
mod walk;

use std::collections::BTreeMap;
use std::ops::Range;

use proc_macro2::Span;
use syn::Ident;

pub use alias::{Borrowers, Link, Loan, Reach};
pub use class::{Class, Kind};
pub use directive::{Claim, Mobility, Transfer};
pub use guards::{Condition, Guard};
pub use path::{Cut, Path, Step, Style, Subscript};
pub use term::{Definition, Operator, Term};
pub use tree::{Anchor, Block, Counter, Loop, LoopStyle, Shape, Stmt, Tail};
pub use walk::analyze;

/// A moment in the function, in the order of evaluation.
pub type Pos = usize;
pub type LocalId = usize;
pub type TransferId = usize;

#[derive(Default)]
pub struct Facts {
    pub locals: Vec<Local>,
    pub transfers: Vec<Transfer>,
    pub conditions: Vec<Condition>,
    /// Every use of a local, by position.
    pub accesses: Vec<Access>,
    /// Calls of unknown cost and effect.
    pub calls: Vec<Event<()>>,
    pub loops: Vec<Event<()>>,
    pub directives: Vec<Event<()>>,
    pub fences: Vec<Event<Fence>>,
    pub exits: Vec<Event<Exit>>,
    /// `assert!`, `panic!` and their kin.
    pub panics: Vec<Event<()>>,
    /// Items declared in the body, which may change what a name means.
    pub items: Vec<Event<()>>,
    /// The places that directives use as a communicator or a plan.
    pub subjects: Vec<Path>,
    /// The locals of each name, in the order of their declarations.
    by_name: BTreeMap<String, Vec<LocalId>>,
}

pub struct Local {
    pub ident: Ident,
    pub name: String,
    pub class: Class,
    pub declared: Pos,
    /// Where its scope ends.
    pub expires: Pos,
    pub origin: Origin,
    pub is_mut: bool,
    /// How its value is computed, if it never changes and the computation can be repeated.
    pub definition: Option<Definition>,
    /// Indices into [`Facts::accesses`].
    accesses: Vec<usize>,
    /// What it may borrow from.
    borrows: Vec<Loan>,
    /// What may borrow from it, by position.
    lends: Vec<Loan>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Parameter,
    ClosureParameter,
    /// `let x = 0;`, the way that a token starts.
    Literal,
    /// `let x;`
    Deferred,
    /// A `&mut` that a `for` loop takes out of a container, and that may outlive its iteration.
    Item,
    Other,
}

pub struct Access {
    pub at: Pos,
    pub span: Span,
    pub path: Path,
    pub mode: Mode,
    /// The mode was guessed from the name of a method, which holds only for containers.
    pub by_name: bool,
    /// It is captured: it may happen later, or many times.
    pub in_closure: bool,
    /// It proves that the variable was still alive, unlike an assignment or `let _ = x`.
    pub needs_value: bool,
    /// The start of the innermost branch around it from which control may not return.
    pub dead_end: Pos,
    /// The directive that holds this as a buffer, or to report into.
    pub buffer_of: Option<TransferId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// `len()` and the like.
    Length,
    Read,
    /// By value: a copy, a move or a reborrow, depending on a type that may not be visible.
    Value,
    Write,
}

pub struct Event<T> {
    pub at: Pos,
    pub span: Span,
    pub what: T,
}

/// Something that no transfer moves past.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fence {
    /// It orders everything, by definition.
    Orders(String),
    /// It cannot be read.
    Opaque(String),
}

pub struct Exit {
    /// Where the function, closure, loop or block that it leaves begins.
    pub target: Pos,
    pub is_break: bool,
    /// `None` inside a macro's arguments, where it cannot be rewritten.
    pub anchor: Option<Anchor>,
}

/// The events that happen in `range`.
pub fn within<'a, T>(events: &'a [Event<T>], range: &Range<Pos>) -> &'a [Event<T>] {
    slice(events, range, |event| event.at)
}

fn slice<'a, T>(sorted: &'a [T], range: &Range<Pos>, at: impl Fn(&T) -> Pos) -> &'a [T] {
    let rest = &sorted[sorted.partition_point(|item| at(item) < range.start)..];
    &rest[..rest.partition_point(|item| at(item) < range.end)]
}

impl Facts {
    pub fn accesses_in(&self, range: &Range<Pos>) -> &[Access] {
        slice(&self.accesses, range, |access| access.at)
    }

    pub fn accesses_to(&self, local: LocalId, range: &Range<Pos>) -> impl Iterator<Item = &Access> {
        let all = &self.locals[local].accesses;
        let indices = slice(all, range, |&index| self.accesses[index].at);
        indices.iter().map(|&index| &self.accesses[index])
    }

    /// A variable of the same name as `local` that is declared in `range`. Hygiene is invisible to
    /// a macro, so any such declaration may hide a use of `local`.
    pub fn namesake(&self, local: LocalId, range: &Range<Pos>) -> Option<&Local> {
        let all = &self.by_name[&self.locals[local].name];
        let declared = slice(all, range, |&other| self.locals[other].declared);
        declared.first().map(|&other| &self.locals[other])
    }

    /// Whether `range` may take long: it holds a loop or a call.
    pub fn has_work(&self, range: &Range<Pos>) -> bool {
        !within(&self.calls, range).is_empty() || !within(&self.loops, range).is_empty()
    }

    pub fn has_directives(&self, range: &Range<Pos>) -> bool {
        !within(&self.directives, range).is_empty()
    }

    pub fn declares(&self, range: &Range<Pos>) -> bool {
        !slice(&self.locals, range, |local| local.declared).is_empty()
    }

    /// The transfers that are written in `range`.
    pub fn transfers_in(&self, range: &Range<Pos>) -> Range<TransferId> {
        let before = |at: Pos| self.transfers.partition_point(|it| it.range.end < at);
        before(range.start)..before(range.end)
    }

    /// Whether the name of `local` still means it at `at`.
    pub fn is_visible(&self, local: LocalId, at: Pos) -> bool {
        let (all, since) = (
            &self.by_name[&self.locals[local].name],
            self.locals[local].declared,
        );
        let later = slice(all, &(since + 1..at), |&other| self.locals[other].declared);
        since < at && later.iter().all(|&other| self.locals[other].expires < at)
    }

    /// Whether `path` names a number that nothing can change.
    pub fn is_constant(&self, path: &Path) -> bool {
        let local = &self.locals[path.root];
        let kind = local.class.kind;
        let is_fixed = kind == Kind::Shared || path.steps.is_empty() && kind != Kind::Unique;
        is_fixed && !local.is_mut && local.origin != Origin::Deferred
    }

    /// Something in `range` that may change the number at `path`, or else the length of the
    /// container there.
    pub fn changes(&self, path: &Path, is_number: bool, range: &Range<Pos>) -> Option<&Access> {
        let depth = path.steps.len();
        self.accesses_to(path.root, range).find(|access| {
            let is_above = access.path.steps.len() < depth;
            let writes = match access.mode {
                Mode::Write => true,
                Mode::Value => is_above || !is_number,
                Mode::Length | Mode::Read => is_above && access.by_name,
            };
            let is_inside = access.path.is_indexed() && !path.is_indexed() && !is_above;
            writes && !is_inside && !access.path.is_beside(path)
        })
    }

    /// The path as the user would write it, without its subscripts.
    pub fn describe(&self, path: &Path) -> String {
        let fields = path.fields().map(|member| match member {
            syn::Member::Named(name) => format!(".{name}"),
            syn::Member::Unnamed(index) => format!(".{}", index.index),
        });
        self.locals[path.root].ident.to_string() + &fields.collect::<String>()
    }
}
