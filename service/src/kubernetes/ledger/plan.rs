//! Answers the scheduler from a plan over all waiting pods, and makes that plan.

use std::cell::LazyCell;
use std::cmp::Reverse;
use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use swarmfit_solver::formats::kubernetes::Pod;
use swarmfit_solver::model::{Reason, ReasonCode};

use super::gangs::Gang;
use super::holds::RESERVATION_TIME;
use super::pods::wants_gpus;
use super::preempt::Evictions;
use super::problem::{FilterCall, ProblemBuilder};
use super::state::{Ledger, Refusal, Stage};

const MAX_PLANNED_PODS: usize = 4096;
/// A pod that has been refused for this long goes before the newer ones of its priority.
pub const PATIENCE: Duration = Duration::from_secs(30);
/// A smaller batch is placed by the parameters in use, with no search.
const MIN_PODS_TO_SEARCH: usize = 32;
/// Far less than the scheduler and the API server spend on a pod.
const SEARCH_TIME_PER_POD: Duration = Duration::from_micros(100);

#[derive(Debug)]
pub enum Verdict {
    /// The pod asks for no GPU, so the choice is the scheduler's.
    Anywhere,
    Node(String),
    Wait {
        reason: String,
        evictions: Option<Evictions>,
    },
}

impl Refusal {
    fn of(reason: &Reason, among: Option<Arc<HashSet<String>>>) -> Self {
        let message = match reason.code {
            ReasonCode::NoNodes => "no node has GPUs",
            ReasonCode::Selector => {
                "no node that admits the pod can give it GPUs (a part of a GPU needs HAMi's device plugin, \
                 and under HAMi an init container gets none)"
            }
            _ => &reason.message,
        };
        Self { reason: message.into(), may_evict: !reason.permanent, among }
    }

    fn covers(&self, candidates: &HashSet<&str>) -> bool {
        self.among.as_ref().is_none_or(|among| candidates.iter().all(|name| among.contains(*name)))
    }
}

impl Ledger {
    /// Takes a filter call: reserves one of the candidates, or says why the pod waits.
    pub fn decide(&mut self, pod: &Arc<Pod>, candidates: &HashSet<&str>, now: Instant) -> Verdict {
        let uid = &pod.metadata.uid;
        let mut verdict = self.place(pod, candidates, now);
        if let Verdict::Wait { reason, evictions } = &mut verdict {
            if let Some(mut refusal) = self.refusals.get(uid).cloned().filter(|refusal| refusal.may_evict) {
                *evictions = self.make_room(FilterCall { pod, candidates }, now);
                *reason = self.eviction_note(uid).unwrap_or_else(|| reason.clone());
                (refusal.may_evict, refusal.reason) = (false, reason.clone());
                self.refusals.extend((!self.holds.contains_key(uid)).then(|| (uid.clone(), refusal)));
            }
            if let Some(waiting) = self.waiting.get_mut(uid) {
                waiting.is_parked = true;
                waiting.refused_since.get_or_insert(now);
            }
        }
        verdict
    }

    /// The same, with no evictions.
    pub(super) fn place(&mut self, pod: &Arc<Pod>, candidates: &HashSet<&str>, now: Instant) -> Verdict {
        let verdict = self.observe(pod, now).and_then(|()| match wants_gpus(pod) {
            true => self.reserve(FilterCall { pod, candidates }, now).map(Verdict::Node),
            false => Ok(Verdict::Anywhere),
        });
        verdict.unwrap_or_else(|reason| Verdict::Wait { reason, evictions: None })
    }

    /// The scheduler's watch may be ahead of ours.
    pub(super) fn observe(&mut self, pod: &Arc<Pod>, now: Instant) -> Result<(), String> {
        let uid = &pod.metadata.uid;
        if self.bound.contains_key(uid) {
            return Err("the pod is already bound".into());
        }
        if self.waiting.get(uid).is_none_or(|known| known.pod.spec != pod.spec) {
            let is_new = !self.waiting.contains_key(uid);
            let waiting = self.enqueue(Arc::clone(pod));
            waiting.unconfirmed_since = is_new.then_some(now).or(waiting.unconfirmed_since);
        }
        if let Some(waiting) = self.waiting.get_mut(uid) {
            (waiting.is_parked, waiting.is_skipped, waiting.planned_since) = (false, false, None);
            self.last_asked = Some((now, self.last_asked.map_or(0, |(_, arrival)| arrival).max(waiting.arrival)));
        }
        Ok(())
    }

