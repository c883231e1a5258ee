//! Plans for all waiting pods at once, and holds what the scheduler gives them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use swarmfit_solver::formats::kubernetes::Pod;
use swarmfit_solver::model::{Action, Outcome, ReasonCode};

use super::Uid;
use super::cycle::{Answer, MIN_PODS_TO_SEARCH, Premises};
use super::gangs::Gang;
use super::orders::Evictions;
use super::state::{Ledger, Refusal, Stage};

const MAX_PLANNED_PODS: usize = 4096;
/// Each attempt spares the victims that the one before took beyond a budget. The last evicts nobody.
const MAX_ATTEMPTS: usize = 8;

impl Ledger {
    /// The pod that the scheduler has `asked` about is planned for however long the queue is.
    pub(super) fn plan(&mut self, asked: Option<&str>, forecasts: bool) {
        if self.planner.is_some() && self.extend_plan(&self.batch(asked)).is_some() {
            return;
        }
        self.drop_plan();
        let gangs = self.batch(asked);
        if let Some((answer, premises)) = self.cycle_within_budgets(&gangs, forecasts) {
            self.adopt(&gangs, answer, &premises);
        }
        self.needs_replan = false;
    }

    /// Places new pods with the last plan's scheduler, if they all fit.
    fn extend_plan(&mut self, gangs: &[Gang]) -> Option<()> {
        let single = |gang: &Gang| {
            Some((
                Arc::clone(gang.pods.first().filter(|_| gang.name.is_none())?),
                self.standing_of_waiting(&gang.pods[0], gang),
            ))
        };
        let (pods, standings): (Vec<_>, Vec<_>) = gangs.iter().map(single).collect::<Option<_>>()?;
        let mut planner = self.planner.take().filter(|_| pods.len() < MIN_PODS_TO_SEARCH)?;
        let places = planner.extend(&Vec::from_iter(pods.iter().map(|pod| &**pod).zip(standings)), self.now_ms())?;
        for (pod, place) in pods.iter().zip(places) {
            self.hold(pod, place, Stage::Planned, None);
            self.plan_min_priority =
                Some((self.plan_min_priority.map_or(i32::MAX, |own| own.0).min(pod.spec.priority), false));
        }
        self.planner = Some(planner);
        Some(())
    }

    /// The gangs to plan, by arrival. Past the limit, the highest priorities and the first pods of each team are taken.
    pub(super) fn batch(&self, asked: Option<&str>) -> Vec<Gang> {
        let others = self.unheld().filter(|waiting| !waiting.is_skipped && Some(&*waiting.pod.metadata.uid) != asked);
        let mut waiting = Vec::from_iter(others);
        waiting.sort_by_key(|waiting| waiting.arrival);
        if waiting.len() > MAX_PLANNED_PODS {
            let mut counts: HashMap<_, usize> = HashMap::new();
            waiting.sort_by_cached_key(|own| {
                let count = counts.entry(self.runs.get(&own.pod.metadata.uid).map(|run| &run.team)).or_default();
                *count += 1;
                (Reverse(own.pod.spec.priority), *count)
            });
            waiting.truncate(MAX_PLANNED_PODS);
        }
        waiting.extend(asked.and_then(|uid| self.waiting.get(uid)));
        waiting.sort_by_key(|waiting| waiting.arrival);
        let (mut gangs, mut seen_gangs) = (Vec::new(), HashSet::new());
        for pod in waiting.into_iter().map(|waiting| &waiting.pod) {
            let name = pod.gang().map(|gang| gang.name);
            if name.as_ref().is_some_and(|name| seen_gangs.contains(name)) {
                continue;
            }
            let gang = self.gang_of(pod);
            seen_gangs.extend(name.filter(|_| !gang.as_ref().is_ok_and(|gang| gang.name.is_none())));
            gangs.extend(
                gang.ok().filter(|gang| gang.pods.iter().all(|pod| !self.holds.contains_key(&pod.metadata.uid))),
            );
        }
        gangs
    }

