//! Counts what one rank spends on 64 ranks and on 256. With `--nocapture` it prints the figures.

use std::rc::Rc;

use super::Engine;
use super::outbox::{ROOMY_LINKS, SHORT_FRAME};
use crate::__private::{barrier, input, output, recv, send};
use crate::grid::{Halo, Layout};
use crate::op::Sum;
use crate::transport::threads::meter::{ALLOCATED, PORTS};
use crate::{Comm, Ghosts, run_threads};

/// What a rank spends on one step of the program.
#[derive(Clone, Copy, Debug)]
struct Cost {
    step: &'static str,
    bytes: usize,
    messages: usize,
}

struct Bill<'a> {
    comm: &'a Comm,
    costs: Vec<Cost>,
}

impl Bill<'_> {
    fn add<T>(&mut self, step: &'static str, work: impl FnOnce() -> T) -> T {
        let sent = || self.comm.engine().enter().messages_sent() as usize;
        let (messages, bytes) = (sent(), ALLOCATED.get());
        let value = work();
        let (bytes, messages) = (ALLOCATED.get() - bytes, sent() - messages);
        self.costs.push(Cost {
            step,
            bytes,
            messages,
        });
        value
    }
}

fn program(comm: &Comm) -> Vec<Cost> {
    let mut bill = Bill {
        comm,
        costs: Vec::new(),
    };
    let (rank, size, side) = (comm.rank(), comm.size(), comm.size().isqrt());
    let (left, right) = ((rank + size - 1) % size, (rank + 1) % size);

    bill.add("ring", || {
        let mut heard = 0;
        send(comm, right, 0).run(input(&rank));
        recv(comm, left, 0).run(output(&mut heard));
        assert_eq!(heard, left);
    });
    let sum_of_ranks = |comm: &Comm| {
        let mut sum = rank;
        comm.region(|r| r.allreduce_in_place(&mut sum, Sum));
        sum
    };
    let sum = bill.add("allreduce", || sum_of_ranks(comm));
    assert_eq!(sum, size * (size - 1) / 2);
    bill.add("barrier", || barrier(comm).run());
    bill.add("duplicate", || assert_eq!(comm.duplicate().rank(), rank));

    let row = bill.add("split", || comm.split(rank / side, size - rank));
    assert_eq!((row.size(), row.rank()), (side, side - 1 - rank % side));
    let sum = rank / side * side * side + side * (side - 1) / 2;
    assert_eq!(sum_of_ranks(&row), sum);

    let (layout, halo) = bill.add("Halo::new", || {
        let builder = Layout::builder(comm, [2 * side; 2]).halo([1; 2]);
        let layout = builder.periodic([true; 2]).build().unwrap();
        let halo = Halo::<isize>::new(&layout).unwrap();
        (layout, halo)
    });
    let n = 2 * side.cast_signed();
    let name = |[i, j]: [isize; 2]| i.rem_euclid(n) * n + j.rem_euclid(n);
    let mut field = vec![-1; layout.len()];
    for cell in layout.indices() {
        field[layout.offset(cell)] = name(cell);
    }
    bill.add("halo", || halo.start(&field).finish(&mut field));
    let [is, js] = layout.owned().map(|owned| owned.start - 1..=owned.end);
    for cell in is.flat_map(|i| js.clone().map(move |j| [i, j])) {
        assert_eq!(field[layout.offset(cell)], name(cell));
    }

    let ghosts = bill.add("Ghosts::new", || {
        Ghosts::<usize>::new(comm, rank..rank + 1, &[left, right]).unwrap()
    });
    let mut values = [rank, 0, 0];
    ghosts.start(&values).finish(&mut values);
    assert_eq!(values, [rank, left, right]);
    bill.costs
}

