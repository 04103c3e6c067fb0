//! All ranks count keys in one distributed hash table at once, and check it against a `HashMap`.
//!
//! ```sh
//! MDMP_RANKS=4 cargo run --release --example hashtable
//! ```

mod table;
mod workload;

use std::collections::HashMap;
use std::error::Error;
use std::num::NonZero;

use clap::Parser;
use mdmp::prelude::*;

use table::Table;
use workload::addition;

/// Fills a hash table in symmetric memory from every rank, and checks each count.
#[derive(Parser)]
#[command(name = "hashtable")]
struct Options {
    /// Additions by all ranks together
    #[arg(long, default_value_t = 200_000)]
    additions: u64,
    /// Keys to choose from
    #[arg(long, default_value = "50000")]
    keys: NonZero<u64>,
    /// Buckets on all ranks together
    #[arg(long, default_value = "30000")]
    buckets: NonZero<usize>,
}

fn count(comm: &Comm, options: &Options) -> Result<(), Box<dyn Error>> {
    let (additions, keys) = (options.additions, options.keys.get());
    let share = |count: u64| (comm.rank() as u64..count).step_by(comm.size());
    let capacity = additions.div_ceil(comm.size() as u64).min(keys);
    let table = Table::new(comm, options.buckets.get(), capacity.try_into()?)?;

    let began = comm.wtime();
    for i in share(additions) {
        let (key, amount) = addition(i, keys);
        table.add(key, amount)?;
    }
    table.settle();
    let seconds = comm.wtime() - began;

    let mut expected = HashMap::<u64, u64>::new();
    for (key, amount) in (0..additions).map(|i| addition(i, keys)) {
        *expected.entry(key).or_default() += amount;
    }
    // Every node must be right, and every lookup, of keys that are there and of others.
    let nodes = table.own_nodes();
    let is_right = |key: u64, count: Option<u64>| expected.get(&key).copied() == count;
    let wrong_nodes = nodes.iter().filter(|it| !is_right(it.key, Some(it.count)));
    let lookups = share(additions).map(|i| addition(i, keys).0 + i % 2);
    let wrong_lookups = lookups.filter(|&key| !is_right(key, table.count(key)));
    let mut totals = [nodes.len(), wrong_nodes.count() + wrong_lookups.count()];
    allreduce!(comm, &mut totals, op = Sum);

    let [nodes, wrong] = totals;
    if comm.rank() == 0 {
        println!("additions    {additions}, ranks: {}", comm.size());
        println!(
            "rate         {:.2} million a second",
            additions as f64 / seconds / 1e6
        );
        println!("keys         {nodes} of {}", expected.len());
        println!("wrong        {wrong}");
        if nodes != expected.len() || wrong > 0 {
            return Err("the table differs from a HashMap.".into());
        }
    }
    Ok(())
}

fn main() {
    let options = Options::parse();
    mdmp::try_run(|comm| count(comm, &options));
}
