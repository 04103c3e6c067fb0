//! The boundary: which call of the program's is running, and what becomes of its errors and panics.

use std::cell::{Cell, RefCell};
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::fmt::{self, Display};
use std::mem::ManuallyDrop;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;

use mdmp_engine::{ForeignCall, Label};
use rustc_hash::FxHashMap;

/// `mdmp_site`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Site {
    /// With a line, the name of a file. Without one, the call's return address, or null to have it looked for.
    place: *const c_void,
    line: c_int,
}

/// Why a call is refused.
pub enum Refusal {
    /// The rest of a sentence that begins with the call.
    Argument(String),
    Library(mdmp::Error),
}

pub type Outcome<T = ()> = Result<T, Refusal>;

impl From<mdmp::Error> for Refusal {
    fn from(error: mdmp::Error) -> Self {
        Self::Library(error)
    }
}

#[cold]
pub fn refuse<T>(what: impl Display) -> Outcome<T> {
    Err(Refusal::Argument(what.to_string()))
}

impl Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Argument(what) => write!(f, "{} {what}", Label::here("")),
            Self::Library(error) => error.fmt(f),
        }
    }
}

/// The innermost return addresses of a call from Fortran, which has no macro for its line.
type Frames = [usize; 16];

/// Finds their line in the debugging information, once a report needs it.
struct Lookup(Frames, OnceLock<String>);

impl Display for Lookup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // mdmp's own modules are built without that information, so the first Fortran file is the program's.
        let line = |&address: &usize| {
            let mut found = None;
            backtrace::resolve(std::ptr::without_provenance_mut(address), |symbol| {
                if let (None, Some(file), Some(line)) = (&found, symbol.filename(), symbol.lineno())
                    && file
                        .extension()
                        .is_some_and(|it| it.to_string_lossy().starts_with(['f', 'F']))
                {
                    found = Some(format!(" at {}:{line}", file.display()));
                }
            });
            found
        };
        let unknown = || " (compile with -g to see its line)".to_owned();
        f.write_str(
            self.1
                .get_or_init(|| self.0.iter().find_map(line).unwrap_or_else(unknown)),
        )
    }
}

/// The addresses of a call's name and of its place, and its line.
type Key = (usize, usize, c_int);
/// A key, and its call.
type Recent = Cell<Option<(Key, &'static ForeignCall)>>;

thread_local! {
    static RECENT: [Recent; 64] = const { [const { Cell::new(None) }; 64] };
    // These must outlive the handlers that `exit` runs, which may call mdmp.
    static KNOWN: ManuallyDrop<RefCell<FxHashMap<(Key, Frames), &'static ForeignCall>>> = ManuallyDrop::default();
    static LAST_ERROR: ManuallyDrop<RefCell<CString>> = ManuallyDrop::default();
}

impl Site {
    /// For parts that the program has given.
    #[inline(always)]
    pub fn new(place: *const c_void, line: c_int) -> Self {
        Self { place, line }
    }

    #[inline(always)]
    fn call(self, name: &'static str, advice: Option<&'static str>) -> &'static ForeignCall {
        let key = (name.as_ptr().addr(), self.place.addr(), self.line);
        let slot = (key.0 ^ key.1 ^ key.2 as usize) % 64;
        match RECENT.with(|recent| recent[slot].get()) {
            Some((known, call)) if known == key => call,
            _ => self.find(key, slot, name, advice),
        }
    }

    #[cold]
    fn find(
        self,
        key: Key,
        slot: usize,
        name: &'static str,
        advice: Option<&'static str>,
    ) -> &'static ForeignCall {
        let mut frames = [key.1; 16];
        if self.place.is_null() {
            let mut rest = frames.iter_mut();
            backtrace::trace(|frame| rest.next().map(|it| *it = frame.ip().addr()).is_some());
        }
        let describe = || {
            let place: Box<dyn Display + Send + Sync> = if self.line > 0 && !self.place.is_null() {
                // SAFETY: with a line, it is a file's name.
                let file = unsafe { CStr::from_ptr(self.place.cast()) }.to_string_lossy();
                Box::new(format!(" at {file}:{}", self.line))
            } else {
                Box::new(Lookup(frames, OnceLock::new()))
            };
            &*Box::leak(Box::new(ForeignCall {
                name,
                place,
                advice,
            }))
        };
        let call = KNOWN.with(|known| {
            *known
                .borrow_mut()
                .entry((key, frames))
                .or_insert_with(describe)
        });
        if !self.place.is_null() {
            RECENT.with(|recent| recent[slot].set(Some((key, call))));
        }
        call
    }

    /// Runs a call whose mistakes end the job.
    #[inline(always)]
    pub fn run<T>(self, name: &'static str, body: impl FnOnce() -> Outcome<T>) -> T {
        self.run_advising(name, None, body)
    }

    /// The same, with advice for a deadlock.
    #[inline(always)]
    pub fn run_advising<T>(
        self,
        name: &'static str,
        advice: Option<&'static str>,
        body: impl FnOnce() -> Outcome<T>,
    ) -> T {
        self.call(name, advice).begin();
        match catch_unwind(AssertUnwindSafe(body)) {
            Ok(Ok(value)) => value,
            Ok(Err(refusal)) => crate::comm::fail(&refusal),
            Err(panic) => {
                let text = panic.downcast_ref::<String>().map(String::as_str);
                let text = text
                    .or(panic.downcast_ref::<&str>().copied())
                    .unwrap_or("it has panicked");
                crate::comm::fail(&Refusal::Argument(format!(
                    "has failed: {}",
                    text.trim_start_matches("mdmp: ")
                )))
            }
        }
    }

    /// Runs a constructor, and returns its code. After an error, `made` is a null handle.
    pub fn construct<T: Default>(
        self,
        name: &'static str,
        made: Option<&mut T>,
        body: impl FnOnce() -> Outcome<T>,
    ) -> c_int {
        self.run(name, || {
            let outcome = match made {
                Some(made) => {
                    *made = T::default();
                    body().map(|it| *made = it)
                }
                None => refuse("is given a null pointer for its result."),
            };
            let Err(refusal) = outcome else { return Ok(0) };
            let text = CString::new(refusal.to_string().replace('\0', "")).expect("it has no zero");
            LAST_ERROR.with(|last| last.replace(text));
            Ok(if matches!(refusal, Refusal::Argument(_)) {
                1
            } else {
                2
            })
        })
    }
}

#[unsafe(no_mangle)]
extern "C" fn mdmp_error() -> *const c_char {
    LAST_ERROR.with(|last| last.borrow().as_ptr())
}

/// For the other layers' own checks.
#[unsafe(no_mangle)]
unsafe extern "C" fn mdmp_fail_at(name: *const c_char, what: *const c_char, site: Site) {
    // SAFETY: both are C strings.
    let [name, what] =
        [name, what].map(|it| unsafe { CStr::from_ptr(it) }.to_string_lossy().into_owned());
    if name.is_empty() {
        crate::comm::fail(&what);
    }
    site.run(name.leak(), || refuse::<()>(what));
}

/// A rank, an axis or a tag.
#[inline(always)]
pub fn natural<T: TryInto<usize> + Display + Copy>(value: T, what: &str) -> Outcome<usize> {
    value.try_into().or_else(|_| {
        refuse(format_args!(
            "is given {value} as {what}, which cannot be negative."
        ))
    })
}
