//! Makes room for a pod by evicting pods of lower priority, within their disruption budgets.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use kube::core::SelectorExt;
use swarmfit_solver::formats::kubernetes::Pod;
use swarmfit_solver::model::Job;

use super::gangs::Gang;
use super::pods::Uid;
use super::problem::{FilterCall, Place, ProblemBuilder, accepted_models, models_of};
use super::state::{Budget, Ledger, Stage};

/// How long a pod counts as leaving after its eviction was asked for, or after its grace period has ended.
const TERMINATION_TIME: Duration = Duration::from_secs(30);
/// Each attempt spares the victims that the one before took beyond a budget.
const MAX_ATTEMPTS: usize = 8;

#[derive(Debug)]
pub struct Evictions {
    pub for_pod: Arc<Pod>,
    pub victims: Vec<Arc<Pod>>,
}

/// The pods that the scheduler would delete on one node.
#[derive(Debug)]
pub struct Proposal {
    pub node: String,
    pub victims: Vec<Uid>,
    pub budget_violations: u64,
}

impl Ledger {
    pub fn set_budget(&mut self, key: String, budget: Option<Budget>) {
        if self.budgets.get(&key) != budget.as_ref() {
            self.budgets.remove(&key);
            self.budgets.extend(budget.map(|budget| (key, budget)));
            self.request_replan();
        }
    }

    pub fn replace_budgets(&mut self, budgets: impl IntoIterator<Item = (String, Budget)>) {
        self.budgets = budgets.into_iter().collect();
        self.request_replan();
    }

    /// Takes a preempt call. It accepts one of the proposals, or evicts by a plan of its own, or neither.
    pub fn preempt(
        &mut self,
        pod: &Arc<Pod>,
        mut proposals: Vec<Proposal>,
        now: Instant,
    ) -> (Option<Proposal>, Option<Evictions>) {
        let uid = &pod.metadata.uid;
        let was_parked = self.waiting.get(uid).is_some_and(|waiting| waiting.is_parked);
        if self.observe(pod, now).is_err() || self.stage(uid).is_some_and(|stage| stage != Stage::Planned) {
            was_parked.then(|| self.park(uid));
            return (None, None);
        }
        self.park(uid);
        if self.holds.contains_key(uid)
            || self.plan_min_priority.is_some_and(|(min_priority, _)| min_priority < pod.spec.priority)
        {
            self.drop_plan();
        }
        let highest = |victims: &[Uid]| victims.iter().filter_map(|uid| Some(self.bound.get(uid)?.spec.priority)).max();
        proposals.sort_by_cached_key(|proposal| (highest(&proposal.victims), proposal.victims.len()));
        let is_single = self.gang_of(pod).is_ok_and(|gang| gang.name.is_none());
        let accepted = proposals.iter().enumerate().filter(|_| is_single).find_map(|(position, proposal)| {
            Some((position, Place { node: proposal.node.clone(), gpu_indices: self.gpus_after(pod, proposal)? }))
        });
        if let Some((position, place)) = accepted {
            let proposal = proposals.swap_remove(position);
            self.evicted.extend(proposal.victims.iter().map(|uid| (uid.clone(), now + TERMINATION_TIME)));
            self.hold(pod, &place, Stage::Nominated, None, now);
            return (Some(proposal), None);
        }
        let candidates = proposals.iter().map(|proposal| proposal.node.as_str()).collect();
        (None, self.make_room(FilterCall { pod, candidates: &candidates }, now))
    }

    /// The API server refused one victim, and these were not evicted.
    pub fn eviction_failed(&mut self, for_uid: &str, refused: &str, staying: &[Arc<Pod>], now: Instant) {
        self.protected.insert(refused.into(), now + TERMINATION_TIME);
        for pod in staying {
            self.evicted.remove(&pod.metadata.uid);
        }
        self.release_with_gang(for_uid);
        if let Some(waiting) = self.waiting.get_mut(for_uid) {
            waiting.awaits_budget = true;
        }
    }

