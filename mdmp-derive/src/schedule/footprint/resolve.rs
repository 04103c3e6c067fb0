//! Follows terms through the definitions of variables, down to operations on inputs.

use syn::Member;

use super::{Base, Builder, Input, Node, Op, Test};
use crate::analyze::{Cut, LocalId, Operator, Path, Question, Step, Style, Subscript, Term};

/// What a term has come to.
#[derive(Clone)]
pub(super) enum Value {
    Number(Node),
    Place(Place),
    List(Vec<Value>),
    /// A list whose length is not known.
    PerAxis(Vec<Value>),
    /// With whether it includes its end.
    Range(Option<Node>, Option<Node>, bool),
    /// The one at an index.
    Choice(Node, Vec<Value>),
    Unknown,
}

/// A part of an input.
#[derive(Clone)]
pub(super) struct Place {
    pub base: Base,
    pub axes: Vec<Axis>,
    /// The fields that lie between the axes, each after this many.
    pub fields: Vec<(usize, Member)>,
    /// It lies within these axes, but further subscripts cannot be followed.
    pub is_vague: bool,
    /// Its last axis is the position of a loop over it.
    is_item: bool,
}

/// `None` is a number that is not known.
#[derive(Clone, Copy)]
pub(super) enum Axis {
    Fixed(Option<Node>),
    /// From the first until the second, which default to the ends.
    Open(Bound, Bound),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Bound {
    End,
    At(Node),
    Unknown,
}

impl Bound {
    fn of(node: Option<Node>) -> Self {
        node.map_or(Self::Unknown, Self::At)
    }
}

impl Place {
    fn of(base: Base) -> Self {
        Self {
            base,
            axes: Vec::new(),
            fields: Vec::new(),
            is_vague: false,
            is_item: false,
        }
    }

    /// The open axes, by their numbers.
    fn open(&self) -> impl Iterator<Item = usize> {
        (0..self.axes.len()).filter(|&axis| matches!(self.axes[axis], Axis::Open(..)))
    }
}

impl Builder<'_> {
    pub fn number(&mut self, term: &Term) -> Option<Node> {
        let value = self.value(term);
        self.as_number(value)
    }

    fn as_number(&mut self, value: Value) -> Option<Node> {
        match value {
            Value::Number(node) => Some(node),
            Value::Place(place) => {
                let at = self.subscripts(&place, place.axes.len())?;
                let is_item =
                    place.is_item && place.fields.last().is_none_or(|it| it.0 < place.axes.len());
                self.ask(
                    &place.base,
                    if is_item {
                        Question::Item
                    } else {
                        Question::Value
                    },
                    at,
                )
            }
            Value::Choice(index, choices) => {
                let choices = choices
                    .into_iter()
                    .map(|it| self.as_number(it))
                    .collect::<Vec<_>>();
                choices.iter().find(|it| it.is_some())?;
                let choices = choices.into_iter().map(|it| self.or_unknown(it)).collect();
                self.push(Op::Select(index, choices))
            }
            _ => None,
        }
    }

    /// The first `count` axes as subscripts, if they are fixed. A tuple's field counts as one.
    fn subscripts(&mut self, place: &Place, count: usize) -> Option<Vec<Node>> {
        let mut at = Vec::new();
        for axis in (0..=count).filter(|_| !place.is_vague) {
            for (_, field) in place.fields.iter().filter(|it| it.0 == axis) {
                let Member::Unnamed(field) = field else {
                    return None;
                };
                at.push(self.literal(field.index.into())?);
            }
            match place.axes.get(axis).filter(|_| axis < count) {
                Some(Axis::Fixed(node)) => at.push((*node)?),
                Some(Axis::Open(..)) => return None,
                None => return Some(at),
            }
        }
        None
    }

