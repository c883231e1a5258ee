//! One cycle: a short list of actions, each in a file of its own.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use super::order_search::OrderSearch;
use super::rearrange::rounds::MoveEffort;
use crate::base::deadline::Deadline;
use crate::model::{Action, CpuGrant, Defragment, Job, MoveGroup, Rules};
use crate::scoring::policy::Scoring;
use crate::state::cluster::ClusterState;
use crate::state::gang::GangId;
use crate::state::queue::{ClassId, QueueOrder};
use crate::{Policy, Result};

/// The driver's job of each number.
pub(crate) type Jobs<'f, 'j> = &'f dyn Fn(usize) -> &'j Job;

/// What moves should achieve at the end of each cycle.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Consolidation {
    StartWaiting,
    FreeNodes(usize),
}

/// An order, a scorer, and the actions that are on. Their budgets are in the state's rules.
#[derive(Clone)]
pub(crate) struct SchedulingPolicy {
    pub order: QueueOrder,
    pub scorer: Policy,
    pub evicts: bool,
    /// Gangs span the fewest domains, if there is a topology.
    pub compacts: bool,
    pub consolidation: Option<Consolidation>,
    pub move_effort: MoveEffort,
    /// Without it, the next few gangs keep the queue's order.
    pub order_search: Option<OrderSearch>,
    /// Otherwise that search runs only where speeds or deadlines are at stake.
    pub always_searches_order: bool,
    /// Otherwise moves and evictions allow for run times being guesses.
    pub trusts_run_times: bool,
    /// A higher priority reserves even where no run time tells when it will start.
    pub reserves_for_untold_ends: bool,
}

impl SchedulingPolicy {
    pub fn new(scorer: Policy, rules: &Rules) -> Self {
        let order = match scorer {
            Policy::Swarm => QueueOrder::LeastWork,
            Policy::Bfe => QueueOrder::MostGpus,
            _ => QueueOrder::Arrival,
        };
        let consolidation = match rules.defragment {
            Some(Defragment::FreeNodes(wanted)) => Some(Consolidation::FreeNodes(wanted as usize)),
            Some(Defragment::StartWaiting) => Some(Consolidation::StartWaiting),
            _ => None,
        };
        Self {
            order,
            scorer,
            evicts: rules.evicts(),
            compacts: true,
            consolidation,
            move_effort: MoveEffort::USUAL,
            order_search: None,
            always_searches_order: true,
            trusts_run_times: true,
            reserves_for_untold_ends: false,
        }
    }

    /// An order that lets small jobs pass large ones must also protect those.
    pub fn reserves(&self) -> bool {
        self.order == QueueOrder::LeastWork
    }
}

/// What earlier cycles have learnt, so that a cycle costs what has changed.
#[derive(Default)]
pub(super) struct Memory {
    /// The classes that did not fit, each with the state's count of gains at that time.
    pub refused: FxHashMap<ClassId, usize>,
    /// The count of gains for which the next two hold.
    pub gains: usize,
    /// The smallest shapes that fit nowhere. They rule out larger ones with no search.
    pub smallest_refused: Vec<u32>,
    pub refused_domains: FxHashMap<ClassId, FxHashSet<u32>>,
    /// For a class that found nothing to reserve by some time, the count of changes at which to look again.
    pub unreservable: FxHashMap<(ClassId, bool), u64>,
    /// The gangs whose status says that they hold a reservation.
    pub holders: Vec<GangId>,
    /// The classes that a reservation kept out in the last cycle, and its holder.
    pub barred_by: FxHashMap<ClassId, GangId>,
    /// Set when a search for a mixed gang ran out of steps, so that its "no" is no proof.
    pub gave_up: bool,
    pub was_cut_short: bool,
    /// Set when a gang is refused that another's start could let in.
    pub awaits_others: bool,
    /// When gangs will have had their first GPU time. It may list more.
    pub demotions: BTreeSet<(i64, GangId)>,
    /// The moves of the plan so far.
    pub move_groups: Vec<MoveGroup>,
    pub move_rest: MoveRest,
    /// The gang that the rules ask to make room for.
    pub favoured: Option<GangId>,
    /// Counts the work done, for callers that bound it.
    pub work: usize,
}