    /// Holds room that pods of lower priority must first give up, and says which pods those are.
    pub(super) fn make_room(&mut self, call: FilterCall, now: Instant) -> Option<Evictions> {
        let pod = call.pod;
        let gang = self.gang_of(pod).ok().filter(|gang| gang.has(&pod.metadata.uid))?;
        let is_free = gang.pods.iter().all(|pod| !self.holds.contains_key(&pod.metadata.uid));
        let gpu_nodes = self.nodes.values().filter(|node_state| node_state.has_gpus());
        let lower: Vec<&Arc<Pod>> = gpu_nodes
            .flat_map(|node_state| node_state.pods())
            .filter(|other| other.spec.priority < gang.priority())
            .collect();
        if lower.is_empty() || !is_free || pod.spec.preemption_policy == "Never" {
            return None;
        }
        let is_protected = |pod: &&Arc<Pod>| !self.beyond_budgets(std::slice::from_ref(*pod)).is_empty();
        let mut protected: HashSet<Uid> =
            lower.into_iter().filter(is_protected).map(|pod| pod.metadata.uid.clone()).collect();
        let mut found = None;
        for _ in 0..MAX_ATTEMPTS {
            let Some((places, victims)) = self.find_victims(&gang, call, &protected) else { break };
            let beyond = self.beyond_budgets(&victims);
            if beyond.is_empty() {
                found = Some((places, victims));
                break;
            }
            protected.extend(beyond);
        }
        self.waiting.get_mut(&pod.metadata.uid)?.awaits_budget = found.is_none() && !protected.is_empty();
        let (places, victims) = found?;
        self.evicted.extend(victims.iter().map(|victim| (victim.metadata.uid.clone(), now + TERMINATION_TIME)));
        for (member, place) in gang.pods.iter().zip(&places) {
            self.hold(member, place, Stage::Nominated, gang.name.clone(), now);
        }
        (!victims.is_empty()).then(|| Evictions { for_pod: Arc::clone(pod), victims })
    }

    /// What evictions have to do with a pod's wait.
    pub(super) fn eviction_note(&self, uid: &str) -> Option<String> {
        if let Some(hold) = self.holds.get(uid) {
            return Some(format!("waiting for pods to leave {}", hold.node()));
        }
        let refusal = self.refusals.get(uid).filter(|_| self.waiting.get(uid).is_some_and(|pod| pod.awaits_budget))?;
        Some(format!("{}; a PodDisruptionBudget protects pods of lower priority", refusal.reason))
    }

    /// Makes an awaited hold firm once its room is free, and gives it up if that will not happen.
    pub(super) fn confirm_nomination(
        &mut self,
        uid: &str,
        node: &str,
        is_candidate: bool,
        now: Instant,
    ) -> Result<(), String> {
        let counts = |pod: &Pod| pod.metadata.uid == uid || self.stage(&pod.metadata.uid) != Some(Stage::Nominated);
        let is_free = self.nodes.get(node).is_some_and(|node_state| node_state.has_room_for(counts));
        if !(is_free && is_candidate) && self.has_terminating_pods(node) {
            return Err(self.eviction_note(uid).unwrap_or_default());
        }
        match self.holds.get_mut(uid).filter(|_| is_free) {
            Some(hold) => (hold.stage, hold.expires) = (Stage::Reserved, now + self.gang_timeout),
            None => self.release_with_gang(uid),
        }
        Ok(())
    }

    pub(super) fn has_terminating_pods(&self, node: &str) -> bool {
        self.nodes.get(node).is_some_and(|node_state| node_state.pods().any(|pod| self.is_terminating(pod)))
    }

    /// A pod that is stuck in deletion is not waited for.
    fn is_terminating(&self, pod: &Pod) -> bool {
        let overdue_ms = |due_ms: i64| jiff::Timestamp::now().as_millisecond().saturating_sub(due_ms);
        self.evicted.contains_key(&pod.metadata.uid)
            || pod
                .metadata
                .deletion_timestamp
                .is_some_and(|due| overdue_ms(due.ms) < TERMINATION_TIME.as_millis() as i64)
    }

    /// The pod's GPUs if the proposal is carried out, provided that it may be and that it helps.
    fn gpus_after(&self, pod: &Pod, proposal: &Proposal) -> Option<Vec<u32>> {
        let node_state = self.nodes.get(&proposal.node).filter(|node_state| node_state.admits(pod))?;
        let victims: Vec<Arc<Pod>> = proposal.victims.iter().filter_map(|uid| self.bound.get(uid).cloned()).collect();
        let splits_gang = victims.iter().any(|victim| victim.gang().is_some());
        if proposal.budget_violations > 0 || splits_gang || !self.beyond_budgets(&victims).is_empty() {
            return None;
        }
        let mut job = pod.to_job();
        job.models = accepted_models(pod, &models_of([node_state]));
        node_state.gpus_for(job, |other| {
            !self.is_terminating(other) && !victims.iter().any(|v| v.metadata.uid == other.metadata.uid)
        })
    }

