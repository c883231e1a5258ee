//! The flags that name a cluster and its jobs.

use std::path::{Path, PathBuf};

use swarmfit_solver::formats;
use swarmfit_solver::model::Problem;

use crate::failure::Result;
use crate::terminal;

#[derive(clap::Args)]
pub struct ProblemFiles {
    /// The cluster, as CSV or JSON
    #[arg(long, value_name = "FILE")]
    nodes: PathBuf,
    /// The waiting and running jobs, as CSV or JSON
    #[arg(long, value_name = "FILE")]
    jobs: PathBuf,
}

impl ProblemFiles {
    pub fn paths(&self) -> [&Path; 2] {
        [&self.nodes, &self.jobs]
    }

    /// Reads both files, and prints their warnings.
    pub fn read(&self) -> Result<Problem> {
        let problem = formats::read_problem(&self.nodes, &self.jobs)?;
        terminal::warn(&problem.warnings);
        Ok(problem.value)
    }
}
