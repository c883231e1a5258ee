//! The costs that the swarm tunes, and the order of a batch.

pub(crate) mod bounds;
pub(crate) mod classes;
pub(crate) mod costs;
pub(crate) mod order;
pub(crate) mod parameters;
pub(crate) mod rule;
pub(crate) mod start;
mod waste;
pub(crate) mod workload;
