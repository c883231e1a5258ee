//! The distinct waiting jobs and the nodes as rows, and the choice of who ranks them.

use super::{Mode, cpu, gpu};
use crate::Result;
use crate::backend::{Operation, Processor, Work};
use crate::engine::shapes::Shape;
use crate::hilbert::index::Index;
use crate::hilbert::row::{Hit, Row};
use crate::hilbert::space::{Mapping, Priority, Space, Task, Tenancy};
use crate::placing::Scene;

/// What one core takes to score one node for one job, from the `queries` benchmark.
const CPU_NS_PER_PAIR: f64 = 0.7;

/// With no more jobs than this, scanning every node for each is over before an index would be built.
const MOST_JOBS_TO_SCAN: usize = 256;

/// Here a job is a position among the distinct shapes that wait. Similar ones lie together, as SIMD and warps want.
pub(super) struct Batch<'a> {
    pub scene: &'a Scene<'a>,
    pub k: usize,
    pub nodes: Vec<Row>,
    pub jobs: Vec<Row>,
    pub job_keys: Vec<u64>,
    /// Once it is true, ranking may end unfinished.
    pub stop: &'a (dyn Fn() -> bool + Sync),
    mapping: Mapping,
    shape_ids: Vec<u32>,
    /// By shape.
    positions: Vec<Option<u32>>,
}

impl<'a> Batch<'a> {
    pub fn new(scene: &'a Scene<'a>, k: usize, stop: &'a (dyn Fn() -> bool + Sync)) -> Self {
        let Scene { fleet, room, shapes, .. } = scene;
        let mapping = Mapping::new(fleet, Space::Resources, Priority::Normal);
        let mut waits = vec![false; shapes.len()];
        scene.waiting.iter().for_each(|entry| waits[entry.shape as usize] = true);
        let rows = Vec::from_iter((0..shapes.len() as u32).map(|id| mapping.job_row(shapes.get(id), Task::default())));
        let keys = keys(&mapping, &rows, &Processor::Cpu).expect("the CPU does not fail");
        let shape_ids = similar_together(&rows, &keys, &waits);
        let mut positions = vec![None; shapes.len()];
        (0..).zip(&shape_ids).for_each(|(position, &id)| positions[id as usize] = Some(position));
        let nodes = (0..fleet.len()).map(|node| mapping.node_row(fleet, room, node, Tenancy::default())).collect();
        let (jobs, job_keys) = shape_ids.iter().map(|&id| (rows[id as usize], keys[id as usize])).unzip();
        Self { scene, k, nodes, jobs, job_keys, stop, mapping, shape_ids, positions }
    }

    #[inline]
    pub fn shape(&self, job: usize) -> Shape<'a> {
        self.scene.shapes.get(self.shape_ids[job])
    }

    /// None for a shape that does not wait.
    pub fn position(&self, shape_id: u32) -> Option<usize> {
        self.positions[shape_id as usize].map(|position| position as usize)
    }

    /// The part that a GPU can do.
    pub fn work(&self, mode: Mode) -> Work {
        match mode {
            Mode::Exact => Work::new(Operation::Queries, self.jobs.len(), self.nodes.len() as u64, CPU_NS_PER_PAIR),
            Mode::Indexed => self.mapping.curve.work(self.nodes.len()),
        }
    }

    /// `k` places for each job, best first.
    pub fn score(&self, mode: Mode, processor: &Processor) -> Result<Vec<Hit>> {
        match (mode, processor) {
            (Mode::Exact, Processor::Cpu) if self.jobs.len() <= MOST_JOBS_TO_SCAN => Ok(cpu::query_exact(self, None)),
            (Mode::Exact, Processor::Cpu) => Ok(cpu::query_exact(self, Some(&self.index(processor)?))),
            (Mode::Exact, Processor::Gpu(device)) => gpu::query_exact(device, self),
            (Mode::Indexed, _) => Ok(cpu::query_indexed(self, &self.index(processor)?)),
        }
    }

    pub fn index(&self, processor: &Processor) -> Result<Index> {
        Ok(Index::new(self.nodes.clone(), &keys(&self.mapping, &self.nodes, processor)?))
    }
}

fn keys(mapping: &Mapping, rows: &[Row], processor: &Processor) -> Result<Vec<u64>> {
    const AXES: usize = 3;
    let cells =
        Vec::from_iter(rows.iter().map(|row| *mapping.cell(row.point).first_chunk::<AXES>().expect("it has four")));
    mapping.curve.encode_on(cells.as_flattened(), processor)
}

/// The positions of the rows that wait, by what they ask for besides their point, and then along the curve.
fn similar_together(rows: &[Row], keys: &[u64], waits: &[bool]) -> Vec<u32> {
    const KIND_BITS: u32 = 7;
    let position_mask = rows.len().next_power_of_two() as u64 - 1;
    let key_shift = keys.iter().fold(1, |all, key| all | key).leading_zeros() - KIND_BITS;
    let rank = |at: usize| {
        let (first_model, states_gpu_memory) = (rows[at].models.trailing_zeros(), rows[at].amounts[3] > 0);
        let kind = u64::from(first_model) << 1 | u64::from(states_gpu_memory);
        (kind << (u64::BITS - KIND_BITS) | keys[at] << key_shift) & !position_mask | at as u64
    };
    let mut ranks = Vec::from_iter((0..rows.len()).filter(|&at| waits[at]).map(rank));
    ranks.sort_unstable();
    ranks.iter().map(|rank| (rank & position_mask) as u32).collect()
}
