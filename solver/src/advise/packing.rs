//! A better packing that can be reached: moves that start waiting jobs, then moves that clear whole nodes.

use std::cmp::Reverse;

use serde::Serialize;

use crate::base::deadline::Deadline;
use crate::model::{Outcome, Problem, ReasonCode, Step};
use crate::scheduler::Scheduler;
use crate::scheduler::cycle::Effects;
use crate::state::gang::{Gang, Member};

#[derive(Debug, Default, Serialize)]
pub struct Packing {
    /// The running jobs that it was free to move.
    pub movable_jobs: usize,
    /// Made in this order, they never overcommit a node.
    pub moves: Vec<Move>,
    /// The waiting jobs that then fit, and the GPUs that they take.
    pub starts: Vec<Start>,
    pub started_gpus: f64,
    /// The nodes of which every GPU then falls idle, and those GPUs.
    pub freed_nodes: Vec<String>,
    pub freed_gpus: usize,
}

#[derive(Debug, Serialize)]
pub struct Move {
    pub job: String,
    pub from: String,
    pub to: String,
    pub gpu_indices: Vec<u32>,
    /// The job that it makes room for, if it does not clear its node.
    pub for_job: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Start {
    pub job: String,
    /// One for each worker.
    pub nodes: Vec<String>,
}

impl Start {
    /// `None` unless the job is placed.
    pub(super) fn of(problem: &Problem, job: usize, outcome: &Outcome) -> Option<Self> {
        let Outcome::Placed(placements) = outcome else { return None };
        let nodes = placements.iter().map(|placement| problem.nodes()[placement.node].name.clone());
        Some(Self { job: problem.jobs()[job].name.clone(), nodes: nodes.collect() })
    }
}

/// Goes on from a plan with these outcomes.
pub(super) fn improve(
    scheduler: &mut Scheduler,
    outcomes: &[Outcome],
    movable_jobs: usize,
    deadline: Deadline,
) -> Packing {
    let mut packing = Packing { movable_jobs, ..Packing::default() };
    if movable_jobs == 0 {
        return packing;
    }
    let (fleet, state) = (scheduler.state.fleet.clone(), &mut scheduler.state);
    let lacks_room = |member: &Member| match &outcomes[member.job] {
        Outcome::Unplaced(reason) => {
            !reason.permanent
                && reason.code != ReasonCode::Reserved
                && fleet.problem().jobs()[member.job].hold().is_none()
        }
        _ => true,
    };
    let is_helped = |gang: &Gang| gang.lacking_gpu_milli() > 0 && gang.members.iter().all(lacks_room);
    let mut waiting = Vec::from_iter(state.queue().by_age().filter(|&id| is_helped(state.gang(id))));
    waiting.sort_by_key(|&id| (Reverse(state.gang(id).terms.priority), id));
    // The cluster's own scheduler knows nothing of these.
    state.set_reservations(Vec::clear);
    let (first_event, mut cycle) = (state.events().len(), scheduler.cycle(deadline));
    cycle.start_each_by_moving(waiting);
    let freed_nodes = cycle.free_nodes(fleet.len(), |binding| binding.place.gpus != 0);

    let (problem, events) = (fleet.problem(), &scheduler.state.events()[first_event..]);
    let mut changes = vec![Outcome::Running; outcomes.len()];
    scheduler.note_events(events, &mut changes);
    let plan = scheduler.plan(events, Effects { cpu_grants: Vec::new(), freed_nodes });
    for Step { job: at, for_job, .. } in plan.steps {
        let job = &problem.jobs()[at];
        if let (Outcome::Moved(to), Some(from)) = (&changes[at], &job.running) {
            packing.moves.push(Move {
                job: job.name.clone(),
                from: from.node.clone(),
                to: problem.nodes()[to.node].name.clone(),
                gpu_indices: to.gpu_indices.clone(),
                for_job: for_job.map(|job| problem.jobs()[job].name.clone()),
            });
        } else if let Some(start) = Start::of(problem, at, &changes[at]) {
            packing.started_gpus +=
                f64::from(job.gpus.count * job.gpus.share_milli) * start.nodes.len() as f64 / 1000.0;
            packing.starts.push(start);
        }
    }
    for node in plan.freed_nodes.iter().map(|&node| &problem.nodes()[node]) {
        packing.freed_nodes.push(node.name.clone());
        packing.freed_gpus += node.devices.len();
    }
    packing
}
