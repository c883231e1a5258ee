//! Which pods must be bound together.

use std::sync::Arc;
use std::time::Duration;

use swarmfit_solver::formats::kubernetes::{GANG_SIZE, Pod};

use super::Uid;
use super::state::{Hold, Ledger, Stage};

/// How long a pod waits for the object that states its gang's size, whose watch may be behind that of the pods.
const OBJECT_WAIT: Duration = Duration::from_secs(5);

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
        let is_new = || self.waiting.get(&pod.metadata.uid).is_some_and(|own| self.now < own.since + OBJECT_WAIT);
        if pod.lacks_gpu_count() {
            return Err(
                "it names a part of a GPU and no nvidia.com/gpu, so HAMi's device plugin would never see it".into()
            );
        } else if self.catalogue.lacks_object_of(pod) && is_new() {
            return Err("the object that describes its gang has not been seen yet".into());
        }
        let Some(gang) = self.catalogue.gang_of(pod) else { return Ok(Gang::single(pod)) };
        let (name, members, wants_gpus) =
            (&gang.name, || self.members(&gang.name), |pod: &Pod| self.catalogue.wants_gpus(pod));
        let size = members().filter_map(|member| self.catalogue.gang_of(member)?.size).max();
        let size = size
            .ok_or_else(|| format!("gang {name} has no size: give it a PodGroup, or its pods the label {GANG_SIZE}"))?
            as usize;
        let is_bound =
            |pod: &Pod| !pod.spec.node_name.is_empty() || self.stage(&pod.metadata.uid) == Some(Stage::Bound);
        let is_present =
            |pod: &&Arc<Pod>| pod.metadata.deletion_timestamp.is_none() && pod.spec.scheduling_gates.is_empty();
        // The scheduler never asks about a member with no GPU, so that one only has to exist.
        let (mut waiting, settled): (Vec<_>, Vec<_>) =
            members().filter(is_present).partition(|member| wants_gpus(member) && !is_bound(member));
        let is_begun = settled.iter().any(|member| wants_gpus(member));
        // A controller does not replace the pods that have succeeded.
        let lacking =
            size.saturating_sub(settled.len()).min(if is_begun && !gang.is_labelled { waiting.len() } else { size });
        if lacking == 0 {
            return Ok(Gang::single(pod));
        }
        if waiting.len() < lacking {
            return Err(format!("gang {name} has {} of its {size} pods", settled.len() + waiting.len()));
        }
        if self.gang_backoffs.contains_key(name) {
            return Err(format!(
                "gang {name} was not ready to bind within {:?}, and gave up its room",
                self.setup.gang_timeout
            ));
        }
        waiting.sort_by_key(|member| self.waiting.get(&member.metadata.uid).map(|waiting| waiting.arrival));
        Ok(Gang { pods: waiting.into_iter().take(lacking).cloned().collect(), name: Some(gang.name.clone()), is_begun })
    }

    pub(super) fn members(&self, gang: &str) -> impl Iterator<Item = &Arc<Pod>> {
        self.gangs.get(gang).into_iter().flatten().filter_map(|uid| self.pod(uid))
    }

    /// Whether another pod names the same gang, even one whose size is unknown.
    pub(super) fn has_gang_mates(&self, pod: &Pod) -> bool {
        pod.gang().is_some_and(|gang| self.members(&gang.name).nth(1).is_some())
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