    fn cycle_within_budgets(&self, gangs: &[Gang], forecasts: bool) -> Option<(Answer, Premises<'static>)> {
        let may_evict =
            if self.policy.evicts_by_default { !self.is_shadow() } else { self.policy.options.rules.evicts() };
        let mut premises = Premises { gone: self.leaving(), forecasts, ..Premises::default() };
        for attempt in (1..=MAX_ATTEMPTS).take_while(|_| !gangs.is_empty()) {
            premises.evicts = may_evict && attempt < MAX_ATTEMPTS;
            let answer = self.cycle(gangs, &premises)?;
            let (victims, known_gone) = (answer.victims(), premises.gone.len());
            // Nobody is evicted for room that will soon be free anyway.
            let ending = answer.pods.iter().filter(|pod| !victims.is_empty() && self.is_terminating(pod));
            premises.gone.extend(ending.map(|pod| pod.metadata.uid.clone()));
            match self.beyond_budgets(&victims) {
                _ if premises.gone.len() > known_gone => {}
                beyond if beyond.is_empty() => return Some((answer, premises)),
                beyond => premises.protected.extend(beyond),
            }
        }
        None
    }

    fn adopt(&mut self, gangs: &[Gang], mut answer: Answer, premises: &Premises) {
        let (plan, victims) = (answer.plan.solution.plan.take().unwrap_or_default(), answer.victims());
        let mut by_cause: BTreeMap<Option<usize>, Vec<Arc<Pod>>> = BTreeMap::new();
        for step in plan.steps.iter().filter(|step| step.action == Action::Evict) {
            by_cause.entry(step.for_job).or_default().extend(answer.pods.get(step.job).cloned());
        }
        let is_guarded = |pod: &&Arc<Pod>| premises.protected.contains(&pod.metadata.uid) || self.has_spent_budget(pod);
        let bound =
            answer.pods[..answer.first_waiting].iter().filter(|_| premises.evicts && answer.plan.planner.is_none());
        let guarded_priority = bound.filter(is_guarded).map(|pod| pod.spec.priority).min();
        self.reservations = plan
            .reservations
            .iter()
            .enumerate()
            .filter_map(|(position, held)| {
                // A gang's first job may be one of its pods that already runs.
                let name = answer.pods.get(held.job)?.gang().map(|gang| gang.name);
                let gang = gangs.iter().find(|gang| {
                    gang.has(&answer.pods[held.job].metadata.uid) || name.is_some() && gang.name == name
                })?;
                Some((gang.pods[0].metadata.uid.clone(), (position, held.start_ms)))
            })
            .collect();
        self.cooldowns_ms.extend(
            plan.cooldowns.iter().map(|&(node, until_ms)| (answer.plan.problem.nodes()[node].name.clone(), until_ms)),
        );
        let (mut at, mut started, mut refused_priority) = (answer.first_waiting, Vec::new(), None);
        for gang in gangs {
            let positions = at..at + gang.pods.len();
            at = positions.end;
            for (at, pod) in positions.clone().zip(&gang.pods) {
                let reserved_ms = self.reservations.get(&gang.pods[0].metadata.uid).and_then(|held| held.1);
                if let Some(waiting) = self.waiting.get_mut(&pod.metadata.uid) {
                    let forecast_ms = if premises.forecasts {
                        plan.expected_start_ms.get(at).copied().flatten()
                    } else {
                        waiting.expected_start_ms
                    };
                    waiting.expected_start_ms = reserved_ms.or(forecast_ms);
                }
                match answer.place(at) {
                    Some(place) => _ = self.hold(pod, place, Stage::Planned, gang.name.clone()),
                    None => self.note_refusal(&answer, at, guarded_priority),
                }
            }
            if answer.place(positions.start).is_some() {
                let own_victims = by_cause.range(Some(positions.start)..Some(positions.end)).flat_map(|own| own.1);
                started.push((gang, Vec::from_iter(own_victims.map(|pod| pod.metadata.uid.clone()))));
            } else {
                refused_priority = refused_priority.max(Some(gang.priority()));
            }
        }
        let min_priority = started.iter().map(|own| own.0.priority()).min();
        self.plan_min_priority = min_priority.map(|lowest| (lowest, refused_priority > Some(lowest)));
        self.planner = answer.plan.planner.filter(|_| premises.gone.is_empty());
        self.nominate(started, premises.gone.iter().chain(victims.iter().map(|pod| &pod.metadata.uid)));
        for (cause, victims) in by_cause {
            let cause = cause.and_then(|at| answer.pods.get(at));
            let outranks =
                cause.is_some_and(|cause| victims.iter().all(|victim| victim.spec.priority < cause.spec.priority));
            let right = if outranks { "has a higher priority" } else { "goes first under the policy" };
            let why = format!("{} {right} and needs its room", cause.map_or("another pod".into(), |pod| pod.key()));
            self.order_evictions(Evictions { victims, reason: "Preempted", why });
        }
    }

