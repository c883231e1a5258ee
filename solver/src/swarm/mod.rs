//! The particle swarm. A particle is the parameters of a greedy rule, so every particle is a feasible placement.

mod bench_case;
pub(crate) mod churn;
mod classes;
mod costs;
mod cpu;
mod decoder;
mod fitness;
mod gpu;
mod image;
mod memos;
mod motion;
mod order;
mod parameters;
#[cfg(test)]
mod plain_decoder;
mod policy;
mod refine;
mod sample;
mod search;
pub(crate) mod sequence;
mod space;
mod start;
mod task;
#[cfg(test)]
mod tests;
mod waste;
mod workload;

pub(crate) use bench_case::Steps;
pub(crate) use costs::Costs;
pub use parameters::Parameters;
pub(crate) use policy::{Tuning, place, tune};
pub(crate) use search::{Budget, GPU_PARTICLES};
pub(crate) use sequence::Effort;
