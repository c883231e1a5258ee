//! Measures the predictor on a history, beside the rules of thumb that it should beat.

use super::estimator::Estimator;
use super::history::Keys;
use super::target::{Target, amount};
use super::timeline::{self, Event};
use super::window::recent_median;
use super::{Estimate, PastJob, Predictor};
use crate::backend::Backend;
use crate::{InputError, Result};

/// A predictor trained once on the first 70% of the jobs, and tried on the rest.
///
/// Training uses only jobs that ended before the first tested job was submitted, and each prediction only jobs
/// that ended before its own was.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Backtest {
    /// How many jobs it was trained on.
    pub trained_jobs: usize,
    /// Each job tested, by submit time.
    pub tested: Vec<Tested>,
    /// How well the predictor's median did.
    pub score: Score,
    /// How well each simple rule did. The time limit is left out if no tested job has one.
    pub baselines: Vec<Score>,
}

/// One job's run time and the prediction made when it was submitted.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Tested {
    /// Its name.
    pub job: String,
    /// How long it ran.
    pub actual_s: f64,
    /// How long it was expected to.
    pub predicted_s: Estimate,
}

/// How close one method's answers were.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Score {
    /// The method, in words.
    pub method: &'static str,
    /// The jobs that it had an answer for.
    pub jobs: usize,
    /// Mean absolute error of ln(1 + seconds).
    pub log_error: f64,
    /// The share of answers within a factor of two of the truth.
    pub within_2x: f64,
    /// The share that erred by at most a fifth of the truth.
    pub within_20_percent: f64,
}

impl Backtest {
    /// Tests on past jobs in any order. `attributes` is as for [`Predictor::train`].
    pub fn run(history: &[PastJob], attributes: &[String], backend: Backend) -> Result<Self> {
        let jobs = timeline::started_in_order(history)?;
        let first_tested = jobs.len() * 7 / 10;
        let start_s = jobs.get(first_tested).map_or(f64::MIN, |job| job.submit_s());
        let (known, later): (Vec<&PastJob>, Vec<&PastJob>) = jobs.iter().partition(|job| job.end_s() < start_s);
        if known.is_empty() {
            let cause = format!("of {} jobs that ran, none ended before the last 30% were submitted", jobs.len());
            return Err(InputError::new("too_little_history", cause, "give a longer history").into());
        }
        let mut predictor = Predictor::train_on(&known, attributes)?.with_backend(backend);
        let estimates = predictor.replay(&later)?.into_iter().skip(first_tested - known.len());
        let test = |(job, estimate): (&&PastJob, Option<Estimate>)| {
            Some(Tested { job: job.submission.job.name.clone(), actual_s: job.duration_s, predicted_s: estimate? })
        };
        let tested: Vec<Tested> = jobs[first_tested..].iter().zip(estimates).filter_map(test).collect();
        Ok(Self {
            trained_jobs: known.len(),
            score: Score::of("swarmfit", tested.iter().map(|job| (job.predicted_s.p50, job.actual_s))),
            baselines: baselines(&jobs, &predictor.keys_of(&jobs), first_tested),
            tested,
        })
    }

    /// The shares of the tested jobs that ended by their p10, p50 and p90.
    pub fn coverage(&self) -> [f64; 3] {
        let share = |bound: fn(&Estimate) -> f64| {
            self.tested.iter().filter(|job| job.actual_s <= bound(&job.predicted_s)).count() as f64
                / self.tested.len() as f64
        };
        [share(|estimate| estimate.p10), share(|estimate| estimate.p50), share(|estimate| estimate.p90)]
    }
}

impl Score {
    /// From pairs of predicted and actual seconds.
    fn of(method: &'static str, pairs: impl Iterator<Item = (f64, f64)>) -> Self {
        let pairs: Vec<(f64, f64)> = pairs.collect();
        let mean = |each: fn(f64, f64) -> f64| {
            pairs.iter().map(|&(said, actual)| each(said, actual)).sum::<f64>() / pairs.len() as f64
        };
        Self {
            method,
            jobs: pairs.len(),
            log_error: mean(|said, actual| (said.ln_1p() - actual.ln_1p()).abs()),
            within_2x: mean(|said, actual| f64::from(said <= 2.0 * actual && actual <= 2.0 * said)),
            within_20_percent: mean(|said, actual| f64::from((said - actual).abs() <= 0.2 * actual)),
        }
    }
}

/// A rule with no history of its own takes the user's, then the limit, then the cluster's.
fn baselines(jobs: &[&PastJob], keys: &[Keys], first_tested: usize) -> Vec<Score> {
    let mut recorder = Estimator::default();
    let mut answers = Vec::new();
    for event in timeline::events(jobs) {
        match event {
            Event::Ended(job) => recorder.record(Target::RunTime, jobs[job], &keys[job]),
            Event::Submitted(job) if job >= first_tested => {
                let limit_s = Target::RunTime.request(&jobs[job].submission);
                let median = |key| {
                    Some(recent_median(&recorder.history.group(key).entries, 5))
                        .filter(|level| !level.is_nan())
                        .map(amount)
                };
                let fallback_s = median(keys[job].user).or(limit_s).or_else(|| median(keys[job].cluster));
                let latest = &recorder.history.group(keys[job].user).entries;
                let last_two_s =
                    latest.front().map(|last| (amount(last.level) + amount(latest.get(1).unwrap_or(last).level)) / 2.0);
                answers.push([limit_s, last_two_s.or(fallback_s), median(keys[job].similar).or(fallback_s)]);
            }
            Event::Submitted(_) => {}
        }
    }
    let methods = ["the user's time limit", "mean of the user's last two", "median of the last five similar jobs"];
    let score = |(index, method): (usize, &'static str)| {
        Score::of(
            method,
            answers.iter().zip(&jobs[first_tested..]).filter_map(|(said, job)| Some((said[index]?, job.duration_s))),
        )
    };
    methods.into_iter().enumerate().map(score).filter(|score| score.jobs > 0).collect()
}
