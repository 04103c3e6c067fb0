//! Whether a kernel's iterations can change places with some statements, and on what conditions.

use std::collections::BTreeSet;
use std::ops::Range;

use super::Form;
use super::footprint::{Base, Builder, Container, ContainerId, Footprint, Node, Stale, Test};
use super::kernel::{Cuts, Purity};
use super::pass::{Pass, State};
use crate::analyze::{
    Access, Anchor, Facts, Link, LocalId, Loop, Mode, Operator, Path, Pos, Purpose, Reach, Stmt,
    Term, Transfer, TransferId, within,
};
use crate::syntax::Family;

/// The `let`s between the statements that the kernel needs.
#[derive(Default)]
pub(super) struct Prelude {
    pub moved: Vec<Anchor>,
    pub repeated: Vec<Anchor>,
    locals: BTreeSet<LocalId>,
}

pub(super) struct Commuting<'a> {
    pub cuts: Cuts,
    pub kernel: Builder<'a>,
    pub statements: Footprint,
    /// What the two share, with the number by which both footprints know each.
    pub containers: Vec<(Container, ContainerId)>,
    pub pending: Vec<(TransferId, ContainerId)>,
}

/// Whether the order of two accesses to one variable can matter.
fn conflict(facts: &Facts, a: &Access, b: &Access) -> bool {
    let is_size = |it: &Access| it.mode == Mode::Length && !it.path.is_indexed();
    let writes = |it: &Access, other: &Access| match other.purpose {
        Purpose::Formula => false,
        // What one uses as a number, the other can only copy.
        Purpose::Operand if it.path == other.path => it.mode == Mode::Write,
        _ if is_size(other) && it.path.extends(&other.path) => {
            it.may_write() && facts.may_resize(it)
        }
        _ => {
            it.may_write() || it.by_name && it.path.steps.len() < other.path.container().steps.len()
        }
    };
    !a.path.is_beside(&b.path) && (writes(a, b) || writes(b, a))
}

/// Adds the container of the place `written` to `shared`, if its cells can be numbered.
fn share(shared: &mut Vec<Container>, written: &Path) -> Option<()> {
    let container = Container::of(written);
    match shared.iter_mut().find(|it| it.path == container.path) {
        _ if container.has_fields() => return None,
        Some(known) => {
            known.depth = known.depth.min(container.depth);
            known.has_inner |= container.has_inner;
        }
        None => shared.push(container),
    }
    Some(())
}

