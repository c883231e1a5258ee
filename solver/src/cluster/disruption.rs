//! The evictions and moves that a request allows.

use super::Settings;
use crate::model::{Defragment, Rules};

/// What a batch may do to running jobs. Where it says nothing, the cluster's options hold.
#[derive(Debug, Clone, Default)]
pub struct Disruption {
    pub preempt: Option<bool>,
    pub preempt_equal: Option<bool>,
    pub defragment: Option<Defragment>,
    pub max_moves: Option<u32>,
    /// Of options that have no effect.
    pub warnings: Vec<String>,
}

impl Disruption {
    pub(super) const NONE: Self = Self {
        preempt: Some(false),
        preempt_equal: Some(false),
        defragment: None,
        max_moves: None,
        warnings: Vec::new(),
    };

    /// `preempt` and `preempt_equal`.
    pub(super) fn preemption(&self, settings: &Settings) -> (bool, bool) {
        let Rules { preempt, preempt_equal, .. } = settings.defaults.solver.rules;
        let mut rules = Rules { preempt, preempt_equal, ..Rules::default() };
        rules.override_preemption(self.preempt, self.preempt_equal);
        (rules.preempt, rules.preempt_equal)
    }

    pub(super) fn may_evict(&self, settings: &Settings) -> bool {
        self.preemption(settings) != (false, false)
    }
}
