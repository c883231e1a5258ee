//! A window in the small integers that the kernels take.

use crate::backend::Kernel;
use crate::scheduler::order_search::{Gpu, Window, WindowJob};
use crate::swarm::gpu::{Program, THREADS};
use crate::swarm::space::Axis;

/// Times are scaled so that no job ends after this, and no sum overflows.
const HORIZON: i64 = 1 << 22;
/// What an end that cannot be told counts as, beyond all the others: 30 days.
const UNTOLD_MS: i64 = 30 * 86_400_000;
/// The weight is the cost of 64 thousandths of a GPU, and at most this.
const MAX_WEIGHT: i64 = 1 << 10;
pub(super) const NO_DEADLINE: i32 = i32::MAX;
/// The keys start this far apart.
const KEY_GAP: i32 = 64;
const KEY_SPREAD: i32 = 4 * KEY_GAP;

const DECODE: Kernel = Kernel {
    cuda: &swarmfit_cuda_kernels::SEQUENCE,
    wgsl: &swarmfit_shaders::SEQUENCE,
    entry: "swarm_decode",
    threads: THREADS,
};

#[derive(Debug, Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(super) struct Job {
    pub gpus: i32,
    pub share: i32,
    pub workers: i32,
    pub deadline: i32,
}

/// A job on one node. A run of zero means that it cannot go there.
#[derive(Debug, Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(super) struct Terms {
    pub run: i32,
    pub ready: i32,
}

/// A GPU's last sharing: from `open` it has `level` free, and at `until` all of it.
#[derive(Debug, Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(super) struct Slot {
    pub until: i32,
    pub open: i32,
    pub level: i32,
}

pub(super) struct Plan {
    pub axes: Vec<Axis>,
    pub jobs: Vec<Job>,
    /// For each job, one for each node.
    pub terms: Vec<Terms>,
    /// Where each node's slots start, and then their end.
    pub starts: Vec<u32>,
    /// Each node's slots, by `until`.
    pub slots: Vec<Slot>,
    pub weight: i32,
}

impl Plan {
    pub fn new(window: &Window) -> Self {
        let waits = || window.nodes.iter().flatten().map(|gpu| gpu.free_in_ms);
        let latest_ms = waits().filter(|&wait_ms| wait_ms != i64::MAX).max().unwrap_or(0);
        let longest_wait_ms = waits().max().unwrap_or(0).min(latest_ms + UNTOLD_MS);
        let longest = |job: &WindowJob| {
            job.on_nodes.iter().flatten().map(|on| i128::from(on.0)).max().unwrap_or(0) * i128::from(job.workers)
        };
        let span_ms = i128::from(longest_wait_ms) + window.jobs.iter().map(longest).sum::<i128>();
        let weight_ms = i128::from(window.fragmentation_weight_ms) * 64 / 1000;
        let unit_ms = 1 + (span_ms / i128::from(HORIZON)).max(weight_ms / i128::from(MAX_WEIGHT));
        let units =
            |time_ms: i64| ((i128::from(time_ms) + unit_ms - 1) / unit_ms).clamp(0, (2 * HORIZON).into()) as i32;
        let wait = |time_ms: i64| units(time_ms.min(longest_wait_ms.max(1)));

        let job = |job: &WindowJob| Job {
            gpus: job.gpus as i32,
            share: job.share_milli as i32,
            workers: job.workers as i32,
            deadline: job.deadline_ms.map_or(NO_DEADLINE, units),
        };
        let terms = |on: &Option<(i64, i64)>| {
            on.map_or(Terms { run: 0, ready: 0 }, |on| Terms { run: units(on.0).max(1), ready: wait(on.1) })
        };
        let slot = |gpu: &Gpu| Slot { until: wait(gpu.free_in_ms), open: 0, level: gpu.level as i32 };
        let axis =
            |job: usize| Axis { start: job as i32 * KEY_GAP, spread: KEY_SPREAD, least: -(1 << 16), most: 1 << 16 };
        let ends = window.nodes.iter().scan(0, |end, gpus| {
            *end += gpus.len() as u32;
            Some(*end)
        });
        Self {
            axes: (0..window.jobs.len()).map(axis).collect(),
            jobs: window.jobs.iter().map(job).collect(),
            terms: window.jobs.iter().flat_map(|job| &job.on_nodes).map(terms).collect(),
            starts: std::iter::once(0).chain(ends).collect(),
            slots: window.nodes.iter().flatten().map(slot).collect(),
            weight: (weight_ms / unit_ms) as i32,
        }
    }

    pub fn nodes(&self) -> usize {
        self.starts.len() - 1
    }

    /// One thread decodes one particle. Its stages are: reset, each job now, fragmentation, each job later.
    pub fn program(&self) -> Program {
        let mut image = Vec::from(bytemuck::cast_slice(&self.axes));
        let mut table = |words: &[u32]| {
            image.extend(words);
            (image.len() - words.len()) as u32
        };
        let (jobs, nodes, gpus) = (self.jobs.len(), self.nodes(), self.slots.len());
        let tables = [
            bytemuck::cast_slice(&self.jobs),
            bytemuck::cast_slice(&self.terms),
            &self.starts[..],
            bytemuck::cast_slice(&self.slots),
        ];
        let sizes = [jobs as u32, 0, nodes as u32, gpus as u32, self.weight as u32];
        let workers = self.jobs.iter().map(|job| job.workers as usize).max().unwrap_or(0);
        Program {
            layout: sizes.into_iter().chain(tables.map(&mut table)).collect(),
            image,
            decode: DECODE,
            particles_per_group: THREADS as usize,
            dimensions: jobs,
            state_words: 3 * gpus + 2,
            stages: 2 * jobs + 2,
            stage_iterations: (workers + 1).max(jobs) * (gpus + 3 * nodes) + workers * 320 + 2 * jobs,
        }
    }
}
