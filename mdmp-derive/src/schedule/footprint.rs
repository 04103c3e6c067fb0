//! The elements that a statement may touch, as arithmetic that can run before it does.

use std::ops::Range;

use super::contact::aligned;
use crate::analyze::{
    Access, Borrowers, Cut, Definition, Facts, LocalId, Operator, Path, Pos, Step, Style,
    Subscript, Term, within,
};

#[derive(Default, PartialEq)]
pub struct Footprint {
    /// What [`Term::Named`] refers to. Each depends only on those before it.
    pub names: Vec<Name>,
    /// A box for each access, with the bounds on each axis.
    pub cells: Vec<Vec<Term>>,
    pub uses_counter: bool,
}

impl Footprint {
    /// The name of [`Term::Counter`].
    pub const COUNTER: &str = "strip";
}

#[derive(PartialEq)]
pub struct Name {
    pub text: String,
    pub term: Term,
    /// It is read from the program once, rather than computed from other names.
    pub is_input: bool,
}

pub(super) struct Builder<'a> {
    facts: &'a Facts,
    range: &'a Range<Pos>,
    counter: Option<LocalId>,
    footprint: Footprint,
    /// The term that each local declared in the range has come to.
    locals: Vec<(LocalId, Term)>,
}

impl<'a> Builder<'a> {
    pub fn new(facts: &'a Facts, range: &'a Range<Pos>, counter: Option<LocalId>) -> Self {
        Self {
            facts,
            range,
            counter,
            footprint: Footprint::default(),
            locals: Vec::new(),
        }
    }

