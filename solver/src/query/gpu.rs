//! The host side of the `query` kernel, and the layout of its buffers.
//!
//! A node or a job is its [`Row`] and then where its details start.
//! - A node's details: the counts of its GPUs and its labels; for each GPU its model, its memory in MiB, its free
//!   level and share (16 bits each) and its free memory; its labels, ascending.
//! - A job's details: its GPU count, share and memory; the counts of its models (0 accepts all) and its labels;
//!   its models, ascending; its labels.

use rustc_hash::FxHashMap;

use super::scoring::Batch;
use crate::Result;
use crate::backend::arbiter::{Outlook, Turns};
use crate::backend::{Buffer, Download, Gpu, Kernel};
use crate::scoring::nearest::row::{Hit, Row};
use crate::state::session::Session;
use crate::state::shapes::Demand;

const QUERY_EXACT: Kernel =
    Kernel { cuda: &swarmfit_cuda_kernels::QUERY, wgsl: &swarmfit_shaders::QUERY, entry: "query_exact", threads: 128 };
const RECORD_WORDS: usize = 8;
/// Lavapipe silently ends a thread's loops after 65,535 iterations in all.
const STEPS_PER_LAUNCH: usize = 60_000;
/// Bounds a round's jobs, with their details and rankings, to 16 MiB.
const WORDS_PER_ROUND: usize = if cfg!(test) { 1 << 12 } else { 1 << 22 };

#[derive(Default)]
struct Records {
    records: Vec<u32>,
    details: Vec<u32>,
}

impl Records {
    fn push(&mut self, row: &Row, details_start: usize) {
        self.records.extend_from_slice(bytemuck::cast_ref::<_, [u32; RECORD_WORDS - 1]>(row));
        self.records.push(details_start as u32);
    }

    fn len(&self) -> usize {
        self.records.len() / RECORD_WORDS
    }

    fn upload(&self, gpu: &Gpu) -> Result<[Buffer; 2]> {
        Ok([gpu.send(&[&self.records])?, gpu.send(&[&self.details])?])
    }
}

fn node_records(batch: &Batch) -> Records {
    let (Session { fleet, free, .. }, mut nodes) = (batch.session, Records::default());
    for (node, row) in batch.nodes.iter().enumerate() {
        nodes.push(row, nodes.details.len());
        let (cards, labels) = (fleet.cards_of(node), fleet.labels_of(node));
        nodes.details.extend([cards.len() as u32, labels.len() as u32]);
        for (card, slot) in cards.iter().zip(free.slots_of(fleet, node)) {
            let parts = u32::from(slot.level) | u32::from(slot.share_milli) << 16;
            nodes.details.extend([card.model, card.memory_mib, parts, slot.memory_milli_mib]);
        }
        nodes.details.extend(labels);
    }
    nodes
}

/// As many jobs from `first` on as make a round.
fn job_records(batch: &Batch, first: usize) -> Records {
    let (mut jobs, mut starts) = (Records::default(), FxHashMap::default());
    for (job, row) in batch.jobs.iter().enumerate().skip(first) {
        let shape = batch.shape(job);
        let start = *starts.entry(shape.demand_id).or_insert_with(|| append_demand(&mut jobs.details, shape.demand));
        jobs.push(row, start);
        if jobs.details.len() + jobs.len() * (RECORD_WORDS + 2 * batch.k) >= WORDS_PER_ROUND {
            break;
        }
    }
    jobs
}

/// A job that lists models of which the cluster has none is turned away by its row, before its details are read.
fn append_demand(details: &mut Vec<u32>, demand: &Demand) -> usize {
    let (start, models) = (details.len(), demand.models.as_deref().unwrap_or_default());
    details.extend([
        demand.count,
        demand.share_milli,
        demand.memory_mib,
        models.len() as u32,
        demand.labels.len() as u32,
    ]);
    details.extend(models.iter().chain(&demand.labels));
    start
}

/// As many nodes as a thread can score within its steps, whatever they hold. A loop takes a step to end, too.
fn nodes_per_launch(batch: &Batch) -> usize {
    let Session { fleet, shapes, .. } = batch.session;
    let most_of_nodes = |count: &dyn Fn(usize) -> usize| (0..fleet.len()).map(count).max().unwrap_or(0);
    let most_of_jobs = |count: fn(&Demand) -> usize| shapes.demands.iter().map(count).max().unwrap_or(0);
    let searches = |count: usize, entries: usize| 1 + count * (2 + (usize::BITS - entries.leading_zeros()) as usize);
    let models = most_of_jobs(|demand| demand.models.as_ref().map_or(0, Vec::len));
    let gpu_steps = searches(most_of_nodes(&|node| fleet.cards_of(node).len()), models);
    let label_steps =
        searches(most_of_jobs(|demand| demand.labels.len()), most_of_nodes(&|node| fleet.labels_of(node).len()));
    (STEPS_PER_LAUNCH / (2 + batch.k + gpu_steps + label_steps)).max(1)
}

