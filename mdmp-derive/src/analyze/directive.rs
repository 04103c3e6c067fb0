//! What a directive holds while it is in flight, and how far its syntax lets it move.

use std::ops::Range;

use syn::{Expr, Macro};

use super::class::is_literal;
use super::walk::{Walked, Walker};
use super::{Fence, Guards, Kind, Loan, Mode, Origin, Path, Pos, Shape};
use crate::syntax::place::{self, Projection, View, referent};
use crate::syntax::{Buffer, Directive, Family, Key, Passing, Role, bare};

const VIEW: &str = "its buffer is a temporary view; bind it with `let` first to let the wait move";

pub struct Transfer {
    pub directive: Directive,
    /// The macro's name, as the user wrote it.
    pub name: syn::Path,
    pub range: Range<Pos>,
    /// Where it reads its communicator, if that is a place.
    pub subject_at: Option<Pos>,
    pub mobility: Mobility,
    /// Its buffers in order, then whatever else it borrows.
    pub claims: Vec<Claim>,
    /// What must hold for its arguments to be evaluated early.
    pub guards: Guards,
    /// The variables that select its part of the buffer, and a send's peer.
    pub selectors: Vec<Path>,
    /// It only orders ranks.
    pub is_token: bool,
}

/// What its syntax allows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mobility {
    /// It completes where it stands, for this reason.
    Fixed(&'static str),
    /// Its buffer is a temporary, or a view that is one.
    MustCopy,
    MustBorrow,
    Either,
}

pub struct Claim {
    pub path: Path,
    pub role: Role,
    /// The places that its variable may be borrowing.
    pub ancestors: Vec<Loan>,
    /// It goes through the variable, so it can outlive a variable that is a reference.
    pub is_reborrow: bool,
}

impl Claim {
    pub fn writes(&self) -> bool {
        self.role != Role::Input
    }

    /// Whether it may leave elements of its container free.
    pub fn is_partial(&self) -> bool {
        self.path
            .subscripts()
            .any(|subscript| !subscript.is_whole())
    }
}

impl Transfer {
    pub fn family(&self) -> Family {
        self.directive.form.family
    }

    /// Its last buffer, which is the one that it writes, if any. It must be able to move.
    pub fn buffer(&self) -> &Claim {
        &self.claims[self.directive.buffers.len() - 1]
    }

    pub fn has_unique_view(&self) -> bool {
        (self.directive.buffers.iter()).any(|it| has_unique_view(&it.expr))
    }

    /// Whether it reads one buffer and writes another.
    pub fn has_two_buffers(&self) -> bool {
        self.directive.buffers.len() == 2
    }
}

impl Walker {
    /// `may_move` is false where a statement cannot take the directive's place.
    pub(super) fn directive(
        &mut self,
        directive: Directive,
        call: &Macro,
        may_move: bool,
    ) -> Walked {
        let start = self.event(directive.span, ());
        let (first, regions, fences) = (start.at, self.regions.len(), self.facts.fences.len());
        self.facts.directives.push(start);
        let in_macro = std::mem::replace(&mut self.in_macro, true);
        let mut buffers = Vec::new();
        let (mut claims, mut selectors) = self.arguments(&directive, &mut buffers);
        let subject_at = self
            .path(referent(&directive.subject))
            .and(self.facts.accesses.last().map(|it| it.at));
        for (index, buffer) in directive.buffers.iter().enumerate() {
            let mode = if buffer.role == Role::Input {
                Mode::Read
            } else {
                Mode::Write
            };
            let first = self.facts.accesses.len();
            self.expr(referent(&buffer.expr), mode);
            let subscripts = self.facts.accesses[first..].iter().rev().skip(1);
            selectors.extend(subscripts.map(|access| access.path.container()));
            let claim = self.claim(&buffer.expr, buffer.role);
            buffers.extend(claim.as_ref().map(|_| self.facts.accesses.len() - 1));
            claims.insert(index, claim);
        }
        self.in_macro = in_macro;
        self.regions.truncate(regions);

        let name = directive.form.name;
        if matches!(directive.form.family, Family::Barrier | Family::Wait) {
            self.fence(directive.span, Fence::Orders(format!("`{name}!`")));
            return Walked::simple(Vec::new());
        }
        let mobility = if !may_move || in_macro {
            Mobility::Fixed("it is not a statement of its own")
        } else if directive.is_object {
            Mobility::Fixed("serialising an object runs the program's own code")
        } else if self.is_unsafe {
            Mobility::Fixed("an `unsafe fn` may follow raw pointers anywhere")
        } else if self.facts.fences.len() > fences {
            Mobility::Fixed("its arguments hold code that cannot be read")
        } else {
            self.mobility(&directive, &claims)
        };
        let id = self.facts.transfers.len();
        for access in buffers {
            self.facts.accesses[access].buffer_of = Some(id);
        }
        let transfer = Transfer {
            guards: self.guards(&directive),
            is_token: directive.form.family == Family::Send
                && is_literal(referent(&directive.buffers[0].expr)),
            directive,
            name: call.path.clone(),
            range: first..self.tick(),
            subject_at,
            mobility,
            claims: claims.into_iter().flatten().collect(),
            selectors,
        };
        self.facts.transfers.push(transfer);
        Walked {
            shape: Shape::Transfer(id),
            ..Walked::simple(Vec::new())
        }
    }

