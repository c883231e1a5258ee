//! `swarmfit kernels`.

mod figures;
mod flags;
mod occupancy;
mod pairs;
mod predict;
mod schedule;
mod timeline;

use crate::failure::Result;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Tell how many blocks of a kernel a GPU holds at once, and what limits that
    Occupancy(occupancy::Args),
    /// Predict each kernel's run time from its first blocks
    Predict(predict::Args),
    /// Run kernels together, block by block, under each scheduling policy
    Simulate(schedule::Args),
    /// Compare the policies over every pair of the kernels
    Pairs(pairs::Args),
}

impl Command {
    pub fn run(self) -> Result {
        match self {
            Self::Occupancy(args) => occupancy::run(&args),
            Self::Predict(args) => predict::run(&args),
            Self::Simulate(args) => schedule::run(&args),
            Self::Pairs(args) => pairs::run(&args),
        }
    }
}
