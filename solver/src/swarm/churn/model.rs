//! The cluster and the jobs as the replay kernels see them: amounts, and a table of what fits where.

use rustc_hash::FxHashMap;

use crate::model::WHOLE_GPU_MILLI;
use crate::scoring::tuned::rule::{Tags, kind};
use crate::state::fleet::{Card, Fleet};
use crate::state::shapes::{Demand, Shape};
use crate::swarm::fitness::CPU_ONLY_VALUE_MILLI;

/// Four nodes to each lane of a warp. A larger cluster is sampled.
pub(super) const NODES: usize = 128;
/// The GPUs of one node that can be shared at once. The others are idle or taken whole.
pub(super) const SHARED_GPUS: usize = 8;
pub(super) const WHOLE: i32 = WHOLE_GPU_MILLI as i32;
/// The part of a GPU that a job takes on a node that it does not accept: more than any node has.
pub(super) const REFUSED: i32 = 1 << 16;
/// The latest jobs of a longer history stand for it. An event has 15 bits for a request.
pub(super) const MAX_JOBS: usize = 1 << 15;
const MAX_ASKS: usize = 4096;
/// The sample shrinks until a full one runs about this many workers, which bounds a scenario's length.
const MAX_RUNNING_WORKERS: f64 = 2048.0;
const MIN_NODES: usize = 4;
const MAX_GANG_WORKERS: u32 = 1024;
const TURNOVERS: f64 = 12.0;

/// A job of the history.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Run<'a> {
    pub shape: Shape<'a>,
    pub workers: u32,
    pub duration_s: f64,
    /// What a scheduler would have expected of it.
    pub expected_s: Option<f64>,
}

/// An idle node, all of whose GPUs count as its commonest.
#[derive(Debug, Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(super) struct Node {
    pub cpu_milli: i32,
    pub memory_mib: i32,
    pub gpus: i32,
    pub node_type: u16,
    pub gpu_class: u16,
}

/// What one worker asks of the GPUs.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct GpuAsk {
    pub kind: usize,
    pub gpus: i32,
    /// On each node, what it takes of each GPU, or [`REFUSED`].
    pub part_milli: [i32; NODES],
}

impl GpuAsk {
    pub fn is_share(&self) -> bool {
        self.kind == 1
    }

    /// What the node loses in all. A refusal counts even for a job with no GPU.
    pub fn lost_milli(&self, node: usize) -> i32 {
        self.part_milli[node] * self.gpus.max(1)
    }
}

/// One worker.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Request {
    pub cpu_milli: i32,
    pub memory_mib: i32,
    /// Its position in [`Model::asks`].
    pub ask: usize,
    /// What dropping it adds to the loss.
    pub worth_milli: u32,
}

/// A job that scenarios draw.
#[derive(Debug, Clone, Copy)]
pub(super) struct Job {
    /// Its position in the history.
    pub run: usize,
    /// A gang shrinks with the sample.
    pub workers: u32,
    pub request: u16,
    /// A worker that shares several GPUs makes a request for each.
    pub requests: u32,
    pub duration_s: f64,
    pub expected_s: Option<f64>,
}

pub(super) struct Model {
    /// The sample's positions in the fleet.
    pub sampled: Vec<usize>,
    /// One for each of those, and then closed ones.
    pub nodes: [Node; NODES],
    pub asks: Vec<GpuAsk>,
    pub requests: Vec<Request>,
    /// Those that fit some idle node of the sample.
    pub jobs: Vec<Job>,
    /// A scenario lasts until the running jobs have turned over this often.
    pub turnovers: f64,
    /// The part of the fleet's open nodes that is sampled.
    sampled_part: f64,
}

