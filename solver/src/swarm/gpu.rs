//! The swarm on one GPU or several. The particles stay on the devices; only their scores travel, once a step.
//!
//! Every device moves all the particles, which is cheap, and decodes only its own part of them.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::{Duration, Instant};

use super::fitness::Fitness;
use super::particles::Swarm;
use crate::Result;
use crate::backend::arbiter::{Outlook, Turns};
use crate::backend::{Backend, Buffer, Fence, Gpu, Kernel};
use crate::base::random::Stream;

/// Of `swarm_move` and `swarm_keep`.
pub(super) const THREADS: u32 = 128;
/// The most state on a device at once. Particles beyond it are decoded in further waves.
const MAX_STATE_WORDS: usize = 256 << 20;
/// The most stages in one launch, and the most loop iterations of a thread, so that it ends within milliseconds.
const MAX_CHUNK_STAGES: usize = 1024;
const MAX_ITERATIONS: usize = 1_000_000;
/// Lavapipe ends a thread's loops after 65,535 iterations in all. This leaves room for a launch's fixed work.
const MAX_LAVAPIPE_ITERATIONS: usize = 56_000;
/// A step that is too long to queue whole keeps this many chunks queued, so that the device still never idles.
const QUEUED_CHUNKS: usize = 2;

/// A decoder and its input. A decode is a number of stages, and can stop and resume between any two.
pub(super) struct Program {
    /// The module's own part of `Args`. It follows [`Launch`], and starts with `dimensions` and `axes_at`.
    pub layout: Vec<u32>,
    pub image: Vec<u32>,
    /// Its module also has `swarm_move` and `swarm_keep`.
    pub decode: Kernel,
    pub particles_per_group: usize,
    pub dimensions: usize,
    /// For one particle.
    pub state_words: usize,
    pub stages: usize,
    /// The most loop iterations of one thread in one stage.
    pub stage_iterations: usize,
}

/// The start of every module's `Args`.
#[derive(Debug, Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(super) struct Launch {
    particles: u32,
    step: u32,
    stream: u32,
    first_particle: u32,
    wave_particles: u32,
    first_stage: u32,
    end_stage: u32,
}

/// One particle's words in the `scores` buffer.
#[derive(Debug, Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Scores {
    stages_done: u32,
    value_milli: i32,
    cpu_only: u32,
    fragmentation: i32,
    best_worth: i32,
    best_litter: i32,
}

const SCORE_WORDS: usize = size_of::<Scores>() / size_of::<u32>();

/// One device and its part of the swarm.
struct Part<'a> {
    gpu: &'a Gpu,
    particles: Range<usize>,
    image: Buffer,
    /// Every particle's position, velocity and best position.
    swarm: Buffer,
    scores: Buffer,
    /// Of one wave.
    state: Buffer,
}

pub(super) struct GpuSwarm<'a> {
    parts: Vec<Part<'a>>,
    program: Program,
    stream: Stream,
    best: Vec<Fitness>,
    turns: Turns,
    /// Of the latest step.
    step_time: Duration,
    pub wave_particles: usize,
    pub chunk_stages: usize,
}

impl<'a> GpuSwarm<'a> {
    pub fn new(gpu: &'a Gpu, program: Program, stream: Stream, particles: u32) -> Result<Self> {
        Self::on_all(std::slice::from_ref(gpu), program, stream, particles)
    }

    /// These GPUs, of which there is at least one, take equal parts. The result is the same as on one.
    pub fn on_all(gpus: &'a [Gpu], program: Program, stream: Stream, particles: u32) -> Result<Self> {
        let count = particles as usize;
        let gpus = &gpus[..gpus.len().min(count)];
        let state_words = gpus.iter().map(|gpu| gpu.limits().buffer_words).fold(MAX_STATE_WORDS, usize::min);
        let largest_part = count.div_ceil(gpus.len());
        let waves = largest_part.div_ceil((state_words / program.state_words.max(1)).max(1));
        let wave_particles = largest_part.div_ceil(waves);
        let part = |(index, gpu): (usize, &'a Gpu)| {
            Ok(Part {
                gpu,
                particles: index * count / gpus.len()..(index + 1) * count / gpus.len(),
                image: gpu.upload(&program.image)?,
                swarm: gpu.buffer(3 * count * program.dimensions)?,
                scores: gpu.buffer(count * SCORE_WORDS)?,
                state: gpu.buffer(wave_particles * program.state_words)?,
            })
        };
        let has_lavapipe = gpus.iter().any(|gpu| gpu.backend() == Backend::Wgpu && gpu.identity().software);
        let iterations = if has_lavapipe { MAX_LAVAPIPE_ITERATIONS } else { MAX_ITERATIONS };
        Ok(Self {
            parts: gpus.iter().enumerate().map(part).collect::<Result<_>>()?,
            chunk_stages: (iterations / program.stage_iterations).clamp(1, MAX_CHUNK_STAGES),
            program,
            stream,
            best: vec![Fitness::WORST; count],
            turns: Turns::on_gpu(&gpus[0], Outlook::of_steps(1)),
            step_time: Duration::MAX,
            wave_particles,
        })
    }

