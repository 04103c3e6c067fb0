//! Runs a program under several timings, and measures what rank 0 does without its peer.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Condvar, Mutex};
use std::time::Duration;

use mdmp::Comm;

/// The time steps of a program that has them.
pub const STEPS: usize = 3;

/// The share of a kernel that must overlap, in percent.
const SHARE: usize = 85;

/// What must overlap.
#[derive(Clone, Copy)]
pub enum Goal {
    /// The kernel, with the exchange before it.
    Before,
    /// The kernel, with whichever of this many stages is late.
    Stages(usize),
    /// The kernel, with the exchange after it: the message leaves early, and the rest runs.
    After,
    /// The second step's kernel, with a transfer of the first step.
    NextStep,
    /// The exchange that ends a step, with the kernel on either side of it.
    EitherSide,
}

/// Who waits for whom, out of mdmp's sight.
#[derive(Clone, Copy)]
enum Timing {
    Free,
    /// Rank 1 holds back at this stage until rank 0 has done so many cells.
    PeerHolds {
        stage: usize,
        cells: usize,
    },
    /// Rank 0 stops in the cell `at` until rank 1 has done so many cells, or has ended.
    Pause {
        at: usize,
        cells: usize,
    },
    /// Rank 0 starts once rank 1 has done a cell, so messages are there before it looks.
    PeerLeads,
}

/// One run on two ranks.
struct Job {
    timing: Timing,
    cells: [AtomicUsize; 2],
    is_open: Mutex<bool>,
    opened: Condvar,
    /// Rank 0's cells when a rank gave up waiting.
    gave_up_at: Mutex<Option<usize>>,
}

/// A rank's counter of cells.
pub struct Work<'a> {
    job: &'a Job,
    rank: usize,
    visits: Mutex<Vec<usize>>,
    sums: Mutex<Vec<f64>>,
}

impl Work<'_> {
    /// Counts one cell.
    pub fn tick(&self) {
        let done = self.job.cells[self.rank].fetch_add(1, SeqCst) + 1;
        match (self.job.timing, self.rank) {
            (Timing::PeerHolds { cells, .. }, 0) | (Timing::Pause { cells, .. }, 1)
                if done == cells =>
            {
                self.job.open();
            }
            (Timing::Pause { at, .. }, 0) if done == at => self.job.pass(),
            (Timing::PeerLeads, 1) if done == 1 => self.job.open(),
            _ => {}
        }
    }

    /// Counts one cell, and logs its place in the order.
    pub fn visit(&self, cell: usize) {
        self.visits.lock().unwrap().push(cell);
        self.tick();
    }

    /// Keeps a sum whose last bits depend on the order of the cells.
    pub fn record(&self, sum: f64) {
        self.sums.lock().unwrap().push(sum);
    }

    /// Where a rank may hold back. A driver calls it after its set-up.
    pub fn start(&self) {
        self.stage(0);
    }

    /// The same before one stage of an exchange.
    pub fn stage(&self, here: usize) {
        match (self.job.timing, self.rank) {
            (Timing::PeerHolds { stage, .. }, 1) if stage == here => self.job.pass(),
            (Timing::PeerLeads, 0) => self.job.pass(),
            _ => {}
        }
    }
}

/// A rank's whole program. It returns the values to compare.
pub type Program<'a> = &'a (dyn Fn(&Comm, &Work) -> Vec<f64> + Sync);

struct Outcome {
    cells: usize,
    values: Vec<f64>,
    visits: Vec<usize>,
    sums: Vec<f64>,
}

/// How long a rank waits for the other: 3 s, or `KERNELS_PATIENCE` seconds.
fn patience() -> Duration {
    let seconds = std::env::var("KERNELS_PATIENCE");
    Duration::from_secs_f64(seconds.map_or(3.0, |s| s.parse().expect("a number of seconds")))
}

impl Job {
    fn new(timing: Timing) -> Self {
        Self {
            timing,
            cells: Default::default(),
            is_open: Mutex::new(false),
            opened: Condvar::new(),
            gave_up_at: Mutex::new(None),
        }
    }

    fn open(&self) {
        *self.is_open.lock().unwrap() = true;
        self.opened.notify_all();
    }

    fn pass(&self) {
        let is_open = self.is_open.lock().unwrap();
        let waited = (self.opened).wait_timeout_while(is_open, patience(), |is_open| !*is_open);
        if !*waited.unwrap().0 {
            *self.gave_up_at.lock().unwrap() = Some(self.cells[0].load(SeqCst));
        }
    }

    fn run(&self, programs: [Program; 2]) -> Vec<Outcome> {
        mdmp::run_threads(2, |comm| self.run_rank(comm, programs[comm.rank()]))
    }

    fn run_rank(&self, comm: &Comm, program: Program) -> Outcome {
        let rank = comm.rank();
        let work = Work {
            job: self,
            rank,
            visits: Mutex::default(),
            sums: Mutex::default(),
        };
        let values = program(comm, &work);
        if rank == 1 {
            self.open();
        }
        Outcome {
            cells: self.cells[rank].load(SeqCst),
            values,
            visits: work.visits.into_inner().unwrap(),
            sums: work.sums.into_inner().unwrap(),
        }
    }
}

/// Compares the values alone, since processes cannot hold each other back.
#[cfg(feature = "mpi")]
pub fn compare(comm: &Comm, programs: [Program; 2]) {
    let [plain, annotated] = programs.map(|it| Job::new(Timing::Free).run_rank(comm, it));
    annotated.assert_agrees(&plain);
}