    /// Solves for the cluster as it will be once the pods that are leaving have left.
    fn find_victims(
        &self,
        gang: &Gang,
        call: FilterCall,
        protected: &HashSet<Uid>,
    ) -> Option<(Vec<Place>, Vec<Arc<Pod>>)> {
        let mut builder = ProblemBuilder::new(&self.nodes, Some(call));
        let (mut owners, mut gang_terms) = (Vec::new(), HashMap::new());
        for node_state in builder.nodes.clone() {
            let pods: HashMap<String, &Arc<Pod>> = node_state.pods().map(|pod| (pod.key(), pod)).collect();
            for mut job in node_state.running_jobs(|pod| !self.is_terminating(pod)) {
                let owner = pods.get(&job.name).copied().filter(|pod| !self.is_terminating(pod));
                let gang = owner.and_then(|pod| pod.gang()).map(|gang| gang.name);
                let (priority, may_go) = match &gang {
                    Some(gang) => *gang_terms.entry(gang.clone()).or_insert_with(|| self.gang_terms(gang, protected)),
                    None => (
                        job.terms().priority,
                        job.terms().preemptible && owner.is_some_and(|pod| self.may_go(pod, protected)),
                    ),
                };
                set_terms(&mut job, priority, may_go, gang.map(|gang| format!("running {gang}")));
                builder.add_running(job);
                owners.push(owner);
            }
        }
        for pod in &gang.pods {
            set_terms(builder.add_waiting(pod), gang.priority(), true, gang.name.clone());
        }
        let mut options = self.without_search();
        options.rules.preempt = true;
        let answer = builder.solve(options, self.parameters.as_ref()).ok()?;
        let places = answer.places.into_iter().collect::<Result<_, _>>().ok()?;
        Some((places, answer.evicted.into_iter().filter_map(|position| owners[position].cloned()).collect()))
    }

    /// A running gang goes whole, so it has its highest priority, and stays if any of its pods must.
    fn gang_terms(&self, gang: &str, protected: &HashSet<Uid>) -> (i32, bool) {
        let members = || self.members(gang).filter(|pod| !pod.spec.node_name.is_empty() && !self.is_terminating(pod));
        let is_binding = self.members(gang).any(|pod| self.stage(&pod.metadata.uid).is_some_and(Stage::is_final));
        let may_go =
            !is_binding && members().all(|pod| self.may_go(pod, protected) && pod.to_job().terms().preemptible);
        (members().map(|pod| pod.spec.priority).max().unwrap_or(0), may_go)
    }

    fn may_go(&self, pod: &Pod, protected: &HashSet<Uid>) -> bool {
        let uid = &pod.metadata.uid;
        pod.metadata.deletion_timestamp.is_none() && !protected.contains(uid) && !self.protected.contains_key(uid)
    }

    /// The victims that their budgets have no room for. The API server never evicts a pod that is under two.
    fn beyond_budgets(&self, victims: &[Arc<Pod>]) -> Vec<Uid> {
        let mut used: HashMap<&String, usize> = HashMap::new();
        let is_beyond = |pod: &&Arc<Pod>| {
            let mut budgets = self.budgets.iter().filter(|(_, budget)| {
                budget.namespace == pod.metadata.namespace && budget.selector.matches(&pod.metadata.labels)
            });
            let Some((key, budget)) = budgets.next() else { return false };
            let used = used.entry(key).or_default();
            *used += 1;
            *used > budget.disruptions_allowed || budgets.next().is_some()
        };
        victims.iter().filter(is_beyond).map(|pod| pod.metadata.uid.clone()).collect()
    }
}

/// No times, so that the solver's ageing never puts a lower priority first.
fn set_terms(job: &mut Job, priority: i32, preemptible: bool, gang: Option<String>) {
    job.terms = None;
    let terms = job.terms_mut();
    (terms.priority, terms.preemptible, terms.gang) = (priority, preemptible, gang);
}
