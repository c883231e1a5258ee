//! Moves running pods so that a waiting one starts: each is evicted, and its replacement gets the planned place.

use std::sync::Arc;
use std::time::Duration;

use swarmfit_solver::formats::kubernetes::{Pod, PodStatus};
use swarmfit_solver::model::{MoveGroup, Running};

use super::cycle::{Answer, Premises};
use super::orders::{Evictions, Note};
use super::state::{Consolidation, Ledger, Stage};

/// A dry run tells of one pod no more often than this.
const DRY_RUN_PAUSE: Duration = Duration::from_secs(600);

impl Ledger {
    /// Takes on one group of moves at a time, and only while no pod is leaving for another.
    pub(super) fn consolidate(&mut self) {
        let now = self.now;
        let allowed = self.setup.max_moves_per_hour.saturating_sub(self.history.moves_in_last_hour(self.now_ms()));
        let max_moves = allowed.min(self.policy.options.rules.max_moves as usize);
        if !self.policy.consolidates || max_moves == 0 || self.holds.values().any(|hold| hold.stage == Stage::Nominated)
        {
            return;
        }
        let mut gangs = self.batch(None);
        gangs.retain(|gang| self.is_shadow() || !gang.pods.iter().any(|pod| self.catalogue.lacks_rules_of(pod)));
        let Some(answer) =
            gangs.first().and_then(|_| self.cycle(&gangs, &Premises { max_moves, ..Premises::default() }))
        else {
            return;
        };
        let Some(group) = answer.plan.solution.plan.as_ref().and_then(|plan| plan.move_groups.first()) else { return };
        let Some(first) = group.starts.first().and_then(|&at| answer.pods.get(at)) else { return };
        let each = group
            .moves
            .iter()
            .filter_map(|own| Some(format!("{} to {}", answer.pods[own.0].key(), answer.place(own.0)?.node)));
        let moves = Vec::from_iter(each).join(", ");
        if self.setup.consolidation == Consolidation::Evict || self.is_shadow() {
            tracing::info!(pod = first.key(), moves, "consolidating");
            self.make_moves(
                &answer,
                group,
                format!("{} needs its room, and its replacement has room elsewhere", first.key()),
            );
        } else if let Some(waiting) = self
            .waiting
            .get_mut(&first.metadata.uid)
            .filter(|own| own.told_moves.is_none_or(|told| now.duration_since(told) >= DRY_RUN_PAUSE))
        {
            tracing::info!(pod = first.key(), moves, "consolidation, as a dry run");
            let text = format!(
                "It would start if these pods moved, at a cost of {} GPU-seconds: {moves}",
                group.cost_gpu_ms() / 1000
            );
            self.orders.notes.push(Note { pod: Arc::clone(first), reason: "WouldConsolidate", text });
            (waiting.told_moves, self.orders.moves) = (Some(now), self.orders.moves + group.moves.len());
        }
    }

    fn make_moves(&mut self, answer: &Answer, group: &MoveGroup, why: String) {
        let victims = Vec::from_iter(group.moves.iter().map(|own| Arc::clone(&answer.pods[own.0])));
        for at in group.moves.iter().map(|own| own.0).chain(group.starts.iter().copied()) {
            let (mut pod, Some(place)) = (Pod::clone(&answer.pods[at]), answer.place(at)) else { continue };
            let (is_mover, gang) = (!pod.is_waiting(), answer.plan.problem.jobs()[at].terms().gang.clone());
            let in_the_way = victims.iter().filter(|victim| !is_mover || victim.spec.node_name == place.node);
            let (awaits, replaces) = (
                in_the_way.map(|victim| victim.metadata.uid.clone()).collect(),
                is_mover.then(|| pod.metadata.uid.clone()),
            );
            if is_mover {
                (pod.metadata.uid, pod.status) = (format!("replacement of {}", pod.metadata.uid), PodStatus::default());
            }
            if let Some(hold) = self.hold(&pod, place, Stage::Nominated, gang) {
                (hold.awaits, hold.replaces) = (awaits, replaces);
            }
        }
        self.history.note_moves(victims.len(), self.now_ms());
        self.orders.moves += victims.len();
        self.order_evictions(Evictions { victims, reason: "Consolidated", why });
    }

    /// Gives a new pod the room that is held for the replacement of one that had its controller and its needs.
    pub(super) fn take_over_replacement(&mut self, pod: &Arc<Pod>) {
        let needs = |pod: &Pod| Some(pod.to_job()).map(|job| (job.cpu_milli, job.memory_mib, job.gpus));
        let is_like = |old: &Pod| {
            (&old.metadata.namespace, &old.metadata.owner_references)
                == (&pod.metadata.namespace, &pod.metadata.owner_references)
                && needs(old) == needs(pod)
        };
        let held = self.holds.iter().filter(|(_, hold)| hold.replaces.is_some() && is_like(&hold.pod));
        let Some(old) = held
            .min_by_key(|own| (own.1.pod.metadata.name != pod.metadata.name, own.0))
            .map(|own| own.0.clone())
            .and_then(|uid| self.take_hold(&uid))
        else {
            return;
        };
        // The old pod counts against the same limit until it has gone.
        let former = old
            .replaces
            .as_ref()
            .filter(|&uid| self.bound.get(uid).is_some_and(|former| self.share_a_bound(former, pod)));
        let awaits = old.awaits.iter().chain(former).cloned().collect();
        if let Some(hold) = self.hold(pod, Running::new(old.node(), old.gpu_indices.clone()), Stage::Nominated, None) {
            hold.awaits = awaits;
        }
    }
}