    /// Makes each gang wait for its own victims, and for the other leaving pods whose room or quota it takes.
    fn nominate<'a>(&mut self, started: Vec<(&Gang, Vec<Uid>)>, leaving: impl Iterator<Item = &'a Uid>) {
        let leaving = Vec::from_iter(leaving.filter_map(|uid| self.bound.get(uid).cloned()));
        let mut crowded = BTreeSet::from_iter(leaving.iter().map(|pod| pod.spec.node_name.as_str()));
        crowded.retain(|node| !self.has_room(node));
        for (gang, mut awaits) in started.into_iter().filter(|_| !leaving.is_empty()) {
            let nodes =
                Vec::from_iter(gang.pods.iter().filter_map(|pod| Some(self.holds.get(&pod.metadata.uid)?.node())));
            let is_in_the_way = |pod: &&Arc<Pod>| {
                let node = pod.spec.node_name.as_str();
                crowded.contains(node) && nodes.contains(&node) || self.share_a_bound(pod, &gang.pods[0])
            };
            awaits.extend(leaving.iter().filter(is_in_the_way).map(|pod| pod.metadata.uid.clone()));
            for pod in gang.pods.iter().filter(|_| !awaits.is_empty()) {
                self.holds
                    .entry(pod.metadata.uid.clone())
                    .and_modify(|hold| (hold.stage, hold.awaits) = (Stage::Nominated, awaits.clone()));
            }
        }
    }

    /// `guarded_priority` is the lowest among the pods that a disruption budget keeps from being evicted.
    pub(super) fn note_refusal(&mut self, answer: &Answer, at: usize, guarded_priority: Option<i32>) {
        let (pod, Outcome::Unplaced(reason)) = (&answer.pods[at], answer.outcome(at)) else { return };
        let is_guarded = !reason.permanent && guarded_priority.is_some_and(|lowest| lowest < pod.spec.priority);
        let message = if reason.code == ReasonCode::NoNodes { "no node has GPUs" } else { &reason.message };
        let note = if is_guarded { "; a PodDisruptionBudget protects pods of lower priority" } else { "" };
        self.refusals
            .insert(pod.metadata.uid.clone(), Refusal { rule: reason.rule, reason: format!("{message}{note}") });
        if let Some(waiting) = self.waiting.get_mut(&pod.metadata.uid) {
            // One that was woken in vain must be woken again.
            (waiting.planned_since, waiting.is_parked) = (None, waiting.refused_since.is_some());
        }
    }

    /// Why a pod waits, and when it should start.
    pub fn reason(&self, pod: &Arc<Pod>) -> Option<String> {
        let Some(refusal) = self.refusals.get(&pod.metadata.uid) else { return self.gang_of(pod).err() };
        let start_ms = self.waiting.get(&pod.metadata.uid).and_then(|waiting| waiting.expected_start_ms);
        let start = start_ms.and_then(|start_ms| jiff::Timestamp::from_millisecond(start_ms.max(self.now_ms())).ok());
        Some(
            start
                .map_or(refusal.reason.clone(), |start| format!("{}; expected to start at {start:.0}", refusal.reason)),
        )
    }
}
