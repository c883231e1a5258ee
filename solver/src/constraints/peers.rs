//! `max_per`, pod affinity and anti-affinity, topology spread and host ports. Their test is
//! [`Probe::objection`](crate::state::peers::Probe::objection).

use crate::model::{PeerTest, Reason, ReasonCode};
use crate::state::cluster::ClusterState;
use crate::state::peers::Objection;

/// The rule that keeps a worker off a node that has room for it, if one does.
pub(crate) fn refusal(state: &ClusterState, shape: u32, node: usize, permanent: bool) -> Option<Reason> {
    let (peers, rules) = state.rules_of(shape)?;
    let Objection { spacing, test, is_anothers } = peers.probe(&state.fleet, rules).objection(node)?;
    let (group, domain) = (&spacing.group, spacing.key.as_deref().unwrap_or("node"));
    let whose = if is_anothers { "a running job's" } else { "its" };
    let (code, rule) = match test {
        PeerTest::AtMost { code: code @ ReasonCode::HostPort, .. } => {
            (code, format!("it needs {group}, which is taken"))
        }
        PeerTest::AtMost { code: code @ ReasonCode::AntiAffinity, .. } => {
            (code, format!("{whose} anti-affinity to {group} keeps it out of each {domain}"))
        }
        PeerTest::AtMost { workers, code } => (
            code,
            format!("{whose} max_per allows {workers} of the workers of {group} in each {domain}, and that is reached"),
        ),
        PeerTest::Beside => {
            (ReasonCode::Affinity, format!("it must share a {domain} with {group}, and none of those runs"))
        }
        PeerTest::Spread { max_skew, .. } => (
            ReasonCode::Spread,
            format!("it must spread {group} over {domain} with a skew of {max_skew} at most, and cannot"),
        ),
    };
    let (name, even) = (&state.fleet.node(node).name, if permanent { "even on the idle cluster, " } else { "" });
    let message = format!("{even}{rule} wherever there is room, as on {name}");
    Some(Reason { nearest_node: Some(name.clone()), ..Reason::new(code, permanent, message) })
}
