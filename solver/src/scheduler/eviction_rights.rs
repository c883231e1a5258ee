//! Whom a gang may evict.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

use smallvec::SmallVec;

use crate::base::bits::members;
use crate::constraints::{cooldown, min_runtime, model_quota, quota};
use crate::model::PeerTest;
use crate::state::cluster::ClusterState;
use crate::state::gang::{Binding, Gang, GangId, GangTerms, TeamId};
use crate::state::request::Request;

/// A gang that only fragmentation blocks waits this long for a gap before it evicts smaller equals.
const COMPACT_AFTER_MS: i64 = 4 * 3_600_000;

/// Within one priority, a victim has this many times the work left, so that two jobs never take turns.
const WORK_MARGIN: u64 = 2;
/// Two predictions are each often wrong by a factor of two, and an eviction on a wrong one only loses work.
const PREDICTED_WORK_MARGIN: u64 = 4 * WORK_MARGIN;

/// What a quota is of: one model, or with none all GPUs.
type Dimension = Option<u32>;

/// For each team of a lineage, whether it would be past its quota, if it has one.
type Borrowing = SmallVec<[Option<bool>; 2]>;

/// Why a victim may go.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Ground {
    Rank,
    Reclaim(Dimension),
    FairShare,
}

/// A gang's standing against those that run, fixed before any of them leaves.
pub(super) struct Rights {
    pub gang: GangId,
    pub team: TeamId,
    pub priority: i32,
    gpu_milli: u64,
    /// What its team holds, and then each team that it is part of.
    held_milli: SmallVec<[u64; 2]>,
    /// For each dimension, whether the gang would take each of those past its quota.
    borrows: SmallVec<[(Dimension, Borrowing); 1]>,
    /// By team, under `preempt_fair`.
    fair_shares_milli: Option<Rc<[u64]>>,
    /// The groups that it must run beside.
    partners: Vec<Arc<str>>,
    work_rank: u64,
    work_margin: u64,
    is_aged: bool,
    /// The GPUs of one worker, if it has waited a while although the free GPUs add up to what it needs.
    compacts_below_milli: u64,
}

/// A team's quota in a dimension, and what it holds there.
fn quota_and_held(state: &ClusterState, team: TeamId, dimension: Dimension) -> Option<(u64, u64)> {
    let account = &state.teams()[team];
    match dimension {
        Some(model) => model_quota::quota_and_held(state, account, model),
        None => Some((account.pooled_quota_milli?, account.gpu_milli)),
    }
}

/// A branch of the tree borrows if none of its teams is within its quota; `None` if none has one.
fn branch_borrows(each: impl Iterator<Item = Option<bool>>) -> Option<bool> {
    each.flatten().reduce(|a, b| a && b)
}

/// What a worker counts for in a dimension.
fn worker_milli(state: &ClusterState, binding: &Binding, dimension: Dimension) -> u64 {
    let (cards, gpus) = (state.fleet.cards_of(binding.place.node), binding.place.gpus);
    let counted = members(gpus)
        .filter(|&gpu| dimension.is_none_or(|model| state.fleet.first_variant(cards[gpu].model) == model))
        .count() as u64;
    state.gang(binding.gang).gpu_milli([binding.worker]) * counted / u64::from(gpus.count_ones().max(1))
}

impl Rights {
    pub fn new(
        state: &ClusterState,
        request: &Request,
        fair_shares_milli: Option<Rc<[u64]>>,
        trusts_run_times: bool,
    ) -> Self {
        let (gang, gpu_milli) = (state.gang(request.gang), request.gpu_milli);
        let waited_ms = state.now_ms - gang.status.queued_ms;
        let compacts = waited_ms - gang.status.waited_ms >= COMPACT_AFTER_MS && state.free_milli() >= gpu_milli as i64;
        let lineage = &state.teams()[gang.terms.team].lineage;
        let borrows = |dimension: Dimension| {
            let each = lineage.iter().map(|&team| quota_and_held(state, team, dimension));
            (dimension, each.map(|own| own.map(|(quota, held)| held + gpu_milli > quota)).collect())
        };
        let models = BTreeSet::from_iter(model_quota::quota_models(state, request.gang));
        let rules =
            gang.members.iter().filter_map(|member| state.rules_of(member.shape)).flat_map(|own| &own.1.peer_rules);
        Self {
            gang: request.gang,
            team: gang.terms.team,
            priority: gang.terms.priority,
            gpu_milli,
            held_milli: lineage.iter().map(|&team| state.teams()[team].gpu_milli).collect(),
            borrows: [None].into_iter().chain(models.into_iter().map(Some)).map(borrows).collect(),
            fair_shares_milli,
            partners: rules
                .filter(|rule| rule.test == PeerTest::Beside)
                .map(|rule| rule.spacing.group.clone())
                .collect(),
            work_rank: gang.work_rank(gpu_milli, state.now_ms),
            work_margin: if trusts_run_times { WORK_MARGIN } else { PREDICTED_WORK_MARGIN },
            is_aged: waited_ms >= state.rules.patience_ms,
            compacts_below_milli: if compacts { gang.gpu_milli(request.workers.first().copied()) } else { 0 },
        }
    }

