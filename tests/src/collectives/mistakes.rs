//! Bad arguments, and ranks that disagree, end the job with a message that names the cause.

use mdmp::persistent::Block;
use mdmp::prelude::*;
use mdmp::{CollectiveEngine, Hints};

use crate::harness::{Case, LARGE, case};

const HERE: &str = "at tests/src/collectives/mistakes.rs:";
const CHECKED: &[(&str, &str)] = &[("MDMP_CHECK", "1")];
const UNCHECKED: &[(&str, &str)] = &[("MDMP_CHECK", "0")];
const NATIVE: &[(&str, &str)] = &[("MDMP_COLLECTIVES", " Native"), ("MDMP_CHECK", "1")];

pub fn cases() -> Vec<Case> {
    let same = "All ranks must make the same collective calls";
    let mut cases = vec![
        case!(root_out_of_range).fails_with(&["gather!", HERE, "rank 2 (`root`)", "2 ranks"]),
        case!(operations_differ).fails_with(&["allreduce! (op = Sum)", "scan! (op = Sum)", same]),
        case!(operators_differ).fails_with(&["(op = Min)", "(op = Max)", HERE, same]),
        case!(types_differ).fails_with(&["1 × f32", "1 × i32", HERE, same]),
        case!(lengths_differ).fails_with(&["5 × f64", "10 × f64", HERE, same]),
        case!(roots_differ)
            .fails_with(&["bcast! (root = 0)", "bcast! (root = 1)", same])
            .with(CHECKED),
        case!(roots_differ_unchecked)
            .fails_with(&["never received", "bcast! (root = 1)"])
            .with(UNCHECKED),
        case!(methods_differ)
            .fails_with(&["allreduce!", HERE, same])
            .with(UNCHECKED),
        case!(counts_differ).fails_with(&["expects 2 × i32 from rank 1", "holds 3 × i32"]),
        case!(only_one_resizes).fails_with(&["allgather! with `resize`", same]),
        case!(a_rank_returns_early).fails_with(&["deadlock", "allreduce!", HERE, "has finished"]),
        case!(requests_differ).fails_with(&["allgather_init", "alltoall_init", HERE, same]),
        case!(a_part_fills_no_element).fails_with(&["gets 4 × u8 from rank 1", "3 × u8 each"]),
    ];
    // MPI would hang on these, or write past the end of a buffer.
    let native = [
        case!(native_lengths_differ).fails_with(&["20000 × f64", "2000000 × f64", HERE, same]),
        case!(native_counts_differ).fails_with(&["expects 2 × i32 from rank 1", "holds 3 × i32"]),
        case!(native_shared_counts_differ).fails_with(&["allgather!", "a digest of `counts`"]),
        case!(native_request_is_not_started).fails_with(&["deadlock", "allreduce_init", HERE]),
    ];
    cases.extend(native.map(|case| case.with(NATIVE)));
    if cfg!(feature = "mpi") {
        cases.push(case!(engines_differ).fails_with(&["deadlock", "never received", "bcast_init"]));
    }
    // These are found before anything moves, so the transport plays no part.
    if !cfg!(feature = "mpi") {
        cases.extend([
            case!(too_few_counts).fails_with(&[
                "allgather!",
                HERE,
                "1 values in `counts`",
                "needs 2",
            ]),
            case!(counts_do_not_fit).fails_with(&["`counts` that add up to 5", "input holds 4"]),
            case!(counts_overflow).fails_with(&["`send_counts` whose sum is too large"]),
            case!(own_count_is_wrong).fails_with(&["input of 2 × i32, but needs 1", "`counts`"]),
            case!(output_too_short).fails_with(&["output of 3 × i32, but needs 4", "`resize`"]),
            case!(total_too_long).fails_with(&["reduce!", "output of 3 × i32, but needs 2"]),
            case!(parts_are_unequal).fails_with(&["alltoall!", "3 elements equally among 2 ranks"]),
            case!(a_block_has_another_type).fails_with(&[HERE, "block 1 holds 1 × u8, not i8"]),
            case!(an_operand_would_be_split).fails_with(&["would split the array"]),
        ]);
    }
    cases
}

fn root_out_of_range(comm: &Comm) {
    gather!(comm, &1, &mut [0; 2], root = 2);
}

fn operations_differ(comm: &Comm) {
    if comm.rank() == 0 {
        allreduce!(comm, &mut 1, op = Sum);
    } else {
        scan!(comm, &mut 1, op = Sum);
    }
}

fn operators_differ(comm: &Comm) {
    if comm.rank() == 0 {
        allreduce!(comm, &mut 1, op = Min);
    } else {
        allreduce!(comm, &mut 1, op = Max);
    }
}

