//! The entry point: tune, place, summarise.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use crate::backend::{self, Backend};
use crate::engine::figures;
use crate::engine::fleet::{Fleet, ScanOrder};
use crate::engine::room::Room;
use crate::model::{Job, Outcome, Plan, Problem, Rules, Terms, validate_demands};
use crate::placing::{Entry, Placed, Scene};
use crate::schedule::Choosers;
use crate::swarm::{self, Budget, Tuning};
use crate::{Options, Parameters, Policy, Result, schedule, starvation};

/// The most (shape, node) pairs that fragmentation is measured on.
const FRAGMENTATION_PAIRS: usize = 1 << 22;

pub(crate) type Observer<'a> = &'a (dyn Fn(Progress) -> ControlFlow<()> + Sync);

/// Solves problems with one set of options.
pub struct Solver<'a> {
    options: Options,
    history: &'a [Job],
    parameters: Option<&'a Parameters>,
    observer: Option<Observer<'a>>,
}

/// How far the search has come.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Progress {
    /// Steps finished.
    pub steps: u32,
    /// The part of the budget spent, from 0 to 1.
    pub spent: f64,
}

/// The answer to a problem.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Solution {
    /// One for each job, in input order.
    pub outcomes: Vec<Outcome>,
    /// The figures.
    pub summary: Summary,
    /// What the caller should know, such as a node that arrived overcommitted.
    pub warnings: Vec<String>,
    /// The parameters that placed the jobs, under [`Policy::Swarm`].
    pub parameters: Option<Parameters>,
    /// The steps and the expected starts, if any job has terms or the rules are not the defaults.
    pub plan: Option<Plan>,
}

/// The figures of a solution.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Summary {
    /// Waiting jobs that were placed.
    pub placed_jobs: usize,
    /// Waiting jobs that still wait.
    pub unplaced_jobs: usize,
    /// GPU capacity in use, running jobs included. A GPU counts by the fuller of its compute and its memory.
    pub gpu_allocated_percent: f64,
    /// GPU capacity that is free, yet of no use to a GPU job drawn at random from the input.
    pub fragmentation_percent: f64,
    /// The policy that placed the jobs.
    pub policy: Policy,
    /// Where the search ran; never [`Backend::Auto`].
    pub backend: Backend,
    /// What replays the search, under [`Policy::Swarm`].
    pub search: Option<Search>,
    /// Time in the solver.
    pub elapsed: Duration,
}

/// The options that give the same answer again, on any back end.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Search {
    /// The seed.
    pub seed: u64,
    /// The size of the swarm.
    pub particles: u32,
    /// Steps finished.
    pub steps: u32,
    /// Rounds of local search finished.
    pub refine: u32,
}

impl<'a> Solver<'a> {
    /// A solver with no history and no saved parameters.
    pub fn new(options: Options) -> Self {
        Self { options, history: &[], parameters: None, observer: None }
    }

    /// Past jobs, which a solver with a window tunes on.
    #[must_use]
    pub fn history(mut self, history: &'a [Job]) -> Self {
        self.history = history;
        self
    }

    /// Parameters from an earlier solution, to start from.
    #[must_use]
    pub fn parameters(mut self, parameters: &'a Parameters) -> Self {
        self.parameters = Some(parameters);
        self
    }

    /// Is called often during the search, from any thread. Breaking ends the search with the best answer so far.
    #[must_use]
    pub fn observer(mut self, observer: &'a (dyn Fn(Progress) -> ControlFlow<()> + Sync)) -> Self {
        self.observer = Some(observer);
        self
    }

    /// Places every waiting job that fits, and gives a reason for each of the others.
    ///
    /// If a GPU fails under [`Backend::Auto`], the CPU starts again in the time that is left, with a warning.
    pub fn solve(&self, problem: &Problem) -> Result<Solution> {
        let began = Instant::now();
        let solve_on = |backend| {
            Self { options: Options { backend, ..self.options.clone() }, ..*self }.solve_since(began, problem)
        };
        let (solution, warning) = backend::watch_for_fallback(|| backend::or_on_cpu(self.options.backend, solve_on));
        let mut solution = solution?;
        solution.warnings.extend(warning);
        Ok(solution)
    }

