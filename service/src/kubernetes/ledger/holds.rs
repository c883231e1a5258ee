//! Room that is promised to a waiting pod, from the plan to the Binding.

use std::time::Duration;

use swarmfit_solver::formats::kubernetes::Pod;
use swarmfit_solver::model::Running;

use super::Uid;
use super::state::{Devices, Hold, Ledger, Stage};

/// How long room is kept for a bind call after the scheduler was told of it.
pub const RESERVATION_TIME: Duration = Duration::from_secs(30);
/// How long room is planned for a pod that the scheduler passes over.
pub const PLAN_TIME: Duration = Duration::from_secs(10);

impl Ledger {
    pub(super) fn hold(&mut self, pod: &Pod, place: Running, stage: Stage, gang: Option<String>) -> Option<&mut Hold> {
        let (uid, Running { node, gpu_indices, .. }) = (&pod.metadata.uid, place);
        self.take_hold(uid);
        let pod = self.nodes.get_mut(&node)?.hold(pod, &gpu_indices)?;
        self.refusals.remove(uid);
        self.reservations.remove(uid);
        self.waiting.get_mut(uid).map(|waiting| waiting.planned_since.get_or_insert(self.now));
        let (expires, devices) = (self.now + RESERVATION_TIME, Devices::Untouched);
        let hold = Hold { pod, gpu_indices, stage, devices, expires, gang, awaits: Vec::new(), replaces: None };
        Some(self.holds.entry(uid.clone()).insert_entry(hold).into_mut())
    }

    pub(super) fn set_stage(&mut self, uid: &str, stage: Stage) {
        if let Some(hold) = self.holds.get_mut(uid) {
            hold.stage = stage;
        }
    }

    /// Ends a hold whose room is about to be used again.
    pub(super) fn take_hold(&mut self, uid: &str) -> Option<Hold> {
        let hold = self.holds.remove(uid)?;
        if let Some(node_state) = self.nodes.get_mut(hold.node()) {
            node_state.release(uid);
        }
        self.drop_if_unused(hold.node());
        Some(hold)
    }

    /// Ends a hold, and offers its room to others.
    pub(super) fn release(&mut self, uid: &str) {
        if self.take_hold(uid).is_some() {
            self.request_replan();
        }
    }

    /// The same for all that it must bind with, unless they are being bound.
    pub(super) fn release_with_gang(&mut self, uid: &str) {
        for member in self.held_with(uid) {
            if self.stage(&member).is_some_and(|stage| !stage.is_final()) {
                self.release(&member);
            }
        }
    }

    pub(super) fn release_on(&mut self, node: &str, goes: impl Fn(Stage) -> bool) {
        let held =
            self.nodes.get(node).into_iter().flat_map(|node_state| node_state.held()).map(|pod| &pod.metadata.uid);
        let going: Vec<Uid> = held.filter(|uid| self.stage(uid).is_some_and(&goes)).cloned().collect();
        going.iter().for_each(|uid| self.release_with_gang(uid));
    }

    pub(super) fn drop_plan(&mut self) {
        (self.plan_min_priority, self.planner) = (None, None);
        self.refusals.clear();
        let planned = self.holds.iter().filter(|(_, hold)| hold.stage == Stage::Planned);
        for uid in planned.map(|(uid, _)| uid.clone()).collect::<Vec<_>>() {
            self.take_hold(&uid);
            self.needs_replan = true;
        }
    }

    /// After a pod that was not planned has come to a node, gives up holds there until the rest fit.
    pub(super) fn recheck_holds(&mut self, node: &str) {
        for goes in [|stage| stage == Stage::Planned, |stage| matches!(stage, Stage::Reserved | Stage::Ready)] {
            if self.holds_fit(node) {
                return;
            }
            self.release_on(node, goes);
        }
        self.holds_fit(node);
    }

    fn holds_fit(&mut self, node: &str) -> bool {
        if self.nodes.get(node).is_none_or(|node_state| !node_state.needs_recheck) {
            return true;
        }
        let holds_fit = self.has_room(node);
        if let Some(node_state) = self.nodes.get_mut(node) {
            node_state.needs_recheck = !holds_fit;
        }
        holds_fit
    }
}
