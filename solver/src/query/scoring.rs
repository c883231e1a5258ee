//! The distinct waiting jobs and the nodes as rows.

use super::Mode;
use crate::Result;
use crate::backend::{Operation, Processor, Work, arbiter};
use crate::scoring::nearest::index::Index;
use crate::scoring::nearest::row::Row;
use crate::scoring::nearest::space::{Mapping, Priority, Space, Task, Tenancy};
use crate::state::session::Session;
use crate::state::shapes::Shape;

/// What one core takes to scan one node for one job.
const SCAN_NS_PER_PAIR: f64 = 0.7;
/// The same in a squad, which passes over most nodes, and what it takes for a job besides.
const SQUAD_NS_PER_PAIR: f64 = 0.02;
const SQUAD_NS_PER_JOB: f64 = 250.0;
/// With no more jobs than this, scanning every node for each is over before an index would be built.
pub(super) const MAX_JOBS_TO_SCAN: usize = 256;
pub(super) const JOBS_PER_TASK: usize = 256;

/// Here a job is a position among the distinct shapes that wait. Similar ones lie together, as SIMD and warps want.
pub(super) struct Batch<'a> {
    pub session: &'a Session<'a>,
    pub k: usize,
    pub nodes: Vec<Row>,
    pub jobs: Vec<Row>,
    pub job_keys: Vec<u64>,
    /// By shape: its position here, if it waits.
    pub positions: Vec<Option<u32>>,
    /// By shape: how many wait.
    pub waiting_jobs: Vec<u32>,
    /// Once it is true, ranking may end unfinished.
    pub stop: &'a (dyn Fn() -> bool + Sync),
    pub mapping: Mapping,
    shape_ids: Vec<u32>,
}

impl<'a> Batch<'a> {
    pub fn new(session: &'a Session<'a>, k: usize, stop: &'a (dyn Fn() -> bool + Sync)) -> Self {
        let Session { fleet, free, shapes, .. } = session;
        let mapping = Mapping::new(fleet, Space::Resources, Priority::Normal);
        let mut waiting_jobs = vec![0; shapes.len()];
        session.waiting.iter().for_each(|entry| waiting_jobs[entry.shape as usize] += 1);
        let waiting = Vec::from_iter((0..shapes.len() as u32).filter(|&id| waiting_jobs[id as usize] > 0));
        let rows = in_parallel(&waiting, Row::CLOSED, |id| mapping.job_row(shapes.get(id), Task::default()));
        let keys = keys(&mapping, &rows, &Processor::Cpu).expect("the CPU does not fail");
        let order = similar_together(&rows, &keys);
        let jobs = in_parallel(&order, Row::CLOSED, |at| rows[at as usize]);
        let job_keys = Vec::from_iter(order.iter().map(|&at| keys[at as usize]));
        let shape_ids = Vec::from_iter(order.iter().map(|&at| waiting[at as usize]));
        let mut positions = vec![None; shapes.len()];
        (0..).zip(&shape_ids).for_each(|(position, &id)| positions[id as usize] = Some(position));
        let nodes = (0..fleet.len()).map(|node| mapping.node_row(fleet, free, node, Tenancy::default())).collect();
        Self { session, k, nodes, jobs, job_keys, positions, waiting_jobs, stop, mapping, shape_ids }
    }

    #[inline]
    pub fn shape(&self, job: usize) -> Shape<'a> {
        self.session.shapes.get(self.shape_ids[job])
    }

    /// The shapes of the task that starts at a job. In a loop of their own, the cache misses overlap.
    pub fn shapes_of_task(&self, first: usize) -> Vec<Shape<'a>> {
        (first..self.jobs.len().min(first + JOBS_PER_TASK)).map(|job| self.shape(job)).collect()
    }

    /// The part that a GPU can do.
    pub fn work(&self, mode: Mode) -> Work {
        match mode {
            Mode::Exact => {
                Work::new(Operation::Queries, self.jobs.len(), self.nodes.len() as u64, self.cpu_ns_per_pair())
            }
            Mode::Indexed => self.mapping.curve.work(self.nodes.len()),
        }
    }

    fn cpu_ns_per_pair(&self) -> f64 {
        if self.jobs.len() <= MAX_JOBS_TO_SCAN {
            return SCAN_NS_PER_PAIR;
        }
        let waiting = (0..).zip(&self.positions).filter(|(_, position)| position.is_some());
        let with_selector = waiting.filter(|&(id, _)| !self.session.shapes.get(id).demand.labels.is_empty()).count();
        let scanned_share = with_selector as f64 / self.jobs.len() as f64;
        scanned_share * SCAN_NS_PER_PAIR + SQUAD_NS_PER_PAIR + SQUAD_NS_PER_JOB / self.nodes.len().max(1) as f64
    }

    pub fn index(&self, processor: &Processor) -> Result<Index> {
        Ok(Index::new(self.nodes.clone(), &keys(&self.mapping, &self.nodes, processor)?))
    }
}

/// `make` of each number. It is a few nanoseconds' work, so tasks are long.
fn in_parallel<T: Copy + Send>(numbers: &[u32], blank: T, make: impl Fn(u32) -> T + Sync) -> Vec<T> {
    const PER_TASK: usize = 8_192;
    let mut all = vec![blank; numbers.len()];
    arbiter::for_each(all.chunks_mut(PER_TASK).zip(numbers.chunks(PER_TASK)), |(made, numbers)| {
        made.iter_mut().zip(numbers).for_each(|(made, &number)| *made = make(number));
    });
    all
}

fn keys(mapping: &Mapping, rows: &[Row], processor: &Processor) -> Result<Vec<u64>> {
    const AXES: usize = 3;
    let cells =
        Vec::from_iter(rows.iter().map(|row| *mapping.cell(row.point).first_chunk::<AXES>().expect("it has four")));
    mapping.curve.encode_on(cells.as_flattened(), processor)
}

/// The positions of the rows, by what they ask for besides their point, and then along the curve.
fn similar_together(rows: &[Row], keys: &[u64]) -> Vec<u32> {
    const KIND_BITS: u32 = 7;
    let position_mask = rows.len().next_power_of_two() as u64 - 1;
    let key_shift = keys.iter().fold(1, |all, key| all | key).leading_zeros() - KIND_BITS;
    let rank = |at: usize| {
        let (first_model, states_gpu_memory) = (rows[at].models.trailing_zeros(), rows[at].amounts[3] > 0);
        let kind = u64::from(first_model) << 1 | u64::from(states_gpu_memory);
        (kind << (u64::BITS - KIND_BITS) | keys[at] << key_shift) & !position_mask | at as u64
    };
    let mut ranks = Vec::from_iter((0..rows.len()).map(rank));
    ranks.sort_unstable();
    ranks.iter().map(|rank| (rank & position_mask) as u32).collect()
}
