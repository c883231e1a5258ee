//! Learns a cluster's packing from its nodes and its history.
//!
//! ```
//! use swarmfit_solver::model::{Device, GpuRequest, Job, Node};
//! use swarmfit_solver::predict::{PastJob, Submission};
//! use swarmfit_solver::tune::{Options, Tuner};
//!
//! let node = |number| Node::new(format!("n{number}"), 64_000, 262_144).with_devices(vec![Device::new("A100"); 4]);
//! let past = |number: u32| {
//!     let job = Job::new("train", 8_000, 32_768).with_gpus(GpuRequest::whole([1, 1, 1, 4][number as usize % 4]));
//!     PastJob::new(Submission::new(job, "vision", f64::from(number) * 600.0), f64::from(600 + number % 7 * 900))
//! };
//! let mut options = Options::default();
//! (options.particles, options.steps) = (Some(8), Some(2));
//!
//! let tuning = Tuner::new(options).tune(&Vec::from_iter((0..8).map(node)), &Vec::from_iter((0..200).map(past)))?;
//! assert!(tuning.parameters.to_json().contains("departures"));
//! # Ok::<(), swarmfit_solver::Error>(())
//! ```

mod judge;
#[cfg(test)]
mod tests;

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use self::judge::Judge;
pub use self::judge::{Verdict, Waits};
use crate::backend::{self, Backend, Processor};
use crate::model::{Node, Problem};
use crate::predict::PastJob;
use crate::scoring::tuned::costs::Costs;
use crate::state::fleet::{Fleet, ScanOrder};
use crate::state::shapes::Shapes;
use crate::swarm::budget::{Budget, Observer, Progress, Search};
use crate::swarm::churn::{Found, History, MIN_JOBS, Study};
#[doc(hidden)]
pub use crate::swarm::churn::{Retuner, Retuning};
use crate::{Parameters, Result};

/// Fewer jobs than this say little of a workload.
const ENOUGH_JOBS: usize = 200;

/// The settings of a tuning. With neither `steps` nor `time_limit`, it takes 200 steps.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Options {
    /// Where the search runs.
    pub backend: Backend,
    /// With `particles` and `steps`, fixes the parameters on every back end.
    pub seed: u64,
    /// The size of the swarm.
    pub particles: Option<u32>,
    /// The most steps to take.
    pub steps: Option<u32>,
    /// The most time to take, judging included.
    pub time_limit: Option<Duration>,
}

/// Tunes with one set of options.
pub struct Tuner<'a> {
    options: Options,
    start: Option<&'a Parameters>,
    observer: Option<Observer<'a>>,
}

/// What a tuning came to.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Tuning {
    /// What the search found or, if that is no better, the start.
    pub parameters: Parameters,
    /// Whether they are the search's.
    pub is_improved: bool,
    /// The waits on scenarios that the search did not see; `None` if there was nothing to judge, or no time.
    pub verdict: Option<Verdict>,
    /// The nodes that scenarios ran on: a sample, if the cluster is large.
    pub nodes: usize,
    /// The work that scenarios asked for, over the capacity of the scarcest resource.
    pub load: Option<f64>,
    /// The same for the history itself, where its times tell.
    pub history_load: Option<f64>,
    /// What repeats the search.
    pub search: Search,
    /// Where it ran; never [`Backend::Auto`].
    pub backend: Backend,
    /// What the caller should know, such as that the history has no durations.
    pub notes: Vec<String>,
}

impl<'a> Tuner<'a> {
    /// A tuner that starts from the costs that suit the history's jobs.
    pub fn new(options: Options) -> Self {
        Self { options, start: None, observer: None }
    }

    /// Parameters from an earlier tuning, to start from.
    #[must_use]
    pub fn parameters(mut self, parameters: &'a Parameters) -> Self {
        self.start = Some(parameters);
        self
    }

    /// Is called often during the search, from any thread. Breaking ends the search, whose result is then judged.
    #[must_use]
    pub fn observer(mut self, observer: &'a (dyn Fn(Progress) -> ControlFlow<()> + Sync)) -> Self {
        self.observer = Some(observer);
        self
    }

    /// A past job may lack its submit time, and a duration of zero is unknown.
    ///
    /// If a GPU fails under [`Backend::Auto`], the CPU starts again in the time that is left, with a note.
    pub fn tune(&self, nodes: &[Node], history: &[PastJob]) -> Result<Tuning> {
        let deadline = self.options.time_limit.and_then(|limit| Instant::now().checked_add(limit));
        let tune_on = |backend| self.tune_on(backend, deadline, nodes, history);
        let (tuning, warning) = backend::watch_for_fallback(|| backend::or_on_cpu(self.options.backend, tune_on));
        tuning.map(|tuning| Tuning { notes: tuning.notes.into_iter().chain(warning).collect(), ..tuning })
    }

