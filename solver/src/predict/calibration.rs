//! Keeps p10 and p90 honest on jobs that the trees have not seen, by stretching their distance from the median.

use serde::{Deserialize, Serialize};

use super::Estimate;

/// The share of jobs that should fall beyond each of p10 and p90.
const MISS_SHARE: f32 = 0.1;
/// How fast finished jobs move the stretch.
const STEP: f32 = 0.01;
/// A distance counts as at least this, so that one of zero can be stretched too.
const MIN_DISTANCE: f32 = 0.01;
/// Only this much of a distance is stretched. Levels are logarithms: a wide one, multiplied, would span centuries.
const STRETCHED_DISTANCE: f32 = 1.0;
/// A distance is stretched or shrunk by at most e to this power.
const MAX_LOG_STRETCH: f32 = 2.0;

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
#[serde(from = "[f32; 2]", into = "[f32; 2]")]
pub(super) struct Calibration {
    /// Below the median, and above it.
    log_stretch: [f32; 2],
    /// What that adds to a distance of one.
    added: [f32; 2],
}

impl From<[f32; 2]> for Calibration {
    fn from(log_stretch: [f32; 2]) -> Self {
        Self { log_stretch, added: log_stretch.map(f32::exp_m1) }
    }
}

impl From<Calibration> for [f32; 2] {
    fn from(calibration: Calibration) -> Self {
        calibration.log_stretch
    }
}

impl Calibration {
    /// The stretch that would have been right for these ordered quantiles and true levels, if there are enough.
    pub fn fit(held_out: &[([f32; 3], f32)]) -> Self {
        if held_out.len() < 100 {
            return Self::default();
        }
        let side = |sign: f32, end: usize| {
            let needed = |&(levels, actual): &([f32; 3], f32)| {
                1.0 + sign * (actual - levels[end]) / stretchable(levels[end] - levels[1])
            };
            let mut stretches: Vec<f32> = held_out.iter().map(needed).collect();
            let rank = (stretches.len() as f32 * (1.0 - MISS_SHARE)) as usize;
            let stretch = *stretches.select_nth_unstable_by(rank, f32::total_cmp).1;
            stretch.max(0.0).ln().clamp(-MAX_LOG_STRETCH, MAX_LOG_STRETCH)
        };
        Self::from([side(-1.0, 0), side(1.0, 2)])
    }

    pub fn apply(&self, [low, middle, high]: [f32; 3]) -> [f32; 3] {
        let [below, above] = self.added;
        [
            (low - stretchable(middle - low) * below).min(middle),
            middle,
            (high + stretchable(high - middle) * above).max(middle),
        ]
    }

    /// A miss widens that side and a hit narrows it a ninth as much, which settles at one miss in ten.
    pub fn learn(&mut self, issued: &Estimate, actual: f64) {
        // A tie is a hit, whatever the rounding of levels did to it.
        let missed = [actual < issued.p10 * (1.0 - 1e-4), actual > issued.p90 * (1.0 + 1e-4)];
        for (log_stretch, missed) in self.log_stretch.iter_mut().zip(missed) {
            *log_stretch =
                (*log_stretch + STEP * (f32::from(missed) - MISS_SHARE)).clamp(-MAX_LOG_STRETCH, MAX_LOG_STRETCH);
        }
        *self = self.log_stretch.into();
    }

    pub fn is_sound(&self) -> bool {
        self.log_stretch.iter().all(|stretch| stretch.abs() <= MAX_LOG_STRETCH)
    }
}

fn stretchable(distance: f32) -> f32 {
    distance.abs().clamp(MIN_DISTANCE, STRETCHED_DISTANCE)
}
