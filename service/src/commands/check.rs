//! `swarmfit check`.

use std::path::PathBuf;

use swarmfit_solver::check::check_rows;
use swarmfit_solver::formats;

use super::problem_files::ProblemFiles;
use crate::failure::{Failure, Result};
use crate::terminal;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    files: ProblemFiles,
    /// The answer to verify, as `solve` or `serve` wrote it
    #[arg(long, value_name = "FILE")]
    placements: PathBuf,
}

pub fn run(args: &Args) -> Result {
    let problem = args.files.read()?;
    let rows = formats::read_answer(&args.placements)?;
    terminal::warn(&rows.warnings);
    let violations = check_rows(&problem, &rows.value);
    for violation in &violations {
        terminal::say(&violation.to_string());
    }
    if !violations.is_empty() {
        return Err(Failure::Other(format!("{} has {} violation(s)", args.placements.display(), violations.len())));
    }
    let left_out = rows.value.iter().filter(|row| row.node.is_none()).count();
    let placed = problem.jobs().iter().filter(|job| job.running.is_none()).count() - left_out;
    terminal::say(&format!("valid: {placed} placed within every rule, {left_out} left out with no room"));
    Ok(())
}