    fn tune_on(&self, backend: Backend, deadline: Option<Instant>, nodes: &[Node], past: &[PastJob]) -> Result<Tuning> {
        let Options { seed, particles, steps, .. } = self.options;
        let options = crate::Options { backend, seed, particles, steps, ..crate::Options::default() };
        options.validate()?;
        let cluster = Problem::new(nodes.to_vec(), Vec::new())?;
        let (fleet, mut shapes) = (Fleet::new(&cluster, ScanOrder::Hardware), Shapes::default());
        let History { jobs, span_s, mut notes } = History::new(past, seed, deadline)?;
        let ids = Vec::from_iter(jobs.iter().map(|job| shapes.intern(&fleet, job.job)));
        let runs = Vec::from_iter(jobs.iter().zip(&ids).map(|(job, &id)| job.run(shapes.get(id))));

        let costs = Costs::new(&fleet);
        let known = || shapes.tally(runs.iter().map(|run| (run.shape.id, run.workers)));
        let start = self.start.cloned().unwrap_or_else(|| costs.untuned(&fleet, known()));
        let study = Study::new((&fleet, &costs), &runs, span_s, &start, seed);
        let usable = study.as_ref().map_or(0, Study::jobs);
        notes.extend(note_on_size(usable, jobs.len()));
        let mut tuning = Tuning {
            parameters: start,
            is_improved: false,
            verdict: None,
            nodes: study.as_ref().map_or(0, |study| study.nodes().len()),
            load: None,
            history_load: study.as_ref().and_then(|study| study.own_load),
            search: Search { seed, particles: particles.unwrap_or(1), steps: 0, refine: 0 },
            backend: backend::select(backend, backend::Work::NONE)?.backend(),
            notes,
        };
        if let Some(study) = study.filter(|_| usable >= MIN_JOBS) {
            let judge = Judge::new(&fleet, &study, &jobs);
            search_and_judge(
                &study,
                &judge,
                Budget { options: &options, deadline, observer: self.observer },
                &mut tuning,
            )?;
        }
        Ok(tuning)
    }
}

fn search_and_judge(study: &Study, judge: &Judge, budget: Budget, tuning: &mut Tuning) -> Result<()> {
    let processor = study.processor(budget)?;
    let rivals = || judge.rivals(&tuning.parameters, budget.deadline);
    let (rivals, found) = if matches!(processor, Processor::Cpu) {
        let rivals = rivals()?;
        let found = study.search(&processor, budget.keeping_back(rivals.time_for_another()))?;
        (rivals, found)
    } else {
        // The cores are free while a GPU searches, and how long they take is known only afterwards.
        let kept_back = budget.deadline.map_or(Duration::ZERO, Judge::time_for_another_within);
        std::thread::scope(|scope| {
            let rivals = scope.spawn(rivals);
            let found = study.search(&processor, budget.keeping_back(kept_back))?;
            Ok::<_, crate::Error>((rivals.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?, found))
        })?
    };
    let Found { parameters, search, backend } = found;
    tuning.verdict = judge.verdict(&rivals, parameters.as_ref(), budget.deadline)?;
    (tuning.load, tuning.search, tuning.backend) = (Some(study.load), search, backend);
    let wins = |verdict: &Verdict| verdict.tuned.is_some_and(|tuned| tuned.mean_s < verdict.start.mean_s);
    match (parameters, &tuning.verdict) {
        (Some(parameters), Some(verdict)) if wins(verdict) => {
            (tuning.parameters, tuning.is_improved) = (parameters, true)
        }
        (Some(_), Some(_)) => {}
        (None, _) if budget.options.steps == Some(0) => {}
        _ => tuning.notes.push("the search ended too soon to give a result and judge it, so the start is kept".into()),
    }
    Ok(())
}

fn note_on_size(usable: usize, all: usize) -> Option<String> {
    let jobs = if usable == all {
        format!("the history has {all} jobs")
    } else {
        format!("{usable} of the history's {all} jobs take room on these nodes")
    };
    match usable {
        ..MIN_JOBS => Some(format!("{jobs}, too few to tune on, so the start is kept; give {ENOUGH_JOBS} or more")),
        MIN_JOBS..ENOUGH_JOBS => {
            Some(format!("{jobs}, so the result may suit only jobs like them; {ENOUGH_JOBS} or more are safer"))
        }
        _ => (usable < all - all / 10).then(|| format!("only {jobs}; the others are left out")),
    }
}
