//! Whose each GPU pod is, when it came, started and ended, and what that adds up to for each team.

use std::collections::BTreeMap;

use swarmfit_solver::formats::kubernetes::{Pod, Run};
use swarmfit_solver::model::{GpuRequest, Team};

use super::state::Ledger;

/// Kubernetes gives times in whole seconds. A pod that is seen within this of its own time came when it was seen.
const SAME_TIME_MS: i64 = 2000;

#[derive(Debug, Default, PartialEq)]
pub struct TeamFigures {
    pub gpus: f64,
    pub waiting_pods: u64,
    pub longest_wait_s: f64,
    /// Of each pod that has started since the last figures.
    pub new_waits_s: Vec<f64>,
}

impl Ledger {
    /// A pod is its namespace's team's. Its own label can name a listed team that is part of that one. If the policy
    /// does not list its namespace's team, it can also name one that belongs to no namespace.
    pub(super) fn team_of(&self, pod: &Pod) -> String {
        let (label, namespace) = (&self.setup.team_label, &pod.metadata.namespace);
        let own = self.catalogue.namespace_label(namespace, label).unwrap_or(namespace);
        let may_claim = |claimed: &&String| match self
            .policy
            .lineage(claimed)
            .find(|team| self.namespace_teams.contains(&team.name))
        {
            Some(owned) => owned.name == *own,
            None => {
                self.namespace_teams.contains(own)
                    && self.policy.lineage(claimed).next().is_some()
                    && self.policy.lineage(own).next().is_none()
            }
        };
        pod.metadata.labels.get(label).filter(may_claim).unwrap_or(own).clone()
    }

    /// Follows a change of the policy or of a namespace.
    pub(super) fn assign_teams(&mut self) {
        let teams = self
            .catalogue
            .namespaces()
            .map(|(name, labels)| labels.get(&self.setup.team_label).unwrap_or(name).clone());
        self.namespace_teams = teams.collect();
        let teams =
            Vec::from_iter(self.runs.keys().filter_map(|uid| Some((uid.clone(), self.team_of(self.pod(uid)?)))));
        teams.into_iter().for_each(|(uid, team)| _ = self.runs.entry(uid).and_modify(|run| run.team = team));
        self.drop_plan();
        self.request_replan();
    }

    /// Whether two pods count against one limit or quota.
    pub(super) fn share_a_bound(&self, one: &Pod, other: &Pod) -> bool {
        let is_bounded = |team: &&Team| {
            team.limit_gpu_milli.or(team.quota_gpu_milli).is_some()
                || !team.model_limits_milli.is_empty()
                || !team.model_quotas_milli.is_empty()
        };
        let lineage =
            |pod: &Pod| self.runs.get(&pod.metadata.uid).into_iter().flat_map(|run| self.policy.lineage(&run.team));
        lineage(one).filter(is_bounded).any(|team| lineage(other).any(|own| own.name == team.name))
    }

    /// A gated pod has not yet joined the queue.
    pub(super) fn note_arrival(&mut self, pod: &Pod, wants_gpus: bool, was_gated: bool) {
        let (known, now_ms) = (self.runs.remove(&pod.metadata.uid), self.now_ms());
        let created_ms = pod
            .metadata
            .creation_timestamp
            .map(|time| time.ms)
            .filter(|created_ms| !was_gated && now_ms - created_ms > SAME_TIME_MS);
        if wants_gpus && pod.spec.scheduling_gates.is_empty() {
            let mut run = Run::of(pod, known.map(|run| run.submit_ms).or(created_ms).unwrap_or(now_ms));
            run.team = self.team_of(pod);
            if !pod.requests_gpus() {
                run.set_gpus(GpuRequest::whole(self.catalogue.claimed_gpus(pod)));
            }
            self.runs.insert(pod.metadata.uid.clone(), run);
        }
    }

    pub(super) fn note_start(&mut self, pod: &Pod) {
        let (uid, now_ms) = (&pod.metadata.uid, self.now_ms());
        let has_waited = self.runs.contains_key(uid);
        if !has_waited {
            self.note_arrival(pod, self.catalogue.wants_gpus(pod), false);
        }
        let Some(run) = self.runs.get_mut(uid) else { return };
        let stated_ms = pod.status.start_time.map(|time| time.ms).filter(|_| !self.assumed.contains(uid));
        let start_ms =
            stated_ms.unwrap_or(if has_waited { now_ms } else { run.submit_ms }).min(now_ms).max(run.submit_ms);
        (run.start_ms, run.gang) = (Some(start_ms), self.catalogue.gang_of(pod).map(|gang| gang.name));
        if let Some(node) =
            self.nodes.get(&pod.spec.node_name).and_then(|own| own.node()).filter(|_| pod.requests_gpus())
        {
            run.set_gpus(node.gpus_held_by(pod));
        }
        self.starts_ms.extend(has_waited.then(|| (run.team.clone(), start_ms - run.submit_ms)));
        let job = Some(pod.to_job()).filter(|job| job.gpus.count > 0).unwrap_or_else(|| run.job(pod.key()));
        self.retuner.job_started(uid.clone(), &job, now_ms as f64 / 1000.0, None);
    }

    pub(super) fn note_end(&mut self, uid: &str, is_whole: bool) {
        if let Some(run) = self.runs.remove(uid).filter(|run| run.start_ms.is_some()) {
            let now_ms = self.now_ms();
            self.retuner.job_ended(&uid.to_owned(), now_ms as f64 / 1000.0, None);
            self.history.end(run, is_whole, &self.policy.options.rules, now_ms);
        }
    }

    /// Of each team that is listed or has a GPU pod.
    pub fn take_figures(&mut self) -> BTreeMap<String, TeamFigures> {
        let listed = self.policy.options.rules.teams.iter().map(|team| (team.name.clone(), TeamFigures::default()));
        let (mut figures, now_ms) = (BTreeMap::from_iter(listed), self.now_ms());
        for run in self.runs.values() {
            let own = figures.entry(run.team.clone()).or_default();
            if run.start_ms.is_some() {
                own.gpus += run.held_gpus();
            } else {
                (own.waiting_pods, own.longest_wait_s) =
                    (own.waiting_pods + 1, own.longest_wait_s.max((now_ms - run.submit_ms) as f64 / 1000.0));
            }
        }
        for (team, wait_ms) in self.starts_ms.drain(..) {
            figures.entry(team).or_default().new_waits_s.push(wait_ms as f64 / 1000.0);
        }
        figures
    }
}
