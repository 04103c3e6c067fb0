#[mdmp::distributed(hoist = false, pol = false)]
fn misspelt() {}

#[mdmp::distributed]
async fn future() {}

#[mdmp::distributed]
struct Solver;

#[mdmp::test(ranks = [2, 0])]
fn nobody(_: &mdmp::Comm) {}

// Each item is still there, so its users raise no more errors.
fn main() {
    misspelt();
    let _ = (future(), Solver);
}
