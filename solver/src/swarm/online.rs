//! The swarm for a queue that is taken a window at a time, with no look at later jobs.

use std::time::Duration;

use super::budget::Budget;
use super::merit::Merit;
use super::search::{self, Found};
use super::tasks::Tasks;
use crate::Result;
use crate::base::deadline::Deadline;
use crate::scheduler::Scheduler;
use crate::scoring::tuned::order::awkward_first;
use crate::scoring::tuned::parameters::Parameters;
use crate::state::gang::GangId;
use crate::state::session::Session;

/// With no history, a first window of this many jobs stands in for one.
const MIN_JOBS_TO_TUNE_ON: usize = 1000;
/// What a timed run keeps back for placing each job; a few times the usual cost.
const PLACING_TIME: Duration = Duration::from_micros(8);

/// Tunes on filling the cluster with jobs like the history's.
pub(crate) fn tune(session: &Session, window: usize, saved: Option<&Parameters>, budget: Budget) -> Result<Found> {
    let (tasks, Session { history, running, waiting, .. }) = (Tasks::new(session), session);
    let first = &waiting[..window.min(waiting.len())];
    let past = match saved {
        // Filling would spoil what was tuned on departures.
        Some(saved) if saved.expect_departures() => &[],
        None if history.is_empty() && first.len() >= MIN_JOBS_TO_TUNE_ON => first,
        _ => history,
    };
    let task = || tasks.online_task(past, &saved.cloned().unwrap_or_else(|| tasks.untuned(first)), budget.options.seed);
    search::search(
        task,
        budget.keeping_back(PLACING_TIME * (waiting.len() + running.len() + session.fleet.len()) as u32),
    )
}

/// Decides on a window as it came or, if that leaves jobs out, with its awkward jobs first where that places more.
pub(crate) fn decide(scheduler: &mut Scheduler, window: &[GangId], deadline: Deadline) -> Result<()> {
    if window.len() == 1 {
        return scheduler.cycle(deadline).decide();
    }
    let (first_event, mut merits) = (scheduler.state.events().len(), Vec::new());
    for is_sorted in [false, true, false] {
        let checkpoint = scheduler.state.checkpoint();
        let Scheduler { state, scoring, .. } = scheduler;
        for &id in window.iter().filter(|_| is_sorted) {
            let shape = state.shapes.get(state.gang(id).members[0].shape);
            let rank = awkward_first(scoring.costs(&state.fleet).inventory.stats(&state.fleet, shape.demand), shape);
            state.update(id, |status| status.batch_rank = rank);
        }
        scheduler.cycle(deadline).decide()?;
        let Scheduler { state, scoring, .. } = scheduler;
        merits.push(Merit::of(state, &scoring.costs(&state.fleet).inventory, window, first_event));
        let stands = match &merits[..] {
            [_] => window.iter().all(|&id| state.gang(id).lacking() == 0),
            [plain, sorted] => sorted > plain,
            _ => true,
        };
        if stands {
            state.commit(checkpoint);
            break;
        }
        state.rollback(checkpoint);
    }
    Ok(())
}
