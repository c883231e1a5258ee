//! Answers the scheduler from a plan over all waiting pods, and makes that plan.

use std::cell::LazyCell;
use std::cmp::Reverse;
use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use swarmfit_solver::Options;
use swarmfit_solver::backend::Backend;
use swarmfit_solver::formats::kubernetes::Pod;
use swarmfit_solver::model::{Reason, ReasonCode};

use super::gangs::Unit;
use super::holds::RESERVATION_TIME;
use super::round::{Question, Round};
use super::{Evictions, Ledger, Stage};

const MAX_PLANNED_PODS: usize = 4096;
/// A pod that has been refused for this long goes before the newer ones of its priority.
pub const PATIENCE: Duration = Duration::from_secs(30);
/// A smaller batch is placed with the parameters that were tuned in the background.
const LEAST_PODS_TO_TUNE_ON: usize = 32;
/// Far less than the scheduler and the API server spend on a pod.
const TUNING_TIME_PER_POD: Duration = Duration::from_micros(100);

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

#[derive(Clone)]
pub struct Refusal {
    pub reason: String,
    /// Whether evictions are still worth a try.
    pub may_evict: bool,
    /// The candidates that it was made for, if the scheduler's word went into it.
    among: Option<Arc<HashSet<String>>>,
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
    /// Places with the parameters at hand.
    pub(super) fn untuned(&self) -> Options {
        let mut options = self.options.clone();
        (options.backend, options.particles, options.steps, options.time_limit) = (Backend::Cpu, None, Some(0), None);
        options
    }

