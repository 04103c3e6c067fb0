//! How a stretch of code touches a transfer in flight. It changes nothing.

use std::ops::Range;

use super::pass::Pass;
use super::{Form, Reason, Stop};
use crate::analyze::{
    Access, Claim, Cut, Facts, Kind, Link, Loan, Mode, Origin, Path, Pos, Purpose, Step, Style,
    Subscript, Term, TransferId, within,
};
use crate::syntax::{Family, Role};

#[derive(Default)]
pub(super) struct Contact<'a> {
    /// It needs the transfer to be complete.
    pub stop: Option<Stop>,
    /// That is only because the buffer may be borrowed from something else.
    pub is_indirect: bool,
    /// Uses of the buffer's container that may or may not reach the buffer.
    pub parts: Vec<&'a Access>,
    /// Uses of the container that do not reach the buffer, though rustc cannot tell.
    pub misses: Vec<&'a Access>,
    /// Uses of other fields of the buffer's variable, with how many fields they have in common.
    pub siblings: Vec<(&'a Access, usize)>,
    /// The structs that the buffer borrows one field of, while another is used.
    pub lenders: Vec<Path>,
}

enum Overlap {
    Sure,
    Possible,
    None,
}

impl Contact<'_> {
    pub fn touches_container(&self) -> bool {
        self.stop.is_some() || !self.parts.is_empty() || !self.misses.is_empty()
    }
}

impl<'a> Pass<'a> {
    pub fn contact(&self, id: TransferId, range: &Range<Pos>) -> Contact<'a> {
        let facts = self.facts;
        let mut contact = Contact::default();
        if let Some(fence) = within(&facts.fences, range).first() {
            contact.stop = Some(Reason::Fence(fence.what.clone()).at(fence.span));
            return contact;
        }
        for claim in self.held(id) {
            contact.stop = self.direct(id, claim, range, &mut contact);
            if contact.stop.is_none() {
                contact.stop = self.indirect(id, claim, range, &mut contact);
                contact.is_indirect = contact.stop.is_some();
            }
            if contact.stop.is_some() {
                break;
            }
        }
        contact
    }

    /// The claims that a transfer keeps while it is in flight.
    pub fn held(&self, id: TransferId) -> &'a [Claim] {
        let (transfer, choice) = (
            &self.facts.transfers[id],
            &self.schedule.placements[id].choice,
        );
        let drops_input =
            transfer.has_two_buffers() && (choice.copies_input || choice.form == Form::Staged);
        &transfer.claims[usize::from(drops_input)..]
    }

    fn direct(
        &self,
        id: TransferId,
        claim: &Claim,
        range: &Range<Pos>,
        contact: &mut Contact<'a>,
    ) -> Option<Stop> {
        let (facts, transfer) = (self.facts, &self.facts.transfers[id]);
        let root = claim.path.root;
        // Each iteration has an item of its own.
        let is_item = facts.locals[root].origin == Origin::Item;
        let is_repeated = self.schedule.placements[id].choice.outlasts.is_some();
        if let Some(other) = facts
            .namesake(root, range)
            .filter(|_| !(is_item && is_repeated))
        {
            return Some(Reason::Declared(other.name.clone()).at(other.ident.span()));
        }
        for access in facts.accesses_to(root, range) {
            let is_own = access.buffer_of == Some(id) || is_item && access.at < transfer.range.end;
            let is_read = access.purpose == Purpose::Formula || !writes(access, &claim.path);
            if is_own || !claim.writes() && is_read {
                continue;
            }
            if let Some(depth) = access.path.fork(&claim.path) {
                contact.siblings.push((access, depth));
                continue;
            }
            let is_planned =
                transfer.family() == Family::Exchange && std::ptr::eq(claim, transfer.buffer());
            let overlap = match access.purpose {
                _ if !claim.writes() && transfer.family() != Family::Send => Overlap::Sure,
                Purpose::Formula => Overlap::None,
                // A closure that was made further out may run at any time.
                _ if access.in_closure && facts.locals[root].closure != self.closure => {
                    Overlap::Sure
                }
                _ if is_planned && !transfer.has_two_buffers() => {
                    ghost_overlap(facts, claim, access, range)
                }
                _ => overlap(facts, claim, access, range, is_repeated),
            };
            match overlap {
                Overlap::Sure => {
                    return Some(Reason::Used(facts.describe(&access.path)).at(access.span));
                }
                Overlap::Possible => contact.parts.push(access),
                Overlap::None => contact.misses.push(access),
            }
        }
        None
    }

    /// A use in `range` of what the buffer borrows from. Another field of that is only noted, if
    /// the start can ask whether the two are borrowed apart.
    fn indirect(
        &self,
        id: TransferId,
        claim: &Claim,
        range: &Range<Pos>,
        contact: &mut Contact<'a>,
    ) -> Option<Stop> {
        let facts = self.facts;
        for (loan, access) in self.uses_of_lenders(claim, range, range) {
            let root = loan.place.root;
            let can_ask = self.form(id) == Form::Borrowed
                && !self.in_closure()
                && facts.locals[root].class.kind == Kind::Unique
                && facts.is_visible(root, facts.transfers[id].range.start);
            match access.path.fork(&loan.place).filter(|_| can_ask) {
                Some(depth) => contact.lenders.extend(loan.place.structs(depth + 1)),
                None => return Some(self.used_through(access)),
            }
        }
        None
    }

    /// The uses in `range`, which is a part of `whole`, of what the buffer may borrow from.
    pub fn uses_of_lenders<'s>(
        &'s self,
        claim: &'s Claim,
        range: &'s Range<Pos>,
        whole: &'s Range<Pos>,
    ) -> impl Iterator<Item = (&'s Loan, &'s Access)> {
        let is_alive = std::cell::LazyCell::new(|| self.is_alive(claim.path.root, whole.start));
        let uses = claim.ancestors.iter().flat_map(move |loan| {
            let accesses = self.facts.accesses_to(loan.place.root, range);
            accesses.map(move |access| (loan, access))
        });
        uses.filter(move |(loan, access)| {
            (loan.link == Link::Unique || writes(access, &loan.place))
                && (access.dead_end >= whole.start || !*is_alive)
        })
    }

    pub fn used_through(&self, access: &Access) -> Stop {
        Reason::UsedThrough(self.facts.describe(&access.path)).at(access.span)
    }
}

