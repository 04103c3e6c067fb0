//! Why a job ends early, and how that is put into words.

use std::any::Any;
use std::backtrace::{Backtrace, BacktraceStatus};
use std::cell::{Cell, RefCell};
use std::fmt::Display;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Once, OnceLock, mpsc};
use std::time::Duration;

use crate::label::Rank;
use crate::sync::lock;

#[derive(Clone, Debug)]
pub(crate) struct Failure {
    /// The whole report, ready to print.
    pub(crate) message: String,
    /// The exit code that `Comm::abort` asked for.
    pub(crate) code: Option<i32>,
    /// Shared by its copies.
    is_printed: Arc<AtomicBool>,
}

static IS_EXITING: AtomicBool = AtomicBool::new(false);

/// Notes that the process is ending for a failure that has been reported.
pub(crate) fn begin_exit() {
    IS_EXITING.store(true, Ordering::Relaxed);
}

pub(crate) fn is_exiting() -> bool {
    IS_EXITING.load(Ordering::Relaxed)
}

static LAST_WORDS: OnceLock<fn()> = OnceLock::new();

/// Has a process that ends for a failure call `save` first. The trace uses it.
pub(crate) fn before_exit(save: fn()) {
    LAST_WORDS.get_or_init(|| save);
}

pub(crate) fn run_last_words() {
    LAST_WORDS.get().inspect(|save| save());
}

impl Failure {
    pub(crate) fn of_job(what: impl Display) -> Self {
        Self {
            message: format!("mdmp: {what}"),
            code: None,
            is_printed: Arc::default(),
        }
    }

    pub(crate) fn of_rank(rank: Rank, size: Rank, what: impl Display) -> Self {
        Self::of_job(format_args!("rank {rank} of {size}: {what}"))
    }

    /// Says whether it has yet to be printed, which the caller must then do.
    pub(crate) fn claim(&self) -> bool {
        !self.is_printed.swap(true, Ordering::Relaxed)
    }

    /// One write, so that the reports of several processes do not interleave.
    pub(crate) fn print(&self) {
        use std::io::Write;
        if !self.claim() {
            return;
        }
        // The job is ending either way, and there is nowhere left to report a closed stream.
        let _ = std::io::stderr().write_all(format!("{}\n", self.message).as_bytes());
    }

    pub(crate) fn exit(&self) -> ! {
        self.print();
        run_last_words();
        begin_exit();
        std::process::exit(self.exit_code());
    }

    pub(crate) fn exit_code(&self) -> i32 {
        // A shell sees only the lowest byte.
        self.code
            .filter(|&code| code == 0 || code % 256 != 0)
            .unwrap_or(1)
    }
}

/// The payload with which a rank unwinds once the job's failure is on record.
pub(crate) struct Stopped;

/// Where the ranks of a job that are threads find its first failure.
pub(crate) type Fate = Arc<OnceLock<Failure>>;

/// Unwinds a rank whose job has failed. In a destructor that runs for an earlier unwinding, that would
/// abort the process with no report, so there it reports and exits.
pub(crate) fn stop() -> ! {
    if std::thread::panicking()
        && let Ok(Some(fate)) = FATE.try_with(|it| it.borrow().clone())
        && let Some(failure) = fate.get()
    {
        failure.exit();
    }
    std::panic::resume_unwind(Box::new(Stopped))
}

/// How long the message of a panic is held back for the job's report.
const HELD_FOR: Duration = Duration::from_secs(3);

struct Panic {
    location: String,
    text: String,
    held: Option<Held>,
}

/// What the standard hook would have printed. It is printed late unless a report takes its place,
/// since the program may catch the panic, or hang while it unwinds.
struct Held {
    notice: Arc<Mutex<Option<String>>>,
    backtrace: String,
    /// Dropping it ends the thread that would print the notice late.
    _timer: mpsc::Sender<()>,
}

impl Held {
    fn new(location: &str, text: &str) -> Option<Self> {
        let backtrace = Backtrace::capture();
        let backtrace = match backtrace.status() {
            BacktraceStatus::Captured => format!("\nstack backtrace:\n{backtrace}"),
            _ => String::new(),
        };
        let thread = std::thread::current();
        let name = thread.name().unwrap_or("<unnamed>");
        let notice = format!("thread '{name}' panicked at {location}:\n{text}{backtrace}\n");
        let notice = Arc::new(Mutex::new(Some(notice)));
        let (shared, (_timer, dropped)) = (Arc::clone(&notice), mpsc::channel());
        let print_late = move || {
            _ = dropped.recv_timeout(HELD_FOR);
            print_once(&shared);
        };
        std::thread::Builder::new().spawn(print_late).ok()?;
        Some(Self {
            notice,
            backtrace,
            _timer,
        })
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        print_once(&self.notice);
    }
}

