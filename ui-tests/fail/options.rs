#[mdmp::distributed(crate)]
fn no_path() {}

#[mdmp::distributed(crate = 1 + 1)]
fn not_a_path() {}

#[mdmp::distributed(poll(false))]
fn a_list() {}

#[mdmp::distributed("off")]
fn quoted() {}

#[mdmp::distributed(hoist = )]
fn no_value() {}

#[mdmp::distributed(off explain)]
fn no_comma() {}

#[mdmp::test(ranks = 2)]
fn no_list(_: &mdmp::Comm) {}

#[mdmp::test(rank = [2])]
fn misspelt(_: &mdmp::Comm) {}

#[mdmp::test]
fn no_ranks(_: &mdmp::Comm) {}

#[derive(Clone, Copy, mdmp::Element)]
#[mdmp(krate = mdmp)]
struct Misspelt(u8);

// The rest is right, and raises no error.
#[mdmp::distributed(off = false, explain = false, hoist, poll = true, crate = ::mdmp,)]
fn every_option() {}

macro_rules! forwarded {
    ($path:path, $flag:expr, $count:literal, $option:meta, $name:ident) => {
        #[mdmp::distributed(crate = $path, $name = $flag, $option)]
        fn from_a_macro() {}

        #[mdmp::distributed(crate = $crate::renamed)]
        fn from_this_crate() {}

        #[mdmp::test(ranks = [1, $count,], crate = $path)]
        fn on_ranks(_: &mdmp::Comm) {}

        #[derive(Clone, Copy, mdmp::Element)]
        #[mdmp(crate = $path)]
        struct Cell(u8);
    };
}
use mdmp as renamed;
forwarded!(crate::renamed, false, 2, hoist = false, poll);

fn main() {}
