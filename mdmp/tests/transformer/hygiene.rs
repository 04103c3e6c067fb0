//! Functions that a macro writes, in which two variables have one name.

use mdmp::prelude::*;

/// Each argument is spelt like a name of the macro's own.
macro_rules! namesakes {
    ($i:ident, $k:ident, $u:ident, $at:ident, $to:ident, $n:ident) => {
        same! {
            fn a_number_and_a_counter(comm, ring) -> usize {
                let ($i, mut u, mut sum) = (99, vec![0; 100], 0);
                ring.post(comm, 1, 1);
                recv!(comm, &mut u[99], from = ring.left);
                for i in 0..50 {
                    sum += u[i] + u[$i];
                }
                sum
            }

            fn two_counters(comm, ring) -> usize {
                let (mut u, mut sum) = (vec![0; 100], 0);
                ring.post(comm, 1, 1);
                recv!(comm, &mut u[99], from = ring.left);
                for $i in any_order(90..100) {
                    for i in any_order(0..2) {
                        sum += u[$i] + i;
                    }
                }
                sum
            }

            fn two_lets_in_a_loop(comm, ring) -> usize {
                let (mut u, mut sum) = (vec![0; 100], 0);
                ring.post(comm, 1, 1);
                recv!(comm, &mut u[99], from = ring.left);
                for i in 0..50 {
                    let k = i + 50;
                    let $k = i;
                    sum += u[k] + $k;
                }
                sum
            }

            fn two_index_closures(comm, ring) -> usize {
                let (mut u, mut sum) = (vec![0; 100], 0);
                let at = |i: usize| i + 50;
                let $at = |i: usize| i;
                ring.post(comm, 1, 1);
                recv!(comm, &mut u[99], from = ring.left);
                for i in 0..50 {
                    sum += u[at(i)] + $at(i);
                }
                sum
            }

            fn a_parameter_and_a_capture(comm, ring) -> usize {
                let ($k, mut u, mut sum) = (50, vec![0; 100], 0);
                let at = |k: usize| k + $k;
                ring.post(comm, 1, 1);
                recv!(comm, &mut u[70], from = ring.left);
                for i in 0..30 {
                    sum += u[at(i)];
                }
                sum
            }

            fn two_buffers(comm, ring) -> Vec<usize> {
                let mut u = vec![1; 4];
                let mut $u = vec![2; 4];
                ring.post(comm, 2, 1);
                recv!(comm, &mut u[0], from = ring.left);
                recv!(comm, &mut $u[1], from = ring.left);
                u[2] = $u[0] + $u[3];
                $u[2] = u[0] + $u[1];
                [u, $u].concat()
            }

            fn a_buffer_is_not_shadowed(comm, ring) -> usize {
                let (mut u, mut sum) = (vec![0; 4], 0);
                ring.post(comm, 1, 1);
                recv!(comm, &mut u[0], from = ring.left);
                for $u in [[1, 2], [3, 4]] {
                    sum += $u[0] * u[0];
                }
                sum
            }

            fn a_peer_is_not_shadowed(comm, ring) -> [usize; 2] {
                let (mut to, mut got) = (ring.left, 0);
                let mut sum = to;
                for $to in 0..3 {
                    to = ring.right;
                    sum += $to;
                }
                send!(comm, &ring.rank, to = to);
                recv!(comm, &mut got, from = Any);
                [sum, got]
            }

            fn an_offset_is_not_shadowed(comm, ring) -> usize {
                let (mut n, mut u, mut sum) = (0, vec![0; 100], 0);
                ring.post(comm, 1, 1);
                recv!(comm, &mut u[90], from = ring.left);
                for i in 0..50 {
                    sum += u[i + n];
                    let $n = 1;
                    n += $n;
                }
                sum
            }
        }
    };
}

namesakes!(i, k, u, at, to, n);

/// The argument is an expression, which binds tighter than the operators around it.
macro_rules! grouped {
    ($offset:expr) => {
        same! {
            fn an_expression_keeps_its_grouping(comm, ring) -> usize {
                let (mut u, mut sum) = (vec![0; 100], 0);
                ring.post(comm, 1, 1);
                recv!(comm, &mut u[90], from = ring.left);
                for i in 0..10 {
                    sum += u[i * $offset];
                }
                sum
            }
        }
    };
}

grouped!(1 + 9);

same! {
    fn a_raw_name_is_the_same_variable(comm, ring) -> usize {
        let (mut n, mut u, mut sum) = (0, vec![0; 100], 0);
        ring.post(comm, 1, 1);
        recv!(comm, &mut u[90], from = ring.left);
        for i in 0..50 {
            sum += r#u[i + n];
            r#n += 1;
        }
        sum
    }
}
