//! Replays a trace through the scheduler that `solve` uses. A policy sees only the past.

pub(crate) mod estimates;
mod monitor;
mod options;
mod progress;
mod record;
mod resample;
mod retuning;
mod run;

use std::sync::Arc;
use std::time::Instant;

use self::estimates::Arrival;
use self::monitor::Monitor;
pub use self::options::{Discipline, History, Options, RunTimes};
pub(crate) use self::record::Times;
pub use self::record::{Figures, JobRecord, Moment, Replay, Stretch};
pub use self::resample::{grown, resampled};
use self::retuning::Retuning;
use self::run::Run;
use crate::base::time::milliseconds;
use crate::model::{Job, Node, Problem, validate_demands};
use crate::predict::PastJob;
use crate::scheduler::Scheduler;
use crate::scheduler::cycle::{Consolidation, SchedulingPolicy};
use crate::scheduler::rearrange::rounds::MoveEffort;
use crate::scoring::policy::scan_order;
use crate::state::capacity::FreeCapacity;
use crate::state::fleet::Fleet;
use crate::state::intake::{Rows, group_gangs};
use crate::state::queue::QueueOrder;
use crate::swarm::sequence::Effort;
use crate::{Policy, Result, backend};

/// `progress` is told after this many events.
const EVENTS_PER_REPORT: usize = 512;

/// Replays the jobs on an idle cluster. `progress` is told now and then how many have ended.
///
/// A job's submit time and true duration are the [`PastJob`]'s; the times in its terms are ignored, but for the deadline.
pub fn replay(nodes: &[Node], trace: &[PastJob], options: &Options, progress: &dyn Fn(usize)) -> Result<Replay> {
    let go_on = |ended_jobs| {
        progress(ended_jobs);
        true
    };
    Ok(replay_while(nodes, trace, options, Detail::Full, &go_on)?.expect("nothing stops it"))
}

/// What a replay records.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Detail {
    Full,
    /// No moments, and so no fragmentation.
    JobsAlone,
}

/// The same; `None` once `go_on` turns false.
pub(crate) fn replay_while(
    nodes: &[Node],
    trace: &[PastJob],
    options: &Options,
    detail: Detail,
    go_on: &dyn Fn(usize) -> bool,
) -> Result<Option<Replay>> {
    let began = Instant::now();
    validate(trace, options)?;
    let (policy, arrivals) = (policy(options), arrivals(trace));
    let fleet = Arc::new(Fleet::new(&Problem::new(nodes.to_vec(), Vec::new())?, scan_order(policy.scorer)));
    let scheduler = Scheduler::new(fleet.clone(), FreeCapacity::new(&fleet), Arc::new(options.rules.clone()), policy);

    let submit_ms = |arrival: Option<&Arrival>| arrival.map(|arrival| arrival.submit_ms);
    let first_ms = submit_ms(arrivals.first()).unwrap_or(0);
    let monitor = Monitor::new(first_ms, submit_ms(arrivals.last()).unwrap_or(0), detail == Detail::Full);
    let (retuning, mut to_come) = (Retuning::new(nodes, options, first_ms)?, arrivals.as_slice());
    let mut run = Run::new(options, scheduler, monitor, retuning, trace.len());
    run.estimates.learn_history(options.history.jobs(), first_ms)?;
    for event in 1.. {
        let Some(now_ms) = run.next_ms().into_iter().chain(submit_ms(to_come.first())).min() else { break };
        let arriving = to_come.split_off(..to_come.partition_point(|arrival| arrival.submit_ms <= now_ms));
        run.advance(now_ms, arriving.unwrap_or_default(), trace)?;
        if event % EVENTS_PER_REPORT == 0 && !go_on(run.ended_jobs) {
            return Ok(None);
        }
    }
    run.abandon_the_rest();

    let jobs: Vec<JobRecord> = run.records.into_iter().flatten().collect();
    let deadlines = trace.iter().map(|past| past.submission.job.terms().deadline_ms);
    let missed_deadlines =
        deadlines.zip(&jobs).filter(|(deadline_ms, job)| deadline_ms.is_some() && job.end_ms > *deadline_ms).count();
    let figures =
        Figures { moves: run.moves, missed_deadlines, elapsed: began.elapsed(), ..run.monitor.figures(&jobs) };
    let figures = run.retuning.counted_in(figures);
    Ok(Some(Replay {
        jobs,
        stretches: run.stretches,
        cpu_grants: run.cpu_grants,
        moments: run.monitor.moments,
        figures,
    }))
}

fn policy(options: &Options) -> SchedulingPolicy {
    let (scorer, order) = match options.discipline {
        Discipline::Placing(policy) => (policy, None),
        Discipline::Fifo => (Policy::BestFit, Some(QueueOrder::Strict)),
        Discipline::FifoSkip => (Policy::BestFit, Some(QueueOrder::Arrival)),
        Discipline::SmallestFirst => (Policy::BestFit, Some(QueueOrder::FewestGpus)),
        Discipline::ShortestFirst => (Policy::BestFit, Some(QueueOrder::ShortestTime)),
        Discipline::LeastAttained => (Policy::BestFit, Some(QueueOrder::LeastAttained)),
        Discipline::EasyBackfill => (Policy::BestFit, Some(QueueOrder::Backfill)),
    };
    let (particles, steps) =
        (options.particles.unwrap_or(Effort::BRIEF.particles), options.steps.unwrap_or(Effort::BRIEF.steps));
    let usual = SchedulingPolicy::new(scorer, &options.rules);
    SchedulingPolicy {
        order: options.shortest_first.then_some(QueueOrder::LeastWork).or(order).unwrap_or(usual.order),
        evicts: usual.evicts || options.discipline == Discipline::LeastAttained,
        consolidation: options.defragment.then_some(Consolidation::StartWaiting),
        move_effort: MoveEffort { seed: options.seed, ..MoveEffort::BRIEF },
        order_search: Effort { backend: options.backend, seed: options.seed, particles, steps }.order_search(scorer),
        always_searches_order: options.run_times != RunTimes::Predicted,
        trusts_run_times: options.run_times != RunTimes::Predicted,
        ..usual
    }
}

fn validate(trace: &[PastJob], options: &Options) -> Result<()> {
    let (particles, steps, rules) = (options.particles, options.steps, options.rules.clone());
    crate::Options { particles, steps, rules, ..crate::Options::default() }.validate()?;
    trace.iter().try_for_each(PastJob::validate)?;
    let jobs: Vec<Job> = trace.iter().map(|past| past.submission.job.clone()).collect();
    validate_demands(&jobs).map_err(|fault| fault.error)?;
    backend::select(options.backend, backend::Work::NONE).map(drop)
}

/// By submit time, and in the trace's order among equals.
fn arrivals<'a>(trace: &'a [PastJob]) -> Vec<Arrival<'a>> {
    let arrival = |jobs: Rows<'a>| {
        let latest =
            |time_s: fn(&PastJob) -> f64| jobs.iter().map(|job| milliseconds(time_s(&trace[job.0]))).max().unwrap_or(0);
        let (submit_ms, duration_ms) =
            (latest(|past| past.submission.submit_s.unwrap_or(0.0)), latest(|past| past.duration_s));
        Arrival { submit_ms, duration_ms, past: &trace[jobs[0].0], jobs: jobs.into_vec() }
    };
    let mut arrivals: Vec<Arrival> =
        group_gangs(trace.iter().map(|past| &past.submission.job)).into_iter().map(arrival).collect();
    arrivals.sort_by_key(|arrival| arrival.submit_ms);
    arrivals
}
