//! `swarmfit predict`.

mod backtest;
mod chart;
mod history;
mod run;
mod train;

use crate::failure::Result;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Learn a model from finished jobs
    Train(train::Args),
    /// Predict waiting and running jobs
    Run(run::Args),
    /// Measure the predictions on the last 30% of a history, beside simple rules
    Backtest(backtest::Args),
}

impl Command {
    pub fn run(self) -> Result {
        match self {
            Self::Train(args) => train::run(&args),
            Self::Run(args) => run::run(&args),
            Self::Backtest(args) => backtest::run(&args),
        }
    }
}
