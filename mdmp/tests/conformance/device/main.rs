//! The tests of GPU memory, on the interface that `MDMP_TEST_DEVICE` names. The host's plans are their oracle.

mod cuda;
mod driver;
#[allow(
    dead_code,
    unused_imports,
    unused_macros,
    reason = "the conformance suite uses the rest"
)]
#[path = "../src/harness/mod.rs"]
mod harness;
mod kernels;
mod messages;
mod mistakes;
#[allow(dead_code, reason = "the conformance suite uses the rest")]
#[path = "../src/grid/model.rs"]
mod model;
mod plans;
mod streams;

fn main() {
    let groups = [
        cuda::cases(),
        kernels::cases(),
        messages::cases(),
        mistakes::cases(),
        plans::cases(),
        streams::cases(),
    ];
    harness::main(groups.into_iter().flatten().collect());
}
