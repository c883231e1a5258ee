//! How to query.

use std::fmt;
use std::str::FromStr;

use crate::backend::Backend;
use crate::base::text::by_name;
use crate::model::{Problem, Profiles, Rules, Team};
use crate::{InputError, Result};

/// The most nodes listed for one job.
pub const MAX_K: usize = 64;
/// The most nodes listed in one answer: waiting jobs times k.
pub const MAX_CANDIDATES: usize = 10_000_000;

/// A query's settings.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Options {
    /// The nodes to list for each job.
    pub k: usize,
    /// How they are found.
    pub mode: Mode,
    /// Where the nodes' keys are encoded, or nodes scored. It never changes the answer.
    pub backend: Backend,
    /// The profiles that jobs name. They matter only if some job has a bound on slowdown.
    pub profiles: Profiles,
    /// The teams whose quotas and limits bound their jobs.
    pub teams: Vec<Team>,
    /// The levels of the network, as in the [rules](Rules::topology). A gang is offered the nodes of its fewest domains.
    pub topology: Vec<String>,
    /// What a job's preferences are worth against the distance, as in the [rules](Rules::preference_weight_milli).
    pub preference_weight_milli: u32,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            k: 3,
            mode: Mode::default(),
            backend: Backend::default(),
            profiles: Profiles::default(),
            teams: Vec::new(),
            topology: Vec::new(),
            preference_weight_milli: Rules::default().preference_weight_milli,
        }
    }
}

impl Options {
    /// Refuses settings that are out of range.
    pub fn validate(&self) -> Result<(), InputError> {
        check_k(self.k)?;
        self.rules().validate()
    }

    pub(super) fn rules(&self) -> Rules {
        let Self { profiles, teams, topology, preference_weight_milli, .. } = self.clone();
        Rules { profiles, teams, topology, preference_weight_milli, ..Rules::default() }
    }

    pub(super) fn validate_for(&self, problem: &Problem) -> Result<(), InputError> {
        self.validate()?;
        if problem.jobs().len() * self.k <= MAX_CANDIDATES {
            return Ok(());
        }
        let jobs = problem.jobs().iter().filter(|job| job.running.is_none()).count();
        if jobs * self.k > MAX_CANDIDATES {
            let cause = format!("{} nodes for each of {jobs} jobs are more than {MAX_CANDIDATES} in all", self.k);
            let remedy = format!("give a k of at most {}, or fewer jobs", MAX_CANDIDATES / jobs);
            return Err(InputError::new("limit_exceeded", cause, remedy));
        }
        Ok(())
    }
}

pub(crate) fn check_k(k: usize) -> Result<(), InputError> {
    if (1..=MAX_K).contains(&k) {
        return Ok(());
    }
    Err(InputError::new("invalid_option", format!("k is {k}"), format!("give a number from 1 to {MAX_K}")))
}

/// How a job's best nodes are found. Both ways agree on what fits, and on each node's score.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Mode {
    /// The best among the nodes near the job on a Hilbert curve.
    #[default]
    Indexed,
    /// The best of all nodes; of equals, the first in the input.
    Exact,
}

impl Mode {
    /// Every choice.
    pub const ALL: &[Self] = &[Self::Indexed, Self::Exact];

    /// The name used on the command line and over HTTP.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Indexed => "indexed",
            Self::Exact => "exact",
        }
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Mode {
    type Err = InputError;

    fn from_str(text: &str) -> Result<Self, InputError> {
        by_name("mode", text, Self::ALL, Self::name)
    }
}
