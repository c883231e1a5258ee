//! One file or folder for each command, and the flags and printing that they share.

mod advise;
mod bench;
mod check;
mod completions;
mod devices;
mod format;
mod interference;
mod kernels;
mod page;
mod predict;
mod printing;
mod problem_files;
mod profile;
mod query;
mod rules;
mod sample;
mod search_flags;
mod serve;
mod simulate;
mod solve;
mod starvation;
mod tune;
mod words;

use clap::Subcommand;

use crate::failure::Result;

#[derive(Subcommand)]
pub enum Command {
    /// Place the waiting jobs on the cluster
    Solve(solve::Args),
    /// From a Kubernetes or Slurm snapshot: stranded GPUs, why jobs wait, and what a better packing would free
    Advise(advise::Args),
    /// List the best nodes for each waiting job, and reserve nothing
    Query(query::Args),
    /// Verify placements with a checker that shares no code with the solver
    Check(check::Args),
    /// Replay a trace under one policy or several, on the cluster as it is or changed
    Simulate(Box<simulate::Args>),
    /// Learn a cluster's packing from its nodes and its history
    Tune(tune::Args),
    /// Predict run times and resource use from a cluster's history
    #[command(subcommand)]
    Predict(predict::Command),
    /// Measure how a command suffers from, and presses on, each part of a shared GPU
    Profile(profile::Args),
    /// Make profiles from counters or observed pairs, and predict slowdowns
    #[command(subcommand)]
    Interference(interference::Command),
    /// Answer placement and prediction requests over HTTP
    Serve(Box<serve::Args>),
    /// Predict GPU kernels' run times, and compare block schedulers
    #[command(subcommand)]
    Kernels(kernels::Command),
    /// Find out whether a job's CPU keeps its GPU fed
    #[command(subcommand)]
    Starvation(starvation::Command),
    /// Time every kernel on every back end, and store the timings by which auto chooses
    Bench(bench::Args),
    /// List the back ends, and why any is unavailable
    Devices,
    /// Write sample files to try
    Sample(sample::Args),
    /// Print a script that completes commands and flags in a shell
    Completions(completions::Args),
}

impl Command {
    pub fn run(self) -> Result {
        match self {
            Self::Solve(args) => solve::run(&args),
            Self::Advise(args) => advise::run(&args),
            Self::Query(args) => query::run(&args),
            Self::Check(args) => check::run(&args),
            Self::Simulate(args) => simulate::run(&args),
            Self::Tune(args) => tune::run(&args),
            Self::Predict(command) => command.run(),
            Self::Profile(args) => profile::run(&args),
            Self::Interference(command) => command.run(),
            Self::Serve(args) => serve::run(&args),
            Self::Kernels(command) => command.run(),
            Self::Starvation(command) => command.run(),
            Self::Bench(args) => bench::run(&args),
            Self::Devices => devices::run(),
            Self::Sample(args) => sample::run(&args),
            Self::Completions(args) => completions::run(&args),
        }
    }
}
