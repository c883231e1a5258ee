//! One short search on a cluster's latest jobs, whose result must clearly beat the parameters in use.

use std::ops::ControlFlow;
use std::time::Instant;

use fastrand::Rng;

use super::history::{ASSUMED_MEAN_S, MIN_JOBS, exponential};
use super::model::{Model, Run};
use super::search::Study;
use crate::model::{Job, Node, Problem};
use crate::scoring::tuned::costs::Costs;
use crate::state::fleet::{Fleet, ScanOrder};
use crate::state::shapes::Shapes;
use crate::swarm::budget::{Budget, Progress};
use crate::{Options, Parameters, Result, backend};

/// The default budget. It does not follow the cores or the back end, so a seed gives the same result everywhere.
const PARTICLES: u32 = 16;
pub(crate) const STEPS: u32 = 12;
/// A third of `tune`'s. Longer scenarios cost more, and a search this short gains nothing from them.
const TURNOVERS: f64 = 4.0;
/// Rival parameters are compared on this many scenarios that the search does not see.
const JUDGED_SCENARIOS: u32 = 16;
/// A gain counts once it is this many standard errors.
const MIN_GAIN_ERRORS: f64 = 2.0;
/// A job that ends in the instant in which it starts must still take room in a scenario.
const MIN_DURATION_S: f64 = 0.001;

#[derive(Clone)]
pub(super) struct RecentJob {
    pub job: Job,
    pub start_s: f64,
    pub expected_s: Option<f64>,
    /// `None` while it runs.
    pub duration_s: Option<f64>,
}

/// A copy of all that a retuning needs, so that it can run while the cluster goes on.
pub struct Retuning {
    pub(super) jobs: Vec<RecentJob>,
    pub(super) in_use: Option<Parameters>,
    pub(super) now_s: f64,
    /// Each retuning of a cluster draws other scenarios.
    pub(super) number: u32,
}

impl Retuning {
    /// The parameters to place by from now on, or `None` to keep those in use. A cluster that had none gets some.
    ///
    /// The options' `backend`, `seed`, `particles`, `steps` and `time_limit` are the budget. An observer that breaks
    /// ends the search, and what it has found by then is judged.
    pub fn run(
        &self,
        nodes: Vec<Node>,
        options: &Options,
        observer: &(dyn Fn(Progress) -> ControlFlow<()> + Sync),
    ) -> Result<Option<Parameters>> {
        let deadline = options.time_limit.and_then(|limit| Instant::now().checked_add(limit));
        let cluster = Problem::new(nodes, Vec::new())?;
        let fleet = Fleet::new(&cluster, ScanOrder::Hardware);
        backend::or_on_cpu(options.backend, |backend| {
            let options = Options {
                backend,
                seed: options.seed.wrapping_add(self.number.into()),
                particles: options.particles.or(Some(PARTICLES)),
                steps: options.steps.or(deadline.is_none().then_some(STEPS)),
                ..Options::default()
            };
            self.search(&fleet, Budget { options: &options, deadline, observer: Some(observer) })
        })
    }

    fn search(&self, fleet: &Fleet, budget: Budget) -> Result<Option<Parameters>> {
        let (costs, mut shapes, seed) = (Costs::new(fleet), Shapes::default(), budget.options.seed);
        let ids = Vec::from_iter(self.jobs.iter().map(|recent| shapes.intern(fleet, &recent.job)));
        let run = |((recent, &id), duration_s): ((&RecentJob, _), _)| Run {
            shape: shapes.get(id),
            workers: recent.job.workers,
            duration_s,
            expected_s: recent.expected_s,
        };
        let runs = Vec::from_iter(self.jobs.iter().zip(&ids).zip(self.durations_s(seed)).map(run));
        let untuned = costs.untuned(fleet, shapes.tally(runs.iter().map(|run| (run.shape.id, run.workers))));
        let in_use = self.in_use.as_ref().unwrap_or(&untuned);
        let mut model = Model::new(fleet, &costs.classes.tags, &runs);
        model.turnovers = TURNOVERS;
        let study = Study::of_model(model, &costs, (&runs, self.span_s()), in_use, seed);
        let Some(mut study) = study.filter(|study| study.jobs() >= MIN_JOBS) else { return Ok(None) };

        let trial = study.trial(JUDGED_SCENARIOS);
        let losses_in_use = study.losses(in_use, &trial);
        // The jobs may have changed beyond what a short search can follow, or the parameters were tuned for a fill.
        let is_outdated = *in_use != untuned && is_clear_gain(&losses_in_use, &study.losses(&untuned, &trial));
        if is_outdated {
            study.start_from(&untuned);
        }
        let found = study.search(&study.processor(budget)?, budget)?.parameters;
        let found = found.filter(|found| is_clear_gain(&losses_in_use, &study.losses(found, &trial)));
        Ok(found.or((is_outdated || self.in_use.is_none()).then_some(untuned)))
    }

    /// A job that still runs goes on for a random time. Its mean is all the time run over the ends seen, since the
    /// jobs that have ended are the short ones.
    fn durations_s(&self, seed: u64) -> impl Iterator<Item = f64> {
        let ran_s = |job: &RecentJob| job.duration_s.unwrap_or(self.now_s - job.start_s).max(MIN_DURATION_S);
        let mean_s = match self.ended_jobs() {
            0 => ASSUMED_MEAN_S,
            ended_jobs => self.jobs.iter().map(ran_s).sum::<f64>() / ended_jobs as f64,
        };
        let mut rng = Rng::with_seed(seed);
        let left_s = move |job: &RecentJob| if job.duration_s.is_some() { 0.0 } else { exponential(&mut rng, mean_s) };
        self.jobs.iter().map(left_s).zip(&self.jobs).map(move |(left_s, job)| ran_s(job) + left_s)
    }

    /// The time over which the jobs came. It tells the load only once some have ended.
    fn span_s(&self) -> Option<f64> {
        let first_s = self.jobs.iter().map(|job| job.start_s).reduce(f64::min)?;
        (self.ended_jobs() > 0).then_some(self.now_s - first_s)
    }

    fn ended_jobs(&self) -> usize {
        self.jobs.iter().filter(|job| job.duration_s.is_some()).count()
    }
}

/// Whether the losses fell by more than luck explains. Both lists are of the same scenarios.
fn is_clear_gain(before: &[f64], after: &[f64]) -> bool {
    let (gains, count) = (before.iter().zip(after).map(|(before, after)| before - after), before.len() as f64);
    let mean = gains.clone().sum::<f64>() / count;
    let variance = gains.map(|gain| (gain - mean).powi(2)).sum::<f64>() / (count - 1.0);
    mean > MIN_GAIN_ERRORS * (variance / count).sqrt()
}
