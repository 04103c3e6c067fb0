//! Lets other threads share a struct that holds a communicator.

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::thread::{self, ThreadId};

/// A field that only its own thread may use, so that other threads, such as rayon's, can share the rest of its struct.
///
/// Wrap a [`Comm`](crate::Comm), a plan or a heap in it. It derefs to that, so directives and calls stay as they are.
///
/// ```
/// use mdmp::Confined;
/// use mdmp::prelude::*;
///
/// struct Sim<'a> {
///     comm: Confined<&'a Comm>,
///     u: Vec<f64>,
/// }
///
/// mdmp::run_threads(2, |comm| {
///     let sim = Sim { comm: Confined::new(comm), u: vec![1.5] };
///     let mut sum = std::thread::scope(|scope| scope.spawn(|| (&sim).u[0]).join().unwrap());
///     allreduce!(sim.comm, &mut sum, op = Sum);
///     assert_eq!(sum, 3.0);
/// });
/// ```
///
/// # Panics
/// If another thread derefs it.
pub struct Confined<T> {
    value: T,
    owner: ThreadId,
}

// SAFETY: a shared reference reaches the value only on its own thread.
unsafe impl<T> Sync for Confined<T> {}

thread_local! {
    static THIS_THREAD: ThreadId = thread::current().id();
}

impl<T> Confined<T> {
    /// Confines a value to this thread.
    pub fn new(value: T) -> Self {
        Self {
            value,
            owner: THIS_THREAD.with(|it| *it),
        }
    }

    #[inline]
    fn is_at_home(&self) -> bool {
        THIS_THREAD.with(|it| *it == self.owner)
    }

    #[inline]
    #[track_caller]
    fn assert_at_home(&self) {
        assert!(
            self.is_at_home(),
            "mdmp: a worker thread uses a confined {}. Only its rank's own thread may communicate.",
            std::any::type_name::<T>()
        );
    }
}

impl<T> Deref for Confined<T> {
    type Target = T;
    #[inline]
    #[track_caller]
    fn deref(&self) -> &T {
        self.assert_at_home();
        &self.value
    }
}

impl<T> DerefMut for Confined<T> {
    #[inline]
    #[track_caller]
    fn deref_mut(&mut self) -> &mut T {
        self.assert_at_home();
        &mut self.value
    }
}

impl<T: Clone> Clone for Confined<T> {
    #[track_caller]
    fn clone(&self) -> Self {
        Self::new(T::clone(self))
    }
}

impl<T: fmt::Debug> fmt::Debug for Confined<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.is_at_home() {
            true => self.value.fmt(f),
            false => f.write_str("Confined(..)"),
        }
    }
}
