//! What makes one placement better than another.

use crate::model::WHOLE_GPU_MILLI;
use crate::scoring::tuned::workload::{DemandStats, Workload};
use crate::state::capacity::FreeCapacity;
use crate::state::fleet::Fleet;
use crate::state::shapes::Shape;

/// What a worker with no GPU is worth, in thousandths of a GPU.
pub(super) const CPU_ONLY_VALUE_MILLI: u32 = 200;
/// What each one left out costs on top, beyond one in [`TOLERATED`]. Starving them would raise GPU allocation.
pub(super) const STARVED_COST: i64 = 1000;
const TOLERATED: u64 = 25;

/// Higher is better.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Fitness {
    /// The GPU capacity placed, and the workers with no GPU.
    pub value_milli: i64,
    /// Minus the fragmentation left behind, which decides when every job fits.
    pub compactness: i64,
}

impl Fitness {
    pub const WORST: Self = Self { value_milli: i32::MIN as i64, compactness: 0 };
}

/// What one worker is worth. The extra one prefers more jobs to fewer.
pub(super) fn value_milli(stats: DemandStats, shape: Shape) -> u32 {
    if shape.demand.count == 0 { CPU_ONLY_VALUE_MILLI } else { shape.demand.count * stats.part_milli + 1 }
}

/// How many workers with no GPU must be placed for none to count as starved.
pub(super) fn cpu_only_due(workload: &Workload) -> i64 {
    due_of(workload.shapes.iter().filter(|(shape, _)| shape.demand.count == 0).map(|entry| entry.1).sum())
}

/// The same for this many of them.
pub(super) fn due_of(workers: u64) -> i64 {
    (workers - workers / TOLERATED) as i64
}

/// Adds up what a placement has placed.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct PlacedTotals {
    value_milli: i64,
    cpu_only: i64,
}

impl PlacedTotals {
    #[inline]
    pub fn add(&mut self, shape: Shape, value_milli: u32, workers: u32) {
        self.value_milli += i64::from(value_milli) * i64::from(workers);
        self.cpu_only += if shape.demand.count == 0 { workers.into() } else { 0 };
    }

    /// Takes one worker away.
    pub fn remove(&mut self, shape: Shape, value_milli: u32) {
        self.value_milli -= i64::from(value_milli);
        self.cpu_only -= i64::from(shape.demand.count == 0);
    }

    pub fn join(&mut self, other: Self) {
        self.value_milli += other.value_milli;
        self.cpu_only += other.cpu_only;
    }

    /// Negative if more are placed than are due.
    pub fn cpu_only_shortfall(self, cpu_only_due: i64) -> i64 {
        cpu_only_due - self.cpu_only
    }

    pub fn value_milli(self, cpu_only_due: i64) -> i64 {
        self.value_milli - STARVED_COST * self.cpu_only_shortfall(cpu_only_due).max(0)
    }

    /// `waste` is the starting table, the same for every particle.
    pub fn fitness(self, cpu_only_due: i64, waste: &[i32], fleet: &Fleet, free: &FreeCapacity) -> Fitness {
        Fitness { value_milli: self.value_milli(cpu_only_due), compactness: -fragmentation(waste, fleet, free) }
    }
}

/// What the gaps are expected to waste.
pub(super) fn fragmentation(waste: &[i32], fleet: &Fleet, free: &FreeCapacity) -> i64 {
    let mut fragmentation = 0;
    for node in 0..fleet.len() {
        let slots = free.slots_of(fleet, node);
        let total: u32 = slots.iter().map(|slot| u32::from(slot.level)).sum();
        fragmentation += slots.iter().map(|slot| i64::from(waste[usize::from(slot.level)])).sum::<i64>();
        // What is free on a node in use is lost to the largest jobs.
        fragmentation += if total < slots.len() as u32 * WHOLE_GPU_MILLI { total.into() } else { 0 };
    }
    fragmentation
}
