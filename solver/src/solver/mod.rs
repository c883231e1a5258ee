//! The entry point: tune, place, summarise.

mod driver;

use std::ops::ControlFlow;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use self::driver::Driver;
pub(crate) use self::driver::{Resumption, Standing};
use crate::backend::{self, Backend};
use crate::base::deadline::Deadline;
use crate::constraints::disruption_budget;
use crate::model::{Defragment, Job, Outcome, Plan, Problem, Rules, Terms, quoted, validate_demands};
use crate::scheduler::Scheduler;
use crate::scheduler::reasons::Explainer;
use crate::scoring::policy::scan_order;
use crate::state::figures;
use crate::state::session::Session;
use crate::swarm::batch::{self, Attempt};
use crate::swarm::budget::{Budget, Observer, Progress, Search};
use crate::swarm::online;
use crate::{Options, Parameters, Policy, Result, starvation};

/// The most (shape, node) pairs that fragmentation is measured on.
const FRAGMENTATION_PAIRS: usize = 1 << 22;

const MOVES_PART: f64 = 0.9;
const MAX_BUDGETS_NAMED: usize = 10;

pub(crate) const CUT_SHORT: &str =
    "the search for evictions, moves and reservations was cut short, so some jobs may wait that more time would start";

/// Solves problems with one set of options.
pub struct Solver<'a> {
    options: Options,
    history: &'a [Job],
    parameters: Option<&'a Parameters>,
    observer: Option<Observer<'a>>,
    standing: &'a [Standing],
    resumption: Option<&'a Resumption>,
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

impl<'a> Solver<'a> {
    /// A solver with no history and no saved parameters.
    pub fn new(options: Options) -> Self {
        Self { options, history: &[], parameters: None, observer: None, standing: &[], resumption: None }
    }

    /// Leaves the problem's last jobs waiting, and places around the room that is kept for them.
    pub(crate) fn around(self, standing: &'a [Standing]) -> Self {
        Self { standing, ..self }
    }

    pub(crate) fn resuming(self, resumption: &'a Resumption) -> Self {
        Self { resumption: Some(resumption), ..self }
    }

