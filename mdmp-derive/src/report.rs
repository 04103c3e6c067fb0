//! `explain`: a schedule in words.

use std::fmt::Write;

use proc_macro2::Span;
use syn::Ident;

use crate::analyze::{Facts, Fence, Origin, Transfer};
use crate::schedule::{Form, Placement, Reason, Schedule, Stop};
use crate::syntax::Family;

pub fn explain(function: &Ident, facts: &Facts, schedule: &Schedule) -> String {
    let span = function.span();
    let mut text = format!("mdmp: fn {function} at {}:{}\n", span.file(), line(span));
    for (transfer, placement) in facts.transfers.iter().zip(&schedule.placements) {
        let directive = &transfer.directive;
        let buffer = transfer.claims.get(directive.buffers.len() - 1);
        let buffer = buffer.map(|claim| format!(" of `{}`", facts.describe(&claim.path)));
        let (at, name) = (line(directive.span), directive.form.name);
        let _ = writeln!(text, "  line {at}: {name}!{}", buffer.unwrap_or_default());
        for (label, detail) in details(facts, transfer, placement) {
            let _ = writeln!(text, "      {label:<7} {detail}");
        }
    }
    let mut polled: Vec<_> = schedule
        .loops
        .values()
        .filter(|it| it.polls)
        .map(|it| line(it.span))
        .collect();
    polled.sort_unstable();
    for at in &polled {
        let _ = writeln!(text, "  line {at}: the loop polls");
    }
    if facts.transfers.is_empty() && polled.is_empty() {
        text += "  nothing to move, and no loop to poll\n";
    }
    text
}

pub fn unreadable(error: &syn::Error) -> String {
    let (file, at) = (error.span().file(), line(error.span()));
    format!("mdmp: the item stays as it is written, for {file}:{at} cannot be read: {error}\n")
}

fn line(span: Span) -> usize {
    span.start().line
}

fn details(
    facts: &Facts,
    transfer: &Transfer,
    placement: &Placement,
) -> Vec<(&'static str, String)> {
    let choice = &placement.choice;
    let why = choice
        .why
        .as_ref()
        .map(|why| format!(": {}", cause(why)))
        .unwrap_or_default();
    let form = match choice.form {
        Form::InPlace => {
            return vec![(
                "stays",
                format!("starts and waits where it is written{why}"),
            )];
        }
        Form::Borrowed
            if placement
                .hoist
                .as_ref()
                .is_some_and(|it| it.replaces.is_some()) =>
        {
            "yes, at its wait: it starts while its buffer is still being read".to_owned()
        }
        Form::Borrowed => "no, it uses the buffer itself".to_owned(),
        Form::Copied => format!("yes, at its start{why}"),
        Form::Staged => format!("yes, at its wait{why}"),
    };
    let mut start = match &placement.hoist {
        Some(hoist) if hoist.probes.is_empty() => format!("above line {}", line(hoist.above)),
        Some(hoist) => format!(
            "above line {}, if the parameters used in between are `Sync`",
            line(hoist.above)
        ),
        None => "where it is written".to_owned(),
    };
    if let Some(ceiling) = &placement.ceiling {
        let _ = write!(start, "; no earlier: {}", cause(ceiling));
    }
    let mut details = vec![("starts", start)];
    let mut hints: Vec<_> = placement.ceiling.iter().filter_map(hoisting_hint).collect();
    if choice.form == Form::Copied {
        details.push(("waits", "never".to_owned()));
    }
    for stop in &placement.waits {
        let detail = ("waits", wait(stop));
        details.extend((!details.contains(&detail)).then_some(detail));
        hints.extend(
            waiting_hint(facts, transfer, stop, choice.form == Form::Borrowed)
                .filter(|hint| !hints.contains(hint)),
        );
    }
    details.push(("copied", form));
    if choice.forks > 0 && choice.form != Form::Copied {
        details.push((
            "note",
            "it waits at once if its field lies behind a `Deref`".to_owned(),
        ));
    }
    details.extend(hints.into_iter().map(|hint| ("hint", hint)));
    details
}

fn wait(stop: &Stop) -> String {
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
            format!("in the loop at line {at}, after the iterations that need no receive")
        }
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
            format!("has a call that could reach the communicator through `{name}`")
        }
        Reason::Directive => "has a directive that it must follow".to_owned(),
        Reason::MayPanic => "may panic".to_owned(),
        Reason::Condition => "has a condition that cannot be evaluated early".to_owned(),
        Reason::Repeated | Reason::Strip { .. } => "a loop issues many".to_owned(),
        Reason::Token => "it is a token, which only orders ranks".to_owned(),
        Reason::Crowd => "too many transfers are in flight".to_owned(),
        Reason::Syntax(why) => (*why).to_owned(),
    }
}

fn cause(stop: &Stop) -> String {
    match stop.reason {
        Reason::Repeated | Reason::Token | Reason::Crowd | Reason::Syntax(_) => {
            clause(&stop.reason)
        }
        _ => format!("line {} {}", line(stop.span), clause(&stop.reason)),
    }
}

/// `is_whole_wait` if no test at run time comes before it.
fn waiting_hint(
    facts: &Facts,
    transfer: &Transfer,
    stop: &Stop,
    is_whole_wait: bool,
) -> Option<String> {
    let is_item = facts.locals[transfer.claims[0].path.root].origin == Origin::Item;
    Some(match &stop.reason {
        Reason::Used(name) if is_whole_wait && transfer.family() == Family::Recv && transfer.claims[0].is_partial() => {
            format!("pass `&{name}[a..b]` in place of all of `{name}`, if it needs only a part")
        }
        Reason::UsedThrough(name) if !is_item => format!("if the buffer does not borrow from `{name}`, write its type in its `let`"),
        Reason::Unbounded(_) => {
            "an index is bounded if it is arithmetic, with no cast, on loop counters and on numbers \
             that do not change meanwhile".to_owned()
        }
        Reason::Borrowed(name) => format!("index `{name}` where it is used, rather than keeping a reference"),
        Reason::Beside(_) => "bind `let inner = &mut *guard;` and use its fields".to_owned(),
        Reason::Declared(name) => format!("give the new `{name}` another name"),
        Reason::Fence(Fence::Opaque(what)) => format!("move {what} into a function, or out of the window"),
        Reason::Strip { any_order: false } => {
            "if the iterations are independent, `any_order(..)` runs first those that need no receive".to_owned()
        }
        _ => return None,
    })
}

fn hoisting_hint(stop: &Stop) -> Option<String> {
    match &stop.reason {
        Reason::Reaches(name) => Some(format!(
            "pass the call only the data that it needs, not `{name}`"
        )),
        Reason::Condition => Some(
            "bind the condition with `let` above the work, or pass an `Option` as the peer"
                .to_owned(),
        ),
        _ => None,
    }
}
