//! The GPUs that each team holds, against its quota and its limit.

use std::collections::{BTreeSet, HashMap};

use super::ledger::gpus_of;
use crate::model::{Job, Problem, Rules, Team, WHOLE_GPU_MILLI};

pub(super) struct Accounts<'a> {
    /// Only of the teams that have a quota or a limit.
    by_team: HashMap<&'a str, Account<'a>>,
    /// The memory and the model of each kind of card whose memory is known, the smallest first.
    cards: BTreeSet<(u32, &'a String)>,
}

/// Amounts are in thousandths of a GPU.
pub(super) struct Account<'a> {
    pub team: &'a Team,
    pub held: u64,
    /// The most that it has held at any step.
    pub peak: u64,
    /// What its jobs that cannot be evicted hold.
    pub firm: u64,
    /// Whether any of its jobs has started on a GPU.
    pub has_grown: bool,
}

impl Account<'_> {
    pub fn is_over_quota(&self, gpu_milli: u64) -> bool {
        self.team.quota_gpu_milli.is_some_and(|quota| gpu_milli > quota)
    }

    pub fn is_over_limit(&self, gpu_milli: u64) -> bool {
        self.team.limit_gpu_milli.is_some_and(|limit| gpu_milli > limit)
    }
}

impl<'a> Accounts<'a> {
    pub fn new(problem: &'a Problem, rules: &'a Rules) -> Self {
        let bounded = rules.teams.iter().filter(|team| team.quota_gpu_milli.or(team.limit_gpu_milli).is_some());
        let account =
            |team: &'a Team| (team.name.as_str(), Account { team, held: 0, peak: 0, firm: 0, has_grown: false });
        let mut accounts = Self { by_team: bounded.map(account).collect(), cards: BTreeSet::new() };
        if !accounts.by_team.is_empty() {
            let devices = problem.nodes().iter().flat_map(|node| &node.devices);
            accounts.cards.extend(devices.filter_map(|device| Some((device.memory_mib?, &device.model))));
            for job in problem.jobs().iter().filter(|job| job.running.is_some()) {
                accounts.add(job, 1);
            }
            accounts.by_team.values_mut().for_each(|account| account.has_grown = false);
        }
        accounts
    }

    pub fn of(&self, job: &Job) -> Option<&Account<'a>> {
        self.by_team.get(job.terms().team.as_str())
    }

    /// What one worker counts as.
    pub fn gpu_milli(&self, job: &Job) -> u64 {
        let (request, whole) = (gpus_of(job), u64::from(WHOLE_GPU_MILLI));
        let by_memory = request.memory_mib.map_or(0, |memory_mib| {
            let accepts = |model| job.models.is_empty() || job.models.contains(model);
            match self.cards.iter().find(|&&(size_mib, model)| size_mib >= memory_mib && accepts(model)) {
                Some(&(size_mib, _)) => (u64::from(memory_mib) * whole).div_ceil(size_mib.into()),
                None if request.share_milli == 0 => whole,
                None => 0,
            }
        });
        u64::from(request.count) * by_memory.max(request.share_milli.into())
    }

    /// Adds workers to the job's team, and says which bounds that breaks.
    pub fn add(&mut self, job: &Job, workers: usize) -> Vec<String> {
        let Some((account, gpu_milli)) = self.entry(job).filter(|(_, gpu_milli)| *gpu_milli > 0) else {
            return Vec::new();
        };
        let (added, is_firm) = (gpu_milli * workers as u64, !job.terms().preemptible);
        account.held += added;
        account.firm += if is_firm { added } else { 0 };
        (account.peak, account.has_grown) = (account.peak.max(account.held), true);
        let gpus = |gpu_milli: u64| gpu_milli as f64 / f64::from(WHOLE_GPU_MILLI);
        let past_quota = (is_firm && account.is_over_quota(account.firm))
            .then(|| format!("takes its team past its quota, to {} GPU(s) that cannot be evicted", gpus(account.firm)));
        let past_limit = (account.is_over_limit(account.held))
            .then(|| format!("takes its team past its limit, to {} GPU(s)", gpus(account.held)));
        past_quota.into_iter().chain(past_limit).collect()
    }

    /// Takes a running job from its team.
    pub fn remove(&mut self, job: &Job) {
        if let Some((account, gpu_milli)) = self.entry(job) {
            account.held -= gpu_milli;
            account.firm -= if job.terms().preemptible { 0 } else { gpu_milli };
        }
    }

    fn entry(&mut self, job: &Job) -> Option<(&mut Account<'a>, u64)> {
        let gpu_milli = self.of(job).map(|_| self.gpu_milli(job))?;
        Some((self.by_team.get_mut(job.terms().team.as_str())?, gpu_milli))
    }
}
