//! Finds the best way to divide a leaf's rows by one feature, from its histogram.

use std::ops::{Add, AddAssign, Sub, SubAssign};

use crate::predict::forest::CategorySet;

/// A category needs this many rows in a leaf to be judged; rarer ones go right, with the unknown.
const MIN_CATEGORY_ROWS: u32 = 20;
/// A category's mean gradient is pulled towards the leaf's as if by this many rows.
const CATEGORY_PRIOR_ROWS: f32 = 20.0;

/// A sum of gradients (high half) and a count of rows (low half), so that one addition updates both.
#[derive(Debug, Clone, Copy, Default)]
pub struct Tally(i64);

impl Tally {
    #[inline]
    pub fn of(gradient: i32) -> Self {
        Self((i64::from(gradient) << 32) + 1)
    }

    #[inline]
    pub fn rows(self) -> u32 {
        self.0 as u32
    }

    #[inline]
    fn gradient(self) -> f32 {
        (self.0 >> 32) as i32 as f32
    }
}

impl Add for Tally {
    type Output = Self;
    #[inline]
    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }
}

impl Sub for Tally {
    type Output = Self;
    #[inline]
    fn sub(self, other: Self) -> Self {
        Self(self.0 - other.0)
    }
}

impl AddAssign for Tally {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.0 += other.0;
    }
}

impl SubAssign for Tally {
    #[inline]
    fn sub_assign(&mut self, other: Self) {
        self.0 -= other.0;
    }
}

/// Which bins go left.
#[derive(Debug, Clone, Copy)]
pub enum Rule {
    UpTo { last: u8, missing: bool },
    InSet(CategorySet),
}

/// The rows of one leaf, and the fewest that either side may get.
#[derive(Debug, Clone, Copy)]
pub struct Search {
    pub total: Tally,
    pub min_rows: u32,
}

impl Search {
    /// How much the squared error of the gradients falls when `left` goes left.
    #[inline]
    fn gain(self, left: Tally) -> f32 {
        let right = self.total - left;
        if left.rows().min(right.rows()) < self.min_rows {
            return 0.0;
        }
        let (left_rows, right_rows) = (left.rows() as f32, right.rows() as f32);
        let contrast = left.gradient() * right_rows - right.gradient() * left_rows;
        contrast * contrast / (left_rows * right_rows * (left_rows + right_rows))
    }

    /// The best gain from sending `start` and some first `bins` left, with how many and their tally.
    fn best_prefix(self, start: Tally, bins: impl Iterator<Item = Tally>) -> (f32, usize, Tally) {
        let (mut left, mut best) = (start, (self.gain(start), 0, start));
        for (index, bin) in bins.enumerate() {
            left += bin;
            let gain = self.gain(left);
            if gain > best.0 {
                best = (gain, index + 1, left);
            }
        }
        best
    }

    pub fn number(self, histogram: &[Tally]) -> (f32, Rule) {
        let present = || histogram[1..].iter().copied();
        let (gain, last, left) = self.best_prefix(Tally::default(), present());
        if histogram[0].rows() == 0 {
            // Nothing here was missing: a later row that is goes with the majority.
            return (gain, Rule::UpTo { last: last as u8, missing: 2 * left.rows() > self.total.rows() });
        }
        match self.best_prefix(histogram[0], present()) {
            (better, last, _) if better > gain => (better, Rule::UpTo { last: last as u8, missing: true }),
            _ => (gain, Rule::UpTo { last: last as u8, missing: false }),
        }
    }

    pub fn category(self, histogram: &[Tally]) -> (f32, Rule) {
        let usual = self.total.gradient() / self.total.rows() as f32;
        let pull = |tally: Tally| {
            (tally.gradient() - usual * tally.rows() as f32) / (tally.rows() as f32 + CATEGORY_PRIOR_ROWS)
        };
        let mut bins: Vec<usize> =
            (1..histogram.len()).filter(|&bin| histogram[bin].rows() >= MIN_CATEGORY_ROWS).collect();
        bins.sort_by(|&a, &b| pull(histogram[a]).total_cmp(&pull(histogram[b])));
        // Only the smaller side is listed, so that an unknown category goes with the majority.
        let mut best = (0.0, Rule::InSet(CategorySet::default()));
        for _ in 0..2 {
            let (gain, count, left) = self.best_prefix(Tally::default(), bins.iter().map(|&bin| histogram[bin]));
            if gain > best.0 && 2 * left.rows() <= self.total.rows() {
                best = (gain, Rule::InSet(bins[..count].iter().map(|&bin| bin as u8).collect()));
            }
            bins.reverse();
        }
        best
    }
}
