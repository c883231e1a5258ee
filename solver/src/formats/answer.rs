//! Writing a solution.

use std::fmt::Write as _;
use std::io::{self, Write};

use serde::{Serialize, Serializer};
use serde_json::value::RawValue;

use super::grants::granted;
use super::plan::PlanMembers;
use super::spreadsheet::{as_text, indices_cell, write_row};
use crate::base::time::seconds;
use crate::model::{Node, Outcome, Plan, Problem, Reason, Rules};
use crate::{Parameters, Solution, Summary};

/// How a permanent reason starts in CSV.
pub(super) const NEVER: &str = "never";
/// How any other starts.
pub(super) const NOT_NOW: &str = "not now";

/// Writes a row for each worker that starts, and one for each job that still waits, with its expected start.
/// If the plan grants CPU, a last column holds it.
pub fn write_csv(writer: impl Write, problem: &Problem, outcomes: &[Outcome], plan: Option<&Plan>) -> io::Result<()> {
    let mut csv = csv::Writer::from_writer(writer);
    let width = if plan.is_some_and(|plan| !plan.cpu_grants.is_empty()) { 6 } else { 5 };
    write_row(&mut csv, &["job", "worker", "node", "gpu_indices", "reason", "cpu"][..width])?;
    let mut gpus = String::new();
    for (index, (job, outcome)) in problem.jobs().iter().zip(outcomes).enumerate() {
        let name = as_text(&job.name);
        match outcome {
            Outcome::Running | Outcome::Evicted | Outcome::Moved(_) => {}
            Outcome::Placed(placements) => {
                let cpu = granted(plan, index).map(|cores| cores.to_string()).unwrap_or_default();
                for (worker, placement) in placements.iter().enumerate() {
                    let node = as_text(&problem.nodes()[placement.node].name);
                    let gpus = indices_cell(&mut gpus, &placement.gpu_indices);
                    write_row(&mut csv, &[&*name, &worker.to_string(), &node, gpus, "", &cpu][..width])?;
                }
            }
            Outcome::Unplaced(reason) => {
                let mut cell = reason_cell(reason);
                if let Some((plan, start_ms)) = plan.zip(expected_start_ms(plan, index)) {
                    let [start_s, wait_s] = [start_ms, start_ms.saturating_sub(plan.now_ms)].map(seconds);
                    let _ = write!(cell, "; expected to start at {start_s}, in {wait_s} s");
                }
                write_row(&mut csv, &[&*name, "", "", "", &cell, ""][..width])?;
            }
        }
    }
    csv.flush()
}

fn expected_start_ms(plan: Option<&Plan>, job: usize) -> Option<i64> {
    *plan?.expected_start_ms.get(job)?
}

pub(super) fn reason_cell(reason: &Reason) -> String {
    let when = if reason.permanent { NEVER } else { NOT_NOW };
    format!("{when} ({}): {}", reason.code.name(), reason.message)
}

/// Empty unless each of the GPUs has one.
pub(super) fn gpu_uuids<'a>(node: &'a Node, gpu_indices: &[u32]) -> Vec<&'a str> {
    let uuids = gpu_indices.iter().map(|&index| node.devices[index as usize].uuid.as_deref());
    uuids.collect::<Option<_>>().unwrap_or_default()
}