    /// Walks the keys and the communicator. Returns what they borrow, and what names a send's peer.
    /// Adds the accesses that make those borrows to `held`.
    fn arguments(
        &mut self,
        directive: &Directive,
        held: &mut Vec<usize>,
    ) -> (Vec<Option<Claim>>, Vec<Path>) {
        let (mut claims, mut peer) = (Vec::new(), Vec::new());
        for (key, value) in &directive.keys {
            let first = self.facts.accesses.len();
            match key.passing() {
                Passing::Written => {
                    self.expr(referent(value), Mode::Write);
                    let claim = self.claim(value, Role::Output);
                    held.extend(claim.as_ref().map(|_| self.facts.accesses.len() - 1));
                    claims.push(claim);
                }
                Passing::Copied => drop(self.expr(value, Mode::Read)),
                // The request keeps the operator, and with it whatever that borrows.
                Passing::Argument if *key == Key::Op => {
                    let flow = self.expr(value, Mode::Value);
                    let is_given =
                        |root: usize| self.facts.locals[root].origin == Origin::Parameter;
                    let is_free = flow
                        .iter()
                        .all(|it| is_given(it.place.root) && place::variable(value).is_some());
                    if !is_free || !matches!(bare(value), Expr::Path(_) | Expr::Closure(_)) {
                        claims.push(None);
                    }
                }
                // Peers, tags and handles are `Copy`.
                Passing::Argument => drop(self.expr(value, Mode::Read)),
            }
            if *key == Key::To {
                peer.extend(
                    self.facts.accesses[first..]
                        .iter()
                        .map(|it| it.path.container()),
                );
            }
        }
        let subject = referent(&directive.subject);
        self.expr(subject, Mode::Read);
        if let Some(path) = self.path(subject).map(|path| path.container())
            && !self.facts.subjects.contains(&path)
        {
            self.facts.subjects.push(path);
        }
        (claims, peer)
    }

    fn claim(&self, expr: &Expr, role: Role) -> Option<Claim> {
        let path = self.path(referent(expr))?;
        let is_variable = place::variable(referent(expr)).is_some();
        let is_borrowed = matches!(bare(expr), Expr::Reference(_)) || role == Role::Input;
        // Writing through a shared reference takes a guard, which must not be kept or made twice.
        if role != Role::Input && self.facts.locals[path.root].class.kind == Kind::Shared {
            return None;
        }
        Some(Claim {
            ancestors: Vec::new(),
            is_reborrow: !(is_variable && is_borrowed),
            path,
            role,
        })
    }

    fn mobility(&self, directive: &Directive, claims: &[Option<Claim>]) -> Mobility {
        let family = directive.form.family;
        if claims.iter().any(Option::is_none) {
            return match claims.iter().position(Option::is_none) {
                _ if family == Family::Send => Mobility::MustCopy,
                Some(at) if at < directive.buffers.len() => Mobility::Fixed(
                    "its buffer is not a place; bind it with `let` first to let the wait move",
                ),
                _ => {
                    Mobility::Fixed("an argument borrows a local that the wait would have to hold")
                }
            };
        }
        let is_lone = claims.len() == directive.buffers.len();
        let can_copy = match family {
            Family::Send => true,
            Family::Recv | Family::Exchange => {
                is_lone
                    && directive
                        .buffers
                        .last()
                        .is_some_and(|it| self.can_be_saved(it))
            }
            _ => false,
        };
        let written = directive
            .keys
            .iter()
            .filter(|(key, _)| key.passing() == Passing::Written);
        let mut borrowed = directive
            .buffers
            .iter()
            .map(|it| &it.expr)
            .chain(written.map(|(_, it)| it));
        let mut inputs = directive.buffers.iter().filter(|it| it.role == Role::Input);
        let is_exclusive = inputs.any(|it| has_unique_view(&it.expr));
        match (!is_exclusive && borrowed.all(can_be_borrowed), can_copy) {
            // An exchange between two views is faster where it stands than through a copy of each.
            (false, true) if directive.buffers.len() == 2 => Mobility::Fixed(VIEW),
            (true, true) => Mobility::Either,
            (true, false) => Mobility::MustBorrow,
            (false, true) => Mobility::MustCopy,
            (false, false) => Mobility::Fixed(VIEW),
        }
    }

