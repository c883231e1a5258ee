//! The flags that fix a search.

use swarmfit_solver::backend::Backend;
use swarmfit_solver::{Options, Search};

use super::printing::names;

#[derive(clap::Args)]
pub struct SearchFlags {
    #[arg(long, default_value_t, help = format!("Where the search runs: {}", names(Backend::ALL)))]
    backend: Backend,
    /// With --particles and --steps, fixes the answer on every back end
    #[arg(long, value_name = "N", default_value_t)]
    seed: u64,
    /// The size of the swarm [default: suits the problem]
    #[arg(long, value_name = "N")]
    particles: Option<u32>,
    /// The most steps to search for; 0 places with the starting parameters [default: suits the problem]
    #[arg(long, value_name = "N")]
    steps: Option<u32>,
}

/// The flags that run this search again.
pub fn repeating(Search { seed, particles, steps, refine, .. }: Search) -> String {
    let refining = if refine > 0 { format!(" --refine {refine}") } else { String::new() };
    format!("--seed {seed} --particles {particles} --steps {steps}{refining}")
}

impl SearchFlags {
    /// The solver's defaults, with these flags applied.
    pub fn options(&self) -> Options {
        let mut options = Options::default();
        options.backend = self.backend;
        options.seed = self.seed;
        options.particles = self.particles;
        options.steps = self.steps;
        options
    }
}
