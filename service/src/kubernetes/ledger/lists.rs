//! The ledger as nodes and jobs: for the dashboard, as figures, and as a trace.

use std::collections::HashSet;

use serde::Serialize;
use swarmfit_solver::model::{Job, Node};
use utoipa::ToSchema;

use super::cycle::Premises;
use super::gangs::Gang;
use super::state::Ledger;

/// How full the GPU nodes are.
#[derive(Debug, Default, PartialEq, Serialize, ToSchema)]
pub struct Usage {
    pub gpus: usize,
    pub gpus_allocated: f64,
    /// Nodes on which no GPU is in use.
    pub idle_nodes: usize,
    pub waiting_pods: usize,
}

impl Ledger {
    /// A pod for which room is held counts as running.
    pub fn lists(&self) -> (Vec<Node>, Vec<Job>) {
        let mut waiting = Vec::from_iter(self.unheld());
        waiting.sort_by_key(|waiting| waiting.arrival);
        let gangs = Vec::from_iter(waiting.iter().map(|own| Gang::single(&own.pod)));
        let (cluster, pods) = self.cluster(&gangs, &Premises { lists_all: true, ..Premises::default() });
        let (nodes, mut jobs) = cluster.into_lists();
        for (job, pod) in jobs.iter_mut().zip(&pods) {
            let (terms, run) = (job.terms_mut(), self.runs.get(&pod.metadata.uid));
            // These move with the clock, and would make every look a new version.
            terms.duration_ms = pod.stated_duration_ms().and_then(Result::ok).or(pod.time_limit_ms());
            (terms.submit_ms, terms.start_ms) = (run.map(|run| run.submit_ms), run.and_then(|run| run.start_ms));
            terms.gang = None;
        }
        (nodes, jobs)
    }

    pub fn usage(&self) -> Usage {
        let Some(answer) = self.cycle(&[], &Premises::default()) else { return Usage::default() };
        let (nodes, jobs) = (answer.plan.problem.nodes(), answer.plan.problem.jobs());
        let gpus = nodes.iter().map(|node| node.devices.len()).sum();
        let busy = HashSet::<_>::from_iter(
            jobs.iter().filter(|job| job.gpus.count > 0).flat_map(|job| &job.running).map(|at| &at.node),
        );
        Usage {
            gpus,
            gpus_allocated: (answer.plan.solution.summary.gpu_allocated_percent * gpus as f64).round() / 100.0,
            idle_nodes: nodes.iter().filter(|node| !node.devices.is_empty() && !busy.contains(&node.name)).count(),
            waiting_pods: self.unheld().count(),
        }
    }

    /// Each with what the pods that have no GPU leave of it.
    pub(super) fn gpu_nodes(&self) -> Vec<Node> {
        let mut nodes = self.cluster(&[], &Premises::default()).0.into_lists().0;
        nodes.retain(|node| !node.devices.is_empty());
        nodes
    }

    pub fn trace(&self) -> String {
        let running = Vec::from_iter(self.runs.values().filter(|run| run.start_ms.is_some()).cloned());
        self.history.trace(&self.gpu_nodes(), &running, self.now_ms())
    }
}
