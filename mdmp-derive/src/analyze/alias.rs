//! Which variables may borrow from which.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;

use super::walk::Walker;
use super::{Access, Class, Facts, Kind, LocalId, Mode, Origin, Path, Pos, slice};

/// How many loans away a write through a variable is followed. Following all takes cubic time in a
/// chain of calls. A borrow that hides further away is left for rustc to report.
const POINTED_TO: usize = 8;
/// How many loans are searched for a communicator, before a value is taken to hold one.
const TRACED: usize = 256;

/// How a value depends on a place.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Link {
    /// It is a copy or a clone: it borrows what the place does, but not the place.
    Copy,
    Shared,
    Unique,
}

/// A place that the value of an expression may depend on.
#[derive(Clone)]
pub(super) struct Source {
    pub place: Path,
    pub link: Link,
    pub at: Pos,
    /// An element, or a part that has a subscript.
    pub is_part: bool,
    /// The expression shows the borrow, rather than only allowing one.
    pub is_plain: bool,
    /// It is most likely a number.
    pub is_faint: bool,
}

impl Source {
    pub fn new(place: Path, link: Link, at: Pos) -> Self {
        Self {
            is_part: place.is_indexed(),
            place: place.container(),
            link,
            at,
            is_plain: false,
            is_faint: false,
        }
    }
}

/// A variable that may depend on a place.
#[derive(Clone)]
pub struct Loan {
    pub holder: LocalId,
    pub place: Path,
    pub link: Link,
    at: Pos,
    /// The earliest that it can be in force: a loop carries it back to its start.
    since: Pos,
    /// Only a container of references could hold it.
    is_faint: bool,
    is_plain: bool,
}

impl Loan {
    /// Whether it may be a real borrow. Of a number, only one that is written out is.
    pub fn is_plain_or_unsure(&self, is_of_number: bool) -> bool {
        self.is_plain || !is_of_number
    }
}

/// Which borrowers of a place matter.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Borrowers {
    All,
    Unique,
    /// Those made with a visible `&mut`, or by a closure.
    PlainlyUnique,
}

/// Whether a value can hold a communicator.
pub enum Reach {
    No,
    /// Only if one of these parameters is not `Sync`.
    Through(Vec<Path>),
    Yes,
}

impl Walker {
    /// Notes that `holder` may come to depend on `sources`.
    pub(super) fn lend(&mut self, holder: LocalId, sources: &[Source], is_faint: bool) {
        let local = &self.facts.locals[holder];
        // A loan that a parameter could hold outlasts the function, so it frees nothing here.
        if local.origin == Origin::Parameter || local.class.is_owned_data() {
            return;
        }
        for source in sources.iter().filter(|source| source.place.root != holder) {
            let loan = Loan {
                holder,
                place: source.place.clone(),
                link: source.link,
                at: source.at,
                since: self.outermost_loop.unwrap_or(source.at),
                is_faint: source.is_faint || is_faint && !source.is_plain,
                is_plain: source.is_plain,
            };
            let borrows = &mut self.facts.locals[holder].borrows;
            if !borrows
                .iter()
                .any(|old| old.place == loan.place && old.link == loan.link)
            {
                borrows.push(loan.clone());
            }
            self.facts.locals[source.place.root].lends.push(loan);
        }
    }

    /// Takes back what was assumed of a variable that turns out to be a number.
    pub(super) fn make_number(&mut self, local: LocalId) {
        self.facts.locals[local].class = Class::NUMBER;
        self.keep_loans(local, |_| false);
    }

    /// Takes back those of the loans to `local` that it turns out not to have.
    pub(super) fn keep_loans(&mut self, local: LocalId, keeps: impl Fn(&Loan) -> bool) {
        let borrows = &mut self.facts.locals[local].borrows;
        for loan in borrows
            .extract_if(.., |loan| !keeps(loan))
            .collect::<Vec<_>>()
        {
            let lends = &mut self.facts.locals[loan.place.root].lends;
            let newest = lends
                .iter()
                .rev()
                .take_while(|it| it.holder >= local)
                .count();
            let older = lends.len() - newest;
            lends
                .extract_if(older.., |it| it.holder == local)
                .for_each(drop);
        }
    }

    /// Notes a write of `sources` into `target`, and so into whatever `target` points to.
    pub(super) fn store(&mut self, target: LocalId, sources: &[Source], is_faint: bool) {
        let class = self.facts.locals[target].class;
        if sources.is_empty() || class.is_data {
            return;
        }
        let behind = self.facts.lenders(target, Pos::MAX).take(POINTED_TO);
        let behind = behind.filter(|loan| loan.link == Link::Unique);
        let behind: Vec<_> = behind.map(|loan| loan.place.root).collect();
        self.lend(target, sources, is_faint);
        for holder in behind {
            self.lend(holder, sources, true);
        }
    }
}

impl Facts {
    pub(super) fn sort_loans(&mut self) {
        for local in &mut self.locals {
            local.lends.sort_by_key(|loan| loan.at);
        }
    }

    /// Every loan that `local` may depend on at `at`, directly or not. The nearest come first.
    fn lenders(&self, local: LocalId, at: Pos) -> impl Iterator<Item = &Loan> {
        let (mut seen, mut queue) = (BTreeSet::from([local]), VecDeque::from([local]));
        let mut loans = [].iter();
        std::iter::from_fn(move || {
            loop {
                if let Some(loan) = loans.find(|loan: &&Loan| loan.since <= at) {
                    queue.extend(seen.insert(loan.place.root).then_some(loan.place.root));
                    return Some(loan);
                }
                loans = self.locals[queue.pop_front()?].borrows.iter();
            }
        })
    }

