use std::collections::BTreeMap;

use super::Profiles;

const MINUTE_MS: i64 = 60_000;

/// A cluster's rules of time and sharing. Times are milliseconds on the jobs' clock.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Rules {
    /// The present. By default, the latest time at which any job was submitted or started.
    pub now_ms: Option<i64>,
    /// A team that is not listed has weight 1, and neither quota nor limit.
    pub teams: Vec<Team>,
    /// How fast each GPU model runs jobs, in thousandths. A model that is not listed has 1,000.
    pub speeds_milli: BTreeMap<String, u32>,
    /// The mean completion time that one GPU of fragmentation is worth.
    pub fragmentation_weight_ms: i64,
    /// Allows evictions: of lower priorities, and of what a team has borrowed.
    pub preempt: bool,
    /// Allows those, and also of jobs of the same priority that have much more work left.
    pub preempt_equal: bool,
    /// How long a node is spared after an eviction.
    pub cooldown_ms: i64,
    /// A job that has waited this long goes before all that have not, and reserves what it needs.
    pub patience_ms: i64,
    /// An evicted or moved job loses its work since the last checkpoint, which it takes this often.
    pub checkpoint_ms: i64,
    /// And it holds its GPUs for this long before it works again.
    pub restart_ms: i64,
    /// Allows moves, to this end.
    pub defragment: Option<Defragment>,
    /// The most moves in one answer.
    pub max_moves: u32,
    /// How the workloads that jobs name slow each other on a shared GPU.
    pub profiles: Profiles,
}

impl Default for Rules {
    fn default() -> Self {
        Self {
            now_ms: None,
            teams: Vec::new(),
            speeds_milli: BTreeMap::new(),
            fragmentation_weight_ms: 10_000,
            preempt: false,
            preempt_equal: false,
            cooldown_ms: MINUTE_MS / 2,
            patience_ms: 5 * 24 * 60 * MINUTE_MS,
            checkpoint_ms: 30 * MINUTE_MS,
            restart_ms: MINUTE_MS,
            defragment: None,
            max_moves: 10,
            profiles: Profiles::default(),
        }
    }
}

impl Rules {
    /// Turning `preempt` off also turns off an inherited `preempt_equal`, which would go on evicting.
    #[doc(hidden)]
    pub fn override_preemption(&mut self, preempt: Option<bool>, preempt_equal: Option<bool>) {
        self.preempt = preempt.unwrap_or(self.preempt);
        self.preempt_equal = preempt_equal.unwrap_or(self.preempt_equal && preempt != Some(false));
    }
}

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
}

impl Team {
    /// A team of weight 1, with neither quota nor limit.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), weight_milli: 1000, quota_gpu_milli: None, limit_gpu_milli: None }
    }
}

/// What moving jobs should achieve. Moves are made only if they achieve it, or some of the nodes asked for.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Defragment {
    /// Start the waiting job of this name.
    Fit(String),
    /// Empty up to this many nodes that are in use.
    FreeNodes(u32),
}
