//! What makes one placement better than another.

use super::workload::Workload;
use crate::engine::fleet::Fleet;
use crate::engine::room::Room;
use crate::engine::shapes::Shape;
use crate::model::WHOLE_GPU_MILLI;

/// What a worker with no GPU is worth, in thousandths of a GPU.
pub(super) const CPU_ONLY_WORTH: u32 = 200;
/// What each one left out costs on top, beyond one in [`TOLERATED`]. Starving them would raise GPU allocation.
pub(super) const STARVED_COST: i64 = 1000;
const TOLERATED: u64 = 25;

/// Higher is better.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Fitness {
    /// The GPU capacity placed, and the workers with no GPU.
    pub worth: i64,
    /// Minus the fragmentation left behind, which decides when every job fits.
    pub tidiness: i64,
}

impl Fitness {
    pub const WORST: Self = Self { worth: i32::MIN as i64, tidiness: 0 };
}

/// What one worker is worth. The extra one prefers more jobs to fewer.
pub(super) fn worth(workload: &Workload, shape: Shape) -> u32 {
    if shape.demand.count == 0 { CPU_ONLY_WORTH } else { workload.gpu_milli(shape) + 1 }
}

/// How many workers with no GPU must be placed for none to count as starved.
pub(super) fn cpu_only_due(workload: &Workload) -> i64 {
    let workers: u64 = workload.shapes.iter().filter(|(shape, _)| shape.demand.count == 0).map(|entry| entry.1).sum();
    (workers - workers / TOLERATED) as i64
}

/// Adds up what a placement has placed.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Takings {
    worth: i64,
    cpu_only: i64,
}

impl Takings {
    #[inline]
    pub fn add(&mut self, shape: Shape, worth: u32, workers: u32) {
        self.worth += i64::from(worth) * i64::from(workers);
        self.cpu_only += if shape.demand.count == 0 { workers.into() } else { 0 };
    }

    /// Takes one worker away.
    pub fn remove(&mut self, shape: Shape, worth: u32) {
        self.worth -= i64::from(worth);
        self.cpu_only -= i64::from(shape.demand.count == 0);
    }

    pub fn join(&mut self, other: Self) {
        self.worth += other.worth;
        self.cpu_only += other.cpu_only;
    }

    /// Negative if more are placed than are due.
    pub fn cpu_only_shortfall(self, cpu_only_due: i64) -> i64 {
        cpu_only_due - self.cpu_only
    }

    pub fn worth(self, cpu_only_due: i64) -> i64 {
        self.worth - STARVED_COST * self.cpu_only_shortfall(cpu_only_due).max(0)
    }

    /// `waste` is the starting table, the same for every particle.
    pub fn fitness(self, cpu_only_due: i64, waste: &[i32], fleet: &Fleet, room: &Room) -> Fitness {
        let mut litter = 0;
        for node in 0..fleet.len() {
            let slots = room.slots_of(fleet, node);
            let total: u32 = slots.iter().map(|slot| u32::from(slot.level)).sum();
            litter += slots.iter().map(|slot| i64::from(waste[usize::from(slot.level)])).sum::<i64>();
            // What is free on a node in use is lost to the largest jobs.
            litter += if total < slots.len() as u32 * WHOLE_GPU_MILLI { total.into() } else { 0 };
        }
        Fitness { worth: self.worth(cpu_only_due), tidiness: -litter }
    }
}
