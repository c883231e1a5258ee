//! A reservation bars what would delay its holder, and nothing else.
//!
//! It only ever keeps a gang from starting. So a wrong run time can delay the holder, and no more.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use crate::base::text::decimal;
use crate::base::time::NEVER_MS;
use crate::model::{Reason, ReasonCode, quoted};
use crate::state::capacity::NodeCapacity;
use crate::state::cluster::{ClusterState, Reservation};
use crate::state::gang::{Binding, GangId};
use crate::state::request::Request;
use crate::state::slot::Slot;
use crate::state::workers::lowest_gpus;

impl Reservation {
    /// Its workers on a node.
    pub fn on(&self, node: usize) -> &[(usize, u32)] {
        let from = |node: usize| self.workers.partition_point(|worker| worker.0 < node);
        &self.workers[from(node)..from(node + 1)]
    }

    pub fn nodes(&self) -> impl Iterator<Item = usize> {
        self.workers.chunk_by(|a, b| a.0 == b.0).map(|run| run[0].0)
    }

    /// Whether another gang, with this end, could still be there when the holder should start.
    fn overlaps(&self, id: GangId, end_ms: i64) -> bool {
        self.gang != id && (self.start_ms == NEVER_MS || end_ms > self.start_ms)
    }
}

/// Keeps these nodes from a time on, one for each worker, for a job that waits in another scheduler's queue.
pub(crate) fn add_standing(state: &mut ClusterState, id: GangId, nodes: impl Iterator<Item = usize>, start_ms: i64) {
    let mut workers = Vec::from_iter(nodes.map(|node| (node, state.gang(id).members[0].shape)));
    workers.sort_unstable();
    let tenants = workers.iter().flat_map(|worker| state.tenants(worker.0));
    let ends = tenants.map(|tenant| (tenant.gang, state.gang(tenant.gang).status.end_ms()));
    let awaits = BTreeSet::from_iter(ends.filter(|end| end.1 <= start_ms)).into_iter().collect();
    let held =
        Reservation { gang: id, start_ms, workers, awaits, has_alternatives: false, review_at: 0, is_standing: true };
    state.set_reservations(|all| all.push(Arc::new(held)));
}

/// Gives a gang the rights of a holder. The next cycle finds its nodes.
pub(crate) fn resume(state: &mut ClusterState, gang: GangId, start_ms: i64) {
    let (workers, awaits) = Default::default();
    let held =
        Reservation { gang, start_ms, workers, awaits, has_alternatives: false, review_at: 0, is_standing: false };
    state.set_reservations(|all| all.push(Arc::new(held)));
}

/// The reservations on a node that a gang with this end could delay.
pub(crate) fn at_risk(
    state: &ClusterState,
    node: usize,
    id: GangId,
    end_ms: i64,
) -> impl Iterator<Item = &Arc<Reservation>> {
    state.reservations().iter().filter(move |held| held.overlaps(id, end_ms) && !held.on(node).is_empty())
}

/// What a node will have to spare at a time, once the holders other than `id` that are due by then have started.
/// `None` if they would not fit.
pub(crate) fn spare_at(state: &mut ClusterState, node: usize, id: GangId, time_ms: i64) -> Option<NodeCapacity> {
    spare_for(state, node, id, time_ms, &[])
}

/// The same, and `None` too if a worker of one of these shapes may not run beside them.
fn spare_for(
    state: &mut ClusterState,
    node: usize,
    id: GangId,
    time_ms: i64,
    newcomers: &[u32],
) -> Option<NodeCapacity> {
    let due = Vec::from_iter(at_risk(state, node, id, NEVER_MS).filter(|held| held.start_ms <= time_ms));
    // Any job will have ended some day. A holder that cannot be told when counts only on those that it found there.
    let told_ms = due.iter().map(|held| held.start_ms).chain([time_ms]).filter(|&ms| ms != NEVER_MS).max();
    let is_gone = |tenant: &&Binding| {
        let is_awaited = |held: &&Arc<Reservation>| held.awaits.binary_search_by_key(&tenant.gang, |own| own.0).is_ok();
        Some(state.gang(tenant.gang).status.end_ms()) <= told_ms || time_ms == NEVER_MS && due.iter().any(is_awaited)
    };
    let gone = Vec::from_iter(state.tenants(node).iter().filter(is_gone).copied());
    let mut workers = Vec::from_iter(due.iter().flat_map(|held| held.on(node)).map(|worker| worker.1));
    workers.sort_by_key(|&shape| Reverse(state.shapes.get(shape).size()));
    let now = state.free().slots_of(&state.fleet, node).to_vec();
    state.what_if(node, &gone, |free, fleet, shapes| {
        for shape in workers.into_iter().map(|shape| shapes.get(shape)) {
            // The holders take the GPUs that are busy now, which leaves the most for others meanwhile.
            let rank = |gpu: usize, then: Slot| i32::from(now[gpu].level) << 10 | i32::from(then.level);
            let (gpus, _) = lowest_gpus(fleet, free, node, shape, rank).filter(|_| free.hosts(fleet, node, shape))?;
            free.take(fleet, node, shape, gpus);
        }
        let mut ruled = newcomers.chunk_by(u32::eq).filter_map(|run| free.rules_of(shapes.get(run[0]).demand));
        ruled.all(|(peers, rules)| peers.probe(fleet, rules).headroom(node) > 0).then(|| free.of_node(fleet, node))
    })
}

/// Whether a reservation's holder would still fit its nodes in time.
pub(crate) fn is_kept(state: &mut ClusterState, held: &Reservation) -> bool {
    held.nodes().all(|node| spare_at(state, node, GangId::MAX, held.start_ms).is_some())
}

/// Leaves the reserved nodes only what a request may hold over this time, within a transaction that will be rolled back.
pub(crate) fn restrict(state: &mut ClusterState, request: &Request, from_ms: i64, end_ms: i64) {
    let id = request.gang;
    let overlapping = state.reservations().iter().filter(|held| held.overlaps(id, end_ms));
    let mut starts =
        Vec::from_iter(overlapping.flat_map(|held| held.nodes().map(|node| (node, held.start_ms.max(from_ms)))));
    starts.sort_unstable();
    starts.dedup();
    starts
        .retain(|&(node, _)| request.shapes.chunk_by(u32::eq).any(|run| state.fits(node, state.shapes.plain(run[0]))));
    let spare = Vec::from_iter(
        starts.iter().map(|&(node, time_ms)| (node, spare_for(state, node, id, time_ms, &request.shapes))),
    );
    spare.into_iter().for_each(|(node, spare)| state.restrict(node, spare.as_ref()));
}

/// Closes the nodes that are reserved for others, within a transaction that will be rolled back.
pub(crate) fn close(state: &mut ClusterState, id: GangId) {
    let others = state.reservations().iter().filter(|held| held.gang != id);
    Vec::from_iter(others.flat_map(|held| held.nodes())).into_iter().for_each(|node| state.restrict(node, None));
}

/// `holder` names the job.
pub(crate) fn refusal(state: &ClusterState, held: &Reservation, holder: &str) -> Reason {
    let until = match held.start_ms {
        NEVER_MS if !state.queue().is_aged(state.gang(held.gang)) => "which goes first".into(),
        NEVER_MS => "which has run out of patience".into(),
        start_ms => {
            format!("due in {} s, and it would not end by then", decimal((start_ms - state.now_ms).max(0) as u64))
        }
    };
    Reason::new(
        ReasonCode::Reserved,
        false,
        format!("the room that it needs is reserved for {}, {until}", quoted(holder)),
    )
}
