//! How full a cluster is, down to the GPU.

use std::collections::HashMap;

use super::{View, Waiter};
use crate::Result;
use crate::model::{Job, WHOLE_GPU_MILLI};
use crate::state::figures;
use crate::state::fleet::ScanOrder;
use crate::state::session::Session;

/// The most (shape, node) pairs that fragmentation is measured on.
const FRAGMENTATION_PAIRS: usize = 1 << 18;

pub struct Survey {
    /// In the order of the view's nodes.
    pub nodes: Vec<NodeUse>,
    pub gpu_allocated_percent: f64,
    pub fragmentation_percent: f64,
    /// Such as a node that is overcommitted.
    pub warnings: Vec<String>,
}

#[derive(Debug, Clone, Default)]
pub struct NodeUse {
    pub cpu_milli: u64,
    pub memory_mib: u64,
    pub workers: u32,
    pub gpus: Vec<GpuUse>,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct GpuUse {
    pub share_milli: u64,
    /// In thousandths of a MiB; zero on a card of unknown memory.
    pub memory_milli_mib: u64,
    pub workers: u32,
    /// How many of those are only held.
    pub held_workers: u32,
}

impl View {
    /// Fragmentation is measured against the jobs that run and those that wait.
    pub fn survey<'a>(&self, waiting: impl Iterator<Item = &'a Waiter>) -> Result<Survey> {
        let (problem, waiting) = (self.problem()?, Vec::from_iter(waiting.map(|waiter| waiter.booking.job.clone())));
        let session = Session::new(&problem, &waiting, ScanOrder::Input);
        let (fleet, free) = (&session.fleet, &session.free);
        Ok(Survey {
            nodes: self.uses(),
            gpu_allocated_percent: figures::allocated_percent(fleet, free, free.free_milli()),
            fragmentation_percent: figures::fragmentation_percent(
                fleet,
                free,
                &session.known(&[]),
                FRAGMENTATION_PAIRS,
            ),
            warnings: session.warnings(),
        })
    }

    fn uses(&self) -> Vec<NodeUse> {
        let positions: HashMap<&String, usize> = self.nodes.iter().map(|node| &node.name).zip(0..).collect();
        let idle = |gpus: usize| NodeUse { gpus: vec![GpuUse::default(); gpus], ..NodeUse::default() };
        let mut uses: Vec<NodeUse> = self.nodes.iter().map(|node| idle(node.devices.len())).collect();
        for booking in self.bookings() {
            for place in booking.seats.iter().map(|seat| &seat.place) {
                let (node, used) = (&self.nodes[positions[&place.node]], &mut uses[positions[&place.node]]);
                used.cpu_milli += u64::from(booking.job.cpu_milli);
                used.memory_mib += u64::from(booking.job.memory_mib);
                used.workers += 1;
                for &index in &place.gpu_indices {
                    let gpu = &mut used.gpus[index as usize];
                    gpu.add(&booking.job, node.devices[index as usize].memory_mib);
                    gpu.held_workers += u32::from(booking.held_until_ms.is_some());
                }
            }
        }
        uses
    }
}

impl GpuUse {
    fn add(&mut self, job: &Job, card_mib: Option<u32>) {
        let share_milli = u64::from(if job.terms().exclusive { WHOLE_GPU_MILLI } else { job.gpus.share_milli });
        let stated_mib = job.gpus.memory_mib.filter(|_| share_milli < WHOLE_GPU_MILLI.into());
        let memory = |card_mib: u32| stated_mib.map_or(share_milli * u64::from(card_mib), |mib| 1000 * u64::from(mib));
        self.share_milli += share_milli;
        self.memory_milli_mib += card_mib.map_or(0, memory);
        self.workers += 1;
    }
}
