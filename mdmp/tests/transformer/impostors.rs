//! A user's function that has the name of one that the attribute looks for.

use mdmp::prelude::*;

same! {
    fn any_order_is_a_function_that_reverses(comm, ring) -> Vec<usize> {
        fn any_order(range: std::ops::Range<usize>) -> impl Iterator<Item = usize> {
            range.rev()
        }
        let (mut u, mut seen) = (vec![1; 9], Vec::new());
        ring.post(comm, 1, 1);
        recv!(comm, &mut u[8], from = ring.left);
        for i in any_order(0..9) {
            seen.push(u[i] + i);
        }
        seen
    }
}
