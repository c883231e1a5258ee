//! Amounts, models, selectors and cordons. Their test is [`FreeCapacity::fits`]; the refusal names the node that came
//! nearest, and what it lacks.

mod gap;
#[cfg(test)]
mod tests;
mod words;

use std::cmp::Reverse;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use self::gap::{Gap, Obstacle};
pub(crate) use self::words::held;
use crate::model::{Job, Reason};
use crate::state::capacity::FreeCapacity;
use crate::state::fleet::Fleet;
use crate::state::shapes::Shape;
use crate::state::workers;

/// Node comparisons for all the reasons of one solve. As they run out, "nearest" means nearest of a sample.
const WORK: usize = 1 << 21;
/// One reason may spend this part of what is left.
const WORK_SHARE: usize = 128;
const MIN_SAMPLE: usize = 8;

struct Known {
    reason: Arc<Reason>,
    /// The busy node that the reason quotes, and how near it was.
    quoted: Option<(usize, (Obstacle, usize, u64))>,
}

/// Explains jobs that do not fit. Between calls, the room must only shrink.
pub(crate) struct Shortfalls {
    known: FxHashMap<u32, Known>,
    /// For each selector, the matching nodes that no other of their kind outdoes, by kind.
    largest: FxHashMap<Vec<u32>, Vec<Vec<u32>>>,
    /// For each shape, at least or exactly (when the flag is set) this many workers fit the idle cluster.
    idle_capacity: FxHashMap<u32, (u32, bool)>,
    /// See [`kinds`].
    kinds: Option<Vec<(u32, u32)>>,
    work_left: usize,
}

impl Default for Shortfalls {
    fn default() -> Self {
        Self {
            known: FxHashMap::default(),
            largest: FxHashMap::default(),
            idle_capacity: FxHashMap::default(),
            kinds: None,
            work_left: WORK,
        }
    }
}

impl Shortfalls {
    /// Why a job waits of which only `fit_now` workers fit.
    pub fn explain(
        &mut self,
        fleet: &Fleet,
        free: &FreeCapacity,
        job: &Job,
        shape: Shape,
        fit_now: u32,
    ) -> Arc<Reason> {
        self.explain_workers(fleet, free, job, shape, job.workers, fit_now)
    }

    /// The same for a job that needs this many of its workers.
    pub fn explain_workers(
        &mut self,
        fleet: &Fleet,
        free: &FreeCapacity,
        job: &Job,
        shape: Shape,
        workers: u32,
        fit_now: u32,
    ) -> Arc<Reason> {
        let single = (fit_now == 0).then(|| self.explain_worker(fleet, free, job, shape));
        if let Some(reason) = single.as_ref().filter(|reason| workers == 1 || reason.permanent) {
            return reason.clone();
        }
        let fit_when_idle = self.idle_capacity(fleet, free, shape, workers);
        let whole_gang = || Arc::new(words::gang(workers, fit_now, fit_when_idle));
        single.filter(|_| fit_when_idle == workers).unwrap_or_else(whole_gang)
    }

    /// Forgets what held only while the room shrank.
    pub fn forget(&mut self) {
        (self.known, self.work_left) = (FxHashMap::default(), WORK);
    }

    fn explain_worker(&mut self, fleet: &Fleet, free: &FreeCapacity, job: &Job, shape: Shape) -> Arc<Reason> {
        // No node has come nearer, so a reason holds until the node that it quotes moves away.
        let unmoved = |(node, distance)| Gap::new(fleet, free, node, shape).distance() == distance;
        if let Some(known) = self.known.get(&shape.id).filter(|known| known.quoted.is_none_or(unmoved)) {
            return known.reason.clone();
        }
        let Some((node, gap)) = self.nearest(fleet, free, shape) else {
            return Arc::new(if fleet.len() == 0 { words::no_nodes() } else { words::no_match(fleet, job) });
        };
        let reason = Arc::new(words::nearest(fleet, free, node, job, shape, &gap));
        // Jobs of one shape can name different models and labels that the cluster lacks.
        if gap.obstacle < Obstacle::Model {
            let quoted = (gap.obstacle == Obstacle::Busy).then(|| (node, gap.distance()));
            self.known.insert(shape.id, Known { reason: reason.clone(), quoted });
        }
        reason
    }

