//! Whom a gang may evict.

use std::collections::BTreeMap;

use crate::constraints::{cooldown, quota};
use crate::state::cluster::ClusterState;
use crate::state::gang::{Binding, Gang, GangId, GangTerms, TeamId};
use crate::state::request::Request;

/// A gang that only fragmentation blocks waits this long for a gap before it evicts smaller equals.
const COMPACT_AFTER_MS: i64 = 4 * 3_600_000;

/// A gang's standing against those that run, fixed before any of them leaves.
pub(super) struct Rights {
    pub gang: GangId,
    pub team: TeamId,
    pub priority: i32,
    borrows: Option<bool>,
    work_rank: u64,
    is_aged: bool,
    /// The GPUs of one worker, if it has waited a while although the free GPUs add up to what it needs.
    compacts_below_milli: u64,
}

impl Rights {
    pub fn new(state: &ClusterState, request: &Request) -> Self {
        let (gang, gpu_milli) = (state.gang(request.gang), request.gpu_milli);
        let waited_ms = state.now_ms - gang.status.queued_ms;
        let compacts = waited_ms - gang.status.waited_ms >= COMPACT_AFTER_MS && state.free_milli() >= gpu_milli as i64;
        Self {
            gang: request.gang,
            team: gang.terms.team,
            priority: gang.terms.priority,
            borrows: quota::borrows(state, gang.terms.team, gpu_milli),
            work_rank: gang.work_rank(gpu_milli, state.now_ms),
            is_aged: waited_ms >= state.rules.patience_ms,
            compacts_below_milli: if compacts { gang.gpu_milli(request.workers.first().copied()) } else { 0 },
        }
    }

    pub fn may_evict(&self, state: &ClusterState, id: GangId) -> bool {
        let victim = state.gang(id);
        if id == self.gang || victim.status.is_new || !victim.terms.preemptible || victim.bindings.is_empty() {
            return false;
        }
        let is_allowed = match (self.borrows, quota::borrows(state, victim.terms.team, 0)) {
            _ if self.team == victim.terms.team => self.outranks(state, victim),
            (Some(false), Some(true)) => true,
            // A borrower takes nothing that another team is sure of.
            (Some(true), Some(false)) => false,
            _ => self.outranks(state, victim),
        };
        is_allowed && !victim.places().any(|place| cooldown::is_cooling(state, place.node))
    }

    /// Within one priority, a victim has twice the work left, so that two jobs never take turns.
    fn outranks(&self, state: &ClusterState, victim: &Gang) -> bool {
        if self.priority != victim.terms.priority || !state.rules.preempt_equal {
            return self.priority > victim.terms.priority;
        }
        // Where only fragmentation blocks a gang, smaller ones can make way and start again in the gaps.
        victim.status.waited_ms < state.rules.patience_ms
            && (victim.held_gpu_milli() < self.compacts_below_milli
                || self.is_aged
                || running_rank(state, victim).is_some_and(|theirs| theirs / 2 > self.work_rank))
    }

    /// What is only borrowed can be taken back as far as the quota: each team is still past it before its largest
    /// victim goes. A gang's workers are adjacent.
    pub fn stays_within_quotas(&self, state: &ClusterState, victims: &[Binding]) -> bool {
        if self.borrows != Some(false) {
            return true;
        }
        let mut reclaimed: BTreeMap<TeamId, (u64, u64)> = BTreeMap::new();
        for own in victims.chunk_by(|a, b| a.gang == b.gang) {
            let gang = state.gang(own[0].gang);
            if !self.outranks(state, gang) {
                let each_milli = own.iter().map(|binding| gang.gpu_milli([binding.worker]));
                let (sum, largest) = match gang.bindings.len() - own.len() < gang.min_workers {
                    true => (gang.held_gpu_milli(), gang.held_gpu_milli()),
                    false => (each_milli.clone().sum(), each_milli.max().unwrap_or(0)),
                };
                let taken = reclaimed.entry(gang.terms.team).or_default();
                *taken = (taken.0 + sum, taken.1.max(largest));
            }
        }
        reclaimed.into_iter().all(|(team, (sum, largest))| {
            let account = &state.teams()[team];
            account.team.quota_gpu_milli.is_some_and(|quota| account.gpu_milli - (sum - largest) > quota)
        })
    }
}

/// Whether a gang might have anyone to evict, by a glance at the priorities.
pub(super) fn has_any_victim(state: &ClusterState, id: GangId) -> bool {
    let GangTerms { team, priority, .. } = state.gang(id).terms;
    state.lowest_preemptible_priority().is_some_and(|lowest| {
        lowest < priority
            || lowest == priority && state.rules.preempt_equal
            || quota::borrows(state, team, 0) == Some(false)
    })
}

/// The work that a running gang has left, if that is known.
pub(super) fn running_rank(state: &ClusterState, gang: &Gang) -> Option<u64> {
    gang.status.work_ms.map(|_| gang.work_rank(gang.held_gpu_milli(), state.now_ms))
}
