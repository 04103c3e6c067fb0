//! Code that needs only the length of a vector that a long receive is filling. Such a vector is
//! taken out of its place meanwhile, so its length is not free to read.

use mdmp::prelude::*;

/// Long enough for a receive to take the vector.
const N: usize = 200;

/// Named like a communicator's and an array's, but they read cells.
trait Measured {
    fn size(&self) -> usize;
    fn ncols(&self) -> usize;
}

impl Measured for Vec<Vec<usize>> {
    fn size(&self) -> usize {
        self[0][0]
    }
    fn ncols(&self) -> usize {
        self[0].len()
    }
}

same! {
    fn a_size_of_the_programs_own(comm, ring) -> (usize, usize) {
        let mut u = vec![vec![1usize; N]; 4];
        ring.post_late(comm, 1, N);
        recv!(comm, &mut u[0], from = ring.left);
        let size = u.size();
        (size, u[0][1])
    }

    fn columns_of_the_programs_own(comm, ring) -> (usize, usize) {
        let mut u = vec![vec![1usize; N]; 4];
        ring.post_late(comm, 1, N);
        recv!(comm, &mut u[0], from = ring.left);
        let columns = u.ncols();
        (columns, u[0][1])
    }

    fn a_slice_of_a_row_is_measured(comm, ring) -> Vec<usize> {
        let (mut u, mut lengths) = (vec![vec![1usize; N]; 4], vec![0; 4]);
        ring.post_late(comm, 1, N);
        recv!(comm, &mut u[3], from = ring.left);
        for i in 0..4 {
            let row = &u[i][..];
            lengths[i] = row.len();
        }
        lengths
    }

    fn a_view_of_a_row_is_made_and_not_read(comm, ring) -> Vec<usize> {
        let (mut u, mut v) = (vec![vec![1usize; N]; 4], vec![0; 4 * N]);
        ring.post_late(comm, 1, N);
        recv!(comm, &mut u[3], from = ring.left);
        for i in 0..3 {
            let below = &u[i + 1][1..N - 1];
            for j in 0..N - 2 {
                if i < 2 {
                    v[i * N + j] = below[j];
                }
            }
        }
        v
    }

    fn the_items_of_a_row_are_counted(comm, ring) -> Vec<usize> {
        let (mut u, mut v) = (vec![vec![1usize; N]; 4], vec![0; 4 * N]);
        ring.post_late(comm, 1, N);
        recv!(comm, &mut u[3], from = ring.left);
        for i in 0..4 {
            for (j, cell) in u[i].iter().enumerate() {
                v[i * N + j] = if i < 3 { *cell } else { 7 };
            }
        }
        v
    }

    fn the_next_step_measures_a_row(comm, ring) -> Vec<usize> {
        let (mut u, mut v) = (vec![vec![ring.rank; N]; 3], vec![0; 3]);
        for step in 0..3 {
            for i in 1..3 {
                let above = &u[i - 1][..];
                v[i] += above.len() + step;
            }
            send!(comm, &u[2], to = ring.right);
            recv!(comm, &mut u[0], from = ring.left);
        }
        v
    }

    fn an_inbox_is_measured_before_it_is_unpacked(comm, ring) -> Vec<usize> {
        let mut inbox = vec![vec![0usize; N]; 2];
        let (mut u, mut v) = (vec![1usize; 4 * N], vec![0; 4 * N]);
        ring.post_late(comm, 2, N);
        for d in 0..2 {
            recv!(comm, &mut inbox[d], from = ring.left);
        }
        let width = inbox[0].len();
        for j in 0..N {
            u[j] = inbox[0][j];
        }
        for k in any_order(N..4 * N) {
            v[k] = u[k - N] + width;
        }
        v
    }

    fn a_resized_inbox_is_measured_before_it_is_unpacked(comm, ring) -> Vec<usize> {
        let (mut u, mut v, mut inbox) = (vec![1usize; 64], vec![0; 64], Vec::<usize>::new());
        ring.post_late(comm, 1, 8);
        recv!(comm, &mut inbox, from = ring.left, resize);
        let count = inbox.len();
        for j in 0..8 {
            u[j] = inbox[j];
        }
        for k in any_order(8..64) {
            v[k] = u[k - 8] + count;
        }
        v
    }

    fn a_subscript_measures_a_vector_whose_type_is_not_yet_known(comm, ring) -> Vec<usize> {
        let (mut u, mut v, mut found) = (vec![1usize; 9], vec![0; 8], Vec::new());
        ring.post_late(comm, 1, 1);
        recv!(comm, &mut u[8..], from = ring.left);
        for i in 0..8 {
            v[i] += u[i + 1 + found.len()];
        }
        found.push(ring);
        v
    }
}