/// Whether `access` may change or move something at `place`.
pub(super) fn writes(access: &Access, place: &Path) -> bool {
    match access.mode {
        Mode::Write => true,
        // An element of a buffer is copied.
        Mode::Value => {
            access.path.subscripts().count()
                <= place.subscripts().filter(|it| it.descends()).count()
        }
        // What a method's name promises holds for a container, not for a struct around it.
        Mode::Read | Mode::Length => {
            let is_struct = access.path.fields().count() < place.fields().count()
                || matches!(
                    place.steps.get(access.path.steps.len()),
                    Some(Step::Field(_))
                );
            access.by_name && is_struct
        }
    }
}

/// The subscripts that two places apply to the same containers, if their fields do not part them.
pub(super) fn aligned<'p>(
    ours: &'p Path,
    theirs: &'p Path,
) -> Option<Vec<(&'p Subscript, &'p Subscript)>> {
    let mut pairs = Vec::new();
    for steps in ours.steps.iter().zip(&theirs.steps) {
        match steps {
            (Step::Field(a), Step::Field(b)) if a == b => {}
            (Step::Field(_), Step::Field(_)) if !pairs.is_empty() => return None,
            (Step::Index(a), Step::Index(b)) if are_comparable(a, b) => {
                pairs.push((a, b));
                if !a.descends() || !b.descends() {
                    break;
                }
            }
            _ => break,
        }
    }
    Some(pairs)
}

