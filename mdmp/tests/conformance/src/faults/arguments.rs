//! Invalid arguments, which one rank can see by itself.

use mdmp::Hints;
use mdmp::persistent::Block;
use mdmp::prelude::*;

use super::{Fault, fault, pick};

pub fn faults() -> Vec<Fault> {
    vec![
        fault!(send_to_no_rank, ["rank 0 of 2: send!", "rank 99", "0 to 1"]),
        fault!(receive_from_no_rank, ["rank 1 of 2: recv!", "rank 99"]),
        fault!(a_rank_of_the_parent, ["rank 1 (`to`)", "only rank 0"]),
        fault!(root_out_of_range, ["rank 2 (`root`)", "2 ranks"]),
        fault!(a_request_for_no_rank, ["recv_init", "rank 2 (`from`)"]),
        fault!(too_few_counts, ["1 values in `counts`", "needs 2"]),
        fault!(counts_do_not_fit, ["add up to 5", "input holds 4"]),
        fault!(counts_overflow, ["`send_counts` whose sum is too large"]),
        fault!(own_count_is_wrong, ["input of 2 × i32, but needs 1"]),
        fault!(output_too_short, ["output of 3 × i32, but needs 4"]),
        fault!(total_too_long, ["output of 3 × i32, but needs 2"]),
        fault!(parts_are_unequal, ["3 elements equally among 2 ranks"]),
        fault!(an_operand_would_be_split, ["would split the array"]),
        fault!(a_block_has_another_type, ["holds 1 × u8, not i8"]),
        fault!(a_grid_of_too_many_ranks, ["cannot have exactly 2 ranks"]),
        fault!(an_edge_has_one_end, ["the sources of rank 1 are not"]),
    ]
}

fn send_to_no_rank(comm: &Comm, faulty: bool) {
    let mut value = comm.rank();
    match comm.rank() {
        0 => send!(comm, &value, to = pick(faulty, 99, 1)), // !
        _ => recv!(comm, &mut value, from = 0),
    }
    assert_eq!(value, 0);
}

fn receive_from_no_rank(comm: &Comm, faulty: bool) {
    let mut value = comm.rank();
    match comm.rank() {
        0 => send!(comm, &value, to = 1),
        _ => recv!(comm, &mut value, from = pick(faulty, 99, 0)), // !
    }
    assert_eq!(value, 0);
}

fn a_rank_of_the_parent(comm: &Comm, faulty: bool) {
    let (alone, mut value) = (comm.split(comm.rank(), 0), 0);
    send!(alone, &7, to = pick(faulty, comm, &alone).rank()); // !
    recv!(alone, &mut value, from = 0);
    assert_eq!(value, 7);
}

fn root_out_of_range(comm: &Comm, faulty: bool) {
    let mut all = [0; 2];
    gather!(comm, &1, &mut all, root = pick(faulty, 2, 1)); // !
    assert_eq!(all, [comm.rank(); 2]);
}

fn a_request_for_no_rank(comm: &Comm, faulty: bool) {
    let request = comm.recv_init::<u8>(1, pick(faulty, 2, comm.rank()), 0); // !
    send!(comm, &7_u8, to = comm.rank());
    assert_eq!(request.unwrap().start().wait(), [7]);
}

fn too_few_counts(comm: &Comm, faulty: bool) {
    let (counts, mut all) = (pick(faulty, vec![2], vec![1, 1]), [0; 2]);
    allgather!(comm, &1, &mut all, counts = &counts); // !
    assert_eq!(all, [1, 1]);
}

fn counts_do_not_fit(comm: &Comm, faulty: bool) {
    let (counts, mut part) = ([2, pick(faulty, 3, 2)], [0; 2]);
    scatter!(comm, &[7; 4], &mut part, root = 0, counts = &counts); // !
    assert_eq!(part, [7, 7]);
}

fn counts_overflow(comm: &Comm, faulty: bool) {
    let (counts, mut inbox) = ([pick(faulty, usize::MAX, 1), 1], Vec::<i32>::new());
    alltoall!(comm, &[7; 2], &mut inbox, send_counts = &counts, resize); // !
    assert_eq!(inbox, [7, 7]);
}

fn own_count_is_wrong(comm: &Comm, faulty: bool) {
    let (part, mut all) = (vec![7; pick(faulty, 2, 1 + comm.rank())], [0; 3]);
    allgather!(comm, &part, &mut all, counts = &[1, 2]); // !
    assert_eq!(all, [7; 3]);
}

fn output_too_short(comm: &Comm, faulty: bool) {
    let mut all = vec![0; pick(faulty, 3, 4)];
    gather!(comm, &[7; 2], &mut all, root = 0); // !
    assert_eq!(all, [[7; 4], [0; 4]][comm.rank()]);
}

fn total_too_long(comm: &Comm, faulty: bool) {
    let mut total = vec![0; pick(faulty, 3, 2)];
    reduce!(comm, &[1; 2], &mut total, op = Sum, root = 1); // !
    assert_eq!(total, [[0; 2], [2; 2]][comm.rank()]);
}

fn parts_are_unequal(comm: &Comm, faulty: bool) {
    let mut parts = vec![comm.rank(); pick(faulty, 3, 2)];
    alltoall!(comm, &mut parts); // !
    assert_eq!(parts, [0, 1]);
}

fn an_operand_would_be_split(comm: &Comm, faulty: bool) {
    let (first, mut part) = (|a: [usize; 2], _: [usize; 2]| a, [9; 2]);
    if faulty {
        reduce_scatter!(comm, &[0, 1], &mut part[0], op = first); // !
    } else {
        reduce_scatter!(comm, &[[0; 2], [1; 2]][..], &mut part, op = first);
    }
    assert_eq!(part, [comm.rank(); 2]);
}

fn a_block_has_another_type(comm: &Comm, faulty: bool) {
    let blocks = [pick(faulty, Block::of::<u8>(1), Block::of::<i8>(1)); 2];
    let request = comm.alltoallw_init(&blocks, &blocks, &Hints::new());
    let mut request = request.unwrap();
    request.input_block_mut::<i8>(1 - comm.rank())[0] = -1; // !
    let done = request.start().wait();
    assert_eq!(done.output_block::<i8>(1 - comm.rank()), [-1]);
}

fn a_grid_of_too_many_ranks(comm: &Comm, faulty: bool) {
    let grid = comm.cartesian([2, pick(faulty, 2, 1)], [false; 2]); // !
    assert_eq!(grid.unwrap().coords(), [comm.rank(), 0]);
}

fn an_edge_has_one_end(comm: &Comm, faulty: bool) {
    let sources = [vec![], pick(faulty, vec![], vec![0])];
    let graph = comm.graph(&sources[comm.rank()], [&[1][..], &[]][comm.rank()]); // !
    assert_eq!(graph.unwrap().sources().len(), comm.rank());
}