fn bits(values: &[f64]) -> Vec<u64> {
    values.iter().map(|value| value.to_bits()).collect()
}

impl Outcome {
    /// Checks all that `any_order` must leave as in the plain program.
    fn assert_agrees(&self, plain: &Self) {
        assert_eq!(self.cells, plain.cells, "the number of cells");
        assert_eq!(self.values.len(), plain.values.len());
        for (at, (got, expected)) in self.values.iter().zip(&plain.values).enumerate() {
            assert!(
                got.to_bits() == expected.to_bits(),
                "value {at} is {got}, not {expected}"
            );
        }
        let [mut got, mut expected] = [self.visits.clone(), plain.visits.clone()];
        got.sort_unstable();
        expected.sort_unstable();
        assert!(got == expected, "other cells were visited");
        assert_eq!(self.sums.len(), plain.sums.len());
        for (got, expected) in self.sums.iter().zip(&plain.sums) {
            let is_near = (got - expected).abs() <= 1e-10 * expected.abs();
            assert!(is_near, "a sum is {got}, not {expected}");
        }
    }

    fn assert_same_order(&self, other: &Self) {
        assert!(self.visits == other.visits, "timing changed the order");
        assert_eq!(bits(&self.sums), bits(&other.sums), "timing changed a sum");
    }
}

/// A program, and what it must give.
struct Trial<'a> {
    plain: Program<'a>,
    annotated: Program<'a>,
    expected: Vec<Outcome>,
    /// The annotated program, when nobody holds back.
    free: Vec<Outcome>,
    /// The cells of one step.
    kernel: usize,
}

impl Trial<'_> {
    /// Rank 1 holds back until rank 0 has done `steps` kernels and the share of the next.
    fn hold(&self, stage: usize, steps: usize) -> Job {
        let cells = steps * self.kernel + (self.kernel * SHARE).div_ceil(100);
        Job::new(Timing::PeerHolds { stage, cells })
    }

    /// Rank 0 stops early in its first kernel until rank 1 is past its first exchange.
    fn pause(&self) -> Job {
        Job::new(Timing::Pause {
            at: self.kernel * (100 - SHARE) / 100,
            cells: self.kernel + 1,
        })
    }

    /// Runs a job against a plain peer. It panics for a wrong result, and gives `Err` for no overlap.
    fn measure(&self, job: &Job) -> Result<(), String> {
        let got = job.run([self.annotated, self.plain]);
        got[0].assert_agrees(&self.expected[0]);
        got[1].assert_agrees(&self.expected[1]);
        got[0].assert_same_order(&self.free[0]);
        let Some(done) = *job.gave_up_at.lock().unwrap() else {
            return Ok(());
        };
        let percent = |cells| 100.0 * cells as f64 / self.kernel as f64;
        Err(match job.timing {
            Timing::PeerHolds { stage, cells } => format!(
                "rank 0 did {:.1}% of a kernel, not {:.0}%, while its peer held back stage {stage}",
                percent(done),
                percent(cells)
            ),
            _ => format!("the message had not left at {:.0}%", percent(done)),
        })
    }

    /// Tries both sides at once, so that the one that overlaps ends the other's wait.
    fn either_side(&self) -> Result<(), String> {
        let (next, pause) = (self.hold(0, 1), self.pause());
        std::thread::scope(|scope| {
            let early = scope.spawn(|| {
                self.measure(&pause)?;
                // A pause that the other side ended shows nothing, but then that side has passed.
                self.measure(&self.hold(0, 0)).inspect(|()| next.open())
            });
            let late = self.measure(&next).inspect(|()| pause.open());
            match (early.join().unwrap(), late) {
                (Err(early), Err(late)) => Err(format!("{early}; and {late}")),
                _ => Ok(()),
            }
        })
    }
}

/// Checks the values, the order and the overlap of `annotated`.
pub fn check(goal: Goal, plain: Program, annotated: Program) {
    let expected = Job::new(Timing::Free).run([plain; 2]);
    let free = Job::new(Timing::Free).run([annotated; 2]);
    for (got, expected) in free.iter().zip(&expected) {
        got.assert_agrees(expected);
    }
    let kernel = match goal {
        Goal::NextStep | Goal::EitherSide => expected[0].cells / STEPS,
        _ => expected[0].cells,
    };
    assert!(kernel >= 100, "the kernel counts only {kernel} cells");
    let trial = Trial {
        plain,
        annotated,
        expected,
        free,
        kernel,
    };

    let held = |stage, steps| trial.measure(&trial.hold(stage, steps));
    let overlap = match goal {
        Goal::Before => held(0, 0),
        Goal::Stages(stages) => (0..stages).rev().try_for_each(|stage| held(stage, 0)),
        Goal::After => trial.measure(&trial.pause()).and_then(|()| held(0, 0)),
        Goal::NextStep => held(0, 1),
        Goal::EitherSide => trial.either_side(),
    };
    if let Err(why) = overlap {
        panic!("no overlap: {why}");
    }

    let led = Job::new(Timing::PeerLeads).run([annotated; 2]);
    for rank in 0..2 {
        led[rank].assert_agrees(&trial.expected[rank]);
        led[rank].assert_same_order(&trial.free[rank]);
    }
}
