//! Where each transfer starts and waits, and why. The result is plain data.
//!
//! A pass walks the statements with the set of transfers that may be in flight, and waits for one
//! where a statement needs it. What it learns late, such as that a receive must be staged, changes
//! what it did earlier, so it notes a [`Choice`] and runs again. Choices only ever grow more
//! cautious or reach further out, so the passes end; there are seldom more than three.

mod blocks;
mod carry;
mod commute;
mod contact;
mod footprint;
mod hoist;
mod kernel;
mod loops;
mod managed;
mod outline;
mod overtake;
mod pass;
#[cfg(test)]
mod tests;
mod waits;

use std::collections::{BTreeMap, BTreeSet};

use proc_macro2::Span;

pub use footprint::{Base, ContainerId, Footprint, Input, Op, Test};
pub use kernel::Kernel;
pub use managed::{Deferral, Watching};
pub use outline::Outline;
pub use overtake::Overtaking;

use crate::analyze::{
    Anchor, Block, Facts, Fence, LoopStyle, Mobility, Path, Pos, Transfer, TransferId,
};
use crate::syntax::{Family, Options};

#[derive(Default)]
pub struct Schedule {
    /// One for each transfer.
    pub placements: Vec<Placement>,
    /// The statements that are transfers which move.
    pub starts: BTreeMap<Anchor, TransferId>,
    pub before: BTreeMap<Anchor, Vec<Action>>,
    pub endings: BTreeMap<Anchor, Ending>,
    /// The staged receives that land when an exit is taken. A borrowed transfer waits as it drops.
    pub exits: BTreeMap<Anchor, Vec<TransferId>>,
    pub loops: BTreeMap<Anchor, Polling>,
    pub kernels: Vec<Kernel>,
    pub watching: BTreeMap<Anchor, Watching>,
    /// Why an `any_order` does nothing, where the pass has seen a cause.
    pub idle: Vec<(Span, Idle)>,
    /// The parameters that are asked, on entry, whether they can hold a communicator.
    pub probes: Vec<Path>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// The plain directive.
    InPlace,
    /// Its request holds the user's buffers.
    Borrowed,
    /// A send of a copy, which needs no wait.
    Copied,
    /// A receive that lands elsewhere, and is copied into place by its wait.
    Staged,
}

/// What the passes have learnt about a transfer.
#[derive(Clone)]
pub struct Choice {
    pub form: Form,
    /// Why it is not borrowed.
    pub why: Option<Stop>,
    /// How many leading fields of its place must not lie behind a `Deref`, for it to stay in flight.
    pub forks: usize,
    /// The same for the structs that its buffer borrows from.
    pub lenders: Vec<Path>,
    /// The outermost loop that it outlasts, by where that repeats from.
    pub outlasts: Option<Pos>,
    /// There it is one exchange after another, so each waits for the last.
    pub is_carried: bool,
    /// It reads a copy of its input, and holds only its output.
    pub copies_input: bool,
    may_copy: bool,
    may_outlast: bool,
    may_leave_arm: bool,
    may_hoist: bool,
}

pub struct Placement {
    pub choice: Choice,
    /// The statement before which its list is declared, if it may be in flight any number of times.
    pub slot: Option<Anchor>,
    /// A loop waits for it at a point above its start, where rustc does not know its types yet.
    pub waits_above: bool,
    /// The staged receives that must land first if they overlap its buffer.
    pub checks: Vec<TransferId>,
    pub hoist: Option<Hoist>,
    pub deferral: Option<Deferral>,
    /// What keeps it from starting earlier.
    pub ceiling: Option<Stop>,
    pub waits: Vec<Stop>,
    /// The work that may run while it is in flight.
    pub hidden_by: Vec<Span>,
    /// Something that its peer may be waiting for starts while it is in flight.
    pub is_overtaken: bool,
    /// The kernel that runs meanwhile, if one of its `checks` has to wait.
    pub meanwhile: Option<usize>,
}

pub struct Hoist {
    /// The work that it starts before.
    pub above: Span,
    pub at: Pos,
    /// The send of the buffer that this receive replaces. Until its written place it then holds no
    /// borrow, and lands elsewhere.
    pub replaces: Option<TransferId>,
    /// The arms that it rises out of, outermost first.
    pub arms: Vec<Arm>,
    /// Indices into [`Schedule::probes`].
    pub probes: Vec<usize>,
    /// The transfers that must have been hoisted too, or it would overtake them.
    pub behind: Vec<TransferId>,
}

/// One side of an `if`.
#[derive(Clone, Copy)]
pub struct Arm {
    /// An index into [`Facts::conditions`].
    pub condition: usize,
    pub is_else: bool,
}

pub enum Action {
    Hoist(TransferId),
    /// `is_last` if no path goes on to another wait for the same list.
    Wait {
        id: TransferId,
        is_last: bool,
    },
    WaitIfTouched(Check),
    Flush,
    /// Prepares a kernel that changes places with the statements from here on.
    Open(usize),
    /// Runs it for as long as a transfer is in flight.
    Meanwhile(usize),
    /// Runs what it has put off.
    Finish(usize),
}

/// Staged receives, each of which lands if it overlaps a footprint.
pub struct Check {
    pub footprint: Footprint,
    pub transfers: Vec<(TransferId, ContainerId)>,
    /// The kernel that runs before any of them is waited for.
    pub meanwhile: Option<usize>,
}

