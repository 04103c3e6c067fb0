//! Runs all ranks' schedules on symbols, and holds them to the terms of `start_task`.

use std::collections::{HashMap, VecDeque};

use crate::task::{Operand, Part, Schedule, Step};

/// The datatype at `index` in the inputs of the ranks `first..=last`, combined in that order.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Symbol {
    pub first: usize,
    pub last: usize,
    pub index: usize,
}

#[derive(Clone, Copy, Default)]
struct Cell {
    value: Option<Symbol>,
    sending: bool,
    receiving: bool,
}

#[derive(Default)]
pub struct Rank {
    areas: [Vec<Cell>; 3],
    next: usize,
    unmatched: usize,
    in_use: Vec<Part>,
    /// The longest chain of messages that it has waited for, and the same after the next wait.
    pub rounds: usize,
    rounds_after_wait: usize,
    pub messages: usize,
    /// In scalars.
    pub sent: usize,
}

impl Rank {
    pub fn new(input: &[Option<Symbol>], output: &[Option<Symbol>]) -> Self {
        let cell = |&value| Cell {
            value,
            ..Cell::default()
        };
        Self {
            areas: [input, output, &[]].map(|operand| operand.iter().map(cell).collect()),
            ..Self::default()
        }
    }

    pub fn output(&self) -> Vec<Option<Symbol>> {
        let cells = self.areas[area(Operand::Output)].iter();
        cells.map(|cell| cell.value).collect()
    }

    /// In scalars.
    pub fn scratch(&self) -> usize {
        self.areas[area(Operand::Scratch)].len()
    }

    fn cells(&mut self, part: Part) -> &mut [Cell] {
        &mut self.areas[area(part.operand)][part.start..][..part.len]
    }

    fn read(&mut self, part: Part) -> Vec<Symbol> {
        let read = |cell: &Cell| {
            assert!(!cell.receiving, "{part:?} is read during a receive");
            cell.value.expect("it has been written")
        };
        self.cells(part).iter().map(read).collect()
    }

    fn claim(&mut self, part: Part) -> &mut [Cell] {
        assert_ne!(part.operand, Operand::Input);
        let cells = self.cells(part);
        assert!(
            cells.iter().all(|cell| !cell.sending && !cell.receiving),
            "{part:?} is in use"
        );
        cells
    }

    fn work(&mut self, step: Step, scalars: impl Fn(Part) -> Part) {
        let (values, to) = match step {
            Step::Copy { from, to } => (self.read(scalars(from)), to),
            Step::Combine { left, right, to } => {
                for it in [left, right] {
                    let is_apart = it.start + it.len <= to.start || to.start + to.len <= it.start;
                    assert!(it == to || it.operand != to.operand || is_apart);
                }
                let combine = |(a, b): (Symbol, Symbol)| {
                    assert_eq!((a.last + 1, a.index), (b.first, b.index));
                    Symbol { last: b.last, ..a }
                };
                let pairs = std::iter::zip(self.read(scalars(left)), self.read(scalars(right)));
                (pairs.map(combine).collect(), to)
            }
            _ => return,
        };
        store(self.claim(scalars(to)), &values);
    }

    fn end_wait(&mut self) {
        for part in std::mem::take(&mut self.in_use) {
            for cell in self.cells(part) {
                (cell.sending, cell.receiving) = (false, false);
            }
        }
        self.rounds = self.rounds.max(self.rounds_after_wait);
    }
}

fn area(operand: Operand) -> usize {
    let areas = [Operand::Input, Operand::Output, Operand::Scratch];
    areas.iter().position(|&it| it == operand).unwrap()
}

fn store(cells: &mut [Cell], values: &[Symbol]) {
    assert_eq!(cells.len(), values.len());
    std::iter::zip(cells, values).for_each(|(cell, &value)| cell.value = Some(value));
}

#[derive(Default)]
struct Channel {
    sends: VecDeque<(Vec<Symbol>, usize)>,
    receives: VecDeque<Part>,
}

/// No send completes before its receive is posted, so this also shows that none needs a buffer.
pub fn run(ranks: &mut [Rank], schedules: &[Schedule]) {
    let size = schedules[0].datatype.size.max(1);
    let scalars = |part: Part| {
        assert!(part.start.is_multiple_of(size) && part.len.is_multiple_of(size));
        part.operand.part(part.start / size, part.len / size)
    };
    for (rank, schedule) in ranks.iter_mut().zip(schedules) {
        assert_eq!(schedule.signature, schedules[0].signature);
        rank.areas[area(Operand::Scratch)] = vec![Cell::default(); schedule.scratch / size];
    }
    let mut channels = HashMap::<_, Channel>::new();
    let mut awake: Vec<_> = (0..ranks.len()).collect();
    while let Some(me) = awake.pop() {
        while ranks[me].next <= schedules[me].steps.len() {
            let rank = &mut ranks[me];
            let step = schedules[me]
                .steps
                .get(rank.next)
                .copied()
                .unwrap_or(Step::Wait);
            if matches!(step, Step::Wait) && rank.unmatched > 0 {
                break;
            }
            rank.next += 1;
            let (from, to) = match step {
                Step::Send((peer, part, _)) => {
                    let (part, pair) = (scalars(part), (me, peer.rank as usize));
                    let message = (rank.read(part), rank.rounds + 1);
                    channels.entry(pair).or_default().sends.push_back(message);
                    rank.cells(part)
                        .iter_mut()
                        .for_each(|cell| cell.sending = true);
                    rank.in_use.push(part);
                    rank.messages += 1;
                    rank.sent += part.len;
                    pair
                }
                Step::Receive((peer, part, _)) => {
                    let (part, pair) = (scalars(part), (peer.rank as usize, me));
                    channels.entry(pair).or_default().receives.push_back(part);
                    rank.claim(part)
                        .iter_mut()
                        .for_each(|cell| cell.receiving = true);
                    rank.in_use.push(part);
                    pair
                }
                Step::Wait => {
                    rank.end_wait();
                    continue;
                }
                local => {
                    rank.work(local, scalars);
                    continue;
                }
            };
            rank.unmatched += 1;
            let channel = channels.entry((from, to)).or_default();
            if !channel.sends.is_empty()
                && let Some(part) = channel.receives.pop_front()
                && let Some((values, rounds)) = channel.sends.pop_front()
            {
                store(ranks[to].cells(part), &values);
                ranks[to].rounds_after_wait = ranks[to].rounds_after_wait.max(rounds);
                for end in [from, to] {
                    ranks[end].unmatched -= 1;
                    awake.push(end);
                }
            }
        }
    }
    let is_over = |(rank, schedule): (&Rank, &Schedule)| rank.next > schedule.steps.len();
    assert!(ranks.iter().zip(schedules).all(is_over), "deadlock");
}
