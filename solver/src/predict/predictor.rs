//! The predictor: train it, ask it, and tell it what happened.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::estimator::{Context, Estimator};
use super::features::Guess;
use super::history::Keys;
use super::target::Target;
use super::timeline::{self, Event};
use super::train::train;
use super::{Estimate, MAX_ATTRIBUTES, PastJob, Prediction, RightSize, Submission};
use crate::backend::{Backend, arbiter};
use crate::{InputError, Result};

pub(super) const TARGETS: usize = Target::ALL.len();
const JOBS_PER_TASK: usize = 256;

/// Trees fitted once, and a history that every finished job updates.
///
/// The default one has neither: it answers with the user's request, and then from the jobs that it is told of.
#[derive(Debug, Clone, Default)]
pub struct Predictor {
    /// Shared between clones until one of them learns something.
    pub(super) model: Arc<Model>,
    pub(super) backend: Backend,
}

/// What a model file holds.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Model {
    pub attributes: Vec<String>,
    pub estimators: [Estimator; TARGETS],
    pub jobs: u64,
    pub latest_end_s: Option<f64>,
}

impl Predictor {
    /// Learns from past jobs, in any order. `attributes` names those of [`Submission::attributes`] to use.
    pub fn train(history: &[PastJob], attributes: &[String]) -> Result<Self> {
        Self::train_on(&timeline::started_in_order(history)?, attributes)
    }

    pub(crate) fn train_on(jobs: &[&PastJob], attributes: &[String]) -> Result<Self> {
        if attributes.len() > MAX_ATTRIBUTES {
            let cause = format!("{} extra features are named", attributes.len());
            return Err(InputError::new("limit_exceeded", cause, format!("name at most {MAX_ATTRIBUTES}")).into());
        }
        let mut predictor = Self::default();
        predictor.model_mut().attributes = attributes.to_vec();
        let (keys, events) = (predictor.keys_of(jobs), timeline::events(jobs));
        predictor.model_mut().estimators =
            Target::ALL.map(|target| train(predictor.context(target), jobs, &keys, &events));
        jobs.iter().for_each(|job| predictor.count(job));
        Ok(predictor)
    }

    /// The same predictor, with its batches on this back end.
    #[must_use]
    pub fn with_backend(self, backend: Backend) -> Self {
        Self { backend, ..self }
    }

    /// The attributes that it uses.
    pub fn attributes(&self) -> &[String] {
        &self.model.attributes
    }

    /// How many finished jobs it has learned from.
    pub fn jobs(&self) -> u64 {
        self.model.jobs
    }

    /// Whether it had enough history to fit trees for run times.
    pub fn is_boosted(&self) -> bool {
        self.model.estimators[0].boosted.is_some()
    }

    /// Predicts one job on the calling thread, from every job recorded so far.
    pub fn predict(&self, submission: &Submission) -> Result<Prediction> {
        submission.validate()?;
        let keys = Keys::new(submission, self.attributes());
        Ok(self.answer(submission, |target| self.estimator(target).guess(self.context(target), submission, &keys)))
    }

    /// Adds a finished job to the history, with no retraining.
    ///
    /// Pass what was predicted before it started, if that was kept: it holds p10 and p90 to their shares.
    pub fn record(&mut self, past: &PastJob, predicted: Option<&Prediction>) -> Result<()> {
        past.validate()?;
        if past.started() {
            let keys = Keys::new(&past.submission, self.attributes());
            for (target, estimator) in Target::ALL.into_iter().zip(&mut self.model_mut().estimators) {
                estimator.record(target, past, &keys);
                estimator.learn(target, past, predicted.and_then(|predicted| target.estimate_in(predicted)));
            }
            self.count(past);
        }
        Ok(())
    }

