//! One group's window, seen from the job being predicted. What cannot be known is NaN.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x16, f64x8, i32x16};

use super::history::Group;
use super::window::{LANES, WINDOW, Window, halves, ranks, sort_keys};

/// The shares of [`Summary::quantiles`].
const SHARES: [f32; 5] = [0.1, 0.25, 0.5, 0.75, 0.9];

/// A window weighed by nearness in submit time.
///
/// Jobs submitted close together tend to be alike, more so than jobs that end close together: the nearest
/// weighs 1/2, the next 1/3, and so on.
pub(super) struct Summary<'a> {
    pub group: &'a Group,
    pub window: &'a Window,
    /// The weighted p10, p25, p50, p75 and p90.
    pub quantiles: [f32; SHARES.len()],
    /// The levels of the nearest job and of the next.
    pub nearest_two: [f32; 2],
    pub since_nearest_s: f32,
    pub since_fifth_nearest_s: f32,
    pub since_last_end_s: f32,
    pub since_first_end_s: f32,
}

impl<'a> Summary<'a> {
    /// `now_s` is when the job being predicted was submitted, if known.
    #[inline]
    pub fn of_each<const COUNT: usize>(groups: [&'a Group; COUNT], now_s: Option<f64>) -> [Self; COUNT] {
        let mut summaries = std::array::from_fn(|index| Self::unweighed(groups[index], now_s));
        dispatch!(Level::new(), simd => weigh(simd, &mut summaries, now_s));
        summaries
    }

    #[inline(always)]
    fn unweighed(group: &'a Group, now_s: Option<f64>) -> Self {
        let window = group.window();
        let since_s =
            |end_s: Option<f64>| now_s.zip(end_s).map_or(f32::NAN, |(now_s, end_s)| (now_s - end_s).max(0.0) as f32);
        Self {
            group,
            window,
            quantiles: [f32::NAN; SHARES.len()],
            nearest_two: [f32::NAN; 2],
            since_nearest_s: f32::NAN,
            since_fifth_nearest_s: f32::NAN,
            since_last_end_s: since_s(window.last_end_s),
            since_first_end_s: since_s(window.first_end_s),
        }
    }

    /// Notes the nearest jobs, and gives each job's weight.
    #[inline(always)]
    fn rank_by_nearness<S: Simd>(&mut self, simd: S, keys: &[i32; WINDOW], now_s: Option<f64>) -> [f32; WINDOW] {
        let Window { len, levels, submit_s, .. } = self.window;
        let ranks = ranks(simd, keys);
        let (low, high) = (i32x16::from_slice(simd, &ranks[..LANES]), i32x16::from_slice(simd, &ranks[LANES..]));
        let (nearest, next, fifth) = (place_of(low, high, 0), place_of(low, high, 1), place_of(low, high, 4));
        self.nearest_two = [levels[nearest], levels[next]];
        if let Some(now_s) = now_s {
            self.since_nearest_s = (now_s - submit_s[nearest]).abs() as f32;
            self.since_fifth_nearest_s = if *len > 4 { (now_s - submit_s[fifth]).abs() as f32 } else { f32::NAN };
        }
        bytemuck::cast([weights(simd, low, *len).to_array(), weights(simd, high, *len).to_array()])
    }
}

/// Each step waits for the one before, so all the summaries take it together.
#[inline(always)]
fn weigh<S: Simd, const COUNT: usize>(simd: S, summaries: &mut [Summary; COUNT], now_s: Option<f64>) {
    let (mut keys, mut weights) = ([[0; WINDOW]; COUNT], [[0.0; WINDOW]; COUNT]);
    for (keys, Summary { window, .. }) in keys.iter_mut().zip(&*summaries) {
        let from_s = now_s.or(window.last_end_s).unwrap_or_default();
        let (early, late) = window.submit_s.split_at(LANES);
        *keys = sort_keys(simd, [since_s(simd, from_s, early), since_s(simd, from_s, late)], &window.positions);
    }
    for ((weights, keys), summary) in weights.iter_mut().zip(&keys).zip(&mut *summaries) {
        if summary.window.len > 0 {
            *weights = summary.rank_by_nearness(simd, keys, now_s);
        }
    }
    // Added from the lowest level up, since another order would round differently.
    let mut totals = [0.0; COUNT];
    for place in 0..WINDOW {
        for (total, weights) in totals.iter_mut().zip(&mut weights) {
            *total += weights[place];
            weights[place] = *total;
        }
    }
    for ((summary, cumulative), total) in summaries.iter_mut().zip(&weights).zip(totals) {
        let [low, high] = halves(simd, cumulative);
        for (quantile, share) in summary.quantiles.iter_mut().zip(SHARES) {
            let below = low.simd_lt(share * total).to_bitmask() | high.simd_lt(share * total).to_bitmask() << LANES;
            *quantile = summary.window.levels[below.count_ones() as usize % WINDOW];
        }
    }
}

#[inline(always)]
fn since_s<S: Simd>(simd: S, now_s: f64, times_s: &[f64]) -> f32x16<S> {
    let now_s = f64x8::splat(simd, now_s);
    (now_s - f64x8::from_slice(simd, &times_s[..LANES / 2]))
        .narrow(now_s - f64x8::from_slice(simd, &times_s[LANES / 2..]))
}

#[inline(always)]
fn place_of<S: Simd>(low: i32x16<S>, high: i32x16<S>, rank: i32) -> usize {
    (low.simd_eq(rank).to_bitmask() | high.simd_eq(rank).to_bitmask() << LANES).trailing_zeros() as usize % WINDOW
}

#[inline(always)]
fn weights<S: Simd>(simd: S, ranks: i32x16<S>, len: usize) -> f32x16<S> {
    let weights = f32x16::splat(simd, 1.0) / (ranks.to_float::<f32x16<S>>() + 2.0);
    ranks.simd_lt(len as i32).select(weights, f32x16::splat(simd, 0.0))
}
