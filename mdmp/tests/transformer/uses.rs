//! A buffer that is read in an unusual place is waited for.

use mdmp::prelude::*;

macro_rules! first_of {
    ($buffer:ident) => {
        $buffer[0]
    };
}

same! {
    fn in_a_format_string(comm, ring) -> (String, String) {
        ring.post(comm, 4, 1);
        let (mut u, mut width, mut other) = ([0_usize; 2], 0, 0_usize);
        recv!(comm, &mut u[..1], from = ring.left);
        recv!(comm, &mut u[1..], from = ring.left);
        recv!(comm, &mut width, from = ring.left);
        recv!(comm, &mut other, from = ring.left);
        let first = format!("{{{u:?}}}");
        (first, format!("{0:0width$} {x}", 1, x = other))
    }

    fn in_a_closure(comm, ring) -> (usize, usize) {
        ring.post(comm, 2, 1);
        let mut u = [0; 3];
        recv!(comm, &mut u[..1], from = ring.left);
        recv!(comm, &mut u[2..], from = ring.left);
        let middle = || u[1];
        let sum = move || u.iter().sum();
        (middle(), sum())
    }

    fn in_a_guard_a_let_else_and_a_while(comm, ring) -> (bool, usize, usize) {
        ring.post(comm, 3, 1);
        let (mut a, mut b, mut c) = (0_usize, [0], 0);
        recv!(comm, &mut a, from = ring.left);
        recv!(comm, &mut b, from = ring.left);
        recv!(comm, &mut c, from = ring.left);
        let is_large = match ring.rank {
            0 => false,
            _ if a > 5 => true,
            _ => false,
        };
        let [b @ 1..=9999] = b else { return (is_large, 0, 0) };
        let mut steps = 0;
        while steps < c {
            steps += 1;
        }
        (is_large, b, steps)
    }

    fn in_a_macro_of_the_users(comm, ring) -> usize {
        ring.post(comm, 4, 1);
        let mut u = [0; 2];
        macro_rules! unseen {
            () => {
                u[1]
            };
        }
        recv!(comm, &mut u[..1], from = ring.left);
        recv!(comm, &mut u[1..], from = ring.left);
        let first = first_of!(u);
        recv!(comm, &mut u[..1], from = ring.left);
        recv!(comm, &mut u[1..], from = ring.left);
        first + unseen!()
    }

    fn in_the_subscript_of_another(comm, ring) -> [usize; 40] {
        send!(comm, &(ring.rank + 20), to = ring.right);
        ring.post(comm, 1, 1);
        let mut u = [0; 40];
        recv!(comm, &mut u[0], from = ring.left);
        let at = u[0];
        recv!(comm, &mut u[at], from = ring.left);
        u
    }

    fn by_a_method_that_is_named_like_a_length(comm, ring) -> usize {
        #[derive(Clone, Copy, mdmp::Element)]
        struct Segment(usize, usize);
        impl Segment {
            fn len(self) -> usize {
                self.1 - self.0
            }
        }
        send!(comm, &Segment(1, ring.rank + 5), to = ring.right);
        let mut segments = [Segment(0, 0); 2];
        recv!(comm, &mut segments[1], from = ring.left);
        let count = segments.len();
        let len = segments[1].len();
        count + len
    }

    fn through_an_index_of_the_containers_own(comm, ring) -> Vec<usize> {
        struct Mirror([usize; 4]);
        impl std::ops::Index<isize> for Mirror {
            type Output = usize;
            fn index(&self, at: isize) -> &usize {
                &self.0[at.unsigned_abs()]
            }
        }
        impl std::ops::IndexMut<isize> for Mirror {
            fn index_mut(&mut self, at: isize) -> &mut usize {
                &mut self.0[at.unsigned_abs()]
            }
        }
        ring.post(comm, 2, 1);
        let (mut u, mut seen) = (Mirror([0; 4]), vec![0; 3]);
        recv!(comm, &mut u[2], from = ring.left);
        recv!(comm, &mut u[3], from = ring.left);
        for i in -3..0 {
            seen.push(u[i]);
        }
        seen
    }

    fn at_an_index_that_the_loop_changes_casts_or_wraps(comm, ring) -> Vec<usize> {
        ring.post(comm, 4, 1);
        let (mut u, mut seen, mut step) = ([1; 8], Vec::new(), 0);
        recv!(comm, &mut u[6], from = ring.left);
        for i in 0..3 {
            step += 1;
            seen.push(u[i * step]);
        }
        recv!(comm, &mut u[1], from = ring.left);
        for i in 255..259_usize {
            seen.push(u[i as u8 as usize % 8]);
        }
        recv!(comm, &mut u[0], from = ring.left);
        for i in 4..8 {
            seen.push(u[(i + 2) % 8]);
        }
        recv!(comm, &mut u[7], from = ring.left);
        for i in 0..4 {
            let before = if i == 0 { 7 } else { i - 1 };
            seen.push(u[before]);
        }
        seen
    }

    fn through_a_range_that_is_a_variable(comm, ring) -> Vec<usize> {
        ring.post(comm, 1, 1);
        let (mut u, rows) = (vec![vec![0; 2]; 4], 1..4);
        recv!(comm, &mut u[2][0], from = ring.left);
        let row: Vec<usize> = u[rows][1].clone();
        row
    }
}
