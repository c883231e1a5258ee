//! Statistics of one group's window, seen from the job being predicted. What cannot be known is NaN.

use super::State;
use super::history::{Entry, Group, WINDOW};

/// Sorts by a packed integer, which is several times faster than comparing floats.
/// The keys are not negative, so their bits order as they do; the last bits give way to the index.
fn order_by(keys: impl Iterator<Item = f32>) -> [u8; WINDOW] {
    const INDEX: u32 = WINDOW as u32 - 1;
    let mut packed = [u32::MAX; WINDOW];
    let mut len = 0;
    for (slot, key) in packed.iter_mut().zip(keys) {
        *slot = key.abs().to_bits() & !INDEX | len;
        len += 1;
    }
    packed[..len as usize].sort_unstable();
    packed.map(|key| (key & INDEX) as u8)
}

/// The median of the values that are not NaN, of which at most a window's worth are read.
pub(super) fn median(values: impl Iterator<Item = f32>) -> f32 {
    let mut known = [0.0; WINDOW];
    let len = known.iter_mut().zip(values.filter(|value| !value.is_nan())).map(|(slot, value)| *slot = value).count();
    if len == 0 {
        return f32::NAN;
    }
    known[..len].sort_unstable_by(f32::total_cmp);
    (known[(len - 1) / 2] + known[len / 2]) / 2.0
}

/// The median level of the last `jobs` to end.
pub(super) fn recent_median(group: &Group, jobs: usize) -> f32 {
    median(group.entries.iter().take(jobs).map(|entry| entry.level))
}

/// A window ordered by level and by nearness in submit time.
///
/// Jobs submitted close together tend to be alike, more so than jobs that end close together: the nearest
/// weighs 1/2, the next 1/3, and so on.
pub(super) struct Summary<'a> {
    pub group: &'a Group,
    /// When the job being predicted was submitted, if known.
    now_s: Option<f64>,
    len: usize,
    by_nearness: [u8; WINDOW],
    sorted_levels: [f32; WINDOW],
    cumulative_weight: [f32; WINDOW],
}

impl<'a> Summary<'a> {
    pub fn new(group: &'a Group, now_s: Option<f64>) -> Self {
        let entries = &group.entries;
        let len = entries.len();
        let from_s = now_s.or(entries.front().map(|entry| entry.end_s)).unwrap_or_default();
        let by_nearness = order_by(entries.iter().map(|entry| (from_s - entry.submit_s) as f32));
        let mut weight = [0.0; WINDOW];
        for (rank, &index) in by_nearness[..len].iter().enumerate() {
            weight[usize::from(index)] = 1.0 / (rank as f32 + 2.0);
        }
        let (mut sorted_levels, mut cumulative_weight, mut total) = ([f32::NAN; WINDOW], [0.0; WINDOW], 0.0);
        for (rank, &index) in order_by(entries.iter().map(|entry| entry.level))[..len].iter().enumerate() {
            total += weight[usize::from(index)];
            (sorted_levels[rank], cumulative_weight[rank]) = (entries[usize::from(index)].level, total);
        }
        Self { group, now_s, len, by_nearness, sorted_levels, cumulative_weight }
    }

    pub fn weighted_quantile(&self, share: f32) -> f32 {
        let weights = &self.cumulative_weight[..self.len];
        let wanted = share * weights.last().unwrap_or(&0.0);
        self.sorted_levels[weights.partition_point(|&weight| weight < wanted)]
    }

    pub fn quantile(&self, share: f32) -> f32 {
        self.sorted_levels[(self.len.saturating_sub(1) as f32 * share + 0.5) as usize]
    }

    pub fn mean_and_spread(&self) -> (f32, f32) {
        let levels = &self.sorted_levels[..self.len];
        let mean = levels.iter().sum::<f32>() / self.len as f32;
        (mean, (levels.iter().map(|level| (level - mean) * (level - mean)).sum::<f32>() / self.len as f32).sqrt())
    }

    /// The level of the job that ended `back` jobs before the last.
    pub fn ended(&self, back: usize) -> f32 {
        self.group.entries.get(back).map_or(f32::NAN, |entry| entry.level)
    }

    fn nearest_entry(&self, rank: usize) -> Option<&Entry> {
        self.by_nearness[..self.len].get(rank).map(|&index| &self.group.entries[usize::from(index)])
    }

    pub fn nearest(&self, rank: usize) -> f32 {
        self.nearest_entry(rank).map_or(f32::NAN, |entry| entry.level)
    }

    pub fn since_submit_s(&self, rank: usize) -> f32 {
        self.now_s
            .zip(self.nearest_entry(rank))
            .map_or(f32::NAN, |(now_s, entry)| (now_s - entry.submit_s).abs() as f32)
    }

    pub fn since_end_s(&self, back: usize) -> f32 {
        self.now_s
            .zip(self.group.entries.get(back))
            .map_or(f32::NAN, |(now_s, entry)| (now_s - entry.end_s).max(0.0) as f32)
    }

    /// The usual level relative to the request, among the last `jobs`.
    pub fn over_request(&self, jobs: usize) -> f32 {
        median(self.group.entries.iter().take(jobs).map(|entry| entry.over_request))
    }

    pub fn last_state(&self) -> f32 {
        self.group.entries.front().map_or(f32::NAN, |entry| entry.state as u8 as f32)
    }

    pub fn share_in(&self, state: State, jobs: usize) -> f32 {
        self.group.entries.iter().take(jobs).filter(|entry| entry.state == state).count() as f32
            / self.len.min(jobs) as f32
    }
}
