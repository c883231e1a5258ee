//! Several queries about one cluster, compiled once and scored in one launch.

use std::time::Instant;

use super::scoring::Batch;
use super::verdicts::Verdicts;
use super::{Answers, Options, score_or_fall_back};
use crate::Result;
use crate::model::Problem;
use crate::state::fleet::ScanOrder;
use crate::state::session::{Entry, Session};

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
    let mut session = Session::new(cluster, &[], ScanOrder::Input);
    session.waiting.clear();
    for job in queries.iter().flat_map(|query| query.jobs()) {
        let shape = session.shapes.intern(&session.fleet, job);
        session.waiting.push(Entry { job, shape, workers: job.workers });
    }
    let rules = options.rules();
    session.heed(&rules);
    let batch = Batch::new(&session, options.k, stop);

    let claim = claim_device();
    let Some(mut scored) = score_or_fall_back(&batch, options)? else { return Ok(None) };
    drop(claim);

    let (warnings, mut entries) = ([session.warnings(), scored.warnings].concat(), session.waiting.as_slice());
    let answer = |query: &&Problem| {
        // Reasons depend on the work done for earlier ones, so each query starts afresh.
        let own = entries.split_off(..query.jobs().len()).unwrap_or_default();
        let mut verdicts = Verdicts::new(&batch, options, own);
        Answers {
            answers: (0..own.len()).map(|at| verdicts.answer(at, &mut scored.candidates)).collect(),
            warnings: warnings
                .iter()
                .cloned()
                .chain(rules.unlisted_teams(query.jobs().iter()))
                .chain(options.profiles.review(query.jobs().iter()))
                .collect(),
            mode: options.mode,
            backend: scored.backend,
            scoring: scored.time,
            elapsed: began.elapsed(),
        }
    };
    Ok(Some(queries.iter().map(answer).collect()))
}
