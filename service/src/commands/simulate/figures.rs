//! The runs' figures side by side, for a terminal, a page or a program.

use std::collections::BTreeMap;
use std::fmt;

use serde_json::{Value, json};
use swarmfit_solver::simulate::{Figures, Options, RunTimes};

use super::runs::Run;
use crate::commands::printing;
use crate::commands::words::{counted, duration, grouped};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Seconds,
    Percent,
    /// Shown only if some run has any.
    Count,
}

/// One column of the comparison.
pub struct Column {
    /// In two lines.
    pub title: [&'static str; 2],
    pub kind: Kind,
    pub value: fn(&Figures) -> f64,
}

const fn column(title: [&'static str; 2], kind: Kind, value: fn(&Figures) -> f64) -> Column {
    Column { title, kind, value }
}

static COLUMNS: [Column; 12] = [
    column(["mean", "completion"], Kind::Seconds, |figures| figures.mean_completion_s),
    column(["median", "completion"], Kind::Seconds, |figures| figures.median_completion_s),
    column(["p99", "completion"], Kind::Seconds, |figures| figures.p99_completion_s),
    column(["mean", "wait"], Kind::Seconds, |figures| figures.mean_wait_s),
    column(["longest", "wait"], Kind::Seconds, |figures| figures.longest_wait_s),
    column(["last", "end"], Kind::Seconds, |figures| figures.makespan_s),
    column(["GPUs", "allocated"], Kind::Percent, |figures| figures.gpu_allocated_percent),
    column(["GPUs", "fragmented"], Kind::Percent, |figures| figures.fragmentation_percent),
    column(["", "evictions"], Kind::Count, |figures| figures.evictions as f64),
    column(["", "moves"], Kind::Count, |figures| figures.moves as f64),
    column(["missed", "deadlines"], Kind::Count, |figures| figures.missed_deadlines as f64),
    column(["never", "ran"], Kind::Count, |figures| figures.never_ran_jobs as f64),
];

impl Column {
    pub fn cell(&self, run: &Run) -> String {
        let value = (self.value)(&run.replay.figures);
        match self.kind {
            Kind::Seconds if value < 100.0 => format!("{value:.1} s"),
            Kind::Seconds => format!("{} s", grouped(value)),
            Kind::Percent => format!("{value:.1}%"),
            Kind::Count => grouped(value),
        }
    }
}

/// The columns that say something about these runs.
pub fn columns(runs: &[Run]) -> Vec<&'static Column> {
    let has_any = |column: &Column| runs.iter().any(|run| (column.value)(&run.replay.figures) > 0.0);
    COLUMNS.iter().filter(|column| column.kind != Kind::Count || has_any(column)).collect()
}

/// What was replayed, on what, and what the policies knew.
pub fn setting(runs: &[Run], options: &Options) -> Vec<String> {
    let cluster = |run: &Run| {
        format!("{} with {}", counted(run.scenario.nodes.len(), "node"), counted(run.scenario.gpus(), "GPU"))
    };
    let mut lines = vec![format!("{} on {}.", counted(runs[0].scenario.jobs.len(), "job"), cluster(&runs[0]))];
    let changed = |run: &Run| Some(format!("Changed: {}, making {}.", run.scenario.change.as_ref()?, cluster(run)));
    lines.extend(runs.iter().find_map(changed));
    lines.push(match options.run_times {
        RunTimes::Oracle => "Oracle: the policies were told the true run times, which no real scheduler knows.".into(),
        RunTimes::Requested => "Where a policy uses run times, they were the users' time limits.".into(),
        _ => "Where a policy uses run times, they were predicted from the jobs that had ended.".into(),
    });
    for Run { label, replay, .. } in runs.iter().filter(|run| run.replay.figures.retunings > 0) {
        let (all, adopted) = (counted(replay.figures.retunings, "time"), replay.figures.adopted_retunings);
        lines.push(format!("{label} retuned {all}, and took new parameters {}.", counted(adopted, "time")));
    }
    if runs.iter().any(|run| run.replay.figures.evictions + run.replay.figures.moves > 0) {
        let [restart, checkpoint] =
            [options.rules.restart_ms, options.rules.checkpoint_ms].map(|ms| duration(ms as f64 / 1e3));
        lines.push(format!("An eviction or move costs {restart}, and the work since a checkpoint every {checkpoint}."));
    }
    if runs.iter().any(|run| run.replay.figures.never_ran_jobs > 0) {
        lines.push("The times leave out the jobs that never ran.".into());
    }
    lines
}

/// The setting and the comparison, for a terminal.
pub fn summary(runs: &[Run], options: &Options) -> Vec<String> {
    let columns = columns(runs);
    let [upper, lower] = [(0, ""), (1, "policy")].map(|(line, first)| {
        Vec::from_iter([first].into_iter().chain(columns.iter().map(|column| column.title[line])))
    });
    let row =
        |run: &Run| [run.label.clone()].into_iter().chain(columns.iter().map(|column| column.cell(run))).collect();
    let rows = [lower.into_iter().map(String::from).collect()].into_iter().chain(runs.iter().map(row));
    setting(runs, options).into_iter().chain([String::new()]).chain(printing::table(&upper, rows)).collect()
}

/// A warning for each job that started with too little CPU to feed its GPU, at the first such start.
pub fn starving(run: &Run) -> Vec<String> {
    let mut warnings = BTreeMap::new();
    for (_, grant) in &run.replay.cpu_grants {
        if let Some(warning) = run.scenario.jobs[grant.job].submission.job.starvation_warning(grant.cpu_milli) {
            warnings.entry(grant.job).or_insert(warning);
        }
    }
    warnings.into_values().collect()
}

/// A job that some runs could never start.
pub struct NeverRan<'a> {
    pub job: &'a str,
    pub reason: &'a str,
    /// The runs' labels, unless it is all of them.
    pub under: Option<String>,
}

