//! What each dimension of a particle means, and how far it may go. `churn.cu` and `churn.wgsl` read the same layout.

use super::model::{Model, WHOLE};
use crate::scoring::tuned::bounds::{
    MAX_BIAS, MAX_DEPARTURE_COST, MAX_PRICE, MAX_WASTE, SCALARS, scalars, set_scalars,
};
use crate::scoring::tuned::rule::{Departures, KINDS, TENANT_COUNTS, Weights};
use crate::swarm::space::Axis;

/// The waste table is the start's, scaled and lifted, plus a line through knots this many levels apart.
const KNOT_LEVELS: i32 = 50;
const KNOTS: usize = (WHOLE / KNOT_LEVELS) as usize + 1;
const WASTE_SCALE: usize = KNOTS;
const WASTE_LIFT: usize = WASTE_SCALE + 1;
const FIRST_SCALAR: usize = WASTE_LIFT + 1;
const FIRST_TENANT_COST: usize = FIRST_SCALAR + SCALARS.len();
const OUTLAST_NODE: usize = FIRST_TENANT_COST + TENANT_COUNTS;
const OUTLAST_GPU: usize = OUTLAST_NODE + 1;
const FIRST_PRICE: usize = OUTLAST_GPU + 1;

/// How far particles scatter about the centre, in the order of [`SCALARS`]. Zero is for a third of the start.
const SCALAR_SPREADS: [i32; SCALARS.len()] = [0, 300, 0, 300, 0, 300, 1600, 160, 260];
const KNOT_SPREAD: i32 = 400;
const COST_SPREAD: i32 = 800;

pub(super) struct Space {
    pub axes: Vec<Axis>,
    pub start_waste: Vec<i32>,
    pub first_bias: usize,
}

impl Space {
    /// The space around these weights. What the model cannot judge keeps its start.
    pub fn new(model: &Model, start: &Weights) -> Self {
        let axis = |start: i32, spread: i32, most: i32| Axis { start, spread, least: -most, most };
        let if_used = |is_used: bool, spread: i32| if is_used { spread } else { 0 };
        let has_kind = |kind: usize| model.asks.iter().any(|ask| ask.kind == kind);
        let (has_shares, nodes) = (model.asks.iter().any(|ask| ask.is_share()), &model.nodes[..model.sampled.len()]);
        let has_expectations = model.jobs.iter().any(|job| job.expected_s.is_some());

        let mut axes = vec![axis(0, if_used(has_shares, KNOT_SPREAD), MAX_WASTE); KNOTS];
        axes.push(Axis { start: 256, spread: if_used(has_shares, 64), least: 0, most: 2048 });
        axes.push(axis(0, if_used(has_shares, COST_SPREAD), MAX_WASTE));
        for ((scalar, start), spread) in SCALARS.iter().zip(scalars(start)).zip(SCALAR_SPREADS) {
            let spread = if spread == 0 { start / 3 } else { spread };
            axes.push(Axis { start, spread, least: scalar.least, most: scalar.most });
        }
        let Departures { by_tenants, outlast_node, outlast_gpu } = start.departures;
        axes.extend(by_tenants.map(|cost| axis(cost, COST_SPREAD, MAX_DEPARTURE_COST)));
        for (start, is_used) in [(outlast_node, has_expectations), (outlast_gpu, has_expectations && has_shares)] {
            axes.push(Axis { start, spread: if_used(is_used, 2 * COST_SPREAD), least: 0, most: MAX_DEPARTURE_COST });
        }
        // A node with no GPU names the first class, even where there is none.
        for (class, &price) in (0..).zip(start.prices.iter().chain(start.prices.is_empty().then_some(&0))) {
            let is_used = nodes.iter().any(|node| node.gpus > 0 && node.gpu_class == class);
            axes.push(axis(price, if_used(is_used, COST_SPREAD), MAX_PRICE));
        }
        let first_bias = axes.len();
        for (at, &bias) in start.biases.iter().enumerate() {
            let is_used = has_kind(at % KINDS) && nodes.iter().any(|node| usize::from(node.node_type) == at / KINDS);
            axes.push(axis(bias, if_used(is_used, COST_SPREAD), MAX_BIAS));
        }
        Self { axes, start_waste: start.waste.clone(), first_bias }
    }

    pub fn start(&self) -> Vec<i32> {
        self.axes.iter().map(|axis| axis.start).collect()
    }

    pub fn weights(&self, position: &[i32]) -> Weights {
        let waste = |(level, start): (i32, &i32)| {
            if level % WHOLE == 0 {
                return 0;
            }
            let (knot, past) = ((level / KNOT_LEVELS) as usize, level % KNOT_LEVELS);
            let line = (position[knot] * (KNOT_LEVELS - past) + position[knot + 1] * past) / KNOT_LEVELS;
            (((start * position[WASTE_SCALE]) >> 8) + position[WASTE_LIFT] + line).clamp(-MAX_WASTE, MAX_WASTE)
        };
        let mut weights = Weights {
            waste: (0..).zip(&self.start_waste).map(waste).collect(),
            prices: position[FIRST_PRICE..self.first_bias].to_vec(),
            biases: position[self.first_bias..].to_vec(),
            departures: Departures {
                by_tenants: std::array::from_fn(|tenants| position[FIRST_TENANT_COST + tenants]),
                outlast_node: position[OUTLAST_NODE],
                outlast_gpu: position[OUTLAST_GPU],
            },
            ..Weights::default()
        };
        set_scalars(&mut weights, &position[FIRST_SCALAR..]);
        weights
    }
}
