//! Operators, iterators and destructors that are a user's code.

use std::ops::{Add, AddAssign, Index, IndexMut, Mul, Neg};

use mdmp::prelude::*;

/// A container whose subscripts wrap around.
struct Circle([usize; 4]);

impl Index<usize> for Circle {
    type Output = usize;
    fn index(&self, i: usize) -> &usize {
        &self.0[i % 4]
    }
}

impl IndexMut<usize> for Circle {
    fn index_mut(&mut self, i: usize) -> &mut usize {
        &mut self.0[i % 4]
    }
}

impl Add<usize> for Circle {
    type Output = Self;
    fn add(self, more: usize) -> Self {
        Self(self.0.map(|cell| cell + more))
    }
}

impl Neg for Circle {
    type Output = Self;
    fn neg(mut self) -> Self {
        self.0.reverse();
        self
    }
}

/// A stride whose products wrap around.
#[derive(Clone, Copy)]
struct Torus(usize);

impl Mul<Torus> for usize {
    type Output = usize;
    fn mul(self, torus: Torus) -> usize {
        self.rem_euclid(torus.0)
    }
}

/// Takes a message from the left whenever it is used.
#[derive(Clone, Copy)]
struct Feed<'a> {
    comm: &'a Comm,
    from: usize,
}

impl Feed<'_> {
    fn take(self) -> usize {
        let mut value = 0;
        recv!(self.comm, &mut value, from = self.from);
        value
    }
}

impl Add<usize> for Feed<'_> {
    type Output = usize;
    fn add(self, more: usize) -> usize {
        self.take() + more
    }
}

impl AddAssign<Feed<'_>> for usize {
    fn add_assign(&mut self, feed: Feed) {
        *self += feed.take();
    }
}

impl PartialEq<usize> for Feed<'_> {
    fn eq(&self, other: &usize) -> bool {
        self.take() == *other
    }
}

impl Index<usize> for Feed<'_> {
    type Output = usize;
    fn index(&self, i: usize) -> &usize {
        &[5, 6, 7][(self.take() + i) % 3]
    }
}

/// Gives so many messages.
struct Messages<'a>(Feed<'a>, usize);

impl Iterator for Messages<'_> {
    type Item = usize;
    fn next(&mut self) -> Option<usize> {
        self.1 = self.1.checked_sub(1)?;
        Some(self.0.take())
    }
}

/// Takes one message when a loop over it begins.
impl IntoIterator for Feed<'_> {
    type Item = usize;
    type IntoIter = std::ops::Range<usize>;
    fn into_iter(self) -> Self::IntoIter {
        0..self.take()
    }
}

/// Sends a number when it is dropped.
struct Farewell<'a>(&'a Comm, usize, usize);

impl Drop for Farewell<'_> {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            send!(self.0, &self.2, to = self.1);
        }
    }
}

/// Discards a message when it is dropped.
struct Discard<'a>(Feed<'a>);

impl Drop for Discard<'_> {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.0.take();
        }
    }
}

/// The next `count` messages from the left.
fn rest(comm: &Comm, ring: crate::Ring, count: usize) -> Vec<usize> {
    Messages(
        Feed {
            comm,
            from: ring.left,
        },
        count,
    )
    .collect()
}

