//! Hands the next few units to the swarm, with a picture of when each GPU frees.

use super::Scheduler;
use super::queue::Key;
use super::unit::{NEVER_MS, time_for};
use crate::Result;
use crate::engine::fleet::members;
use crate::engine::rules::Choice;
use crate::model::WHOLE_GPU_MILLI;
use crate::swarm::sequence::{
    self, Gpu, MOST_GPUS, MOST_GPUS_PER_NODE, MOST_JOBS, MOST_NODES, MOST_WORKERS, Window, WindowJob,
};

/// The units behind the head that are looked at to fill a window.
const MOST_LOOKED_AT: usize = 4 * MOST_JOBS;

/// GPUs that free later than this many times the window's own demand cannot matter to it.
const GPUS_PER_GPU_ASKED: usize = 4;

impl Scheduler<'_> {
    /// A better order for a team's next units of one priority, and the key of the last of them.
    pub(super) fn search_window(&mut self, team: usize, head: Key) -> Result<Option<(Key, Vec<usize>)>> {
        let Some(effort) = self.effort else { return Ok(None) };
        let peers = self.queue.from(team, head).take_while(|key| key.is_peer_of(&head));
        let mut keys: Vec<Key> = peers.take(MOST_LOOKED_AT).copied().collect();
        let chosen: Vec<usize> =
            (0..keys.len()).filter(|&at| self.suits_the_kernel(keys[at].unit)).take(MOST_JOBS).collect();
        let units: Vec<usize> = chosen.iter().map(|&at| keys[at].unit).collect();
        let Some(nodes) = self.contested_nodes(&units) else { return Ok(None) };
        let window = self.window(&units, nodes);
        let Some(order) = sequence::search(&window, effort)? else { return Ok(None) };
        keys.truncate(chosen[chosen.len() - 1] + 1);
        let mut turns: Vec<usize> = keys.iter().map(|key| key.unit).collect();
        chosen.iter().zip(order).for_each(|(&at, job)| turns[at] = units[job]);
        Ok(Some((keys[keys.len() - 1], turns)))
    }

    /// The others keep their turns.
    fn suits_the_kernel(&self, id: usize) -> bool {
        let unit = &self.units[id];
        let count = self.floor.shapes.get(unit.members[0].shape).demand.count as usize;
        let is_plain = unit.members.len() == 1 && unit.terms.require_same.is_none() && unit.lacking() <= MOST_WORKERS;
        is_plain
            && unit.work_ms.is_some()
            && (1..=MOST_GPUS_PER_NODE).contains(&count)
            && self.is_admitted(id, unit.lacking())
    }

    /// The nodes that these units could start on now, if the order could change who starts or at what speed.
    fn contested_nodes(&mut self, units: &[usize]) -> Option<Vec<usize>> {
        if units.len() < 2 || self.floor.free_milli == 0 {
            return None;
        }
        let find = |scheduler: &mut Self, id: usize| scheduler.find(id, scheduler.units[id].lacking());
        let alone: Vec<(usize, Vec<Choice>)> = units.iter().filter_map(|&id| Some((id, find(self, id)?))).collect();
        // Among jobs that ask for the same, the shortest first is already the best order.
        let ask = |id: usize| (self.units[id].members[0].shape, self.units[id].lacking());
        let are_alike = alone.windows(2).all(|pair| ask(pair[0].0) == ask(pair[1].0));
        let only_time_counts =
            !self.floor.speeds_differ() && units.iter().all(|&id| self.units[id].terms.deadline_ms.is_none());
        if alone.len() < 2 || are_alike && only_time_counts {
            return None;
        }
        let (mut booked, mut all_fit) = (Vec::new(), true);
        for &(id, _) in &alone {
            let (shape, places) = (self.units[id].members[0].shape, find(self, id));
            all_fit &= places.is_some();
            for place in places.into_iter().flatten() {
                self.floor.take(shape, place);
                booked.push((shape, place));
            }
        }
        booked.iter().for_each(|&(shape, place)| self.floor.give_back(shape, place));
        let places = booked.iter().map(|booking| &booking.1).chain(alone.iter().flat_map(|unit| &unit.1));
        let nodes: std::collections::BTreeSet<usize> = places.map(|place| place.node).collect();
        (!all_fit || self.floor.speeds_differ()).then(|| nodes.into_iter().collect())
    }

    /// The picture, on these nodes and those that free soonest.
    fn window(&self, units: &[usize], first_nodes: Vec<usize>) -> Window {
        let fleet = self.fleet();
        let soonest = self.running.iter().flat_map(|end| &self.units[end.1].seats).map(|seat| seat.place.node);
        let asked =
            |&id: &usize| self.units[id].gpu_milli(self.units[id].lacking()).div_ceil(WHOLE_GPU_MILLI.into()) as usize;
        let enough_gpus =
            (first_nodes.len() * MOST_GPUS_PER_NODE).max(GPUS_PER_GPU_ASKED * units.iter().map(asked).sum::<usize>());
        let (mut nodes, mut gpus) = (Vec::new(), 0);
        for node in first_nodes.into_iter().chain(soonest).filter(|&node| self.room().is_open(node)) {
            if !nodes.contains(&node) {
                gpus += fleet.cards_of(node).len().min(MOST_GPUS_PER_NODE);
                if nodes.len() == MOST_NODES || gpus > MOST_GPUS.min(enough_gpus) {
                    break;
                }
                nodes.push(node);
            }
        }
        let timelines: Vec<Vec<Gpu>> = nodes.iter().map(|&node| self.timeline(node)).collect();
        let job = |&id: &usize| {
            let unit = &self.units[id];
            let (member, demand) = (&unit.members[0], self.floor.shapes.get(unit.members[0].shape).demand);
            WindowJob {
                gpus: demand.count,
                share_milli: if demand.count > 1 { WHOLE_GPU_MILLI } else { (member.amounts[0] as u32).max(1) },
                workers: unit.lacking() as u32,
                deadline_ms: unit.terms.deadline_ms.map(|deadline_ms| deadline_ms - self.now_ms),
                on_nodes: nodes.iter().zip(&timelines).map(|(&node, gpus)| self.terms_on(id, node, gpus)).collect(),
            }
        };
        Window {
            jobs: units.iter().map(job).collect(),
            nodes: timelines,
            fragmentation_weight_ms: self.rules.fragmentation_weight_ms,
        }
    }

    /// A node's open GPUs, the soonest to free first.
    fn timeline(&self, node: usize) -> Vec<Gpu> {
        let (fleet, slots) = (self.fleet(), self.room().slots_of(self.fleet(), node));
        let mut gpus: Vec<Gpu> = slots.iter().map(|slot| Gpu { free_in_ms: 0, level: slot.level.into() }).collect();
        for unit in self.tenants[node].iter().map(|&id| &self.units[id]) {
            let free_in_ms = if unit.end_ms() == NEVER_MS { NEVER_MS } else { (unit.end_ms() - self.now_ms).max(1) };
            for gpu in
                unit.seats.iter().filter(|seat| seat.place.node == node).flat_map(|seat| members(seat.place.gpus))
            {
                gpus[gpu].free_in_ms = gpus[gpu].free_in_ms.max(free_in_ms);
            }
        }
        let mut open: Vec<Gpu> =
            gpus.into_iter().zip(fleet.cards_of(node)).filter(|(_, card)| !card.cordoned).map(|(gpu, _)| gpu).collect();
        open.sort_by_key(|gpu| (gpu.free_in_ms, std::cmp::Reverse(gpu.level)));
        open.truncate(MOST_GPUS_PER_NODE);
        open
    }

    /// The unit's run time on a node, and how long its CPU, memory and any reservation keep it waiting there.
    fn terms_on(&self, id: usize, node: usize, gpus: &[Gpu]) -> Option<(i64, i64)> {
        let (fleet, unit) = (self.fleet(), &self.units[id]);
        let (shape, spec) = (self.floor.shapes.get(unit.members[0].shape), fleet.nodes[node]);
        let accepted = fleet.cards_of(node).iter().filter(|card| shape.demand.accepts(card));
        let is_large_enough = accepted.clone().count().min(gpus.len()) >= shape.demand.count as usize
            && (shape.cpu_milli as u32 <= spec.cpu_milli && shape.memory_mib as u32 <= spec.memory_mib);
        if !is_large_enough || !fleet.carries(node, &shape.demand.labels) {
            return None;
        }
        let run_ms = time_for(unit.work_ms?, accepted.map(|card| self.floor.model_speed(card.model)).min()?);
        let reserved_in_ms = self
            .reservation
            .as_ref()
            .filter(|_| self.is_reserved_against(id, node))
            .map(|held| held.start_ms.saturating_sub(self.now_ms));
        let is_open_now = self.room().hosts(fleet, node, shape) && reserved_in_ms.is_none_or(|in_ms| run_ms <= in_ms);
        let next_free_ms = gpus.iter().map(|gpu| gpu.free_in_ms).find(|&in_ms| in_ms > 0).unwrap_or(1);
        Some((run_ms, if is_open_now { 0 } else { next_free_ms }))
    }
}
