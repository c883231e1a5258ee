//! The swarm's rule for one fleet.

use super::classes::Classes;
use super::order::Order;
use super::parameters::Parameters;
use super::rule::{Tuned, Weights};
use super::start;
use super::workload::{Inventory, Workload};
use crate::scoring::cache::ScoreCache;
use crate::state::capacity::FreeCapacity;
use crate::state::fleet::Fleet;
use crate::state::shapes::Shape;

pub(crate) struct Costs {
    pub(crate) classes: Classes,
    pub(crate) inventory: Inventory,
}

impl Costs {
    pub fn new(fleet: &Fleet) -> Self {
        let classes = Classes::new(fleet);
        Self { inventory: Inventory::new(fleet, &classes), classes }
    }

    /// The parameters before any tuning, for these shapes and their numbers of workers.
    pub fn untuned(&self, fleet: &Fleet, known: Vec<(Shape, u64)>) -> Parameters {
        let workload = Workload::new(fleet, &self.inventory, known);
        self.parameters(&start::for_departures(&self.inventory, &workload, self.classes.gpu_classes.len()))
    }

    /// Where a search that fills the cluster starts from.
    pub(crate) fn start_of_fill(&self, fleet: &Fleet, known: Vec<(Shape, u64)>) -> Parameters {
        let workload = Workload::new(fleet, &self.inventory, known);
        self.parameters(&start::for_filling(&self.inventory, &workload, self.classes.gpu_classes.len()))
    }

    pub(crate) fn parameters(&self, weights: &Weights) -> Parameters {
        Parameters::new(&self.classes, weights, Order::default())
    }

    pub fn rule(&self, fleet: &Fleet, free: &FreeCapacity, parameters: &Parameters) -> Tuned {
        Tuned::new(fleet, free, self.classes.tags.clone(), parameters.weights(&self.classes))
    }

    pub fn scorer(&self, fleet: &Fleet, free: &FreeCapacity, parameters: &Parameters) -> ScoreCache<Tuned> {
        ScoreCache::new(fleet, free, self.rule(fleet, free, parameters))
    }
}
