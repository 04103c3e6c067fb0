//! The little that syntax tells about a variable's type.

use syn::{BinOp, Expr, GenericArgument, PathArguments, Type, UnOp};

use super::methods::Method;
use super::walk::Walker;
use crate::syntax::bare;
use crate::syntax::macros::{Effect, Standard};
use crate::syntax::place::{self, argument_of};

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Class {
    pub kind: Kind,
    /// Behind at most one reference it is only data: it holds no borrow and no communicator.
    pub is_data: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// A number or a `bool`.
    Copy,
    /// `a..b` or `a..=b`.
    Range,
    /// Anything else that is not a reference.
    Owned,
    Shared,
    Unique,
    /// A `RefMut` or a lock's guard, whose fields are one borrow.
    Guard,
    Unknown,
}

const NUMBERS: [&str; 16] = [
    "u8", "u16", "u32", "u64", "u128", "usize", "i8", "i16", "i32", "i64", "i128", "isize", "f32",
    "f64", "bool", "char",
];

impl Class {
    pub const UNKNOWN: Self = Self::new(Kind::Unknown, false);
    pub const NUMBER: Self = Self::new(Kind::Copy, true);
    const DATA: Self = Self::new(Kind::Owned, true);

    pub const fn new(kind: Kind, is_data: bool) -> Self {
        Self { kind, is_data }
    }

    /// Whether a value of this class borrows nothing.
    pub fn is_owned_data(self) -> bool {
        self.is_data && matches!(self.kind, Kind::Copy | Kind::Range | Kind::Owned)
    }

    fn holding(parts: impl IntoIterator<Item = Self>) -> Self {
        Self::new(Kind::Owned, parts.into_iter().all(Self::is_owned_data))
    }

    fn reference(is_mut: bool, to: Self) -> Self {
        let kind = if is_mut { Kind::Unique } else { Kind::Shared };
        Self::new(kind, to.is_owned_data())
    }

    pub fn of_type(ty: &Type) -> Self {
        match ty {
            Type::Paren(inner) => Self::of_type(&inner.elem),
            Type::Group(inner) => Self::of_type(&inner.elem),
            Type::Reference(to) => {
                Self::reference(to.mutability.is_some(), Self::of_type(&to.elem))
            }
            Type::Slice(slice) => Self::holding([Self::of_type(&slice.elem)]),
            Type::Array(array) => Self::holding([Self::of_type(&array.elem)]),
            Type::Tuple(tuple) => Self::holding(tuple.elems.iter().map(Self::of_type)),
            Type::Path(path) => path
                .path
                .segments
                .last()
                .map_or(Self::UNKNOWN, Self::of_name),
            _ => Self::UNKNOWN,
        }
    }

    fn of_name(segment: &syn::PathSegment) -> Self {
        let arguments = match &segment.arguments {
            PathArguments::AngleBracketed(list) => list.args.iter().collect(),
            _ => Vec::new(),
        };
        let parts = arguments.iter().map(|argument| match argument {
            GenericArgument::Type(ty) => Self::of_type(ty),
            _ => Self::UNKNOWN,
        });
        match &*segment.ident.to_string() {
            name if NUMBERS.contains(&name) => Self::NUMBER,
            "String" | "str" => Self::DATA,
            "RefMut" | "MutexGuard" | "RwLockWriteGuard" | "Pin" => Self::new(Kind::Guard, false),
            _ if arguments.is_empty() => Self::UNKNOWN,
            "Range" | "RangeInclusive" if parts.clone().eq([Self::NUMBER]) => {
                Self::new(Kind::Range, true)
            }
            "Vec" | "VecDeque" | "Box" | "Option" | "Complex" => Self::holding(parts),
            name if is_array(name) => Self::holding(parts.take(1)),
            _ => Self::UNKNOWN,
        }
    }
}

/// ndarray's owned arrays.
fn is_array(name: &str) -> bool {
    let dimension = name.strip_prefix("Array");
    dimension.is_some_and(|rest| matches!(rest, "" | "D" | "1" | "2" | "3" | "4" | "5" | "6"))
}

/// `+=` and its kin.
pub fn is_assignment(op: &BinOp) -> bool {
    use BinOp::{
        AddAssign, BitAndAssign, BitOrAssign, BitXorAssign, DivAssign, MulAssign, RemAssign,
        ShlAssign, ShrAssign, SubAssign,
    };
    matches!(
        op,
        AddAssign(_)
            | SubAssign(_)
            | MulAssign(_)
            | DivAssign(_)
            | RemAssign(_)
            | BitXorAssign(_)
            | BitAndAssign(_)
            | BitOrAssign(_)
            | ShlAssign(_)
            | ShrAssign(_)
    )
}

