//! Ranks as threads.

use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::{self, Scope, ScopedJoinHandle};
use std::time::Duration;

use super::{Settings, finish_within, job_number, run_rank};
use crate::engine::Engine;
use crate::failure::Failure;
use crate::group::Group;
use crate::label::Rank;
use crate::observe::Timeline;
use crate::transport::threads::{Fabric, Threads};

/// Twice the usual stack of a main thread, so that what runs as a process runs as a thread.
const STACK: usize = 16 << 20;
/// How long a failed job waits for ranks that are busy outside mdmp.
const GRACE: Duration = Duration::from_millis(500);

struct Job {
    fabric: Arc<Fabric>,
    size: Rank,
    settings: Settings,
    /// Tells it from the other jobs in a trace.
    number: u64,
    running: AtomicUsize,
    reported: std::sync::Once,
}

impl Job {
    /// With `is_the_program`, a failure is printed at once, and may end the process.
    fn new(size: usize, settings: Settings, is_the_program: bool) -> Self {
        let mut fabric = Fabric::new(size, settings.config.seed);
        fabric.reports = is_the_program;
        Self {
            fabric: Arc::new(fabric),
            size: size as Rank,
            settings,
            number: job_number(),
            running: AtomicUsize::new(size),
            reported: std::sync::Once::new(),
        }
    }

    fn run_rank<T>(&self, rank: Rank, program: impl FnOnce(&Rc<Engine>) -> T) -> Option<T> {
        let transport = Box::new(Threads::new(Arc::clone(&self.fabric), rank));
        let timeline = self.settings.trace.clone().map(|file| Timeline {
            file,
            job: self.number,
            process: rank,
            offset: 0,
        });
        let config = self.settings.config;
        let near = config.shared_memory.then(|| Group::whole(self.size));
        let engine = Engine::start(transport, (rank, self.size), near, config, timeline);
        let value = run_rank(&engine, Some(&self.fabric), || program(&engine));
        self.running.fetch_sub(1, Ordering::Release);
        if let Some(failure) = self.fabric.failure() {
            self.reported.call_once(|| self.await_others(failure));
        }
        value
    }

    fn await_others(&self, failure: &Failure) {
        if !finish_within(GRACE, || self.running.load(Ordering::Acquire) == 0) {
            // The others run on, and cannot be stopped.
            failure.print();
            if self.fabric.reports {
                failure.exit();
            }
        }
    }

    fn spawn<'scope, T: Send + 'scope>(
        &'scope self,
        scope: &'scope Scope<'scope, '_>,
        rank: Rank,
        program: impl FnOnce(&Rc<Engine>) -> T + Send + 'scope,
    ) -> Option<ScopedJoinHandle<'scope, Option<T>>> {
        let builder = thread::Builder::new()
            .name(format!("rank {rank}"))
            .stack_size(STACK);
        let spawned = builder.spawn_scoped(scope, move || self.run_rank(rank, program));
        let fail = |error| {
            let what = format_args!("cannot start a thread: {error}.");
            self.fabric.fail(Failure::of_rank(rank, self.size, what));
            self.running.fetch_sub(1, Ordering::Release);
        };
        spawned.map_err(fail).ok()
    }

    fn outcome<T>(&self, value: Option<T>) -> Result<T, Failure> {
        match (self.fabric.failure(), value) {
            (Some(failure), _) => Err(failure.clone()),
            (None, value) => Ok(value.expect("a rank without a value has recorded a failure")),
        }
    }
}

/// Runs rank 0 on this thread, so that its value need not be `Send`.
pub(super) fn run<T>(settings: Settings, program: impl Fn(&Rc<Engine>) -> T + Sync) -> T {
    let job = Job::new(settings.config.ranks.unwrap_or(1), settings, true);
    let value = thread::scope(|scope| {
        for rank in 1..job.size {
            job.spawn(scope, rank, |engine| drop(program(engine)));
        }
        job.run_rank(0, &program)
    });
    job.outcome(value).unwrap_or_else(|failure| {
        if failure.code.is_some() {
            failure.exit();
        }
        // Unwinding, rather than exiting, fails one test and not the whole test program.
        std::panic::resume_unwind(Box::new(failure.message))
    })
}

pub(super) fn run_all<T: Send>(
    size: usize,
    settings: Settings,
    program: impl Fn(&Rc<Engine>) -> T + Sync,
) -> Result<Vec<T>, Failure> {
    let job = Job::new(size, settings, false);
    let values = thread::scope(|scope| {
        let ranks = Vec::from_iter((0..job.size).map(|rank| job.spawn(scope, rank, &program)));
        ranks.into_iter().map(|rank| rank?.join().ok()?).collect()
    });
    job.outcome(values)
}
