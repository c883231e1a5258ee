//! Follows what the watches report.

use std::collections::HashSet;
use std::sync::Arc;

use swarmfit_solver::formats::kubernetes::{Entry, Kind, Node, Pod};

use super::Uid;
use super::node_state::repels_afar;
use super::state::{Ledger, Waiting};
use crate::kubernetes::policy::Policy;

impl Ledger {
    pub fn set_policy(&mut self, policy: &Arc<Policy>) {
        if !Arc::ptr_eq(&self.policy, policy) {
            if policy.parameters != self.policy.parameters {
                self.parameters = policy.parameters.as_deref().cloned();
            }
            self.policy = Arc::clone(policy);
            self.assign_teams();
        }
    }

    pub fn put_object(&mut self, entry: Entry, exists: bool) {
        let kind = entry.kind;
        if self.catalogue.put(entry, exists) {
            self.follow_kind(kind);
        }
    }

    /// Follows a fresh list of one kind, or with `None` learns that it cannot be read.
    pub fn replace_objects(&mut self, kind: &'static Kind, entries: Option<Vec<Entry>>) {
        if self.catalogue.replace(kind, entries) {
            self.follow_kind(kind);
        }
    }

    fn follow_kind(&mut self, kind: &Kind) {
        if kind.name == "Namespace" {
            self.assign_teams();
        } else if kind.lists_devices() {
            // The GPUs' indices may have changed.
            let has_no_plugin = |name: &str| self.nodes.get(name).is_some_and(|own| !own.has_plugin_gpus);
            let held = self.holds.iter().filter(|(_, hold)| has_no_plugin(hold.node())).map(|own| own.0.clone());
            Vec::from_iter(held).iter().for_each(|uid| self.release_with_gang(uid));
        }
        if kind.group == "resource.k8s.io" {
            self.settle_claim_writes();
            let pods = self.waiting.values().map(|own| &own.pod).chain(self.bound.values());
            let is_misjudged = |pod: &&Arc<Pod>| match self.waiting.get(&pod.metadata.uid) {
                _ if pod.spec.resource_claims.is_empty() => false,
                Some(waiting) => waiting.wants_gpus != self.catalogue.wants_gpus(pod),
                None => !self.runs.contains_key(&pod.metadata.uid) && self.catalogue.wants_gpus(pod),
            };
            for pod in Vec::from_iter(pods.filter(is_misjudged).cloned()) {
                if pod.is_waiting() { _ = self.enqueue(pod) } else { self.note_start(&pod) }
            }
        }
        self.request_replan();
    }

    pub fn set_node(&mut self, node: Arc<Node>) {
        let name = node.metadata.name.clone();
        let node_state = self.nodes.entry(name.clone()).or_default();
        let same_rules =
            node_state.node().is_some_and(|old| old.spec == node.spec && old.metadata.labels == node.metadata.labels);
        let same_hardware = node_state.set_node(Some(node));
        if !same_hardware {
            self.release_on(&name, |stage| !stage.is_final());
        }
        if !(same_rules && same_hardware) {
            self.request_replan();
        }
    }

    pub fn remove_node(&mut self, name: &str) {
        self.release_on(name, |stage| !stage.is_final());
        if let Some(node_state) = self.nodes.get_mut(name) {
            node_state.set_node(None);
        }
        self.drop_if_unused(name);
        self.request_replan();
    }

    /// Follows a fresh list of all nodes.
    pub fn replace_nodes(&mut self, nodes: Vec<Arc<Node>>) {
        let listed: HashSet<&str> = nodes.iter().map(|node| node.metadata.name.as_str()).collect();
        let gone: Vec<String> = self.nodes.keys().filter(|name| !listed.contains(name.as_str())).cloned().collect();
        gone.iter().for_each(|name| self.remove_node(name));
        nodes.into_iter().for_each(|node| self.set_node(node));
    }

    pub fn set_pod(&mut self, pod: Arc<Pod>) {
        if pod.is_waiting() {
            self.enqueue(pod).unconfirmed_since = None;
        } else if pod.is_finished() || pod.spec.node_name.is_empty() {
            self.remove_pod(&pod.metadata.uid);
        } else {
            self.set_bound(pod);
        }
    }

    pub fn remove_pod(&mut self, uid: &str) {
        let is_evicted =
            self.evicted.remove(uid).is_some() || self.bound.get(uid).is_some_and(|pod| pod.is_disrupted());
        self.forget(uid, !is_evicted);
    }

    /// `is_whole` says that it has run until now, and for as long as it meant to.
    fn forget(&mut self, uid: &str, is_whole: bool) {
        self.release_with_gang(uid);
        self.release(uid);
        self.note_end(uid, is_whole);
        self.assumed.remove(uid);
        self.refusals.remove(uid);
        let pod = self.bound.remove(uid).or_else(|| self.waiting.remove(uid).map(|waiting| waiting.pod));
        let Some(pod) = pod else { return };
        self.leave_gang(&pod);
        let node = &pod.spec.node_name;
        self.nodes.get_mut(node).into_iter().for_each(|node_state| node_state.remove_pod(uid));
        let kept_room = self.reservations.remove(uid).is_some() || !pod.status.nominated_node_name.is_empty();
        if kept_room || self.bears_on_plans(&pod) {
            self.request_replan();
        }
        self.drop_if_unused(node);
    }

