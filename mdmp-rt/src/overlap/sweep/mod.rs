//! Runs a nest of loops piece by piece, so that the pieces that need no message hide the others'.
//!
//! Generated code has one shape wherever it runs a part of a kernel:
//!
//! ```text
//! while sweep.advance(phase) {
//!     if sweep.is_wary() {
//!         if !sweep.examine(operands, areas) { continue }
//!         if sweep.needs(0) { land the first receive }
//!     }
//!     for i in sweep.clip(0).range(1..n) { the body, as it is written }
//! }
//! ```
//!
//! The order of the iterations depends on the program's data, and on when a message comes only where
//! [no order can change a result](Sweep::rejoin). It is remembered from one run of a loop to the
//! next, but only as advice: every piece is compared with the pending cells before it runs, unless
//! the loop [guards](Sweep::guards) each read.

mod clip;
mod memory;
mod obstacles;
mod order;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::panic::Location;
use std::rc::Rc;
use std::sync::Arc;

pub use clip::{Clip, Once};

use super::footprint::{Access, Footprint, Node, Op, Operand};
use super::managed::Watch;
use super::pace::Pace;
use super::{Area, Shape};
use crate::comm::{Comm, Hoist};
use crate::plan::Side;
use mdmp_engine::{Label, end_job_on_panic, in_flight, is_profiled, note_overlap};
use memory::Key;
use obstacles::Obstacles;
use order::{Order, Piece, free_rows};

/// What the attribute knows of a nest.
pub struct Nest {
    /// Its footprint.
    pub ops: &'static [Op],
    /// For each loop that may be cut, outermost first, the [`Op::Position`] of its iterations.
    pub positions: &'static [Node],
    /// How many iterations run before the first look at the clock. With 0 it never polls.
    pub first: u32,
    /// Whether its outermost loop is over an iterator, where skipping items may take time.
    pub skips: bool,
    /// The operation that says whether its index formulas are plain arithmetic, if those after it
    /// complete the footprint in every container that it writes.
    pub is_pure: Option<Node>,
}

impl Nest {
    /// The footprint in what it shares with transfers and other statements.
    fn shared_ops(&self) -> &'static [Op] {
        (self.is_pure).map_or(self.ops, |node| &self.ops[..usize::from(node)])
    }
}

/// How a nest's iterations may be arranged.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Freedom {
    /// They keep their order.
    InOrder,
    /// So do those of every other loop of the function, so no order depends on when a receive lands.
    AllInOrder,
    /// `any_order`.
    AnyOrder,
    /// The same, on rayon's threads, where each piece costs a fork and a join.
    Parallel,
}

/// Where in the program a part of a nest runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    /// In place of a wait among the statements before or after the nest: iterations that have
    /// nothing to do with those, for as long as a transfer is in flight.
    Meanwhile,
    /// The iterations that the statements after the nest depend on.
    Rim,
    /// All that are left.
    Rest,
}

/// One run of a nest.
pub struct Sweep {
    nest: &'static Nest,
    freedom: Freedom,
    phase: Phase,
    /// What the statements that it may change places with write, and read, in each container.
    obstacles: Obstacles,
    /// Whether those statements run none of the program's own code.
    may_overtake: bool,
    /// Some code may be out of its place among the statements, until the nest has ended.
    has_overtaken: bool,
    /// Whether [`Self::rejoin`] is still to be tried.
    may_rejoin: bool,
    order: Option<Rc<Order>>,
    /// The pieces that are still to come: those that need nothing, and the rim.
    free: Range<usize>,
    rim: Range<usize>,
    /// What is left of the piece under way.
    piece: Piece,
    strip: Range<i64>,
    /// Whether a piece can be examined at the cost of a strip, and whether all of this one has passed.
    is_cheap: bool,
    is_cleared: bool,
    /// Whether a receive may still be pending, and which this strip needs, as bits.
    is_wary: bool,
    needed: u64,
    /// Those whose reads check for themselves.
    guarded: u64,
    pace: Pace,
    /// How many iterations of the outermost loop have run since the last look at the clock.
    unpolled: i64,
    /// The share of the iterations that come before the first that needs a message, once known.
    early: Option<f64>,
}

