//! The index, joined to the engine: the curve orders the candidates, and the engine says which fit.

use super::index::Index;
use super::row::{Hit, Ranking, Row};
use super::space::{Mapping, Priority, Space, Task, Tenancy};
use crate::scoring::cost::Scorer;
use crate::scoring::cost::Surcharge;
use crate::state::capacity::FreeCapacity;
use crate::state::fleet::{Choice, Fleet, GpuSet};
use crate::state::shapes::Shape;
use crate::state::workers::lowest_gpus;

/// A selector that few nodes match is cheaper to serve by scoring just those.
const FEW_CANDIDATES: usize = 256;

/// An index under one mapping. As a [`Scorer`] it is policy `hilbert`.
pub(crate) struct Nearest {
    mapping: Mapping,
    pub index: Index,
}

/// A score as millionths of a GPU, where one GPU of eight is a distance of 2,048.
pub(crate) fn micro_gpus(score: i32) -> i64 {
    i64::from(score.isqrt()) * 1_000_000 / 2048
}

/// The fullest GPUs with room, or none if the shape does not fit.
pub(crate) fn tightest_gpus(fleet: &Fleet, free: &FreeCapacity, node: usize, shape: Shape) -> Option<GpuSet> {
    let gpus = || lowest_gpus(fleet, free, node, shape, |_, slot| slot.level.into());
    Some(free.hosts(fleet, node, shape).then(gpus)??.0)
}

/// The nodes of a selector that is best served without a search.
#[inline]
pub(crate) fn few_candidates<'f>(fleet: &'f Fleet, shape: Shape) -> Option<&'f [u32]> {
    shape.demand.candidates(fleet).filter(|nodes| nodes.len() <= FEW_CANDIDATES)
}

impl Mapping {
    pub fn node_row(&self, fleet: &Fleet, free: &FreeCapacity, node: usize, tenancy: Tenancy) -> Row {
        Row::of_node(fleet, free, node, self.node_point(fleet, free, node, tenancy))
    }

    #[inline]
    pub fn job_row(&self, shape: Shape, task: Task) -> Row {
        Row::of_job(shape, self.job_point(shape, task))
    }
}

impl Nearest {
    pub fn new(fleet: &Fleet, free: &FreeCapacity, mapping: Mapping, tenancy: impl Fn(usize) -> Tenancy) -> Self {
        let rows: Vec<Row> = (0..fleet.len()).map(|node| mapping.node_row(fleet, free, node, tenancy(node))).collect();
        let keys: Vec<u64> = rows.iter().map(|row| mapping.key(row.point)).collect();
        Self { mapping, index: Index::new(rows, &keys) }
    }

    /// Under the mapping of policy `hilbert`.
    pub fn by_resources(fleet: &Fleet, free: &FreeCapacity) -> Self {
        Self::new(fleet, free, Mapping::new(fleet, Space::Resources, Priority::Normal), |_| Tenancy::default())
    }

    /// Follows a change to one node.
    pub fn update(&mut self, fleet: &Fleet, free: &FreeCapacity, node: usize, tenancy: Tenancy) {
        let row = self.mapping.node_row(fleet, free, node, tenancy);
        self.index.update(node, row, self.mapping.key(row.point));
    }

    /// Fills `best` with nodes where the shape fits, nearest first.
    pub fn rank(&self, fleet: &Fleet, free: &FreeCapacity, shape: Shape, task: Task, best: &mut [Hit]) {
        let job = self.mapping.job_row(shape, task);
        self.index.rank(fleet, free, shape, &job, self.mapping.key(job.point), best);
    }

    /// [`Scorer::choose_among`] for a task. It scores each node.
    pub fn choose_among_for(
        &self,
        (fleet, free): (&Fleet, &FreeCapacity),
        (shape, task): (Shape, Task),
        nodes: Option<&[u32]>,
        surcharge: Surcharge,
    ) -> Option<Choice> {
        let (job, count) = (self.mapping.job_row(shape, task), nodes.map_or(fleet.len(), <[u32]>::len));
        let fitting = (0..count)
            .map(|at| nodes.map_or(at, |nodes| nodes[at] as usize))
            .filter(|&node| free.fits(fleet, node, shape));
        let (_, node) = fitting
            .filter_map(|node| Some((micro_gpus(job.score(&self.index.rows[node])) + surcharge(node)?, node)))
            .min()?;
        Some(Choice { node, gpus: tightest_gpus(fleet, free, node, shape)? })
    }

    pub fn choose_for(&self, fleet: &Fleet, free: &FreeCapacity, shape: Shape, task: Task) -> Option<Choice> {
        let mut best = [Hit::NONE];
        self.rank(fleet, free, shape, task, &mut best);
        let node = best[0].is_some().then_some(best[0].node as usize)?;
        Some(Choice { node, gpus: tightest_gpus(fleet, free, node, shape)? })
    }
}

impl Index {
    /// Fills `best` for a job whose row and key are known.
    pub fn rank(&self, fleet: &Fleet, free: &FreeCapacity, shape: Shape, job: &Row, key: u64, best: &mut [Hit]) {
        let fits = |node: usize| free.fits(fleet, node, shape);
        if let Some(nodes) = few_candidates(fleet, shape) {
            return Ranking::new(job, best, fits).offer_each(&self.rows, nodes);
        }
        let search = |best: &mut [Hit], trust_rows: bool| {
            self.search(key, &mut Ranking::new(job, best, |node| trust_rows || fits(node)));
        };
        // Rows settle most jobs, so it pays to put the engine's question only to the winners.
        if shape.demand.labels.is_empty() {
            search(best, true);
            if best.iter().all(|hit| !hit.is_some() || fits(hit.node as usize)) {
                return;
            }
        }
        search(best, false);
    }
}

impl Scorer for Nearest {
    fn choose(&mut self, fleet: &Fleet, free: &FreeCapacity, shape: Shape) -> Option<Choice> {
        self.choose_for(fleet, free, shape, Task::default())
    }

    fn choose_among(
        &mut self,
        fleet: &Fleet,
        free: &FreeCapacity,
        shape: Shape,
        nodes: Option<&[u32]>,
        surcharge: Surcharge,
    ) -> Option<Choice> {
        self.choose_among_for((fleet, free), (shape, Task::default()), nodes, surcharge)
    }

    fn node_changed(&mut self, fleet: &Fleet, free: &FreeCapacity, node: usize) {
        self.update(fleet, free, node, Tenancy::default());
    }
}