    pub fn may_evict(&self, state: &ClusterState, id: GangId) -> bool {
        let victim = state.gang(id);
        if id == self.gang || victim.status.is_new || !victim.terms.preemptible || victim.bindings.is_empty() {
            return false;
        }
        let mut groups =
            victim.members.iter().filter_map(|member| state.rules_of(member.shape)).flat_map(|own| &own.1.groups);
        self.ground(state, victim).is_some()
            && !min_runtime::protects(state, id)
            && (self.partners.is_empty() || !groups.any(|group| self.partners.contains(group)))
            && !victim.places().any(|place| cooldown::is_cooling(state, place.node))
    }

    /// Two teams are compared where their branches of the tree part.
    fn ground(&self, state: &ClusterState, victim: &Gang) -> Option<Ground> {
        if self.team == victim.terms.team {
            return self.outranks(state, victim).then_some(Ground::Rank);
        }
        let ([own, theirs], mut reclaim) = (state.teams().branches(self.team, victim.terms.team), None);
        for (dimension, borrows) in &self.borrows {
            if dimension.is_some()
                && victim.bindings.iter().all(|binding| worker_milli(state, binding, *dimension) == 0)
            {
                continue;
            }
            let is_over = |&team: &TeamId| quota_and_held(state, team, *dimension).map(|(quota, held)| held > quota);
            // A parent's own jobs have only what its children leave.
            let ours = if own.is_empty() { Some(true) } else { branch_borrows(borrows[..own.len()].iter().copied()) };
            let theirs = if theirs.is_empty() {
                borrows[own.len()].filter(|&over| over)
            } else {
                branch_borrows(theirs.iter().map(is_over))
            };
            match (ours, theirs) {
                (Some(false), Some(true)) => reclaim = reclaim.or(Some(Ground::Reclaim(*dimension))),
                // A borrower takes nothing that another team is sure of.
                (Some(true), Some(false)) => return None,
                _ => {}
            }
        }
        // Between teams, shares and not work settle equal priorities. Otherwise each could undo the other.
        let by_shares = self.fair_shares_milli.is_some() && self.priority == victim.terms.priority;
        let is_fair = || {
            self.priority >= victim.terms.priority
                && self.is_fair(state, victim.terms.team, 1)
                && victim.held_gpu_milli() > 0
        };
        let spares_share = || self.leaves_share(state, victim.terms.team, victim.held_gpu_milli().min(1));
        (!by_shares && self.outranks(state, victim) && spares_share())
            .then_some(Ground::Rank)
            .or(reclaim.filter(|_| !state.rules.evicts_by_priority_alone))
            .or_else(|| is_fair().then_some(Ground::FairShare))
    }

    /// Whether another team still has its share once it has lost so many GPUs. If not, it could evict in return.
    fn leaves_share(&self, state: &ClusterState, team: TeamId, lost_milli: u64) -> bool {
        let Some(shares) = self.fair_shares_milli.as_ref().filter(|_| lost_milli > 0) else { return true };
        let top = state.teams().branches(self.team, team)[1].last();
        top.is_none_or(|&top| state.teams()[top].gpu_milli.saturating_sub(lost_milli) >= shares[top.0 as usize])
    }

    /// Whether a team may lose so many GPUs to a team that is under its share. It keeps its own share, its quota, and as
    /// much for its weight as that team gets, so it can never evict in return.
    fn is_fair(&self, state: &ClusterState, team: TeamId, lost_milli: u64) -> bool {
        let (teams, [own, theirs]) = (state.teams(), state.teams().branches(self.team, team));
        let (Some(shares), Some(&ours), Some(&other)) = (&self.fair_shares_milli, own.last(), theirs.last()) else {
            return false;
        };
        let (held_milli, left_milli) =
            (self.held_milli[own.len() - 1], teams[other].gpu_milli.saturating_sub(lost_milli));
        let weighed = |gpu_milli: u64, by: TeamId| u128::from(gpu_milli) * u128::from(teams[by].team.weight_milli);
        let keeps_quota = |&team: &TeamId| {
            quota_and_held(state, team, None).is_none_or(|(quota, held)| held.saturating_sub(lost_milli) >= quota)
        };
        self.gpu_milli > 0
            && held_milli < shares[ours.0 as usize]
            && self.leaves_share(state, team, lost_milli)
            && weighed(held_milli + self.gpu_milli, other) <= weighed(left_milli, ours)
            && theirs.iter().all(keeps_quota)
    }

