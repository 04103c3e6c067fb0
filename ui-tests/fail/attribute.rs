#[mdmp::distributed(hoist = false, pol = false)]
fn misspelt() {}

#[mdmp::distributed]
async fn future() {}

#[mdmp::distributed]
struct Solver;

#[mdmp::test(ranks = [2, 0])]
fn nobody(_: &mdmp::Comm) {}

#[mdmp::distributed(inline)]
fn unknown() {}

#[mdmp::distributed(poll = false, poll)]
fn twice() {}

#[mdmp::distributed(hoist = 0)]
fn no_bool() {}

// Each item is still there, so its users raise no more errors.
fn main() {
    let _ = [misspelt, unknown, twice, no_bool];
    let _ = (future(), Solver);
}
