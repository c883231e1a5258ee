//! Several queries about one cluster, compiled once and scored in one launch.

use std::time::Instant;

use super::judge::Judge;
use super::scoring::Batch;
use super::{Answers, Options, score_or_fall_back};
use crate::Result;
use crate::engine::fleet::{Fleet, ScanOrder};
use crate::model::Problem;
use crate::placing::{Entry, Scene};

/// Answers the jobs of each of `queries` as if they alone waited in `cluster`. Their own nodes are not read.
///
/// `claim_device` is called when the kernels' input is ready, and what it gives is dropped when they have ended.
/// None if `stop` turns true.
#[doc(hidden)]
pub fn answer_each<Claim>(
    cluster: &Problem,
    queries: &[&Problem],
    options: &Options,
    stop: &(dyn Fn() -> bool + Sync),
    claim_device: impl FnOnce() -> Claim,
) -> Result<Option<Vec<Answers>>> {
    queries.iter().try_for_each(|query| options.validate_for(query))?;
    let began = Instant::now();
    let mut scene = Scene::new(cluster, &[], Fleet::new(cluster, ScanOrder::Input));
    scene.waiting.clear();
    for job in queries.iter().flat_map(|query| query.jobs()) {
        let shape = scene.shapes.intern(&scene.fleet, job);
        scene.waiting.push(Entry { job, shape, workers: job.workers });
    }
    scene.heed_bounds(&options.profiles);
    let batch = Batch::new(&scene, options.k, stop);

    let claim = claim_device();
    let Some(mut scored) = score_or_fall_back(&batch, options)? else { return Ok(None) };
    drop(claim);

    let (warnings, mut entries) = ([scene.warnings(), scored.warnings].concat(), scene.waiting.iter());
    let answer = |query: &&Problem| {
        // A judge's reasons depend on the work that it has done, so each query has its own.
        let mut judge = Judge::new(&batch, &options.profiles, &mut scored.candidates);
        Answers {
            answers: entries.by_ref().take(query.jobs().len()).map(|entry| judge.answer(entry)).collect(),
            warnings: warnings.iter().cloned().chain(options.profiles.review(query.jobs().iter())).collect(),
            mode: options.mode,
            backend: scored.backend,
            scoring: scored.time,
            elapsed: began.elapsed(),
        }
    };
    Ok(Some(queries.iter().map(answer).collect()))
}
