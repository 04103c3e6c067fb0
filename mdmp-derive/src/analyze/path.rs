//! A place, with its variable resolved and its subscripts as terms.

use syn::{Expr, Member};

use super::walk::Walker;
use super::{LocalId, Term};
use crate::syntax::place::{self, Projection};

#[derive(Clone, PartialEq)]
pub struct Path {
    pub root: LocalId,
    pub steps: Vec<Step>,
}

#[derive(Clone, PartialEq)]
pub enum Step {
    Field(Member),
    Index(Subscript),
}

#[derive(Clone, PartialEq)]
pub struct Subscript {
    pub style: Style,
    pub cuts: Vec<Cut>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Style {
    /// `u[i]` or `u[a..b]`.
    Flat,
    /// `u[[i, j]]` or `u[(i, j)]`.
    Array,
    /// `u.row(i)` and the like.
    Lane,
    /// `u.slice(s![..])`, where a negative index counts from the end.
    Slice,
    /// The same, with a step or a new axis.
    Stepped,
    /// `u.as_slice()` or `u.view()`.
    Whole,
}

/// What a subscript selects on one axis.
#[derive(Clone, PartialEq)]
pub enum Cut {
    At(Term),
    /// From the first, which defaults to the start, until the second, which defaults to the end.
    Until(Option<Term>, Option<Term>),
    Through(Option<Term>, Term),
}

impl Cut {
    pub const ALL: Self = Self::Until(None, None);

    pub fn terms(&self) -> impl Iterator<Item = &Term> {
        let (first, second) = match self {
            Self::At(at) => (Some(at), None),
            Self::Until(start, end) => (start.as_ref(), end.as_ref()),
            Self::Through(start, last) => (start.as_ref(), Some(last)),
        };
        first.into_iter().chain(second)
    }
}

impl Step {
    /// The field of a tuple or the element of an array that it picks, if that is written out.
    pub fn position(&self) -> Option<usize> {
        match (self, self.cuts()) {
            (Self::Field(Member::Unnamed(field)), _) => field.index.try_into().ok(),
            (Self::Index(it), [Cut::At(Term::Literal(at))]) if it.style == Style::Flat => {
                (*at).try_into().ok()
            }
            _ => None,
        }
    }

    pub fn cuts(&self) -> &[Cut] {
        match self {
            Self::Field(_) => &[],
            Self::Index(subscript) => &subscript.cuts,
        }
    }
}

impl Subscript {
    /// Whether a further step selects inside one element, rather than along the same axes.
    pub fn descends(&self) -> bool {
        self.style == Style::Flat && matches!(self.cuts[..], [Cut::At(_)])
    }

    pub fn is_whole(&self) -> bool {
        self.cuts.iter().all(|cut| *cut == Cut::ALL)
    }
}

impl Path {
    pub fn whole(root: LocalId) -> Self {
        Self {
            root,
            steps: Vec::new(),
        }
    }

    /// The fields before the first subscript: as far as the borrow checker tells places apart.
    pub fn fields(&self) -> impl Iterator<Item = &Member> {
        self.steps.iter().map_while(|step| match step {
            Step::Field(member) => Some(member),
            Step::Index(_) => None,
        })
    }

    pub fn container(&self) -> Self {
        Self {
            root: self.root,
            steps: self.fields().cloned().map(Step::Field).collect(),
        }
    }

    /// The structs that its first `count` fields are taken from, outermost first.
    pub fn structs(&self, count: usize) -> impl Iterator<Item = Self> {
        (0..self.fields().count().min(count)).map(|depth| Self {
            root: self.root,
            steps: self.steps[..depth].to_vec(),
        })
    }

    pub fn subscripts(&self) -> impl Iterator<Item = &Subscript> {
        self.steps.iter().filter_map(|step| match step {
            Step::Index(subscript) => Some(subscript),
            Step::Field(_) => None,
        })
    }

    /// Whether it is `other`, or a part of that.
    pub fn extends(&self, other: &Self) -> bool {
        self.root == other.root && self.steps.starts_with(&other.steps)
    }

    /// Whether it is all of its container, though perhaps through a view.
    pub fn is_all(&self) -> bool {
        let steps = &self.steps[self.fields().count()..];
        steps.iter().all(
            |step| matches!(step, Step::Index(it) if it.is_whole() && it.style != Style::Stepped),
        )
    }

    pub fn is_indexed(&self) -> bool {
        self.subscripts().next().is_some()
    }

    /// How many fields the two have in common before they part, if they do.
    pub fn fork(&self, other: &Self) -> Option<usize> {
        let depth = self
            .fields()
            .zip(other.fields())
            .position(|(a, b)| a != b)?;
        let (ours, theirs): (Vec<_>, Vec<_>) = (
            self.fields().skip(depth).collect(),
            other.fields().skip(depth).collect(),
        );
        // Through a `Deref`, `self.halo` is also `self.0.halo` or `self.inner.halo`.
        let is_named = |member: &Member| matches!(member, Member::Named(_));
        let may_be_one = is_named(ours[0]) != is_named(theirs[0])
            || is_named(ours[0])
                && (theirs[1..].contains(&ours[0]) || ours[1..].contains(&theirs[0]));
        (!may_be_one).then_some(depth)
    }

    /// Whether the two are different fields of one variable.
    pub fn is_beside(&self, other: &Self) -> bool {
        self.fork(other).is_some()
    }
}

impl Walker {
    /// The path of `expr`, if it is a place in a local. It records nothing.
    pub(super) fn path(&self, expr: &Expr) -> Option<Path> {
        let (name, projections) = place::split(expr)?;
        Some(self.path_from(self.resolve(name)?, &projections))
    }

    pub(super) fn path_from(&self, root: LocalId, projections: &[Projection]) -> Path {
        let reader = self.reader();
        let steps = projections.iter().filter_map(|it| reader.step(it));
        Path {
            root,
            steps: steps.collect(),
        }
    }
}
