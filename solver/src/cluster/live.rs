//! A scheduler that stays up between requests, so that one placement costs no more than its own search.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::job_bytes;
use crate::base::deadline::Deadline;
use crate::model::Span;
use crate::model::{CpuGrant, Job, Node, Outcome, Problem, Rules};
use crate::scheduler::Scheduler;
use crate::scheduler::cycle::{Effects, SchedulingPolicy};
use crate::scheduler::reasons::Explainer;
use crate::scoring::policy::scan_order;
use crate::scoring::tuned::parameters::Parameters;
use crate::state::capacity::FreeCapacity;
use crate::state::cluster::ClusterState;
use crate::state::figures;
use crate::state::fleet::Fleet;
use crate::state::gang::{Binding, GangId};
use crate::state::intake::group_gangs;
use crate::state::transaction::Checkpoint;
use crate::{Policy, Result};

/// Shapes, classes and teams are never forgotten. Past this many bytes of jobs that brought new ones, start afresh.
const MAX_NOVEL_BYTES: usize = 32 << 20;
/// Each job that leaves a gang costs a pass over the gang, so for a larger one it is cheaper to start afresh.
const LARGEST_GANG_RELEASED_IN_PLACE: usize = 1024;

/// Knows each running job by a number that its caller gives it.
pub(crate) struct Live {
    scheduler: Scheduler,
    explainer: Explainer,
    /// Each job's gang, and which of its members the job is.
    jobs: FxHashMap<u64, (GangId, Range<u32>)>,
    novel_bytes: usize,
}

/// A cycle whose placements are booked, and must be [settled](Live::settle) before the next.
pub(crate) struct Round {
    pub outcomes: Vec<Outcome>,
    pub cpu_grants: Vec<CpuGrant>,
    pub spans: Vec<Span>,
    gangs: Vec<GangId>,
    checkpoint: Checkpoint,
}

impl Live {
    /// Every job of the problem runs, and is a part of the caller's job whose number stands at its position.
    pub fn new(problem: Arc<Problem>, numbers: &[u64], policy: Policy, rules: Rules, now_ms: i64) -> Self {
        let fleet = Arc::new(Fleet::new(&problem, scan_order(policy)));
        // A batch that may evict or move is solved apart, where it holds nobody up.
        let policy = SchedulingPolicy { evicts: false, consolidation: None, ..SchedulingPolicy::new(policy, &rules) };
        let mut scheduler = Scheduler::new(fleet.clone(), FreeCapacity::new(&fleet), Arc::new(rules), policy);
        scheduler.state.now_ms = now_ms;
        let mut jobs = FxHashMap::default();
        for id in scheduler.state.load(problem.jobs().iter()) {
            scheduler.observe_running(id);
            for (position, member) in (0..).zip(&scheduler.state.gang(id).members) {
                jobs.entry(numbers[member.job]).or_insert((id, position..position)).1.end = position + 1;
            }
        }
        Self { scheduler, explainer: Explainer::default(), jobs, novel_bytes: 0 }
    }

    pub fn use_parameters(&mut self, parameters: Option<Arc<Parameters>>) {
        self.scheduler.scoring.use_parameters(parameters);
    }

    /// The nodes that placements count.
    pub fn nodes(&self) -> &[Node] {
        self.scheduler.state.fleet.problem().nodes()
    }

    pub fn warnings(&self) -> Vec<String> {
        figures::overcommit_warnings(&self.scheduler.state.fleet, self.scheduler.state.free())
    }

    /// Whether the next cycle can use the scorer as it is.
    #[cfg(test)]
    pub fn has_learnt(&self) -> bool {
        self.scheduler.scoring.has_learnt()
    }

    /// Whether it holds so much of no use that a new one should replace it.
    pub fn is_cluttered(&self) -> bool {
        self.novel_bytes > MAX_NOVEL_BYTES
    }

