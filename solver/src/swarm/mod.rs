//! The particle swarm. A particle is the parameters of a greedy rule, so every particle is a feasible placement.

mod classes;
mod cpu;
mod fitness;
mod motion;
mod order;
mod parameters;
mod policy;
mod sample;
mod search;
mod space;
mod start;
mod task;
mod workload;

pub use parameters::Parameters;
pub(crate) use policy::{Tuning, place};
pub(crate) use search::Budget;

pub(crate) fn knob(name: &str, default: i32) -> i32 {
    static ALL: std::sync::LazyLock<std::collections::BTreeMap<String, i32>> =
        std::sync::LazyLock::new(|| std::env::vars().filter_map(|(k, v)| Some((k, v.parse().ok()?))).collect());
    ALL.get(name).copied().unwrap_or(default)
}
