//! The `swarmfit` command.

mod commands;
mod failure;
mod http;
mod progress;
mod signals;
mod terminal;

use std::process::ExitCode;

use clap::Parser;

/// Places jobs on a GPU cluster, down to the GPU, or says why they must wait.
#[derive(Parser)]
#[command(version, max_term_width = 110, after_help = "To try it: swarmfit sample demo")]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
}

fn main() -> ExitCode {
    match Cli::parse().command.run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => {
            terminal::note(&format!("error: {failure}"));
            failure.exit_code()
        }
    }
}
