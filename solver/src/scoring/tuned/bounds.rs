//! How far each weight may go. The bounds keep every kernel within 31 bits.

use super::rule::{Stranding, Weights};

pub(crate) const MAX_WASTE: i32 = 16_000;
pub(crate) const MAX_PRICE: i32 = 16_000;
pub(crate) const MAX_BIAS: i32 = 16_000;
pub(crate) const MAX_DEPARTURE_COST: i32 = 32_000;

/// A weight of which there is only one.
pub(crate) struct Scalar {
    pub name: &'static str,
    pub least: i32,
    pub most: i32,
    /// How far the first particles scatter; zero for a half of the starting value.
    pub spread: i32,
}

pub(crate) const SCALARS: [Scalar; 9] = [
    Scalar { name: "mild_cpu_ratio", least: 0, most: 32_767, spread: 0 },
    Scalar { name: "mild_cpu_weight", least: 0, most: 4_095, spread: 256 },
    Scalar { name: "severe_cpu_ratio", least: 0, most: 32_767, spread: 0 },
    Scalar { name: "severe_cpu_weight", least: 0, most: 4_095, spread: 400 },
    Scalar { name: "memory_ratio", least: 0, most: 32_767, spread: 0 },
    Scalar { name: "memory_weight", least: 0, most: 4_095, spread: 256 },
    Scalar { name: "break_idle", least: -16_000, most: 16_000, spread: 500 },
    Scalar { name: "loose_gpu", least: -4_095, most: 4_095, spread: 40 },
    Scalar { name: "loose_cpu", least: -4_095, most: 4_095, spread: 60 },
];

pub(crate) fn scalars(weights: &Weights) -> [i32; SCALARS.len()] {
    let [mild, severe, memory] = weights.stranding;
    let Weights { break_idle, loose_gpu, loose_cpu, .. } = *weights;
    [
        mild.ratio,
        mild.weight,
        severe.ratio,
        severe.weight,
        memory.ratio,
        memory.weight,
        break_idle,
        loose_gpu,
        loose_cpu,
    ]
}

pub(crate) fn set_scalars(weights: &mut Weights, values: &[i32]) {
    weights.stranding = std::array::from_fn(|at| Stranding { ratio: values[2 * at], weight: values[2 * at + 1] });
    (weights.break_idle, weights.loose_gpu, weights.loose_cpu) = (values[6], values[7], values[8]);
}