    /// Takes a filter call: reserves one of the candidates, or says why the pod waits.
    pub fn decide(&mut self, pod: &Arc<Pod>, candidates: &HashSet<&str>, now: Instant) -> Verdict {
        let uid = &pod.metadata.uid;
        let mut verdict = self.place(pod, candidates, now);
        if let Verdict::Wait { reason, evictions } = &mut verdict {
            if let Some(mut refusal) = self.refusals.get(uid).cloned().filter(|refusal| refusal.may_evict) {
                *evictions = self.make_room(Question { pod, candidates }, now);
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
        let verdict = self.hear_of(pod, now).and_then(|()| match super::wants_gpus(pod) {
            true => self.reserve(Question { pod, candidates }, now).map(Verdict::Node),
            false => Ok(Verdict::Anywhere),
        });
        verdict.unwrap_or_else(|reason| Verdict::Wait { reason, evictions: None })
    }

    /// The scheduler's watch may be ahead of ours.
    pub(super) fn hear_of(&mut self, pod: &Arc<Pod>, now: Instant) -> Result<(), String> {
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
            (waiting.is_parked, waiting.is_dormant, waiting.planned_since) = (false, false, None);
            self.last_asked = Some((now, self.last_asked.map_or(0, |(_, arrival)| arrival).max(waiting.arrival)));
        }
        Ok(())
    }

    fn reserve(&mut self, question: Question, now: Instant) -> Result<String, String> {
        let uid = &question.pod.metadata.uid;
        if let Some(node) = self.take_up_hold(question, now)? {
            return Ok(node);
        }
        let unit = self.unit_of(question.pod)?;
        if !unit.has(uid) {
            return Err(format!("the {} older pods of its gang go first", unit.pods.len()));
        }
        if unit.pods.iter().any(|pod| self.stage(&pod.metadata.uid).is_some_and(|stage| stage != Stage::Planned)) {
            return Err("other pods of its gang are being bound".into());
        }
        if !self.refusals.get(uid).is_some_and(|refusal| refusal.covers(question.candidates)) {
            self.plan(unit.priority(), Some(question), now);
        }
        self.take_up_hold(question, now)?.ok_or_else(|| {
            self.refusals.get(uid).map_or("no node has room for the pod".into(), |refusal| refusal.reason.clone())
        })
    }

    /// Makes the pod's hold firm, on one of the candidates. `None` if it has no such hold.
    fn take_up_hold(&mut self, question: Question, now: Instant) -> Result<Option<String>, String> {
        let uid = &question.pod.metadata.uid;
        let Some(node) = self.holds.get(uid).map(|hold| hold.node().to_owned()) else { return Ok(None) };
        self.settle(&node);
        match self.stage(uid) {
            Some(Stage::Awaiting) => self.inherit(uid, &node, question.candidates.contains(node.as_str()), now)?,
            Some(stage) if stage.is_final() && !question.candidates.contains(node.as_str()) => {
                return Err(format!("the pod is being bound to {node}"));
            }
            _ => {}
        }
        if self.holds.contains_key(uid) && !question.candidates.contains(node.as_str()) {
            self.move_hold(question, now);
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
    fn move_hold(&mut self, question: Question, now: Instant) {
        let (pod, uid) = (question.pod, &question.pod.metadata.uid);
        let members = self.held_with(uid);
        let Some(old) = self.take_hold(uid) else { return };
        self.is_stirred = true;
        self.refusals.clear();
        let mut round = Round::new(&self.sites, Some(question)).occupied();
        round.add_waiting(pod);
        let mut options = self.untuned();
        options.window = Some(1);
        match round.solve(options, self.parameters.as_ref()).ok().and_then(|mut answer| answer.places.pop()?.ok()) {
            Some(place) => {
                let stage = if old.stage == Stage::Planned { Stage::Planned } else { Stage::Reserved };
                self.hold(pod, &place, stage, old.gang, now);
                self.holds.entry(uid.clone()).and_modify(|hold| hold.expires = old.expires);
            }
            None => members.iter().for_each(|member| self.release_with_gang(member)),
        }
    }

    /// Plans afresh for the pods of at least this priority. Lower ones wait for a plan of their own.
    pub(super) fn plan(&mut self, floor: i32, question: Option<Question>, now: Instant) {
        self.drop_plan();
        let is_aged = |pod: &Arc<Pod>| {
            let refused_since = self.waiting.get(&pod.metadata.uid).and_then(|waiting| waiting.refused_since);
            refused_since.is_some_and(|since| now.duration_since(since) >= PATIENCE)
        };
        let (in_order, free): (Vec<Unit>, Vec<Unit>) = self
            .batch(floor, question)
            .into_iter()
            .partition(|unit| unit.gang.is_some() || unit.priority() > floor || unit.pods.iter().any(is_aged));
        self.plan_units(&in_order, true, question, now);
        let left_out_higher =
            in_order.iter().any(|unit| unit.priority() > floor && self.stage(&unit.pods[0].metadata.uid).is_none());
        self.plan_units(&free, false, question, now);
        self.plan_floor = Some((floor, left_out_higher));
        // A plan for a question leaves parked pods of lower priority unseen.
        self.is_stirred &= question.is_some();
    }

    /// The units to plan, the most urgent first.
    fn batch(&self, floor: i32, question: Option<Question>) -> Vec<Unit> {
        let asked = question.map(|question| question.pod.metadata.uid.as_str());
        let others = self.unheld().filter(|waiting| !waiting.is_dormant && Some(&*waiting.pod.metadata.uid) != asked);
        let mut waiting: Vec<_> = others.chain(asked.and_then(|uid| self.waiting.get(uid))).collect();
        waiting.sort_by_key(|waiting| (Reverse(waiting.pod.spec.priority), waiting.arrival));
        let (mut units, mut pods, mut seen_gangs) = (Vec::new(), 0, HashSet::new());
        for pod in waiting.into_iter().map(|waiting| &waiting.pod) {
            let gang = pod.gang().map(|gang| gang.name);
            if gang.as_ref().is_some_and(|gang| seen_gangs.contains(gang)) {
                continue;
            }
            let unit = self.unit_of(pod);
            seen_gangs.extend(gang.filter(|_| !unit.as_ref().is_ok_and(|unit| unit.gang.is_none())));
            let Ok(unit) = unit else { continue };
            let is_free = unit.pods.iter().all(|pod| !self.holds.contains_key(&pod.metadata.uid));
            let is_due = (unit.is_begun || unit.priority() >= floor) && pods < MAX_PLANNED_PODS;
            if is_free && (is_due || asked.is_some_and(|uid| unit.has(uid))) {
                pods += unit.pods.len();
                units.push(unit);
            }
        }
        units
    }

    /// `in_order` keeps to priority and arrival. Otherwise the swarm chooses the order too.
    fn plan_units(&mut self, units: &[Unit], in_order: bool, question: Option<Question>, now: Instant) {
        let pods = || units.iter().flat_map(|unit| unit.pods.iter().map(move |pod| (unit, pod)));
        let count = pods().count();
        if count == 0 {
            return;
        }
        let mut round = Round::new(&self.sites, question).occupied();
        for (unit, pod) in pods() {
            let job = round.add_waiting(pod);
            if in_order {
                let terms = job.terms_mut();
                terms.priority = if unit.is_begun { i32::MAX } else { unit.priority() };
                // Equal times leave the order of the input, and still make the solver keep to it.
                (terms.submit_ms, terms.gang) = (Some(0), unit.gang.clone());
            }
        }
        let (mut options, mut parameters) = (self.untuned(), self.parameters.as_ref());
        if in_order || count < LEAST_PODS_TO_TUNE_ON {
            options.window = (!in_order).then_some(count);
        } else {
            (options.steps, options.time_limit, parameters) = (None, Some(TUNING_TIME_PER_POD * count as u32), None);
        }
        let places = match round.solve(options, parameters) {
            Ok(answer) => answer.places,
            Err(error) => return tracing::error!(%error, "the waiting pods cannot be planned"),
        };
        let asked = question.and_then(|question| units.iter().find(|unit| unit.has(&question.pod.metadata.uid)));
        let among = LazyCell::new(|| {
            question.map(|question| Arc::new(question.candidates.iter().map(|&name| name.into()).collect()))
        });
        for ((unit, pod), place) in pods().zip(places) {
            let (uid, is_asked) = (&pod.metadata.uid, asked.is_some_and(|asked| std::ptr::eq(asked, unit)));
            if let Some(waiting) = self.waiting.get_mut(uid) {
                waiting.planned_since = place.is_ok().then(|| waiting.planned_since.unwrap_or(now));
            }
            match place {
                Ok(place) => self.hold(pod, &place, Stage::Planned, unit.gang.clone(), now),
                Err(reason) if reason.code == ReasonCode::Selector && !is_asked => {}
                Err(reason) => {
                    let refusal = Refusal::of(&reason, is_asked.then(|| (*among).clone()).flatten());
                    self.refusals.insert(uid.clone(), refusal);
                }
            }
        }
    }
}
