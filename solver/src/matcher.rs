//! A driver whose scorer is the Hilbert index, with a priority for each task.

use std::sync::{Arc, OnceLock};

use crate::base::deadline::Deadline;
use crate::model::{Outcome, Problem};
use crate::query::{self, Candidate, Mode};
use crate::scheduler::Scheduler;
use crate::scheduler::reasons::Explainer;
use crate::scoring::cost::Scorer;
use crate::scoring::cost::Surcharge;
use crate::scoring::nearest::row::Hit;
use crate::scoring::nearest::scorer::Nearest;
use crate::scoring::nearest::space::{Mapping, Priority, Space, Task, Tenancy};
use crate::scoring::policy::Scoring;
use crate::state::capacity::FreeCapacity;
use crate::state::fleet::{Choice, Fleet, ScanOrder};
use crate::state::gang::GangId;
use crate::state::shapes::Shape;
use crate::{InputError, Policy, Result};

/// Starts and ends a problem's waiting jobs one at a time, each on the nearest node where it fits.
///
/// A job is its position in the problem. Those that already run there stay put, as default [`Task`]s.
///
/// ```
/// use swarmfit_solver::hilbert::{Matcher, Priority, Space, Task};
/// use swarmfit_solver::model::{Job, Node, Outcome, Problem};
///
/// let jobs = vec![Job::new("a", 3_000, 1_024), Job::new("b", 3_000, 1_024)];
/// let problem = Problem::new(vec![Node::new("n1", 4_000, 8_192)], jobs)?;
/// let mut matcher = Matcher::new(&problem, Space::Wind);
/// let mut urgent = Task::default();
/// urgent.priority = Priority::High;
///
/// assert!(matches!(matcher.start(0, urgent)?, Outcome::Placed(_)));
/// assert!(matches!(matcher.start(1, urgent)?, Outcome::Unplaced(_)));
/// matcher.end(0)?;
/// assert_eq!(matcher.nearest(1, urgent, 3)?.len(), 1);
/// # Ok::<(), swarmfit_solver::Error>(())
/// ```
pub struct Matcher<'a> {
    problem: &'a Problem,
    scheduler: Scheduler,
    explainer: Explainer,
    /// By job.
    shapes: Vec<u32>,
    /// By job.
    started: Vec<Option<(Task, GangId)>>,
}

/// An index for each priority, built when first used and then kept in step.
struct Indexes {
    space: Space,
    mode: Mode,
    by_priority: [OnceLock<Nearest>; Priority::ALL.len()],
    /// For each node, with the number of workers that it has counted.
    tenancies: Vec<(Tenancy, u32)>,
    /// The task whose workers come and go.
    task: Task,
}

impl Indexes {
    fn of(&self, fleet: &Fleet, free: &FreeCapacity, priority: Priority) -> &Nearest {
        self.by_priority[priority as usize].get_or_init(|| {
            let mapping = Mapping::new(fleet, self.space, priority);
            let mut nearest = Nearest::new(fleet, free, mapping, |node| self.tenancies[node].0);
            nearest.index.exhaustive = self.mode == Mode::Exact;
            nearest
        })
    }
}

impl Scorer for Indexes {
    fn choose(&mut self, fleet: &Fleet, free: &FreeCapacity, shape: Shape) -> Option<Choice> {
        self.of(fleet, free, self.task.priority).choose_for(fleet, free, shape, self.task)
    }

    fn choose_among(
        &mut self,
        fleet: &Fleet,
        free: &FreeCapacity,
        shape: Shape,
        nodes: Option<&[u32]>,
        surcharge: Surcharge,
    ) -> Option<Choice> {
        self.of(fleet, free, self.task.priority).choose_among_for((fleet, free), (shape, self.task), nodes, surcharge)
    }

    fn node_changed(&mut self, fleet: &Fleet, free: &FreeCapacity, node: usize) {
        let (tenancy, counted) = &mut self.tenancies[node];
        tenancy
            .add(self.task, i64::from(free.tenants[node]) - i64::from(std::mem::replace(counted, free.tenants[node])));
        for index in self.by_priority.iter_mut().filter_map(OnceLock::get_mut) {
            index.update(fleet, free, node, *tenancy);
        }
    }
}

