//! Gives a problem to a new scheduler: all at once, or a window at a time.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use crate::base::deadline::Deadline;
use crate::constraints::reservation;
use crate::model::{Action, Defragment, Outcome, Rules, quoted};
use crate::scheduler::Scheduler;
use crate::scheduler::cycle::SchedulingPolicy;
use crate::scheduler::rearrange::rounds::MoveEffort;
use crate::scheduler::reasons::Explainer;
use crate::scoring::tuned::parameters::Parameters;
use crate::state::cluster::ClusterState;
use crate::state::gang::{GangId, Member};
use crate::state::session::Session;
use crate::swarm::batch::Attempt;
use crate::swarm::online;
use crate::swarm::sequence::Effort;
use crate::{InputError, Options, Policy, Result};

/// The swarm's search for the order of the next few jobs.
const WINDOW_PARTICLES: u32 = 32;
const WINDOW_STEPS: u32 = 16;

/// Room that is kept for one of the problem's last jobs, which is in no gang and is not to be placed.
pub(crate) struct Standing {
    /// One for each of its workers.
    pub nodes: Vec<String>,
    pub start_ms: i64,
}

/// What a live cluster tells a solve that stands for one of its cycles. Jobs are positions in the problem.
#[derive(Default)]
pub(crate) struct Resumption {
    /// Their gangs are partly bound, and get the rest of their room before any other.
    pub begun: HashSet<usize>,
    /// The swarm does not put them behind their equals.
    pub overdue: HashSet<usize>,
    /// Those that held reservations after the last cycle, in order, and from when.
    pub holders: Vec<(usize, i64)>,
    pub trusts_run_times: bool,
    pub reserves_for_untold_ends: bool,
}

pub(super) struct Driver<'a> {
    resumption: Option<&'a Resumption>,
    standing: &'a [Standing],
    session: &'a Session<'a>,
    options: &'a Options,
    rules: Arc<Rules>,
    deadline: Deadline<'a>,
}

impl<'a> Driver<'a> {
    pub fn new(
        session: &'a Session<'a>,
        options: &'a Options,
        standing: &'a [Standing],
        resumption: Option<&'a Resumption>,
        deadline: Deadline<'a>,
    ) -> Self {
        Self { standing, resumption, session, options, rules: Arc::new(options.rules.clone()), deadline }
    }

    pub fn at_once(&self, parameters: Option<&Parameters>) -> Result<Attempt> {
        let Attempt { mut scheduler, waiting } = self.load(parameters);
        scheduler.scoring.learn(&mut scheduler.state, &waiting);
        self.make_room(&mut scheduler, &waiting)?;
        match self.resumption {
            Some(resumption) => self.resume(&mut scheduler, &waiting, resumption)?,
            None => scheduler.submit(&waiting),
        }
        scheduler.cycle(self.deadline).decide()?;
        Ok(Attempt { scheduler, waiting })
    }

    /// Submits the gangs with the standing that the last cycle left them.
    fn resume(&self, scheduler: &mut Scheduler, waiting: &[GangId], resumption: &Resumption) -> Result<()> {
        let jobs = |&id: &GangId| scheduler.state.gang(id).members.iter().map(move |member| (member.job, id));
        let gangs = HashMap::<_, _>::from_iter(waiting.iter().flat_map(jobs));
        let gangs_of = |jobs: &HashSet<usize>| {
            Vec::from_iter(BTreeSet::from_iter(jobs.iter().filter_map(|job| gangs.get(job).copied())))
        };
        if !resumption.begun.is_empty() {
            scheduler.submit(&gangs_of(&resumption.begun));
            scheduler.cycle(self.deadline).decide()?;
        }
        scheduler.submit(waiting);
        gangs_of(&resumption.overdue)
            .into_iter()
            .for_each(|id| scheduler.state.update(id, |status| status.batch_rank = 0));
        for (id, start_ms) in
            resumption.holders.iter().filter_map(|(job, start_ms)| Some((*gangs.get(job)?, *start_ms)))
        {
            if scheduler.state.reservations().iter().all(|held| held.gang != id) {
                reservation::resume(&mut scheduler.state, id, start_ms);
            }
        }
        Ok(())
    }

