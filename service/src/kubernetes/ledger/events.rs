//! Follows what the watches report of nodes and pods.

use std::collections::HashSet;
use std::sync::Arc;

use swarmfit_solver::formats::kubernetes::{Node, Pod};

use super::pods::{Uid, wants_gpus};
use super::state::{Ledger, Waiting};

impl Ledger {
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
        self.release_with_gang(uid);
        self.release(uid);
        let pod = self.bound.remove(uid).or_else(|| self.waiting.remove(uid).map(|waiting| waiting.pod));
        let Some(pod) = pod else { return };
        self.note_end(&pod);
        self.leave_gang(&pod);
        if let Some(node_state) = self.nodes.get_mut(&pod.spec.node_name) {
            node_state.remove_pod(uid);
            let freed_room = node_state.has_gpus();
            self.drop_if_unused(&pod.spec.node_name);
            if freed_room {
                self.request_replan();
            }
        }
    }

    /// Follows a fresh list of all pods. Any of them may have been refused while nobody watched.
    pub fn replace_pods(&mut self, mut pods: Vec<Arc<Pod>>) {
        let listed: HashSet<&Uid> = pods.iter().map(|pod| &pod.metadata.uid).collect();
        let known = self.bound.keys().chain(self.waiting.keys());
        let gone: Vec<Uid> = known.filter(|uid| !listed.contains(uid)).cloned().collect();
        gone.iter().for_each(|uid| self.remove_pod(uid));
        pods.sort_by_key(|pod| pod.metadata.creation_timestamp);
        pods.into_iter().for_each(|pod| self.set_pod(pod));
        let ours: Vec<Uid> = self.unheld().map(|waiting| waiting.pod.metadata.uid.clone()).collect();
        ours.iter().for_each(|uid| self.park(uid));
        self.request_replan();
    }

    pub(super) fn enqueue(&mut self, pod: Arc<Pod>) -> &mut Waiting {
        let uid = pod.metadata.uid.clone();
        let before = self.pod(&uid).cloned();
        let is_changed = before.as_ref().is_none_or(|before| before.spec != pod.spec || before.gang() != pod.gang());
        self.follow_gang(before.as_deref(), &pod);
        let wants_gpus = wants_gpus(&pod);
        if is_changed && before.is_some() {
            self.release_with_gang(&uid);
            self.refusals.remove(&uid);
        }
        if is_changed
            && wants_gpus
            && self.plan_min_priority.is_some_and(|(min_priority, _)| pod.spec.priority > min_priority)
        {
            self.drop_plan();
        }
        self.arrivals += u64::from(before.is_none());
        let waiting = self.waiting.entry(uid).or_insert_with(|| Waiting {
            pod: Arc::clone(&pod),
            arrival: self.arrivals,
            wants_gpus,
            unconfirmed_since: None,
            planned_since: None,
            refused_since: None,
            is_parked: false,
            is_skipped: false,
            awaits_budget: false,
        });
        waiting.pod = pod;
        waiting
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
        self.waiting.remove(uid);
        self.refusals.remove(uid);
        let resized = self.bound.insert(uid.clone(), Arc::clone(&pod)).map(|before| before.to_job() != pod.to_job());
        match resized {
            None => self.note_start(&pod),
            Some(true) => self.request_replan(),
            Some(false) => {}
        }
        let node_state = self.nodes.entry(pod.spec.node_name.clone()).or_default();
        node_state.needs_recheck |= resized.unwrap_or(!was_expected);
        node_state.set_pod(pod);
    }

    /// Keeps the gangs in step with a pod.
    fn follow_gang(&mut self, before: Option<&Pod>, pod: &Pod) {
        if before.and_then(Pod::gang) != pod.gang() {
            before.inspect(|before| self.leave_gang(before));
            self.join_gang(pod);
        }
    }
}
