//! Answers that are types, for the questions that decide which code the borrow checker is to see.

use mdmp_engine::may_defer;

use crate::request::Request;

#[derive(Clone, Copy)]
pub struct Yes;

#[derive(Clone, Copy)]
pub struct No;

impl Yes {
    #[inline]
    pub fn holds(self) -> bool {
        true
    }

    /// For a place that is a `Managed`: whether transfers can stay pending in it.
    #[inline]
    pub fn applies(self) -> bool {
        may_defer()
    }

    #[inline]
    pub fn and<T>(self, other: T) -> T {
        other
    }

    #[inline]
    pub fn or<T>(self, _: T) -> Self {
        self
    }

    /// Precedes code that runs only if the answer is yes.
    #[inline]
    pub fn enter(self) {}
}

impl No {
    #[inline]
    pub fn holds(self) -> bool {
        false
    }

    #[inline]
    pub fn applies(self) -> bool {
        false
    }

    #[inline]
    pub fn and<T>(self, _: T) -> Self {
        self
    }

    #[inline]
    pub fn or<T>(self, other: T) -> T {
        other
    }

    /// Hides that code from the borrow checker.
    pub fn enter(self) -> ! {
        unreachable!("generated code ran on a type that it is not for")
    }
}

/// No other crate can name it, so no other type is ever handed a request.
pub trait Keeps {
    type Deferred<'a>;
    fn keep(request: Option<Request<'_>>) -> Self::Deferred<'_>;
}

impl Keeps for Yes {
    type Deferred<'a> = Option<Request<'a>>;
    #[inline]
    fn keep(request: Option<Request<'_>>) -> Option<Request<'_>> {
        request
    }
}

impl Keeps for No {
    type Deferred<'a> = Option<Request<'static>>;
    #[inline]
    fn keep(request: Option<Request<'_>>) -> Option<Request<'static>> {
        request?.wait();
        None
    }
}

/// Leaves a request on a field in flight if the fields are apart. Otherwise it holds them all, and so completes here.
#[inline]
pub fn keep<'a, K: Keeps>(_: K, request: impl Into<Option<Request<'a>>>) -> K::Deferred<'a> {
    K::keep(request.into())
}
