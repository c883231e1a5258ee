//! Retunes the swarm during a replay as a server would: on the history, and then on the jobs that have started.

use std::ops::ControlFlow;

use super::options::{Discipline, Options, RunTimes};
use super::record::Figures;
use crate::base::time::seconds;
use crate::model::{Job, Node};
use crate::swarm::churn::{self, History, Retuner};
use crate::{Parameters, Policy, Result};

/// No job waits for the search on the history, and what it finds serves for longest.
const HISTORY_STEPS: u32 = 4 * churn::RETUNING_STEPS;

pub(super) struct Retuning<'a> {
    nodes: &'a [Node],
    options: &'a Options,
    /// Jobs go by their positions in the trace. `None` where the replay does not retune.
    retuner: Option<Retuner<usize>>,
    /// What the swarm should place by now.
    pub parameters: Option<Parameters>,
    retunings: usize,
    adopted_retunings: usize,
}

impl<'a> Retuning<'a> {
    /// Tunes on the options' history, if there is one. The first job comes at `first_ms`.
    pub fn new(nodes: &'a [Node], options: &'a Options, first_ms: i64) -> Result<Self> {
        let is_on = options.discipline == Discipline::Placing(Policy::Swarm) && options.steps != Some(0);
        let (mut retuner, parameters) = (is_on.then(Retuner::default), options.parameters.clone());
        let on_history = match retuner.as_mut().filter(|_| !options.history.jobs().is_empty()) {
            Some(retuner) => Some(retuner.begin_on(&history(options)?, parameters.as_ref(), seconds(first_ms))),
            None => None,
        };
        let mut retuning = Self { nodes, options, retuner, parameters, retunings: 0, adopted_retunings: 0 };
        if let Some(due) = on_history {
            retuning.run(&due, Some(HISTORY_STEPS))?;
        }
        Ok(retuning)
    }

    /// The jobs of one gang have started for the first time.
    pub fn started(&mut self, jobs: &[(usize, &Job)], now_ms: i64, expected_ms: Option<i64>) {
        if let Some(retuner) = &mut self.retuner {
            jobs.iter().for_each(|&(at, job)| retuner.job_started(at, job, seconds(now_ms), expected_ms.map(seconds)));
        }
    }

    pub fn ended(&mut self, jobs: &[(usize, &Job)], now_ms: i64, duration_ms: i64) {
        if let Some(retuner) = &mut self.retuner {
            jobs.iter().for_each(|(at, _)| retuner.job_ended(at, seconds(now_ms), Some(seconds(duration_ms))));
        }
    }

    /// Retunes if that is due, and says whether the parameters changed. `has_waits` if the last round left jobs out.
    pub fn advance(&mut self, now_ms: i64, has_waits: bool) -> Result<bool> {
        let Some(retuner) = &mut self.retuner else { return Ok(false) };
        if has_waits {
            retuner.job_waited();
        }
        retuner.due(self.parameters.as_ref(), seconds(now_ms)).map_or(Ok(false), |due| self.run(&due, None))
    }

    pub fn counted_in(&self, figures: Figures) -> Figures {
        Figures { retunings: self.retunings, adopted_retunings: self.adopted_retunings, ..figures }
    }

    fn run(&mut self, due: &churn::Retuning, steps: Option<u32>) -> Result<bool> {
        let Options { backend, seed, .. } = *self.options;
        let budget = crate::Options { backend, seed, steps, ..crate::Options::default() };
        let found = due.run(self.nodes.to_vec(), &budget, &|_| ControlFlow::Continue(()))?;
        self.retuner.iter_mut().for_each(|retuner| retuner.conclude(found.as_ref()));
        let is_adopted = found.is_some();
        self.parameters = found.or(self.parameters.take());
        self.retunings += 1;
        self.adopted_retunings += usize::from(is_adopted);
        Ok(is_adopted)
    }
}

/// Each past job with the run time that this replay's policy would have been told.
fn history(options: &Options) -> Result<History<'_>> {
    let mut history = History::new(options.history.jobs(), options.seed, None)?;
    for past in &mut history.jobs {
        past.expected_s = match options.run_times {
            RunTimes::Predicted => past.expected_s,
            RunTimes::Requested => past.time_limit_s,
            RunTimes::Oracle => Some(past.duration_s),
        };
    }
    Ok(history)
}
