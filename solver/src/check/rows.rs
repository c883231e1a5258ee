//! Checks an answer that names its jobs and nodes, as a file does.

use std::collections::HashMap;

use super::{Audit, Excuse, Fate, Rule, Violation, grants};
use crate::model::CpuGrant;
use crate::model::{Action, Placement, Problem, Rules, Step, quoted};

/// An answer as a file gives it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct NamedAnswer {
    /// In any order.
    pub rows: Vec<AnswerRow>,
    /// In the order in which to carry them out. Without them, no job is evicted or moved.
    pub steps: Option<Vec<StepRow>>,
}

/// One worker's part in a step. The rows of one step stand together.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct StepRow {
    /// What to do.
    pub action: Action,
    /// The job's name.
    pub job: String,
    /// Which of its workers, from 0.
    pub worker: u32,
    /// Where it starts, is evicted from, or moves to.
    pub node: String,
    /// The GPUs on that node.
    pub gpu_indices: Vec<u32>,
    /// The job that an eviction or a move makes room for.
    pub for_job: Option<String>,
}

/// One row of an answer: a worker's place, or why a job waits.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct AnswerRow {
    /// The job's name.
    pub job: String,
    /// Which of its workers, from 0.
    pub worker: u32,
    /// The node's name; none when the job waits.
    pub node: Option<String>,
    /// The GPUs on that node.
    pub gpu_indices: Vec<u32>,
    /// The CPU that the worker is granted, if the answer says.
    pub cpu_milli: Option<u32>,
    /// Why the job waits.
    pub reason: String,
    /// The reason's code, if it has one.
    pub code: Option<String>,
    /// Whether it waits for ever, if the reason says.
    pub permanent: Option<bool>,
}

type Positions<'a> = HashMap<&'a str, usize>;

/// Lists every way in which the answer breaks the rules. An empty list passes.
pub fn check_rows(problem: &Problem, rules: &Rules, answer: &NamedAnswer) -> Vec<Violation> {
    let (problem, violations) = grants::apply(problem, &stated_grants(problem, answer));
    let mut audit = Audit { violations, ..Audit::new(&problem, rules) };
    let jobs: Positions = problem.jobs().iter().enumerate().map(|(index, job)| (job.name.as_str(), index)).collect();
    let known = answer.rows.iter().filter_map(|row| Some((audit.position(&jobs, &row.job)?, row)));
    let mut by_job: Vec<(usize, &AnswerRow)> = known.collect();
    by_job.sort_by_key(|&(index, row)| (index, row.worker));
    let mut by_job = by_job.into_iter().peekable();
    for index in 0..problem.jobs().len() {
        let rows: Vec<&AnswerRow> =
            std::iter::from_fn(|| by_job.next_if(|row| row.0 == index)).map(|row| row.1).collect();
        audit.read_job(index, &rows);
    }
    let steps: Option<Vec<Step>> = answer.steps.as_ref().map(|rows| {
        let steps = rows.chunk_by(|a, b| (a.action, &a.job) == (b.action, &b.job));
        steps.filter_map(|rows| audit.read_step(&jobs, rows)).collect()
    });
    audit.replay(steps.as_deref());
    // A table does not say who holds the reservation, so any job that waits may.
    audit.finish(&|_| true)
}

impl<'a> Audit<'a> {
    fn position(&mut self, jobs: &Positions, name: &str) -> Option<usize> {
        if !jobs.contains_key(name) {
            let message = format!("job {} is not among the jobs", quoted(name));
            self.violations.push(Violation { rule: Rule::OneAnswer, message });
        }
        jobs.get(name).copied()
    }

    fn placement(&mut self, index: usize, name: &str, gpu_indices: &[u32]) -> Option<Placement> {
        if !self.node_positions.contains_key(name) {
            self.report(Rule::UnknownNode, index, &format!("is on node {}, which does not exist", quoted(name)));
        }
        Some(Placement { node: *self.node_positions.get(name)?, gpu_indices: gpu_indices.to_vec() })
    }

    fn read_job(&mut self, index: usize, rows: &[&'a AnswerRow]) {
        match (rows, &self.job(index).running) {
            ([], Some(_)) => self.decide(index, Fate::Stays),
            (_, Some(_)) => self.report(Rule::RunningJob, index, "already runs, yet has a row"),
            ([], None) => self.report(Rule::OneAnswer, index, "has no row"),
            (&[row], None) if row.node.is_none() => {
                let excuse =
                    Excuse { has_words: !row.reason.is_empty(), code: row.code.as_deref(), permanent: row.permanent };
                self.decide(index, Fate::Waits(excuse));
            }
            _ if rows.iter().any(|row| row.node.is_none()) => {
                self.report(Rule::OneAnswer, index, &format!("is left out, yet has {} rows", rows.len()));
            }
            _ if (0..).zip(rows).any(|(worker, row)| row.worker != worker) => {
                self.report(Rule::Gang, index, "does not number its workers 0, 1, 2 and so on");
            }
            _ => {
                let placements = rows.iter().map(|row| self.placement(index, row.node.as_deref()?, &row.gpu_indices));
                if let Some(placements) = placements.collect::<Option<Vec<_>>>() {
                    self.decide(index, Fate::Starts(placements.into()));
                }
            }
        }
    }

    /// The placements say nothing of evictions and moves, so here a step decides the job's fate.
    fn read_step(&mut self, jobs: &Positions, rows: &[StepRow]) -> Option<Step> {
        let (action, job) = (rows[0].action, self.position(jobs, &rows[0].job)?);
        let for_job = rows[0].for_job.as_ref().and_then(|name| self.position(jobs, name));
        let places = rows.iter().map(|row| self.placement(job, &row.node, &row.gpu_indices));
        let places: Vec<Placement> = places.collect::<Option<_>>()?;
        let home = self.home(job).map(|(node, gpu_indices)| Placement { node, gpu_indices: gpu_indices.to_vec() });
        let agrees = match (action, &self.fates[job]) {
            (Action::Start, Fate::Starts(placements)) => placements[..] == places[..],
            (Action::Evict, Fate::Stays) => {
                self.decide(job, Fate::Evicted);
                places == home.as_slice()
            }
            (Action::Move, Fate::Stays) => {
                self.decide(job, Fate::Moves(places[0].clone()));
                places.len() == 1
            }
            // The replay reports a step that is not the job's outcome.
            _ => true,
        };
        if !agrees {
            self.report(Rule::Steps, job, "has a step that names other nodes or GPUs than its own");
        }
        Some(Step { action, job, for_job })
    }
}

/// Each different grant that the rows of a placed job state. Its workers are all held to the greatest.
fn stated_grants(problem: &Problem, answer: &NamedAnswer) -> Vec<CpuGrant> {
    let stated = answer.rows.iter().filter(|row| row.node.is_some());
    let mut stated: Vec<(&str, u32)> = stated.filter_map(|row| Some((row.job.as_str(), row.cpu_milli?))).collect();
    if stated.is_empty() {
        return Vec::new();
    }
    stated.dedup();
    let jobs: HashMap<&str, usize> =
        problem.jobs().iter().enumerate().map(|(at, job)| (job.name.as_str(), at)).collect();
    stated.into_iter().filter_map(|(name, cpu_milli)| Some(CpuGrant { job: *jobs.get(name)?, cpu_milli })).collect()
}
