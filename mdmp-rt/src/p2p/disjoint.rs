//! Many parts of one slice, for a region.

use std::ops::Range;

use crate::error::{Error, Result};

/// Cuts a slice into the given ranges, in the order given, so that a region can receive into many
/// parts of it and send from others.
///
/// For a fixed few, [`slice::get_disjoint_mut`] gives an array.
///
/// # Errors
///
/// If a range is out of bounds or two overlap.
///
/// ```
/// let mut cells = [0, 1, 2, 3, 4, 5];
/// assert_eq!(mdmp::disjoint(&mut cells, [4..6, 0..1])?, [&[4, 5][..], &[0]]);
/// assert!(mdmp::disjoint(&mut cells, [0..3, 2..4]).is_err());
/// # Ok::<(), mdmp::Error>(())
/// ```
pub fn disjoint<T>(
    slice: &mut [T],
    ranges: impl IntoIterator<Item = Range<usize>>,
) -> Result<Vec<&mut [T]>> {
    let (len, mut ranges): (_, Vec<_>) = (slice.len(), ranges.into_iter().enumerate().collect());
    if let Some((_, range)) = ranges
        .iter()
        .find(|(_, range)| range.start > range.end || range.end > len)
    {
        return Err(Error::new(format_args!(
            "the range {range:?} does not lie in a slice of {len}."
        )));
    }
    let mut parts: Vec<&mut [T]> = ranges.iter().map(|_| Default::default()).collect();
    ranges.retain(|(_, range)| !range.is_empty());
    ranges.sort_unstable_by_key(|(_, range)| range.start);
    let (mut rest, mut last) = (slice, 0..0);
    for (index, range) in ranges {
        if range.start < last.end {
            return Err(Error::new(format_args!(
                "the ranges {last:?} and {range:?} overlap."
            )));
        }
        (parts[index], rest) = rest[range.start - last.end..].split_at_mut(range.len());
        last = range;
    }
    Ok(parts)
}