/// The nodes on a device.
pub(super) struct Scorer<'a> {
    gpu: &'a Gpu,
    batch: &'a Batch<'a>,
    nodes: [Buffer; 2],
    nodes_per_launch: usize,
}

/// Some jobs on the device, and room for their rankings.
pub(super) struct Round {
    pub job_count: usize,
    jobs: [Buffer; 2],
    rankings: Buffer,
    unfinished: Buffer,
}

/// A round's results, on their way to the host.
struct Arriving<'a> {
    rankings: Download<'a>,
    unfinished: Download<'a>,
    best: &'a mut [Hit],
}

impl Arriving<'_> {
    fn finish(self, gpu: &Gpu) -> Result<()> {
        let mut unfinished = [0];
        self.rankings.finish(bytemuck::cast_slice_mut(self.best))?;
        self.unfinished.finish(&mut unfinished)?;
        if unfinished == [0] { Ok(()) } else { Err(gpu.error("the driver cut a kernel short")) }
    }
}

impl<'a> Scorer<'a> {
    pub fn new(gpu: &'a Gpu, batch: &'a Batch<'a>) -> Result<Self> {
        Ok(Self { gpu, batch, nodes: node_records(batch).upload(gpu)?, nodes_per_launch: nodes_per_launch(batch) })
    }

    pub fn upload_round(&self, first_job: usize) -> Result<Round> {
        let (gpu, jobs) = (self.gpu, job_records(self.batch, first_job));
        let rankings = gpu.buffer(2 * jobs.len() * self.batch.k)?;
        Ok(Round { job_count: jobs.len(), jobs: jobs.upload(gpu)?, rankings, unfinished: gpu.buffer(1)? })
    }

    /// The first node of each of a round's launches.
    pub fn launches(&self) -> impl ExactSizeIterator<Item = usize> + use<> {
        (0..self.batch.nodes.len()).step_by(self.nodes_per_launch)
    }

    pub fn launch(&self, round: &Round, first_node: usize) -> Result<()> {
        let Round { job_count, jobs, rankings, unfinished } = round;
        let end_node = self.batch.nodes.len().min(first_node + self.nodes_per_launch);
        let args = [*job_count, self.batch.k, first_node, end_node].map(|arg| arg as u32);
        let buffers = [&self.nodes[0], &self.nodes[1], &jobs[0], &jobs[1], rankings, unfinished];
        self.gpu.launch(&QUERY_EXACT, args[0].div_ceil(QUERY_EXACT.threads), &args, &buffers)
    }
}

pub(super) fn query_exact(gpu: &Gpu, batch: &Batch) -> Result<Vec<Hit>> {
    let mut hits = vec![Hit::NONE; batch.jobs.len() * batch.k];
    if batch.nodes.is_empty() || batch.jobs.is_empty() {
        return Ok(hits);
    }
    let scorer = Scorer::new(gpu, batch)?;
    let (launches, go_on) = (scorer.launches().len(), || !(batch.stop)());
    let (turns, mut first_job) = (Turns::on_gpu(gpu, Outlook::of_steps(launches)), 0);
    let (mut next, mut arriving, mut unfilled) = (Some(scorer.upload_round(0)?), None::<Arriving>, &mut hits[..]);
    while let Some(round) = next.take().filter(|_| go_on()) {
        turns.expect((launches * (batch.jobs.len() - first_job).div_ceil(round.job_count)) as u64, None);
        first_job += round.job_count;
        for first_node in scorer.launches().take_while(|_| turns.wait(&go_on) && go_on()) {
            scorer.launch(&round, first_node)?;
            // While the launch runs, the next round's jobs arrive and the last round's results leave.
            if next.is_none() && first_job < batch.jobs.len() {
                next = Some(scorer.upload_round(first_job)?);
            }
            arriving.take().map(|last| last.finish(gpu)).transpose()?;
            // Launches left in the device's queue could not be overtaken.
            gpu.wait()?;
            turns.step_ended();
        }
        let best = unfilled.split_off_mut(..round.job_count * batch.k).expect("every job has its places");
        let (rankings, unfinished) = (gpu.fetch(&round.rankings)?, gpu.fetch(&round.unfinished)?);
        arriving = Some(Arriving { rankings, unfinished, best });
    }
    arriving.map(|last| last.finish(gpu)).transpose()?;
    Ok(hits)
}
