//! The baselines that look only at amounts.

use super::cost::{CostModel, Offer};
use crate::model::WHOLE_GPU_MILLI;
use crate::state::capacity::FreeCapacity;
use crate::state::fleet::Fleet;
use crate::state::shapes::Shape;
use crate::state::workers::lowest_gpus;

/// The first node with room, and its first GPUs.
pub(crate) struct FirstFit;

impl CostModel for FirstFit {
    const FIRST_NODE_WINS: bool = true;

    fn offer(&self, fleet: &Fleet, free: &FreeCapacity, node: usize, shape: Shape) -> Option<Offer> {
        lowest_gpus(fleet, free, node, shape, |_, _| 0).map(|(gpus, _)| Offer { cost: 0, gpus })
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
        let cpu_milli = fleet.nodes().map(|node| i64::from(node.cpu_milli)).max();
        let gpus = fleet.nodes().map(|node| node.devices.len() as i64).max();
        Self {
            most_cpu_milli: cpu_milli.unwrap_or(0).max(1),
            most_gpu_milli: gpus.unwrap_or(0).max(1) * i64::from(WHOLE_GPU_MILLI),
        }
    }
}

impl CostModel for BestFit {
    const GPU_COST: i64 = 10;

    fn offer(&self, fleet: &Fleet, free: &FreeCapacity, node: usize, shape: Shape) -> Option<Offer> {
        let (gpus, lost) = lowest_gpus(fleet, free, node, shape, |_, slot| slot.level.into())?;
        let cpu = i64::from(free.cpu_milli[node] - shape.cpu_milli);
        let gpu = i64::from(free.summary(fleet, node).total_milli - lost);
        let whole = 2 * self.most_cpu_milli * self.most_gpu_milli;
        let score = 100 * (whole - cpu * self.most_gpu_milli - gpu * self.most_cpu_milli) / whole;
        Some(Offer { cost: -score as i32, gpus })
    }
}

/// The node that keeps the largest part of its resources free, and its emptiest GPUs.
pub(crate) struct Spread;

impl CostModel for Spread {
    const GPU_COST: i64 = (1 << 16) / 10;

    fn offer(&self, fleet: &Fleet, free: &FreeCapacity, node: usize, shape: Shape) -> Option<Offer> {
        let (gpus, lost) = lowest_gpus(fleet, free, node, shape, |_, slot| -i32::from(slot.level))?;
        let spec = fleet.node(node);
        let resources = [
            (free.cpu_milli[node] - shape.cpu_milli, spec.cpu_milli),
            (free.memory_mib[node] - shape.memory_mib, spec.memory_mib),
            (free.summary(fleet, node).total_milli - lost, spec.devices.len() as u32 * WHOLE_GPU_MILLI),
        ];
        let parts = resources.iter().filter_map(|&(left, all)| (i64::from(left) << 16).checked_div(all.into()));
        let (sum, count) = parts.fold((0, 0), |(sum, count), part| (sum + part, count + 1));
        Some(Offer { cost: -(sum / count.max(1)) as i32, gpus })
    }
}