impl Model {
    pub fn new(fleet: &Fleet, tags: &Tags, history: &[Run]) -> Self {
        let open = fleet.nodes().filter(|node| !node.cordoned).count();
        let model = Self::on_sample(fleet, tags, history, open.min(NODES));
        let running_workers = model.running_requests(model.full_rate_per_s());
        let nodes = (model.sampled.len() as f64 * MAX_RUNNING_WORKERS / running_workers) as usize;
        match nodes.max(MIN_NODES) {
            nodes if nodes < model.sampled.len() => Self::on_sample(fleet, tags, history, nodes),
            _ => model,
        }
    }

    /// Nodes at even steps through the hardware order, which gives each type its share.
    fn on_sample(fleet: &Fleet, tags: &Tags, history: &[Run], nodes: usize) -> Self {
        let open: Vec<usize> = (0..fleet.len()).filter(|&node| !fleet.node(node).cordoned).collect();
        let sampled: Vec<usize> = (0..nodes).map(|step| open[(2 * step + 1) * open.len() / (2 * nodes)]).collect();
        let gpus: Vec<Option<usize>> = sampled.iter().map(|&node| commonest_gpu(fleet, node)).collect();
        let node = |at: usize| match sampled.get(at) {
            Some(&node) => Node {
                cpu_milli: fleet.node(node).cpu_milli as i32,
                memory_mib: fleet.node(node).memory_mib as i32,
                gpus: fleet.cards_of(node).iter().filter(|card| !card.cordoned).count() as i32,
                node_type: tags.node_type[node].into(),
                gpu_class: gpus[at].map_or(0, |gpu| tags.card_class[gpu].into()),
            },
            None => Node { cpu_milli: -1, ..bytemuck::Zeroable::zeroed() },
        };
        let mut model = Self {
            nodes: std::array::from_fn(node),
            asks: Vec::new(),
            requests: Vec::new(),
            jobs: Vec::new(),
            turnovers: TURNOVERS,
            sampled_part: nodes as f64 / open.len().max(1) as f64,
            sampled,
        };
        model.add_jobs(fleet, &gpus, history);
        model
    }

    fn add_jobs(&mut self, fleet: &Fleet, gpus: &[Option<usize>], history: &[Run]) {
        let (mut of_demand, mut ask_ids, mut of_shape) =
            (FxHashMap::default(), FxHashMap::default(), FxHashMap::default());
        for (run, &Run { shape, workers, duration_s, expected_s }) in history.iter().enumerate().rev().take(MAX_JOBS) {
            let parts = if shape.demand.shares() { shape.demand.count } else { 1 };
            let request = *of_shape.entry(shape.id).or_insert_with(|| {
                let ask = (*of_demand.entry(shape.demand_id).or_insert_with(|| {
                    *ask_ids.entry(self.ask(fleet, gpus, shape.demand)).or_insert_with_key(|ask| {
                        (self.asks.len() < MAX_ASKS).then(|| push(&mut self.asks, ask.clone()))
                    })
                }))?;
                let request = self.request(shape.cpu_milli / parts as i32, shape.memory_mib / parts as i32, ask)?;
                Some(push(&mut self.requests, request) as u16)
            });
            let workers = ((f64::from(workers) * self.sampled_part).ceil() as u32).min(MAX_GANG_WORKERS);
            let requests = (workers * parts).min(MAX_GANG_WORKERS);
            self.jobs.extend(request.map(|request| Job { run, workers, request, requests, duration_s, expected_s }));
        }
    }

    fn ask(&self, fleet: &Fleet, gpus: &[Option<usize>], demand: &Demand) -> GpuAsk {
        let part_milli = |at: usize| {
            let node = self.sampled.get(at).filter(|&&node| fleet.carries(node, &demand.labels));
            match node.map(|_| gpus[at].map(|gpu| fleet.cards[gpu])) {
                Some(_) if demand.count == 0 => 0,
                Some(Some(card)) if demand.accepts(&card) && demand.count as i32 <= self.nodes[at].gpus => {
                    demand.part_of(card.memory_mib) as i32
                }
                _ => REFUSED,
            }
        };
        let gpus = if demand.shares() { 1 } else { demand.count.min(u8::MAX.into()) as i32 };
        GpuAsk { kind: kind(demand), gpus, part_milli: std::array::from_fn(part_milli) }
    }

