//! Keeps a job of several GPUs on GPUs that are linked, where some node has them free.

use crate::state::capacity::FreeCapacity;
use crate::state::fleet::{Choice, Fleet, GpuSet};
use crate::state::shapes::Shape;

/// The most nodes to look at, from the chosen one on.
const MAX_NODES: usize = 2048;

/// Linked GPUs on the chosen node or else on the next that has them; `None` if the choice should stand.
pub(super) fn linked(fleet: &Fleet, free: &FreeCapacity, shape: Shape, choice: Choice) -> Option<Choice> {
    if !(2..=fleet.most_linked).contains(&(shape.demand.count as usize)) {
        return None;
    }
    let nodes = (choice.node..fleet.len()).chain(0..choice.node).take(MAX_NODES);
    let mut hosts = nodes.filter(|&node| free.hosts(fleet, node, shape));
    hosts.find_map(|node| Some(Choice { node, gpus: linked_on(fleet, free, node, shape)? }))
}

/// The fullest GPUs of the linked group that has just enough.
fn linked_on(fleet: &Fleet, free: &FreeCapacity, node: usize, shape: Shape) -> Option<GpuSet> {
    let (cards, count) = (fleet.cards_of(node), shape.demand.count as usize);
    let options = free.options(fleet, node, shape.demand);
    let mut gpus: Vec<_> = options.filter_map(|(gpu, slot, _)| Some((cards[gpu].link?, slot.level, gpu))).collect();
    gpus.sort_unstable();
    let group =
        gpus.chunk_by(|a, b| a.0 == b.0).filter(|group| group.len() >= count).min_by_key(|group| group.len())?;
    Some(group[..count].iter().fold(0, |set, gpu| set | 1 << gpu.2))
}
