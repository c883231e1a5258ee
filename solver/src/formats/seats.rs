//! GPU indices for running jobs whose scheduler did not record them.

use crate::model::{Device, GpuRequest, Job, Node, Running, WHOLE_GPU_MILLI};

/// What is taken of each GPU of one node.
pub(super) struct Seats<'a> {
    node: &'a Node,
    /// Compute in thousandths, and memory in thousandths of a MiB.
    taken: Vec<(u64, u64)>,
}

impl<'a> Seats<'a> {
    pub fn new(node: &'a Node) -> Self {
        Self { node, taken: vec![(0, 0); node.devices.len()] }
    }

    pub fn take(&mut self, gpus: GpuRequest, indices: &[u32]) {
        for &index in indices {
            self.taken[index as usize] = self.after(gpus, index as usize);
        }
    }

    /// Whether these are as many different GPUs as it asks for, each accepted and with room.
    pub fn are_free(&self, gpus: GpuRequest, indices: &[u32], accepts: impl Fn(&Device) -> bool) -> bool {
        indices.len() == gpus.count as usize
            && indices.iter().enumerate().all(|(position, index)| {
                self.node.devices.get(*index as usize).is_some_and(&accepts)
                    && self.has_room(gpus, *index as usize)
                    && !indices[..position].contains(index)
            })
    }

    /// Makes the job run on the first accepted GPUs that have room, or else overcommits the first that have none.
    ///
    /// If the node has too few at all, the job keeps only those and the answer is false.
    pub fn seat(&mut self, job: &mut Job, accepts: impl Fn(&Device) -> bool) -> bool {
        self.seat_as(job, false, accepts)
    }

    /// The same, and if it `spreads` on the emptiest of them.
    pub fn seat_as(&mut self, job: &mut Job, spreads: bool, accepts: impl Fn(&Device) -> bool) -> bool {
        let asked = job.gpus.count as usize;
        let mut indices: Vec<u32> =
            (0..).zip(&self.node.devices).filter(|(_, gpu)| accepts(gpu)).map(|gpu| gpu.0).collect();
        indices.sort_by_key(|&index| {
            (!self.has_room(job.gpus, index as usize), spreads.then_some(self.taken[index as usize]))
        });
        indices.truncate(asked);
        indices.sort_unstable();
        self.take(job.gpus, &indices);
        job.gpus =
            if indices.is_empty() { GpuRequest::NONE } else { GpuRequest { count: indices.len() as u32, ..job.gpus } };
        job.running = Some(Running::new(self.node.name.as_str(), indices));
        job.gpus.count as usize == asked
    }

    fn has_room(&self, gpus: GpuRequest, index: usize) -> bool {
        let ((share_milli, memory), whole) = (self.after(gpus, index), u64::from(WHOLE_GPU_MILLI));
        share_milli <= whole && memory <= whole * self.card_mib(index)
    }

    fn after(&self, gpus: GpuRequest, index: usize) -> (u64, u64) {
        let stated = gpus.memory_mib.filter(|_| gpus.share_milli < WHOLE_GPU_MILLI);
        let fraction = u64::from(gpus.share_milli) * self.card_mib(index);
        let memory = stated.map_or(fraction, |mib| u64::from(mib) * u64::from(WHOLE_GPU_MILLI));
        (self.taken[index].0 + u64::from(gpus.share_milli), self.taken[index].1 + memory)
    }

    fn card_mib(&self, index: usize) -> u64 {
        self.node.devices[index].memory_mib.unwrap_or(0).into()
    }
}