    /// The places that `local` may be borrowing at `at`.
    pub fn ancestors(&self, local: LocalId, at: Pos) -> Vec<Loan> {
        let loans = self
            .lenders(local, at)
            .filter(|loan| loan.link != Link::Copy && loan.place.root != local);
        let mut known: BTreeMap<LocalId, Vec<&Loan>> = BTreeMap::new();
        for loan in loans {
            let same = known.entry(loan.place.root).or_default();
            let is_it = |it: &&Loan| {
                (&it.place, it.link, it.is_plain) == (&loan.place, loan.link, loan.is_plain)
            };
            same.extend((!same.iter().any(is_it)).then_some(loan));
        }
        known.into_values().flatten().cloned().collect()
    }

    /// A use in `range` of something that may borrow `place`.
    pub fn use_of_borrower(
        &self,
        place: &Path,
        which: Borrowers,
        range: &Range<Pos>,
    ) -> Option<&Access> {
        let excludes = |loan: &&Loan| match which {
            Borrowers::All => loan.link != Link::Copy,
            Borrowers::Unique => loan.link == Link::Unique,
            Borrowers::PlainlyUnique => loan.link == Link::Unique && loan.is_plain,
        };
        let direct = self.locals[place.root].lends.iter().filter(excludes);
        let direct = direct.filter(|loan| !loan.place.is_beside(place) && !loan.is_faint);
        let mut seen = BTreeSet::from([place.root]);
        let is_earlier = |loan: &&Loan| loan.since < range.end;
        let mut queue: Vec<_> = direct.filter(is_earlier).map(|loan| loan.holder).collect();
        while let Some(holder) = queue.pop() {
            let local = &self.locals[holder];
            // One that is made in the range shows there as a use of what it borrows.
            if !seen.insert(holder) || local.declared >= range.start {
                continue;
            }
            if let Some(access) = self.accesses_to(holder, range).next() {
                return Some(access);
            }
            queue.extend(
                local
                    .lends
                    .iter()
                    .filter(is_earlier)
                    .map(|loan| loan.holder),
            );
        }
        None
    }

    /// Whether a variable may come to borrow `place` in `range`.
    pub fn is_lent(&self, place: &Path, range: &Range<Pos>) -> bool {
        let made = slice(&self.locals[place.root].lends, range, |loan| loan.at);
        made.iter()
            .any(|loan| loan.link != Link::Copy && !loan.is_faint && !loan.place.is_beside(place))
    }

    /// Whether a variable that has come to borrow `place` in `range` is in scope at the end of that.
    pub fn is_lent_beyond(&self, place: &Path, range: &Range<Pos>) -> bool {
        let made = slice(&self.locals[place.root].lends, range, |loan| loan.at);
        let is_real = |loan: &&Loan| {
            loan.link != Link::Copy && !loan.is_faint && !loan.place.is_beside(place)
        };
        made.iter()
            .filter(is_real)
            .any(|loan| self.locals[loan.holder].expires >= range.end)
    }

    /// Whether `path` lies behind a parameter that is a `&mut`.
    pub fn is_the_callers(&self, path: &Path) -> bool {
        let local = &self.locals[path.root];
        local.origin == Origin::Parameter && local.class.kind == Kind::Unique
    }

    /// Whether `path` is a field that cannot be moved out of.
    pub fn is_behind_reference(&self, path: &Path) -> bool {
        matches!(
            self.locals[path.root].class.kind,
            Kind::Unique | Kind::Shared
        ) && !path.steps.is_empty()
    }

    /// Whether a borrow of `place` made in `range` may be kept by a variable that outlives it.
    pub fn escapes(&self, place: &Path, range: &Range<Pos>) -> bool {
        let made = |local: LocalId| slice(&self.locals[local].lends, range, |loan| loan.at).iter();
        let direct =
            made(place.root).filter(|loan| loan.link != Link::Copy && !loan.place.is_beside(place));
        let (mut seen, mut queue) = (BTreeSet::from([place.root]), direct.collect::<Vec<_>>());
        while let Some(loan) = queue.pop() {
            if loan.is_faint || !seen.insert(loan.holder) {
                continue;
            }
            if self.locals[loan.holder].expires >= range.end {
                return true;
            }
            queue.extend(made(loan.holder));
        }
        false
    }

    /// Whether `access` may move its place away, rather than copy it or reborrow it.
    pub fn may_move(&self, access: &Access) -> bool {
        !access.path.is_indexed()
            && !self.is_behind_reference(&access.path)
            && matches!(access.mode, Mode::Value | Mode::Write)
    }

    /// Whether a call that is given `place` could reach a communicator through it.
    pub fn reach(&self, place: &Path) -> Reach {
        if self.locals[place.root].class.is_data {
            return Reach::No;
        }
        let mut parameters = Vec::new();
        let lenders = self.lenders(place.root, Pos::MAX).map(|loan| &loan.place);
        for (nth, place) in [place].into_iter().chain(lenders).enumerate() {
            let local = &self.locals[place.root];
            let holds = |subject: &Path| subject.root == place.root && !subject.is_beside(place);
            match local.origin {
                _ if nth > TRACED => return Reach::Yes,
                _ if local.class.is_data => {}
                _ if self.subjects.iter().any(holds) => return Reach::Yes,
                Origin::ClosureParameter => return Reach::Yes,
                Origin::Parameter if !parameters.contains(&place.container()) => {
                    parameters.push(place.container())
                }
                _ => {}
            }
        }
        if parameters.is_empty() {
            Reach::No
        } else {
            Reach::Through(parameters)
        }
    }
}
