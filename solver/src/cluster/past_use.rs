//! What each team's jobs held before they left. The scheduler counts the jobs that still run by itself.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::model::Rules;

/// One team's. Its fields are a stored format.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PastUse {
    pub(super) team: String,
    /// The faded mean of the GPUs held, and when that was so.
    pub(super) gpus: f64,
    pub(super) at_ms: i64,
}

impl PastUse {
    pub(super) fn gpus_at(&self, rules: &Rules, now_ms: i64) -> f64 {
        self.gpus * rules.unfaded(now_ms - self.at_ms)
    }
}

/// The rules, with these records faded to the present.
pub(super) fn in_rules(records: &[Arc<PastUse>], rules: &Rules, now_ms: i64) -> Rules {
    let faded = |record: &Arc<PastUse>| (record.team.clone(), (record.gpus_at(rules, now_ms) * 1e9).round() as u64);
    Rules { past_use_nano: records.iter().map(faded).filter(|own| own.1 > 0).collect(), ..rules.clone() }
}
