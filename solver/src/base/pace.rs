//! The time of one step, from the steps seen so far.

/// A running mean and variance, by Welford's method. The unit of time is the caller's.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Pace {
    steps: f64,
    mean: f64,
    squares: f64,
}

impl Pace {
    /// Counts `steps`, above zero, that took `time` together.
    pub fn add(&mut self, time: f64, steps: f64) {
        let (each, before) = (time / steps, self.mean);
        self.steps += steps;
        self.mean += (each - before) * steps / self.steps;
        self.squares += steps * (each - before) * (each - self.mean);
    }

    pub fn step_time(&self) -> Option<f64> {
        (self.steps > 0.0).then_some(self.mean)
    }

    /// The standard deviation over the mean.
    pub fn unevenness(&self) -> f64 {
        if self.mean > 0.0 { (self.squares.max(0.0) / self.steps).sqrt() / self.mean } else { 0.0 }
    }
}
