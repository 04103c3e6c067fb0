//! A receive that owns the vector that it fills, and so borrows nothing.

use std::cell::UnsafeCell;
use std::rc::Rc;

use super::{RecvCall, Request};
use crate::buffer::{Output, resizable};
use crate::element::Element;

pub(super) struct Lent<T> {
    /// Dropped first, which waits.
    pub(super) request: Request<'static>,
    /// Unlike a `Box`, an `Rc` can move without invalidating pointers to its contents.
    vec: Rc<UnsafeCell<Vec<T>>>,
}

impl<T: Element> Lent<T> {
    #[track_caller]
    pub(super) fn start(call: RecvCall<'static>, vec: Vec<T>, resizes: bool) -> Self {
        let vec = Rc::new(UnsafeCell::new(vec));
        // SAFETY: nothing else uses the vector, and it is freed only after the request has been
        // waited for or dropped. If the request is leaked, so is the vector.
        let request = unsafe {
            let room = &mut *vec.get();
            call.start(if resizes {
                resizable(room)
            } else {
                Output::slice(room)
            })
        };
        Self { request, vec }
    }

    #[track_caller]
    pub(super) fn wait(self) -> Vec<T> {
        self.request.wait();
        let vec = Rc::into_inner(self.vec).expect("it is never cloned");
        vec.into_inner()
    }
}
