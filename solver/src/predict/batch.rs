//! Many jobs at once, a chunk at a time: the host drafts a chunk, a back end adds up its trees, and the host answers.

use super::estimator::OUTPUTS;
use super::features::Guess;
use super::forest::Rows;
use super::history::Keys;
use super::predictor::TARGETS;
use super::target::Target;
use super::{Prediction, Predictor, Submission};
use crate::Result;
use crate::backend::{Processor, Work, arbiter, or_on_cpu, select};

const JOBS_PER_TASK: usize = 512;
/// A chunk's drafts stay in the processor's cache until they are answered.
const JOBS_PER_CHUNK: usize = if cfg!(test) { 2 * JOBS_PER_TASK } else { 64 * JOBS_PER_TASK };

/// One task's jobs, before the trees. Both lists are empty for a quantity that is not predicted.
#[derive(Default)]
struct Drafts {
    guesses: [Vec<Option<Guess>>; TARGETS],
    rows: [Rows; TARGETS],
}

/// For each quantity, its trees' sums for a chunk; empty if it has no trees.
type Sums = [Vec<i32>; TARGETS];

impl Predictor {
    /// Gives each job the same answer as [`predict`](Self::predict), on every core and the chosen back end.
    pub fn predict_batch(&self, submissions: &[Submission]) -> Result<Vec<Prediction>> {
        self.predict_in_stages(submissions, || ())
    }

    /// The same. `claim_device` is called when the kernels' first input is ready, and what it gives is dropped at
    /// their end.
    #[doc(hidden)]
    pub fn predict_in_stages<Claim>(
        &self,
        submissions: &[Submission],
        claim_device: impl FnOnce() -> Claim,
    ) -> Result<Vec<Prediction>> {
        let forests = self.model.estimators.iter().filter_map(|estimator| estimator.boosted.as_ref());
        let trees: usize = forests.map(|boosted| boosted.forest.tree_count()).sum();
        let work = if trees == 0 { Work::NONE } else { super::forest::work(submissions.len(), trees) };
        let mut predictions = arbiter::filled(submissions.len(), Prediction::NONE);
        let (mut claim_device, mut claim) = (Some(claim_device), None);
        or_on_cpu(self.backend, |backend| {
            let processor = select(backend, work)?;
            let mut chunks = submissions.chunks(JOBS_PER_CHUNK).zip(predictions.chunks_mut(JOBS_PER_CHUNK));
            while let Some((submissions, predictions)) = chunks.next() {
                let drafts = self.draft_chunk(submissions)?;
                claim = claim.take().or_else(|| claim_device.take().map(|claim| claim()));
                let sums = self.sum_chunk(&processor, &drafts)?;
                claim.take_if(|_| chunks.len() == 0);
                self.answer_chunk(submissions, &drafts, &sums, predictions);
            }
            Ok(())
        })?;
        Ok(predictions)
    }

    fn draft_chunk(&self, submissions: &[Submission]) -> Result<Vec<Drafts>> {
        let tasks = Vec::from_iter(submissions.chunks(JOBS_PER_TASK));
        arbiter::map(tasks.len(), 1, |task| self.draft_task(tasks[task])).into_iter().collect()
    }

    fn draft_task(&self, submissions: &[Submission]) -> Result<Drafts> {
        submissions.iter().try_for_each(Submission::validate)?;
        let keys = Vec::from_iter(submissions.iter().map(|submission| Keys::new(submission, self.attributes())));
        let mut drafts = Drafts::default();
        for target in Target::ALL {
            (drafts.guesses[target as usize], drafts.rows[target as usize]) =
                self.estimator(target).draft_all(self.context(target), submissions, &keys);
        }
        Ok(drafts)
    }

    fn sum_chunk(&self, processor: &Processor, drafts: &[Drafts]) -> Result<Sums> {
        let mut sums = Sums::default();
        for (target, estimator) in self.model.estimators.iter().enumerate() {
            if let Some(boosted) = &estimator.boosted {
                let rows = Vec::from_iter(drafts.iter().map(|drafts| &drafts.rows[target]));
                sums[target] = boosted.sums(processor, &rows)?;
            }
        }
        Ok(sums)
    }

    fn answer_chunk(&self, submissions: &[Submission], drafts: &[Drafts], sums: &Sums, answers: &mut [Prediction]) {
        arbiter::for_each(answers.chunks_mut(JOBS_PER_TASK).enumerate(), |(task, answers)| {
            for (place, answer) in answers.iter_mut().enumerate() {
                let job = task * JOBS_PER_TASK + place;
                *answer = self.answer(&submissions[job], |target| {
                    let guess = (*drafts[task].guesses[target as usize].get(place)?)?;
                    let sums = sums[target as usize].as_chunks::<OUTPUTS>().0.get(job);
                    Some(sums.map_or(guess, |sums| guess.corrected(sums)))
                });
            }
        });
    }
}
