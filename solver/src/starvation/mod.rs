//! Whether a job's CPU keeps its GPU fed, from the job's iteration log (after Seavers et al., ACM Southeast 2026).

mod controller;
mod fit;
mod pattern;

use std::collections::BTreeMap;

pub use controller::{Experiment, Trial};
pub use pattern::Pattern;

use self::pattern::Beat;
use crate::InputError;
use crate::model::{FED_IDLE_SHARE, Pipeline, Plan, Problem};

/// The most rows of a log.
pub const MAX_ITERATIONS: usize = 1_000_000;
/// A log of this many rows has its first left out, which loads code and fills caches.
const MIN_FOR_WARM_UP: usize = 10;
/// More cores than any node has.
const MAX_CORES_TRIED: u32 = 1024;

/// One row of a log. The GPU's time is above zero.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Iteration {
    pub batch_size: u32,
    pub cpu_milli: u32,
    pub load_ns: f64,
    pub gpu_ns: f64,
}

/// A job's iterations, in order; at least one.
#[derive(Debug, Clone)]
pub struct Log(pub(crate) Vec<Iteration>);

/// What a log shows.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Diagnosis {
    /// The iterations that count.
    pub iterations: usize,
    /// The CPU of the last of them.
    pub cpu_milli: u32,
    /// The fit, at the logged batch size that leaves the GPU idle longest.
    pub pipeline: Pipeline,
    /// The fit's median error, as a part of the loading time and of the GPU's.
    pub errors: [f64; 2],
    /// The part of the logged time for which the GPU waited.
    pub idle_share: f64,
    /// When it did.
    pub pattern: Pattern,
    /// The fewest whole cores that end the starvation, if any do.
    pub cpu_to_feed_milli: Option<u32>,
    /// The nearest batch size that ends it with the same CPU, if one does.
    pub batch_to_feed: Option<u32>,
    /// What the log could not tell.
    pub warnings: Vec<String>,
}

impl Log {
    /// Fits the model, and says how the GPU fared.
    pub fn diagnose(&self) -> Result<Diagnosis, InputError> {
        let rows = &self.0[usize::from(self.0.len() >= MIN_FOR_WARM_UP)..];
        let cpu_milli = self.0.last().map_or(0, |row| row.cpu_milli);
        let items_per_core = |row: &Iteration| f64::from(row.batch_size) * 1000.0 / f64::from(row.cpu_milli);
        let produce = fit::line(&rows.iter().map(|row| (items_per_core(row), row.load_ns)).collect::<Vec<_>>());
        let serve = fit::line(&rows.iter().map(|row| (row.batch_size.into(), row.gpu_ns)).collect::<Vec<_>>());
        let pipeline = Pipeline::new(hungriest_batch(rows), produce.whole(), serve.whole())?;
        let beats: Vec<Beat> = rows.iter().map(|row| Beat::new(row.load_ns, row.gpu_ns)).collect();
        let (idle_share, pattern) = pattern::judge(&beats);

        let mut warnings = Vec::new();
        let mut remedies = (pipeline.cpu_to_feed_milli(), pipeline.batch_to_feed(cpu_milli));
        if !serve.is_determined {
            let also = if produce.is_determined { "the GPU's fixed cost" } else { "fixed costs" };
            warnings.push(format!("the log has one batch size, so it cannot show {also} or a better size; log two"));
            remedies.1 = None;
        }
        let is_steady = rows.iter().all(|row| row.cpu_milli == cpu_milli);
        if pattern != Pattern::Fed && is_steady && pipeline.idle_share(cpu_milli) < FED_IDLE_SHARE {
            warnings.push("the GPU waits for slow loads that the batch size does not explain; prefetch more".into());
            remedies = (cpu_to_cover(rows, produce.fixed), None);
        }
        let ((cpu_to_feed_milli, batch_to_feed), errors) = (remedies, [produce.error, serve.error]);
        let iterations = rows.len();
        Ok(Diagnosis {
            iterations,
            cpu_milli,
            pipeline,
            errors,
            idle_share,
            pattern,
            cpu_to_feed_milli,
            batch_to_feed,
            warnings,
        })
    }
}

/// One for each job that starts or already runs with too little CPU.
pub(crate) fn warnings<'a>(problem: &'a Problem, plan: &'a Plan) -> impl Iterator<Item = String> + 'a {
    let started = plan.cpu_grants.iter().map(|grant| (&problem.jobs()[grant.job], grant.cpu_milli));
    let running = problem.jobs().iter().filter(|job| job.running.is_some()).map(|job| (job, job.cpu_milli));
    started.chain(running).filter_map(|(job, cpu_milli)| job.starvation_warning(cpu_milli))
}

/// Among equals, the commonest.
fn hungriest_batch(rows: &[Iteration]) -> u32 {
    let mut totals: BTreeMap<u32, (u64, usize)> = BTreeMap::new();
    for row in rows {
        let total = totals.entry(row.batch_size).or_default();
        *total = (total.0 + (row.load_ns - row.gpu_ns).max(0.0) as u64, total.1 + 1);
    }
    totals.into_iter().max_by_key(|entry| entry.1).map_or(1, |entry| entry.0)
}

/// The fewest cores that would have fed the GPU, had all loading beyond the fixed cost been spread over them.
fn cpu_to_cover(rows: &[Iteration], fixed_ns: f64) -> Option<u32> {
    let starves = |&cpu_milli: &u32| {
        let beat = |row: &Iteration| {
            let spread_ns = (row.load_ns - fixed_ns).max(0.0) * f64::from(row.cpu_milli) / f64::from(cpu_milli);
            Beat::new(row.load_ns.min(fixed_ns) + spread_ns, row.gpu_ns)
        };
        pattern::idle_share(rows.iter().map(beat)) >= FED_IDLE_SHARE
    };
    let choices: Vec<u32> = (1..=MAX_CORES_TRIED).map(|cores| cores * 1000).collect();
    choices.get(choices.partition_point(starves)).copied()
}
