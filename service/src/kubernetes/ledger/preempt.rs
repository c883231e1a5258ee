//! Who may be evicted, who is on the way out, and what to make of the scheduler's own choice of victims.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use swarmfit_solver::formats::kubernetes::Pod;
use swarmfit_solver::model::Running;

use super::Uid;
use super::cycle::Premises;
use super::filter::FilterCall;
use super::gangs::Gang;
use super::orders::Evictions;
use super::state::{Hold, Ledger, Stage};

/// How long a pod counts as leaving after its eviction was asked for, or after its grace period has ended.
const TERMINATION_TIME: Duration = Duration::from_secs(30);

/// The pods that the scheduler would delete on one node.
#[derive(Debug)]
pub struct Proposal {
    pub node: String,
    pub victims: Vec<Uid>,
    pub budget_violations: u64,
}

impl Ledger {
    /// Takes a preempt call. It accepts one of the proposals, or else plans by itself. The scheduler knows nothing of a
    /// policy, so under one it always does.
    pub fn preempt(&mut self, pod: &Arc<Pod>, mut proposals: Vec<Proposal>, now: Instant) -> Option<Proposal> {
        let uid = &pod.metadata.uid;
        self.advance(now);
        self.observe(pod).ok()?;
        self.park(uid);
        if self.stage(uid).is_some_and(|stage| stage != Stage::Planned) {
            return None;
        }
        if !self.policy.is_stated && self.gang_of(pod).is_ok_and(|gang| gang.name.is_none()) {
            self.drop_plan();
            let highest =
                |victims: &[Uid]| victims.iter().filter_map(|uid| Some(self.bound.get(uid)?.spec.priority)).max();
            proposals.sort_by_cached_key(|proposal| (highest(&proposal.victims), proposal.victims.len()));
            let accepted =
                proposals.iter().enumerate().find_map(|(position, own)| Some((position, self.place_after(pod, own)?)));
            if let Some((position, (place, awaits))) = accepted {
                let proposal = proposals.swap_remove(position);
                self.evicted.extend(proposal.victims.iter().map(|uid| (uid.clone(), self.now + TERMINATION_TIME)));
                self.hold(pod, place, Stage::Nominated, None)?.awaits = awaits;
                return Some(proposal);
            }
        }
        self.note_offer(FilterCall {
            pod,
            candidates: &proposals.iter().map(|proposal| proposal.node.as_str()).collect(),
        });
        if !self.refusals.contains_key(uid) && !self.holds.contains_key(uid) {
            self.plan(Some(uid), false);
        }
        None
    }

    /// The pod's place if the proposal is carried out, provided that it may be and that it helps, and who must leave.
    fn place_after(&self, pod: &Arc<Pod>, proposal: &Proposal) -> Option<(Running, Vec<Uid>)> {
        let victims: Vec<Arc<Pod>> = proposal.victims.iter().filter_map(|uid| self.bound.get(uid).cloned()).collect();
        let splits_gang = victims.iter().any(|victim| self.catalogue.gang_of(victim).is_some());
        if proposal.budget_violations > 0 || splits_gang || !self.beyond_budgets(&victims).is_empty() {
            return None;
        }
        let ending = self.nodes.get(&proposal.node)?.pods().filter(|pod| self.is_terminating(pod));
        let gone: HashSet<Uid> = ending.chain(&victims).map(|pod| pod.metadata.uid.clone()).collect();
        let premises = Premises { node: Some(&proposal.node), gone, ..Premises::default() };
        let answer = self.cycle(&[Gang::single(pod)], &premises)?;
        Some((answer.place(answer.first_waiting)?, premises.gone.into_iter().collect()))
    }

    pub(super) fn order_evictions(&mut self, evictions: Evictions) {
        self.evicted
            .extend(evictions.victims.iter().map(|pod| (pod.metadata.uid.clone(), self.now + TERMINATION_TIME)));
        self.orders.evictions.push(evictions);
        self.planner = None;
    }

    /// The API server refused one victim, and these were not evicted.
    pub fn eviction_failed(&mut self, refused: &str, staying: &[Arc<Pod>], now: Instant) {
        self.protected.insert(refused.into(), now + TERMINATION_TIME);
        let stays = |uid: &Uid| staying.iter().any(|pod| pod.metadata.uid == *uid);
        self.evicted.retain(|uid, _| !stays(uid));
        let counted_on_them = self.holds.iter().filter(|(_, hold)| hold.awaits.iter().chain(&hold.replaces).any(stays));
        Vec::from_iter(counted_on_them.map(|own| own.0.clone())).iter().for_each(|uid| self.release_with_gang(uid));
        self.drop_plan();
        self.request_replan();
    }

    /// Makes an awaited hold firm once its room is free, and gives it up if that will not happen.
    pub(super) fn confirm_nomination(&mut self, uid: &str, node: &str) -> Result<(), String> {
        if let Some(leaver) = self.holds.get(uid).and_then(|hold| self.awaited(hold).next()) {
            return Err(format!("waiting for pods to leave {}", leaver.spec.node_name));
        }
        let expires = self.now + self.setup.gang_timeout;
        self.holds.entry(uid.into()).and_modify(|hold| (hold.stage, hold.expires) = (Stage::Reserved, expires));
        if !self.has_room(node) {
            self.release_with_gang(uid);
        }
        Ok(())
    }

    /// The pods that a hold still waits for.
    pub(super) fn awaited(&self, hold: &Hold) -> impl Iterator<Item = &Arc<Pod>> {
        hold.awaits
            .iter()
            .chain(&hold.replaces)
            .filter_map(|uid| self.bound.get(uid))
            .filter(|pod| self.is_terminating(pod))
    }

    /// The pods whose room has been promised to others.
    pub(super) fn leaving(&self) -> HashSet<Uid> {
        let awaited = self.holds.values().flat_map(|hold| self.awaited(hold)).map(|pod| &pod.metadata.uid);
        awaited.chain(self.evicted.keys().filter(|uid| self.bound.contains_key(*uid))).cloned().collect()
    }

    /// A pod that is stuck in deletion is not waited for.
    pub(super) fn is_terminating(&self, pod: &Pod) -> bool {
        let is_recent = |due_ms: i64| self.now_ms().saturating_sub(due_ms) < TERMINATION_TIME.as_millis() as i64;
        self.evicted.contains_key(&pod.metadata.uid)
            || pod.metadata.deletion_timestamp.is_some_and(|due| is_recent(due.ms))
    }

    pub(super) fn must_stay(&self, pod: &Pod) -> bool {
        pod.metadata.deletion_timestamp.is_some() || self.has_spent_budget(pod)
    }

    pub(super) fn has_spent_budget(&self, pod: &Pod) -> bool {
        self.protected.contains_key(&pod.metadata.uid)
            || self.catalogue.budget_of(pod).is_some_and(|(_, allowed)| allowed == 0)
    }

    /// The victims that their budgets have no room for.
    pub(super) fn beyond_budgets(&self, victims: &[Arc<Pod>]) -> Vec<Uid> {
        let mut used: HashMap<String, u32> = HashMap::new();
        let is_beyond = |pod: &&Arc<Pod>| {
            self.catalogue
                .budget_of(pod)
                .is_some_and(|(name, allowed)| *used.entry(name).and_modify(|used| *used += 1).or_insert(1) > allowed)
        };
        victims.iter().filter(is_beyond).map(|pod| pod.metadata.uid.clone()).collect()
    }
}
