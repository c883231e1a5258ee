//! What is minimised.

/// The integer that stands for a gradient of one.
const GRADIENT_UNIT: f32 = 100.0;
/// An outcome more than this many times the predicted mean pulls no harder on the choice of a split.
const MAX_RATIO: f32 = 20.0;

/// One row's true and predicted levels.
#[derive(Debug, Clone, Copy)]
pub struct Fit {
    pub actual: f32,
    pub predicted: f32,
}

impl Fit {
    #[inline]
    fn residual(self) -> f32 {
        self.actual - self.predicted
    }
}

#[derive(Debug, Clone, Copy)]
pub enum Loss {
    /// Pinball loss: this share of the outcomes should lie at or below the prediction.
    Quantile(f32),
    /// The prediction should be the level of the mean amount, not the mean of the levels.
    Mean,
}

impl Loss {
    /// The direction in which the prediction should move.
    #[inline]
    pub fn gradient(self, row: Fit) -> i32 {
        let gradient = match self {
            Self::Quantile(share) => share - f32::from(row.residual() <= 0.0),
            Self::Mean => row.residual().exp().min(MAX_RATIO) - 1.0,
        };
        (gradient * GRADIENT_UNIT) as i32
    }

    /// The one step that best fits these rows, of which there is at least one.
    pub fn best_step(self, rows: impl Iterator<Item = Fit>) -> f32 {
        match self {
            Self::Quantile(share) => {
                let mut residuals: Vec<f32> = rows.map(Fit::residual).collect();
                let rank = ((residuals.len() - 1) as f32 * share).round() as usize;
                *residuals.select_nth_unstable_by(rank, f32::total_cmp).1
            }
            // A ratio of totals, since a mean of ratios is ruled by the one job that was expected to be brief.
            Self::Mean => {
                let add = |(actual, predicted): (f64, f64), row: Fit| {
                    (actual + f64::from(row.actual.exp()), predicted + f64::from(row.predicted.exp()))
                };
                let (actual, predicted) = rows.fold((0.0, 0.0), add);
                (actual / predicted).ln() as f32
            }
        }
    }
}
