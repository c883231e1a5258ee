//! How well a cluster is used.

use super::capacity::FreeCapacity;
use super::fleet::Fleet;
use super::shapes::Shape;
use crate::model::WHOLE_GPU_MILLI;

fn percent(fleet: &Fleet, milli: f64) -> f64 {
    100.0 * milli / (fleet.cards.len().max(1) as f64 * f64::from(WHOLE_GPU_MILLI))
}

pub(crate) fn allocated_percent(fleet: &Fleet, free: &FreeCapacity, free_milli: u64) -> f64 {
    let capacity_milli = fleet.cards.len() as u64 * u64::from(WHOLE_GPU_MILLI);
    percent(fleet, (capacity_milli - free.closed_milli - free_milli) as f64)
}

/// The open, free capacity that a GPU job drawn from the workload could not use. Beyond `most_pairs` of
/// shapes and nodes, the jobs are sampled evenly.
pub(crate) fn fragmentation_percent(
    fleet: &Fleet,
    free: &FreeCapacity,
    workload: &[(Shape, u64)],
    most_pairs: usize,
) -> f64 {
    let nodes: Vec<usize> = (0..fleet.len()).filter(|&node| free.summary(fleet, node).total_milli > 0).collect();
    let mut drawn: Vec<(Shape, u64)> = workload.iter().copied().filter(|(shape, _)| shape.demand.count > 0).collect();
    let most_shapes = (most_pairs / nodes.len().max(1)).max(4);
    if drawn.len() > most_shapes {
        let (step, mut passed) = (drawn.iter().map(|entry| entry.1).sum::<u64>() / most_shapes as u64, 0);
        drawn.retain_mut(|(_, jobs)| {
            let before = passed / step;
            passed += *jobs;
            *jobs = passed / step - before;
            *jobs > 0
        });
    }
    let usable_on = |node: usize, shape: Shape| {
        let options = free.options(fleet, node, shape.demand);
        let (gpus, milli) =
            options.fold((0, 0), |(gpus, milli), (_, slot, _)| (gpus + 1, milli + u64::from(slot.level)));
        if gpus >= shape.demand.count { milli } else { 0 }
    };
    let free_milli = free.free_milli();
    let (mut unusable, mut jobs) = (0.0, 0);
    for (shape, count) in drawn {
        let hosts = nodes.iter().filter(|&&node| free.hosts(fleet, node, shape));
        unusable += (free_milli - hosts.map(|&node| usable_on(node, shape)).sum::<u64>()) as f64 * count as f64;
        jobs += count;
    }
    percent(fleet, unusable / jobs.max(1) as f64)
}

pub(crate) fn overcommit_warnings(fleet: &Fleet, free: &FreeCapacity) -> Vec<String> {
    let mut nodes: Vec<_> = free.overcommitted.iter().collect();
    nodes.sort_unstable_by_key(|(node, _)| fleet.input_index[*node]);
    let warning = |(node, resource): &(usize, String)| {
        let name = &fleet.node(*node).name;
        format!("node {name:?} is overcommitted and takes no new jobs: its running jobs exceed its {resource}")
    };
    nodes.into_iter().map(warning).collect()
}
