//! Running jobs as one row for each of their nodes, and a row for whatever else a node says is in use.

use std::collections::HashMap;

use super::entry::{Entry, Holding, Part};
use super::host::{Host, Used};
use super::{PART_MARK, Site};
use crate::formats::derived::Derived;
use crate::formats::notes::Notes;
use crate::formats::seats::Seats;
use crate::model::limits::MAX_RESOURCE_AMOUNT;
use crate::model::limits::{MAX_CPU_MILLI, MAX_MEMORY_MIB};
use crate::model::{Device, GpuRequest, Job, Node, Running, WHOLE_GPU_MILLI};

struct Row<'a> {
    job: Job,
    entry: &'a Entry,
    indices: Option<Vec<u32>>,
    /// Its amounts are an even part of a job on several nodes.
    is_estimate: bool,
}

pub(super) fn jobs(site: Site<'_>, entries: &[Entry], derived: &mut Derived, notes: &mut Notes) -> Vec<Job> {
    let positions: HashMap<&str, usize> = site.nodes.iter().map(|node| node.name.as_str()).zip(0..).collect();
    let mut rows: Vec<Vec<Row>> = site.nodes.iter().map(|_| Vec::new()).collect();
    for entry in entries {
        let Some(holdings) = &entry.holdings else { continue };
        let threads = holdings.iter().filter_map(|holding| Some(u64::from(holding.exact.as_ref()?.threads))).sum();
        let listed: Vec<_> =
            holdings.iter().filter_map(|holding| Some((holding, *positions.get(holding.node.as_str())?))).collect();
        if listed.len() < holdings.len() {
            notes.add("job", "on nodes that are not listed, and left out there", &entry.id.name());
        }
        for (holding, node) in listed {
            let mut row =
                Row::new(entry, holding, holdings.len() as u32, threads, (&site.nodes[node], &site.hosts[node]));
            if row.job.terms().movable {
                *row.job.imported_mut() = entry.limits.rules(site, 1, entry.limit_ms, row.job.gpus.count > 0, derived);
                row.job.models = entry.request.models.clone();
            }
            rows[node].push(row);
        }
    }
    site.nodes.iter().zip(site.hosts).zip(rows).flat_map(|((node, host), rows)| seat(node, host, rows, notes)).collect()
}

/// So many shards of a GPU, rounded down so that all of its shards fit it.
pub(super) fn shard_request(shards: u32, shards_per_gpu: u32) -> GpuRequest {
    let share_milli = u64::from(shards) * u64::from(WHOLE_GPU_MILLI) / u64::from(shards_per_gpu.max(1));
    GpuRequest::share(share_milli.clamp(1, WHOLE_GPU_MILLI.into()) as u32)
}

impl<'a> Row<'a> {
    fn new(entry: &'a Entry, holding: &Holding, nodes: u32, all_threads: u64, (node, host): (&Node, &Host)) -> Self {
        let request = &entry.request;
        let (cpu_milli, memory_mib, gpus, shards) = match &holding.exact {
            // CPU_IDs counts threads even where Slurm's CPUs are cores.
            Some(exact) => (
                u64::from(request.cpus) * 1000 * u64::from(exact.threads) / all_threads.max(1),
                exact.memory_mib,
                exact.resources.total("gpu").unwrap_or(0),
                exact.resources.total("shard").unwrap_or(0),
            ),
            None => (
                u64::from(request.cpus) * 1000 / u64::from(nodes),
                request.on_each(nodes).1.unwrap_or(node.memory_mib),
                request.gpus.div_ceil(nodes),
                request.shards.div_ceil(nodes),
            ),
        };
        let is_shared = gpus == 0 && shards > 0;
        let indices =
            holding.exact.as_ref().and_then(|exact| exact.resources.indices(if is_shared { "shard" } else { "gpu" }));
        let count = indices.as_ref().map_or(1, |indices| indices.len().max(1) as u32);
        let gpus = if is_shared {
            GpuRequest { count, ..shard_request(shards / count, host.shards_per_gpu) }
        } else {
            GpuRequest::whole(gpus)
        };
        let name = if nodes > 1 { format!("{}{PART_MARK}{}", entry.id.name(), node.name) } else { entry.id.name() };
        let mut job =
            Job::new(name, cpu_milli.min(MAX_CPU_MILLI.into()) as u32, memory_mib.min(MAX_MEMORY_MIB)).with_gpus(gpus);
        let is_alone = nodes == 1 && !matches!(entry.id.part, Part::Component(_));
        let terms = job.terms_mut();
        (terms.submit_ms, terms.start_ms, terms.duration_ms) = (entry.submit_ms, entry.start_ms, entry.limit_ms);
        (terms.preemptible, terms.seen_ms) = (false, entry.seen_ms);
        terms.resources =
            holding.exact.as_ref().map_or_else(|| request.others_on_each(nodes), |exact| exact.resources.others());
        terms.resources.retain(|name, _| node.resources.get(name) != Some(&MAX_RESOURCE_AMOUNT));
        terms.movable =
            is_alone && entry.can_requeue && !request.is_exclusive && !is_shared && entry.limits.required.is_none();
        Self { job, entry, indices, is_estimate: holding.exact.is_none() && nodes > 1 }
    }
}

