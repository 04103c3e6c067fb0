//! Prefix reductions.

use super::{Builder, LONG, distances};
use crate::task::Part;

impl Builder<'_> {
    /// Gives each rank the combination of the ranks up to `lag` before it: 0 for an inclusive scan,
    /// and 1 for an exclusive one. `output` may be `input`, and is untouched below rank `lag`.
    pub(super) fn scan(&mut self, lag: usize, input: Part, output: Part, grain: usize) {
        if self.size > 4 && input.len / self.size >= LONG.max(grain) {
            self.note("blocks");
            return self.scan_in_blocks(lag, input, output, grain);
        }
        let (rank, size) = (self.rank, self.size);
        let mut held = input;
        if lag > 0 {
            if rank + lag < size {
                self.send(rank + lag, input);
            }
            if rank < lag {
                return;
            }
            held = if input == output {
                self.scratch(input.len)
            } else {
                output
            };
            self.receive(rank - lag, held);
            self.wait();
        }
        // Hillis and Steele: each round doubles the run of ranks that `held` stands for.
        let earlier = self.scratch(input.len);
        for distance in distances(size - lag) {
            if rank + distance < size {
                self.send(rank + distance, held);
            }
            if rank >= lag + distance {
                self.receive(rank - distance, earlier);
                self.wait();
                self.combine(earlier, held, output);
                held = output;
            }
        }
        self.copy(held, output);
    }

    /// Each rank collects one block from all, scans those, and hands the results back.
    fn scan_in_blocks(&mut self, lag: usize, input: Part, output: Part, grain: usize) {
        let (rank, size, cuts) = (self.rank, self.size, self.spread(input, grain));
        let len = cuts.len_of(rank);
        let prefixes: Vec<_> = (0..size - lag).map(|_| self.scratch(len)).collect();
        for distance in 1..size {
            let (ahead, behind) = (self.ahead(distance), self.behind(distance));
            if rank < prefixes.len() {
                self.send(ahead, input.slice(cuts.block(ahead)));
            }
            if let Some(&prefix) = prefixes.get(behind) {
                self.receive(behind, prefix);
            }
        }
        if let Some(&prefix) = prefixes.get(rank) {
            self.copy(input.slice(cuts.block(rank)), prefix);
        }
        self.wait();
        for pair in prefixes.windows(2) {
            self.combine(pair[0], pair[1], pair[1]);
        }
        for distance in 1..size {
            let (ahead, behind) = (self.ahead(distance), self.behind(distance));
            if ahead >= lag {
                self.send(ahead, prefixes[ahead - lag]);
            }
            if rank >= lag {
                self.receive(behind, output.slice(cuts.block(behind)));
            }
        }
        if rank >= lag {
            self.copy(prefixes[rank - lag], output.slice(cuts.block(rank)));
        }
    }
}
