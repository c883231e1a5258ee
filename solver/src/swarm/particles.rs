//! What the search asks of a back end.

use super::fitness::Fitness;
use crate::Result;
use crate::backend::arbiter::Turns;

/// One back end's swarm.
pub(super) trait Swarm {
    /// Moves and scores every particle, and gives each one's best fitness so far.
    /// If `go_on` turns false it gives `None` and leaves the bests as they were; no step may follow.
    fn step(&mut self, step: u32, go_on: &(dyn Fn() -> bool + Sync)) -> Result<Option<&[Fitness]>>;

    /// Its place on the device, which it yields within a step.
    fn turns(&self) -> &Turns;

    fn best_position(&mut self, particle: usize) -> Result<Vec<i32>>;
}
