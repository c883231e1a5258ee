//! A team's limit, which it never exceeds, and its quota, beyond which it only borrows.

use crate::base::text::decimal;
use crate::model::{Reason, ReasonCode, quoted};
use crate::state::cluster::ClusterState;
use crate::state::gang::{GangId, TeamId};
use crate::state::request::Request;
use crate::state::teams::Account;

/// The bound that keeps a team from taking more: its name, its amount, and what already counts against it.
pub(crate) struct Ceiling {
    name: &'static str,
    gpu_milli: u64,
    held_milli: u64,
}

/// What stops these workers being added, if anything does.
pub(crate) fn ceiling(state: &ClusterState, request: &Request) -> Option<Ceiling> {
    let (terms, need_milli) = (&state.gang(request.gang).terms, request.gpu_milli);
    let account = &state.teams()[terms.team];
    let quota = account.team.quota_gpu_milli.filter(|_| !terms.preemptible);
    [("limit", account.team.limit_gpu_milli, account.gpu_milli), ("quota", quota, account.pinned_gpu_milli)]
        .into_iter()
        .filter_map(|(name, most, held_milli)| Some(Ceiling { name, gpu_milli: most?, held_milli }))
        .filter(|ceiling| need_milli > 0 && ceiling.held_milli + need_milli > ceiling.gpu_milli)
        // One that the request alone exceeds says more.
        .min_by_key(|ceiling| ceiling.gpu_milli >= need_milli)
}

/// Whether the workers would be admitted if every job of their team that may be evicted were.
pub(crate) fn admits_after_evictions(state: &ClusterState, request: &Request) -> bool {
    let terms = &state.gang(request.gang).terms;
    let Account { team, pinned_gpu_milli, .. } = &state.teams()[terms.team];
    let mut bounds = team.limit_gpu_milli.into_iter().chain(team.quota_gpu_milli.filter(|_| !terms.preemptible));
    request.gpu_milli == 0 || bounds.all(|most| pinned_gpu_milli + request.gpu_milli <= most)
}

/// How far a team would be past its limit with these GPUs added.
pub(crate) fn excess_milli(state: &ClusterState, team: TeamId, gpu_milli: u64) -> u64 {
    let account = &state.teams()[team];
    account.team.limit_gpu_milli.map_or(0, |limit| (account.gpu_milli + gpu_milli).saturating_sub(limit))
}

/// Whether it would be past its quota; `None` with no quota.
pub(crate) fn borrows(state: &ClusterState, team: TeamId, gpu_milli: u64) -> Option<bool> {
    let account = &state.teams()[team];
    account.team.quota_gpu_milli.map(|quota| account.gpu_milli + gpu_milli > quota)
}

/// Whether a gang would take its team past its quota by starting.
pub(crate) fn would_borrow(state: &ClusterState, id: GangId) -> bool {
    let gang = state.gang(id);
    borrows(state, gang.terms.team, gang.lacking_gpu_milli()) == Some(true)
}

pub(super) fn refusal(state: &ClusterState, request: &Request) -> Option<Reason> {
    let ceiling @ Ceiling { name, .. } = ceiling(state, request)?;
    let team = quoted(&state.teams()[state.gang(request.gang).terms.team].team.name);
    let [need, most, held] = [request.gpu_milli, ceiling.gpu_milli, ceiling.held_milli].map(decimal);
    let note = if name == "quota" { ", and a job that cannot be evicted may not borrow" } else { "" };
    let message = format!("needs {need} GPUs; team {team} holds {held} of its {name} of {most}{note}");
    Some(Reason::new(ReasonCode::Quota, request.gpu_milli > ceiling.gpu_milli, message))
}
