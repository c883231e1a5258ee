//! The `swarm` policy: tune, check the result under the full rules, and place.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use super::costs::Costs;
use super::fitness::{self, Fitness, Takings};
use super::motion::Stream;
use super::order::awkward_first;
use super::parameters::Parameters;
use super::refine::Refinery;
use super::sample;
use super::search::{self, Budget};
use super::task::Task;
use super::workload::Workload;
use crate::backend::Backend;
use crate::engine::finder::Finder;
use crate::engine::room::Room;
use crate::engine::rules::Chooser;
use crate::engine::rules::tuned::Tuned;
use crate::engine::shapes::Shape;
use crate::placing::{Attempt, Entry, Placed, Placer, Scene};
use crate::{Progress, Result, Search};

/// With no history, a first window of this many jobs stands in for one.
const LEAST_JOBS_TO_TUNE_ON: usize = 1000;
/// What a timed online run keeps back for placing each job; a few times the usual cost.
const PLACING_TIME: Duration = Duration::from_micros(4);
/// The same for a scheduler, which also forecasts.
const SCHEDULING_TIME: Duration = Duration::from_micros(30);
/// The swarm's part of a budget that it shares with the local search.
const SWARM_PART: f64 = 0.25;

/// What the search came to.
pub(crate) struct Tuning {
    pub parameters: Parameters,
    pub search: Search,
    pub backend: Backend,
}

pub(crate) fn place(scene: &Scene, saved: Option<&Parameters>, budget: Budget) -> Result<(Placed, Tuning)> {
    let policy = Policy::new(scene);
    match budget.options.window {
        None => policy.batch(saved, budget),
        Some(window) => policy.online(window, saved, budget),
    }
}

/// Parameters for a scheduler, which takes jobs in an order of its own: tuned on the history, or else on the first window.
pub(crate) fn tune(scene: &Scene, saved: Option<&Parameters>, budget: Budget) -> Result<Tuning> {
    let (policy, Scene { history, waiting, .. }) = (Policy::new(scene), scene);
    let first = &waiting[..budget.options.window.unwrap_or(usize::MAX).min(waiting.len())];
    let past = if history.is_empty() && first.len() >= LEAST_JOBS_TO_TUNE_ON { first } else { history };
    let (past, start) = policy.plan_online(past, first, saved.map(Parameters::unordered));
    let budget =
        budget.keeping_back(SCHEDULING_TIME * (waiting.len() + scene.running.len() + scene.fleet.len()) as u32);
    let found = search::search(|| policy.online_task(past, &start, budget.options.seed), budget)?;
    // A few jobs with terms are a moment in a cluster's life, and not a cluster to fill.
    let for_life = (saved.is_none() && past.is_empty()).then(|| policy.costs.untuned(&scene.fleet, scene.known(first)));
    let parameters = found.parameters.or(for_life).unwrap_or(start);
    Ok(Tuning { parameters, search: found.search, backend: found.backend })
}

/// A whole queue, placed under the full rules.
pub(super) struct Trial<'a> {
    pub fitness: Fitness,
    placer: Placer<'a, Finder<Tuned<'a>>>,
    attempt: Attempt,
    parameters: Parameters,
}

pub(super) struct Policy<'a> {
    scene: &'a Scene<'a>,
    costs: Costs,
}

impl<'a> Policy<'a> {
    pub fn new(scene: &'a Scene<'a>) -> Self {
        Self { scene, costs: Costs::new(&scene.fleet) }
    }

    pub fn workload<'e>(&self, entries: impl IntoIterator<Item = &'e Entry<'e>>) -> Workload<'a> {
        Workload::new(&self.scene.fleet, &self.costs.inventory, self.scene.tally(entries))
    }

    /// Where a search starts, given the history, the running jobs and these.
    pub fn untuned(&self, seen: &[Entry]) -> Parameters {
        self.costs.start_of_fill(&self.scene.fleet, self.scene.known(seen))
    }

