//! What `tune` learns from: a trace, or any list of jobs.

use std::path::Path;

use super::entry::Purpose;
use super::line::{Line, Phase};
use super::present::keep_to_partitions;
use super::{Simulation, Trace, TraceOptions, read_file, sacct_layout};
use crate::Result;
use crate::formats::Loaded;
use crate::formats::imported::{self, Input};
use crate::formats::slurm::Layout;
use crate::formats::time::seconds;
use crate::model::Job;
use crate::predict::{PastJob, Submission};

/// Reads a cluster and past jobs, which may lack times and durations. An unknown duration is zero.
///
/// The jobs of a snapshot count with the durations that they state.
pub fn read_tuning(
    nodes: impl AsRef<Path>,
    history: impl AsRef<Path>,
    options: &TraceOptions,
) -> Result<Loaded<Simulation>> {
    let mut warnings = Vec::new();
    let (nodes, mut source, has_partitions) = match Input::open_pair(nodes.as_ref(), history.as_ref())? {
        (Input::Ours(both), None) => (imported::our_nodes(&both, &mut warnings)?, both, false),
        (nodes, Some(Input::Ours(jobs))) => (nodes.nodes(&mut warnings)?, jobs, false),
        (nodes, Some(Input::Slurm(jobs, Layout::Sacct))) => {
            let has_partitions = matches!(nodes, Input::Slurm(..)) && sacct_layout::has_partitions(&jobs.text);
            (nodes.nodes(&mut warnings)?, jobs, has_partitions)
        }
        (nodes, jobs) => {
            let Loaded { value: snapshot, warnings } = imported::snapshot(nodes, jobs, None)?;
            let (nodes, jobs) = snapshot.problem.into_lists();
            let trace = Trace { jobs: jobs.into_iter().map(as_stated).collect(), gives_totals: false };
            return Ok(Loaded { value: Simulation { nodes, trace }, warnings });
        }
    };
    let mut options = options.clone();
    options.attributes.extend(has_partitions.then(|| sacct_layout::PARTITION.to_owned()));
    let Loaded { value: lines, warnings: more } = read_file(&mut source, Purpose::Tune, &options)?;
    warnings.extend(more);
    let gives_totals = lines.first().is_some_and(|line| line.gives_totals);
    let mut jobs = Vec::from_iter(lines.into_iter().map(as_it_ran));
    if has_partitions {
        warnings.extend(keep_to_partitions(&mut jobs, &nodes));
    }
    Ok(Loaded { value: Simulation { nodes, trace: Trace { jobs, gives_totals } }, warnings })
}

fn as_stated(job: Job) -> PastJob {
    let duration_s = job.terms().duration_ms.map_or(0.0, seconds);
    PastJob::new(Submission::new(job, "", None), duration_s)
}

/// A job that was still running counts for as long as it had run.
fn as_it_ran(Line { submission, phase, wait_s, ran_s, used, .. }: Line) -> PastJob {
    let state = if let Phase::Ended(state) = phase { state } else { Default::default() };
    PastJob { submission, wait_s, duration_s: if phase == Phase::Waiting { 0.0 } else { ran_s }, state, used }
}
