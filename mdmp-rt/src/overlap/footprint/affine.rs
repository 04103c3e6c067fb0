//! Integer arithmetic on ranges of values. It cannot panic, and it knows where the program's wraps.

use super::{Lattice, Node, Span};

/// What is known of a value's type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Width {
    /// Any integer type, and the value is sure to fit it.
    Literal,
    /// Any integer type, so the true value may have wrapped at any power of two.
    Untyped,
    /// With its number of bits.
    Signed(u8),
    /// The same.
    Unsigned(u8),
}

impl Width {
    pub(super) const INDEX: Self = Self::of(usize::BITS, false);
    /// `k - n + 1` may pass below zero on its way to a valid index, so in this type a negative number stands
    /// for the wrapped one.
    const WORD: Self = Self::Unsigned(64);

    pub(in crate::overlap) const fn of(bits: u32, is_signed: bool) -> Self {
        match is_signed {
            true => Self::Signed(bits as u8),
            false => Self::Unsigned(bits as u8),
        }
    }

    /// The type of the same size and the other signedness.
    pub(super) fn flipped(self) -> Option<Self> {
        match self {
            Self::Signed(bits) => Some(Self::Unsigned(bits)),
            Self::Unsigned(bits) => Some(Self::Signed(bits)),
            Self::Literal | Self::Untyped => None,
        }
    }

    /// The values that every type of this width holds.
    fn span(self) -> Span {
        let most = |bits: u8| i64::MAX >> 63_u8.saturating_sub(bits);
        match self {
            Self::Literal => Span::new(i64::MIN, i64::MAX),
            Self::Untyped => Span::new(0, i8::MAX.into()),
            Self::Signed(bits) => Span::new(-most(bits - 1) - 1, most(bits - 1)),
            Self::Unsigned(bits) => Span::new(0, most(bits)),
        }
    }

    /// The type of two values that an operator takes together.
    pub(super) fn with(self, other: Self) -> Self {
        match (self, other) {
            (Self::Literal, _) => other,
            (Self::Untyped, Self::Literal) => self,
            (Self::Untyped, _) => other,
            _ => self,
        }
    }
}

/// `factor` times a variable that runs from 0 to `last`. A variable is named by the node that
/// made it, so that `(i + 1) * n - i * n` is known to be `n`.
#[derive(Clone, Copy, Default)]
struct Term {
    variable: Node,
    factor: i64,
    last: i64,
}

const TERMS: usize = 6;

/// The values `constant + term + term + ..`.
#[derive(Clone, Copy)]
pub(super) struct Affine {
    constant: i64,
    terms: [Term; TERMS],
    len: usize,
    pub(super) span: Span,
    pub(super) width: Width,
}

impl Affine {
    pub(super) fn constant(value: i64, width: Width) -> Self {
        Self {
            constant: value,
            terms: [Term::default(); TERMS],
            len: 0,
            span: Span::of(value),
            width,
        }
    }

    /// Any value of `span`, which is not empty.
    pub(super) fn variable(name: Node, span: Span, width: Width) -> Option<Self> {
        Self::constant(span.low, width).widened(name, 1, span.high.checked_sub(span.low)?)
    }

    /// Itself plus `factor` times a variable.
    fn widened(mut self, variable: Node, factor: i64, last: i64) -> Option<Self> {
        let terms = &mut self.terms[..self.len];
        if let Some(at) = terms.iter().position(|it| it.variable == variable) {
            terms[at].factor = terms[at].factor.checked_add(factor)?;
            if terms[at].factor == 0 {
                self.len -= 1;
                self.terms.swap(at, self.len);
            }
        } else if factor != 0 && last != 0 {
            *self.terms.get_mut(self.len)? = Term {
                variable,
                factor,
                last,
            };
            self.len += 1;
        }
        self.measured()
    }

    fn measured(mut self) -> Option<Self> {
        self.span = Span::of(self.constant);
        for term in &self.terms[..self.len] {
            let reach = term.factor.checked_mul(term.last)?;
            self.span.low = self.span.low.checked_add(reach.min(0))?;
            self.span.high = self.span.high.checked_add(reach.max(0))?;
        }
        Some(self)
    }

    pub(super) fn as_constant(&self) -> Option<i64> {
        (self.len == 0).then_some(self.constant)
    }

    /// `self - other`, if that is always the same.
    pub(super) fn offset_from(&self, other: &Self) -> Option<i64> {
        self.plus(-1, other)?.as_constant()
    }

    pub(super) fn variables(&self) -> impl Iterator<Item = Node> {
        self.terms[..self.len].iter().map(|term| term.variable)
    }

    pub(super) fn lattice(&self) -> Lattice {
        let terms = self.terms[..self.len].iter();
        let loops = terms.map(|term| (term.factor, term.last.saturating_add(1)));
        Lattice::new(self.constant, loops)
    }

    /// `self + factor * other`, as true integers.
    pub(super) fn plus(&self, factor: i64, other: &Self) -> Option<Self> {
        let mut sum = *self;
        sum.constant = self
            .constant
            .checked_add(other.constant.checked_mul(factor)?)?;
        for term in &other.terms[..other.len] {
            sum = sum.widened(term.variable, term.factor.checked_mul(factor)?, term.last)?;
        }
        sum.measured()
    }

    /// As true integers. A product of two variables is a new one, called `name`.
    pub(super) fn times(&self, other: &Self, name: Node) -> Option<Self> {
        let zero = Self::constant(0, self.width);
        match (self.as_constant(), other.as_constant()) {
            (Some(factor), _) => zero.plus(factor, other),
            (_, Some(factor)) => zero.plus(factor, self),
            _ => {
                let span = corners(self.span, other.span, i64::checked_mul)?;
                Self::variable(name, span, self.width)
            }
        }
    }

    /// The result of `+`, `-` or `*` in a type of this width, unless that may wrap it unseen.
    pub(super) fn computed_in(mut self, width: Width) -> Option<Self> {
        self.width = match width {
            Width::Literal => Width::Untyped,
            _ => width,
        };
        let may_wrap = matches!(self.width, Width::Untyped | Width::WORD);
        (may_wrap || self.fits(width)).then_some(self)
    }

    fn fits(&self, width: Width) -> bool {
        self.span.and(width.span()) == self.span
    }

    /// Itself, if these are the very values that the program has in a type of this width.
    pub(super) fn exact_in(mut self, width: Width) -> Option<Self> {
        let is_exact = self.width == Width::Literal || self.fits(width);
        self.width = width;
        is_exact.then_some(self)
    }

    /// `self as` a type of this width.
    pub(super) fn cast(self, width: Width) -> Option<Self> {
        let exact = self.exact_in(self.width);
        // Between types of 64 bits the bits stay as they are, and so does our number.
        let keeps_bits =
            self.width == Width::WORD && matches!(width, Width::WORD | Width::Signed(64));
        exact.or(keeps_bits.then_some(self))?.computed_in(width)
    }
}

/// The range of a function that is monotonic in each argument.
pub(super) fn corners(a: Span, b: Span, f: impl Fn(i64, i64) -> Option<i64>) -> Option<Span> {
    let pairs = [a.low, a.high].map(|x| [(x, b.low), (x, b.high)]);
    let mut pairs = pairs.as_flattened().iter();
    pairs.try_fold(Span::EMPTY, |all, &(x, y)| Some(all.or(Span::of(f(x, y)?))))
}