/// Whether `expr` is the kind of constant that a token starts as: one value, or none.
pub fn is_literal(expr: &Expr) -> bool {
    let is_short = |len: &Expr| place::integer(len).is_some_and(|len| len <= 1);
    match bare(expr) {
        Expr::Lit(_) => true,
        Expr::Unary(unary) => is_literal(&unary.expr),
        Expr::Cast(cast) => is_literal(&cast.expr),
        Expr::Tuple(tuple) => tuple.elems.is_empty(),
        Expr::Array(array) => array.elems.len() <= 1 && array.elems.iter().all(is_literal),
        Expr::Repeat(repeat) => is_literal(&repeat.expr) && is_short(&repeat.len),
        Expr::Macro(call) => Standard::read(&call.mac).is_some_and(|read| {
            read.effect == Effect::Builds
                && match &read.arguments[..] {
                    [value] => is_literal(value),
                    [value, len] => read.repeats && is_literal(value) && is_short(len),
                    _ => false,
                }
        }),
        _ => false,
    }
}

impl Walker {
    pub(super) fn class_of(&self, expr: &Expr) -> Class {
        let all = |parts: &mut dyn Iterator<Item = &Expr>| {
            Class::holding(parts.map(|part| self.class_of(part)))
        };
        // On anything but numbers an operator may be the program's, and give anything.
        let operated = |operands: &[&Expr]| {
            let mut classes = operands.iter().map(|it| self.class_of(it));
            if classes.clone().all(|it| it == Class::NUMBER) {
                Class::NUMBER
            } else if classes.all(|it| it.is_data) {
                Class::DATA
            } else {
                Class::UNKNOWN
            }
        };
        match bare(expr) {
            Expr::Lit(literal) if matches!(literal.lit, syn::Lit::Str(_)) => Class::DATA,
            Expr::Lit(_) => Class::NUMBER,
            Expr::Cast(cast) => Class::of_type(&cast.ty),
            Expr::Path(_) => match place::variable(expr).and_then(|name| self.resolve(name)) {
                Some(local) => self.facts.locals[local].class,
                None => Class::UNKNOWN,
            },
            Expr::Reference(to) => {
                Class::reference(to.mutability.is_some(), self.class_of(&to.expr))
            }
            Expr::Unary(unary) if !matches!(unary.op, UnOp::Deref(_)) => operated(&[&unary.expr]),
            Expr::Binary(binary) => operated(&[&binary.left, &binary.right]),
            Expr::Index(index) if self.class_of(&index.expr).is_data => Class::DATA,
            Expr::Range(range) if range.start.is_some() && range.end.is_some() => {
                Class::new(Kind::Range, true)
            }
            Expr::Array(array) => all(&mut array.elems.iter()),
            Expr::Tuple(tuple) => all(&mut tuple.elems.iter()),
            Expr::Repeat(repeat) => Class::holding([self.class_of(&repeat.expr)]),
            Expr::Struct(_) => Class::new(Kind::Owned, false),
            Expr::Macro(call) => match Standard::read(&call.mac) {
                Some(read) if read.effect == Effect::Reads => Class::DATA,
                Some(read) if read.repeats => all(&mut read.arguments.iter().take(1)),
                Some(read) if !read.arguments.is_empty() => all(&mut read.arguments.iter()),
                _ => Class::UNKNOWN,
            },
            Expr::Call(call) => match (argument_of("Some", expr), bare(&call.func)) {
                (Some(value), _) => Class::holding([self.class_of(value)]),
                (None, Expr::Path(function)) if makes_array(&function.path) => Class::DATA,
                _ => Class::UNKNOWN,
            },
            Expr::MethodCall(call) => match &*call.method.to_string() {
                "len" | "nrows" | "ncols" | "rank" | "size" | "count" => Class::NUMBER,
                "sum" | "product" => Class::DATA,
                "borrow_mut" | "lock" | "write" => Class::new(Kind::Guard, false),
                "unwrap" | "expect" => match self.class_of(&call.receiver) {
                    class if class.kind == Kind::Guard || class.is_owned_data() => class,
                    _ => Class::UNKNOWN,
                },
                "clone" | "to_vec" | "to_owned" => match self.class_of(&call.receiver) {
                    class if class.is_owned_data() => class,
                    class if class.is_data && call.method != "clone" => Class::DATA,
                    _ => Class::UNKNOWN,
                },
                name if Method::named(name) == Method::Arithmetic => {
                    match self.class_of(&call.receiver) {
                        class if class.is_owned_data() => Class::DATA,
                        _ => Class::UNKNOWN,
                    }
                }
                _ => Class::UNKNOWN,
            },
            _ => Class::UNKNOWN,
        }
    }
}

