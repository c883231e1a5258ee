//! A team's quota and limit for one GPU model. Their test is [`Peers::broken_bound`](crate::state::peers::Peers).

use crate::base::text::decimal;
use crate::model::{Reason, ReasonCode, quoted};
use crate::state::cluster::ClusterState;
use crate::state::gang::GangId;
use crate::state::teams::Account;
use crate::state::worker_rules::ModelBound;

/// A team's quota of a model, and what it holds of that.
pub(crate) fn quota_and_held(state: &ClusterState, account: &Account, model: u32) -> Option<(u64, u64)> {
    let quota_milli = account.team.quota_of(Some(&state.fleet.models[model as usize]))?;
    let held = state.free().peers.as_ref().zip(account.position).map(|(peers, team)| peers.model_milli(team, model)[0]);
    Some((quota_milli, held.unwrap_or(0)))
}

/// The models that a gang accepts, and of which its team or one above has a quota.
pub(crate) fn quota_models(state: &ClusterState, id: GangId) -> impl Iterator<Item = u32> {
    let shapes =
        state.gang(id).members.iter().filter(|_| state.teams().tree.has_model_bounds).map(|member| member.shape);
    shapes.flat_map(|shape| {
        let models = state.shapes.get(shape).demand.models.as_ref();
        let bounds = state.rules_of(shape).into_iter().flat_map(|(_, rules)| &rules.model_bounds);
        let is_accepted =
            move |bound: &ModelBound| models.is_none_or(|models| models.iter().any(|&model| bound.covers(model)));
        bounds.filter(move |bound| bound.quota_milli.is_some() && is_accepted(bound)).map(|bound| bound.model)
    })
}

/// Whether a gang has such models, and would take its team past the quota of each.
pub(crate) fn would_borrow(state: &ClusterState, id: GangId) -> bool {
    let gang = state.gang(id);
    let is_used_up = |model: u32| {
        let nearest = state.teams().lineage(gang.terms.team).find_map(|account| quota_and_held(state, account, model));
        nearest.is_some_and(|(quota, held)| held + gang.lacking_gpu_milli() > quota)
    };
    state.teams().tree.has_model_bounds && quota_models(state, id).map(is_used_up).reduce(|a, b| a && b) == Some(true)
}

/// The bound that keeps a worker off a node's GPUs, if one does.
pub(crate) fn refusal(state: &ClusterState, shape: u32, node: usize, permanent: bool) -> Option<Reason> {
    let ((peers, rules), demand) = (state.rules_of(shape)?, state.shapes.get(shape).demand);
    let mut cards = state.fleet.cards_of(node).iter().filter(|card| demand.accepts(card));
    let bound = cards.find_map(|card| peers.broken_bound(rules, card.model, demand.count, true))?;
    let ([all, _], need_milli) =
        (peers.model_milli(bound.team, bound.model), u64::from(demand.count * rules.each_milli));
    let (rule, name, most, note) = match bound.limit_milli.filter(|&limit| all + need_milli > limit) {
        Some(limit) => ("model_limit", "limit", limit, ""),
        None => ("model_quota", "quota", bound.quota_milli?, ", and a job that cannot be evicted may not borrow"),
    };
    let (team, model) = (quoted(&state.rules.teams[bound.team].name), &state.fleet.models[bound.model as usize]);
    let message = format!("it would take team {team} past its {name} of {} GPUs of model {model}{note}", decimal(most));
    Some(Reason { rule, ..Reason::new(ReasonCode::Quota, permanent, message) })
}