    fn outranks(&self, state: &ClusterState, victim: &Gang) -> bool {
        if self.priority != victim.terms.priority || !state.rules.preempt_equal {
            return self.priority > victim.terms.priority;
        }
        // Where only fragmentation blocks a gang, smaller ones can make way and start again in the gaps.
        victim.status.waited_ms < state.rules.patience_ms
            && (victim.held_gpu_milli() < self.compacts_below_milli
                || self.is_aged
                || running_rank(state, victim).is_some_and(|theirs| theirs / self.work_margin > self.work_rank))
    }

    /// Judges the victims together. What is only borrowed can be taken back as far as the quota: each team is still
    /// past it before its largest victim goes. A gang's workers are adjacent.
    pub fn may_evict_together(&self, state: &ClusterState, victims: &[Binding]) -> bool {
        if self.fair_shares_milli.is_none() && self.borrows.iter().all(|own| !own.1.contains(&Some(false))) {
            return true;
        }
        // By ground and team, the GPUs lost and those of the largest victim.
        let mut losses: BTreeMap<(Ground, TeamId), (u64, u64)> = BTreeMap::new();
        let mut grounds = BTreeSet::new();
        for own in victims.chunk_by(|a, b| a.gang == b.gang) {
            let gang = state.gang(own[0].gang);
            let Some(ground) = self.ground(state, gang) else { return false };
            grounds.insert((ground, gang.terms.team));
            // Whatever its ground, a loss counts against the team's share.
            let reclaimed = if let Ground::Reclaim(dimension) = ground { Some((ground, dimension)) } else { None };
            for (ground, dimension) in reclaimed.into_iter().chain([(Ground::FairShare, None)]) {
                let goes_whole = gang.bindings.len() - own.len() < gang.min_workers;
                let each_milli = (if goes_whole { &gang.bindings } else { own })
                    .iter()
                    .map(|own| worker_milli(state, own, dimension));
                let sum: u64 = each_milli.clone().sum();
                let largest = if goes_whole { sum } else { each_milli.max().unwrap_or(0) };
                for &team in state.teams().branches(self.team, gang.terms.team)[1] {
                    let loss = losses.entry((ground, team)).or_default();
                    *loss = (loss.0 + sum, loss.1.max(largest));
                }
            }
        }
        let is_fair = |(ground, team): (Ground, TeamId)| {
            let top = state.teams().branches(self.team, team)[1].last();
            let lost_milli = top.map_or(0, |&top| losses[&(Ground::FairShare, top)].0);
            match ground {
                Ground::FairShare => self.is_fair(state, team, lost_milli),
                Ground::Rank => self.leaves_share(state, team, lost_milli),
                Ground::Reclaim(_) => true,
            }
        };
        grounds.into_iter().all(is_fair)
            && losses.iter().all(|(&(ground, team), &(sum, largest))| match ground {
                Ground::Reclaim(of) => {
                    quota_and_held(state, team, of).is_none_or(|(quota, held)| held - (sum - largest) > quota)
                }
                _ => true,
            })
    }
}

/// Whether a gang might have anyone to evict, by a glance at the priorities.
pub(super) fn has_any_victim(state: &ClusterState, id: GangId) -> bool {
    let GangTerms { team, priority, may_evict, .. } = state.gang(id).terms;
    state.lowest_preemptible_priority().filter(|_| may_evict).is_some_and(|lowest| {
        lowest < priority
            || lowest == priority && (state.rules.preempt_equal || state.rules.preempt_fair)
            || state.teams().lineage(team).any(|account| quota::borrows(account, 0) == Some(false))
            || model_quota::quota_models(state, id).next().is_some()
    })
}

/// The work that a running gang has left, if that is known.
pub(super) fn running_rank(state: &ClusterState, gang: &Gang) -> Option<u64> {
    gang.status.work_ms.map(|_| gang.work_rank(gang.held_gpu_milli(), state.now_ms))
}
