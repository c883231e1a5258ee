//! A first kernel, so that a device which opens but cannot compute counts as unavailable.

use super::{Gpu, Kernel, WARP_LANES};
use crate::Result;

pub(super) const PROBE: Kernel =
    Kernel { cuda: &swarmfit_cuda_kernels::PROBE, wgsl: &swarmfit_shaders::PROBE, entry: "probe", threads: 64 };
const PROBE_WARP: Kernel = Kernel { entry: "probe_warp", threads: WARP_LANES, ..PROBE };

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

/// The same for a warp's operations, on this many rows of a value for each lane.
pub(super) fn check_warp(gpu: &Gpu, rows: u32) -> Result<()> {
    let values: Vec<u32> =
        (1..=rows * WARP_LANES).map(|index| index.wrapping_mul(0x9e37_79b9).rotate_left(7)).collect();
    let mut expected = [0_u32; 4];
    for (number, row) in values.chunks(WARP_LANES as usize).enumerate() {
        let signed = || row.iter().map(|&value| value as i32);
        let answers = [
            signed().fold(i32::MAX, i32::min) as u32,
            signed().map(|value| value >> 8).sum::<i32>() as u32,
            row.iter().rev().fold(0, |ballot, value| ballot << 1 | value & 1),
            row[number % row.len()],
        ];
        expected = std::array::from_fn(|at| expected[at].wrapping_add(answers[at]));
    }

    let total = gpu.buffer(expected.len() * WARP_LANES as usize)?;
    gpu.launch(&PROBE_WARP, 1, &[values.len() as u32], &[&gpu.upload(&values)?, &total])?;
    if gpu.read(&total)? != expected.repeat(WARP_LANES as usize) {
        return Err(gpu.error("a test kernel's lanes gave wrong answers to each other"));
    }
    Ok(())
}
