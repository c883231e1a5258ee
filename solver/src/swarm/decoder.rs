//! Decodes packing particles on the CPU, with the scheduler's own scorer.

use std::sync::Mutex;

use super::cpu::Landscape;
use super::fitness::{Fitness, PlacedTotals};
use super::space::Axis;
use super::task::Task;
use crate::scoring::block_index::BlockIndex;
use crate::scoring::cache::ScoreCache;
use crate::scoring::cost::Scorer;
use crate::scoring::tuned::rule::Tuned;
use crate::state::capacity::FreeCapacity;

/// A decoder is replaced before its clock can overflow.
const MAX_CLOCK: i32 = 1 << 30;
/// A decode asks whether to go on after this many workers.
const WORKERS_PER_POLL: usize = 1024;

/// Turns particles into placements, and keeps its buffers between them.
struct Decoder<'a> {
    task: &'a Task,
    free: FreeCapacity,
    scorer: ScoreCache<Tuned>,
    fresh_index: BlockIndex,
    /// A shape that once found no room never will.
    refused: Vec<bool>,
}

impl<'a> Decoder<'a> {
    fn new(task: &'a Task, position: &[i32]) -> Self {
        let scorer = ScoreCache::new(&task.fleet, &task.free, task.rule(position));
        let fresh_index = scorer.block_index().clone();
        Self { task, free: task.free.clone(), scorer, fresh_index, refused: vec![false; task.shapes.len()] }
    }

    fn fitness(&mut self, position: &[i32], go_on: &(dyn Fn() -> bool + Sync)) -> Option<Fitness> {
        let (task, cache) = (self.task, &mut self.scorer);
        self.free.reset_to(&task.free);
        task.space.read_weights(position, &mut cache.rule.weights);
        cache.rule.reset(&task.fleet, &task.free);
        cache.reset_to(&self.fresh_index);
        self.refused.fill(false);

        let mut runs: Vec<_> = position[task.space.first_key..].iter().zip(task.groups.iter().cloned()).collect();
        runs.sort_by_key(|run| run.0);
        let arrivals = task.groups.is_empty().then_some(0..task.workers.len());
        let mut totals = PlacedTotals::default();
        let workers = runs.into_iter().map(|run| run.1).chain(arrivals).flat_map(|run| &task.workers[run]);
        for (done, &id) in workers.enumerate() {
            if done % WORKERS_PER_POLL == 0 && !go_on() {
                return None;
            }
            let (shape, refused) = (task.shapes.get(id), &mut self.refused[id as usize]);
            *refused = *refused || cache.place(&task.fleet, &mut self.free, shape).is_none();
            totals.add(shape, task.value_milli[id as usize], (!*refused).into());
        }
        Some(totals.fitness(task.cpu_only_due, &task.space.waste, &task.fleet, &self.free))
    }
}

/// A task, and the decoders that no thread is using.
pub(super) struct Decoders<'a> {
    task: &'a Task,
    idle: Mutex<Vec<Decoder<'a>>>,
}

impl<'a> Decoders<'a> {
    pub fn new(task: &'a Task) -> Self {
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
        let spare = idle().pop().filter(|decoder| decoder.scorer.block_index().clock < MAX_CLOCK);
        let mut decoder = spare.unwrap_or_else(|| Decoder::new(self.task, position));
        let fitness = decoder.fitness(position, go_on);
        idle().push(decoder);
        fitness
    }
}