    /// A gang that its window leaves out stands aside until all have been seen, unless it holds a reservation. Its
    /// reason is that of its own window, unless a later one could change it.
    pub fn in_windows(
        &self,
        size: usize,
        parameters: Option<&Parameters>,
        outcomes: &mut [Outcome],
    ) -> Result<Attempt> {
        let Attempt { mut scheduler, waiting } = self.load(parameters);
        let (jobs, mut explainer) = (|job: usize| &self.session.fleet.problem().jobs()[job], Explainer::default());
        let (mut is_calm, mut events_seen) = (true, 0);
        let mut stays_calm = |state: &ClusterState| {
            let new = &state.events()[std::mem::replace(&mut events_seen, state.events().len())..];
            is_calm =
                is_calm && state.reservations().is_empty() && new.iter().all(|event| event.action == Action::Start);
            is_calm
        };
        for (number, window) in waiting.chunks(size).chain(waiting.is_empty().then_some(&[][..])).enumerate() {
            window.iter().for_each(|&id| scheduler.observe_waiting(id));
            scheduler.scoring.learn(&mut scheduler.state, &[]);
            if number == 0 {
                self.make_room(&mut scheduler, &waiting)?;
            }
            scheduler.submit(window);
            match self.options.policy {
                Policy::Swarm => online::decide(&mut scheduler, window, self.deadline)?,
                _ => scheduler.cycle(self.deadline).decide()?,
            }
            if stays_calm(&scheduler.state) {
                scheduler.cycle(self.deadline).note_reasons(window, &jobs, &mut explainer, outcomes);
            }
            for &id in window {
                let state = &scheduler.state;
                if !state.gang(id).unbound.is_empty() && state.reservations().iter().all(|held| held.gang != id) {
                    scheduler.withdraw(id);
                }
            }
        }
        scheduler.submit(&Vec::from_iter(
            waiting.iter().copied().filter(|&id| !scheduler.state.gang(id).unbound.is_empty()),
        ));
        scheduler.cycle(self.deadline).decide()?;
        if !stays_calm(&scheduler.state) || self.rules.defragment.is_some() {
            outcomes.fill(Outcome::Running);
        }
        Ok(Attempt { scheduler, waiting })
    }

    fn load(&self, parameters: Option<&Parameters>) -> Attempt {
        let (Session { fleet, free, shapes, history, .. }, options) = (self.session, self.options);
        let steps = if options.steps == Some(0) { 0 } else { WINDOW_STEPS };
        let effort = Effort { backend: options.backend, seed: options.seed, particles: WINDOW_PARTICLES, steps };
        let order_search = effort.order_search(options.policy);
        let policy = SchedulingPolicy {
            order_search,
            move_effort: self.move_effort(),
            trusts_run_times: self.resumption.is_none_or(|own| own.trusts_run_times),
            reserves_for_untold_ends: self.resumption.is_some_and(|own| own.reserves_for_untold_ends),
            ..SchedulingPolicy::new(options.policy, &self.rules)
        };
        let (mut scheduler, jobs) =
            (Scheduler::new(fleet.clone(), free.clone(), self.rules.clone(), policy), fleet.problem().jobs());
        let times_ms = jobs.iter().map(|job| job.terms().latest_ms());
        scheduler.state.now_ms = self.rules.now_ms.or_else(|| times_ms.flatten().max()).unwrap_or(0);
        scheduler.state.shapes = shapes.clone();
        scheduler.scoring.use_parameters(parameters.cloned().map(Arc::new));
        scheduler.scoring.observe(history.iter().map(|entry| (entry.shape, entry.workers)));
        let mut waiting = scheduler.state.load(jobs.iter());
        waiting.iter().for_each(|&id| scheduler.observe_running(id));
        waiting.retain(|&id| !scheduler.state.gang(id).unbound.is_empty());
        let names = fleet.nodes().map(|node| &node.name).filter(|_| !self.standing.is_empty());
        let positions = HashMap::<_, _>::from_iter(names.zip(0..));
        for (id, own) in waiting.split_off(waiting.len() - self.standing.len()).into_iter().zip(self.standing) {
            let nodes = own.nodes.iter().map(|name| positions[name]);
            reservation::add_standing(&mut scheduler.state, id, nodes, own.start_ms);
        }
        Attempt { scheduler, waiting }
    }

    /// A time limit is used in full, unless steps bound the search.
    fn move_effort(&self) -> MoveEffort {
        let Options { seed, steps, time_limit, window, .. } = *self.options;
        let effort = match (steps, time_limit) {
            _ if self.resumption.is_some() => MoveEffort::BRIEF,
            (None, Some(_)) if !matches!(self.rules.defragment, Some(Defragment::Fit(_))) => {
                MoveEffort::until_deadline()
            }
            _ => MoveEffort { max_rounds: MoveEffort::USUAL.max_rounds.max(steps.unwrap_or(0)), ..MoveEffort::USUAL },
        };
        MoveEffort { seed, may_revise: window.is_none(), ..effort }
    }

    /// Starts the job that the rules name before all others, with moves if it needs them.
    fn make_room(&self, scheduler: &mut Scheduler, waiting: &[GangId]) -> Result<(), InputError> {
        let Some(Defragment::Fit(name)) = &self.rules.defragment else { return Ok(()) };
        let jobs = self.session.fleet.problem().jobs();
        let is_it = |member: &Member| jobs[member.job].name == *name && jobs[member.job].running.is_none();
        let id = *waiting.iter().find(|&&id| scheduler.state.gang(id).members.iter().any(is_it)).ok_or_else(|| {
            let cause = format!("no waiting job is named {}", quoted(name));
            InputError::new("unknown_job", cause, "name the job to make room for")
        })?;
        scheduler.cycle(self.deadline).make_room_for(id);
        Ok(())
    }
}
