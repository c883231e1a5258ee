//! Gives each past job a run time, and the one that a scheduler would have expected of it.

use std::time::{Duration, Instant};

use fastrand::Rng;

use super::model::{MAX_JOBS, Run};
use crate::Result;
use crate::model::{Job, validate_demands};
use crate::predict::{PastJob, Predictor};
use crate::state::shapes::Shape;

/// Fewer jobs than this say nothing of a workload.
pub(crate) const MIN_JOBS: usize = 20;
/// Only the ratios of run times matter to packing, so this merely gives waits a scale.
pub(super) const ASSUMED_MEAN_S: f64 = 3600.0;
/// The predictor's trees are fitted on this first part of the history, if that has the second number of jobs.
const TRAINING_PART: usize = 4;
const MIN_TRAINING_JOBS: usize = 256;
/// What fitting and predicting take for each job, generously.
const PREDICTING_TIME: Duration = Duration::from_micros(15);

pub(crate) struct Past<'a> {
    pub job: &'a Job,
    pub duration_s: f64,
    pub expected_s: Option<f64>,
    pub time_limit_s: Option<f64>,
}

impl Past<'_> {
    pub fn run<'s>(&self, shape: Shape<'s>) -> Run<'s> {
        Run { shape, workers: self.job.workers, duration_s: self.duration_s, expected_s: self.expected_s }
    }
}

pub(crate) struct History<'a> {
    /// The latest ones.
    pub jobs: Vec<Past<'a>>,
    /// The time over which they were submitted.
    pub span_s: Option<f64>,
    pub notes: Vec<String>,
}

impl<'a> History<'a> {
    pub fn new(history: &'a [PastJob], seed: u64, deadline: Option<Instant>) -> Result<Self> {
        history.iter().try_for_each(PastJob::validate_known)?;
        let (mut notes, mut jobs) = (Vec::new(), Vec::from_iter(history.iter().filter(|past| past.duration_s > 0.0)));
        let has_durations = !jobs.is_empty() || history.is_empty();
        if !has_durations {
            notes.push(
                "the history has no durations, so jobs are taken to run for random times with a mean of 1 h".into(),
            );
            jobs.extend(history);
        } else if jobs.len() < history.len() {
            notes.push(format!(
                "{} of {} jobs have no run time, and are left out",
                history.len() - jobs.len(),
                history.len()
            ));
        }
        let submit_s = |past: &PastJob| past.submission.submit_s;
        let has_times = has_durations && jobs.iter().all(|past| submit_s(past).is_some());
        if has_times {
            jobs.sort_by(|a, b| submit_s(a).partial_cmp(&submit_s(b)).expect("times are finite"));
        }
        let jobs = &jobs[jobs.len().saturating_sub(MAX_JOBS)..];
        validate_demands(&Vec::from_iter(jobs.iter().map(|past| past.submission.job.without_terms())))
            .map_err(|fault| fault.error)?;

        let has_time =
            deadline.is_none_or(|deadline| Instant::now() + PREDICTING_TIME * jobs.len() as u32 * 2 < deadline);
        let expected_s = if has_times && has_time { predictions(jobs)? } else { vec![None; jobs.len()] };
        if has_durations && !(has_times && has_time) {
            let cause = if has_times { "the time limit is too short" } else { "some jobs have no submit time" };
            notes.push(format!("run times are not predicted, since {cause}"));
        }
        let rng = &mut Rng::with_seed(seed);
        let past = |(past, expected_s): (&&'a PastJob, _)| Past {
            job: &past.submission.job,
            duration_s: if has_durations { past.duration_s } else { 1.0 + exponential(rng, ASSUMED_MEAN_S) },
            expected_s,
            time_limit_s: past.submission.time_limit_s,
        };
        let span_s = jobs.first().zip(jobs.last()).and_then(|(first, last)| Some(submit_s(last)? - submit_s(first)?));
        Ok(Self { jobs: jobs.iter().zip(expected_s).map(past).collect(), span_s: span_s.filter(|_| has_times), notes })
    }
}

/// A random run time, for a job whose own is not known.
pub(super) fn exponential(rng: &mut Rng, mean_s: f64) -> f64 {
    -mean_s * (1.0 - rng.f64()).ln()
}

/// Each job's expected run time, from the jobs submitted before it.
fn predictions(jobs: &[&PastJob]) -> Result<Vec<Option<f64>>> {
    let first = Some(jobs.len() / TRAINING_PART).filter(|&first| first >= MIN_TRAINING_JOBS).unwrap_or(jobs.len());
    let (first, rest) = jobs.split_at(first);
    let mut estimates = Predictor::default().replay(first)?;
    if !rest.is_empty() {
        estimates.extend(Predictor::train_on(first, &[])?.replay(rest)?);
    }
    Ok(estimates.into_iter().map(|estimate| estimate.map(|estimate| estimate.mean)).collect())
}
