//! The `swarm` policy: tune, check the result under the full rules, and place.

use std::time::{Duration, Instant};

use super::classes::Classes;
use super::fitness::{self, Takings};
use super::motion::Stream;
use super::order::Order;
use super::parameters::Parameters;
use super::search::{self, Budget, Found};
use super::task::Task;
use super::workload::{Inventory, Workload};
use super::{sample, start};
use crate::backend::Backend;
use crate::engine::finder::Finder;
use crate::engine::room::Room;
use crate::engine::rules::Chooser;
use crate::engine::rules::tuned::Tuned;
use crate::placing::{Attempt, Entry, Placed, Placer, Scene};
use crate::{Result, Search};

/// With no history, a first window of this many jobs stands in for one.
const LEAST_WINDOW_TO_TUNE_ON: usize = 1000;
/// What a timed online run keeps back for placing each job; a few times the usual cost.
const PLACING_TIME: Duration = Duration::from_micros(4);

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

pub(super) struct Policy<'a> {
    scene: &'a Scene<'a>,
    pub classes: Classes,
    inventory: Inventory,
}

impl<'a> Policy<'a> {
    pub fn new(scene: &'a Scene<'a>) -> Self {
        let classes = Classes::new(&scene.fleet);
        Self { scene, inventory: Inventory::new(&scene.fleet, &classes), classes }
    }

    fn workload<'e>(&self, entries: impl IntoIterator<Item = &'e Entry<'e>>) -> Workload<'a> {
        Workload::new(&self.scene.fleet, &self.inventory, self.scene.tally(entries))
    }

    /// The starting parameters, given the history, the running jobs and these.
    pub fn untuned(&self, seen: &[Entry]) -> Parameters {
        let known = self.workload(self.scene.history.iter().chain(&self.scene.running).chain(seen));
        let weights = start::weights(&self.inventory, &known, self.classes.gpu_classes.len());
        Parameters::new(&self.classes, &weights, Order::default())
    }

    fn chooser(&self, room: &Room, parameters: &Parameters) -> Finder<Tuned<'_>> {
        let fleet = &self.scene.fleet;
        Finder::new(fleet, room, Tuned::new(fleet, room, &self.classes.tags, parameters.weights(&self.classes)))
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

    fn batch(&self, saved: Option<&Parameters>, budget: Budget) -> Result<(Placed, Tuning)> {
        let (Scene { fleet, room, shapes, waiting, .. }, began) = (self.scene, Instant::now());
        let queue = self.workload(waiting);
        let mut start = saved.cloned().unwrap_or_else(|| self.untuned(waiting));
        start.order = start.order.regrouped(&queue);
        let waste = start.weights(&self.classes).waste;
        let trial = |parameters: Parameters| {
            let mut placer = Placer::new(fleet, shapes, room, self.chooser(room, &parameters));
            let attempt = placer.attempt(waiting, self.sorted(waiting, &queue, &parameters.order));
            let fitness = self.takings(&queue, waiting, &attempt);
            (
                fitness.fitness(fitness::cpu_only_due(&queue), &waste, fleet, &placer.engine.room),
                placer,
                attempt,
                parameters,
            )
        };
        let mut best = trial(start);
        // The same again for the tuned parameters, and as much for the reasons and the figures.
        let budget = budget.keeping_back(began.elapsed() * 3);
        let Found { parameters, search, backend } =
            search::search(|| self.batch_task(&best.3, budget.options.seed), budget)?;
        if let Some(tuned) = parameters.map(trial).filter(|tuned| tuned.0 > best.0) {
            best = tuned;
        }
        let ((_, mut placer, attempt, parameters), mut outcomes) = (best, Vec::with_capacity(waiting.len()));
        placer.settle(waiting, &attempt, &mut outcomes);
        Ok((Placed { outcomes, room: placer.engine.room }, Tuning { parameters, search, backend }))
    }

    fn online(&self, window: usize, saved: Option<&Parameters>, budget: Budget) -> Result<(Placed, Tuning)> {
        let Scene { history, waiting, .. } = self.scene;
        let first = &waiting[..window.min(waiting.len())];
        let stands_in = history.is_empty() && saved.is_none() && first.len() >= LEAST_WINDOW_TO_TUNE_ON;
        let past = if stands_in { first } else { history };
        let mut parameters = saved.cloned().unwrap_or_else(|| self.untuned(first));
        let budget = budget.keeping_back(PLACING_TIME * (waiting.len() + self.scene.fleet.len()) as u32);
        let found = search::search(|| self.online_task(past, &parameters, budget.options.seed), budget)?;
        let relearns = saved.is_none() && found.parameters.is_none();
        parameters = found.parameters.unwrap_or(parameters);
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

    /// Places a window with its awkward jobs first, or as it came if that places more.
    fn arrange(&self, placer: &mut Placer<impl Chooser>, entries: &[Entry]) -> Attempt {
        if entries.len() == 1 {
            return placer.as_they_come(entries);
        }
        let window = self.workload(entries);
        let sorted = self.sorted(entries, &window, &Order::default());
        let first = placer.attempt(entries, sorted.iter().copied());
        if first.is_complete() {
            return first;
        }
        placer.undo(entries, &first);
        let second = placer.as_they_come(entries);
        let worth = |attempt| self.takings(&window, entries, attempt).worth(fitness::cpu_only_due(&window));
        if worth(&second) >= worth(&first) {
            return second;
        }
        placer.undo(entries, &second);
        placer.attempt(entries, sorted)
    }

    /// The entries' positions in placing order.
    fn sorted(&self, entries: &[Entry], workload: &Workload, order: &Order) -> Vec<usize> {
        let mut positions: Vec<usize> = (0..entries.len()).collect();
        positions.sort_by_cached_key(|&at| order.rank(workload, self.scene.shapes.get(entries[at].shape)));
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