impl<'a> Pass<'a> {
    /// Finds the `let`s among `stmts` that `kernel` needs, if each can be evaluated before them all.
    pub fn prelude(&self, stmts: &[Stmt], kernel: &Stmt, state: &State) -> Option<Prelude> {
        let facts = self.facts;
        let (span, all) = (
            stmts[0].range.start..kernel.range.start,
            stmts[0].range.start..kernel.range.end,
        );
        let needs = |range: &Range<Pos>| {
            let roots = facts.accesses_in(range).iter().map(|it| it.path.root);
            let start = range.start;
            roots
                .filter(move |&root| facts.locals[root].declared < start)
                .collect::<BTreeSet<_>>()
        };
        let (mut needed, mut lets) = (needs(&kernel.range), Vec::new());
        for stmt in stmts.iter().rev() {
            if let Some(binding) = stmt
                .binding
                .as_ref()
                .filter(|it| it.locals.clone().any(|local| needed.contains(&local)))
            {
                needed.extend(needs(&stmt.range));
                lets.push((stmt, binding));
            }
        }
        let (mut prelude, mut moved) = (Prelude::default(), BTreeSet::new());
        for (stmt, binding) in lets.into_iter().rev() {
            let reads = facts
                .accesses_in(&stmt.range)
                .iter()
                .filter(|it| facts.locals[it.path.root].declared < stmt.range.start);
            let is_steady = |read: &Access| {
                let mut others = facts
                    .accesses_to(read.path.root, &all)
                    .filter(|it| it.at != read.at);
                let is_copy = |it: &Access| {
                    read.mode == Mode::Value && it.mode == Mode::Value && it.path == read.path
                };
                read.mode != Mode::Write
                    && !others.any(|it| {
                        !is_copy(it) && conflict(facts, read, it) && (it.may_write() || it.by_name)
                    })
                    && !state.pending.iter().any(|it| self.withholds(it.id, read))
            };
            reads.clone().all(is_steady).then_some(())?;
            let mut locals = binding.locals.clone();
            let is_alone = |local: LocalId| {
                let name = &facts.locals[local].name;
                let is_hidden =
                    |it: &Access| it.path.root != local && facts.locals[it.path.root].name == *name;
                let mut claims = state
                    .pending
                    .iter()
                    .flat_map(|it| &facts.transfers[it.id].claims);
                let is_used =
                    facts.locals[local].is_mut && facts.accesses_to(local, &span).next().is_some();
                !is_used
                    && !facts.accesses_in(&span).iter().any(is_hidden)
                    && claims.all(|it| facts.locals[it.path.root].name != *name)
            };
            let is_at_hand = |it: &Access| {
                facts.locals[it.path.root].declared < span.start || moved.contains(&it.path.root)
            };
            if binding.is_primitive && locals.clone().all(is_alone) && reads.clone().all(is_at_hand)
            {
                moved.extend(locals.clone());
                prelude.moved.push(stmt.anchor);
            } else {
                // A second copy must be as good as the first, and must not take anything away.
                let is_fixed = locals.all(|local| !facts.locals[local].is_mut);
                let is_taken = |it: &Access| {
                    it.may_write() && !it.path.is_indexed() && !facts.is_behind_reference(&it.path)
                };
                let is_withheld = |it| facts.transfers_in(&span).any(|id| self.withholds(id, it));
                (is_fixed
                    && !facts.has_directives(&stmt.range)
                    && !reads.clone().any(|it| is_taken(it) || is_withheld(it)))
                .then_some(())?;
                prelude.repeated.push(stmt.anchor);
            }
            prelude.locals.extend(binding.locals.clone());
        }
        // Each must still mean the same wherever the kernel runs.
        let is_known = |&local: &LocalId| {
            let is_outer = facts.locals[local].declared < span.start;
            let later =
                facts.locals[local].declared.max(span.start) + usize::from(!is_outer)..span.end;
            let is_hidden = facts.namesake(local, &later).is_some()
                || moved.contains(&local)
                    && facts
                        .namesake(local, &(span.start..later.start - 1))
                        .is_some();
            (is_outer || prelude.locals.contains(&local)) && !is_hidden
        };
        needed.iter().all(is_known).then_some(prelude)
    }

    /// Whether `read` cannot be evaluated while the transfer `id` is pending. A staged receive
    /// leaves alone the lengths of the containers round its buffer.
    fn withholds(&self, id: TransferId, read: &Access) -> bool {
        let claims = self.facts.transfers[id].claims.iter();
        let mut written = claims.filter(|it| it.writes() && it.path.root == read.path.root);
        written.any(|claim| {
            let is_outer = read.path.subscripts().count() < claim.path.subscripts().count();
            let is_size = read.mode == Mode::Length && is_outer && self.form(id) == Form::Staged;
            !is_size && !claim.path.is_beside(&read.path)
        })
    }

    /// The footprints of the kernel `stmt` and of the statements in `span`, in all that they share.
    pub fn commuting(
        &self,
        stmt: &'a Stmt,
        it: &'a Loop,
        span: &Range<Pos>,
        prelude: &Prelude,
        state: &State,
    ) -> Option<Commuting<'a>> {
        let (facts, all) = (
            self.facts,
            span.start.min(stmt.range.start)..span.end.max(stmt.range.end),
        );
        let is_outer = |access: &&Access| facts.locals[access.path.root].declared < all.start;
        let ours: Vec<_> = facts
            .accesses_in(&stmt.range)
            .iter()
            .filter(is_outer)
            .collect();
        let theirs: Vec<_> = facts.accesses_in(span).iter().filter(is_outer).collect();
        let are_related = |accesses: &[&Access], other: &Range<Pos>| {
            let roots: BTreeSet<_> = accesses.iter().map(|it| it.path.root).collect();
            roots
                .into_iter()
                .any(|root| self.uses_lender(root, all.end, other))
        };
        let repeats = prelude.locals.iter().any(|&local| {
            self.uses_lender(local, all.end, span)
                && facts.locals[local].definition == Term::Unknown
        });
        (!are_related(&ours, span) && !are_related(&theirs, &stmt.range) && !repeats)
            .then_some(())?;

