//! Answers the scheduler's filter calls from the plan.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Instant;

use swarmfit_solver::formats::kubernetes::{ClaimWrite, Pod};

use super::cycle::Premises;
use super::gangs::Gang;
use super::holds::{PLAN_TIME, RESERVATION_TIME};
use super::state::{Ledger, Stage};

#[derive(Debug)]
pub enum Verdict {
    /// The pod asks for no GPU, so the choice is the scheduler's.
    Anywhere,
    Node(String),
    /// Make these writes, and refuse the pod. The scheduler tries it again once it sees them.
    Allocate(Vec<ClaimWrite>),
    /// Answer with an error. After a refusal, the scheduler would take the pod's devices back.
    Retry(String),
    Wait(String),
}

/// The pod that the scheduler asks about, and the nodes that pass the scheduler's own rules for it.
#[derive(Clone, Copy)]
pub(super) struct FilterCall<'a> {
    pub pod: &'a Arc<Pod>,
    pub candidates: &'a HashSet<&'a str>,
}

impl Ledger {
    /// Takes a filter call: reserves one of the candidates, or says why the pod waits.
    pub fn decide(&mut self, pod: &Arc<Pod>, candidates: &HashSet<&str>, now: Instant) -> Verdict {
        let verdict = match self.place(pod, candidates, now) {
            Verdict::Node(node) => self.settle_devices(&pod.metadata.uid, node),
            verdict => verdict,
        };
        if matches!(verdict, Verdict::Wait(_) | Verdict::Allocate(_)) {
            self.park(&pod.metadata.uid);
        }
        verdict
    }

    /// The same, whatever its devices need.
    pub(super) fn place(&mut self, pod: &Arc<Pod>, candidates: &HashSet<&str>, now: Instant) -> Verdict {
        self.advance(now);
        if self.catalogue.lacks_claim_of(pod) {
            return Verdict::Retry("its ResourceClaim has not been seen yet".into());
        }
        let verdict = self.observe(pod).and_then(|wants_gpus| match wants_gpus {
            true => self.reserve(FilterCall { pod, candidates }).map(Verdict::Node),
            false => Ok(Verdict::Anywhere),
        });
        verdict.unwrap_or_else(Verdict::Wait)
    }

    /// The scheduler's watch may be ahead of ours. Says whether the pod wants GPUs.
    pub(super) fn observe(&mut self, pod: &Arc<Pod>) -> Result<bool, String> {
        let (uid, now) = (&pod.metadata.uid, self.now);
        if self.bound.contains_key(uid) {
            return Err("the pod is already bound".into());
        }
        let differs = |known: &Pod| {
            known.spec != pod.spec || known.status.resource_claim_statuses != pod.status.resource_claim_statuses
        };
        if self.waiting.get(uid).is_none_or(|known| differs(&known.pod)) {
            let is_new = !self.waiting.contains_key(uid);
            let waiting = self.enqueue(Arc::clone(pod));
            waiting.unconfirmed_since = is_new.then_some(now).or(waiting.unconfirmed_since);
        }
        let Some(waiting) = self.waiting.get_mut(uid) else { return Ok(false) };
        (waiting.is_parked, waiting.is_skipped, waiting.planned_since) = (false, false, None);
        self.last_asked = Some((now, self.last_asked.map_or(0, |(_, arrival)| arrival).max(waiting.arrival)));
        Ok(waiting.wants_gpus)
    }

    /// Keeps a pod to the nodes offered if the model lacks some rule of it, and else lets it out of an older offer.
    pub(super) fn note_offer(&mut self, call: FilterCall) {
        let (uid, lacks_rules) = (&call.pod.metadata.uid, self.catalogue.lacks_rules_of(call.pod));
        let among = self.waiting.get(uid).and_then(|waiting| waiting.among.as_ref());
        if among.map_or(lacks_rules, |(among, _)| !call.candidates.iter().all(|&name| among.contains(name))) {
            self.keep_among(uid, lacks_rules.then_some(call.candidates));
        }
    }

