//! `swarmfit check`.

use std::path::PathBuf;

use swarmfit_solver::check::check_rows;
use swarmfit_solver::formats::{self, Consumer};

use super::flags::problem_files::ProblemFiles;
use super::flags::rules::AnswerRuleFlags;
use crate::failure::{Failure, Result};
use crate::terminal;

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub struct Args {
    #[command(flatten)]
    files: ProblemFiles,
    /// The answer to verify, as `solve` or `serve` wrote it
    #[arg(long, value_name = "FILE")]
    placements: PathBuf,
    /// Its steps, as `solve --plan` wrote them; a JSON answer has its own
    #[arg(long, value_name = "FILE")]
    plan: Option<PathBuf>,
    #[command(flatten)]
    rules: AnswerRuleFlags,
}

pub fn run(args: &Args) -> Result {
    let rules = args.rules.read()?.finish(Consumer::Check)?.solver.rules;
    let problem = args.files.read_under(&rules, None)?;
    let mut answer = formats::read_answer(&args.placements)?;
    terminal::warn(&answer.warnings);
    if let Some(plan) = args.plan.as_ref().map(formats::read_plan).transpose()? {
        terminal::warn(&plan.warnings);
        answer.value.steps = Some(plan.value);
    }
    let violations = check_rows(&problem, &rules, &answer.value);
    for violation in &violations {
        terminal::say(&violation.to_string());
    }
    if !violations.is_empty() {
        return Err(Failure::Other(format!("{} has {} violation(s)", args.placements.display(), violations.len())));
    }
    let left_out = answer.value.rows.iter().filter(|row| row.node.is_none()).count();
    let placed = problem.jobs().iter().filter(|job| job.running.is_none()).count() - left_out;
    terminal::say(&format!("valid: {placed} placed within every rule, {left_out} left out with cause"));
    Ok(())
}
