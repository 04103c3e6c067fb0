//! Index arithmetic, in a form that can be evaluated again without any effect.
//!
//! A term says what a value is if every type in it is a standard one. Whether they are is asked at
//! run time, by the footprint that the term becomes.

use std::rc::Rc;

use proc_macro2::TokenStream;
use quote::ToTokens;

use super::formula::Formula;
use super::{Cut, LocalId, Path, Pos, Step, Style, Subscript};

/// The path of a constant or a type. syn's own comparisons would lengthen every user's build.
#[derive(Clone)]
pub struct Name(Rc<(String, TokenStream)>);

impl Name {
    pub fn new(path: &impl ToTokens) -> Self {
        let tokens = path.to_token_stream();
        Self(Rc::new((tokens.to_string(), tokens)))
    }
}

impl ToTokens for Name {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        self.0.1.to_tokens(tokens);
    }
}

impl PartialEq for Name {
    fn eq(&self, other: &Self) -> bool {
        self.0.0 == other.0.0
    }
}

#[derive(Clone, Default, PartialEq)]
pub enum Term {
    Literal(i64),
    /// A place in a local. A reference to one is the same term.
    Variable(Path),
    Constant(Name),
    /// A clone, which keeps its value when the original changes.
    Copy(Rc<Term>),
    /// A field or an element of anything but a variable.
    Part(Rc<Term>, Rc<Step>),
    /// A tuple or an array.
    List(Rc<[Term]>),
    /// An array with an entry for each axis of a grid, which has at most this many.
    PerAxis(Rc<[Term]>),
    /// With whether it includes its end.
    Range(Rc<Term>, Rc<Term>, bool),
    Ask(Question, Rc<Term>),
    Binary(Operator, Rc<Term>, Rc<Term>),
    Cast(Rc<Term>, Name),
    /// The choice at an index. That of an `if` is its condition.
    Select(Rc<Term>, Rc<[Term]>),
    /// The number of an iteration of the loop that begins there, and how many it has at most.
    Position(Pos, Rc<Term>),
    /// The item of a range or a sequence at a position.
    Item(Rc<Term>, Rc<Term>),
    /// What the loop that begins there runs over.
    Source(Pos, Rc<Term>),
    /// True if the variable is declared in the code that a footprint is of. What it was computed from
    /// cannot then have changed unseen.
    IsInner(LocalId),
    /// A closure such as `|i, j| i * n + j`.
    Function(Rc<Formula>),
    #[default]
    Unknown,
}

/// As the runtime's `Ask`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Question {
    Value,
    Length,
    Along(u8),
    Item,
    Axes,
    IsArray,
    Rank,
    Size,
    Origin,
    Stride(u8),
    Start(u8),
    End(u8),
    /// Whether all of its container is of standard types. Its type alone answers this.
    IsInert,
}

/// As the runtime's `Op`s of the same names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Operator {
    Add,
    Sub,
    Mul,
    Div,
    Rem,
    RemEuclid,
    SaturatingSub,
    Min,
    Max,
    Less,
    Equal,
    Distance,
    Given,
    Cast,
    Reinterpret,
}

impl Term {
    pub const TRUE: Self = Self::Literal(1);
    pub const FALSE: Self = Self::Literal(0);

    pub fn is_known(&self) -> bool {
        !matches!(self, Self::Unknown)
    }

    pub fn binary(self, operator: Operator, right: Self) -> Self {
        let folded = match (&self, operator, &right) {
            (Self::Unknown, ..) | (.., Self::Unknown) => return Self::Unknown,
            (_, Operator::Given, Self::Literal(1)) => return self,
            // rustc refuses these if they overflow.
            (Self::Literal(a), Operator::Add, Self::Literal(b)) => a.checked_add(*b),
            (Self::Literal(a), Operator::Sub, Self::Literal(b)) => a.checked_sub(*b),
            (Self::Literal(a), Operator::Mul, Self::Literal(b)) => a.checked_mul(*b),
            _ => None,
        };
        folded.map_or_else(
            || Self::Binary(operator, Rc::new(self), Rc::new(right)),
            Self::Literal,
        )
    }

    /// Itself, if `condition` is sure to hold at run time.
    pub fn given(self, condition: Self) -> Self {
        self.binary(Operator::Given, condition)
    }