    /// Follows a fresh list of all pods. Any of them may have been refused while nobody watched.
    pub fn replace_pods(&mut self, mut pods: Vec<Arc<Pod>>) {
        let listed: HashSet<&Uid> = pods.iter().map(|pod| &pod.metadata.uid).collect();
        let known = self.bound.keys().chain(self.waiting.keys());
        let gone: Vec<Uid> = known.filter(|uid| !listed.contains(uid)).cloned().collect();
        gone.iter().for_each(|uid| self.forget(uid, false));
        pods.sort_by_key(|pod| pod.metadata.creation_timestamp);
        pods.into_iter().for_each(|pod| self.set_pod(pod));
        let tried = self.unheld().filter(|waiting| !waiting.pod.status.conditions.is_empty());
        Vec::from_iter(tried.map(|waiting| waiting.pod.metadata.uid.clone())).iter().for_each(|uid| self.park(uid));
        self.request_replan();
    }

    pub(super) fn enqueue(&mut self, pod: Arc<Pod>) -> &mut Waiting {
        let (uid, wants_gpus, is_ours) =
            (pod.metadata.uid.clone(), self.catalogue.wants_gpus(&pod), self.names_our_scheduler(&pod));
        self.note_rival(&pod);
        let before = self.pod(&uid).cloned();
        let is_changed = before.as_ref().is_none_or(|before| {
            before.spec != pod.spec
                || before.metadata.labels != pod.metadata.labels
                || before.gang() != pod.gang()
                || before.status.resource_claim_statuses != pod.status.resource_claim_statuses
        }) || self.waiting.get(&uid).is_some_and(|known| known.wants_gpus != wants_gpus);
        self.follow_gang(before.as_deref(), &pod);
        if is_changed && before.is_some() {
            self.release_with_gang(&uid);
            self.refusals.remove(&uid);
        }
        let is_nominated = !is_ours
            && pod.status.nominated_node_name != before.as_ref().map_or("", |own| &own.status.nominated_node_name);
        if is_nominated
            || is_changed && wants_gpus && self.plan_min_priority.is_some_and(|(lowest, _)| pod.spec.priority > lowest)
        {
            self.drop_plan();
        }
        if is_changed {
            self.note_arrival(
                &pod,
                wants_gpus,
                before.as_ref().is_some_and(|before| !before.spec.scheduling_gates.is_empty()),
            );
        }
        self.arrivals += u64::from(before.is_none());
        let waiting = self.waiting.entry(uid.clone()).or_insert_with(|| Waiting {
            pod: Arc::clone(&pod),
            arrival: self.arrivals,
            since: self.now,
            wants_gpus,
            unconfirmed_since: None,
            planned_since: None,
            refused_since: None,
            is_parked: false,
            is_skipped: false,
            among: None,
            expected_start_ms: None,
            told: None,
            told_moves: None,
        });
        (waiting.pod, waiting.wants_gpus) = (Arc::clone(&pod), wants_gpus);
        // Where no node has room, the scheduler refuses a pod without asking.
        if is_ours && wants_gpus && waiting.refused_since.is_none() && pod.is_unschedulable() {
            self.needs_replan |= !self.refusals.contains_key(&uid);
            self.park(&uid);
        }
        if before.is_none() && is_ours && wants_gpus {
            self.take_over_replacement(&pod);
        }
        self.waiting.get_mut(&uid).expect("it was just listed")
    }

    fn set_bound(&mut self, pod: Arc<Pod>) {
        let uid = &pod.metadata.uid;
        let before = self.pod(uid).cloned();
        self.follow_gang(before.as_deref(), &pod);
        let was_expected = self.holds.get(uid).is_some_and(|hold| hold.stage.is_final() && hold.is_kept_by(&pod));
        if was_expected {
            self.take_hold(uid);
        } else {
            self.release(uid);
        }
        let resized = self.bound.insert(uid.clone(), Arc::clone(&pod)).map(|before| before.to_job() != pod.to_job());
        match resized {
            None => self.note_start(&pod),
            Some(true) => self.request_replan(),
            Some(false) => {}
        }
        self.waiting.remove(uid);
        self.refusals.remove(uid);
        let is_surprise = resized.unwrap_or(!was_expected);
        if is_surprise && self.bears_on_plans(&pod) {
            self.planner = None;
        }
        let node_state = self.nodes.entry(pod.spec.node_name.clone()).or_default();
        node_state.needs_recheck |= is_surprise;
        node_state.set_pod(pod);
    }

    fn bears_on_plans(&self, pod: &Pod) -> bool {
        self.nodes.get(&pod.spec.node_name).is_some_and(|node_state| self.has_gpus(node_state) || repels_afar(pod))
    }

    /// Keeps the gangs in step with a pod.
    fn follow_gang(&mut self, before: Option<&Pod>, pod: &Pod) {
        if before.and_then(Pod::gang) != pod.gang() {
            before.inspect(|before| self.leave_gang(before));
            self.join_gang(pod);
        }
    }
}
