//! Which of a node's GPUs a worker takes, and how many equal workers the node can take.

use super::capacity::FreeCapacity;
use super::fleet::{Card, Fleet, GpuSet};
use super::gpu_tenants::{GpuTenants, Group};
use super::shapes::{Demand, Shape};
use super::slot::Slot;
use crate::model::WHOLE_GPU_MILLI;
use crate::model::limits::MAX_GPUS_PER_NODE;

/// The GPUs with room that rank lowest, and the levels that they lose in all.
pub(crate) fn lowest_gpus(
    fleet: &Fleet,
    free: &FreeCapacity,
    node: usize,
    shape: Shape,
    rank: impl Fn(usize, Slot) -> i32,
) -> Option<(GpuSet, i32)> {
    let options = free.options(fleet, node, shape.demand);
    let mut ranks = options.map(|(gpu, slot, after)| (rank(gpu, slot), gpu as u8, slot.level - after.level));
    let add = |(set, lost): (GpuSet, i32), &(_, gpu, loss): &(i32, u8, u16)| (set | 1 << gpu, lost + i32::from(loss));
    match shape.demand.count as usize {
        0 => Some((0, 0)),
        1 => ranks.min().map(|lowest| add((0, 0), &lowest)),
        count => {
            let mut all = [(0, 0, 0); MAX_GPUS_PER_NODE];
            let found = all.iter_mut().zip(&mut ranks).map(|(place, ranked)| *place = ranked).count();
            all[..found].sort_unstable();
            Some(all[..found].get(..count)?.iter().fold((0, 0), add))
        }
    }
}

/// How many times the demand's part fits on one GPU.
fn parts_that_fit(card: &Card, slot: Slot, demand: &Demand) -> u32 {
    if !demand.accepts(card) {
        0
    } else if demand.takes_stated_memory() {
        let by_share = u32::from(slot.share_milli).checked_div(demand.share_milli).unwrap_or(u32::MAX);
        by_share.min(slot.memory_milli_mib / (WHOLE_GPU_MILLI * demand.memory_mib))
    } else {
        u32::from(slot.level).checked_div(demand.share_milli).unwrap_or(u32::MAX)
    }
}

/// The GPUs with room for the most. For workers that each share several GPUs, any other pick can fit fewer of them.
pub(crate) fn roomiest_gpus(fleet: &Fleet, free: &FreeCapacity, node: usize, shape: Shape) -> Option<GpuSet> {
    let cards = fleet.cards_of(node);
    let rank = |gpu: usize, slot: Slot| {
        let most = parts_that_fit(&cards[gpu], slot, shape.demand).min(i32::MAX as u32);
        let within_bounds = |gpu_tenants: &GpuTenants| {
            gpu_tenants.workers_that_fit(node, &gpu_tenants.groups_of(fleet, node)[gpu], shape.demand, most)
        };
        -(free.gpu_tenants.as_deref().map_or(most, within_bounds) as i32)
    };
    lowest_gpus(fleet, free, node, shape, rank).map(|(gpus, _)| gpus)
}

/// How many workers, up to `most`, a node can take by its amounts.
pub(crate) fn capacity(fleet: &Fleet, free: &FreeCapacity, node: usize, shape: Shape, most: u32) -> u32 {
    let demand = shape.demand;
    if !free.hosts(fleet, node, shape) {
        return 0;
    }
    let host = [(free.cpu_milli[node], shape.cpu_milli), (free.memory_mib[node], shape.memory_mib)];
    let others = demand.resources.iter().map(|&(id, need)| (free.resource(fleet, node, id), need));
    let times = host.into_iter().map(|(has, need)| (has as u64, need as u64)).chain(others);
    let most = times.filter_map(|(has, need)| has.checked_div(need)).fold(most.into(), u64::min) as u32;
    let gpus = fleet.cards_of(node).iter().zip(free.slots_of(fleet, node));
    most_served(gpus.map(|(card, &slot)| parts_that_fit(card, slot, demand)), demand.count, most)
}

/// How many workers, up to `most`, the node could take if it were idle and open.
pub(crate) fn idle_capacity(
    fleet: &Fleet,
    gpu_tenants: Option<&GpuTenants>,
    node: usize,
    shape: Shape,
    most: u32,
) -> u32 {
    let (spec, demand) = (fleet.node(node), shape.demand);
    if !fleet.carries(node, &demand.labels) {
        return 0;
    }
    let by = |capacity: u32, need: i32| capacity.checked_div(need as u32).unwrap_or(most);
    let most = most.min(by(spec.cpu_milli, shape.cpu_milli)).min(by(spec.memory_mib, shape.memory_mib));
    let together =
        gpu_tenants.map_or(most, |gpu_tenants| gpu_tenants.workers_that_fit(node, &Group::default(), demand, most));
    let parts = fleet.cards_of(node).iter().map(|card| parts_that_fit(card, Slot::idle(card), demand).min(together));
    most_served(parts, demand.count, most)
}

/// How many workers, up to `most`, get `count` GPUs each from GPUs with so many parts. None takes two of one GPU.
fn most_served(parts: impl Iterator<Item = u32> + Clone, count: u32, most: u32) -> u32 {
    let all_fit = |workers: u32| {
        parts.clone().map(|parts| u64::from(parts.min(workers))).sum::<u64>() >= u64::from(workers) * u64::from(count)
    };
    if most == 0 || !all_fit(1) {
        return 0;
    }
    let (mut low, mut high) = (1, most);
    while low < high {
        let middle = high - (high - low) / 2;
        (low, high) = if all_fit(middle) { (middle, high) } else { (low, middle - 1) };
    }
    low
}
