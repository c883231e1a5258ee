//! The one scheduler: who goes first, who waits for whom, and who makes way.
//!
//! A driver gives it gangs, runs a [cycle](cycle::Cycle), and carries out the plan. `solve` runs one cycle, a stored
//! cluster one for each batch, and a replay one at every event.

mod allocate;
mod attained;
mod backtrack;
mod candidates;
mod compact;
pub(crate) mod consolidate;
pub(crate) mod cycle;
mod eviction_rights;
mod feeding;
mod fewest_domains;
mod forecast;
mod free_nodes;
mod grow;
mod move_victims;
mod moves;
pub(crate) mod order_search;
mod placement;
mod plan;
mod preempt;
pub(crate) mod rearrange;
pub(crate) mod reasons;
mod reassign;
mod reprieve;
mod reserve;
#[cfg(test)]
mod tests;
mod victims;
mod waits;
mod walk;
pub(crate) mod window;

use std::sync::Arc;

use self::cycle::{Cycle, Memory, SchedulingPolicy};
use crate::Policy;
use crate::base::deadline::Deadline;
use crate::model::Rules;
use crate::scoring::policy::Scoring;
use crate::state::capacity::FreeCapacity;
use crate::state::cluster::ClusterState;
use crate::state::fleet::Fleet;
use crate::state::gang::GangId;
use crate::state::queue::QueueOrder;

pub(crate) struct Scheduler {
    pub state: ClusterState,
    pub scoring: Scoring,
    pub policy: SchedulingPolicy,
    memory: Memory,
}

impl Scheduler {
    /// With no gangs yet.
    pub fn new(fleet: Arc<Fleet>, free: FreeCapacity, rules: Arc<Rules>, policy: SchedulingPolicy) -> Self {
        let state = ClusterState::new(fleet, free, rules, policy.order);
        Self { scoring: Scoring::new(&state, policy.scorer), state, policy, memory: Memory::default() }
    }

    /// One that is only asked what fits, and why not.
    pub fn for_questions(fleet: Arc<Fleet>, free: FreeCapacity, rules: Arc<Rules>) -> Self {
        Self::new(
            fleet,
            free,
            rules,
            SchedulingPolicy { compacts: false, ..SchedulingPolicy::new(Policy::FirstFit, &Rules::default()) },
        )
    }

    /// Counts a gang's running workers as workload.
    pub fn observe_running(&mut self, id: GangId) {
        self.scoring.observe(self.state.gang(id).bindings.iter().map(|binding| (binding.shape, 1)));
    }

    /// The same for those that wait.
    pub fn observe_waiting(&mut self, id: GangId) {
        let gang = self.state.gang(id);
        self.scoring.observe(gang.unbound.iter().map(|&worker| (gang.member(worker).shape, 1)));
    }

    /// Lets these gangs compete for what they lack.
    pub fn submit(&mut self, gangs: &[GangId]) {
        for &id in gangs {
            if self.policy.order == QueueOrder::LeastAttained {
                self.state.set_priority(id, attained::first_priority(self.state.gang(id).terms.priority));
            }
            let batch_rank = self.scoring.batch_rank(&self.state, id);
            self.state.update(id, |status| (status.competes, status.batch_rank) = (true, batch_rank));
        }
    }

    /// Takes a gang out of the queue. It keeps what it has.
    pub fn withdraw(&mut self, id: GangId) {
        self.state.update(id, |status| status.competes = false);
        self.state.drop_reservation(id);
    }

    pub fn cycle<'a>(&'a mut self, deadline: Deadline<'a>) -> Cycle<'a> {
        let Self { state, scoring, policy, memory } = self;
        Cycle { state, scoring, policy, memory, deadline }
    }

    /// Whether a deadline has ended a search, so that a better plan may exist.
    pub fn was_cut_short(&self) -> bool {
        self.memory.was_cut_short
    }

    /// The same, and the next search starts afresh.
    pub fn take_cut_short(&mut self) -> bool {
        std::mem::take(&mut self.memory.was_cut_short)
    }

    /// Whether anything that it decides depends on run times.
    pub fn uses_run_times(&self) -> bool {
        matches!(self.policy.order, QueueOrder::LeastWork | QueueOrder::Backfill | QueueOrder::ShortestTime)
            || self.policy.order == QueueOrder::MostGpus && self.scoring.weighs_speeds(&self.state)
            || self.state.rules.preempt_equal
            || self.policy.consolidation.is_some()
    }

    /// The next time at which a cycle could decide differently although no job has come or gone.
    pub fn next_change_ms(&self) -> Option<i64> {
        let (state, ages) = (&self.state, self.policy.reserves() && self.policy.evicts);
        let ageing =
            state.queue().next_to_age_ms().filter(|_| ages).map(|ms| ms.saturating_add(state.rules.patience_ms));
        let cooling = state.cooldowns().values().map(|cooldown| cooldown.until_ms);
        let cooling = cooling
            .chain(state.next_protection_end_ms())
            .chain(self.memory.demotions.first().map(|first| first.0))
            .chain(self.memory.move_rest.is_owed.then_some(self.memory.move_rest.until_ms))
            .filter(|_| state.queue().len() > 0);
        cooling.chain(ageing).filter(|&time_ms| time_ms > state.now_ms).min()
    }
}
