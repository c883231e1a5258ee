//! What a group's latest jobs say, whichever job asks. What cannot be known is NaN.

use std::collections::VecDeque;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x16, i32x16};
use serde::{Deserialize, Serialize};

use super::State;
use super::target::level;

/// Finished jobs kept for each group.
pub(super) const WINDOW: usize = 32;

/// One finished job.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(super) struct Entry {
    pub submit_s: f64,
    pub end_s: f64,
    pub level: f32,
    /// `level` less the level of its request; NaN with no request.
    pub over_request: f32,
    pub state: State,
}

/// The lanes of a vector of floats. A window is two of them.
pub(super) const LANES: usize = 16;
/// The last bits of a sort key give way to the job's position in its group, which breaks ties.
const POSITION_BITS: i32 = WINDOW as i32 - 1;

/// A group's jobs in the order of their levels, and their statistics.
#[derive(Debug, Clone)]
pub(super) struct Window {
    pub len: usize,
    pub levels: [f32; WINDOW],
    /// Infinite past the last job.
    pub submit_s: [f64; WINDOW],
    /// Each job's position in its group. The unused places keep their own.
    pub positions: [i32; WINDOW],
    pub mean: f32,
    pub spread: f32,
    /// The level of the group's long-run mean.
    pub long_run_mean: f32,
    /// The levels of the last job to end, and of the one before.
    pub last_two: [f32; 2],
    pub median_of_last_5: f32,
    /// The usual level relative to the request.
    pub over_request_of_last_5: f32,
    pub over_request_of_last_12: f32,
    pub last_end_s: Option<f64>,
    /// When the earliest job of a full window ended.
    pub first_end_s: Option<f64>,
    pub last_state: f32,
    pub failed_share_of_last_8: f32,
    pub timed_out_share_of_last_8: f32,
}

impl Window {
    pub fn new(entries: &VecDeque<Entry>, long_run_mean: Option<f64>) -> Self {
        let len = entries.len();
        let mut unsorted = [f32::INFINITY; WINDOW];
        unsorted.iter_mut().zip(entries).for_each(|(level, entry)| *level = entry.level);
        let mut positions = std::array::from_fn(|position| position as i32);
        let ranks = dispatch!(Level::new(), simd => ranks(simd, &sort_keys(simd, halves(simd, &unsorted), &positions)));
        let (mut levels, mut submit_s) = ([f32::NAN; WINDOW], [f64::INFINITY; WINDOW]);
        for (position, (entry, rank)) in entries.iter().zip(ranks).enumerate() {
            let rank = rank as usize;
            (levels[rank], submit_s[rank], positions[rank]) = (entry.level, entry.submit_s, position as i32);
        }

        let mean = levels[..len].iter().sum::<f32>() / len as f32;
        let squares: f32 = levels[..len].iter().map(|level| (level - mean) * (level - mean)).sum();
        let over_request = |jobs: usize| median(entries.iter().take(jobs).map(|entry| entry.over_request));
        let share_in = |state: State| {
            entries.iter().take(8).filter(|entry| entry.state == state).count() as f32 / len.min(8) as f32
        };
        let end_s = |entry: &Entry| entry.end_s;
        Self {
            len,
            levels,
            submit_s,
            positions,
            mean,
            spread: (squares / len as f32).sqrt(),
            long_run_mean: long_run_mean.map_or(f32::NAN, level),
            last_two: [0, 1].map(|back| entries.get(back).map_or(f32::NAN, |entry| entry.level)),
            median_of_last_5: recent_median(entries, 5),
            over_request_of_last_5: over_request(5),
            over_request_of_last_12: over_request(12),
            last_end_s: entries.front().map(end_s),
            first_end_s: entries.get(WINDOW - 1).map(end_s),
            last_state: entries.front().map_or(f32::NAN, |entry| entry.state as u8 as f32),
            failed_share_of_last_8: share_in(State::Failed),
            timed_out_share_of_last_8: share_in(State::TimedOut),
        }
    }

    pub fn quantile(&self, share: f32) -> f32 {
        self.levels[(self.len.saturating_sub(1) as f32 * share + 0.5) as usize]
    }
}

#[inline(always)]
pub(super) fn halves<S: Simd>(simd: S, values: &[f32; WINDOW]) -> [f32x16<S>; 2] {
    [f32x16::from_slice(simd, &values[..LANES]), f32x16::from_slice(simd, &values[LANES..])]
}

/// Distinct integers that order as the values' sizes do, since a float's bits do when it is not negative.
#[inline(always)]
pub(super) fn sort_keys<S: Simd>(simd: S, values: [f32x16<S>; 2], positions: &[i32; WINDOW]) -> [i32; WINDOW] {
    let mut keys = [0; WINDOW];
    for (half, keys) in keys.as_chunks_mut::<LANES>().0.iter_mut().enumerate() {
        let positions = i32x16::from_slice(simd, &positions[half * LANES..][..LANES]);
        (values[half].bitcast::<i32x16<S>>() & (i32::MAX & !POSITION_BITS) | positions).store_array(keys);
    }
    keys
}

/// Where each key comes in their order. Counting the smaller ones takes no branch, as a sort would.
#[inline(always)]
pub(super) fn ranks<S: Simd>(simd: S, keys: &[i32; WINDOW]) -> [i32; WINDOW] {
    let (low, high) = (i32x16::from_slice(simd, &keys[..LANES]), i32x16::from_slice(simd, &keys[LANES..]));
    let (mut below_low, mut below_high) = (i32x16::splat(simd, 0), i32x16::splat(simd, 0));
    // Opaque, so that each key is broadcast from memory, which is cheaper than shuffling it out of a register.
    for &key in std::hint::black_box(keys) {
        let key = i32x16::splat(simd, key);
        below_low -= (key - low) >> 31;
        below_high -= (key - high) >> 31;
    }
    bytemuck::cast([below_low.to_array(), below_high.to_array()])
}

/// The median of the values that are not NaN, of which at most a window's worth are read.
fn median(values: impl Iterator<Item = f32>) -> f32 {
    let mut known = [0.0; WINDOW];
    let len = known.iter_mut().zip(values.filter(|value| !value.is_nan())).map(|(slot, value)| *slot = value).count();
    if len == 0 {
        return f32::NAN;
    }
    known[..len].sort_unstable_by(f32::total_cmp);
    (known[(len - 1) / 2] + known[len / 2]) / 2.0
}

/// The median level of the last `jobs` to end.
pub(super) fn recent_median(entries: &VecDeque<Entry>, jobs: usize) -> f32 {
    median(entries.iter().take(jobs).map(|entry| entry.level))
}
