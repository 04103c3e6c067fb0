//! A plan's message buffers on the device. They are kept, since freeing one waits for the whole device.

use std::cell::RefCell;
use std::rc::Rc;

use crate::context::{Event, Span, Stream};
use crate::driver::Outcome;

/// It grows to as many as have been in use at once.
#[derive(Default)]
pub struct Pool(Rc<RefCell<Vec<Spare>>>);

struct Spare {
    span: Span,
    /// The last work that used it.
    stream: Stream,
    event: Event,
}

/// A buffer that work on one stream may use. Dropping it gives it back.
pub struct Lease {
    /// It may be longer than was asked for.
    pub span: Span,
    stream: Stream,
    pool: Rc<RefCell<Vec<Spare>>>,
}

impl Pool {
    /// A buffer of at least this many bytes.
    pub fn lease(&self, stream: &Stream, bytes: usize) -> Outcome<Lease> {
        stream.check()?;
        let mut spares = self.0.borrow_mut();
        // The pipes of an exchange that was dropped keep their spans.
        let suits = |it: &Spare| {
            it.span.len() >= bytes
                && it.span.is_unique()
                && (it.stream.is(stream) || it.event.has_happened() == Ok(true))
        };
        let span = match spares.iter().position(suits) {
            Some(nth) => spares.swap_remove(nth).span,
            None => stream.allocate(bytes)?,
        };
        Ok(Lease {
            span,
            stream: stream.clone(),
            pool: Rc::clone(&self.0),
        })
    }
}

impl Lease {
    /// The stream that may use it.
    #[must_use]
    pub fn stream(&self) -> &Stream {
        &self.stream
    }

    /// Passes it to a stream of the same context. If that is another, this waits for the former.
    pub fn pass_to(&mut self, stream: &Stream) -> Outcome {
        stream.check()?;
        if !self.stream.is(stream) {
            self.stream.synchronize()?;
            self.stream = stream.clone();
        }
        Ok(())
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Ok(event) = self.stream.check().and_then(|()| self.stream.record()) {
            self.pool.borrow_mut().push(Spare {
                span: self.span.clone(),
                stream: self.stream.clone(),
                event,
            });
        }
    }
}
