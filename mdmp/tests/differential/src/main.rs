//! Runs the differential test on a range of seeds.

use std::collections::BTreeMap;
use std::ops::Range;
use std::process::ExitCode;

use mdmp_differential::{
    Profile, Program, Result, Toolchain, Variant, batches, check, generate, shrink,
};

const USAGE: &str = "\
usage: mdmp-differential run SEEDS      test the programs, and list those that fail
       mdmp-differential shrink SEEDS   the same, and print each failing program, shrunk
       mdmp-differential show SEEDS     print the programs
SEEDS is a number or a range such as 0..1000. A word after it keeps only the programs whose theme
contains that word.";

fn main() -> ExitCode {
    let mut arguments: Vec<_> = std::env::args().skip(1).collect();
    let theme = (arguments.len() == 3).then(|| arguments.remove(2));
    let theme = theme.as_deref().unwrap_or_default();
    let request = match &arguments[..] {
        [command, seeds] => parse_seeds(seeds).map(|seeds| (command.as_str(), seeds)),
        _ => None,
    };
    let passed = match request {
        Some(("run", seeds)) => test(seeds, theme, false),
        Some(("shrink", seeds)) => test(seeds, theme, true),
        Some(("show", seeds)) => {
            for program in programs(seeds, theme) {
                println!("{}", program.source(Variant::Annotated));
            }
            Ok(true)
        }
        _ => Err(USAGE.into()),
    };
    match passed {
        Ok(passed) => ExitCode::from(u8::from(!passed)),
        Err(error) => {
            eprintln!("{error}");
            ExitCode::from(2)
        }
    }
}

fn parse_seeds(text: &str) -> Option<Range<u64>> {
    let seeds = match text.split_once("..") {
        Some((start, end)) => start.parse().ok()?..end.parse().ok()?,
        None => text.parse().ok()?..text.parse::<u64>().ok()?.checked_add(1)?,
    };
    (!seeds.is_empty()).then_some(seeds)
}

fn programs(seeds: Range<u64>, theme: &str) -> impl Iterator<Item = Program> {
    seeds
        .map(generate)
        .filter(move |program| program.theme.contains(theme))
}

/// Says whether every program passed.
fn test(seeds: Range<u64>, theme: &str, shrinking: bool) -> Result<bool> {
    let toolchain = Toolchain::new(Profile::Optimised)?;
    let (mut tally, mut count) = (BTreeMap::new(), 0);
    for batch in batches(seeds.clone()) {
        let programs: Vec<_> = programs(batch, theme).collect();
        count += programs.len();
        let faults = check(&toolchain, &programs)?;
        for (program, fault) in programs.into_iter().zip(faults) {
            let Some(fault) = fault else { continue };
            println!("seed {} ({}): {}", program.seed, program.theme, fault.kind);
            let key = (program.theme, fault.kind.clone());
            tally.entry(key).or_insert((0, program.seed)).0 += 1;
            if shrinking {
                let (program, fault) = shrink(&toolchain, program, fault)?;
                println!("{}\n{}", program.source(Variant::Annotated), fault.detail);
            } else {
                println!("{}", fault.detail);
            }
        }
    }
    let failed: u64 = tally.values().map(|(count, _)| count).sum();
    println!("seeds {seeds:?}: {count} programs, {failed} failed");
    for ((theme, kind), (count, first)) in &tally {
        println!("{count:6}  {theme}: {kind}, first at seed {first}");
    }
    Ok(failed == 0)
}
