//! Makes room for a pod by evicting pods of lower priority, within their disruption budgets.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use kube::core::{Selector, SelectorExt};
use swarmfit_solver::formats::kubernetes::Pod;
use swarmfit_solver::model::Job;

use super::gangs::Unit;
use super::round::{Place, Question, Round, accepted_models, models_of};
use super::{Ledger, Stage, Uid};

/// How long a pod counts as leaving after its eviction was asked for, or after its grace period has ended.
const LEAVING_TIME: Duration = Duration::from_secs(30);
/// Each attempt spares the victims that the one before took beyond a budget.
const MAX_ATTEMPTS: usize = 8;

/// A PodDisruptionBudget.
#[derive(Debug, Clone, PartialEq)]
pub struct Budget {
    pub namespace: String,
    pub selector: Selector,
    pub disruptions_allowed: usize,
}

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
            self.stir();
        }
    }

    pub fn replace_budgets(&mut self, budgets: impl IntoIterator<Item = (String, Budget)>) {
        self.budgets = budgets.into_iter().collect();
        self.stir();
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
        if self.hear_of(pod, now).is_err() || self.stage(uid).is_some_and(|stage| stage != Stage::Planned) {
            was_parked.then(|| self.park(uid));
            return (None, None);
        }
        self.park(uid);
        if self.holds.contains_key(uid) || self.plan_floor.is_some_and(|(floor, _)| floor < pod.spec.priority) {
            self.drop_plan();
        }
        let highest = |victims: &[Uid]| victims.iter().filter_map(|uid| Some(self.bound.get(uid)?.spec.priority)).max();
        proposals.sort_by_cached_key(|proposal| (highest(&proposal.victims), proposal.victims.len()));
        let is_single = self.unit_of(pod).is_ok_and(|unit| unit.gang.is_none());
        let accepted = proposals.iter().enumerate().filter(|_| is_single).find_map(|(position, proposal)| {
            Some((position, Place { node: proposal.node.clone(), gpu_indices: self.gpus_after(pod, proposal)? }))
        });
        if let Some((position, place)) = accepted {
            let proposal = proposals.swap_remove(position);
            self.evicted.extend(proposal.victims.iter().map(|uid| (uid.clone(), now + LEAVING_TIME)));
            self.hold(pod, &place, Stage::Awaiting, None, now);
            return (Some(proposal), None);
        }
        let candidates = proposals.iter().map(|proposal| proposal.node.as_str()).collect();
        (None, self.make_room(Question { pod, candidates: &candidates }, now))
    }

    /// The API server refused one victim, and these were not evicted.
    pub fn eviction_failed(&mut self, for_uid: &str, refused: &str, staying: &[Arc<Pod>], now: Instant) {
        self.spared.insert(refused.into(), now + LEAVING_TIME);
        for pod in staying {
            self.evicted.remove(&pod.metadata.uid);
        }
        self.release_with_gang(for_uid);
        if let Some(waiting) = self.waiting.get_mut(for_uid) {
            waiting.awaits_budget = true;
        }
    }

    /// Holds room that pods of lower priority must first give up, and says which pods those are.
    pub(super) fn make_room(&mut self, question: Question, now: Instant) -> Option<Evictions> {
        let pod = question.pod;
        let unit = self.unit_of(pod).ok().filter(|unit| unit.has(&pod.metadata.uid))?;
        let is_free = unit.pods.iter().all(|pod| !self.holds.contains_key(&pod.metadata.uid));
        let gpu_sites = self.sites.values().filter(|site| site.has_gpus());
        let lower: Vec<&Arc<Pod>> =
            gpu_sites.flat_map(|site| site.pods()).filter(|other| other.spec.priority < unit.priority()).collect();
        if lower.is_empty() || !is_free || pod.spec.preemption_policy == "Never" {
            return None;
        }
        let is_protected = |pod: &&Arc<Pod>| !self.beyond_budgets(std::slice::from_ref(*pod)).is_empty();
        let mut spared: HashSet<Uid> =
            lower.into_iter().filter(is_protected).map(|pod| pod.metadata.uid.clone()).collect();
        let mut found = None;
        for _ in 0..MAX_ATTEMPTS {
            let Some((places, victims)) = self.find_victims(&unit, question, &spared) else { break };
            let beyond = self.beyond_budgets(&victims);
            if beyond.is_empty() {
                found = Some((places, victims));
                break;
            }
            spared.extend(beyond);
        }
        self.waiting.get_mut(&pod.metadata.uid)?.awaits_budget = found.is_none() && !spared.is_empty();
        let (places, victims) = found?;
        self.evicted.extend(victims.iter().map(|victim| (victim.metadata.uid.clone(), now + LEAVING_TIME)));
        for (member, place) in unit.pods.iter().zip(&places) {
            self.hold(member, place, Stage::Awaiting, unit.gang.clone(), now);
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
    pub(super) fn inherit(&mut self, uid: &str, node: &str, is_candidate: bool, now: Instant) -> Result<(), String> {
        let counts = |pod: &Pod| pod.metadata.uid == uid || self.stage(&pod.metadata.uid) != Some(Stage::Awaiting);
        let is_free = self.sites.get(node).is_some_and(|site| site.carries(counts));
        if !(is_free && is_candidate) && self.has_leavers(node) {
            return Err(self.eviction_note(uid).unwrap_or_default());
        }
        match self.holds.get_mut(uid).filter(|_| is_free) {
            Some(hold) => (hold.stage, hold.expires) = (Stage::Reserved, now + self.gang_timeout),
            None => self.release_with_gang(uid),
        }
        Ok(())
    }

    pub(super) fn has_leavers(&self, node: &str) -> bool {
        self.sites.get(node).is_some_and(|site| site.pods().any(|pod| self.is_leaving(pod)))
    }

    /// A pod that is stuck in deletion is not waited for.
    fn is_leaving(&self, pod: &Pod) -> bool {
        let overdue_ms = |due_ms: i64| jiff::Timestamp::now().as_millisecond().saturating_sub(due_ms);
        self.evicted.contains_key(&pod.metadata.uid)
            || pod.metadata.deletion_timestamp.is_some_and(|due| overdue_ms(due.ms) < LEAVING_TIME.as_millis() as i64)
    }

    /// The pod's GPUs if the proposal is carried out, provided that it may be and that it helps.
    fn gpus_after(&self, pod: &Pod, proposal: &Proposal) -> Option<Vec<u32>> {
        let site = self.sites.get(&proposal.node).filter(|site| site.admits(pod))?;
        let victims: Vec<Arc<Pod>> = proposal.victims.iter().filter_map(|uid| self.bound.get(uid).cloned()).collect();
        let splits_gang = victims.iter().any(|victim| victim.gang().is_some());
        if proposal.budget_violations > 0 || splits_gang || !self.beyond_budgets(&victims).is_empty() {
            return None;
        }
        let mut job = pod.to_job();
        job.models = accepted_models(pod, &models_of([site]));
        site.gpus_for(job, |other| {
            !self.is_leaving(other) && !victims.iter().any(|v| v.metadata.uid == other.metadata.uid)
        })
    }

    /// Solves for the cluster as it will be once the pods that are leaving have left.
    fn find_victims(
        &self,
        unit: &Unit,
        question: Question,
        spared: &HashSet<Uid>,
    ) -> Option<(Vec<Place>, Vec<Arc<Pod>>)> {
        let mut round = Round::new(&self.sites, Some(question));
        let (mut owners, mut gang_terms) = (Vec::new(), HashMap::new());
        for site in round.sites.clone() {
            let pods: HashMap<String, &Arc<Pod>> = site.pods().map(|pod| (pod.key(), pod)).collect();
            for mut job in site.seat(|pod| !self.is_leaving(pod)) {
                let owner = pods.get(&job.name).copied().filter(|pod| !self.is_leaving(pod));
                let gang = owner.and_then(|pod| pod.gang()).map(|gang| gang.name);
                let (priority, may_go) = match &gang {
                    Some(gang) => *gang_terms.entry(gang.clone()).or_insert_with(|| self.gang_terms(gang, spared)),
                    None => (
                        job.terms().priority,
                        job.terms().preemptible && owner.is_some_and(|pod| self.may_go(pod, spared)),
                    ),
                };
                set_terms(&mut job, priority, may_go, gang.map(|gang| format!("running {gang}")));
                round.add_running(job);
                owners.push(owner);
            }
        }
        for pod in &unit.pods {
            set_terms(round.add_waiting(pod), unit.priority(), true, unit.gang.clone());
        }
        let mut options = self.untuned();
        options.rules.preempt = true;
        let answer = round.solve(options, self.parameters.as_ref()).ok()?;
        let places = answer.places.into_iter().collect::<Result<_, _>>().ok()?;
        Some((places, answer.evicted.into_iter().filter_map(|position| owners[position].cloned()).collect()))
    }

    /// A running gang goes whole, so it has its highest priority, and stays if any of its pods must.
    fn gang_terms(&self, gang: &str, spared: &HashSet<Uid>) -> (i32, bool) {
        let members = || self.members(gang).filter(|pod| !pod.spec.node_name.is_empty() && !self.is_leaving(pod));
        let is_binding = self.members(gang).any(|pod| self.stage(&pod.metadata.uid).is_some_and(Stage::is_final));
        let may_go = !is_binding && members().all(|pod| self.may_go(pod, spared) && pod.to_job().terms().preemptible);
        (members().map(|pod| pod.spec.priority).max().unwrap_or(0), may_go)
    }

    fn may_go(&self, pod: &Pod, spared: &HashSet<Uid>) -> bool {
        let uid = &pod.metadata.uid;
        pod.metadata.deletion_timestamp.is_none() && !spared.contains(uid) && !self.spared.contains_key(uid)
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
