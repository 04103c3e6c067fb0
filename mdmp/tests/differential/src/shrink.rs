//! Makes a failing program smaller.
//!
//! A cut may leave a program that is not valid. Its fault is then of another kind, and the cut is
//! not taken. All cuts of one round are tried in one crate.

use crate::program::{Group, Node};
use crate::{Fault, Program, Result, Toolchain, check};

/// Statements are numbered in the order in which they are printed.
#[derive(Clone, Copy, PartialEq)]
enum Cut {
    Statement(usize),
    Group(Group),
    /// Replaces a statement by the contents of its blocks.
    Unwrap(usize),
    Result,
}

/// A program with the same kind of fault, from which no single cut keeps that fault.
///
/// # Errors
///
/// As for [`check`].
pub fn shrink(
    toolchain: &Toolchain,
    mut program: Program,
    mut fault: Fault,
) -> Result<(Program, Fault)> {
    loop {
        let attempt = |sets: Vec<&[Cut]>| -> Result<Vec<_>> {
            let smaller: Vec<_> = sets.iter().map(|cuts| apply(&program, cuts)).collect();
            let faults = check(toolchain, &smaller)?.into_iter();
            let kept = faults.map(|found| found.filter(|found| found.kind == fault.kind));
            Ok(smaller
                .into_iter()
                .zip(kept)
                .map(|(p, f)| Some((p, f?)))
                .collect())
        };
        let mut cuts = Vec::new();
        let mut next = 0;
        list(&program.setting.helpers, &mut next, &mut cuts);
        list(&program.body, &mut next, &mut cuts);
        // Uses go before the declarations that they need.
        cuts.reverse();
        if program.result.as_ref().is_some_and(|it| it != PLAIN_RESULT) {
            cuts.insert(0, Cut::Result);
        }
        let alone = attempt(cuts.chunks(1).collect())?;
        let harmless = cuts.iter().zip(&alone).filter(|(_, kept)| kept.is_some());
        let harmless: Vec<_> = harmless.map(|(&cut, _)| cut).collect();
        let together = attempt((2..=harmless.len()).map(|len| &harmless[..len]).collect())?;
        let best = alone.into_iter().chain(together).flatten();
        match best.min_by_key(|(it, _)| count(&it.setting.helpers) + count(&it.body)) {
            Some(smaller) => (program, fault) = smaller,
            None => return Ok((program, fault)),
        }
    }
}

const PLAIN_RESULT: &str = "Ok(acc)";

fn count(nodes: &[Node]) -> usize {
    let blocks = nodes.iter().flat_map(|node| &node.blocks);
    nodes.len() + blocks.map(|(_, body)| count(body)).sum::<usize>()
}

fn list(nodes: &[Node], next: &mut usize, cuts: &mut Vec<Cut>) {
    for node in nodes {
        let number = std::mem::replace(next, *next + 1);
        cuts.push(Cut::Statement(number));
        cuts.extend(node.group.map(Cut::Group).filter(|cut| !cuts.contains(cut)));
        if node.blocks.iter().any(|(_, body)| !body.is_empty()) {
            cuts.push(Cut::Unwrap(number));
        }
        for (_, body) in &node.blocks {
            list(body, next, cuts);
        }
    }
}

fn apply(program: &Program, cuts: &[Cut]) -> Program {
    let mut smaller = program.clone();
    let mut next = 0;
    smaller.setting.helpers = prune(smaller.setting.helpers, &mut next, cuts);
    smaller.body = prune(smaller.body, &mut next, cuts);
    if cuts.contains(&Cut::Result) {
        smaller.result = Some(PLAIN_RESULT.to_owned());
    }
    smaller
}

fn prune(nodes: Vec<Node>, next: &mut usize, cuts: &[Cut]) -> Vec<Node> {
    let mut kept = Vec::new();
    for mut node in nodes {
        let number = std::mem::replace(next, *next + 1);
        for (_, body) in &mut node.blocks {
            *body = prune(std::mem::take(body), next, cuts);
        }
        let group_goes = node
            .group
            .is_some_and(|group| cuts.contains(&Cut::Group(group)));
        if group_goes || cuts.contains(&Cut::Statement(number)) {
            continue;
        }
        if cuts.contains(&Cut::Unwrap(number)) {
            kept.extend(node.blocks.into_iter().flat_map(|(_, body)| body));
        } else {
            kept.push(node);
        }
    }
    kept
}
