//! mdmp beside hand-written baselines. `scripts/bench` builds and launches this.
//!
//! | Command | Does |
//! |---|---|
//! | `bench list SETTING [FILTER..]` | Names the suites of a setting whose names hold a filter. |
//! | `bench run SETTING SUITE PLACE RECORD` | Runs one, and appends its results to the file `RECORD`. |
//! | `bench rate SUITE` | Prints the Mbit/s, packet size and burst of the link that suits it. |
//! | `bench report RECORD FOLDER` | Writes the table and the chart. |

#[cfg(feature = "mpi")]
mod application;
#[cfg(feature = "mpi")]
mod apps;
#[cfg(feature = "mpi")]
mod batching;
#[cfg(feature = "mpi")]
mod bindings;
#[cfg(feature = "mpi")]
mod by_hand;
mod chart;
#[cfg(feature = "mpi")]
mod collectives;
#[cfg(feature = "mpi")]
mod columns;
#[cfg(feature = "mpi")]
mod exact;
#[cfg(feature = "mpi")]
mod exchange;
#[cfg(feature = "mpi")]
mod grid;
mod harness;
#[cfg(feature = "mpi")]
mod heap;
#[cfg(feature = "mpi")]
mod helper;
#[cfg(feature = "mpi")]
mod kernels;
#[cfg(feature = "mpi")]
mod link;
mod memory;
#[cfg(feature = "mpi")]
mod model;
mod polls;
#[cfg(feature = "mpi")]
mod profile;
mod record;
mod report;
#[cfg(feature = "mpi")]
mod sparse;
mod stencil;
mod suites;

use std::path::Path;

use harness::{Bench, Setting, refuse};
use record::Recorder;
use suites::{SUITES, Suite};

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let words: Vec<&str> = arguments.iter().map(String::as_str).collect();
    match words[..] {
        ["list", setting, ref filters @ ..] => {
            let is_chosen = |suite: &&Suite| {
                filters.is_empty() || filters.iter().any(|filter| suite.name.contains(filter))
            };
            (of(setting.into()).filter(is_chosen)).for_each(|suite| println!("{}", suite.name));
        }
        ["run", setting, name, place, record] => {
            let recorder = Recorder::new(place, Path::new(record));
            run(find(setting.into(), name), setting.into(), Some(&recorder));
        }
        ["rate", name] => run(find(Setting::Link, name), Setting::Rate, None),
        ["report", record, folder] => {
            if let Err(why) = report::write(Path::new(record), Path::new(folder)) {
                refuse(&why);
            }
        }
        _ => refuse("use scripts/bench"),
    }
}

fn of(setting: Setting) -> impl Iterator<Item = &'static Suite> {
    (SUITES.iter()).filter(move |suite| suite.settings.contains(&setting))
}

fn find(setting: Setting, name: &str) -> &'static Suite {
    let found = of(setting).find(|suite| suite.name == name);
    found.unwrap_or_else(|| refuse(&format!("this setting has no suite `{name}`")))
}

fn run(suite: &Suite, setting: Setting, recorder: Option<&Recorder>) {
    // Baselines share the process with mdmp, and so its thread level.
    #[cfg(feature = "mpi")]
    let _universe = mpi::initialize_with_threading(
        if suite.needs_windows || matches!(setting, Setting::Single | Setting::Windows) {
            mpi::Threading::Single
        } else {
            mpi::Threading::Multiple
        },
    );
    mdmp::run(|comm| {
        let bench = Bench {
            comm,
            setting,
            recorder: recorder.filter(|_| comm.rank() == 0),
        };
        let (ranks, (fewest, most)) = (comm.size(), suite.ranks.clone().into_inner());
        if setting == Setting::Serial || suite.ranks.contains(&ranks) {
            (suite.run)(&bench);
        } else if fewest == most {
            bench.skip(suite.name, &format!("it needs {most} ranks, not {ranks}"));
        } else {
            let why = format!("it needs {fewest} to {most} ranks, not {ranks}");
            bench.skip(suite.name, &why);
        }
    });
}
