//! The ranks' arguments to one collective differ.

use mdmp::Hints;
use mdmp::prelude::*;

use super::{Fault, fault, pick};

pub fn faults() -> Vec<Fault> {
    let same = "All ranks must make the same collective calls";
    let on_both_engines = [
        fault!(operations_differ, ["allreduce!", "scan!", same]),
        fault!(roots_differ, ["(root = 0)", "(root = 1)", same]),
        fault!(operators_differ, ["(op = Min)", "(op = Max)", same]),
        fault!(an_operator_that_mpi_lacks, ["(op = Sum)", "(op = Max)"]),
        fault!(types_differ, ["1 × f32", "1 × i32", same]),
        fault!(lengths_differ, ["5 × f64", "10 × f64", same]),
        fault!(counts_differ, ["expects 2 × i32 from rank 1", "holds 3 ×"]),
        fault!(shared_counts_differ, ["has other `counts` than rank"]),
        fault!(requests_differ, ["allreduce_init", "scan_init", same]),
        fault!(requests_roots_differ, ["root = 0", "root = 1", same]),
        fault!(requests_operators_differ, ["op = Sum", "op = Prod", same]),
        fault!(requests_types_differ, ["1 × u64", "1 × f64", same]),
        fault!(requests_lengths_differ, ["2 × u8", "3 × u8", same]),
    ];
    let others = [
        fault!(one_of_three_roots_differs, ["root = 0", "root = 2", same]).on(3),
        fault!(only_one_resizes, ["allgather! with `resize`", same]),
        fault!(resized_roots_differ, ["(root = 0)", "(root = 1)", same]),
        fault!(resized_types_differ, ["× u8", "× u32", same]),
        fault!(a_part_fills_no_element, ["4 × u8 from rank 1", "3 × u8"]),
    ];
    let both = on_both_engines.into_iter().map(Fault::and_native);
    both.chain(others).collect()
}

/// Whether this is the rank that goes astray.
fn strays(comm: &Comm, faulty: bool) -> bool {
    faulty && comm.rank() == 1
}

fn operations_differ(comm: &Comm, faulty: bool) {
    let mut total = 1;
    if strays(comm, faulty) {
        scan!(comm, &mut total, op = Sum); // !
    } else {
        allreduce!(comm, &mut total, op = Sum); // !
    }
    assert_eq!(total, 2);
}

fn roots_differ(comm: &Comm, faulty: bool) {
    let mut value = comm.rank();
    if strays(comm, faulty) {
        bcast!(comm, &mut value, root = 1); // !
    } else {
        bcast!(comm, &mut value, root = 0); // !
    }
    assert_eq!(value, 0);
}

fn one_of_three_roots_differs(comm: &Comm, faulty: bool) {
    let mut total = 1;
    if strays(comm, faulty) {
        reduce!(comm, &mut total, op = Sum, root = 2); // !
    } else {
        reduce!(comm, &mut total, op = Sum, root = 0); // !
    }
    assert_eq!(total, [3, 1, 1][comm.rank()]);
}

fn operators_differ(comm: &Comm, faulty: bool) {
    let mut least = comm.rank() as i32;
    if strays(comm, faulty) {
        allreduce!(comm, &mut least, op = Max); // !
    } else {
        allreduce!(comm, &mut least, op = Min); // !
    }
    assert_eq!(least, 0);
}

/// The greatest float is portable on either engine, so the two ranks run different ones.
fn an_operator_that_mpi_lacks(comm: &Comm, faulty: bool) {
    let mut total = 1.0;
    if strays(comm, faulty) {
        allreduce!(comm, &mut total, op = Max); // !
    } else {
        allreduce!(comm, &mut total, op = Sum); // !
    }
    assert_eq!(total, 2.0);
}

fn types_differ(comm: &Comm, faulty: bool) {
    let mut value = comm.rank() as f32;
    if strays(comm, faulty) {
        bcast!(comm, &mut 1_i32, root = 0); // !
    } else {
        bcast!(comm, &mut value, root = 0); // !
    }
    assert_eq!(value, 0.0);
}

fn lengths_differ(comm: &Comm, faulty: bool) {
    let mut totals = [1.0; 5];
    if strays(comm, faulty) {
        allreduce!(comm, &mut [1.0; 10], op = Sum); // !
    } else {
        allreduce!(comm, &mut totals, op = Sum); // !
    }
    assert_eq!(totals, [2.0; 5]);
}

