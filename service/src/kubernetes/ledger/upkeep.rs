//! What the passing of time does: holds expire, parked pods get another look, and the parameters are tuned.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::Serialize;
use swarmfit_solver::formats::kubernetes::Pod;
use swarmfit_solver::model::{Job, Node, Problem};
use swarmfit_solver::{Options, Parameters, Solver};
use utoipa::ToSchema;

use super::holds::RESERVATION_TIME;
use super::{Ledger, Site, Stage, Uid, Waiting};

/// How long room is planned for a pod that the scheduler passes over.
pub const PLAN_TIME: Duration = Duration::from_secs(10);
/// Each costs a write. The first that is bound makes the scheduler retry the others by itself.
const MAX_WAKES_AT_ONCE: usize = 16;
const LEAST_PODS_TO_LEARN_FROM: usize = 64;
const TUNING_TIME: Duration = Duration::from_secs(1);

/// How full the GPU nodes are.
#[derive(Debug, Default, PartialEq, Serialize, ToSchema)]
pub struct Usage {
    pub gpus: usize,
    pub gpus_allocated: f64,
    /// Nodes on which no GPU is in use.
    pub idle_nodes: usize,
    pub waiting_pods: usize,
}

/// The empty cluster and its latest pods, to tune on without holding the ledger.
pub struct Lesson {
    nodes: Vec<Node>,
    history: Vec<Job>,
}

impl Lesson {
    pub fn learn(self) -> Option<Parameters> {
        let mut options = Options::default();
        (options.window, options.time_limit) = (Some(1), Some(TUNING_TIME));
        let problem = Problem::new(self.nodes, Vec::new()).ok()?;
        Solver::new(options).history(&self.history).solve(&problem).ok()?.parameters
    }
}

impl Ledger {
    /// Gives the pods that the scheduler must be made to try again.
    pub fn tick(&mut self, now: Instant) -> Vec<Arc<Pod>> {
        self.expire_holds(now);
        self.expire_marks(now);
        let was_stirred = std::mem::take(&mut self.is_stirred);
        let parked = self.unheld().filter(|waiting| waiting.is_parked && !waiting.is_dormant);
        if let Some(floor) = parked.map(|waiting| waiting.pod.spec.priority).min().filter(|_| was_stirred) {
            self.plan(floor, None, now);
        }
        let has_hope = |waiting: &&Waiting| match self.holds.get(&waiting.pod.metadata.uid) {
            Some(hold) if hold.stage == Stage::Awaiting => was_stirred || !self.has_leavers(hold.node()),
            Some(hold) => !hold.stage.is_final(),
            None => was_stirred && waiting.awaits_budget,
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

    /// `None` until enough pods have come since the last one.
    pub fn lesson(&mut self) -> Option<Lesson> {
        (self.unlearnt_pods >= LEAST_PODS_TO_LEARN_FROM).then(|| {
            self.unlearnt_pods = 0;
            let nodes = self.sites.values().filter(|site| site.has_gpus()).filter_map(Site::hardware).cloned();
            Lesson { nodes: nodes.collect(), history: self.history.iter().cloned().collect() }
        })
    }

    pub fn set_parameters(&mut self, parameters: Parameters) {
        self.parameters = Some(parameters);
    }

    /// Binds, in this ledger alone, every waiting pod that fits.
    pub fn bind_in_thought(&mut self, now: Instant) {
        let is_new = |waiting: &Waiting| waiting.refused_since.is_none();
        if !(self.is_stirred || self.unheld().any(is_new)) {
            return;
        }
        let floor = self.unheld().map(|waiting| waiting.pod.spec.priority).min();
        self.plan(floor.unwrap_or(0), None, now);
        let placed: Vec<Arc<Pod>> = self.holds.values().map(|hold| Arc::clone(&hold.pod)).collect();
        self.holds.values_mut().for_each(|hold| hold.stage = Stage::Bound);
        placed.iter().for_each(|pod| self.set_pod(Arc::clone(pod)));
        self.waiting.values_mut().for_each(|waiting| waiting.refused_since = waiting.refused_since.or(Some(now)));
    }

    /// Why the last plan left a pod out.
    pub fn reason(&self, pod: &Arc<Pod>) -> Option<String> {
        self.refusals.get(&pod.metadata.uid).map(|refusal| refusal.reason.clone()).or_else(|| self.unit_of(pod).err())
    }

    pub fn usage(&self) -> Usage {
        let round = super::round::Round::new(&self.sites, None);
        let gpus = round.sites.iter().filter_map(|site| site.hardware()).map(|node| node.devices.len()).sum();
        let idle_nodes = round.sites.iter().filter(|site| site.jobs().iter().all(|job| job.gpus.count == 0)).count();
        let percent = round.occupied().solve(self.untuned(), None).map_or(0.0, |answer| answer.allocated_percent);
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
            let awaits = |hold: &super::Hold| hold.stage == Stage::Awaiting && self.has_leavers(hold.node());
            if members.iter().filter_map(|member| self.holds.get(member)).any(awaits) {
                self.holds.entry(uid).and_modify(|hold| hold.expires = now + RESERVATION_TIME);
                continue;
            }
            let Some(hold) = self.holds.get(&uid) else { continue };
            match hold.gang.clone().filter(|_| hold.stage != Stage::Planned) {
                Some(gang) => drop(self.resting.insert(gang, now + self.gang_timeout)),
                None => self.mark_dormant(&members),
            }
            self.release_with_gang(&uid);
        }
    }

    fn mark_dormant(&mut self, uids: &[Uid]) {
        for uid in uids {
            self.waiting.entry(uid.clone()).and_modify(|waiting| waiting.is_dormant = true);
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
        let before = self.resting.len() + self.spared.len();
        for marks in [&mut self.resting, &mut self.spared, &mut self.evicted] {
            marks.retain(|_, until| *until > now);
        }
        if self.resting.len() + self.spared.len() < before {
            self.stir();
        }
        let is_ghost = |(uid, waiting): &(&Uid, &Waiting)| {
            waiting.unconfirmed_since.is_some_and(|since| now.duration_since(since) >= RESERVATION_TIME)
                && !self.stage(uid).is_some_and(Stage::is_final)
        };
        let ghosts: Vec<Uid> = self.waiting.iter().filter(is_ghost).map(|(uid, _)| uid.clone()).collect();
        ghosts.iter().for_each(|uid| self.remove_pod(uid));
    }
}
