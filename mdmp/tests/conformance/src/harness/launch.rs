//! Launches this program as a job, with a time limit.

use std::io::{Read, Seek};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::RwLock;
use std::time::{Duration, Instant};

use libtest_mimic::Failed;

use super::Variables;

const SELECTION: &str = "CONFORMANCE_CASE";
const RANKS: &str = "CONFORMANCE_RANKS";
/// Far above what any launch takes, even on a busy machine: reaching it means a hang.
const LIMIT: Duration = Duration::from_secs(90);

/// The case or group that this process was launched to run.
pub fn selection() -> Option<String> {
    std::env::var(SELECTION).ok()
}

/// How many ranks it was launched with.
pub fn ranks() -> Option<usize> {
    std::env::var(RANKS).ok()?.parse().ok()
}

pub struct Launch(Command);

pub struct Outcome {
    status: ExitStatus,
    /// Standard output and standard error.
    pub output: String,
    /// The job's working directory.
    pub directory: tempfile::TempDir,
}

impl Launch {
    pub fn new(selection: &str, ranks: usize, variables: Variables) -> Self {
        let program = std::env::current_exe().expect("a test knows its own path");
        let mut command = if cfg!(feature = "mpi") {
            let foreign = variables
                .iter()
                .any(|&(name, _)| name == "FOREIGN_LAUNCHER");
            let launcher = std::env::var(if foreign {
                "MDMP_TEST_FOREIGN_LAUNCHER"
            } else {
                "MDMP_TEST_LAUNCHER"
            });
            let launcher = launcher.unwrap_or_else(|_| "mpirun".to_owned());
            let mut words = launcher.split_whitespace();
            let mut command = Command::new(words.next().expect("a launcher has a name"));
            command.args(words).args(["-n", &ranks.to_string()]);
            // The launcher itself must not load it.
            if let Ok(library) = std::env::var("MDMP_TEST_PRELOAD") {
                command.args(["env", &format!("LD_PRELOAD={library}")]);
            }
            command.arg(program);
            command.env_remove("MDMP_RANKS").envs([
                ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
                ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
                ("OMPI_MCA_rmaps_base_oversubscribe", "1"),
                ("OMPI_MCA_hwloc_base_binding_policy", "none"),
                ("OMPI_MCA_odls_base_sigkill_timeout", "0"),
                ("PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe"),
            ]);
            command
        } else {
            let mut command = Command::new(program);
            command.env("MDMP_RANKS", ranks.to_string());
            command
        };
        command
            .env(SELECTION, selection)
            .env(RANKS, ranks.to_string())
            .env("RUST_BACKTRACE", "0")
            .envs(variables.iter().copied());
        Self(command)
    }

    pub fn run(mut self, is_exclusive: bool) -> Result<Outcome, Failed> {
        static CORES: RwLock<()> = RwLock::new(());
        let _turn = match is_exclusive && cfg!(feature = "mpi") {
            true => (Some(CORES.write()), None),
            false => (None, Some(CORES.read())),
        };
        let mut log = tempfile::tempfile()?;
        // Open MPI's launchers race for one session directory when they start together.
        let scratch = tempfile::tempdir()?;
        self.0
            .current_dir(scratch.path())
            .env("TMPDIR", scratch.path());
        self.0
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log.try_clone()?);
        let program = self.0.get_program().display().to_string();
        let mut child = self
            .0
            .spawn()
            .map_err(|error| format!("cannot run {program}: {error}"))?;
        let status = wait(&mut child)?;
        let mut bytes = Vec::new();
        log.rewind()?;
        log.read_to_end(&mut bytes)?;
        let output = String::from_utf8_lossy(&bytes).into_owned();
        match status {
            Some(status) => Ok(Outcome {
                status,
                output,
                directory: scratch,
            }),
            None => Err(format!("the job hung. It printed:\n{output}").into()),
        }
    }
}

/// Returns `None` if the job had to be ended.
fn wait(child: &mut Child) -> std::io::Result<Option<ExitStatus>> {
    let deadline = Instant::now() + LIMIT;
    while Instant::now() < deadline {
        if let Some(status) = child.try_wait()? {
            return Ok(Some(status));
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    // A launcher that is asked to end takes its ranks with it; one that is killed may not.
    Command::new("kill").arg(child.id().to_string()).status()?;
    std::thread::sleep(Duration::from_secs(3));
    child.kill()?;
    child.wait().map(|_| None)
}

impl Outcome {
    pub fn expect(&self, failure: bool, texts: &[String]) -> Result<(), Failed> {
        let Self { status, output, .. } = self;
        // A signal would be a crash, not a report.
        if status.success() == failure || status.code().is_none() {
            return Err(format!("the job ended with {status}. It printed:\n{output}").into());
        }
        let flat = output.split_whitespace().collect::<Vec<_>>().join(" ");
        match texts.iter().find(|text| !flat.contains(*text)) {
            Some(text) => {
                Err(format!("the job did not say {text:?}. It printed:\n{output}").into())
            }
            None => Ok(()),
        }
    }
}

/// Takes the place of UCX's own. Over TCP, MPICH 4.0.2 often hangs in `MPI_Finalize`, even in a C program: it
/// flushes a connection whose peer has stopped polling. Nothing is left to flush by then.
#[cfg(feature = "mpi")]
#[unsafe(no_mangle)]
extern "C" fn ucp_disconnect_nb(_endpoint: *mut std::ffi::c_void) -> *mut std::ffi::c_void {
    std::ptr::null_mut()
}

#[cfg(feature = "mpi")]
#[used]
static IS_LINKED: extern "C" fn(*mut std::ffi::c_void) -> *mut std::ffi::c_void = ucp_disconnect_nb;
