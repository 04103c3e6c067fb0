//! The schedules of a communicator's latest directives.

use super::cuts::Cuts;
use super::spec::Spec;
use super::{Planned, Problem};

const MOST_ENTRIES: usize = 32;
/// The most steps and cuts in all, about 5 MB, unless the newest entry alone has more.
const MOST_WEIGHT: usize = 1 << 16;

/// The one that was used last is at the end.
#[derive(Default)]
pub(super) struct Cache {
    entries: Vec<(Spec, Planned)>,
}

impl Cache {
    #[inline]
    pub(super) fn get(
        &mut self,
        spec: &Spec,
        plan: impl FnOnce() -> Result<Planned, Problem>,
    ) -> Result<Planned, Problem> {
        match self.entries.iter().rposition(|it| it.0 == *spec) {
            Some(at) if at + 1 == self.entries.len() => {}
            Some(at) => self.entries[at..].rotate_left(1),
            None => self.insert(spec.clone(), plan()?),
        }
        Ok(self.entries[self.entries.len() - 1].1.clone())
    }

    #[cold]
    fn insert(&mut self, spec: Spec, plan: Planned) {
        self.entries.push((spec, plan));
        while self.entries.len() > MOST_ENTRIES
            || self.entries.len() > 1 && self.weight() > MOST_WEIGHT
        {
            self.entries.remove(0);
        }
    }

    fn weight(&self) -> usize {
        let cuts = self.entries.iter().flat_map(|it| it.0.operation.cuts());
        let steps = self.entries.iter().map(|it| it.1.schedule.steps.len());
        cuts.map(Cuts::weight).chain(steps).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::super::spec::Operation;
    use super::*;
    use crate::datatype::Datatype;
    use crate::task::{Schedule, Step};

    /// Says whether the cache had to plan.
    fn misses(cache: &mut Cache, len: usize, steps: usize) -> bool {
        static BYTE: &Datatype = Datatype::BYTE;
        let spec = Spec::new(Operation::Bcast { root: 0, len }, BYTE, true);
        let mut planned = false;
        let plan = cache.get(&spec, || {
            planned = true;
            Ok(Planned::portable(Schedule::new(
                BYTE,
                vec![Step::Wait; steps],
            )))
        });
        assert_eq!(plan.map(|plan| plan.schedule.steps.len()), Ok(steps));
        planned
    }

    #[test]
    fn a_repeated_call_outlasts_a_stream_of_others_within_the_bounds() {
        let mut cache = Cache::default();
        assert!(misses(&mut cache, 0, 1));
        for len in 1..500 {
            assert!(misses(&mut cache, len, len * 20));
            assert!(!misses(&mut cache, 0, 1));
            assert!(cache.entries.len() <= MOST_ENTRIES && cache.weight() <= MOST_WEIGHT);
        }
    }

    #[test]
    fn a_schedule_above_the_bound_is_kept_alone() {
        let mut cache = Cache::default();
        misses(&mut cache, 0, 1);
        assert!(misses(&mut cache, 1, 2 * MOST_WEIGHT));
        assert!(!misses(&mut cache, 1, 2 * MOST_WEIGHT));
        assert_eq!(cache.entries.len(), 1);
    }
}
