//! Places a batch: on the live scheduler, or, if running jobs are involved, as a problem of its own.

use std::sync::Arc;

use super::live::{Live, Round};
use super::{Booking, Cluster, Seat, Settings, View};
use crate::backend::Backend;
use crate::model::{Action, Defragment, Job, Node, Outcome, Placement, Plan, Reason, Rules, Running, quoted};
use crate::{InputError, Options, Result, Solver};

/// What becomes of the placements.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    DryRun,
    Hold { for_ms: i64 },
    Commit,
}

/// What a batch may do to running jobs. Where it says nothing, the cluster's options hold.
#[derive(Debug, Clone, Default)]
pub struct Disruption {
    pub preempt: Option<bool>,
    pub preempt_equal: Option<bool>,
    pub defragment: Option<Defragment>,
    pub max_moves: Option<u32>,
    /// Of options that have no effect.
    pub warnings: Vec<String>,
}

impl Disruption {
    /// `preempt` and `preempt_equal`.
    fn preemption(&self, settings: &Settings) -> (bool, bool) {
        let Rules { preempt, preempt_equal, .. } = settings.defaults.solver.rules;
        let mut rules = Rules { preempt, preempt_equal, ..Rules::default() };
        rules.override_preemption(self.preempt, self.preempt_equal);
        (rules.preempt, rules.preempt_equal)
    }

    fn may_evict(&self, settings: &Settings) -> bool {
        self.preemption(settings) != (false, false)
    }
}

/// What became of a batch.
#[derive(Debug, Default)]
pub struct Decision {
    pub placed: Vec<Arc<Booking>>,
    pub unplaced: Vec<(String, Arc<Reason>)>,
    /// The starts, evictions and moves in a safe order, if anything is evicted or moved.
    pub steps: Vec<NamedStep>,
    pub freed_nodes: Vec<String>,
    pub warnings: Vec<String>,
}

/// One thing to do to one worker.
#[derive(Debug)]
pub struct NamedStep {
    pub action: Action,
    pub job: String,
    pub seat: Seat,
    /// Where a worker that moves comes from.
    pub from: Option<Running>,
    pub for_job: Option<String>,
}

impl Cluster {
    /// Whether placing this batch costs no more than its own search.
    pub fn places_at_once(&self, jobs: &[Booking], disruption: &Disruption) -> bool {
        let may_evict = disruption.may_evict(self.settings());
        self.live.as_ref().is_some_and(|live| !live.is_cluttered())
            && !may_evict
            && !self.involves_others(jobs, disruption)
    }

    /// Compiles the scheduler, if the next placement would have to. Warns of the nodes that are overcommitted.
    pub fn warm_up(&mut self, now_ms: i64) -> Result<Vec<String>> {
        self.live(now_ms).map(|live| live.warnings())
    }

    /// Places valid jobs of different names. One that is held already stays where it is.
    pub fn place(&mut self, jobs: Vec<Booking>, mode: Mode, disruption: &Disruption, now_ms: i64) -> Result<Decision> {
        let (held, jobs) = self.admit(jobs, now_ms)?;
        let until_ms = if let Mode::Hold { for_ms } = mode { Some(now_ms + for_ms) } else { None };
        let mut batch = Batch { decision: Decision::default(), keeps: mode != Mode::DryRun, until_ms, now_ms };
        let rules = &self.settings().options.rules;
        batch.decision.warnings.extend(rules.unlisted_teams(jobs.iter().map(|booking| &booking.job)));
        batch.decision.warnings.extend(rules.profiles.review(jobs.iter().map(|booking| &booking.job)));
        batch.decision.warnings.extend_from_slice(&disruption.warnings);
        self.atomically(|cluster| {
            for number in held {
                let booking = if batch.keeps {
                    cluster.hold(number, until_ms, now_ms)
                } else {
                    cluster.ledger.jobs[&number].clone()
                };
                batch.decision.placed.push(booking);
            }
            match cluster.try_live(&jobs, disruption, now_ms)? {
                Some(round) => cluster.settle_live(jobs, round, &mut batch),
                None => cluster.place_among_others(jobs, disruption, &mut batch)?,
            }
            Ok(())
        })?;
        Ok(batch.decision)
    }

