//! The `MDMP_*` environment variables.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

/// Who keeps transfers moving between their start and their wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Progress {
    /// Polls, and a helper thread that steps in when they stop.
    Auto,
    Poll,
    /// Polls, and a helper thread that never sleeps.
    Thread,
    None,
}

impl Progress {
    /// Whether a rank may have a progress thread.
    pub(crate) fn has_thread(self) -> bool {
        matches!(self, Self::Auto | Self::Thread)
    }
}

/// What runs a collective, as `MDMP_COLLECTIVES` or `Hints::engine` chooses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CollectiveEngine {
    /// Whichever has measured faster. That may change from one release to the next.
    Auto,
    /// The MPI library's own collectives, where it has one that is right. Otherwise portable.
    Native,
    /// mdmp's schedules, which give the same bits on threads and on every MPI library.
    Portable,
}

/// What the environment asks of an engine.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Config {
    pub(crate) ranks: Option<usize>,
    pub(crate) shared_memory: bool,
    pub(crate) progress: Progress,
    /// `MDMP_COLLECTIVES`.
    pub collectives: CollectiveEngine,
    /// `MDMP_CHECK`.
    pub check: bool,
    pub(crate) seed: Option<u64>,
    pub(crate) timeout: Option<Duration>,
    /// In bytes.
    pub(crate) unmatched_limit: u64,
    pub(crate) profile: bool,
    pub(crate) debug: bool,
}

/// More threads than this are a slip of the keyboard, and would exhaust the machine.
pub(crate) const MOST_THREAD_RANKS: usize = 4096;

const DEFAULT_UNMATCHED_LIMIT: u64 = 2 << 30;
/// Far above what one frame holds.
const LEAST_UNMATCHED_LIMIT: u64 = 1 << 20;

/// The file that `MDMP_TRACE` names. It is no part of a [`Config`], which is `Copy`.
pub(crate) fn trace_path() -> Option<PathBuf> {
    let raw = std::env::var_os("MDMP_TRACE")?;
    let path = raw.to_str().map_or(raw.clone(), |text| text.trim().into());
    (!path.is_empty()).then(|| path.into())
}

/// Whether a job's ranks are MPI's processes, as they are unless `MDMP_RANKS` is set, if only to nonsense.
#[cfg(feature = "mpi")]
pub fn wants_processes() -> bool {
    ENVIRONMENT.get("MDMP_RANKS").is_none()
}

/// Whether `MDMP_ANY_MPI` is on. It is read before MPI starts, and so apart from a [`Config`].
#[cfg(feature = "mpi")]
pub(crate) fn allows_any_mpi() -> Result<bool, String> {
    ENVIRONMENT.switch("MDMP_ANY_MPI", false)
}

/// "512m", "1.5 gib" or "1048576". All units are binary.
fn parse_size(text: &str) -> Option<u64> {
    let number = text.trim_end_matches(char::is_alphabetic);
    let unit = &text[number.len()..];
    let prefix = (unit.strip_suffix("ib").filter(|prefix| !prefix.is_empty()))
        .or(unit.strip_suffix('b'))
        .unwrap_or(unit);
    let power = ["", "k", "m", "g", "t"]
        .iter()
        .position(|&it| it == prefix)?;
    let bytes = number.trim().parse::<f64>().ok()? * (1_u64 << (10 * power)) as f64;
    (bytes >= LEAST_UNMATCHED_LIMIT as f64).then_some(bytes as u64)
}

impl Config {
    pub(crate) fn from_env() -> Result<Self, String> {
        Self::read(&ENVIRONMENT)
    }

    fn read(variables: &Variables<'_>) -> Result<Self, String> {
        let progress = [
            ("auto", Progress::Auto),
            ("poll", Progress::Poll),
            ("thread", Progress::Thread),
            ("none", Progress::None),
        ];
        let collectives = [
            ("auto", CollectiveEngine::Auto),
            ("native", CollectiveEngine::Native),
            ("portable", CollectiveEngine::Portable),
        ];
        let rank_range = format!("a whole number from 1 to {MOST_THREAD_RANKS}");
        let sizes = "a size of at least 1M, such as 500M or 8G";
        let unmatched_limit = variables.parse("MDMP_UNMATCHED_LIMIT", sizes, parse_size);
        Ok(Self {
            ranks: variables.parse("MDMP_RANKS", &rank_range, |text| {
                (text.parse().ok()).filter(|ranks| (1..=MOST_THREAD_RANKS).contains(ranks))
            })?,
            shared_memory: variables.switch("MDMP_SHARED_MEMORY", true)?,
            progress: variables.choice("MDMP_PROGRESS", &progress)?,
            collectives: variables.choice("MDMP_COLLECTIVES", &collectives)?,
            check: variables.switch("MDMP_CHECK", cfg!(debug_assertions))?,
            seed: variables.parse("MDMP_SEED", "a whole number from 0 to 2^64 - 1", |text| {
                text.parse().ok()
            })?,
            timeout: variables.parse("MDMP_TIMEOUT", "a number of seconds above 0", |text| {
                let timeout = Duration::try_from_secs_f64(text.parse().ok()?).ok()?;
                (!timeout.is_zero()).then_some(timeout)
            })?,
            unmatched_limit: unmatched_limit?.unwrap_or(DEFAULT_UNMATCHED_LIMIT),
            profile: variables.switch("MDMP_PROFILE", false)?,
            debug: variables.switch("MDMP_DEBUG", false)?,
        })
    }

