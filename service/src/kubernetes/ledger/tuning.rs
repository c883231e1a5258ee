//! Tells the retuner how the GPU pods ran, and takes what it finds.

use std::time::Instant;

use swarmfit_solver::formats::kubernetes::Pod;
use swarmfit_solver::model::Node;
use swarmfit_solver::tune::Retuning;
use swarmfit_solver::{Parameters, Policy};

use super::node_state::NodeState;
use super::state::Ledger;

impl Ledger {
    /// The retuning that is due and its nodes, to run without holding the ledger.
    pub fn retuning(&mut self) -> Option<(Retuning, Vec<Node>)> {
        if self.options.policy != Policy::Swarm {
            return None;
        }
        // The scheduler may refuse pods without asking, so the first retuning does not wait for a refusal.
        if self.parameters.is_none() {
            self.retuner.job_waited();
        }
        let retuning = self.retuner.due(self.parameters.as_ref(), self.clock_s())?;
        let nodes = self.nodes.values().filter(|node_state| node_state.has_gpus()).filter_map(NodeState::hardware);
        Some((retuning, nodes.cloned().collect()))
    }

    pub fn conclude_retuning(&mut self, found: Option<Parameters>) {
        self.retuner.conclude(found.as_ref());
        self.parameters = found.or(self.parameters.take());
    }

    pub(super) fn note_tick(&mut self, now: Instant) {
        self.ticks = Some((self.ticks.map_or(now, |(first, _)| first), now));
        if self.unheld().any(|waiting| waiting.refused_since.is_some()) {
            self.retuner.job_waited();
        }
    }

    /// A pod that ran before this ledger began counts from then.
    pub(super) fn note_start(&mut self, pod: &Pod) {
        let job = pod.to_job();
        if job.gpus.count > 0 {
            self.retuner.job_started(pod.metadata.uid.clone(), &job, self.clock_s(), None);
        }
    }

    pub(super) fn note_end(&mut self, pod: &Pod) {
        self.retuner.job_ended(&pod.metadata.uid, self.clock_s(), None);
    }

    fn clock_s(&self) -> f64 {
        self.ticks.map_or(0.0, |(first, latest)| latest.duration_since(first).as_secs_f64())
    }
}
