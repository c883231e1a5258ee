//! Carries out an answer's steps, one by one.

use std::collections::HashSet;

use super::evictions::Reclaims;
use super::{Audit, Fate, Rule, Violation};
use crate::model::{Action, Defragment, Placement, Plan, Step, quoted};

impl Fate<'_> {
    pub(super) fn action(&self) -> Option<Action> {
        match self {
            Self::Starts(_) => Some(Action::Start),
            Self::Evicted => Some(Action::Evict),
            Self::Moves(_) => Some(Action::Move),
            Self::Unknown | Self::Stays | Self::Waits(_) => None,
        }
    }
}

impl Audit<'_> {
    /// With no steps, only starts are allowed, in input order. What lacks its step is carried out last.
    pub(super) fn replay(&mut self, steps: Option<&[Step]>) {
        let mut done = vec![false; self.fates.len()];
        let mut reclaims = Reclaims::default();
        for &step in steps.unwrap_or_default() {
            if step.job.max(step.for_job.unwrap_or(0)) >= done.len() {
                self.violations.push(Violation { rule: Rule::Steps, message: "a step names no known job".into() });
            } else if self.fates[step.job].action() != Some(step.action) {
                self.report(Rule::Steps, step.job, "has a step that is not its outcome");
            } else if std::mem::replace(&mut done[step.job], true) {
                self.report(Rule::Steps, step.job, "has more than one step");
            } else {
                self.carry_out(step, &mut reclaims);
            }
        }
        for job in (0..done.len()).filter(|&job| !done[job]) {
            let Some(action) = self.fates[job].action() else { continue };
            if steps.is_some() || action != Action::Start {
                self.report(Rule::Steps, job, "has no step");
            }
            self.carry_out(Step { action, job, for_job: None }, &mut reclaims);
        }
        self.check_moves();
    }

    fn carry_out(&mut self, step: Step, reclaims: &mut Reclaims) {
        let job = self.job(step.job);
        match self.fates[step.job].clone() {
            Fate::Starts(placements) => {
                self.check_reclaim(step.job, reclaims);
                placements.iter().for_each(|placement| self.place(step.job, placement));
                for what in self.accounts.add(job, placements.len()) {
                    self.report(Rule::Quota, step.job, &what);
                }
                return;
            }
            Fate::Moves(placement) => self.place(step.job, &placement),
            _ => {
                self.check_victim(step, reclaims);
                self.accounts.remove(job);
            }
        }
        if let Some((node, gpu_indices)) = self.home(step.job) {
            self.ledgers[node].release(job, gpu_indices);
        }
    }

    fn place(&mut self, index: usize, placement: &Placement) {
        let job = self.job(index);
        let Some(ledger) = self.ledgers.get_mut(placement.node) else {
            return self.report(
                Rule::UnknownNode,
                index,
                &format!("is on node {}, which does not exist", placement.node),
            );
        };
        let node = ledger.node;
        for (rule, what) in ledger.admit(job, &placement.gpu_indices) {
            self.report(rule, index, &format!("on node {}: {what}", quoted(&node.name)));
        }
    }

    /// Moves are allowed, few, and achieve what they are for. Nodes that they were to free take no more jobs.
    fn check_moves(&mut self) {
        let moved: Vec<usize> =
            (0..self.fates.len()).filter(|&job| matches!(self.fates[job], Fate::Moves(_))).collect();
        let Some(&first) = moved.first() else { return };
        for &index in &moved {
            let terms = self.job(index).terms();
            if !terms.movable || terms.gang.is_some() {
                self.report(Rule::Move, index, "moves, but is not movable or is part of a gang");
            }
        }
        if let Some(&extra) = moved.get(self.rules.max_moves as usize) {
            self.report(Rule::Move, extra, &format!("moves, past the budget of {}", self.rules.max_moves));
        }
        match &self.rules.defragment {
            None => self.report(Rule::Move, first, "moves, but no defragmentation is asked for"),
            Some(Defragment::Fit(name)) => {
                let mut answers = self.problem.jobs().iter().zip(&self.fates);
                if !answers.any(|(job, fate)| job.name == *name && matches!(fate, Fate::Starts(_))) {
                    self.report(Rule::Move, first, &format!("moves, yet {} does not start", quoted(name)));
                }
            }
            Some(Defragment::FreeNodes(_)) => {
                for index in moved {
                    match self.home(index).filter(|&(node, _)| self.ledgers[node].workers == 0) {
                        Some((node, _)) => self.ledgers[node].cordoned = true,
                        None => self.report(Rule::Move, index, "moves, yet its node does not end up empty"),
                    }
                }
            }
        }
    }

    /// What a plan says of its nodes is true.
    pub(super) fn check_claims(&mut self, plan: &Plan) {
        for &node in &plan.freed_nodes {
            if self.ledgers.get(node).is_none_or(|ledger| ledger.workers > 0) {
                let message = format!("node {node} is said to be freed, but is not empty");
                self.violations.push(Violation { rule: Rule::Move, message });
            }
        }
        let until_ms = self.now_ms.saturating_add(self.rules.cooldown_ms);
        let cooling: HashSet<usize> =
            plan.cooldowns.iter().filter(|cooldown| cooldown.1 >= until_ms).map(|cooldown| cooldown.0).collect();
        for job in 0..self.fates.len() {
            let is_evicted = matches!(self.fates[job], Fate::Evicted) && self.rules.cooldown_ms > 0;
            if is_evicted && self.home(job).is_some_and(|(node, _)| !cooling.contains(&node)) {
                self.report(Rule::Cooldown, job, "is evicted, yet its node is not given its cool-down");
            }
        }
    }
}
