//! The schedules of a communicator's latest directives.

use std::sync::Arc;

use super::Problem;
use super::cuts::Cuts;
use super::native::Native;
use super::spec::Spec;
use crate::engine::Schedule;

const MOST_ENTRIES: usize = 32;
/// The most steps and cuts in all, about 5 MB, unless the newest entry alone has more.
const MOST_WEIGHT: usize = 1 << 16;

#[derive(Default)]
pub(super) struct Cache {
    entries: Vec<Entry>,
    clock: u64,
}

#[derive(Clone)]
pub(super) struct Plan {
    pub(super) schedule: Arc<Schedule>,
    pub(super) native: Option<Arc<Native>>,
}

impl Plan {
    pub(super) fn new(schedule: Schedule, native: Option<Native>) -> Self {
        Self {
            schedule: Arc::new(schedule),
            native: native.map(Arc::new),
        }
    }
}

struct Entry {
    spec: Spec,
    plan: Plan,
    weight: usize,
    used: u64,
}

impl Cache {
    #[inline]
    pub(super) fn get(
        &mut self,
        spec: Spec,
        plan: impl FnOnce(&Spec) -> Result<(Schedule, Option<Native>), Problem>,
    ) -> Result<Plan, Problem> {
        self.clock += 1;
        // Newest first: the entries of a program's set-up linger behind those of its loop.
        let mut entries = self.entries.iter_mut().rev();
        if let Some(entry) = entries.find(|entry| entry.spec == spec) {
            entry.used = self.clock;
            return Ok(entry.plan.clone());
        }
        let (schedule, native) = plan(&spec)?;
        Ok(self.insert(spec, schedule, native))
    }

    #[cold]
    fn insert(&mut self, spec: Spec, schedule: Schedule, native: Option<Native>) -> Plan {
        let weight = schedule.steps.len() + spec.shape.cuts().map(Cuts::weight).sum::<usize>();
        while self.entries.len() >= MOST_ENTRIES || self.weight() + weight > MOST_WEIGHT {
            let oldest = (0..self.entries.len()).min_by_key(|&at| self.entries[at].used);
            let Some(oldest) = oldest else { break };
            self.entries.remove(oldest);
        }
        let plan = Plan::new(schedule, native);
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
    use super::super::spec::Shape;
    use super::*;
    use crate::element::Scalar;
    use crate::engine::Step;

    /// Says whether the cache had to plan.
    fn misses(cache: &mut Cache, len: usize, steps: usize) -> bool {
        static SCALAR: std::sync::LazyLock<&Scalar> = std::sync::LazyLock::new(Scalar::of::<u8>);
        let spec = Spec {
            shape: Shape::Bcast { root: 0, len },
            scalar: *SCALAR,
            in_place: true,
        };
        let mut planned = false;
        let plan = cache.get(spec, |spec| {
            planned = true;
            Ok((Schedule::new(spec.scalar, vec![Step::Wait; steps]), None))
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
