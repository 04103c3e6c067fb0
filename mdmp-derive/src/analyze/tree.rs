//! The function's statements, reduced to their control flow.

use std::ops::Range;

use proc_macro2::Span;

use super::{LocalId, Pos, Term, TransferId};

/// Names a node of the syntax tree by its address, so that expansion can find it again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Anchor {
    Block(usize),
    Stmt(usize),
    Expr(usize),
}

impl Anchor {
    pub fn block(block: &syn::Block) -> Self {
        Self::Block(std::ptr::from_ref(block).addr())
    }

    pub fn stmt(stmt: &syn::Stmt) -> Self {
        Self::Stmt(std::ptr::from_ref(stmt).addr())
    }

    pub fn expr(expr: &syn::Expr) -> Self {
        Self::Expr(std::ptr::from_ref(expr).addr())
    }
}

/// A block, or an expression that stands where one could: a match arm, an `else if`.
pub struct Block {
    pub anchor: Anchor,
    pub range: Range<Pos>,
    pub stmts: Vec<Stmt>,
    pub tail: Tail,
    pub end: Span,
    /// Where the innermost closure round it begins.
    pub closure: Option<Pos>,
    /// It is the body of the closure that `Comm::region` runs.
    pub is_region: bool,
    /// The `loop` or `while` inside an expression whose body this is.
    pub repeats: Option<(Anchor, Span)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tail {
    /// Statements can follow the last.
    Unit,
    /// The last is the block's value.
    Value,
    /// The last is the function's value, which a `let` of the return type can hold.
    Returned,
}

pub struct Stmt {
    pub anchor: Anchor,
    pub range: Range<Pos>,
    pub shape: Shape,
    /// Blocks inside its expressions. A transfer that starts in one ends there.
    pub regions: Vec<Block>,
    /// Control never reaches the next statement.
    pub diverges: bool,
    /// It may not, for it ends in a call that might return `!`.
    pub may_diverge: bool,
    pub binding: Option<Binding>,
}

/// A `let` with a value.
#[derive(Clone)]
pub struct Binding {
    pub locals: Range<LocalId>,
    /// Its value is made of literals and of variables that are sure to be numbers.
    pub is_primitive: bool,
}

pub enum Shape {
    Simple,
    Transfer(TransferId),
    /// An `if`, a `match` or a block, perhaps as the value of a `let`.
    Branch {
        arms: Vec<Block>,
        /// One of the arms always runs.
        is_exhaustive: bool,
        /// What it tests may stay borrowed while an arm runs.
        binds: bool,
        /// For an `if` that holds transfers, an index into [`super::Facts::conditions`].
        condition: Option<usize>,
    },
    Loop(Box<Loop>),
}

pub struct Loop {
    pub anchor: Anchor,
    pub span: Span,
    pub style: LoopStyle,
    pub header: Option<Header>,
    pub says_any_order: bool,
    /// It may be left before its last iteration.
    pub exits_early: bool,
    /// It has a few iterations, and so has every loop inside it.
    pub is_tiny: bool,
    /// Where what runs on every iteration begins. A `for` evaluates its iterator before that.
    pub repeats_from: Pos,
    pub body: Block,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LoopStyle {
    Range,
    /// Perhaps over a slice, and with a type that rustc knows at the loop.
    Container,
    Items,
    /// A `for_each`, whose body is a closure's.
    Each,
    /// `while` or `loop`.
    Open,
}

/// What a loop runs over, if that can be read.
pub struct Header {
    /// Names its [`Term::Position`] and its [`Term::Source`].
    pub start: Pos,
    /// How many iterations it has.
    pub len: Term,
    /// It can be evaluated again for each strip.
    pub is_repeatable: bool,
    /// It then yields the same items, if these are numbers that do not change.
    pub ingredients: Vec<Term>,
    /// Its value can be kept, and cut if it turns out to be a range or a slice.
    pub can_be_kept: bool,
    /// It is written as one of rayon's iterators.
    pub is_parallel: bool,
}

impl Loop {
    /// Whether its iterations may change places.
    pub fn is_unordered(&self) -> bool {
        self.says_any_order && !self.exits_early
    }
}

impl Block {
    pub fn diverges(&self) -> bool {
        self.stmts.iter().any(|stmt| stmt.diverges)
    }

    pub fn may_diverge(&self) -> bool {
        self.diverges() || self.stmts.last().is_some_and(|last| last.may_diverge)
    }
}
