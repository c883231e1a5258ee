//! The swarm as `swarmfit bench` times it.

use super::cpu::CpuSwarm;
use super::decoder::Decoders;
use super::fitness::Fitness;
use super::gpu::GpuSwarm;
use super::image::program;
use super::particles::Swarm;
use super::search::work;
use super::task::Task;
use super::tasks::Tasks;
use crate::Result;
use crate::backend::bench_case::{Case, Repeatable};
use crate::backend::{Gpu, Processor, Work};
use crate::base::random::Stream;
use crate::state::session::Session;

/// The first scatters the particles, and the second moves them.
const STEPS: u32 = 2;

/// A few steps of a swarm that tunes on a whole queue.
pub(crate) struct Steps {
    task: Task,
    particles: u32,
}

impl Steps {
    pub fn new(session: &Session, particles: usize) -> Self {
        let tasks = Tasks::new(session);
        let start = tasks.untuned(&session.waiting).regrouped(&tasks.workload(&session.waiting));
        Self { task: tasks.batch_task(&start, 0), particles: particles as u32 }
    }

    fn on_gpu<'g>(&self, gpu: &'g Gpu) -> Result<GpuSwarm<'g>> {
        GpuSwarm::new(gpu, program(&self.task), Stream::new(0), self.particles)
    }
}

/// Each particle's best fitness.
fn advance(swarm: &mut dyn Swarm, first_step: u32) -> Result<Vec<Fitness>> {
    let mut bests = Vec::new();
    for step in first_step..first_step + STEPS {
        bests = swarm.step(step, &|| true)?.unwrap_or_default().to_vec();
    }
    Ok(bests)
}

impl Case for Steps {
    /// Every fitness, and the best position.
    type Output = (Vec<Fitness>, Vec<i32>);

    fn setting(&self) -> String {
        format!(
            "{STEPS} steps, each particle placing {} jobs on {} nodes",
            self.task.workers.len(),
            self.task.fleet.len()
        )
    }

    fn work(&self) -> Work {
        work(&self.task, self.particles, STEPS)
    }

    fn run(&self, processor: &Processor) -> Result<Self::Output> {
        let search = |swarm: &mut dyn Swarm| {
            let bests = advance(swarm, 0)?;
            let leader = (0..bests.len()).max_by_key(|&particle| bests[particle]).unwrap_or(0);
            Ok((bests, swarm.best_position(leader)?))
        };
        match processor {
            Processor::Cpu => search(&mut CpuSwarm::new(&Decoders::new(&self.task), Stream::new(0), self.particles)),
            Processor::Gpu(gpu) => search(&mut self.on_gpu(gpu)?),
        }
    }

    fn resident<'a>(&'a self, gpu: &'a Gpu) -> Result<Repeatable<'a>> {
        let (mut swarm, mut finished) = (self.on_gpu(gpu)?, 0);
        Ok(Box::new(move || advance(&mut swarm, finished).map(|_| finished += STEPS)))
    }
}
