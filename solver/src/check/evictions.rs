//! Who may be evicted, and whether it was of any use.

use std::collections::HashMap;

use super::accounts::Account;
use super::{Audit, Fate, Rule, peers};
use crate::model::{Dimension, Job, Step, quoted};

/// Evictions that only a quota or a share can justify.
#[derive(Default)]
pub(super) struct Reclaims<'a> {
    /// What a team could be made to give back when the evictions for a job began. A gang's rows go one by one, so later
    /// it may be within its quota.
    debts: HashMap<(usize, &'a str), Vec<Debt<'a>>>,
    /// For each job that has yet to start, one victim of each team.
    victims_of: HashMap<usize, HashMap<&'a str, usize>>,
}

#[derive(Clone, Copy)]
enum Debt<'a> {
    Borrowed(Dimension<'a>),
    OverShare,
}

impl<'a> Audit<'a> {
    /// The accounts of two jobs' teams, without those that both are in.
    fn branches(&self, jobs: [&'a Job; 2], dimension: Dimension<'a>) -> [Vec<Account<'a>>; 2] {
        let [mut one, mut other] = jobs.map(|job| self.accounts.of(job, dimension));
        while one.last().zip(other.last()).is_some_and(|(a, b)| a.name == b.name) {
            one.pop().and(other.pop());
        }
        [one, other]
    }

    /// Reports a running job that is disturbed too soon.
    pub(super) fn check_min_runtime(&mut self, index: usize) {
        let terms = self.job(index).terms();
        if terms
            .min_runtime_ms
            .is_some_and(|ms| terms.start_ms.unwrap_or(self.now_ms).min(self.now_ms) + ms > self.now_ms)
        {
            self.report(Rule::MinRuntime, index, "is evicted or moved within its min_runtime");
        }
    }

    /// Judges an eviction that is about to be made.
    pub(super) fn check_victim(&mut self, step: Step, reclaims: &mut Reclaims<'a>) {
        let victim = self.job(step.job);
        if !self.rules.evicts() {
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
        if self.job(winner).never_evicts() {
            let what = format!("is evicted for {}, which never preempts", quoted(&self.job(winner).name));
            self.report(Rule::Eviction, step.job, &what);
        }
        let team = victim.terms().team.as_str();
        let debts = reclaims.debts.entry((winner, team)).or_insert_with(|| self.debts(self.job(winner), victim));
        let (lower, higher) = (victim.terms().priority, self.job(winner).terms().priority);
        if lower < higher || (lower == higher && self.rules.preempt_equal) {
            return;
        }
        debts.retain(|debt| lower == higher || matches!(debt, Debt::Borrowed(_)));
        if debts.is_empty() {
            let what = format!("is evicted for {}, which does not outrank it", quoted(&self.job(winner).name));
            self.report(Rule::Eviction, step.job, &what);
        } else {
            reclaims.victims_of.entry(winner).or_default().insert(team, step.job);
        }
    }

    fn debts(&self, winner: &'a Job, victim: &'a Job) -> Vec<Debt<'a>> {
        let models = self
            .rules
            .teams
            .iter()
            .filter(|_| self.accounts.bounds_models(winner))
            .flat_map(|team| team.model_quotas_milli.keys());
        let is_borrowed = |&dimension: &Dimension<'a>| {
            let [ours, theirs] = self.branches([winner, victim], dimension);
            let over = theirs.iter().filter_map(|own| Some(own.holding.held > own.pooled_quota?)).reduce(|a, b| a && b);
            // A parent's own jobs give way to its children.
            over.unwrap_or(theirs.is_empty() && !ours.is_empty())
        };
        let dimensions = [None].into_iter().chain(models.map(|model| Some(model.as_str())));
        dimensions
            .filter(is_borrowed)
            .map(Debt::Borrowed)
            .chain(self.rules.preempt_fair.then_some(Debt::OverShare))
            .collect()
    }

    /// A job that is about to start on what it took back stays within its team's quota, or else leaves its team with no
    /// more for its weight than the other keeps.
    pub(super) fn check_reclaim(&mut self, index: usize, reclaims: &mut Reclaims<'a>) {
        let (job, terms) = (self.job(index), self.job(index).terms());
        let least = terms.min_workers.map_or(job.workers, |least| if terms.gang.is_some() { 1 } else { least });
        for (team, victim) in reclaims.victims_of.remove(&index).into_iter().flatten() {
            let (pair, gpu_milli) = ([job, self.job(victim)], self.accounts.gpu_milli(job) * u64::from(least));
            let is_due = |debt: &Debt<'a>| match *debt {
                Debt::Borrowed(dimension) => {
                    let [ours, _] = self.branches(pair, dimension);
                    ours.iter().any(|own| own.pooled_quota.is_some_and(|quota| own.holding.held + gpu_milli <= quota))
                }
                Debt::OverShare => {
                    let [ours, theirs] = self.branches(pair, None);
                    let weighed = |gpu_milli: u64, by: &Account| u128::from(gpu_milli) * u128::from(by.weight_milli);
                    ours.last()
                        .zip(theirs.last())
                        .is_some_and(|(a, b)| weighed(a.holding.held + gpu_milli, b) <= weighed(b.holding.held, a))
                }
            };
            if !reclaims.debts[&(index, team)].iter().any(is_due) {
                let what = format!("is evicted for {}, which has neither the rank nor the quota", quoted(&job.name));
                self.report(Rule::Eviction, victim, &what);
            }
        }
    }

    /// Whether a job starts whose rules were judged with the victims gone, so that none of them can be said to be needless.
    pub(super) fn has_dependent_start(&self) -> bool {
        let mut started =
            self.problem.jobs().iter().zip(&self.fates).filter(|(_, fate)| matches!(fate, Fate::Starts(_)));
        started.any(|(job, _)| peers::awaits_others(job) || self.accounts.bounds_models(job))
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

    fn could_stay(&mut self, victims: &[usize]) -> bool {
        let (mut ledgers, mut has_room) = (HashMap::new(), true);
        let homes = Vec::from_iter(victims.iter().filter_map(|&victim| Some((self.job(victim), self.home(victim)?))));
        for &(job, (node, gpu_indices)) in &homes {
            has_room &= ledgers.entry(node).or_insert_with(|| self.ledgers[node].clone()).take_back(job, gpu_indices);
            if let Some(census) = &mut self.census {
                has_room &= census.broken_bound(job, node).is_none();
                census.count(job, node, 1);
            }
        }
        self.census
            .iter_mut()
            .for_each(|census| homes.iter().for_each(|&(job, (node, _))| census.count(job, node, -1)));
        let gpu_milli: u64 = victims.iter().map(|&victim| self.accounts.gpu_milli(self.job(victim))).sum();
        let mut grown = self
            .accounts
            .of(self.job(victims[0]), None)
            .into_iter()
            .filter(|own| own.holding.has_grown && gpu_milli > 0);
        has_room && grown.all(|account| !account.is_over_limit(account.holding.held + gpu_milli))
    }
}
