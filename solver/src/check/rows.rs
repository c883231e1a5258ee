//! Checks an answer that names its jobs and nodes, as a file does.

use std::collections::HashMap;

use super::ledger::node_positions;
use super::{Audit, Rule, Violation};
use crate::model::{Job, Placement, Problem, quoted};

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
    /// Why the job waits.
    pub reason: String,
    /// Whether it waits for ever, if the reason says.
    pub permanent: Option<bool>,
}

/// Lists every way in which the rows, in any order, break the rules. An empty list passes.
pub fn check_rows(problem: &Problem, rows: &[AnswerRow]) -> Vec<Violation> {
    let mut audit = Audit::new(problem);
    let jobs: HashMap<&str, usize> =
        problem.jobs().iter().enumerate().map(|(index, job)| (job.name.as_str(), index)).collect();
    let mut by_job = Vec::with_capacity(rows.len());
    for row in rows {
        match jobs.get(row.job.as_str()) {
            Some(&index) => by_job.push((index, row)),
            None => {
                let message = format!("job {} is not among the jobs", quoted(&row.job));
                audit.violations.push(Violation { rule: Rule::OneAnswer, message });
            }
        }
    }
    by_job.sort_by_key(|&(index, row)| (index, row.worker));
    let nodes = node_positions(problem);
    let mut by_job = by_job.into_iter().peekable();
    for (index, job) in problem.jobs().iter().enumerate() {
        let rows: Vec<&AnswerRow> =
            std::iter::from_fn(|| by_job.next_if(|row| row.0 == index)).map(|row| row.1).collect();
        check_job(&mut audit, job, &rows, &nodes);
    }
    audit.finish()
}

fn check_job<'a>(audit: &mut Audit<'a>, job: &'a Job, rows: &[&AnswerRow], nodes: &HashMap<&str, usize>) {
    match (rows, &job.running) {
        ([], Some(_)) => return,
        (_, Some(_)) => return audit.report(Rule::RunningJob, job, "already runs, yet has a row"),
        ([], None) => return audit.report(Rule::OneAnswer, job, "has no row"),
        ([row], None) if row.node.is_none() => return audit.leave_out(job, &row.reason, row.permanent),
        _ => {}
    }
    if rows.iter().any(|row| row.node.is_none()) {
        audit.report(Rule::OneAnswer, job, &format!("is left out, yet has {} rows", rows.len()));
    } else if rows.len() == job.workers as usize && (0..).zip(rows).any(|(worker, row)| row.worker != worker) {
        audit.report(Rule::Gang, job, "does not number its workers 0, 1, 2 and so on");
    } else {
        audit.count_workers(job, rows.len());
    }
    for row in rows {
        let Some(name) = &row.node else { continue };
        match nodes.get(name.as_str()) {
            Some(&node) => audit.place(job, &Placement { node, gpu_indices: row.gpu_indices.clone() }),
            None => audit.report(Rule::UnknownNode, job, &format!("is on node {}, which does not exist", quoted(name))),
        }
    }
}
