//! Results of operators that hold a borrow, as a number never does.

use std::ops::{Add, Mul, Not};

use mdmp::prelude::*;

struct Field(Vec<usize>);

/// A product that is computed when it is read.
struct Scaled<'a>(&'a [usize], usize);

impl<'a> Mul<usize> for &'a Field {
    type Output = Scaled<'a>;
    fn mul(self, by: usize) -> Scaled<'a> {
        Scaled(&self.0, by)
    }
}

impl Scaled<'_> {
    fn total(&self) -> usize {
        self.0.iter().sum::<usize>() * self.1
    }
}

/// The cells from an offset on, as with a pointer.
impl<'a> Add<usize> for &'a mut Field {
    type Output = &'a mut [usize];
    fn add(self, offset: usize) -> &'a mut [usize] {
        &mut self.0[offset..]
    }
}

impl<'a> Not for &'a mut Field {
    type Output = &'a mut Vec<usize>;
    fn not(self) -> &'a mut Vec<usize> {
        &mut self.0
    }
}

same! {
    fn a_product_borrows_what_is_then_received(comm, ring) -> [usize; 2] {
        let mut field = Field(vec![1; 4]);
        ring.post(comm, 1, 4);
        let shared = &field;
        let scaled = shared * 3;
        let before = scaled.total();
        recv!(comm, &mut field.0, from = ring.left);
        [before, field.0[0]]
    }

    fn a_receive_goes_through_a_sum(comm, ring) -> usize {
        let mut field = Field(vec![1; 4]);
        ring.post(comm, 1, 2);
        let whole = &mut field;
        let tail = whole + 2;
        recv!(comm, tail, from = ring.left);
        let sum = field.0.iter().sum::<usize>();
        sum + 1
    }

    fn a_write_goes_through_a_unary_operator(comm, ring) -> Vec<usize> {
        let (mut field, mut got) = (Field(vec![1; 4]), vec![0; 4]);
        let whole = &mut field;
        let cells = !whole;
        cells.fill(ring.rank);
        send!(comm, &field.0, to = ring.right);
        recv!(comm, &mut got, from = ring.left);
        got
    }
}
