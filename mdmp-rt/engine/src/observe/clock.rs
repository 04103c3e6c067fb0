//! A clock that never goes back, and that the processes of one machine agree on.

use std::sync::LazyLock;
use std::time::{Instant, SystemTime};

pub(crate) type Nanos = i64;

/// The time since 1970 when this process first asked, plus the monotonic time since.
pub(crate) fn now() -> Nanos {
    static ORIGIN: LazyLock<(Instant, Nanos)> = LazyLock::new(|| {
        // The thread may lose its core between two readings, so the closest pair of several counts.
        let readings = [(); 4].map(|()| (Instant::now(), SystemTime::now(), Instant::now()));
        let closest = readings.into_iter().min_by_key(|&(a, _, b)| b - a);
        let (before, wall, after) = closest.expect("there are four");
        let wall = wall.duration_since(SystemTime::UNIX_EPOCH);
        (
            before + (after - before) / 2,
            wall.unwrap_or_default().as_nanos() as Nanos,
        )
    });
    let (instant, wall) = *ORIGIN;
    wall + instant.elapsed().as_nanos() as Nanos
}

/// What to add to this clock to get a peer's, given the times at which this rank asked, the peer
/// answered and the answer arrived. Clocks that may well agree are taken to.
#[cfg_attr(not(any(test, feature = "mpi")), expect(dead_code))]
pub(crate) fn offset_from_round_trips(trips: impl IntoIterator<Item = [Nanos; 3]>) -> Nanos {
    let (mut least, mut most) = (Nanos::MIN, Nanos::MAX);
    for [asked, answered, heard] in trips {
        (least, most) = (least.max(answered - heard), most.min(answered - asked));
    }
    if (least..=most).contains(&0) {
        0
    } else {
        least.midpoint(most)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_quickest_legs_bound_the_error() {
        let legs = [(90_000, 700), (500, 4_000_000), (2000, 2000)];
        let estimate = |skew: Nanos| {
            offset_from_round_trips(legs.map(|(out, back)| [7, 7 + out + skew, 7 + out + back]))
        };
        assert_eq!(estimate(0), 0);
        for skew in [-3_600_000_000_000, -1000, 1000, 5_000_000] {
            assert!((estimate(skew) - skew).abs() <= 100, "{skew}");
        }
    }
}
