//! What each dimension of a particle means, and how far it may go.
//!
//! A particle is: an offset to the waste table for each hundredth of a GPU, the [`SCALARS`], a price for each
//! class, the biases of each type, and a key for each group. The bounds keep every kernel within 31 bits.

use super::order::MOST_KEY;
use crate::engine::rules::tuned::{LEVELS, Stranding, Weights};

pub(super) const WASTE_OFFSETS: usize = 100;
pub(super) const MOST_WASTE: i32 = 16_000;
pub(super) const MOST_PRICE: i32 = 16_000;
pub(super) const MOST_BIAS: i32 = 16_000;
pub(super) const MAX_DEPARTURE_COST: i32 = 32_000;

/// How far the first particles scatter. Where the order is fixed, more of the gain must come from the waste table.
const WASTE_SPREAD_ONLINE: i32 = 400;
const WASTE_SPREAD_BATCH: i32 = 150;
const PRICE_SPREAD: i32 = 200;
const BIAS_SPREAD: i32 = 300;
const KEY_SPREAD: i32 = 400;

/// A weight of which there is only one.
pub(super) struct Scalar {
    pub name: &'static str,
    pub least: i32,
    pub most: i32,
    /// How far the first particles scatter; zero for a half of the starting value.
    spread: i32,
}

pub(super) const SCALARS: [Scalar; 9] = [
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

pub(super) fn scalars(weights: &Weights) -> [i32; SCALARS.len()] {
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

pub(super) fn set_scalars(weights: &mut Weights, values: &[i32]) {
    weights.stranding = std::array::from_fn(|at| Stranding { ratio: values[2 * at], weight: values[2 * at + 1] });
    (weights.break_idle, weights.loose_gpu, weights.loose_cpu) = (values[6], values[7], values[8]);
}

/// One dimension, as the kernels read it.
#[derive(Debug, Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(super) struct Axis {
    pub start: i32,
    pub spread: i32,
    pub least: i32,
    pub most: i32,
}

pub(super) struct Space {
    pub axes: Vec<Axis>,
    /// The table that the offsets are added to.
    pub waste: Vec<i32>,
    pub first_price: usize,
    pub first_bias: usize,
    pub first_key: usize,
}

impl Space {
    /// The space around these weights and order keys.
    pub fn new(start: &Weights, keys: impl ExactSizeIterator<Item = i32>) -> Self {
        let waste_spread = if keys.len() == 0 { WASTE_SPREAD_ONLINE } else { WASTE_SPREAD_BATCH };
        let around = |spread: i32, most: i32| move |start: i32| Axis { start, spread, least: -most, most };
        let mut axes = vec![around(waste_spread, MOST_WASTE)(0); WASTE_OFFSETS];
        axes.extend(SCALARS.iter().zip(scalars(start)).map(|(&Scalar { least, most, spread, .. }, start)| Axis {
            start,
            spread: if spread == 0 { start / 2 } else { spread },
            least,
            most,
        }));
        let first_price = axes.len();
        axes.extend(start.prices.iter().copied().map(around(PRICE_SPREAD, MOST_PRICE)));
        let first_bias = axes.len();
        axes.extend(start.biases.iter().copied().map(around(BIAS_SPREAD, MOST_BIAS)));
        let first_key = axes.len();
        axes.extend(keys.map(around(KEY_SPREAD, MOST_KEY)));
        Self { axes, waste: start.waste.clone(), first_price, first_bias, first_key }
    }

    /// Sets the weights to those of a particle.
    pub fn read_weights(&self, position: &[i32], weights: &mut Weights) {
        let levels_per_offset = (LEVELS - 1) / WASTE_OFFSETS;
        weights.waste.resize(LEVELS, 0);
        for level in 1..LEVELS - 1 {
            weights.waste[level] =
                (self.waste[level] + position[level / levels_per_offset]).clamp(-MOST_WASTE, MOST_WASTE);
        }
        set_scalars(weights, &position[WASTE_OFFSETS..self.first_price]);
        position[self.first_price..self.first_bias].clone_into(&mut weights.prices);
        position[self.first_bias..self.first_key].clone_into(&mut weights.biases);
    }
}
