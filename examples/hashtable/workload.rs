//! What the ranks add.

/// The key and the amount of the `i`th addition. Small keys are the commonest, so ranks collide.
pub fn addition(i: u64, keys: u64) -> (u64, u64) {
    let spread = (i as f64 * 0.618_033_988_749_895).fract();
    ((spread * spread * keys as f64) as u64, 1 + i % 7)
}