    fn reserve(&mut self, call: FilterCall, now: Instant) -> Result<String, String> {
        let uid = &call.pod.metadata.uid;
        if let Some(node) = self.confirm_hold(call, now)? {
            return Ok(node);
        }
        let gang = self.gang_of(call.pod)?;
        if !gang.has(uid) {
            return Err(format!("the {} older pods of its gang go first", gang.pods.len()));
        }
        if gang.pods.iter().any(|pod| self.stage(&pod.metadata.uid).is_some_and(|stage| stage != Stage::Planned)) {
            return Err("other pods of its gang are being bound".into());
        }
        if !self.refusals.get(uid).is_some_and(|refusal| refusal.covers(call.candidates)) {
            self.plan(gang.priority(), Some(call), now);
        }
        self.confirm_hold(call, now)?.ok_or_else(|| {
            self.refusals.get(uid).map_or("no node has room for the pod".into(), |refusal| refusal.reason.clone())
        })
    }

    /// Makes the pod's hold firm, on one of the candidates. `None` if it has no such hold.
    fn confirm_hold(&mut self, call: FilterCall, now: Instant) -> Result<Option<String>, String> {
        let uid = &call.pod.metadata.uid;
        let Some(node) = self.holds.get(uid).map(|hold| hold.node().to_owned()) else { return Ok(None) };
        self.recheck_holds(&node);
        match self.stage(uid) {
            Some(Stage::Nominated) => {
                self.confirm_nomination(uid, &node, call.candidates.contains(node.as_str()), now)?
            }
            Some(stage) if stage.is_final() && !call.candidates.contains(node.as_str()) => {
                return Err(format!("the pod is being bound to {node}"));
            }
            _ => {}
        }
        if self.holds.contains_key(uid) && !call.candidates.contains(node.as_str()) {
            self.move_hold(call, now);
        }
        for member in self.held_with(uid) {
            let Some(hold) = self.holds.get_mut(&member) else { continue };
            if hold.stage == Stage::Planned || (hold.stage == Stage::Reserved && hold.gang.is_none()) {
                hold.stage = Stage::Reserved;
                hold.expires = now + if hold.gang.is_some() { self.gang_timeout } else { RESERVATION_TIME };
            }
        }
        Ok(self.holds.get(uid).map(|hold| hold.node().to_owned()))
    }

    /// The scheduler knows rules that the plan does not. Only this pod moves, so that the rest of the plan stands.
    fn move_hold(&mut self, call: FilterCall, now: Instant) {
        let (pod, uid) = (call.pod, &call.pod.metadata.uid);
        let members = self.held_with(uid);
        let Some(old) = self.take_hold(uid) else { return };
        self.needs_replan = true;
        self.refusals.clear();
        let mut builder = ProblemBuilder::new(&self.nodes, Some(call)).occupied();
        builder.add_waiting(pod);
        match builder
            .solve(self.without_search(), self.parameters.as_ref())
            .ok()
            .and_then(|mut answer| answer.places.pop()?.ok())
        {
            Some(place) => {
                let stage = if old.stage == Stage::Planned { Stage::Planned } else { Stage::Reserved };
                self.hold(pod, &place, stage, old.gang, now);
                self.holds.entry(uid.clone()).and_modify(|hold| hold.expires = old.expires);
            }
            None => members.iter().for_each(|member| self.release_with_gang(member)),
        }
    }

    /// Plans afresh for the pods of at least this priority. Lower ones wait for a plan of their own.
    pub(super) fn plan(&mut self, min_priority: i32, call: Option<FilterCall>, now: Instant) {
        self.drop_plan();
        let gangs = self.batch(min_priority, call);
        self.plan_gangs(&gangs, call, now);
        let left_out_higher =
            gangs.iter().any(|gang| gang.priority() > min_priority && self.stage(&gang.pods[0].metadata.uid).is_none());
        self.plan_min_priority = Some((min_priority, left_out_higher));
        // A plan for a filter call leaves parked pods of lower priority unseen.
        self.needs_replan &= call.is_some();
    }

