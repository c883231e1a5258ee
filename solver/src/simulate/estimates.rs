//! What a policy is told of run times.

use super::{Options, RunTimes};
use crate::Result;
use crate::base::time::{milliseconds, seconds};
use crate::model::Job;
use crate::predict::{Estimate, MAX_SECONDS, PastJob, Predictor};

/// The predictor's trees are fitted when this many jobs have ended, and again at every doubling.
pub(crate) const FIRST_TRAINING: usize = 1024;
/// An estimate is looked at again when the job is half as old again, but no sooner than this.
const MIN_REVIEW_MS: i64 = 600_000;
/// A job that has not run yet counts as having run for this long.
const FIRST_TRY_MS: i64 = 600_000;
const WEEK_S: f64 = 7.0 * 86_400.0;

/// A job, or the jobs of one gang, which come with the last of them and end with the longest.
pub(super) struct Arrival<'a> {
    pub jobs: Vec<(usize, &'a Job)>,
    pub submit_ms: i64,
    pub duration_ms: i64,
    /// The job that stands for them all before the predictor.
    pub past: &'a PastJob,
}

pub(super) struct Estimates {
    /// `None` for a policy that has no use for them.
    source: Option<RunTimes>,
    equals_evict: bool,
    predictor: Predictor,
    ended: Vec<PastJob>,
    /// How many of those the trees were fitted on.
    trained_jobs: usize,
}

impl Estimates {
    pub fn new(options: &Options, are_used: bool) -> Self {
        Self {
            source: are_used.then_some(options.run_times),
            equals_evict: options.rules.preempt_equal,
            predictor: Predictor::default(),
            ended: Vec::new(),
            trained_jobs: 0,
        }
    }

    /// Learns from the past jobs that have times. The trace's first job comes at `first_ms`.
    pub fn learn_history(&mut self, history: &[PastJob], first_ms: i64) -> Result<()> {
        history.iter().try_for_each(PastJob::validate_known)?;
        let timed = || history.iter().filter(|past| past.duration_s > 0.0 && past.submission.submit_s.is_some());
        let latest_s = timed().filter_map(|past| past.submission.submit_s).reduce(f64::max);
        let Some(latest_s) = latest_s.filter(|_| self.source == Some(RunTimes::Predicted)) else { return Ok(()) };
        // A history on a clock of its own must still come first. Whole weeks keep its hours and its weekdays.
        let shift_s = ((latest_s - seconds(first_ms)) / WEEK_S).ceil().max(0.0) * WEEK_S;
        self.ended = timed().cloned().collect();
        for submit_s in self.ended.iter_mut().filter_map(|past| past.submission.submit_s.as_mut()) {
            *submit_s = (*submit_s - shift_s).max(-MAX_SECONDS);
        }
        self.train()
    }

    /// The run time expected to be left once this much is done.
    pub fn work_left_ms(&self, arrival: &Arrival, done_ms: i64, now_ms: i64) -> Result<Option<i64>> {
        let total_ms = match self.source {
            None => None,
            Some(RunTimes::Oracle) => Some(arrival.duration_ms),
            Some(RunTimes::Requested) => arrival.past.submission.time_limit_s.map(milliseconds),
            Some(RunTimes::Predicted) => {
                let mut submission = arrival.past.submission.clone();
                (submission.submit_s, submission.elapsed_s) =
                    (Some(seconds(now_ms).min(MAX_SECONDS)), seconds(done_ms));
                self.predictor
                    .predict(&submission)?
                    .schedulable_run_time_s()
                    .map(|estimate| expected_total_ms(estimate, done_ms, self.equals_evict))
            }
        };
        Ok(total_ms.map(|total_ms| (total_ms - done_ms).max(0)))
    }

    pub fn review_after_ms(&self, age_ms: i64) -> Option<i64> {
        (self.source == Some(RunTimes::Predicted)).then(|| (age_ms / 2).max(MIN_REVIEW_MS))
    }

    /// Learns of a job that has just ended.
    pub fn record(&mut self, arrival: &Arrival, now_ms: i64) -> Result<()> {
        if self.source == Some(RunTimes::Predicted) {
            let wait_s = seconds((now_ms - arrival.submit_ms - arrival.duration_ms).max(0)).min(MAX_SECONDS);
            let past = PastJob { wait_s, duration_s: seconds(arrival.duration_ms), ..arrival.past.clone() };
            self.predictor.record(&past, None)?;
            self.ended.push(past);
            if self.ended.len() >= FIRST_TRAINING.max(2 * self.trained_jobs) {
                self.train()?;
            }
        }
        Ok(())
    }

    fn train(&mut self) -> Result<()> {
        (self.predictor, self.trained_jobs) = (Predictor::train(&self.ended, &[])?, self.ended.len());
        Ok(())
    }
}

/// A job that keeps its GPUs is judged by its mean, since a rare long run costs the queue more than the median shows.
/// One that equals can evict is cheap to try, and is judged mostly by how long it has already run.
pub(crate) fn expected_total_ms(estimate: Estimate, done_ms: i64, equals_evict: bool) -> i64 {
    if !equals_evict {
        return milliseconds(estimate.mean);
    }
    let (tried_s, median_left_s) = (seconds(done_ms + FIRST_TRY_MS), (estimate.p50 - seconds(done_ms)).max(1.0));
    done_ms + milliseconds((tried_s * (tried_s * median_left_s).sqrt()).sqrt())
}
