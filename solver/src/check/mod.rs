//! Checks an answer against its problem. It uses the model and none of the solver's code.

mod ledger;
mod rows;
mod search;
#[cfg(test)]
mod tests;
mod violation;

pub use rows::{AnswerRow, check_rows};
pub use violation::{Rule, Violation};

use crate::model::{Job, Outcome, Placement, Problem, quoted};
use ledger::Ledger;
use search::Cluster;

/// Lists every way in which `outcomes`, one for each job in order, break the rules. An empty list passes.
pub fn check(problem: &Problem, outcomes: &[Outcome]) -> Vec<Violation> {
    let mut audit = Audit::new(problem);
    if outcomes.len() != problem.jobs().len() {
        let message = format!("there are {} outcomes for {} jobs", outcomes.len(), problem.jobs().len());
        audit.violations.push(Violation { rule: Rule::OneAnswer, message });
    }
    for (job, outcome) in problem.jobs().iter().zip(outcomes) {
        match (outcome, &job.running) {
            (Outcome::Running, Some(_)) => {}
            (_, Some(_)) => audit.report(Rule::RunningJob, job, "already runs, yet has a new answer"),
            (Outcome::Running | Outcome::Evicted | Outcome::Moved(_), None) => {
                audit.report(Rule::RunningJob, job, "waits, yet is said to run already")
            }
            (Outcome::Placed(placements), None) => {
                audit.count_workers(job, placements.len());
                placements.iter().for_each(|placement| audit.place(job, placement));
            }
            (Outcome::Unplaced(reason), None) => audit.leave_out(job, &reason.message, Some(reason.permanent)),
        }
    }
    audit.finish()
}

/// A job that was left out, and whether its reason says for ever.
struct Waiting<'a> {
    job: &'a Job,
    permanent: Option<bool>,
}

/// The state of a check: what each node holds, and what has been found.
struct Audit<'a> {
    problem: &'a Problem,
    ledgers: Vec<Ledger<'a>>,
    waiting: Vec<Waiting<'a>>,
    violations: Vec<Violation>,
}

impl<'a> Audit<'a> {
    fn new(problem: &'a Problem) -> Self {
        Self { problem, ledgers: Ledger::with_running_jobs(problem), waiting: Vec::new(), violations: Vec::new() }
    }

    fn report(&mut self, rule: Rule, job: &Job, what: &str) {
        self.violations.push(Violation { rule, message: format!("job {} {what}", quoted(&job.name)) });
    }

    fn count_workers(&mut self, job: &Job, placed: usize) {
        if placed != job.workers as usize {
            self.report(Rule::Gang, job, &format!("has {} worker(s), but {placed} are placed", job.workers));
        }
    }

    fn place(&mut self, job: &Job, placement: &Placement) {
        let Some(ledger) = self.ledgers.get_mut(placement.node) else {
            return self.report(
                Rule::UnknownNode,
                job,
                &format!("is on node {}, which does not exist", placement.node),
            );
        };
        let node = ledger.node;
        for (rule, what) in ledger.admit(job, &placement.gpu_indices) {
            self.report(rule, job, &format!("on node {}: {what}", quoted(&node.name)));
        }
    }

    fn leave_out(&mut self, job: &'a Job, reason: &str, permanent: Option<bool>) {
        if reason.is_empty() {
            self.report(Rule::Reason, job, "is left out with no reason");
        }
        self.waiting.push(Waiting { job, permanent });
    }

    /// Judges the jobs left out, against the cluster as it ends up and as it would be if empty.
    fn finish(mut self) -> Vec<Violation> {
        let waiting = std::mem::take(&mut self.waiting);
        let jobs = search::group(waiting.iter().map(|waiting| waiting.job));
        let nodes = self.problem.nodes();
        let room_now = Cluster::new(&self.ledgers).room_for(&jobs);
        let room_ever = Cluster::new(&nodes.iter().map(Ledger::ideal).collect::<Vec<_>>()).room_for(&jobs);
        let on = |node: usize| format!("on node {}", quoted(&nodes[node].name));
        for ((Waiting { job, permanent }, now), ever) in waiting.into_iter().zip(room_now).zip(room_ever) {
            if let Some(node) = now {
                self.report(Rule::LeftOut, job, &format!("is left out, although it fits {}", on(node)));
            }
            match (permanent, ever) {
                (Some(true), Some(node)) => {
                    self.report(Rule::Reason, job, &format!("is said never to fit, but would {} once free", on(node)));
                }
                (Some(false), None) => self.report(Rule::Reason, job, "is said to fit later, but never would"),
                _ => {}
            }
        }
        self.violations
    }
}
