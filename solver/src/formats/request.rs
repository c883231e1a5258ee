//! A whole request in one JSON document.

use std::sync::Arc;

use super::forecast::Forecast;
use super::json::Json;
use super::lists::Origin;
use super::problem;
use super::record::DOCUMENT_MEMBERS;
use super::source::Source;
use super::unused_options::Consumer;
use crate::model::{Job, Problem};
use crate::option_set::OptionSet;
use crate::predict::Predictor;
use crate::{InputError, Options, Parameters, Result};

/// The document `{"nodes": [...], "jobs": [...], "options": {...}}`.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Request {
    /// The nodes and the jobs.
    pub problem: Problem,
    /// How to solve.
    pub options: Options,
    /// Past jobs to tune on.
    pub history: Vec<Job>,
    /// Parameters to start from.
    pub parameters: Option<Parameters>,
    /// Whether the answer should carry the tuned parameters.
    pub return_parameters: bool,
    /// Such as a team that the rules do not list.
    pub warnings: Vec<String>,
}

impl Request {
    /// Reads a request from UTF-8. If it has the option `predict`, `model` fills in the durations that it lacks.
    pub fn from_json(bytes: Vec<u8>, model: Option<&Predictor>) -> Result<Self> {
        Self::from_json_over(bytes, model, &OptionSet::default())
    }

    /// The same, with `defaults` for the options that it leaves out.
    #[doc(hidden)]
    pub fn from_json_over(bytes: Vec<u8>, model: Option<&Predictor>, defaults: &OptionSet) -> Result<Self> {
        read_document(bytes, |nodes, jobs, object| {
            let mut set = defaults.overridden_by(object)?;
            let mut warnings = set.restrict_to(Consumer::Request);
            if set.predict && model.is_none() {
                warnings.push("the server has no model, so no duration is predicted".into());
            }
            let rules = &set.solver.rules;
            let forecast = model.filter(|_| set.predict).map(|model| Forecast { model, now_ms: rules.now_ms });
            let problem = problem::problem(nodes, jobs, forecast, &mut warnings)?;
            let in_options = |error: InputError| match object {
                Some(object) => object.error(error),
                None => error.into(),
            };
            warnings.extend(rules.review(problem.nodes(), problem.jobs().iter()).map_err(in_options)?);
            Ok(Self::new(problem, set, warnings))
        })
    }

    pub(super) fn new(problem: Problem, set: OptionSet, warnings: Vec<String>) -> Self {
        Self {
            problem,
            options: set.solver,
            history: Arc::unwrap_or_clone(set.history),
            parameters: set.parameters.map(Arc::unwrap_or_clone),
            return_parameters: set.return_parameters,
            warnings,
        }
    }
}

/// Finds the nodes, the jobs and the options, and leaves them to `read`.
pub(super) fn read_document<T>(
    bytes: Vec<u8>,
    read: impl FnOnce(Origin<'_>, Origin<'_>, Option<Json<'_>>) -> Result<T>,
) -> Result<T> {
    let source = Source::from_request(bytes)?;
    let document = Json::parse(&source)?;
    let [nodes, jobs, options] = document.members(DOCUMENT_MEMBERS)?;
    let nodes = Origin::Member(nodes.ok_or_else(|| document.missing("nodes"))?);
    let jobs = Origin::Member(jobs.ok_or_else(|| document.missing("jobs"))?);
    read(nodes, jobs, options)
}