#[derive(Default)]
pub struct Ending {
    pub actions: Vec<Action>,
    /// The function's value is computed first, and returned after them.
    pub keeps_value: bool,
    /// The last statement may never return, which would make them unreachable.
    pub may_be_dead: bool,
}

/// How a loop is cut into strips, between which it polls.
pub struct Polling {
    pub span: Span,
    pub style: LoopStyle,
    /// Its body has no loop and no call, so an iteration is cheap.
    pub is_tight: bool,
    /// Its `break`s, which must leave the loop over strips too.
    pub breaks: Vec<Anchor>,
    /// It goes into a closure.
    pub is_apart: bool,
}

/// Why an `any_order` does nothing.
#[derive(Clone, Debug)]
pub enum Idle {
    /// No receive into anything that it uses is in flight.
    NothingPending,
    /// The receive there is complete before it begins.
    Waited(Span),
    /// What it uses is the same in every iteration.
    Uniform,
    /// Every iteration runs into the halo along the loop there.
    Crosses(Span),
    Leaves,
    Uncounted,
    HasDirectives,
    OuterInOrder,
    /// The loop round it holds more than `let`s that can be repeated.
    NotAlone,
    TooDeep,
    /// It lies inside a loop, and is not that one's last statement, or that one is not cut.
    Nested,
}

/// A line of the source.
pub type Line = usize;

#[derive(Clone)]
pub struct Stop {
    pub span: Span,
    pub reason: Reason,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reason {
    Used(String),
    /// The buffer may be borrowed from this.
    UsedThrough(String),
    /// A part of the buffer is used, and its subscript cannot be bounded.
    Unbounded(String),
    /// A part of the buffer is borrowed beyond the statement.
    Borrowed(String),
    /// Another field is used, and the two may be one borrow.
    Beside(String),
    Declared(String),
    MayMove(String),
    Fence(Fence),
    Exit,
    ScopeEnd,
    Latch,
    FunctionEnd,
    Token,
    Crowd,
    /// Its syntax decides.
    Syntax(&'static str),
    /// Only if the statement touches its part.
    Touched(String),
    /// Only before the strip that touches its part.
    Strip {
        any_order: bool,
    },
    /// In a kernel's first strip, for each touches its part along the loop there.
    Crossed(Line),
    /// The same directive starts again.
    Again,
    /// A loop issues many.
    Repeated,
    /// It cannot start above this, which might reach the communicator.
    Reaches(String),
    /// It cannot start above this directive.
    Directive,
    MayPanic,
    /// It is in an `if` whose condition cannot be evaluated early.
    Condition,
}

impl Reason {
    fn at(self, span: Span) -> Stop {
        Stop { span, reason: self }
    }
}

impl Choice {
    fn first(transfer: &Transfer) -> Self {
        let (form, why) = match transfer.mobility {
            Mobility::Fixed(why) => (Form::InPlace, Some(Reason::Syntax(why))),
            // A token's receive starts together with the directives after it, and no more.
            _ if transfer.is_token && transfer.family() != Family::Recv => {
                (Form::InPlace, Some(Reason::Token))
            }
            Mobility::MustCopy => (
                Form::copy_of(transfer),
                Some(Reason::Syntax("its buffer is a temporary or a view")),
            ),
            Mobility::MustBorrow | Mobility::Either => (Form::Borrowed, None),
        };
        Self {
            form,
            why: why.map(|why| why.at(transfer.directive.span)),
            forks: 0,
            lenders: Vec::new(),
            outlasts: None,
            is_carried: false,
            copies_input: false,
            may_copy: true,
            may_outlast: true,
            may_leave_arm: true,
            may_hoist: true,
        }
    }
}

impl Form {
    fn copy_of(transfer: &Transfer) -> Self {
        if transfer.family() == Family::Send {
            Self::Copied
        } else {
            Self::Staged
        }
    }
}

/// Has receives use their buffers after all, where staging them would hide nothing. Says whether any do.
fn spare_copies(facts: &Facts, schedule: &mut Schedule) -> bool {
    let root = |id: TransferId| facts.transfers[id].buffer().path.root;
    let staged = (0..facts.transfers.len())
        .filter(|&id| schedule.placements[id].choice.form == Form::Staged);
    let (idle, useful): (Vec<_>, Vec<_>) = staged.partition(|&id| {
        let placement = &schedule.placements[id];
        let is_alone = !placement.is_overtaken && placement.choice.outlasts.is_none();
        facts.transfers[id].mobility == Mobility::Either
            && placement.hidden_by.is_empty()
            && is_alone
    });
    // One that borrowed its container would have the others land first.
    let needed: BTreeSet<_> = useful.into_iter().map(root).collect();
    let spared: Vec<_> = idle
        .into_iter()
        .filter(|&id| !needed.contains(&root(id)))
        .collect();
    for &id in &spared {
        let choice = &mut schedule.placements[id].choice;
        (choice.form, choice.why, choice.may_copy) = (Form::Borrowed, None, false);
    }
    !spared.is_empty()
}

pub fn schedule(facts: &Facts, body: &Block, options: &Options) -> Schedule {
    let mut choices: Vec<_> = facts.transfers.iter().map(Choice::first).collect();
    loop {
        let (mut schedule, is_settled) = pass::run(facts, body, options, choices);
        if is_settled && !spare_copies(facts, &mut schedule) {
            return schedule;
        }
        choices = schedule
            .placements
            .into_iter()
            .map(|placement| placement.choice)
            .collect();
    }
}
