//! A whole distribution through three quantiles and a mean, from which a running job's remaining time follows.
//!
//! The level, ln(1 + amount), is linear between the quantiles. Past p90 the amount has a Pareto tail, as heavy
//! as it takes to give the predicted mean, and cut off at the cap.

use super::MAX_SECONDS;

/// The share of jobs below each knot.
const SHARES: [f64; 4] = [0.0, 0.1, 0.5, 0.9];
const TAIL_SHARE: f64 = 0.1;
/// A tail of weight 1 would have no mean.
const HEAVIEST_TAIL: f64 = 0.95;
/// The tail of a job that has far outrun its p90, which then says little about it.
const OUTRUN_TAIL: f64 = 0.7;

/// p10, p50, p90 and the mean, as amounts.
pub(super) type Figures = [f64; 4];

/// The figures of an amount that is at least `reached`, from ordered levels, the level of the mean and the largest
/// amount possible.
pub(super) fn figures(quantiles: [f32; 3], mean: f32, cap: Option<f64>, reached: f64) -> Figures {
    let unfitted = if reached == 0.0 { figures_from_start(quantiles, mean, cap) } else { None };
    unfitted.unwrap_or_else(|| Distribution::new(quantiles, mean, cap).given(reached))
}

/// A distribution gives back what it was fitted to, so a job that has not started needs none. The two ways differ by
/// the rounding of floats, so this gives `None` for a figure so near a tie that its last digit could differ.
fn figures_from_start(quantiles: [f32; 3], mean: f32, cap: Option<f64>) -> Option<Figures> {
    /// A thousand times what either way loses.
    const MARGIN: f64 = 1e-10;
    let cap = 1.0 + cap.unwrap_or(MAX_SECONDS);
    let [low, middle, high] = quantiles.map(|level| f64::from(level).max(0.0).exp().min(cap));
    let mean = f64::from(mean).exp().min(cap).max(least_mean([low, middle, high]));
    let mut is_near_tie = false;
    let figures = [low, middle, high, mean].map(|plus_one| {
        let (scale, is_fraction) = last_digit(plus_one - 1.0);
        let per_unit = if is_fraction { scale } else { 1.0 / scale };
        let units = (plus_one - 1.0) * per_unit;
        let whole = (units + 0.5) as i64 as f64;
        is_near_tie |= (units - whole).abs() + MARGIN * plus_one * per_unit >= 0.5;
        if is_fraction { whole / scale } else { whole * scale }
    });
    (!is_near_tie && low <= middle && middle <= high).then_some(figures)
}

/// The floor that the quantiles alone put under the mean. All are amounts plus one.
fn least_mean([low, middle, high]: [f64; 3]) -> f64 {
    SHARES[1] + (0.4 * low + 0.4 * middle + TAIL_SHARE * high)
}

#[derive(Debug, Clone, Copy)]
struct Distribution {
    knots: [f64; 4],
    /// The mean excess of a level over p90's: the inverse of the Pareto exponent.
    tail: f64,
    cap: f64,
    /// What the predicted mean has over the mean of this shape, where no tail could close the gap.
    mean_gap: f64,
}

impl Distribution {
    fn new(quantiles: [f32; 3], mean: f32, cap: Option<f64>) -> Self {
        let cap = cap.unwrap_or(MAX_SECONDS).ln_1p();
        let [low, middle, high] = quantiles.map(|level| f64::from(level).max(0.0).min(cap));
        let knots = [(low - (middle - low) / 2.0).max(0.0), low, middle, high];
        let mut fitted = Self { knots, tail: 0.0, cap, mean_gap: 0.0 };
        let mean = f64::from(mean).min(cap).exp().max(least_mean([low, middle, high].map(f64::exp)));
        let body = fitted.body_sum(0.0);
        let wanted = (mean - body) / TAIL_SHARE;
        // Whatever the mean says, the tail is not much lighter than the spread below it suggests.
        let (mut light, mut heavy) = (((high - middle) / 3.0).clamp(0.001, 0.5), HEAVIEST_TAIL);
        for _ in 0..14 {
            fitted.tail = (light + heavy) / 2.0;
            *(if fitted.tail_mean(high) < wanted { &mut light } else { &mut heavy }) = fitted.tail;
        }
        fitted.mean_gap = mean - body - TAIL_SHARE * fitted.tail_mean(high);
        fitted
    }

    /// The figures of the amount, given that it is at least `reached`.
    fn given(mut self, reached: f64) -> Figures {
        let (level, high) = (reached.ln_1p(), self.knots[3]);
        if level >= high && reached > 0.0 {
            self.tail = self.tail.max((level - high).min(OUTRUN_TAIL));
            if level >= self.cap {
                self.cap = f64::INFINITY;
            }
            return self.figures(|share| self.tail_level(level, share), self.tail_mean(level), reached);
        }
        let passed = self.share_below(level);
        let mean = (self.body_sum(passed) + TAIL_SHARE * self.tail_mean(high)) / (1.0 - passed);
        let mean = (mean + self.mean_gap * (1.0 - passed / SHARES[3])).min(self.cap.exp());
        self.figures(|share| self.level_at(passed + share * (1.0 - passed)), mean, reached)
    }

