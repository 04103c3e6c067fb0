//! Damages one frame of a running job. The job must go on or end with a report: no panic in the
//! runtime, no crash, and no allocation that only a damaged length could ask for.

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use fastrand::Rng;

use super::{Fabric, Threads, meter};
use crate::__private::{get, input, output, put};
use crate::bytes::{Bytes, bytes_of};
use crate::comm::Comm;
use crate::config::Config;
use crate::engine::Engine;
use crate::failure::{Failure, describe_panic};
use crate::heap::Heap;
use crate::op::Sum;

/// Words in a message that travels as a payload.
const LONG: usize = 700;

thread_local! {
    /// How many more frames this rank sends whole, and how it damages the next.
    static PLAN: RefCell<Option<(usize, Rng)>> = const { RefCell::new(None) };
}

static IS_DAMAGED: AtomicBool = AtomicBool::new(false);

/// Every frame between threads passes through here.
pub(super) fn apply(frame: &mut Bytes) {
    let is_due = |(left, _): &mut (usize, Rng)| std::mem::replace(left, left.wrapping_sub(1)) == 0;
    let Some((_, mut random)) = PLAN.with_borrow_mut(|plan| plan.take_if(is_due)) else {
        return;
    };
    IS_DAMAGED.store(true, Ordering::Relaxed);
    for _ in 0..random.usize(1..3) {
        let word = match random.u8(..4) {
            0 => random.u64(..12),
            1 => 1 << random.u32(..64),
            2 => u64::MAX - random.u64(..2),
            _ => random.u64(..),
        };
        // A record's fields follow each other, but text may have shifted them.
        let (len, back) = (frame.len(), 4 * random.usize(1..32));
        let at = [random.usize(..len), len.saturating_sub(back)][random.usize(..2)];
        let width = random.choice([1, 4, 8]).unwrap().min(len - at);
        frame[at..at + width].copy_from_slice(&bytes_of(&[word])[..width]);
    }
    if random.u8(..16) == 0 {
        frame.truncate(random.usize(1..frame.len()));
    }
}

/// Sends every kind of record. Data is not protected, so it checks none.
fn program(comm: &Comm, plan: Option<(usize, Rng)>) {
    let (heap, peer) = (Heap::new(comm, 1 << 16).unwrap(), comm.rank() ^ 1);
    let array = heap.alloc::<u64>(2 * LONG).unwrap().on(peer);
    PLAN.set(plan);
    for len in [2, LONG, 2, LONG] {
        let (out, flags) = (vec![7_u64; len], vec![true; 8 * len]);
        let (mut inbox, mut grown, mut late) = (out.clone(), out.clone(), out.clone());
        let (mut checked, mut weightless) = (flags.clone(), Vec::<()>::new());
        comm.region(|r| {
            r.recv(&mut inbox, peer, 0);
            r.recv_resize(&mut grown, crate::Any, 1);
            r.recv_resize(&mut checked, peer, 2);
            r.recv_resize(&mut weightless, peer, 3);
            for tag in [0, 1, 4] {
                r.send(&out, peer, tag);
                r.commit();
            }
            r.send(&flags, peer, 2);
            r.send(&[(); 3], peer, 3);
        });
        comm.region(|r| {
            r.recv_resize(&mut late, peer, 4);
            r.allreduce_in_place(&mut inbox, Sum);
        });
        for step in [1, 2] {
            let cells = array.slice(..step * len).step_by(step);
            put(&heap, cells).run(input(&out));
            get(&heap, cells).run(output(&mut inbox));
        }
        heap.fetch_add(array.at(0), 1);
    }
}

/// Returns the job's report, if it failed, and the longest allocation of any rank.
fn run(seed: u64) -> (Option<String>, usize) {
    let config = Config {
        shared_memory: false,
        check: seed.is_multiple_of(2),
        ..Config::from_env().unwrap()
    };
    IS_DAMAGED.store(false, Ordering::Relaxed);
    let fabric = Arc::new(Fabric::new(2, None));
    let rank = |rank: u32| {
        let transport = Box::new(Threads::new(Arc::clone(&fabric), rank));
        let engine = Engine::start(transport, rank, 2, config, None, false);
        let mut random = Rng::with_seed(seed);
        let plan = (random.u32(..2) == rank).then(|| (random.usize(..80), random));
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            program(&Comm::whole(Rc::clone(&engine)), plan);
            Engine::close(&[Rc::clone(&engine)]);
        }));
        if let Err(payload) = outcome {
            engine.abandon(|| engine.failure(describe_panic(Some(&*payload))));
        }
        meter::LONGEST_ALLOCATION.get()
    };
    let longest = std::thread::scope(|scope| {
        let ranks = [0, 1].map(|nth| scope.spawn(move || rank(nth)));
        let mut damaged = None;
        while !ranks.iter().all(|rank| rank.is_finished()) {
            if IS_DAMAGED.swap(false, Ordering::Relaxed) {
                damaged = Some(Instant::now());
            }
            // A message that is lost leaves the ranks waiting.
            if damaged.is_some_and(|at| at.elapsed() > Duration::from_millis(40)) {
                fabric.fail(Failure::of_job("stalled"));
            }
            std::thread::sleep(Duration::from_micros(500));
        }
        ranks.map(|rank| rank.join().unwrap()).into_iter().max()
    });
    (
        fabric.failure().map(|it| it.message.clone()),
        longest.unwrap(),
    )
}

#[test]
fn a_damaged_frame_ends_the_job_with_a_report_or_does_no_harm() {
    let trials = std::env::var("DAMAGE_TRIALS").map_or(200, |text| text.parse().unwrap());
    let mut refused = 0;
    for seed in 0..trials {
        let (report, longest) = run(seed);
        let report = report.unwrap_or_default();
        assert!(!report.contains("panicked"), "seed {seed}: {report}");
        assert!(longest < 1 << 20, "seed {seed} allocates {longest} bytes");
        refused += u64::from(report.contains("is damaged"));
    }
    assert!(refused > 0);
}
