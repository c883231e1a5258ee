use std::collections::{BTreeMap, HashMap};

use super::limits::MAX_TEAM_DEPTH;

/// A team's claim on the cluster. A share of a GPU counts as its fraction, and a request by memory as its part
/// of the smallest card that it accepts.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Team {
    /// What its jobs give as their `team`.
    pub name: String,
    /// Teams share their dominant resources in proportion to this, in thousandths.
    pub weight_milli: u32,
    /// The GPUs that it is sure of, in thousandths. Its jobs that cannot be evicted stay within it; the others may
    /// borrow idle GPUs beyond it.
    pub quota_gpu_milli: Option<u64>,
    /// The GPUs that it never exceeds, in thousandths.
    pub limit_gpu_milli: Option<u64>,
    /// The team that it is part of. What it holds also counts for that team.
    pub parent: Option<String>,
    /// Its quota of each GPU model, in thousandths.
    pub model_quotas_milli: BTreeMap<String, u64>,
    /// Its limit on each GPU model, in thousandths.
    pub model_limits_milli: BTreeMap<String, u64>,
}

impl Team {
    /// A team of weight 1, with neither quota nor limit.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            weight_milli: 1000,
            quota_gpu_milli: None,
            limit_gpu_milli: None,
            parent: None,
            model_quotas_milli: BTreeMap::new(),
            model_limits_milli: BTreeMap::new(),
        }
    }

    pub(crate) fn quota_of(&self, dimension: Dimension) -> Option<u64> {
        dimension.map_or(self.quota_gpu_milli, |model| self.model_quotas_milli.get(model).copied())
    }

    pub(crate) fn limit_of(&self, dimension: Dimension) -> Option<u64> {
        dimension.map_or(self.limit_gpu_milli, |model| self.model_limits_milli.get(model).copied())
    }

    /// The models that it has a quota of or a limit on, each once.
    pub(crate) fn bounded_models(&self) -> impl Iterator<Item = &str> {
        let only_limited = self.model_limits_milli.keys().filter(|model| !self.model_quotas_milli.contains_key(*model));
        self.model_quotas_milli.keys().chain(only_limited).map(String::as_str)
    }
}

/// What a quota is of: one model, or with none all GPUs.
pub(crate) type Dimension<'a> = Option<&'a str>;

/// The teams of the rules, by position.
#[derive(Debug, Default)]
pub(crate) struct TeamTree {
    positions: HashMap<String, usize>,
    /// For each team, itself and then the teams that it is part of. A cycle is cut one past the limit.
    pub lineages: Vec<Vec<usize>>,
    pub has_model_bounds: bool,
    /// Each team's quota or, if it has none, the sum of its children's.
    pub pooled_quotas_milli: Vec<Option<u64>>,
}

impl TeamTree {
    pub fn new(teams: &[Team]) -> Self {
        let positions: HashMap<String, usize> = teams.iter().map(|team| team.name.clone()).zip(0..).collect();
        let parent = |&at: &usize| positions.get(teams[at].parent.as_deref()?).copied();
        let lineage = |at| std::iter::successors(Some(at), parent).take(MAX_TEAM_DEPTH + 1).collect();
        let has_model_bounds = teams.iter().any(|team| team.bounded_models().next().is_some());
        let lineages: Vec<Vec<usize>> = (0..teams.len()).map(lineage).collect();
        let mut pooled_quotas_milli = Vec::from_iter(teams.iter().map(|team| team.quota_gpu_milli));
        for (quota, lineage) in teams.iter().zip(&lineages).filter_map(|(team, own)| Some((team.quota_gpu_milli?, own)))
        {
            for &above in lineage[1..].iter().take_while(|&&above| teams[above].quota_gpu_milli.is_none()) {
                pooled_quotas_milli[above] = Some(pooled_quotas_milli[above].unwrap_or(0).saturating_add(quota));
            }
        }
        Self { lineages, positions, has_model_bounds, pooled_quotas_milli }
    }

    /// It is empty for a team that is not listed.
    pub fn lineage(&self, name: &str) -> &[usize] {
        self.positions.get(name).map_or(&[], |&at| &self.lineages[at])
    }
}
