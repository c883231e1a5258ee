//! How far one node is from taking a job.

use crate::model::limits::MAX_GPUS_PER_NODE;
use crate::model::{ReasonCode, WHOLE_GPU_MILLI};
use crate::state::capacity::FreeCapacity;
use crate::state::fleet::{Card, Fleet};
use crate::state::shapes::Shape;
use crate::state::slot::Slot;

/// What stands between a node and a job, from the least to the most.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Obstacle {
    /// Other jobs hold what it needs.
    Busy,
    /// The node, or a GPU that the job needs, is closed.
    Closed,
    /// The node would be too small even if idle.
    TooSmall,
    Model,
    Selector,
}

/// One resource that a node lacks, in the resource's own unit.
#[derive(Debug, Clone, Copy)]
pub(super) struct Shortfall {
    pub code: ReasonCode,
    pub need: u32,
    pub have: u32,
}

impl Shortfall {
    fn of(code: ReasonCode, need: u32, have: u32) -> Option<Self> {
        (have < need).then_some(Self { code, need, have })
    }

    /// The part of the need that is missing, in millionths, and never zero.
    pub fn missing_ppm(self) -> u64 {
        (u64::from(self.need - self.have) * 1_000_000).div_ceil(self.need.into())
    }
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Gap {
    pub obstacle: Obstacle,
    /// Of GPUs, CPU and memory: now if the node is busy, or when idle if it is too small.
    pub shortfalls: [Option<Shortfall>; 3],
}

impl Gap {
    pub fn new(fleet: &Fleet, free: &FreeCapacity, node: usize, shape: Shape) -> Self {
        let bare = |obstacle| Self { obstacle, shortfalls: [None; 3] };
        let (spec, cards) = (fleet.node(node), fleet.cards_of(node));
        if !fleet.carries(node, &shape.demand.labels) {
            return bare(Obstacle::Selector);
        }
        if shape.demand.models.is_some() && !cards.iter().any(|card| shape.demand.accepts_model(card)) {
            return bare(Obstacle::Model);
        }
        let when_idle =
            shortfalls(shape, spec.cpu_milli, spec.memory_mib, cards.iter().map(|card| (card, Slot::idle(card))));
        if when_idle.iter().any(Option::is_some) {
            return Self { obstacle: Obstacle::TooSmall, shortfalls: when_idle };
        }
        let usable = |card: &Card| !card.cordoned && shape.demand.accepts(card);
        if !free.is_open(node) || cards.iter().filter(|card| usable(card)).count() < shape.demand.count as usize {
            return bare(Obstacle::Closed);
        }
        let gpus = cards.iter().zip(free.slots_of(fleet, node).iter().copied()).filter(|(card, _)| usable(card));
        let now = shortfalls(shape, free.cpu_milli[node] as u32, free.memory_mib[node] as u32, gpus);
        Self { obstacle: Obstacle::Busy, shortfalls: now }
    }

    /// A floor on the distance of any node with the same GPUs, whatever else it has.
    pub fn least_distance_with_these_gpus(&self) -> (Obstacle, usize, u64) {
        match (self.obstacle, self.shortfalls[0]) {
            (Obstacle::Model, _) => self.distance(),
            (Obstacle::TooSmall, Some(gpus)) => (Obstacle::TooSmall, 1, gpus.missing_ppm()),
            _ => (Obstacle::Busy, 0, 0),
        }
    }

    /// Lower is nearer. Lacking one resource is always nearer than lacking two.
    pub fn distance(&self) -> (Obstacle, usize, u64) {
        let lacking = self.shortfalls.iter().flatten();
        (self.obstacle, lacking.clone().count(), lacking.map(|shortfall| shortfall.missing_ppm()).sum())
    }
}

fn shortfalls<'a>(
    shape: Shape,
    cpu_milli: u32,
    memory_mib: u32,
    gpus: impl Iterator<Item = (&'a Card, Slot)>,
) -> [Option<Shortfall>; 3] {
    [
        gpu_shortfall(shape, gpus),
        Shortfall::of(ReasonCode::Cpu, shape.cpu_milli as u32, cpu_milli),
        Shortfall::of(ReasonCode::Memory, shape.memory_mib as u32, memory_mib),
    ]
}

/// What the last of the best GPUs lacks.
fn gpu_shortfall<'a>(shape: Shape, gpus: impl Iterator<Item = (&'a Card, Slot)>) -> Option<Shortfall> {
    let (demand, count) = (shape.demand, shape.demand.count as usize);
    let lacks = |(card, slot): (&Card, Slot)| {
        let free_mib = slot.memory_milli_mib / WHOLE_GPU_MILLI;
        let share = Shortfall::of(ReasonCode::GpuShare, demand.share_milli, slot.share_milli.into());
        if demand.memory_mib > card.memory_mib {
            Shortfall::of(ReasonCode::GpuMemory, demand.memory_mib, card.memory_mib)
        } else if demand.is_whole() {
            Shortfall::of(ReasonCode::GpuCount, WHOLE_GPU_MILLI, slot.level.into())
        } else if slot.after(card, demand).is_some() {
            None
        } else if demand.takes_stated_memory() {
            share.or(Shortfall::of(ReasonCode::GpuMemory, demand.memory_mib, free_mib))
        } else {
            let part_mib = (demand.share_milli * card.memory_mib).div_ceil(WHOLE_GPU_MILLI);
            share.or(Shortfall::of(ReasonCode::GpuMemory, part_mib, free_mib))
        }
    };
    let mut each = [None; MAX_GPUS_PER_NODE];
    let accepted = gpus.filter(|(card, _)| demand.accepts_model(card));
    let found = each.iter_mut().zip(accepted).map(|(place, gpu)| *place = lacks(gpu)).count();
    let too_few =
        Shortfall::of(ReasonCode::GpuCount, demand.count, each[..found].iter().filter(|s| s.is_none()).count() as u32)?;
    if found < count {
        return Shortfall::of(ReasonCode::GpuCount, demand.count, found as u32);
    }
    let (_, last, _) = each[..found].select_nth_unstable_by_key(count - 1, |lack| lack.map(Shortfall::missing_ppm));
    last.map(|lack| if lack.code == ReasonCode::GpuCount { too_few } else { lack })
}
