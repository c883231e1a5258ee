//! When a GPU waits.

use std::fmt;

use crate::model::FED_IDLE_SHARE;

/// Starvation is persistent if this part of the iterations starve.
const PERSISTENT_PART: f64 = 0.9;
/// It is periodic if the idle share correlates this well with itself a period later, and a period fits thrice.
const PERIODIC_CORRELATION: f64 = 0.5;
const MIN_PERIODS: usize = 3;
/// The period is looked for in this many of the last iterations.
const MAX_SEARCHED: usize = 15_000;

/// How a GPU's waits are spread over a run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pattern {
    /// It idles under 2% of the time.
    Fed,
    /// It waits in nine of ten iterations or more.
    Persistent,
    /// Its waits come back after this many iterations.
    Periodic(usize),
    /// It waits now and then.
    Irregular,
}

impl Pattern {
    /// The name used in JSON.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Fed => "fed",
            Self::Persistent => "persistent",
            Self::Periodic(_) => "periodic",
            Self::Irregular => "irregular",
        }
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Periodic(period) => write!(f, "periodic, every {period} iterations"),
            _ => f.write_str(self.name()),
        }
    }
}

/// One iteration, as the GPU sees it.
#[derive(Clone, Copy)]
pub(super) struct Beat {
    idle_ns: f64,
    whole_ns: f64,
}

impl Beat {
    /// The next batch is ready this long after the GPU began on the last.
    pub fn new(ready_ns: f64, gpu_ns: f64) -> Self {
        Self { idle_ns: (ready_ns - gpu_ns).max(0.0), whole_ns: ready_ns.max(gpu_ns) }
    }
}

pub(super) fn idle_share(beats: impl Iterator<Item = Beat>) -> f64 {
    let (idle_ns, whole_ns) = beats.fold((0.0, 0.0), |sums, beat| (sums.0 + beat.idle_ns, sums.1 + beat.whole_ns));
    idle_ns / whole_ns
}

/// The idle share, and its pattern.
pub(super) fn judge(beats: &[Beat]) -> (f64, Pattern) {
    let share = idle_share(beats.iter().copied());
    let shares: Vec<f64> = beats.iter().map(|beat| beat.idle_ns / beat.whole_ns).collect();
    let starved = shares.iter().filter(|&&share| share > 0.0).count();
    let pattern = if share < FED_IDLE_SHARE {
        Pattern::Fed
    } else if starved as f64 >= PERSISTENT_PART * beats.len() as f64 {
        Pattern::Persistent
    } else {
        period(&shares[shares.len().saturating_sub(MAX_SEARCHED)..]).map_or(Pattern::Irregular, Pattern::Periodic)
    };
    (share, pattern)
}

/// The top of the first high peak of the autocorrelation, after it has once fallen below zero.
fn period(values: &[f64]) -> Option<usize> {
    let mean = values.iter().sum::<f64>() / values.len() as f64;
    let centred: Vec<f64> = values.iter().map(|value| value - mean).collect();
    let product = |lag: usize| centred.iter().zip(&centred[lag..]).map(|(a, b)| a * b).sum::<f64>();
    let variance = product(0);
    let lags = (1..=values.len() / MIN_PERIODS).map(|lag| (lag, product(lag) / variance));
    let peak = lags.skip_while(|lag| lag.1 > 0.0).skip_while(|lag| lag.1 < PERIODIC_CORRELATION);
    peak.take_while(|lag| lag.1 >= PERIODIC_CORRELATION).max_by(|a, b| a.1.total_cmp(&b.1)).map(|lag| lag.0)
}
