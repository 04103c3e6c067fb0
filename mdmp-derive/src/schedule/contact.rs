//! How a stretch of code touches a transfer in flight. It changes nothing.

use std::ops::Range;

use super::pass::Pass;
use super::{Form, Reason, Stop};
use crate::analyze::{
    Access, Claim, Cut, Definition, Facts, Kind, Link, Loan, Mode, Operator, Origin, Path, Pos,
    Step, Style, Subscript, Term, TransferId, within,
};
use crate::syntax::Family;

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
        for claim in &facts.transfers[id].claims {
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
            if is_own || !claim.writes() && !writes(access, &claim.path) {
                continue;
            }
            if let Some(depth) = access.path.fork(&claim.path) {
                contact.siblings.push((access, depth));
                continue;
            }
            let overlap = if transfer.family() == Family::Exchange && transfer.claims.len() == 1 {
                ghost_overlap(claim, access)
            } else {
                overlap(facts, claim, access, is_repeated)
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
                && !self.in_closure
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
    let is_line = |it: &Subscript| it.style == Style::Slice && it.cuts.len() == 1;
    match (a.style, b.style) {
        (Style::Whole, _) | (_, Style::Whole) => false,
        (Style::Flat, Style::Flat) => true,
        (Style::Flat, _) => is_line(b),
        (_, Style::Flat) => is_line(a),
        _ => true,
    }
}

fn overlap(facts: &Facts, claim: &Claim, access: &Access, is_repeated: bool) -> Overlap {
    let (ours, theirs) = (&claim.path, &access.path);
    if access.in_closure || !claim.is_partial() {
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
    // Even different literals may meet, in a container with an `Index` of its own.
    let is_standard = facts.locals[ours.root].class.is_data;
    let differ = |cuts| match cuts {
        (&Cut::At(Term::Literal(a @ 0..)), &Cut::At(Term::Literal(b @ 0..))) => a != b,
        _ => false,
    };
    let cuts = || pairs.iter().flat_map(|(a, b)| a.cuts.iter().zip(&b.cuts));
    if cuts().all(|(a, b)| covers(facts, b, a, is_repeated)) {
        Overlap::Sure
    } else if is_standard && cuts().next().is_some_and(differ) {
        Overlap::None
    } else {
        Overlap::Possible
    }
}

/// An exchange in place writes only the ghosts, which its plan knows.
fn ghost_overlap(claim: &Claim, access: &Access) -> Overlap {
    let is_container = !claim.path.is_indexed() && access.path.container() == claim.path;
    match access.path.subscripts().next() {
        _ if !is_container || access.in_closure => Overlap::Sure,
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
            let start = start.clone().unwrap_or(Term::Literal(0));
            let all = Term::binary(Operator::Until, start, end.clone());
            matches!(&facts.locals[index.root].definition, Some(Definition::Value(it)) if *it == all)
        }
        _ => used == part,
    }
}
