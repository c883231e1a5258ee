//! The history, trees and calibration of one quantity.

use serde::{Deserialize, Serialize};

use super::bins::Bins;
use super::calibration::Calibration;
use super::distribution;
use super::features::{FeatureRow, Guess, View, shape};
use super::forest::{self, BinnedRow, Forest, LEAF_UNIT, Resident, Rows};
use super::history::{History, Keys};
use super::target::{Target, level};
use super::timeline::Event;
use super::window::Entry;
use super::{Basis, Estimate, PastJob, Submission};
use crate::Result;
use crate::backend::{Backend, Processor, Work, or_on_cpu, select};

/// p10, p50, p90 and the mean.
pub(super) const OUTPUTS: usize = 4;

/// What all the estimators of a predictor are told alike.
#[derive(Debug, Clone, Copy)]
pub(super) struct Context<'a> {
    pub target: Target,
    pub attributes: &'a [String],
    pub backend: Backend,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Estimator {
    pub history: History,
    pub boosted: Option<Boosted>,
    pub calibration: Calibration,
    /// How far past its request a job may go, if training saw enough jobs to tell.
    pub overrun: Option<f64>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Boosted {
    pub bins: Bins,
    pub forest: Forest,
    #[serde(skip)]
    pub resident: Resident,
}

impl Boosted {
    fn sums(&self, processor: &Processor, rows: &Rows) -> Result<Vec<i32>> {
        match processor {
            Processor::Cpu => Ok(self.forest.predict(&[rows])),
            Processor::Gpu(gpu) => self.resident.on(gpu, &self.forest)?.predict(rows),
        }
    }
}

impl Guess {
    /// The user's own request is given back unchanged.
    pub(super) fn needs_trees(&self) -> bool {
        self.basis != Basis::Request
    }

    /// The level that an output's trees start from.
    pub(super) fn anchor(&self, output: usize) -> f32 {
        if output == OUTPUTS - 1 { self.mean } else { self.quantiles[1] }
    }

    /// The guess with the trees' sums added, its quantiles in order.
    pub(super) fn corrected(mut self, sums: &[i32]) -> Self {
        if !self.needs_trees() {
            return self;
        }
        let [low, middle, high] = [0, 1, 2].map(|output| self.anchor(output) + sums[output] as f32 * LEAF_UNIT);
        self.quantiles = [low.min(middle), middle, high.max(middle)];
        self.mean += sums.get(3).map_or(0.0, |&sum| sum as f32 * LEAF_UNIT);
        self
    }
}

impl Estimator {
    pub fn record(&mut self, target: Target, past: &PastJob, keys: &Keys) {
        let Some(outcome) = target.outcome(past) else { return };
        let request = target.request(&past.submission).map_or(f32::NAN, level);
        let level = level(outcome);
        let entry = Entry {
            submit_s: past.submit_s(),
            end_s: past.end_s(),
            level,
            over_request: level - request,
            state: past.state,
        };
        self.history.add(keys, entry, outcome);
    }

    /// Tells the calibration how an estimate turned out.
    pub fn learn(&mut self, target: Target, past: &PastJob, issued: Option<Estimate>) {
        if let Some((issued, outcome)) =
            issued.filter(|issued| issued.basis != Basis::Request).zip(target.outcome(past))
        {
            self.calibration.learn(&issued, outcome);
        }
    }

    /// The first guess. If trees should correct it, its features are written to `row`.
    pub fn draft(
        &self,
        context: Context,
        submission: &Submission,
        keys: &Keys,
        row: Option<&mut FeatureRow>,
    ) -> Option<Guess> {
        if self.is_idle(context.target) || !context.target.applies_to(submission) {
            return None;
        }
        let view = View::new(context.target, submission, keys, &self.history);
        let guess = view.guess()?;
        if let Some(row) = row.filter(|_| guess.needs_trees()) {
            view.write(&guess, context.attributes, row);
        }
        Some(guess)
    }

    /// The first guess. If there are trees to correct it, `take_row` is given their input.
    #[inline]
    fn draft_binned(
        &self,
        context: Context,
        (submission, keys): (&Submission, &Keys),
        take_row: impl FnOnce(&Boosted, &BinnedRow),
    ) -> Option<Guess> {
        let Some(boosted) = &self.boosted else { return self.draft(context, submission, keys, None) };
        let mut row = FeatureRow::new();
        let guess = self.draft(context, submission, keys, Some(&mut row))?;
        if guess.needs_trees() {
            take_row(boosted, &boosted.bins.row(row.numbers(), row.categories()));
        }
        Some(guess)
    }

    /// The corrected guess for one job, on this thread.
    pub fn guess(&self, context: Context, submission: &Submission, keys: &Keys) -> Option<Guess> {
        let mut sums: Option<[i32; OUTPUTS]> = None;
        let guess = self.draft_binned(context, (submission, keys), |boosted, row| {
            sums = Some(std::array::from_fn(|output| boosted.forest.predict_row(output, row)));
        })?;
        Some(sums.map_or(guess, |sums| guess.corrected(&sums)))
    }

    /// A first guess for each job, and a row for each if there are trees. An idle estimator gives no guesses.
    pub fn draft_all(&self, context: Context, submissions: &[Submission], keys: &[Keys]) -> (Vec<Option<Guess>>, Rows) {
        let mut rows = self.blank_rows(submissions.len());
        if self.is_idle(context.target) {
            return (Vec::new(), rows);
        }
        let draft = |(index, job)| self.draft_binned(context, job, |_, row| rows.set(index, row));
        (submissions.iter().zip(keys).enumerate().map(draft).collect(), rows)
    }

    /// Records every job as it ends, and returns the corrected guess for each as of its submission.
    pub fn guess_along(
        &mut self,
        context: Context,
        jobs: &[&PastJob],
        keys: &[Keys],
        events: &[Event],
    ) -> Result<Vec<Option<Guess>>> {
        if self.is_idle(context.target) && jobs.iter().all(|job| context.target.outcome(job).is_none()) {
            return Ok(vec![None; jobs.len()]);
        }
        let (mut guesses, mut rows) = (Vec::with_capacity(jobs.len()), self.blank_rows(jobs.len()));
        for &event in events {
            match event {
                Event::Ended(job) => self.record(context.target, jobs[job], &keys[job]),
                Event::Submitted(job) => {
                    let asked = (&jobs[job].submission, &keys[job]);
                    guesses.push(self.draft_binned(context, asked, |_, row| rows.set(job, row)));
                }
            }
        }
        let Some(boosted) = &self.boosted else { return select(context.backend, Work::NONE).map(|_| guesses) };
        let work = forest::work(jobs.len(), boosted.forest.tree_count());
        let sums = or_on_cpu(context.backend, |backend| boosted.sums(&select(backend, work)?, &rows))?;
        let corrected = |(guess, sums): (Option<Guess>, &[i32])| Some(guess?.corrected(sums));
        Ok(guesses.into_iter().zip(sums.chunks(OUTPUTS)).map(corrected).collect())
    }

    /// A resource that was never measured is not predicted.
    fn is_idle(&self, target: Target) -> bool {
        target != Target::RunTime && self.history.is_empty()
    }

    fn blank_rows(&self, count: usize) -> Rows {
        self.boosted.as_ref().map(|boosted| Rows::zeroed(count, boosted.bins.width())).unwrap_or_default()
    }

    /// The estimate of the amount, given that it is at least `reached`.
    pub fn estimate(&self, target: Target, guess: &Guess, reached: f64) -> Estimate {
        let from_request = guess.basis == Basis::Request;
        let cap = guess.request.zip(self.overrun).map(|(request, overrun)| request + overrun);
        let cap = if target == Target::Gpu { Some(crate::model::WHOLE_GPU_MILLI.into()) } else { cap };
        let [p10, p50, p90, mean] = match guess.request {
            Some(request) if from_request && reached < request => [request; 4],
            _ => {
                let quantiles = self.calibration.apply(guess.quantiles).map(|level| level.min(guess.ceiling));
                let mean = if self.boosted.is_some() { guess.mean } else { guess.own_mean };
                distribution::figures(quantiles, mean.min(guess.ceiling), cap, reached)
            }
        };
        Estimate {
            p10,
            p50,
            p90,
            mean,
            basis: guess.basis,
            jobs: guess.jobs,
            boosted: self.boosted.is_some() && !from_request,
        }
    }

    /// Checks an estimator that was read from a file.
    pub fn validate(&self, attributes: usize) -> Result<(), &'static str> {
        let overrun_is_sound = self.overrun.is_none_or(|overrun| (0.0..=super::MAX_SECONDS).contains(&overrun));
        if !(self.history.is_sound() && self.calibration.is_sound() && overrun_is_sound) {
            return Err("its history holds impossible values");
        }
        let Some(Boosted { bins, forest, .. }) = &self.boosted else { return Ok(()) };
        if !bins.is_sound(shape(attributes)) || forest.outputs.len() != OUTPUTS {
            return Err("its features or outputs are not the expected ones");
        }
        forest.validate(bins.width())
    }
}
