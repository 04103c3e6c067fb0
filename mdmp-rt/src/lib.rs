//! The runtime of mdmp.
