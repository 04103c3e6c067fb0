//! Kernels as their authors write them, each of which must overlap with its exchange.
//!
//! Two ranks run each one, plain and annotated. While rank 1 holds back, rank 0 must compute 85% of
//! a kernel whose rim is under 10%. The values must be the plain program's, and the order of the
//! work must not depend on timing.

#![allow(
    clippy::manual_memcpy,
    clippy::needless_range_loop,
    clippy::ptr_arg,
    clippy::too_many_arguments
)]

/// Checks a plain and an annotated program now, and lists them for the run under MPI.
macro_rules! check {
    ($name:ident, $goal:expr, &$plain:expr, &$annotated:expr,) => {{
        const PROGRAMS: [crate::harness::Program; 2] = [&$plain, &$annotated];
        #[cfg(feature = "mpi")]
        inventory::submit!(crate::launched::Case(
            concat!(module_path!(), "::", stringify!($name)),
            |comm| crate::harness::compare(comm, PROGRAMS),
        ));
        crate::harness::check($goal, PROGRAMS[0], PROGRAMS[1]);
    }};
}

/// Makes a test of each body. `$driver` sets up the arguments, and calls the function it is given.
macro_rules! kernels {
    ($goal:expr, $driver:expr, fn $parameters:tt; $($name:ident $body:tt)*) => {$(
        #[test]
        fn $name() {
            #[mdmp::distributed(off)]
            fn plain $parameters $body
            #[mdmp::distributed]
            fn annotated $parameters $body
            check!(
                $name,
                $goal,
                &|comm, work| $driver(comm, work, plain),
                &|comm, work| $driver(comm, work, annotated),
            );
        }
    )*};
}

/// Like `kernels!` on a flat grid, with an exchange of both rows before each body.
macro_rules! after_rows {
    (|$work:ident, $u:ident, $v:ident, $n:ident, $w:ident| $($name:ident { $($body:tt)* })*) => {
        kernels! {
            Goal::Before, flat,
            fn(comm: &Comm, $work: &Work, $u: &mut [f64], $v: &mut [f64], $n: usize, peer: usize);
            $($name {
                let $w = $n + 2;
                send!(comm, &$u[$w..2 * $w], to = peer, tag = 0);
                send!(comm, &$u[$n * $w..($n + 1) * $w], to = peer, tag = 1);
                recv!(comm, &mut $u[($n + 1) * $w..], from = peer, tag = 0);
                recv!(comm, &mut $u[..$w], from = peer, tag = 1);
                $($body)*
            })*
        }
    };
}

/// Like `kernels!` for an annotated `impl` or `mod`. Only `$step` and the item see `$types`.
macro_rules! items {
    ($goal:expr, $driver:expr; $($name:ident { $($types:tt)* } { $($item:tt)* } => $step:expr;)*) => {$(
        #[test]
        fn $name() {
            check!(
                $name,
                $goal,
                &|comm, work| {
                    $($types)*
                    #[mdmp::distributed(off)]
                    $($item)*
                    $driver(comm, work, $step)
                },
                &|comm, work| {
                    $($types)*
                    #[mdmp::distributed]
                    $($item)*
                    $driver(comm, work, $step)
                },
            );
        }
    )*};
}

mod by_hand;
mod chunks;
mod columns;
mod faces;
mod fields;
mod harness;
mod helpers;
mod inboxes;
mod indices;
mod indirect;
#[cfg(feature = "mpi")]
#[path = "../common/launched.rs"]
mod launched;
mod managed;
mod plans;
mod reductions;
mod split;
mod stages;
mod steps;
mod timing;
