//! The fragmentation of BFE (Deng et al., IEEE TCC 2026), minimised by a scan.

use super::cost::{CostModel, Offer};
use crate::base::bits::members;
use crate::model::WHOLE_GPU_MILLI;
use crate::state::capacity::FreeCapacity;
use crate::state::fleet::{Card, Choice, Fleet};
use crate::state::shapes::{Demand, Shape};
use crate::state::slot::Slot;
use crate::state::workers::lowest_gpus;

const LEVELS: usize = WHOLE_GPU_MILLI as usize + 1;
/// The kinds of card beyond this many share the last one's table.
const MAX_KINDS: usize = 64;

/// A GPU in use counts its free share, times the part of the GPU jobs that are too large for it or refuse its model.
pub(crate) struct Bfe {
    /// For each kind of card, the fragmentation at each level, in thousandths of a GPU.
    tables: Vec<Vec<i32>>,
}

impl Bfe {
    pub fn new(fleet: &Fleet, workload: &[(Shape, u64)]) -> Self {
        let on_gpus = || workload.iter().filter(|(shape, _)| shape.demand.count > 0);
        let all: u64 = on_gpus().map(|entry| entry.1).sum();
        let table = |card: &Card| {
            let mut jobs_of_size = [0; LEVELS];
            for (shape, jobs) in on_gpus().filter(|(shape, _)| shape.demand.accepts(card)) {
                jobs_of_size[shape.demand.part_of(card.memory_mib) as usize] += jobs;
            }
            let mut left_out = all;
            let at_level = |(level, jobs): (usize, &u64)| {
                left_out -= jobs;
                if level == LEVELS - 1 { 0 } else { (level as u64 * left_out / all.max(1)) as i32 }
            };
            jobs_of_size.iter().enumerate().map(at_level).collect()
        };
        Self { tables: fleet.card_kinds().iter().take(MAX_KINDS).map(table).collect() }
    }

    fn rise_on(&self, fleet: &Fleet, card: &Card, slot: Slot, demand: &Demand) -> i32 {
        let kind =
            fleet.card_kinds().partition_point(|kind| (kind.memory_mib, kind.model) < (card.memory_mib, card.model));
        let table = &self.tables[kind.min(self.tables.len() - 1)];
        table[usize::from(slot.after(card, demand).unwrap_or_default().level)] - table[usize::from(slot.level)]
    }

    /// How much a worker would add to the fragmentation in this place.
    pub fn rise_milli(&self, fleet: &Fleet, free: &FreeCapacity, place: Choice, demand: &Demand) -> i32 {
        let (cards, slots) = (fleet.cards_of(place.node), free.slots_of(fleet, place.node));
        members(place.gpus).map(|gpu| self.rise_on(fleet, &cards[gpu], slots[gpu], demand)).sum()
    }
}

impl CostModel for Bfe {
    fn offer(&self, fleet: &Fleet, free: &FreeCapacity, node: usize, shape: Shape) -> Option<Offer> {
        let cards = fleet.cards_of(node);
        let (gpus, _) =
            lowest_gpus(fleet, free, node, shape, |gpu, slot| self.rise_on(fleet, &cards[gpu], slot, shape.demand))?;
        Some(Offer { cost: self.rise_milli(fleet, free, Choice { node, gpus }, shape.demand), gpus })
    }
}
