//! What the predictor is told about a job, before it starts and after it ends.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::InputError;
use crate::model::Job;

/// The most attributes that one predictor uses as features.
pub const MAX_ATTRIBUTES: usize = 8;
/// The largest time or duration, about 3,000 years.
pub const MAX_SECONDS: f64 = 1e11;

/// What is known about a job before it ends.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Submission {
    /// Its name and request. A `cpu_milli` or `memory_mib` of zero means that none was stated.
    pub job: Job,
    /// Who submitted it. Jobs with no user count as one user's.
    pub user: String,
    /// Its project or account, or empty.
    pub project: String,
    /// When it was submitted, on the history's clock. A past job must have one.
    pub submit_s: Option<f64>,
    /// The user's own limit.
    pub time_limit_s: Option<f64>,
    /// How long it has already run.
    pub elapsed_s: f64,
    /// Such as `framework` or `dataset`. Only those named at training are used.
    pub attributes: BTreeMap<String, String>,
}

impl Submission {
    /// A job that has not started, with no project, limit or attributes.
    pub fn new(job: Job, user: impl Into<String>, submit_s: impl Into<Option<f64>>) -> Self {
        Self {
            job,
            user: user.into(),
            project: String::new(),
            submit_s: submit_s.into(),
            time_limit_s: None,
            elapsed_s: 0.0,
            attributes: BTreeMap::new(),
        }
    }

    pub(super) fn attribute(&self, name: &str) -> &str {
        self.attributes.get(name).map_or("", String::as_str)
    }

    pub(crate) fn validate(&self) -> Result<(), InputError> {
        self.check("submit", self.submit_s, -MAX_SECONDS)?;
        self.check("time_limit", self.time_limit_s, 0.0)?;
        self.check("elapsed", Some(self.elapsed_s), 0.0)
    }

    fn check(&self, field: &str, seconds: Option<f64>, least: f64) -> Result<(), InputError> {
        match seconds {
            Some(seconds) if !(least..=MAX_SECONDS).contains(&seconds) => Err(InputError::new(
                "out_of_range",
                format!("the {field} of job {:?} is {seconds:?}", self.job.name),
                format!("give seconds between {least} and {MAX_SECONDS}"),
            )),
            _ => Ok(()),
        }
    }
}

/// How a job ended.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum State {
    // The order is part of the model file.
    /// It finished its work, or the history does not say.
    #[default]
    Completed,
    /// It ran into its time limit.
    TimedOut,
    /// Someone, or the scheduler, stopped it.
    Cancelled,
    /// It or its node failed.
    Failed,
}

/// What each worker of a job really used, where that was measured.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// Mean CPU, in thousandths of a core.
    pub cpu_milli: Option<u32>,
    /// Peak main memory.
    pub memory_mib: Option<u32>,
    /// Mean compute on each GPU, in thousandths.
    pub gpu_milli: Option<u32>,
    /// Peak memory on each GPU.
    pub gpu_memory_mib: Option<u32>,
}

/// A job that has ended.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct PastJob {
    /// What was known beforehand.
    pub submission: Submission,
    /// Its time in the queue.
    pub wait_s: f64,
    /// How long it held its resources. Zero means that it never started: it is then ignored.
    pub duration_s: f64,
    /// How it ended.
    pub state: State,
    /// What it used.
    pub used: Usage,
}

impl PastJob {
    /// A job that started at once and completed.
    pub fn new(submission: Submission, duration_s: f64) -> Self {
        Self { submission, wait_s: 0.0, duration_s, state: State::Completed, used: Usage::default() }
    }

    pub(super) fn submit_s(&self) -> f64 {
        self.submission.submit_s.unwrap_or_default()
    }

    pub(super) fn end_s(&self) -> f64 {
        self.submit_s() + self.wait_s + self.duration_s
    }

    pub(super) fn started(&self) -> bool {
        self.duration_s > 0.0
    }

    pub(crate) fn validate(&self) -> Result<(), InputError> {
        if self.submission.submit_s.is_none() {
            let cause = format!("the past job {:?} has no submit time", self.submission.job.name);
            return Err(InputError::new("missing_value", cause, "give every past job one"));
        }
        self.validate_known()
    }

    /// The same, for a job that may lack its submit time.
    pub(crate) fn validate_known(&self) -> Result<(), InputError> {
        self.submission.validate()?;
        self.submission.check("wait", Some(self.wait_s), 0.0)?;
        self.submission.check("duration", Some(self.duration_s), 0.0)
    }
}
