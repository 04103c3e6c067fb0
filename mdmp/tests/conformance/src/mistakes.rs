//! Each mistake ends the whole job with a message that names its cause and its place. Those
//! that have a correct twin are in [`crate::faults`].

use std::time::Duration;

use mdmp::prelude::*;

use crate::harness::{Case, LARGE, case, program, ring};

const HERE: &str = "at mdmp/tests/conformance/src/mistakes.rs:";

pub fn cases() -> Vec<Case> {
    vec![
        case!(larger_into_a_posted_receive)
            .fails_with(&["expects 20000 × f64", "holds 30000 × f64"]),
        case!(larger_into_a_posted_receive)
            .with(&[("MDMP_PROGRESS", "poll")])
            .fails_with(&["holds 30000 × f64"]),
        case!(a_byte_is_no_bool).fails_with(&["rank 1 of 2: recv!", HERE, "no valid bool"]),
        case!(a_panic_while_others_wait)
            .fails_with(&["rank 1 of", "panicked", HERE, "out of cheese"])
            .on(2..=3),
        case!(a_panic_with_transfers_in_flight).fails_with(&[
            "rank 1 of 2: panicked",
            HERE,
            "out of cheese",
        ]),
        case!(a_panic_while_others_compute).fails_with(&["rank 1 of 2: panicked", "out of cheese"]),
        case!(a_panic_in_an_operator).fails_with(&["panicked", HERE, "out of cheese"]),
        case!(a_wait_outlasts_the_timeout)
            .with(&[("MDMP_TIMEOUT", "0.2")])
            .fails_with(&["rank 0 of 2: recv!", "MDMP_TIMEOUT (0.2 s)"]),
        case!(a_rank_aborts).fails_with(&["rank 1 of 2: abort", HERE, "code 3"]),
        program!(a_rank_returns_an_error).fails_with(&["rank 1 of 2: no such mesh"]),
    ]
}

/// Rank 0 sends `data`, and rank 1, which is already waiting, receives into `inbox`.
pub fn transfer<A: mdmp::Element, B: mdmp::Element>(comm: &Comm, data: &[A], inbox: &mut [B]) {
    if comm.rank() == 0 {
        std::thread::sleep(Duration::from_millis(20));
        send!(comm, data, to = 1, tag = 7);
    } else {
        recv!(comm, inbox, from = 0, tag = 7);
        println!("the mistake went unnoticed");
        std::process::exit(0);
    }
}

/// The excess must not reach the memory behind the buffer, even while the job is ending.
fn larger_into_a_posted_receive(comm: &Comm) {
    #[mdmp::distributed]
    fn receive(comm: &Comm, inbox: &mut [f64], behind: &[f64]) {
        recv!(comm, inbox, from = 0);
        let intact = (0..200).all(|_| {
            std::thread::sleep(Duration::from_millis(1));
            #[cfg(feature = "mpi")]
            let_mpi_progress();
            std::hint::black_box(behind)
                .iter()
                .all(|&value| value == 0.0)
        });
        if !intact {
            std::process::exit(0);
        }
    }
    #[cfg(feature = "mpi")]
    fn let_mpi_progress() {
        use mdmp::mpi::traits::{Communicator, Source};
        let _ = mdmp::mpi::topology::SimpleCommunicator::world()
            .any_process()
            .immediate_probe();
    }
    let mut memory = vec![comm.rank() as f64 - 1.0; LARGE * 3 / 2];
    if comm.rank() == 0 {
        std::thread::sleep(Duration::from_millis(20));
        send!(comm, &memory, to = 1);
    } else {
        let (inbox, behind) = memory.split_at_mut(LARGE);
        receive(comm, inbox, behind);
    }
}

fn a_byte_is_no_bool(comm: &Comm) {
    let mut data = vec![1_u8; 8 * LARGE];
    data[LARGE] = 2;
    crate::elements::smuggle(comm, &data, vec![false; 8 * LARGE]);
}

fn fail_on_rank_1(comm: &Comm) {
    assert!(comm.rank() != 1, "out of cheese");
}

fn a_panic_while_others_wait(comm: &Comm) {
    fail_on_rank_1(comm);
    barrier!(comm);
}

#[mdmp::distributed]
fn a_panic_with_transfers_in_flight(comm: &Comm) {
    let (rank, (left, right)) = (comm.rank(), ring(comm));
    let (out, mut inbox) = (vec![1.0; 100 * LARGE], vec![0.0; 100 * LARGE]);
    if rank == 0 {
        std::thread::sleep(Duration::from_millis(50));
    }
    send!(comm, &out, to = right);
    recv!(comm, &mut inbox, from = left);
    Some(rank).filter(|&rank| rank != 1).expect("out of cheese");
    assert_eq!(inbox[0], 1.0);
    barrier!(comm);
}

fn a_panic_while_others_compute(comm: &Comm) {
    fail_on_rank_1(comm);
    std::thread::sleep(Duration::from_secs(1000));
}

fn a_panic_in_an_operator(comm: &Comm) {
    allreduce!(
        comm,
        &mut vec![1.0; LARGE],
        op = |_: f64, _: f64| -> f64 { panic!("out of cheese") }
    );
}

fn a_wait_outlasts_the_timeout(comm: &Comm) {
    if comm.rank() == 0 {
        recv!(comm, &mut 0, from = 1);
    }
    std::thread::sleep(Duration::from_secs(1000));
}

fn a_rank_aborts(comm: &Comm) {
    if comm.rank() == 1 {
        comm.abort(3);
    }
    barrier!(comm);
}

fn a_rank_returns_an_error() {
    mdmp::try_run(|comm| {
        if comm.rank() == 1 {
            return Err("no such mesh");
        }
        barrier!(comm);
        Ok(())
    });
}
