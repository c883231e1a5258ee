//! The rules of Kubernetes and Slurm that our own files have no field for.

use std::sync::Arc;

use super::peers::{PeerRule, Spacing};

/// What an importer adds to a job. The pods of one controller share it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct ImportedRules {
    pub requirements: Vec<Arc<Requirement>>,
    /// The groups that it counts in, for its own rules and those of others.
    pub groups: Vec<Arc<str>>,
    pub peer_rules: Vec<PeerRule>,
    pub preferences: Vec<Preference>,
    pub hold: Option<Hold>,
    pub budget: Option<Arc<DisruptionBudget>>,
    /// Its owner has asked that it is never moved.
    pub is_pinned: bool,
    pub never_evicts: bool,
    pub device_filter: Option<Arc<DeviceFilter>>,
}

/// The GPUs that a job picks by something other than their model.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct DeviceFilter {
    /// Ascending.
    pub variants: Vec<u32>,
    /// It follows "a GPU".
    pub words: String,
}

/// Something that a node meets or does not, whatever runs on it: a lack of taints, a partition, an affinity.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Requirement {
    /// What a reason gives as its `rule`.
    pub rule: &'static str,
    /// It follows "a node that".
    pub words: String,
    /// Its identity. A selector may name it as if it were a label.
    pub label: (String, String),
}

/// How many more of some running jobs may stop.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct DisruptionBudget {
    pub name: String,
    pub allowed: u32,
}

/// What keeps a job waiting however much is free.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Hold {
    pub rule: &'static str,
    pub message: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Preference {
    /// Against the job's other preferences.
    pub weight: u32,
    pub wish: Wish,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Wish {
    /// A node's label, or that of a requirement.
    Label((String, String)),
    Beside(Spacing),
    Apart(Spacing),
    Even(Spacing),
}
