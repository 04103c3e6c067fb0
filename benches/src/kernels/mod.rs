//! The loops of real codes, alone, so that nothing else in a step hides their cost.

pub mod csr;
pub mod managed;
pub mod stencil;
