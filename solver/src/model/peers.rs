//! Rules on where a worker runs in relation to the workers of a group.

use std::sync::Arc;

use super::answer::ReasonCode;

/// A group, counted in each domain.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Spacing {
    /// Its name, which follows "workers of".
    pub group: Arc<str>,
    /// The label whose values are the domains. With none, each node is one.
    pub key: Option<Arc<str>>,
    /// Only the nodes that meet the requirement of this label are in any domain.
    pub scope: Option<Arc<(String, String)>>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct PeerRule {
    pub spacing: Spacing,
    pub test: PeerTest,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum PeerTest {
    /// Its domain has at most so many of the group, itself included. While it runs, that holds against newcomers.
    AtMost { workers: u32, code: ReasonCode },
    /// When it starts, its domain has one of the group, or it is the group's first.
    Beside,
    /// When it starts, its domain gets at most so many more than the emptiest has, which counts as none unless there
    /// are enough domains.
    Spread { max_skew: u32, min_domains: u32 },
}
