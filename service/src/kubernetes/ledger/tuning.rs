//! Hands out the retuning that is due, and takes what it finds.

use swarmfit_solver::model::Node;
use swarmfit_solver::tune::Retuning;
use swarmfit_solver::{Parameters, Policy};

use super::state::Ledger;

impl Ledger {
    /// The retuning that is due and its nodes, to run without holding the ledger.
    pub fn retuning(&mut self) -> Option<(Retuning, Vec<Node>)> {
        if self.policy.options.policy != Policy::Swarm {
            return None;
        }
        // The scheduler may refuse pods without asking, so the first retuning does not wait for a refusal.
        if self.parameters.is_none() {
            self.retuner.job_waited();
        }
        let retuning = self.retuner.due(self.parameters.as_ref(), self.now_ms() as f64 / 1000.0)?;
        Some((retuning, self.gpu_nodes()))
    }

    pub fn conclude_retuning(&mut self, found: Option<Parameters>) {
        self.retuner.conclude(found.as_ref());
        (self.parameters, self.planner) = (found.or(self.parameters.take()), None);
    }
}
