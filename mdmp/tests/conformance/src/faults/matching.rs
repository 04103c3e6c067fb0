//! A message and its receive differ in type or in size.

use mdmp::Pattern;
use mdmp::prelude::*;

use super::{Fault, fault, pick};
use crate::harness::LARGE;

pub fn faults() -> Vec<Fault> {
    let resize = "Add `resize` if the length varies";
    let types = "expects 4 × i32 from rank 0 (tag 7)";
    vec![
        fault!(wrong_type, ["rank 1 of 2: recv!", types, "holds 4 × f32"]),
        fault!(wrong_struct, ["matching::Mass from", "matching::Charge."]),
        fault!(words_as_bytes, ["expects 8 × u8", "holds 1 × u64"]),
        fault!(a_wildcard_of_the_wrong_type, ["number of u32", "1 × i32"]),
        fault!(a_request_of_the_wrong_type, ["recv_init", "holds 1 × f64"]),
        fault!(lengths::<5, 10>, ["expects 10 × f64", "holds 5 ×", resize]),
        fault!(lengths::<10, 5>, ["expects 5 × f64", "holds 10 ×", resize]),
        fault!(lengths::<LARGE, 5>, ["expects 5 ×", "holds 20000 ×"]),
        fault!(lengths::<5, LARGE>, ["expects 20000 ×", "holds 5 ×"]),
        fault!(lengths::<2_000_000, LARGE>, ["holds 2000000 × f64"]),
        fault!(half_an_element, ["a multiple of 3 × f64", "holds 4 × f64"]),
        fault!(a_region_of_the_wrong_length, ["expects 2 × u8", "holds 3"]),
        fault!(plans_of_two_types, ["rank 0 has usize, and rank 1 has i64"]),
        fault!(plans_of_two_lengths, ["sends 3 elements", "expects 2"]),
    ]
}

fn wrong_type(comm: &Comm, faulty: bool) {
    let mut inbox = [7_i32; 4];
    match comm.rank() {
        0 if faulty => send!(comm, &[1.0_f32; 4], to = 1, tag = 7), // !
        0 => send!(comm, &[1_i32; 4], to = 1, tag = 7),
        _ => recv!(comm, &mut inbox, from = 0, tag = 7), // !
    }
    assert_eq!(inbox, [[7; 4], [1; 4]][comm.rank()]);
}

#[derive(Clone, Copy, mdmp::Element)]
struct Mass(f64);
#[derive(Clone, Copy, mdmp::Element)]
struct Charge(f64);

fn wrong_struct(comm: &Comm, faulty: bool) {
    let mut mass = Mass(comm.rank() as f64);
    match comm.rank() {
        0 if faulty => send!(comm, &Charge(0.0), to = 1), // !
        0 => send!(comm, &mass, to = 1),
        _ => recv!(comm, &mut mass, from = 0), // !
    }
    assert_eq!(mass.0, 0.0);
}

fn words_as_bytes(comm: &Comm, faulty: bool) {
    let (word, mut bytes) = (0_u64, [comm.rank() as u8; 8]);
    match comm.rank() {
        0 if faulty => send!(comm, &word, to = 1), // !
        0 => send!(comm, &word.to_ne_bytes(), to = 1),
        _ => recv!(comm, &mut bytes, from = 0), // !
    }
    assert_eq!(bytes, [0; 8]);
}

fn a_wildcard_of_the_wrong_type(comm: &Comm, faulty: bool) {
    let mut inbox = Vec::<u32>::new();
    match comm.rank() {
        0 if faulty => send!(comm, &7_i32, to = 1), // !
        0 => send!(comm, &7_u32, to = 1),
        _ => recv!(comm, &mut inbox, from = Any, tag = Any, resize), // !
    }
    assert_eq!(inbox, vec![7; comm.rank()]);
}

fn a_request_of_the_wrong_type(comm: &Comm, faulty: bool) {
    match comm.rank() {
        0 if faulty => send!(comm, &7.0_f64, to = 1), // !
        0 => send!(comm, &7_i64, to = 1),
        _ => {
            let request = comm.recv_init::<i64>(1, 0, 0); // !
            assert_eq!(request.unwrap().start().wait(), [7]);
        }
    }
}

fn lengths<const SENT: usize, const EXPECTED: usize>(comm: &Comm, faulty: bool) {
    let mut inbox = vec![comm.rank() as f64; EXPECTED];
    if comm.rank() == 0 {
        // So that the receive is waiting.
        std::thread::sleep(std::time::Duration::from_millis(20));
        send!(comm, &vec![0.0; pick(faulty, SENT, EXPECTED)], to = 1); // !
    } else {
        recv!(comm, &mut inbox, from = 0); // !
    }
    assert!(inbox == vec![0.0; EXPECTED]);
}

fn half_an_element(comm: &Comm, faulty: bool) {
    let mut points = Vec::<[f64; 3]>::new();
    send!(comm, &vec![1.0; pick(faulty, 4, 6)], to = comm.rank()); // !
    recv!(comm, &mut points, from = comm.rank(), resize); // !
    assert_eq!(points, [[1.0; 3]; 2]);
}

fn a_region_of_the_wrong_length(comm: &Comm, faulty: bool) {
    let (out, mut inbox) = (vec![7_u8; pick(faulty, 3, 2)], [0_u8; 2]);
    comm.region(|r| {
        r.send(&out, comm.rank() ^ 1, 0); // !
        r.recv(&mut inbox, comm.rank() ^ 1, 0); // !
    });
    assert_eq!(inbox, [7, 7]);
}

fn plans_of_two_types(comm: &Comm, faulty: bool) {
    let edge = [(comm.rank() ^ 1, 0, 0..1)];
    if faulty && comm.rank() == 1 {
        let _ = Pattern::<i64>::new(comm, &edge, &edge).unwrap(); // !
    } else {
        let (plan, mut cell) = (Pattern::<usize>::new(comm, &edge, &edge), comm.rank());
        exchange!(plan.unwrap(), &mut cell);
        assert_eq!(cell, comm.rank() ^ 1);
    }
}

fn plans_of_two_lengths(comm: &Comm, faulty: bool) {
    let (peer, sent) = (comm.rank() ^ 1, 0..pick(faulty, 3, 2));
    let plan = Pattern::<usize>::new(comm, &[(peer, 0, sent)], &[(peer, 0, 0..2)]); // !
    let mut cells = [comm.rank(); 3];
    exchange!(plan.unwrap(), &mut cells);
    assert_eq!(cells, [peer, peer, comm.rank()]);
}
