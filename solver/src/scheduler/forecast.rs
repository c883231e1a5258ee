//! Runs on as if every duration held and no job came, to tell when the waiting jobs start.

use rustc_hash::FxHashMap;

use super::Scheduler;
use crate::Result;
use crate::base::deadline::Deadline;
use crate::base::time::NEVER_MS;
use crate::model::{Outcome, Plan};
use crate::state::cluster::{ClusterState, Event};
use crate::state::gang::Member;

/// The forecast ends after this much work, and leaves the later starts untold.
const MAX_WORK: usize = 1_000_000;

impl Scheduler {
    /// Follows a plan that has been carried out, and leaves the scheduler in the future.
    pub fn forecast(mut self, outcomes: &[Outcome], plan: &mut Plan, deadline: Deadline) -> Result<()> {
        plan.expected_start_ms = vec![None; outcomes.len()];
        let is_placed = |member: &Member| matches!(outcomes[member.job], Outcome::Placed(_));
        let running = self.state.running().iter().take_while(|end| end.0 != NEVER_MS);
        let placed = running.filter(|end| self.state.gang(end.1).members.iter().any(is_placed));
        let mut ends_ms = FxHashMap::from_iter(placed.map(|&(end_ms, id)| (id, end_ms)));
        (self.policy.evicts, self.policy.order_search, self.memory.work) = (false, None, 0);
        let next_end = |state: &ClusterState| state.running().first().copied().filter(|end| end.0 != NEVER_MS);
        while let Some((end_ms, _)) = next_end(&self.state).filter(|_| self.state.queue().len() > 0)
            && self.memory.work < MAX_WORK
            && !deadline.has_passed()
        {
            self.state.now_ms = end_ms.max(self.state.now_ms);
            while let Some((_, id)) = next_end(&self.state).filter(|end| end.0 <= self.state.now_ms) {
                self.state.finish(id);
            }
            self.cycle(deadline).decide()?;
            for Event { binding, .. } in self.state.carry_out() {
                let gang = self.state.gang(binding.gang);
                let job = gang.member(binding.worker).job;
                if matches!(outcomes[job], Outcome::Unplaced(_)) {
                    plan.expected_start_ms[job].get_or_insert(self.state.now_ms);
                    ends_ms.insert(binding.gang, gang.status.end_ms());
                }
            }
        }
        let told = ends_ms.into_iter().filter(|end| end.1 != NEVER_MS);
        let completions_ms = told.map(|(id, end_ms)| i128::from(end_ms - self.state.gang(id).terms.submit_ms));
        let (sum, count) = completions_ms.fold((0, 0), |(sum, count), completion_ms| (sum + completion_ms, count + 1));
        plan.mean_completion_ms = sum.checked_div(count).map(|mean_ms| mean_ms as i64);
        Ok(())
    }
}
