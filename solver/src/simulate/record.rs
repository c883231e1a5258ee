//! What a replay did. Times are milliseconds on the trace's clock; jobs and nodes are positions in the input.

use std::time::Duration;

use crate::model::{CpuGrant, Placement};

/// One policy's replay of a trace.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Replay {
    /// One for each job of the trace, in its order.
    pub jobs: Vec<JobRecord>,
    /// Each time that a worker held its place, by the time at which that ended.
    pub stretches: Vec<Stretch>,
    /// Each time that a job with a pipeline started, and the CPU that it then had.
    pub cpu_grants: Vec<(i64, CpuGrant)>,
    /// The cluster at up to 2,048 even steps, from the first submission to the last end.
    pub moments: Vec<Moment>,
    /// The figures.
    pub figures: Figures,
}

/// What became of one job.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct JobRecord {
    /// When it was submitted.
    pub submit_ms: i64,
    /// When it first started.
    pub start_ms: Option<i64>,
    /// When it ended.
    pub end_ms: Option<i64>,
    /// All its time in the queue.
    pub wait_ms: i64,
    /// How often it was evicted.
    pub evictions: u32,
    /// Why it never ran, if it did not.
    pub never: Option<String>,
}

/// One worker's time in one place.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stretch {
    /// Whose worker it is.
    pub job: usize,
    /// Which of them, from 0.
    pub worker: u32,
    /// When it took the place.
    pub start_ms: i64,
    /// When it left.
    pub end_ms: i64,
    /// The place.
    pub placement: Placement,
}

/// The cluster at one time.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Moment {
    /// The time.
    pub time_ms: i64,
    /// GPU capacity in use.
    pub gpu_allocated_percent: f64,
    /// GPU capacity that is free, yet of no use to a GPU job drawn at random from those submitted so far.
    pub fragmentation_percent: f64,
    /// Jobs in the queue.
    pub waiting_jobs: usize,
}

/// The figures of a replay, over the jobs that ran.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct Figures {
    /// Jobs that ran to their end.
    pub finished_jobs: usize,
    /// Jobs that could never start.
    pub never_ran_jobs: usize,
    /// From submission to end.
    pub mean_completion_s: f64,
    /// Half of the jobs completed within this.
    pub median_completion_s: f64,
    /// And 99 in 100 within this.
    pub p99_completion_s: f64,
    /// A job's wait is all its time in the queue.
    pub mean_wait_s: f64,
    /// The longest such wait.
    pub longest_wait_s: f64,
    /// From the first submission to the last end.
    pub makespan_s: f64,
    /// GPU capacity in use, averaged over that time.
    pub gpu_allocated_percent: f64,
    /// Fragmentation, averaged over the moments.
    pub fragmentation_percent: f64,
    /// Times that a job, or some workers of an elastic one, were evicted.
    pub evictions: usize,
    /// Times that a worker was moved.
    pub moves: usize,
    /// Jobs that ended after their deadline.
    pub missed_deadlines: usize,
    /// Times that the swarm tuned its parameters again, on the history or on the jobs so far.
    pub retunings: usize,
    /// Those after which it placed by new parameters.
    pub adopted_retunings: usize,
    /// How long the replay took.
    pub elapsed: Duration,
}
