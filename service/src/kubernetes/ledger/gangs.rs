//! Which pods must be bound together.

use std::sync::Arc;

use swarmfit_solver::formats::kubernetes::{GANG_SIZE, Pod};

use super::pods::{Uid, wants_gpus};
use super::state::{Hold, Ledger, Stage};

/// Pods that are placed all or none. A pod that needs no others is a gang of one, with no name.
pub struct Gang {
    pub pods: Vec<Arc<Pod>>,
    pub name: Option<String>,
    /// A part of the gang is bound already, as when a leader died while binding it.
    pub is_begun: bool,
}

impl Gang {
    pub fn single(pod: &Arc<Pod>) -> Self {
        Self { pods: vec![Arc::clone(pod)], name: None, is_begun: false }
    }

    pub fn priority(&self) -> i32 {
        self.pods.iter().map(|pod| pod.spec.priority).max().unwrap_or(0)
    }

    pub fn has(&self, uid: &str) -> bool {
        self.pods.iter().any(|pod| pod.metadata.uid == uid)
    }
}

impl Ledger {
    /// The pod alone, or the oldest pods that make up its gang's size; or why they cannot start yet.
    pub(super) fn gang_of(&self, pod: &Arc<Pod>) -> Result<Gang, String> {
        let Some(gang) = pod.gang() else { return Ok(Gang::single(pod)) };
        let (name, members) = (&gang.name, || self.members(&gang.name));
        let size = members().filter_map(|member| member.gang()?.size).max();
        let size =
            size.ok_or_else(|| format!("gang {name} has no size: give its pods the label {GANG_SIZE}"))? as usize;
        let is_bound =
            |pod: &Pod| !pod.spec.node_name.is_empty() || self.stage(&pod.metadata.uid) == Some(Stage::Bound);
        let is_present =
            |pod: &&Arc<Pod>| pod.metadata.deletion_timestamp.is_none() && pod.spec.scheduling_gates.is_empty();
        // The scheduler never asks about a member with no GPU, so that one only has to exist.
        let (mut waiting, settled): (Vec<_>, Vec<_>) =
            members().filter(is_present).partition(|member| wants_gpus(member) && !is_bound(member));
        let lacking = size.saturating_sub(settled.len());
        if lacking == 0 {
            return Ok(Gang::single(pod));
        }
        if waiting.len() < lacking {
            return Err(format!("gang {name} has {} of its {size} pods", settled.len() + waiting.len()));
        }
        if self.gang_backoffs.contains_key(name) {
            return Err(format!(
                "gang {name} was not ready to bind within {:?}, and gave up its room",
                self.gang_timeout
            ));
        }
        waiting.sort_by_key(|member| self.waiting.get(&member.metadata.uid).map(|waiting| waiting.arrival));
        let is_begun = settled.iter().any(|member| wants_gpus(member));
        Ok(Gang { pods: waiting.into_iter().take(lacking).cloned().collect(), name: Some(gang.name.clone()), is_begun })
    }

    pub(super) fn members(&self, gang: &str) -> impl Iterator<Item = &Arc<Pod>> {
        self.gangs.get(gang).into_iter().flatten().filter_map(|uid| self.pod(uid))
    }

    /// The pods that hold room together with this one, itself included.
    pub(super) fn held_with(&self, uid: &str) -> Vec<Uid> {
        let Some(hold) = self.holds.get(uid) else { return Vec::new() };
        let Some(members) = hold.gang.as_ref().and_then(|gang| self.gangs.get(gang)) else { return vec![uid.into()] };
        let is_with_it = |other: &Hold| other.gang == hold.gang && other.stage.is_final() == hold.stage.is_final();
        members.iter().filter(|member| self.holds.get(*member).is_some_and(is_with_it)).cloned().collect()
    }

    pub(super) fn join_gang(&mut self, pod: &Pod) {
        if let Some(gang) = pod.gang() {
            self.gangs.entry(gang.name).or_default().insert(pod.metadata.uid.clone());
            self.needs_replan = true;
        }
    }

    pub(super) fn leave_gang(&mut self, pod: &Pod) {
        self.release_with_gang(&pod.metadata.uid);
        let Some(gang) = pod.gang() else { return };
        if let Some(members) = self.gangs.get_mut(&gang.name) {
            members.remove(&pod.metadata.uid);
            if members.is_empty() {
                self.gangs.remove(&gang.name);
            }
        }
    }
}
