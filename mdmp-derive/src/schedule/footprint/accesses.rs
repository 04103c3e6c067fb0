//! Adds to a footprint the uses of a container.

use syn::Member;

use super::resolve::{Axis, Bound, Place, Value};
use super::{Base, Builder, ContainerId, Node, Op};
use crate::analyze::{
    Access, Mode, Operator, Path, Pos, Purpose, Step, Style, Subscript, TransferId,
};

/// How the cells of a container are numbered, for comparison with those that something writes.
#[derive(Clone, PartialEq)]
pub struct Container {
    pub path: Path,
    /// The fields that lie between the subscripts of what is written, each after this many.
    fields: Vec<(usize, Member)>,
    /// The fewest subscripts of what is written. Lengths that take fewer stay as they are.
    pub depth: usize,
    /// What is written may be a whole inner `Vec`, which has no length of its own until then.
    pub has_inner: bool,
}

impl Container {
    /// The container of a place that is written.
    pub fn of(written: &Path) -> Self {
        let (path, mut fields, mut depth) = (written.container(), Vec::new(), 0);
        for step in &written.steps[path.steps.len()..] {
            match step {
                Step::Field(member) => fields.push((depth, member.clone())),
                Step::Index(_) => depth += 1,
            }
        }
        let is_element = |it: &Subscript| it.style == Style::Flat && it.descends();
        Self {
            path,
            fields,
            depth,
            has_inner: written.subscripts().last().is_some_and(is_element),
        }
    }

    /// Whether a footprint that knows this one also covers what `other` is written to.
    pub fn covers(&self, other: &Self) -> bool {
        self.path == other.path
            && self.fields == other.fields
            && self.depth <= other.depth
            && self.has_inner >= other.has_inner
    }

    /// Whether `place` lies in an element that may be written as a whole.
    fn is_in_element(&self, place: &Place) -> bool {
        let fixed = place
            .axes
            .iter()
            .take_while(|it| matches!(it, Axis::Fixed(_)));
        self.has_inner && fixed.count() >= self.depth
    }

    /// Whether a length of `place` stays as it is, and is no method of a struct round what is written.
    fn keeps_length(&self, place: &Place) -> bool {
        let next_field = self.fields.get(place.fields.len());
        let is_struct = next_field.is_some_and(|it| it.0 == place.axes.len());
        let is_slice = place.axes.iter().any(|it| matches!(it, Axis::Open(..)));
        !place.is_vague
            && !is_struct
            && !self.is_in_element(place)
            && (is_slice || place.axes.len() < self.depth.max(1))
    }

    pub fn has_fields(&self) -> bool {
        !self.fields.is_empty()
    }
}

/// One way in which a use reaches the container.
struct Use {
    writes: bool,
    when: Node,
    at: Vec<Node>,
}

impl<'a> Builder<'a> {
    /// Adds `accesses`, which are of `container`. Fails at the first that may touch any of it.
    pub fn add(
        &mut self,
        container: &Container,
        accesses: &[&'a Access],
    ) -> Result<ContainerId, &'a Access> {
        let key = (
            container.clone(),
            accesses.iter().map(|it| it.at).collect::<Vec<Pos>>(),
        );
        if let Some(known) = self.containers.iter().position(|it| *it == key) {
            return Ok(known as ContainerId);
        }
        let mut uses = Vec::new();
        for &access in accesses {
            let has_room = self.containers.len() < usize::from(ContainerId::MAX)
                && uses.len() < super::LARGEST;
            self.follow(container, access, access.may_write(), &mut uses)
                .filter(|()| has_room)
                .ok_or(access)?;
        }
        let id = self.containers.len() as ContainerId;
        self.containers.push(key);
        for Use { writes, when, at } in uses {
            self.push(Op::Access {
                container: id,
                writes,
                when,
                at,
            });
        }
        Ok(id)
    }

    /// Adds an exchange in place in the container `id`.
    pub fn add_exchange(&mut self, id: ContainerId, exchange: TransferId) -> Option<()> {
        let (plan, buffer) = (
            self.facts.subject_of(exchange)?,
            &self.facts.transfers[exchange].buffer().path.container(),
        );
        // One of several plans stands for them all.
        let Value::Place(Place {
            base: Base::Path(plans),
            ..
        }) = self.variable(plan)
        else {
            return None;
        };
        let inputs = [self.planned(&plans, false)?, self.planned(buffer, true)?];
        self.push(Op::Exchange(id, inputs)).map(drop)
    }

    /// Adds the uses that `access` leads to. With `may_write` they can write, if they look as if they do.
    fn follow(
        &mut self,
        container: &Container,
        access: &Access,
        may_write: bool,
        uses: &mut Vec<Use>,
    ) -> Option<()> {
        let (value, when) = (self.variable(&access.path), self.when(access));
        let mut through = Vec::new();
        if let Some(heirs) = &access.heirs
            && let Some(is_sure) = self.number(&heirs.condition)
            && heirs.locals.clone().all(|heir| {
                self.follow_heir(container, heir, may_write, &mut through)
                    .is_some()
            })
        {
            uses.append(&mut through);
            // To take a slice or the items of an inner vector is to read its length.
            if let Value::Place(place) = &value
                && container.is_in_element(place)
                && (place.axes.len() > container.depth
                    || place.is_vague
                    || access.purpose == Purpose::Items)
            {
                self.reach(container, value, (false, true), when, uses)?;
            }
            // Where the heirs' condition is not known to hold, all of it may be used.
            let (zero, one) = (self.literal(0)?, self.literal(1));
            let is_sure = self.binary(Operator::Given, one, Some(is_sure))?;
            if Some(is_sure) != one {
                let when = self.push(Op::Select(is_sure, vec![one?, zero]))?;
                uses.push(Use {
                    writes: may_write,
                    when,
                    at: Vec::new(),
                });
            }
            return Some(());
        }
        let is_length = access.mode == Mode::Length || access.purpose == Purpose::Formula;
        self.reach(
            container,
            value,
            (may_write && access.may_write(), is_length),
            when,
            uses,
        )
    }

