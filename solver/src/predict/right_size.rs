//! A request cut down to what a job is expected to use.

use super::features::Guess;
use super::target::amount;
use super::{Basis, Estimate, RightSize};
use crate::model::{Job, WHOLE_GPU_MILLI};

const HEADROOM: f64 = 1.15;
const CPU_STEP_MILLI: u32 = 100;
const MEMORY_STEP_MIB: u32 = 64;
const SHARE_STEP_MILLI: u32 = 50;

/// One resource's estimate, and the guess behind it.
pub(super) type Evidence = Option<(Estimate, Guess)>;

impl RightSize {
    pub(super) fn offer(job: &Job, [cpu, memory, gpu, gpu_memory]: [Evidence; 4]) -> Self {
        let smaller = |need: Option<u32>, request: u32| need.filter(|&need| need < request);
        let gpu_memory_need = need(gpu_memory, MEMORY_STEP_MIB, true);
        // A share brings only that fraction of the card's memory, so it is cut only where the memory can be stated.
        let gpu_memory_mib =
            gpu_memory_need.filter(|&need| job.gpus.count == 1 && job.gpus.memory_mib.is_none_or(|asked| need < asked));
        let can_share = job.gpus.count == 1 && gpu_memory_mib.or(job.gpus.memory_mib).is_some();
        let gpu_share_milli = smaller(need(gpu, SHARE_STEP_MILLI, false), job.gpus.share_milli).filter(|_| can_share);
        let is_shared = gpu_share_milli.unwrap_or(job.gpus.share_milli) < WHOLE_GPU_MILLI;
        Self {
            cpu_milli: smaller(need(cpu, CPU_STEP_MILLI, false), job.cpu_milli),
            memory_mib: smaller(need(memory, MEMORY_STEP_MIB, true), job.memory_mib),
            gpu_share_milli,
            gpu_memory_mib: gpu_memory_mib
                .filter(|_| is_shared && (gpu_share_milli.is_some() || job.gpus.memory_mib.is_some())),
        }
    }

    /// Changes a job's request to the amounts offered.
    pub fn apply(&self, job: &mut Job) {
        job.cpu_milli = self.cpu_milli.unwrap_or(job.cpu_milli);
        job.memory_mib = self.memory_mib.unwrap_or(job.memory_mib);
        job.gpus.share_milli = self.gpu_share_milli.unwrap_or(job.gpus.share_milli);
        job.gpus.memory_mib = self.gpu_memory_mib.or(job.gpus.memory_mib);
    }
}

/// Only several runs of the same kind of job justify a cut. Too little memory kills a job, where too little
/// compute only slows it, so memory also covers the highest that any of them used.
fn need(evidence: Evidence, step: u32, covers_peak: bool) -> Option<u32> {
    let (estimate, guess) =
        evidence.filter(|(estimate, _)| estimate.basis == Basis::SimilarJobs && estimate.jobs >= 5)?;
    let expected = if covers_peak { estimate.p90.max(amount(guess.peak)) } else { estimate.p90 };
    ((expected * HEADROOM).ceil() as u32).max(1).checked_next_multiple_of(step)
}
