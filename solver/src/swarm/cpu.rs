//! The swarm on the CPU. Each thread decodes one particle at a time, through the engine itself.

use std::sync::Mutex;

use rayon::prelude::*;

use super::fitness::{Fitness, Takings};
use super::motion::{self, Stream};
use super::search::Swarm;
use super::task::Task;
use crate::Result;
use crate::engine::Engine;
use crate::engine::board::Board;
use crate::engine::finder::Finder;
use crate::engine::rules::tuned::Tuned;

/// A decoder is replaced before its clock can overflow.
const MOST_CLOCK: i32 = 1 << 30;
/// A decode asks whether to go on after this many workers.
const WORKERS_PER_POLL: usize = 1024;

/// Turns particles into placements, and keeps its buffers between them.
struct Decoder<'a> {
    task: &'a Task<'a>,
    engine: Engine<'a, Finder<Tuned<'a>>>,
    fresh_board: Board,
    /// A shape that once found no room never will.
    refused: Vec<bool>,
}

impl<'a> Decoder<'a> {
    fn new(task: &'a Task<'a>, position: &[i32]) -> Self {
        let chooser = Finder::new(&task.fleet, &task.room, task.rule(position));
        let fresh_board = chooser.board().clone();
        let engine = Engine { fleet: &task.fleet, room: task.room.clone(), chooser };
        Self { task, engine, fresh_board, refused: vec![false; task.shapes.len()] }
    }

    fn fitness(&mut self, position: &[i32], go_on: &(dyn Fn() -> bool + Sync)) -> Option<Fitness> {
        let (task, finder) = (self.task, &mut self.engine.chooser);
        self.engine.room.reset_to(&task.room);
        task.space.read_weights(position, &mut finder.rule.weights);
        finder.rule.reset(&task.fleet, &task.room);
        finder.reset_to(&self.fresh_board);
        self.refused.fill(false);

        let mut runs: Vec<_> = position[task.space.first_key..].iter().zip(task.groups.iter().cloned()).collect();
        runs.sort_by_key(|run| run.0);
        let arrivals = task.groups.is_empty().then_some(0..task.workers.len());
        let mut takings = Takings::default();
        let workers = runs.into_iter().map(|run| run.1).chain(arrivals).flat_map(|run| &task.workers[run]);
        for (done, &id) in workers.enumerate() {
            if done % WORKERS_PER_POLL == 0 && !go_on() {
                return None;
            }
            let (shape, refused) = (task.shapes.get(id), &mut self.refused[id as usize]);
            *refused = *refused || self.engine.place_worker(shape).is_none();
            takings.add(shape, task.worth[id as usize], (!*refused).into());
        }
        Some(takings.fitness(task.cpu_only_due, &task.space.waste, &task.fleet, &self.engine.room))
    }
}

pub(super) struct CpuSwarm<'a> {
    task: &'a Task<'a>,
    stream: Stream,
    positions: Vec<i32>,
    velocities: Vec<i32>,
    best_positions: Vec<i32>,
    best: Vec<Fitness>,
    idle_decoders: Mutex<Vec<Decoder<'a>>>,
}

impl<'a> CpuSwarm<'a> {
    pub fn new(task: &'a Task<'a>, stream: Stream, particles: u32) -> Self {
        let zeros = vec![0; particles as usize * task.space.axes.len()];
        Self {
            task,
            stream,
            positions: zeros.clone(),
            velocities: zeros.clone(),
            best_positions: zeros,
            best: vec![Fitness::WORST; particles as usize],
            idle_decoders: Mutex::default(),
        }
    }
}

impl Swarm for CpuSwarm<'_> {
    fn step(&mut self, step: u32, go_on: &(dyn Fn() -> bool + Sync)) -> Result<Option<&[Fitness]>> {
        let axes = &self.task.space.axes;
        let best_of = |particle: usize| &self.best_positions[particle * axes.len()..][..axes.len()];
        let idle = || self.idle_decoders.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        let particles = self.positions.par_chunks_mut(axes.len()).zip(self.velocities.par_chunks_mut(axes.len()));
        let moved = particles.enumerate().with_max_len(1).map(|(particle, (position, velocity))| {
            let stream = self.stream.branch(step).branch(particle as u32);
            if step == 0 {
                motion::launch(stream, particle as u32, axes, position);
            } else {
                let leader = motion::leader(stream, particle, &self.best);
                motion::advance(stream, axes, best_of(particle), best_of(leader), position, velocity);
            }
            let spare = idle().pop().filter(|decoder| decoder.engine.chooser.board().clock < MOST_CLOCK);
            let mut decoder = spare.unwrap_or_else(|| Decoder::new(self.task, position));
            let fitness = decoder.fitness(position, go_on);
            idle().push(decoder);
            fitness
        });
        let Some(reached) = moved.collect::<Option<Vec<Fitness>>>() else { return Ok(None) };
        for (particle, fitness) in reached.into_iter().enumerate() {
            if fitness > self.best[particle] {
                let span = particle * axes.len()..(particle + 1) * axes.len();
                self.best[particle] = fitness;
                self.best_positions[span.clone()].copy_from_slice(&self.positions[span]);
            }
        }
        Ok(Some(&self.best))
    }

    fn best_position(&mut self, particle: usize) -> Result<Vec<i32>> {
        let dimensions = self.task.space.axes.len();
        Ok(self.best_positions[particle * dimensions..][..dimensions].to_vec())
    }
}
