//! What a caller tells `auto` about a piece of work.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::InputError;
use crate::base::text::by_name;

/// A kernel that `swarmfit bench` times.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Operation {
    /// Steps of a swarm. The size is its particles, and the depth the workers that each decodes in all.
    Swarm,
    /// Points to keys, or back. The size is the points, and the depth their dimensions.
    Hilbert,
    /// Exact queries. The size is the distinct jobs, and the depth the nodes.
    Queries,
    /// Sums of trees. The size is the rows, and the depth the trees.
    Predict,
    /// Replays with departures, as a tuning makes them. The size is the replays, and the depth the events of each.
    Replay,
}

impl Operation {
    /// Every one.
    pub const ALL: &[Self] = &[Self::Swarm, Self::Replay, Self::Hilbert, Self::Queries, Self::Predict];

    /// The name used on the command line.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Swarm => "swarm",
            Self::Hilbert => "hilbert",
            Self::Queries => "queries",
            Self::Predict => "predict",
            Self::Replay => "replay",
        }
    }

    /// What its size counts.
    pub const fn unit(self) -> &'static str {
        match self {
            Self::Swarm | Self::Replay => "particle",
            Self::Hilbert => "point",
            Self::Queries => "job",
            Self::Predict => "row",
        }
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Operation {
    type Err = InputError;

    fn from_str(text: &str) -> Result<Self, InputError> {
        by_name("kernel", text, Self::ALL, Self::name)
    }
}

/// A GPU gains from many items side by side, and not from long ones, so the two are kept apart.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Work {
    /// None for a kernel that is never timed.
    pub operation: Option<Operation>,
    /// The items that can run side by side.
    pub size: u64,
    /// The work on each, to which time is proportional.
    pub depth: u64,
    /// A rough time on all cores, for when nothing was measured.
    pub cpu_time: Duration,
    /// It stops after this long, finished or not.
    pub time_limit: Option<Duration>,
}

impl Work {
    /// For a caller that only needs a named back end to exist.
    pub const NONE: Self = Self::untimed(Duration::ZERO);

    pub const fn untimed(cpu_time: Duration) -> Self {
        Self { operation: None, size: 0, depth: 0, cpu_time, time_limit: None }
    }

    /// `one_core_ns` is what one core takes for one item at a depth of one.
    pub fn new(operation: Operation, size: usize, depth: u64, one_core_ns: f64) -> Self {
        let cpu_s = size as f64 * depth as f64 * one_core_ns / 1e9 / rayon::current_num_threads() as f64;
        let cpu_time = Duration::try_from_secs_f64(cpu_s).unwrap_or(Duration::MAX);
        Self { operation: Some(operation), size: size as u64, depth, cpu_time, time_limit: None }
    }
}
