//! What the passing of time does: holds expire, and parked pods get another look.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::Serialize;
use swarmfit_solver::formats::kubernetes::Pod;
use utoipa::ToSchema;

use super::holds::RESERVATION_TIME;
use super::pods::Uid;
use super::problem::ProblemBuilder;
use super::state::{Hold, Ledger, Stage, Waiting};

/// How long room is planned for a pod that the scheduler passes over.
pub const PLAN_TIME: Duration = Duration::from_secs(10);
/// Each costs a write. The first that is bound makes the scheduler retry the others by itself.
const MAX_WAKES_AT_ONCE: usize = 16;

/// How full the GPU nodes are.
#[derive(Debug, Default, PartialEq, Serialize, ToSchema)]
pub struct Usage {
    pub gpus: usize,
    pub gpus_allocated: f64,
    /// Nodes on which no GPU is in use.
    pub idle_nodes: usize,
    pub waiting_pods: usize,
}

impl Ledger {
    /// Gives the pods that the scheduler must be made to try again.
    pub fn tick(&mut self, now: Instant) -> Vec<Arc<Pod>> {
        self.note_tick(now);
        self.expire_holds(now);
        self.expire_marks(now);
        let needed_replan = std::mem::take(&mut self.needs_replan);
        let parked = self.unheld().filter(|waiting| waiting.is_parked && !waiting.is_skipped);
        if let Some(min_priority) = parked.map(|waiting| waiting.pod.spec.priority).min().filter(|_| needed_replan) {
            self.plan(min_priority, None, now);
        }
        let has_hope = |waiting: &&Waiting| match self.holds.get(&waiting.pod.metadata.uid) {
            Some(hold) if hold.stage == Stage::Nominated => needed_replan || !self.has_terminating_pods(hold.node()),
            Some(hold) => !hold.stage.is_final(),
            None => needed_replan && waiting.awaits_budget,
        };
        let mut woken: Vec<&Waiting> =
            self.waiting.values().filter(|waiting| waiting.is_parked).filter(has_hope).collect();
        woken.sort_by_key(|waiting| (Reverse(waiting.pod.spec.priority), waiting.arrival));
        let woken: Vec<Arc<Pod>> =
            woken.iter().take(MAX_WAKES_AT_ONCE).map(|waiting| Arc::clone(&waiting.pod)).collect();
        for pod in &woken {
            self.waiting.entry(pod.metadata.uid.clone()).and_modify(|waiting| waiting.is_parked = false);
        }
        woken
    }

    /// Binds, in this ledger alone, every waiting pod that fits.
    pub fn assume_bindings(&mut self, now: Instant) {
        self.note_tick(now);
        let is_new = |waiting: &Waiting| waiting.refused_since.is_none();
        if !(self.needs_replan || self.unheld().any(is_new)) {
            return;
        }
        let min_priority = self.unheld().map(|waiting| waiting.pod.spec.priority).min();
        self.plan(min_priority.unwrap_or(0), None, now);
        let placed: Vec<Arc<Pod>> = self.holds.values().map(|hold| Arc::clone(&hold.pod)).collect();
        self.holds.values_mut().for_each(|hold| hold.stage = Stage::Bound);
        placed.iter().for_each(|pod| self.set_pod(Arc::clone(pod)));
        self.waiting.values_mut().for_each(|waiting| waiting.refused_since = waiting.refused_since.or(Some(now)));
    }

    /// Why the last plan left a pod out.
    pub fn reason(&self, pod: &Arc<Pod>) -> Option<String> {
        self.refusals.get(&pod.metadata.uid).map(|refusal| refusal.reason.clone()).or_else(|| self.gang_of(pod).err())
    }

    pub fn usage(&self) -> Usage {
        let builder = ProblemBuilder::new(&self.nodes, None);
        let gpus =
            builder.nodes.iter().filter_map(|node_state| node_state.hardware()).map(|node| node.devices.len()).sum();
        let idle_nodes =
            builder.nodes.iter().filter(|node_state| node_state.jobs().iter().all(|job| job.gpus.count == 0)).count();
        let percent =
            builder.occupied().solve(self.without_search(), None).map_or(0.0, |answer| answer.allocated_percent);
        let gpus_allocated = (percent * gpus as f64).round() / 100.0;
        Usage { gpus, gpus_allocated, idle_nodes, waiting_pods: self.unheld().count() }
    }

    /// The waiting GPU pods that have room, and those that have none.
    pub fn counts(&self) -> (usize, usize) {
        (self.holds.len(), self.unheld().count())
    }

    fn expire_holds(&mut self, now: Instant) {
        let is_due = |uid: &Uid, stage: Stage, expires: Instant| match stage {
            Stage::Planned => self.waiting.get(uid).is_some_and(|waiting| self.is_passed_over(waiting, now)),
            _ => !stage.is_final() && expires <= now,
        };
        let due = self.holds.iter().filter(|(uid, hold)| is_due(uid, hold.stage, hold.expires));
        for uid in due.map(|(uid, _)| uid.clone()).collect::<Vec<_>>() {
            let members = self.held_with(&uid);
            let awaits = |hold: &Hold| hold.stage == Stage::Nominated && self.has_terminating_pods(hold.node());
            if members.iter().filter_map(|member| self.holds.get(member)).any(awaits) {
                self.holds.entry(uid).and_modify(|hold| hold.expires = now + RESERVATION_TIME);
                continue;
            }
            let Some(hold) = self.holds.get(&uid) else { continue };
            match hold.gang.clone().filter(|_| hold.stage != Stage::Planned) {
                Some(gang) => drop(self.gang_backoffs.insert(gang, now + self.gang_timeout)),
                None => self.mark_skipped(&members),
            }
            self.release_with_gang(&uid);
        }
    }

    fn mark_skipped(&mut self, uids: &[Uid]) {
        for uid in uids {
            self.waiting.entry(uid.clone()).and_modify(|waiting| waiting.is_skipped = true);
        }
    }

    /// The scheduler has gone on to later pods, or has fallen silent. A long queue alone expires nothing.
    fn is_passed_over(&self, waiting: &Waiting, now: Instant) -> bool {
        let is_old = |since: Instant| now.duration_since(since) >= PLAN_TIME;
        waiting.planned_since.is_some_and(is_old)
            && !waiting.is_parked
            && self.last_asked.is_none_or(|(time, arrival)| arrival > waiting.arrival || is_old(time))
    }

    fn expire_marks(&mut self, now: Instant) {
        let before = self.gang_backoffs.len() + self.protected.len();
        for marks in [&mut self.gang_backoffs, &mut self.protected, &mut self.evicted] {
            marks.retain(|_, until| *until > now);
        }
        if self.gang_backoffs.len() + self.protected.len() < before {
            self.request_replan();
        }
        let is_stale = |(uid, waiting): &(&Uid, &Waiting)| {
            waiting.unconfirmed_since.is_some_and(|since| now.duration_since(since) >= RESERVATION_TIME)
                && !self.stage(uid).is_some_and(Stage::is_final)
        };
        let stale: Vec<Uid> = self.waiting.iter().filter(is_stale).map(|(uid, _)| uid.clone()).collect();
        stale.iter().for_each(|uid| self.remove_pod(uid));
    }
}