    fn keep_among(&mut self, uid: &str, nodes: Option<&HashSet<&str>>) {
        if let Some(waiting) = self.waiting.get_mut(uid) {
            waiting.among =
                nodes.map(|nodes| (Arc::new(nodes.iter().map(|&name| name.into()).collect()), self.now + PLAN_TIME));
        }
        self.refusals.remove(uid);
    }

    fn reserve(&mut self, call: FilterCall) -> Result<String, String> {
        let uid = &call.pod.metadata.uid;
        self.note_offer(call);
        if let Some(node) = self.confirm_hold(call)? {
            return Ok(node);
        }
        let gang = self.gang_of(call.pod)?;
        if !gang.has(uid) {
            return Err(format!("the {} older pods of its gang go first", gang.pods.len()));
        }
        if gang.pods.iter().any(|pod| self.stage(&pod.metadata.uid).is_some_and(|stage| stage != Stage::Planned)) {
            return Err("other pods of its gang are being bound".into());
        }
        if !self.refusals.contains_key(uid) {
            self.plan(Some(uid), false);
        }
        self.confirm_hold(call)?.ok_or_else(|| self.reason(call.pod).unwrap_or("no node has room for the pod".into()))
    }

    /// Makes the pod's hold firm, on one of the candidates. `None` if it has no such hold.
    fn confirm_hold(&mut self, call: FilterCall) -> Result<Option<String>, String> {
        let uid = &call.pod.metadata.uid;
        let Some(node) = self.holds.get(uid).map(|hold| hold.node().to_owned()) else { return Ok(None) };
        self.recheck_holds(&node);
        match self.stage(uid) {
            Some(Stage::Nominated) => self.confirm_nomination(uid, &node)?,
            Some(stage) if stage.is_final() && !call.candidates.contains(node.as_str()) => {
                return Err(format!("the pod is being bound to {node}"));
            }
            _ => {}
        }
        if self.holds.contains_key(uid) && !call.candidates.contains(node.as_str()) {
            self.move_hold(call);
        }
        for member in self.held_with(uid) {
            let Some(hold) = self.holds.get_mut(&member) else { continue };
            if hold.stage == Stage::Planned || (hold.stage == Stage::Reserved && hold.gang.is_none()) {
                hold.stage = Stage::Reserved;
                hold.expires = self.now + if hold.gang.is_some() { self.setup.gang_timeout } else { RESERVATION_TIME };
            }
        }
        Ok(self.holds.get(uid).map(|hold| hold.node().to_owned()))
    }

    /// The scheduler knows rules that the plan does not. Only this pod moves, so that the rest of the plan stands.
    fn move_hold(&mut self, call: FilterCall) {
        let (pod, uid) = (call.pod, &call.pod.metadata.uid);
        let members = self.held_with(uid);
        let Some(old) = self.take_hold(uid) else { return };
        (self.needs_replan, self.planner) = (true, None);
        self.refusals.clear();
        self.keep_among(uid, Some(call.candidates));
        // Those that hold reservations come along, so that their room is kept.
        let holders = self.unheld().filter(|own| self.reservations.contains_key(&own.pod.metadata.uid));
        let mut gangs =
            Vec::from_iter(holders.filter_map(|own| self.gang_of(&own.pod).ok()).filter(|gang| !gang.has(uid)));
        gangs.push(Gang { name: old.gang.clone(), is_begun: members.len() > 1, ..Gang::single(pod) });
        let answer = self.cycle(&gangs, &Premises::default());
        if let Some(place) = answer.as_ref().and_then(|answer| answer.place(answer.pods.len() - 1)) {
            let stage = if old.stage == Stage::Planned { Stage::Planned } else { Stage::Reserved };
            self.hold(pod, place, stage, old.gang).into_iter().for_each(|hold| hold.expires = old.expires);
        } else {
            members.iter().for_each(|member| self.release_with_gang(member));
            answer.iter().for_each(|answer| self.note_refusal(answer, answer.pods.len() - 1, None));
        }
    }
}
