//! Many searches side by side. They deal the cluster out between them, and after each round share the best.

use fastrand::Rng;
use rayon::prelude::*;

use super::anneal::{Annealing, Outcome};
use super::chains::Chains;
use super::layout::Layout;
use super::task::Task;
use crate::base::deadline::Deadline;

/// A smaller region has too few places to move a job to.
const REGION_NODES: usize = 256;
const MIN_REGION_CANDIDATES: usize = 8;
/// The most steps of one search in one round.
const MAX_STEPS: usize = 2000;

/// How hard to search. Apart from a deadline, it fixes the result.
#[derive(Debug, Clone, Copy)]
pub(crate) struct MoveEffort {
    pub seed: u64,
    /// How many run side by side, at least. A large cluster has one for each of its regions.
    pub searches: usize,
    /// What each search spends on a candidate in one round.
    pub steps: usize,
    pub max_rounds: u32,
    /// It ends after this many in a row that gain nothing.
    pub idle_rounds: u32,
    /// Whether it may change the starts that the cycle has already decided.
    pub may_revise: bool,
    /// Another cycle will follow. It then moves only for a clear gain, and rests after a search that finds none.
    pub recurs: bool,
}

impl MoveEffort {
    /// For one answer.
    pub const USUAL: Self =
        Self { seed: 0, searches: 4, steps: 64, max_rounds: 64, idle_rounds: 8, may_revise: true, recurs: false };
    /// For a cycle that runs at every event, and so soon gets another try.
    pub const BRIEF: Self = Self { searches: 1, steps: 24, max_rounds: 1, recurs: true, ..Self::USUAL };

    /// For as long as a deadline allows, on every core.
    pub fn until_deadline() -> Self {
        Self { searches: rayon::current_num_threads(), max_rounds: u32::MAX, idle_rounds: 256, ..Self::USUAL }
    }
}

/// A part of the task that shares no node, worker or candidate with another.
#[derive(Default, Clone)]
struct Region {
    nodes: Vec<u32>,
    candidates: Vec<u32>,
    spare_moves: usize,
}

/// Improves the layout for these candidates, which are of one rank, or else leaves it as it is.
pub(crate) fn improve(task: &Task, layout: &mut Layout, candidates: &[u32], effort: MoveEffort, deadline: Deadline) {
    let each = || candidates.iter().map(|&own| &task.candidates[own as usize]);
    let Some(rank) = each().next().map(|first| first.rank) else { return };
    layout.begin_rank(rank);
    let (mean_gain, first_moves) =
        (each().map(|own| own.gain as f64).sum::<f64>() / candidates.len() as f64, layout.moves);
    let has_gangs = each().any(|own| own.workers.len() > 1);
    let (mut rng, mut move_price, mut idle_rounds) = (Rng::with_seed(effort.seed.wrapping_add(rank.into())), 0.25, 0);
    for round in 0..effort.max_rounds {
        // A gang may need nodes from all over the cluster.
        let is_whole = has_gangs && round % 2 == 0 || effort.searches == 1 && effort.max_rounds == 1;
        let count = if is_whole {
            1
        } else {
            (task.fleet.len() / REGION_NODES).min(candidates.len() / MIN_REGION_CANDIDATES).max(1)
        };
        let (regions, copies) =
            (deal(task, layout, candidates, count, &mut rng), effort.searches.min(candidates.len()).div_ceil(count));
        let (profit, moves) = (layout.profit, layout.moves);
        let usual_gain = if moves > first_moves && profit > 0 {
            profit as f64 / (moves - first_moves) as f64
        } else {
            mean_gain.max(1.0)
        };
        let search = |region: &Region, layout: &mut Layout, seed: u64| {
            let chains = Chains::new(task, layout, &region.nodes, Rng::with_seed(seed));
            let (candidates, max_moves) = (&region.candidates[..], moves + region.spare_moves);
            let steps = effort.steps * (candidates.len() + region.nodes.len() / REGION_NODES);
            Annealing { chains, candidates, max_moves, usual_gain, move_price }.run(steps.min(MAX_STEPS), deadline)
        };
        if count * copies == 1 {
            move_price = search(&regions[0], layout, rng.u64(..)).move_price;
        } else {
            let seeds = Vec::from_iter((0..count * copies).map(|_| rng.u64(..)));
            let on_copy = |(at, &seed): (usize, &u64)| search(&regions[at / copies], &mut layout.clone(), seed);
            let outcomes: Vec<Outcome> = seeds.par_iter().enumerate().map(on_copy).collect();
            move_price = outcomes.iter().map(|outcome| outcome.move_price).sum::<f64>() / outcomes.len() as f64;
            let winners = outcomes.chunks(copies).filter_map(|rivals| rivals.iter().max_by_key(|own| own.profit));
            winners.for_each(|best| adopt(task, layout, best));
        }

        if layout.profit > 0 {
            layout.forget_changes()
        } else {
            layout.undo(task, 0)
        }
        idle_rounds = if layout.profit > profit { 0 } else { idle_rounds + 1 };
        if idle_rounds == effort.idle_rounds || deadline.has_passed() {
            break;
        }
    }
}

/// Regions share the allowances, so together they can take too much of one.
fn adopt(task: &Task, layout: &mut Layout, outcome: &Outcome) {
    let mark = layout.mark();
    layout.set_all(task, &outcome.positions);
    if layout.is_overdrawn() {
        layout.undo(task, mark);
    }
}

/// Nodes that a move or a gang links stay together. Each region gets a like part of the rest.
fn deal(task: &Task, layout: &Layout, candidates: &[u32], count: usize, rng: &mut Rng) -> Vec<Region> {
    let spare_moves = task.max_moves - layout.moves;
    if count == 1 {
        return vec![Region {
            nodes: (0..task.fleet.len() as u32).collect(),
            candidates: candidates.to_vec(),
            spare_moves,
        }];
    }
    let mut regions = vec![Region::default(); count];
    let mut nodes = Vec::from_iter(0..task.fleet.len());
    rng.shuffle(&mut nodes);
    let mut region_of = vec![usize::MAX; nodes.len()];
    for first in nodes {
        let at = (0..2).map(|_| rng.usize(..count)).min_by_key(|&at| regions[at].nodes.len()).unwrap_or(0);
        let mut linked = vec![first];
        while let Some(node) = linked.pop() {
            if region_of[node] != usize::MAX {
                continue;
            }
            region_of[node] = at;
            regions[at].nodes.push(node as u32);
            for worker in layout.leavers(node).chain(layout.arrivals(node).iter().copied()) {
                // A gang's workers are linked through its first.
                let gang = task
                    .candidate_of(worker)
                    .map_or(worker..worker + 1, |own| task.candidates[own as usize].workers.clone());
                let mates = gang.start..if gang.start == worker { gang.end } else { gang.start + 1 };
                let places = mates.filter_map(|mate| layout.position(mate).place).chain(task.home(worker));
                linked.extend(places.map(|place| place.node));
            }
        }
    }
    for &candidate in candidates {
        let place = layout.position(task.candidates[candidate as usize].workers.start).place;
        regions[place.map_or_else(|| rng.usize(..count), |place| region_of[place.node])].candidates.push(candidate);
    }
    for (at, region) in regions.iter_mut().enumerate() {
        region.spare_moves = (spare_moves + at) / count;
        region.nodes.sort_unstable();
    }
    regions
}
