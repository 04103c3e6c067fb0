//! What the compiler says about mdmp programs, and what the macros write.
//!
//! `TRYBUILD=overwrite cargo test -p mdmp-ui-tests` renews every snapshot. Read the difference.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use mdmp_ui_tests::Project;

#[test]
fn errors_name_the_users_own_tokens() {
    let cases = trybuild::TestCases::new();
    cases.compile_fail("fail/*.rs");
    cases.pass("pass/*.rs");
}

#[test]
fn the_output_is_free_of_lints() {
    for (edition, dependency) in [(2021, "mdmp"), (2024, "renamed")] {
        let project = Project::new(&format!("lint{edition}"), edition, dependency);
        project.write(&read("lint/strict.rs").replace("mdmp::", &format!("{dependency}::")));
        let printed = project.cargo(&["clippy", "--all-targets"], "0");
        assert!(printed.is_ok && printed.err.is_empty(), "{}", printed.err);
    }
}

#[test]
fn expansions_and_explanations_are_the_reviewed_ones() {
    let project = Project::new("expand", 2024, "mdmp");
    for entry in fs::read_dir("expand").unwrap() {
        let source = entry.unwrap().path();
        if source
            .extension()
            .is_some_and(|extension| extension == "rs")
        {
            project.write(&read(&source));
            let printed = project.cargo(
                &["rustc", "--profile=check", "--", "-Zunpretty=expanded"],
                "1",
            );
            assert!(printed.is_ok, "{}", printed.err);
            let (_, code) = printed.out.split_once("use mdmp::prelude::*;").unwrap();
            snapshot(&source.with_extension("expanded"), &formatted(code));
            snapshot(&source.with_extension("explained"), &printed.err);
        }
    }
}

#[test]
fn reasons_and_hints_are_the_reviewed_ones() {
    let project = Project::new("reasons", 2024, "mdmp");
    for source in ["explain/kernels.rs", "explain/transfers.rs"].map(Path::new) {
        project.write(&read(source));
        let printed = project.cargo(&["check"], "1");
        assert!(printed.is_ok, "{}", printed.err);
        snapshot(&source.with_extension("explained"), &printed.err);
    }
}

/// Reads the optimised code, and so needs no clock.
#[test]
fn loops_that_vectorise_plain_still_do() {
    let project = Project::new("vectorise", 2024, "mdmp");
    let (source, output) = (
        read("vectorise/kernels.rs"),
        Path::new(env!("CARGO_TARGET_TMPDIR")).join("kernels.ll"),
    );
    let emit = format!("--emit=llvm-ir={}", output.display());
    let flags = [
        "-Copt-level=3",
        "-Cdebuginfo=0",
        "-Cdebug-assertions=no",
        "-Coverflow-checks=no",
        "-Ccodegen-units=1",
        &emit,
    ];
    for attribute in ["distributed(off)]", "distributed]"] {
        project.write(&source.replace("distributed]", attribute));
        let printed = project.cargo(&[&["rustc", "--"], &flags[..]].concat(), "0");
        assert!(printed.is_ok, "{}", printed.err);
        let code = read(&output);
        let kernels = code.split("\ndefine ").filter_map(|function| {
            let name = function
                .lines()
                .next()?
                .split_once("@kernel_")?
                .1
                .split_once('(')?
                .0;
            Some((name, function.contains("fmul <")))
        });
        let (vectorised, scalar): (Vec<_>, Vec<_>) = kernels.partition(|it| it.1);
        assert!(scalar.is_empty(), "{attribute}: {scalar:?}");
        assert_eq!(vectorised.len(), source.matches("fn kernel_").count());
    }
}

#[test]
fn the_variable_that_asks_for_explanations_is_read_at_each_build() {
    let project = Project::new("explain", 2024, "mdmp");
    project.write(&read("expand/relax.rs"));
    assert_eq!(project.cargo(&["check"], "0").err, "");
    assert!(
        project
            .cargo(&["check"], " On ")
            .err
            .starts_with("mdmp: fn relax")
    );
    let refused = project.cargo(&["check"], "loudly");
    assert!(!refused.is_ok);
    assert!(
        refused
            .err
            .contains("MDMP_EXPLAIN is `loudly`; it must be 0 or 1")
    );
}

fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(path).unwrap()
}

fn snapshot(path: &Path, text: &str) {
    if std::env::var_os("TRYBUILD").is_some_and(|value| value == "overwrite") {
        fs::write(path, text).unwrap();
    }
    assert!(
        read(path) == text,
        "{} would become:\n{text}",
        path.display()
    );
}

fn formatted(code: &str) -> String {
    let mut rustfmt = Command::new("rustfmt")
        .arg("--edition=2024")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .expect("rustfmt is installed");
    // One line in, so that only rustfmt decides the layout.
    let code = code.split_whitespace().collect::<Vec<_>>().join(" ");
    rustfmt
        .stdin
        .take()
        .unwrap()
        .write_all(code.as_bytes())
        .unwrap();
    String::from_utf8(rustfmt.wait_with_output().unwrap().stdout).unwrap()
}