/// Returns the rank's costs, and how many peers it keeps state for.
fn life(comm: &Comm) -> (Vec<Cost>, usize) {
    let silent = |step, bytes| Cost {
        step,
        bytes,
        messages: 0,
    };
    let started = ALLOCATED.get();
    program(comm);
    let mut costs = vec![
        silent("start", started),
        silent("first run", ALLOCATED.get() - started),
    ];
    // The engine's tables grow by doubling, which blurs a first run. A new communicator plans anew.
    costs.extend(program(&comm.duplicate()));
    let (links, before) = (
        comm.engine().enter().outbox.rooms().count(),
        ALLOCATED.get(),
    );
    Engine::close(&[Rc::clone(&comm.0.engine)]);
    costs.push(silent("end", ALLOCATED.get() - before));
    (costs, links)
}

/// The messages and peers of the busiest rank, and the bytes that three in four ranks reach. A rank
/// spends more if its messages come out of order, or so late that it looks for a deadlock.
fn measure(size: usize) -> (Vec<Cost>, usize) {
    let ranks = run_threads(size, life);
    let summary = |nth: usize| {
        let mut costs: Vec<_> = ranks.iter().map(|(costs, _)| costs[nth]).collect();
        costs.sort_by_key(|cost| cost.bytes);
        Cost {
            messages: costs.iter().map(|cost| cost.messages).max().unwrap(),
            ..costs[size / 4]
        }
    };
    let links = ranks.iter().map(|&(_, links)| links).max().unwrap();
    ((0..ranks[0].0.len()).map(summary).collect(), links)
}

#[test]
fn no_cost_of_a_rank_grows_faster_than_documented() {
    let ((few, few_links), (many, many_links)) = (measure(64), measure(256));
    println!("peers: {few_links} and {many_links}");
    assert!(few_links <= 4 * 6 && many_links <= 4 * 8);
    for (few, many) in few.iter().zip(&many) {
        println!("{few:?} and {many:?}");
        let (bytes, messages) = match few.step {
            "start" => (few.bytes + 64, 0),
            "ring" | "halo" => (few.bytes + 512, few.messages),
            // It gathers every rank's colour, as MPI's does.
            "split" => (few.bytes + 96 * (256 - 64), few.messages * 3 / 2),
            // The logarithm grows by a third, at which a list may double. A table grows fourfold.
            _ => (2 * few.bytes + 512, few.messages * 3 / 2),
        };
        assert!(
            many.bytes <= bytes && many.messages <= messages,
            "{few:?} grows to {many:?}"
        );
    }
}

#[test]
fn a_poll_looks_at_one_mailbox_and_allocates_nothing() {
    for size in [64, 256] {
        run_threads(size, |comm| {
            let (rank, mut heard) = (comm.rank(), [0; 2]);
            comm.region(|r| {
                // A receive from anywhere is in flight, for which no message can come yet.
                r.recv(&mut heard, crate::Any, 0);
                r.commit();
                let spent = || (PORTS.get(), ALLOCATED.get());
                let poll = |_| {
                    let before = spent();
                    crate::progress();
                    (spent().0 - before.0, spent().1 - before.1)
                };
                // Some polls meet the messages of ranks that are already in the barrier.
                assert_eq!((0..100).map(poll).min(), Some((1, 0)));
                barrier(comm).run();
                send(comm, (rank + 1) % size, 0).run(input(&[rank, size]));
            });
            assert_eq!(heard, [(rank + size - 1) % size, size]);
        });
    }
}

#[test]
fn a_rank_that_has_dealt_with_all_keeps_few_long_frames() {
    let counts = run_threads(256, |comm| {
        let mut data = [0_u8; 2 * SHORT_FRAME];
        if comm.rank() == 0 {
            // Between threads, a link inherits the frame that came in last.
            for peer in 1..comm.size() {
                send(comm, peer, 0).run(input(&data));
                recv(comm, peer, 0).run(output(&mut data));
            }
        } else {
            recv(comm, 0, 0).run(output(&mut data));
            send(comm, 0, 0).run(input(&data));
        }
        let core = comm.engine().enter();
        core.outbox.rooms().filter(|&it| it > SHORT_FRAME).count()
    });
    assert!((1..=ROOMY_LINKS).contains(&counts[0]), "{}", counts[0]);
}
