//! Everything that a back end needs to run the swarm.

use std::ops::Range;

use super::fitness::{self, Fitness, PlacedTotals};
use super::sample::Sample;
use super::space::Space;
use crate::scoring::baselines::FirstFit;
use crate::scoring::cache::ScoreCache;
use crate::scoring::cost::Scorer;
use crate::scoring::tuned::classes::Classes;
use crate::scoring::tuned::order::{Group, Order, awkward_first};
use crate::scoring::tuned::parameters::Parameters;
use crate::scoring::tuned::rule::{Tuned, Weights};
use crate::scoring::tuned::workload::{Inventory, Workload};
use crate::state::capacity::FreeCapacity;
use crate::state::fleet::{Choice, Fleet};
use crate::state::session::Entry;
use crate::state::shapes::Shapes;

pub(super) struct Task {
    pub fleet: Fleet,
    pub free: FreeCapacity,
    pub classes: Classes,
    pub shapes: Shapes,
    /// The shape and the number of each job's workers: in order of arrival, or else group by group.
    jobs: Vec<(u32, u32)>,
    /// The shape of each of those workers. The kernels know no gangs.
    pub workers: Vec<u32>,
    /// Each group's part of [`Self::workers`]; empty when jobs are placed as they arrive.
    pub groups: Vec<Range<usize>>,
    /// What one worker of each shape is worth.
    pub value_milli: Vec<u32>,
    pub cpu_only_due: i64,
    pub space: Space,
    order: Order,
}

impl Task {
    /// `queue` is the whole batch, with its shapes, if the order is to be tuned too; `start` is then grouped for it.
    pub fn new(whole: &Fleet, sample: Sample, start: &Parameters, queue: Option<(&Workload, &Shapes)>) -> Self {
        let Sample { nodes, mut entries } = sample;
        let mut group_of = Vec::new();
        let order = start.order.clone();
        if let Some((workload, shapes)) = queue {
            let stats = |entry: &Entry| workload.demand(shapes.get(entry.shape));
            let group =
                |entry: &Entry| order.position(Group::new(stats(entry), shapes.get(entry.shape), order.coarseness));
            entries.sort_by_cached_key(|entry| (group(entry), awkward_first(stats(entry), shapes.get(entry.shape))));
            group_of = entries.iter().filter_map(group).collect();
        }

        let fleet = whole.subset(&nodes);
        let (free, classes, mut shapes) = (FreeCapacity::new(&fleet), Classes::new(&fleet), Shapes::default());
        entries.iter_mut().for_each(|entry| entry.shape = shapes.intern(&fleet, entry.job));
        let mut probe = ScoreCache::new(&fleet, &free, FirstFit);
        let fits: Vec<bool> =
            (0..shapes.len() as u32).map(|id| probe.choose(&fleet, &free, shapes.get(id)).is_some()).collect();
        entries.iter_mut().filter(|entry| !fits[entry.shape as usize]).for_each(|entry| entry.workers = 0);

        let mut sizes = vec![0; if queue.is_some() { order.keys.len() } else { 0 }];
        group_of.iter().zip(&entries).for_each(|(&group, entry)| sizes[group] += entry.workers as usize);
        let groups = sizes.iter().scan(0, |end, size| Some(std::mem::replace(end, *end + size)..*end)).collect();
        let tally = shapes.tally(entries.iter().map(|entry| (entry.shape, entry.workers)));
        let workload = Workload::new(&fleet, &Inventory::new(&fleet, &classes), tally);
        entries.retain(|entry| entry.workers > 0);
        Self {
            workers: entries
                .iter()
                .flat_map(|entry| std::iter::repeat_n(entry.shape, entry.workers as usize))
                .collect(),
            value_milli: workload
                .shapes
                .iter()
                .map(|&(shape, _)| fitness::value_milli(workload.demand(shape), shape))
                .collect(),
            cpu_only_due: fitness::cpu_only_due(&workload),
            space: Space::new(&start.weights(&classes), order.keys.iter().take(sizes.len()).map(|entry| entry.1)),
            fleet,
            free,
            classes,
            shapes,
            jobs: entries.iter().map(|entry| (entry.shape, entry.workers)).collect(),
            groups,
            order,
        }
    }

    /// Whether a particle that the kernels prefer to the start is also better when gangs are placed whole.
    /// A batch is checked later, on the whole cluster.
    pub fn beats_start(&self, position: &[i32]) -> bool {
        let start: Vec<i32> = self.space.axes.iter().map(|axis| axis.start).collect();
        let kernels_know_all = !self.groups.is_empty() || self.jobs.len() == self.workers.len();
        position != start && (kernels_know_all || self.fitness_with_gangs(position) > self.fitness_with_gangs(&start))
    }

    fn fitness_with_gangs(&self, position: &[i32]) -> Fitness {
        let (fleet, mut free, mut totals) = (&self.fleet, self.free.clone(), PlacedTotals::default());
        let mut scorer = ScoreCache::new(fleet, &free, self.rule(position));
        for &(id, workers) in &self.jobs {
            let shape = self.shapes.get(id);
            let places = Vec::from_iter((0..workers).map_while(|_| scorer.place(fleet, &mut free, shape)));
            if places.len() == workers as usize {
                totals.add(shape, self.value_milli[id as usize], workers);
                continue;
            }
            for Choice { node, gpus } in places {
                free.give_back(fleet, node, shape, gpus);
                scorer.node_changed(fleet, &free, node);
            }
        }
        totals.fitness(self.cpu_only_due, &self.space.waste, fleet, &free)
    }

    /// A particle's rule.
    pub fn rule(&self, position: &[i32]) -> Tuned {
        let mut weights = Weights::default();
        self.space.read_weights(position, &mut weights);
        Tuned::new(&self.fleet, &self.free, self.classes.tags.clone(), weights)
    }

    /// What a particle stands for.
    pub fn parameters(&self, position: &[i32]) -> Parameters {
        let (mut weights, mut order) = (Weights::default(), self.order.clone());
        self.space.read_weights(position, &mut weights);
        order.keys.iter_mut().zip(&position[self.space.first_key..]).for_each(|(entry, &key)| entry.1 = key);
        Parameters::new(&self.classes, &weights, order)
    }
}
