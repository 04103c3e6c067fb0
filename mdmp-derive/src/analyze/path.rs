//! A place, with its variable resolved and its subscripts as terms.

use syn::{Expr, Member, RangeLimits};

use super::walk::Walker;
use super::{LocalId, Term};
use crate::syntax::bare;
use crate::syntax::place::{self, Projection, View};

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
    /// `u[[i, j]]`, `u.row(i)` and the like.
    Array,
    /// `u.slice(s![..])`, where a negative index counts from the end.
    Slice,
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
    const ALL: Self = Self::Until(None, None);

    pub fn terms(&self) -> impl Iterator<Item = &Term> {
        let (first, second) = match self {
            Self::At(at) => (Some(at), None),
            Self::Until(start, end) => (start.as_ref(), end.as_ref()),
            Self::Through(start, last) => (start.as_ref(), Some(last)),
        };
        first.into_iter().chain(second)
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
        let index = |style, cuts| Some(Step::Index(Subscript { style, cuts }));
        let steps = projections
            .iter()
            .filter_map(|projection| match *projection {
                Projection::Deref => None,
                Projection::Field(member) => Some(Step::Field(member.clone())),
                Projection::Index(at) => match bare(at) {
                    Expr::Array(list) => index(Style::Array, self.cuts(&list.elems)),
                    Expr::Tuple(list) => index(Style::Array, self.cuts(&list.elems)),
                    _ => index(Style::Flat, vec![self.cut(at)]),
                },
                Projection::View(_, View::AsSlice | View::Whole) => {
                    index(Style::Whole, vec![Cut::ALL])
                }
                Projection::View(_, View::Lane(axis, at)) => {
                    let mut cuts = vec![Cut::ALL; axis.min(8)];
                    cuts.push(self.cut(at));
                    index(Style::Array, cuts)
                }
                Projection::View(_, View::Slice(info)) => {
                    let entries = place::slice_entries(info).unwrap_or_default();
                    let is_new_axis = |cut: &Expr| match bare(cut) {
                        Expr::Path(it) => {
                            it.path.segments.iter().any(|name| name.ident == "NewAxis")
                        }
                        _ => false,
                    };
                    let cuts = entries.iter().map(|entry| &entry.cut);
                    index(
                        Style::Slice,
                        self.cuts(cuts.filter(|cut| !is_new_axis(cut))),
                    )
                }
            });
        Path {
            root,
            steps: steps.collect(),
        }
    }

    fn cuts<'a>(&self, list: impl IntoIterator<Item = &'a Expr>) -> Vec<Cut> {
        list.into_iter().map(|expr| self.cut(expr)).collect()
    }

    pub(super) fn cut(&self, expr: &Expr) -> Cut {
        let Expr::Range(range) = bare(expr) else {
            return Cut::At(self.term(expr));
        };
        let term = |end: &Option<Box<Expr>>| end.as_deref().map(|end| self.term(end));
        match (range.limits, term(&range.start), term(&range.end)) {
            (RangeLimits::Closed(_), start, Some(last)) => Cut::Through(start, last),
            (_, start, end) => Cut::Until(start, end),
        }
    }
}
