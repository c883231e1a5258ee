//! Tunes the packing costs on a cluster's life, in which jobs arrive and end.
//!
//! A particle's fitness is a replay with no queue: a job that does not fit is dropped, and the GPU capacity dropped is
//! the particle's loss. That keeps the events the same for every particle, so the host writes them once.

mod bench_case;
mod centre;
mod cpu;
mod gpu;
mod history;
mod load;
mod model;
mod retuner;
mod retuning;
#[cfg(test)]
mod scalar;
mod scenario;
mod search;
mod space;
#[cfg(test)]
mod tests;

pub(crate) use self::bench_case::Replays;
pub(crate) use self::history::{History, MIN_JOBS, Past};
pub use self::retuner::Retuner;
pub use self::retuning::Retuning;
pub(crate) use self::retuning::STEPS as RETUNING_STEPS;
pub(crate) use self::scenario::Arrival;
pub(crate) use self::search::{Found, Study};
