//! A first kernel, so that a device which opens but cannot compute counts as unavailable.

use super::{Gpu, Kernel};
use crate::Result;

pub(super) const PROBE: Kernel =
    Kernel { cuda: &swarmfit_cuda_kernels::PROBE, wgsl: &swarmfit_shaders::PROBE, entry: "probe", threads: 64 };

/// Runs the probe on `count` values, and compares its answer with the CPU's.
pub(super) fn check(gpu: &Gpu, count: u32) -> Result<()> {
    let values: Vec<u32> = (1..=count).map(|index| index.wrapping_mul(0x9e37_79b9) >> 16).collect();
    let least_sum: u32 = values.chunks(PROBE.threads as usize).filter_map(|group| group.iter().min()).sum();
    let odd_count = values.iter().map(|value| value & 1).sum();

    let total = gpu.buffer(2)?;
    gpu.launch(&PROBE, count.div_ceil(PROBE.threads), &[count], &[&gpu.upload(&values)?, &total])?;
    if gpu.read(&total)? != [least_sum, odd_count] {
        return Err(gpu.error("a test kernel gave a wrong answer"));
    }
    Ok(())
}
