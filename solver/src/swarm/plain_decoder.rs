//! The decoder's definition, for the tests: every node is scored for every worker, with no SIMD and no memory.

use super::cpu::Landscape;
use super::fitness::{Fitness, PlacedTotals};
use super::space::Axis;
use super::task::Task;
use crate::scoring::cost::{Scan, Scorer};

pub(super) struct PlainDecoder<'a>(pub &'a Task);

impl Landscape for PlainDecoder<'_> {
    const PARTICLES_PER_TASK: usize = 1;

    fn axes(&self) -> &[Axis] {
        &self.0.space.axes
    }

    fn fitness(&self, position: &[i32], _: &(dyn Fn() -> bool + Sync)) -> Option<Fitness> {
        let (task, keys) = (self.0, &position[self.0.space.first_key..]);
        let mut order = Vec::from_iter(0..task.workers.len());
        order.sort_by_cached_key(|worker| task.groups.iter().position(|run| run.contains(worker)).map(|at| keys[at]));

        let (mut free, mut scorer) = (task.free.clone(), Scan(task.rule(position)));
        let mut totals = PlacedTotals::default();
        for shape in order.into_iter().map(|worker| task.shapes.get(task.workers[worker])) {
            if scorer.place(&task.fleet, &mut free, shape).is_some() {
                totals.add(shape, task.value_milli[shape.id as usize], 1);
            }
        }
        Some(totals.fitness(task.cpu_only_due, &task.space.waste, &task.fleet, &free))
    }
}
