//! Who may be evicted, and whether it was of any use.

use std::collections::HashMap;

use super::{Audit, Fate, Rule};
use crate::model::{Step, quoted};

/// Evictions that only a quota can justify.
#[derive(Default)]
pub(super) struct Reclaims {
    /// Whether a team was over its quota when the evictions for a job began. A gang's rows go one by one, so later
    /// it may be within it.
    was_over_quota: HashMap<(usize, String), bool>,
    /// For each job that has yet to start, one of its victims.
    victim_of: HashMap<usize, usize>,
}

impl Audit<'_> {
    /// Judges an eviction that is about to be made.
    pub(super) fn check_victim(&mut self, step: Step, reclaims: &mut Reclaims) {
        let victim = self.job(step.job);
        if !self.rules.preempt && !self.rules.preempt_equal {
            self.report(Rule::Eviction, step.job, "is evicted, but preemption is not allowed");
        }
        if !victim.terms().preemptible {
            self.report(Rule::Eviction, step.job, "is evicted, but is not preemptible");
        }
        if self.home(step.job).is_some_and(|(node, _)| self.ledgers[node].node.cooldown_until_ms > Some(self.now_ms)) {
            self.report(Rule::Cooldown, step.job, "is evicted from a node that is cooling down");
        }
        let Some(winner) = step.for_job.filter(|&job| matches!(self.fates[job], Fate::Starts(_))) else {
            return self.report(Rule::UselessEviction, step.job, "is evicted for no job that starts");
        };
        let is_over_quota = self.accounts.of(victim).is_some_and(|account| account.is_over_quota(account.held));
        let was_over_quota =
            *reclaims.was_over_quota.entry((winner, victim.terms().team.clone())).or_insert(is_over_quota);
        let (lower, higher) = (victim.terms().priority, self.job(winner).terms().priority);
        if lower < higher || (lower == higher && self.rules.preempt_equal) {
            return;
        }
        if was_over_quota {
            reclaims.victim_of.insert(winner, step.job);
        } else {
            let what = format!("is evicted for {}, which does not outrank it", quoted(&self.job(winner).name));
            self.report(Rule::Eviction, step.job, &what);
        }
    }

    /// A job that is about to start on what it took back from a borrower stays within its own team's quota.
    pub(super) fn check_reclaim(&mut self, index: usize, reclaims: &mut Reclaims) {
        let Some(victim) = reclaims.victim_of.remove(&index) else { return };
        let (job, terms) = (self.job(index), self.job(index).terms());
        let least = terms.min_workers.map_or(job.workers, |least| if terms.gang.is_some() { 1 } else { least });
        let gpu_milli = self.accounts.gpu_milli(job) * u64::from(least);
        let account = self.accounts.of(job).filter(|account| account.team.quota_gpu_milli.is_some());
        if account.is_none_or(|account| account.is_over_quota(account.held + gpu_milli)) {
            let what = format!("is evicted for {}, which has neither the rank nor the quota", quoted(&job.name));
            self.report(Rule::Eviction, victim, &what);
        }
    }

    /// None of a gang's evicted rows could simply have stayed: alone if its gang allows that, and else together.
    pub(super) fn check_eviction_was_needed(&mut self, rows: &[usize]) {
        let evicted: Vec<usize> =
            rows.iter().copied().filter(|&row| matches!(self.fates[row], Fate::Evicted)).collect();
        let Some(&first) = evicted.first() else { return };
        let may_stay_alone = self
            .job(first)
            .terms()
            .min_workers
            .is_some_and(|least| self.nodes_after(rows).count() + 1 >= least as usize);
        for together in evicted.chunks(if may_stay_alone { 1 } else { evicted.len() }) {
            if self.could_stay(together) {
                self.report(Rule::UselessEviction, together[0], "is evicted, although it could have stayed");
            }
        }
    }

    fn could_stay(&self, victims: &[usize]) -> bool {
        let mut ledgers = HashMap::new();
        let has_room = victims.iter().all(|&victim| {
            self.home(victim).is_some_and(|(node, gpu_indices)| {
                ledgers
                    .entry(node)
                    .or_insert_with(|| self.ledgers[node].clone())
                    .take_back(self.job(victim), gpu_indices)
            })
        });
        let gpu_milli: u64 = victims.iter().map(|&victim| self.accounts.gpu_milli(self.job(victim))).sum();
        let account = self.accounts.of(self.job(victims[0])).filter(|account| account.has_grown && gpu_milli > 0);
        has_room && account.is_none_or(|account| !account.is_over_limit(account.held + gpu_milli))
    }
}
