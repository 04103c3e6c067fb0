//! The inspector-executor plan.

use std::ops::Range;
use std::rc::Rc;

use mdmp_engine::Label;

use super::buffers::Required;
use super::leg::Leg;
use super::owners;
use super::route::Route;
use crate::comm::{Channel, Comm, Facts};
use crate::element::Element;
use crate::error::Result;

/// Fetches elements of a distributed vector by their global indices.
///
/// Each rank owns one range of the vector, and names the indices of which it needs *ghosts*, or
/// copies. An exchange fills them in the order named:
///
/// - `exchange!(ghosts, &x, &mut x_ghost)` with the owned part and the ghosts apart;
/// - `exchange!(ghosts, &mut x)` with the ghosts stored after the owned part.
///
/// [`start`](Self::start) and `finish` take either form.
///
/// ```
/// use mdmp::Ghosts;
/// use mdmp::prelude::*;
///
/// mdmp::run_threads(2, |comm| {
///     // The vector is [0, 10, 20, 30], and each rank owns half.
///     let owned = 2 * comm.rank()..2 * comm.rank() + 2;
///     let x: Vec<usize> = owned.clone().map(|index| 10 * index).collect();
///     let ghosts = Ghosts::<usize>::new(comm, owned, &[3, 1]).unwrap();
///     let mut copies = [0; 2];
///     exchange!(ghosts, &x, &mut copies);
///     assert_eq!(copies, [30, 10]);
/// });
/// ```
pub struct Ghosts<T> {
    route: Rc<Route<T>>,
}

impl<T: Element> Ghosts<T> {
    /// Finds who owns each needed index. Every rank must call it.
    ///
    /// `needed` may be in any order, and may hold repeats, which travel once, and indices that this
    /// rank owns. The ranks' ranges may be in any order, and empty.
    ///
    /// # Errors
    ///
    /// On every rank, if the ranges overlap or do not cover `0..total`, if a needed index has no
    /// owner, or if the ranks disagree on `T`.
    #[track_caller]
    pub fn new(comm: &Comm, owned: Range<usize>, needed: &[usize]) -> Result<Self> {
        let channel = Channel::open(comm, Label::here("Ghosts::new"));
        channel.agree(&Facts::of_type::<T>(), Ok(()))?;
        let mut slots: Vec<usize> = (0..needed.len()).collect();
        slots.sort_by_key(|&slot| needed[slot]);
        let mut sorted: Vec<usize> = slots.iter().map(|&slot| needed[slot]).collect();
        sorted.dedup();

        let (mut receives, mut wishes, mut rest) = (Vec::new(), Vec::new(), &slots[..]);
        for (range, owner) in owners::find(&channel, &owned, &sorted)? {
            let theirs;
            (theirs, rest) = rest.split_at(rest.partition_point(|&slot| needed[slot] < range.end));
            if theirs.is_empty() {
                continue;
            }
            let indices = || theirs.chunk_by(|&a, &b| needed[a] == needed[b]);
            let repeats = indices()
                .enumerate()
                .flat_map(|(position, slots)| slots[1..].iter().map(move |&slot| (position, slot)));
            let mut leg = Leg::of_indices(owner, indices().map(|slots| slots[0]));
            leg.repeats = repeats.collect();
            receives.push(leg);
            let wish = indices().map(|slots| needed[slots[0]] - range.start);
            wishes.push((owner, wish.collect()));
        }
        let wanted = channel.swap_lists::<usize>(&wishes).into_iter();
        let sends = wanted.map(|(peer, indices)| Leg::of_indices(peer, indices));
        let both = Required::Exactly(owned.len().saturating_add(needed.len()));
        let required = [owned.len(), needed.len()].map(Required::Exactly);
        let route = Route::new(channel, [sends.collect(), receives], required);
        let route = Rc::new(route.with_joint(both, owned.len()));
        Ok(Self { route })
    }

    /// The same plan for fields on a GPU. Every rank must call it. See [`device`](crate::device).
    ///
    /// # Errors
    /// The same on every rank, if the ranks disagree on the transport, or if it cannot be had.
    #[cfg(feature = "device")]
    #[track_caller]
    pub fn on(&self, device: &crate::device::Device) -> Result<Self> {
        self.route.on(device).map(|route| Self { route })
    }
}

crate::plan!(Ghosts);
