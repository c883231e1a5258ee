//! Scales with round ticks.

use crate::commands::words::{ROUND_TIMES, grouped, unit_for};

/// The width of every drawing, in its own units.
pub const PAGE_WIDTH: f64 = 1080.0;

pub struct Axis {
    low: f64,
    high: f64,
    is_logarithmic: bool,
    pub ticks: Vec<(f64, String)>,
}

impl Axis {
    /// Whole numbers, from zero to a round one that is at least `max`.
    pub fn amount(max: f64, suffix: &str) -> Self {
        let step = round_step(max / 5.0);
        let steps = (max / step).ceil().max(1.0);
        let ticks = (0..=steps as u32).map(|index| f64::from(index) * step);
        let ticks = ticks.map(|value| (value, grouped(value) + suffix)).collect();
        Self { low: 0.0, high: steps * step, is_logarithmic: false, ticks }
    }

    /// Seconds from zero to exactly `span_s`.
    pub fn time(span_s: f64) -> Self {
        let (unit, unit_s) = unit_for(span_s / 2.0);
        let step = round_step(span_s / unit_s / 12.0);
        let ticks = (0..=(span_s / unit_s / step) as u32).map(|index| f64::from(index) * step);
        let ticks = ticks.map(|amount| (amount * unit_s, format!("{} {unit}", grouped(amount)))).collect();
        Self { low: 0.0, high: span_s.max(0.001), is_logarithmic: false, ticks }
    }

    /// Seconds on a logarithmic scale, between round times.
    pub fn logarithmic_time(min_s: f64, max_s: f64) -> Self {
        let mut times = ROUND_TIMES.iter().map(|&(time_s, _)| time_s);
        let low = times.clone().rfind(|&time_s| time_s <= min_s).unwrap_or(ROUND_TIMES[0].0);
        let high = times.find(|&time_s| time_s > max_s).unwrap_or(max_s);
        let ticks = ROUND_TIMES.iter().filter(|(time_s, _)| (low..=high).contains(time_s));
        Self { low, high, is_logarithmic: true, ticks: ticks.map(|&(time_s, label)| (time_s, label.into())).collect() }
    }

    /// A logarithmic scale between the powers of ten around these values, which are above zero.
    pub fn decades(values: impl Iterator<Item = f64>, label: fn(f64) -> String) -> Self {
        let (first, last) = whole_range(values.map(f64::log10));
        let ticks = (first..=last).map(|power| 10_f64.powi(power)).map(|value| (value, label(value))).collect();
        Self { low: 10_f64.powi(first), high: 10_f64.powi(last), is_logarithmic: true, ticks }
    }

    /// Between the round numbers around these values, to show small differences.
    pub fn around(values: impl Iterator<Item = f64> + Clone, suffix: &str) -> Self {
        let (min, max) = whole_range(values.clone());
        let step = round_step(f64::from(max - min) / 6.0);
        let (first, last) = whole_range(values.map(|value| value / step));
        let ticks = (first..=last).map(|index| f64::from(index) * step);
        let ticks = ticks.map(|value| (value, grouped(value) + suffix)).collect();
        Self { low: f64::from(first) * step, high: f64::from(last) * step, is_logarithmic: false, ticks }
    }

    /// How far along a value lies, from 0 to 1.
    pub fn part(&self, value: f64) -> f64 {
        let scaled = |value: f64| if self.is_logarithmic { value.ln() } else { value };
        (scaled(value.clamp(self.low, self.high)) - scaled(self.low)) / (scaled(self.high) - scaled(self.low))
    }
}

/// Two different whole numbers with all the values between them.
fn whole_range(values: impl Iterator<Item = f64>) -> (i32, i32) {
    let (min, max) = values.map(|value| (value, value)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or_default();
    (min.floor() as i32, (max.ceil() as i32).max(min.floor() as i32 + 1))
}

/// The first of 1, 2, 5, 10, 20 and so on that is at least `min`.
fn round_step(min: f64) -> f64 {
    let power = 10_f64.powf(min.max(1.0).log10().floor());
    power * [1.0, 2.0, 5.0].into_iter().find(|factor| factor * power >= min).unwrap_or(10.0)
}
