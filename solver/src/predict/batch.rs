//! Many jobs at once, a chunk at a time: the host drafts a chunk, a back end adds up its trees, and the host answers.
//! While a GPU has one chunk, the host answers the one before and drafts the one after.

use std::cell::Cell;

use super::estimator::{Boosted, OUTPUTS};
use super::features::Guess;
use super::forest::{ArrivingSums, MAX_TILES_PER_LAUNCH, Rows, TILE_ROWS};
use super::history::Keys;
use super::predictor::TARGETS;
use super::target::Target;
use super::{Prediction, Predictor, Submission};
use crate::Result;
use crate::backend::{Gpu, Processor, Work, arbiter, one_ahead, or_on_cpu, select};

const JOBS_PER_TASK: usize = 512;
/// A chunk's drafts stay in the processor's cache until they are answered.
const JOBS_PER_CHUNK: usize = if cfg!(test) { 2 * JOBS_PER_TASK } else { 64 * JOBS_PER_TASK };
const _: () = assert!(JOBS_PER_CHUNK <= MAX_TILES_PER_LAUNCH * TILE_ROWS);

/// One task's jobs, before the trees. Both lists are empty for a quantity that is not predicted.
#[derive(Default)]
struct Drafts {
    guesses: [Vec<Option<Guess>>; TARGETS],
    rows: [Rows; TARGETS],
}

struct Chunk<'a> {
    submissions: &'a [Submission],
    /// By task.
    drafts: Vec<Drafts>,
    predictions: &'a mut [Prediction],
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
        let (mut claim_device, claim) = (Some(claim_device), Cell::new(None));
        or_on_cpu(self.backend, |backend| {
            let chunks = submissions.chunks(JOBS_PER_CHUNK).zip(predictions.chunks_mut(JOBS_PER_CHUNK));
            let mut chunks_left = chunks.len();
            let mut drafted = chunks.map(|(submissions, predictions)| {
                let drafts = self.draft_chunk(submissions)?;
                claim.set(claim.take().or_else(|| claim_device.take().map(|claim| claim())));
                Ok(Chunk { submissions, drafts, predictions })
            });
            let mut answer = |chunk: Chunk, sums: Sums| {
                chunks_left -= 1;
                if chunks_left == 0 {
                    claim.set(None);
                }
                self.answer_chunk(chunk, &sums);
            };
            match select(backend, work)? {
                Processor::Cpu => drafted.try_for_each(|chunk: Result<Chunk>| {
                    let chunk = chunk?;
                    let sums = self.per_forest(&chunk, |boosted, rows| boosted.forest.predict(rows));
                    answer(chunk, sums.map(Option::unwrap_or_default));
                    Ok(())
                }),
                Processor::Gpu(gpu) => self.sum_on_gpu(&gpu, drafted, answer),
            }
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

    /// Calls `sum` for each quantity that has trees, with the chunk's rows for them.
    fn per_forest<'a, T>(&'a self, chunk: &Chunk, sum: impl Fn(&'a Boosted, &[&Rows]) -> T) -> [Option<T>; TARGETS] {
        std::array::from_fn(|target| {
            let rows = Vec::from_iter(chunk.drafts.iter().map(|drafts| &drafts.rows[target]));
            self.model.estimators[target].boosted.as_ref().map(|boosted| sum(boosted, &rows))
        })
    }

    fn sum_on_gpu<'a>(
        &self,
        gpu: &Gpu,
        drafted: impl Iterator<Item = Result<Chunk<'a>>>,
        mut answer: impl FnMut(Chunk<'a>, Sums),
    ) -> Result<()> {
        let started = drafted.map(|chunk| {
            let chunk = chunk?;
            Ok((self.per_forest(&chunk, |boosted, rows| boosted.resident.on(gpu, &boosted.forest)?.start(rows)), chunk))
        });
        one_ahead(started, |(arriving, chunk)| {
            let mut sums = Sums::default();
            for (sums, arriving) in sums.iter_mut().zip(arriving) {
                *sums = arriving.map_or(Ok(Vec::new()), |arriving| arriving.and_then(ArrivingSums::finish))?;
            }
            answer(chunk, sums);
            Ok(())
        })
    }

    fn answer_chunk(&self, Chunk { submissions, drafts, predictions }: Chunk, sums: &Sums) {
        arbiter::for_each(predictions.chunks_mut(JOBS_PER_TASK).enumerate(), |(task, answers)| {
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