impl Walker {
    /// Whether evaluating `expr` is sure to run none of the program's own code, and to read nothing
    /// but numbers and lengths.
    pub(super) fn is_primitive(&self, expr: &Expr) -> bool {
        let all = |mut parts: &mut dyn Iterator<Item = &Expr>| {
            Iterator::all(&mut parts, |it| self.is_primitive(it))
        };
        // A length can be nothing but a number.
        let is_count = |it: &Expr| self.is_primitive(it) || place::variable(it).is_some();
        match bare(expr) {
            Expr::Lit(_) => true,
            Expr::Path(_) => self.path(expr).is_some_and(|it| self.facts.locals[it.root].is_primitive),
            Expr::Unary(it) => !matches!(it.op, UnOp::Deref(_)) && self.is_primitive(&it.expr),
            Expr::Binary(it) => !is_assignment(&it.op) && all(&mut [&*it.left, &it.right].into_iter()),
            Expr::Cast(it) => is_count(&it.expr) && Class::of_type(&it.ty) == Class::NUMBER,
            Expr::Array(it) => all(&mut it.elems.iter()),
            Expr::Tuple(it) => all(&mut it.elems.iter()),
            Expr::Repeat(it) => self.is_primitive(&it.expr),
            Expr::Macro(call) => Standard::read(&call.mac).is_some_and(|read| {
                let is_ours = call.mac.path.is_ident("vec") && !self.surroundings.macros.iter().any(|it| it == "vec");
                is_ours && matches!(&read.arguments[..], [value, len] if self.is_primitive(value) && is_count(len))
            }),
            Expr::MethodCall(call) if call.method == "len" && call.args.is_empty() => {
                place::variable(&call.receiver).is_some() && self.class_of(&call.receiver).is_data
            }
            _ => false,
        }
    }

    /// Whether a later use may have to settle a part of the type of `expr`.
    pub(super) fn is_vague(&self, expr: &Expr) -> bool {
        let is_open = |name: &syn::Ident| {
            [
                "new",
                "with_capacity",
                "default",
                "None",
                "collect",
                "into",
                "parse",
            ]
            .iter()
            .any(|it| name == it)
                || self.has_type_parameters && (name == "zeros" || name == "ones")
        };
        let names = |path: &syn::Path| {
            let mut segments = path.segments.iter();
            segments
                .clone()
                .all(|it| it.arguments.is_none() && it.ident != "Managed")
                && segments.any(|it| is_open(&it.ident))
        };
        match bare(expr) {
            Expr::Path(it) => match self.path(expr) {
                Some(path) => self.facts.is_vague(path.root, self.now - 1),
                None => names(&it.path),
            },
            Expr::Call(it) => self.is_vague(&it.func) || it.args.iter().any(|it| self.is_vague(it)),
            Expr::MethodCall(it) => {
                is_open(&it.method) && it.turbofish.is_none() || self.is_vague(&it.receiver)
            }
            Expr::Reference(it) => self.is_vague(&it.expr),
            Expr::Repeat(it) => self.is_vague(&it.expr),
            Expr::Array(it) => it.elems.first().is_none_or(|it| self.is_vague(it)),
            Expr::Tuple(it) => it.elems.iter().any(|it| self.is_vague(it)),
            Expr::Macro(call) => Standard::read(&call.mac).is_some_and(|read| {
                read.effect == Effect::Builds
                    && read.arguments.first().is_none_or(|it| self.is_vague(it))
            }),
            _ => false,
        }
    }
}

/// `Array2::zeros`.
fn makes_array(function: &syn::Path) -> bool {
    let mut names = function
        .segments
        .iter()
        .rev()
        .map(|segment| segment.ident.to_string());
    names
        .next()
        .is_some_and(|name| name == "zeros" || name == "ones")
        && names.next().is_some_and(|name| is_array(&name))
}
