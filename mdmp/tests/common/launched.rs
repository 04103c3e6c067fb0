//! Runs a suite's programs once more, all in one job of MPI's processes.

use std::process::Command;

use mdmp::Comm;

/// A program's name, and a rank's part in comparing its plain and its annotated form.
pub struct Case(pub &'static str, pub fn(&Comm));

inventory::collect!(Case);

/// Set for the processes that the test launches.
const IS_RANK: &str = "MDMP_TEST_IS_RANK";

/// `scripts/test` names the launcher. Without shared memory, every message goes through MPI.
#[test]
fn under_mpi() {
    let mut cases: Vec<_> = inventory::iter::<Case>().collect();
    cases.sort_by_key(|case| case.0);
    let done = format!("{} programs agree", cases.len());
    if std::env::var_os(IS_RANK).is_some() {
        mdmp::run(|comm| {
            for Case(name, compare) in &cases {
                eprintln!("{name}");
                compare(&comm.duplicate());
            }
        });
        return println!("{done}");
    }
    let launcher = std::env::var("MDMP_TEST_LAUNCHER").unwrap_or("mpirun".into());
    for shares_memory in ["1", "0"] {
        let output = Command::new("timeout")
            .args(["-k", "5", "300", &launcher, "-n", "2"])
            .arg(std::env::current_exe().unwrap())
            .args(["--exact", "launched::under_mpi", "--nocapture"])
            .envs([(IS_RANK, "1"), ("MDMP_SHARED_MEMORY", shares_memory)])
            .output()
            .unwrap();
        let [out, err] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
        assert!(
            output.status.success() && cases.len() > 50 && out.matches(&done).count() == 2,
            "{out}{err}"
        );
    }
}