    pub(super) fn value(&mut self, term: &Term) -> Value {
        let Some(fuel) = self.fuel.checked_sub(1) else {
            return Value::Unknown;
        };
        self.fuel = fuel;
        let number = |node: Option<Node>| node.map_or(Value::Unknown, Value::Number);
        match term {
            Term::Literal(value) => number(self.literal(*value)),
            Term::Variable(path) => self.variable(path),
            Term::Constant(name) => Value::Place(Place::of(Base::Constant(name.clone()))),
            Term::Part(whole, step) => {
                let whole = self.value(whole);
                self.step(whole, step)
            }
            Term::List(items) => Value::List(items.iter().map(|it| self.value(it)).collect()),
            Term::PerAxis(items) => Value::PerAxis(items.iter().map(|it| self.value(it)).collect()),
            Term::Range(start, end, is_closed) => {
                Value::Range(self.number(start), self.number(end), *is_closed)
            }
            Term::Ask(question, of) => {
                let of = self.value(of);
                self.question(of, *question)
            }
            Term::Binary(operator, a, b) => {
                let (a, b) = (self.number(a), self.number(b));
                number(self.binary(*operator, a, b))
            }
            Term::Cast(value, ty) => {
                let (value, ty) = (self.number(value), self.input(Input::Type(ty.clone())));
                let is_sure = crate::analyze::within(&self.facts.items, &self.steady).is_empty();
                let ty = self
                    .push(Op::Ask(ty, Question::Value, Vec::new()))
                    .filter(|_| is_sure);
                number(self.binary(Operator::Cast, value, ty))
            }
            Term::Select(index, choices) => {
                let index = self.number(index);
                Value::Choice(
                    self.or_unknown(index),
                    choices.iter().map(|it| self.value(it)).collect(),
                )
            }
            Term::Position(start, _) if self.positions.contains_key(start) => {
                Value::Number(self.positions[start])
            }
            Term::Position(start, len) => {
                let len = self.number(len);
                let len = self.or_unknown(len);
                number(self.push(Op::Position(*start, len)))
            }
            Term::Item(source, position) => {
                let (source, position) = (self.value(source), self.number(position));
                self.item(source, position)
            }
            Term::Source(start, _) if self.kept == Some(*start) => {
                Value::Place(Place::of(Base::Source))
            }
            Term::Source(_, source) | Term::Copy(source) => self.value(source),
            Term::IsInner(local) if self.facts.locals[*local].declared >= self.range.start => {
                number(self.literal(1))
            }
            Term::IsInner(_) | Term::Function(_) | Term::Unknown => Value::Unknown,
        }
    }

    pub(super) fn variable(&mut self, path: &Path) -> Value {
        let (whole, steps) = if self.facts.locals[path.root].declared < self.range.start {
            let container = path.container();
            let steps = &path.steps[container.steps.len()..];
            (Value::Place(Place::of(Base::Path(container))), steps)
        } else {
            (self.local(path.root), &path.steps[..])
        };
        steps
            .iter()
            .fold(whole, |whole, step| self.step(whole, step))
    }

    pub(super) fn local(&mut self, local: LocalId) -> Value {
        if let Some(value) = self.locals.get(&local) {
            return value.clone();
        }
        // A chain of definitions is followed from its oldest end, so that the stack stays shallow.
        let facts = self.facts;
        let first = facts
            .locals
            .partition_point(|it| it.declared < self.range.start);
        if local - first > 64 && !self.locals.contains_key(&(local - 64)) {
            (first..local)
                .step_by(32)
                .for_each(|earlier| drop(self.local(earlier)));
        }
        let value = self.value(&facts.locals[local].definition);
        self.locals.insert(local, value.clone());
        value
    }

    fn each(
        &mut self,
        choices: Vec<Value>,
        mut change: impl FnMut(&mut Self, Value) -> Value,
    ) -> Vec<Value> {
        self.fuel = self.fuel.saturating_sub(choices.len());
        choices
            .into_iter()
            .map(|it| {
                if self.fuel > 0 {
                    change(self, it)
                } else {
                    Value::Unknown
                }
            })
            .collect()
    }

    fn step(&mut self, whole: Value, step: &Step) -> Value {
        match (whole, step) {
            (Value::Choice(index, choices), _) => {
                Value::Choice(index, self.each(choices, |this, it| this.step(it, step)))
            }
            (Value::List(items) | Value::PerAxis(items), _) => match (step.position(), step) {
                (Some(at), _) => items.into_iter().nth(at).unwrap_or(Value::Unknown),
                (
                    _,
                    Step::Index(Subscript {
                        style: Style::Flat,
                        cuts,
                    }),
                ) => {
                    let Cut::At(index) = &cuts[0] else {
                        return Value::Unknown;
                    };
                    self.number(index)
                        .map_or(Value::Unknown, |index| Value::Choice(index, items))
                }
                _ => Value::Unknown,
            },
            (Value::Range(start, end, false), Step::Field(Member::Named(name))) => {
                let bound = if name == "start" { start } else { end };
                bound.map_or(Value::Unknown, Value::Number)
            }
            (Value::Place(mut place), Step::Field(member)) => {
                match &mut place.base {
                    Base::Path(path) if place.axes.is_empty() && !place.is_vague => {
                        path.steps.push(step.clone())
                    }
                    _ => place.fields.push((place.axes.len(), member.clone())),
                }
                Value::Place(place)
            }
            (Value::Place(place), Step::Index(subscript)) => {
                Value::Place(self.subscripted(place, subscript))
            }
            _ => Value::Unknown,
        }
    }

