//! The flags that name a cluster and its jobs.

use std::path::{Path, PathBuf};

use swarmfit_solver::formats;
use swarmfit_solver::model::{Problem, Rules};
use swarmfit_solver::predict::Predictor;

use crate::failure::Result;
use crate::terminal;

#[derive(clap::Args)]
pub struct NodesFlag {
    /// The cluster, as CSV, JSON, or the output of kubectl or scontrol
    #[arg(long = "nodes", id = "nodes", value_name = "FILE")]
    pub path: PathBuf,
}

#[derive(clap::Args)]
pub struct ProblemFiles {
    #[command(flatten)]
    nodes: NodesFlag,
    /// The waiting and running jobs, as CSV, JSON, or the output of kubectl, scontrol, squeue or sacct
    #[arg(long, value_name = "FILE")]
    jobs: PathBuf,
}

impl ProblemFiles {
    pub fn paths(&self) -> [&Path; 2] {
        [&self.nodes.path, &self.jobs]
    }

    /// Reads both files, and prints their warnings.
    pub fn read(&self) -> Result<Problem> {
        let problem = formats::read_problem(&self.nodes.path, &self.jobs)?;
        terminal::warn(&problem.warnings);
        Ok(problem.value)
    }

    /// The same, and compares them with the rules. A model fills in the durations that are missing.
    pub fn read_under(&self, rules: &Rules, model: Option<&Predictor>) -> Result<Problem> {
        let problem = match model {
            Some(model) => formats::read_problem_with_model(&self.nodes.path, &self.jobs, model, rules.now_ms)?,
            None => formats::read_problem(&self.nodes.path, &self.jobs)?,
        };
        terminal::warn(&problem.warnings);
        terminal::warn(&rules.review(problem.value.nodes(), problem.value.jobs().iter())?);
        Ok(problem.value)
    }
}