    /// Finishes the facts that depend on the whole function.
    pub(super) fn finish_transfers(&mut self) {
        let facts = &self.facts;
        let only_travels = |local: &super::Local| {
            local.origin == Origin::Literal
                && local
                    .accesses
                    .iter()
                    .all(|&at| facts.accesses[at].buffer_of.is_some())
        };
        let tokens: Vec<bool> = facts.locals.iter().map(only_travels).collect();
        let mut transfers = std::mem::take(&mut self.facts.transfers);
        for transfer in &mut transfers {
            let is_point_to_point = matches!(transfer.family(), Family::Send | Family::Recv);
            for claim in &mut transfer.claims {
                claim.ancestors = self.facts.ancestors(claim.path.root, transfer.range.end);
            }
            let buffer = transfer.claims.first().filter(|_| is_point_to_point);
            transfer.is_token |= buffer.is_some_and(|claim| tokens[claim.path.root]);
            // A collective of nothing but tokens is a barrier.
            transfer.is_token |= !transfer.claims.is_empty()
                && transfer.claims.iter().all(|claim| tokens[claim.path.root]);
        }
        self.facts.transfers = transfers;
        // A token is no plain data, and it is lent to a call, or taken by one, or kept until it drops.
        let facts = &self.facts;
        let may_be_token = |(id, local): (usize, &super::Local)| {
            let is_used_as_data = |it: &super::Access| {
                it.path.is_indexed()
                    && it.path.fields().count() == 0
                    && it.purpose != super::Purpose::Any
                    || it.path.steps.is_empty()
                        && (matches!(
                            it.purpose,
                            super::Purpose::Operand | super::Purpose::Pointee
                        ) || it.buffer_of.is_some())
            };
            let is_subject = facts.subjects.contains(&Path::whole(id));
            let is_data = local.class.is_data
                || is_subject
                || facts.accesses_to(id, &(0..Pos::MAX)).any(is_used_as_data);
            (!is_data && !local.definition.is_known()).then_some(local.declared)
        };
        self.facts.first_token = facts.locals.iter().enumerate().find_map(may_be_token);
    }
}

/// A view is a temporary, which cannot lend its elements until the wait. `as_slice()` is a reference.
fn can_be_borrowed(expr: &Expr) -> bool {
    let steps = place::split(referent(expr))
        .map(|(_, steps)| steps)
        .unwrap_or_default();
    let is_reference = matches!(bare(expr), Expr::Reference(_));
    steps.iter().enumerate().all(|(index, step)| match step {
        Projection::View(_, View::AsSlice) => !is_reference || index + 1 < steps.len(),
        Projection::View(..) => false,
        _ => true,
    })
}

/// `as_mut_slice()` would shut out the readers that an input allows.
fn has_unique_view(expr: &Expr) -> bool {
    let is_unique = |step: &Projection| matches!(step, Projection::View(call, _) if call.method.to_string().contains("_mut"));
    place::split(referent(expr)).is_some_and(|(_, steps)| steps.iter().any(is_unique))
}

impl Walker {
    /// Whether a buffer can be named again at its wait. A subscript that is kept until then must not
    /// borrow, and a closure cannot ask how a captured variable leads to its fields.
    fn can_be_saved(&self, buffer: &Buffer) -> bool {
        let Some((name, steps)) = place::split(referent(&buffer.expr)) else {
            return false;
        };
        let closure = self
            .resolve(name)
            .and_then(|root| self.facts.locals[root].closure);
        steps.iter().all(|step| match step {
            Projection::Index(at) => !matches!(bare(at), Expr::Reference(_)),
            Projection::Field(_) => closure == self.closure.map(|it| it.start),
            _ => true,
        })
    }
}