    /// `None` if it fits no idle node.
    fn request(&self, cpu_milli: i32, memory_mib: i32, ask: usize) -> Option<Request> {
        let fits = |&node: &usize| {
            let spec = self.nodes[node];
            cpu_milli <= spec.cpu_milli && memory_mib <= spec.memory_mib && self.asks[ask].part_milli[node] != REFUSED
        };
        let lost = (0..NODES).filter(fits).map(|node| self.asks[ask].lost_milli(node) as u32);
        let (sum, nodes) = lost.fold((0, 0), |(sum, nodes), lost| (sum + lost, nodes + 1));
        let worth_milli =
            u32::checked_div(sum, nodes).map(|mean| if mean == 0 { CPU_ONLY_VALUE_MILLI } else { mean })?;
        Some(Request { cpu_milli, memory_mib, ask, worth_milli })
    }

    /// The part of the cluster's arrivals that gives the sample the same load. Gangs have shrunk already.
    pub fn arrivals_part(&self, history: &[Run]) -> f64 {
        let seconds = |workers: &dyn Fn(&Job) -> u32| -> f64 {
            let work = |job: &Job| {
                f64::from(workers(job) * self.requests[usize::from(job.request)].worth_milli) * job.duration_s
            };
            self.jobs.iter().map(work).sum()
        };
        let fitting = self.jobs.len() as f64 / history.len().min(MAX_JOBS) as f64;
        fitting * self.sampled_part * seconds(&|job| history[job.run].workers.min(MAX_GANG_WORKERS))
            / seconds(&|job| job.workers)
    }

    /// The jobs a second that ask for all of the scarcest resource.
    pub fn full_rate_per_s(&self) -> f64 {
        let rate = |capacity: fn(&Node) -> i32, need: &dyn Fn(&Request) -> i32| {
            let work = |job: &Job| f64::from(need(&self.requests[usize::from(job.request)])) * job.request_seconds();
            let capacity: f64 = self.nodes.iter().map(|node| f64::from(capacity(node).max(0))).sum();
            capacity * self.jobs.len() as f64 / self.jobs.iter().map(work).sum::<f64>()
        };
        let gpu_milli =
            |request: &Request| if self.asks[request.ask].gpus == 0 { 0 } else { request.worth_milli as i32 };
        let rates = [
            rate(|node| node.gpus * WHOLE, &gpu_milli),
            rate(|node| node.cpu_milli, &|request| request.cpu_milli),
            rate(|node| node.memory_mib, &|request| request.memory_mib),
        ];
        // Jobs that ask for nothing never fill it.
        rates.into_iter().filter(|rate| rate.is_finite()).reduce(f64::min).unwrap_or(0.0)
    }

    /// The mean number of requests that run at once, if none is dropped.
    pub fn running_requests(&self, rate_per_s: f64) -> f64 {
        rate_per_s * self.jobs.iter().map(Job::request_seconds).sum::<f64>() / self.jobs.len().max(1) as f64
    }
}

impl Job {
    fn request_seconds(&self) -> f64 {
        f64::from(self.requests) * self.duration_s
    }
}

fn push<T>(items: &mut Vec<T>, item: T) -> usize {
    items.push(item);
    items.len() - 1
}

/// The position in the fleet of an open GPU of the kind that the node has most of.
fn commonest_gpu(fleet: &Fleet, node: usize) -> Option<usize> {
    let open = || fleet.gpu_range(node).filter(|&gpu| !fleet.cards[gpu].cordoned);
    let kind = |gpu: usize| Card { index: 0, link: None, ..fleet.cards[gpu] };
    open().max_by_key(|&gpu| open().filter(|&other| kind(other) == kind(gpu)).count())
}
