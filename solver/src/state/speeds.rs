//! How fast each GPU model runs jobs.

use std::cmp::Reverse;

use super::fleet::{Choice, Fleet};
use super::shapes::Demand;
use crate::base::bits::members;
use crate::base::time::NEVER_MS;
use crate::model::Rules;

/// Speeds and rates are in thousandths.
pub(crate) const FULL_RATE: i64 = 1000;

/// How long this work takes at this rate.
pub(crate) fn time_for(work_ms: i64, rate_milli: i64) -> i64 {
    (work_ms.saturating_mul(FULL_RATE) as u64).div_ceil(rate_milli.max(1) as u64).min(NEVER_MS as u64 / 4) as i64
}

pub(crate) struct Speeds {
    pub by_model: Vec<i64>,
    /// The distinct speeds, from the fastest down.
    pub tiers: Vec<i64>,
}

impl Speeds {
    pub fn new(fleet: &Fleet, rules: &Rules) -> Self {
        let speed = |model: &String| rules.speeds_milli.get(model).map_or(FULL_RATE, |&speed| speed.into());
        let by_model: Vec<i64> = fleet.models.iter().map(speed).collect();
        let mut tiers = by_model.clone();
        tiers.sort_unstable_by_key(|&speed| Reverse(speed));
        tiers.dedup();
        Self { by_model, tiers }
    }

    /// The speed of the slowest GPU among these places.
    pub fn slowest(&self, fleet: &Fleet, places: impl IntoIterator<Item = Choice>) -> i64 {
        let models = |place: Choice| members(place.gpus).map(move |gpu| fleet.cards_of(place.node)[gpu].model);
        places.into_iter().flat_map(models).map(|model| self.by_model[model as usize]).min().unwrap_or(FULL_RATE)
    }

    /// Leaves a demand only the models of this speed or more.
    pub fn narrow(&self, demand: &mut Demand, speed: i64) {
        let mut models = demand.models.take().unwrap_or_else(|| (0..self.by_model.len() as u32).collect());
        models.retain(|&model| self.by_model[model as usize] >= speed);
        demand.models = (demand.count > 0).then_some(models);
    }
}
