//! The kinds of function that the attribute goes on, and the names around them.

use std::fmt::Debug;

use mdmp::prelude::*;

use crate::Ring;

/// Attributes above and below, generics and lifetimes.
#[inline(never)]
#[mdmp::distributed]
#[must_use = "it yields what arrived"]
fn shift<'a, T, const N: usize>(
    comm: &Comm,
    ours: &[T; N],
    theirs: &'a mut [T; N],
) -> impl Iterator<Item = &'a T> + use<'a, T, N>
where
    T: mdmp::Element + Debug,
{
    let Ring { left, right, .. } = Ring::new(comm);
    send!(comm, ours, to = right);
    recv!(comm, theirs, from = left);
    theirs.iter()
}

#[derive(Clone, Copy, Debug, PartialEq, mdmp::Element)]
#[repr(C, packed)]
struct Packed<T> {
    flag: bool,
    value: T,
}

#[mdmp::test(ranks = [1, 3])]
fn generic_functions_and_elements(comm: &Comm) {
    let element = |rank: usize| Packed {
        flag: rank == 1,
        value: rank as f64,
    };
    let mut theirs = [element(9)];
    assert!(shift(comm, &[element(comm.rank())], &mut theirs).eq(&[element(Ring::new(comm).left)]));
}

#[mdmp::distributed]
mod counter {
    use mdmp::prelude::*;

    pub struct Counter(pub usize);

    pub trait Total {
        fn own(&self) -> usize;

        fn total(&self, comm: &Comm) -> usize {
            let mut total = self.own();
            allreduce!(comm, &mut total, op = Sum);
            total
        }
    }

    impl Total for Counter {
        fn own(&self) -> usize {
            self.0
        }
    }

    impl Counter {
        pub const fn doubled(&self) -> usize {
            let (mut sum, mut i) = (0, 0);
            while i < self.0 {
                (sum, i) = (sum + 2, i + 1);
            }
            sum
        }

        pub fn by_value(mut self, comm: &Comm) -> Self {
            allreduce!(comm, &mut self.0, op = Max);
            self
        }

        #[mdmp::distributed(off)]
        pub fn boxed(mut self: Box<Self>, comm: &Comm) -> Box<Self> {
            bcast!(comm, &mut self.0, root = 0);
            self
        }
    }
}

#[mdmp::test(ranks = [3])]
fn a_module_with_every_kind_of_receiver(comm: &Comm) {
    use counter::{Counter, Total};
    let counter = || Counter(comm.rank() + 1);
    assert_eq!(counter().total(comm), 6);
    assert_eq!(counter().by_value(comm).doubled(), 6);
    assert_eq!(Box::new(counter()).boxed(comm).0, 1);
}

macro_rules! make {
    ($name:ident, $buffer:ident, $at:expr, $then:block) => {
        #[mdmp::distributed]
        fn $name(comm: &Comm, left: usize) -> usize {
            let mut $buffer = [0; 7];
            recv!(comm, &mut $buffer[$at * 2], from = left);
            recv!(comm, &mut $buffer[0], from = left);
            $then
            let seen = {
                // Not the same variable, even if it has the same name.
                let u = [1; 7];
                u[0] + $buffer[6]
            };
            seen * $at
        }
    };
}
make!(made_by_a_macro, u, 1 + 2, { std::hint::black_box(()) });

#[mdmp::test(ranks = [1])]
fn a_function_that_a_macro_makes(comm: &Comm) {
    Ring::new(comm).post(comm, 2, 1);
    assert_eq!(made_by_a_macro(comm, 0), 33);
}

mod namesakes {
    use mdmp::Comm;

    macro_rules! send {
        ($queue:expr, $value:expr) => {
            $queue.push($value)
        };
    }

    #[mdmp::distributed]
    fn run(comm: &Comm) -> Vec<usize> {
        let (mut queue, mut u) = (Vec::new(), [0; 3]);
        let (__call, __at, __u_recv, __strips) = (1, 2, 3, 4);
        mdmp::send!(comm, &[__call, __at], to = 0);
        mdmp::recv!(comm, &mut u[__call..__u_recv], from = 0);
        for i in 0..__u_recv {
            queue.push(u[i] + __strips);
        }
        send!(queue, u[1]);
        queue
    }

    #[mdmp::test(ranks = [1])]
    fn the_users_own_names_are_left_alone(comm: &Comm) -> Result<(), String> {
        assert_eq!(run(comm), [4, 5, 6, 1]);
        Ok(())
    }
}
