//! Which of two plans for the same gangs is better, under all the rules.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::fitness::{self, PlacedTotals};
use crate::model::Action;
use crate::scoring::tuned::workload::Inventory;
use crate::state::cluster::ClusterState;
use crate::state::gang::{GangId, Worker};

/// Higher is better.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Merit {
    /// What is placed of those out of patience, and then of each priority.
    placed_milli: Vec<i64>,
    disturbed_workers: Reverse<usize>,
}

impl Merit {
    /// Of the plan so far from this event on, in which these gangs compete.
    pub fn of(state: &ClusterState, inventory: &Inventory, gangs: &[GangId], first_event: usize) -> Self {
        let mut tiers: BTreeMap<_, (PlacedTotals, u64)> = BTreeMap::new();
        let mut count = |id: GangId, worker: Worker, is_placed: bool| {
            let gang = state.gang(id);
            let shape = state.shapes.get(gang.member(worker).shape);
            let (totals, cpu_only) =
                tiers.entry(Reverse((state.queue().is_aged(gang), gang.terms.priority))).or_default();
            *cpu_only += u64::from(shape.demand.count == 0);
            if is_placed {
                totals.add(shape, fitness::value_milli(inventory.stats(&state.fleet, shape.demand), shape), 1);
            }
        };
        for &id in gangs {
            state.gang(id).bindings.iter().for_each(|binding| count(id, binding.worker, true));
            state.gang(id).unbound.iter().for_each(|&worker| count(id, worker, false));
        }
        let placed_milli = |(totals, cpu_only): (PlacedTotals, u64)| totals.value_milli(fitness::due_of(cpu_only));
        let disturbed = state.events()[first_event..].iter().filter(|event| event.action != Action::Start);
        Self {
            placed_milli: tiers.into_values().map(placed_milli).collect(),
            disturbed_workers: Reverse(disturbed.count()),
        }
    }
}