impl fmt::Display for NeverRan<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let under = self.under.as_ref().map(|labels| format!(" under {labels}")).unwrap_or_default();
        write!(f, "job {:?} can never run{under}: {}", self.job, self.reason)
    }
}

pub fn never_ran<'a>(runs: &'a [Run]) -> Vec<NeverRan<'a>> {
    let mut labels: BTreeMap<(usize, &str), Vec<&str>> = BTreeMap::new();
    for run in runs {
        refusals(run).for_each(|refusal| labels.entry(refusal).or_default().push(&run.label));
    }
    let entry = |((job, reason), labels): ((usize, &'a str), Vec<&str>)| NeverRan {
        job: &runs[0].scenario.jobs[job].submission.job.name,
        reason,
        under: (labels.len() < runs.len()).then(|| labels.join("; ")),
    };
    labels.into_iter().map(entry).collect()
}

fn refusals<'a>(run: &'a Run) -> impl Iterator<Item = (usize, &'a str)> {
    run.replay.jobs.iter().enumerate().filter_map(|(job, record)| Some((job, record.never.as_deref()?)))
}

pub fn as_json(runs: &[Run], options: &Options) -> Value {
    let run_times = match options.run_times {
        RunTimes::Oracle => "oracle",
        RunTimes::Requested => "requested",
        _ => "predicted",
    };
    let runs: Vec<Value> = runs.iter().map(run_as_json).collect();
    json!({"run_times": run_times, "runs": runs})
}

fn run_as_json(run: &Run) -> Value {
    let figures = &run.replay.figures;
    let refusal =
        |(job, reason): (usize, &str)| json!({"job": run.scenario.jobs[job].submission.job.name, "reason": reason});
    json!({
        "label": run.label,
        "policy": run.policy.name(),
        "changed": run.scenario.change.is_some(),
        "nodes": run.scenario.nodes.len(),
        "gpus": run.scenario.gpus(),
        "finished_jobs": figures.finished_jobs,
        "mean_completion_s": figures.mean_completion_s,
        "median_completion_s": figures.median_completion_s,
        "p99_completion_s": figures.p99_completion_s,
        "mean_wait_s": figures.mean_wait_s,
        "longest_wait_s": figures.longest_wait_s,
        "makespan_s": figures.makespan_s,
        "gpu_allocated_percent": figures.gpu_allocated_percent,
        "fragmentation_percent": figures.fragmentation_percent,
        "evictions": figures.evictions,
        "moves": figures.moves,
        "missed_deadlines": figures.missed_deadlines,
        "retunings": figures.retunings,
        "adopted_retunings": figures.adopted_retunings,
        "starving_jobs": starving(run).len(),
        "elapsed_s": figures.elapsed.as_secs_f64(),
        "never_ran": refusals(run).map(refusal).collect::<Vec<_>>(),
    })
}
