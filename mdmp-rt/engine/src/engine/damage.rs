//! Damages one frame of a running job. The job must go on or end with a report: no panic in the
//! engine, no crash, and no allocation that only a damaged length could ask for.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use fastrand::Rng;

use super::Engine;
use crate::failure::{Failure, describe_panic};
use crate::memory::{Arena, AtomicOp, ByteBuf, NO_STAMP, Runs, Update, bytes_of};
use crate::transport::threads::{Fabric, TAMPER, Threads};
use crate::{
    Config, Context, Datatype, Envelope, Group, Label, Landing, Length, Location, RemoteAccess,
    Traffic, Transfer,
};

/// The bytes of a message that travels as a payload.
const LONG: usize = 5600;
const FLAG: &Datatype = &Datatype::new(1, COUNT, Some(|it| it.iter().all(|&byte| byte <= 1)));
const COUNT: &Datatype = &Datatype::count_of(7, 1, || "flag");

static IS_DAMAGED: AtomicBool = AtomicBool::new(false);

fn damage(frame: &mut ByteBuf, random: &mut Rng) {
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
        frame[at..at + width].copy_from_slice(&word.to_ne_bytes()[..width]);
    }
    if random.u8(..16) == 0 {
        frame.resize(random.usize(1..frame.len()));
    }
}

/// Sends every kind of record. Data is not protected, so it checks none.
fn program(engine: &Engine) {
    let (team, label) = (Group::whole(2), Label::here("test"));
    let (host, context) = (
        team.address(engine.rank() as usize ^ 1),
        Context::new(0, Traffic::PointToPoint),
    );
    let segment = engine.segment(Arena::footprint(1 << 16, false).unwrap(), false);
    engine.expose(
        1,
        Arena::new(segment.unwrap(), 1 << 16, false).unwrap(),
        team,
    );
    for len in [16, LONG, 16, LONG] {
        let (batch, data) = (engine.batch(), &bytes_of(&[1_u8; LONG])[..len]);
        let transfer = |tag, datatype| {
            Transfer::new(
                Envelope::new(context, Some(host.rank), Some(tag)),
                0,
                datatype,
                label,
            )
        };
        let [exact, any] = [Length::Exactly(len), Length::MultipleOf(1)].map(Landing::Buffer);
        let kinds = [
            (Datatype::BYTE, exact),
            (Datatype::BYTE, any),
            (FLAG, any),
            (COUNT, any),
        ];
        let mut requests = Vec::new();
        for (tag, (datatype, landing)) in (0..).zip(kinds) {
            requests.push(batch.receive(&transfer(tag, datatype), landing));
            batch.send_copy(&transfer(tag, datatype), &data[..datatype.bytes(len)], len);
            engine.flush();
        }
        batch.send_copy(&transfer(4, Datatype::BYTE), data, len);
        engine.wait_all(requests, |_| 0);
        engine.wait(batch.receive(&transfer(4, Datatype::BYTE), any), |_, _| ());
        let target = |runs| RemoteAccess {
            host,
            at: Location {
                heap: 1,
                runs,
                stamp: NO_STAMP,
            },
            label,
        };
        for runs in [
            Runs::run(0, len),
            Runs {
                offset: 0,
                width: 8,
                stride: 16,
                count: len / 8,
            },
        ] {
            batch.put_copy(target(runs), data);
            engine.wait(batch.get(target(runs), Datatype::BYTE, exact), |_, _| ());
        }
        engine.fetch_and_op(target(Runs::run(0, 8)), Update::new(AtomicOp::Add, 1));
    }
    engine.leave_heap(1);
}

/// Returns the job's report, if it failed, and the most memory that any rank held.
fn run(seed: u64) -> (Option<String>, u64) {
    IS_DAMAGED.store(false, Ordering::Relaxed);
    let fabric = Arc::new(Fabric::new(2, None));
    let rank = |rank: u32| {
        let transport = Box::new(Threads::new(Arc::clone(&fabric), rank));
        let engine = Engine::start(
            transport,
            (rank, 2),
            None,
            Config::from_env().unwrap(),
            None,
        );
        let mut random = Rng::with_seed(seed);
        let mut whole_frames = (random.u32(..2) == rank).then(|| random.usize(..60));
        TAMPER.set(Some(Box::new(move |frame| {
            if whole_frames == Some(0) {
                damage(frame, &mut random);
            }
            whole_frames = whole_frames.and_then(|it| it.checked_sub(1));
        })));
        let run = || {
            let outcome = catch_unwind(AssertUnwindSafe(|| {
                program(&engine);
                Engine::close(&[Rc::clone(&engine)]);
            }));
            _ = outcome.map_err(|payload| engine.abandon(|| describe_panic(Some(&*payload))));
        };
        allocation_counter::measure(run).bytes_max
    };
    let most = std::thread::scope(|scope| {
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
    (fabric.failure().map(|it| it.message.clone()), most.unwrap())
}

#[test]
fn a_damaged_frame_ends_the_job_with_a_report_or_does_no_harm() {
    let trials = std::env::var("DAMAGE_TRIALS").map_or(200, |text| text.parse().unwrap());
    let mut refused = 0;
    for seed in 0..trials {
        let (report, most) = run(seed);
        let report = report.unwrap_or_default();
        assert!(!report.contains("panicked"), "seed {seed}: {report}");
        assert!(most < 1 << 20, "seed {seed} holds {most} bytes");
        refused += u64::from(report.contains("is damaged"));
    }
    assert!(refused > 0);
}