/// A `row` method on a container that takes flat subscripts is not ndarray's.
fn are_comparable(a: &Subscript, b: &Subscript) -> bool {
    let is_line =
        |it: &Subscript| matches!(it.style, Style::Slice | Style::Stepped) && it.cuts.len() == 1;
    match (a.style, b.style) {
        (Style::Whole, _) | (_, Style::Whole) => false,
        (Style::Flat, Style::Flat) => true,
        (Style::Flat, _) => is_line(b),
        (_, Style::Flat) => is_line(a),
        _ => true,
    }
}

/// Whether a use that seems to be of all of a buffer may still be of a part in each iteration of a
/// loop whose order is free: it is under a condition, or it is the loop that takes the buffer's items.
fn is_selective(facts: &Facts, claim: &Claim, access: &Access, range: &Range<Pos>) -> bool {
    let is_conditional = access.when.as_ref().is_some_and(|it| it.at >= range.start);
    let is_taken_apart = access.heirs.is_some() && claim.is_partial();
    let is_inside = access.path.container() == claim.path.container();
    (is_conditional || is_taken_apart)
        && is_inside
        && claim.role == Role::Output
        && facts.has_any_order(range)
}

fn overlap(
    facts: &Facts,
    claim: &Claim,
    access: &Access,
    range: &Range<Pos>,
    is_repeated: bool,
) -> Overlap {
    let (ours, theirs) = (&claim.path, &access.path);
    if is_selective(facts, claim, access, range) {
        return Overlap::Possible;
    }
    if !claim.is_partial() {
        return Overlap::Sure;
    }
    // A receive into a part of a container leaves the container's length alone.
    let is_subscripted = matches!(ours.steps.get(theirs.steps.len()), Some(Step::Index(_)));
    let Some(pairs) = aligned(ours, theirs) else {
        return Overlap::None;
    };
    if access.mode == Mode::Length && is_subscripted && ours.fields().eq(theirs.fields()) {
        return Overlap::None;
    }
    // A receive into a container with an `Index` of its own is never left pending, and a send copies.
    let differ = |cuts| match cuts {
        (&Cut::At(Term::Literal(a @ 0..)), &Cut::At(Term::Literal(b @ 0..))) => a != b,
        _ => false,
    };
    let cuts = || pairs.iter().flat_map(|(a, b)| a.cuts.iter().zip(&b.cuts));
    if cuts().all(|(a, b)| covers(facts, b, a, is_repeated)) {
        Overlap::Sure
    } else if cuts().next().is_some_and(differ) {
        Overlap::None
    } else {
        Overlap::Possible
    }
}

/// An exchange in place writes only the ghosts, which its plan knows.
fn ghost_overlap(facts: &Facts, claim: &Claim, access: &Access, range: &Range<Pos>) -> Overlap {
    let is_container = claim.path.is_all() && access.path.container() == claim.path.container();
    match access.path.subscripts().next() {
        _ if !is_container => Overlap::Sure,
        _ if access.heirs.is_some() && facts.has_any_order(range) => Overlap::Possible,
        None if access.mode == Mode::Length => Overlap::None,
        Some(subscript) if !subscript.is_whole() => Overlap::Possible,
        _ => Overlap::Sure,
    }
}

/// Whether `used` is plainly all of `part`, so that a test at run time would be in vain.
fn covers(facts: &Facts, used: &Cut, part: &Cut, is_repeated: bool) -> bool {
    let is_known = |cut: &Cut| cut.terms().all(|term| *term != Term::Unknown);
    match (used, part) {
        (Cut::Until(None, None), _) | (_, Cut::Until(None, None)) => true,
        _ if is_repeated || !is_known(part) => false,
        (Cut::At(Term::Variable(index)), Cut::Until(start, Some(end))) => {
            let Term::Item(source, _) = &facts.locals[index.root].definition else {
                return false;
            };
            let all = Term::Range(
                start.clone().unwrap_or(Term::Literal(0)).into(),
                end.clone().into(),
                false,
            );
            index.steps.is_empty() && matches!(&**source, Term::Source(_, it) if **it == all)
        }
        _ => used == part,
    }
}