    /// Offers the cluster to these jobs, none of whose gangs runs yet.
    pub fn decide(&mut self, jobs: &[&Job], now_ms: i64) -> Result<Round> {
        let Self { scheduler, explainer, .. } = self;
        let known = |state: &ClusterState| state.shapes.len() + state.queue().class_count() + state.teams().len();
        let (known_before, job) = (known(&scheduler.state), |number: usize| jobs[number]);
        scheduler.state.now_ms = now_ms.max(scheduler.state.now_ms);
        let gangs = Vec::from_iter(group_gangs(jobs.iter().copied()).iter().map(|rows| scheduler.state.add(rows)));
        scheduler.scoring.learn(&mut scheduler.state, &gangs);
        // Time passes whether or not the batch is kept.
        scheduler.state.catch_up(false);
        let checkpoint = scheduler.state.checkpoint();
        scheduler.submit(&gangs);
        let Effects { cpu_grants, .. } = scheduler.cycle(Deadline::default()).run(&job)?;
        let (events, mut outcomes) = (scheduler.state.carry_out(), vec![Outcome::Running; jobs.len()]);
        scheduler.note_events(&events, &mut outcomes);
        explainer.forget();
        scheduler.cycle(Deadline::default()).note_reasons(&gangs, &job, explainer, &mut outcomes);
        let novelties = known(&scheduler.state) - known_before;
        if novelties > 0 {
            self.novel_bytes += novelties * jobs.iter().map(|job| job_bytes(job)).sum::<usize>() / jobs.len();
        }
        Ok(Round { outcomes, cpu_grants, spans: scheduler.spans(&events), gangs, checkpoint })
    }

    /// Keeps the jobs at the positions that `number` gives a number, and takes back a cycle of which it keeps none.
    pub fn settle(&mut self, round: Round, number: impl Fn(usize) -> Option<u64>) {
        let scheduler = &mut self.scheduler;
        let known_jobs = self.jobs.len();
        for &id in &round.gangs {
            for (position, member) in (0..).zip(&scheduler.state.gang(id).members) {
                self.jobs.extend(number(member.job).map(|number| (number, (id, position..position + 1))));
            }
        }
        let state = &mut scheduler.state;
        if self.jobs.len() > known_jobs {
            state.commit(round.checkpoint)
        } else {
            state.rollback(round.checkpoint)
        }
        // The caller owns the queue: whoever still waits comes again.
        for id in round.gangs {
            if scheduler.state.gang(id).bindings.is_empty() {
                scheduler.state.remove(id);
            } else {
                scheduler.observe_running(id);
                scheduler.state.forget_unbound(id);
            }
        }
        scheduler.scoring.unlearn();
    }

    /// Frees what a job holds. `false` if a new `Live` must take over, as when that may open a node or a GPU.
    #[must_use]
    pub fn release(&mut self, number: u64) -> bool {
        let Some((id, members)) = self.jobs.remove(&number) else { return false };
        let state = &mut self.scheduler.state;
        let gang = state.gang(id);
        let leaving = || gang.bindings.iter().filter(|binding| members.contains(&binding.worker.0));
        let is_exact = |own: &Binding| own.booked == Some(own.place.gpus) || state.fleet.node(own.place.node).cordoned;
        if gang.members.len() > LARGEST_GANG_RELEASED_IN_PLACE || !leaving().all(is_exact) {
            return false;
        }
        if leaving().count() == gang.bindings.len() {
            state.remove(id);
            return true;
        }
        for Binding { worker, place, .. } in Vec::from_iter(leaving().rev().copied()) {
            state.unbind(id, worker);
            state.note_gain(place.node);
        }
        state.forget_unbound(id);
        true
    }

    /// Replaces what is expected to be left of a job's run time, on GPUs of speed 1.
    pub fn expect(&mut self, number: u64, work_ms: Option<i64>, now_ms: i64) {
        let state = &mut self.scheduler.state;
        state.now_ms = now_ms.max(state.now_ms);
        self.jobs.get(&number).into_iter().for_each(|&(id, _)| state.expect(id, work_ms));
    }
}
