//! The macros of mdmp.
