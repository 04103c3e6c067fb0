//! Indices that are elements of other arrays: sparse products and neighbour lists.

use mdmp::prelude::*;

use crate::fields::{BAND, Csr, field, peer};
use crate::harness::{Goal, Work};

type Step<A> = fn(&Comm, &Work, &A, &mut [f64], &mut [f64], usize);

/// Runs `step` on the matrix in the form that `convert` gives it. `y` has room for ghosts too.
fn run<A>(comm: &Comm, work: &Work, convert: fn(Csr) -> A, step: Step<A>) -> Vec<f64> {
    let a = Csr::new(comm);
    // Whole numbers, whose sums are exact in any order.
    let cells = field(comm, a.rows + 2 * BAND);
    let mut x: Vec<_> = cells.iter().map(|x| (97.0 * x).round()).collect();
    let (mut y, a) = (vec![0.0; x.len()], convert(a));
    work.start();
    step(comm, work, &a, &mut x, &mut y, peer(comm));
    [x, y].concat()
}

/// Like `kernels!`, with an exchange of the ghosts, which follow `$x[..$n]`, before each body.
macro_rules! after_ghosts {
    ($convert:expr, |$work:ident, $a:ident: &$form:ident, $x:ident, $y:ident, $n:ident| $($name:ident { $($body:tt)* })*) => {
        kernels! {
            Goal::Before, |comm, work, step| run(comm, work, $convert, step),
            fn(comm: &Comm, $work: &Work, $a: &$form, $x: &mut [f64], $y: &mut [f64], peer: usize);
            $($name {
                let $n = $x.len() - 2 * BAND;
                send!(comm, &$x[$n - BAND..$n], to = peer, tag = 0);
                send!(comm, &$x[..BAND], to = peer, tag = 1);
                recv!(comm, &mut $x[$n..$n + BAND], from = peer, tag = 0);
                recv!(comm, &mut $x[$n + BAND..], from = peer, tag = 1);
                $($body)*
            })*
        }
    };
}

after_ghosts! {
    |a| a, |work, a: &Csr, x, y, n|

    csr_by_subscripts_with_a_dot_product {
        let mut dot = 0.0;
        for i in any_order(0..n) {
            let mut sum = 0.0;
            for k in a.start[i]..a.start[i + 1] {
                sum += a.value[k] * x[a.column[k]];
            }
            y[i] = sum;
            dot += sum * x[i];
            work.visit(i);
        }
        work.record(dot);
    }

    csr_that_adds_into_its_output {
        for i in any_order(0..n) {
            for k in a.start[i]..a.start[i + 1] {
                y[i] += a.value[k] * x[a.column[k]];
                work.tick();
            }
        }
    }

    csr_by_zip_and_sum {
        for i in any_order(0..n) {
            let (from, to) = (a.start[i], a.start[i + 1]);
            let entries = a.column[from..to].iter().zip(&a.value[from..to]);
            y[i] = entries.map(|(&j, &value)| value * x[j]).sum();
            work.tick();
        }
    }

    csr_by_a_loop_over_a_zip {
        for (i, out) in any_order(y[..n].iter_mut().enumerate()) {
            let row = a.start[i]..a.start[i + 1];
            let mut sum = 0.0;
            for (&j, value) in a.column[row.clone()].iter().zip(&a.value[row]) {
                sum += value * x[j];
            }
            *out = sum;
            work.visit(i);
        }
    }

    csr_by_windows_and_fold {
        for (i, ends) in any_order(a.start.windows(2).enumerate()) {
            y[i] = (ends[0]..ends[1]).fold(0.0, |sum, k| sum + a.value[k] * x[a.column[k]]);
            work.tick();
        }
    }
}

/// Each atom's neighbours.
struct Lists {
    of: Vec<Vec<usize>>,
}

fn lists(a: Csr) -> Lists {
    let row = |ends: &[usize]| a.column[ends[0]..ends[1]].to_vec();
    Lists {
        of: a.start.windows(2).map(row).collect(),
    }
}

after_ghosts! {
    lists, |work, lists: &Lists, x, force, n|

    a_full_neighbour_list_with_a_cutoff {
        for i in any_order(0..n) {
            work.visit(i);
            force[i] = 0.0;
            for &j in &lists.of[i] {
                let gap = x[i] - x[j];
                if gap.abs() > 8000.0 {
                    continue;
                }
                force[i] += gap;
            }
        }
    }

    a_half_neighbour_list_with_an_energy {
        let mut energy = 0.0;
        for (i, neighbours) in any_order(lists.of.iter().enumerate()) {
            for &j in neighbours {
                let gap = x[i] - x[j];
                force[i] += gap;
                if j < n {
                    force[j] -= gap;
                }
                energy += 1.0 / (1.0 + gap * gap);
                work.tick();
            }
        }
        work.record(energy);
    }
}

/// The same in a table of fixed width, with narrow indices.
struct Table {
    width: usize,
    count: Vec<u32>,
    neighbour: Vec<u32>,
}

fn table(a: Csr) -> Table {
    let (width, rows) = (8, lists(a).of);
    // The unused entries are no atom's index.
    let entry = |row: &[usize], k: usize| row.get(k).map_or(u32::MAX, |&j| j as u32);
    let padded = rows
        .iter()
        .flat_map(|row| (0..width).map(|k| entry(row, k)));
    Table {
        width,
        count: rows.iter().map(|row| row.len() as u32).collect(),
        neighbour: padded.collect(),
    }
}

after_ghosts! {
    table, |work, table: &Table, x, force, n|

    a_half_neighbour_table_of_u32 {
        for i in any_order(0..n) {
            let row = &table.neighbour[i * table.width..];
            let (here, mut pull) = (x[i], 0.0);
            for k in 0..table.count[i] as usize {
                let j = row[k] as usize;
                let gap = here - x[j];
                pull += gap;
                force[j] -= gap;
            }
            force[i] += pull;
            work.visit(i);
        }
    }

    a_neighbour_table_that_counts_pairs {
        let mut pairs = 0;
        for i in any_order(0..n) {
            for k in 0..table.count[i] as usize {
                pairs += 1;
                force[i] += x[table.neighbour[i * table.width + k] as usize] - x[i];
            }
            work.tick();
        }
        force[n] = f64::from(pairs);
    }
}
