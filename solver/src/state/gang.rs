//! What is scheduled as one: a job with its workers, or all the jobs of a named gang.

use std::sync::Arc;

use smallvec::SmallVec;

use super::fleet::{Choice, GpuSet};
use super::speeds::{FULL_RATE, time_for};
use crate::base::time::NEVER_MS;
use crate::model::DisruptionBudget;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct GangId(pub u32);

impl GangId {
    pub const MIN: Self = Self(0);
    pub const MAX: Self = Self(u32::MAX);

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct TeamId(pub u32);

/// One job of a gang.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Member {
    /// The driver's number for it.
    pub job: usize,
    pub shape: u32,
    /// What one worker counts for in a quota.
    pub gpu_milli: u32,
}

/// A member's position, and which of its workers.
pub(crate) type Worker = (u32, u32);

/// A worker in its place.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Binding {
    pub gang: GangId,
    pub worker: Worker,
    pub shape: u32,
    pub place: Choice,
    /// The GPUs that leaving would give back; `None` on a closed node, where it gives back nothing.
    pub booked: Option<GpuSet>,
}

impl Binding {
    pub fn new(gang: GangId, worker: Worker, shape: u32, place: Choice) -> Self {
        Self { gang, worker, shape, place, booked: Some(place.gpus) }
    }
}

/// What the scheduler needs of a gang's terms.
pub(crate) struct GangTerms {
    pub team: TeamId,
    pub priority: i32,
    pub preemptible: bool,
    pub movable: bool,
    pub may_evict: bool,
    pub budget: Option<Arc<DisruptionBudget>>,
    pub submit_ms: i64,
    pub deadline_ms: Option<i64>,
    pub require_same: Option<Arc<str>>,
    pub prefer_same: Option<Arc<str>>,
    pub min_runtime_ms: i64,
}

/// All that changes of a gang, apart from its bindings.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Status {
    /// It is in the queue while it lacks workers, and then grows while it can.
    pub competes: bool,
    pub is_running: bool,
    /// It started or moved in a plan that is yet to be carried out, and so stays put.
    pub is_new: bool,
    /// It lost workers in such a plan, and does not compete before that is carried out.
    pub is_evicted: bool,
    /// Its reservation's position among those of the last cycle.
    pub reserved_as: Option<u8>,
    /// Where the swarm puts it among its equals; lower goes first.
    pub batch_rank: u64,
    /// When it would have joined the queue had it waited without a break.
    pub queued_ms: i64,
    /// Its wait up to its last start.
    pub waited_ms: i64,
    pub start_ms: i64,
    /// Until then it is neither evicted nor moved.
    pub protected_until_ms: i64,
    /// The run time expected to be left at `since_ms`, at full rate.
    pub work_ms: Option<i64>,
    pub since_ms: i64,
    /// Its slowest GPU's speed, times the part of its workers that run, over the slowdown by its neighbours.
    pub rate_milli: i64,
    /// How fast the CPU that it was granted lets it run, against the CPU that it asked for.
    pub fed_rate_milli: i64,
}

impl Status {
    pub fn work_left_ms(&self, now_ms: i64) -> Option<i64> {
        let done_ms = (now_ms - self.since_ms).saturating_mul(self.rate_milli) / FULL_RATE;
        self.work_ms.map(|work_ms| (work_ms - done_ms).max(0))
    }

    /// When a running gang should end.
    pub fn end_ms(&self) -> i64 {
        self.work_ms.map_or(NEVER_MS, |work_ms| self.since_ms.saturating_add(time_for(work_ms, self.rate_milli)))
    }
}

pub(crate) struct Gang {
    pub terms: GangTerms,
    pub status: Status,
    pub members: SmallVec<[Member; 1]>,
    pub bindings: SmallVec<[Binding; 1]>,
    /// The workers with no place, the next to get one last.
    pub unbound: SmallVec<[Worker; 2]>,
    /// The fewest workers that it runs with.
    pub min_workers: usize,
    /// The position and the name of each member with a bound on slowdown, for the reasons of those that it keeps out.
    pub bounded: Box<[(u32, String)]>,
}

impl Gang {
    pub fn workers(&self) -> usize {
        self.bindings.len() + self.unbound.len()
    }

    /// How many more workers it needs to run.
    pub fn lacking(&self) -> usize {
        self.min_workers.saturating_sub(self.bindings.len())
    }

    /// The workers with no place, in order.
    pub fn next_workers(&self) -> impl Iterator<Item = Worker> + Clone + '_ {
        self.unbound.iter().rev().copied()
    }

    pub fn member(&self, worker: Worker) -> &Member {
        &self.members[worker.0 as usize]
    }

    /// The GPUs that the workers that it lacks count for.
    pub fn lacking_gpu_milli(&self) -> u64 {
        match self.members.as_slice() {
            [only] => u64::from(only.gpu_milli) * self.lacking() as u64,
            _ => self.gpu_milli(self.next_workers().take(self.lacking())),
        }
    }

    pub fn held_gpu_milli(&self) -> u64 {
        self.gpu_milli(self.bindings.iter().map(|binding| binding.worker))
    }

    pub fn gpu_milli(&self, workers: impl IntoIterator<Item = Worker>) -> u64 {
        workers.into_iter().map(|worker| u64::from(self.member(worker).gpu_milli)).sum()
    }

    pub fn places(&self) -> impl Iterator<Item = Choice> + '_ {
        self.bindings.iter().map(|binding| binding.place)
    }

    /// These many GPUs times the run time left, or times the slack before a deadline that can still be met.
    /// An unknown run time comes last.
    pub fn work_rank(&self, gpu_milli: u64, now_ms: i64) -> u64 {
        /// A gang with no GPU is ranked as if it had this much of one.
        const MIN_GPU_MILLI: u64 = 100;
        let Some(work_ms) = self.status.work_left_ms(now_ms) else { return u64::MAX };
        let slack_ms = self.terms.deadline_ms.map(|deadline_ms| deadline_ms - now_ms - work_ms);
        let time_ms = slack_ms.filter(|&slack_ms| slack_ms >= 0).map_or(work_ms, |slack_ms| slack_ms.min(work_ms));
        gpu_milli.max(MIN_GPU_MILLI).saturating_mul(time_ms as u64)
    }
}
