//! PageRank on a graph whose pages are dealt out in blocks.

use std::collections::BTreeMap;

use mdmp::prelude::*;

/// The chance that a reader follows a link, rather than jumping to any page.
pub const DAMPING: f64 = 0.85;

/// The links between this rank's pages and one other rank's.
#[derive(Default)]
pub struct Border {
    pub peer: usize,
    /// Each link that leaves: its page here, and its target's place in `outbox`.
    pub links: Vec<(usize, usize)>,
    pub outbox: Vec<f64>,
    /// The page here that each entry of `inbox` is for.
    pub targets: Vec<usize>,
    pub inbox: Vec<f64>,
}

/// One rank's pages, numbered from 0.
pub struct Part {
    /// The pages of all ranks.
    pub pages: usize,
    /// How many links leave each page.
    pub degrees: Vec<usize>,
    /// The links that stay on this rank.
    pub links: Vec<(usize, usize)>,
    pub borders: Vec<Border>,
}

impl Part {
    /// Collective. `links_of` lists the pages that a page links to.
    pub fn new(comm: &Comm, pages: usize, links_of: impl Fn(usize) -> Vec<usize>) -> Self {
        let (rank, block) = (comm.rank(), pages.div_ceil(comm.size()));
        let (mut degrees, mut links) = (Vec::new(), Vec::new());
        let mut borders: Vec<Border> = (0..comm.size()).map(|_| Border::default()).collect();
        let mut places = vec![BTreeMap::new(); comm.size()];
        for (from, page) in (rank * block..pages).take(block).enumerate() {
            let targets = links_of(page);
            degrees.push(targets.len());
            for target in targets {
                let (peer, to) = (target / block, target % block);
                if peer == rank {
                    links.push((from, to));
                } else {
                    let next = places[peer].len();
                    let place = *places[peer].entry(to).or_insert(next);
                    borders[peer].links.push((from, place));
                }
            }
        }

        // Each rank tells the others, once, which of their pages its messages will be about.
        for (peer, places) in places.iter().enumerate() {
            let mut targets = vec![0; places.len()];
            for (&to, &place) in places {
                targets[place] = to;
            }
            send!(comm, &targets, to = peer);
        }
        for (peer, border) in borders.iter_mut().enumerate() {
            recv!(comm, &mut border.targets, from = peer, resize);
            border.peer = peer;
            border.outbox = vec![0.0; places[peer].len()];
            border.inbox = vec![0.0; border.targets.len()];
        }
        borders.retain(|border| !border.outbox.is_empty() || !border.inbox.is_empty());
        Self {
            pages,
            degrees,
            links,
            borders,
        }
    }

    /// Computes the `next` scores from the present ones. The attribute follows this rank's own links
    /// while the rest travels.
    #[mdmp::distributed]
    pub fn step(&mut self, comm: &Comm, scores: &[f64], next: &mut [f64]) {
        // A page with no links gives its score to all.
        let mut shares = vec![0.0; scores.len()];
        let mut stranded = 0.0;
        for (page, &degree) in self.degrees.iter().enumerate() {
            if degree == 0 {
                stranded += scores[page];
            } else {
                shares[page] = scores[page] / degree as f64;
            }
        }
        allreduce!(comm, &mut stranded, op = Sum);

        for border in &mut self.borders {
            border.outbox.fill(0.0);
            for &(from, place) in &border.links {
                border.outbox[place] += shares[from];
            }
            send!(comm, &border.outbox, to = border.peer);
        }
        for border in &mut self.borders {
            recv!(comm, &mut border.inbox, from = border.peer);
        }

        next.fill(0.0);
        for &(from, to) in &self.links {
            next[to] += shares[from];
        }
        for border in &self.borders {
            for (&to, share) in border.targets.iter().zip(&border.inbox) {
                next[to] += share;
            }
        }
        let jump = (1.0 - DAMPING + DAMPING * stranded) / self.pages as f64;
        for score in next.iter_mut() {
            *score = jump + DAMPING * *score;
        }
    }
}
