//! Code for places that may turn out to be a `Managed`, which only rustc can tell.
//!
//! Such a directive or loop is written twice, under a test of its type. The schedule is made for the usual
//! form alone: a `Managed` waits by itself wherever that schedule would have waited for it.

use super::footprint::{Container, ContainerId};
use super::kernel::Kernel;
use super::pass::{Pass, State};
use super::{Form, Idle};
use crate::analyze::{
    Access, Facts, Loop, Mode, Origin, Path, Pos, Purpose, Step, Stmt, Style, TransferId, within,
};
use crate::syntax::{Family, Role};

/// The most such containers that a kernel is arranged round.
const WATCHED: usize = 16;

/// An `any_order` loop, as it runs if one of its containers is a `Managed`.
pub struct Watching {
    pub kernel: Kernel,
    pub containers: Vec<Watched>,
    /// Those that it reads at cells that cannot be told. It waits for them first, and then reads them as freely.
    pub awaited: Vec<Path>,
    /// The structs round them of which it writes a field, which must not lie behind a `Deref`.
    pub joined: Vec<Path>,
    /// The containers through whose elements it may write, which must not be `&mut`.
    pub lending: Vec<Path>,
}

pub struct Watched {
    pub path: Path,
    pub id: ContainerId,
    pub is_written: bool,
    /// Each use has a subscript.
    pub is_only_indexed: bool,
    /// It is only read, a cell at a time, at indices from a table. Each read then checks for itself.
    pub is_guarded: bool,
}

/// How a directive would use a `Managed`.
#[derive(Clone)]
pub struct Deferral {
    pub container: Path,
    /// It reads cells of that, so all that is pending there lands first.
    pub lands: bool,
}

impl Facts {
    /// Whether the container at `path` could be one, and rustc can be asked at `at`.
    fn may_be_managed(&self, path: &Path, at: Pos, closure: Option<Pos>) -> bool {
        let local = &self.locals[path.root];
        let is_vague = path.steps.is_empty() && self.is_vague(path.root, at);
        !local.class.is_data
            && !matches!(local.origin, Origin::Deferred | Origin::ClosureParameter)
            && local.closure == closure
            && !is_vague
            && !self.subjects.contains(path)
    }
}

impl<'a> Pass<'a> {
    pub fn deferral(&self, id: TransferId) -> Option<Deferral> {
        let (facts, transfer) = (self.facts, &self.facts.transfers[id]);
        let is_whole = transfer.claims.len() == transfer.directive.buffers.len();
        let is_replacing = self.schedule.placements[id]
            .hoist
            .as_ref()
            .is_some_and(|it| it.replaces.is_some());
        (is_whole
            && self.form(id) != Form::InPlace
            && !is_replacing
            && !transfer.is_token
            && !transfer.directive.form.is_one_sided())
        .then_some(())?;
        let (buffer, range) = (transfer.buffer(), &transfer.range);
        let container = buffer.path.container();
        let mut others = facts
            .accesses_to(container.root, range)
            .filter(|it| it.buffer_of != Some(id));
        let reads = others.any(|it| it.mode != Mode::Length && !it.path.is_beside(&container));
        let is_fit = match transfer.family() {
            // Only what follows a receive in its own function is worth the code.
            Family::Send => {
                let is_receive = |it: &Access| {
                    it.buffer_of
                        .is_some_and(|it| facts.transfers[it].family() == Family::Recv)
                };
                let mut uses = facts.accesses_to(container.root, &(0..Pos::MAX));
                matches!(buffer.path.steps[container.steps.len()..], [Step::Index(_)])
                    && !buffer.path.is_all()
                    && !transfer.has_unique_view()
                    && uses.any(|it| is_receive(it) && it.path.container() == container)
            }
            _ => buffer.role == Role::Output && within(&facts.exits, range).is_empty(),
        };
        (is_fit && facts.may_be_managed(&container, range.start, self.closure)).then(|| Deferral {
            lands: transfer.family() != Family::Recv || reads,
            container,
        })
    }

    /// Notes how the loop `stmt` runs beside transfers that are pending in its containers, if it can.
    pub fn watch(&mut self, stmt: &'a Stmt, it: &'a Loop, state: &State) {
        let (facts, range) = (self.facts, &stmt.range);
        if !it.is_unordered()
            || !within(&facts.fences, range).is_empty()
            || !within(&facts.items, range).is_empty()
        {
            return;
        }
        let mut paths = Vec::new();
        for access in facts
            .accesses_in(range)
            .iter()
            .filter(|it| it.path.is_indexed() || it.heirs.is_some())
        {
            let path = access.path.container();
            let is_outer = facts.locals[path.root].declared < range.start
                && facts.namesake(path.root, range).is_none();
            if is_outer
                && !paths.contains(&path)
                && facts.may_be_managed(&path, range.start, self.closure)
            {
                paths.push(path);
            }
        }
        if paths.is_empty() {
            return;
        }
        let mut builder = self.builder(range, state);
        let Some(cuts) = self
            .cuts(stmt, it, &mut builder)
            .filter(|it| !it.keeps_source)
        else {
            return self.schedule.idle.push((it.span, Idle::Uncounted));
        };
        let (mut containers, mut awaited) = (Vec::new(), Vec::new());
        for path in paths.into_iter().take(WATCHED) {
            let uses = facts.accesses_to(path.root, range);
            let uses: Vec<_> = uses
                .filter(|it| !it.path.is_beside(&path) && it.purpose != Purpose::Formula)
                .collect();
            let is_written = uses.iter().any(|it| it.surely_writes);
            let is_unsure =
                |it: &&Access| it.path.container() != path || it.mode == Mode::Write && !is_written;
            if uses.iter().any(is_unsure) || facts.escapes(&path, range) {
                continue;
            }
            let picks_one = |it: &&Access| match &it.path.steps[path.steps.len()..] {
                [Step::Index(first), ..] => first.style == Style::Flat && first.descends(),
                _ => it.mode == Mode::Length,
            };
            match builder.add(&Container::of(&path), &uses) {
                Ok(id) => containers.push(Watched {
                    is_guarded: !is_written && uses.iter().all(picks_one),
                    is_only_indexed: uses.iter().all(|it| it.path.is_indexed()),
                    path,
                    id,
                    is_written,
                }),
                Err(_) => awaited.extend((!is_written).then_some(path)),
            }
        }
        let starts = cuts.starts();
        if !containers.is_empty() && builder.varies_with(&starts) {
            let mut kernel = self.finished_kernel(stmt, it, &cuts, builder);
            for it in &mut containers {
                it.is_guarded &= kernel.footprint.is_indirect(it.id, &starts);
            }
            if containers.iter().any(|it| it.is_guarded) {
                kernel.outline = self.outline(stmt, it);
            }
            let paths = || containers.iter().map(|it| &it.path).chain(&awaited);
            let writes = |path: &Path| {
                let uses = facts.accesses_to(path.root, range);
                uses.filter(|it| it.may_write() && !it.path.is_beside(path))
                    .collect::<Vec<_>>()
            };
            let is_changed = |path: &Path| {
                writes(path)
                    .iter()
                    .any(|it| it.mode == Mode::Write || !it.path.is_indexed())
            };
            let mut joined: Vec<_> = paths()
                .flat_map(|it| it.structs(usize::MAX))
                .filter(is_changed)
                .collect();
            joined.dedup();
            let watching = Watching {
                joined,
                lending: paths()
                    .filter(|it| !writes(it).is_empty())
                    .cloned()
                    .collect(),
                kernel,
                containers,
                awaited,
            };
            self.schedule.watching.insert(it.anchor, watching);
        }
    }
}