    fn nearest(&mut self, fleet: &Fleet, free: &FreeCapacity, shape: Shape) -> Option<(usize, Gap)> {
        let gap = |node: usize| (node, Gap::new(fleet, free, node, shape));
        let distance = |(node, gap): &(usize, Gap)| (gap.distance(), fleet.input_index[*node]);
        // The largest nodes settle the obstacle exactly, however small the sample is.
        let largest = self.largest.entry(shape.demand.labels.clone()).or_insert_with(|| largest(fleet, free, shape));
        let mut settled: Option<(usize, Gap)> = None;
        for kind in largest.iter() {
            for (node, gap) in kind.iter().map(|&node| gap(node as usize)) {
                settled = settled.filter(|best| distance(best) <= distance(&(node, gap))).or(Some((node, gap)));
                // The rest of the kind have the same GPUs, so none of them can come nearer.
                if settled.is_some_and(|(_, best)| best.distance() < gap.least_distance_with_these_gpus()) {
                    break;
                }
            }
        }
        let settled = settled?;
        if settled.1.obstacle != Obstacle::Busy {
            return Some(settled);
        }
        let listed = shape.demand.candidates(fleet);
        let nodes = listed.map_or(fleet.len(), <[u32]>::len);
        let step = nodes.div_ceil((self.work_left / WORK_SHARE).max(MIN_SAMPLE));
        self.work_left = self.work_left.saturating_sub(nodes / step);
        let sample = (0..nodes).step_by(step).map(|at| listed.map_or(at, |listed| listed[at] as usize));
        sample.map(gap).chain([settled]).min_by_key(distance)
    }

    /// How many of these workers fit the idle cluster.
    fn idle_capacity(&mut self, fleet: &Fleet, free: &FreeCapacity, shape: Shape, workers: u32) -> u32 {
        let known = self.idle_capacity.entry(shape.id).or_default();
        if known.0 < workers && !known.1 {
            let kinds = self.kinds.get_or_insert_with(|| kinds(fleet));
            let mut found = 0;
            let mut fills = |&(node, count): &(u32, u32)| {
                let each =
                    workers::idle_capacity(fleet, free.gpu_tenants.as_deref(), node as usize, shape, workers - found);
                found += each.saturating_mul(count).min(workers - found);
                found == workers
            };
            let enough = match shape.demand.candidates(fleet) {
                Some(nodes) => nodes.iter().any(|&node| fills(&(node, 1))),
                // Nodes of one kind can share their GPUs in different ways.
                None if shape.demand.has_bound() => (0..fleet.len() as u32).any(|node| fills(&(node, 1))),
                None => kinds.iter().any(fills),
            };
            *known = (found, !enough);
        }
        known.0.min(workers)
    }
}

/// One node of each hardware, with how many have it. The largest come first, since they end a count soonest.
fn kinds(fleet: &Fleet) -> Vec<(u32, u32)> {
    let hardware = |node: usize| {
        let cards = fleet.cards_of(node);
        (cards.len(), fleet.node(node).cpu_milli, fleet.node(node).memory_mib, cards)
    };
    let mut nodes: Vec<usize> = (0..fleet.len()).collect();
    nodes.sort_by_key(|&node| Reverse(hardware(node)));
    nodes.chunk_by(|&a, &b| hardware(a) == hardware(b)).map(|equal| (equal[0] as u32, equal.len() as u32)).collect()
}

/// Among the matching nodes with the same GPUs and the same state, those that no other beats in CPU and memory.
fn largest(fleet: &Fleet, free: &FreeCapacity, shape: Shape) -> Vec<Vec<u32>> {
    let mut nodes: Vec<u32> =
        shape.demand.candidates(fleet).map_or_else(|| (0..fleet.len() as u32).collect(), Vec::from);
    nodes.retain(|&node| fleet.carries(node as usize, &shape.demand.labels));
    let mut kind_ids = FxHashMap::default();
    let ranked = |node: u32| {
        let (spec, new_id) = (fleet.node(node as usize), kind_ids.len());
        let kind = *kind_ids.entry((free.is_open(node as usize), fleet.cards_of(node as usize))).or_insert(new_id);
        (kind, Reverse(spec.cpu_milli), Reverse(spec.memory_mib), node)
    };
    let mut nodes = Vec::from_iter(nodes.into_iter().map(ranked));
    nodes.sort_unstable();
    nodes.dedup_by(|&mut (kind, _, Reverse(memory_mib), _), kept| kind == kept.0 && memory_mib <= kept.2.0);
    nodes.chunk_by(|a, b| a.0 == b.0).map(|kind| kind.iter().map(|ranked| ranked.3).collect()).collect()
}
