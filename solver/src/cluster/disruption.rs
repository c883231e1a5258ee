//! The evictions and moves that a request allows.

use crate::model::Defragment;

/// What a batch may do to running jobs.
#[derive(Debug, Clone, Default)]
pub struct Disruption {
    pub preempt: bool,
    pub preempt_equal: bool,
    pub defragment: Option<Defragment>,
    pub max_moves: Option<u32>,
}

impl Disruption {
    pub(super) fn may_evict(&self) -> bool {
        self.preempt || self.preempt_equal
    }
}