    fn figures(&self, level_at: impl Fn(f64) -> f64, mean_plus_one: f64, reached: f64) -> Figures {
        let [low, middle, high] = [0.1, 0.5, 0.9].map(|share| level_at(share).exp_m1());
        // These two `max` only undo rounding.
        [low, middle.max(low), high.max(middle).max(low), mean_plus_one - 1.0]
            .map(|amount| rounded(amount).max(reached))
    }

    /// For a level below p90's.
    fn share_below(&self, level: f64) -> f64 {
        let Some(segment) = (0..3).rev().find(|&segment| self.knots[segment] < level) else { return 0.0 };
        let along = (level - self.knots[segment]) / (self.knots[segment + 1] - self.knots[segment]);
        SHARES[segment] + along * (SHARES[segment + 1] - SHARES[segment])
    }

    fn level_at(&self, share: f64) -> f64 {
        let Some(segment) = (0..3).find(|&segment| share <= SHARES[segment + 1]) else {
            return self.tail_level(self.knots[3], (share - SHARES[3]) / TAIL_SHARE);
        };
        let along = (share - SHARES[segment]) / (SHARES[segment + 1] - SHARES[segment]);
        self.knots[segment] + along * (self.knots[segment + 1] - self.knots[segment])
    }

    fn tail_level(&self, start: f64, share: f64) -> f64 {
        (start - self.tail * (1.0 - share).ln()).min(self.cap)
    }

    /// The mean of 1 + amount in a tail that starts at this level.
    fn tail_mean(&self, start: f64) -> f64 {
        let cut = ((start - self.cap) * (1.0 - self.tail) / self.tail).exp();
        start.exp() * (1.0 - self.tail * cut) / (1.0 - self.tail)
    }

    /// The integral of 1 + amount from this share up to p90.
    fn body_sum(&self, from_share: f64) -> f64 {
        let segment_sum = |segment: usize| {
            let (from, to) = (SHARES[segment].max(from_share), SHARES[segment + 1]);
            if from >= to {
                return 0.0;
            }
            let start = self.level_at(from);
            let rise = self.knots[segment + 1] - start;
            (to - from) * start.exp() * if rise > 1e-9 { rise.exp_m1() / rise } else { 1.0 }
        };
        (0..3).map(segment_sum).sum()
    }
}

/// To five digits, which is all that a level holds: a job that always takes 3,600 s is told so.
fn rounded(amount: f64) -> f64 {
    let (scale, is_fraction) = last_digit(amount);
    if is_fraction { (amount * scale).round() / scale } else { (amount / scale).round() * scale }
}

/// The fifth digit of an amount counts in this power of ten, or, if the flag is set, in its inverse.
fn last_digit(amount: f64) -> (f64, bool) {
    const POWERS: [f64; 17] =
        [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16];
    let digits = (amount as u64).checked_ilog10().unwrap_or(0) as usize;
    (POWERS[digits.abs_diff(4)], digits < 4)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::predict::target::level;

    fn distribution(mean: f64, cap: Option<f64>) -> Distribution {
        Distribution::new([100.0, 1_000.0, 3_000.0].map(level), level(mean), cap)
    }

    fn assert_near(got: Figures, wanted: Figures) {
        assert!(got.iter().zip(wanted).all(|(got, wanted)| (got / wanted - 1.0).abs() < 0.01), "{got:?}");
    }

    #[test]
    fn it_gives_back_what_it_was_fitted_to() {
        assert_near(distribution(2_000.0, None).given(0.0), [100.0, 1_000.0, 3_000.0, 2_000.0]);
        assert_near(distribution(1_500.0, Some(20_000.0)).given(0.0), [100.0, 1_000.0, 3_000.0, 1_500.0]);
    }

    #[test]
    fn the_figures_of_a_running_job_are_those_of_the_jobs_that_got_as_far() {
        let whole = distribution(1_500.0, Some(20_000.0));
        for reached in [50.0, 500.0, 2_000.0, 3_100.0] {
            let all = (0..200_000).map(|job| whole.level_at((f64::from(job) + 0.5) / 2e5).exp_m1());
            let longer: Vec<f64> = all.filter(|&amount| amount >= reached).collect();
            let at = |tenths: usize| longer[longer.len() * tenths / 10];
            assert_near(whole.given(reached), [at(1), at(5), at(9), longer.iter().sum::<f64>() / longer.len() as f64]);
        }
    }

    #[test]
    fn a_job_that_has_not_started_gets_the_fitted_figures_to_the_last_bit() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..50_000 {
            let mut quantiles = [0; 3].map(|_| (random.f32() * 28.0 - 1.0).max(0.0));
            quantiles.sort_by(f32::total_cmp);
            // Half of these caps lie on a tie.
            let cap = random.bool().then(|| f64::from(5 * random.u32(20_000..200_000)));
            let mean = random.f32() * 28.0 - 1.0;
            let fitted = Distribution::new(quantiles, mean, cap).given(0.0);
            assert_eq!(figures(quantiles, mean, cap, 0.0).map(f64::to_bits), fitted.map(f64::to_bits));
        }
    }

    #[test]
    fn the_cap_binds_until_a_job_has_outrun_it() {
        let capped = distribution(9_000.0, Some(3_600.0));
        assert!(capped.given(3_500.0).iter().all(|amount| (3_500.0..3_600.001).contains(amount)));
        assert!(capped.given(50_000.0)[1] > 60_000.0);
    }
}
