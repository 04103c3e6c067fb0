//! Compiles many programs as one crate, runs them, and says what is wrong with each.

use std::fmt::Write;
use std::ops::Range;

use crate::toolchain::Diagnostic;
use crate::{Fault, Kind, Program, Result, Toolchain, Variant};

/// Programs in one crate: enough to share the cost of linking and of generic code.
const BATCH: u64 = 200;

/// Cuts a range of seeds into those that can share a crate.
pub fn batches(seeds: Range<u64>) -> impl Iterator<Item = Range<u64>> {
    let numbers = seeds.start / BATCH..seeds.end.div_ceil(BATCH);
    numbers.map(move |number| {
        let start = number * BATCH;
        start.max(seeds.start)..start.saturating_add(BATCH).min(seeds.end)
    })
}

/// The editions drop temporaries at different points, and the macro must suit both.
fn edition(seed: u64) -> &'static str {
    if (seed / BATCH).is_multiple_of(2) {
        "2024"
    } else {
        "2021"
    }
}

/// The fault of each program, if it has one. The seeds must be from one of the [`batches`].
///
/// # Errors
///
/// If rustc or the batch cannot be run, or fails in a way that points to no program.
pub fn check(toolchain: &Toolchain, programs: &[Program]) -> Result<Vec<Option<Fault>>> {
    // Only the programs that catch panics pay for unwinding, in a crate of their own.
    let (catching, others): (Vec<_>, Vec<_>) = programs.iter().partition(|it| it.catches());
    let mut catching = check_crate(toolchain, &catching)?.into_iter();
    let mut others = check_crate(toolchain, &others)?.into_iter();
    let fault = |program: &Program| {
        if program.catches() {
            catching.next()
        } else {
            others.next()
        }
    };
    Ok(programs.iter().filter_map(fault).collect())
}

fn check_crate(toolchain: &Toolchain, programs: &[&Program]) -> Result<Vec<Option<Fault>>> {
    let mut faults = vec![None; programs.len()];
    if let Some(first) = programs.first() {
        for (number, program) in programs.iter().enumerate() {
            toolchain.write(
                &format!("plain{number}.rs"),
                &program.source(Variant::Plain),
            )?;
            let annotated = program.source(Variant::Annotated);
            toolchain.write(&format!("annotated{number}.rs"), &annotated)?;
        }
        let warnings = compile(toolchain, programs, edition(first.seed), &mut faults)?;
        run(toolchain, &mut faults)?;
        blame_warnings(&warnings, &mut faults);
    }
    Ok(faults)
}

/// Compiles until no errors are left, leaving out each program that has one. Returns the warnings.
fn compile(
    toolchain: &Toolchain,
    programs: &[&Program],
    edition: &str,
    faults: &mut [Option<Fault>],
) -> Result<Vec<Diagnostic>> {
    let unwinds = programs.iter().any(|program| program.catches());
    loop {
        let (mut modules, mut cases) = (String::new(), String::new());
        for (i, Program { seed, .. }) in programs.iter().enumerate() {
            if faults[i].is_none() {
                writeln!(modules, "mod plain{i}; mod annotated{i};")?;
                writeln!(
                    cases,
                    "Case({i}, {seed}, plain{i}::entry, annotated{i}::entry),"
                )?;
            }
        }
        let main = format!(
            "use mdmp_differential::support::{{Case, run}};\n{modules}fn main() {{ run(&[\n{cases}], {unwinds}) }}\n"
        );
        toolchain.write("main.rs", &main)?;
        let (errors, warnings): (Vec<_>, _) = toolchain
            .compile(edition, unwinds)?
            .into_iter()
            .partition(|d| d.is_error);
        if errors.is_empty() {
            return Ok(warnings);
        }
        let mut located: Vec<_> = errors
            .iter()
            .filter_map(|e| Some((locate(e)?, e)))
            .collect();
        if located.is_empty() {
            return Err(errors
                .iter()
                .map(|e| &*e.rendered)
                .collect::<String>()
                .into());
        }
        // An error in both forms is the plain one's.
        located.sort_by_key(|(place, _)| place.variant != Variant::Plain);
        for (place, error) in located {
            faults[place.program].get_or_insert_with(|| Fault {
                kind: match place.variant {
                    Variant::Plain => Kind::Invalid,
                    Variant::Annotated => Kind::Error(error.code.clone()),
                },
                detail: error.rendered.clone(),
            });
        }
    }
}

/// Runs the batch, and after each fault starts it again at the next program.
fn run(toolchain: &Toolchain, faults: &mut [Option<Fault>]) -> Result<()> {
    let mut next = 0;
    loop {
        let output = toolchain.batch().arg(next.to_string()).output()?;
        if output.status.success() {
            return Ok(());
        }
        let stdout = String::from_utf8_lossy(&output.stdout);
        let stderr = String::from_utf8_lossy(&output.stderr);
        let last = stdout.lines().last().unwrap_or_default();
        let [number, stage, setting] = last.splitn(3, ' ').collect::<Vec<_>>()[..] else {
            return Err(format!("the batch did not start ({}): {stderr}", output.status).into());
        };
        let number: usize = number.parse()?;
        faults[number] = Some(Fault {
            kind: match stage {
                "plain" => Kind::Invalid,
                "differs" => Kind::Differs,
                _ => Kind::Crash,
            },
            detail: format!("On {setting} ({}):\n{}\n", output.status, stderr.trim()),
        });
        next = number + 1;
    }
}

/// Blames each warning that the plain program does not have on the same line.
fn blame_warnings(warnings: &[Diagnostic], faults: &mut [Option<Fault>]) {
    let located = warnings.iter().filter_map(|w| Some((locate(w)?, w)));
    let (plain, annotated): (Vec<_>, Vec<_>) =
        located.partition(|(place, _)| place.variant == Variant::Plain);
    for (place, warning) in annotated {
        let is_shared = plain.iter().any(|(other, twin)| {
            (other.program, other.line) == (place.program, place.line) && twin.code == warning.code
        });
        if !is_shared {
            faults[place.program].get_or_insert_with(|| Fault {
                kind: Kind::Warning(warning.code.clone()),
                detail: warning.rendered.clone(),
            });
        }
    }
}

struct Place {
    program: usize,
    variant: Variant,
    line: u64,
}

fn locate(diagnostic: &Diagnostic) -> Option<Place> {
    diagnostic.places.iter().find_map(|(file, line)| {
        let module = file.strip_suffix(".rs")?;
        let (variant, number) = match module.strip_prefix("plain") {
            Some(number) => (Variant::Plain, number),
            None => (Variant::Annotated, module.strip_prefix("annotated")?),
        };
        Some(Place {
            program: number.parse().ok()?,
            variant,
            line: *line,
        })
    })
}
