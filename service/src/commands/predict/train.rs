//! `swarmfit predict train`.

use std::path::PathBuf;
use std::time::Instant;

use swarmfit_solver::InputError;
use swarmfit_solver::formats::OutputFile;
use swarmfit_solver::predict::Predictor;

use super::history::{ColumnFlags, read_history};
use crate::commands::printing;
use crate::failure::{Result, written};
use crate::terminal;

#[derive(clap::Args)]
pub struct Args {
    /// Finished jobs, as CSV, JSON or the output of sacct
    #[arg(long, value_name = "FILE")]
    history: PathBuf,
    /// Where to write the model
    #[arg(long, value_name = "FILE", visible_alias = "model")]
    out: PathBuf,
    #[command(flatten)]
    columns: ColumnFlags,
}

pub fn run(args: &Args) -> Result {
    let started = Instant::now();
    let out = OutputFile::new(&args.out, &[&args.history])?;
    let options = args.columns.options();
    let history = read_history(&args.history, &options)?;
    if history.is_empty() {
        let mut error = InputError::new(
            "too_little_history",
            "no job in it ran to an end",
            "give finished jobs with their durations",
        );
        error.file = Some(args.history.display().to_string());
        return Err(error.into());
    }
    let predictor = Predictor::train(&history, &options.attributes)?;
    if !predictor.is_boosted() {
        terminal::warn(&["there are too few jobs to fit trees, so answers will come straight from recent jobs".into()]);
    }
    written(&args.out, out.write(|writer| writer.write_all(&predictor.to_bytes())))?;
    printing::summary(
        [&out],
        &[format!("learned from {} jobs in {:.2} s", predictor.jobs(), started.elapsed().as_secs_f64())],
    );
    Ok(())
}
