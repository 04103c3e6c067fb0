//! The least and greatest of a list of indices. A sparse product reads every index once more for
//! this, so it must take a small part of the product's time.

/// `None` if there are none.
pub(super) fn extremes<T: Copy + Ord>(values: &[T]) -> Option<(T, T)> {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        /// The baseline of x86-64 has no vector instructions to compare wide integers.
        #[target_feature(enable = "avx2")]
        fn with_avx2<T: Copy + Ord>(values: &[T]) -> Option<(T, T)> {
            portable(values)
        }
        // SAFETY: the processor has the feature.
        return unsafe { with_avx2(values) };
    }
    portable(values)
}

#[inline(always)]
fn portable<T: Copy + Ord>(values: &[T]) -> Option<(T, T)> {
    let first = *values.first()?;
    let widen = |(low, high): (T, T), &value: &T| (low.min(value), high.max(value));
    Some(values.iter().fold((first, first), widen))
}
