//! Code whose meaning the attribute must keep. Each program is compiled plain and annotated, and
//! the plain one is the oracle.

#![forbid(unsafe_code)]
#![allow(
    clippy::needless_range_loop,
    clippy::needless_late_init,
    clippy::manual_memcpy,
    clippy::never_loop,
    clippy::if_same_then_else
)]

/// Makes a test of each function. `$ring` is this rank's place on a ring of one to three.
macro_rules! same {
    ($(fn $name:ident($comm:ident, $ring:ident) -> $result:ty { $($body:tt)* })*) => {$(
        #[test]
        fn $name() {
            #[mdmp::distributed(off)]
            fn plain($comm: &Comm, $ring: crate::Ring) -> $result { $($body)* }
            #[mdmp::distributed]
            fn annotated($comm: &Comm, $ring: crate::Ring) -> $result { $($body)* }
            for ranks in 1..=3 {
                let expected = mdmp::run_threads(ranks, |comm| plain(comm, crate::Ring::new(comm)));
                let got = mdmp::run_threads(ranks, |comm| annotated(comm, crate::Ring::new(comm)));
                assert_eq!(got, expected, "on {ranks} ranks");
            }
            #[cfg(feature = "mpi")]
            inventory::submit!(crate::launched::Case(concat!(module_path!(), "::", stringify!($name)), |comm| {
                let expected = plain(comm, crate::Ring::new(comm));
                assert_eq!(annotated(comm, crate::Ring::new(comm)), expected);
            }));
        }
    )*};
}

mod aliases;
mod borrows;
mod control;
mod derefs;
mod headers;
mod hoists;
mod hygiene;
mod impostors;
mod indirect;
mod integers;
mod items;
mod joins;
#[cfg(feature = "mpi")]
#[path = "../common/launched.rs"]
mod launched;
mod lengths;
mod methods;
mod operators;
mod order;
mod overtaking;
mod panics;
mod splicing;
mod subscripts;
mod temporaries;
mod uses;

use mdmp::prelude::*;

#[derive(Clone, Copy)]
struct Ring {
    rank: usize,
    left: usize,
    right: usize,
}

impl Ring {
    fn new(comm: &Comm) -> Self {
        let (rank, size) = (comm.rank(), comm.size());
        Self {
            rank,
            left: (rank + size - 1) % size,
            right: (rank + 1) % size,
        }
    }

    /// Sends `count` messages of `len` numbers to the right. No two numbers are alike, and none is 0.
    fn post(self, comm: &Comm, count: usize, len: usize) {
        for message in 1..=count {
            let numbers: Vec<_> = (0..len)
                .map(|i| self.rank * 1000 + message * 10 + i)
                .collect();
            send!(comm, &numbers, to = self.right);
        }
    }

    /// Like `post`, but rank 0 is late, so that its neighbour finds a receive still in flight.
    fn post_late(self, comm: &Comm, count: usize, len: usize) {
        if self.rank == 0 {
            std::thread::sleep(std::time::Duration::from_millis(30));
        }
        self.post(comm, count, len);
    }
}

fn bump(count: &mut usize) {
    *count += 1;
}
