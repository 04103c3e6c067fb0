//! What can be evaluated ahead of its place: code with no effect but a panic that a test rules out.

use std::ops::Range;

use proc_macro2::Span;
use syn::{BinOp, Expr, UnOp};

use super::reader::constant;
use super::walk::Walker;
use super::{Kind, Pos, Term};
use crate::syntax::place::{self, Projection, View, argument_of, referent};
use crate::syntax::{Directive, bare};

/// A test that evaluating an expression will neither panic nor run any of the program's own code.
pub enum Guard {
    Fits(Term),
    /// This place's last subscript is in bounds.
    InBounds(Box<Expr>),
    /// No `Deref` of the program's lies between this place and its fields.
    IsPlain(Box<Expr>),
    /// This is one of the standard pointers.
    IsPointer(Box<Expr>),
    /// This value is of standard types throughout.
    IsInert(Box<Expr>),
}

/// The guards of an expression, or what it holds that rules it out.
pub type Guards = Result<Vec<Guard>, &'static str>;

/// The condition of an `if` that holds transfers.
pub struct Condition {
    pub expr: Expr,
    pub span: Span,
    pub range: Range<Pos>,
    /// What must hold for it to be evaluated early.
    pub guards: Guards,
}

const CALL: &str =
    "its arguments hold a call; bind it with `let` above the work to let the start move";
const POINTER: &str = "an argument is read through a pointer that the work might change; bind it with `let` above the work";
const CAPTURED: &str = "an argument is a field of a variable that its closure has captured";
const OTHER: &str = "an argument is more than arithmetic on variables; bind it with `let` above the work to let the start move";

struct Guarding<'a> {
    walker: &'a Walker,
    guards: Vec<Guard>,
}

impl Walker {
    fn guarded(&self, add: impl FnOnce(&mut Guarding) -> Result<(), &'static str>) -> Guards {
        let mut guarding = Guarding {
            walker: self,
            guards: Vec::new(),
        };
        add(&mut guarding).map(|()| guarding.guards)
    }

    /// Notes the condition of `it`, which was walked in `range`. Returns its index.
    pub(super) fn condition(&mut self, it: &syn::ExprIf, range: Range<Pos>) -> usize {
        self.facts.conditions.push(Condition {
            expr: bare(&it.cond).clone(),
            span: it.if_token.span,
            range,
            guards: self.guarded(|this| this.test(&it.cond)),
        });
        self.facts.conditions.len() - 1
    }

    pub(super) fn guards(&self, directive: &Directive) -> Guards {
        self.guarded(|this| {
            directive
                .keys
                .iter()
                .try_for_each(|(_, value)| this.value(value))?;
            let buffers = directive.buffers.iter().map(|buffer| &buffer.expr);
            for place in buffers.chain([&directive.subject]).map(referent) {
                // What a buffer points to is watched; what a number is read through is not.
                match place::project(place) {
                    Some((pointer, Projection::Deref)) => {
                        this.value(pointer)?;
                        this.guards
                            .push(Guard::IsPointer(Box::new(pointer.clone())));
                    }
                    _ => this.value(place)?,
                }
            }
            // A communicator is found by `Deref`.
            this.plain(referent(&directive.subject))
        })
    }
}

