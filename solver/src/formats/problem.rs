//! A list of nodes and a list of jobs, as one problem.

use super::field::Schema;
use super::forecast::Forecast;
use super::jobs::{JOBS, job, job_up_to_its_limit};
use super::lists::{Origin, Read};
use super::nodes::NODES;
use super::time::day_numbers_warning;
use crate::Result;
use crate::base::time::seconds;
use crate::model::{Job, List, Problem};

/// Reads both lists and checks them against each other.
pub(super) fn problem(
    nodes: Origin<'_>,
    jobs: Origin<'_>,
    forecast: Option<Forecast<'_>>,
    warnings: &mut Vec<String>,
) -> Result<Problem> {
    let node_list = nodes.nodes(warnings)?;
    let job_list = self::jobs(jobs, forecast, warnings)?;
    Problem::checked(node_list, job_list).map_err(|fault| match fault.list {
        List::Nodes => nodes.locate(&NODES, *fault),
        _ => with_jobs_schema(forecast, |schema| jobs.locate(schema, *fault)),
    })
}

/// Reads the jobs of a problem, with the durations that a model gives them.
pub(super) fn jobs(jobs: Origin<'_>, forecast: Option<Forecast<'_>>, warnings: &mut Vec<String>) -> Result<Vec<Job>> {
    // To a model, a time limit is one feature among others.
    let read: Read<Job> = if forecast.is_some() { job } else { job_up_to_its_limit };
    let mut job_list = with_jobs_schema(forecast, |schema| jobs.jobs_by(schema, read, warnings))?;
    warnings.extend(day_numbers_warning(job_list.iter().filter_map(|job| job.terms().submit_ms).map(seconds)));
    if let Some(forecast) = forecast {
        forecast.fill(jobs, &mut job_list, warnings)?;
    }
    Ok(job_list)
}

/// Jobs may also have the model's features.
fn with_jobs_schema<T>(forecast: Option<Forecast<'_>>, read: impl FnOnce(&Schema) -> T) -> T {
    let features: Vec<&str> =
        forecast.iter().flat_map(|forecast| forecast.model.attributes()).map(String::as_str).collect();
    let [columns, fields] = [JOBS.ignored_columns, JOBS.ignored_fields].map(|names| [names, &features[..]].concat());
    read(&Schema { ignored_columns: &columns, ignored_fields: &fields, ..JOBS })
}
