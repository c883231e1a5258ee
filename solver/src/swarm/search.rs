//! Runs a swarm until its budget is spent.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use super::budget::{Budget, Progress, Search};
use super::cpu::CpuSwarm;
use super::decoder::Decoders;
use super::fitness::Fitness;
use super::gpu::GpuSwarm;
use super::image::program;
use super::particles::Swarm;
use super::task::Task;
use crate::Result;
use crate::backend::{self, Backend, Operation, Processor, Work};
use crate::base::random::Stream;
use crate::model::limits::{MAX_PARTICLES, MAX_STEPS};
use crate::scoring::tuned::parameters::Parameters;

/// The default budget, in workers decoded.
const DEFAULT_DECODES: usize = 4_000_000;
/// A small problem has few placements worth trying: this many particles for each worker.
const DEFAULT_PARTICLES_PER_WORKER: usize = 4;
const DEFAULT_PARTICLES: u32 = 24;
/// Enough to keep every multiprocessor of a large GPU busy.
pub(crate) const GPU_PARTICLES: u32 = 1024;
/// What one core takes to decode a worker, roughly. It chooses the back end and a timed swarm's size.
const DECODE_TIME: Duration = Duration::from_nanos(400);
/// A timed search ends after this many steps without gain, or fewer once every worker is placed.
const PATIENCE_STEPS: u32 = 400;
const PATIENCE_STEPS_ALL_PLACED: u32 = 30;

/// The end of a search.
pub(crate) struct Found {
    /// `None` unless they beat the starting parameters.
    pub parameters: Option<Parameters>,
    pub search: Search,
    pub backend: Backend,
}

/// Builds the task only if there is a step to take.
pub(super) fn search(task: impl FnOnce() -> Task, budget: Budget) -> Result<Found> {
    let Budget { options, deadline, .. } = budget;
    if options.steps == Some(0) || deadline.is_some_and(|deadline| deadline <= Instant::now()) {
        let search = Search { seed: options.seed, particles: options.particles.unwrap_or(1), steps: 0, refine: 0 };
        return Ok(Found {
            parameters: None,
            search,
            backend: backend::select(options.backend, Work::NONE)?.backend(),
        });
    }
    let task = &task();
    let threads = rayon::current_num_threads() as u32;
    let decodes = decodes(task);
    let time_left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
    let open_ended = time_left.filter(|_| options.steps.is_none());
    let default_total = (DEFAULT_DECODES / decodes).min(DEFAULT_PARTICLES_PER_WORKER * task.workers.len()) as u32;
    let mut particles = options.particles.unwrap_or(DEFAULT_PARTICLES.min(default_total.max(1)));
    let steps =
        options.steps.unwrap_or(if open_ended.is_some() { MAX_STEPS } else { default_total.div_ceil(particles) });

    let decode_time = DECODE_TIME * decodes as u32 / threads;
    let most_particles = default_total.max(1) * 16;
    let planned = if open_ended.is_some() {
        let on_gpu = options.particles.unwrap_or(GPU_PARTICLES.min(most_particles));
        // An open-ended search of a small problem stalls early, so the default budget stands in for it too.
        work(task, on_gpu, (default_total * 64).div_ceil(on_gpu))
    } else {
        work(task, particles, steps)
    };
    let processor = backend::select(options.backend, Work { time_limit: time_left, ..planned })?;
    let gpus = match &processor {
        Processor::Cpu => Vec::new(),
        Processor::Gpu(first) => {
            // A timed swarm grows with its GPUs.
            let widest = options.particles.unwrap_or(MAX_PARTICLES.min(most_particles));
            let shared = if open_ended.is_some() { work(task, widest, PATIENCE_STEPS) } else { planned };
            backend::with_peers(first, &Work { time_limit: time_left, ..shared })
        }
    };
    if let (Some(time), None) = (open_ended, options.particles) {
        let affordable = (time.as_secs_f64() / decode_time.as_secs_f64()) as u32;
        particles = match processor {
            Processor::Gpu(_) => (GPU_PARTICLES * gpus.len() as u32).min(MAX_PARTICLES),
            _ => (affordable.isqrt() / 2).next_multiple_of(threads).clamp(4, 256),
        }
        .min(most_particles);
    }

    let stream = Stream::new(options.seed);
    let steps = if task.workers.is_empty() { 0 } else { steps };
    let (position, steps) = match &processor {
        _ if steps == 0 => (None, 0),
        Processor::Cpu => run(&mut CpuSwarm::new(&Decoders::new(task), stream, particles), task, steps, budget)?,
        Processor::Gpu(_) => run(&mut GpuSwarm::on_all(&gpus, program(task), stream, particles)?, task, steps, budget)?,
    };
    let parameters = position.filter(|position| task.beats_start(position)).map(|position| task.parameters(&position));
    Ok(Found {
        parameters,
        search: Search { seed: options.seed, particles, steps, refine: 0 },
        backend: processor.backend(),
    })
}

/// The cost of one particle in one step, in workers decoded. A decode also resets every node.
fn decodes(task: &Task) -> usize {
    task.workers.len() + task.fleet.len() / 8 + 1
}

pub(super) fn work(task: &Task, particles: u32, steps: u32) -> Work {
    let depth = decodes(task) as u64 * u64::from(steps);
    Work::new(Operation::Swarm, particles as usize, depth, DECODE_TIME.as_nanos() as f64)
}

/// The best position, and the steps finished.
fn run(swarm: &mut dyn Swarm, task: &Task, steps: u32, budget: Budget) -> Result<(Option<Vec<i32>>, u32)> {
    let (started, stopped) = (Instant::now(), AtomicBool::new(false));
    let all_value_milli: i64 = task.workers.iter().map(|&shape| i64::from(task.value_milli[shape as usize])).sum();
    let (mut best, mut best_particle, mut last_gain, mut finished) = (Fitness::WORST, None, 0, 0);
    let ends_when_stalled = budget.options.steps.is_none() && budget.deadline.is_some();
    let mut last_step = if ends_when_stalled { steps.min(PATIENCE_STEPS) } else { steps };
    while finished < last_step {
        swarm.turns().expect((last_step - finished).into(), budget.deadline);
        let go_on = || {
            if !budget.allows(started, Progress { steps: finished, spent: f64::from(finished) / f64::from(steps) }) {
                stopped.store(true, Ordering::Relaxed);
            }
            !stopped.load(Ordering::Relaxed)
        };
        let Some(bests) = swarm.step(finished, &go_on)? else { break };
        finished += 1;
        for (particle, &fitness) in bests.iter().enumerate() {
            if fitness > best {
                (best, best_particle, last_gain) = (fitness, Some(particle), finished);
            }
        }
        let patience = if best.value_milli == all_value_milli { PATIENCE_STEPS_ALL_PLACED } else { PATIENCE_STEPS };
        if ends_when_stalled {
            last_step = steps.min(last_gain + patience);
        }
    }
    Ok((best_particle.map(|particle| swarm.best_position(particle)).transpose()?, finished))
}
