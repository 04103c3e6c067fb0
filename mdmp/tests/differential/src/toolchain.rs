//! Builds the libraries once with cargo, and then each batch with rustc alone.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{env, fs, process};

use serde_json::Value;

use crate::Result;

/// How the macro and the runtime are built.
#[derive(Clone, Copy, Debug)]
pub enum Profile {
    /// As `cargo test` has built them already.
    Dev,
    /// Optimised, which pays off after a few hundred programs.
    Optimised,
}

/// What is needed to compile programs. Its scratch directory goes when it is dropped.
pub struct Toolchain {
    mdmp: PathBuf,
    support: PathBuf,
    scratch: PathBuf,
}

/// An error or warning from rustc.
pub(crate) struct Diagnostic {
    pub(crate) is_error: bool,
    /// The error code or the lint's name, or failing those the message.
    pub(crate) code: String,
    /// Each file and line that it points to, followed by the macro calls that lead there.
    pub(crate) places: Vec<(String, u64)>,
    pub(crate) rendered: String,
}

impl Toolchain {
    /// Brings the libraries up to date.
    ///
    /// # Errors
    ///
    /// If cargo cannot be run or fails.
    pub fn new(profile: Profile) -> Result<Self> {
        static INSTANCES: AtomicUsize = AtomicUsize::new(0);
        let profile = match profile {
            Profile::Dev => "dev",
            Profile::Optimised => "differential",
        };
        let output = Command::new(env!("CARGO"))
            .current_dir(env!("CARGO_MANIFEST_DIR"))
            .args(["build", "--offline", "--lib", "--profile", profile])
            .arg("--message-format=json-render-diagnostics")
            .output()?;
        if !output.status.success() {
            return Err(String::from_utf8_lossy(&output.stderr).into());
        }
        let messages = json_lines(&output.stdout);
        let library = |name: &str| {
            let artifacts = messages.iter().filter(|m| m["target"]["name"] == name);
            let files = artifacts.flat_map(|artifact| items(&artifact["filenames"]));
            let mut files = files.filter_map(Value::as_str).map(PathBuf::from);
            let rlib = files.find(|file| file.extension().is_some_and(|e| e == "rlib"));
            rlib.ok_or_else(|| format!("cargo built no library named {name}"))
        };
        let (mdmp, support) = (library("mdmp")?, library("mdmp_differential")?);
        let instance = INSTANCES.fetch_add(1, Ordering::Relaxed);
        let scratch = support.with_file_name(format!("programs-{}-{instance}", process::id()));
        fs::create_dir_all(&scratch)?;
        Ok(Self {
            mdmp,
            support,
            scratch,
        })
    }

    pub(crate) fn write(&self, file: &str, source: &str) -> Result<()> {
        Ok(fs::write(self.scratch.join(file), source)?)
    }

    /// Compiles `main.rs`.
    pub(crate) fn compile(&self, edition: &str, unwinds: bool) -> Result<Vec<Diagnostic>> {
        let dependencies = self.mdmp.parent().unwrap_or(Path::new("."));
        let output = Command::new(env::var_os("RUSTC").unwrap_or_else(|| "rustc".into()))
            .current_dir(&self.scratch)
            .env_remove("MDMP_EXPLAIN")
            .args(["main.rs", "-o", "batch", "--error-format=json"])
            .args([
                "--edition",
                edition,
                "-Ccodegen-units=1",
                "-Cstrip=debuginfo",
            ])
            // Without unwinding there is much less code to generate.
            .args((!unwinds).then_some("-Cpanic=abort"))
            // Nor is there without the inlining of `#[inline(always)]`.
            .arg("-Cno-prepopulate-passes")
            .arg(format!("-Ldependency={}", dependencies.display()))
            .arg(format!("--extern=mdmp={}", self.mdmp.display()))
            .arg(format!(
                "--extern=mdmp_differential={}",
                self.support.display()
            ))
            .output()?;
        let messages = json_lines(&output.stderr);
        let diagnostics: Vec<_> = messages.iter().map(Diagnostic::read).collect();
        let is_explained = diagnostics
            .iter()
            .any(|d| d.is_error && !d.places.is_empty());
        if !output.status.success() && !is_explained {
            return Err(String::from_utf8_lossy(&output.stderr).into());
        }
        Ok(diagnostics)
    }

    /// The compiled batch, with none of the caller's `MDMP_*` settings.
    pub(crate) fn batch(&self) -> Command {
        let mut command = Command::new(self.scratch.join("batch"));
        for (name, _) in env::vars_os() {
            if name.to_string_lossy().starts_with("MDMP_") {
                command.env_remove(name);
            }
        }
        command.env("RUST_BACKTRACE", "0");
        command
    }
}

impl Drop for Toolchain {
    fn drop(&mut self) {
        // It lies in the target directory, where a leftover does no harm.
        let _ = fs::remove_dir_all(&self.scratch);
    }
}

impl Diagnostic {
    fn read(message: &Value) -> Self {
        let text = |value: &Value| value.as_str().map(str::to_owned);
        let mut spans: Vec<_> = items(&message["spans"]).collect();
        spans.sort_by_key(|span| span["is_primary"] != true);
        let calls =
            |span| std::iter::successors(Some(span), |s: &&Value| s["expansion"].get("span"));
        let places = spans.into_iter().flat_map(calls);
        Self {
            is_error: message["level"] == "error",
            code: text(&message["code"]["code"])
                .or_else(|| text(&message["message"]))
                .unwrap_or_default(),
            places: places
                .filter_map(|span| Some((text(&span["file_name"])?, span["line_start"].as_u64()?)))
                .collect(),
            rendered: text(&message["rendered"]).unwrap_or_default(),
        }
    }
}

fn json_lines(output: &[u8]) -> Vec<Value> {
    let lines = output.split(|&byte| byte == b'\n');
    lines
        .filter_map(|line| serde_json::from_slice(line).ok())
        .collect()
}

fn items(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().into_iter().flatten()
}
