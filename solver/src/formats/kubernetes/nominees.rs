//! The room that kube-scheduler holds for a pod while the pods that it has preempted end.

use super::import::Import;
use super::tenants::Claim;
use crate::model::{GpuRequest, Hold, Job};

impl Import {
    /// What a nominated pod needs beyond what the ending pods hold is taken by a job that stands in for it. Gives the
    /// positions of those pods, and what holds each.
    pub(super) fn hold_nominated_room(&mut self) -> Vec<(usize, Hold)> {
        let nominated = |at: usize| {
            Some((
                at,
                self.extras[at].wishes.as_ref().map(|own| own.nominated.clone()).filter(|node| !node.is_empty())?,
            ))
        };
        let mut holds = Vec::new();
        for (at, node) in Vec::from_iter((0..self.jobs.len()).filter_map(nominated)) {
            let pods = self
                .jobs
                .iter()
                .zip(&self.extras)
                .filter(|own| own.1.bound.as_ref().is_some_and(|bound| bound.0 == node));
            let ending = Vec::from_iter(pods.filter(|own| own.1.identity.is_terminating).map(|own| own.0));
            if ending.is_empty() {
                continue;
            }
            let job = &self.jobs[at];
            let rest =
                |amount: fn(&Job) -> u32| ending.iter().map(|own| amount(own)).fold(amount(job), u32::saturating_sub);
            let mut stand_in =
                Job::new(format!("{} (nominated)", job.name), rest(|own| own.cpu_milli), rest(|own| own.memory_mib));
            stand_in.gpus = match rest(|own| own.gpus.count) {
                0 => GpuRequest::NONE,
                count => GpuRequest { count, ..job.gpus },
            };
            holds.push((
                at,
                Hold { rule: "nominated", message: format!("it is nominated to {node}, and waits for pods to leave") },
            ));
            self.add_fixture(stand_in, node, Claim::on(Vec::new()));
        }
        holds
    }
}