same! {
    fn a_sum_is_a_container(comm, ring) -> usize {
        let old = Circle([0; 4]);
        let mut u = old + 1;
        ring.post(comm, 1, 1);
        recv!(comm, &mut u[1], from = ring.left);
        let wrapped = u[5];
        wrapped + 1
    }

    fn a_negation_is_a_container(comm, ring) -> usize {
        let (old, mut sum) = (Circle([1, 2, 3, 4]), 0);
        let mut u = -old;
        ring.post(comm, 1, 1);
        recv!(comm, &mut u[0], from = ring.left);
        for i in 1..9 {
            sum += u[i];
        }
        sum
    }

    fn a_product_in_an_index_wraps(comm, ring) -> usize {
        let (stride, mut u, mut sum) = (Torus(20), vec![0; 20], 0);
        ring.post(comm, 1, 1);
        recv!(comm, &mut u[0], from = ring.left);
        for i in 1..30_usize {
            sum += u[i * stride];
        }
        sum
    }

    fn a_sum_receives(comm, ring) -> [usize; 2] {
        ring.post(comm, 2, 1);
        let (feed, mut second, mut first) = (Feed { comm, from: ring.left }, 0, 0);
        for i in 0..1 {
            first = feed + i;
        }
        recv!(comm, &mut second, from = ring.left);
        [first, second]
    }

    fn an_assignment_receives(comm, ring) -> [usize; 2] {
        ring.post(comm, 4, 1);
        let (feed, mut sum, mut last) = (Feed { comm, from: ring.left }, 0_usize, 0);
        for _ in 0..3 {
            sum += feed;
        }
        recv!(comm, &mut last, from = ring.left);
        [sum, last]
    }

    fn a_comparison_receives(comm, ring) -> Vec<usize> {
        ring.post(comm, 3, 1);
        let (feed, mut got) = (Feed { comm, from: ring.left }, 0);
        let work = ring.rank.pow(2);
        if feed != 0 {
            recv!(comm, &mut got, from = ring.left);
        }
        [vec![work, got], rest(comm, ring, 1)].concat()
    }

    fn a_subscript_receives(comm, ring) -> [usize; 2] {
        ring.post(comm, 4, 1);
        let (feed, mut sum, mut last) = (Feed { comm, from: ring.left }, 0, 0);
        for i in 0..3 {
            sum += feed[i];
        }
        recv!(comm, &mut last, from = ring.left);
        [sum, last]
    }

    fn an_iterator_receives_before_a_receive(comm, ring) -> [usize; 2] {
        ring.post(comm, 4, 1);
        let (messages, mut sum, mut last) = (Messages(Feed { comm, from: ring.left }, 3), 0, 0);
        for message in messages {
            sum += message;
        }
        recv!(comm, &mut last, from = ring.left);
        [sum, last]
    }

    fn an_enumerated_iterator_receives_in_a_window(comm, ring) -> Vec<usize> {
        ring.post(comm, 5, 1);
        let (messages, mut u) = (Messages(Feed { comm, from: ring.left }, 9), vec![0; 5]);
        recv!(comm, &mut u[3], from = ring.left);
        for (i, message) in messages.enumerate().skip(1).take(3) {
            u[i] += message;
        }
        u
    }

    fn a_loop_receives_as_it_begins(comm, ring) -> [usize; 2] {
        ring.post(comm, 2, 1);
        let (feed, mut sum, mut last) = (Feed { comm, from: ring.left }, 0, 0);
        for i in feed {
            sum += i;
        }
        recv!(comm, &mut last, from = ring.left);
        [sum, last]
    }

    fn a_guard_sends_at_the_end_of_a_block(comm, ring) -> Vec<usize> {
        let (guard, mut sum) = (Farewell(comm, ring.right, 7), 0);
        {
            let _moved = guard;
            for i in 0..50 {
                sum += i;
            }
        }
        send!(comm, &ring.rank, to = ring.right);
        [vec![sum], rest(comm, ring, 2)].concat()
    }

    fn a_guard_sends_when_it_is_replaced(comm, ring) -> Vec<usize> {
        let (mut guards, mut sum) = ([Some(Farewell(comm, ring.right, 7))], 0);
        for i in 0..1 {
            guards[i] = None;
            sum += i;
        }
        send!(comm, &ring.rank, to = ring.right);
        [vec![sum], rest(comm, ring, 2)].concat()
    }

    fn a_guard_receives_at_the_end_of_an_iteration(comm, ring) -> [usize; 2] {
        ring.post(comm, 3, 1);
        let feed = Feed { comm, from: ring.left };
        let (guards, mut count, mut last) = ([Discard(feed), Discard(feed)], 0, 0);
        for _guard in guards {
            count += 1;
        }
        recv!(comm, &mut last, from = ring.left);
        [count, last]
    }

    fn a_guard_in_an_arm_sends_after_the_arm(comm, ring) -> Vec<usize> {
        let work = ring.rank.pow(2);
        if ring.rank < 9 {
            let _guard = Farewell(comm, ring.right, 7);
            send!(comm, &ring.rank, to = ring.right);
        }
        send!(comm, &ring.left, to = ring.right);
        [vec![work], rest(comm, ring, 3)].concat()
    }
}
