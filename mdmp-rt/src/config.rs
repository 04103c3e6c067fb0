//! The `MDMP_*` environment variables.

use std::ffi::OsString;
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

/// What runs a collective, as `MDMP_COLLECTIVES` or a [hint](crate::Hints::engine) chooses.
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

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Config {
    pub(crate) ranks: Option<usize>,
    pub(crate) shared_memory: bool,
    pub(crate) progress: Progress,
    pub(crate) collectives: CollectiveEngine,
    pub(crate) check: bool,
    pub(crate) seed: Option<u64>,
    pub(crate) timeout: Option<Duration>,
}

/// More threads than this are a slip of the keyboard, and would exhaust the machine.
pub(crate) const MOST_THREAD_RANKS: usize = 4096;

impl Config {
    pub(crate) fn from_env() -> Result<Self, String> {
        Self::read(&Variables(&|name| std::env::var_os(name)))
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
        Ok(Self {
            ranks: variables.parse(
                "MDMP_RANKS",
                &format!("a whole number from 1 to {MOST_THREAD_RANKS}"),
                |text| {
                    let ranks = text.parse().ok()?;
                    (1..=MOST_THREAD_RANKS).contains(&ranks).then_some(ranks)
                },
            )?,
            shared_memory: variables.switch("MDMP_SHARED_MEMORY")?.unwrap_or(true),
            progress: variables
                .choice("MDMP_PROGRESS", &progress)?
                .unwrap_or(Progress::Auto),
            collectives: variables
                .choice("MDMP_COLLECTIVES", &collectives)?
                .unwrap_or(CollectiveEngine::Auto),
            check: variables
                .switch("MDMP_CHECK")?
                .unwrap_or(cfg!(debug_assertions)),
            seed: variables.parse("MDMP_SEED", "a whole number from 0 to 2^64 - 1", |text| {
                text.parse().ok()
            })?,
            timeout: variables.parse("MDMP_TIMEOUT", "a number of seconds above 0", |text| {
                let timeout = Duration::try_from_secs_f64(text.parse().ok()?).ok()?;
                (!timeout.is_zero()).then_some(timeout)
            })?,
        })
    }

    /// The settings that shape the protocol, which all ranks must share.
    #[cfg(feature = "mpi")]
    pub(crate) fn shared_settings(&self) -> Vec<(&'static str, i32)> {
        vec![
            ("MDMP_SHARED_MEMORY", self.shared_memory.into()),
            ("MDMP_CHECK", self.check.into()),
            ("MDMP_COLLECTIVES", self.collectives as i32),
        ]
    }
}

struct Variables<'a>(&'a dyn Fn(&str) -> Option<OsString>);

impl Variables<'_> {
    /// An empty value counts as unset, which is how job scripts clear a variable.
    fn parse<T>(
        &self,
        name: &str,
        allowed: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<Option<T>, String> {
        let Some(raw) = (self.0)(name) else {
            return Ok(None);
        };
        let raw = raw.to_string_lossy();
        let text = raw.trim().to_lowercase();
        if text.is_empty() {
            return Ok(None);
        }
        parse(&text)
            .map(Some)
            .ok_or_else(|| format!("{name} is {raw:?}, but it must be {allowed}."))
    }

    fn switch(&self, name: &str) -> Result<Option<bool>, String> {
        self.parse(name, "0 or 1", |text| match text {
            "0" | "false" | "off" | "no" => Some(false),
            "1" | "true" | "on" | "yes" => Some(true),
            _ => None,
        })
    }

    fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Result<Option<T>, String> {
        let words: Vec<_> = choices.iter().map(|&(word, _)| word).collect();
        self.parse(name, &format!("one of {}", words.join(", ")), |text| {
            let found = choices.iter().find(|&&(word, _)| word == text);
            found.map(|&(_, choice)| choice)
        })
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
        ] {
            let error = with(name, value).unwrap_err();
            for fact in [name, value, allowed] {
                assert!(error.contains(fact), "{error}");
            }
        }
    }
}
