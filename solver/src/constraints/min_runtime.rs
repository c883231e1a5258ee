//! A job that has just started is neither evicted nor moved.

use crate::state::cluster::ClusterState;
use crate::state::gang::GangId;

pub(crate) fn protects(state: &ClusterState, id: GangId) -> bool {
    state.gang(id).status.protected_until_ms > state.now_ms
}
