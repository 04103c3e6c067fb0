//! Several requests that are started and completed together.

use std::fmt;

use super::Persistent;
use super::request::Reusable;

/// A [`Persistent`] request of any element type. To mix types in a set, use `&mut dyn AnyRequest`.
#[expect(private_bounds, reason = "it seals the trait")]
pub trait AnyRequest: Untyped {}

trait Untyped {
    fn request(&self) -> &Reusable;
    fn request_mut(&mut self) -> &mut Reusable;
}

impl<T> AnyRequest for Persistent<T> {}
impl<T> Untyped for Persistent<T> {
    fn request(&self) -> &Reusable {
        &self.request
    }

    fn request_mut(&mut self) -> &mut Reusable {
        &mut self.request
    }
}

/// Starts the requests in order. Their small messages to one peer travel as one.
///
/// ```
/// use mdmp::persistent::{AnyRequest, start_all};
/// use mdmp::{Hints, op::Max};
///
/// mdmp::run_threads(2, |comm| {
///     let mut error = comm.allreduce_init::<f64>(1, Max, &Hints::new()).unwrap();
///     let mut ranks = comm.allgather_init::<usize>(1, &Hints::new()).unwrap();
///     ranks.input_mut()[0] = comm.rank();
///     start_all([&mut error as &mut dyn AnyRequest, &mut ranks]).wait_all();
///     assert_eq!(ranks.output(), [0, 1]);
/// });
/// ```
#[track_caller]
pub fn start_all<'a, R: AnyRequest + ?Sized>(
    requests: impl IntoIterator<Item = &'a mut R>,
) -> ActiveSet<'a, R> {
    // Collected first: the iterator is the user's code, which must not run before the flush.
    let mut set = ActiveSet {
        requests: requests.into_iter().map(Some).collect(),
        next: 0,
    };
    for request in set.requests.iter_mut().flatten() {
        request.request_mut().start(true);
    }
    mdmp_engine::flush();
    set
}

/// Requests that are active, numbered in the order of their starts. Dropping it waits for them.
#[must_use = "dropping active requests waits for them"]
pub struct ActiveSet<'a, R: AnyRequest + ?Sized> {
    /// `None` for one that has been handed back.
    requests: Vec<Option<&'a mut R>>,
    /// The number after the one that was handed back last.
    next: usize,
}

impl<'a, R: AnyRequest + ?Sized> ActiveSet<'a, R> {
    /// Starts one more request, and returns its number: the lowest that is not in use.
    #[track_caller]
    pub fn start(&mut self, request: &'a mut R) -> usize {
        request.request_mut().start(false);
        let free = self.requests.iter().position(Option::is_none);
        let index = free.unwrap_or_else(|| {
            self.requests.push(None);
            self.requests.len() - 1
        });
        self.requests[index] = Some(request);
        index
    }

    /// Whether every request has been handed back.
    #[must_use]
    pub fn is_empty(&self) -> bool {
        self.active().next().is_none()
    }

    /// Advances this rank's transfers, and says whether `wait_all` would return at once.
    #[must_use]
    #[track_caller]
    pub fn test_all(&self) -> bool {
        self.poll();
        self.active().all(|(_, request)| request.is_done())
    }

    /// Waits for every request. Each can then be read and started again.
    #[track_caller]
    pub fn wait_all(self) {
        for (_, request) in self.active() {
            request.settle();
        }
    }

    /// [Cancels](super::Active::cancel) every receive that no message has matched. Waits for the other requests, and hands
    /// them back with their numbers.
    #[must_use = "messages may have come first"]
    #[track_caller]
    pub fn cancel_all(mut self) -> Vec<(usize, &'a mut R)> {
        let numbered = std::mem::take(&mut self.requests).into_iter().enumerate();
        let mut rest = Vec::from_iter(numbered.filter_map(|(index, it)| Some((index, it?))));
        rest.retain(|(_, it)| !it.request().cancel());
        for (_, it) in &rest {
            it.request().settle();
        }
        rest
    }

    /// Advances this rank's transfers, and hands back a complete request with its number, if there
    /// is one. Of several, it takes each in turn, so that none starves.
    #[track_caller]
    pub fn test_any(&mut self) -> Option<(usize, &'a mut R)> {
        self.poll();
        self.take_complete()
    }

    fn take_complete(&mut self) -> Option<(usize, &'a mut R)> {
        let later = self.active().skip_while(|it| it.0 < self.next);
        let earlier = self.active().take_while(|it| it.0 < self.next);
        let (index, request) = later.chain(earlier).find(|it| it.1.is_done())?;
        request.settle();
        self.next = index + 1;
        Some((index, self.requests[index].take()?))
    }

    /// Waits until a request is complete, and hands it back with its number. Returns `None` once the
    /// set is empty.
    #[track_caller]
    pub fn wait_any(&mut self) -> Option<(usize, &'a mut R)> {
        loop {
            if let Some(complete) = self.test_any() {
                return Some(complete);
            }
            let (_, first) = self.active().next()?;
            let engine = first.comm.engine();
            let requests = || self.active().map(|(_, request)| request);
            if requests().all(|it| std::ptr::eq(it.comm.engine(), engine)) {
                let started: Vec<_> = requests().map(Reusable::started).collect();
                engine.wait_for_any(&Vec::from_iter(started.iter().filter_map(|it| it.as_ref())));
            } else {
                // Communicators that wrap different ones of MPI's have an engine each.
                std::thread::yield_now();
            }
        }
    }

    /// Waits until a request is complete, and hands back all that are, with their numbers. The result is
    /// empty only if the set is.
    #[track_caller]
    pub fn wait_some(&mut self) -> Vec<(usize, &'a mut R)> {
        let mut complete = Vec::from_iter(self.wait_any());
        complete.extend(std::iter::from_fn(|| self.take_complete()));
        complete
    }

    fn active(&self) -> impl Iterator<Item = (usize, &Reusable)> {
        let numbered = self.requests.iter().enumerate();
        numbered.filter_map(|(index, request)| Some((index, request.as_deref()?.request())))
    }

    /// A look at one engine serves the rank's others too.
    #[track_caller]
    fn poll(&self) {
        if let Some((_, request)) = self.active().next() {
            request.comm.engine().poll();
        }
    }
}

impl<R: AnyRequest + ?Sized> Drop for ActiveSet<'_, R> {
    fn drop(&mut self) {
        for (_, request) in self.active() {
            request.release();
        }
    }
}

impl<R: AnyRequest + ?Sized> fmt::Debug for ActiveSet<'_, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let labels = self.active().map(|(nth, it)| (nth, it.label.to_string()));
        f.debug_map().entries(labels).finish()
    }
}