    /// The jobs to fill the cluster with, and where that search starts. It would spoil what was tuned on departures.
    fn plan_online<'e>(
        &self,
        past: &'e [Entry<'a>],
        first: &[Entry],
        saved: Option<Parameters>,
    ) -> (&'e [Entry<'a>], Parameters) {
        let start = saved.unwrap_or_else(|| self.untuned(first));
        (if start.expect_departures() { &[] } else { past }, start)
    }

    fn chooser(&self, room: &Room, parameters: &Parameters) -> Finder<Tuned<'_>> {
        self.costs.chooser(&self.scene.fleet, room, parameters)
    }

    /// The task of tuning on the whole queue.
    pub fn batch_task(&self, start: &Parameters, seed: u64) -> Task<'a> {
        let Scene { fleet, shapes, waiting, .. } = self.scene;
        let sample = sample::of_batch(fleet, waiting, Stream::new(!seed));
        Task::new(fleet, sample, start, Some((&self.workload(waiting), shapes)))
    }

    /// The task of tuning on arrivals like these.
    pub fn online_task(&self, history: &[Entry<'a>], start: &Parameters, seed: u64) -> Task<'a> {
        let Scene { fleet, room, shapes, .. } = self.scene;
        let sample =
            sample::of_history(fleet, room, history, &self.workload(history), |id| shapes.get(id), Stream::new(!seed));
        Task::new(fleet, sample, start, None)
    }

    /// Places the whole queue in the parameters' order or, if they have none, the input's. `waste` judges tidiness.
    pub fn trial(&self, queue: &Workload, parameters: Parameters, waste: &[i32]) -> Trial<'_> {
        let Scene { fleet, room, shapes, waiting, .. } = self.scene;
        let mut placer = Placer::new(fleet, shapes, room, self.chooser(room, &parameters));
        let attempt = match parameters.order.keys.is_empty() {
            true => placer.as_they_come(waiting),
            false => placer.attempt(waiting, self.sorted(waiting, |shape| parameters.order.rank(queue, shape))),
        };
        let takings = self.takings(queue, waiting, &attempt);
        let fitness = takings.fitness(fitness::cpu_only_due(queue), waste, fleet, &placer.engine.room);
        Trial { fitness, placer, attempt, parameters }
    }

    fn batch(&self, saved: Option<&Parameters>, budget: Budget) -> Result<(Placed, Tuning)> {
        let (waiting, began) = (&self.scene.waiting, Instant::now());
        let queue = self.workload(waiting);
        let untuned = self.untuned(waiting);
        let waste = untuned.weights(&self.costs.classes).waste;
        let given = saved.cloned().unwrap_or(untuned);
        let start = given.without_departures().regrouped(&queue);
        // The input's own order mixes the shapes, which often suits costs that were not tuned on this queue.
        let mut best = self.trial(&queue, given.unordered(), &waste);
        if given.expect_departures() {
            // They leave the cluster fit for what comes next, so only placing more can beat them.
            best.fitness.tidiness = i64::MAX;
        }
        let (pass_time, refines) = (began.elapsed(), budget.options.refine > 0);
        let tell = |progress| budget.observer.map_or(ControlFlow::Continue(()), |observer| observer(progress));
        // As much again for each of two more trials, and for the reasons and the figures.
        let mut of_swarm = budget.keeping_back(pass_time * 3);
        let tell_of_swarm = |progress: Progress| tell(Progress { spent: progress.spent * SWARM_PART, ..progress });
        if refines {
            let time_left = budget.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
            let of_refining = time_left.filter(|_| budget.options.steps.is_none()).unwrap_or_default();
            of_swarm = of_swarm.keeping_back(of_refining.mul_f64(1.0 - SWARM_PART));
            of_swarm.observer = Some(&tell_of_swarm);
        }
        let mut found = search::search(|| self.batch_task(&start, budget.options.seed), of_swarm)?;
        let order_is_tried = found.search.steps > 0 || saved.is_some_and(|saved| !saved.order.keys.is_empty());
        let unordered = found.parameters.as_ref().map(Parameters::unordered);
        for parameters in unordered.into_iter().chain(found.parameters.or(order_is_tried.then_some(start))) {
            best = std::cmp::max_by_key(best, self.trial(&queue, parameters, &waste), |trial| trial.fitness);
        }
        let is_short_of_time = budget.deadline.is_some_and(|deadline| Instant::now() + pass_time * 3 >= deadline);
        if refines && !is_short_of_time {
            let steps = found.search.steps;
            let tell_of_refining =
                |progress: Progress| tell(Progress { steps, spent: SWARM_PART + progress.spent * (1.0 - SWARM_PART) });
            let budget = Budget { observer: Some(&tell_of_refining), ..budget.keeping_back(pass_time * 2) };
            found.search.refine = self.refine(&queue, &mut best, budget);
        }
        let Trial { mut placer, attempt, parameters, .. } = best;
        let mut outcomes = Vec::with_capacity(waiting.len());
        placer.settle(waiting, &attempt, &mut outcomes);
        Ok((
            Placed { outcomes, room: placer.engine.room },
            Tuning { parameters, search: found.search, backend: found.backend },
        ))
    }

    /// Improves a trial's placement by local search, and gives the rounds finished.
    fn refine(&self, queue: &Workload, trial: &mut Trial, budget: Budget) -> u32 {
        let Trial { placer, attempt, fitness, .. } = trial;
        let mut refinery = Refinery::new(self.scene, queue, attempt, &placer.engine.room);
        let rounds = refinery.run(budget);
        // With no gain, the swarm's placement is the tidier.
        if refinery.worth() > fitness.worth {
            let (waiting, before) = (&self.scene.waiting, attempt.clone());
            refinery.amend(attempt);
            placer.undo(waiting, &before);
            placer.redo(waiting, attempt);
            placer.top_up(waiting, 0..waiting.len(), attempt);
        }
        rounds
    }

    fn online(&self, window: usize, saved: Option<&Parameters>, budget: Budget) -> Result<(Placed, Tuning)> {
        let Scene { history, waiting, .. } = self.scene;
        let first = &waiting[..window.min(waiting.len())];
        let stands_in = history.is_empty() && saved.is_none() && first.len() >= LEAST_JOBS_TO_TUNE_ON;
        let past = if stands_in { first } else { history };
        let (past, start) = self.plan_online(past, first, saved.cloned());
        let budget = budget.keeping_back(PLACING_TIME * (waiting.len() + self.scene.fleet.len()) as u32);
        let found = search::search(|| self.online_task(past, &start, budget.options.seed), budget)?;
        let relearns = saved.is_none() && found.parameters.is_none();
        let mut parameters = found.parameters.unwrap_or(start);
        let learn = |room: &Room, seen: &[Entry]| {
            if relearns {
                parameters = self.untuned(seen);
            }
            self.chooser(room, &parameters)
        };
        let placed =
            self.scene.place_in_windows(window, relearns, learn, |placer, entries| self.arrange(placer, entries));
        Ok((placed, Tuning { parameters, search: found.search, backend: found.backend }))
    }

    /// Places a window as it came or, if that leaves jobs out, with its awkward jobs first where that places more.
    fn arrange(&self, placer: &mut Placer<impl Chooser>, entries: &[Entry]) -> Attempt {
        let plain = placer.as_they_come(entries);
        if entries.len() == 1 || plain.is_complete() {
            return plain;
        }
        placer.undo(entries, &plain);
        let window = self.workload(entries);
        let sorted = placer.attempt(entries, self.sorted(entries, |shape| awkward_first(&window, shape)));
        let worth = |attempt| self.takings(&window, entries, attempt).worth(fitness::cpu_only_due(&window));
        if worth(&sorted) > worth(&plain) {
            return sorted;
        }
        placer.undo(entries, &sorted);
        placer.redo(entries, &plain);
        plain
    }

    /// The entries' positions in placing order.
    fn sorted<K: Ord>(&self, entries: &[Entry], rank: impl Fn(Shape) -> K) -> Vec<usize> {
        let mut positions: Vec<usize> = (0..entries.len()).collect();
        positions.sort_by_cached_key(|&at| rank(self.scene.shapes.get(entries[at].shape)));
        positions
    }

    fn takings(&self, workload: &Workload, entries: &[Entry], attempt: &Attempt) -> Takings {
        let mut takings = Takings::default();
        for (entry, _) in attempt.placed(entries) {
            let shape = self.scene.shapes.get(entry.shape);
            takings.add(shape, fitness::worth(workload, shape), entry.workers);
        }
        takings
    }
}
