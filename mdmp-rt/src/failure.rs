//! Why a job ends early, and how that is put into words.

use std::any::Any;
use std::cell::RefCell;
use std::fmt::Display;
use std::sync::Once;

#[derive(Clone, Debug)]
pub(crate) struct Failure {
    /// The whole report, ready to print.
    pub(crate) message: String,
    /// The exit code that `Comm::abort` asked for.
    pub(crate) code: Option<i32>,
}

impl Failure {
    pub(crate) fn of_job(what: impl Display) -> Self {
        Self {
            message: format!("mdmp: {what}"),
            code: None,
        }
    }

    pub(crate) fn of_rank(rank: usize, size: usize, what: impl Display) -> Self {
        Self::of_job(format_args!("rank {rank} of {size}: {what}"))
    }

    /// One write, so that the reports of several processes do not interleave.
    pub(crate) fn print(&self) {
        use std::io::Write;
        // The job is ending either way, and there is nowhere left to report a closed stream.
        let _ = std::io::stderr().write_all(format!("{}\n", self.message).as_bytes());
    }

    pub(crate) fn exit(&self) -> ! {
        self.print();
        std::process::exit(self.exit_code());
    }

    pub(crate) fn exit_code(&self) -> i32 {
        self.code.unwrap_or(1)
    }
}

/// The payload with which a rank unwinds once the job's failure is on record.
pub(crate) struct Stopped;

struct Panic {
    location: String,
    text: String,
}

thread_local! {
    static LAST_PANIC: RefCell<Option<Panic>> = const { RefCell::new(None) };
}

/// Notes where each panic happens, which its payload does not say. The earlier hook still runs.
pub(crate) fn watch_panics() {
    static HOOK: Once = Once::new();
    if std::thread::panicking() {
        return;
    }
    HOOK.call_once(|| {
        let earlier = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |info| {
            let panic = info.location().map(|location| Panic {
                location: location.to_string(),
                text: text_of(info.payload()).to_owned(),
            });
            // Fails only while the thread's locals are being destroyed, when no rank runs on it.
            let _ = LAST_PANIC.try_with(|last| last.replace(panic));
            earlier(info);
        }));
    });
}

/// Describes the panic that carried `payload`, or without one, the panic now unwinding.
pub(crate) fn describe_panic(payload: Option<&(dyn Any + Send)>) -> String {
    let text = payload.map(text_of);
    match (LAST_PANIC.try_with(RefCell::take).ok().flatten(), text) {
        (Some(last), text) if text.is_none_or(|text| text == last.text) => {
            format!("panicked at {}: {}", last.location, last.text)
        }
        (_, Some(text)) => format!("panicked: {text}"),
        (_, None) => "panicked".to_owned(),
    }
}

fn text_of(payload: &(dyn Any + Send)) -> &str {
    let owned = payload.downcast_ref::<String>().map(String::as_str);
    let literal = payload.downcast_ref::<&str>().copied();
    owned.or(literal).unwrap_or("(no message)")
}