    fn follow_heir(
        &mut self,
        container: &Container,
        heir: usize,
        may_write: bool,
        uses: &mut Vec<Use>,
    ) -> Option<()> {
        let facts = self.facts;
        let value = self.local(heir);
        if !leads_to(&value, &container.path)? {
            return Some(());
        }
        // An heir that outlives the code is a borrow that no wait can pass.
        (facts.locals[heir].expires < self.range.end).then_some(())?;
        (facts.accesses_to(heir, &self.range))
            .try_for_each(|access| self.follow(container, access, may_write, uses))
    }

    fn reach(
        &mut self,
        container: &Container,
        value: Value,
        (writes, is_length): (bool, bool),
        when: Node,
        uses: &mut Vec<Use>,
    ) -> Option<()> {
        match value {
            Value::Place(place) if place.base == Base::Path(container.path.clone()) => {
                if is_length && container.keeps_length(&place) {
                    return Some(());
                }
                let at = self.cells(container, &place);
                let is_certain = matches!(self.footprint.ops[when], Op::Literal(_));
                (!at.is_empty() || !is_certain).then_some(())?;
                uses.push(Use { writes, when, at });
                Some(())
            }
            Value::List(items) | Value::Choice(_, items) => items
                .into_iter()
                .try_for_each(|it| self.reach(container, it, (writes, is_length), when, uses)),
            other => leads_to(&other, &container.path)
                .filter(|leads| !leads)
                .map(drop),
        }
    }

    /// An index on each axis that stands for all of `place` there. Axes that it takes whole are left
    /// off the end.
    fn cells(&mut self, container: &Container, place: &Place) -> Vec<Node> {
        // Beyond a field that only one of the two has, their subscripts are of different things.
        let same = std::iter::zip(&container.fields, &place.fields)
            .take_while(|(a, b)| a == b)
            .count();
        let differing =
            [&container.fields, &place.fields].map(|fields| fields.get(same).map(|it| it.0));
        let count = differing.into_iter().flatten().min().unwrap_or(usize::MAX);
        let (mut at, mut bounded) = (Vec::new(), 0);
        for &axis in place.axes.iter().take(count) {
            let index = match axis {
                Axis::Fixed(index) => index,
                Axis::Open(Bound::End | Bound::Unknown, Bound::End | Bound::Unknown) => None,
                Axis::Open(start, end) => self.any_index(start, end),
            };
            let Some(node) = index.or_else(|| self.any_index(Bound::End, Bound::End)) else {
                break;
            };
            at.push(node);
            bounded = if index.is_some() { at.len() } else { bounded };
        }
        at.truncate(bounded);
        at
    }

    /// Any index from `start` until `end`.
    fn any_index(&mut self, start: Bound, end: Bound) -> Option<Node> {
        let start = match start {
            Bound::At(start) => start,
            _ => self.literal(0)?,
        };
        // It is a loop of its own, which no other shares.
        let name = Pos::MAX - self.footprint.ops.len();
        if let Bound::At(end) = end {
            let len = self.binary(Operator::Distance, Some(start), Some(end))?;
            let position = self.push(Op::Position(name, len))?;
            return self.push(Op::Item([start, end, position], false));
        }
        let endless = self.or_unknown(None);
        let position = self.push(Op::Position(name, endless));
        self.binary(Operator::Add, Some(start), position)
    }

    /// A condition that holds whenever `access` happens.
    fn when(&mut self, access: &Access) -> Node {
        let (mut when, mut all) = (access.when.as_deref(), self.literal(1));
        while let Some(inner) = when.filter(|it| it.at >= self.range.start) {
            if let (Some(condition), Some(rest), Some(zero)) =
                (self.number(&inner.condition), all, self.literal(0))
            {
                all = self.push(Op::Select(condition, vec![zero, rest])).or(all);
            }
            when = inner.outer.as_deref();
        }
        self.or_unknown(all)
    }
}

/// Whether `value` may be a part of `container`. `None` if that cannot be told.
fn leads_to(value: &Value, container: &Path) -> Option<bool> {
    match value {
        Value::Place(Place {
            base: Base::Path(path),
            ..
        }) => Some(path.root == container.root && !path.is_beside(container)),
        Value::Place(Place {
            base: Base::Source, ..
        })
        | Value::Unknown => None,
        Value::List(items) | Value::Choice(_, items) => items
            .iter()
            .try_fold(false, |any, it| Some(any | leads_to(it, container)?)),
        _ => Some(false),
    }
}
