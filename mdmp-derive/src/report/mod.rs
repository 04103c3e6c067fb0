//! `explain`: a schedule in words.

mod reasons;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use proc_macro2::Span;
use syn::Ident;

use crate::analyze::{Claim, Cut, Facts, Transfer};
use crate::schedule::{Form, Idle, Kernel, Placement, Reason, Schedule};
use crate::splice::Note;
use crate::syntax::{Family, Role};
use reasons::{cause, hoisting_hint, idle, wait, waiting_hint};

pub fn explain(function: &Ident, calls: &[Note], facts: &Facts, schedule: &Schedule) -> String {
    let span = function.span();
    let mut text = format!("mdmp: fn {function} at {}:{}\n", span.file(), line(span));
    for call in calls {
        let _ = writeln!(text, "  line {}: {}", line(call.span), spliced(call));
    }
    if let Some(name) = &facts.ambiguity {
        let _ = writeln!(
            text,
            "  line {}: `{name}` may have either of two meanings, such as a macro's variable and its caller's; rename one\n  \
             overlap: none, for the function stays as it is written",
            line(name.span())
        );
        return text;
    }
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
    for (at, note) in loops(facts, schedule) {
        let _ = writeln!(text, "  line {at}: {note}");
    }
    let _ = writeln!(text, "  overlap: {}", summary(facts, schedule));
    text
}

fn spliced(
    Note {
        callee, outcome, ..
    }: &Note,
) -> String {
    match outcome.as_deref() {
        Ok([]) => format!("`{callee}` is spliced in"),
        Ok([parameter, ..]) => format!(
            "`{callee}` is spliced in, but its `{parameter}` counts as a borrow of all of the argument; \
             pass a variable or a field whose type is written"
        ),
        Err(why) => format!("`{callee}` stays a call: {why}"),
    }
}

/// What becomes of each loop, by line.
fn loops(facts: &Facts, schedule: &Schedule) -> Vec<(usize, String)> {
    let kernels = || schedule.kernels.iter().filter(|it| it.is_used());
    let mut notes: Vec<_> = schedule
        .loops
        .values()
        .map(|it| (line(it.span), "the loop polls".to_owned()))
        .collect();
    let place = |span: Span| (span.start().line, span.start().column);
    let causes: BTreeMap<_, _> = schedule
        .idle
        .iter()
        .map(|(span, why)| (place(*span), why))
        .collect();
    for kernel in kernels().filter(|it| !causes.contains_key(&place(it.span))) {
        notes.push((line(kernel.span), arrangement(kernel)));
    }
    let cut: Vec<_> = kernels()
        .flat_map(|it| &it.cuts)
        .map(|it| place(it.span))
        .collect();
    let mut watched = Vec::new();
    for kernel in kernels_for_managed(schedule) {
        let note = format!("on a `Managed`, {}", arrangement(kernel));
        notes.push((line(kernel.span), note));
        watched.extend(kernel.cuts.iter().map(|it| place(it.span)));
    }
    for event in facts
        .loops
        .iter()
        .filter(|it| it.what && !watched.contains(&place(it.span)))
    {
        let why = match causes.get(&place(event.span)) {
            Some(why) => why,
            None if cut.contains(&place(event.span)) => continue,
            None if facts.transfers.is_empty() => &Idle::NothingPending,
            None => &Idle::Nested,
        };
        notes.push((
            line(event.span),
            format!("`any_order` does nothing: {}", idle(why)),
        ));
    }
    notes.sort_by_key(|note| note.0);
    notes
}

/// The loops that are cut only for a `Managed`. One that meets a transfer of this function is reported for that.
fn kernels_for_managed(schedule: &Schedule) -> impl Iterator<Item = &Kernel> {
    let used = schedule.kernels.iter().filter(|it| it.is_used());
    let used: BTreeSet<_> = used.map(|it| it.anchor).collect();
    let watching = schedule.watching.values().map(|it| &it.kernel);
    watching.filter(move |it| !used.contains(&it.anchor))
}

fn arrangement(kernel: &Kernel) -> String {
    let subject = match kernel.cuts.len() {
        1 => "the loop is".to_owned(),
        count => format!("the nest of {count} loops is"),
    };
    let how = match &kernel.overtaking {
        Some(it) if it.is_trailing => {
            "what the exchange after it needs runs first, and the rest while that travels"
        }
        Some(_) => {
            "what needs no message runs in place of the waits before it, and the rest where it is written"
        }
        None if kernel.is_unordered => "what needs no message runs first",
        None => "it keeps its order, and waits where it must",
    };
    let polls = if kernel.polls && !kernel.is_parallel {
        "; it polls"
    } else {
        ""
    };
    format!("{subject} cut: {how}{polls}")
}

