//! Scopes, exits and loops.

use mdmp::prelude::*;

use crate::Ring;

/// Leaves in one of several ways, with staged and borrowed receives in flight.
#[mdmp::distributed]
fn leave(
    comm: &Comm,
    left: usize,
    u: &mut [usize],
    x: &mut usize,
    how: usize,
) -> Result<(), String> {
    let check = |at: usize| {
        if how == at {
            Err(at.to_string())
        } else {
            Ok(at)
        }
    };
    'outer: for _ in 0..1 {
        recv!(comm, &mut u[..1], from = left);
        recv!(comm, &mut u[1..], from = left);
        recv!(comm, x, from = left);
        check(0)?;
        if how == 1 {
            return Ok(());
        }
        for i in 0..100 {
            match how + i {
                2 => break 'outer,
                3 => continue 'outer,
                _ => break,
            }
        }
        let Ok(_) = check(4) else { continue };
        let _text = format!("{}", check(5)?);
    }
    Ok(())
}

#[mdmp::test(ranks = [1, 2])]
fn every_way_out_completes_the_transfers(comm: &Comm) {
    let ring = Ring::new(comm);
    for how in 0..7 {
        ring.post(comm, 3, 1);
        let (mut u, mut x) = ([0; 2], 0);
        let result = leave(comm, ring.left, &mut u, &mut x, how);
        assert_eq!(result.is_err(), how == 0 || how == 5);
        assert_eq!(
            [u[0], u[1], x],
            [10, 20, 30].map(|it| it + 1000 * ring.left),
            "way {how}"
        );
    }
}

same! {
    fn shadowed_moved_or_dropped(comm, ring) -> Vec<usize> {
        ring.post(comm, 8, 1);
        let mut u = vec![0; 2];
        recv!(comm, &mut u[..1], from = ring.left);
        recv!(comm, &mut u[1..], from = ring.left);
        let mut u = [u, vec![0]].concat();
        recv!(comm, &mut u[0], from = ring.left);
        recv!(comm, &mut u[2], from = ring.left);
        let inner = {
            let u = 3;
            u + 1
        };
        let mut gone = vec![0_usize; 2];
        recv!(comm, &mut gone[0], from = ring.left);
        recv!(comm, &mut gone[1], from = ring.left);
        if ring.rank == 0 {
            drop(gone);
        }
        let mut moved = vec![0; 2];
        recv!(comm, &mut moved[0], from = ring.left);
        recv!(comm, &mut moved[1], from = ring.left);
        let holder = (moved, inner);
        u.extend(holder.0);
        u
    }

    fn in_an_arm_a_closure_or_no_iteration(comm, ring) -> [usize; 4] {
        ring.post(comm, 3, 1);
        let mut u = [0; 4];
        if ring.rank == 0 {
            recv!(comm, &mut u[0], from = ring.left);
        } else if ring.rank == 1 {
            recv!(comm, &mut u[1], from = ring.left)
        } else {
            let mut lost = [0_usize; 2];
            recv!(comm, &mut lost[0], from = ring.left);
        }
        let mut fetch = |at: usize| recv!(comm, &mut u[at], from = ring.left);
        fetch(2);
        for at in 0..ring.rank / 9 {
            recv!(comm, &mut u[at], from = ring.left);
        }
        let flag = match ring.rank {
            9 => 0,
            _ => {
                recv!(comm, &mut u[3], from = ring.left);
                1
            }
        };
        u[0] += flag;
        u
    }

    fn initialised_on_one_path(comm, ring) -> usize {
        ring.post(comm, 2, 1);
        let mut u;
        if ring.rank < 9 {
            u = [0_usize; 2];
            recv!(comm, &mut u[0], from = ring.left);
            recv!(comm, &mut u[1], from = ring.left);
        }
        ring.rank
    }

    fn a_polled_loop_that_moves_and_breaks(comm, ring) -> (Vec<usize>, usize, usize) {
        ring.post(comm, 1, 1);
        let (mut x, mut kept, item, mut sum) = (0, Vec::new(), vec![4], 0);
        recv!(comm, &mut x, from = ring.left);
        for i in 0..100_000 {
            if i == 9000 {
                kept = item;
                break;
            }
        }
        macro_rules! stop_at {
            ($i:ident, $last:expr) => {
                if $i == $last {
                    break;
                }
            };
        }
        'rows: for i in (0..50_000).step_by(3) {
            for j in 0..4 {
                if j == 2 {
                    continue 'rows;
                }
                sum += i + j;
            }
        }
        let first = x;
        for i in 0..100_000 {
            stop_at!(i, 7000);
            sum += i;
        }
        (kept, sum, first)
    }

    fn any_order_with_an_exit_keeps_its_order(comm, ring) -> Vec<usize> {
        ring.post(comm, 1, 1);
        let (mut u, mut seen) = ([1; 8], Vec::new());
        recv!(comm, &mut u[..1], from = ring.left);
        for i in any_order(0..8) {
            if i == 5 {
                break;
            }
            seen.push(u[i]);
        }
        seen
    }

    fn a_loop_of_receives_that_is_left_early(comm, ring) -> Option<Vec<Vec<usize>>> {
        ring.post(comm, 6, 1);
        let mut u = vec![vec![0; 2]; 5];
        'all: for _ in 0..1 {
            let mut i = 0;
            while i < 5 {
                if i == 3 {
                    break 'all;
                }
                let row = Some(i).filter(|&i| i < 4)?;
                recv!(comm, &mut u[row][1], from = ring.left);
                recv!(comm, &mut u[i][0], from = ring.left);
                i += 1;
            }
        }
        Some(u)
    }

    fn code_that_cfg_removes(comm, ring) -> usize {
        ring.post(comm, 2, 1);
        let mut u = [0; 2];
        recv!(comm, &mut u[0], from = ring.left);
        #[cfg(any())]
        recv!(comm, &mut missing, from = ring.left);
        #[cfg(test)]
        recv!(comm, &mut u[1], from = ring.left);
        #[cfg(any())]
        for i in 0..9 {
            u[i] = missing;
        }
        u[0] + u[1]
    }
}
