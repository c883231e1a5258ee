//! A GPU that can be stressed: a real one, or the one of the tests.

use std::time::Duration;

use crate::Result;
use crate::model::{Channel, Sharing};

/// The intensities at which each channel is stressed. The last fills it.
pub(super) const LEVELS: usize = 3;

/// One kernel at one intensity.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Stress {
    pub channel: Channel,
    pub level: usize,
}

/// What a stress kernel did while it ran.
#[derive(Debug, Clone, Copy)]
pub(super) struct Stint {
    /// In a unit that is the same for all levels of a channel.
    pub work: f64,
    pub elapsed: Duration,
}

/// A GPU that can be stressed.
pub(super) trait Rig {
    fn sharing(&self) -> Sharing;

    /// The work that a stress does in a second, with the GPU to itself.
    fn rate_alone(&mut self, stress: Stress) -> Result<f64>;

    /// Keeps a stress running from before `meanwhile` is called until it returns.
    fn beside<T>(&mut self, stress: Stress, meanwhile: impl FnOnce() -> T) -> Result<(T, Stint)>;
}
