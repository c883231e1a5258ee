//! The entry point: tune, place, summarise.

use std::ops::ControlFlow;
use std::time::Duration;

use crate::backend::Backend;
use crate::model::{Job, Outcome, Problem};
use crate::{Options, Parameters, Policy, Result};

/// Solves problems with one set of options.
pub struct Solver<'a> {
    options: Options,
    history: &'a [Job],
    parameters: Option<&'a Parameters>,
    observer: Option<&'a (dyn Fn(Progress) -> ControlFlow<()> + Sync)>,
}

/// How far the search has come.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Progress {
    /// Steps finished.
    pub steps: u32,
    /// The part of the budget spent, from 0 to 1.
    pub spent: f64,
}

/// The answer to a problem.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Solution {
    /// One for each job, in input order.
    pub outcomes: Vec<Outcome>,
    /// The figures.
    pub summary: Summary,
    /// What the caller should know, such as a node that arrived overcommitted.
    pub warnings: Vec<String>,
    /// The parameters that placed the jobs, under [`Policy::Swarm`].
    pub parameters: Option<Parameters>,
}

/// The figures of a solution.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Summary {
    /// Waiting jobs that were placed.
    pub placed_jobs: usize,
    /// Waiting jobs that still wait.
    pub unplaced_jobs: usize,
    /// GPU capacity in use, running jobs included. A GPU counts by the fuller of its compute and its memory.
    pub gpu_allocated_percent: f64,
    /// GPU capacity that is free, yet of no use to a GPU job drawn at random from the input.
    pub fragmentation_percent: f64,
    /// The policy that placed the jobs.
    pub policy: Policy,
    /// Where the search ran; never [`Backend::Auto`].
    pub backend: Backend,
    /// What replays the search, under [`Policy::Swarm`].
    pub search: Option<Search>,
    /// Time in the solver.
    pub elapsed: Duration,
}

/// The options that give the same answer again, on any back end.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Search {
    /// The seed.
    pub seed: u64,
    /// The size of the swarm.
    pub particles: u32,
    /// Steps finished.
    pub steps: u32,
}

impl<'a> Solver<'a> {
    /// A solver with no history and no saved parameters.
    pub fn new(options: Options) -> Self {
        Self { options, history: &[], parameters: None, observer: None }
    }

    /// Past jobs, which a solver with a window tunes on.
    #[must_use]
    pub fn history(mut self, history: &'a [Job]) -> Self {
        self.history = history;
        self
    }

    /// Parameters from an earlier solution, to start from.
    #[must_use]
    pub fn parameters(mut self, parameters: &'a Parameters) -> Self {
        self.parameters = Some(parameters);
        self
    }

    /// Is called often during the search, from any thread. Breaking ends the search with the best answer so far.
    #[must_use]
    pub fn observer(mut self, observer: &'a (dyn Fn(Progress) -> ControlFlow<()> + Sync)) -> Self {
        self.observer = Some(observer);
        self
    }

    /// Places every waiting job that fits, and gives a reason for each of the others.
    pub fn solve(&self, _problem: &Problem) -> Result<Solution> {
        let _ = (&self.options, self.history, self.parameters, self.observer);
        Err(crate::Error::Backend { backend: "cpu", cause: "the engine is not built yet".into() })
    }
}
