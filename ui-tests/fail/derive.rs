#[derive(Clone, Copy, mdmp::Element)]
struct Pointer {
    at: *const u8,
}

#[derive(Clone, Copy, mdmp::Element)]
enum Choice {
    One(u8),
}

#[derive(Clone, Copy, mdmp::Element)]
union Bits {
    word: u32,
}

#[derive(Clone, Copy, mdmp::Element)]
struct View<'a>(&'a f64);

fn main() {}