/// Writes the document that `POST /v1/placements` answers with. It carries the solution's parameters, if it has any.
pub fn write_json(mut writer: impl Write, problem: &Problem, rules: &Rules, solution: &Solution) -> io::Result<()> {
    let plan = solution.plan.as_ref();
    let answers = || problem.jobs().iter().zip(&solution.outcomes);
    let placements = || {
        answers().enumerate().flat_map(|(index, (job, outcome))| {
            let placements = if let Outcome::Placed(placements) = outcome { placements.as_slice() } else { &[] };
            placements.iter().enumerate().map(move |(worker, placement)| PlacedWorker {
                job: &job.name,
                worker,
                node: &problem.nodes()[placement.node].name,
                gpu_indices: &placement.gpu_indices,
                cpu: granted(plan, index),
                gpu_uuids: gpu_uuids(&problem.nodes()[placement.node], &placement.gpu_indices),
            })
        })
    };
    let unplaced = || {
        answers().enumerate().filter_map(|(index, (job, outcome))| match outcome {
            Outcome::Unplaced(reason) => Some(UnplacedJob {
                job: &job.name,
                reason,
                expected_start: expected_start_ms(plan, index).map(seconds),
            }),
            _ => None,
        })
    };
    let answer = Answer {
        placements: Sequence(placements),
        unplaced: Sequence(unplaced),
        plan: plan.map(|plan| PlanMembers::new(problem, rules, &solution.outcomes, plan)),
        summary: Figures::of(&solution.summary, plan),
        warnings: &solution.warnings,
        parameters: solution.parameters.as_ref().map(Parameters::to_json).map(RawValue::from_string).transpose()?,
    };
    serde_json::to_writer(&mut writer, &answer)?;
    writeln!(writer)?;
    writer.flush()
}

/// Where each job goes, or why it waits.
#[derive(Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = Solution))]
pub(super) struct Answer<'a, P, U> {
    #[cfg_attr(feature = "openapi", schema(value_type = Vec<PlacedWorker>))]
    placements: P,
    #[cfg_attr(feature = "openapi", schema(value_type = Vec<UnplacedJob>))]
    unplaced: U,
    #[serde(flatten)]
    #[cfg_attr(feature = "openapi", schema(value_type = PlanMembers))]
    plan: Option<PlanMembers<'a>>,
    summary: Figures,
    warnings: &'a [String],
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<Object>))]
    parameters: Option<Box<RawValue>>,
}

/// Where one worker starts.
#[derive(Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
struct PlacedWorker<'a> {
    job: &'a str,
    worker: usize,
    node: &'a str,
    gpu_indices: &'a [u32],
    #[serde(skip_serializing_if = "Vec::is_empty")]
    gpu_uuids: Vec<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cpu: Option<f64>,
}

/// A job that waits.
#[derive(Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub(super) struct UnplacedJob<'a> {
    pub job: &'a str,
    pub reason: &'a Reason,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expected_start: Option<f64>,
}

#[derive(Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = SolutionSummary))]
struct Figures {
    placed_jobs: usize,
    unplaced_jobs: usize,
    gpu_allocated_percent: f64,
    fragmentation_percent: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    mean_completion_s: Option<f64>,
    policy: &'static str,
    backend: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    search: Option<Replay>,
    elapsed_s: f64,
}

/// The options that give the same answer again.
#[derive(Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
struct Replay {
    seed: u64,
    particles: u32,
    steps: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    refine: Option<u32>,
}

impl Figures {
    fn of(summary: &Summary, plan: Option<&Plan>) -> Self {
        let hundredths = |percent: f64| (percent * 100.0).round() / 100.0;
        Self {
            placed_jobs: summary.placed_jobs,
            unplaced_jobs: summary.unplaced_jobs,
            gpu_allocated_percent: hundredths(summary.gpu_allocated_percent),
            fragmentation_percent: hundredths(summary.fragmentation_percent),
            mean_completion_s: plan.and_then(|plan| plan.mean_completion_ms).map(seconds),
            policy: summary.policy.name(),
            backend: summary.backend.name(),
            search: (summary.search).map(|search| Replay {
                seed: search.seed,
                particles: search.particles,
                steps: search.steps,
                refine: Some(search.refine).filter(|&rounds| rounds > 0),
            }),
            elapsed_s: summary.elapsed.as_micros() as f64 / 1e6,
        }
    }
}

/// An array written as it is produced, so that a million placements are never held twice.
pub(super) struct Sequence<F>(pub F);

impl<F: Fn() -> I, I: Iterator<Item: Serialize>> Serialize for Sequence<F> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0())
    }
}