    /// The footprint of `accesses` in the container of `place`, or the first that has no bounds.
    pub fn of_accesses<'f>(
        mut self,
        place: &Path,
        accesses: &[&'f Access],
    ) -> Result<Footprint, &'f Access> {
        for &access in accesses {
            let subscripts: Vec<_> = match aligned(place, &access.path) {
                Some(pairs) if place.is_indexed() => pairs.into_iter().map(|(_, it)| it).collect(),
                _ => access.path.subscripts().take(1).collect(),
            };
            let mut cell = Vec::new();
            for (depth, subscript) in subscripts.into_iter().enumerate() {
                let array = (depth == 0).then(|| access.path.container());
                cell.extend(self.axes(&narrowed(subscript, &access.path), array.as_ref()));
            }
            cell.truncate(
                cell.iter()
                    .take_while(|term| **term != Term::Unknown)
                    .count(),
            );
            if cell.iter().all(|term| *term == Term::All) {
                return Err(access);
            }
            if !self.footprint.cells.contains(&cell) {
                self.footprint.cells.push(cell);
            }
        }
        Ok(self.footprint)
    }

    /// A footprint whose one cell is `term`.
    pub fn of_term(mut self, term: &Term) -> Option<Footprint> {
        let term = Some(self.resolve(term)).filter(|term| *term != Term::Unknown)?;
        self.footprint.cells.push(vec![term]);
        Some(self.footprint)
    }

    fn axes(&mut self, subscript: &Subscript, array: Option<&Path>) -> Vec<Term> {
        let mut axes = Vec::new();
        for (axis, cut) in subscript.cuts.iter().enumerate() {
            let mut bound = |term: &Term| {
                let bound = self.resolve(term);
                if subscript.style != Style::Slice || matches!(bound, Term::Literal(0..)) {
                    return bound;
                }
                let len = array.map(|array| self.resolve(&Term::Length(array.clone(), Some(axis))));
                Term::binary(Operator::CountedBack, bound, len.unwrap_or(Term::Unknown))
            };
            let first = Term::Literal(0);
            let term = match cut {
                Cut::At(at) => bound(at),
                Cut::Until(None, None) => Term::All,
                Cut::Until(start, end) => {
                    let start = start.as_ref().map_or(first, &mut bound);
                    Term::binary(
                        Operator::Until,
                        start,
                        end.as_ref().map_or(Term::All, bound),
                    )
                }
                Cut::Through(start, last) => {
                    let start = start.as_ref().map_or(first, &mut bound);
                    Term::binary(Operator::Through, start, bound(last))
                }
            };
            // An array's axes stay in step whatever their subscripts are.
            let is_array = subscript.style != Style::Flat;
            axes.push(if is_array && term == Term::Unknown {
                Term::All
            } else {
                term
            });
        }
        axes
    }

    fn resolve(&mut self, term: &Term) -> Term {
        match term {
            Term::Binary(operator, left, right) => {
                let (left, right) = (self.resolve(left), self.resolve(right));
                Term::binary(*operator, left, right)
            }
            Term::Variable(path) if self.is_inner(path) => {
                if path.steps.is_empty() {
                    self.inner(path.root)
                } else {
                    Term::Unknown
                }
            }
            Term::Variable(path) => self.input(term, path, true, ""),
            Term::Length(path, axis) if self.is_inner(path) => {
                match &self.facts.locals[path.root].definition {
                    Some(Definition::Length(len)) if path.steps.is_empty() && axis.is_none() => {
                        self.resolve(len)
                    }
                    _ => Term::Unknown,
                }
            }
            // A slice of a standard container is one.
            Term::Standard(path) if self.is_inner(path) => {
                let len = self.resolve(&Term::Length(path.clone(), None));
                Term::binary(Operator::Mul, len, Term::Literal(0))
            }
            Term::Standard(path) => self.input(term, path, false, "_zero"),
            Term::Length(path, _) => self.input(term, path, false, "_len"),
            Term::Query(path, query) if self.facts.subjects.contains(path) => {
                self.input(term, path, false, &format!("_{query}"))
            }
            // An item in the range may be what the name means.
            Term::Constant(path) if within(&self.facts.items, self.range).is_empty() => {
                let last = path.path.segments.last().map(|it| it.ident.to_string());
                self.name(&last.unwrap_or_default().to_lowercase(), term.clone(), true)
            }
            Term::Query(..) | Term::Constant(_) => Term::Unknown,
            _ => term.clone(),
        }
    }

    fn is_inner(&self, path: &Path) -> bool {
        self.facts.locals[path.root].declared >= self.range.start
    }

    fn inner(&mut self, local: LocalId) -> Term {
        if self.counter == Some(local) {
            self.footprint.uses_counter = true;
            return Term::Counter;
        }
        if let Some((_, term)) = self.locals.iter().find(|(known, _)| *known == local) {
            return term.clone();
        }
        let facts = self.facts;
        let term = match &facts.locals[local].definition {
            Some(Definition::Value(value)) => match self.resolve(value) {
                term @ Term::Binary(..) => self.name(&facts.locals[local].name, term, false),
                term => term,
            },
            _ => Term::Unknown,
        };
        self.locals.push((local, term.clone()));
        term
    }

    /// A value from outside the range, which must be the same throughout it.
    fn input(&mut self, term: &Term, path: &Path, is_number: bool, suffix: &str) -> Term {
        let (facts, range) = (self.facts, self.range);
        // Only the type matters, as long as there is a value to ask.
        let is_type = matches!(term, Term::Standard(_))
            && facts.accesses_to(path.root, range).all(|it| it.needs_value);
        let is_steady = is_number && facts.is_constant(path)
            || (is_type || facts.changes(path, is_number, range).is_none())
                && facts
                    .use_of_borrower(path, Borrowers::PlainlyUnique, range)
                    .is_none();
        let is_shadowed_by_item = !within(&facts.items, range).is_empty();
        if !is_steady || is_shadowed_by_item || !facts.is_visible(path.root, range.start) {
            return Term::Unknown;
        }
        let text = facts.describe(path).replace("r#", "").replace('.', "_") + suffix;
        self.name(&text, term.clone(), true)
    }

    fn name(&mut self, text: &str, term: Term, is_input: bool) -> Term {
        let names = &mut self.footprint.names;
        if let Some(known) = names.iter().position(|name| name.term == term) {
            return Term::Named(known);
        }
        let mut text = text.replace("r#", "");
        while text == Footprint::COUNTER || names.iter().any(|name| name.text == text) {
            text.push('_');
        }
        names.push(Name {
            text,
            term,
            is_input,
        });
        Term::Named(names.len() - 1)
    }
}

/// Joins `u[a..][..n]` into one subscript. `subscript` is one of those of `path`.
fn narrowed(subscript: &Subscript, path: &Path) -> Subscript {
    let is_before = |step: &&Step| !matches!(step, Step::Index(it) if std::ptr::eq(it, subscript));
    let next = path.steps.iter().skip_while(is_before).nth(1);
    let (Style::Flat, [Cut::Until(Some(start), _)], Some(Step::Index(next))) =
        (subscript.style, &subscript.cuts[..], next)
    else {
        return subscript.clone();
    };
    let shift = |term: &Term| Term::binary(Operator::Add, start.clone(), term.clone());
    let cut = match (next.style, &next.cuts[..]) {
        (Style::Flat, [Cut::Until(from, Some(end))]) if *end != Term::Unknown => Cut::Until(
            Some(from.as_ref().map_or(start.clone(), shift)),
            Some(shift(end)),
        ),
        _ => return subscript.clone(),
    };
    Subscript {
        style: Style::Flat,
        cuts: vec![cut],
    }
}
