//! The schedules are right on many more ranks than a launch could have, and grow as they should.

mod model;

use std::ops::Range;

use super::Builder;
use crate::collective::cuts::Cuts;
use crate::collective::spec::{Movement, Op, Operation, Reduction, Spec};
use crate::collective::{Collectives, Membership};
use crate::datatype::Datatype;
use crate::group::Group;
use crate::task::Operands;
use model::{Rank, Symbol};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Bcast,
    Gather,
    Scatter,
    Allgather,
    Alltoall,
    Reduce,
    Allreduce,
    ReduceScatter,
    Scan,
    Exscan,
}
use Kind::*;

const KINDS: [Kind; 10] = [
    Bcast,
    Gather,
    Scatter,
    Allgather,
    Alltoall,
    Reduce,
    Allreduce,
    ReduceScatter,
    Scan,
    Exscan,
];

/// A datatype so large that a few reach the methods for long vectors.
const LARGE: &Datatype = &Datatype::new(8 << 10, &Datatype::count_of(0, 8 << 10, || "large"), None);

#[derive(Clone, Debug)]
struct Case {
    kind: Kind,
    root: usize,
    /// The scalars in each rank's block. A whole vector has their sum.
    counts: Vec<usize>,
    is_large: bool,
    in_place: bool,
}

impl Case {
    fn even(kind: Kind, size: usize, count: usize, is_large: bool) -> Self {
        Self {
            kind,
            root: size / 3,
            counts: vec![count; size],
            is_large,
            in_place: kind == Bcast,
        }
    }

    fn block(&self, rank: usize) -> Range<usize> {
        let start = self.counts[..rank].iter().sum();
        start..start + self.counts[rank]
    }

    fn spec(&self, rank: usize) -> Spec {
        let datatype = [Datatype::BYTE, LARGE][usize::from(self.is_large)];
        let (root, grain, own) = (self.root, datatype.size, self.counts[rank] * datatype.size);
        let is_even = self.counts.iter().all(|&count| count == self.counts[0]);
        let listed = || Cuts::of_lengths(self.counts.iter().map(|count| Some(count * grain)));
        let cuts = if is_even {
            Cuts::Even(own)
        } else {
            listed().unwrap()
        };
        let len = cuts.start(self.counts.len());
        let rooted = match rank == root || is_even {
            true => cuts.clone(),
            false => Cuts::Own { rank, len: own },
        };
        let op = Op { name: None, grain };
        let reduction = |kind| Operation::Reduction(kind, Cuts::Even(len), op);
        let operation = match self.kind {
            Bcast => Operation::Bcast { root, len },
            Gather => Movement::Gather(root).of(rooted),
            Scatter => Movement::Scatter(root).of(rooted),
            Allgather => Operation::Allgather(cuts),
            Alltoall => Operation::Alltoall {
                send: cuts,
                receive: Cuts::Even(own),
            },
            Reduce => reduction(Reduction::To(root)),
            Allreduce => reduction(Reduction::All),
            ReduceScatter => Operation::Reduction(Reduction::Scatter, cuts, op),
            Scan => reduction(Reduction::Scan),
            Exscan => reduction(Reduction::Exscan),
        };
        Spec::new(operation, datatype, self.in_place)
    }

    /// A rank's input, and its output unless that stays untouched.
    fn oracle(&self, rank: usize) -> [Vec<Option<Symbol>>; 2] {
        let (size, whole) = (self.counts.len(), 0..self.counts.iter().sum());
        let of = |first, last, indices: Range<usize>| -> Vec<_> {
            indices
                .map(|index| Some(Symbol { first, last, index }))
                .collect()
        };
        let joined = |part: &dyn Fn(usize) -> Range<usize>| {
            (0..size)
                .flat_map(|from| of(from, from, part(from)))
                .collect()
        };
        let output = match self.kind {
            Gather | Reduce if rank != self.root => Vec::new(),
            Exscan if rank == 0 => Vec::new(),
            Bcast => of(self.root, self.root, whole.clone()),
            Gather | Allgather => joined(&|from| self.block(from)),
            Scatter => of(self.root, self.root, self.block(rank)),
            Alltoall => joined(&|_| self.block(rank)),
            Reduce | Allreduce => of(0, size - 1, whole.clone()),
            ReduceScatter => of(0, size - 1, self.block(rank)),
            Scan => of(0, rank, whole.clone()),
            Exscan => of(0, rank - 1, whole.clone()),
        };
        let input = match self.kind {
            Gather | Allgather => self.block(rank),
            _ => whole,
        };
        [of(rank, rank, input), output]
    }