impl Sweep {
    /// Nothing is worked out before the first [`Self::examine`].
    #[inline]
    #[must_use]
    pub fn new(nest: &'static Nest, freedom: Freedom) -> Self {
        Self {
            nest,
            freedom,
            phase: Phase::Rest,
            obstacles: Obstacles::default(),
            may_overtake: false,
            has_overtaken: false,
            may_rejoin: false,
            order: None,
            free: 0..0,
            rim: 0..0,
            piece: Piece::EMPTY,
            strip: 0..0,
            is_cheap: false,
            is_cleared: false,
            is_wary: true,
            needed: 0,
            guarded: 0,
            pace: Pace::IDLE,
            unpolled: 0,
            early: None,
        }
    }

    /// Lets iterations change places with statements that have this footprint, and with the
    /// landing of what is `pending` now. The last of `ops` says whether the statements allow it.
    pub fn beside(
        &mut self,
        ops: &[Op],
        operands: Option<&[Operand<'_>]>,
        pending: &[(u8, &Area)],
    ) {
        let mut footprint = Footprint::new(ops, operands);
        let is_inert = footprint.holds(ops.len() - 1);
        (self.may_overtake, self.has_overtaken) = (is_inert && operands.is_some(), true);
        if !self.may_overtake {
            return;
        }
        for access in footprint.collect() {
            self.obstacles.add(&access);
        }
        for &op in ops {
            let Op::Exchange(container, plan, buffer) = op else {
                continue;
            };
            let (mut plans, mut shape) = (Vec::new(), Shape::OPAQUE);
            if let Operand::Table(plan) = &footprint.operands[usize::from(plan)] {
                plan.table().plans(&mut plans);
            }
            if let Operand::Container(buffer) = footprint.operands[usize::from(buffer)] {
                shape = buffer;
            }
            self.may_overtake &= !plans.is_empty();
            for reach in plans {
                for (side, is_written) in [(Side::Read, false), (Side::WrittenInPlace, true)] {
                    // The plan may be given an array, or only its cells.
                    let area = self.obstacles.area(container, is_written);
                    for has_axes in [false, true].into_iter().take(shape.axes().clamp(1, 2)) {
                        area.add_reach(Arc::clone(&reach), side, shape, has_axes);
                    }
                }
            }
        }
        for &(container, area) in pending {
            self.obstacles.0.push((container, true, area.clone()));
        }
    }

    /// Says whether the types of all that the nest uses are standard, so that it runs none of the
    /// program's own code.
    #[inline]
    pub fn is_inert(&mut self, is_inert: bool) {
        self.may_rejoin = is_inert;
    }

    /// Says whether the reads of the nth of the pending receives wait by themselves if they must.
    #[inline]
    pub fn guards(&mut self, nth: u32, is_guarded: bool) {
        self.guarded |= u64::from(is_guarded) << nth;
    }

    /// Whether iterations may still run in place of a wait.
    #[inline]
    pub fn may_overtake(&self) -> bool {
        self.may_overtake
    }

    /// Whether any iterations are left for after the statements.
    #[inline]
    pub fn has_put_off(&self) -> bool {
        !self.free.is_empty() || !self.piece.is_empty()
    }

    /// Moves on to the next strip, polling if it is time. Says whether there is one.
    #[inline(never)]
    pub fn advance(&mut self, phase: Phase) -> bool {
        self.unpolled += self.strip.end - self.strip.start;
        self.is_cleared &= self.phase == phase;
        (self.phase, self.strip) = (phase, 0..0);
        // Short pieces share one look at the clock.
        if self.unpolled >= self.pace.size {
            let done = std::mem::take(&mut self.unpolled);
            // What a strip has read of its tables must still be in the cache when it runs.
            self.pace = match self.is_wary && !self.is_cheap && self.may_reorder() {
                true => self.pace.after_at_most(done, 1),
                false => self.pace.after(done),
            };
        }
        match &self.order {
            _ if phase == Phase::Meanwhile && !self.may_overtake => false,
            None => true,
            Some(_) => self.cut(),
        }
    }

    /// Takes the next strip off the pieces that this phase may run.
    fn cut(&mut self) -> bool {
        if self.phase == Phase::Meanwhile && !in_flight() {
            return false;
        }
        let order = self.order.as_ref().expect("the nest has been examined");
        if self.piece.is_empty() {
            let next = match self.phase {
                Phase::Meanwhile => self.free.next(),
                Phase::Rim => self.rim.next(),
                Phase::Rest => self.free.next().or_else(|| self.rim.next()),
            };
            let Some(next) = next else {
                return false;
            };
            (self.piece, self.is_cleared) = (order.pieces[next].clone(), false);
        }
        // A later stage may have new transfers to poll for.
        let polls = self.nest.first > 0 && order.len > 0 && self.freedom != Freedom::Parallel;
        if polls && self.pace.is_idle() && in_flight() {
            (self.pace, self.unpolled) = (Pace::new(self.nest.first), 0);
        }
        // Each strip over an iterator skips the items before it, so there must not be many.
        let fewest = if self.nest.skips { order.len / 64 } else { 0 };
        let rows = &mut self.piece.0[0];
        let len = (rows.end - rows.start).min(self.pace.size.max(fewest));
        self.strip = rows.start..rows.start + len;
        rows.start += len;
        true
    }

    /// Whether [`Self::examine`] must see this strip before it runs.
    #[inline]
    pub fn is_wary(&self) -> bool {
        self.is_wary
    }

    /// Finds which of the receives that are `pending` this strip [needs](Self::needs), and may
    /// shorten it. Says whether it can run.
    pub fn examine(&mut self, operands: Option<&[Operand<'_>]>, pending: &[(u8, &Area)]) -> bool {
        let mut footprint = Footprint::new(self.nest.shared_ops(), operands);
        self.needed = 0;
        if self.order.is_none() {
            self.arrange(&mut footprint, pending);
            // An empty loop still evaluates its header, where it is written.
            if !self.cut() {
                return self.phase != Phase::Meanwhile;
            }
        }
        match self.phase {
            Phase::Rim => true,
            Phase::Meanwhile => self.may_run_ahead(&mut footprint),
            Phase::Rest => {
                let has_all = pending.iter().all(|it| it.1.is_empty()) || !in_flight();
                if has_all && std::mem::take(&mut self.may_rejoin) {
                    self.rejoin(&mut Footprint::new(self.nest.ops, operands));
                }
                self.find_needs(&mut footprint, pending);
                true
            }
        }
    }

    /// Whether the strip needs the nth of the pending receives.
    #[inline]
    pub fn needs(&self, nth: u32) -> bool {
        self.needed >> nth & 1 == 1
    }

    fn arrange(&mut self, footprint: &mut Footprint<'_>, pending: &[(u8, &Area)]) {
        let (nest, obstacles) = (self.nest, &self.obstacles);
        let whole = Piece::of(nest, footprint);
        let may_reorder = self.may_reorder();
        let is_blocked = self.may_overtake || pending.iter().any(|it| !it.1.is_empty());
        let order = match &whole {
            Some(whole) if may_reorder && is_blocked => {
                let is_parallel = self.freedom == Freedom::Parallel;
                let areas = obstacles.0.iter().map(|it| &it.2);
                let areas = areas.chain(pending.iter().map(|it| it.1));
                let key = Key::new(nest, whole, footprint, areas);
                self.is_cheap =
                    !key.has_tables || bits(pending) & !self.guarded == 0 && !self.may_overtake;
                let mut blockers = |piece: &Piece| {
                    let iterations = piece.iterations(nest);
                    let waits = footprint.touched(&iterations, pending);
                    let mut is_held =
                        || footprint.search(&iterations, |it| obstacles.conflict_with(it).into());
                    if waits == 0 { is_held() << 63 } else { waits }
                };
                key.order(|advice| {
                    // What runs after the statements cannot be called back, so it is checked first.
                    let advice = advice.filter(|order| {
                        let is_free = |it| free_rows(it, |it| blockers(it) == 0) == it.rows();
                        self.phase != Phase::Rim || order.pieces[..order.free].iter().all(is_free)
                    });
                    advice.unwrap_or_else(|| Rc::new(Order::find(whole, is_parallel, blockers)))
                })
            }
            _ => Rc::new(Order::as_written(whole.as_ref())),
        };
        (self.free, self.rim) = (0..order.free, order.free..order.pieces.len());
        if self.phase == Phase::Rim && !(may_reorder && self.may_overtake) {
            (self.free, self.rim) = (0..0, 0..order.pieces.len());
        }
        self.early = may_reorder.then_some(order.early);
        self.order = Some(order);
    }

    /// Goes on in whole rows once there is nothing left to hide, for a rim that cuts across the rows
    /// costs a cache miss for each of its cells. When that is depends on timing, so it is done only
    /// if no piece uses a cell that another writes.
    fn rejoin(&mut self, footprint: &mut Footprint<'_>) {
        let order = self.order.as_ref().expect("the nest has been examined");
        let is_in_interior = self.free.is_empty() && self.rim.start == order.free;
        if !is_in_interior {
            return;
        }
        let Some(rejoined) = order.rejoined(self.strip.start) else {
            return;
        };
        let is_pure = (self.nest.is_pure).is_some_and(|node| footprint.holds(node.into()));
        let mut earlier = Obstacles::default();
        let is_apart = |piece: &Piece| {
            let accesses = footprint.in_written(&piece.iterations(self.nest));
            let is_apart = !accesses.iter().any(|it| earlier.conflict_with(it));
            accesses.iter().for_each(|it| earlier.add(it));
            is_apart
        };
        if is_pure && order.pieces.iter().all(is_apart) {
            (self.free, self.rim) = (0..0, 0..rejoined.pieces.len());
            (self.order, self.piece) = (Some(Rc::new(rejoined)), Piece::EMPTY);
            self.cut();
        }
    }

    fn may_reorder(&self) -> bool {
        matches!(self.freedom, Freedom::AnyOrder | Freedom::Parallel)
    }

    /// The first `rows` of the strip.
    fn front(&self, rows: i64) -> Piece {
        self.piece
            .with(0, self.strip.start..self.strip.start + rows)
    }

    /// How many of the strip's rows are free. It tries all that is left of the piece if that is as cheap.
    fn free_rows(&mut self, mut is_free: impl FnMut(&Piece) -> bool) -> i64 {
        let rows = self.strip.end - self.strip.start;
        if !self.is_cleared && self.is_cheap && !self.piece.is_empty() {
            self.is_cleared = is_free(&self.front(rows + self.piece.rows()));
        }
        if self.is_cleared {
            rows
        } else {
            free_rows(&self.front(rows), is_free)
        }
    }

    /// Ends the strip after `rows`, and puts back the rest.
    fn shorten(&mut self, rows: i64) {
        self.strip.end = self.strip.start + rows;
        self.piece.0[0].start = self.strip.end;
    }

    fn may_run_ahead(&mut self, footprint: &mut Footprint<'_>) -> bool {
        let all = self.strip.end - self.strip.start;
        let (nest, obstacles) = (self.nest, std::mem::take(&mut self.obstacles));
        let is_held = |access: &Access| obstacles.conflict_with(access).into();
        let rows = self.free_rows(|it| footprint.search(&it.iterations(nest), is_held) == 0);
        self.obstacles = obstacles;
        self.shorten(rows);
        self.may_overtake = rows == all;
        rows > 0
    }

    fn find_needs(&mut self, footprint: &mut Footprint<'_>, pending: &[(u8, &Area)]) {
        let order = self.order.as_ref().expect("the nest has been examined");
        let all = bits(pending);
        // What has arrived may land now, which saves the examinations, unless that would change
        // what a later loop finds pending, and so its order. What may land early is sure to land.
        let is_last = !self.has_put_off() && self.rim.is_empty();
        self.needed = match self.freedom {
            _ if in_flight() && is_last => all & order.needed,
            _ if in_flight() => 0,
            Freedom::AllInOrder if !is_profiled() => all,
            _ => all & order.needed,
        };
        let is_rim = self.free.is_empty() && self.rim.start > order.free;
        if order.len == 0 {
            self.needed |= all & self.guarded;
        } else if is_rim {
            self.needed |= all & self.guarded & order.needed;
        }
        let mut rows = self.strip.end - self.strip.start;
        let landing = self.needed | self.guarded;
        if all & !landing != 0 && rows > 0 {
            let (nest, len, mut free) = (self.nest, order.len, 0);
            let mut needs =
                |it: &Piece| footprint.touched(&it.iterations(nest), pending) & !landing;
            if len > 0 && !is_rim {
                // It goes on up to the very iteration that needs a message.
                free = self.free_rows(|it| needs(it) == 0);
                rows = free.max(1);
            }
            if free == 0
                && let needed @ 1.. = needs(&self.front(rows))
            {
                (self.early).get_or_insert(self.strip.start as f64 / len.max(1) as f64);
                self.needed |= needed;
            }
            self.shorten(rows);
        }
        self.is_wary = all & !self.needed != 0;
    }

    /// The iterations of this strip, for the loop at a depth.
    #[inline]
    #[must_use]
    pub fn clip(&self, depth: usize) -> Clip {
        match depth {
            0 => Clip::new(&self.strip),
            _ => Clip::new(&self.piece.0[depth]),
        }
    }

    /// Leaves all iterations to other code, unless some have run. Says whether it does.
    #[inline]
    pub fn give_way(&mut self) -> bool {
        self.may_overtake &= self.order.is_some();
        self.order.is_none()
    }

    /// Like [`Self::finish`], for what was pending in a `Managed`.
    #[inline]
    pub fn note(&self, watch: &Watch) {
        if is_profiled() {
            (watch.labels.iter()).for_each(|&label| note_overlap(label, self.early.unwrap_or(1.0)));
        }
    }

    /// Tells the profile how much of the nest ran without the transfers at these `sites`.
    #[inline]
    pub fn finish(mut self, sites: &[Site]) {
        self.has_overtaken = false;
        if is_profiled() {
            let labels = sites.iter().map(|site| Label::new(site.0, site.1));
            labels.for_each(|label| note_overlap(label, self.early.unwrap_or(1.0)));
        }
    }
}

/// The receives that are still pending.
fn bits(pending: &[(u8, &Area)]) -> u64 {
    let each = pending.iter().enumerate();
    each.fold(0, |bits, (nth, it)| {
        bits | u64::from(!it.1.is_empty()) << nth
    })
}

impl Drop for Sweep {
    #[inline]
    fn drop(&mut self) {
        if self.has_overtaken {
            end_job_on_panic();
        }
    }
}

/// A directive, as the profile names it.
pub struct Site(&'static str, &'static Location<'static>);

impl Site {
    /// Ends the job if iterations that have changed places with the directive here use `comm`, by
    /// a way that no type shows, while the result is alive.
    pub fn guard(self, comm: &Comm) -> [Hoist; 2] {
        Hoist::of_any_message(comm, Label::new(self.0, self.1))
    }
}

/// The directive of this name at the caller's line.
#[inline]
#[track_caller]
#[must_use]
pub fn site(name: &'static str) -> Site {
    Site(name, Location::caller())
}
