//! What a search for the order of the next few gangs is given.

use std::sync::Arc;

use crate::Result;
use crate::base::deadline::Deadline;

/// Gives the positions of a window's jobs in a better order than theirs, if it finds one.
pub(crate) type OrderSearch = Arc<dyn Fn(&Window, Deadline) -> Result<Option<Vec<usize>>> + Send + Sync>;

/// One GPU, as it is now.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Gpu {
    /// When its last job should end; zero if it has none.
    pub free_in_ms: i64,
    pub level: u32,
}

pub(crate) struct WindowJob {
    /// More than one are whole.
    pub gpus: u32,
    pub share_milli: u32,
    pub workers: u32,
    /// From now.
    pub deadline_ms: Option<i64>,
    /// For each node that could take it: its run time there, and the least wait.
    pub on_nodes: Vec<Option<(i64, i64)>>,
}

pub(crate) struct Window {
    pub jobs: Vec<WindowJob>,
    /// Each node's GPUs, the soonest to free first.
    pub nodes: Vec<Vec<Gpu>>,
    pub fragmentation_weight_ms: i64,
}
