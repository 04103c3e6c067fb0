//! Builds small crates that depend on this checkout of mdmp, as a user's would.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// A library crate of one file.
pub struct Project {
    dir: PathBuf,
}

/// What a cargo command printed.
pub struct Printed {
    /// Whether it succeeded.
    pub is_ok: bool,
    /// Its standard output.
    pub out: String,
    /// Its standard error.
    pub err: String,
}

fn workspace() -> &'static Path {
    let manifest = Path::new(env!("CARGO_MANIFEST_DIR"));
    manifest.parent().expect("this crate is in the workspace")
}

/// The projects share it, and so the builds of their dependencies.
fn target() -> PathBuf {
    let target = std::env::var_os("CARGO_TARGET_DIR");
    workspace()
        .join(target.unwrap_or("target".into()))
        .join("ui-projects")
}

impl Project {
    /// Lays out the crate `name`, which knows mdmp as `dependency`.
    pub fn new(name: &str, edition: u32, dependency: &str) -> Self {
        let dir = target().join(name);
        let mdmp = workspace().join("mdmp");
        let manifest = format!(
            "[package]\nname = \"{name}\"\nedition = \"{edition}\"\n\
             [lib]\nname = \"case\"\npath = \"case.rs\"\n\
             [dependencies]\n{dependency} = {{ package = \"mdmp\", path = {mdmp:?} }}\n\
             [workspace]\n"
        );
        fs::create_dir_all(&dir).expect("the target directory is writable");
        fs::write(dir.join("Cargo.toml"), manifest).expect("the manifest is written");
        fs::copy(workspace().join("Cargo.lock"), dir.join("Cargo.lock"))
            .expect("there is a lock file");
        Self { dir }
    }

    /// Replaces the crate's source.
    pub fn write(&self, source: &str) {
        fs::write(self.dir.join("case.rs"), source).expect("the source is written");
    }

    /// Runs cargo on it, with `MDMP_EXPLAIN` set to `explain`.
    pub fn cargo(&self, arguments: &[&str], explain: &str) -> Printed {
        let output = Command::new(env!("CARGO"))
            .args([arguments[0], "--quiet", "--offline"])
            .args(&arguments[1..])
            .current_dir(&self.dir)
            .env("CARGO_TARGET_DIR", target())
            .env("CARGO_INCREMENTAL", "0")
            .env("MDMP_EXPLAIN", explain)
            // For `-Zunpretty`, which is what `cargo expand` runs.
            .env("RUSTC_BOOTSTRAP", "case")
            .output()
            .expect("cargo runs");
        Printed {
            is_ok: output.status.success(),
            out: String::from_utf8_lossy(&output.stdout).into_owned(),
            err: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }
}
