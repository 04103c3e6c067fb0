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
mod formula;
mod guards;
mod hygiene;
mod items;
mod loops;
mod methods;
mod opaque;
mod path;
mod reader;
mod term;
mod tree;
mod walk;

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use proc_macro2::Span;
use syn::Ident;

use crate::splice::written_name;
use crate::syntax::Role;

pub use alias::{Borrowers, Link, Loan, Reach};
pub use class::{Class, Kind, is_assignment};
pub use directive::{Claim, Mobility, Transfer};
pub use formula::{Formulas, is_as_written, type_name};
pub use guards::{Condition, Guard, Guards};
pub use hygiene::Hygiene;
pub use methods::{Doubt, Method};
pub use path::{Cut, Path, Step, Style, Subscript};
pub use term::{Name, Operator, Question, Term};
pub use tree::{Anchor, Binding, Block, Header, Loop, LoopStyle, Shape, Stmt, Tail};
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
    /// What may run the program's own code even if every variable is of standard types.
    pub foreign: Vec<Event<()>>,
    /// The constants, and the values of formulas, that are used.
    pub unnamed: Vec<Event<Term>>,
    /// The names that are no variable's: those of functions, say.
    pub outer_names: Vec<Event<String>>,
    /// With whether its order is free.
    pub loops: Vec<Event<bool>>,
    pub directives: Vec<Event<()>>,
    pub fences: Vec<Event<Fence>>,
    pub exits: Vec<Event<Exit>>,
    /// `assert!`, `panic!` and their kin.
    pub panics: Vec<Event<()>>,
    /// Items declared in the body, which may change what a name means.
    pub items: Vec<Event<()>>,
    /// Calls that have been spliced. They never run, but a closure would capture what they name.
    pub unseen: Vec<Event<()>>,
    /// The places that directives use as a communicator or a plan.
    pub subjects: Vec<Path>,
    /// The places on which a method is taken for a length by its name alone.
    pub doubtful_lengths: Vec<(Path, Doubt)>,
    /// A name that may mean either of two variables. If there is one, no other fact is sure.
    pub ambiguity: Option<Ident>,
    /// From where on a variable may hold a transfer that no directive has started.
    first_token: Option<Pos>,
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
    /// How its value is computed, if it never changes.
    pub definition: Term,
    /// Where the innermost closure round its declaration begins.
    pub closure: Option<Pos>,
    /// The name of its type, or of what it refers to, if that is written.
    pub type_name: Option<Rc<str>>,
    /// Its type is written as a number's, or it is computed from such alone.
    pub is_primitive: bool,
    /// rustc may not know all of its type before it is used: `Vec::new()`.
    pub is_vague: bool,
    hygiene: Hygiene,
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
    /// It is an assignment, a `&mut` or a method such as `iter_mut`, and not just any method.
    pub surely_writes: bool,
    /// It is captured: it may happen later, or many times.
    pub in_closure: bool,
    /// It proves that the variable was still alive, unlike an assignment or `let _ = x`.
    pub needs_value: bool,
    /// The start of the innermost branch around it from which control may not return.
    pub dead_end: Pos,
    /// The directive that holds this as a buffer, or to report into.
    pub buffer_of: Option<TransferId>,
    pub purpose: Purpose,
    /// The conditions under which it happens, innermost first.
    pub when: Option<Rc<When>>,
    pub heirs: Option<Heirs>,
}

/// What an access is for, where that says more than its mode.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Any,
    /// Arithmetic, a subscript or a count. So it is no `&mut`, and nothing is written through it.
    Operand,
    /// The same of what it points to, so it may itself be a `&mut`.
    Pointee,
    /// It has a method called that takes no element, such as `reserve`.
    Capacity,
    /// It is one side of `a[i] = b[j]`.
    Assigned,
    /// It is one side of `copy_from_slice` or `assign`.
    Copy,
    /// Its items are taken, so its length stays as it is.
    Items,
    /// A formula borrows it. What that reads of it has accesses of its own.
    Formula,
}

pub struct When {
    pub at: Pos,
    pub condition: Term,
    pub outer: Option<Rc<When>>,
}

/// The variables through which alone a borrow's elements are reached: `row` in
/// `let row = &u[i]`, or the items of a loop.
#[derive(Clone)]
pub struct Heirs {
    pub locals: Range<LocalId>,
    /// What must hold at run time for that to be so.
    pub condition: Term,
}

