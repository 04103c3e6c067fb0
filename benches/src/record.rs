//! The results of a run, which each launch appends to one file of tab-separated lines.

use std::fs::OpenOptions;
use std::io::Write;
use std::path::{Path, PathBuf};

use crate::harness::refuse;

pub struct Record {
    /// The library and the setting.
    pub place: String,
    pub case: String,
    pub result: Outcome,
}

pub enum Outcome {
    /// A figure, and whether it meets its target if it has one.
    Figure(String, Option<(String, bool)>),
    /// An application's times, as fractions of its blocking form's.
    Bars { tuned: f64, mdmp: f64 },
}

impl Record {
    pub fn parse(line: &str) -> Option<Self> {
        let fields: Vec<_> = line.split('\t').collect();
        let (place, case) = (fields.first()?.to_string(), fields.get(1)?.to_string());
        let time = |text: &str| {
            text.parse()
                .ok()
                .filter(|it: &f64| it.is_normal() && *it > 0.0)
        };
        let result = match fields[2..] {
            ["figure", figure] => Outcome::Figure(figure.to_owned(), None),
            ["figure", figure, target, met] => {
                let target = (target.to_owned(), met.parse().ok()?);
                Outcome::Figure(figure.to_owned(), Some(target))
            }
            ["bars", tuned, mdmp] => Outcome::Bars {
                tuned: time(tuned)?,
                mdmp: time(mdmp)?,
            },
            _ => return None,
        };
        Some(Self {
            place,
            case,
            result,
        })
    }
}

pub struct Recorder {
    place: String,
    file: PathBuf,
}

impl Recorder {
    pub fn new(place: &str, file: &Path) -> Self {
        Self {
            // It may quote the user's launcher.
            place: place.replace(char::is_control, " "),
            file: file.to_owned(),
        }
    }

    pub fn add(&self, case: &str, result: &Outcome) {
        let result = match result {
            Outcome::Figure(figure, None) => format!("figure\t{figure}"),
            Outcome::Figure(figure, Some((target, met))) => {
                format!("figure\t{figure}\t{target}\t{met}")
            }
            Outcome::Bars { tuned, mdmp } => format!("bars\t{tuned}\t{mdmp}"),
        };
        let file = OpenOptions::new().append(true).open(&self.file);
        if let Err(why) = file.and_then(|mut it| writeln!(it, "{}\t{case}\t{result}", self.place)) {
            refuse(&format!(
                "rank 0 cannot add to {}: {why}",
                self.file.display()
            ));
        }
    }
}
