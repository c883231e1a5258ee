//! The particle swarm. A particle is the parameters of a greedy rule, so every particle is a feasible placement.

mod classes;
mod cpu;
mod fitness;
mod gpu;
mod image;
mod motion;
mod order;
mod parameters;
mod policy;
mod sample;
mod search;
mod space;
mod start;
mod task;
#[cfg(test)]
mod tests;
mod waste;
mod workload;

#[cfg(any(test, feature = "bench-support"))]
pub(crate) use classes::Classes;
pub use parameters::Parameters;
pub(crate) use policy::{Tuning, place};
pub(crate) use search::Budget;
