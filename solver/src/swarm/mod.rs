//! The particle swarm. A particle is the parameters of a greedy rule, so every particle is a feasible placement.

pub(crate) mod batch;
mod bench_case;
pub(crate) mod budget;
pub(crate) mod churn;
mod cpu;
mod decoder;
mod fitness;
mod gpu;
mod image;
mod memos;
mod merit;
mod motion;
pub(crate) mod online;
mod particles;
#[cfg(test)]
mod plain_decoder;
mod refine;
mod sample;
mod search;
pub(crate) mod sequence;
mod space;
mod task;
mod tasks;
#[cfg(test)]
mod tests;

pub(crate) use bench_case::Steps;
pub(crate) use search::GPU_PARTICLES;
