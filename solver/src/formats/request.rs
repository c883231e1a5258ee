//! A whole request in one JSON document.

use std::str::FromStr;

use super::json::Json;
use super::lists::{self, Origin};
use super::quantity::{self, Notation, Rounding, Unit, parse_duration};
use super::record::{DOCUMENT_MEMBERS, parse_flag};
use super::source::Source;
use crate::model::{Job, Problem};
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
}

impl Request {
    /// Reads a request from UTF-8.
    pub fn from_json(bytes: Vec<u8>) -> Result<Self> {
        read_document(bytes, |problem, options| {
            let mut request = Self {
                problem,
                options: Options::default(),
                history: Vec::new(),
                parameters: None,
                return_parameters: false,
            };
            options.map(|options| request.read_options(options)).transpose()?;
            Ok(request)
        })
    }

    fn read_options(&mut self, object: Json<'_>) -> Result<()> {
        let [policy, backend, seed, particles, steps, time_limit, window, history, parameters, return_parameters] =
            object.members([
                "policy",
                "backend",
                "seed",
                "particles",
                "steps",
                "time_limit",
                "window",
                "history",
                "parameters",
                "return_parameters",
            ])?;
        self.options = Options {
            policy: scalar(policy, FromStr::from_str)?.unwrap_or_default(),
            backend: scalar(backend, FromStr::from_str)?.unwrap_or_default(),
            seed: scalar(seed, whole_number)?.unwrap_or_default(),
            particles: scalar(particles, whole_number)?,
            steps: scalar(steps, whole_number)?,
            time_limit: scalar(time_limit, parse_duration)?,
            window: scalar(window, whole_number)?,
            ..Options::default()
        };
        self.options.validate().map_err(|error| object.error(error))?;
        self.history =
            history.map(|list| Origin::Member(list).history(&mut Vec::new())).transpose()?.unwrap_or_default();
        self.parameters =
            parameters.map(|saved| Parameters::from_json(saved.raw).map_err(|error| saved.error(error))).transpose()?;
        self.return_parameters = scalar(return_parameters, parse_flag)?.unwrap_or_default();
        Ok(())
    }
}

/// Reads the nodes and the jobs, and leaves the options to `finish`.
pub(super) fn read_document<T>(
    bytes: Vec<u8>,
    finish: impl FnOnce(Problem, Option<Json<'_>>) -> Result<T>,
) -> Result<T> {
    let source = Source::from_request(bytes)?;
    let document = Json::parse(&source)?;
    let [nodes, jobs, options] = document.members(DOCUMENT_MEMBERS)?;
    let nodes = Origin::Member(nodes.ok_or_else(|| document.missing("nodes"))?);
    let jobs = Origin::Member(jobs.ok_or_else(|| document.missing("jobs"))?);
    finish(lists::problem(nodes, jobs, &mut Vec::new())?, options)
}

pub(super) fn scalar<T>(value: Option<Json<'_>>, parse: fn(&str) -> Result<T, InputError>) -> Result<Option<T>> {
    value.map(|value| value.scalar(parse)).transpose()
}

pub(super) fn whole_number<T: TryFrom<u64>>(text: &str) -> Result<T, InputError> {
    let number = quantity::parse(text, Unit::Count, Rounding::Up, Notation::Strict)?;
    T::try_from(number)
        .map_err(|_| InputError::new("invalid_option", format!("{number} is too large"), "give a smaller number"))
}
