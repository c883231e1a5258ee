//! The flags that fix a search.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use swarmfit_solver::backend::Backend;
use swarmfit_solver::{Search, formats};

use super::policy_file::Overrides;
use crate::commands::printing::names;
use crate::failure::Result;

#[derive(clap::Args)]
pub struct SearchFlags {
    #[arg(long, help = format!("Where the search runs: {} [default: {}]", names(Backend::ALL), Backend::default()))]
    backend: Option<Backend>,
    /// With --particles and --steps, fixes the answer on every back end [default: 0]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// The size of the swarm [default: suits the problem]
    #[arg(long, value_name = "N")]
    particles: Option<u32>,
    /// The most steps to search for; 0 places with the starting parameters [default: suits the problem]
    #[arg(long, value_name = "N")]
    steps: Option<u32>,
    /// Start from parameters that `swarmfit tune` or --save-params wrote
    #[arg(long, value_name = "FILE")]
    params: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct TimeLimitFlag {
    /// Stop after this long, reading and writing included, with the best answer so far
    #[arg(long, value_name = "SECONDS", value_parser = formats::parse_duration)]
    time_limit: Option<Duration>,
}

/// The flags that run this search again.
pub fn repeating(Search { seed, particles, steps, refine, .. }: Search) -> String {
    let refining = if refine > 0 { format!(" --refine {refine}") } else { String::new() };
    format!("--seed {seed} --particles {particles} --steps {steps}{refining}")
}

impl SearchFlags {
    pub fn params_path(&self) -> Option<&Path> {
        self.params.as_deref()
    }

    pub fn apply(&self, overrides: &mut Overrides) -> Result {
        overrides.apply("backend", self.backend, |set| &mut set.solver.backend);
        overrides.apply("seed", self.seed, |set| &mut set.solver.seed);
        overrides.apply("particles", self.particles.map(Some), |set| &mut set.solver.particles);
        overrides.apply("steps", self.steps.map(Some), |set| &mut set.solver.steps);
        let parameters = self.params_path().map(formats::read_parameters).transpose()?;
        overrides.apply("parameters", parameters.map(Arc::new).map(Some), |set| &mut set.parameters);
        Ok(())
    }
}

impl TimeLimitFlag {
    pub fn apply(&self, overrides: &mut Overrides) {
        overrides.apply("time_limit", self.time_limit.map(Some), |set| &mut set.solver.time_limit);
    }
}
