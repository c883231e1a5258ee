//! Each policy's way to choose a node, and its order.

use std::sync::OnceLock;

use super::{Order, Scheduler};
use crate::engine::finder::Finder;
use crate::engine::fleet::Fleet;
use crate::engine::room::Room;
use crate::engine::rules::{BestFit, Bfe, Chooser, Fgd, FirstFit, Spread};
use crate::engine::shapes::Shape;
use crate::hilbert::nearest::Nearest;
use crate::swarm::Costs;
use crate::{Parameters, Policy};

pub(crate) struct Choosers<'a> {
    fleet: &'a Fleet<'a>,
    policy: Policy,
    /// Only the swarm needs them.
    costs: OnceLock<Costs>,
}

impl<'a> Choosers<'a> {
    pub fn new(fleet: &'a Fleet<'a>, policy: Policy) -> Self {
        Self { fleet, policy, costs: OnceLock::new() }
    }

    pub fn order(&self) -> Order {
        match self.policy {
            Policy::Swarm => Order::LeastWork,
            Policy::Bfe => Order::MostGpus,
            _ => Order::Arrival,
        }
    }

    /// A chooser that knows this workload. The swarm's has these parameters, or else the starting ones.
    pub fn make(&self, room: &Room, known: &[(Shape, u64)], tuned: Option<&Parameters>) -> Box<dyn Chooser + '_> {
        let fleet = self.fleet;
        match self.policy {
            Policy::Swarm => {
                let costs = self.costs.get_or_init(|| Costs::new(fleet));
                Box::new(match tuned {
                    Some(parameters) => costs.chooser(fleet, room, parameters),
                    None => costs.chooser(fleet, room, &costs.untuned(fleet, known.to_vec())),
                })
            }
            Policy::Fgd => Box::new(Finder::new(fleet, room, Fgd::new(fleet, room, known))),
            Policy::Bfe => Box::new(Finder::new(fleet, room, Bfe::new(fleet, known))),
            Policy::BestFit => Box::new(Finder::new(fleet, room, BestFit::new(fleet))),
            Policy::FirstFit => Box::new(Finder::new(fleet, room, FirstFit)),
            Policy::Spread => Box::new(Finder::new(fleet, room, Spread)),
            Policy::Hilbert => Box::new(Nearest::by_resources(fleet, room)),
        }
    }
}

impl<'a> Scheduler<'a> {
    /// Chooses from now on by what these (shape, workers) entries say of the workload.
    pub fn learn(
        &mut self,
        choosers: &'a Choosers<'a>,
        seen: impl IntoIterator<Item = (u32, u32)>,
        tuned: Option<&Parameters>,
    ) {
        self.track_ends(choosers.policy == Policy::Swarm && tuned.is_some_and(Parameters::use_run_times));
        let known = self.floor.shapes.tally(seen);
        self.floor.engine.chooser = choosers.make(&self.floor.engine.room, &known, tuned);
        if matches!(choosers.policy, Policy::Swarm | Policy::Bfe) {
            self.floor.fragmentation = self.floor.speeds_differ().then(|| Bfe::new(choosers.fleet, &known));
        } else {
            self.floor.ignore_speeds();
        }
    }
}