        let stale = |is_named: bool| {
            let claims = state.pending.iter().flat_map(|it| {
                facts.transfers[it.id]
                    .claims
                    .iter()
                    .map(|claim| (it.id, claim))
            });
            let claims = claims.filter(|(_, claim)| claim.writes());
            claims
                .map(|(id, claim)| Stale {
                    claim,
                    is_borrowed: is_named && self.form(id) == Form::Borrowed,
                })
                .collect()
        };
        let mut kernel = Builder::new(facts, &stmt.range, self.closure)
            .throughout(all.clone())
            .beside(stale(false));
        let mut statements = Builder::new(facts, span, self.closure)
            .throughout(all.clone())
            .beside(stale(true));
        let cuts = self
            .cuts(stmt, it, &mut kernel)
            .filter(|it| !it.keeps_source)?;

        // The containers in which something that one writes may be something that the other uses.
        let mut shared: Vec<Container> = Vec::new();
        for &their in &theirs {
            let ours = facts.accesses_to(their.path.root, &stmt.range);
            for our in ours.filter(|our| conflict(facts, our, their)) {
                // No test at run time makes rustc accept a use after a move.
                let is_moved = |it: &Access| {
                    it.mode == Mode::Value
                        && it.may_write()
                        && facts.may_move(it)
                        && it.buffer_of.is_none()
                        && it.heirs.is_none()
                };
                (our.path.container() == their.path.container()
                    && !is_moved(our)
                    && !is_moved(their))
                .then_some(())?;
                for access in [our, their].into_iter().filter(|it| it.may_write()) {
                    share(&mut shared, &facts.deepest(access))?;
                }
            }
        }
        let is_used = |claim: &Path| {
            ours.iter().any(|it| {
                it.path.root == claim.root
                    && it.mode != Mode::Length
                    && it.path.container() == claim.container()
            })
        };
        let staged = state.pending.iter().map(|it| it.id).filter(|&id| {
            matches!(
                facts.transfers[id].family(),
                Family::Recv | Family::Exchange
            )
        });
        let staged: Vec<_> = staged
            .filter(|&id| is_used(&facts.transfers[id].buffer().path))
            .collect();
        for &id in &staged {
            (self.form(id) == Form::Staged).then_some(())?;
            share(&mut shared, &facts.transfers[id].buffer().path)?;
        }
        (!shared.is_empty()).then_some(())?;

