//! Bulk queries: the request, and the answer as CSV or JSON.

use std::io::{self, Write};

use serde::Serialize;

use super::answer::{Sequence, UnplacedJob, gpu_uuids, reason_cell};
use super::jobs::JOBS;
use super::json::Json;
use super::lists::Origin;
use super::problem;
use super::request::read_document;
use super::source::Source;
use super::spreadsheet::as_text;
use super::spreadsheet::{indices_cell, write_row};
use super::unused_options::Consumer;
use crate::model::{Fault, Job, List, Node, Problem};
use crate::option_set::OptionSet;
use crate::query::{Answer, Answers, Candidate, Options};
use crate::{InputError, Result};

/// The document that `POST /v1/queries` takes: `{"nodes": [...], "jobs": [...], "options": {...}}`.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct QueryRequest {
    /// The nodes and the jobs.
    pub problem: Problem,
    /// How to query.
    pub options: Options,
    /// Such as an option that a query has no use for.
    pub warnings: Vec<String>,
}

impl QueryRequest {
    /// Reads a request from UTF-8.
    pub fn from_json(bytes: Vec<u8>) -> Result<Self> {
        Self::from_json_over(bytes, &OptionSet::default())
    }

    /// The same, with `defaults` for the options that it leaves out.
    #[doc(hidden)]
    pub fn from_json_over(bytes: Vec<u8>, defaults: &OptionSet) -> Result<Self> {
        read_document(bytes, |nodes, jobs, options| {
            Self::new(problem::problem(nodes, jobs, None, &mut Vec::new())?, options, defaults)
        })
    }

    /// Reads `{"jobs": [...], "options": {...}}`, about a cluster that is kept elsewhere. The problem has no nodes.
    #[doc(hidden)]
    pub fn without_nodes(bytes: Vec<u8>, defaults: &OptionSet) -> Result<Self> {
        let source = Source::from_request(bytes)?;
        let document = Json::parse(&source)?;
        let [jobs, options] = document.members(["jobs", "options"])?;
        let list = Origin::Member(jobs.ok_or_else(|| document.missing("jobs"))?);
        let jobs = list.jobs(&mut Vec::new())?;
        if let Some(index) = jobs.iter().position(|job| job.running.is_some()) {
            let error = InputError::new("invalid_running_job", "a job to ask about names a node", "leave node out");
            return Err(list.locate(&JOBS, Fault { list: List::Jobs, index, field: "node", error }));
        }
        let problem = Problem::checked(Vec::new(), jobs).map_err(|fault| list.locate(&JOBS, *fault))?;
        Self::new(problem, options, defaults)
    }

    fn new(problem: Problem, options: Option<Json<'_>>, defaults: &OptionSet) -> Result<Self> {
        let mut set = defaults.overridden_by(options)?;
        let warnings = set.restrict_to(Consumer::Query);
        Ok(Self { problem, options: set.into_query(), warnings })
    }
}

/// Writes a row for each candidate of each job that fits, and one for each job that does not.
pub fn write_query_csv(writer: impl Write, problem: &Problem, answers: &Answers) -> io::Result<()> {
    let mut csv = csv::Writer::from_writer(writer);
    write_row(&mut csv, &["job", "rank", "node", "gpu_indices", "score", "reason"])?;
    let mut gpus = String::new();
    for (job, answer) in problem.jobs().iter().zip(&answers.answers) {
        let name = as_text(&job.name);
        match answer {
            Answer::Running => {}
            Answer::Fits(candidates) => {
                for (rank, candidate) in candidates.iter().enumerate() {
                    let node = as_text(&problem.nodes()[candidate.node].name);
                    let gpus = indices_cell(&mut gpus, &candidate.gpu_indices);
                    write_row(&mut csv, &[&name, &rank.to_string(), &node, gpus, &candidate.score.to_string(), ""])?;
                }
            }
            Answer::Unplaced(reason) => write_row(&mut csv, &[&name, "", "", "", "", &reason_cell(reason)])?,
        }
    }
    csv.flush()
}

/// Writes the document that `POST /v1/queries` answers with.
pub fn write_query_json(writer: impl Write, problem: &Problem, answers: &Answers) -> io::Result<()> {
    write_query_json_about(writer, problem.nodes(), problem.jobs(), answers)
}

/// The same, for jobs that are kept apart from the nodes.
#[doc(hidden)]
pub fn write_query_json_about(
    mut writer: impl Write,
    nodes: &[Node],
    jobs: &[Job],
    answers: &Answers,
) -> io::Result<()> {
    let all = || jobs.iter().zip(&answers.answers);
    let matches = || {
        all().filter_map(|(job, answer)| {
            let Answer::Fits(candidates) = answer else { return None };
            let named = || candidates.iter().map(|candidate| NamedCandidate::new(nodes, candidate));
            Some(Match { job: &job.name, candidates: Sequence(named) })
        })
    };
    let unplaced = || {
        all().filter_map(|(job, answer)| match answer {
            Answer::Unplaced(reason) => Some(UnplacedJob { job: &job.name, reason, expected_start: None }),
            _ => None,
        })
    };
    let summary = Figures {
        matched_jobs: matches().count(),
        unplaced_jobs: unplaced().count(),
        mode: answers.mode.name(),
        backend: answers.backend.name(),
        elapsed_s: answers.elapsed.as_micros() as f64 / 1e6,
    };
    let document =
        Document { matches: Sequence(matches), unplaced: Sequence(unplaced), summary, warnings: &answers.warnings };
    serde_json::to_writer(&mut writer, &document)?;
    writeln!(writer)?;
    writer.flush()
}

/// The best nodes for each job.
#[derive(Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = QueryAnswer))]
pub(super) struct Document<'a, M, U> {
    #[cfg_attr(feature = "openapi", schema(schema_with = super::schema::matches))]
    matches: M,
    #[cfg_attr(feature = "openapi", schema(value_type = Vec<UnplacedJob>))]
    unplaced: U,
    summary: Figures,
    warnings: &'a [String],
}

#[derive(Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub(super) struct Match<'a, C> {
    job: &'a str,
    #[cfg_attr(feature = "openapi", schema(value_type = Vec<NamedCandidate>))]
    candidates: C,
}

/// A node with room. The lowest score is the tightest fit.
#[derive(Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = Candidate))]
struct NamedCandidate<'a> {
    node: &'a str,
    gpu_indices: &'a [u32],
    #[serde(skip_serializing_if = "Vec::is_empty")]
    gpu_uuids: Vec<&'a str>,
    score: u32,
}

impl<'a> NamedCandidate<'a> {
    fn new(nodes: &'a [Node], Candidate { node, gpu_indices, score }: &'a Candidate) -> Self {
        Self { node: &nodes[*node].name, gpu_indices, gpu_uuids: gpu_uuids(&nodes[*node], gpu_indices), score: *score }
    }
}

#[derive(Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = QuerySummary))]
struct Figures {
    matched_jobs: usize,
    unplaced_jobs: usize,
    mode: &'static str,
    backend: &'static str,
    elapsed_s: f64,
}
