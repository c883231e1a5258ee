//! Decodes packing particles on the CPU, through the engine itself.

use std::sync::Mutex;

use super::cpu::Landscape;
use super::fitness::{Fitness, Takings};
use super::space::Axis;
use super::task::Task;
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

/// A task, and the decoders that no thread is using.
pub(super) struct Decoders<'a> {
    task: &'a Task<'a>,
    idle: Mutex<Vec<Decoder<'a>>>,
}

impl<'a> Decoders<'a> {
    pub fn new(task: &'a Task<'a>) -> Self {
        Self { task, idle: Mutex::default() }
    }
}

impl Landscape for Decoders<'_> {
    const PARTICLES_PER_TASK: usize = 1;

    fn axes(&self) -> &[Axis] {
        &self.task.space.axes
    }

    fn fitness(&self, position: &[i32], go_on: &(dyn Fn() -> bool + Sync)) -> Option<Fitness> {
        let idle = || self.idle.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        let spare = idle().pop().filter(|decoder| decoder.engine.chooser.board().clock < MOST_CLOCK);
        let mut decoder = spare.unwrap_or_else(|| Decoder::new(self.task, position));
        let fitness = decoder.fitness(position, go_on);
        idle().push(decoder);
        fitness
    }
}
