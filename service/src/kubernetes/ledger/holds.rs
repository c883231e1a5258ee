//! Room that is promised to a waiting pod, from the plan to the Binding.

use std::time::{Duration, Instant};

use swarmfit_solver::formats::kubernetes::Pod;

use super::pods::Uid;
use super::problem::Place;
use super::state::{Hold, Ledger, Stage};

/// How long room is kept for a bind call after the scheduler was told of it.
pub const RESERVATION_TIME: Duration = Duration::from_secs(30);

impl Ledger {
    pub(super) fn hold(&mut self, pod: &Pod, place: &Place, stage: Stage, gang: Option<String>, now: Instant) {
        let uid = &pod.metadata.uid;
        self.take_hold(uid);
        if let Some(pod) =
            self.nodes.get_mut(&place.node).and_then(|node_state| node_state.hold(pod, &place.gpu_indices))
        {
            self.refusals.remove(uid);
            self.holds.insert(uid.clone(), Hold { pod, stage, expires: now + RESERVATION_TIME, gang });
        }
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
        self.plan_min_priority = None;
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
        let Some(node_state) = self.nodes.get(node).filter(|node_state| node_state.needs_recheck) else { return true };
        let holds_fit = node_state.has_room_for(|pod| self.stage(&pod.metadata.uid) != Some(Stage::Nominated));
        if let Some(node_state) = self.nodes.get_mut(node) {
            node_state.needs_recheck = !holds_fit;
        }
        holds_fit
    }
}
