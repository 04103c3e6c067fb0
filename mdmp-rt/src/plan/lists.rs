//! A [`Pattern`] from the lists of elements that each rank sends.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use mdmp_engine::Label;

use super::buffers::Required;
use super::leg::Leg;
use super::pattern::{Parts, Pattern};
use super::route::Route;
use crate::comm::{Channel, Comm, Facts};
use crate::element::Element;
use crate::error::Result;

impl<T: Element> Pattern<T> {
    /// Sends the elements at each list of indices to that list's peer. Every rank must call it.
    ///
    /// A rank need not know who sends to it, or how much. What it gets lies side by side, in the order of
    /// the senders' ranks and then of their lists; [`received`](Self::received) says where. In one buffer that is
    /// from `first` on, and in a destination of its own from 0. A peer may have several lists, and may be this
    /// rank.
    ///
    /// ```
    /// use mdmp::Pattern;
    /// use mdmp::prelude::*;
    ///
    /// mdmp::run_threads(2, |comm| {
    ///     let mut x = [vec![1.0, 2.0, 3.0], vec![4.0, 5.0]][comm.rank()].clone();
    ///     let border = [vec![0, 2], vec![1]][comm.rank()].clone();
    ///     let swap = Pattern::<f64>::from_lists(comm, [(1 - comm.rank(), border)], x.len()).unwrap();
    ///     x.resize(swap.received_end(), 0.0);
    ///     exchange!(swap.mapped(|_, x| x + 10.0), &mut x);
    ///     assert_eq!(x, [vec![1.0, 2.0, 3.0, 15.0], vec![4.0, 5.0, 11.0, 13.0]][comm.rank()]);
    /// });
    /// ```
    ///
    /// # Errors
    ///
    /// On every rank, if a peer does not exist, an index is negative or too large for any buffer, or the ranks
    /// disagree on `T`.
    #[track_caller]
    pub fn from_lists<I, L>(
        comm: &Comm,
        lists: impl IntoIterator<Item = (usize, L)>,
        first: usize,
    ) -> Result<Self>
    where
        I: TryInto<usize> + Copy + std::fmt::Display,
        L: AsRef<[I]>,
    {
        let channel = Channel::open(comm, Label::here("Pattern::from_lists"));
        let (rank, size) = (comm.rank(), comm.size());
        let most = isize::MAX.cast_unsigned() / size_of::<T>().max(1) / 2;
        let (mut indices, mut parts) = (BTreeMap::<usize, Vec<usize>>::new(), Parts::new());
        let read = |(nth, (peer, list)): (usize, (usize, L))| {
            let list = list.as_ref();
            if peer >= size {
                return Err(format!(
                    "rank {rank}'s list {nth} is for rank {peer}, but the communicator has only {size} ranks."
                ));
            }
            parts.entry(peer).or_default().push((nth, list.len()));
            let theirs = indices.entry(peer).or_default();
            list.iter().try_for_each(|&index| {
                let known = index.try_into().ok().filter(|&it| it < most);
                theirs.push(known.ok_or_else(|| {
                    format!("rank {rank}'s list {nth} has the index {index}, which no buffer has.")
                })?);
                Ok(())
            })
        };
        let mut checked = lists.into_iter().enumerate().try_for_each(read);
        if checked.is_ok() && first >= most {
            checked = Err(format!(
                "rank {rank} receives from index {first} on, which no buffer has."
            ));
        }
        channel.agree(&Facts::of_type::<T>(), checked)?;

        let mut end = 0;
        let counts = channel.deliver(indices.iter().map(|(&peer, indices)| (peer, indices.len())));
        let receives = counts.into_iter().map(|(peer, count)| {
            end += count;
            Leg::of_ranges(peer, Some(end - count..end))
        });
        let receives = receives.collect();
        let read = indices.values().flatten().max().map_or(0, |last| last + 1);
        let required = [Required::AtLeast(read), Required::Exactly(end)];
        let sends = (indices.into_iter()).map(|(peer, indices)| Leg::of_indices(peer, indices));
        let route = Route::new(channel, [sends.collect(), receives], required);
        Ok(Self {
            route: Rc::new(route.with_joint(Required::AtLeast(read.max(first + end)), first)),
            parts: Rc::new(parts),
        })
    }

    /// Each rank that sends to this one, in order, with the smallest range of a joint buffer that holds what it
    /// sends.
    pub fn received(&self) -> impl Iterator<Item = (usize, Range<usize>)> {
        let first = self.route.joint_offset();
        self.route.receives.iter().map(move |leg| {
            let Range { start, end } = leg.span();
            (leg.peer, first + start..first + end)
        })
    }

    /// Where the last of those ranges ends, or where the first would begin.
    #[must_use]
    pub fn received_end(&self) -> usize {
        let ends = self.received().map(|(_, range)| range.end);
        ends.max().unwrap_or(self.route.joint_offset())
    }

    /// The same plan, but each value passes through `map` as it is sent, say to shift a position across a
    /// periodic wall. `map` also gets the number of the value's list, or range to send, from 0.
    ///
    /// It takes no communication, and other ranks need no map. A reverse exchange does not use it. The two plans
    /// count as one where the order of exchanges matters. On a GPU, the values go to the host and back for it.
    #[must_use]
    pub fn mapped(&self, map: impl Fn(usize, T) -> T + 'static) -> Self {
        let (parts, earlier) = (Rc::clone(&self.parts), self.route.map.clone());
        let each = move |peer: usize, mut values: &mut [T]| {
            earlier.iter().for_each(|earlier| earlier(peer, values));
            for &(nth, len) in &parts[&peer] {
                let part = values.split_off_mut(..len).expect("it is their sum");
                part.iter_mut().for_each(|value| *value = map(nth, *value));
            }
        };
        Self {
            route: Rc::new(Route::of(self.route.raw.clone(), Some(Rc::new(each)))),
            parts: Rc::clone(&self.parts),
        }
    }
}