    /// Checks every rank's output, and returns what the ranks did.
    fn run(&self) -> Vec<Rank> {
        let size = self.counts.len();
        let (mut ranks, mut schedules, mut outputs) = (Vec::new(), Vec::new(), Vec::new());
        for rank in 0..size {
            let (group, spec) = (Group::whole(size as u32), self.spec(rank));
            let team = Membership { rank, group };
            let mut builder = Builder::new(&team, spec.datatype);
            builder.collective(&spec);
            schedules.push(builder.finish(&spec.operation));
            let [input, output] = self.oracle(rank);
            let mut blank = vec![None; output.len()];
            ranks.push(match (self.in_place, self.kind) {
                (false, _) => Rank::new(&input, &blank),
                (true, Allgather) => {
                    blank[self.block(rank)].copy_from_slice(&input);
                    Rank::new(&[], &blank)
                }
                (true, _) => Rank::new(&[], &input),
            });
            let is_untouched = output.is_empty() && self.in_place;
            outputs.push(if is_untouched { input } else { output });
        }
        model::run(&mut ranks, &schedules);
        assert!(ranks.iter().map(Rank::output).eq(outputs), "{self:?}");
        ranks
    }
}

#[test]
fn every_schedule_is_right_and_keeps_off_parts_in_use() {
    let mut random = fastrand::Rng::with_seed(5);
    for (size, kind) in (1..=36).flat_map(|size| KINDS.map(|kind| (size, kind))) {
        for (count, is_large) in [(0, false), (2, false), (1, true), (3, true), (9, true)] {
            let mut case = Case::even(kind, size, count, is_large);
            case.root = random.usize(..size);
            case.in_place |= random.bool() && !matches!(kind, Gather | Scatter | ReduceScatter);
            if random.bool() && kind != Alltoall {
                case.counts.fill_with(|| random.usize(..=count));
            }
            case.run();
        }
    }
}

fn most(ranks: &[Rank], figure: impl Fn(&Rank) -> usize) -> usize {
    ranks.iter().map(figure).max().unwrap()
}

#[test]
fn long_vectors_cross_each_rank_about_twice() {
    for size in [3, 8, 12, 32, 45] {
        for (kind, passes) in [
            (Allreduce, 2),
            (Reduce, 2),
            (ReduceScatter, 1),
            (Scan, 2),
            (Bcast, 2),
            (Allgather, 1),
        ] {
            let ranks = Case::even(kind, size, 16, true).run();
            assert!(
                most(&ranks, |rank| rank.sent) <= passes * 16 * size,
                "{kind:?} on {size}"
            );
            let log = size.next_power_of_two().ilog2() as usize;
            assert!(
                most(&ranks, |rank| rank.rounds) <= 2 * log + 1,
                "{kind:?} on {size}"
            );
        }
    }
}

#[test]
fn a_rank_that_gets_all_of_a_reduce_scatter_holds_it_only_a_few_times() {
    for size in [6, 24, 45] {
        let mut case = Case::even(ReduceScatter, size, 0, true);
        let whole = 4 * size;
        case.counts[size / 2] = whole;
        let scratch = most(&case.run(), Rank::scratch);
        assert!(scratch <= 4 * whole, "{scratch} for {whole} on {size}");
    }
}

/// Each collective runs on real ranks, whose engines count what they send. The model must send as
/// many, and gives the rounds. With `--nocapture` this prints the table in the manual.
#[test]
fn messages_and_rounds_grow_with_the_logarithm() {
    for size in [4, 16, 100, 256] {
        let sent = crate::launch::run_threads(size, |engine| {
            let (rank, group) = (engine.rank() as usize, Group::whole(engine.size()));
            let collectives = Collectives::new(Membership { rank, group }, 0, *engine.config());
            KINDS.map(|kind| {
                let (spec, before) = (
                    Case::even(kind, size, 1, false).spec(rank),
                    engine.traffic().0,
                );
                let ((input, output), batch) = (spec.operation.lengths(rank, size), engine.batch());
                let operands = Operands::owned(batch.buffer(input), batch.buffer(output));
                let operands = operands.combined_idly();
                let request =
                    collectives.start(&batch, &spec, operands, crate::Label::here("test"));
                engine.wait(request, |_, _| ());
                (engine.traffic().0 - before - u64::from(engine.config().check)) as usize
            })
        });
        let log = size.next_power_of_two().ilog2() as usize;
        for (column, kind) in KINDS.into_iter().enumerate() {
            let ranks = Case::even(kind, size, 1, false).run();
            assert!(
                ranks
                    .iter()
                    .zip(&sent)
                    .all(|(rank, sent)| rank.messages == sent[column])
            );
            let (rounds, messages) = (most(&ranks, |it| it.rounds), most(&ranks, |it| it.messages));
            println!(
                "{kind:?} on {size}: {rounds} rounds, at most {messages} messages from a rank"
            );
            assert!(
                rounds <= log + 1 && messages <= 2 * log,
                "{kind:?} on {size}"
            );
        }
    }
}
