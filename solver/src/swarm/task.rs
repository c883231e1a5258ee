//! Everything that a back end needs to run the swarm.

use std::ops::Range;

use super::classes::Classes;
use super::fitness::{self, Fitness, Takings};
use super::order::{Group, Order, awkward_first};
use super::parameters::Parameters;
use super::sample::Sample;
use super::space::Space;
use super::workload::{Inventory, Workload};
use crate::engine::finder::Finder;
use crate::engine::fleet::Fleet;
use crate::engine::room::Room;
use crate::engine::rules::tuned::{Tuned, Weights};
use crate::engine::rules::{Chooser, FirstFit};
use crate::engine::shapes::Shapes;
use crate::placing::{Entry, Placer};

pub(super) struct Task<'a> {
    pub fleet: Fleet<'a>,
    pub room: Room,
    pub classes: Classes,
    pub shapes: Shapes,
    /// The jobs, with ids in [`Self::shapes`]: in order of arrival, or else group by group.
    pub entries: Vec<Entry<'a>>,
    /// The shape of each of their workers. The kernels know no gangs.
    pub workers: Vec<u32>,
    /// Each group's part of [`Self::workers`]; empty when jobs are placed as they arrive.
    pub groups: Vec<Range<usize>>,
    /// What one worker of each shape is worth.
    pub worth: Vec<u32>,
    pub cpu_only_due: i64,
    pub space: Space,
    order: Order,
}

impl<'a> Task<'a> {
    /// `queue` is the whole batch, with its shapes, if the order is to be tuned too; `start` is then grouped for it.
    pub fn new(whole: &Fleet<'a>, sample: Sample<'a>, start: &Parameters, queue: Option<(&Workload, &Shapes)>) -> Self {
        let Sample { nodes, mut entries } = sample;
        let mut group_of = Vec::new();
        let order = start.order.clone();
        if let Some((workload, shapes)) = queue {
            let group = |entry: &Entry| order.position(Group::new(workload, shapes.get(entry.shape), order.coarseness));
            entries.sort_by_cached_key(|entry| (group(entry), awkward_first(workload, shapes.get(entry.shape))));
            group_of = entries.iter().filter_map(group).collect();
        }

        let fleet = whole.subset(&nodes);
        let (room, classes, mut shapes) = (Room::new(&fleet), Classes::new(&fleet), Shapes::default());
        entries.iter_mut().for_each(|entry| entry.shape = shapes.intern(&fleet, entry.job));
        let mut probe = Finder::new(&fleet, &room, FirstFit);
        let fits: Vec<bool> =
            (0..shapes.len() as u32).map(|id| probe.choose(&fleet, &room, shapes.get(id)).is_some()).collect();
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
            worth: workload.shapes.iter().map(|&(shape, _)| fitness::worth(&workload, shape)).collect(),
            cpu_only_due: fitness::cpu_only_due(&workload),
            space: Space::new(&start.weights(&classes), order.keys.iter().take(sizes.len()).map(|entry| entry.1)),
            fleet,
            room,
            classes,
            shapes,
            entries,
            groups,
            order,
        }
    }

    /// Whether a particle that the kernels prefer to the start is also better when gangs are placed whole.
    /// A batch is checked later, on the whole cluster.
    pub fn beats_start(&self, position: &[i32]) -> bool {
        let start: Vec<i32> = self.space.axes.iter().map(|axis| axis.start).collect();
        let kernels_know_all = !self.groups.is_empty() || self.entries.len() == self.workers.len();
        position != start
            && (kernels_know_all || self.fitness_under_all_rules(position) > self.fitness_under_all_rules(&start))
    }

    fn fitness_under_all_rules(&self, position: &[i32]) -> Fitness {
        let mut placer = Placer::new(
            &self.fleet,
            &self.shapes,
            &self.room,
            Finder::new(&self.fleet, &self.room, self.rule(position)),
        );
        let mut takings = Takings::default();
        for (entry, _) in placer.as_they_come(&self.entries).placed(&self.entries) {
            takings.add(self.shapes.get(entry.shape), self.worth[entry.shape as usize], entry.workers);
        }
        takings.fitness(self.cpu_only_due, &self.space.waste, &self.fleet, &placer.engine.room)
    }

    /// A particle's rule.
    pub fn rule(&self, position: &[i32]) -> Tuned<'_> {
        let mut weights = Weights::default();
        self.space.read_weights(position, &mut weights);
        Tuned::new(&self.fleet, &self.room, &self.classes.tags, weights)
    }

    /// What a particle stands for.
    pub fn parameters(&self, position: &[i32]) -> Parameters {
        let (mut weights, mut order) = (Weights::default(), self.order.clone());
        self.space.read_weights(position, &mut weights);
        order.keys.iter_mut().zip(&position[self.space.first_key..]).for_each(|(entry, &key)| entry.1 = key);
        Parameters::new(&self.classes, &weights, order)
    }
}
