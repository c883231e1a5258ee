use std::collections::BTreeMap;

use super::{Profiles, Team};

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
    /// Labels from the widest domain to the narrowest. A gang spans the fewest that it can, the widest first.
    pub topology: Vec<String>,
    /// The thousandths of a GPU of packing that it is worth to meet all of a job's preferences.
    pub preference_weight_milli: u32,
    /// Past use counts against a team's share, and fades by half in this time.
    pub usage_half_life_ms: Option<i64>,
    /// Each team's faded mean of GPUs held, in billionths, apart from the jobs that run now.
    pub past_use_nano: BTreeMap<String, u64>,
    /// Allows what `preempt` does, and lets a team under its weighted share evict from one over it.
    pub preempt_fair: bool,
    /// Only a higher priority evicts, and no team takes back what it has lent.
    pub(crate) evicts_by_priority_alone: bool,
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
            topology: Vec::new(),
            preference_weight_milli: 10_000,
            usage_half_life_ms: None,
            past_use_nano: BTreeMap::new(),
            preempt_fair: false,
            evicts_by_priority_alone: false,
        }
    }
}

impl Rules {
    /// Whether anything may be evicted.
    pub fn evicts(&self) -> bool {
        self.preempt || self.preempt_equal || self.preempt_fair
    }

    /// The part of past use that still counts after this time.
    pub(crate) fn unfaded(&self, elapsed_ms: i64) -> f64 {
        self.usage_half_life_ms.map_or(1.0, |half_life_ms| (-(elapsed_ms.max(0) as f64) / half_life_ms as f64).exp2())
    }

    /// Turning `preempt` off also turns off the other two if they are inherited, since they would go on evicting.
    #[doc(hidden)]
    pub fn override_preemption(&mut self, preempt: Option<bool>, equal: Option<bool>, fair: Option<bool>) {
        self.preempt = preempt.unwrap_or(self.preempt);
        self.preempt_equal = equal.unwrap_or(self.preempt_equal && preempt != Some(false));
        self.preempt_fair = fair.unwrap_or(self.preempt_fair && preempt != Some(false));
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
    /// Start waiting jobs, the highest priority first, wherever that gains more GPU time than the moves cost.
    StartWaiting,
}
