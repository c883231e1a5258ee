//! The GPUs that each team holds, against its quota and its limit.

use std::collections::{BTreeSet, HashMap};

use super::ledger::gpus_of;
use crate::model::{Dimension, Job, Node, Problem, Rules, Team, TeamTree, WHOLE_GPU_MILLI, quoted};

/// Amounts are in thousandths of a GPU, and a team's include those of the teams that are part of it.
#[derive(Clone)]
pub(super) struct Accounts<'a> {
    teams: &'a [Team],
    tree: std::sync::Arc<TeamTree>,
    /// By team and dimension.
    holdings: HashMap<(&'a str, Dimension<'a>), Holding>,
    /// The memory and the model of each kind of card whose memory is known, the smallest first.
    cards: BTreeSet<(u32, &'a String)>,
    /// Otherwise nothing is counted.
    is_needed: bool,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Holding {
    pub held: u64,
    /// The most that it has held at any step.
    pub peak: u64,
    /// What its jobs that cannot be evicted hold.
    pub firm: u64,
    /// Whether any of its jobs has started on a GPU.
    pub has_grown: bool,
}

/// A team's bounds in one dimension, and what it holds there.
#[derive(Clone, Copy)]
pub(super) struct Account<'a> {
    pub name: &'a str,
    pub weight_milli: u32,
    pub quota: Option<u64>,
    /// For lending, a team with no quota has the sum of its children's.
    pub pooled_quota: Option<u64>,
    pub limit: Option<u64>,
    pub holding: Holding,
}

impl Account<'_> {
    pub fn is_over_limit(&self, gpu_milli: u64) -> bool {
        self.limit.is_some_and(|limit| gpu_milli > limit)
    }

    /// The bound that it would break by holding so much in all, and so much that cannot be evicted.
    pub fn broken_bound(&self, job: &Job, held: u64, firm: u64) -> Option<&'static str> {
        let is_past_quota = !job.terms().preemptible && self.quota.is_some_and(|quota| firm > quota);
        is_past_quota.then_some("quota").or(self.is_over_limit(held).then_some("limit"))
    }
}

impl<'a> Accounts<'a> {
    /// With no jobs yet.
    pub fn new(problem: &'a Problem, rules: &'a Rules) -> Self {
        let is_needed = !rules.teams.is_empty() || rules.preempt_fair;
        let devices = problem.nodes().iter().filter(|_| is_needed).flat_map(|node| &node.devices);
        let cards = devices.filter_map(|device| Some((device.memory_mib?, &device.model))).collect();
        Self {
            teams: &rules.teams,
            tree: TeamTree::new(&rules.teams).into(),
            holdings: HashMap::new(),
            cards,
            is_needed,
        }
    }

    /// Forgets that the jobs so far have started: they ran already.
    pub fn settle(&mut self) {
        self.holdings.values_mut().for_each(|holding| holding.has_grown = false);
    }

    /// The accounts of a job's team, and then of those that it is part of.
    pub fn of(&self, job: &'a Job, dimension: Dimension<'a>) -> Vec<Account<'a>> {
        let holding = |name: &'a str| self.holdings.get(&(name, dimension)).copied().unwrap_or_default();
        let listed = |&at: &usize| {
            let team = &self.teams[at];
            let (quota, limit) = (team.quota_of(dimension), team.limit_of(dimension));
            let pooled_quota = if dimension.is_none() { self.tree.pooled_quotas_milli[at] } else { quota };
            Account {
                name: &team.name,
                weight_milli: team.weight_milli,
                quota,
                pooled_quota,
                limit,
                holding: holding(&team.name),
            }
        };
        match (self.tree.lineage(&job.terms().team), job.terms().team.as_str()) {
            ([], name) => vec![Account {
                name,
                weight_milli: 1000,
                quota: None,
                pooled_quota: None,
                limit: None,
                holding: holding(name),
            }],
            (lineage, _) => lineage.iter().map(listed).collect(),
        }
    }

    /// Whether a job's team, or one that it is part of, has a bound on a model.
    pub fn bounds_models(&self, job: &Job) -> bool {
        job.gpus.count > 0
            && self.tree.lineage(&job.terms().team).iter().any(|&at| self.teams[at].bounded_models().next().is_some())
    }

    /// What a worker on these GPUs counts as: in all, and then for each GPU's model.
    pub fn parts(&self, job: &Job, node: &'a Node, gpu_indices: &[u32]) -> Vec<(Dimension<'a>, u64)> {
        let (gpu_milli, devices) =
            (self.gpu_milli(job), gpu_indices.iter().filter_map(|&index| node.devices.get(index as usize)));
        let of_models =
            devices.map(|device| (Some(device.model.as_str()), gpu_milli / u64::from(job.gpus.count.max(1))));
        [(None, gpu_milli)].into_iter().chain(of_models).filter(|part| part.1 > 0 && self.is_needed).collect()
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

    /// Adds a worker to its job's teams, and says which bounds that breaks.
    pub fn add(&mut self, job: &'a Job, node: &'a Node, gpu_indices: &[u32]) -> BTreeSet<String> {
        let mut broken = BTreeSet::new();
        for (dimension, gpu_milli) in self.parts(job, node, gpu_indices) {
            for account in self.of(job, dimension) {
                let own = self.holdings.entry((account.name, dimension)).or_default();
                own.held += gpu_milli;
                own.firm += if job.terms().preemptible { 0 } else { gpu_milli };
                (own.peak, own.has_grown) = (own.peak.max(own.held), true);
                let of = dimension.map_or(String::new(), |model| format!(" of {}", quoted(model)));
                let words = |bound| format!("takes team {} past its {bound}{of}", quoted(account.name));
                broken.extend(account.broken_bound(job, own.held, own.firm).map(words));
            }
        }
        broken
    }

    /// Takes a running job from its teams.
    pub fn remove(&mut self, job: &'a Job, node: &'a Node, gpu_indices: &[u32]) {
        for (dimension, gpu_milli) in self.parts(job, node, gpu_indices) {
            for account in self.of(job, dimension) {
                let own = self.holdings.entry((account.name, dimension)).or_default();
                own.held -= gpu_milli;
                own.firm -= if job.terms().preemptible { 0 } else { gpu_milli };
            }
        }
    }

    /// Whether a job's teams could take so many of its workers on a model, whichever the step.
    pub fn allows_model(&self, job: &'a Job, model: &'a str, workers: u32) -> bool {
        let need = self.gpu_milli(job) * u64::from(workers);
        self.of(job, Some(model))
            .iter()
            .all(|own| own.broken_bound(job, own.holding.peak + need, own.holding.firm + need).is_none())
    }
}
