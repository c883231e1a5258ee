//! The choice of who ranks a batch.

use super::picks::{Pick, confirm_all};
use super::scoring::{Batch, MAX_JOBS_TO_SCAN};
use super::{Mode, cpu, gpu};
use crate::Result;
use crate::backend::Processor;

impl Batch<'_> {
    /// `k` places for each job, best first.
    pub fn score(&self, mode: Mode, processor: &Processor) -> Result<Vec<Pick>> {
        match (mode, processor) {
            (Mode::Exact, Processor::Cpu) if self.jobs.len() <= MAX_JOBS_TO_SCAN => Ok(cpu::query_exact(self, None)),
            (Mode::Exact, Processor::Cpu) => Ok(cpu::query_exact(self, Some(&self.index(processor)?))),
            (Mode::Exact, Processor::Gpu(device)) => confirm_all(self, &gpu::query_exact(device, self)?)
                .ok_or_else(|| device.error("it named a node where a job does not fit")),
            (Mode::Indexed, _) => Ok(cpu::query_indexed(self, &self.index(processor)?)),
        }
    }
}
