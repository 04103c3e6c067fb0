//! The faulty programs that the compiler refuses.

use std::collections::BTreeSet;

use mdmp_ui_tests::Project;

#[test]
fn each_fault_draws_its_error_and_nothing_else_does() {
    let source = include_str!("../faults/programs.rs");
    let marked = |(number, line): (usize, &'static str)| {
        let (_, code) = line.rsplit_once("// E")?;
        Some((number, code))
    };
    let expected: BTreeSet<_> = (1..).zip(source.lines()).filter_map(marked).collect();

    let project = Project::new("faults", 2024, "mdmp");
    project.write(source);
    let check = ["rustc", "--profile=check", "--message-format=short"];
    let printed = project.cargo(&[&check[..], &["--", "--cfg", "faulty"]].concat(), "0");
    // Such as `case.rs:7:5: error[E0277]: ..`.
    let errors = printed.err.lines().filter_map(|line| {
        let (number, rest) = line.strip_prefix("case.rs:")?.split_once(':')?;
        let (_, code) = rest.split_once(": error")?;
        Some((number.parse().ok()?, code.get(2..6)?))
    });
    assert_eq!(errors.collect::<BTreeSet<_>>(), expected, "{}", printed.err);
}