impl<'a> Matcher<'a> {
    /// A matcher on which no job has started. It keeps bounds on slowdown as if no job had a profile.
    pub fn new(problem: &'a Problem, space: Space) -> Self {
        let fleet = Arc::new(Fleet::new(problem, ScanOrder::Input));
        let mut scheduler = Scheduler::for_questions(fleet.clone(), FreeCapacity::new(&fleet), Arc::default());
        scheduler.state.load(problem.jobs().iter().filter(|job| job.running.is_some()));
        let shapes = problem.jobs().iter().map(|job| scheduler.state.shape_of(job)).collect();
        let (by_priority, task) = Default::default();
        let mut indexes =
            Indexes { space, mode: Mode::Indexed, by_priority, tenancies: vec![Default::default(); fleet.len()], task };
        (0..fleet.len()).for_each(|node| indexes.node_changed(&fleet, scheduler.state.free(), node));
        scheduler.scoring = Scoring::by(Box::new(indexes), Policy::Hilbert);
        Self { problem, scheduler, explainer: Explainer::default(), shapes, started: vec![None; problem.jobs().len()] }
    }

    /// With [`Mode::Exact`], no search settles for the nodes near its key.
    #[must_use]
    pub fn with_mode(mut self, mode: Mode) -> Self {
        let indexes = self.indexes();
        (indexes.mode, indexes.by_priority) = (mode, Default::default());
        self
    }

    /// The best `k` nodes for one worker of a job, or as many as fit. Nothing is reserved.
    pub fn nearest(&self, job: usize, task: Task, k: usize) -> Result<Vec<Candidate>, InputError> {
        query::check_k(k)?;
        let (state, indexes) =
            (&self.scheduler.state, self.scheduler.scoring.scorer::<Indexes>().expect("its own scorer"));
        let (fleet, free, shape) = (&*state.fleet, state.free(), state.shapes.get(self.shapes[self.known(job)?]));
        let best = &mut [Hit::NONE; query::MAX_K][..k];
        indexes.of(fleet, free, task.priority).rank(fleet, free, shape, task, best);
        Ok(best.iter().map_while(|hit| Candidate::new(fleet, free, shape, hit)).collect())
    }

    /// Starts all of a job's workers, or none and says why. A job that already runs is left as it is.
    pub fn start(&mut self, job: usize, task: Task) -> Result<Outcome, InputError> {
        let spec = &self.problem.jobs()[self.known(job)?];
        if spec.running.is_some() || self.started[job].is_some() {
            return Ok(Outcome::Running);
        }
        self.indexes().task = task;
        let (Self { scheduler, explainer, started, .. }, mut outcome) = (&mut *self, [Outcome::Running]);
        let mut whole = spec.clone();
        whole.terms.iter_mut().for_each(|terms| terms.min_workers = None);
        let id = scheduler.state.add(&[(0, &whole)]);
        scheduler.submit(&[id]);
        scheduler.cycle(Deadline::default()).decide().expect("no kernel runs");
        let events = scheduler.state.carry_out();
        scheduler.note_events(&events, &mut outcome);
        scheduler.cycle(Deadline::default()).note_reasons(&[id], &|_| spec, explainer, &mut outcome);
        if events.is_empty() {
            scheduler.state.remove(id)
        } else {
            started[job] = Some((task, id))
        }
        scheduler.scoring.catch_up(&mut scheduler.state);
        let [outcome] = outcome;
        Ok(outcome)
    }

    /// Frees all that a job took when it [started](Self::start).
    pub fn end(&mut self, job: usize) -> Result<(), InputError> {
        self.known(job)?;
        let (task, id) = self.started[job].take().ok_or_else(|| {
            let cause = format!("job {:?} was not started here", self.problem.jobs()[job].name);
            InputError::new("not_started", cause, "end a job once, after it has started")
        })?;
        self.indexes().task = task;
        self.scheduler.state.remove(id);
        self.scheduler.scoring.catch_up(&mut self.scheduler.state);
        Ok(())
    }

    fn known(&self, job: usize) -> Result<usize, InputError> {
        (job < self.shapes.len()).then_some(job).ok_or_else(|| {
            let remedy = format!("give a position below {}", self.shapes.len());
            InputError::new("unknown_job", format!("there is no job at position {job}"), remedy)
        })
    }

    fn indexes(&mut self) -> &mut Indexes {
        self.scheduler.scoring.scorer_mut().expect("its own scorer")
    }
}