fn print_once(notice: &Mutex<Option<String>>) {
    if let Some(notice) = lock(notice).take() {
        eprint!("{notice}");
    }
}

thread_local! {
    static LAST_PANIC: RefCell<Option<Panic>> = const { RefCell::new(None) };
    static FATE: RefCell<Option<Fate>> = const { RefCell::new(None) };
    static HOLDS_PANICS: Cell<bool> = const { Cell::new(false) };
}

/// Runs a rank, whose job has a `fate` if it is one of threads. If it `holds` its panics, and all ranks panic alike,
/// the job's one report is all that is printed.
pub(crate) fn as_rank<R>(fate: Option<&Fate>, holds: bool, rank: impl FnOnce() -> R) -> R {
    let outer_fate = FATE.replace(fate.cloned());
    let outer_holds = HOLDS_PANICS.replace(holds && cfg!(panic = "unwind"));
    let value = rank();
    HOLDS_PANICS.set(outer_holds);
    FATE.set(outer_fate);
    if !std::thread::panicking() {
        drop(LAST_PANIC.try_with(RefCell::take));
    }
    value
}

/// Notes where each panic happens, which its payload does not say. A hook of the program's own
/// still runs.
pub(crate) fn watch_panics() {
    static HOOK: Once = Once::new();
    if std::thread::panicking() {
        return;
    }
    HOOK.call_once(|| {
        // The second is the standard hook. Should equal hooks compare unequal, none is held back.
        let (earlier, standard) = (std::panic::take_hook(), std::panic::take_hook());
        let is_standard = std::ptr::eq(&raw const *earlier, &raw const *standard);
        std::panic::set_hook(Box::new(move |info| {
            // Fails only while the thread's locals are being destroyed, when no rank runs on it.
            let is_held = LAST_PANIC.try_with(|last| {
                // A panic that follows another may abort the process.
                let is_first = last.take().is_none();
                let location = info.location()?.to_string();
                let text = text_of(info.payload()).to_owned();
                let holds = is_standard && is_first && HOLDS_PANICS.get();
                let held = holds.then(|| Held::new(&location, &text)).flatten();
                let is_held = held.is_some();
                last.replace(Some(Panic {
                    location,
                    text,
                    held,
                }));
                is_held.then_some(())
            });
            if !matches!(is_held, Ok(Some(()))) {
                earlier(info);
            }
        }));
    });
}

/// Describes the panic that carried `payload`, or without one, the panic now unwinding.
pub(crate) fn describe_panic(payload: Option<&(dyn Any + Send)>) -> String {
    let text = payload.map(text_of);
    match (LAST_PANIC.try_with(RefCell::take).ok().flatten(), text) {
        (Some(last), text) if text.is_none_or(|text| text == last.text) => {
            let held = (last.held.as_ref()).filter(|held| lock(&held.notice).take().is_some());
            let backtrace = held.map_or("", |held| &held.backtrace);
            format!("panicked at {}: {}{backtrace}", last.location, last.text)
        }
        (_, Some(text)) => format!("panicked: {text}"),
        (_, None) => "panicked".to_owned(),
    }
}

/// Prints the panic now unwinding, if it has been held back. What a destructor sends may end the job
/// with a report that knows nothing of it.
#[cold]
pub(crate) fn show_panic() {
    drop(LAST_PANIC.try_with(|last| last.borrow_mut().as_mut()?.held.take()));
}

/// The same, and the failure of this thread's job.
pub(crate) fn show_all() {
    show_panic();
    _ = FATE.try_with(|fate| fate.borrow().as_ref()?.get().map(Failure::print));
}

/// Describes the panic now unwinding, if there is one, and leaves it on record.
pub(crate) fn unwinding_panic() -> Option<String> {
    let describe = |last: &RefCell<Option<Panic>>| {
        let last = last.borrow();
        let Panic { location, text, .. } = last.as_ref().filter(|_| std::thread::panicking())?;
        Some(format!("panicked at {location}: {text}"))
    };
    LAST_PANIC.try_with(describe).ok().flatten()
}

fn text_of(payload: &(dyn Any + Send)) -> &str {
    let owned = payload.downcast_ref::<String>().map(String::as_str);
    let literal = payload.downcast_ref::<&str>().copied();
    owned.or(literal).unwrap_or("(no message)")
}