    fn subscripted(&mut self, mut place: Place, subscript: &Subscript) -> Place {
        if place.is_vague || subscript.style == Style::Whole {
            // A view of all of it may have other axes, and may be the program's own.
            place.is_vague = true;
            return place;
        }
        // A method of ndarray's name is ndarray's only on one of its arrays.
        let condition = match subscript.style {
            Style::Flat | Style::Array => self.literal(1),
            _ => self.question_of(&place, Question::IsArray),
        };
        let (before, open): (_, Vec<_>) = (place.clone(), place.open().collect());
        for (nth, cut) in subscript.cuts.iter().enumerate() {
            let axis = open.get(nth).copied().unwrap_or_else(|| {
                place.axes.push(Axis::Open(Bound::End, Bound::End));
                place.axes.len() - 1
            });
            let Axis::Open(start, end) = place.axes[axis] else {
                continue;
            };
            let mut index = |this: &mut Self, term: &Term, more: i64| {
                let mut index = this.number(term);
                if matches!(subscript.style, Style::Slice | Style::Stepped)
                    && !matches!(term, Term::Literal(0..))
                {
                    index = this.counted_back(index, &before, nth);
                }
                index = this.binary(Operator::Given, index, condition);
                let index = if more == 0 {
                    index
                } else {
                    this.offset(index, more)
                };
                this.shifted(start, index)
            };
            let bound = |this: &mut Self,
                         index: &mut dyn FnMut(&mut Self, &Term, i64) -> Option<Node>,
                         term: &Option<Term>,
                         default| {
                term.as_ref()
                    .map_or(default, |term| Bound::of(index(this, term, 0)))
            };
            place.axes[axis] = match cut {
                Cut::At(at) => match self.value(at) {
                    Value::Range(from, to, is_closed) if subscript.style == Style::Flat => {
                        let to = if is_closed { self.offset(to, 1) } else { to };
                        Axis::Open(
                            Bound::of(self.shifted(start, from)),
                            Bound::of(self.shifted(start, to)),
                        )
                    }
                    _ => Axis::Fixed(index(self, at, 0)),
                },
                Cut::Until(from, to) => Axis::Open(
                    bound(self, &mut index, from, start),
                    bound(self, &mut index, to, end),
                ),
                Cut::Through(from, last) => Axis::Open(
                    bound(self, &mut index, from, start),
                    Bound::of(index(self, last, 1)),
                ),
            };
        }
        // A subscript that is not known may be a range, after which the next is on the same axis.
        let is_unsure =
            subscript.style == Style::Flat && matches!(place.axes.last(), Some(Axis::Fixed(None)));
        place.is_vague = subscript.style == Style::Stepped || is_unsure;
        place.is_item = false;
        place
    }

    fn offset(&mut self, index: Option<Node>, by: i64) -> Option<Node> {
        let by = self.literal(by);
        self.binary(Operator::Add, index, by)
    }

    fn shifted(&mut self, start: Bound, index: Option<Node>) -> Option<Node> {
        match start {
            Bound::End => index,
            Bound::At(start) => self.binary(Operator::Add, Some(start), index),
            Bound::Unknown => None,
        }
    }

    /// An index of `s![]`, where a negative one counts back from the end of its axis.
    fn counted_back(&mut self, index: Option<Node>, array: &Place, axis: usize) -> Option<Node> {
        let (len, zero) = (
            self.question_of(array, Question::Along(axis.try_into().ok()?)),
            self.literal(0),
        );
        let (is_negative, back) = (
            self.binary(Operator::Less, index, zero),
            self.binary(Operator::Add, len, index),
        );
        let choices = vec![index?, self.or_unknown(back)];
        self.push(Op::Select(is_negative?, choices))
    }

