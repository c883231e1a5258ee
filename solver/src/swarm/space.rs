//! What each dimension of a particle means, and how far it may go.
//!
//! A particle is: an offset to the waste table for each hundredth of a GPU, the [`SCALARS`], a price for each
//! class, the biases of each type, and a key for each group.

use crate::scoring::tuned::bounds::{MAX_BIAS, MAX_PRICE, MAX_WASTE, SCALARS, Scalar, scalars, set_scalars};
use crate::scoring::tuned::order::MAX_KEY;
use crate::scoring::tuned::rule::{LEVELS, Weights};

pub(super) const WASTE_OFFSETS: usize = 100;

/// How far the first particles scatter. Where the order is fixed, more of the gain must come from the waste table.
const WASTE_SPREAD_ONLINE: i32 = 400;
const WASTE_SPREAD_BATCH: i32 = 150;
const PRICE_SPREAD: i32 = 200;
const BIAS_SPREAD: i32 = 300;
const KEY_SPREAD: i32 = 400;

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
        let mut axes = vec![around(waste_spread, MAX_WASTE)(0); WASTE_OFFSETS];
        axes.extend(SCALARS.iter().zip(scalars(start)).map(|(&Scalar { least, most, spread, .. }, start)| Axis {
            start,
            spread: if spread == 0 { start / 2 } else { spread },
            least,
            most,
        }));
        let first_price = axes.len();
        axes.extend(start.prices.iter().copied().map(around(PRICE_SPREAD, MAX_PRICE)));
        let first_bias = axes.len();
        axes.extend(start.biases.iter().copied().map(around(BIAS_SPREAD, MAX_BIAS)));
        let first_key = axes.len();
        axes.extend(keys.map(around(KEY_SPREAD, MAX_KEY)));
        Self { axes, waste: start.waste.clone(), first_price, first_bias, first_key }
    }

    /// Sets the weights to those of a particle.
    pub fn read_weights(&self, position: &[i32], weights: &mut Weights) {
        let levels_per_offset = (LEVELS - 1) / WASTE_OFFSETS;
        weights.waste.resize(LEVELS, 0);
        for level in 1..LEVELS - 1 {
            weights.waste[level] =
                (self.waste[level] + position[level / levels_per_offset]).clamp(-MAX_WASTE, MAX_WASTE);
        }
        set_scalars(weights, &position[WASTE_OFFSETS..self.first_price]);
        position[self.first_price..self.first_bias].clone_into(&mut weights.prices);
        position[self.first_bias..self.first_key].clone_into(&mut weights.biases);
    }
}
