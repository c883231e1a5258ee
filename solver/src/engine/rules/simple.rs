//! The baselines that look only at amounts.

use super::{Offer, Rule};
use crate::engine::fleet::{Fleet, GpuSet};
use crate::engine::room::{Room, Slot};
use crate::engine::shapes::Shape;
use crate::model::WHOLE_GPU_MILLI;
use crate::model::limits::MAX_GPUS_PER_NODE;

/// The GPUs with room that rank lowest, and the levels that they lose in all.
pub(crate) fn lowest_gpus(
    fleet: &Fleet,
    room: &Room,
    node: usize,
    shape: Shape,
    rank: impl Fn(usize, Slot) -> i32,
) -> Option<(GpuSet, i32)> {
    let options = room.options(fleet, node, shape.demand);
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

/// The first node with room, and its first GPUs.
pub(crate) struct FirstFit;

impl Rule for FirstFit {
    const FIRST_NODE_WINS: bool = true;

    fn offer(&self, fleet: &Fleet, room: &Room, node: usize, shape: Shape) -> Option<Offer> {
        lowest_gpus(fleet, room, node, shape, |_, _| 0).map(|(gpus, _)| Offer { cost: 0, gpus })
    }
}

/// Best-fit as the FGD paper runs it: the least CPU and GPU left over, each as a part of the largest node's,
/// in whole percent. Then the fullest GPU with room.
pub(crate) struct BestFit {
    most_cpu_milli: i64,
    most_gpu_milli: i64,
}

impl BestFit {
    pub fn new(fleet: &Fleet) -> Self {
        let cpu_milli = fleet.nodes.iter().map(|node| i64::from(node.cpu_milli)).max();
        let gpus = fleet.nodes.iter().map(|node| node.devices.len() as i64).max();
        Self {
            most_cpu_milli: cpu_milli.unwrap_or(0).max(1),
            most_gpu_milli: gpus.unwrap_or(0).max(1) * i64::from(WHOLE_GPU_MILLI),
        }
    }
}

impl Rule for BestFit {
    fn offer(&self, fleet: &Fleet, room: &Room, node: usize, shape: Shape) -> Option<Offer> {
        let (gpus, lost) = lowest_gpus(fleet, room, node, shape, |_, slot| slot.level.into())?;
        let cpu = i64::from(room.cpu_milli[node] - shape.cpu_milli);
        let gpu = i64::from(room.summary(fleet, node).total_milli - lost);
        let whole = 2 * self.most_cpu_milli * self.most_gpu_milli;
        let score = 100 * (whole - cpu * self.most_gpu_milli - gpu * self.most_cpu_milli) / whole;
        Some(Offer { cost: -score as i32, gpus })
    }
}

/// The node that keeps the largest part of its resources free, and its emptiest GPUs.
pub(crate) struct Spread;

impl Rule for Spread {
    fn offer(&self, fleet: &Fleet, room: &Room, node: usize, shape: Shape) -> Option<Offer> {
        let (gpus, lost) = lowest_gpus(fleet, room, node, shape, |_, slot| -i32::from(slot.level))?;
        let spec = fleet.nodes[node];
        let resources = [
            (room.cpu_milli[node] - shape.cpu_milli, spec.cpu_milli),
            (room.memory_mib[node] - shape.memory_mib, spec.memory_mib),
            (room.summary(fleet, node).total_milli - lost, spec.devices.len() as u32 * WHOLE_GPU_MILLI),
        ];
        let parts = resources.iter().filter_map(|&(left, all)| (i64::from(left) << 16).checked_div(all.into()));
        let (sum, count) = parts.fold((0, 0), |(sum, count), part| (sum + part, count + 1));
        Some(Offer { cost: -(sum / count.max(1)) as i32, gpus })
    }
}
