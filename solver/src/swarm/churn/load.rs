//! Finds the load at which packing matters. Below it every job fits, and above it nothing can make them fit.

use rayon::prelude::*;

use super::cpu::Replayer;
use super::model::Model;
use super::scenario::Scenario;

/// The starting costs should drop at least this part of what is asked for.
const MIN_DROPPED: f64 = 0.01;
/// A history that is busier keeps its own load, up to this.
const MAX_OWN_LOAD: f64 = 0.95;
/// Jobs that fit together perfectly are dropped only by chance, which takes a load above 1.
const MAX_LOAD: f64 = 1.25;
const BISECTIONS: u32 = 6;

/// The work asked for over the capacity, of the scarcest resource. The scenarios have these seeds.
pub(super) fn choose(model: &Model, start: &Replayer, own_load: Option<f64>, seeds: [u64; 2]) -> f64 {
    let full_rate_per_s = model.full_rate_per_s();
    let matters = |load: f64| {
        let dropped = |seed| {
            let scenario = Scenario::draw(model, load * full_rate_per_s, seed);
            f64::from(start.loss(&scenario)) / scenario.worth_milli.max(1) as f64
        };
        seeds.into_par_iter().map(dropped).sum::<f64>() >= MIN_DROPPED * seeds.len() as f64
    };
    let own_load = own_load.map_or(0.0, |load| load.min(MAX_OWN_LOAD));
    if own_load > 0.0 && matters(own_load) {
        return own_load;
    }
    let (mut low, mut high) = (own_load, MAX_LOAD);
    for _ in 0..BISECTIONS {
        let middle = f64::midpoint(low, high);
        (low, high) = if matters(middle) { (low, middle) } else { (middle, high) };
    }
    high
}
