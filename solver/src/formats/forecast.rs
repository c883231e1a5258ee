//! Fills in the durations that a list of jobs leaves out.

use super::import::Owner;
use super::lists::Origin;
use super::trace;
use crate::Result;
use crate::base::time::{milliseconds, seconds};
use crate::model::Job;
use crate::model::limits::MAX_TIME_MS;
use crate::predict::{Predictor, Submission};

/// A model, and the present if the caller states it.
#[derive(Clone, Copy)]
pub(super) struct Forecast<'a> {
    pub model: &'a Predictor,
    pub now_ms: Option<i64>,
}

impl Forecast<'_> {
    /// Gives each job with no duration the model's mean, for a job that has run as long as this one has.
    ///
    /// The list is read again as the predictor reads it, for its users, projects and features.
    pub fn fill(self, origin: Origin<'_>, jobs: &mut [Job], warnings: &mut Vec<String>) -> Result<()> {
        self.fill_from(jobs, trace::submissions_in(origin, self.model.attributes(), warnings)?)
    }

    /// The same for another scheduler's jobs, whose durations so far are their time limits.
    pub fn fill_imported(self, jobs: &mut [Job], owners: &[Owner]) -> Result<()> {
        let submission = |(position, job): (usize, &mut Job)| {
            let Owner { user, project } = owners.get(position).cloned().unwrap_or_default();
            let time_limit_s = job.terms.as_mut().and_then(|terms| terms.duration_ms.take()).map(seconds);
            Submission { project, time_limit_s, ..Submission::new(job.clone(), user, None) }
        };
        let submissions = jobs.iter_mut().enumerate().map(submission).collect();
        self.fill_from(jobs, submissions)
    }

    fn fill_from(self, jobs: &mut [Job], submissions: Vec<Submission>) -> Result<()> {
        let times_ms = jobs.iter().flat_map(|job| [job.terms().submit_ms, job.terms().start_ms]);
        let now_ms = self.now_ms.or(times_ms.flatten().max());
        let unknown = jobs.iter_mut().zip(submissions).filter(|(job, _)| job.terms().duration_ms.is_none());
        let (jobs, submissions): (Vec<&mut Job>, Vec<Submission>) = unknown
            .map(|(job, submission)| {
                let start_ms = job.terms().start_ms.filter(|_| job.running.is_some());
                let ran_ms = now_ms.zip(start_ms).map_or(0, |(now_ms, start_ms)| now_ms.saturating_sub(start_ms));
                let submit_s = job.terms().submit_ms.or(start_ms).or(now_ms).map(seconds);
                (job, Submission { elapsed_s: seconds(ran_ms.clamp(0, MAX_TIME_MS)), submit_s, ..submission })
            })
            .unzip();
        for (job, prediction) in jobs.into_iter().zip(self.model.predict_batch(&submissions)?) {
            if let Some(run_time_s) = prediction.schedulable_run_time_s() {
                job.terms_mut().duration_ms = Some(milliseconds(run_time_s.mean).clamp(0, MAX_TIME_MS));
            }
        }
        Ok(())
    }
}