/// The pause after searches for moves that found nothing.
#[derive(Default)]
pub(super) struct MoveRest {
    pub until_ms: i64,
    /// Those that they were for. Any other ends the pause.
    pub classes: FxHashSet<ClassId>,
    /// A cycle has gone without its search.
    pub is_owed: bool,
}

/// What a cycle did besides its events.
pub(crate) struct Effects {
    pub cpu_grants: Vec<CpuGrant>,
    pub move_groups: Vec<MoveGroup>,
}

/// A scheduler at work. Past the deadline, each gang is still offered what is free, but nothing is searched for.
pub(crate) struct Cycle<'a> {
    pub(super) state: &'a mut ClusterState,
    pub(super) scoring: &'a mut Scoring,
    pub(super) policy: &'a SchedulingPolicy,
    pub(super) memory: &'a mut Memory,
    pub(super) deadline: Deadline<'a>,
}

impl Cycle<'_> {
    pub fn run(&mut self, jobs: Jobs) -> Result<Effects> {
        self.decide()?;
        self.complete(jobs)
    }

    /// Starts, evicts and reserves. A driver that submits in several batches may call it for each.
    pub fn decide(&mut self) -> Result<()> {
        // Evictions between equals go by work, and so does the choice of who gets the fast GPUs.
        self.state.catch_up(self.state.rules.preempt_equal || self.scoring.weighs_speeds(self.state));
        self.memory.barred_by.clear();
        self.demote();
        let first_event = self.state.events().len();
        self.allocate(self.policy.evicts)?;
        // A victim can leave more than its evictor takes.
        if self.state.events()[first_event..].iter().any(|event| event.action == Action::Evict) {
            self.allocate(false)?;
        }
        self.grow();
        self.follow_up(first_event, self.policy.evicts)
    }

    /// A start can let in a pod that must be beside it, or that would have been spread too unevenly. So those are
    /// offered the cluster again, for as long as anything has started since this event.
    pub(super) fn follow_up(&mut self, mut first_event: usize, may_evict: bool) -> Result<()> {
        while std::mem::take(&mut self.memory.awaits_others)
            && self.state.events().len() > first_event
            && !self.is_out_of_time()
        {
            first_event = self.state.events().len();
            self.allocate(may_evict)?;
            self.grow();
        }
        Ok(())
    }

    /// Follows the last decision before the plan is carried out.
    pub fn complete(&mut self, jobs: Jobs) -> Result<Effects> {
        self.spare_needless_victims();
        match self.policy.consolidation {
            Some(Consolidation::StartWaiting) => self.consolidate()?,
            Some(Consolidation::FreeNodes(max_nodes)) => self.free_nodes(max_nodes, |_| true),
            None => {}
        }
        self.plan_demotions();
        Ok(Effects { cpu_grants: self.feed(jobs)?, move_groups: self.take_move_groups() })
    }

    pub fn take_move_groups(&mut self) -> Vec<MoveGroup> {
        std::mem::take(&mut self.memory.move_groups)
    }

    /// Tries something out, and takes it back.
    pub(super) fn trial<T>(&mut self, attempt: impl FnOnce(&mut Self) -> T) -> T {
        let checkpoint = self.state.checkpoint();
        let outcome = attempt(self);
        self.state.rollback(checkpoint);
        outcome
    }

    /// Keeps what an attempt did only if it gives something.
    pub(super) fn atomically<T>(&mut self, attempt: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let checkpoint = self.state.checkpoint();
        let outcome = attempt(self);
        if outcome.is_some() {
            self.state.commit(checkpoint)
        } else {
            self.state.rollback(checkpoint)
        }
        outcome
    }

    /// Every search asks this between its steps.
    pub(super) fn is_out_of_time(&mut self) -> bool {
        self.memory.was_cut_short = self.memory.was_cut_short || self.deadline.has_passed();
        self.memory.was_cut_short
    }
}