        let mut containers = Vec::new();
        for container in shared {
            let within = |accesses: &[&'a Access]| {
                accesses
                    .iter()
                    .copied()
                    .filter(|it| it.path.container() == container.path)
                    .collect::<Vec<_>>()
            };
            let (mut ours, mut theirs) = (within(&ours), within(&theirs));
            let is_pending = staged
                .iter()
                .any(|&id| facts.transfers[id].buffer().path.container() == container.path);
            let (we_write, they_write) = (
                ours.iter().any(|it| it.may_write()),
                theirs.iter().any(|it| it.may_write()),
            );
            ours.retain(|it| they_write || is_pending || it.may_write());
            theirs.retain(|it| we_write || it.may_write());
            let is_planned = |it: &&Access| {
                it.buffer_of.is_some_and(|id| {
                    facts.transfers[id].family() == Family::Exchange
                        && !facts.transfers[id].has_two_buffers()
                }) && it.path.is_all()
            };
            let (planned, theirs): (Vec<_>, Vec<_>) = theirs.into_iter().partition(is_planned);
            let id = kernel
                .add(&container, &ours)
                .ok()
                .filter(|_| !facts.escapes(&container.path, &stmt.range))?;
            (statements.add(&container, &theirs).ok()? == id).then_some(())?;
            for exchange in planned.iter().filter_map(|it| it.buffer_of) {
                statements.add_exchange(id, exchange)?;
            }
            containers.push((container, id));
        }
        let number = |id: TransferId| {
            let path = facts.transfers[id].buffer().path.container();
            containers
                .iter()
                .find(|(it, _)| it.path == path)
                .map(|&(_, container)| (id, container))
        };
        let pending = staged.into_iter().map(number).collect::<Option<_>>()?;
        for (test, base) in self.inert_types(span, &theirs, &statements)? {
            statements.gate(test, base);
        }
        let is_inert = self.are_formulas_plain(span, &mut statements)?;
        Some(Commuting {
            cuts,
            kernel,
            statements: statements.finish_with(is_inert),
            containers,
            pending,
        })
    }

    /// Whether `range` uses something that `local` may be borrowing at `at`, in a way that the borrow forbids.
    pub fn uses_lender(&self, local: LocalId, at: Pos, range: &Range<Pos>) -> bool {
        let facts = self.facts;
        facts.ancestors(local, at).iter().any(|loan| {
            let mut uses = facts
                .accesses_to(loan.place.root, range)
                .filter(|it| !it.path.is_beside(&loan.place));
            let is_number = || {
                facts
                    .accesses_to(loan.place.root, &(0..Pos::MAX))
                    .any(|it| it.purpose == Purpose::Operand && it.path == loan.place)
            };
            uses.any(|it| loan.link == Link::Unique || it.may_write())
                && (loan.is_plain_or_unsure(true) || !is_number())
        })
    }

    /// Whether `range` uses what a buffer of `transfer` may borrow from.
    pub fn is_entangled(&self, transfer: &Transfer, range: &Range<Pos>) -> bool {
        transfer
            .claims
            .iter()
            .any(|claim| self.uses_lender(claim.path.root, transfer.range.end, range))
    }

    /// Adds to the footprint of the nest `stmt` all its uses of what it writes, if it can have no other
    /// effect. Then the runtime can tell whether the order of its pieces matters.
    pub fn purity(&self, stmt: &Stmt, builder: &mut Builder<'a>) -> Option<Purity> {
        let (facts, range) = (self.facts, &stmt.range);
        let mut exits = within(&facts.exits, range).iter();
        (within(&facts.foreign, range).is_empty()
            && within(&facts.fences, range).is_empty()
            && within(&facts.items, range).is_empty()
            && exits.all(|exit| exit.what.target > range.start))
        .then_some(())?;
        let outer = facts.accesses_in(range).iter();
        let outer: Vec<_> = outer
            .filter(|it| facts.locals[it.path.root].declared < range.start)
            .collect();
        let mut written = Vec::new();
        let is_element_read = |it: &Access| it.mode == Mode::Value && it.path.is_indexed();
        let is_write = |it: &&&Access| {
            it.may_write()
                && it.purpose != Purpose::Formula
                && !(is_element_read(it) && it.heirs.is_none())
                && !matches!(facts.locals[it.path.root].definition, Term::Function(_))
        };
        for access in outer.iter().filter(is_write) {
            share(&mut written, &facts.deepest(access))?;
        }
        let mut trial = builder.clone();
        let mut gates = self.inert_types(range, &outer, &trial)?;
        for gate in gates.iter_mut().filter(|it| it.0 == Test::IsInert) {
            gate.0 = Test::IsData;
        }
        let formulas = self.are_formulas_plain(range, &mut trial)?;
        let formulas = trial.last(formulas);
        for container in &written {
            let is_near = |it: &&Access| {
                it.path.root == container.path.root && !it.path.is_beside(&container.path)
            };
            let uses: Vec<_> = outer.iter().copied().filter(is_near).collect();
            (!facts.escapes(&container.path, range)).then_some(())?;
            trial.add(container, &uses).ok()?;
        }
        *builder = trial;
        Some(Purity { gates, formulas })
    }

    /// What must hold of types if `span`, which has these accesses to variables from outside it, is to
    /// run none of the program's own code.
    fn inert_types(
        &self,
        span: &Range<Pos>,
        accesses: &[&Access],
        builder: &Builder<'a>,
    ) -> Option<Vec<(Test, Base)>> {
        let (facts, mut gates) = (self.facts, Vec::new());
        let mut gate = |gate| gates.extend((!gates.contains(&gate)).then_some(gate));
        for access in accesses {
            let (path, container) = (&access.path, access.path.container());
            let steps = &path.steps[container.steps.len()..];
            let picks_one = path.subscripts().any(|it| it.descends());
            let test = match access.purpose {
                _ if matches!(facts.locals[path.root].definition, Term::Function(_)) => continue,
                Purpose::Formula => Some(Test::IsPlain),
                _ if steps.len() > 1 => Some(Test::IsInert),
                // A buffer is one of mdmp's own list of types.
                _ if access.buffer_of.is_some() => (!steps.is_empty()).then_some(Test::IsContainer),
                Purpose::Assigned => Some(Test::IsContainer),
                Purpose::Copy if !picks_one => Some(Test::IsContainer),
                _ if access.mode == Mode::Length
                    && steps.is_empty()
                    && facts.is_vague(path.root, span.start) =>
                {
                    Some(Test::IsContainer)
                }
                _ => Some(Test::IsInert),
            };
            let structs = container.structs(usize::MAX).map(|it| (Test::IsPlain, it));
            for (test, path) in structs.chain(test.map(|test| (test, container.clone()))) {
                (builder.can_test(test, &container)).then(|| gate((test, Base::Path(path))))?;
            }
        }
        for event in within(&facts.unnamed, span) {
            if let Term::Constant(name) = &event.what {
                gate((Test::IsInert, Base::Constant(name.clone())));
            }
        }
        Some(gates)
    }

    /// A condition that holds if the index functions that `span` calls are arithmetic on integers.
    fn are_formulas_plain(&self, span: &Range<Pos>, builder: &mut Builder<'a>) -> Option<Node> {
        let terms = within(&self.facts.unnamed, span).iter().map(|it| &it.what);
        let formulas = terms.filter(|it| !matches!(it, Term::Constant(_)));
        formulas.fold(builder.literal(1), |all, formula| {
            let is_number = builder.is_number(formula);
            builder.binary(Operator::Given, all, is_number)
        })
    }

    /// What must hold of types at `at` for `stmt` to send and receive nothing, if anything can show it.
    pub fn keeps_out_of_messages(&self, stmt: &Stmt, at: Pos) -> Option<Vec<(Test, Base)>> {
        let facts = self.facts;
        let (builder, mut gates) = (Builder::new(facts, &(at..at), self.closure), Vec::new());
        for access in facts.accesses_in(&stmt.range) {
            let container = access.path.container();
            let is_inner = facts.locals[container.root].declared >= at;
            // The communicator of the directives is asked to be the real one, whose `rank` only tells.
            if is_inner
                || access.purpose == Purpose::Formula
                || access.mode == Mode::Length && facts.subjects.contains(&container)
            {
                continue;
            }
            let paths = match facts.reach(&access.path) {
                Reach::No => Vec::new(),
                _ if builder.can_test(Test::HoldsNoComm, &container)
                    && !facts.subjects.contains(&container) =>
                {
                    vec![container]
                }
                _ => return None,
            };
            for path in paths {
                let structs = path
                    .structs(usize::MAX)
                    .map(|it| (Test::IsPlain, Base::Path(it)))
                    .collect::<Vec<_>>();
                for gate in structs
                    .into_iter()
                    .chain([(Test::HoldsNoComm, Base::Path(path))])
                {
                    gates.extend((!gates.contains(&gate)).then_some(gate));
                }
            }
        }
        Some(gates)
    }
}
