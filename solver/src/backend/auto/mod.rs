//! How `auto` chooses: by the timings that `swarmfit bench` stored, or else by built-in thresholds.

mod rule;
mod store;
#[cfg(test)]
mod tests;
mod timing;

pub(super) use rule::{Presence, Verdict, decide, is_tiny, useful_gpus};
pub(super) use store::with_timings;
pub(crate) use store::{adopt, save};
pub(crate) use timing::Timing;