impl Access {
    /// Whether it may change or move its place, or lend it out for that.
    pub fn may_write(&self) -> bool {
        self.mode == Mode::Write
            || self.mode == Mode::Value && matches!(self.purpose, Purpose::Any | Purpose::Items)
    }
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

    pub fn accesses_to(
        &self,
        local: LocalId,
        range: &Range<Pos>,
    ) -> impl Iterator<Item = &Access> + use<'_> {
        let all = &self.locals[local].accesses;
        let indices = slice(all, range, |&index| self.accesses[index].at);
        indices.iter().map(|&index| &self.accesses[index])
    }

    /// A variable of the same name as `local` that is declared in `range`. Hygiene is invisible to
    /// a macro, so any such declaration may hide a use of `local`.
    pub fn namesake(&self, local: LocalId, range: &Range<Pos>) -> Option<&Local> {
        self.declared_as(&self.locals[local].name, range)
    }

    /// A variable of this name that is declared in `range`.
    pub fn declared_as(&self, name: &str, range: &Range<Pos>) -> Option<&Local> {
        let all = self.by_name.get(name)?;
        let declared = slice(all, range, |&other| self.locals[other].declared);
        declared.first().map(|&other| &self.locals[other])
    }

    /// Whether `range` may take long: it holds a loop or a call.
    pub fn has_work(&self, range: &Range<Pos>) -> bool {
        !within(&self.calls, range).is_empty() || !within(&self.loops, range).is_empty()
    }

    /// The first loop in `range`, or else the first call.
    pub fn first_work(&self, range: &Range<Pos>) -> Option<Span> {
        let call = || within(&self.calls, range).first().map(|it| it.span);
        within(&self.loops, range)
            .first()
            .map(|it| it.span)
            .or_else(call)
    }

    /// Whether a variable may hold a token at `at`, such as a plan's `start` gives.
    pub fn may_hold_token(&self, at: Pos) -> bool {
        self.first_token.is_some_and(|it| it < at)
    }

    /// Whether `range` holds a loop whose order is free.
    pub fn has_any_order(&self, range: &Range<Pos>) -> bool {
        within(&self.loops, range).iter().any(|it| it.what)
    }

    /// Whether rustc may not know all of the type of `local` at `at`.
    pub fn is_vague(&self, local: LocalId, at: Pos) -> bool {
        let mut uses = self.accesses_to(local, &(0..at));
        self.locals[local].is_vague
            && uses.all(|it| {
                it.buffer_of.is_some() || it.mode == Mode::Length || it.purpose == Purpose::Capacity
            })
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

    /// The communicator or the plan of a transfer, if that is a place.
    pub fn subject_of(&self, id: TransferId) -> Option<&Path> {
        let transfer = &self.transfers[id];
        let at = transfer.subject_at?;
        self.accesses_in(&(at..at + 1)).first().map(|it| &it.path)
    }

    /// Whether a write may change the length of the container that it is to.
    pub fn may_resize(&self, access: &Access) -> bool {
        let keeps_length = match access.buffer_of {
            Some(id) => self.transfers[id]
                .claims
                .iter()
                .all(|it| it.role != Role::Resized),
            None => matches!(access.purpose, Purpose::Copy | Purpose::Items),
        };
        !keeps_length && !access.path.is_indexed()
    }

    /// The place that `access` writes. A write through heirs lies further in, though no path shows where.
    pub fn deepest(&self, access: &Access) -> Path {
        let mut path = access.path.clone();
        let heirs = access.heirs.iter().flat_map(|it| it.locals.clone());
        let mut uses = heirs.flat_map(|heir| self.accesses_to(heir, &(0..Pos::MAX)));
        if access.heirs.is_some() && uses.all(|it| !it.may_write() || !self.may_resize(it)) {
            let inside = Subscript {
                style: Style::Flat,
                cuts: vec![Cut::At(Term::Unknown)],
            };
            let levels = 1 + usize::from(access.purpose == Purpose::Items && !path.is_indexed());
            path.steps.extend(vec![Step::Index(inside); levels]);
        }
        path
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
        written_name(&self.locals[path.root].ident.to_string()).to_owned()
            + &fields.collect::<String>()
    }
}
