//! Countable things other than CPU, memory and GPUs. Their test is [`suits`](crate::state::capacity::FreeCapacity::suits).

use crate::model::{Job, Reason, ReasonCode};
use crate::state::cluster::ClusterState;

/// Of these nodes, which have all else, the one that comes nearest to what a worker needs. `permanent` means that the
/// state is idle.
pub(crate) fn refusal(
    state: &ClusterState,
    job: &Job,
    nodes: impl Iterator<Item = usize>,
    permanent: bool,
) -> Option<Reason> {
    let (fleet, free) = (&*state.fleet, state.free());
    let needs = Vec::from_iter(job.terms().resources.iter().map(|(name, &need)| (name, fleet.resource_id(name), need)));
    let worst_on = |node: usize| {
        let lacking = needs
            .iter()
            .map(|&(name, id, need)| (name, free.resource(fleet, node, id), need))
            .filter(|own| own.1 < own.2);
        lacking
            .map(|(name, has, need)| {
                ((u128::from(need - has) << 32) / u128::from(need), fleet.input_index[node], name, has, need)
            })
            .max()
    };
    let (_, node, name, has, need) = nodes.filter_map(worst_on).min()?;
    let (nearest, has, need) = (&fleet.problem().nodes()[node].name, amount(has), amount(need));
    let message = match permanent {
        true => format!(
            "the nodes that could take it have too little {name}; the nearest, {nearest}, has {has} (needs {need})"
        ),
        false => {
            format!("no node with room has enough {name} now; the nearest, {nearest}, has {has} free (needs {need})")
        }
    };
    let reason =
        Reason { nearest_node: Some(nearest.clone()), ..Reason::new(ReasonCode::Resource, permanent, message) };
    // A node's limit on pods has had this code from the first release.
    let is_pod_limit = name == "pods" && job.terms().imported.is_some();
    Some(if is_pod_limit { Reason { code: ReasonCode::Selector, rule: "pod_limit", ..reason } } else { reason })
}

/// Bytes are best read with their unit.
fn amount(count: u64) -> String {
    let unit =
        [("Ti", 40), ("Gi", 30), ("Mi", 20)].into_iter().find(|unit| count > 0 && count.trailing_zeros() >= unit.1);
    unit.map_or_else(|| count.to_string(), |(name, shift)| format!("{}{name}", count >> shift))
}