    /// Past jobs. They shape the starting parameters, and a solver with a window tunes on them.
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
        self.watched(|budget, deadline| self.solve_within(problem, budget, deadline))
    }

    fn solve_within(&self, problem: &Problem, budget: Budget, deadline: Deadline) -> Result<Solution> {
        let began = Instant::now();
        let starts_by_moving = self.options.rules.defragment == Some(Defragment::StartWaiting);
        let budget = if starts_by_moving { self.leaving_time_for_moves(problem, budget) } else { budget };
        let (mut scheduler, mut solution) = self.schedule(problem, budget, deadline)?;
        if starts_by_moving && solution.summary.unplaced_jobs > 0 {
            let names = disruption_budget::exhausted(&scheduler.state).into_iter().take(MAX_BUDGETS_NAMED);
            solution
                .warnings
                .extend(names.map(|name| format!("the disruption budget {} allows no further move", quoted(&name))));
        }
        let has_terms = problem.jobs().iter().any(|job| *job.terms() != Terms::NONE);
        let plan = solution
            .plan
            .take()
            .filter(|_| has_terms || self.options.rules != Rules::default() || scheduler.state.topology().is_some());
        if let Some(mut plan) = plan {
            scheduler.state.carry_out();
            scheduler.forecast(&solution.outcomes, &mut plan, deadline)?;
            solution.plan = Some(plan);
        }
        solution.summary.elapsed = began.elapsed();
        Ok(solution)
    }

    /// The search for moves can revise what the swarm has placed, so it gets most of a time limit.
    pub(crate) fn leaving_time_for_moves<'b>(&self, problem: &Problem, budget: Budget<'b>) -> Budget<'b> {
        let can_move = problem.jobs().iter().any(|job| job.running.is_some() && job.terms().movable);
        budget.keeping_back(self.options.time_limit.filter(|_| can_move).unwrap_or_default().mul_f64(MOVES_PART))
    }

    /// The solution with no forecast, and the scheduler with its plan yet to be carried out.
    pub(crate) fn schedule(
        &self,
        problem: &Problem,
        budget: Budget,
        deadline: Deadline,
    ) -> Result<(Scheduler, Solution)> {
        let schedule_on = |backend| {
            self.schedule_on(
                problem,
                Budget { options: &Options { backend, ..self.options.clone() }, ..budget },
                deadline,
            )
        };
        let (scheduled, warning) =
            backend::watch_for_fallback(|| backend::or_on_cpu(self.options.backend, schedule_on));
        let (scheduler, mut solution) = scheduled?;
        solution.warnings.extend(warning);
        Ok((scheduler, solution))
    }

    /// The swarm tells the observer how far it has come. The scheduler's searches only ask whether to go on.
    pub(crate) fn watched<T>(&self, work: impl FnOnce(Budget, Deadline) -> T) -> T {
        let (options, at) =
            (&self.options, self.options.time_limit.and_then(|limit| Instant::now().checked_add(limit)));
        let Some(observer) = self.observer else {
            return work(Budget { options, deadline: at, observer: None }, Deadline { at, is_cancelled: None });
        };
        let progress = Mutex::new(Progress { steps: 0, spent: 0.0 });
        let last = || progress.lock().unwrap_or_else(PoisonError::into_inner);
        let tell = |progress| {
            *last() = progress;
            observer(progress)
        };
        let is_cancelled = || {
            let progress = *last();
            observer(progress).is_break()
        };
        work(
            Budget { options, deadline: at, observer: Some(&tell) },
            Deadline { at, is_cancelled: Some(&is_cancelled) },
        )
    }

    fn schedule_on(&self, problem: &Problem, budget: Budget, deadline: Deadline) -> Result<(Scheduler, Solution)> {
        let options = budget.options;
        options.validate()?;
        validate_demands(self.history).map_err(|fault| fault.error)?;
        // A baseline runs on the host, yet a back end that is named must exist.
        backend::select(options.backend, backend::Work::NONE)?;
        let session = Session::new(problem, self.history, scan_order(options.policy));
        let (jobs, mut outcomes) = (|job: usize| &problem.jobs()[job], vec![Outcome::Running; problem.jobs().len()]);
        let driver = Driver::new(&session, options, self.standing, self.resumption, deadline);
        let (Attempt { mut scheduler, waiting }, found) = match (options.policy, options.window) {
            (Policy::Swarm, None) => {
                let attempt = |parameters: Option<&Parameters>| driver.at_once(parameters);
                batch::solve(&session, self.parameters, (budget, deadline), &attempt)
                    .map(|(best, found)| (best, Some(found)))?
            }
            (Policy::Swarm, Some(window)) => {
                let found = online::tune(&session, window, self.parameters, budget)?;
                let parameters = found.parameters.as_ref().or(self.parameters).map(Parameters::unordered);
                (driver.in_windows(window, parameters.as_ref(), &mut outcomes)?, Some(found))
            }
            (_, None) => (driver.at_once(None)?, None),
            (_, Some(window)) => (driver.in_windows(window, None, &mut outcomes)?, None),
        };
        let effects = scheduler.cycle(deadline).complete(&jobs)?;
        let plan = scheduler.plan(scheduler.state.events(), effects);
        let warnings = [session.warnings(), starvation::warnings(problem, &plan).collect(), self.warnings(&scheduler)];
        scheduler.note_events(scheduler.state.events(), &mut outcomes);
        scheduler.cycle(deadline).note_reasons(&waiting, &jobs, &mut Explainer::default(), &mut outcomes);

        let placed_jobs = outcomes.iter().filter(|outcome| matches!(outcome, Outcome::Placed(_))).count();
        let (state, workload) = (
            &scheduler.state,
            session.tally(session.running.iter().chain(&session.waiting).filter(|entry| entry.job.hold().is_none())),
        );
        let summary = Summary {
            placed_jobs,
            unplaced_jobs: session.waiting.len() - placed_jobs,
            gpu_allocated_percent: state.allocated_percent(),
            fragmentation_percent: figures::fragmentation_percent(
                &state.fleet,
                state.free(),
                &workload,
                FRAGMENTATION_PAIRS,
            ),
            policy: options.policy,
            backend: found.as_ref().map_or(Backend::Cpu, |found| found.backend),
            search: found.map(|found| found.search),
            elapsed: Duration::ZERO,
        };
        let parameters = scheduler.scoring.parameters().map(|parameters| Parameters::clone(parameters));
        Ok((scheduler, Solution { outcomes, summary, warnings: warnings.concat(), parameters, plan: Some(plan) }))
    }

    fn warnings(&self, scheduler: &Scheduler) -> Vec<String> {
        let (Options { steps, window, .. }, has_history) = (&self.options, !self.history.is_empty());
        let asks_for_tuning = window.is_some() && (has_history || steps.is_some_and(|steps| steps > 0));
        let notes = [
            (scheduler.was_cut_short(), CUT_SHORT),
            (
                asks_for_tuning && self.parameters.is_some_and(Parameters::expect_departures),
                "the parameters were not tuned again: filling the cluster would spoil what `tune` found",
            ),
            (
                has_history && window.is_none() && self.parameters.is_some(),
                "the history was not used: with no window, the swarm tunes the given parameters on the queue itself",
            ),
        ];
        notes.into_iter().filter(|note| note.0).map(|note| note.1.into()).collect()
    }
}