    /// The settings that shape the protocol, which all ranks must share.
    #[cfg(feature = "mpi")]
    pub(crate) fn shared_settings(&self) -> [(&'static str, i64); 6] {
        [
            ("MDMP_SHARED_MEMORY", self.shared_memory.into()),
            ("MDMP_CHECK", self.check.into()),
            ("MDMP_COLLECTIVES", self.collectives as i64),
            ("MDMP_UNMATCHED_LIMIT", (self.unmatched_limit >> 20) as i64),
            ("MDMP_PROFILE", self.profile.into()),
            ("MDMP_TRACE", trace_path().is_some().into()),
        ]
    }
}

struct Variables<'a>(&'a dyn Fn(&str) -> Option<OsString>);

const ENVIRONMENT: Variables<'_> = Variables(&|name| std::env::var_os(name));

impl Variables<'_> {
    /// An empty value counts as unset, which is how job scripts clear a variable.
    fn get(&self, name: &str) -> Option<String> {
        let raw = (self.0)(name)?.to_string_lossy().into_owned();
        (!raw.trim().is_empty()).then_some(raw)
    }

    fn parse<T>(
        &self,
        name: &str,
        allowed: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<Option<T>, String> {
        let read = |raw: String| {
            parse(&raw.trim().to_lowercase())
                .ok_or_else(|| format!("{name} is {raw:?}, but it must be {allowed}."))
        };
        self.get(name).map(read).transpose()
    }

    fn switch(&self, name: &str, default: bool) -> Result<bool, String> {
        let is_on = self.parse(name, "0 or 1", |text| match text {
            "0" | "false" | "off" | "no" => Some(false),
            "1" | "true" | "on" | "yes" => Some(true),
            _ => None,
        })?;
        Ok(is_on.unwrap_or(default))
    }

    /// The first choice is the default.
    fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Result<T, String> {
        let words: Vec<_> = choices.iter().map(|&(word, _)| word).collect();
        let find = |text: &str| words.iter().position(|&word| word == text);
        let nth = self.parse(name, &format!("one of {}", words.join(", ")), find)?;
        Ok(choices[nth.unwrap_or(0)].1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(name: &str, value: &str) -> Result<Config, String> {
        Config::read(&Variables(&|asked| (asked == name).then(|| value.into())))
    }

    #[test]
    fn case_and_space_do_not_matter() {
        assert_eq!(with("MDMP_RANKS", " 3\n").unwrap().ranks, Some(3));
        assert_eq!(with("MDMP_RANKS", " ").unwrap().ranks, None);
        let progress = with("MDMP_PROGRESS", "\tPoLL ").unwrap().progress;
        assert_eq!(progress, Progress::Poll);
        assert!(!with("MDMP_SHARED_MEMORY", "OFF").unwrap().shared_memory);
        let timeout = with("MDMP_TIMEOUT", "0.25").unwrap().timeout;
        assert_eq!(timeout, Some(Duration::from_millis(250)));
    }

    #[test]
    fn sizes_take_binary_units() {
        for (text, bytes) in [
            ("1048576", 1 << 20),
            ("2048K", 2 << 20),
            ("500MB", 500 << 20),
            (" 1.5 GiB", 3 << 29),
            ("1t", 1 << 40),
            ("", 2 << 30),
        ] {
            let config = with("MDMP_UNMATCHED_LIMIT", text).unwrap();
            assert_eq!(config.unmatched_limit, bytes, "{text}");
        }
    }

    #[test]
    fn an_error_names_the_variable_and_what_is_allowed() {
        for (name, value, allowed) in [
            ("MDMP_RANKS", "0", "from 1 to 4096"),
            ("MDMP_RANKS", "-2", "from 1 to 4096"),
            ("MDMP_RANKS", "2.5", "from 1 to 4096"),
            ("MDMP_RANKS", "1000000", "from 1 to 4096"),
            ("MDMP_PROGRESS", "fast", "auto, poll, thread, none"),
            ("MDMP_COLLECTIVES", "mpi", "auto, native, portable"),
            ("MDMP_CHECK", "2", "0 or 1"),
            ("MDMP_SEED", "x", "whole number"),
            ("MDMP_TIMEOUT", "nan", "seconds"),
            ("MDMP_TIMEOUT", "0", "seconds"),
            ("MDMP_TIMEOUT", "-1", "seconds"),
            ("MDMP_UNMATCHED_LIMIT", "500", "at least 1M"),
            ("MDMP_UNMATCHED_LIMIT", "-1G", "at least 1M"),
            ("MDMP_UNMATCHED_LIMIT", "3 pints", "at least 1M"),
            ("MDMP_UNMATCHED_LIMIT", "nan", "at least 1M"),
            ("MDMP_PROFILE", "table", "0 or 1"),
            ("MDMP_DEBUG", "2", "0 or 1"),
        ] {
            let error = with(name, value).unwrap_err();
            for fact in [name, value, allowed] {
                assert!(error.contains(fact), "{error}");
            }
        }
    }
}
