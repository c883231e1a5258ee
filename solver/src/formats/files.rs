//! Reading files by path.

use std::path::Path;

use super::forecast::Forecast;
use super::imported::{self, Input};
use super::jobs::JOBS;
use super::lists::Origin;
use super::source::{self, Loaded, Source};
use crate::model::{Job, Node, Problem, Team, validate_jobs};
use crate::predict::Predictor;
use crate::{Error, Parameters, Result};

/// Reads a cluster and its jobs. Unlike [`Problem::new`], it gives the file and line of a fault between the two.
pub fn read_problem(nodes: impl AsRef<Path>, jobs: impl AsRef<Path>) -> Result<Loaded<Problem>> {
    load_problem(nodes.as_ref(), jobs.as_ref(), None)
}

/// The same, and gives each job with no duration the model's mean, for one that has already run as long by `now_ms`.
pub fn read_problem_with_model(
    nodes: impl AsRef<Path>,
    jobs: impl AsRef<Path>,
    model: &Predictor,
    now_ms: Option<i64>,
) -> Result<Loaded<Problem>> {
    load_problem(nodes.as_ref(), jobs.as_ref(), Some(Forecast { model, now_ms }))
}

fn load_problem(nodes_path: &Path, jobs_path: &Path, forecast: Option<Forecast<'_>>) -> Result<Loaded<Problem>> {
    let (nodes, jobs) = Input::open_pair(nodes_path, jobs_path)?;
    let Loaded { value: snapshot, warnings } = imported::snapshot(nodes, jobs, forecast)?;
    Ok(Loaded { value: snapshot.problem, warnings })
}

/// Reads a list of nodes.
pub fn read_nodes(path: impl AsRef<Path>) -> Result<Loaded<Vec<Node>>> {
    let mut warnings = Vec::new();
    let value = Input::open(path.as_ref())?.nodes(&mut warnings)?;
    warnings.dedup();
    Ok(Loaded { value, warnings })
}

/// Reads a list of waiting and running jobs.
pub fn read_jobs(path: impl AsRef<Path>) -> Result<Loaded<Vec<Job>>> {
    load(path.as_ref(), |origin, warnings| {
        let jobs = origin.jobs(warnings)?;
        validate_jobs(&jobs).map_err(|fault| origin.locate(&JOBS, *fault))?;
        Ok(jobs)
    })
}

/// Reads a list of teams.
pub fn read_teams(path: impl AsRef<Path>) -> Result<Loaded<Vec<Team>>> {
    load(path.as_ref(), |origin, warnings| origin.teams(warnings))
}

/// Reads what past jobs asked for. Names may repeat; users, places and every term but `exclusive` are ignored.
pub fn read_history(path: impl AsRef<Path>) -> Result<Loaded<Vec<Job>>> {
    load(path.as_ref(), |origin, warnings| origin.history(warnings))
}

/// Reads saved parameters.
pub fn read_parameters(path: impl AsRef<Path>) -> Result<Parameters> {
    let source = Source::read(path.as_ref())?;
    Parameters::from_json(&source.text).map_err(|error| source.error(error))
}

/// Reads a model that [`Predictor::to_bytes`] wrote.
pub fn read_model(path: impl AsRef<Path>) -> Result<Predictor> {
    let (bytes, name) = source::read_file(path.as_ref())?;
    Predictor::from_bytes(&bytes).map_err(|error| match error {
        Error::Input(error) => source::in_file(Some(name), *error),
        other => other,
    })
}

fn load<T>(path: &Path, read: impl FnOnce(Origin<'_>, &mut Vec<String>) -> Result<T>) -> Result<Loaded<T>> {
    let mut warnings = Vec::new();
    let value = read(Origin::File(&Source::read(path)?), &mut warnings)?;
    warnings.dedup();
    Ok(Loaded { value, warnings })
}
