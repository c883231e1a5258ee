//! `swarmfit check`.

use std::path::PathBuf;

use swarmfit_solver::check::check_rows;
use swarmfit_solver::formats;

use crate::failure::{Failure, Result};
use crate::terminal;

#[derive(clap::Args)]
pub struct Args {
    /// The cluster, as CSV or JSON
    #[arg(long, value_name = "FILE")]
    nodes: PathBuf,
    /// The waiting and running jobs, as CSV or JSON
    #[arg(long, value_name = "FILE")]
    jobs: PathBuf,
    /// The answer to verify, as `solve` or `serve` wrote it
    #[arg(long, value_name = "FILE")]
    placements: PathBuf,
}

pub fn run(args: &Args) -> Result {
    let problem = formats::read_problem(&args.nodes, &args.jobs)?;
    let rows = formats::read_answer(&args.placements)?;
    terminal::warn(&[problem.warnings, rows.warnings].concat());
    let violations = check_rows(&problem.value, &rows.value);
    for violation in &violations {
        terminal::say(&violation.to_string());
    }
    if !violations.is_empty() {
        return Err(Failure::Other(format!("{} has {} violation(s)", args.placements.display(), violations.len())));
    }
    let left_out = rows.value.iter().filter(|row| row.node.is_none()).count();
    let placed = problem.value.jobs().iter().filter(|job| job.running.is_none()).count() - left_out;
    terminal::say(&format!("valid: {placed} placed within every rule, {left_out} left out with no room"));
    Ok(())
}
