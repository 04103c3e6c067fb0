//! Managed data message passing.
