//! A running job is a staircase with one step at a time.

use crate::InputError;
use crate::base::pace::Pace;
use crate::model::limits::MAX_TIME_MS;

/// Every count up to this is exact as a float.
const MAX_STEPS: u64 = 1 << 53;
/// The unevenness assumed before any is seen. It counts as one report among the others.
const ASSUMED_UNEVENNESS: f64 = 0.5;
/// The low and high estimates lie this many standard errors out.
const STANDARD_ERRORS: f64 = 2.0;

/// Turns a running job's progress reports into its remaining time.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct JobProgress {
    steps_in_all: u64,
    /// The time and the steps done when the count last changed.
    last: Option<(i64, u64)>,
    latest_report_ms: Option<i64>,
    pace: Pace,
    /// How many stretches between reports the pace rests on.
    stretches: u64,
    /// The pace is from before a change, and the next stretch replaces it.
    is_stale: bool,
    /// A change came after the last report, so the stretch under way mixes two paces.
    is_mixed: bool,
}

/// How much longer a job should run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Remaining {
    /// The best estimate.
    pub expected_ms: i64,
    /// A low one.
    pub low_ms: i64,
    /// A high one.
    pub high_ms: i64,
}

impl JobProgress {
    /// Takes a report. The first only starts the clock, and so does one with fewer steps than before: a restart.
    pub fn report(&mut self, time_ms: i64, steps_done: u64, steps_in_all: u64) -> Result<(), InputError> {
        self.validate(time_ms, steps_done, steps_in_all)?;
        (self.steps_in_all, self.latest_report_ms) = (steps_in_all, Some(time_ms));
        match self.last {
            // A job that has done nothing yet is still starting up.
            Some((_, done)) if steps_done == done && done > 0 => return Ok(()),
            Some((since_ms, done)) if steps_done > done => {
                if time_ms == since_ms && steps_done < steps_in_all {
                    return Ok(());
                }
                self.learn((time_ms - since_ms) as f64, (steps_done - done) as f64);
            }
            Some((_, done)) if steps_done < done => (self.is_stale, self.is_mixed) = (true, false),
            _ => self.is_mixed = false,
        }
        self.last = Some((time_ms, steps_done));
        Ok(())
    }

    /// Says that the job's neighbours or resources have changed, so that its step time is sampled again.
    pub fn resample(&mut self) {
        (self.is_stale, self.is_mixed) = (true, true);
    }

    /// `None` until some steps have been timed.
    pub fn remaining(&self, now_ms: i64) -> Option<Remaining> {
        let (since_ms, done) = self.last?;
        let steps_left = self.steps_in_all.saturating_sub(done) as f64;
        if steps_left == 0.0 {
            return Some(Remaining { expected_ms: 0, low_ms: 0, high_ms: 0 });
        }
        let (step_ms, silent_ms) = (self.pace.step_time()?, now_ms.saturating_sub(since_ms).max(0) as f64);
        let (work_ms, width) = (steps_left * step_ms, 1.0 + STANDARD_ERRORS * self.standard_error());
        let overdue_ms = (silent_ms - work_ms).max(0.0);
        // A job that is overdue has at least its last step to run, and may be as late again.
        let expected_ms = (work_ms - silent_ms).max(step_ms.min(work_ms)).max(overdue_ms / 2.0);
        let high_ms = (work_ms * width - silent_ms).max(expected_ms * width).max(overdue_ms);
        let [expected_ms, low_ms, high_ms] =
            [expected_ms, work_ms / width - silent_ms, high_ms].map(|ms| (ms.round() as i64).clamp(0, MAX_TIME_MS));
        Some(Remaining { expected_ms, low_ms, high_ms })
    }

    fn learn(&mut self, time_ms: f64, steps: f64) {
        if self.is_stale {
            (self.pace, self.stretches) = (Pace::default(), 0);
        }
        self.is_stale = std::mem::take(&mut self.is_mixed);
        self.pace.add(time_ms, steps);
        self.stretches += 1;
    }

    /// Of the step time, as a part of it.
    fn standard_error(&self) -> f64 {
        let stretches = if self.is_stale { 1.0 } else { self.stretches as f64 };
        ((ASSUMED_UNEVENNESS.powi(2) / stretches + self.pace.unevenness().powi(2)) / stretches).sqrt()
    }

    fn validate(&self, time_ms: i64, steps_done: u64, steps_in_all: u64) -> Result<(), InputError> {
        if !(1..=MAX_STEPS).contains(&steps_in_all) {
            let remedy = format!("give a number from 1 to {MAX_STEPS}");
            return Err(InputError::new("out_of_range", format!("the job has {steps_in_all} steps in all"), remedy));
        }
        if steps_done > steps_in_all {
            let cause = format!("{steps_done} steps are done, of {steps_in_all} in all");
            return Err(InputError::new("invalid_value", cause, "raise the steps in all"));
        }
        if !(-MAX_TIME_MS..=MAX_TIME_MS).contains(&time_ms) {
            return Err(InputError::new("out_of_range", "the report's time is out of range", "check its unit"));
        }
        if Some(time_ms) < self.latest_report_ms {
            return Err(InputError::new("stale_report", "the report is older than the last", "send reports in order"));
        }
        Ok(())
    }
}
