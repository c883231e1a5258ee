//! The tree of a cluster's network, and how much of it a gang spans.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::limits::MAX_LEVELS;
use super::{Node, Rules};

/// The label of a node's block in Slurm's topology.
pub(crate) const SLURM_BLOCK: &str = "slurm/block";

/// The label of a node's switch in Slurm's topology, at this height above the leaves.
pub(crate) fn slurm_switch(level: usize) -> String {
    format!("slurm/switch-{level}")
}

/// The domains that a gang's workers are in.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Span {
    /// The job, or the first of its gang that starts.
    pub job: usize,
    /// Each level from the widest, and the number of its domains.
    pub domains: Vec<(String, usize)>,
}

/// The domains of the topology that a gang is in.
#[doc(hidden)]
#[derive(Debug, Clone, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = Span))]
pub struct NamedSpan {
    /// The job, or the first of its gang that starts.
    pub(crate) job: String,
    /// The number of them on each level.
    pub(crate) domains: BTreeMap<String, usize>,
}

impl Span {
    pub(crate) fn named(&self, job: &str) -> NamedSpan {
        NamedSpan { job: job.into(), domains: self.domains.iter().cloned().collect() }
    }

    /// A node that lacks a level's label is a domain by itself from there down.
    pub(crate) fn of<'a>(job: usize, levels: &[String], nodes: impl Iterator<Item = &'a Node> + Clone) -> Self {
        let count = |depth: usize| BTreeSet::from_iter(nodes.clone().map(|node| node.path(&levels[..=depth]))).len();
        Self { job, domains: levels.iter().cloned().zip((0..levels.len()).map(count)).collect() }
    }
}

impl Node {
    /// Its value at each level, or else its name as an error.
    pub(crate) fn path(&self, levels: &[String]) -> Vec<Result<&str, &str>> {
        levels.iter().map(|key| self.labels.get(key).map(String::as_str).ok_or(self.name.as_str())).collect()
    }
}

impl Rules {
    /// The levels that are given, or else those of Slurm's topology. `is_carried` says whether any node has a label.
    pub(crate) fn levels(&self, is_carried: impl Fn(&str) -> bool) -> Vec<String> {
        if !self.topology.is_empty() {
            return self.topology.clone();
        }
        let mut levels = Vec::from_iter((0..MAX_LEVELS).map(slurm_switch).take_while(|key| is_carried(key)));
        levels.extend((levels.is_empty() && is_carried(SLURM_BLOCK)).then(|| SLURM_BLOCK.to_owned()));
        levels.reverse();
        levels
    }
}