    /// Records the jobs that ended after every job it knows, each as if it had been predicted when submitted.
    /// Returns how many there were.
    pub fn catch_up(&mut self, history: &[PastJob]) -> Result<usize> {
        let mut jobs = timeline::started_in_order(history)?;
        jobs.retain(|job| self.model.latest_end_s.is_none_or(|latest_s| job.end_s() > latest_s));
        if !jobs.is_empty() {
            self.replay(&jobs)?;
        }
        Ok(jobs.len())
    }

    /// Predicts each job's run time when it is submitted, and records the job when it ends.
    pub(crate) fn replay(&mut self, jobs: &[&PastJob]) -> Result<Vec<Option<Estimate>>> {
        let (keys, events) = (self.keys_of(jobs), timeline::events(jobs));
        // A back end can fail half way, so the work is done on a copy.
        let mut estimators = self.model.estimators.clone();
        let mut run_times = Vec::new();
        for (target, estimator) in Target::ALL.into_iter().zip(&mut estimators) {
            let guesses = estimator.guess_along(self.context(target), jobs, &keys, &events)?;
            let mut issued = Vec::with_capacity(jobs.len());
            for &event in &events {
                match event {
                    Event::Submitted(job) => {
                        issued.push(guesses[job].map(|guess| estimator.estimate(target, &guess, 0.0)))
                    }
                    // A job submitted before the replay began was guessed with hindsight, which proves nothing.
                    Event::Ended(job) if self.model.latest_end_s >= Some(jobs[job].submit_s()) => {}
                    Event::Ended(job) => estimator.learn(target, jobs[job], issued[job]),
                }
            }
            if target == Target::RunTime {
                run_times = issued;
            }
        }
        self.model_mut().estimators = estimators;
        jobs.iter().for_each(|job| self.count(job));
        Ok(run_times)
    }

    /// `guess` gives each quantity's corrected guess.
    #[inline]
    pub(super) fn answer(&self, submission: &Submission, guess: impl Fn(Target) -> Option<Guess>) -> Prediction {
        let elapsed_s = submission.elapsed_s;
        let estimate = |target: Target, reached: f64| {
            guess(target).map(|guess| (self.estimator(target).estimate(target, &guess, reached), guess))
        };
        let run_time_s = estimate(Target::RunTime, elapsed_s).map(|(estimate, _)| estimate);
        let remaining_s = run_time_s.filter(|_| elapsed_s > 0.0).map(|total| {
            let [p10, p50, p90, mean] =
                [total.p10, total.p50, total.p90, total.mean].map(|total_s| total_s - elapsed_s);
            Estimate { p10, p50, p90, mean, ..total }
        });
        if self.model.estimators[1..].iter().all(|resource| resource.history.is_empty()) {
            return Prediction { run_time_s, remaining_s, ..Prediction::NONE };
        }
        let [_, resources @ ..] = Target::ALL;
        let resources = resources.map(|target| estimate(target, 0.0));
        let [cpu_milli, memory_mib, gpu_milli, gpu_memory_mib] = resources.map(|resource| Some(resource?.0));
        let right_size = RightSize::offer(&submission.job, resources);
        Prediction { run_time_s, remaining_s, cpu_milli, memory_mib, gpu_milli, gpu_memory_mib, right_size }
    }

    fn count(&mut self, past: &PastJob) {
        let model = self.model_mut();
        model.jobs = model.jobs.saturating_add(1);
        model.latest_end_s = Some(model.latest_end_s.unwrap_or(f64::MIN).max(past.end_s()));
    }

    pub(super) fn model_mut(&mut self) -> &mut Model {
        Arc::make_mut(&mut self.model)
    }

    pub(super) fn keys_of(&self, jobs: &[&PastJob]) -> Vec<Keys> {
        arbiter::map(jobs.len(), JOBS_PER_TASK, |job| Keys::new(&jobs[job].submission, self.attributes()))
    }

    pub(super) fn estimator(&self, target: Target) -> &Estimator {
        &self.model.estimators[target as usize]
    }

    pub(super) fn context(&self, target: Target) -> Context<'_> {
        Context { target, attributes: self.attributes(), backend: self.backend }
    }
}