    /// Splits off the jobs that are held, and gives the others a time of submission.
    fn admit(&self, jobs: Vec<Booking>, now_ms: i64) -> Result<(Vec<u64>, Vec<Booking>), InputError> {
        let (mut held, mut new) = (Vec::new(), Vec::with_capacity(jobs.len()));
        for mut booking in jobs {
            match self.ledger.job(&booking.job.name) {
                Some((number, known)) if known.is_hold_for(&booking) => held.push(number),
                Some((_, known)) => {
                    let state =
                        if known.held_until_ms.is_some() { "is held with another request" } else { "already runs" };
                    let cause = format!("job {} {state}", quoted(&booking.job.name));
                    return Err(InputError::new("job_exists", cause, "release it first, or use another name"));
                }
                None => {
                    let waiter = self.waiting.find(&booking.job.name, now_ms);
                    let first_asked_ms =
                        waiter.and_then(|waiter| waiter.booking.job.terms().submit_ms).unwrap_or(now_ms);
                    booking.job.terms_mut().submit_ms.get_or_insert(first_asked_ms);
                    new.push(booking);
                }
            }
        }
        let starts_a_gang =
            |job: &&Job| job.terms().gang.as_ref().is_some_and(|gang| !self.ledger.gangs.contains_key(gang));
        let gangs: Vec<Job> = new.iter().map(|booking| &booking.job).filter(starts_a_gang).cloned().collect();
        crate::model::validate_demands(&gangs).map_err(|fault| fault.error)?;
        Ok((held, new))
    }

    fn involves_others(&self, jobs: &[Booking], disruption: &Disruption) -> bool {
        let mut gangs = jobs.iter().filter_map(|booking| booking.job.terms().gang.as_ref());
        disruption.defragment.is_some() || gangs.any(|gang| self.ledger.gangs.contains_key(gang))
    }

    fn live(&mut self, now_ms: i64) -> Result<&mut Live> {
        let live = match self.live.take().filter(|live| !live.is_cluttered()) {
            Some(live) => live,
            None => {
                let view = self.view();
                let numbers = view.jobs.iter().flat_map(|(number, booking)| booking.seats.iter().map(|_| *number));
                let Options { policy, rules, .. } = view.settings.options.clone();
                let mut live = Live::new(view.problem()?, &Vec::from_iter(numbers), policy, rules, now_ms);
                live.use_parameters(view.settings.parameters.clone());
                live
            }
        };
        Ok(self.live.insert(live))
    }

    /// `None` if the batch needs more than the room that is free.
    fn try_live(&mut self, jobs: &[Booking], disruption: &Disruption, now_ms: i64) -> Result<Option<Round>> {
        if self.involves_others(jobs, disruption) {
            return Ok(None);
        }
        let may_evict = disruption.may_evict(self.settings());
        let live = self.live(now_ms)?;
        let round = match live.decide(&Vec::from_iter(jobs.iter().map(|booking| &booking.job)), now_ms) {
            Ok(round) => round,
            Err(error) => {
                self.live = None;
                return Err(error);
            }
        };
        let all_start = round.outcomes.iter().all(|outcome| matches!(outcome, Outcome::Placed(_)));
        if all_start || !may_evict {
            return Ok(Some(round));
        }
        live.settle(round, |_| None);
        Ok(None)
    }

    fn settle_live(&mut self, mut jobs: Vec<Booking>, mut round: Round, batch: &mut Batch) {
        let Some(mut live) = self.live.take() else { return };
        round.cpu_grants.iter().for_each(|grant| batch.grant(&mut jobs[grant.job], grant.cpu_milli));
        let outcomes = std::mem::take(&mut round.outcomes);
        let numbers: Vec<Option<u64>> = jobs
            .into_iter()
            .zip(outcomes)
            .map(|(job, outcome)| self.conclude(job, outcome, live.nodes(), batch))
            .collect();
        live.settle(round, |position| numbers[position]);
        self.live = Some(live);
    }

    /// Books or lists one job of the batch. Gives its number if it stays.
    fn conclude(&mut self, mut booking: Booking, outcome: Outcome, nodes: &[Node], batch: &mut Batch) -> Option<u64> {
        let placements = match outcome {
            Outcome::Placed(placements) => placements,
            Outcome::Unplaced(reason) => {
                batch.decision.unplaced.push((booking.job.name.clone(), reason.clone()));
                if batch.keeps {
                    self.waiting.note(booking, Some(reason), batch.now_ms);
                }
                return None;
            }
            _ => unreachable!("a job that waits is placed or is not"),
        };
        booking.seats =
            (0..).zip(placements).map(|(worker, placement)| Seat { worker, place: named(placement, nodes) }).collect();
        (booking.held_until_ms, booking.job.terms_mut().start_ms) = (batch.until_ms, Some(batch.now_ms));
        let booking = Arc::new(booking);
        batch.decision.placed.push(booking.clone());
        batch.keeps.then(|| {
            let number = self.ledger.new_number();
            self.waiting.remove(&booking.job.name);
            self.ledger.set_job(number, Some(booking));
            number
        })
    }