impl Guarding<'_> {
    fn test(&mut self, test: &Expr) -> Result<(), &'static str> {
        match bare(test) {
            Expr::Binary(it) => match it.op {
                BinOp::And(_) | BinOp::Or(_) => {
                    self.test(&it.left)?;
                    self.test(&it.right)
                }
                BinOp::Eq(_)
                | BinOp::Ne(_)
                | BinOp::Lt(_)
                | BinOp::Le(_)
                | BinOp::Gt(_)
                | BinOp::Ge(_) => {
                    self.primitive(&it.left)?;
                    self.primitive(&it.right)
                }
                _ => Err(OTHER),
            },
            Expr::Unary(it) if matches!(it.op, UnOp::Not(_)) => self.test(&it.expr),
            Expr::MethodCall(it) if it.method == "is_some" || it.method == "is_none" => {
                self.primitive(&it.receiver)
            }
            Expr::Lit(_) | Expr::Path(_) | Expr::Field(_) => self.primitive(test),
            _ => Err(OTHER),
        }
    }

    /// A value to which an operator or a method is applied, which must be the standard one.
    fn primitive(&mut self, operand: &Expr) -> Result<(), &'static str> {
        self.value(operand)?;
        match bare(operand) {
            // A variant, `None` say, may take its type from the other side.
            Expr::Path(it) if self.walker.path(operand).is_none() && constant(it).is_none() => {
                return Err(OTHER);
            }
            // These have guards of their own.
            Expr::Lit(_) | Expr::Binary(_) | Expr::MethodCall(_) | Expr::Cast(_) => {}
            Expr::Unary(it) if matches!(it.op, UnOp::Neg(_)) => {}
            Expr::Path(_) | Expr::Field(_) | Expr::Index(_) | Expr::Unary(_) => {
                self.guards.push(Guard::IsInert(Box::new(operand.clone())));
            }
            _ => return Err(OTHER),
        }
        Ok(())
    }

    fn plain(&mut self, place: &Expr) -> Result<(), &'static str> {
        self.walker.path(place).ok_or(OTHER)?;
        self.guards.push(Guard::IsPlain(Box::new(place.clone())));
        Ok(())
    }

    fn fits(&mut self, expr: &Expr, otherwise: &'static str) -> Result<(), &'static str> {
        let term = Some(self.walker.term(expr)).filter(|it| it.measure().1);
        self.guards.push(Guard::Fits(term.ok_or(otherwise)?));
        Ok(())
    }

    fn all<'e>(&mut self, parts: impl IntoIterator<Item = &'e Expr>) -> Result<(), &'static str> {
        parts.into_iter().try_for_each(|part| self.value(part))
    }

    /// Fails unless `expr` has no effect but a panic that the guards can rule out.
    fn value(&mut self, expr: &Expr) -> Result<(), &'static str> {
        if let Some((base, projection)) = place::project(expr) {
            self.value(base)?;
            return self.projection(expr, base, projection);
        }
        match bare(expr) {
            Expr::Lit(_) | Expr::Path(_) => Ok(()),
            Expr::Unary(it) if matches!(it.op, UnOp::Neg(_)) => {
                place::integer(&it.expr).map(drop).ok_or(OTHER)
            }
            Expr::Reference(it) => self.value(&it.expr),
            Expr::Cast(it) => self.value(&it.expr),
            Expr::Array(it) => self.all(&it.elems),
            Expr::Tuple(it) => self.all(&it.elems),
            Expr::Range(it) => self.all(it.start.as_deref().into_iter().chain(it.end.as_deref())),
            Expr::Call(_) => self.value(argument_of("Some", expr).ok_or(CALL)?),
            Expr::Binary(it)
                if matches!(it.op, BinOp::BitXor(_) | BinOp::BitAnd(_) | BinOp::BitOr(_)) =>
            {
                self.primitive(&it.left)?;
                self.primitive(&it.right)
            }
            Expr::Binary(it) => {
                self.all([&*it.left, &it.right])?;
                self.fits(expr, OTHER)
            }
            Expr::MethodCall(it) if it.method == "checked_sub" || it.method == "checked_add" => {
                self.primitive(&it.receiver)?;
                self.all(&it.args)
            }
            // The term is known only if these are the standard methods.
            Expr::MethodCall(it)
                if ["len", "nrows", "ncols", "rank", "size"]
                    .iter()
                    .any(|name| it.method == name) =>
            {
                self.value(&it.receiver)?;
                self.walker
                    .formula_call(bare(expr))
                    .map_or(Ok(()), |_| Err(CALL))?;
                self.fits(expr, CALL)
            }
            Expr::MethodCall(_) | Expr::Macro(_) => Err(CALL),
            _ => Err(OTHER),
        }
    }

    fn projection(
        &mut self,
        place: &Expr,
        base: &Expr,
        step: Projection,
    ) -> Result<(), &'static str> {
        match step {
            Projection::Field(_) => {
                let root = self.walker.path(base).ok_or(OTHER)?.root;
                if self.walker.facts.locals[root].closure != self.walker.closure.map(|it| it.start)
                {
                    return Err(CAPTURED);
                }
                return self.plain(base);
            }
            Projection::Deref if self.walker.class_of(base).kind == Kind::Shared => return Ok(()),
            Projection::Deref => return Err(POINTER),
            Projection::View(call, _) if call.method == "unwrap" || call.method == "expect" => {
                return Err(CALL);
            }
            Projection::View(_, View::AsSlice | View::Whole) => {}
            Projection::Index(at) | Projection::View(_, View::Lane(_, at)) => self.value(at)?,
            Projection::View(_, View::Slice(info)) => {
                for entry in place::slice_entries(info).ok_or(OTHER)? {
                    entry.step.map_or(Ok(()), |_| Err(OTHER))?;
                    self.value(&entry.cut)?;
                }
            }
        }
        self.guards.push(Guard::InBounds(Box::new(place.clone())));
        Ok(())
    }
}
