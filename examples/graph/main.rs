//! Ranks the pages of a random web, in which a few pages draw most of the links. Who talks to whom,
//! and how much, is known only at run time.
//!
//! ```sh
//! MDMP_RANKS=3 cargo run --release --example graph
//! ```

mod pagerank;
mod web;

use clap::{Parser, value_parser};
use mdmp::prelude::*;

use pagerank::{DAMPING, Part};
use web::links_of;

/// Computes PageRank on an irregular graph, and checks it against a serial computation.
#[derive(Parser)]
#[command(name = "graph")]
struct Options {
    /// Pages in the whole web
    #[arg(long, default_value_t = 200_000, value_parser = value_parser!(u32).range(1..=100_000_000))]
    pages: u32,
    /// Power iterations
    #[arg(long, default_value_t = 30)]
    steps: u32,
}

fn serial(pages: usize, steps: u32) -> Vec<f64> {
    let links: Vec<_> = (0..pages).map(|page| links_of(page, pages)).collect();
    let mut scores = vec![1.0 / pages as f64; pages];
    for _ in 0..steps {
        let mut next = vec![0.0; pages];
        for (targets, score) in links.iter().zip(&scores) {
            for &target in targets {
                next[target] += DAMPING * score / targets.len() as f64;
            }
        }
        // Whatever followed no link is spread evenly.
        let jump = (1.0 - next.iter().sum::<f64>()) / pages as f64;
        scores = next.iter().map(|score| score + jump).collect();
    }
    scores
}

fn run(comm: &Comm, options: &Options) -> Result<(), &'static str> {
    let pages = options.pages as usize;
    let mut part = Part::new(comm, pages, |page| links_of(page, pages));
    let mut scores = vec![1.0 / pages as f64; part.degrees.len()];
    let mut next = scores.clone();
    let began = comm.wtime();
    for _ in 0..options.steps {
        part.step(comm, &scores, &mut next);
        std::mem::swap(&mut scores, &mut next);
    }
    let seconds = comm.wtime() - began;

    let (mut all, mut links) = (Vec::<f64>::new(), part.degrees.iter().sum::<usize>());
    gather!(comm, &scores, &mut all, root = 0, resize);
    reduce!(comm, &mut links, op = Sum, root = 0);
    if comm.rank() == 0 {
        let expected = serial(pages, options.steps);
        let difference: f64 = all.iter().zip(expected).map(|(a, b)| (a - b).abs()).sum();
        let best = all.iter().copied().fold(0.0, f64::max);
        println!(
            "pages        {pages} with {links} links, ranks: {}",
            comm.size()
        );
        println!("steps        {} in {seconds:.3} s", options.steps);
        println!("best score   {best:.6}");
        println!("difference   {difference:.1e} from the serial computation");
        if all.len() != pages || difference.is_nan() || difference > 1e-8 {
            return Err("the scores differ from the serial computation.");
        }
    }
    Ok(())
}

fn main() {
    let options = Options::parse();
    mdmp::try_run(|comm| run(comm, &options));
}
