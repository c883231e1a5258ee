//! Answers bind calls, and follows each Binding until the API server has it.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Instant;

use swarmfit_solver::formats::kubernetes::Pod;

use super::filter::Verdict;
use super::state::{Ledger, Stage};

/// What a bind call must do.
#[derive(Debug)]
pub enum Admission {
    /// Bind these pods, all or none, and report each with [`Ledger::finish`].
    Go(Vec<Arc<Pod>>),
    /// Another call will bind it, for this reason.
    Later(String),
    Done,
    Refused(String),
}

impl Ledger {
    /// Takes a bind call.
    pub fn admit(&mut self, uid: &str, node: &str, now: Instant) -> Admission {
        self.recheck_holds(node);
        let Some(pod) = self.waiting.get(uid).map(|waiting| Arc::clone(&waiting.pod)) else {
            return self.progress(uid, node);
        };
        if !self.catalogue.wants_gpus(&pod) {
            let mut pod = Pod::clone(&pod);
            pod.spec.node_name = node.into();
            pod.metadata.annotations.clear();
            return Admission::Go(vec![Arc::new(pod)]);
        }
        // The hold may have expired, or an earlier leader made it.
        if let Verdict::Wait(reason) | Verdict::Retry(reason) = self.place(&pod, &HashSet::from([node]), now) {
            return Admission::Refused(reason);
        } else if !self.has_devices(uid) {
            return Admission::Refused("its claims do not have the devices that are held for it".into());
        }
        if self.stage(uid).is_none_or(Stage::is_final) {
            return self.progress(uid, node);
        }
        self.set_stage(uid, Stage::Ready);
        let members = self.held_with(uid);
        let ready = members.iter().filter(|member| self.stage(member) == Some(Stage::Ready)).count();
        if ready < members.len() {
            return Admission::Later(format!("waiting for its gang: {ready} of {} pods are ready", members.len()));
        }
        members.iter().for_each(|member| self.set_stage(member, Stage::Binding));
        Admission::Go(members.iter().map(|member| Arc::clone(&self.holds[member].pod)).collect())
    }

    /// How a pod that another call binds is doing.
    pub fn progress(&self, uid: &str, node: &str) -> Admission {
        if let Some(pod) = self.bound.get(uid) {
            let elsewhere = || Admission::Refused(format!("the pod is already bound to {}", pod.spec.node_name));
            return if pod.spec.node_name == node { Admission::Done } else { elsewhere() };
        }
        match self.holds.get(uid).filter(|hold| hold.node() == node).map(|hold| hold.stage) {
            Some(Stage::Bound) => Admission::Done,
            Some(Stage::Binding | Stage::Ready) => Admission::Later("its binding is under way".into()),
            _ => Admission::Refused(format!("no room is held for the pod on {node}")),
        }
    }

    /// The scheduler no longer counts on this pod being bound.
    pub fn withdraw(&mut self, uid: &str) {
        if self.stage(uid) == Some(Stage::Ready) {
            self.set_stage(uid, Stage::Reserved);
        }
    }

    /// The last look before a Binding is sent.
    pub fn still_fits(&mut self, pod: &Pod) -> bool {
        let node = &pod.spec.node_name;
        self.recheck_holds(node);
        !self.catalogue.wants_gpus(pod)
            || self.holds.contains_key(&pod.metadata.uid)
                && self.nodes.get(node).is_some_and(|node_state| !node_state.needs_recheck)
    }

    /// Takes the API server's word on a Binding.
    pub fn finish(&mut self, uid: &str, is_bound: bool) {
        match self.stage(uid) {
            Some(Stage::Binding) if is_bound => self.set_stage(uid, Stage::Bound),
            Some(Stage::Binding) => self.release(uid),
            _ => {}
        }
    }
}