    fn place_among_others(&mut self, mut jobs: Vec<Booking>, disruption: &Disruption, batch: &mut Batch) -> Result<()> {
        let view = self.view();
        let problem = view.with(jobs.iter().map(|booking| booking.job.clone()).collect())?;
        let (settings, Disruption { defragment, max_moves, .. }) = (&view.settings, disruption.clone());
        let (preempt, preempt_equal) = disruption.preemption(settings);
        let rules = &settings.options.rules;
        let max_moves = max_moves.unwrap_or(rules.max_moves);
        let rules =
            Rules { now_ms: Some(batch.now_ms), preempt, preempt_equal, defragment, max_moves, ..rules.clone() };
        let options = Options {
            policy: settings.options.policy,
            backend: Backend::Cpu,
            steps: Some(0),
            rules,
            ..Options::default()
        };
        let mut solver = Solver::new(options);
        if let Some(parameters) = &settings.parameters {
            solver = solver.parameters(parameters);
        }
        let solution = solver.solve(&problem)?;
        let (mut outcomes, plan, nodes) = (solution.outcomes, solution.plan.unwrap_or_default(), problem.nodes());
        batch.decision.steps = named_steps(&view, &jobs, &outcomes, &plan, nodes);
        batch.decision.freed_nodes = plan.freed_nodes.iter().map(|&node| nodes[node].name.clone()).collect();
        let of_batch = outcomes.split_off(outcomes.len() - jobs.len());
        plan.cpu_grants.iter().for_each(|grant| batch.grant(&mut jobs[grant.job - outcomes.len()], grant.cpu_milli));
        let first_edit = self.ledger.edits.len();
        if batch.keeps {
            self.disrupt(&view, outcomes, &plan, nodes);
        }
        jobs.into_iter().zip(of_batch).for_each(|(job, outcome)| _ = self.conclude(job, outcome, nodes, batch));
        self.live.take_if(|_| self.ledger.edits.len() > first_edit);
        Ok(())
    }

    /// Carries out the evictions and the moves, given an outcome for each seat of the view.
    fn disrupt(&mut self, view: &View, outcomes: Vec<Outcome>, plan: &Plan, nodes: &[Node]) {
        let mut outcomes = outcomes.into_iter();
        for (number, booking) in &view.jobs {
            let own: Vec<Outcome> = outcomes.by_ref().take(booking.seats.len()).collect();
            if own.iter().all(|outcome| *outcome == Outcome::Running) {
                continue;
            }
            let seat = |(seat, outcome): (&Seat, Outcome)| match outcome {
                Outcome::Evicted => None,
                Outcome::Moved(placement) => Some(Seat { worker: seat.worker, place: named(placement, nodes) }),
                _ => Some(seat.clone()),
            };
            let seats: Vec<Seat> = booking.seats.iter().zip(own).filter_map(seat).collect();
            self.ledger
                .set_job(*number, (!seats.is_empty()).then(|| Arc::new(Booking { seats, ..Booking::clone(booking) })));
        }
        for &(node, until_ms) in &plan.cooldowns {
            let node = Node { cooldown_until_ms: Some(until_ms), ..nodes[node].clone() };
            if let Some((number, _)) = self.ledger.node(&node.name).filter(|known| **known.1 != node) {
                self.ledger.set_node(number, Some(Arc::new(node)));
            }
        }
    }
}

/// A batch on its way through.
struct Batch {
    decision: Decision,
    keeps: bool,
    until_ms: Option<i64>,
    now_ms: i64,
}

impl Batch {
    fn grant(&mut self, booking: &mut Booking, cpu_milli: u32) {
        self.decision.warnings.extend(booking.job.starvation_warning(cpu_milli));
        booking.raise_cpu(cpu_milli);
    }
}

fn named(placement: Placement, nodes: &[Node]) -> Running {
    Running::new(&nodes[placement.node].name, placement.gpu_indices)
}

/// A plan's steps under the callers' own names, for a problem of the view's seats and then the batch.
fn named_steps(view: &View, batch: &[Booking], outcomes: &[Outcome], plan: &Plan, nodes: &[Node]) -> Vec<NamedStep> {
    if plan.steps.iter().all(|step| step.action == Action::Start) {
        return Vec::new();
    }
    let seats = view.bookings().flat_map(|booking| booking.seats.iter().map(move |seat| (booking, Some(seat))));
    let rows: Vec<_> = seats.chain(batch.iter().map(|booking| (booking, None))).collect();
    let mut steps = Vec::new();
    for step in &plan.steps {
        let (booking, old) = rows[step.job];
        let mut push = |worker, place, from| {
            let (job, for_job) = (booking.job.name.clone(), step.for_job.map(|job| rows[job].0.job.name.clone()));
            steps.push(NamedStep { action: step.action, job, seat: Seat { worker, place }, from, for_job });
        };
        match (&outcomes[step.job], old) {
            (Outcome::Placed(all), _) => {
                (0..).zip(all).for_each(|(worker, to)| push(worker, named(to.clone(), nodes), None))
            }
            (Outcome::Moved(to), Some(old)) => push(old.worker, named(to.clone(), nodes), Some(old.place.clone())),
            (_, Some(old)) => push(old.worker, old.place.clone(), None),
            (_, None) => {}
        }
    }
    steps
}