    /// The gangs to plan, the most urgent first.
    fn batch(&self, min_priority: i32, call: Option<FilterCall>) -> Vec<Gang> {
        let asked = call.map(|call| call.pod.metadata.uid.as_str());
        let others = self.unheld().filter(|waiting| !waiting.is_skipped && Some(&*waiting.pod.metadata.uid) != asked);
        let mut waiting: Vec<_> = others.chain(asked.and_then(|uid| self.waiting.get(uid))).collect();
        waiting.sort_by_key(|waiting| (Reverse(waiting.pod.spec.priority), waiting.arrival));
        let (mut gangs, mut pods, mut seen_gangs) = (Vec::new(), 0, HashSet::new());
        for pod in waiting.into_iter().map(|waiting| &waiting.pod) {
            let name = pod.gang().map(|gang| gang.name);
            if name.as_ref().is_some_and(|name| seen_gangs.contains(name)) {
                continue;
            }
            let gang = self.gang_of(pod);
            seen_gangs.extend(name.filter(|_| !gang.as_ref().is_ok_and(|gang| gang.name.is_none())));
            let Ok(gang) = gang else { continue };
            let is_free = gang.pods.iter().all(|pod| !self.holds.contains_key(&pod.metadata.uid));
            let is_due = (gang.is_begun || gang.priority() >= min_priority) && pods < MAX_PLANNED_PODS;
            if is_free && (is_due || asked.is_some_and(|uid| gang.has(uid))) {
                pods += gang.pods.len();
                gangs.push(gang);
            }
        }
        gangs
    }

    /// A gang that is partly bound goes first, and a pod that has long been refused goes before its equals.
    fn urgency(&self, gang: &Gang, now: Instant) -> (bool, i32, bool) {
        let is_aged = |pod: &Arc<Pod>| {
            let refused_since = self.waiting.get(&pod.metadata.uid).and_then(|waiting| waiting.refused_since);
            refused_since.is_some_and(|since| now.duration_since(since) >= PATIENCE)
        };
        (gang.is_begun, gang.priority(), gang.pods.iter().any(is_aged))
    }

    /// One solve, in which the ranks of the urgencies are the priorities.
    fn plan_gangs(&mut self, gangs: &[Gang], call: Option<FilterCall>, now: Instant) {
        let pods = || gangs.iter().flat_map(|gang| gang.pods.iter().map(move |pod| (gang, pod)));
        let count = pods().count();
        if count == 0 {
            return;
        }
        let mut builder = ProblemBuilder::new(&self.nodes, call).occupied();
        let urgencies = Vec::from_iter(gangs.iter().map(|gang| self.urgency(gang, now)));
        let ranks = Vec::from_iter(BTreeSet::from_iter(&urgencies));
        for (gang, urgency) in gangs.iter().zip(&urgencies) {
            let priority = ranks.partition_point(|&lower| lower < urgency) as i32;
            for pod in &gang.pods {
                let terms = builder.add_waiting(pod).terms_mut();
                (terms.priority, terms.gang) = (priority, gang.name.clone());
            }
        }
        let mut options = self.without_search();
        if count >= MIN_PODS_TO_SEARCH {
            (options.steps, options.time_limit) = (None, Some(SEARCH_TIME_PER_POD * count as u32));
        }
        let places = match builder.solve(options, self.parameters.as_ref()) {
            Ok(answer) => answer.places,
            Err(error) => return tracing::error!(%error, "the waiting pods cannot be planned"),
        };
        let asked = call.and_then(|call| gangs.iter().find(|gang| gang.has(&call.pod.metadata.uid)));
        let among =
            LazyCell::new(|| call.map(|call| Arc::new(call.candidates.iter().map(|&name| name.into()).collect())));
        for ((gang, pod), place) in pods().zip(places) {
            let (uid, is_asked) = (&pod.metadata.uid, asked.is_some_and(|asked| std::ptr::eq(asked, gang)));
            if let Some(waiting) = self.waiting.get_mut(uid) {
                waiting.planned_since = place.is_ok().then(|| waiting.planned_since.unwrap_or(now));
            }
            match place {
                Ok(place) => self.hold(pod, &place, Stage::Planned, gang.name.clone(), now),
                Err(reason) if reason.code == ReasonCode::Selector && !is_asked => {}
                Err(reason) => {
                    let refusal = Refusal::of(&reason, is_asked.then(|| (*among).clone()).flatten());
                    self.refusals.insert(uid.clone(), refusal);
                }
            }
        }
    }
}