    fn solve_since(&self, began: Instant, problem: &Problem) -> Result<Solution> {
        let options = &self.options;
        options.validate()?;
        validate_demands(self.history).map_err(|fault| fault.error)?;
        let order = if options.policy == Policy::Swarm { ScanOrder::Hardware } else { ScanOrder::Input };
        let scene = Scene::new(problem, self.history, Fleet::new(problem, order));
        let deadline = options.time_limit.and_then(|limit| began.checked_add(limit));
        let budget = Budget { options, deadline, observer: self.observer };
        // A baseline runs on the host, yet a back end that is named must exist.
        backend::select(options.backend, backend::Work::NONE)?;
        let has_policy =
            options.rules != Rules::default() || problem.jobs().iter().any(|job| *job.terms() != Terms::NONE);
        let (Placed { outcomes, room }, tuning, plan) = if has_policy {
            let tuning =
                (options.policy == Policy::Swarm).then(|| swarm::tune(&scene, self.parameters, budget)).transpose()?;
            let (placed, plan) =
                schedule::solve(problem, &scene, options, tuning.as_ref().map(|tuning| &tuning.parameters))?;
            (placed, tuning, Some(plan))
        } else {
            let (Placed { outcomes, room }, tuning) = self.place(&scene, budget)?;
            let mut waiting = outcomes.into_iter();
            let outcome = |job: &Job| if job.running.is_some() { Some(Outcome::Running) } else { waiting.next() };
            (Placed { outcomes: problem.jobs().iter().filter_map(outcome).collect(), room }, tuning, None)
        };

        let placed_jobs = outcomes.iter().filter(|outcome| matches!(outcome, Outcome::Placed(_))).count();
        let workload = scene.tally(scene.running.iter().chain(&scene.waiting));
        let summary = Summary {
            placed_jobs,
            unplaced_jobs: scene.waiting.len() - placed_jobs,
            gpu_allocated_percent: figures::allocated_percent(&scene.fleet, &room, room.free_milli()),
            fragmentation_percent: figures::fragmentation_percent(&scene.fleet, &room, &workload, FRAGMENTATION_PAIRS),
            policy: options.policy,
            backend: tuning.as_ref().map_or(Backend::Cpu, |tuning| tuning.backend),
            search: tuning.as_ref().map(|tuning| tuning.search),
            elapsed: began.elapsed(),
        };
        let mut warnings = scene.warnings();
        warnings.extend(plan.iter().flat_map(|plan| starvation::warnings(problem, plan)));
        if has_policy && options.refine > 0 {
            warnings
                .push("refine was not used: it would overturn the order that the jobs' terms and the rules set".into());
        }
        let asks_for_tuning = !self.history.is_empty() || options.steps.is_some_and(|steps| steps > 0);
        let is_online = has_policy || options.window.is_some();
        if asks_for_tuning && is_online && self.parameters.is_some_and(Parameters::expect_departures) {
            warnings
                .push("the parameters were not tuned again: filling the cluster would spoil what `tune` found".into());
        }
        Ok(Solution { outcomes, summary, warnings, parameters: tuning.map(|tuning| tuning.parameters), plan })
    }

    /// Gives an outcome for each waiting job.
    fn place(&self, scene: &Scene, budget: Budget) -> Result<(Placed, Option<Tuning>)> {
        let Options { policy, window, .. } = self.options;
        if policy == Policy::Swarm {
            return swarm::place(scene, self.parameters, budget).map(|(placed, tuning)| (placed, Some(tuning)));
        }
        let (choosers, learns) = (Choosers::new(&scene.fleet, policy), matches!(policy, Policy::Fgd | Policy::Bfe));
        let learn = |room: &Room, seen: &[Entry]| {
            let known = if learns { scene.known(seen) } else { Vec::new() };
            choosers.make(room, &known, None)
        };
        let placed = scene.place_in_windows(window.unwrap_or(usize::MAX), learns, learn, |placer, entries| {
            if policy == Policy::Bfe { placer.largest_first(entries) } else { placer.as_they_come(entries) }
        });
        Ok((placed, None))
    }
}
