//! Managed data message passing.

mod directives;

pub use mdmp_derive::{Element, distributed, test};

/// What generated code calls. Not part of the public interface.
#[doc(hidden)]
pub mod __private {
    pub use mdmp_derive::directive;
}
