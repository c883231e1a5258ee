//! What the predictor says about a job.

use std::fmt;

/// A group with fewer finished jobs than this is too little history to rest on.
pub(super) const ENOUGH_JOBS: u32 = 3;

/// Everything predicted for one job. A quantity that the history never recorded is `None`.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Prediction {
    /// How long it will hold its resources in all. `None` only with neither history nor a time limit.
    pub run_time_s: Option<Estimate>,
    /// How much longer it will run, if it has started.
    pub remaining_s: Option<Estimate>,
    /// Each worker's mean CPU, in thousandths of a core.
    pub cpu_milli: Option<Estimate>,
    /// Each worker's peak main memory.
    pub memory_mib: Option<Estimate>,
    /// Mean compute on each GPU, in thousandths.
    pub gpu_milli: Option<Estimate>,
    /// Peak memory on each GPU.
    pub gpu_memory_mib: Option<Estimate>,
    /// A smaller request that should do. Nothing applies it but [`RightSize::apply`].
    pub right_size: RightSize,
}

impl Prediction {
    /// Says nothing.
    pub(super) const NONE: Self = Self {
        run_time_s: None,
        remaining_s: None,
        cpu_milli: None,
        memory_mib: None,
        gpu_milli: None,
        gpu_memory_mib: None,
        right_size: RightSize { cpu_milli: None, memory_mib: None, gpu_share_milli: None, gpu_memory_mib: None },
    };

    /// The run time that a scheduler may count on. One or two stray jobs are no ground for entering a reservation.
    pub(crate) fn schedulable_run_time_s(&self) -> Option<Estimate> {
        self.run_time_s.filter(|estimate| estimate.basis != Basis::Cluster || estimate.jobs >= ENOUGH_JOBS)
    }
}

/// A distribution, with `p10 <= p50 <= p90`.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Estimate {
    /// One job in ten stays below this.
    pub p10: f64,
    /// The median.
    pub p50: f64,
    /// Nine jobs in ten stay within this.
    pub p90: f64,
    /// The expected value. A rare, very long run can put it above `p90`.
    pub mean: f64,
    /// What it rests on.
    pub basis: Basis,
    /// How many finished jobs that basis has had.
    pub jobs: u32,
    /// Whether trees refined it. If not, it is read straight from the basis.
    pub boosted: bool,
}

/// What an estimate rests on: the first of these that is available.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Basis {
    /// The user's jobs with the same project, request, limit and attributes.
    SimilarJobs,
    /// The user's other jobs.
    User,
    /// Anyone's jobs with the same attributes and GPUs.
    Workload,
    /// The project's jobs.
    Project,
    /// The user's own request, unchanged.
    Request,
    /// The cluster's latest jobs, when there is no request to fall back on.
    Cluster,
}

impl Basis {
    /// The name used in files and over HTTP.
    pub const fn name(self) -> &'static str {
        match self {
            Self::SimilarJobs => "similar_jobs",
            Self::User => "user",
            Self::Workload => "workload",
            Self::Project => "project",
            Self::Request => "request",
            Self::Cluster => "cluster",
        }
    }
}

impl fmt::Display for Basis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// New amounts for each worker. `None` leaves that part of the request as it is; none is ever raised.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct RightSize {
    /// CPU, in thousandths of a core.
    pub cpu_milli: Option<u32>,
    /// Main memory.
    pub memory_mib: Option<u32>,
    /// The share of its one GPU, in thousandths.
    pub gpu_share_milli: Option<u32>,
    /// Memory on that GPU.
    pub gpu_memory_mib: Option<u32>,
}
