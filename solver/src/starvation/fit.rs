//! A line by least absolute deviations, so that a few stalls do not tilt it.

const ROUNDS: usize = 40;
/// A point's weight stops growing once it is within this part of the mean.
const MIN_MISS: f64 = 1e-4;

/// `y = fixed + slope x`, with neither below zero.
#[derive(Debug, Clone, Copy)]
pub(super) struct Line {
    pub fixed: f64,
    slope: f64,
    /// False if every point has the same `x`. The line then goes through zero.
    pub is_determined: bool,
    /// The median miss, as a part of `y`.
    pub error: f64,
}

impl Line {
    pub fn whole(self) -> [u64; 2] {
        [self.fixed, self.slope].map(|value| value.round() as u64)
    }

    fn miss(self, (x, y): (f64, f64)) -> f64 {
        (self.fixed + self.slope * x - y).abs()
    }
}

/// By iteratively reweighted least squares. There is a point, and each `x` is above zero.
pub(super) fn line(points: &[(f64, f64)]) -> Line {
    let is_determined = points.iter().any(|point| point.0 != points[0].0);
    let least_miss = (MIN_MISS * points.iter().map(|point| point.1).sum::<f64>() / points.len() as f64).max(1.0);
    let mut line = Line { fixed: 0.0, slope: 0.0, is_determined, error: 0.0 };
    for round in 0..ROUNDS {
        let weight = |point| if round == 0 { 1.0 } else { line.miss(point).max(least_miss).recip() };
        let weights: Vec<f64> = points.iter().map(|&point| weight(point)).collect();
        (line.fixed, line.slope) = least_squares(points, &weights, is_determined);
    }
    let mut errors: Vec<f64> = points.iter().map(|&point| line.miss(point) / point.1.max(1.0)).collect();
    Line { error: *errors.select_nth_unstable_by(points.len() / 2, f64::total_cmp).1, ..line }
}

fn least_squares(points: &[(f64, f64)], weights: &[f64], is_determined: bool) -> (f64, f64) {
    let sum = |of: &dyn Fn(f64, f64) -> f64| points.iter().zip(weights).map(|(&(x, y), w)| w * of(x, y)).sum::<f64>();
    let (mean_x, mean_y) = (sum(&|x, _| x) / sum(&|_, _| 1.0), sum(&|_, y| y) / sum(&|_, _| 1.0));
    let slope = (sum(&|x, y| (x - mean_x) * (y - mean_y)) / sum(&|x, _| (x - mean_x).powi(2))).max(0.0);
    match mean_y - slope * mean_x {
        fixed if is_determined && fixed >= 0.0 => (fixed, slope),
        _ => (0.0, sum(&|x, y| x * y) / sum(&|x, _| x * x)),
    }
}