/// Rows whose GPUs are recorded go first, and estimates last, so that they can be held to what is really in use.
fn seat(node: &Node, host: &Host, mut rows: Vec<Row>, notes: &mut Notes) -> Vec<Job> {
    rows.sort_by_key(|row| (row.indices.is_none(), row.is_estimate));
    let busy = host.used.as_ref().and_then(|used| used.gpu_indices(node));
    let mut seats = Seats::new(node);
    if let Some(busy) = &busy {
        let idle: Vec<u32> = (0..node.devices.len() as u32).filter(|index| !busy.contains(index)).collect();
        seats.take(GpuRequest::whole(1), &idle);
    }
    let mut jobs: Vec<Job> = Vec::new();
    for Row { mut job, entry, indices, is_estimate } in rows {
        if let Some(used) = host.used.as_ref().filter(|_| is_estimate) {
            let rest = used.beyond(node, &jobs);
            (job.cpu_milli, job.memory_mib) = (job.cpu_milli.min(rest.cpu_milli), job.memory_mib.min(rest.memory_mib));
            if busy.is_some() && job.gpus == GpuRequest::whole(job.gpus.count) {
                job.gpus = GpuRequest::whole(job.gpus.count.min(rest.gpus.count));
            }
        }
        let exists = |indices: &Vec<u32>| {
            indices.len() == job.gpus.count as usize
                && indices.iter().all(|&index| (index as usize) < node.devices.len())
        };
        let models = &entry.request.models;
        let needs_shards = job.gpus != GpuRequest::whole(job.gpus.count) && host.shards_per_gpu > 0;
        let accepts = |device: &Device| {
            (models.is_empty() || models.contains(&device.model)) && (!needs_shards || device.variant > 0)
        };
        if let Some(indices) = indices.filter(exists) {
            seats.take(job.gpus, &indices);
            job.running = Some(Running::new(node.name.as_str(), indices));
        } else if !seats.seat(&mut job, accepts) {
            notes.add("job", "with more GPUs than their node shows, of which the rest are left out", &job.name);
        }
        jobs.push(job);
    }
    let rest = host.used.as_ref().map(|used| used.beyond(node, &jobs));
    if let Some(rest) =
        rest.filter(|rest| rest.gpus.count > 0 || rest.cpu_milli >= 1000 || !rest.terms().resources.is_empty())
    {
        notes.add("node", "partly held by jobs that are not listed, which count as one row each", &node.name);
        jobs.push(rest);
    }
    jobs
}

fn held_gpus(jobs: &[Job]) -> Vec<u32> {
    let mut held: Vec<u32> =
        jobs.iter().flat_map(|job| &job.running).flat_map(|at| at.gpu_indices.iter().copied()).collect();
    held.sort_unstable();
    held.dedup();
    held
}

impl Used {
    /// The GPUs of which anything is in use, if the node says which.
    fn gpu_indices(&self, node: &Node) -> Option<Vec<u32>> {
        self.resources.named("gpu").next()?;
        let (whole, shared) = (self.resources.indices("gpu")?, self.resources.indices("shard")?);
        Some((0..node.devices.len() as u32).filter(|index| whole.contains(index) || shared.contains(index)).collect())
    }

    /// A running row for what these jobs do not account for.
    fn beyond(&self, node: &Node, jobs: &[Job]) -> Job {
        let rest = |used: u32, of: fn(&Job) -> u32| jobs.iter().map(of).fold(used, u32::saturating_sub);
        let held = held_gpus(jobs);
        let unheld = (0..node.devices.len() as u32).filter(|index| !held.contains(index));
        let indices: Vec<u32> = match self.gpu_indices(node) {
            Some(busy) => unheld.filter(|index| busy.contains(index)).collect(),
            None => {
                unheld.take((self.resources.total("gpu").unwrap_or(0) as usize).saturating_sub(held.len())).collect()
            }
        };
        let cpu_milli = rest(self.cpu_milli.min(node.cpu_milli), |job| job.cpu_milli);
        let memory_mib = rest(self.memory_mib.unwrap_or(0).min(node.memory_mib), |job| job.memory_mib);
        let mut job = Job::new(format!("unlisted{PART_MARK}{}", node.name), cpu_milli, memory_mib);
        job.gpus = GpuRequest::whole(indices.len() as u32);
        job.running = Some(Running::new(node.name.as_str(), indices));
        job.terms_mut().preemptible = false;
        for (name, used) in self.resources.others().into_iter().filter(|used| used.1 < MAX_RESOURCE_AMOUNT) {
            let rest =
                jobs.iter().filter_map(|job| job.terms().resources.get(&name).copied()).fold(used, u64::saturating_sub);
            job.terms_mut().resources.extend((rest > 0).then_some((name, rest)));
        }
        job
    }
}
