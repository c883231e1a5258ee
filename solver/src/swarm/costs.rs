//! The swarm's rule for one fleet.

use super::classes::Classes;
use super::order::Order;
use super::parameters::Parameters;
use super::start;
use super::workload::{Inventory, Workload};
use crate::engine::finder::Finder;
use crate::engine::fleet::Fleet;
use crate::engine::room::Room;
use crate::engine::rules::tuned::{Tuned, Weights};
use crate::engine::shapes::Shape;

pub(crate) struct Costs {
    pub(super) classes: Classes,
    pub(super) inventory: Inventory,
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
    pub(super) fn start_of_fill(&self, fleet: &Fleet, known: Vec<(Shape, u64)>) -> Parameters {
        let workload = Workload::new(fleet, &self.inventory, known);
        self.parameters(&start::for_filling(&self.inventory, &workload, self.classes.gpu_classes.len()))
    }

    pub(super) fn parameters(&self, weights: &Weights) -> Parameters {
        Parameters::new(&self.classes, weights, Order::default())
    }

    pub fn rule(&self, fleet: &Fleet, room: &Room, parameters: &Parameters) -> Tuned<'_> {
        Tuned::new(fleet, room, &self.classes.tags, parameters.weights(&self.classes))
    }

    pub fn chooser(&self, fleet: &Fleet, room: &Room, parameters: &Parameters) -> Finder<Tuned<'_>> {
        Finder::new(fleet, room, self.rule(fleet, room, parameters))
    }
}
