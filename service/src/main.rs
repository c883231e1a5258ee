//! The `swarmfit` command.

mod clusters;
mod commands;
mod dashboard;
mod failure;
mod http;
mod kubernetes;
mod logging;
mod openapi;
mod progress;
mod settings;
mod signals;
mod terminal;
mod text_file;

use std::process::ExitCode;

use clap::CommandFactory;

use self::commands::Cli;

/// A batch is many small objects, made on one thread and freed on another, which the system's allocator is slow at.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => {
            terminal::note(&format!("error: {failure}"));
            failure.exit_code()
        }
    }
}

fn run() -> failure::Result {
    let arguments = settings::complete(Cli::command(), std::env::args_os().collect())?;
    commands::run(&Cli::command().get_matches_from(arguments))
}
