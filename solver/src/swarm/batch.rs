//! Tunes on a whole queue. The kernels propose parameters, and the scheduler shows what each is worth.

use std::cell::LazyCell;
use std::cmp::Reverse;
use std::ops::ControlFlow;
use std::time::Instant;

use super::budget::{Budget, Progress};
use super::merit::Merit;
use super::search::{self, Found};
use super::tasks::Tasks;
use super::{fitness, refine};
use crate::Result;
use crate::base::deadline::Deadline;
use crate::scheduler::Scheduler;
use crate::scoring::tuned::parameters::Parameters;
use crate::state::gang::GangId;
use crate::state::session::Session;

/// The swarm's part of a budget that it shares with the local search.
const SWARM_PART: f64 = 0.25;

/// A scheduler that has decided, and the gangs that it was offered.
pub(crate) struct Attempt {
    pub scheduler: Scheduler,
    pub waiting: Vec<GangId>,
}

/// The best of the attempts that `attempt` makes, with these parameters or else with the untuned ones.
pub(crate) fn solve(
    session: &Session,
    saved: Option<&Parameters>,
    (budget, deadline): (Budget, Deadline),
    attempt: &dyn Fn(Option<&Parameters>) -> Result<Attempt>,
) -> Result<(Attempt, Found)> {
    let (tasks, began) = (Tasks::new(session), Instant::now());
    let mut best = attempt(saved)?;
    let (pass_time, refines) = (began.elapsed(), budget.options.refine > 0);
    let untuned = LazyCell::new(|| tasks.untuned(&session.waiting));
    let start = LazyCell::new(|| {
        saved.unwrap_or_else(|| &untuned).without_departures().regrouped(&tasks.workload(&session.waiting))
    });

    let tell = |progress| budget.observer.map_or(ControlFlow::Continue(()), |observer| observer(progress));
    // As much again for each of two more attempts, and for the reasons and the figures.
    let mut of_swarm = budget.keeping_back(pass_time * 3);
    let tell_of_swarm = |progress: Progress| tell(Progress { spent: progress.spent * SWARM_PART, ..progress });
    if refines {
        let time_left = budget.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        let of_refining = time_left.filter(|_| budget.options.steps.is_none()).unwrap_or_default();
        of_swarm = of_swarm.keeping_back(of_refining.mul_f64(1.0 - SWARM_PART));
        of_swarm.observer = Some(&tell_of_swarm);
    }
    let mut found = search::search(|| tasks.batch_task(&start, budget.options.seed), of_swarm)?;

    if found.search.steps > 0 {
        let merit = |Attempt { scheduler: Scheduler { state, scoring, .. }, waiting }: &Attempt| {
            // Costs for a cluster on which jobs end leave it fit for what comes next, so only placing more beats them.
            let is_for_life = scoring.parameters().is_some_and(|parameters| parameters.expect_departures());
            let fragmentation = fitness::fragmentation(untuned.waste(), &state.fleet, state.free());
            (Merit::of(state, &tasks.costs.inventory, waiting, 0), is_for_life, Reverse(fragmentation))
        };
        // The input's own order mixes the shapes, which can suit the costs better.
        let (tuned, mut best_merit) = (found.parameters.as_ref().unwrap_or_else(|| &start), merit(&best));
        for parameters in [&tuned.unordered(), tuned] {
            let next = attempt(Some(parameters))?;
            let next_merit = merit(&next);
            if next_merit >= best_merit {
                (best, best_merit) = (next, next_merit);
            }
        }
    }
    if refines && budget.deadline.is_none_or(|deadline| Instant::now() + pass_time * 3 < deadline) {
        let steps = found.search.steps;
        let tell_of_refining =
            |progress: Progress| tell(Progress { steps, spent: SWARM_PART + progress.spent * (1.0 - SWARM_PART) });
        let budget = Budget { observer: Some(&tell_of_refining), ..budget.keeping_back(pass_time * 2) };
        let (Attempt { scheduler, waiting }, inventory) = (&mut best, &tasks.costs.inventory);
        let (changes, rounds) = refine::search(scheduler, waiting, (&session.free, inventory), budget);
        let before = Merit::of(&scheduler.state, inventory, waiting, 0);
        scheduler.cycle(deadline).reassign(&changes, |state| Merit::of(state, inventory, waiting, 0) > before)?;
        found.search.refine = rounds;
    }
    Ok((best, found))
}
