//! A rank computes with threads of its own while its transfers move.

use std::path::Path;
use std::time::Duration;

use mdmp::prelude::*;
use rayon::prelude::*;

use crate::harness::{Case, LARGE, case, values};

pub fn cases() -> Vec<Case> {
    let case = || case!(transfers_move_while_a_rank_is_in_rayon).on(2..=2);
    vec![case().alone(), case().with(&[("MDMP_SHARED_MEMORY", "0")])]
}

/// Lets the ranks wait for each other out of mdmp's sight, through files in the job's own folder.
/// A wait that never ends is the harness's to report.
fn signal(name: &str) {
    std::fs::write(name, "").unwrap();
}

fn await_signal(name: &str) {
    while !Path::new(name).exists() {
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// Rank 1 begins once rank 0 is in rayon, which it leaves only when rank 1 has finished. So rank 0
/// cannot poll in between: the progress thread does its part or, on threads, rank 1 does.
fn transfers_move_while_a_rank_is_in_rayon(comm: &Comm) {
    const LEN: usize = 50 * LARGE;

    fn square(cells: &mut [usize]) {
        cells.par_chunks_mut(100).for_each(|chunk| {
            signal("computing");
            chunk.iter_mut().for_each(|cell| *cell *= *cell);
            await_signal("moved");
        });
    }

    #[mdmp::distributed]
    fn overlapped(comm: &Comm, out: &[f64], inbox: &mut [f64], cells: &mut [usize]) {
        send!(comm, out, to = 1);
        recv!(comm, inbox, from = 1);
        square(cells);
    }

    let (out, mut inbox) = (values(comm.rank(), 0, LEN), vec![0.0; LEN]);
    if comm.rank() == 0 {
        let mut cells: Vec<_> = (0..1000).collect();
        overlapped(comm, &out, &mut inbox, &mut cells);
        assert_eq!(cells.par_iter().sum::<usize>(), 999 * 1000 * 1999 / 6);
    } else {
        await_signal("computing");
        recv!(comm, &mut inbox, from = 0);
        send!(comm, &out, to = 0);
        signal("moved");
    }
    assert!(inbox == values(1 - comm.rank(), 0, LEN));
}
