//! Each policy on each cluster, as many at once as there are cores.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use swarmfit_solver::model::Node;
use swarmfit_solver::predict::PastJob;
use swarmfit_solver::simulate::{self, Discipline, Options, Replay, RunTimes};

use crate::failure::Result;
use crate::progress::ReplayBar;

/// A cluster, and the trace with its large jobs split to suit it.
pub struct Scenario {
    pub nodes: Vec<Node>,
    pub jobs: Vec<PastJob>,
    /// How it differs from the cluster as it is.
    pub change: Option<String>,
}

impl Scenario {
    pub fn gpus(&self) -> usize {
        self.nodes.iter().map(|node| node.devices.len()).sum()
    }
}

/// One finished replay.
pub struct Run<'a> {
    pub scenario: &'a Scenario,
    pub policy: Discipline,
    /// What every table and chart calls it.
    pub label: String,
    pub replay: Replay,
}

/// The runs, by policy and then by scenario.
pub fn replay_all<'a>(scenarios: &'a [Scenario], policies: &[Discipline], options: &Options) -> Result<Vec<Run<'a>>> {
    let tasks: Vec<(Discipline, &Scenario)> =
        policies.iter().flat_map(|&policy| scenarios.iter().map(move |scenario| (policy, scenario))).collect();
    let bar = ReplayBar::new(tasks.iter().map(|(_, scenario)| scenario.jobs.len()).sum());
    let outcomes: Vec<OnceLock<Result<Run>>> = tasks.iter().map(|_| OnceLock::new()).collect();
    let next = AtomicUsize::new(0);
    let work = || {
        while let Some((&(policy, scenario), outcome)) =
            tasks.iter().zip(&outcomes).nth(next.fetch_add(1, Ordering::Relaxed))
        {
            if outcome.get_or_init(|| replay(scenario, policy, options, &bar)).is_err() {
                next.store(tasks.len(), Ordering::Relaxed);
            }
        }
    };
    // Not on rayon's pool: a replay that waits for its swarm there would start another, and be timed with it.
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, usize::from).min(tasks.len()) {
            scope.spawn(work);
        }
    });
    outcomes.into_iter().filter_map(OnceLock::into_inner).collect()
}

fn replay<'a>(scenario: &'a Scenario, policy: Discipline, options: &Options, bar: &ReplayBar) -> Result<Run<'a>> {
    let mut options = options.clone();
    options.discipline = policy;
    let shown = AtomicUsize::new(0);
    let progress = |ended: usize| bar.advance(ended.saturating_sub(shown.fetch_max(ended, Ordering::Relaxed)));
    let replay = simulate::replay(&scenario.nodes, &scenario.jobs, &options, &progress)?;
    progress(scenario.jobs.len());
    let oracle = if options.run_times == RunTimes::Oracle { " (oracle)" } else { "" };
    let changed = if scenario.change.is_some() { ", changed" } else { "" };
    Ok(Run { scenario, policy, label: format!("{policy}{oracle}{changed}"), replay })
}
