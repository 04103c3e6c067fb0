//! The schedules of a communicator's latest directives.

use super::cuts::Cuts;
use super::spec::Spec;
use super::{Planned, Problem};

const MOST_ENTRIES: usize = 32;
/// The most steps and cuts in all, about 5 MB, unless the newest entry alone has more.
const MOST_WEIGHT: usize = 1 << 16;

#[derive(Default)]
pub(super) struct Cache {
    entries: Vec<Entry>,
    clock: u64,
}

struct Entry {
    spec: Spec,
    plan: Planned,
    weight: usize,
    used: u64,
}

impl Cache {
    #[inline]
    pub(super) fn get(
        &mut self,
        spec: &Spec,
        plan: impl FnOnce() -> Result<Planned, Problem>,
    ) -> Result<Planned, Problem> {
        self.clock += 1;
        // Newest first: the entries of a program's set-up linger behind those of its loop.
        let mut entries = self.entries.iter_mut().rev();
        if let Some(entry) = entries.find(|entry| entry.spec == *spec) {
            entry.used = self.clock;
            return Ok(entry.plan.clone());
        }
        Ok(self.insert(spec.clone(), plan()?))
    }

    #[cold]
    fn insert(&mut self, spec: Spec, plan: Planned) -> Planned {
        let weight =
            plan.schedule.steps.len() + spec.operation.cuts().map(Cuts::weight).sum::<usize>();
        while self.entries.len() >= MOST_ENTRIES || self.weight() + weight > MOST_WEIGHT {
            let oldest = (0..self.entries.len()).min_by_key(|&at| self.entries[at].used);
            let Some(oldest) = oldest else { break };
            self.entries.remove(oldest);
        }
        self.entries.push(Entry {
            spec,
            plan: plan.clone(),
            weight,
            used: self.clock,
        });
        plan
    }

    fn weight(&self) -> usize {
        self.entries.iter().map(|entry| entry.weight).sum()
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