    fn item(&mut self, source: Value, position: Option<Node>) -> Value {
        let Some(position) = position else {
            return Value::Unknown;
        };
        match source {
            Value::Range(Some(start), Some(end), is_closed) => self
                .push(Op::Item([start, end, position], is_closed))
                .map_or(Value::Unknown, Value::Number),
            Value::List(items) => Value::Choice(position, items),
            Value::Choice(index, choices) => Value::Choice(
                index,
                self.each(choices, |this, it| this.item(it, Some(position))),
            ),
            Value::Place(mut place) if !place.is_vague => {
                // An array of several axes yields its elements, not its rows.
                let (axes, one) = (self.question_of(&place, Question::Axes), self.literal(1));
                let is_line = self.binary(Operator::Equal, axes, one);
                let position = self.binary(Operator::Given, Some(position), is_line);
                let first = place.open().next();
                match first.map(|axis| (axis, place.axes[axis])) {
                    Some((axis, Axis::Open(start, end))) => {
                        let index = match (start, end, position) {
                            (Bound::At(start), Bound::At(end), Some(at)) => {
                                self.push(Op::Item([start, end, at], false))
                            }
                            _ => self.shifted(start, position),
                        };
                        place.axes[axis] = Axis::Fixed(index);
                    }
                    _ => place.axes.push(Axis::Fixed(position)),
                }
                place.is_item = true;
                Value::Place(place)
            }
            Value::Place(place) => Value::Place(place),
            _ => Value::Unknown,
        }
    }

    fn question(&mut self, of: Value, question: Question) -> Value {
        let answer = match (of, question) {
            (Value::Place(place), _) => self.question_of(&place, question),
            (Value::Choice(index, choices), _) => {
                return Value::Choice(
                    index,
                    self.each(choices, |this, it| this.question(it, question)),
                );
            }
            (Value::List(_) | Value::Range(..), Question::Axes) => self.literal(1),
            (Value::List(_) | Value::Range(..), Question::IsArray) => self.literal(0),
            (Value::List(items), Question::Length) => self.literal(items.len() as i64),
            (Value::Range(start, end, is_closed), Question::Length) => {
                let len = self.binary(Operator::Distance, start, end);
                if is_closed { self.offset(len, 1) } else { len }
            }
            _ => None,
        };
        answer.map_or(Value::Unknown, Value::Number)
    }

    fn question_of(&mut self, place: &Place, question: Question) -> Option<Node> {
        let open: Vec<_> = place.open().collect();
        match (question, open.first()) {
            (Question::IsInert, _) => self.test(Test::IsInert, place.base.clone()),
            _ if place.is_vague => None,
            // Only the number of subscripts matters.
            (Question::Axes | Question::IsArray, _) if place.fields.is_empty() => {
                let at = vec![self.literal(0)?; place.axes.len() - open.len()];
                self.ask(&place.base, question, at)
            }
            (Question::Axes | Question::IsArray, _) => None,
            (_, None) => {
                let at = self.subscripts(place, place.axes.len())?;
                self.ask(&place.base, question, at)
            }
            (Question::Length, Some(_)) => {
                let (axes, one) = (self.question_of(place, Question::Axes), self.literal(1));
                let (len, is_line) = (
                    self.question_of(place, Question::Along(0)),
                    self.binary(Operator::Equal, axes, one),
                );
                self.binary(Operator::Given, len, is_line)
            }
            (Question::Along(nth), Some(&first)) => {
                let beyond = usize::from(nth).saturating_sub(open.len());
                let axis = open
                    .get(usize::from(nth))
                    .copied()
                    .unwrap_or(place.axes.len() + beyond);
                let (start, end) = match place.axes.get(axis) {
                    Some(&Axis::Open(start, end)) => (start, end),
                    _ => (Bound::End, Bound::End),
                };
                let end = match end {
                    Bound::At(end) => Some(end),
                    Bound::End => {
                        let at = self.subscripts(place, first)?;
                        self.ask(
                            &place.base,
                            Question::Along((axis - first).try_into().ok()?),
                            at,
                        )
                    }
                    Bound::Unknown => None,
                };
                match start {
                    Bound::End => end,
                    Bound::At(start) => self.binary(Operator::Distance, Some(start), end),
                    Bound::Unknown => None,
                }
            }
            _ => None,
        }
    }
}
