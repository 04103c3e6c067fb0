//! A few programs in each edition.

use mdmp_differential::{Profile, Toolchain, Variant, batches, check, generate};

#[test]
fn random_programs_keep_their_meaning() {
    let toolchain = Toolchain::new(Profile::Dev).unwrap();
    let mut report = String::new();
    for batch in batches(100..300) {
        let programs: Vec<_> = batch.map(generate).collect();
        for (program, fault) in programs.iter().zip(check(&toolchain, &programs).unwrap()) {
            if let Some(fault) = fault {
                let (seed, source) = (program.seed, program.source(Variant::Annotated));
                report += &format!(
                    "seed {seed} ({}): {}\n{source}\n{}\n",
                    program.theme, fault.kind, fault.detail
                );
            }
        }
    }
    assert!(
        report.is_empty(),
        "{report}To shrink one: cargo run -p mdmp-differential -- shrink SEED"
    );
}
