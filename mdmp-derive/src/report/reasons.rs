//! The reasons and the hints of `explain`.

use proc_macro2::Span;

use super::line;
use crate::analyze::{Facts, Fence, Kind, Origin, Transfer};
use crate::schedule::{Idle, Reason, Stop};
use crate::syntax::Family;

pub fn idle(why: &Idle) -> String {
    match why {
        Idle::NothingPending => {
            "no receive into anything that it indexes is in flight there".to_owned()
        }
        Idle::Waited(receive) => format!(
            "the receive at line {} is complete before it begins",
            line(*receive)
        ),
        Idle::Uniform => "every iteration uses the same part of what is received".to_owned(),
        Idle::Crosses(inner) => format!(
            "every iteration runs into a halo along the loop at line {}; write `any_order` there too",
            line(*inner)
        ),
        Idle::Leaves => "the loop may be left early, so it keeps its order".to_owned(),
        Idle::Uncounted => {
            "what the loop runs over is no range, and no iterator over a standard container"
                .to_owned()
        }
        Idle::HasDirectives => "the loop holds a directive".to_owned(),
        Idle::OuterInOrder => "the loop round it keeps its order".to_owned(),
        Idle::NotAlone => {
            "the loop round it holds more than this loop and `let`s of arithmetic".to_owned()
        }
        Idle::TooDeep => "only three loops of a nest are cut".to_owned(),
        Idle::Nested => "it is not the last statement of a loop that is cut".to_owned(),
    }
}

pub fn wait(stop: &Stop) -> String {
    let at = line(stop.span);
    match &stop.reason {
        Reason::Exit => format!("at line {at}, on the path that leaves there"),
        Reason::ScopeEnd | Reason::Latch | Reason::FunctionEnd => {
            format!("at line {at}, which {}", clause(&stop.reason))
        }
        Reason::Touched(name) => {
            format!("before line {at}, only if that touches its part of `{name}`")
        }
        Reason::Strip { any_order: false } => {
            format!("in the loop at line {at}, before the first iteration that needs it")
        }
        Reason::Strip { any_order: true } => {
            format!(
                "in the loop at line {at}, after those iterations, if any, that need no message"
            )
        }
        Reason::Crossed(inner) => {
            format!(
                "at once in the loop at line {at}, each iteration of which meets a halo along the loop at line {inner}"
            )
        }
        Reason::Again => format!("at line {at}, before it starts again"),
        Reason::Token | Reason::Crowd => format!("early: {}", cause(stop)),
        _ => format!("before line {at}, which {}", clause(&stop.reason)),
    }
}

/// What is at the stop's line, as a clause that follows "line 7"; or else a whole sentence.
fn clause(reason: &Reason) -> String {
    match reason {
        Reason::Used(name) | Reason::Touched(name) => format!("uses `{name}`"),
        Reason::UsedThrough(name) => format!("uses `{name}`, and the buffer may borrow from that"),
        Reason::Unbounded(name) => format!("uses `{name}` at an index that cannot be bounded"),
        Reason::Borrowed(name) => format!("may keep a borrow of `{name}`"),
        Reason::Beside(name) => {
            format!("uses `{name}`, and that may be one borrow with the buffer")
        }
        Reason::Declared(name) => format!("declares `{name}`"),
        Reason::MayMove(name) => format!("may move `{name}`"),
        Reason::Fence(Fence::Orders(what)) => format!("has {what}, and that orders everything"),
        Reason::Fence(Fence::Opaque(what)) => format!("has {what}, and that cannot be read"),
        Reason::Exit => "may leave".to_owned(),
        Reason::ScopeEnd => "ends a block that it cannot leave".to_owned(),
        Reason::FunctionEnd => "ends the function".to_owned(),
        Reason::Latch => "ends an iteration".to_owned(),
        Reason::Reaches(name) => {
            format!("has code that could reach the communicator through `{name}`")
        }
        Reason::Directive => "has a directive that it must follow".to_owned(),
        Reason::MayPanic => "may panic".to_owned(),
        Reason::Condition => "has a condition that cannot be evaluated early".to_owned(),
        Reason::Repeated => "a loop issues many".to_owned(),
        Reason::Strip { .. } | Reason::Crossed(_) => "is a loop that needs it".to_owned(),
        Reason::Again => "starts it again".to_owned(),
        Reason::Token => "it is a token, which only orders ranks".to_owned(),
        Reason::Crowd => "too many transfers are in flight".to_owned(),
        Reason::Syntax(why) => (*why).to_owned(),
    }
}

pub fn cause(stop: &Stop) -> String {
    match stop.reason {
        Reason::Repeated | Reason::Token | Reason::Crowd | Reason::Syntax(_) => {
            clause(&stop.reason)
        }
        _ => format!("line {} {}", line(stop.span), clause(&stop.reason)),
    }
}

/// `is_whole_wait` if no test at run time comes before it.
pub fn waiting_hint(
    facts: &Facts,
    transfer: &Transfer,
    stop: &Stop,
    is_whole_wait: bool,
) -> Option<String> {
    let buffer = &facts.locals[transfer.buffer().path.root];
    let is_there = |span: Span| span.start() == stop.span.start();
    let is_passed_whole = || {
        let mut there = facts.accesses.iter().filter(|it| is_there(it.span));
        there.any(|it| it.buffer_of.is_none() && !it.path.is_indexed())
    };
    let is_part = transfer.family() == Family::Recv && transfer.buffer().is_partial();
    let says_any_order = || facts.loops.iter().any(|it| it.what && is_there(it.span));
    Some(match &stop.reason {
        Reason::Used(name) if is_whole_wait && is_part && is_passed_whole() => {
            format!("pass `&{name}[a..b]` in place of all of `{name}`, if it needs only a part")
        }
        // A type that is written rules a borrow out only if it is no reference.
        Reason::UsedThrough(name) if buffer.origin != Origin::Item && buffer.class.kind == Kind::Unknown => format!("if the buffer does not borrow from `{name}`, write its type in its `let`"),
        Reason::Unbounded(_) => {
            "an index is bounded if it is arithmetic on loop counters, and on numbers and tables that do \
             not change meanwhile; it may call the functions of the annotated item".to_owned()
        }
        Reason::Borrowed(name) => format!("index `{name}` where it is used, rather than keeping a reference"),
        Reason::Beside(_) => "bind `let inner = &mut *guard;` and use its fields".to_owned(),
        Reason::Declared(name) => format!("give the new `{name}` another name"),
        Reason::Fence(Fence::Opaque(what)) => format!("move {what} into a function, or out of the window"),
        Reason::Strip { any_order: false } if !says_any_order() => {
            "if the iterations are independent, `any_order(..)` runs first those that need no receive".to_owned()
        }
        _ => return None,
    })
}

pub fn hoisting_hint(stop: &Stop) -> Option<String> {
    match &stop.reason {
        Reason::Reaches(name) => Some(format!(
            "give that code only the data that it needs, not `{name}`"
        )),
        Reason::Condition => Some(
            "bind the condition with `let` above the work, or pass an `Option` as the peer"
                .to_owned(),
        ),
        _ => None,
    }
}