fn types_differ(comm: &Comm) {
    if comm.rank() == 0 {
        bcast!(comm, &mut 1_f32, root = 0);
    } else {
        bcast!(comm, &mut 1_i32, root = 0);
    }
}

fn lengths_differ(comm: &Comm) {
    allreduce!(comm, &mut vec![0.0; 5 << comm.rank()], op = Sum);
}

fn roots_differ(comm: &Comm) {
    bcast!(comm, &mut 1, root = comm.rank());
}

fn roots_differ_unchecked(comm: &Comm) {
    roots_differ(comm);
}

/// One rank sends its whole vector, and the other half of one twice as long.
fn methods_differ(comm: &Comm) {
    allreduce!(comm, &mut vec![0.0; (LARGE / 4) << comm.rank()], op = Sum);
}

fn counts_differ(comm: &Comm) {
    let part = vec![0; 1 + 2 * comm.rank()];
    gather!(comm, &part, &mut [0; 3], root = 0, counts = &[1, 2]);
}

fn only_one_resizes(comm: &Comm) {
    if comm.rank() == 0 {
        allgather!(comm, &1_usize, &mut vec![0; 2]);
    } else {
        allgather!(comm, &1_usize, &mut Vec::new(), resize);
    }
}

fn a_rank_returns_early(comm: &Comm) {
    if comm.rank() == 0 {
        allreduce!(comm, &mut vec![0.0; LARGE], op = Sum);
    }
}

fn a_part_fills_no_element(comm: &Comm) {
    allgather!(
        comm,
        &vec![0_u8; 3 + comm.rank()],
        &mut Vec::<[u8; 3]>::new(),
        resize
    );
}

fn too_few_counts(comm: &Comm) {
    allgather!(comm, &1, &mut [0; 2], counts = &[2]);
}

fn counts_do_not_fit(comm: &Comm) {
    scatter!(comm, &[0; 4], &mut [0; 2], root = 0, counts = &[2, 3]);
}

fn counts_overflow(comm: &Comm) {
    alltoall!(
        comm,
        &[0; 2],
        &mut Vec::<i32>::new(),
        send_counts = &[usize::MAX, 3],
        resize
    );
}

fn own_count_is_wrong(comm: &Comm) {
    allgather!(comm, &[0; 2], &mut [0; 3], counts = &[1, 2]);
}

fn output_too_short(comm: &Comm) {
    gather!(comm, &[0; 2], &mut [0; 3], root = 0);
}

fn total_too_long(comm: &Comm) {
    reduce!(comm, &[0; 2], &mut [0; 3], op = Sum, root = 1);
}

fn parts_are_unequal(comm: &Comm) {
    alltoall!(comm, &mut vec![0; 3]);
}

fn an_operand_would_be_split(comm: &Comm) {
    reduce_scatter!(comm, &[1, 2], &mut 0, op = |a: [i32; 2], _: [i32; 2]| a);
}

fn a_block_has_another_type(comm: &Comm) {
    let blocks = [Block::of::<u8>(1); 2];
    let request = comm.alltoallw_init(&blocks, &blocks, &Hints::new());
    request.unwrap().input_block_mut::<i8>(1)[0] = 1;
}

fn requests_differ(comm: &Comm) {
    let request = match comm.rank() {
        0 => comm.allgather_init::<u8>(1, &Hints::new()),
        _ => comm.alltoall_init::<u8>(1, &Hints::new()),
    };
    request.unwrap().start().wait();
}

fn native_lengths_differ(comm: &Comm) {
    bcast!(
        comm,
        &mut vec![0.0; [100 * LARGE, LARGE][comm.rank()]],
        root = 0
    );
}

fn native_counts_differ(comm: &Comm) {
    counts_differ(comm);
}

fn native_shared_counts_differ(comm: &Comm) {
    allgather!(
        comm,
        &[0],
        &mut [0; 3],
        counts = &[[1, 2], [2, 1]][comm.rank()]
    );
}

fn native_request_is_not_started(comm: &Comm) {
    let mut request = comm.allreduce_init::<f64>(1, Sum, &Hints::new()).unwrap();
    for _ in 0..2 - comm.rank() {
        request.start().wait();
    }
}

/// This also shows that the library's persistent calls have been found.
fn engines_differ(comm: &Comm) {
    let engine = [CollectiveEngine::Portable, CollectiveEngine::Native][comm.rank()];
    let request = comm.bcast_init::<u8>(1, 0, &Hints::new().engine(engine));
    request.unwrap().start().wait();
}
