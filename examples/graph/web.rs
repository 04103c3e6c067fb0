//! A random web.

/// The pages that `page` links to. Most pages have a few links, some none and some hundreds.
pub fn links_of(page: usize, pages: usize) -> Vec<usize> {
    let mut random = fastrand::Rng::with_seed(page as u64);
    let degree = (4.0 / (1.0 - random.f64()).sqrt()).min(500.0) as usize - 4;
    let popular = |_| (random.f64().powi(3) * pages as f64) as usize;
    (0..degree).map(popular).collect()
}
