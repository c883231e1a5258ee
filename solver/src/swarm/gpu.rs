//! The swarm on a GPU. The particles stay on the device; only their scores come back after each step.

use super::fitness::Fitness;
use super::image::{Layout, image};
use super::motion::Stream;
use super::search::Swarm;
use super::task::Task;
use crate::Result;
use crate::backend::{Backend, Buffer, Gpu, Kernel};

const THREADS: u32 = 128;

const fn kernel(entry: &'static str) -> Kernel {
    Kernel { cuda: &swarmfit_cuda_kernels::SWARM, wgsl: &swarmfit_shaders::SWARM, entry, threads: THREADS }
}
const MOVE: Kernel = kernel("swarm_move");
const DECODE: Kernel = kernel("swarm_decode");
const KEEP: Kernel = kernel("swarm_keep");

/// A particle's words of state for each node and each GPU.
const NODE_WORDS: usize = 5;
const GPU_WORDS: usize = 2;
/// The most state at once. Particles beyond it are decoded in further waves.
const MOST_STATE_WORDS: usize = 64 << 20;
/// The most workers in one launch, so that a deadline is noticed within milliseconds.
const MOST_CHUNK_WORKERS: usize = 2048;
/// Lavapipe ends a thread's loops after 65,535 iterations in all. This leaves room for a launch's fixed work.
const MOST_ITERATIONS: usize = 56_000;

/// One particle's words in the `scores` buffer.
#[derive(Debug, Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Scores {
    workers_done: u32,
    worth: u32,
    cpu_only: u32,
    litter: i32,
    best_worth: i32,
    best_litter: i32,
}

/// What every kernel takes.
#[derive(Debug, Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(super) struct Args {
    layout: Layout,
    particles: u32,
    step: u32,
    stream: u32,
    first_particle: u32,
    first_worker: u32,
    end_worker: u32,
}

pub(super) struct GpuSwarm<'a> {
    gpu: &'a Gpu,
    args: Args,
    stream: Stream,
    /// The task's image; each particle's position, velocity and best position; the scores; one wave's state.
    buffers: [Buffer; 4],
    best: Vec<Fitness>,
    pub wave_particles: usize,
    pub chunk_workers: usize,
}

impl<'a> GpuSwarm<'a> {
    pub fn new(gpu: &'a Gpu, task: &Task, stream: Stream, particles: u32) -> Result<Self> {
        let ((layout, image), count) = (image(task), particles as usize);
        let state_words = NODE_WORDS * layout.nodes as usize + GPU_WORDS * layout.gpus as usize;
        let most_at_once = (MOST_STATE_WORDS.min(gpu.limits().buffer_words) / state_words.max(1)).max(1);
        let wave_particles = count.div_ceil(count.div_ceil(most_at_once));
        let buffers = [
            gpu.upload(&image)?,
            gpu.buffer(3 * count * layout.dimensions as usize)?,
            gpu.buffer(count * size_of::<Scores>() / size_of::<u32>())?,
            gpu.buffer(wave_particles * state_words)?,
        ];
        // A thread sifts and scores each of its nodes, in two passes over the GPUs, and then updates one.
        let most_gpus = (0..task.fleet.len()).map(|node| task.fleet.gpu_range(node).len()).max().unwrap_or(0);
        let iterations = (layout.nodes.div_ceil(THREADS) as usize + 2) * (2 * most_gpus + 8);
        let by_iterations = if gpu.backend() == Backend::Wgpu { MOST_ITERATIONS / iterations } else { usize::MAX };
        let args = Args { layout, particles, ..bytemuck::Zeroable::zeroed() };
        let chunk_workers = by_iterations.min(MOST_CHUNK_WORKERS);
        Ok(Self { gpu, args, stream, buffers, best: Vec::new(), wave_particles, chunk_workers })
    }

    fn launch(&self, kernel: &Kernel, groups: usize) -> Result<()> {
        self.gpu.launch(kernel, groups as u32, bytemuck::cast_slice(&[self.args]), &self.buffers.each_ref())
    }
}

impl Swarm for GpuSwarm<'_> {
    fn step(&mut self, step: u32, go_on: &(dyn Fn() -> bool + Sync)) -> Result<Option<&[Fitness]>> {
        let (particles, workers) = (self.args.particles as usize, self.args.layout.workers as usize);
        (self.args.step, self.args.stream) = (step, self.stream.branch(step).0);
        self.launch(&MOVE, particles)?;
        for first_particle in (0..particles).step_by(self.wave_particles) {
            for first_worker in (0..workers).step_by(self.chunk_workers) {
                self.gpu.wait()?;
                if !go_on() {
                    return Ok(None);
                }
                self.args.first_particle = first_particle as u32;
                self.args.first_worker = first_worker as u32;
                self.args.end_worker = workers.min(first_worker + self.chunk_workers) as u32;
                self.launch(&DECODE, self.wave_particles.min(particles - first_particle))?;
            }
        }
        self.launch(&KEEP, particles)?;
        let words = self.gpu.read(&self.buffers[2])?;
        let scores: &[Scores] = bytemuck::cast_slice(&words);
        if let Some(short) = scores.iter().find(|scores| scores.workers_done as usize != workers) {
            return Err(self.gpu.error(format!("a kernel stopped after {} of {workers} jobs", short.workers_done)));
        }
        let best =
            |scores: &Scores| Fitness { worth: scores.best_worth.into(), tidiness: -i64::from(scores.best_litter) };
        self.best = scores.iter().map(best).collect();
        Ok(Some(&self.best))
    }

    fn best_position(&mut self, particle: usize) -> Result<Vec<i32>> {
        let mut position = vec![0; self.args.layout.dimensions as usize];
        let start = (3 * particle + 2) * position.len();
        self.gpu.read_into(&self.buffers[1], start, bytemuck::cast_slice_mut(&mut position))?;
        Ok(position)
    }
}
