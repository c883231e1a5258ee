//! Tells the room when each node's jobs are expected to end, for the costs that ask.

use super::Scheduler;
use crate::engine::fleet::members;
use crate::engine::lifetime::ExpectedEnds;

impl Scheduler<'_> {
    pub(super) fn track_ends(&mut self, is_on: bool) {
        self.floor.engine.room.ends = is_on.then(|| ExpectedEnds::new(self.fleet()));
        self.retimed_nodes = if is_on { (0..self.fleet().len()).collect() } else { Vec::new() };
    }

    /// Notes that the unit's expected end has changed.
    pub(super) fn note_end(&mut self, id: usize) {
        if self.room().ends.is_some() {
            self.retimed_nodes.extend(self.units[id].seats.iter().map(|seat| seat.place.node));
        }
    }

    pub(super) fn refresh_ends(&mut self) {
        let fleet = self.fleet();
        let Some(ends) = &mut self.floor.engine.room.ends else { return };
        ends.now_ms = self.now_ms;
        for node in self.retimed_nodes.drain(..) {
            let gpus_ms = &mut ends.gpus_ms[fleet.gpu_range(node)];
            gpus_ms.fill(i64::MIN);
            ends.nodes_ms[node] = i64::MIN;
            for unit in self.tenants[node].iter().map(|&id| &self.units[id]) {
                ends.nodes_ms[node] = ends.nodes_ms[node].max(unit.end_ms());
                let seats = unit.seats.iter().filter(|seat| seat.place.node == node);
                seats
                    .flat_map(|seat| members(seat.place.gpus))
                    .for_each(|gpu| gpus_ms[gpu] = gpus_ms[gpu].max(unit.end_ms()));
            }
        }
    }
}