fn counts_differ(comm: &Comm, faulty: bool) {
    if comm.rank() == 0 {
        let mut all = [0; 3];
        gather!(comm, &1, &mut all, root = 0, counts = &[1, 2]); // !
        assert_eq!(all, [1, 2, 2]);
    } else {
        let part = vec![2; pick(faulty, 3, 2)];
        gather!(comm, &part, &mut 0, root = 0, counts = &[]); // !
    }
}

fn shared_counts_differ(comm: &Comm, faulty: bool) {
    let (part, mut all) = (vec![comm.rank(); 1 + comm.rank()], [9; 3]);
    if strays(comm, faulty) {
        allgather!(comm, &part[..1], &mut all, counts = &[2, 1]); // !
    } else {
        allgather!(comm, &part, &mut all, counts = &[1, 2]); // !
    }
    assert_eq!(all, [0, 1, 1]);
}

fn only_one_resizes(comm: &Comm, faulty: bool) {
    let mut all = vec![9; 2];
    if strays(comm, faulty) {
        allgather!(comm, &comm.rank(), &mut all, resize); // !
    } else {
        allgather!(comm, &comm.rank(), &mut all); // !
    }
    assert_eq!(all, [0, 1]);
}

fn resized_roots_differ(comm: &Comm, faulty: bool) {
    let mut values = vec![7; 1 + comm.rank()];
    if strays(comm, faulty) {
        bcast!(comm, &mut values, root = 1, resize); // !
    } else {
        bcast!(comm, &mut values, root = 0, resize); // !
    }
    assert_eq!(values, [7]);
}

fn resized_types_differ(comm: &Comm, faulty: bool) {
    let mut text = vec![7_u8; 3 - comm.rank()];
    if strays(comm, faulty) {
        bcast!(comm, &mut Vec::<u32>::new(), root = 0, resize); // !
    } else {
        bcast!(comm, &mut text, root = 0, resize); // !
    }
    assert_eq!(text, [7; 3]);
}

fn a_part_fills_no_element(comm: &Comm, faulty: bool) {
    let part = vec![7_u8; pick(strays(comm, faulty), 4, 3)];
    let mut all = Vec::<[u8; 3]>::new();
    allgather!(comm, &part, &mut all, resize); // !
    assert_eq!(all, [[7; 3]; 2]);
}

fn requests_differ(comm: &Comm, faulty: bool) {
    let request = match strays(comm, faulty) {
        true => comm.scan_init::<usize>(1, Sum, &Hints::new()), // !
        false => comm.allreduce_init(1, Sum, &Hints::new()),    // !
    };
    let mut request = request.unwrap();
    request.input_mut()[0] = comm.rank();
    assert_eq!(request.start().wait(), [1]);
}

fn requests_roots_differ(comm: &Comm, faulty: bool) {
    let request = match strays(comm, faulty) {
        true => comm.bcast_init::<usize>(1, 1, &Hints::new()), // !
        false => comm.bcast_init(1, 0, &Hints::new()),         // !
    };
    let mut request = request.unwrap();
    request.input_mut()[0] = 7 + comm.rank();
    assert_eq!(request.start().wait(), [7]);
}

fn requests_operators_differ(comm: &Comm, faulty: bool) {
    let request = match strays(comm, faulty) {
        true => comm.allreduce_init::<f64>(1, Prod, &Hints::new()), // !
        false => comm.allreduce_init(1, Sum, &Hints::new()),        // !
    };
    let mut request = request.unwrap();
    request.input_mut()[0] = 3.0;
    assert_eq!(request.start().wait(), [6.0]);
}

fn requests_types_differ(comm: &Comm, faulty: bool) {
    if strays(comm, faulty) {
        let request = comm.scan_init::<f64>(1, Sum, &Hints::new()); // !
        request.unwrap().start().wait();
    } else {
        let mut request = comm.scan_init::<u64>(1, Sum, &Hints::new()).unwrap(); // !
        request.input_mut()[0] = 1;
        assert_eq!(request.start().wait(), [1 + comm.rank() as u64]);
    }
}

fn requests_lengths_differ(comm: &Comm, faulty: bool) {
    let request = match strays(comm, faulty) {
        true => comm.alltoall_init::<u8>(3, &Hints::new()), // !
        false => comm.alltoall_init(2, &Hints::new()),      // !
    };
    let mut request = request.unwrap();
    request.input_mut().fill(comm.rank() as u8);
    assert_eq!(request.start().wait(), [0, 0, 1, 1]);
}
