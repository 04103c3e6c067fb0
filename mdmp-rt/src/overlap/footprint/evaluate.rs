//! The operations of a footprint, and their evaluation.

use super::affine::{Affine, corners};
use super::tables::within;
use super::{Ask, ENDLESS, Lattice, Operand, Span, Width};
use crate::overlap::Area;
use crate::overlap::area::Patch;
use crate::overlap::cells::AXES;

/// The value of an earlier operation, by its place in the list.
pub type Node = u16;

/// One step of a footprint. Arithmetic is the program's, in the type of its operands.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs, reason = "most are Rust's operators")]
pub enum Op {
    Literal(i64),
    Unknown,
    /// A question about an operand, or about its part at these subscripts.
    Ask(u16, Ask, &'static [Node]),
    /// The number of an iteration, from 0, in a loop of this length.
    Position(Node),
    /// The item of `a..b` at a position.
    Until(Node, Node, Node),
    /// The item of `a..=b` at a position.
    Through(Node, Node, Node),
    /// `b - a`, as true integers: the length of `a..b`, or less than 0.
    Distance(Node, Node),
    Add(Node, Node),
    Sub(Node, Node),
    Mul(Node, Node),
    Div(Node, Node),
    Rem(Node, Node),
    RemEuclid(Node, Node),
    SaturatingSub(Node, Node),
    Min(Node, Node),
    Max(Node, Node),
    /// To the type of the second.
    Cast(Node, Node),
    /// `cast_signed` or `cast_unsigned` of the first.
    Reinterpret(Node, Node),
    Less(Node, Node),
    Equal(Node, Node),
    /// The value at an index. `if` selects by its condition, which is 0 or 1.
    Select(Node, &'static [Node]),
    /// The first, if the second is sure to be true, and otherwise unknown.
    Given(Node, Node),
    /// A read of a container at these subscripts, under a condition.
    Read(u8, Node, &'static [Node]),
    /// The same for a write.
    Write(u8, Node, &'static [Node]),
    /// An exchange in place in a container, by the operands that are its plan and its buffer.
    Exchange(u8, u16, u16),
}

type Value = Result<Affine, Stop>;

/// Why an operation has no bounds.
#[derive(Clone, Copy)]
enum Stop {
    Unknown,
    /// The program never gets this far: a loop is empty, or a subscript out of bounds.
    Never,
}

/// A position that is confined to some iterations.
pub(in crate::overlap) type Narrowed = (Node, Span);

/// Cells that the code may touch.
pub(in crate::overlap) struct Access {
    pub container: u8,
    pub writes: bool,
    pub patch: Patch,
}

/// Loops up to this long are taken apart where their bounds alone are too coarse, as those of
/// `u[k + offsets[q]]` are.
const SHORT_LOOP: i64 = 256;
/// How many times one question may be split for that.
const SPLITS: u32 = 128;

/// A list of operations with its operands.
pub(in crate::overlap) struct Footprint<'a> {
    pub ops: &'a [Op],
    pub operands: &'a [Operand<'a>],
    values: Vec<Value>,
    narrowed: Vec<Narrowed>,
    /// How many of those the caller has asked for.
    fixed: usize,
    /// A position that, if it were narrower, would make some value more precise.
    coarse: Option<Narrowed>,
}

impl<'a> Footprint<'a> {
    /// Without operands, all are unknown.
    pub fn new(ops: &'a [Op], operands: Option<&'a [Operand<'a>]>) -> Self {
        Self {
            ops,
            operands: operands.unwrap_or_default(),
            values: Vec::with_capacity(ops.len()),
            narrowed: Vec::new(),
            fixed: 0,
            coarse: None,
        }
    }

    /// The values of an operation over all iterations, if they are known.
    pub fn bounds_of(&mut self, node: usize) -> Option<Span> {
        self.narrow(&[]);
        self.evaluate(node + 1);
        match self.values[node] {
            Ok(value) => Some(value.exact_in(value.width)?.span),
            Err(Stop::Never) => Some(Span::EMPTY),
            Err(Stop::Unknown) => None,
        }
    }

    /// Whether a condition is sure to hold in all iterations.
    pub fn holds(&mut self, node: usize) -> bool {
        self.bounds_of(node).is_some_and(|it| it.low >= 1)
    }

    /// Which of the `areas` these iterations may touch, as a bit for each.
    pub fn touched(&mut self, iterations: &[Narrowed], areas: &[(u8, &Area)]) -> u64 {
        let bits = |access: &Access| {
            let meets = |&(_, (container, area)): &(usize, &(u8, &Area))| {
                *container == access.container && area.meets_patch(&access.patch)
            };
            (areas.iter().enumerate().filter(meets)).fold(0, |bits, (nth, _)| bits | 1 << nth)
        };
        self.search(iterations, bits)
    }

    /// The union of `bits` over all that these iterations may touch.
    pub fn search(&mut self, iterations: &[Narrowed], bits: impl Fn(&Access) -> u64) -> u64 {
        let mut found = 0;
        self.narrow(iterations);
        self.refine(&mut { SPLITS }, &mut |this, is_last| {
            let new = this.accesses().fold(0, |all, it| all | bits(&it)) & !found;
            found |= if is_last { new } else { 0 };
            new != 0
        });
        found
    }

    /// All that the code may touch.
    pub fn collect(&mut self) -> Vec<Access> {
        let mut all = Vec::new();
        self.narrow(&[]);
        self.refine(&mut { SPLITS }, &mut |this, is_last| {
            if is_last {
                all.extend(this.accesses());
            }
            true
        });
        all
    }

    /// Roughly what these iterations may touch in the containers that the code writes.
    pub fn in_written(&mut self, iterations: &[Narrowed]) -> Vec<Access> {
        self.narrow(iterations);
        self.evaluate(self.ops.len());
        let is_written = |access: &Access| {
            (self.ops.iter()).any(|op| matches!(op, Op::Write(it, ..) if *it == access.container))
        };
        self.accesses().filter(is_written).collect()
    }

    fn narrow(&mut self, iterations: &[Narrowed]) {
        iterations.clone_into(&mut self.narrowed);
        self.fixed = iterations.len();
    }

    /// Shows `visit` the values, and then those for each half of a short loop for as long as it asks
    /// for more precision. It is told when no more is to be had.
    fn refine(&mut self, splits: &mut u32, visit: &mut dyn FnMut(&Self, bool) -> bool) {
        self.evaluate(self.ops.len());
        let coarse = self.coarse.filter(|_| *splits > 0);
        let (true, Some((node, span))) = (visit(self, coarse.is_none()), coarse) else {
            return;
        };
        *splits -= 1;
        let middle = span.low + span.len() / 2;
        for (low, high) in [(span.low, middle - 1), (middle, span.high)] {
            self.narrowed.push((node, Span::new(low, high)));
            self.refine(splits, visit);
            self.narrowed.pop();
        }
    }

    fn accesses(&self) -> impl Iterator<Item = Access> {
        self.ops.iter().filter_map(|op| {
            let (Op::Read(container, condition, at) | Op::Write(container, condition, at)) = *op
            else {
                return None;
            };
            match self.values[usize::from(condition)] {
                Err(Stop::Never) => return None,
                Ok(condition) if condition.as_constant() == Some(0) => return None,
                _ => {}
            }
            let mut patch = [Lattice::ALL; AXES];
            for (axis, &node) in at.iter().enumerate().take(AXES) {
                match self.values[usize::from(node)] {
                    Ok(index) => patch[axis] = index.lattice(),
                    // Further in, an `Index` of the program's may give an empty range a meaning.
                    Err(Stop::Never) if axis == 0 => return None,
                    // It may be a range, after which the next subscript is on the same axis.
                    Err(_) => break,
                }
            }
            Some(Access {
                container,
                writes: matches!(op, Op::Write(..)),
                patch,
            })
        })
    }

    fn evaluate(&mut self, count: usize) {
        self.values.clear();
        self.coarse = None;
        for (name, &op) in (0..).zip(&self.ops[..count]) {
            let value = self.apply(op, name);
            self.values.push(value);
        }
    }

    fn get(&self, node: Node) -> Result<&Affine, Stop> {
        self.values[usize::from(node)].as_ref().map_err(|it| *it)
    }

    /// For operations that see the difference between a value and its wrapped form.
    fn exact(&self, a: Node, b: Node) -> Result<(Affine, Affine), Stop> {
        let (a, b) = (self.get(a)?, self.get(b)?);
        let width = a.width.with(b.width);
        known(a.exact_in(width).zip(b.exact_in(width)))
    }

    fn apply(&mut self, op: Op, name: Node) -> Value {
        match op {
            Op::Literal(value) => Ok(Affine::constant(value, Width::Literal)),
            Op::Ask(operand, ask, at) => self.ask(operand, ask, at, name),
            Op::Position(len) => self.position(len, name),
            Op::Until(a, b, position) => self.item(a, b, 1, position, name),
            Op::Through(a, b, position) => self.item(a, b, 0, position, name),
            Op::Distance(a, b) => {
                let (a, b) = self.exact(a, b)?;
                known(known(b.plus(-1, &a))?.computed_in(Width::Signed(64)))
            }
            Op::Add(a, b) | Op::Sub(a, b) | Op::Mul(a, b) => {
                let (a, b) = (self.get(a)?, self.get(b)?);
                let result = match op {
                    Op::Add(..) => a.plus(1, b),
                    Op::Sub(..) => a.plus(-1, b),
                    _ => a.times(b, name),
                };
                known(result.and_then(|it| it.computed_in(a.width.with(b.width))))
            }
            Op::Div(a, b) | Op::Rem(a, b) | Op::RemEuclid(a, b) => {
                let (a, b) = self.exact(a, b)?;
                self.note_coarse(&a);
                known(divide(op, &a, &b, name))
            }
            Op::SaturatingSub(a, b) => {
                let (a, b) = self.exact(a, b)?;
                let difference = known(a.plus(-1, &b))?;
                // Only a type that is known to be unsigned stops at 0.
                let floor = Affine::constant(0, a.width);
                known(match a.width {
                    Width::Unsigned(_) => extreme(&difference, &floor, true, name),
                    width => difference
                        .computed_in(width)
                        .and_then(|it| it.exact_in(it.width)),
                })
            }
            Op::Min(a, b) | Op::Max(a, b) => {
                let (a, b) = self.exact(a, b)?;
                known(extreme(&a, &b, matches!(op, Op::Max(..)), name))
            }
            Op::Cast(value, to) => known(self.get(value)?.cast(self.get(to)?.width)),
            Op::Reinterpret(value, _) => {
                let value = self.get(value)?;
                known(value.width.flipped().and_then(|width| value.cast(width)))
            }
            Op::Less(a, b) | Op::Equal(a, b) => {
                let (a, b) = self.exact(a, b)?;
                let difference = known(a.plus(-1, &b))?;
                let Span { low, high } = difference.span;
                let (must, may) = match op {
                    Op::Less(..) => (high < 0, low < 0),
                    _ => (low == 0 && high == 0, low <= 0 && high >= 0),
                };
                if may && !must {
                    self.note_coarse(&difference);
                }
                let span = Span::new(must.into(), may.into());
                known(Affine::variable(name, span, Width::Literal))
            }
            Op::Select(index, choices) => self.select(index, choices, name),
            Op::Given(value, condition) => match self.get(condition)?.span.low {
                1.. => self.get(value).copied(),
                _ => Err(Stop::Unknown),
            },
            Op::Unknown | Op::Read(..) | Op::Write(..) | Op::Exchange(..) => Err(Stop::Unknown),
        }
    }

    fn ask(&mut self, operand: u16, ask: Ask, at: &[Node], name: Node) -> Value {
        let mut spans = [Span::ALL; AXES];
        let spans = known(spans.get_mut(..at.len()))?;
        for (span, &node) in spans.iter_mut().zip(at).filter(|_| !ask.is_about_type()) {
            let index = *self.get(node)?;
            self.note_coarse(&index);
            *span = index.span;
        }
        let operand = known(self.operands.get(usize::from(operand)))?;
        let bounds = known(operand.ask(ask, spans))?;
        if bounds.span.is_empty() {
            return Err(Stop::Never);
        }
        known(Affine::variable(name, bounds.span, bounds.width))
    }

    fn position(&self, len: Node, name: Node) -> Value {
        let len = match self.get(len).map(|len| len.exact_in(len.width)) {
            Ok(Some(len)) => len.span.high.min(ENDLESS),
            Ok(None) | Err(Stop::Unknown) => ENDLESS,
            Err(Stop::Never) => 0,
        };
        let limits = self.narrowed.iter().filter(|it| it.0 == name);
        let span = limits.fold(Span::new(0, len.max(0) - 1), |span, it| span.and(it.1));
        if span.is_empty() {
            return Err(Stop::Never);
        }
        known(Affine::variable(name, span, Width::INDEX))
    }

    /// The item at `position` of the range from `a` to `b`, less the `excluded` last one.
    fn item(&self, a: Node, b: Node, excluded: i64, position: Node, name: Node) -> Value {
        let offset = self.get(position)?;
        let (a, b) = self.exact(a, b)?;
        let shifted = known(a.plus(1, offset))?;
        let span = (shifted.span).and(Span::new(i64::MIN, b.span.high.saturating_sub(excluded)));
        if span.is_empty() {
            return Err(Stop::Never);
        }
        // Where the ranges differ in length, the longest does not follow the last start.
        let are_alike = b.offset_from(&a).is_some();
        if are_alike || span == shifted.span {
            return Ok(shifted);
        }
        known(Affine::variable(name, span, a.width))
    }

    fn select(&mut self, index: Node, choices: &[Node], name: Node) -> Value {
        let span = match self.get(index).copied() {
            Ok(index) => {
                self.note_coarse(&index);
                index.span
            }
            Err(Stop::Unknown) => Span::ALL,
            Err(Stop::Never) => Span::EMPTY,
        };
        let chosen = choices[within(span, choices.len())].iter();
        let values = chosen.map(|&node| self.get(node));
        let mut values = values.filter(|it| !matches!(it, Err(Stop::Never)));
        let first = *values.next().unwrap_or(Err(Stop::Never))?;
        // How far the others lie from the first, and all their values together.
        let (mut shifts, mut hull, mut width) = (Some(Span::of(0)), first.span, first.width);
        for other in values {
            let other = other?;
            let shift = other.offset_from(&first).map(Span::of);
            shifts = shifts.zip(shift).map(|(all, shift)| all.or(shift));
            (hull, width) = (hull.or(other.span), width.with(other.width));
        }
        let value = match shifts {
            Some(shifts) => Affine::variable(name, shifts, width).and_then(|it| it.plus(1, &first)),
            None => Affine::variable(name, hull, width),
        };
        known(match width {
            Width::Literal => value,
            _ => value.and_then(|it| it.computed_in(width)),
        })
    }

    /// Notes that a result would be more precise if `value` were one number.
    fn note_coarse(&mut self, value: &Affine) {
        let is_free = |node: Node| self.narrowed[..self.fixed].iter().all(|it| it.0 != node);
        let short = |node: Node| {
            let is_position = matches!(self.ops[usize::from(node)], Op::Position(_));
            let span = self.get(node).ok()?.span;
            (is_position && is_free(node) && span.len() <= SHORT_LOOP).then_some((node, span))
        };
        self.coarse = self.coarse.or_else(|| value.variables().find_map(short));
    }
}

fn known<T>(value: Option<T>) -> Result<T, Stop> {
    value.ok_or(Stop::Unknown)
}

fn divide(op: Op, a: &Affine, b: &Affine, name: Node) -> Option<Affine> {
    // Below zero, `/` and `%` round the other way.
    if b.span.low <= 0 || a.span.low < 0 && !matches!(op, Op::RemEuclid(..)) {
        return None;
    }
    let turns = corners(a.span, b.span, i64::checked_div_euclid)?;
    match op {
        Op::Div(..) => Affine::variable(name, turns, a.width),
        _ if turns.low == turns.high => a.plus(-turns.low, b),
        _ => Affine::variable(name, Span::new(0, b.span.high - 1), a.width),
    }
}

fn extreme(a: &Affine, b: &Affine, is_max: bool, name: Node) -> Option<Affine> {
    let difference = a.plus(-1, b)?.span;
    if difference.low >= 0 || difference.high <= 0 {
        let is_first = (difference.low >= 0) == is_max;
        return Some(if is_first { *a } else { *b });
    }
    let pick = if is_max { i64::max } else { i64::min };
    let span = Span::new(pick(a.span.low, b.span.low), pick(a.span.high, b.span.high));
    Affine::variable(name, span, a.width)
}