/// Which transfers overlap with what.
fn summary(facts: &Facts, schedule: &Schedule) -> String {
    let mut groups: Vec<(Vec<usize>, Vec<String>)> = Vec::new();
    for (transfer, placement) in facts.transfers.iter().zip(&schedule.placements) {
        let is_idle = |span: &Span| {
            schedule
                .kernels
                .iter()
                .any(|it| it.is_crossed && it.span.start() == span.start())
        };
        let work = placement.hidden_by.iter().filter(|span| !is_idle(span));
        let mut work: Vec<_> = work.map(|span| line(*span)).collect();
        work.sort_unstable();
        work.dedup();
        let name = format!(
            "{}! at {}",
            transfer.directive.form.name,
            line(transfer.directive.span)
        );
        match groups.iter_mut().find(|(known, _)| *known == work) {
            Some((_, names)) => names.push(name),
            None => groups.push((work, vec![name])),
        }
    }
    groups.sort_by_key(|(work, _)| work.is_empty());
    let of_managed = overlap_of_managed(facts, schedule);
    if groups.first().is_none_or(|(work, _)| work.is_empty()) {
        return match (groups.is_empty(), of_managed) {
            (_, Some(it)) => format!("none, but {it}"),
            (true, None) => "none, for it has no transfer".to_owned(),
            (false, None) => "none".to_owned(),
        };
    }
    let group = |(work, names): (Vec<usize>, Vec<String>)| {
        let lines: Vec<_> = work.iter().map(usize::to_string).collect();
        let work = match lines.len() {
            0 => "nothing".to_owned(),
            1 => format!("line {}", lines[0]),
            _ => format!("lines {}", lines.join(", ")),
        };
        format!("{} with {work}", names.join(", "))
    };
    groups.into_iter().map(group).collect::<Vec<_>>().join("; ")
}

/// What overlaps across the function's ends.
fn overlap_of_managed(facts: &Facts, schedule: &Schedule) -> Option<String> {
    let kernels = kernels_for_managed(schedule).map(|it| line(it.span));
    if let Some(first) = kernels.min() {
        return Some(format!(
            "for what is pending in a `Managed`, from line {first} on"
        ));
    }
    let mut transfers = facts.transfers.iter().zip(&schedule.placements);
    let outlives = |(transfer, placement): (&Transfer, &Placement)| {
        placement.deferral.is_some() && returned(facts, transfer, placement).is_some()
    };
    (transfers.any(outlives)).then(|| "for what a `Managed` carries out to the caller".to_owned())
}

/// The caller's buffer that a transfer writes, if it waits because the function ends.
fn returned<'a>(facts: &Facts, transfer: &'a Transfer, placement: &Placement) -> Option<&'a Claim> {
    let ends = (placement.waits.iter()).any(|it| it.reason == Reason::FunctionEnd);
    let buffer = transfer.claims.get(transfer.directive.buffers.len() - 1);
    buffer.filter(|it| ends && it.role == Role::Output && facts.is_the_callers(&it.path))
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
        Form::Borrowed if choice.copies_input => {
            "its input, at its start, so that the next iteration can begin".to_owned()
        }
        Form::Borrowed => "no, it uses the buffer itself".to_owned(),
        Form::Copied => format!("yes, at its start{why}"),
        Form::Staged if transfer.buffer().role == Role::Resized => {
            "no, it holds the vector itself until its wait".to_owned()
        }
        Form::Staged if transfer.family() == Family::Exchange => {
            "no more than the plan's own packing".to_owned()
        }
        Form::Staged if is_element(transfer) => {
            format!(
                "no, if it is a `Vec` of 1 KiB or more, which it holds until its wait; otherwise at its wait{why}"
            )
        }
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
    let has_fields = |claim: &Claim| claim.path.fields().next().is_some();
    if placement.hoist.is_some() && transfer.claims.iter().any(has_fields) {
        start += ", unless its field lies behind a `Deref` of the program's";
    }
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
    if let Some(buffer) = returned(facts, transfer, placement) {
        let name = facts.describe(&buffer.path);
        hints.push(match placement.deferral {
            Some(_) => format!(
                "if `{name}` is a `Managed`, this stays in flight after the function returns"
            ),
            None => format!(
                "make `{name}` a `Managed`, and this stays in flight after the function returns"
            ),
        });
    }
    details.push(("copied", form));
    if choice.is_carried {
        details.push((
            "note",
            "it stays in flight into the next iteration".to_owned(),
        ));
    }
    if choice.forks > 0 && choice.form != Form::Copied {
        details.push((
            "note",
            "it waits at once if its field lies behind a `Deref`".to_owned(),
        ));
    }
    details.extend(hints.into_iter().map(|hint| ("hint", hint)));
    details
}

fn is_element(transfer: &Transfer) -> bool {
    let last = transfer
        .buffer()
        .path
        .steps
        .last()
        .map_or(&[][..], |step| step.cuts());
    matches!(last, [Cut::At(_)])
        && transfer.buffer().path.subscripts().all(|it| it.descends())
        && !transfer.directive.form.is_one_sided()
}