    /// `if self { then } else { otherwise }`, where the condition need not be known.
    pub fn choose(self, then: Self, otherwise: Self) -> Self {
        if !then.is_known() || !otherwise.is_known() {
            return Self::Unknown;
        }
        Self::Select(Rc::new(self), Rc::new([otherwise, then]))
    }

    pub fn not(self) -> Self {
        self.map(|it| it.choose(Self::FALSE, Self::TRUE))
    }

    pub fn ask(self, question: Question) -> Self {
        self.map(|it| Self::Ask(question, Rc::new(it)))
    }

    /// Whether it is a standard container or a range.
    pub fn ask_if_standard(self) -> Self {
        Self::Literal(0).binary(Operator::Less, self.ask(Question::Axes))
    }

    pub fn part(self, step: Step) -> Self {
        match self {
            Self::List(items) if step.position().is_some_and(|at| at < items.len()) => {
                items[step.position().unwrap_or_default()].clone()
            }
            Self::Variable(mut path) => {
                path.steps.push(step);
                Self::Variable(path)
            }
            whole => whole.map(|it| Self::Part(Rc::new(it), Rc::new(step))),
        }
    }

    pub fn subscripted(self, style: Style, cuts: Vec<Cut>) -> Self {
        self.part(Step::Index(Subscript { style, cuts }))
    }

    pub fn map(self, change: impl FnOnce(Self) -> Self) -> Self {
        if self.is_known() { change(self) } else { self }
    }

    /// Shows `visit` each term in it, itself first, and goes into those for which it returns true.
    pub fn walk(&self, visit: &mut dyn FnMut(&Self) -> bool) {
        if !visit(self) {
            return;
        }
        let mut steps = |steps: &[Step]| {
            let terms = steps.iter().flat_map(Step::cuts).flat_map(Cut::terms);
            terms.for_each(|term| term.walk(visit));
        };
        match self {
            Self::Variable(path) => steps(&path.steps),
            Self::Part(whole, step) => {
                steps(std::slice::from_ref(step));
                whole.walk(visit);
            }
            Self::List(items) | Self::PerAxis(items) => items.iter().for_each(|it| it.walk(visit)),
            Self::Select(index, items) => {
                index.walk(visit);
                items.iter().for_each(|it| it.walk(visit));
            }
            Self::Range(a, b, _) | Self::Binary(_, a, b) | Self::Item(a, b) => {
                a.walk(visit);
                b.walk(visit);
            }
            Self::Ask(_, it)
            | Self::Cast(it, _)
            | Self::Copy(it)
            | Self::Position(_, it)
            | Self::Source(_, it) => {
                it.walk(visit);
            }
            Self::Literal(_)
            | Self::Constant(_)
            | Self::IsInner(_)
            | Self::Function(_)
            | Self::Unknown => {}
        }
    }

    /// Collects the places that its value is a part of, or is made of parts of.
    pub fn sources(&self, paths: &mut Vec<Path>) {
        match self {
            Self::Variable(path) => paths.push(path.clone()),
            // An array that is written out holds copies.
            Self::Item(whole, _) if matches!(**whole, Self::List(_)) => {}
            Self::Part(whole, _) | Self::Item(whole, _) | Self::Source(_, whole) => {
                whole.sources(paths)
            }
            Self::List(items) => items.iter().for_each(|it| it.sources(paths)),
            _ => {}
        }
    }

    /// The numbers that it is made from, but that it may have a value without. If they have values
    /// too, it is the same whenever it is evaluated.
    pub fn ingredients(&self) -> Vec<Self> {
        let mut numbers = Vec::new();
        self.walk(&mut |term| {
            match term {
                Self::Select(index, _) => numbers.push((**index).clone()),
                Self::Copy(it) => {
                    numbers.push(Self::Item(Rc::clone(it), Rc::new(Self::Literal(0))))
                }
                Self::List(items) => {
                    let leaves = items
                        .iter()
                        .filter(|it| !matches!(it, Self::List(_) | Self::Literal(_)));
                    numbers.extend(leaves.cloned());
                }
                _ => {}
            }
            true
        });
        numbers
    }

    /// How many terms it has, and whether all are known.
    pub fn measure(&self) -> (usize, bool) {
        let (mut size, mut is_known) = (0, true);
        self.walk(&mut |term| {
            size += 1;
            is_known &= term.is_known();
            true
        });
        (size, is_known)
    }
}
