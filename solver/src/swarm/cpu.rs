//! The swarm on the CPU. Each thread moves and decodes one particle at a time.

use super::fitness::Fitness;
use super::motion::{self};
use super::particles::Swarm;
use super::space::Axis;
use crate::Result;
use crate::backend::arbiter::{Outlook, Turns};
use crate::base::random::Stream;

/// What a swarm searches.
pub(super) trait Landscape: Sync {
    /// How many particles a thread takes at once.
    const PARTICLES_PER_TASK: usize;

    fn axes(&self) -> &[Axis];

    /// `None` if `go_on` turned false.
    fn fitness(&self, position: &[i32], go_on: &(dyn Fn() -> bool + Sync)) -> Option<Fitness>;
}

pub(super) struct CpuSwarm<'a, L> {
    landscape: &'a L,
    stream: Stream,
    positions: Vec<i32>,
    velocities: Vec<i32>,
    best_positions: Vec<i32>,
    best: Vec<Fitness>,
    turns: Turns,
}

impl<'a, L: Landscape> CpuSwarm<'a, L> {
    pub fn new(landscape: &'a L, stream: Stream, particles: u32) -> Self {
        let zeros = vec![0; particles as usize * landscape.axes().len()];
        Self {
            landscape,
            stream,
            positions: zeros.clone(),
            velocities: zeros.clone(),
            best_positions: zeros,
            best: vec![Fitness::WORST; particles as usize],
            turns: Turns::on_cpu((particles as usize).div_ceil(L::PARTICLES_PER_TASK), Outlook::of_steps(1)),
        }
    }
}

impl<L: Landscape> Swarm for CpuSwarm<'_, L> {
    fn step(&mut self, step: u32, go_on: &(dyn Fn() -> bool + Sync)) -> Result<Option<&[Fitness]>> {
        let axes = self.landscape.axes();
        let best_of = |particle: usize| &self.best_positions[particle * axes.len()..][..axes.len()];

        let score = |particle: usize, position: &mut [i32], velocity: &mut [i32]| {
            let stream = self.stream.branch(step).branch(particle as u32);
            if step == 0 {
                motion::launch(stream, particle as u32, axes, position);
            } else {
                let leader = motion::leader(stream, particle, &self.best);
                motion::advance(stream, axes, best_of(particle), best_of(leader), position, velocity);
            }
            self.landscape.fitness(position, go_on)
        };

        let (mut reached, words) = (vec![Fitness::WORST; self.best.len()], L::PARTICLES_PER_TASK * axes.len());
        let motions = self.positions.chunks_mut(words).zip(self.velocities.chunks_mut(words));
        let tasks = motions.zip(reached.chunks_mut(L::PARTICLES_PER_TASK)).enumerate();
        let is_whole = self.turns.run_all(tasks, go_on, |(task, ((positions, velocities), reached))| {
            let motions = positions.chunks_mut(axes.len()).zip(velocities.chunks_mut(axes.len()));
            let mut particles = (task * L::PARTICLES_PER_TASK..).zip(motions).zip(reached);
            particles.all(|((particle, (position, velocity)), reached)| {
                score(particle, position, velocity).map(|fitness| *reached = fitness).is_some()
            })
        });
        if !is_whole {
            return Ok(None);
        }
        self.turns.step_ended();
        for (particle, fitness) in reached.into_iter().enumerate() {
            if fitness > self.best[particle] {
                let span = particle * axes.len()..(particle + 1) * axes.len();
                self.best[particle] = fitness;
                self.best_positions[span.clone()].copy_from_slice(&self.positions[span]);
            }
        }
        Ok(Some(&self.best))
    }

    fn turns(&self) -> &Turns {
        &self.turns
    }

    fn best_position(&mut self, particle: usize) -> Result<Vec<i32>> {
        let dimensions = self.landscape.axes().len();
        Ok(self.best_positions[particle * dimensions..][..dimensions].to_vec())
    }
}