    fn run(&self, part: &Part, kernel: &Kernel, groups: usize, launch: Launch) -> Result<()> {
        let args = [bytemuck::cast_slice(&[launch]), self.program.layout.as_slice()].concat();
        part.gpu.launch(kernel, groups as u32, &args, &[&part.image, &part.swarm, &part.scores, &part.state])
    }

    /// Queues `swarm_move` or `swarm_keep` on every device.
    fn run_for_every_particle(&self, entry: &'static str, launch: Launch) -> Result<()> {
        let kernel = Kernel { entry, threads: THREADS, ..self.program.decode };
        self.parts.iter().try_for_each(|part| self.run(part, &kernel, self.best.len(), launch))
    }

    /// Queues the decode of every particle, unless `go_on` turns false.
    fn decode(&self, launch: Launch, go_on: &(dyn Fn() -> bool + Sync)) -> Result<bool> {
        let (stages, queues_whole) = (self.program.stages, self.step_time < self.turns.time_to_queue());
        let largest_part = self.best.len().div_ceil(self.parts.len());
        let mut queued = VecDeque::<Vec<Fence>>::new();
        for decoded in (0..largest_part).step_by(self.wave_particles) {
            for first_stage in (0..stages).step_by(self.chunk_stages) {
                if queued.len() == QUEUED_CHUNKS {
                    queued.pop_front().into_iter().flatten().try_for_each(Fence::wait)?;
                }
                if !(self.turns.wait(go_on) && go_on()) {
                    return Ok(false);
                }
                for part in &self.parts {
                    let wave = self.wave_particles.min(part.particles.len() - decoded);
                    let launch = Launch {
                        first_particle: (part.particles.start + decoded) as u32,
                        wave_particles: wave as u32,
                        first_stage: first_stage as u32,
                        end_stage: stages.min(first_stage + self.chunk_stages) as u32,
                        ..launch
                    };
                    self.run(part, &self.program.decode, wave.div_ceil(self.program.particles_per_group), launch)?;
                }
                if !queues_whole {
                    queued.push_back(self.parts.iter().map(|part| part.gpu.fence()).collect::<Result<_>>()?);
                }
            }
        }
        Ok(true)
    }

    /// Waits for each device's scores, and gives them to the others.
    fn exchange_scores(&self) -> Result<Vec<Scores>> {
        let (mut scores, stages) = (vec![bytemuck::Zeroable::zeroed(); self.best.len()], self.program.stages);
        for part in &self.parts {
            let own: &mut [Scores] = &mut scores[part.particles.clone()];
            part.gpu.read_into(&part.scores, part.particles.start * SCORE_WORDS, bytemuck::cast_slice_mut(own))?;
            if let Some(short) = own.iter().find(|scores| scores.stages_done as usize != stages) {
                return Err(part.gpu.error(format!("a kernel stopped after {} of {stages} stages", short.stages_done)));
            }
        }
        for part in self.parts.iter().filter(|part| part.particles.len() < scores.len()) {
            part.gpu.write(&part.scores, 0, bytemuck::cast_slice(&scores))?;
        }
        Ok(scores)
    }
}

impl Swarm for GpuSwarm<'_> {
    fn step(&mut self, step: u32, go_on: &(dyn Fn() -> bool + Sync)) -> Result<Option<&[Fitness]>> {
        let (began, particles) = (Instant::now(), self.best.len() as u32);
        let launch = Launch { particles, step, stream: self.stream.branch(step).0, ..bytemuck::Zeroable::zeroed() };
        self.run_for_every_particle("swarm_move", launch)?;
        if !self.decode(launch, go_on)? {
            return Ok(None);
        }
        let scores = self.exchange_scores()?;
        self.run_for_every_particle("swarm_keep", launch)?;
        for (best, scores) in self.best.iter_mut().zip(scores) {
            *best = Fitness { value_milli: scores.value_milli.into(), compactness: -i64::from(scores.fragmentation) }
                .max(*best);
        }
        self.step_time = began.elapsed();
        self.turns.step_ended();
        Ok(Some(&self.best))
    }

    fn turns(&self) -> &Turns {
        &self.turns
    }

    fn best_position(&mut self, particle: usize) -> Result<Vec<i32>> {
        let (mut position, part) = (vec![0; self.program.dimensions], &self.parts[0]);
        let start = (3 * particle + 2) * position.len();
        part.gpu.read_into(&part.swarm, start, bytemuck::cast_slice_mut(&mut position))?;
        Ok(position)
    }
}
