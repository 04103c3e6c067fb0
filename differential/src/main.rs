//! Runs the differential test on a range of seeds.

use std::collections::BTreeMap;
use std::ops::Range;
use std::process::ExitCode;

use mdmp_differential::{Profile, Result, Toolchain, Variant, batches, check, generate, shrink};

const USAGE: &str = "\
usage: mdmp-differential run SEEDS      test the programs, and list those that fail
       mdmp-differential shrink SEEDS   the same, and print each failing program, shrunk
       mdmp-differential show SEEDS     print the programs
SEEDS is a number or a range such as 0..1000.";

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let request = match &arguments[..] {
        [command, seeds] => parse_seeds(seeds).map(|seeds| (command.as_str(), seeds)),
        _ => None,
    };
    let passed = match request {
        Some(("run", seeds)) => test(seeds, false),
        Some(("shrink", seeds)) => test(seeds, true),
        Some(("show", seeds)) => {
            seeds.for_each(|seed| println!("{}", generate(seed).source(Variant::Annotated)));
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

/// Says whether every program passed.
fn test(seeds: Range<u64>, shrinking: bool) -> Result<bool> {
    let toolchain = Toolchain::new(Profile::Optimised)?;
    let mut tally = BTreeMap::new();
    for batch in batches(seeds.clone()) {
        let programs: Vec<_> = batch.map(generate).collect();
        let faults = check(&toolchain, &programs)?;
        for (program, fault) in programs.into_iter().zip(faults) {
            let Some(fault) = fault else { continue };
            println!("seed {}: {}", program.seed, fault.kind);
            *tally.entry(fault.kind.clone()).or_insert(0) += 1;
            if shrinking {
                let (program, fault) = shrink(&toolchain, program, fault)?;
                println!("{}\n{}", program.source(Variant::Annotated), fault.detail);
            } else {
                println!("{}", fault.detail);
            }
        }
    }
    let (programs, failed) = (seeds.end - seeds.start, tally.values().sum::<u64>());
    println!("seeds {seeds:?}: {programs} programs, {failed} failed");
    for (kind, count) in &tally {
        println!("{count:6}  {kind}");
    }
    Ok(failed == 0)
}
